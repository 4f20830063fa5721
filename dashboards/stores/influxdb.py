"""Queries for InfluxDB."""

from __future__ import annotations

from grafanalib.influxdb import InfluxDBTarget  # type: ignore[import-untyped]

from ..model import Query, Variable
from .store import Json, legend, reference, times_factor


class InfluxDB:
    """InfluxQL: `SELECT mean("cpus_free") FROM "slurm_partition" WHERE ...`."""

    title = "InfluxDB"
    plugin = "influxdb"
    prefix = "slurm"
    any_value = ".*"

    def target(self, query: Query) -> Json:
        steps = self._time_steps(query.by + query.summed)
        source = f"{self._series(query)} AND {steps}"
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
            query=f"SELECT {value}{times_factor(query)} FROM {source}",
            alias=legend(query, [f"$tag_{tag}" for tag in query.by]),
        )
        return dict(target.to_json_data())

    def target_with_text(self, query: Query, text_field: str) -> Json:
        # Beside last(), a bare field is that of the same point. So no text outlives its cause.
        columns = f'"{text_field}", last("{query.field}") AS "Value"'
        tags = ", ".join(f'"{tag}"' for tag in query.by)
        target = InfluxDBTarget(
            query=f"SELECT {columns} FROM {self._series(query)} AND $timeFilter GROUP BY {tags}",
            format="table",
        )
        return dict(target.to_json_data())

    def variable_query(self, variable: Variable) -> tuple[str, str]:
        measurements = ", ".join(f'"${{prefix}}_{name}"' for name in variable.fields)
        query = f'SHOW TAG VALUES FROM {measurements} WITH KEY = "{variable.tag}"'
        if variable.tag != "cluster":
            query += f" WHERE {self._equals_variable('cluster')}"
        pattern = ""
        if variable.excluded:
            # InfluxDB lists a tag's values whichever fields they have.
            pattern = f"/^(?!{variable.excluded}$)(.+)/"
        return query, pattern

    def _series(self, query: Query) -> str:
        """Return what follows FROM: the measurement, and a WHERE clause on its tags."""
        tags = ("cluster", *query.chosen, *query.filtered_tags)
        conditions = [self._equals_variable(tag) for tag in tags]
        conditions += [f"\"{tag}\" = ''" for tag in query.absent_tags]
        return f'"${{prefix}}_{query.measurement}" WHERE {" AND ".join(conditions)}'

    @staticmethod
    def _time_steps(tags: tuple[str, ...]) -> str:
        """Return the end of a WHERE clause: the dashboard's range, in steps and by these tags."""
        groups = ["time($__interval)"] + [f'"{tag}"' for tag in tags]
        return f"$timeFilter GROUP BY {', '.join(groups)} fill(null)"

    @staticmethod
    def _equals_variable(tag: str) -> str:
        # Grafana's releases differ in how they escape a value, unless the format is named.
        return f'"{tag}" =~ /^{reference(tag, ":regex")}$/'
