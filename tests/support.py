"""What many tests share: configs, the installed commands, and looking up points."""

import subprocess
import sys
from pathlib import Path

import yaml

from slurm_collectors.collection import Collector
from slurm_collectors.config import from_mapping
from slurm_collectors.model.snapshot import ReadResult, Results, SectionStatus, Snapshot
from slurm_collectors.sections import SECTIONS
from slurm_collectors.sources.io import ReplayIO

PROJECT = Path(__file__).parent.parent
RECORDINGS = PROJECT / "tests/recordings"
BIN = Path(sys.executable).parent
MIB = 1 << 20
SLURM_SECTIONS = [
    name for name, it in SECTIONS.items() if it.datasets and it.metrics and it.is_recorded
]


def isolated(folder, **keys):
    """Config keys that reach neither the machine's Slurm, its cgroups nor its state file."""
    nowhere = {"bin_dir": str(folder / "no-slurm"), "slurm_conf": str(folder / "no-slurm.conf")}
    own = {"state_dir": str(folder / "state"), "local_jobs": {"root": str(folder)}}
    return {**own, "cli": nowhere, **keys}


def write_config(folder, name="config.yaml", **keys):
    path = folder / name
    path.write_text(yaml.safe_dump(isolated(folder, **keys)))
    return path


def run_cli(*argv, status=0, program="slurm-collectors", **options):
    """Runs the installed command, and checks its exit status unless that is None."""
    done = subprocess.run(
        [BIN / program, *map(str, argv)], capture_output=True, encoding="utf-8", **options
    )
    assert status in (None, done.returncode), f"exit {done.returncode}: {done.stderr}"
    return done


def replay(folder, **keys):
    """The points of a recording: a release's name, or a path."""
    return Collector(from_mapping(keys), ReplayIO(RECORDINGS / folder)).collect().points()


def snapshot_of(time=0, cluster="lab", health=None, **records):
    snapshot = Snapshot(time, cluster, "h")
    snapshot.health = health or {}
    snapshot.results.update((name, ReadResult(SectionStatus(), r)) for name, r in records.items())
    return snapshot


def with_records(snapshot, **records):
    changed = snapshot_of(**records)
    results = Results({**snapshot.results, **changed.results})
    vars(changed).update(vars(snapshot), results=results)
    return changed


def select(points, measurement, **tags):
    return [
        point
        for point in points
        if point.measurement == measurement and tags.items() <= point.tags.items()
    ]


def fields(points, measurement, **tags):
    """The fields of the one point with these tags."""
    (point,) = select(points, measurement, **tags)
    return point.fields


def column(points, measurement, tag, field):
    """One field, by the value of one tag."""
    return {p.tags[tag]: p.fields[field] for p in select(points, measurement) if field in p.fields}
