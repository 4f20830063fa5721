"""`slurm-collectors run` in the shape of the lab's agents, so that it can stand beside them."""

import re
import shlex

import yaml

from ..lab.agent import Agent, path_parts
from ..lab.daemon import free_port
from ..service.running import served


class Service(Agent):
    """Started by its unit's command line. It feeds carbon, and serves Prometheus on `port`."""

    setup = ("systemd",)

    def adapt(self, block):
        return re.search(r"(?m)^ExecStart=(.*)", block)[1]

    def prepare(self, block):
        self.port = free_port()
        carbon = {"type": "carbon", "host": "127.0.0.1", "port": self.store.port}
        keys = yaml.safe_load(self.config.read_text())
        keys["interval"] = self.interval
        keys["outputs"] = [{**carbon, "protocol": "plaintext"}, served(self.port)]
        self.config.write_text(yaml.safe_dump(keys))
        program, *arguments = shlex.split(block)
        return [self.command or program, *arguments, *self.arguments]

    def path(self, measurement, field, **tags):
        return ".".join(["slurm", *path_parts(measurement, tags), field])
