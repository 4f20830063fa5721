"""The shape that the lab's collectd, Diamond and Telegraf share."""

import contextlib
import re
import signal
import subprocess
import sys
from pathlib import Path

from .carbon import Carbon
from .daemon import Daemon, wait_for
from .roots import ENVIRONMENT


class Agent:
    """A real agent, set up from what `slurm-collectors setup` prints, and a store of its own.

    `config` is the path of the core's config file, `arguments` are more options for the core, and
    `command` is a program to run in its place. `bin_dir` chooses the installation. `edit` may
    change the text of the block, and `env` adds to the agent's environment.

    A series is named as in docs/reference/metrics.md, with all its tags in order, `cluster` first:
    `agent.value("slurm_user", "cpus_running", cluster="lab", user="user1")`.
    """

    Store = Carbon
    setup = ()
    """The arguments of `setup`."""

    @staticmethod
    def why_unusable():
        """What this agent needs beyond the lab's Debian systems, if that is missing."""
        return None

    def __init__(
        self, config, interval=3, arguments=(), command=None, bin_dir=None, edit=None, env=None
    ):
        self.config, self.interval, self.command = config, interval, command
        self.arguments = list(map(str, arguments))
        self.bin_dir = bin_dir or Path(sys.executable).parent
        self.edit = edit or (lambda block: block)
        self.env = {"PYTHONDONTWRITEBYTECODE": "1", **(env or {})}

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            self.store = stack.enter_context(self.Store())
            self.folder = self.store.folder / "host"
            self.folder.mkdir()
            setup = [self.bin_dir / "slurm-collectors", "setup", *self.setup]
            # A config that is wrong on purpose would fail here, so its path is put in afterwards.
            (stand_in := self.folder / "stand-in.yaml").write_text("timeout: 30\n")
            block = subprocess.check_output(
                [*setup, "--config", stand_in], env=ENVIRONMENT, encoding="utf-8", cwd="/"
            ).replace(str(stand_in), str(self.config))
            argv = self.prepare(self.edit(self.adapt(block)))
            self.daemon = Daemon(argv, self.folder / "host.log", env=self.env).start()
            stack.callback(self.daemon.stop, signal.SIGTERM, 1)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def adapt(self, block):
        """Puts the interval, command and arguments into the block."""
        raise NotImplementedError

    def prepare(self, block):
        """Writes the agent's files, and returns its command line."""
        raise NotImplementedError

    def history(self, measurement, field, **tags):
        """One series' values by timestamp."""
        return self.store.history(self.path(measurement, field, **tags))

    def column(self, measurement, field):
        """A field's latest values, by the store's own name for each series that has it."""
        short = measurement.removeprefix("slurm_")
        pattern = re.compile(rf"[.~]{short}[.~].*\b{field}$")
        histories = {p: self.store.history(p) for p in self.store.paths() if pattern.search(p)}
        return {path: history[max(history)] for path, history in histories.items() if history}

    def count(self):
        """How many series the store has."""
        return len(self.store.paths())

    def value(self, measurement, field, **tags):
        """One series' latest value, or None."""
        history = self.history(measurement, field, **tags)
        return history[max(history)] if history else None

    def wait_for(self, condition, what, timeout=90):
        return wait_for(condition, lambda: f"{what}; the log:\n{self.log()[-3000:]}", timeout, 0.25)

    def wait_for_value(self, expected, measurement, field, **tags):
        self.wait_for(
            lambda: self.value(measurement, field, **tags) == expected,
            f"{measurement} {tags} {field} to be {expected}",
        )

    @property
    def pid(self):
        return self.daemon.process.pid

    def descendants(self):
        """The pids of all processes below the agent's."""
        found = [self.pid]
        for pid in found:
            with contextlib.suppress(OSError):
                for children in Path(f"/proc/{pid}/task").glob("*/children"):
                    found += map(int, children.read_text().split())
        return found[1:]

    def log(self):
        return self.daemon.output()


def replace_once(pattern, replacement, block):
    changed, count = re.subn(pattern, lambda _: replacement, block, flags=re.MULTILINE)
    assert count == 1, f"{pattern} matches {count} times in:\n{block}"
    return changed


def graphite_name(value):
    """A tag's value as the manual says that it stands in a path."""
    plain = re.compile(rb"[\w-]")
    return (
        "".join(chr(b) if plain.match(bytes([b])) else f"%{b:02X}" for b in value.encode())
        or "_none"
    )


def path_parts(measurement, tags):
    cluster, *values = map(graphite_name, tags.values())
    return [cluster, measurement.removeprefix("slurm_"), *values]
