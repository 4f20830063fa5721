"""`python -m tests.lab install` sets the lab up; `record` makes the committed recordings again."""

import argparse
import json
import shutil
import tempfile
from pathlib import Path

from . import pythons
from .daemon import wait_for
from .demo import DEMO_PENDING_JOBS, demo_cluster
from .diamond import Diamond, DiamondNext
from .mariadb import MariaDB
from .reference import PENDING_JOBS, reference_cluster
from .roots import ALL_RELEASES, BOOTED, RELEASES

RECORDINGS = Path(__file__).parent.parent / "recordings"


def install():
    for release, root in (*ALL_RELEASES.items(), *BOOTED.items()):
        print(f"Slurm {release}: {root.path}", flush=True)
        root.install()
    pythons.install("3.6")
    Diamond.install()
    DiamondNext.install()


def record(releases):
    with MariaDB() as database:
        for release in releases:
            with reference_cluster(ALL_RELEASES[release], database) as cluster:
                _record(cluster, RECORDINGS / release, PENDING_JOBS)
            print(f"recorded {RECORDINGS / release}", flush=True)


def record_demo():
    """The demo's cluster. Its compute node is that of `record_nodes`."""
    from slurm_collectors.sources.io import DEMO

    with MariaDB() as database, demo_cluster(database) as cluster:
        _record(cluster, DEMO, DEMO_PENDING_JOBS)
    _give_the_demo_a_node()


def record_nodes():
    """The experiment on each release and cgroup version. One of them is the demo's node."""
    from ..node import expected
    from . import booted, node

    for version, lab, roots in ((1, node, RELEASES), (2, booted, BOOTED)):
        for release, root in roots.items():
            folder = RECORDINGS / f"nodes/v{version}-{release}"
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            errors = expected.check(lab.run_experiment(root, folder), version)
            for path in filter(Path.is_file, list(folder.iterdir())):
                path.unlink()
            print(
                folder.name, *(f"{name} {each:+.1%}" for name, each in errors.items()), flush=True
            )


def _give_the_demo_a_node():
    """The lab's GPUs have no driver, so the demo's readings of them are made up."""
    from slurm_collectors.sources.io import DEMO

    answer = RECORDINGS / "nodes/v2-26.05/with-prolog/local_jobs.json"
    node = json.loads(answer.read_text())
    idle = {"vendor": "nvidia", "busy": 0, "memory": 0, "watts": 62}
    cards = [{**idle, "id": f"GPU-{number}", "minor": number} for number in range(4)]
    cards[0].update(busy=0.93, memory=31 << 30, watts=371)
    for sample in node["samples"]:
        sample["stats"]["/proc/driver/nvidia"] = [1, True, 0]
    sample["cards"] = {"cards": cards}
    (DEMO / answer.name).write_text(json.dumps(node, indent=1) + "\n")
    manifest = json.loads((DEMO / "recording.json").read_text())
    manifest["answers"] = sorted({*manifest["answers"], "local_jobs.json"})
    (DEMO / "recording.json").write_text(json.dumps(manifest, indent=2) + "\n")


def _record(cluster, folder, pending_jobs):
    from ..support import SLURM_SECTIONS, run_cli, write_config

    # Slurm works out usage once a minute, and counts jobs for sdiag every half minute.
    usage = "sshare -n -P -A root -o RawUsage"
    wait_for(lambda: cluster.run(usage).split()[0] != "0", "fair-share usage", 120, 1)
    count = f"Jobs pending:   {pending_jobs}"
    wait_for(lambda: count in cluster.run("sdiag"), "sdiag's count", 120, 1)
    shutil.rmtree(folder, ignore_errors=True)
    with tempfile.TemporaryDirectory() as scratch:
        config = write_config(
            Path(scratch), sections=SLURM_SECTIONS, node_name="a3", **cluster.config
        )
        run_cli("record", folder, "--config", config)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m tests.lab", description=__doc__)
    parser.add_argument("action", choices=("install", "record", "record-nodes", "record-demo"))
    parser.add_argument("--release", action="append", choices=ALL_RELEASES, help="record only this")
    args = parser.parse_args()
    if args.action == "install":
        install()
    elif args.action == "record":
        record(args.release or ALL_RELEASES)
    elif args.action == "record-nodes":
        record_nodes()
    else:
        record_demo()
