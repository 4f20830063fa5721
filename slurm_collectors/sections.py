"""The one table of sections. The config's choices, the docs, `doctor` and `record` follow it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Callable, Literal, NamedTuple

from .errors import InvalidValueError
from .model.controller import Settings
from .model.snapshot import Snapshot


class Section(NamedTuple):
    """Modules are given by name, and imported only where they are needed."""

    name: str
    help: str
    metrics: tuple[str, ...] = ()
    """The modules that declare its metrics."""
    datasets: tuple[str, ...] = ()
    """What it needs from the source. The first gives its rows."""
    also_reads: tuple[str, ...] = ()
    """Datasets that it uses, but can do without."""
    reader: str | Callable[[Any], object] | None = None
    """In place of datasets: a module with `read(context)`, or such a function."""
    follows: str = ""
    """A section whose records the reader needs, and whose failure it shares."""
    option: str = ""
    """The config key that it needs, and that turns it on beside the section that it follows."""
    scope: Literal["cluster", "node"] = "cluster"
    """A node's section runs on every host, whatever `run_on` says."""
    default_for: tuple[Literal["collect", "record", "show"], ...] = ()
    is_recorded: bool = True
    needs_sync: bool = False
    """`run` keeps the usage ledger in sync for it."""
    private_data: tuple[str, ...] = ()
    """The words of PrivateData that hide some or all of it from an ordinary user."""
    unsupported: Callable[[Settings], str] | None = None
    """Why a cluster with these settings has no such data, if so."""
    checks: str = ""
    """A module with `checks(examination)`, for `doctor`."""


def _needs_slurmdbd(settings: Settings) -> str:
    return "this cluster has no slurmdbd" if settings.accounting is False else ""


def _needs_fairshare(settings: Settings) -> str:
    # sshare still prints every association, with a fair-share of 0.
    is_basic = settings.fairshare is False
    return _needs_slurmdbd(settings) or is_basic * "priority/basic computes no fair-share"


_NODES, _HIDE_NODES = (Snapshot.nodes, Snapshot.partitions), ("nodes", "partitions")
# fmt: off
_TABLE = (
    Section("nodes", "Capacity by bucket, node states and problem nodes.",
            ("metrics.cluster", "metrics.nodes"), _NODES, private_data=_HIDE_NODES,
            default_for=("collect", "record", "show"), checks="doctor.nodes"),
    # With the partitions, one that has no jobs reads 0.
    Section("jobs", "Jobs by partition, user, account, QOS and pending reason.",
            ("metrics.cluster", "metrics.jobs"), (Snapshot.jobs,), (Snapshot.partitions,),
            default_for=("collect", "record", "show"), private_data=("jobs",)),
    Section("fairshare", "Fair-share, as sshare gives it.", ("metrics.fairshare",),
            (Snapshot.shares,), default_for=("collect", "record", "show"),
            private_data=("usage",), unsupported=_needs_fairshare),
    Section("scheduler", "The scheduler's and RPC statistics, as sdiag gives them.",
            ("metrics.scheduler",), (Snapshot.scheduler,), default_for=("collect", "record")),
    Section("licenses", "Licenses and their use.", ("metrics.licenses",), (Snapshot.licenses,),
            default_for=("collect", "record")),
    Section("reservations", "Reservations and their use.", ("metrics.reservations",),
            (Snapshot.reservations,), default_for=("collect", "record"),
            private_data=("reservations",)),
    Section("daemons", "Each controller and slurmdbd, and which controller is in charge.",
            ("metrics.daemons",), (Snapshot.daemons,), default_for=("collect", "record", "show"),
            checks="doctor.daemons"),
    Section("node_trouble", "Nodes that flap, fail jobs quickly or stay completing.",
            ("metrics.node_trouble",), (Snapshot.node_history,),
            (Snapshot.jobs, Snapshot.job_nodes), is_recorded=False, private_data=("jobs",)),
    Section("node_detail", "The capacity and load of each node.", ("metrics.nodes",), _NODES,
            private_data=_HIDE_NODES),
    Section("local_node", "The capacity and load of this host.", ("metrics.nodes",),
            (Snapshot.local_node,), scope="node"),
    Section("local_jobs", "What this host's jobs hold and use, from their cgroups.",
            ("metrics.local_jobs",), reader="sources.node", scope="node", default_for=("show",),
            checks="doctor.local_jobs"),
    Section("limits", "Group limits of associations and QOS.", ("metrics.limits",),
            (Snapshot.limits,), default_for=("record",), private_data=("usage", "users"),
            unsupported=_needs_slurmdbd),
    Section("usage", "CPU-hours and GPU-hours, from the ledger.", ("metrics.usage",),
            reader="usage.section", is_recorded=False, needs_sync=True, checks="doctor.usage"),
    Section("job_details", "Single jobs, for the `monster` output. It has no metrics.", (),
            (Snapshot.job_details,), is_recorded=False, private_data=("jobs",)),
    Section("ended_jobs", "Jobs that ended within `MinJobAge`, for the schema `vpenso`.", (),
            (Snapshot.jobs, Snapshot.ended_jobs), private_data=("jobs",)),
    Section("groups", "Jobs by Unix group.", ("metrics.jobs",), reader="directory.unix_groups",
            follows="jobs", option="groups", is_recorded=False),
    Section("ldap", "Jobs by an LDAP attribute.", ("metrics.jobs",),
            reader="directory.ldap", follows="jobs", option="ldap", is_recorded=False),
)
# fmt: on
SECTIONS = {section.name: section for section in _TABLE}
PRIVATE_DATA = tuple(dict.fromkeys(word for each in _TABLE for word in each.private_data))
DECLARED = set(SECTIONS)
"""The names that a metric may give. A plugin's sections join them when it is imported."""


def defaults(command: Literal["collect", "record", "show"]) -> tuple[str, ...]:
    return tuple(each.name for each in _TABLE if command in each.default_for)


def check_declared(names: Iterable[str]) -> None:
    """A misspelt name would leave a metric absent for ever, without a word."""
    for name in names:
        if name not in DECLARED:
            raise InvalidValueError(
                f"no section {name!r} is declared; there are {', '.join(SECTIONS)}"
            )
