"""Queries for Graphite, in each layout of paths that an agent writes."""

from __future__ import annotations

from collections.abc import Collection

from slurm_collectors.formats.escaping import NO_VALUE, escape
from slurm_collectors.formats.putval import HOST, JOINER

from ..model import Query, Variable
from .store import Json, reference


class Graphite:
    """The paths of Diamond and of `run`: slurm.alpha.partition.gpu.cpus_free."""

    title = "Graphite"
    plugin = "graphite"
    prefix = "slurm"
    any_value = "*"

    joiner = "."
    """What stands between the cluster, the measurement and the tags' values."""
    before_cluster = "."
    before_field = ""
    before_cluster_pattern = "[.]"
    """A pattern for what precedes the cluster's name, whatever the prefix."""

    def target(self, query: Query) -> Json:
        tag_values = [_tag_glob(query, tag) for tag in query.path_tags]
        path = self._path(reference("cluster"), query.measurement, tag_values, query.field)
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

    def target_with_text(self, query: Query, text_field: str) -> None:
        return None

    def variable_query(self, variable: Variable) -> tuple[str, str]:
        # One path finds a tag at one depth only. That loses little, as Graphite forgets no name.
        field_of = variable.fields_led_by_tag
        value = f"([^.{JOINER}]+)"
        measurement = f"[{self.joiner}]{_any_pattern(field_of)}[{self.joiner}]"
        if variable.tag == "cluster":
            cluster = "*"
            # Takes alpha from slurm.alpha.collector.jobs.up.
            pattern = f"{self.before_cluster_pattern}{value}{measurement}"
        else:
            cluster = reference("cluster")
            # Takes gpu from slurm.alpha.partition.gpu.cpus_configured.
            pattern = f"{measurement}{value}(?:{JOINER}[^.]+)?[.][^.]+$"
        fields = _any_glob(field_of.values())
        if len(field_of) > 1 and self.joiner == ".":
            # Where a measurement has a second tag, that tag's values stand in the field's place.
            fields = "*"
        path = self._path(cluster, _any_glob(field_of), ["*"], fields)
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


def _tag_glob(query: Query, tag: str) -> str:
    """Return what stands for a tag's value in a Graphite path."""
    if tag in query.chosen:
        return reference(tag)
    if tag in query.filtered_tags:
        return reference(tag, ":glob")
    return "*"


def _any_glob(names: Collection[str]) -> str:
    """Return a part of a Graphite path that matches each of the names: `{one,other}`."""
    if len(names) == 1:
        return next(iter(names))
    return "{" + ",".join(names) + "}"


def _any_pattern(names: Collection[str]) -> str:
    """Return a pattern that matches each of the names, and captures nothing."""
    return f"(?:{'|'.join(names)})"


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
        field_of = variable.fields_led_by_tag
        measurements = _any_glob(field_of)
        fields = _any_glob(field_of.values())
        measurement = _any_pattern(field_of)
        if variable.tag == "cluster":
            # A compute node has health points too, but not for these sections.
            path = self._path("*", measurements, ["{nodes,jobs}"], fields)
            # Takes alpha from alpha.slurm_collector-jobs.gauge-up.
            pattern = f"([^.]+)[.][^.]+_{measurement}[-.]"
        else:
            path = self._path(reference("cluster"), measurements, ["*"], fields)
            # Takes gpu from alpha.slurm_partition-gpu.gauge-cpus_configured.
            pattern = f"_{measurement}[-.]([^.{JOINER}]+)[^.]*[.]gauge"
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
