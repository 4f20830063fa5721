"""Checks of the `rest` source."""

from __future__ import annotations

import ipaddress
import os
import stat
import time
from collections.abc import Iterator
from urllib.parse import urlsplit

from ..collection.gathering import UNKNOWN_CLUSTER
from ..config import Config
from ..config.rest import NEWEST_API
from ..errors import SourceError
from ..findings import Finding, ok, warning
from ..model.snapshot import Snapshot
from ..sections import section_of
from ..sources.rest.tokens import standing_token

# docs/reference/sources.md has the measurements behind this.
SENSIBLE_JOBS = 5000
_EXPIRES_SOON_SECONDS = 30 * 86400


def checks(config: Config, snapshot: Snapshot) -> Iterator[Finding]:
    yield from _queue(snapshot)
    yield from _transport(config)
    yield from _token(config)
    if (config.rest.pinned_version or 0) > NEWEST_API:
        yield warning(
            "slurmrestd",
            f"{config.rest.api_version} is newer than v0.0.{NEWEST_API}, the last one tested",
            "remove rest.api_version, or upgrade slurm-collectors",
        )
    if not any(snapshot.up(name) for name in snapshot.health):
        return
    if snapshot.cluster == UNKNOWN_CLUSTER:
        text = "this slurmrestd does not name its cluster"
        yield warning("slurmrestd", text, "set cluster in the config")
    if snapshot.settings.viewer:
        yield warning(
            "PrivateData",
            f"this slurmrestd cannot show whether it hides data from {snapshot.settings.viewer}",
            "if it is set, use the token of root, SlurmUser or an operator",
        )


def _queue(snapshot: Snapshot) -> Iterator[Finding]:
    """Yield whether the queue is too long for slurmrestd."""
    section = section_of(Snapshot.jobs)
    if snapshot.up(section):
        jobs = snapshot.health[section].rows + snapshot.health[section].ended
    elif section in snapshot.health and snapshot.scheduler:
        # The queue may be the very reason why jobs failed.
        figures = snapshot.scheduler.figures
        jobs = int(figures.get("jobs_pending", 0) + figures.get("jobs_running", 0))
    else:
        return
    if jobs > SENSIBLE_JOBS:
        yield warning(
            "slurmrestd",
            f"the queue has {jobs:,} jobs, and past {SENSIBLE_JOBS:,} every collection costs"
            " slurmrestd much memory and time",
            f"use source cli, or leave {section} out of sections",
        )
    elif snapshot.up(section):
        yield ok("slurmrestd", f"{jobs:,} jobs; it copes with about {SENSIBLE_JOBS:,}")


def _transport(config: Config) -> Iterator[Finding]:
    rest = config.rest
    has_token = rest.token_file or rest.token_command or os.environ.get("SLURM_JWT")
    url = urlsplit(rest.url)
    if has_token and url.scheme == "http" and not _is_loopback(url.hostname or ""):
        yield warning(
            "token",
            f"it goes to {url.hostname} over plain HTTP, where others can read and use it",
            "put slurmrestd behind TLS and use an https:// url, or use its Unix socket",
        )


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _token(config: Config) -> Iterator[Finding]:
    path = config.rest.token_file
    try:
        token = None if config.rest.token_command else standing_token(config)
        mode = os.stat(path).st_mode if path else 0
    except (SourceError, OSError):
        # The collection has failed on it, and says why.
        return
    if mode & stat.S_IROTH:
        yield warning("token", f"every user can read {path}", f"chmod o-r {path}")
    if path or not token or not token.expires:
        return
    left = token.expires - time.time()
    if 0 < left < _EXPIRES_SOON_SECONDS:
        yield warning(
            "token",
            f"$SLURM_JWT expires in {left / 60:,.0f} minutes, and nothing can renew it",
            "set rest.token_command, or rest.token_file and replace that file in time",
        )
