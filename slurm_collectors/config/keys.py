"""The top-level keys of the config file. docs/configuration.md is generated from these."""

import re
from typing import Annotated, Literal, Optional

from msgspec import field

from .. import hostlists
from ..sections import DEFAULT
from .ldap import Ldap
from .outputs import OutputConfig
from .rest import Rest
from .usage import UsageConfig
from .values import DAY, Block, about, seconds, size
from .words import SchemaName, SectionName


class Cli(Block, frozen=True):
    bin_dir: Annotated[Optional[str], about("The folder of Slurm's commands. Else PATH.")] = None
    slurm_conf: Annotated[Optional[str], about("Sets `SLURM_CONF` for them.")] = None


class Config(Block, frozen=True):
    cluster: Annotated[Optional[str], about("The `cluster` tag. Else Slurm's ClusterName.")] = None
    source: Annotated[Literal["cli", "rest", "pyslurm"], about("How Slurm is read.")] = "cli"
    timeout: Annotated[float, seconds("The deadline of a whole collection.", le=DAY)] = 30
    interval: Annotated[
        float, seconds("Between collections, where we keep the clock.", ge=1, le=DAY)
    ] = 60
    sections: Annotated[
        Optional[tuple[SectionName, ...]],
        about(f"What to collect. Else what the schemas need; for `native`, {', '.join(DEFAULT)}."),
    ] = None
    schemas: Annotated[tuple[SchemaName, ...], about("Which sets of names to emit.")] = ("native",)
    state_dir: Annotated[str, about("The folder of the state file.")] = "/var/lib/slurm-collectors"
    run_on: Annotated[
        Optional[tuple[str, ...]],
        about("A hostlist. Any other host collects only `local_node`, if that is on."),
    ] = None
    node_name: Annotated[
        Optional[str], about("This host's name in Slurm, for `local_node`. Else its short name.")
    ] = None
    prefix: Annotated[str, about("Replaces `slurm` in native names.")] = "slurm"
    include: Annotated[
        tuple[str, ...],
        about("Emit only these: `measurement` or `measurement.field`, with `*` for any text."),
    ] = ()
    exclude: Annotated[tuple[str, ...], about("Leave these out. Written like `include`.")] = ()
    max_series_per_tag: Annotated[
        int, about("Users, accounts or QOS past this many are summed as `_other`.", ge=1)
    ] = 5000
    graphite_tags: Annotated[bool, about("Emit Graphite tags instead of long paths.")] = False
    stranded_memory: Annotated[int, size("A node with less memory left is stranded.")] = 512 << 20
    groups: Annotated[tuple[str, ...], about("Unix groups for `slurm_group`.")] = ()
    cli: Annotated[Cli, about("Where Slurm's commands are.")] = field(default_factory=Cli)
    rest: Annotated[Rest, about("How to reach slurmrestd.")] = field(default_factory=Rest)
    ldap: Annotated[Optional[Ldap], about("The directory for `slurm_ldap`.")] = None
    usage: Annotated[UsageConfig, about("The usage ledger.")] = field(default_factory=UsageConfig)
    outputs: Annotated[tuple[OutputConfig, ...], about("Where `run` sends the points.")] = ()
    path: Optional[str] = None
    """The file that this was read from. Not a key."""

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,39}", self.prefix):
            raise ValueError("prefix: use a letter, then up to 39 letters, digits or underscores")
        for key in ("sections", "schemas", "run_on"):
            if getattr(self, key) == ():
                raise ValueError(f"{key}: name at least one, or remove the key")
        try:
            hostlists.expand(",".join(self.run_on or ()))
        except ValueError as error:
            raise ValueError(f"run_on: {error}") from None
