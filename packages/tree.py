"""The files of a package: one virtual environment that works with any of PYTHONS."""

from __future__ import annotations

import gzip
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import click
from click.shell_completion import get_completion_class
from click_man.core import generate_man_page

from slurm_collectors import __version__, config
from slurm_collectors.cli import commands, telegraf
from slurm_collectors.cli.setup import SAMPLE_PREFIX
from slurm_collectors.service import systemd

from . import licenses

PROJECT = Path(__file__).parent.parent
# Paths on the installed system.
PREFIX = SAMPLE_PREFIX
SITE_PACKAGES = f"{PREFIX}/lib/site-packages"
DOCS = "/usr/share/doc/slurm-collectors"
COPYRIGHT = f"{DOCS}/copyright"

PYTHONS = ("3.9", "3.10", "3.11", "3.12", "3.13", "3.14")
# pip judges these by the Python that runs it, so it would leave them out.
_FOR_OLD_PYTHONS = ("exceptiongroup", "typing-extensions")
_PROGRAMS = {"slurm-collectors": "cli", "slurm-telegraf": "cli.telegraf"}
# To sh the second line runs the Python beside this file, and to Python it is a string.
_LAUNCHER = """#!/bin/sh
'''exec' "$(dirname "$(readlink -f "$0")")/python" "$0" "$@"
' '''
from slurm_collectors.{module} import main

main()
"""
_COMPLETIONS = {
    "bash": "/usr/share/bash-completion/completions/slurm-collectors",
    "zsh": "/usr/share/zsh/site-functions/_slurm-collectors",
    "fish": "/usr/share/fish/vendor_completions.d/slurm-collectors.fish",
}
_DOCUMENTS = (
    "README.md",
    "CHANGELOG.md",
    "SECURITY.md",
    "LICENSE",
    "docs/**/*.md",
    "docs/*.png",
    "docs/*.svg",
    "*/README.md",
)


def build(root: Path) -> None:
    """Put all the files of a package below `root`."""
    _add_libraries(root)
    _add_programs(root)
    staged(root, config.CLUSTERS).mkdir(parents=True)
    _add_units(root)
    _add_completions(root)
    _add_man_pages(root)
    _add_documents(root)
    bundled = licenses.bundled_in(staged(root, SITE_PACKAGES))
    write_file(staged(root, COPYRIGHT), licenses.copyright_file(bundled, SITE_PACKAGES.lstrip("/")))


def staged(root: Path, installed_path: str) -> Path:
    """Return where a path of the installed system lies while the package is built."""
    return root / installed_path.lstrip("/")


def write_file(path: Path, text: str, mode: int = 0o644) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    path.chmod(mode)


def _link(path: Path, target: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)


def _add_libraries(root: Path) -> None:
    """Install us and our libraries for the oldest Python, in a folder that all Pythons share."""
    prefix = staged(root, PREFIX)
    site = staged(root, SITE_PACKAGES)
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        our_wheel = _build_wheels(scratch)
        requirements = [f"{our_wheel}[nvidia,review]", *_FOR_OLD_PYTHONS]
        _pip_install(PYTHONS[0], site, "--find-links", our_wheel.parent, *requirements)
        _add_msgspec_for_newer_pythons(site, scratch)
    shutil.rmtree(site / "bin")
    (site / "share").rename(prefix / "share")
    shutil.rmtree(prefix / "share/man", ignore_errors=True)
    # These name the temporary folder.
    for path in site.glob("*.dist-info/direct_url.json"):
        path.unlink()
    for version in PYTHONS:
        _link(prefix / f"lib/python{version}/site-packages", "../site-packages")


def _build_wheels(scratch: Path) -> Path:
    """Build our wheel, and beside it python-hostlist's, which is not published. Return ours."""
    ignored = shutil.ignore_patterns(".*", "*.egg-info", "__pycache__", "build", "dist", "tests")
    source = shutil.copytree(PROJECT, scratch / "source", ignore=ignored)
    wheels = scratch / "wheels"
    _pip("wheel", "--no-deps", "--wheel-dir", wheels, source, "python-hostlist")
    (our_wheel,) = wheels.glob("slurm_collectors-*.whl")
    return our_wheel


