"""GPUs with device files, for which Slurm prints indexes and each card's shards."""

import slurm_collectors

from ...lab.cluster import Cluster, node
from ...lab.daemon import wait_for
from ...lab.roots import ALL_RELEASES, RELEASES
from ...support import column, fields, isolated

LAYOUT = [node("g1", more="Gres=gpu:A100:4,shard:16"), "PartitionName=p Nodes=ALL Default=YES"]
GRES_CONF = "Name=gpu Type=A100 File={devices}\nName=shard Count=16\n"
SETTINGS = {
    "AccountingStorageTRES": "gres/gpu,gres/gpu:A100,gres/shard",
    "PriorityFlags": "NO_FAIR_TREE",
}


def test_whole_and_shared_cards_of_a_type_with_a_capital(database, release, tmp_path):
    with Cluster(RELEASES[release], database, LAYOUT, "gpus", SETTINGS, GRES_CONF) as cluster:
        for request in ("--gres=shard:3", "--gres=shard:3", "--gpus=1"):
            cluster.start_job(None, f"-n1 {request}")
        cluster.queue_job(None, "-H --gres=gpu:A100:2")
        cluster.queue_job(None, "-H --gres=shard:2")
        wait_for(lambda: "IDX" in cluster.run("scontrol -d show node"), "the devices")
        points = slurm_collectors.collect(isolated(tmp_path, **cluster.config))
    assert column(points, "slurm_gpu_type", "type", "pending") == {"a100": 2, "any": 0}
    a100 = fields(points, "slurm_gpu_type", type="a100")
    # Each card has 4 shards, so the two jobs of 3 cannot share one.
    assert (a100["allocated"], a100["free"], a100["shards_configured"]) == (3, 1, 16)
    assert a100.get("shards_allocated") == (None if release == "22.05" else 6)
    shards = fields(points, "slurm_gres", gres="shard")
    assert (shards["configured"], shards.get("allocated")) == (16, a100.get("shards_allocated"))
    assert fields(points, "slurm_cluster")["gpus_running"] == 1
    user = fields(points, "slurm_user")
    assert (user["shards_running"], user["shards_pending"]) == (6, 2)
    assert "level_fs" not in fields(points, "slurm_fairshare", user="root")


def test_jobs_on_mps(database, any_release, tmp_path):
    layout = [LAYOUT[0].replace("shard:16", "mps:400"), LAYOUT[1]]
    gres_conf = GRES_CONF.replace("shard Count=16", "mps Count=400")
    settings = {"GresTypes": "gpu,mps", "AccountingStorageTRES": "gres/gpu,gres/mps"}
    with Cluster(
        ALL_RELEASES[any_release], database, layout, "mps", settings, gres_conf
    ) as cluster:
        cluster.start_job(None, "-n1 --gres=mps:30")
        cluster.queue_job(None, "-H --array=1-2 --gres=mps:25")
        points = slurm_collectors.collect(isolated(tmp_path, **cluster.config))
    user = fields(points, "slurm_user")
    assert (user["mps_running"], user["mps_pending"], user["gpus_running"]) == (30, 50, 0)
    assert "shards_running" not in user
