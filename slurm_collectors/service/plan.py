"""What one config asks of the service: its outputs, and the one Collector that feeds them all."""

from __future__ import annotations

import logging
from collections.abc import Mapping

from msgspec.structs import replace

from .. import schemas
from ..collection import Collection, Collector
from ..collection.series import as_points
from ..config import Config
from ..config.keys import DEFAULT_SECTIONS
from ..config.outputs import MonsterOutput, PrometheusOutput
from ..errors import ConfigError
from ..metrics.health import OUTPUT
from ..model.snapshot import Snapshot
from ..outputs.running import schemas_of
from ..points import Fields
from ..sections import SECTIONS
from ..sources.io import LiveIO

log = logging.getLogger(__name__)


def with_outputs(config: Config, once: bool) -> Config:
    """The service serves Prometheus unless told otherwise. A single run has nobody to serve."""
    if not once:
        return replace(config, outputs=config.outputs or (PrometheusOutput(),))
    pushed = tuple(each for each in config.outputs if not isinstance(each, PrometheusOutput))
    if not pushed:
        raise ConfigError(
            "run --once needs a carbon, influxdb or monster entry in outputs;"
            " to print the values, use `slurm-collectors collect`"
        )
    if len(pushed) < len(config.outputs):
        log.warning("run --once leaves out the prometheus output")
    return replace(config, outputs=pushed)


def collector_for(config: Config, io: LiveIO) -> Collector:
    names = dict.fromkeys(name for each in config.outputs for name in schemas_of(each, config))
    needed = [section for name in names for section in schemas.load(name, ()).sections]
    has_monster = any(isinstance(each, MonsterOutput) for each in config.outputs)
    chosen = config.chosen_sections(needed)
    reads = (SECTIONS[name].datasets for name in chosen if name in SECTIONS)
    if has_monster and not any(Snapshot.nodes in datasets for datasets in reads):
        if config.sections and DEFAULT_SECTIONS not in config.sections:
            raise ConfigError("the monster output needs the section nodes; add it to sections")
        needed.append("nodes")
    union = replace(config, schemas=tuple(names) or config.schemas)
    return Collector(union, io, ("job_details",) if has_monster else (), needed)


def add_health(collection: Collection, health: Mapping[str, Fields], collector: Collector) -> None:
    """Adds the outputs' own points to the native ones."""
    node = () if collector.is_chosen_host else (collection.snapshot.host,)
    rows = (((output, *node), fields) for output, fields in health.items())
    cluster, timestamp = collection.snapshot.cluster, collection.timestamp
    points = as_points(OUTPUT, rows, collector.config, cluster, timestamp)
    collection.by_schema.get("native", []).extend(points)
