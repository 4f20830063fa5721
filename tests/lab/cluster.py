"""A real Slurm cluster on loopback: munged, slurmdbd, slurmctld, one slurmd, and slurmrestd.

Every node has the address 127.0.0.1, where the one slurmd answers the pings of them all.
`salloc --no-shell` makes a job that runs until cancelled. Batch jobs must stay pending, since no
node can launch them. GPUs are counts with no device files: `--gres=gpu:N` works, but `--gpus=N`
is granted none.
"""

import os
import shlex
import shutil
import signal
import subprocess

from .daemon import Daemon, free_port, listening, wait_for
from .roots import BULLSEYE, ENVIRONMENT

USERS = {f"user{n}": 3000 + n for n in range(1, 7)}
CLIENTS = (
    "sacct",
    "sacctmgr",
    "scontrol",
    "sdiag",
    "sinfo",
    "sprio",
    "squeue",
    "sreport",
    "sshare",
)
TRES = "gres/gpu,gres/gpu:a100,gres/gpu:h100,gres/gpu:1g.10gb,gres/shard,license/matlab"


def node(name, cpus=32, memory=128000, more=""):
    """A line of slurm.conf."""
    shape = f"CPUs={cpus} Sockets=2 CoresPerSocket={cpus // 2} ThreadsPerCore=1"
    return f"NodeName={name} NodeAddr=127.0.0.1 State=IDLE {shape} RealMemory={memory} {more}"


