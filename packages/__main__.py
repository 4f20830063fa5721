"""Builds a deb or an rpm in dist/: python -m packages deb|rpm."""

from __future__ import annotations

import os
import subprocess
import tempfile
from pathlib import Path

import click

from slurm_collectors import __version__

from . import licenses, tree

HERE = Path(__file__).parent
NAME = "slurm-collectors"
SUMMARY = "Slurm utilization, fair-share and usage for monitoring systems"
ABOUT = "It feeds collectd, Diamond, Telegraf, Prometheus, Graphite and InfluxDB."
# By file, since useradd's package is shadow-utils on Enterprise Linux and shadow on SLES.
RPM_SCRIPTS_NEED = {"post": "/usr/sbin/useradd /usr/sbin/groupadd", "preun": "/usr/bin/find"}


def _script(name: str) -> str:
    return (HERE / f"{name}.sh").read_text()


def deb(root: Path, release: int, output: Path) -> None:
    architecture = subprocess.check_output(["dpkg", "--print-architecture"], text=True).strip()
    size = sum(path.lstat().st_size for path in root.rglob("*")) >> 10
    on_removal = '[ "$1" = remove ] || exit 0\n' + _script("stop")
    files = {
        "control": f"Package: {NAME}\nVersion: {__version__}-{release}\n"
        f"Architecture: {architecture}\nMaintainer: {NAME} <root@localhost>\n"
        f"Installed-Size: {size}\nDepends: python3 (>= {tree.PYTHONS[0]}), passwd\n"
        f"Suggests: slurm-client\nSection: admin\nPriority: optional\n"
        f"Description: {SUMMARY}\n {ABOUT}\n",
        "preinst": f"#!/bin/sh\nset -e\n{_script('before')}",
        "postinst": f"#!/bin/sh\nset -e\n{_script('installed')}",
        "prerm": f"#!/bin/sh\nset -e\n{_script('uncompile')}{on_removal}",
    }
    for name, text in files.items():
        tree.put(root / "DEBIAN" / name, text, 0o644 if name == "control" else 0o755)
    subprocess.run(["dpkg-deb", "-Zxz", "--root-owner-group", "--build", root, output], check=True)


def _rpm_pythons() -> str:
    """Return a dependency on any Python that will do, by the names of both families.

    Enterprise Linux has python39 and python3.11, and SLES has python39 and python311.
    """
    choices = [f"python3 >= {tree.PYTHONS[0]}"]
    for version in tree.PYTHONS:
        choices.append(f"python{version}")
        choices.append(f"python{version.replace('.', '')}")
    return f"({' or '.join(choices)})"


def rpm(root: Path, release: int, output: Path) -> None:
    # rpm keeps a file that is marked %license even where documentation is left out.
    notices = f"/usr/share/licenses/{NAME}"
    tree.put(root / notices[1:] / "copyright", (root / tree.COPYRIGHT).read_text(encoding="utf-8"))
    terms = licenses.expression(licenses.bundled_in(root / tree.SITE))
    owned = (tree.PREFIX, f"/usr/share/doc/{NAME}", f"/etc/{NAME}")
    others = (
        f"/{path.relative_to(root)}"
        for path in root.rglob("*")
        if path.is_symlink() or not path.is_dir()
    )
    paths = [*owned, *sorted(path for path in others if not path.startswith((*owned, notices)))]
    scripts = {
        "pre": _script("before"),
        "post": _script("installed"),
        "preun": f'[ "$1" = 0 ] || exit 0\n{_script("uncompile")}{_script("stop")}',
    }
    spec = root.with_name(f"{NAME}.spec")
    spec.write_text(
        f"Name: {NAME}\nVersion: {__version__}\nRelease: {release}\nSummary: {SUMMARY}\n"
        f"License: {terms}\nAutoReqProv: no\nRequires: {_rpm_pythons()}\n"
        + "".join(f"Requires({name}): {files}\n" for name, files in RPM_SCRIPTS_NEED.items())
        + f"%description\n{ABOUT}\n%install\ncp -a '{root}/.' %{{buildroot}}\n"
        + "".join(f"%{name}\n{text.replace('%', '%%')}" for name, text in scripts.items())
        + f"%files\n%defattr(-,root,root,-)\n%license {notices}\n"
        + "".join(f'"{path}"\n' for path in paths)
    )
    macros = {
        "_topdir": root.with_name("rpm"),
        "_rpmdir": output,
        "_rpmfilename": "%%{NAME}-%%{VERSION}-%%{RELEASE}.%%{ARCH}.rpm",
        # Enterprise Linux 8 reads this, and nothing is to be stripped or compiled for one Python.
        "_binary_payload": "w6.xzdio",
        "__os_install_post": "%{nil}",
        "_build_id_links": "none",
    }
    defined = (f"--define={name} {value}" for name, value in macros.items())
    subprocess.run(["rpmbuild", "--quiet", "-bb", *defined, spec], check=True)


def _commits() -> int:
    """So that a newer clone builds a newer package. 1 outside a clone."""
    try:
        return int(subprocess.check_output(["git", "rev-list", "--count", "HEAD"], cwd=HERE))
    except (OSError, subprocess.CalledProcessError):
        return 1


@click.command(help=__doc__)
@click.argument("kind", type=click.Choice(["deb", "rpm"]))
@click.option("--release", type=int, default=_commits, help="By default, the number of commits.")
@click.option("--output", default="dist", type=click.Path(path_type=Path, resolve_path=True))
def main(kind: str, release: int, output: Path) -> None:
    os.umask(0o022)
    output.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder, "root")
        tree.build(root)
        {"deb": deb, "rpm": rpm}[kind](root, release, output)


if __name__ == "__main__":
    main()
