"""Side by side, the schemas stay valid and apart in the formats that were not their own."""

import json
import re
from collections import Counter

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


@pytest.mark.slow
def test_prometheus(points):
    families = text_string_to_metric_families("".join(render("prometheus", points, Config())))
    samples = [s for each in families for s in each.samples if not s.name.endswith("_info")]
    twins = [p for p in points if not p.declaration.native and p.measurement in shared_names()]
    assert len({(s.name, *sorted(s.labels.items())) for s in samples}) == len(samples)
    assert len(samples) == numbers(points) - len(twins) < numbers(points)
    assert all("cluster" in s.labels for s in samples if s.name in shared_names())


def test_json(points):
    entries = json.loads("".join(render("json", points, Config())))
    assert len({(each["measurement"], *each["tags"].items()) for each in entries}) == len(points)


def shared_names():
    declared = [each.measurement for name in schemas.NAMES for each in schemas.load(name).metrics]
    flattened = Counter(name_of(each.name, field) for each in declared for field in each.fields)
    return {name for name, count in flattened.items() if count > 1}


def test_only_eleven_of_vpensos_names_are_also_ours():
    theirs = {each.measurement.name for each in schemas.load("vpenso").metrics}
    assert (len(theirs), len(shared_names()), shared_names() <= theirs) == (62, 11, True)
