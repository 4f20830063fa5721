import itertools
import re

import pytest

from dashboards import generate
from dashboards.description import BUCKET_COLORS
from dashboards.model import Query
from slurm_collectors.metrics.buckets import BUCKETS

from .grafana import NAMES, load, panels

each_dashboard = pytest.mark.parametrize("name", NAMES)


def test_the_committed_json_is_current():
    committed = {path: path.read_text() for path in generate.FOLDER.iterdir()}
    is_current = committed == generate.files()
    assert is_current, "run python -m dashboards.generate"
    assert sorted(path.stem for path in committed) == sorted(NAMES)


def test_a_stack_has_every_bucket():
    assert sorted(BUCKET_COLORS) == sorted(BUCKETS)


def test_a_query_for_what_is_not_declared_is_refused():
    with pytest.raises(ValueError, match="slurm_user has no cpus_fre, partition"):
        Query("user", "cpus_fre", by=("partition",))


@each_dashboard
def test_the_panels_fill_the_grid_without_overlap(name):
    places = [panel["gridPos"] for panel in load(name)["panels"]]
    cells = [
        cell
        for at in places
        for cell in itertools.product(
            range(at["y"], at["y"] + at["h"]), range(at["x"], at["x"] + at["w"])
        )
    ]
    assert sorted(cells) == list(itertools.product(range(max(cells)[0] + 1), range(24)))


@each_dashboard
def test_ids_and_titles_are_unique(name):
    everything = load(name)["panels"]
    for key in ("id", "title"):
        assert len({panel[key] for panel in everything}) == len(everything)


@each_dashboard
def test_it_asks_only_the_chosen_data_source_and_titles_use_known_variables(name):
    variables = load(name)["templating"]["list"]
    source = {"type": variables[0]["query"], "uid": "${datasource}"}
    targets = [target for panel in panels(name) for target in panel["targets"]]
    assert all(
        each["datasource"] == source
        for each in (*(v for v in variables if v["type"] == "query"), *panels(name), *targets)
    )
    titles = " ".join(panel["title"] for panel in load(name)["panels"])
    assert set(re.findall(r"\$(\w+)", titles)) <= {variable["name"] for variable in variables}


@each_dashboard
def test_grafana_is_not_told_to_hide_an_outage(name):
    for panel in panels(name):
        if panel["type"] == "timeseries":
            assert panel["fieldConfig"]["defaults"]["custom"]["spanNulls"] is False
        elif panel["title"] != "Last success":
            assert panel["timeFrom"] == "5m", "it would show an old value as the present one"
