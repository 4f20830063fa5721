"""A real Telegraf that feeds InfluxDB, through its execd or its exec input."""

import json
import os
import shlex
import shutil

from .agent import Agent, replace_once
from .influxdb import InfluxDB

VARIABLE = "SLURM_LAB_TELEGRAF"
CONFIG = """\
[agent]
hostname = "collecting-host"
flush_interval = "1s"
skip_processors_after_aggregators = true
[[outputs.influxdb]]
urls = ["{url}"]
database = "{database}"
skip_database_creation = true
"""


def program():
    return shutil.which(os.environ.get(VARIABLE, "telegraf"))


class Telegraf(Agent):
    """Through execd."""

    Store = InfluxDB
    setup = ("telegraf",)

    @staticmethod
    def why_unusable():
        return None if program() else f"no telegraf on PATH or in ${VARIABLE}"

    def adapt(self, block):
        interval = f'interval = "{self.interval}s"'
        block = replace_once(r'interval = "60s"', interval, block)
        if self.command:
            block = replace_once(r"""/[^"'\n]*/slurm-telegraf""", str(self.command), block)
        return self._add_arguments(block)

    def _add_arguments(self, block):
        more = "".join(f"{json.dumps(word)}, " for word in self.arguments)
        return replace_once(r"^  \]$", f'{more}]\nrestart_delay = "1s"', block)

    def prepare(self, block):
        config = self.folder / "telegraf.conf"
        config.write_text(CONFIG.format(url=self.store.url, database=self.store.database) + block)
        return [program(), "--config", config]

    def history(self, measurement, field, **tags):
        where = " AND ".join(f'"{key}" = {_quoted(value)}' for key, value in tags.items())
        rows = self.store.query(f'SELECT "{field}" FROM "{measurement}" WHERE {where or "true"}')
        return {row["time"]: row[field] for row in rows}

    def column(self, measurement, field):
        statement = f'SELECT last("{field}") FROM "{measurement}" GROUP BY *'
        return {json.dumps(s["tags"]): s["values"][0][1] for s in self.store.series(statement)}

    def count(self):
        """Each field of each line counts as a series, as in the other stores."""
        series = self.store.series("SELECT last(*) FROM /./ GROUP BY *")
        return sum(cell is not None for each in series for cell in each["values"][0][1:])


class TelegrafExec(Telegraf):
    setup = ("telegraf", "--exec")

    def _add_arguments(self, block):
        block = replace_once("# log_stderr", "log_stderr", block)
        return replace_once(r' --once"', f' --once {shlex.join(self.arguments)}"', block)


def _quoted(text):
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"
