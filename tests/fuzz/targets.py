"""Each target takes bytes, and may raise only what its callers turn into a clear message."""

import contextlib
import json
import math

from slurm_collectors import formats, hostlists, schemas
from slurm_collectors.config import Config, from_mapping, legacy, yaml_file
from slurm_collectors.errors import CollectorError
from slurm_collectors.memory import Memory
from slurm_collectors.metrics.view import View
from slurm_collectors.model.snapshot import Reading, Snapshot
from slurm_collectors.sections import NEEDS
from slurm_collectors.series import points_of
from slurm_collectors.series.selection import Selection
from slurm_collectors.sources.cli import READS, nodes
from slurm_collectors.sources.lines import lines_of

from ..support import RECORDINGS

PARSERS = {kind: parse for kind, (_, parse) in READS.items()} | {
    "local_node": nodes.parse_local_node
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


def answer(kind):
    """Follows a command's text all the way to the formats."""

    def target(data):
        with contextlib.suppress(CollectorError):
            records = PARSERS[kind](lines_of([data + b"\n"]), Reading())
            health = {section: Reading() for section, kinds in NEEDS.items() if kind in kinds}
            view = View(Snapshot(1_800_000_000, "c", "h", health=health, **{kind: records}), CONFIG)
            selection, memory = Selection(CONFIG), Memory()
            _check([p for each in METRICS for p in points_of(each, view, selection, memory, 1)])

    return target


def _check(points):
    for point in points:
        for name, value in point.fields.items():
            assert type(value) is point.declaration.fields[name].type, name
            assert isinstance(value, str) or math.isfinite(value), name
            assert not isinstance(value, int) or abs(value) < 1 << 100, name
    assert "".join(formats.render("influx", points, CONFIG)).count("\n") == len(points)
    assert len(json.loads("".join(formats.render("json", points, CONFIG)))) == len(points)


def config(data):
    with contextlib.suppress(CollectorError):
        from_mapping(legacy.translate(yaml_file.parse(data)))


def hostlist(data):
    with contextlib.suppress(ValueError):
        assert len(hostlists.expand(data.decode(errors="replace"))) <= hostlists.MAX_HOSTS


def _seed(kind):
    path = RECORDINGS / "26.05" / f"{kind}.txt"
    lines = path.read_bytes().splitlines(keepends=True) if path.exists() else []
    return b"".join(lines if kind in ("scheduler", "shares") else lines[:6])


# Each target, and an input to start from.
TARGETS = {kind: (answer(kind), _seed(kind)) for kind in PARSERS}
TARGETS.update(config=(config, CONFIG_SEED), hostlist=(hostlist, b"c[01-07,9],a[1-3]x[1-2],h1"))