class Cluster:
    """`layout` has the node and partition lines; `settings` override slurm.conf (None removes).

    slurmd plays the first node. With `gres_conf`, in which {devices} stands for four device files,
    that node has GPUs as real ones look to Slurm. Otherwise it must be a plain one. With
    `sibling`, a running Cluster, it shares that one's munged and slurmdbd.
    """

    def __init__(
        self, root, database, layout, name="lab", settings=None, gres_conf=None, sibling=None
    ):
        self.root, self.database, self.layout, self.name = root, database, layout, name
        self.settings, self.gres_conf, self.sibling = settings or {}, gres_conf, sibling
        self.daemons = {}

    def __enter__(self):
        self.folder = self.root.new_folder("slurm")
        self.bin_dir, self.conf = self.folder / "bin", self.folder / "slurm.conf"
        self.schema = self.folder.name.replace("-", "_")
        self.ports = {name: free_port() for name in ("slurmctld", "slurmdbd", "slurmd", "rest")}
        self.munge_socket = self.folder / "munge.sock"
        if self.sibling:
            self.munge_socket, self.schema = self.sibling.munge_socket, self.sibling.schema
            self.ports["slurmdbd"] = self.sibling.ports["slurmdbd"]
        self.env = {**ENVIRONMENT, "SLURM_CONF": str(self.conf)}
        try:
            self.root.add_users(USERS)
            self._write_files()
            self._start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for daemon in reversed(self.daemons.values()):
            daemon.stop(signal.SIGKILL)
        shutil.rmtree(self.folder)

    @property
    def config(self):
        """The keys of a slurm-collectors config that point it at this cluster."""
        return {"cli": {"bin_dir": str(self.bin_dir), "slurm_conf": str(self.conf)}}

    def run(self, command, user=None, check=True, env=None):
        """Runs a command, given as a list or as shell-like text, and returns what it printed."""
        argv = shlex.split(command) if isinstance(command, str) else command
        if user is not None:
            uid = USERS.get(user, user)
            # bullseye's setpriv needs /proc, which a client does not get.
            argv = ["chroot", f"--userspec=+{uid}:+{uid}", "--groups=", "/", *argv]
        done = subprocess.run(
            self.root.command(*argv),
            env={**self.env, **(env or {})},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=600,
        )
        if check and done.returncode:
            raise RuntimeError(f"{command}: {(done.stderr + done.stdout).decode(errors='replace')}")
        return done.stdout.decode(errors="replace")

    def start_job(self, user, options):
        self.run(f"salloc -Q -I10 --no-shell {options}", user)

    def queue_job(self, user, options):
        self.run(f"sbatch -Q -o /dev/null {options} --wrap true", user)

    def sql(self, statements):
        """Runs statements in this cluster's accounting database."""
        return self.database.sql(statements, self.schema)

    def rest_url(self):
        """Starts slurmrestd on first use."""
        port = self.ports["rest"]
        if "slurmrestd" not in self.daemons:
            self.start_slurmrestd("slurmrestd", f"127.0.0.1:{port}", lambda: listening(port))
        return f"http://127.0.0.1:{port}"

    def start_slurmrestd(self, name, address, ready):
        env = {
            "SLURM_JWT": "daemon",
            "SLURMRESTD_SECURITY": "disable_unshare_sysv,disable_unshare_files",
        }
        argv = ["slurmrestd", "-a", "rest_auth/jwt", address]
        self._launch(name, argv, ready, env, user=USERS["user6"])

    def token(self, user="root", lifespan=1800):
        answer = self.run(f"scontrol token username={user} lifespan={lifespan}")
        return answer.strip().partition("=")[2]

    def _launch(self, name, argv, ready=None, env=None, user=None):
        command = self.root.daemon_command(*argv, user=user)
        log = self.folder / f"{name}.log"
        self.daemons[name] = Daemon(command, log, ready, {**self.env, **(env or {})}).start()

    def _start_munged(self):
        files = {"key-file": "key", "socket": "sock", "pid-file": "pid", "seed-file": "seed"}
        options = [f"--{option}={self.folder}/munge.{end}" for option, end in files.items()]
        self._launch("munged", ["munged", "-F", "-f", *options], self.munge_socket.exists)

    def _start(self):
        if not self.sibling:
            self._start_munged()
        if self.settings.get("AccountingStorageType", True):
            if not self.sibling:
                self._launch("slurmdbd", ["slurmdbd", "-D"], self._slurmdbd_answers)
            self.run(["sacctmgr", "-i", "add", "cluster", self.name])
        first = self.layout[0].split()[0].partition("=")[2]
        self._launch("slurmd", ["slurmd", "-D", "-N", first])
        self._launch("slurmctld", ["slurmctld", "-D", "-i"], self._answers)
        # A registration that came later would undo a test's changes to the first node.
        wait_for(lambda: "NODE_REGISTRATION_STATUS" in self.run("sdiag"), "slurmd to register")

    def _slurmdbd_answers(self):
        """On a busy machine it may listen for longer than a client waits before it answers."""
        port = self.ports["slurmdbd"]
        return listening(port) and "cpu" in self.run("sacctmgr -n show tres", check=False)

    def _answers(self):
        port = self.ports["slurmctld"]
        return listening(port) and "UP" in self.run("scontrol ping", check=False)

    def _write_files(self):
        folder = self.folder
        for name in ("state", "spool", "bin"):
            (folder / name).mkdir()
        shared = {
            "AuthType": "auth/munge",
            "AuthInfo": f"socket={self.munge_socket}",
            "SlurmUser": "root",
            "CommunicationParameters": "NoInAddrAny",
        }
        if self.root != BULLSEYE:
            shared.update(AuthAltTypes="auth/jwt", AuthAltParameters=f"jwt_key={folder}/jwt.key")
        accounting = {
            "DbdHost": "localhost",
            "DbdAddr": "127.0.0.1",
            "DbdPort": self.ports["slurmdbd"],
            "StorageType": "accounting_storage/mysql",
            "StorageHost": "127.0.0.1",
            "StoragePort": self.database and self.database.port,
            "StorageUser": "root",
            "StorageLoc": self.schema,
            "PidFile": f"{folder}/slurmdbd.pid",
        }
        private = {
            "munge.key": os.urandom(128),
            "jwt.key": os.urandom(32),
            "slurmdbd.conf": _lines({**shared, **accounting}).encode(),
        }
        for name, content in private.items():
            (folder / name).write_bytes(content)
            (folder / name).chmod(0o600)
        settings = {**shared, **self._controller_settings(), **self.settings}
        self.conf.write_text(_lines(settings) + "\n".join(self.layout) + "\n")
        if self.run("slurmd -V").split()[-1] >= "23":
            (folder / "cgroup.conf").write_text("CgroupPlugin=disabled\n")
        if self.gres_conf:
            for number, device in enumerate(("null", "zero", "full", "random")):
                (folder / f"gpu{number}").symlink_to(f"/dev/{device}")
            (folder / "gres.conf").write_text(self.gres_conf.format(devices=f"{folder}/gpu[0-3]"))
        for name in CLIENTS:
            command = shlex.join(self.root.command(f"/usr/bin/{name}"))
            script = f'#!/bin/sh\nSLURM_CONF={shlex.quote(str(self.conf))} exec {command} "$@"\n'
            (self.bin_dir / name).write_text(script)
            (self.bin_dir / name).chmod(0o755)

    def _controller_settings(self):
        folder, has_shards = self.folder, self.root != BULLSEYE
        return {
            "ClusterName": self.name,
            "CommunicationParameters": "NoInAddrAny,NoCtldInAddrAny",
            "SlurmctldHost": "localhost(127.0.0.1)",
            "SlurmctldPort": self.ports["slurmctld"],
            "SlurmctldPidFile": f"{folder}/slurmctld.pid",
            "StateSaveLocation": f"{folder}/state",
            "SlurmdPort": self.ports["slurmd"],
            "SlurmdTimeout": 0,
            "SlurmdParameters": "config_overrides",
            "SlurmdSpoolDir": f"{folder}/spool",
            "SlurmdPidFile": f"{folder}/slurmd.pid",
            "TreeWidth": 65533,
            "MailProg": "/bin/true",
            "MpiDefault": "none",
            "InactiveLimit": 0,
            "ReturnToService": 1,
            "ProctrackType": "proctrack/pgid",
            "SelectType": "select/cons_tres",
            "SelectTypeParameters": "CR_Core_Memory",
            "DefMemPerCPU": 1000,
            "MaxJobCount": 500000,
            "MaxArraySize": 100001,
            "GresTypes": "gpu,shard" if has_shards else "gpu",
            "Licenses": "matlab:10,ansys:4",
            "PriorityType": "priority/multifactor",
            "PriorityCalcPeriod": 1,
            "PriorityWeightFairshare": 1000,
            "AccountingStorageType": "accounting_storage/slurmdbd",
            "AccountingStorageHost": "127.0.0.1",
            "AccountingStoragePort": self.ports["slurmdbd"],
            "AccountingStoragePass": self.munge_socket,
            "AccountingStorageTRES": TRES if has_shards else TRES.replace("gres/shard,", ""),
        }


def _lines(settings):
    return "".join(f"{key}={value}\n" for key, value in settings.items() if value is not None)
