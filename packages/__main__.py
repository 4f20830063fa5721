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
DESCRIPTION = "It feeds collectd, Diamond, Telegraf, Prometheus, Graphite and InfluxDB."
# rpm keeps a file that is marked %license even where documentation is left out.
RPM_LICENSES = f"/usr/share/licenses/{NAME}"
# The rpm owns these with all that is in them, and elsewhere only its files.
RPM_FOLDERS = (tree.PREFIX, f"/usr/share/doc/{NAME}", f"/etc/{NAME}")


def _script(name: str) -> str:
    """Return a piece of shell that both kinds of package run."""
    return (HERE / f"{name}.sh").read_text()


def build_deb(root: Path, release: int, output: Path) -> None:
    """Pack the files below `root` as a deb in the folder `output`."""
    architecture = subprocess.check_output(["dpkg", "--print-architecture"], text=True).strip()
    size_kib = sum(path.lstat().st_size for path in root.rglob("*")) // 1024
    control = f"""\
Package: {NAME}
Version: {__version__}-{release}
Architecture: {architecture}
Maintainer: {NAME} <root@localhost>
Installed-Size: {size_kib}
Depends: python3 (>= {tree.PYTHONS[0]}), passwd
Suggests: slurm-client
Section: admin
Priority: optional
Description: {SUMMARY}
 {DESCRIPTION}
"""
    tree.write_file(root / "DEBIAN/control", control)
    # dpkg runs prerm before an upgrade too.
    only_on_removal = '[ "$1" = remove ] || exit 0\n'
    scripts = {
        "preinst": _script("before_install"),
        "postinst": _script("after_install"),
        "prerm": _script("remove_bytecode") + only_on_removal + _script("before_removal"),
    }
    for name, text in scripts.items():
        tree.write_file(root / "DEBIAN" / name, f"#!/bin/sh\nset -e\n{text}", mode=0o755)
    subprocess.run(["dpkg-deb", "-Zxz", "--root-owner-group", "--build", root, output], check=True)


def build_rpm(root: Path, release: int, output: Path) -> None:
    """Pack the files below `root` as an rpm in the folder `output`."""
    copyright_text = tree.staged(root, tree.COPYRIGHT).read_text(encoding="utf-8")
    tree.write_file(tree.staged(root, RPM_LICENSES) / "copyright", copyright_text)
    spec = root.with_name(f"{NAME}.spec")
    spec.write_text(_rpm_spec(root, release))
    macros = {
        "_topdir": root.with_name("rpm"),
        "_rpmdir": output,
        "_rpmfilename": "%%{NAME}-%%{VERSION}-%%{RELEASE}.%%{ARCH}.rpm",
        # Enterprise Linux 8 reads this, and nothing is to be stripped or compiled for one Python.
        "_binary_payload": "w6.xzdio",
        "__os_install_post": "%{nil}",
        "_build_id_links": "none",
    }
    definitions = [f"--define={name} {value}" for name, value in macros.items()]
    subprocess.run(["rpmbuild", "--quiet", "-bb", *definitions, spec], check=True)


def _rpm_spec(root: Path, release: int) -> str:
    """Return the spec file.

    The scripts' needs are named as files, since useradd's package is shadow-utils on Enterprise
    Linux and shadow on SLES. %preun's argument is the number of versions that stay installed.
    """
    bundled = licenses.bundled_in(tree.staged(root, tree.SITE_PACKAGES))
    files = "\n".join(f'"{path}"' for path in _rpm_paths(root))
    return f"""\
Name: {NAME}
Version: {__version__}
Release: {release}
Summary: {SUMMARY}
License: {licenses.expression(bundled)}
AutoReqProv: no
Requires: {_rpm_pythons()}
Requires(post): /usr/sbin/useradd /usr/sbin/groupadd
Requires(preun): /usr/bin/find

%description
{DESCRIPTION}

%install
cp -a '{root}/.' %{{buildroot}}

%pre
{_rpm_script("before_install")}
%post
{_rpm_script("after_install")}
%preun
[ "$1" = 0 ] || exit 0
{_rpm_script("remove_bytecode")}
{_rpm_script("before_removal")}
%files
%defattr(-,root,root,-)
%license {RPM_LICENSES}
{files}
"""


def _rpm_script(name: str) -> str:
    """Return a script in which rpm takes nothing for a macro."""
    return _script(name).replace("%", "%%")


def _rpm_pythons() -> str:
    """Return a dependency on any Python that will do, by the names of both families.

    Enterprise Linux has python39 and python3.11, and SLES has python39 and python311.
    """
    choices = [f"python3 >= {tree.PYTHONS[0]}"]
    for version in tree.PYTHONS:
        choices.append(f"python{version}")
        choices.append(f"python{version.replace('.', '')}")
    return f"({' or '.join(choices)})"


def _rpm_paths(root: Path) -> list[str]:
    """Return our own folders, and each file and link that lies in a folder of the system's."""
    files = []
    for staged in root.rglob("*"):
        path = f"/{staged.relative_to(root)}"
        is_folder = staged.is_dir() and not staged.is_symlink()
        if not is_folder and not path.startswith((*RPM_FOLDERS, RPM_LICENSES)):
            files.append(path)
    return [*RPM_FOLDERS, *sorted(files)]


def _count_commits() -> int:
    """Return the number of commits, so that a newer clone builds a newer package. 1 with no git."""
    try:
        return int(subprocess.check_output(["git", "rev-list", "--count", "HEAD"], cwd=HERE))
    except (OSError, subprocess.CalledProcessError):
        return 1


@click.command(help=__doc__)
@click.argument("kind", type=click.Choice(["deb", "rpm"]))
@click.option(
    "--release",
    type=int,
    default=_count_commits,
    help="The package's release number. Default: the number of commits.",
)
@click.option(
    "--output",
    default="dist",
    type=click.Path(path_type=Path, resolve_path=True),
    help="The folder for the package. Default: dist.",
)
def main(kind: str, release: int, output: Path) -> None:
    os.umask(0o022)
    output.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder, "root")
        tree.build(root)
        if kind == "deb":
            build_deb(root, release, output)
        else:
            build_rpm(root, release, output)


if __name__ == "__main__":
    main()
