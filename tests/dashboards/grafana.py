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


def fill(text, values):
    def value(match):
        chosen = values[match["name"]]
        return re.sub(r"[\\^$*+?.()|[\]{}/]", r"\\\g<0>", chosen) if match["regex"] else chosen

    return re.sub(r"\$\{?(?P<name>\w+)(?P<regex>:regex)?\}?", value, text)


class Viewer:
    """Looks at a dashboard over `times`, the moments of some collections."""

    def __init__(self, name, server, times):
        self.server, self.times, self.panels = server, times, panels(name)
        self.variables = {each["name"]: each for each in load(name)["templating"]["list"]}
        self.defaults = {"prefix": self.variables["prefix"]["query"]}
        self.defaults["root"] = "separate." * (name == "collectd-separate")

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
                series = [each for t in panel["targets"] for each in self._series(t, values)]
                seen[panel["title"]] = dict(series)
                assert len(dict(series)) == len(series), f"two series share a name: {series}"
        return seen

    def minutes_before(self, index):
        """The time from the collection before to this one."""
        return (self.times[index] - self.times[index - 1]) / MINUTE


class GraphiteViewer(Viewer):
    def _choices(self, query):
        return self.server.expand(re.fullmatch(r"expand\((.+)\)", query)[1])

    def _series(self, target, values):
        span = self.times[0] - 1, self.times[-1]
        for name, points in self.server.render(fill(target["target"], values), *span):
            yield name, [points[when] for when in self.times]


class InfluxViewer(Viewer):
    def _choices(self, query):
        return [row["value"] for row in self.server.query(query)]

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
