"""The config file's top-level keys, from which docs/reference/configuration.md is generated."""

import re
from collections.abc import Collection, Iterable
from typing import Annotated, Literal, Optional

from .. import hostlists
from ..errors import ConfigError
from ..sections import SECTIONS
from .breakdowns import Breakdown, check_breakdowns
from .entry_points import installed_plugins
from .ldap import Ldap
from .local_jobs import LocalJobsConfig
from .node_trouble import NodeTroubleConfig
from .outputs import OutputConfig
from .rest import Rest
from .usage import UsageConfig
from .values import DAY, Block, SchemaName, SectionName, option, seconds, size

DEFAULT_SECTIONS = "default"
"""The word in `sections` that stands for the default ones."""


class Cli(Block, frozen=True):
    bin_dir: Annotated[Optional[str], option("The folder of Slurm's commands. Default: PATH.")] = (
        None
    )
    slurm_conf: Annotated[
        Optional[str], option("The path of slurm.conf. The commands get it as `SLURM_CONF`.")
    ] = None


class Config(Block, frozen=True):
    cluster: Annotated[
        Optional[str], option("The `cluster` tag. Default: Slurm's ClusterName.")
    ] = None
    source: Annotated[
        Literal["cli", "rest", "pyslurm"], option("How Slurm is read: see [Sources](sources.md).")
    ] = "cli"
    timeout: Annotated[float, seconds("The time limit for a whole collection.", le=DAY)] = 30
    interval: Annotated[
        float,
        seconds(
            "The time between collections, for `run` and `slurm-telegraf --signal none`.",
            ge=1,
            le=DAY,
        ),
    ] = 60
    sections: Annotated[
        Optional[tuple[SectionName, ...]],
        option(
            "The [sections](#sections) to collect. Default: those marked `on` there, or with other"
            " `schemas`, those that the schemas need. The word `default` stands for that list."
        ),
    ] = None
    schemas: Annotated[
        tuple[SchemaName, ...],
        option(
            "Which sets of metric names to emit: `native` is ours, and the others are"
            " those of [tools that it replaces](migration.md)."
        ),
    ] = ("native",)
    state_dir: Annotated[str, option("The folder of the state file.")] = "/var/lib/slurm-collectors"
    run_on: Annotated[
        Optional[tuple[str, ...]],
        option(
            "The hosts that collect cluster-wide sections, as a hostlist. Other hosts collect"
            " only `local_node` and `local_jobs`. Default: every host."
        ),
    ] = None
    node_name: Annotated[
        Optional[str],
        option(
            "This host's NodeName. Default: what the Prolog, slurmd or slurm.conf says,"
            " or else the short host name."
        ),
    ] = None
    prefix: Annotated[str, option("The first word of each `native` metric's name.")] = "slurm"
    include: Annotated[
        tuple[str, ...],
        option(
            "Emit only these metrics. Write `measurement` or `measurement.field`;"
            " `*` matches any text."
        ),
    ] = ()
    exclude: Annotated[
        tuple[str, ...], option("Leave these metrics out. They are written as in `include`.")
    ] = ()
    max_series_per_tag: Annotated[
        int,
        option(
            "The most users, accounts, QOS or pairs of a breakdown that get a series of their"
            " own. The rest are summed as `_other`.",
            ge=1,
        ),
    ] = 5000
    graphite_tags: Annotated[bool, option("Emit Graphite tags instead of long paths.")] = False
    stranded_memory: Annotated[
        int,
        size(
            "If jobs leave a node less memory than this, its idle CPUs and GPUs count as"
            " `stranded`, not as `free`."
        ),
    ] = 512 << 20
    groups: Annotated[
        tuple[str, ...], option("The Unix groups to count jobs by, in `slurm_group`.")
    ] = ()
    cli: Annotated[Cli, option("Where Slurm's commands are.")] = Cli()
    rest: Annotated[Rest, option("How to reach slurmrestd.")] = Rest()
    ldap: Annotated[
        Optional[Ldap], option("The LDAP server, to count jobs by an attribute in `slurm_ldap`.")
    ] = None
    usage: Annotated[UsageConfig, option("The usage ledger.")] = UsageConfig()
    outputs: Annotated[tuple[OutputConfig, ...], option("Where `run` sends the metrics.")] = ()
    path: Optional[str] = None
    """The file that this was read from. Not a key."""
    plugins: Annotated[
        tuple[str, ...], option("Your own [plugins](plugins.md), as Python files or module names.")
    ] = ()
    local_jobs: Annotated[LocalJobsConfig, option("The settings of the section `local_jobs`.")] = (
        LocalJobsConfig()
    )
    features: Annotated[
        tuple[str, ...], option("The node features to report capacity by, in `slurm_feature`.")
    ] = ()
    node_trouble: Annotated[
        NodeTroubleConfig, option("The thresholds of the section `node_trouble`.")
    ] = NodeTroubleConfig()
    breakdowns: Annotated[
        tuple[Breakdown, ...],
        option("Pairs of tags to [count jobs by](metrics.md#breakdowns): `[[user, partition]]`."),
    ] = ()
    job_summaries: Annotated[
        Optional[str],
        option(
            "A shared folder for [what each job used](job-summaries.md)."
            " Nodes write to it, and `usage sync` reads it."
        ),
    ] = None

    def check(self) -> None:
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,39}", self.prefix):
            raise ValueError("prefix: use a letter, then up to 39 letters, digits or underscores")
        for key in ("sections", "schemas", "run_on"):
            if getattr(self, key) == ():
                raise ValueError(f"{key}: name at least one, or remove the key")
        try:
            hostlists.expand(",".join(self.run_on or ()))
        except ValueError as error:
            raise ValueError(f"run_on: {error}") from None
        check_breakdowns(self.breakdowns)
        folder = self.job_summaries
        if folder is not None and not (folder.startswith("/") and folder.isprintable()):
            raise ValueError("job_summaries: give the folder's full path, from /")
        # A name that is not ours may be a plugin's, which is known only once that is loaded.
        other_names = set(self.sections or ()) - {DEFAULT_SECTIONS, *SECTIONS}
        if other_names and not (self.plugins or installed_plugins()):
            self.check_sections(SECTIONS)

    def chosen_sections(self, defaults: Iterable[str]) -> list[str]:
        """Return the sections to collect, with `defaults` in place of the word `default`."""
        names: list[str] = []
        for name in self.sections or (DEFAULT_SECTIONS,):
            if name == DEFAULT_SECTIONS:
                names += defaults
            else:
                names.append(name)
        return list(dict.fromkeys(names))

    def check_sections(self, known: Collection[str]) -> None:
        """Raise ConfigError for a name in `sections` that is not among the known ones."""
        known = [DEFAULT_SECTIONS, *known]
        for name in self.sections or ():
            if name not in known:
                from .advice import nearest

                raise ConfigError(f"sections: {name[:40]!r} is not known; {nearest(name, known)}")
