"""What Slurm's settings say about an answer that looks whole: it may be partial, or void."""

from __future__ import annotations

from collections.abc import Mapping

from msgspec.structs import replace

from .model.controller import Settings
from .model.snapshot import Reading
from .sections import PRIVATE_DATA

STALE = (
    "Slurm's figures for this node's allocated CPUs and memory are out of date;"
    " keep one host collecting `nodes`, which refreshes them"
)


def hiding(kind: str, settings: Settings) -> list[str]:
    """The words of PrivateData that keep some of this kind from the collecting user."""
    return [word for word in PRIVATE_DATA.get(kind, ()) if word in settings.hidden]


def qualified(kind: str, reading: Reading, settings: Settings, doubt: str = "") -> Reading:
    """`doubt` is why the settings are not known, for a user whom PrivateData could bind."""
    if kind in ("shares", "limits") and settings.accounting is False:
        return Reading(error="this cluster has no slurmdbd", unsupported=True)
    if kind == "shares" and settings.fairshare is False:
        # sshare still prints every association, with a fair-share of 0.
        return Reading(error="priority/basic computes no fair-share", unsupported=True)
    if kind == "local_node" and reading.records and reading.records.is_stale:
        return replace(reading, partial=STALE)
    words = ",".join(hiding(kind, settings))
    if words and reading.error:
        return replace(reading, error=f"{reading.error}; PrivateData={words} binds this user")
    if words:
        return replace(reading, partial=f"PrivateData={words} hides part of this from this user")
    if doubt and kind in PRIVATE_DATA and not reading.error:
        return replace(reading, partial=f"cannot tell whether PrivateData hides some: {doubt}")
    return reading


def flag_own_view(readings: Mapping[str, Reading], viewer: str) -> None:
    """Where PrivateData cannot be read, only another user's row shows that it hides nothing."""
    scheduler = readings.get("scheduler", Reading()).records
    for kind in ("jobs", "job_details", "shares"):
        reading = readings.get(kind)
        if reading is None or reading.error or reading.partial:
            continue
        if any(row.user not in ("", viewer) for row in reading.records):
            continue
        if kind != "shares" and scheduler:
            # sdiag counts everyone's jobs, whoever asks.
            counts = [scheduler.figures.get(name, 0) for name in ("jobs_pending", "jobs_running")]
            if sum(counts) <= reading.rows:
                continue
        reading.partial = (
            f"it shows no user but {viewer}, and this slurmrestd cannot tell whether PrivateData"
            " hides the others; use the token of root or of an operator"
        )
