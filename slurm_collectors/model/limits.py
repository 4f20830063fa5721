"""Every limit of the associations and QOS, for the views of a user, an account and a job."""

from __future__ import annotations

from typing import Optional

from msgspec import Struct


class Rule(Struct, gc=False):
    """One limit that is set, for one resource. Times are in minutes, and memory in MiB."""

    name: str
    """sacctmgr's name of it, such as GrpTRESMins or MaxTRESPerUser."""
    tres: str
    """The TRES that is limited. Empty for a limit on jobs or on wall time."""
    limit: int
    used: float | None = None
    """None for a limit on each single job."""
    committed: float | None = None
    """For GrpTRESMins, what the running jobs may still use."""


class Holder(Struct):
    """An association or a QOS, with its limits. `qos` is empty for an association."""

    account: str = ""
    user: str = ""
    partition: str = ""
    qos: str = ""
    parent: str = ""
    """For an account's own association, the account above it."""
    rules: list[Rule] = []
    by_user: dict[str, list[Rule]] = {}
    """A QOS's PerUser limits, with the use of each user whom slurmctld has seen in it."""
    by_account: dict[str, list[Rule]] = {}
    """The same for its PerAccount limits."""


class QosOptions(Struct):
    """What only slurmdbd tells of a QOS. These names are stored in the state file's cache."""

    usage_factor: float = 1.0
    limit_factor: Optional[float] = None
    flags: list[str] = []
    """In lower case, such as `nodecay` and `overpartqos`."""
    member_limits: dict[str, dict[str, int]] = {}
    """The PerUser and PerAccount limits by name and then by TRES, as in a Rule."""


class JobRequest(Struct):
    """What Slurm holds against the limits when it tries to start a pending job."""

    user: str
    account: str
    qos: str
    """The QOS, or several with commas between them if the job may start in any."""
    partitions: tuple[str, ...]
    reason: str
    """Slurm's Reason, such as AssocGrpCpuLimit."""
    tres: str = ""
    """What it asks for, as squeue prints it: `cpu=8,mem=16G,node=1,billing=8,gres/gpu=1`."""
    time_limit: int | None = None
    """In seconds. None if it has none, or if it is unknown."""
