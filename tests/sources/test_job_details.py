import contextlib
import random
import time
from types import SimpleNamespace

import httpx
import pytest
from msgspec.structs import replace

from slurm_collectors.config.keys import Cli
from slurm_collectors.errors import SourceError
from slurm_collectors.model.job_detail import JobDetail
from slurm_collectors.model.snapshot import SectionStatus
from slurm_collectors.sources.commands import runner
from slurm_collectors.sources.commands.job_details import (
    add_allocations,
    parse_job_details,
    read_job_details,
)
from slurm_collectors.sources.rest import job_details as rest
from slurm_collectors.sources.rest.decode import envelope

from ..lab.cluster import Cluster, node
from ..lab.daemon import wait_for
from ..lab.roots import RELEASES
from ..support import MIB

API_VERSIONS = {"22.05": (37, 38), "24.11": (40, 41, 42), "26.05": (42, 43, 44, 45)}
MARK = "\x1f0123abcd\x1f"
PLAIN = "6 6 0 1 9 N/A 100 N/A 100 110 NONE N/A 0 2 7 N/A RUNNING 1 u 1 lab p 0 h c[1-2] 1:00 3:0 9"
FIELDS = (
    " SuspendTime=None X=1 Nodes=c1 CPU_IDs={} Mem=1 Nodes=c2 CPU_IDs={} Mem=1 MinMemoryNode=1.5G "
)


def row(name="n", command="(null)", directory="/"):
    return MARK.join(["7", PLAIN.replace(" ", "\x1f"), name, command, directory, ""])


def parsed(*rows):
    return parse_job_details("\n".join(rows).split("\n"), SectionStatus())


@pytest.mark.lab
def test_a_real_queue_by_the_commands_and_by_slurmrestd(database, release):
    layout = [*(node(f"c{n}") for n in (1, 2, 3)), "PartitionName=p Nodes=ALL Default=YES"]
    with Cluster(RELEASES[release], database, layout) as cluster:

        def ask(name, argv):
            cli = Cli(**cluster.config["cli"])
            return contextlib.closing(runner.run(cli, argv, time.monotonic() + 60))

        assert read_job_details(ask, SectionStatus()) == []
        awkward = "a|\x1f UserId=root(0) SuspendTime=5 MinMemoryNode=9G \nb"
        cluster.start_job("user1", f"-w c[1-2] -n35 --mem-per-cpu=1500 -t 90 -J '{awkward}'")
        cluster.start_job("user2", "-w c[2-3] --ntasks-per-node=2 -c2 --mem=10G")
        cluster.start_job("user3", "-w c3")
        cluster.queue_job(
            "user4", "-H -D /tmp -a 1-5 -t 2-00:00:00 --comment='x\nJobId=99 JobName=y'"
        )
        cluster.run("scancel 3")
        cluster.run("scontrol suspend 2")
        wait_for(lambda: "CANCELLED" in cluster.run("squeue -t all -j 3 -o %T"), "the job to end")
        jobs = sorted(read_job_details(ask, SectionStatus()), key=lambda job: job.id)
        for version in API_VERSIONS[release]:
            url = f"{cluster.rest_url()}/slurm/v0.0.{version}/jobs/"
            login = {"X-SLURM-USER-NAME": "root", "X-SLURM-USER-TOKEN": cluster.token()}
            answer = httpx.get(url, headers=login, trust_env=False, timeout=60).content
            by_rest = rest.parse_job_details(envelope(bytearray(answer)), SectionStatus())
            # squeue leaves out the end that Slurm makes up for a job with no time limit.
            by_rest = sorted(by_rest, key=lambda job: job.id)
            by_rest[1].end = None
            # 22.05's slurmrestd gives no CPUs per task.
            lacking = {"cpus_per_task": None} if release == "22.05" else {}
            assert by_rest == [replace(job, **lacking) for job in jobs], version
    uneven, paused, ended, array = jobs
    assert [job.state for job in jobs] == ["RUNNING", "SUSPENDED", "CANCELLED", "PENDING"]
    assert (uneven.name, uneven.user, uneven.uid, uneven.gid) == (awkward, "user1", 3001, 3001)
    assert (uneven.cpus_by_node, uneven.batch_host) == ({"c1": 32, "c2": 3}, "c1")
    assert (uneven.memory_per_cpu, uneven.memory_per_node) == (1500 * MIB, None)
    assert (uneven.time_limit, uneven.end - uneven.start, uneven.suspended) == (5400, 5400, None)
    assert (paused.tasks, paused.tasks_per_node, paused.cpus_per_task) == (4, 2, 2)
    assert (paused.memory_per_node, paused.time_limit, array.directory) == (10 << 30, None, "/tmp")
    assert paused.start <= paused.suspended <= time.time()
    assert ended.submit <= ended.start <= ended.end <= time.time()
    assert (array.array_id, array.array_task, array.nodes, array.start) == (4, None, [], None)
    assert (array.is_batch, array.time_limit, uneven.array_id) == (True, 2 * 86400, None)


