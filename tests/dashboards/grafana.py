"""Does with a committed dashboard what Grafana does: fills in variables, asks, names the series.

Grafana itself is in no registry that the lab installs from.
"""

import json
import re

import yaml

from ..support import PROJECT

DASHBOARDS = PROJECT / "dashboards"
RULES = DASHBOARDS / "prometheus-alerts.yml"
NAMES = ("prometheus", "influxdb", "graphite", "graphite-collectd")
NAMES += ("collectd-measurement", "collectd-separate")
MINUTE = 60


def load(name):
    return json.loads((DASHBOARDS / f"grafana/{name}.json").read_text())


def panels(name):
    return [panel for panel in load(name)["panels"] if panel["type"] != "row"]


def rules():
    return [r for group in yaml.safe_load(RULES.read_text())["groups"] for r in group["rules"]]


class AllValue(str):
    """A variable's own value for All, which Grafana never escapes."""


def fill(text, values):
    """A list is the choice in a variable that takes several values."""

    def value(match):
        chosen = values[match["name"]]
        if isinstance(chosen, AllValue):
            return chosen
        if match["format"] == "regex":
            names = [chosen] if isinstance(chosen, str) else chosen
            return _joined([_as_pattern(name) for name in names], "(", "|", ")")
        if match["format"] == "glob":
            return _joined(chosen, "{", ",", "}")
        if isinstance(chosen, list):
            # Only Prometheus's queries name no format. Its patterns stand in strings.
            return _joined([_as_promql_pattern(name) for name in chosen], "(", "|", ")")
        return chosen

    return re.sub(r"\$(\{)?(?P<name>\w+)(?::(?P<format>regex|glob))?(?(1)\})", value, text)


def _as_pattern(name):
    return re.sub(r"[\\^$*+?.()|[\]{}/]", r"\\\g<0>", name)


def _as_promql_pattern(name):
    return re.sub(r"[\\^$*+?.()|[\]{}]", r"\\\g<0>", name).replace("\\", "\\\\")


def _joined(names, opening, separator, closing):
    if len(names) == 1:
        return names[0]
    return opening + separator.join(names) + closing


class Viewer:
    """Looks at a dashboard over `times`, the moments of some collections."""

    keeps_text = True

    def __init__(self, name, server, times):
        self.server, self.times, self.panels = server, times, panels(name)
        self.variables = {each["name"]: each for each in load(name)["templating"]["list"]}
        self.defaults = {"prefix": self.variables["prefix"]["query"]}
        self.defaults["root"] = "separate." * (name == "collectd-separate")
        for variable in self.variables.values():
            if variable["current"].get("value") == ["$__all"]:
                self.defaults[variable["name"]] = AllValue(variable["allValue"])

    def options(self, name, **chosen):
        """What a variable's menu offers."""
        variable = self.variables[name]
        answers = self._choices(fill(variable["query"], {**self.defaults, **chosen}))
        matches = (re.search(variable.get("regex", "/(.+)/")[1:-1], each) for each in answers)
        return sorted({match[1] for match in matches if match})

    def look(self, only=None, **chosen):
        """For each panel's title, each series' value at each moment. None is a gap."""
        seen = {}
        for panel in self.panels:
            if only in (None, panel["title"]):
                values = {**self.defaults, **chosen}
                series = []
                for target in panel["targets"]:
                    is_table = "table" in (target.get("format"), target.get("resultFormat"))
                    ask = self._rows_as_series if is_table else self._series
                    series += ask(target, values)
                seen[panel["title"]] = dict(series)
                assert len(dict(series)) == len(series), f"two series share a name: {series}"
        return seen

    def _rows_as_series(self, target, values):
        """A table that the store makes, asked for at each moment. Its text names each row."""
        found = {}
        for index, when in enumerate(self.times):
            for row in self._rows(target, values, when):
                value = float(row.pop("Value"))
                name = " | ".join(row[column] for column in sorted(row))
                points = found.setdefault(name, [None] * len(self.times))
                assert points[index] is None, f"two rows are alike: {name}"
                points[index] = value
        return found.items()

    def minutes_before(self, index):
        """The time from the collection before to this one."""
        return (self.times[index] - self.times[index - 1]) / MINUTE


class GraphiteViewer(Viewer):
    keeps_text = False

    def _choices(self, query):
        return self.server.expand(re.fullmatch(r"expand\((.+)\)", query)[1])

    def _series(self, target, values):
        span = self.times[0] - 1, self.times[-1]
        for name, points in self.server.render(fill(target["target"], values), *span):
            yield name, [points[when] for when in self.times]


class InfluxViewer(Viewer):
    def _choices(self, query):
        return [row["value"] for row in self.server.query(query)]

    def _rows(self, target, values, when):
        span = f"time > {when - MINUTE}000ms and time <= {when}000ms"
        rows = self.server.query(fill(target["query"], {**values, "timeFilter": span}))
        for row in rows:
            del row["time"]
        return rows

    def _series(self, target, values):
        assert target["rawQuery"]
        span = f"time >= {self.times[0]}000ms and time <= {self.times[-1]}000ms"
        query = fill(target["query"], {**values, "timeFilter": span, "__interval": "1m"})
        for series in self.server.series(query):
            tags = {f"tag_{tag}": value for tag, value in series.get("tags", {}).items()}
            # Grafana joins the ends of a missing row, so a gap has to be a row with a null.
            points = dict(series["values"])
            yield (
                " ".join(fill(target["alias"], tags).split()),
                [points[when] for when in self.times],
            )


class PrometheusViewer(Viewer):
    """Scrapes are not evenly spaced, so each moment is asked for alone."""

    def _choices(self, query):
        series, label = re.fullmatch(r"label_values\((.+), (\w+)\)", query).groups()
        return self.server.api(f"label/{label}/values", **{"match[]": series})

    def _rows(self, target, values, when):
        assert target["instant"]
        answer = self.server.api("query", query=fill(target["expr"], values), time=f"{when:.3f}")
        return [{**sample["metric"], "Value": sample["value"][1]} for sample in answer["result"]]

    def _series(self, target, values):
        found = {}
        for index, when in enumerate(self.times):
            # As in Grafana, a rate's window reaches back past the start of an outage.
            start = self.times[max(0, index - 2)]
            window = {"__rate_interval": f"{round((when - start) * 1000) + 1}ms"}
            query = fill(target["expr"], {**values, **window})
            for sample in self.server.api("query", query=query, time=f"{when:.3f}")["result"]:
                labels = tuple(sorted(sample["metric"].items()))
                found.setdefault(labels, [None] * len(self.times))[index] = float(
                    sample["value"][1]
                )
        for labels, points in found.items():
            name = target["legendFormat"]
            for label, value in labels:
                name = name.replace(f"{{{{{label}}}}}", value)
            yield " ".join(re.sub(r"\{\{\w+\}\}", "", name).split()), points
