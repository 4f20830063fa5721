"""Debian systems installed into folders, and ways to run their programs."""

import fcntl
import os
import shutil
import socket
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

LAB_DIR = Path(os.environ.get("SLURM_LAB_DIR", "/var/cache/slurm-collectors-lab"))
CLI_ONLY = ("slurmctld", "slurmd", "slurmdbd", "slurm-client", "munge")
SLURM = (*CLI_ONLY, "slurmrestd", "slurm-wlm-jwt-plugin", "libslurm-dev")
_ONE_NODE = ("slurmctld", "slurmd", "slurm-client", "munge")
ENVIRONMENT = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "LANG": "C.UTF-8"}

# The mounts belong to a private namespace, so they vanish with the program.
MOUNT_AND_ENTER = """root=$1; shift
for d in proc dev sys; do mount --rbind "/$d" "$root/$d" || exit; done
exec chroot "$root" "$@"
"""


@dataclass(frozen=True)
class Root:
    """One Debian system. A path under it is valid both inside and outside it."""

    path: Path
    suite: str = ""
    services: tuple = ()
    slurm: tuple = SLURM

    def command(self, *argv):
        """The command line that runs a client inside."""
        return [shutil.which("chroot", path=ENVIRONMENT["PATH"]), str(self.path), *map(str, argv)]

    def daemon_command(self, *argv, user=None):
        """The same with /proc, /dev and /sys, which daemons need."""
        become = ["setpriv", f"--reuid={user}", "--regid=65534", "--clear-groups"] if user else []
        enter = ["unshare", "--mount", "sh", "-c", MOUNT_AND_ENTER, "sh", str(self.path)]
        return [*enter, *become, *map(str, argv)]

    def native_command(self, program, *argv):
        """Runs a program of this system on its own libraries, but among the machine's files."""
        libraries = self.path / "usr/lib" / f"{os.uname().machine}-linux-gnu"
        loader = next(libraries.glob("ld-linux*.so.*"))
        return [str(loader), "--library-path", str(libraries), f"{self.path}{program}", *argv]

    def new_folder(self, purpose):
        folder = Path(tempfile.mkdtemp(prefix=f"{purpose}-", dir=self.path / "srv"))
        folder.chmod(0o755)
        return folder

    def missing(self):
        """The packages that are still to be installed."""
        wanted = self.slurm + self.services
        marker = self.path / "installed"
        present = marker.read_text().split() if marker.exists() else []
        return [package for package in wanted if package not in present]

    def install(self):
        if not (self.path / "installed").exists():
            self._bootstrap()
        self.link_to_itself()
        if self.missing():
            environment = {**ENVIRONMENT, "DEBIAN_FRONTEND": "noninteractive"}
            install = ["install", "-y", "--no-install-recommends", *self.missing()]
            for argv in (["update"], install):
                command = self.daemon_command("apt-get", "-qq", *argv)
                subprocess.run(command, env=environment, check=True, stdin=subprocess.DEVNULL)
            (self.path / "installed").write_text("\n".join(self.slurm + self.services))

    def link_to_itself(self):
        (self.path / "etc/hosts").write_text(f"127.0.0.1 localhost {socket.gethostname()}\n")
        link = self.path / self.path.relative_to("/")
        if not link.is_symlink():
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to("/")

    def add_users(self, users):
        """Gives each name its uid and a primary group of the same name, unless it has them."""
        lines = {
            "passwd": "{0}:x:{1}:{1}::/tmp:/bin/sh\n",
            "group": "{0}:x:{1}:\n",
        }
        for name, line in lines.items():
            with (self.path / "etc" / name).open("r+", encoding="utf-8") as file:
                fcntl.flock(file, fcntl.LOCK_EX)
                known = {row.partition(":")[0] for row in file}
                file.writelines(line.format(*u) for u in users.items() if u[0] not in known)

    def _bootstrap(self):
        self.path.parent.mkdir(parents=True, exist_ok=True)
        if self.path.exists():
            subprocess.run(["rm", "-rf", "--one-file-system", str(self.path)], check=True)
        # An older debootstrap has no script named after a newer suite; sid's serves them all.
        options = ["--variant=minbase", "--include=" + ",".join(self.slurm)]
        debootstrap = ["debootstrap", *options, self.suite, str(self.path), "", "sid"]
        subprocess.run(["unshare", "--mount", *debootstrap], check=True, stdout=subprocess.DEVNULL)
        no_autostart = self.path / "usr/sbin/policy-rc.d"
        no_autostart.write_text("#!/bin/sh\nexit 101\n")
        no_autostart.chmod(0o755)
        (self.path / "installed").write_text("\n".join(self.slurm))


# What collectd's rrdtool, write_prometheus and write_http load.
_FOR_WRITERS = ("librrd8", "libmicrohttpd12", "libprotobuf-c1", "libcurl3-gnutls", "libyajl2")
BOOKWORM = Root(
    LAB_DIR / "bookworm",
    "bookworm",
    (
        "mariadb-server",
        "collectd-core",
        "libpython3.11",
        "graphite-carbon",
        "influxdb",
        "slapd",
        *_FOR_WRITERS,
    ),
)
TRIXIE = Root(
    LAB_DIR / "trixie",
    "trixie",
    (
        "postgresql-17",
        "postgresql-17-timescaledb",
        "graphite-web",
        "prometheus",
        "victoria-metrics",
        "qemu-system-x86",
        "e2fsprogs",
    ),
)
FORKY = Root(LAB_DIR / "forky", "forky")
BULLSEYE = Root(LAB_DIR / "bullseye", "bullseye", slurm=CLI_ONLY)
_SYSTEM = ("systemd", "systemd-sysv", "dbus", "udev", "linux-image-cloud-amd64")
_PYTHON = ("python3", "python3-click", "python3-msgspec", "python3-yaml")
_FOR_PACKAGES = ("slurmdbd", "mariadb-server", "collectd-core", "libpython3.13")
# These boot under qemu, which comes from trixie.
BOOTED = {
    release: Root(LAB_DIR / f"{suite}-booted", suite, more, _ONE_NODE + _SYSTEM + _PYTHON)
    for release, suite, more in (("24.11", "trixie", _FOR_PACKAGES), ("26.05", "forky", ()))
}
RELEASES = {"22.05": BOOKWORM, "24.11": TRIXIE, "26.05": FORKY}
# 20.11 has no shards, and here no slurmrestd or JWT, so a test asks for it by this name.
ALL_RELEASES = {"20.11": BULLSEYE, **RELEASES}


def why_unusable():
    """Why the daemon tests cannot run here, or None."""
    if os.geteuid() != 0:
        return "the daemon tests need root"
    if any(root.missing() for root in (*ALL_RELEASES.values(), *BOOTED.values())):
        return "the lab is not installed: run `make lab`"
    return None
