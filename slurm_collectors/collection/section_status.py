"""Each section's status, from those of its datasets or its reader and the cluster's settings."""

from __future__ import annotations

from typing import NamedTuple

from msgspec.structs import replace

from ..model.controller import Settings
from ..model.snapshot import ReadResult, Results, SectionStatus, Snapshot
from ..sections import Section
from .visibility import apply_private_data

UNNAMED = (
    "slurmrestd does not name its cluster, so it is taken for {0}, which the commands on this"
    " host serve; if that is right, set `cluster: {0}`"
)


class KnownSettings(NamedTuple):
    """The cluster's settings, and how far they can be trusted."""

    settings: Settings
    doubt: str = ""
    """Why they could not be read, if this is a user from whom PrivateData could hide something."""
    is_assumed: bool = False
    """They are those of this host's commands, and nothing confirms that it is the same cluster."""


def judge_datasets(
    section: Section,
    snapshot: Snapshot,
    known: KnownSettings,
    settings_of_filled: dict[str, Settings],
) -> None:
    """Give a section its status, from those of its datasets and from the cluster's settings."""
    settings = known.settings
    doubt = known.doubt
    for dataset in section.datasets:
        if dataset in settings_of_filled:
            # The commands run as another user than the token's, who may see less.
            settings = settings_of_filled[dataset]
            doubt = ""
    status = _combined([snapshot.results[dataset].status for dataset in section.datasets])
    status = apply_private_data(section, status, settings, doubt)
    cause = section.unsupported(settings) if section.unsupported else ""
    if cause:
        status = SectionStatus(cause, unsupported=True)
        snapshot.results[section.datasets[0]] = ReadResult(status)
    if known.is_assumed and not status.error:
        status.partial = status.partial or UNNAMED.format(known.settings.cluster)
    snapshot.health[section.name] = status


def _combined(statuses: list[SectionStatus]) -> SectionStatus:
    """Return a section's status, from those of its datasets, the first of which gives the rows."""
    rejected = sum(status.rejected for status in statuses)
    duration = max(status.duration for status in statuses)
    for status in statuses:
        if status.error:
            return replace(status, partial="", rejected=rejected, duration=duration)
    causes = [status.partial for status in statuses if status.partial]
    first_cause = causes[0] if causes else ""
    return replace(statuses[0], partial=first_cause, rejected=rejected, duration=duration)


def reader_result(
    section: Section, results: Results, snapshot: Snapshot, served_cluster: str | None
) -> ReadResult[object]:
    """Return what a section's own reader gave, with the faults of the section that it follows."""
    result = results.get(section.name)
    if result is None:
        # It was not started, since the section that it follows has failed.
        return ReadResult(replace(snapshot.health[section.follows]))
    status = result.status
    if status.cluster and served_cluster and status.cluster != served_cluster:
        cause = f"its records are those of cluster {status.cluster}, not {served_cluster}"
        to_separate = "state_dir" if section.needs_sync else "config"
        return ReadResult(SectionStatus(f"{cause}; give each cluster its own {to_separate}"))
    if section.follows:
        followed = snapshot.health[section.follows]
        if not status.partial and not status.error:
            status.partial = followed.partial
        status.rejected += followed.rejected
    return result


def add_reader_result(
    snapshot: Snapshot, section: Section, result: ReadResult[object], known: KnownSettings
) -> None:
    """Put what a section's own reader gave into the snapshot, as the settings let it stand."""
    cause = section.unsupported(known.settings) if section.unsupported else ""
    if cause:
        result = ReadResult(SectionStatus(cause, unsupported=True))
    else:
        result.status = apply_private_data(section, result.status, known.settings, known.doubt)
    snapshot.results[section.name] = result
    snapshot.health[section.name] = result.status
