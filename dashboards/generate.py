"""Writes the dashboard's JSON for each store: python -m dashboards.generate."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from string import ascii_uppercase
from typing import Any

from grafanalib import core as grafana  # type: ignore[import-untyped]

from .description import BUCKET_COLORS, DROP_DOWNS, ROWS, SHARE_LEGEND
from .model import FILTERS, INTERVAL, VARIABLES, Panel, Variable
from .stores import STORES
from .stores.graphite import GraphiteByMeasurement
from .stores.store import Json, Store

FOLDER = Path(__file__).parent / "grafana"
# Grafana 9's. It has data sources as a type and a uid, and later releases migrate from it.
SCHEMA_VERSION = 36
# In cells of Grafana's grid.
FULL_WIDTH = 24
ROW_TITLE_HEIGHT = 1
NUMBER_HEIGHT = 4
PANEL_HEIGHT = 9
# The value that Grafana saves for a variable that is set to All.
ALL = "$__all"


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
        yield _drop_down(variable, store)


def _drop_down(variable: Variable, store: Store) -> Json:
    query, pattern = store.variable_query(variable)
    template = grafana.Template(
        VARIABLES[variable.tag],
        query,
        label=variable.label,
        regex=pattern,
        dataSource=_data_source(store),
    )
    settings: Json = template.to_json_data()
    if variable.tag in FILTERS:
        settings["multi"] = True
        settings["includeAll"] = True
        settings["allValue"] = store.any_value
        settings["current"] = {"selected": True, "text": ["All"], "value": [ALL]}
        # Prometheus offers the names that it has within the dashboard's range.
        settings["refresh"] = grafana.REFRESH_ON_TIME_RANGE_CHANGE
    return settings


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
    targets = [store.target(query) for query in panel.queries]
    target_with_text = None
    if panel.text_field:
        (query,) = panel.queries
        target_with_text = store.target_with_text(query, panel.text_field)
    if target_with_text:
        targets = [target_with_text]
    common = {
        "title": panel.title,
        "description": panel.help,
        "dataSource": _data_source(store),
        "gridPos": place,
        "interval": INTERVAL,
        "timeFrom": panel.window,
        # grafanalib's default is 100. With none, Grafana goes by the panel's width.
        "maxDataPoints": panel.max_points,
        "thresholds": [{"color": "text"}],
        "targets": [
            {**target, "refId": letter, "datasource": _data_source(store)}
            for letter, target in zip(ascii_uppercase, targets)
        ],
    }
    if panel.kind == "number":
        return _number(panel, common)
    if target_with_text:
        return _table_with_text(panel, common)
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
    """Return a table with a row for each series: its name, and its newest value."""
    name_column = ", ".join(panel.queries[0].by)
    # The keys are what Grafana calls the columns of a reduction.
    columns = {"Field": name_column, "Last *": "value"}
    transformations = [
        {"id": "reduce", "options": {"reducers": ["lastNotNull"]}},
        {"id": "organize", "options": {"renameByName": columns}},
    ]
    return _sorted_table(panel, common, transformations, text_columns=[name_column])


def _table_with_text(panel: Panel, common: Json) -> Any:
    """Return a table of the rows that the store itself makes."""
    text_columns = [*panel.queries[0].by, panel.text_field]
    options = {"excludeByName": {"Time": True}, "renameByName": {"Value": "value"}}
    return _sorted_table(panel, common, [{"id": "organize", "options": options}], text_columns)


def _sorted_table(
    panel: Panel, common: Json, transformations: list[Json], text_columns: list[str]
) -> Any:
    return grafana.Table(
        unit=panel.unit,
        span=None,
        transformations=transformations,
        sortBy=[grafana.TableSortByField("value", desc=not panel.smallest_first)],
        # The unit is for the values: a user who goes by a uid is not a duration.
        overrides=[_override(column, "unit", "string") for column in text_columns],
        hideTimeOverride=True,
        **common,
    )


def _graph(panel: Panel, common: Json) -> Any:
    is_stacked = panel.kind == "stacked"
    overrides = []
    for query in panel.queries:
        if query.legend in BUCKET_COLORS:
            color = {"mode": "fixed", "fixedColor": BUCKET_COLORS[query.legend]}
            overrides.append(_override(query.legend, "color", color))
        if query.legend == SHARE_LEGEND:
            dashes = {"fill": "dash", "dash": [10, 10]}
            pattern = f"/.* {SHARE_LEGEND}$/"
            overrides.append(_override(pattern, "custom.lineStyle", dashes, match="byRegexp"))
    thresholds_style = "off"
    if panel.line_at is not None:
        thresholds_style = "line"
        steps = [*common["thresholds"], {"color": "red", "value": panel.line_at}]
        common = {**common, "thresholds": steps}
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
        overrides=overrides,
        thresholdsStyleMode=thresholds_style,
        **common,
    )


def _override(series: str, setting: str, value: object, match: str = "byName") -> Json:
    """Return Grafana's override of one setting, for the series or column with this name."""
    matcher = {"id": match, "options": series}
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
