"""`slurm-collectors setup`."""

from __future__ import annotations

import os
import re
import shlex
import sys
import sysconfig
from pathlib import Path

import click

from .. import config
from ..errors import CollectorError, ConfigError
from .options import config_option, debug_option
from .program import log

SHARE = "share/slurm-collectors"
# The samples are written for an installation here.
SAMPLE_PREFIX = "/opt/slurm-collectors"
# Each of these is syntax even inside quotes, to env or to an agent; Diamond has no way to escape.
_UNQUOTABLE = re.compile(r"""["'\\$=\x00-\x1f]|%\(""")


@click.command("setup")
@click.argument(
    "agent", type=click.Choice(["collectd", "diamond", "telegraf", "systemd", "prolog"])
)
@click.option("--exec", "is_exec", is_flag=True, help="For Telegraf: the exec input, not execd.")
@click.option(
    "--output",
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="For systemd: write the units into this folder.",
)
@config_option
@debug_option
def command(agent: str, is_exec: bool, output: Path | None, config_path: str | None) -> None:
    """Print an agent's config with this installation's paths, systemd's units, or the Prolog."""
    if is_exec and agent != "telegraf":
        raise click.UsageError("--exec goes with telegraf only")
    if output and agent != "systemd":
        raise click.UsageError("--output goes with systemd only; for the others, use >")
    if agent == "prolog":
        from ..sources.node.prolog import SCRIPT

        return click.echo(SCRIPT, nl=False)
    found = config.load(config_path)
    config_file = os.path.abspath(found.path) if found.path else None
    if agent == "systemd":
        from ..service import systemd

        of = str(_bin_folder() / "slurm-collectors"), config_file, found.state_dir
        if not output:
            return click.echo(systemd.units(*of), nl=False)
        for name, text in systemd.files(*of).items():
            (output / name).parent.mkdir(parents=True, exist_ok=True)
            (output / name).write_text(text, encoding="utf-8")
            log.info("wrote %s", output / name)
    else:
        sample = "sample-exec.conf" if is_exec else "sample.conf"
        click.echo(_localize(agent, sample, config_file))
        click.echo("## If the agent does not run as root, give its user the state folder:")
        folder = shlex.quote(found.state_dir).replace("\n", "\n## ")
        click.echo(f"##   install -d -m 750 -o USER {folder}")


def _localize(agent: str, sample: str, config_file: str | None) -> str:
    adapters = _adapters_folder()
    text = (adapters / agent / sample).read_text(encoding="utf-8")
    paths = {f"{SAMPLE_PREFIX}/{SHARE}": str(adapters), f"{SAMPLE_PREFIX}/bin": str(_bin_folder())}
    if config_file:
        paths[config.DEFAULT_PATH] = config_file
        # In the samples `##` starts a remark, and `# ` a setting that is switched off.
        text = re.sub(rf"(?m)^( *)# (?=.*{re.escape(config.DEFAULT_PATH)})", r"\1", text)
    if cluster := config.cluster_of(config_file):
        # Diamond runs a collector once for each file that has its name and then a word.
        text = text.replace("/SlurmCollector.conf,", f"/'SlurmCollector {cluster}.conf',")
        text = text.replace(".d/slurm.conf", f".d/slurm-{cluster}.conf")
    for path in paths.values():
        if odd := _UNQUOTABLE.search(path):
            raise ConfigError(
                f"{path!r} cannot stand in {agent}'s config because of {odd[0]!r};"
                " move it to a plainer path"
            )
    return re.sub("|".join(map(re.escape, paths)), lambda match: paths[match[0]], text)


def _adapters_folder() -> Path:
    """The checkout of an editable installation, or the nearest share folder above the package."""
    above = Path(__file__).resolve().parents[2]
    for folder in (above, *(prefix / SHARE for prefix in (above, *above.parents))):
        if (folder / "collectd/slurm_collectd.py").is_file():
            return folder
    raise CollectorError(f"this installation has no {SHARE} folder; install it again with pip")


def _bin_folder() -> Path:
    for folder in (Path(sys.argv[0]).resolve().parent, Path(sysconfig.get_path("scripts"))):
        if (folder / "slurm-collectors").is_file():
            return folder
    raise CollectorError("cannot find the slurm-collectors command; run setup through it")
