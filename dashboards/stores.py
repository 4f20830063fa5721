"""How each store is asked for a query's series, and for a variable's values."""

from __future__ import annotations

from typing import Any, Protocol

from grafanalib.core import Target  # type: ignore[import-untyped]
from grafanalib.influxdb import InfluxDBTarget  # type: ignore[import-untyped]

from slurm_collectors.formats.escaping import NO_VALUE, escape
from slurm_collectors.formats.putval import HOST, JOINER

from .model import INTERVAL, VARIABLES, Query, Variable

Json = dict[str, Any]


class Store(Protocol):
    """A kind of database behind Grafana, with the names that one agent gives our series there."""

    title: str
    plugin: str
    """The type of Grafana's data source."""
    prefix: str
    """What `$prefix` is with the sample configs."""

    def target(self, query: Query) -> Json:
        """Return a query as an entry of a panel's `targets`."""

    def variable_query(self, variable: Variable) -> tuple[str, str]:
        """Return a query for a variable's values, and a pattern that takes one from each answer."""


def _variable(tag: str, format_suffix: str = "") -> str:
    """Return the reference to the Grafana variable that chooses a tag's value: `${cluster}`."""
    return "${" + VARIABLES[tag] + format_suffix + "}"


def _times_factor(query: Query) -> str:
    if query.factor == 1:
        return ""
    return f" * {query.factor}"


def _legend(query: Query, tag_placeholders: list[str]) -> str:
    return " ".join([*tag_placeholders, query.legend]).strip()


class Prometheus:
    """PromQL: `max(slurm_partition_cpus_free{cluster="alpha", partition="gpu"})`."""

    title = "Prometheus"
    plugin = "prometheus"
    prefix = "slurm"

    def target(self, query: Query) -> Json:
        matchers = [f'{tag}="{_variable(tag)}"' for tag in ("cluster", *query.chosen)]
        matchers += [f'{tag}=""' for tag in query.absent_tags]
        series = self._selector(query.measurement, query.field, matchers)
        expression = series
        if query.is_rate:
            # Without the `and`, a rate would go on into an outage for the length of its window.
            expression = f"rate({series}[$__rate_interval]) and {series}"
        # One series, even if the collector moved to another host or two of them are scraped.
        expression = self._aggregate("max", query.by + query.summed, expression)
        if query.summed:
            expression = self._aggregate("sum", query.by, expression)
        target = Target(
            expr=expression + _times_factor(query),
            legendFormat=_legend(query, ["{{" + tag + "}}" for tag in query.by]),
            interval=INTERVAL,
            intervalFactor=1,
            step=None,
        )
        return {**target.to_json_data(), "query": None, "editorMode": "code", "range": True}

    def variable_query(self, variable: Variable) -> tuple[str, str]:
        matchers = []
        if variable.tag != "cluster":
            matchers.append(f'cluster="{_variable("cluster")}"')
        series = self._selector(variable.measurement, variable.field, matchers)
        return f"label_values({series}, {variable.tag})", ""

    @staticmethod
    def _selector(measurement: str, field: str, matchers: list[str]) -> str:
        name = f"${{prefix}}_{measurement}_{field}"
        if not matchers:
            return name
        return name + "{" + ", ".join(matchers) + "}"

    @staticmethod
    def _aggregate(operator: str, by: tuple[str, ...], expression: str) -> str:
        if not by:
            return f"{operator}({expression})"
        return f"{operator} by ({', '.join(by)}) ({expression})"


