"""A cluster with a primary and a backup controller, each with its own host name and address."""

from .cluster import Cluster, node
from .daemon import Daemon, wait_for

ADDRESSES = {"slurmctld": "127.0.0.1", "backup": "127.0.0.2"}
_HOSTS = {"slurmctld": "first", "backup": "second"}


class FailoverCluster(Cluster):
    def __init__(self, root, database, takeover_after=12):
        lines = (f"{_HOSTS[name]}({address})" for name, address in ADDRESSES.items())
        settings = {
            "SlurmctldHost": "\nSlurmctldHost=".join(lines),
            "SlurmctldTimeout": takeover_after,
        }
        layout = [node("c01"), "PartitionName=cpu Nodes=ALL Default=YES"]
        super().__init__(root, database, layout, settings=settings)

    def _start(self):
        super()._start()
        self._launch("backup", ["slurmctld", "-D"])
        wait_for(lambda: self.run("scontrol ping", check=False).count("is UP") == 2, "the backup")

    def _launch(self, name, argv, ready=None, env=None, user=None):
        if name not in _HOSTS:
            return super()._launch(name, argv, ready, env, user)
        # A controller binds to the address of its host name, and a second one ends the pid file's.
        hosts, conf = self.folder / f"{name}.hosts", self.folder / f"{name}.conf"
        hosts.write_text(f"127.0.0.1 localhost\n{ADDRESSES[name]} {_HOSTS[name]}\n")
        conf.write_text(self.conf.read_text().replace("slurmctld.pid", f"{name}.pid"))
        script = 'hostname "$1" && mount --bind "$2" "$3" && shift 3 && exec "$@"'
        named = ["unshare", "--uts", "--mount", "sh", "-c", script, "sh", _HOSTS[name]]
        command = [*named, hosts, self.root.path / "etc/hosts", *self.root.daemon_command(*argv)]
        env = {**self.env, "SLURM_CONF": str(conf)}
        self.daemons[name] = Daemon(command, self.folder / f"{name}.log", ready, env).start()
