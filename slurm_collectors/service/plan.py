"""What one config asks of the service: its outputs, and the one Collector that feeds them all."""

from __future__ import annotations

import logging
from collections.abc import Mapping

from msgspec.structs import replace

from ..collection import Collection, Collector
from ..collection.selection import sections_for_outputs, sections_of_schemas
from ..collection.series import as_points
from ..config import Config
from ..config.outputs import PrometheusOutput
from ..errors import ConfigError
from ..metrics.health import OUTPUT
from ..outputs.running import schemas_of
from ..points import Fields
from ..sources.io import LiveIO

log = logging.getLogger(__name__)


def with_outputs(config: Config, once: bool) -> Config:
    """Return the config with the outputs that this run feeds.

    The service serves Prometheus unless told otherwise. A single run has nobody to serve.
    """
    if not once:
        return replace(config, outputs=config.outputs or (PrometheusOutput(),))
    pushed = tuple(output for output in config.outputs if not isinstance(output, PrometheusOutput))
    if not pushed:
        raise ConfigError(
            "run --once needs a carbon, influxdb or monster entry in outputs;"
            " to print the values, use `slurm-collectors collect`"
        )
    if len(pushed) < len(config.outputs):
        log.warning("run --once leaves out the prometheus output")
    return replace(config, outputs=pushed)


def collector_for(config: Config, io: LiveIO) -> Collector:
    """Return a Collector of every schema and section that some output needs."""
    schema_names: list[str] = []
    for output in config.outputs:
        schema_names += [name for name in schemas_of(output, config) if name not in schema_names]
    default_sections = sections_of_schemas(schema_names)
    read_anyway = []
    for section in sections_for_outputs(config, config.chosen_sections(default_sections)):
        if section.metrics:
            default_sections.append(section.name)
        else:
            read_anyway.append(section.name)
    config = replace(config, schemas=tuple(schema_names) or config.schemas)
    return Collector(config, io, read_anyway, default_sections)


def add_health(collection: Collection, health: Mapping[str, Fields], collector: Collector) -> None:
    """Add the outputs' own points to the native ones. `health` is by output."""
    if "native" not in collection.by_schema:
        return
    snapshot = collection.snapshot
    rows = []
    for output, fields in health.items():
        tags = (output,) if collector.is_chosen_host else (output, snapshot.host)
        rows.append((tags, fields))
    points = as_points(OUTPUT, rows, collector.config, snapshot.cluster, collection.timestamp)
    collection.by_schema["native"].extend(points)
