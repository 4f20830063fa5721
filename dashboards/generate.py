"""Writes the dashboard's JSON for each store: python -m dashboards.generate."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from string import ascii_uppercase
from typing import Any

from grafanalib import core as grafana  # type: ignore[import-untyped]

from .description import BUCKET_COLORS, DROP_DOWNS, ROWS
from .model import INTERVAL, VARIABLES, Panel
from .stores import STORES, GraphiteByMeasurement, Json, Store

FOLDER = Path(__file__).parent / "grafana"
# Grafana 9's. It has data sources as a type and a uid, and later releases migrate from it.
SCHEMA_VERSION = 36
# In cells of Grafana's grid.
FULL_WIDTH = 24
ROW_TITLE_HEIGHT = 1
NUMBER_HEIGHT = 4
PANEL_HEIGHT = 9


def files() -> dict[Path, str]:
    """Return the text of each dashboard, by its path."""
    texts = {}
    for name, store in STORES.items():
        dashboard = _as_json_data(_dashboard(name, store))
        texts[FOLDER / f"{name}.json"] = json.dumps(dashboard, indent=2) + "\n"
    return texts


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


def _data_source(store: Store) -> Json:
    return {"type": store.plugin, "uid": "${datasource}"}


def _variables(store: Store) -> Iterator[Any]:
    yield grafana.Template("datasource", store.plugin, label="Data source", type="datasource")
    yield grafana.Template("prefix", store.prefix, store.prefix, label="Prefix", type="textbox")
    if isinstance(store, GraphiteByMeasurement):
        yield grafana.Template("root", "", label="write_graphite's Prefix", type="textbox")
    for variable in DROP_DOWNS:
        query, pattern = store.variable_query(variable)
        yield grafana.Template(
            VARIABLES[variable.tag],
            query,
            label=variable.label,
            regex=pattern,
            dataSource=_data_source(store),
        )


def _grid(store: Store) -> Iterator[Any]:
    """Yield each row's title and panels, laid out from left to right and from top to bottom."""
    y = 0
    for row in ROWS:
        title_place = grafana.GridPos(h=ROW_TITLE_HEIGHT, w=FULL_WIDTH, x=0, y=y)
        yield grafana.RowPanel(title=row.title, gridPos=title_place)
        x = 0
        y += ROW_TITLE_HEIGHT
        for panel in row.panels:
            height = NUMBER_HEIGHT if panel.kind == "number" else PANEL_HEIGHT
            yield _panel(panel, store, grafana.GridPos(h=height, w=panel.width, x=x, y=y))
            x += panel.width
            if x >= FULL_WIDTH:
                x = 0
                y += height


def _panel(panel: Panel, store: Store, place: Any) -> Any:
    common = {
        "title": panel.title,
        "description": panel.help,
        "dataSource": _data_source(store),
        "gridPos": place,
        "interval": INTERVAL,
        "timeFrom": panel.window,
        # grafanalib's default is 100. With none, Grafana goes by the panel's width.
        "maxDataPoints": None,
        "thresholds": [{"color": "text"}],
        "targets": [
            {**store.target(query), "refId": letter, "datasource": _data_source(store)}
            for letter, query in zip(ascii_uppercase, panel.queries)
        ],
    }
    if panel.kind == "number":
        return _number(panel, common)
    if panel.kind == "table":
        return _table(panel, common)
    return _graph(panel, common)


def _number(panel: Panel, common: Json) -> Any:
    return grafana.Stat(
        format=panel.unit,
        reduceCalc="lastNotNull",
        noValue="no data",
        colorMode="none",
        graphMode="none",
        hideTimeOverride=True,
        **common,
    )


def _table(panel: Panel, common: Json) -> Any:
    (query,) = panel.queries
    # The keys are what Grafana calls the columns of a reduction.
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
    colors = []
    for query in panel.queries:
        if query.legend in BUCKET_COLORS:
            color = {"mode": "fixed", "fixedColor": BUCKET_COLORS[query.legend]}
            colors.append(_override(query.legend, "color", color))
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
    """Return Grafana's override of one setting, for the series or column with this name."""
    matcher = {"id": "byName", "options": series}
    return {"matcher": matcher, "properties": [{"id": setting, "value": value}]}


def _as_json_data(value: Any) -> Any:
    """Return grafanalib's objects as dicts and lists, without the many settings left empty."""
    if hasattr(value, "to_json_data"):
        return _as_json_data(value.to_json_data())
    if isinstance(value, dict):
        return {key: _as_json_data(item) for key, item in value.items() if item not in (None, "")}
    if isinstance(value, list):
        return [_as_json_data(item) for item in value]
    return value


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text)
