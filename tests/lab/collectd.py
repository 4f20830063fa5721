"""A real collectd that feeds carbon through write_graphite."""

import json
import re

from .agent import Agent, path_parts, replace_once
from .roots import BOOKWORM

CONFIG = """\
Hostname "collecting-host"
FQDNLookup false
BaseDir "{folder}"
PluginDir "{root}/usr/lib/collectd"
TypesDB "{root}/usr/share/collectd/types.db"
LoadPlugin logfile
<Plugin logfile>
  File stderr
  LogLevel info
  PrintSeverity true
</Plugin>
<LoadPlugin write_graphite>
  FlushInterval 1
</LoadPlugin>
<Plugin write_graphite>
  <Node "carbon">
    Host "127.0.0.1"
    Port "{port}"
  </Node>
</Plugin>
"""


class Collectd(Agent):
    """With no `Layout`, unless `edit` puts one in."""

    setup = ("collectd",)

    def adapt(self, block):
        block = replace_once(r'^ *Layout "measurement"$', "", block)
        settings = f"Interval {self.interval}"
        if self.arguments:
            settings += "\nArguments " + " ".join(map(json.dumps, self.arguments))
        block = replace_once(r"Interval 60$", settings, block)
        if self.command:
            block = replace_once(r'Command ".*', f'Command "{self.command}"', block)
        return block

    def prepare(self, block):
        config = self.folder / "collectd.conf"
        agent = CONFIG.format(folder=self.folder, root=BOOKWORM.path, port=self.store.port)
        config.write_text(agent + block)
        self.env["PYTHONHOME"] = f"{BOOKWORM.path}/usr"
        return BOOKWORM.native_command("/usr/sbin/collectd", "-f", "-C", config)

    def path(self, measurement, field, **tags):
        return f"slurm.slurm-{'~'.join(path_parts(measurement, tags))}.gauge-{field}"

    def notifications(self):
        """The severity, plugin and message of each so far."""
        pattern = r"Notification: severity = (\w+), host = .*?, plugin = (.*?), .*?message = (.*)"
        return re.findall(pattern, self.log())
