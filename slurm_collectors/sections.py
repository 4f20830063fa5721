"""The one table of sections. A section's row leads to all that the section has.

The config's choices, the reference, `show`, `doctor`, `record` and `run` all follow this table.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from importlib import import_module
from typing import Any, Callable, Literal, NamedTuple, Union

from .errors import InvalidValueError
from .model.controller import Settings
from .model.snapshot import Snapshot

Command = Literal["collect", "record", "show"]
Hook = Union[str, Callable[..., Any]]
"""A function, or its place in this package as `module:function`, which is imported on first use."""


class Section(NamedTuple):
    """What a user turns on under `sections`. docs/architecture.md says how to add one."""

    name: str
    help: str
    scope: Literal["cluster", "node"] = "cluster"
    """A node's section runs on every host, whatever `run_on` says."""
    default_for: tuple[Command, ...] = ()
    """The commands that read it unless told otherwise."""

    # Where its records come from: datasets of the source, or a reader of its own.
    datasets: tuple[str, ...] = ()
    """What it needs from the source. The first gives its rows."""
    also_reads: tuple[str, ...] = ()
    """Datasets that it uses, but can do without."""
    reader: Hook | None = None
    """`read(context)`, which returns its records."""
    follows: str = ""
    """A section whose records the reader needs, and whose failure it shares."""
    option: str = ""
    """The config key that it needs, and that turns it on beside the section that it follows."""
    private_data: tuple[str, ...] = ()
    """The words of PrivateData that hide some or all of it from an ordinary user."""
    unsupported: Callable[[Settings], str] | None = None
    """Returns why a cluster with these settings has no such data, or nothing."""

    metrics: tuple[str, ...] = ()
    """The modules that declare its metrics."""

    # For `show`. Each hook takes a Screen. A section with no tables at all shows its points.
    alerts: Hook | None = None
    """Yields a line for each thing that is wrong, for the top of the screen."""
    problems: Hook | None = None
    """Yields the tables of what is wrong, which come next."""
    overview: Hook | None = None
    """Yields the tables that are shown whenever the section is read."""
    tables: Hook | None = None
    """Yields the tables that `--only` adds."""
    is_shown_if_collected: bool = False
    """It is costly, so a plain `show` reads it only at a site that collects it anyway."""

    # For `doctor`.
    checks: Hook | None = None
    """`checks(examination)`, which yields findings."""
    is_checked_when_off: bool = False
    config_keys: tuple[str, ...] = ()
    """The config keys that have no effect while it is off."""
    needs_slurmctld: bool = True
    """Its datasets cannot be read while slurmctld is down."""

    # For `record`.
    is_recorded: bool = True
    answers: Mapping[str, Hook | None] = {}
    """Slurm's answers by name, each with `anonymize(lines, stand_ins)`, which yields its copy.

    `record --anonymize` leaves out an answer that has no such function, and says so.
    """

    # For `run`.
    needs_sync: bool = False
    """The usage ledger is kept in sync for it."""
    feeds_outputs: tuple[str, ...] = ()
    """The types of output that are written from its records, and so cannot do without them."""

    def answer_file(self, answer: str) -> str:
        """Return the file in which a recording keeps one of the section's answers."""
        if self.reader:
            # With the section's name, two plugins cannot take the same file.
            return f"{self.name}.{answer}.txt"
        return f"{answer}.txt"


def _needs_slurmdbd(settings: Settings) -> str:
    if settings.accounting is False:
        return "this cluster has no slurmdbd"
    return ""


def _needs_fairshare(settings: Settings) -> str:
    # sshare still prints every association, with a fair-share of 0.
    if settings.accounting is not False and settings.fairshare is False:
        return "priority/basic computes no fair-share"
    return _needs_slurmdbd(settings)