class InfluxDB:
    """InfluxQL: `SELECT mean("cpus_free") FROM "slurm_partition" WHERE ...`."""

    title = "InfluxDB"
    plugin = "influxdb"
    prefix = "slurm"

    def target(self, query: Query) -> Json:
        conditions = [self._equals_variable(tag) for tag in ("cluster", *query.chosen)]
        conditions += [f"\"{tag}\" = ''" for tag in query.absent_tags]
        where = " AND ".join(conditions)
        steps = self._time_steps(query.by + query.summed)
        source = f'"${{prefix}}_{query.measurement}" WHERE {where} AND {steps}'
        value = f'mean("{query.field}")'
        if query.is_rate:
            # A derivative has no rows in an outage, and Grafana would join its ends with a line.
            rate = f'non_negative_derivative(last("{query.field}"), 1s)'
            source = f'(SELECT {rate} AS "rate" FROM {source}) WHERE {steps}'
            value = 'mean("rate")'
        if query.summed:
            source = f'(SELECT {value} AS "each" FROM {source}) WHERE {self._time_steps(query.by)}'
            value = 'sum("each")'
        target = InfluxDBTarget(
            query=f"SELECT {value}{_times_factor(query)} FROM {source}",
            alias=_legend(query, [f"$tag_{tag}" for tag in query.by]),
        )
        return dict(target.to_json_data())

    def variable_query(self, variable: Variable) -> tuple[str, str]:
        measurement = f"${{prefix}}_{variable.measurement}"
        query = f'SHOW TAG VALUES FROM "{measurement}" WITH KEY = "{variable.tag}"'
        if variable.tag != "cluster":
            query += f" WHERE {self._equals_variable('cluster')}"
        pattern = ""
        if variable.excluded:
            # InfluxDB lists a tag's values whichever fields they have.
            pattern = f"/^(?!{variable.excluded}$)(.+)/"
        return query, pattern

    @staticmethod
    def _time_steps(tags: tuple[str, ...]) -> str:
        """Return the end of a WHERE clause: the dashboard's range, in steps and by these tags."""
        groups = ["time($__interval)"] + [f'"{tag}"' for tag in tags]
        return f"$timeFilter GROUP BY {', '.join(groups)} fill(null)"

    @staticmethod
    def _equals_variable(tag: str) -> str:
        # Grafana's releases differ in how they escape a value, unless the format is named.
        return f'"{tag}" =~ /^{_variable(tag, ":regex")}$/'


class Graphite:
    """The paths of Diamond and of `run`: slurm.alpha.partition.gpu.cpus_free."""

    title = "Graphite"
    plugin = "graphite"
    prefix = "slurm"

    joiner = "."
    """What stands between the cluster, the measurement and the tags' values."""
    before_cluster = "."
    before_field = ""
    before_cluster_pattern = "[.]"
    """A pattern for what precedes the cluster's name, whatever the prefix."""

    def target(self, query: Query) -> Json:
        tag_values = [_variable(tag) if tag in query.chosen else "*" for tag in query.path_tags]
        path = self._path(_variable("cluster"), query.measurement, tag_values, query.field)
        series = self._without_further_tags(query, path)
        if query.by:
            # A file outlives its series, and users come and go.
            series = f"removeEmptySeries({series})"
        if query.is_rate:
            series = f"perSecond({series})"
        if query.factor != 1:
            series = f"scale({series}, {query.factor})"
        if query.by:
            series = self._named_by_tags(query, series)
        else:
            if query.summed:
                series = f"sumSeries({series})"
            series = f"alias({series}, '{query.legend}')"
        return {"target": series, "textEditor": True}

    def variable_query(self, variable: Variable) -> tuple[str, str]:
        value = f"([^.{JOINER}]+)"
        measurement = f"[{self.joiner}]{variable.measurement}[{self.joiner}]"
        if variable.tag == "cluster":
            cluster = "*"
            # Takes alpha from slurm.alpha.collector.jobs.up.
            pattern = f"{self.before_cluster_pattern}{value}{measurement}"
        else:
            cluster = _variable("cluster")
            # Takes gpu from slurm.alpha.partition.gpu.cpus_configured.
            pattern = f"{measurement}{value}[.][^.]+$"
        path = self._path(cluster, variable.measurement, ["*"], variable.field)
        # A plain query would give names with the escaping undone, and those are in no path.
        return f"expand({path})", f"/{pattern}/"

    def _path(self, cluster: str, measurement: str, tag_values: list[str], field: str) -> str:
        folder = self.joiner.join([cluster, measurement, *tag_values])
        return f"${{prefix}}{self.before_cluster}{folder}.{self.before_field}{field}"

    def _without_further_tags(self, query: Query, series: str) -> str:
        """Leave out series that have one of the query's absent tags. Here no path matches those."""
        return series

    def _tags_pattern(self, query: Query) -> str:
        """Return a pattern for a series' name, with a group for each tag in `by`.

        It counts back from the field, since a prefix may have any depth.
        """
        joiner = f"[{self.joiner}]"
        tags = joiner.join(_tag_patterns(query, any_value=f"[^{self.joiner}]+"))
        return f"^.*{joiner}{tags}[.]{self.before_field}{query.field}.*"

    def _named_by_tags(self, query: Query, series: str) -> str:
        """Name each series by its values of the tags in `by`, and sum those of the same name."""
        groups = " ".join(f"\\{number}" for number in range(1, len(query.by) + 1))
        series = f"aliasSub({series}, '{self._tags_pattern(query)}', '{groups}')"
        if query.summed:
            series = f"groupByNode({series}, 0, 'sum')"
        for pattern, replacement in _legend_replacements(query).items():
            series = f"aliasSub({series}, '{pattern}', '{replacement}')"
        return series