def test_free_text_sets_no_other_field():
    chance = random.Random(3)
    pieces = ["\n", "\x1f", " ", "7", "é", row().replace(MARK, "\x1f99\x1f"), "JobId=7 JobName="]
    for _ in range(200):
        texts = ["".join(chance.choices(pieces, k=chance.randrange(5))) for _ in range(3)]
        job, _ = parsed(row(*texts), row())
        assert [job.name, job.command, job.directory] == texts
        assert (job.id, job.cpus, job.wait_status, job.derived_wait_status) == (7, 6, 768, 9)


@pytest.mark.parametrize(
    ("claims", "cpus_by_node"),
    [
        ([("0-3", "0,8")], {"c1": 4, "c2": 2}),
        # Two threads a core, of which the job counts one.
        ([("0-7", "0-3")], {"c1": 4, "c2": 2}),
        ([("0-3", "0-2")], {}),
        # Another job's comment poses as this job.
        ([("0-3", "0,8"), ("0", "0-4")], {}),
    ],
)
def test_scontrol_is_believed_only_where_it_fits(claims, cpus_by_node):
    (job,) = parsed(row())
    add_allocations([f"JobId=7 JobName=n{FIELDS.format(*ids)}" for ids in claims], [job])
    assert job.cpus_by_node == cpus_by_node
    assert job.memory_per_node == (1536 * MIB if len(claims) == 1 else None)


def test_a_name_that_cuts_its_own_entry_short_sets_nothing():
    name = f"n{FIELDS.format('0', '0-4')}\nJobId=8 JobName=m"
    (job,) = parsed(row(name))
    add_allocations(f"JobId=7 JobName={name}{FIELDS.format('0-3', '0,8')}".split("\n"), [job])
    assert (job.cpus_by_node, job.memory_per_node) == ({}, None)


def test_bad_answers():
    reading = SectionStatus()
    assert len(parse_job_details([row().replace("110", "soon"), row()], reading)) == 1
    assert reading.rejected == 1
    with pytest.raises(SourceError, match="cut off"):
        parsed(row()[: -len(MARK)])
    with pytest.raises(SourceError, match="not Slurm's"):
        parsed("Invalid job format specification" + row())
    reading = SectionStatus()
    assert len(parse_job_details(["Invalid job format specification", row()], reading)) == 1
    assert reading.rejected == 1


@pytest.mark.parametrize(
    ("cpus", "nodes", "counts", "expected"),
    [
        (3, "a", {}, {"a": 3}),
        (None, "a", {"a": 2}, {}),
        (6, "ab", {"a": 1, "b": 2}, {"a": 2, "b": 4}),
        (3, "ab", {"a": 2, "b": 4}, {"a": 1, "b": 2}),
        (2, "ab", {"a": 1, "b": 3}, {}),
        (6, "ab", {"a": 2, "b": 2}, {}),
        (4, "ab", {"a": 0, "b": 0}, {}),
        (4, "ab", {"a": 4}, {}),
    ],
)
def test_cpus_by_node_are_given_only_if_they_fit_the_job(cpus, nodes, counts, expected):
    shares = JobDetail.scale_cpus_by_node(SimpleNamespace(cpus=cpus, nodes=list(nodes)), counts)
    assert repr(shares) == repr(expected)
