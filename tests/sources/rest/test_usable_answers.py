"""Answers that are flawed, and still have all that we read."""

import json
import random
import signal

import pytest

from slurm_collectors import collect
from slurm_collectors.collection import Collector
from slurm_collectors.config import from_mapping
from slurm_collectors.sources.rest.decode import envelope

from ...lab.cluster import Cluster, node
from ...lab.roots import RELEASES
from ...support import column, fields, replay, run_cli, write_config
from . import test_answers
from .server import reply
from .test_real import rest_keys

NO_SLURMDBD = {"error": "Connection refused", "source": "slurmdb_tres_get"}
NO_CONTROLLER = {"error": "Socket timed out", "source": "slurm_load_partitions"}
UP = {"name": "cpu", "partition": {"state": ["UP"]}}
SPELLINGS = [
    "inf",
    "-inf",
    "+Inf",
    "INF",
    "Infinity",
    "-infinity",
    "nan",
    "-nan",
    "NaN",
    "nan(0x1)",
]


@pytest.mark.lab
@pytest.mark.parametrize("name", ["24.11", "26.05"])
def test_no_section_is_lost_while_slurmdbd_is_stopped(database, name, tmp_path):
    # So many that the answer is longer than any mere error.
    layout = [node("a3"), node("n2"), "PartitionName=shut Nodes=n2 State=DOWN"]
    layout += [f"PartitionName=p{n} Nodes=a3" for n in range(80)]
    with Cluster(RELEASES[name], database, layout) as cluster:
        cluster.start_job("user1", "-p p0 -n 8")
        sections = ["nodes", "jobs", "fairshare", "scheduler", "licenses", "reservations"]
        keys = {**rest_keys(cluster, tmp_path), "sections": [*sections, "local_node"]}
        cluster.daemons["slurmdbd"].send(signal.SIGSTOP)
        hung = Collector(from_mapping({**keys, "timeout": 5, "sections": ["nodes"]})).collect()
        cluster.daemons["slurmdbd"].send(signal.SIGCONT)
        assert "and slurmdbd" in hung.failures["nodes"]
        cluster.daemons["slurmdbd"].stop()
        run_cli("record", tmp_path / "recording", "--config", write_config(tmp_path, **keys))
        points = collect(keys)
    assert column(points, "slurm_collector", "section", "up") == dict.fromkeys(keys["sections"], 1)
    assert "slurmdb_tres_get" in (tmp_path / "recording/partitions.json").read_text()
    for each in (points, replay(tmp_path / "recording")):
        cpus = fields(each, "slurm_cluster")
        assert (cpus["cpus_allocated"], cpus["cpus_free"], cpus["cpus_unavailable"]) == (8, 24, 32)


@pytest.mark.parametrize(
    ("status", "errors", "partitions", "is_used"),
    [
        (500, [NO_SLURMDBD], [UP], True),
        (502, [NO_SLURMDBD], [{**UP, "nodes": "n" * 100_000}], True),
        (500, [NO_SLURMDBD], [], False),
        (200, [NO_SLURMDBD], [], False),
        (500, [NO_SLURMDBD], None, False),
        (500, [NO_SLURMDBD, NO_CONTROLLER], [UP], False),
        (500, [{}], [UP], False),
        (500, [], [UP], False),
        (401, [NO_SLURMDBD], [UP], False),
    ],
)
def test_only_slurmdbds_errors_beside_a_list_are_excused(
    server, status, errors, partitions, is_used
):
    server.answers["partitions"] = reply({"partitions": partitions, "errors": errors}, status)
    points = test_answers.points_of(server, ["nodes"], nodes=[test_answers.node()])
    assert fields(points, "slurm_collector")["up"] == is_used
    free = column(points, "slurm_cluster", "cluster", "cpus_free")
    assert free == ({"alpha": 8} if is_used else {})


@pytest.mark.parametrize("jobs", [[], [test_answers.job()]])
def test_slurmdbds_errors_excuse_no_other_answer(server, jobs):
    server.answers["jobs"] = reply({"jobs": jobs, "errors": [NO_SLURMDBD]}, 500)
    assert "Connection refused" in server.collector(["jobs"]).collect().failures["jobs"]


@pytest.mark.parametrize("level", ["inf", "nan", '{"set": true, "infinite": false, "number": inf}'])
def test_a_bare_infinity_costs_only_its_field(server, level):
    numbers = ("shares", "shares_normalized", "usage", "usage_normalized", "effective_usage")
    row = {"name": "ann", "parent": "lab", "partition": "", "type": ["USER"]}
    row |= {**dict.fromkeys(numbers, 1), "fairshare": {"factor": 0.5, "level": "LEVEL"}}
    body = json.dumps({"shares": {"shares": [row]}}).replace('"LEVEL"', level)
    server.answers["shares"] = reply(body.encode())
    share = fields(collect(server.keys(["fairshare"])), "slurm_fairshare", user="ann")
    assert (share["fairshare"], share.get("level_fs")) == (0.5, None)


def test_text_that_looks_like_an_infinity_is_never_altered():
    chance = random.Random(1)
    pieces = [*SPELLINGS, '": inf,', ": NaN}", "[nan]", *'"\\,:} \n']
    for _ in range(300):
        texts = ["".join(chance.choices(pieces, k=chance.randrange(6))) for _ in range(4)]
        gap = chance.choice(["", " ", "\n  "])
        pairs = [(json.dumps(text), gap + chance.choice(SPELLINGS) + gap) for text in texts]
        rows = ",".join(f"{{{text}:{word}}},[{word},{text},{word}]" for text, word in pairs)
        members = envelope(bytearray(f'{{"rows":[{rows}]}}'.encode()))
        expected = [row for text in texts for row in ({text: {}}, [{}, text, {}])]
        assert json.loads(bytes(members["rows"])) == expected
