"""The mapping, on what real builds of pyslurm returned."""

import json
import shutil

import pytest

from ...support import MIB, RECORDINGS, column, fields, replay
from ..agreement import FLEETING, SECTIONS, differences, unexplained, values_of
from .builds import FORCED

# A replay takes its ages from the recording, but this from the clock.
CLOCK = "slurm_collector.last_success_timestamp_seconds"


@pytest.mark.parametrize("name", FORCED)
def test_the_points_are_those_of_the_commands(name):
    folders = (f"pyslurm-{name}/{inner}" for inner in ("before", "", "after"))
    reads = [values_of(replay(each, sections=[*SECTIONS, "local_node"])) for each in folders]
    assert unexplained(differences(*reads, (*FLEETING, CLOCK)), FORCED[name]) == {}


@pytest.mark.parametrize("name", FORCED)
def test_the_totals_are_those_of_the_reference_cluster(name):
    totals = fields(replay(f"pyslurm-{name}"), "slurm_cluster")
    assert {
        **{"cpus_configured": 512, "cpus_allocated": 127, "cpus_free": 229, "gpus_stranded": 3},
        **{"gpus_allocated": 7, "gpus_running": 7, "memory_allocated_bytes": 227_552 * MIB},
        **{"jobs_running": 8, "jobs_pending": 57, "cpus_pending": 117, "gpus_pending": 6},
    }.items() <= totals.items()


def with_one_node(tmp_path, **changes):
    folder = shutil.copytree(RECORDINGS / "pyslurm-25.11", tmp_path / "copy")
    _, row = json.loads((folder / "nodes.jsonl").read_text().splitlines()[0])
    (folder / "nodes.jsonl").write_text(json.dumps(["row", {**row, **changes}]) + '\n["end", ""]\n')
    return replay(folder, sections=["nodes"])


TWO_TYPES = {"gpu:a100": 2, "gpu:t4": 2}


@pytest.mark.parametrize(
    ("configured", "tracked", "in_tres", "allocated"),
    [
        ({"gpu": 4}, ["gpu"], {"gpu": 3}, {"untyped": 3}),
        ({"gpu:a100": 4}, ["gpu"], {"gpu": 3}, {"a100": 3}),
        ({"gpu:a100": 4}, ["gpu:a100"], {"gpu:a100": 3}, {"a100": 3}),
        ({"gpu:A100": 4}, ["gpu:A100"], {"gpu:a100": 3}, {"a100": 3}),
        (TWO_TYPES, ["gpu", "gpu:a100"], {"gpu": 2}, {"a100": 0, "t4": 2}),
        (TWO_TYPES, ["gpu", "gpu:a100"], {"gpu": 3, "gpu:a100": 2}, {"a100": 2, "t4": 1}),
        ({"gpu:a40": 2, "shard:a40": 8}, ["gpu", "shard"], {"shard": 2}, {"a40": 1}),
    ],
)
def test_gpus_in_use_come_from_tres(tmp_path, configured, tracked, in_tres, allocated):
    gres = {"configured_gres": configured, "tracked_gres": tracked, "allocated_gres": in_tres}
    points = with_one_node(tmp_path, **gres)
    assert column(points, "slurm_gpu_type", "type", "allocated") == allocated


@pytest.mark.parametrize(
    ("configured", "tracked"),
    [({"gpu": 4}, []), (TWO_TYPES, ["gpu"]), ({"gpu": 2, "shard": 8}, ["gpu"])],
)
def test_gpus_that_tres_cannot_show_are_not_reported_as_free(tmp_path, configured, tracked):
    points = with_one_node(tmp_path, configured_gres=configured, tracked_gres=tracked)
    assert [point.fields for point in points] == [{"unsupported": 1}]
