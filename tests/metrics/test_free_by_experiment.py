"""Holds `free` to its definition: it is what another user's jobs get, when they ask for it."""

import re

import pytest

from slurm_collectors import collect

from ..lab.roots import ALL_RELEASES, RELEASES
from ..lab.sharing import CPUS, POLICIES, cases_of, partitions_of, sharing_cluster
from ..sources.pyslurm import builds
from ..sources.rest.test_real import rest_keys
from ..support import column, isolated, replay, run_cli, select, write_config

# Every difference from `scontrol`, each for a policy that the source does not show.
# docs/reference/states.md lists the same.
UNSEEN = {
    "rest 22.05": {"forced", "forcedcapped", "wholeleft", "wholecapped"},
    "rest 24.11": {"rootonly", "byreservation", "userleft"},
    "rest 26.05": set(),
    "sinfo": {"owned", "ownedbyrule", "suspendedowned", "labelled", "userleft", "byreservation"}
    | {"socketcap", "ownmemory"},
    "sinfo 26.05": {"wholeleft", "wholecapped"},
}
# A job starts on these by sharing a CPU, which stays `allocated`.
OVERSUBSCRIBED = {"forced"}
# Its scheduler may wrongly refuse jobs on these; docs/reference/states.md says how.
SCHEDULER_FAULTS = {"24.11": {"twocaps", "optionalmixed"}}


def capacities(points):
    return {
        point.tags["node"]: {k: v for k, v in point.fields.items() if re.match("[cg]pus_|mem", k)}
        for point in select(points, "slurm_node")
    }


def differing(ours, theirs):
    return {name for name in theirs if theirs[name] != ours[name]}


def starts(cluster, name, options=""):
    """Whether a one-CPU job of a user who has no part in the case gets the node at once."""
    for partition in partitions_of(name):
        try:
            cluster.run(f"salloc -Q -I --no-shell -p {partition} -n1 {options}", "user2")
        except RuntimeError:
            continue
        return True
    return False


def cpus_held(cluster, name):
    return int(re.search(r"CPUAlloc=(\d+)", cluster.run(f"scontrol show node {name}"))[1])


@pytest.mark.parametrize("policy", POLICIES)
def test_free_is_what_another_user_gets(database, any_release, policy, tmp_path):
    cases = cases_of(policy, any_release)
    with sharing_cluster(ALL_RELEASES[any_release], database, policy, cases) as cluster:
        keys = isolated(tmp_path, **cluster.config, sections=["node_detail"])
        points = collect(keys)
        by_partition = collect({**keys, "sections": "nodes"})
        free_in = column(by_partition, "slurm_partition", "partition", "cpus_free")
        if "halfdown" in cases:
            assert [free_in[name] for name in partitions_of("halfdown")] == [0, CPUS]
        ours = capacities(points)
        assert column(points, "slurm_collector", "section", "partial") == {"node_detail": 0}

        config = write_config(tmp_path, **keys)
        run_cli("record", tmp_path / "copy", "--anonymize", "--config", config)
        anonymous = capacities(replay(tmp_path / "copy", sections=["node_detail"]))
        assert sorted(map(str, anonymous.values())) == sorted(map(str, ours.values()))
        assert "user1" not in (tmp_path / "copy/nodes.txt").read_text()

        if any_release in RELEASES:
            rest = capacities(collect({**rest_keys(cluster, tmp_path), "sections": "node_detail"}))
            assert rest.keys() == ours.keys()
            assert differing(ours, rest) == UNSEEN[f"rest {any_release}"] & cases.keys()
        if policy == "cores":
            local = {}
            for name in cases:
                one = collect({**keys, "sections": "local_node", "node_name": name})
                assert column(one, "slurm_collector", "node", "partial") == {name: 0}
                local.update(capacities(one))
            # Memory is scheduled throughout this cluster, so the partition's own word adds nothing.
            unseen = UNSEEN["sinfo"] | UNSEEN.get(f"sinfo {any_release}", set())
            assert differing(ours, local) == unseen & cases.keys() - {"ownmemory"}

        counted, found = {}, {}
        for name in cases:
            cpus, gpus = ours[name]["cpus_free"], ours[name]["gpus_free"]
            counted[name] = {
                "gpu": gpus > 0,
                "job": cpus > 0 or name in OVERSUBSCRIBED,
                "cpus": cpus,
            }
            before = cpus_held(cluster, name)
            gpu = starts(cluster, name, "--gres=gpu:k80:1")
            jobs = next((n for n in range(CPUS) if not starts(cluster, name)), CPUS) + gpu
            found[name] = {"gpu": gpu, "job": jobs > 0, "cpus": cpus_held(cluster, name) - before}
        if "forcedcapped" in cases:
            # Slurm chooses whether each job there shares a CPU or takes another.
            assert found["forcedcapped"].pop("cpus") <= counted["forcedcapped"].pop("cpus")
        for name in SCHEDULER_FAULTS.get(any_release, set()) & cases.keys():
            assert found.pop(name) in (counted.pop(name), {"gpu": False, "job": False, "cpus": 0})
        assert found == counted


@pytest.mark.unpackaged
@pytest.mark.parametrize("release", builds.FORCED)
def test_pyslurm_sees_every_policy(database, release, tmp_path):
    root = builds.root_of(release)
    if root is None:
        pytest.skip(f"{builds.VARIABLE} names no folder with Slurm and pyslurm {release}")
    with sharing_cluster(root, database, "cores", cases_of("cores", release)) as cluster:
        ours = capacities(collect(isolated(tmp_path, **cluster.config, sections="node_detail")))
        with builds.python_of(root, tmp_path):
            points = collect({**builds.pyslurm_keys(cluster, tmp_path), "sections": "node_detail"})
    assert capacities(points) == ours
