"""How each store is asked for a query's series, and for a variable's values."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Protocol

from grafanalib.core import Target  # type: ignore[import-untyped]
from grafanalib.influxdb import InfluxDBTarget  # type: ignore[import-untyped]

from slurm_collectors.formats.escaping import NO_VALUE, escape
from slurm_collectors.formats.putval import HOST, JOINER

from .model import INTERVAL, VARIABLES, Query, Variable

Json = dict[str, Any]


class Store(Protocol):
    title: str
    plugin: str
    """The type of Grafana's data source."""
    prefix: str
    """What `$prefix` is with the sample configs."""

    def target(self, query: Query) -> Json: ...

    def choices(self, variable: Variable) -> tuple[str, str]:
        """A query, and a pattern that takes the value from each of its answers."""


def _value(tag: str, form: str = "") -> str:
    return f"${{{VARIABLES[tag]}{form}}}"


def _times(query: Query) -> str:
    return f" * {query.factor}" if query.factor != 1 else ""


def _legend(query: Query, values: Iterable[str]) -> str:
    return " ".join([*values, query.legend]).strip()


class Prometheus:
    title, plugin, prefix = "Prometheus", "prometheus", "slurm"

    def target(self, query: Query) -> Json:
        labels = [f'{tag}="{_value(tag)}"' for tag in ("cluster", *query.chosen)]
        labels += [f'{tag}=""' for tag in query.absent_tags]
        series = f"${{prefix}}_{query.measurement}_{query.field}{{{', '.join(labels)}}}"
        # Without the `and`, a rate would go on into an outage for the length of its window.
        value = f"rate({series}[$__rate_interval]) and {series}" if query.is_rate else series
        # One series, even if the collector moved to another host or two of them are scraped.
        value = f"max{self._grouping(query.by + query.summed)}({value})"
        if query.summed:
            value = f"sum{self._grouping(query.by)}({value})"
        target = Target(
            expr=f"{value}{_times(query)}",
            legendFormat=_legend(query, (f"{{{{{tag}}}}}" for tag in query.by)),
            interval=INTERVAL,
            intervalFactor=1,
            step=None,
        )
        return {**target.to_json_data(), "query": None, "editorMode": "code", "range": True}

    def choices(self, variable: Variable) -> tuple[str, str]:
        labels = "" if variable.tag == "cluster" else f'{{cluster="{_value("cluster")}"}}'
        series = f"${{prefix}}_{variable.measurement}_{variable.field}{labels}"
        return f"label_values({series}, {variable.tag})", ""

    @staticmethod
    def _grouping(tags: tuple[str, ...]) -> str:
        return f" by ({', '.join(tags)}) " if tags else ""


class InfluxDB:
    title, plugin, prefix = "InfluxDB", "influxdb", "slurm"

    def target(self, query: Query) -> Json:
        conditions = [self._is_chosen(tag) for tag in ("cluster", *query.chosen)]
        conditions += [f"\"{tag}\" = ''" for tag in query.absent_tags]
        rest = self._steps(query.by + query.summed)
        source = f'"${{prefix}}_{query.measurement}" WHERE {" AND ".join(conditions)} AND {rest}'
        field = f'"{query.field}"'
        if query.is_rate:
            # A derivative has no rows in an outage, and Grafana would join its ends with a line.
            rate = f'non_negative_derivative(last({field}), 1s) AS "rate"'
            field, source = '"rate"', f"(SELECT {rate} FROM {source}) WHERE {rest}"
        value = f"mean({field})"
        if query.summed:
            source = f'(SELECT {value} AS "each" FROM {source}) WHERE {self._steps(query.by)}'
            value = 'sum("each")'
        target = InfluxDBTarget(
            query=f"SELECT {value}{_times(query)} FROM {source}",
            alias=_legend(query, (f"$tag_{tag}" for tag in query.by)),
        )
        return dict(target.to_json_data())

    def choices(self, variable: Variable) -> tuple[str, str]:
        query = f'SHOW TAG VALUES FROM "${{prefix}}_{variable.measurement}"'
        where = "" if variable.tag == "cluster" else f" WHERE {self._is_chosen('cluster')}"
        # InfluxDB lists a tag's values whichever fields they have.
        pattern = f"/^(?!{variable.but}$)(.+)/" if variable.but else ""
        return f'{query} WITH KEY = "{variable.tag}"{where}', pattern

    @staticmethod
    def _steps(tags: tuple[str, ...]) -> str:
        steps = ", ".join(["time($__interval)", *(f'"{tag}"' for tag in tags)])
        return f"$timeFilter GROUP BY {steps} fill(null)"

    @staticmethod
    def _is_chosen(tag: str) -> str:
        # Grafana's releases differ in how they escape a value, unless the form is named.
        return f'"{tag}" =~ /^{_value(tag, ":regex")}$/'


