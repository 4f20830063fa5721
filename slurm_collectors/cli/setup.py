"""`slurm-collectors setup`, which prints what an agent, systemd or slurmd needs to run us."""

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
# In the samples `##` starts a remark, and `# ` a setting that is switched off, such as:
#     # ConfigFile "/etc/slurm-collectors/config.yaml"
_DISABLED_CONFIG_SETTING = rf"(?m)^( *)# (?=.*{re.escape(config.DEFAULT_PATH)})"


@click.command("setup")
@click.argument(
    "agent", type=click.Choice(["collectd", "diamond", "telegraf", "systemd", "prolog"])
)
@click.option(
    "--exec", "is_exec", is_flag=True, help="With telegraf: use the exec input instead of execd."
)
@click.option(
    "--output",
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="With systemd: write the units into this folder instead of printing them.",
)
@config_option
@debug_option
def command(agent: str, is_exec: bool, output: Path | None, config_path: str | None) -> None:
    """Print an agent's config, the systemd units, or the Prolog script.

    The output has this installation's paths filled in.

    \b
    Examples:
      slurm-collectors setup collectd --cluster alpha
      slurm-collectors setup telegraf > /etc/telegraf/telegraf.d/slurm.conf
      slurm-collectors setup systemd --output /etc/systemd/system
      slurm-collectors setup prolog > /etc/slurm/slurm-collectors.prolog
    """
    if is_exec and agent != "telegraf":
        raise click.UsageError("--exec goes with telegraf only")
    if output and agent != "systemd":
        raise click.UsageError("--output goes with systemd only; for the others, use >")
    if agent == "prolog":
        from ..sources.node.prolog import SCRIPT

        click.echo(SCRIPT, nl=False)
        return
    loaded = config.load(config_path)
    config_file = os.path.abspath(loaded.path) if loaded.path else None
    if agent == "systemd":
        _print_or_write_units(config_file, loaded, output)
        return
    sample = "sample-exec.conf" if is_exec else "sample.conf"
    click.echo(_agent_config(agent, sample, config_file))
    click.echo("## If the agent does not run as root, give its user the state folder:")
    state_dir = shlex.quote(loaded.state_dir).replace("\n", "\n## ")
    click.echo(f"##   install -d -m 750 -o USER {state_dir}")


def _print_or_write_units(
    config_file: str | None, loaded: config.Config, output: Path | None
) -> None:
    from ..service import systemd

    program = str(_bin_folder() / "slurm-collectors")
    folders = (loaded.state_dir, loaded.job_summaries)
    if output is None:
        click.echo(systemd.units(program, config_file, *folders), nl=False)
        return
    for name, text in systemd.files(program, config_file, *folders).items():
        path = output / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        log.info("wrote %s", path)


def _agent_config(agent: str, sample: str, config_file: str | None) -> str:
    """Return an agent's sample config, with this installation's paths in place of the sample's."""
    adapters = _adapters_folder()
    text = (adapters / agent / sample).read_text(encoding="utf-8")
    real_paths = {
        f"{SAMPLE_PREFIX}/{SHARE}": str(adapters),
        f"{SAMPLE_PREFIX}/bin": str(_bin_folder()),
    }
    if config_file:
        real_paths[config.DEFAULT_PATH] = config_file
        text = re.sub(_DISABLED_CONFIG_SETTING, r"\1", text)
    cluster = config.cluster_of(config_file)
    if cluster:
        # Diamond runs a collector once for each file that has its name and then a word.
        text = text.replace("/SlurmCollector.conf,", f"/'SlurmCollector {cluster}.conf',")
        text = text.replace(".d/slurm.conf", f".d/slurm-{cluster}.conf")
    for path in real_paths.values():
        _check_quotable(path, agent)
    # In one pass, since one real path may contain another of the sample's.
    any_sample_path = "|".join(re.escape(path) for path in real_paths)
    return re.sub(any_sample_path, lambda match: real_paths[match[0]], text)


def _check_quotable(path: str, agent: str) -> None:
    unquotable = _UNQUOTABLE.search(path)
    if unquotable:
        raise ConfigError(
            f"{path!r} cannot stand in {agent}'s config because of {unquotable[0]!r};"
            " move it to a plainer path"
        )


def _adapters_folder() -> Path:
    """Return the folder that holds collectd/, diamond/ and telegraf/.

    That is the checkout of an editable installation, or the nearest share folder above the package.
    """
    above_package = Path(__file__).resolve().parents[2]
    candidates = [above_package, above_package / SHARE]
    candidates += [parent / SHARE for parent in above_package.parents]
    for folder in candidates:
        if (folder / "collectd/slurm_collectd.py").is_file():
            return folder
    raise CollectorError(f"this installation has no {SHARE} folder; install it again with pip")


def _bin_folder() -> Path:
    """Return the folder that holds this installation's commands."""
    beside_this_program = Path(sys.argv[0]).resolve().parent
    pythons_scripts = Path(sysconfig.get_path("scripts"))
    for folder in (beside_this_program, pythons_scripts):
        if (folder / "slurm-collectors").is_file():
            return folder
    raise CollectorError("cannot find the slurm-collectors command; run setup through it")
