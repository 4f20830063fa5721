"""Side by side, the schemas stay valid and apart in the formats that were not their own."""

import json
import re

import pytest
from prometheus_client.parser import text_string_to_metric_families

from slurm_collectors import schemas
from slurm_collectors.config import Config
from slurm_collectors.formats import render
from slurm_collectors.formats.prometheus import name_of

from ..support import replay

NUMBER = r"-?[0-9.]+(?:e[+-][0-9]+)?"
LINES = {
    "graphite": rf"(\S+) {NUMBER} [0-9]+",
    "putval": rf'PUTVAL "(slurm/[^/" ]+/gauge-\w+)" interval=60 [0-9]+:{NUMBER}',
    "influx": r"(\w+(?:,\w+=\S+)*) \w+=.+ [0-9]{19}",
}


@pytest.fixture(scope="module")
def points():
    return replay("24.11", schemas=schemas.NAMES, groups=["root"])


def numbers(points):
    return sum(not isinstance(v, str) for point in points for v in point.fields.values())


@pytest.mark.parametrize("name", LINES)
def test_each_line_has_a_name_of_its_own(points, name):
    names = {re.fullmatch(LINES[name], line[:-1])[1] for line in render(name, points, Config())}
    assert len(names) == (len(points) if name == "influx" else numbers(points))


def test_prometheus(points):
    families = text_string_to_metric_families("".join(render("prometheus", points, Config())))
    samples = [s for each in families for s in each.samples if not s.name.endswith("_info")]
    assert len({(s.name, *sorted(s.labels.items())) for s in samples}) == numbers(points)


def test_json(points):
    entries = json.loads("".join(render("json", points, Config())))
    assert len({(each["measurement"], *each["tags"].items()) for each in entries}) == len(points)


def test_no_two_declarations_share_a_name():
    declared = [each.measurement for name in schemas.NAMES for each in schemas.load(name).metrics]
    flattened = [name_of(each.name, field) for each in declared for field in each.fields]
    assert len({each.name for each in declared}) == len(declared)
    assert len(set(flattened)) == len(flattened)