class Graphite:
    """The paths of Diamond and of `run`: slurm.alpha.partition.gpu.cpus_free."""

    title, plugin, prefix = "Graphite", "graphite", "slurm"
    joiner, before_cluster, before_field = ".", ".", ""
    cluster_after = "[.]"
    """A pattern for what precedes the cluster's name, whatever the prefix."""

    def target(self, query: Query) -> Json:
        tags = [_value(tag) if tag in query.chosen else "*" for tag in query.path_tags]
        series = self._only_own(query, self._path(_value("cluster"), query, tags))
        if query.by:
            # A file outlives its series, and users come and go.
            series = f"removeEmptySeries({series})"
        if query.is_rate:
            series = f"perSecond({series})"
        if query.factor != 1:
            series = f"scale({series}, {query.factor})"
        if query.summed and not query.by:
            series = f"sumSeries({series})"
        named = self._named(query, series) if query.by else f"alias({series}, '{query.legend}')"
        return {"target": named, "textEditor": True}

    def choices(self, variable: Variable) -> tuple[str, str]:
        is_cluster = variable.tag == "cluster"
        path = self._path("*" if is_cluster else _value("cluster"), variable, ["*"])
        joiner, part = f"[{self.joiner}]", f"([^.{JOINER}]+)"
        after_measurement = f"{joiner}{variable.measurement}{joiner}"
        if is_cluster:
            pattern = f"{self.cluster_after}{part}{after_measurement}"
        else:
            pattern = f"{after_measurement}{part}[.][^.]+$"
        # A plain query would give names with the escaping undone, and those are in no path.
        return f"expand({path})", f"/{pattern}/"

    def _path(self, cluster: str, of: Query | Variable, tags: list[str]) -> str:
        folder = self.joiner.join([cluster, of.measurement, *tags])
        return f"${{prefix}}{self.before_cluster}{folder}.{self.before_field}{of.field}"

    def _only_own(self, query: Query, series: str) -> str:
        return series

    def _pattern(self, query: Query) -> str:
        """Captures the tags in `by`, from the field's end, since a prefix may have any depth."""
        joiner, part = f"[{self.joiner}]", f"[^{self.joiner}]+"
        parts = (f"({part})" if tag in query.by else part for tag in query.path_tags)
        return f"^.*{joiner}{joiner.join(parts)}[.]{self.before_field}{query.field}.*"

    def _named(self, query: Query, series: str) -> str:
        values = " ".join(f"\\{n + 1}" for n in range(len(query.by)))
        series = f"aliasSub({series}, '{self._pattern(query)}', '{values}')"
        if query.summed:
            series = f"groupByNode({series}, 0, 'sum')"
        empty = f"^({NO_VALUE} )+| {NO_VALUE}(?= |$)" if len(query.by) > 3 else f" {NO_VALUE}$"
        changes = {empty: ""} if len(query.by) > 1 else {}
        if query.legend:
            changes["$"] = f" {query.legend}"
        # Graphite cannot undo the escaping, so only these two, which are common in names, are.
        changes.update((escape(character), character) for character in ".@")
        for old, new in changes.items():
            series = f"aliasSub({series}, '{old}', '{new}')"
        return series


class GraphiteFromCollectd(Graphite):
    """The paths of write_graphite: slurm.slurm-alpha~partition~gpu.gauge-cpus_free."""

    title, prefix = "Graphite from collectd", f"{HOST}.slurm"
    joiner, before_cluster, before_field = JOINER, "-", "gauge-"
    cluster_after = "[.][^.-]+-"

    def _only_own(self, query: Query, series: str) -> str:
        # All tags share one part of the path, where `*` also matches a further tag.
        too_many = f"({JOINER}.*){{{len(query.path_tags) + 2}}}"
        return f"exclude({series}, '{too_many}')" if query.absent_tags else series


class GraphiteByMeasurement(Graphite):
    """The paths of write_graphite with `Layout "measurement"`: alpha.slurm_partition-gpu.gauge-up.

    What a node reports of itself lies under its own host name, and names no cluster.
    """

    def __init__(self, title: str, separator: str) -> None:
        self.title, self._separator = title, separator

    def choices(self, variable: Variable) -> tuple[str, str]:
        if variable.tag == "cluster":
            path = self._path("*", variable, ["{nodes,jobs}"])
            return f"expand({path})", f"/([^.]+)[.][^.]+_{variable.measurement}[-.]/"
        path = self._path(_value("cluster"), variable, ["*"])
        return f"expand({path})", f"/_{variable.measurement}[-.]([^.]+)[.]gauge/"

    def _path(self, cluster: str, of: Query | Variable, tags: list[str]) -> str:
        host, *rest = tags if of.measurement.endswith("_use") else [cluster, *tags]
        plugin = self._separator.join(filter(None, [of.measurement, JOINER.join(rest)]))
        return f"${{root}}{host}.${{prefix}}_{plugin}.gauge{self._separator}{of.field}"

    def _pattern(self, query: Query) -> str:
        parts = [
            f"([^.({JOINER}]+)" if tag in query.by else f"[^.({JOINER}]+" for tag in query.path_tags
        ]
        host, *rest = parts if query.measurement.endswith("_use") else ["[^.]+", *parts]
        instance = f"[-.]{JOINER.join(rest)}" if rest else ""
        return (
            f"^(?:.*[.(])?{host}[.][^.]+?_{query.measurement}{instance}[.]gauge[-.]{query.field}.*"
        )


STORES: dict[str, Store] = {
    "prometheus": Prometheus(),
    "influxdb": InfluxDB(),
    "graphite": Graphite(),
    "graphite-collectd": GraphiteFromCollectd(),
    "collectd-measurement": GraphiteByMeasurement("collectd, by measurement", "-"),
    "collectd-separate": GraphiteByMeasurement("collectd, SeparateInstances", "."),
}
