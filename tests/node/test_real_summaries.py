"""Real jobs of known size, from two real slurmds and a real slurmdbd to `usage job`.

Each node's agent is `slurm-collectors run`. The GPUs are those of the stand-in driver.
"""

import contextlib
import json
import re
import shutil
import signal
import tempfile
from pathlib import Path

import pytest

from ..lab.daemon import Daemon, free_port, wait_for
from ..lab.node import CGROUPS, TwoNodes
from ..lab.roots import FORKY
from ..service.running import get, served
from ..support import BIN, MIB, PROJECT, run_cli, write_config
from .summaries import delivered, make_folder

pytestmark = [
    pytest.mark.lab,
    pytest.mark.unpackaged,
    pytest.mark.skipif(not (CGROUPS / "freezer").is_dir(), reason="needs a machine with cgroup v1"),
]

INTERVAL = 2
# Jobs share their CPUs with all other tests.
PATIENCE = 600


class NodeAgent:
    def __init__(self, cluster, name, summaries, library):
        self.folder = Path(tempfile.mkdtemp(dir=cluster.folder))
        self._keys = {**cluster.config, "node_name": name, "job_summaries": str(summaries)}
        self._library = library

    def start(self, interval=INTERVAL):
        self._port = free_port()
        config = write_config(
            self.folder,
            sections=["local_jobs"],
            interval=interval,
            outputs=[served(self._port)],
            **self._keys,
        )
        argv = [BIN / "slurm-collectors", "run", "--config", config]
        env = {"LD_LIBRARY_PATH": str(self._library)}
        self._daemon = Daemon(argv, self.folder / "agent.log", env=env).start()
        wait_for(self._last_sample, self._daemon.output)

    def kill(self):
        self._daemon.stop(signal.SIGKILL)

    def await_sample(self):
        last = self._last_sample()
        wait_for(lambda: self._last_sample() != last, self._daemon.output)

    def _last_sample(self):
        answer = get(self._port)
        return answer and re.findall(r"last_success_timestamp_seconds\{.*\} (.+)", answer.text)


class Site:
    def __init__(self, cluster, library):
        self.cluster = cluster
        self.first_node = cluster.names[0]
        self.summaries = make_folder(cluster.folder)
        self.agents = [NodeAgent(cluster, name, self.summaries, library) for name in cluster.names]
        self._cards = library / "cards"
        self.set_cards()
        (cluster.folder / "view/dev").mkdir()
        (cluster.folder / "view/dev/nvidiactl").touch()

    @contextlib.contextmanager
    def watched(self, interval=INTERVAL):
        with contextlib.ExitStack() as stack:
            for agent in self.agents:
                stack.callback(agent.kill)
                agent.start(interval)
            yield

    def set_cards(self, percent=0, mib=0):
        """Give the first card this load, and leave the other three idle."""
        lines = [f"GPU-0 0 whole {percent} {percent} {mib} 1000 0"]
        lines += [f"GPU-{number} {number} whole 0 0 0 1000 0" for number in (1, 2, 3)]
        draft = self._cards.with_suffix(".new")
        draft.write_text("\n".join(lines))
        draft.replace(self._cards)

    def submit(self, options, script):
        """Return a job's id, and the folder in which it runs load.pl."""
        work = Path(tempfile.mkdtemp(dir=self.cluster.work))
        work.chmod(0o777)
        shutil.copy(PROJECT / "tests/lab/load.pl", work)
        return self.cluster.submit("user1", f"{options} -D {work}", script), work

    def await_two_intervals(self):
        for _ in range(2):
            for agent in self.agents:
                agent.await_sample()

    def await_end(self, job):
        def has_ended():
            states = self.cluster.run(f"sacct -nP -j {job} -o State").split()
            return set(states) == {"COMPLETED"} and not self.cluster.run("squeue -h")

        wait_for(has_ended, "the job's end in sacct", PATIENCE, every=0.5)

    def await_summaries(self):
        self.await_two_intervals()
        for agent in self.agents:
            delivered(self.summaries, agent.folder / "state")

    def runs_of(self, job, with_sacct_cpu_time=False):
        """Return what `usage job` says after a sync into a new ledger."""
        config = write_config(
            Path(tempfile.mkdtemp(dir=self.cluster.folder)),
            cli=self.cluster.config["cli"],
            job_summaries=str(self.summaries),
            usage={"timezone": "UTC", "cpu_time": with_sacct_cpu_time},
        )
        run_cli("usage", "sync", "--config", config)
        answer = run_cli("usage", "job", job, "--format", "json", "--config", config)
        return json.loads(answer.stdout)["runs"]


def await_report(work, name):
    """Return the CPU time that a task has used by its own clock, once it has told it."""
    file = work / name
    return float(wait_for(lambda: file.exists() and file.read_text(), name, PATIENCE))


