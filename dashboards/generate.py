"""Writes the dashboard's JSON for each store: python -m dashboards.generate."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from string import ascii_uppercase
from typing import Any

from grafanalib import core as grafana  # type: ignore[import-untyped]

from .description import BUCKET_COLORS, CHOICES, ROWS
from .model import INTERVAL, VARIABLES, Panel
from .stores import STORES, GraphiteByMeasurement, Json, Store

FOLDER = Path(__file__).parent / "grafana"
# Grafana 9's. It has data sources as a type and a uid, and later releases migrate from it.
SCHEMA_VERSION = 36
FULL_WIDTH = 24


def files() -> dict[Path, str]:
    return {
        FOLDER / f"{name}.json": json.dumps(_plain(_dashboard(name, store)), indent=2) + "\n"
        for name, store in STORES.items()
    }


def _dashboard(name: str, store: Store) -> Any:
    return grafana.Dashboard(
        title=f"Slurm ({store.title})",
        uid=f"slurm-collectors-{name}",
        description="Slurm's capacity, queue, usage and health, from slurm-collectors.",
        tags=["slurm"],
        schemaVersion=SCHEMA_VERSION,
        timezone="browser",
        time=grafana.Time("now-24h", "now"),
        refresh="5m",
        graphTooltip=grafana.GRAPH_TOOLTIP_MODE_SHARED_CROSSHAIR,
        templating=grafana.Templating(list(_variables(store))),
        panels=list(_grid(store)),
    ).auto_panel_ids()


def _source(store: Store) -> Json:
    return {"type": store.plugin, "uid": "${datasource}"}


def _variables(store: Store) -> Iterator[Any]:
    yield grafana.Template("datasource", store.plugin, label="Data source", type="datasource")
    yield grafana.Template("prefix", store.prefix, store.prefix, label="Prefix", type="textbox")
    if isinstance(store, GraphiteByMeasurement):
        yield grafana.Template("root", "", label="write_graphite's Prefix", type="textbox")
    for variable in CHOICES:
        query, pattern = store.choices(variable)
        yield grafana.Template(
            VARIABLES[variable.tag],
            query,
            label=variable.label,
            regex=pattern,
            dataSource=_source(store),
        )


def _grid(store: Store) -> Iterator[Any]:
    y = 0
    for row in ROWS:
        yield grafana.RowPanel(title=row.title, gridPos=grafana.GridPos(1, FULL_WIDTH, 0, y))
        x, y = 0, y + 1
        for panel in row.panels:
            height = 4 if panel.kind == "number" else 9
            yield _panel(panel, store, grafana.GridPos(height, panel.width, x, y))
            x += panel.width
            if x >= FULL_WIDTH:
                x, y = 0, y + height


def _panel(panel: Panel, store: Store, place: Any) -> Any:
    common = {
        "title": panel.title,
        "description": panel.help,
        "dataSource": _source(store),
        "gridPos": place,
        "interval": INTERVAL,
        "timeFrom": panel.window,
        # grafanalib's default is 100. With none, Grafana goes by the panel's width.
        "maxDataPoints": None,
        "thresholds": [{"color": "text"}],
        "targets": [
            {**store.target(query), "refId": letter, "datasource": _source(store)}
            for letter, query in zip(ascii_uppercase, panel.queries)
        ],
    }
    if panel.kind == "number":
        return grafana.Stat(
            format=panel.unit,
            reduceCalc="lastNotNull",
            noValue="no data",
            colorMode="none",
            graphMode="none",
            hideTimeOverride=True,
            **common,
        )
    return _table(panel, common) if panel.kind == "table" else _graph(panel, common)


def _table(panel: Panel, common: Json) -> Any:
    (query,) = panel.queries
    # The first two are what Grafana calls the columns of a reduction.
    columns = {"Field": ", ".join(query.by), "Last *": "value"}
    return grafana.Table(
        unit=panel.unit,
        span=None,
        transformations=[
            {"id": "reduce", "options": {"reducers": ["lastNotNull"]}},
            {"id": "organize", "options": {"renameByName": columns}},
        ],
        sortBy=[grafana.TableSortByField("value", desc=True)],
        # The unit is for the values: a user who goes by a uid is not a duration.
        overrides=[_override(columns["Field"], "unit", "string")],
        hideTimeOverride=True,
        **common,
    )


def _graph(panel: Panel, common: Json) -> Any:
    is_stacked = panel.kind == "stacked"
    colors = [
        _override(query.legend, "color", {"mode": "fixed", "fixedColor": color})
        for query in panel.queries
        if (color := BUCKET_COLORS.get(query.legend))
    ]
    return grafana.TimeSeries(
        unit=panel.unit,
        valueMin=0,
        spanNulls=False,
        lineInterpolation="stepAfter",
        # The line of an empty bucket would paint over the one below it.
        lineWidth=0 if is_stacked else 1,
        fillOpacity=80 if is_stacked else 0,
        stacking={"mode": "normal" if is_stacked else "none", "group": "A"},
        tooltipMode="multi",
        overrides=colors,
        **common,
    )


def _override(series: str, setting: str, value: object) -> Json:
    matcher = {"id": "byName", "options": series}
    return {"matcher": matcher, "properties": [{"id": setting, "value": value}]}


def _plain(value: Any) -> Any:
    """grafanalib's objects as JSON's, less the many settings that it leaves empty."""
    if hasattr(value, "to_json_data"):
        return _plain(value.to_json_data())
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items() if each not in (None, "")}
    return list(map(_plain, value)) if isinstance(value, list) else value


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text)
