"""Runs a script in a whole Debian with systemd and cgroup v2, under qemu, with no network."""

import json
import os
import shutil
import subprocess
import tarfile
from pathlib import Path

from slurm_collectors.sources.node.prolog import SCRIPT

from .node import CONSTRAINTS, SETTINGS
from .roots import ENVIRONMENT, TRIXIE

HERE = Path(__file__).parent
SLURM_CONF = {
    **SETTINGS,
    "ClusterName": "lab",
    "SlurmctldHost": "node1",
    "SlurmUser": "slurm",
    "StateSaveLocation": "/var/lib/slurm/slurmctld",
    "SlurmdSpoolDir": "/var/lib/slurm/slurmd",
    "SlurmctldPidFile": "/run/slurmctld/slurmctld.pid",
    "MailProg": "/bin/true",
    "MessageTimeout": 60,
    "SelectType": "select/cons_tres",
    "SelectTypeParameters": "CR_Core_Memory",
    "GresTypes": "gpu",
    "Prolog": "/lab/prolog",
    "NodeName": "node1 CPUs=2 RealMemory=1500 Gres=gpu:4",
    "PartitionName": "main Nodes=node1 Default=YES",
}
ACCOUNTING = ("mariadb", "slurmdbd", "collectd")
UNIT = """[Unit]
After=slurmd.service slurmctld.service
[Service]
WorkingDirectory=/lab
ExecStart=/bin/sh -c 'sh main > out/log 2>&1; tar -C out -cf /dev/vdb .; sync'
ExecStopPost=systemctl poweroff -ff
[Install]
WantedBy=multi-user.target
"""


def run_experiment(root, out):
    """Returns the experiment's collections, and leaves its recordings in `out`."""
    files = {f"lab/{n}": (HERE / n).read_bytes() for n in ("inside.py", "experiment.py", "load.pl")}
    files["lab/main"] = b"python3 inside.py"
    return json.loads(boot(root, files, out, "moments.json", masked=ACCOUNTING, with_source=True))


def boot(root, files, out, result, masked=(), with_source=False):
    """Runs /lab/main, brings what it left in /lab/out to `out`, and gives the file `result`."""
    folder = TRIXIE.new_folder("booted")
    try:
        _make_disk(root, folder, files, masked, with_source)
        _boot(folder)
        with tarfile.open(folder / "out") as archive:
            for member in archive:
                if member.isfile():
                    (out / member.name).parent.mkdir(parents=True, exist_ok=True)
                    (out / member.name).write_bytes(archive.extractfile(member).read())
        logs = [path.read_text(errors="replace") for path in (folder / "console", *out.glob("log"))]
        assert (out / result).exists(), "\n".join(log[-3000:] for log in logs)
        return (out / result).read_text()
    finally:
        shutil.rmtree(folder)


def _lines(settings):
    return "".join(f"{key}={value}\n" for key, value in settings.items())


def _make_disk(root, folder, more, masked, with_source):
    """From a copy in hard links, so a file must be replaced and never changed in place."""
    tree = folder / "tree"
    subprocess.run(["cp", "-al", root.path, tree], check=True)
    shutil.rmtree(tree / "var/cache/apt")
    users = {"user1": 3001, "user2": 3002}
    files = {
        "etc/hostname": "node1\n",
        "etc/hosts": "127.0.0.1 localhost node1\n",
        "etc/machine-id": "",
        "etc/passwd": (tree / "etc/passwd").read_text()
        + "".join(f"{name}:x:{uid}:100::/tmp:/bin/sh\n" for name, uid in users.items()),
        "etc/slurm/slurm.conf": _lines(SLURM_CONF),
        "etc/slurm/cgroup.conf": _lines(CONSTRAINTS),
        "etc/slurm/gres.conf": "Name=gpu File=/dev/tty[10-13] Flags=nvidia_gpu_env\n",
        "etc/systemd/system/lab.service": UNIT,
        # Slurm resolves no name while 127.0.0.1 is the only address.
        "etc/systemd/network/lo.network": "[Match]\nName=lo\n[Network]\nAddress=127.0.0.2/8\n",
        "lab/prolog": SCRIPT,
    }
    (tree / "lab/out").mkdir(parents=True)
    for name, text in {**files, **more}.items():
        (tree / name).unlink(missing_ok=True)
        (tree / name).write_bytes(text.encode() if isinstance(text, str) else text)
    (tree / "lab/prolog").chmod(0o755)
    if with_source:
        shutil.copytree(HERE.parent.parent / "slurm_collectors", tree / "lab/slurm_collectors")
    for command in (
        "python3 -m compileall -q /lab",
        "systemctl -q enable lab munge slurmctld slurmd systemd-networkd",
        f"systemctl -q mask systemd-networkd-wait-online {' '.join(masked)}",
    ):
        argv = ["chroot", tree, *command.split()]
        subprocess.run(argv, env=ENVIRONMENT, check=True, capture_output=True)
    argv = TRIXIE.daemon_command("mkfs.ext4", "-q", "-d", tree, folder / "disk", "3G")
    subprocess.run(argv, env=ENVIRONMENT, check=True, capture_output=True)
    with open(folder / "out", "wb") as out:
        out.truncate(16 << 20)


def _boot(folder):
    (kernel,), (initrd,) = (
        folder.glob(f"tree/boot/{name}-*") for name in ("vmlinuz", "initrd.img")
    )
    accelerator = os.environ.get("SLURM_LAB_ACCEL", "tcg")
    argv = ["qemu-system-x86_64", "-accel", accelerator, "-m", "2048"]
    if accelerator == "tcg":
        # The guest's clock counts its instructions, 4 ns each. On the host's clock, a busy host
        # would run systemd's and Slurm's timeouts out, and add to the jobs' CPU time.
        argv += ["-icount", "shift=2"]
    argv += ["-smp", "2,sockets=1,cores=2", "-nic", "none", "-nographic", "-no-reboot"]
    argv += ["-kernel", kernel, "-initrd", initrd]
    argv += ["-append", "root=/dev/vda rw console=ttyS0 quiet panic=1"]
    for name in ("disk", "out"):
        argv += ["-drive", f"file={folder / name},if=virtio,format=raw,cache=unsafe"]
    command = ["setpriv", "--pdeathsig", "KILL", *TRIXIE.daemon_command(*argv)]
    with open(folder / "console", "wb") as console:
        files = {"stdin": subprocess.DEVNULL, "stdout": console, "stderr": console}
        # This only ends a guest that hangs. The longest takes 11 minutes of a free core.
        subprocess.run(command, env=ENVIRONMENT, timeout=3600, check=False, **files)