def cpu_seconds_used(run):
    held = run["cpus"] * run["run_time_seconds"]
    return held * run["cpu_measured_ratio"] * run["cpu_efficiency"]


@pytest.fixture(scope="module")
def site(database, library):
    with TwoNodes(FORKY, database) as cluster:
        cluster.run("sacctmgr -i add account lab")
        cluster.run("sacctmgr -i add user user1 account=lab")
        yield Site(cluster, library)


def test_a_job_on_two_nodes_reads_right_though_an_agent_is_killed(site):
    task = "perl load.pl t$SLURM_NODEID $((200 + SLURM_NODEID * 100)) $((12 + SLURM_NODEID * 8))"
    with site.watched():
        job, work = site.submit("-N2 -n2 --mem=500", f"srun sh -c 'exec {task}'")
        await_report(work, "t0.ready")
        await_report(work, "t1.ready")
        site.await_two_intervals()
        site.agents[0].kill()
        (work / "go").touch()
        burnt = await_report(work, "t0.done")
        site.agents[0].start()
        burnt += await_report(work, "t1.done")
        site.await_two_intervals()
        (work / "stop").touch()
        site.await_end(job)
        site.await_summaries()

    [run] = site.runs_of(job)
    assert run["measured_by"] == "node"
    assert cpu_seconds_used(run) == pytest.approx(burnt, rel=0.03)
    first, second = run["nodes"]
    assert [first["node"], second["node"]] == site.cluster.names
    assert first["memory_allocated_bytes"] == second["memory_allocated_bytes"] == 500 * MIB
    assert first["memory_peak_bytes"] == pytest.approx(200 * MIB, rel=0.05)
    assert second["memory_peak_bytes"] == pytest.approx(300 * MIB, rel=0.05)
    assert run["memory_peak_bytes"] == pytest.approx(500 * MIB, rel=0.05)
    # The first agent was down for at least the 12 s that its task worked.
    assert first["observed_ratio"] < second["observed_ratio"]


def test_each_run_of_a_requeued_job_has_its_own_peak(site):
    script = "exec perl load.pl run$((SLURM_RESTART_COUNT)) $((300 - SLURM_RESTART_COUNT * 100)) 0"
    with site.watched():
        job, work = site.submit(f"-w {site.first_node} --requeue --mem=500", script)
        await_report(work, "run0.ready")
        site.await_two_intervals()
        site.cluster.run(f"scontrol requeue {job}")
        wait_for(lambda: site.cluster.run("squeue -h -o %T").strip() == "PENDING", "the requeue")
        site.cluster.run(f"scontrol update job={job} StartTime=now")
        await_report(work, "run1.ready")
        site.await_two_intervals()
        (work / "go").touch()
        (work / "stop").touch()
        site.await_end(job)
        site.await_summaries()

    first, second = site.runs_of(job)
    assert [first["outcome"], second["outcome"]] == ["requeued", "completed"]
    assert first["memory_peak_bytes"] == pytest.approx(300 * MIB, rel=0.05)
    assert second["memory_peak_bytes"] == pytest.approx(200 * MIB, rel=0.05)


def test_a_job_between_two_samples_has_only_the_cpu_time_of_sacct(site):
    with site.watched(interval=86400):
        job, work = site.submit("-n1 --mem=500", "touch go stop; exec perl load.pl task 1 5")
        burnt = await_report(work, "task.done")
        site.await_end(job)
    with site.watched():
        site.await_summaries()

    [run] = site.runs_of(job, with_sacct_cpu_time=True)
    assert run["measured_by"] == "sacct"
    assert cpu_seconds_used(run) == pytest.approx(burnt, rel=0.03)
    assert run["memory_peak_bytes"] is None
    assert run["memory_measured_ratio"] == 0


def test_a_job_that_holds_two_gpus_and_uses_one(site):
    site.set_cards(percent=80, mib=9000)
    with site.watched():
        options = f"-w {site.first_node} --gres=gpu:a100:2 --mem=100"
        job, work = site.submit(options, "touch go; exec perl load.pl task 1 0")
        await_report(work, "task.done")
        site.await_two_intervals()
        (work / "stop").touch()
        site.await_end(job)
        site.await_summaries()

    [run] = site.runs_of(job)
    assert run["gpus"] == {"a100": 2}
    [node] = run["nodes"]
    cards = [(gpu["gpu"], gpu["efficiency"], gpu["memory_peak_bytes"]) for gpu in node["gpus"]]
    assert cards == [("GPU-0", pytest.approx(0.8, abs=0.01), 9000 * MIB), ("GPU-1", 0, 0)]
    # The ledger keeps whole seconds.
    measured_seconds = 2 * run["run_time_seconds"] * run["gpu_measured_ratio"]
    assert run["gpu_efficiency"] == pytest.approx(0.4, abs=1 / measured_seconds)