def _tag_patterns(query: Query, any_value: str) -> list[str]:
    """Return a pattern for each tag of a Graphite path. Those in `by` are captured."""
    return [f"({any_value})" if tag in query.by else any_value for tag in query.path_tags]


def _legend_replacements(query: Query) -> dict[str, str]:
    """Return the substitutions that turn a name such as `bio%2Elab _none` into `bio.lab`."""
    replacements = {}
    if len(query.by) > 3:
        # Any tag of a limit may be empty, the first ones too.
        replacements[f"^({NO_VALUE} )+| {NO_VALUE}(?= |$)"] = ""
    elif len(query.by) > 1:
        replacements[f" {NO_VALUE}$"] = ""
    if query.legend:
        replacements["$"] = f" {query.legend}"
    # Graphite cannot undo the escaping, so only these two, which are common in names, are.
    for character in ".@":
        replacements[escape(character)] = character
    return replacements


class GraphiteFromCollectd(Graphite):
    """The paths of write_graphite: slurm.slurm-alpha~partition~gpu.gauge-cpus_free."""

    title = "Graphite from collectd"
    prefix = f"{HOST}.slurm"

    joiner = JOINER
    before_cluster = "-"
    before_field = "gauge-"
    before_cluster_pattern = "[.][^.-]+-"

    def _without_further_tags(self, query: Query, series: str) -> str:
        if not query.absent_tags:
            return series
        # All tags share one part of the path, where `*` also matches a further tag. A wanted path
        # has a joiner before the measurement, and one before each tag.
        joiners = 1 + len(query.path_tags)
        one_joiner_more = f"({JOINER}.*){{{joiners + 1}}}"
        return f"exclude({series}, '{one_joiner_more}')"


class GraphiteByMeasurement(Graphite):
    """The paths of write_graphite with `Layout "measurement"`: alpha.slurm_partition-gpu.gauge-up.

    What a node reports of itself lies under its own host name, and names no cluster. `separator`
    stands before an instance: a dot with write_graphite's SeparateInstances, and else a hyphen.
    """

    def __init__(self, title: str, separator: str) -> None:
        self.title = title
        self._separator = separator

    def variable_query(self, variable: Variable) -> tuple[str, str]:
        measurement = variable.measurement
        if variable.tag == "cluster":
            # A compute node has health points too, but not for these sections.
            path = self._path("*", measurement, ["{nodes,jobs}"], variable.field)
            # Takes alpha from alpha.slurm_collector-jobs.gauge-up.
            pattern = f"([^.]+)[.][^.]+_{measurement}[-.]"
        else:
            path = self._path(_variable("cluster"), measurement, ["*"], variable.field)
            # Takes gpu from alpha.slurm_partition-gpu.gauge-cpus_configured.
            pattern = f"_{measurement}[-.]([^.]+)[.]gauge"
        return f"expand({path})", f"/{pattern}/"

    def _path(self, cluster: str, measurement: str, tag_values: list[str], field: str) -> str:
        host = cluster
        if _is_reported_by_nodes(measurement):
            host, *tag_values = tag_values
        plugin = measurement
        if tag_values:
            plugin += self._separator + JOINER.join(tag_values)
        return f"${{root}}{host}.${{prefix}}_{plugin}.gauge{self._separator}{field}"

    def _tags_pattern(self, query: Query) -> str:
        tags = _tag_patterns(query, any_value=f"[^.({JOINER}]+")
        host = "[^.]+"
        if _is_reported_by_nodes(query.measurement):
            host, *tags = tags
        plugin = f"[^.]+?_{query.measurement}"
        if tags:
            plugin += "[-.]" + JOINER.join(tags)
        # The host may follow write_graphite's Prefix, or the `(` of a function around the path.
        return f"^(?:.*[.(])?{host}[.]{plugin}[.]gauge[-.]{query.field}.*"


def _is_reported_by_nodes(measurement: str) -> bool:
    """Return whether it is one of `local_jobs`, such as node_use, whose first tag is the node."""
    return measurement.endswith("_use")


STORES: dict[str, Store] = {
    "prometheus": Prometheus(),
    "influxdb": InfluxDB(),
    "graphite": Graphite(),
    "graphite-collectd": GraphiteFromCollectd(),
    "collectd-measurement": GraphiteByMeasurement("collectd, by measurement", "-"),
    "collectd-separate": GraphiteByMeasurement("collectd, SeparateInstances", "."),
}