_TABLE = (
    Section(
        name="nodes",
        help="Capacity by bucket, other GRES, node states and problem nodes.",
        default_for=("collect", "record", "show"),
        datasets=(Snapshot.nodes, Snapshot.partitions),
        private_data=("nodes", "partitions"),
        metrics=("metrics.cluster", "metrics.nodes", "metrics.gres"),
        problems="cli.show.problem_nodes:problem_nodes",
        overview="cli.show.capacity:capacity",
        tables="cli.show.nodes:node_states",
        checks="doctor.nodes:checks",
        # GRES that accounting does not track spoil the figures of jobs and usage too.
        is_checked_when_off=True,
        config_keys=("features",),
        answers={
            "nodes": "sources.commands.anonymizers:node_rows",
            "partitions": "sources.commands.anonymizers:partition_rows",
            "reserved_nodes": "sources.commands.anonymizers:node_names",
        },
        feeds_outputs=("monster",),
    ),
    Section(
        name="jobs",
        help="Jobs by partition, user, account, QOS and pending reason.",
        default_for=("collect", "record", "show"),
        datasets=(Snapshot.jobs,),
        # With the partitions, one that has no jobs reads 0.
        also_reads=(Snapshot.partitions,),
        private_data=("jobs",),
        metrics=("metrics.cluster", "metrics.jobs"),
        alerts="cli.show.held_accounts:alerts",
        overview="cli.show.jobs:queue",
        tables="cli.show.jobs:accounts",
        config_keys=("groups", "ldap", "breakdowns"),
        answers={
            "jobs": "sources.commands.anonymizers:job_rows",
            "job_requests": "sources.commands.anonymize_jobs:request_rows",
            "priority_factors": "sources.commands.anonymize_jobs:priority_rows",
        },
    ),
    Section(
        name="fairshare",
        help="Fair-share from sshare, and each association's share against its usage.",
        default_for=("collect", "record", "show"),
        datasets=(Snapshot.shares,),
        private_data=("usage",),
        unsupported=_needs_fairshare,
        metrics=("metrics.fairshare",),
        tables="cli.show.accounting:share_tree",
        answers={"shares": "sources.commands.anonymizers:share_rows"},
    ),
    Section(
        name="scheduler",
        help="Scheduler and RPC statistics from sdiag.",
        default_for=("collect", "record"),
        datasets=(Snapshot.scheduler,),
        metrics=("metrics.scheduler",),
        tables="cli.show.controller:scheduler",
        answers={"scheduler": "sources.commands.anonymizers:sdiag_lines"},
    ),
    Section(
        name="licenses",
        help="Licenses and their use.",
        default_for=("collect", "record"),
        datasets=(Snapshot.licenses,),
        metrics=("metrics.licenses",),
        tables="cli.show.controller:licenses",
        answers={"licenses": "sources.commands.anonymizers:license_rows"},
    ),
    Section(
        name="reservations",
        help="Reservations and their use.",
        default_for=("collect", "record"),
        datasets=(Snapshot.reservations,),
        private_data=("reservations",),
        metrics=("metrics.reservations",),
        tables="cli.show.controller:reservations",
        answers={"reservations": "sources.commands.anonymizers:reservation_rows"},
    ),
    Section(
        name="daemons",
        help="Whether each slurmctld and slurmdbd is up, and which slurmctld is in control.",
        default_for=("collect", "record", "show"),
        datasets=(Snapshot.daemons,),
        metrics=("metrics.daemons",),
        alerts="cli.show.controller:daemon_alerts",
        tables="cli.show.controller:daemons",
        checks="doctor.daemons:checks",
        needs_slurmctld=False,
        answers={"daemons": "sources.commands.anonymizers:unchanged"},
    ),
    Section(
        name="node_trouble",
        help="Nodes that flap, fail jobs quickly or stay completing.",
        datasets=(Snapshot.node_history,),
        also_reads=(Snapshot.jobs, Snapshot.job_nodes),
        private_data=("jobs",),
        metrics=("metrics.node_trouble",),
        problems="cli.show.nodes:nodes_in_trouble",
        is_shown_if_collected=True,
        config_keys=("node_trouble",),
        needs_slurmctld=False,
        is_recorded=False,
    ),
    Section(
        name="node_detail",
        help="The capacity and load of each node.",
        datasets=(Snapshot.nodes, Snapshot.partitions),
        private_data=("nodes", "partitions"),
        metrics=("metrics.nodes",),
        tables="cli.show.nodes:each_node",
    ),
    Section(
        name="local_node",
        help="The capacity and load of this host.",
        scope="node",
        datasets=(Snapshot.local_node,),
        metrics=("metrics.nodes",),
        tables="cli.show.nodes:each_node",
        answers={
            "local_node": "sources.commands.anonymizers:local_node_rows",
            "local_reserved": "sources.commands.anonymizers:node_names",
        },
    ),
    Section(
        name="local_jobs",
        help="What this host's jobs hold and use, from their cgroups.",
        scope="node",
        default_for=("show",),
        reader="sources.node:read",
        metrics=("metrics.local_jobs",),
        overview="cli.show.local_jobs:jobs_by_node",
        checks="doctor.local_jobs:checks",
        config_keys=("local_jobs",),
    ),
    Section(
        name="limits",
        help="Group limits of associations and QOS.",
        default_for=("record",),
        datasets=(Snapshot.limits,),
        # These tell at what rate the running jobs are charged.
        also_reads=(Snapshot.qos_options, Snapshot.partitions),
        private_data=("usage", "users"),
        unsupported=_needs_slurmdbd,
        metrics=("metrics.limits",),
        alerts="cli.show.group_limits:alerts",
        tables="cli.show.group_limits:tables",
        is_shown_if_collected=True,
        checks="doctor.limits:checks",
        is_checked_when_off=True,
        answers={
            "limits": "sources.commands.anonymize_limits:limit_rows",
            "qos_options": "sources.commands.anonymize_limits:qos_option_rows",
        },
    ),
    Section(
        name="usage",
        help="CPU-hours and GPU-hours, from the ledger.",
        reader="usage.section:read",
        metrics=("metrics.usage",),
        tables="cli.show.accounting:usage",
        checks="doctor.usage:checks",
        # The reports use the ledger and the key `usage` in any case.
        is_checked_when_off=True,
        is_recorded=False,
        needs_sync=True,
    ),
    Section(
        name="job_details",
        help="Single jobs, for the `monster` output. It has no metrics.",
        datasets=(Snapshot.job_details,),
        private_data=("jobs",),
        tables="cli.show.jobs:each_job",
        is_recorded=False,
        feeds_outputs=("monster",),
    ),
    Section(
        name="ended_jobs",
        help="Jobs that ended within `MinJobAge`, for the schema `vpenso`.",
        datasets=(Snapshot.jobs, Snapshot.ended_jobs),
        private_data=("jobs",),
        tables="cli.show.jobs:ended_jobs",
        answers={"ended_jobs": "sources.commands.anonymizers:unchanged"},
    ),
    Section(
        name="groups",
        help="Jobs by Unix group.",
        reader="directory.unix_groups:read",
        follows="jobs",
        option="groups",
        metrics=("metrics.jobs",),
        tables="cli.show.jobs:unix_groups",
        is_recorded=False,
    ),
    Section(
        name="ldap",
        help="Jobs by an LDAP attribute.",
        reader="directory.ldap:read",
        follows="jobs",
        option="ldap",
        metrics=("metrics.jobs",),
        tables="cli.show.jobs:ldap_values",
        is_recorded=False,
    ),
)
SECTIONS = {section.name: section for section in _TABLE}
DECLARED = set(SECTIONS)
"""The names that a metric may give. A plugin's sections join them when it is imported."""


def _private_data_words() -> tuple[str, ...]:
    words: list[str] = []
    for section in _TABLE:
        words += [word for word in section.private_data if word not in words]
    return tuple(words)


PRIVATE_DATA = _private_data_words()
"""The words of PrivateData that bear on any section."""


def function_of(hook: Hook) -> Callable[..., Any]:
    """Return the function that a hook stands for, importing its module if need be."""
    if callable(hook):
        return hook
    module, _, name = hook.partition(":")
    function: Callable[..., Any] = getattr(import_module(f".{module}", __package__), name)
    return function


def defaults(command: Command) -> tuple[str, ...]:
    """Return the built-in sections that a command reads unless told otherwise."""
    return tuple(section.name for section in _TABLE if command in section.default_for)


def section_of(dataset: str) -> str:
    """Return the first section whose rows are those of this dataset."""
    return next(section.name for section in _TABLE if section.datasets[:1] == (dataset,))


def check_declared(names: Iterable[str]) -> None:
    """Refuse a misspelt section, which would leave a metric absent for ever, without a word."""
    for name in names:
        if name not in DECLARED:
            raise InvalidValueError(
                f"no section {name!r} is declared; there are {', '.join(SECTIONS)}"
            )