def _add_msgspec_for_newer_pythons(site: Path, scratch: Path) -> None:
    """Add msgspec's compiled part for each Python. The other libraries can do without theirs."""
    # msgspec-0.19.0.dist-info
    (metadata,) = site.glob("msgspec-*.dist-info")
    same_release = metadata.stem.replace("-", "==")
    for version in PYTHONS[1:]:
        target = scratch / version
        _pip_install(version, target, same_release)
        for library in target.glob("msgspec/*.so"):
            shutil.copy(library, site / "msgspec")


def _pip_install(python_version: str, target: Path, *arguments: object) -> None:
    machine = os.uname().machine
    _pip(
        "install",
        f"--target={target}",
        "--only-binary=:all:",
        "--no-compile",
        f"--python-version={python_version}",
        # glibc 2.28 is Enterprise Linux 8's.
        f"--platform=manylinux_2_28_{machine}",
        f"--platform=manylinux2014_{machine}",
        *arguments,
    )


def _pip(*arguments: object) -> None:
    subprocess.run([sys.executable, "-m", "pip", "-qq", *map(str, arguments)], check=True)


def _add_programs(root: Path) -> None:
    """Make the prefix a virtual environment, with our commands in it and linked from /usr/bin."""
    prefix = staged(root, PREFIX)
    write_file(prefix / "pyvenv.cfg", "home = /usr/bin\ninclude-system-site-packages = true\n")
    # after_install.sh points this at a newer Python where python3 is too old.
    _link(prefix / "bin/python", "/usr/bin/python3")
    for name, module in _PROGRAMS.items():
        write_file(prefix / "bin" / name, _LAUNCHER.format(module=module), mode=0o755)
        _link(root / "usr/bin" / name, f"../..{PREFIX}/bin/{name}")


def _add_units(root: Path) -> None:
    program = f"{PREFIX}/bin/slurm-collectors"
    units = systemd.files(program, None, config.Config().state_dir)
    # Every cluster's name gives the same template units.
    units |= systemd.files(program, config.path_of_cluster("any"), config.state_dir_of("any"))
    for name, text in units.items():
        write_file(root / "usr/lib/systemd/system" / name, text)


def _add_completions(root: Path) -> None:
    for shell, path in _COMPLETIONS.items():
        completion_class = get_completion_class(shell)
        assert completion_class
        completion = completion_class(
            commands, {}, "slurm-collectors", "_SLURM_COLLECTORS_COMPLETE"
        )
        write_file(staged(root, path), completion.source())


def _add_man_pages(root: Path) -> None:
    folder = root / "usr/share/man/man1"
    folder.mkdir(parents=True)
    programs = {
        "slurm-collectors": commands,
        "slurm-telegraf": telegraf.make_command(signal_pipe=0),
    }
    for name, command in programs.items():
        _write_man_pages(click.Context(command, info_name=name), folder)


def _write_man_pages(context: click.Context, folder: Path) -> None:
    """Write the page of a command, and those of all its subcommands that are not hidden."""
    page = generate_man_page(context, version=__version__).encode()
    page_name = context.command_path.replace(" ", "-")
    (folder / f"{page_name}.1.gz").write_bytes(gzip.compress(page, mtime=0))
    if not isinstance(context.command, click.Group):
        return
    for name in context.command.list_commands(context):
        subcommand = context.command.get_command(context, name)
        if subcommand and not subcommand.hidden:
            _write_man_pages(click.Context(subcommand, parent=context, info_name=name), folder)


def _add_documents(root: Path) -> None:
    for pattern in _DOCUMENTS:
        for source in PROJECT.glob(pattern):
            # Such as .pytest_cache/README.md.
            if source.parent.name.startswith("."):
                continue
            copy = staged(root, DOCS) / source.relative_to(PROJECT)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, copy)
