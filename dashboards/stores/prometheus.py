"""Queries for Prometheus."""

from __future__ import annotations

from grafanalib.core import Target  # type: ignore[import-untyped]

from ..model import INTERVAL, Query, Variable
from .store import Json, legend, reference, times_factor


class Prometheus:
    """PromQL: `max(slurm_partition_cpus_free{cluster="alpha", partition="gpu"})`."""

    title = "Prometheus"
    plugin = "prometheus"
    prefix = "slurm"
    any_value = ".*"

    def target(self, query: Query) -> Json:
        series = self._selector(self._name(query.measurement, query.field), self._matchers(query))
        expression = series
        if query.is_rate:
            # Without the `and`, a rate would go on into an outage for the length of its window.
            expression = f"rate({series}[$__rate_interval]) and {series}"
        # One series, even if the collector moved to another host or two of them are scraped.
        expression = self._aggregate("max", query.by + query.summed, expression)
        if query.summed:
            expression = self._aggregate("sum", query.by, expression)
        target = Target(
            expr=expression + times_factor(query),
            legendFormat=legend(query, ["{{" + tag + "}}" for tag in query.by]),
            interval=INTERVAL,
            intervalFactor=1,
            step=None,
        )
        return {**target.to_json_data(), "query": None, "editorMode": "code", "range": True}

    def target_with_text(self, query: Query, text_field: str) -> Json:
        matchers = self._matchers(query)
        values = self._selector(self._name(query.measurement, query.field), matchers)
        values = self._aggregate("max", query.by, values)
        # Text is in the labels of a series whose value is 1.
        texts = self._selector(self._name(query.measurement, "info"), matchers)
        texts = self._aggregate("max", (*query.by, text_field), texts)
        on_tags = f"on ({', '.join(query.by)})"
        # The `or` keeps a series that has no text.
        expression = f"{texts} * {on_tags} group_left () {values} or {on_tags} {values}"
        return {
            "expr": expression,
            "format": "table",
            "editorMode": "code",
            "instant": True,
            "range": False,
        }

    def variable_query(self, variable: Variable) -> tuple[str, str]:
        matchers = []
        if variable.tag != "cluster":
            matchers.append(f'cluster="{reference("cluster")}"')
        names = [self._name(measurement, field) for measurement, field in variable.fields.items()]
        if len(names) == 1:
            series = self._selector(names[0], matchers)
        else:
            any_name = "|".join(names)
            series = self._selector("", [f'__name__=~"{any_name}"', *matchers])
        return f"label_values({series}, {variable.tag})", ""

    @staticmethod
    def _matchers(query: Query) -> list[str]:
        matchers = [f'{tag}="{reference(tag)}"' for tag in ("cluster", *query.chosen)]
        # Grafana escapes the values of a variable that takes several, as a pattern in a string.
        matchers += [f'{tag}=~"{reference(tag)}"' for tag in query.filtered_tags]
        matchers += [f'{tag}=""' for tag in query.absent_tags]
        return matchers

    @staticmethod
    def _name(measurement: str, field: str) -> str:
        return f"${{prefix}}_{measurement}_{field}"

    @staticmethod
    def _selector(name: str, matchers: list[str]) -> str:
        if not matchers:
            return name
        return name + "{" + ", ".join(matchers) + "}"

    @staticmethod
    def _aggregate(operator: str, by: tuple[str, ...], expression: str) -> str:
        if not by:
            return f"{operator}({expression})"
        return f"{operator} by ({', '.join(by)}) ({expression})"
