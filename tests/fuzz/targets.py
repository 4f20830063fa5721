"""Each target takes bytes, and may raise only what its callers turn into a clear message."""

import contextlib
import json
import math
from types import SimpleNamespace

from msgspec.structs import astuple

from slurm_collectors import formats, hostlists, schemas
from slurm_collectors.collection.series import points_of
from slurm_collectors.config import Config, from_mapping, legacy, yaml_file
from slurm_collectors.errors import CollectorError
from slurm_collectors.metrics.view import View
from slurm_collectors.model.snapshot import SectionStatus
from slurm_collectors.sections import SECTIONS
from slurm_collectors.sources.commands import (
    controller,
    jobs,
    limits,
    local_node,
    nodes,
    scheduler,
    shares,
)
from slurm_collectors.sources.commands.sacct import FIELDS, job_rows, parse_runs
from slurm_collectors.sources.io import lines_of
from slurm_collectors.sources.rest import jobs as rest_jobs
from slurm_collectors.sources.rest import nodes as rest_nodes
from slurm_collectors.sources.rest.decode import envelope
from slurm_collectors.state.cache import StateCache
from slurm_collectors.usage import opening_balance

from ..support import RECORDINGS, snapshot_of

PARSERS = {
    "jobs": jobs.parse_jobs,
    "nodes": nodes.parse_nodes,
    "partitions": nodes.parse_partitions,
    "shares": shares.parse_shares,
    "scheduler": scheduler.parse_scheduler,
    "licenses": controller.parse_licenses,
    "reservations": controller.parse_reservations,
    "limits": limits.parse_limits,
    "local_node": local_node.parse_local_node,
}
CONFIG = Config()
METRICS = schemas.load("native").metrics
CONFIG_SEED = b"""\
cluster: alpha
timeout: 30s
sections: [nodes, jobs]
run_on: "admin[1-2]"
stranded_memory: 512M
cli: &cli {bin_dir: /opt/slurm/bin}
usage: {timezone: Europe/London, gpu_weights: {a100: 209.1}}
outputs:
  - {type: carbon, host: 127.0.0.1, port: 2004}
"""
REST_JOB = b"""{"jobs": [{
"job_state": ["RUNNING"], "partition": "p", "user_id": 1, "user_name": "a",
"account": "b", "qos": "c", "resv_name": "", "tres_alloc_str": "cpu=2,mem=1G,gres/gpu=1",
"tres_req_str": "", "state_reason": "None", "state_description": "", "array_task_string": "1-9:2",
"submit_time": 5, "eligible_time": {"set": true, "number": 6}, "start_time": 9}], "errors": []}"""
REST_NODE = b"""{"nodes": [{
"name": "n", "state": ["MIXED", "DRAIN"], "partitions": ["p"], "cpus": 8,
"alloc_cpus": 2, "real_memory": 100, "alloc_memory": 50, "gres": "gpu:a:4,shard:8", "cpu_load": 5,
"gres_used": "gpu:a:1(IDX:0),shard:1(0/2,1/2)", "reason": "x", "reason_changed_at": 7}]}"""
SACCT_ROW = b"7|100|7_[1-3]|100|110|200|90|00:00:00|01:02.500|COMPLETED|cpu=2,gres/gpu=1|p|q|1|u|a|"


def answer(dataset, read):
    """Follows an answer all the way to the formats."""

    def target(data):
        with contextlib.suppress(CollectorError):
            records = read(data, SectionStatus())
            health = {
                name: SectionStatus() for name, each in SECTIONS.items() if dataset in each.datasets
            }
            view = View(snapshot_of(1_800_000_000, "c", health, **{dataset: records}), CONFIG)
            _check([point for each in METRICS for point in points_of(each, view, StateCache(), 1)])

    return target


def _check(points):
    for point in points:
        for name, value in point.fields.items():
            assert type(value) is point.declaration.fields[name].type, name
            assert isinstance(value, str) or math.isfinite(value), name
            assert not isinstance(value, int) or abs(value) < 1 << 100, name
    assert "".join(formats.render("influx", points, CONFIG)).count("\n") == len(points)
    assert len(json.loads("".join(formats.render("json", points, CONFIG)))) == len(points)


def text(parse):
    return lambda data, status: parse(lines_of([data + b"\n"]), status)


def rest_json(parse, *more):
    return lambda data, status: parse(envelope(bytearray(data)), status, *more)


def sacct(data):
    with contextlib.suppress(CollectorError):
        rows = job_rows(lines_of([data + b"\n"]), "|", len(FIELDS))
        for run in parse_runs(rows):
            assert all(abs(cell) < 1e30 for cell in astuple(run) if isinstance(cell, (int, float)))


def old_totals(data):
    with contextlib.suppress(CollectorError):
        for amounts in opening_balance.read_file(SimpleNamespace(read_bytes=lambda: data)).values():
            assert all(0 <= amount < 1e30 for amount in amounts.values())


def config(data):
    with contextlib.suppress(CollectorError):
        from_mapping(legacy.translate(yaml_file.parse(data)))


def hostlist(data):
    with contextlib.suppress(ValueError):
        assert len(hostlists.expand(data.decode(errors="replace"))) <= hostlists.MAX_HOSTS


def _seed(dataset):
    path = RECORDINGS / "26.05" / f"{dataset}.txt"
    lines = path.read_bytes().splitlines(keepends=True) if path.exists() else []
    return b"".join(lines if dataset in ("scheduler", "shares") else lines[:6])


# Each target, and an input to start from.
TARGETS = {
    **{
        dataset: (answer(dataset, text(parse)), _seed(dataset))
        for dataset, parse in PARSERS.items()
    },
    "rest-jobs": (answer("jobs", rest_json(rest_jobs.parse_jobs)), REST_JOB),
    "rest-nodes": (answer("nodes", rest_json(rest_nodes.parse_nodes, set())), REST_NODE),
    "sacct": (sacct, SACCT_ROW),
    "old-totals": (old_totals, b"name= alice , gpu_hours= 1.0, gpu_tres_hours= 209.1 \n"),
    "config": (config, CONFIG_SEED),
    "hostlist": (hostlist, b"c[01-07,9],a[1-3]x[1-2],h1"),
}
