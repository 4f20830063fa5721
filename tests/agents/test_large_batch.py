"""With the samples' settings, no agent drops any of a large cluster's values."""

import collections
import shutil
import socketserver
import tempfile
import threading
from pathlib import Path

import pytest

from ..lab.telegraf import Telegraf, TelegrafExec
from ..support import RECORDINGS, run_cli, write_config
from .agents import PLUGINS, each, up

USERS, ACCOUNTS = 2400, 200


class Counter:
    """Stands in for carbon, which would take minutes to create this many files."""

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp())
        self.paths_at = paths_at = collections.defaultdict(set)

        class Lines(socketserver.StreamRequestHandler):
            def handle(self):
                for cells in map(bytes.split, self.rfile):
                    paths_at[cells[-1]].add(cells[0])

        self._server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Lines)
        self._server.daemon_threads = True
        self.port = self._server.server_address[1]
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
        shutil.rmtree(self.folder)


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """A recording in which each user has a job and a share, and the core's options for it."""
    folder = tmp_path_factory.mktemp("large")
    recording = shutil.copytree(RECORDINGS / "24.11", folder / "recording")
    job = next(row for row in (recording / "jobs.txt").read_text().split("\n") if "user2" in row)
    shares = (recording / "shares.txt").read_text().split("\n")
    account = next(row for row in shares if row.startswith(" science||"))
    user = next(row for row in shares if "|user1|" in row).strip()
    with (recording / "jobs.txt").open("a") as jobs, (recording / "shares.txt").open("a") as tree:
        for a in range(ACCOUNTS):
            print(account.replace("science", f"group{a}"), file=tree)
            for u in range(a, USERS, ACCOUNTS):
                print(job.replace("user2", f"u{u}").replace("physics", f"group{a}"), file=jobs)
                print(
                    "  " + user.replace("user1", f"u{u}").replace("physics", f"group{a}"), file=tree
                )
    config, arguments = write_config(folder), ["--replay", recording]
    lines = {
        name: run_cli("collect", "--config", config, "--format", name, *arguments).stdout.count(
            "\n"
        )
        for name in ("graphite", "influx")
    }
    assert lines["graphite"] > 40_000
    assert lines["influx"] > 5_000
    return config, arguments, lines


@each(PLUGINS)
def test_every_value_of_a_collection_is_sent(large, kind):
    config, arguments, lines = large
    agent = kind(config, 4, arguments)
    agent.Store = Counter
    with agent:

        def sizes():
            return [len(paths) for _, paths in sorted(agent.store.paths_at.copy().items())]

        # Diamond passes each value between three processes, which is slow on a busy machine.
        agent.wait_for(lambda: sizes()[:1] == [lines["graphite"]] or sizes()[2:], "a batch", 600)
        assert sizes()[0] == lines["graphite"], agent.log()


@each([Telegraf, TelegrafExec])
def test_every_line_of_a_collection_is_stored(large, kind):
    config, arguments, lines = large
    with kind(config, 4, arguments) as agent:
        first = min(agent.wait_for(lambda: up(agent, "jobs"), "a collection"))

        def stored():
            series = agent.store.series(f"SELECT * FROM /./ WHERE time = {first}s")
            return sum(len(each["values"]) for each in series)

        agent.wait_for(lambda: stored() == lines["influx"], "all of it")
