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
from slurm_collectors.cli.setup import SAMPLE_PREFIX as PREFIX
from slurm_collectors.service import systemd

from . import licenses

__all__ = ["COPYRIGHT", "PREFIX", "PYTHONS", "SITE", "build", "put"]

PROJECT = Path(__file__).parent.parent
# Below the package's root.
SITE = f"{PREFIX[1:]}/lib/site-packages"
COPYRIGHT = "usr/share/doc/slurm-collectors/copyright"
PYTHONS = ("3.9", "3.10", "3.11", "3.12", "3.13", "3.14")
# pip judges these by the Python that runs it, so it would leave them out.
_FOR_OLD_PYTHONS = ("exceptiongroup", "typing-extensions")
_PROGRAMS = {"slurm-collectors": "cli", "slurm-telegraf": "cli.telegraf"}
# To sh the second line runs the Python beside this file, and to Python it is a string.
_LAUNCHER = """#!/bin/sh
'''exec' "$(dirname "$(readlink -f "$0")")/python" "$0" "$@"
' '''
from slurm_collectors.{} import main

main()
"""
_COMPLETIONS = {
    "bash": "bash-completion/completions/slurm-collectors",
    "zsh": "zsh/site-functions/_slurm-collectors",
    "fish": "fish/vendor_completions.d/slurm-collectors.fish",
}


def put(path: Path, text: str, mode: int = 0o644) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    path.chmod(mode)


def build(root: Path) -> None:
    prefix, share = root / PREFIX[1:], root / "usr/share"
    _libraries(prefix)
    put(prefix / "pyvenv.cfg", "home = /usr/bin\ninclude-system-site-packages = true\n")
    for name, module in _PROGRAMS.items():
        put(prefix / "bin" / name, _LAUNCHER.format(module), 0o755)
        _link(root / "usr/bin" / name, f"../..{PREFIX}/bin/{name}")
    _link(prefix / "bin/python", "/usr/bin/python3")
    (root / config.CLUSTERS[1:]).mkdir(parents=True)
    program, named = f"{PREFIX}/bin/slurm-collectors", config.path_of_cluster("any")
    for path, state_dir in ((None, config.Config().state_dir), (named, config.state_dir_of("any"))):
        for name, text in systemd.files(program, path, state_dir).items():
            put(root / "usr/lib/systemd/system" / name, text)
    for shell, name in _COMPLETIONS.items():
        kind = get_completion_class(shell)
        assert kind
        put(
            share / name,
            kind(commands, {}, "slurm-collectors", "_SLURM_COLLECTORS_COMPLETE").source(),
        )
    _manual(share)
    put(root / COPYRIGHT, licenses.copyright_file(licenses.bundled_in(root / SITE), SITE))


def _link(path: Path, target: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)


def _libraries(prefix: Path) -> None:
    """The oldest Python's, and msgspec's compiled part for each. The rest can do without theirs."""
    site = prefix / "lib/site-packages"
    with tempfile.TemporaryDirectory() as folder:
        ignored = shutil.ignore_patterns(
            ".*", "*.egg-info", "__pycache__", "build", "dist", "tests"
        )
        source = shutil.copytree(PROJECT, Path(folder, "source"), ignore=ignored)
        wheels = Path(folder, "wheels")
        _pip("wheel", "--no-deps", "--wheel-dir", wheels, source, "python-hostlist")
        (own,) = wheels.glob("slurm_collectors-*.whl")
        _install(
            PYTHONS[0], site, "--find-links", wheels, f"{own}[nvidia,review]", *_FOR_OLD_PYTHONS
        )
        (msgspec,) = (path.stem.replace("-", "==") for path in site.glob("msgspec-*.dist-info"))
        for version in PYTHONS[1:]:
            _install(version, Path(folder, version), msgspec)
            for library in Path(folder, version).glob("msgspec/*.so"):
                shutil.copy(library, site / "msgspec")
    shutil.rmtree(site / "bin")
    (site / "share").rename(prefix / "share")
    shutil.rmtree(prefix / "share/man", ignore_errors=True)
    for path in site.glob("*.dist-info/direct_url.json"):
        path.unlink()
    for version in PYTHONS:
        _link(prefix / f"lib/python{version}/site-packages", "../site-packages")


def _install(version: str, target: Path, *what: object) -> None:
    # glibc 2.28 is Enterprise Linux 8's.
    platforms = (f"--platform=manylinux{x}_{os.uname().machine}" for x in ("_2_28", "2014"))
    options = ("--only-binary=:all:", "--no-compile", f"--python-version={version}", *platforms)
    _pip("install", "--target", target, *options, *what)


def _pip(*argv: object) -> None:
    subprocess.run([sys.executable, "-m", "pip", "-qq", *map(str, argv)], check=True)


def _manual(share: Path) -> None:
    pages, docs = share / "man/man1", share / "doc/slurm-collectors"
    pages.mkdir(parents=True)
    programs = {"slurm-collectors": commands, "slurm-telegraf": telegraf.make_command(0)}
    contexts = [click.Context(command, info_name=name) for name, command in programs.items()]
    for context in contexts:
        page = generate_man_page(context, version=__version__).encode()
        name = context.command_path.replace(" ", "-")
        (pages / f"{name}.1.gz").write_bytes(gzip.compress(page, mtime=0))
        if isinstance(group := context.command, click.Group):
            below = {
                name: group.get_command(context, name) for name in group.list_commands(context)
            }
            contexts += (
                click.Context(it, context, n) for n, it in below.items() if it and not it.hidden
            )
    for pattern in ("README.md", "LICENSE", "docs/*.md", "docs/*.png", "docs/*.svg", "*/README.md"):
        for path in PROJECT.glob(pattern):
            if not path.parent.name.startswith("."):
                (docs / path.relative_to(PROJECT)).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, docs / path.relative_to(PROJECT))
