"""What one config asks of the service: its outputs, and the one Collector that feeds them all."""

from __future__ import annotations

import logging
from collections.abc import Mapping

from msgspec.structs import replace

from .. import schemas
from ..collection import Collection, Collector
from ..config import Config
from ..config.outputs import MonsterOutput, PrometheusOutput
from ..errors import ConfigError
from ..metrics.outputs import OUTPUT
from ..outputs.running import schemas_of
from ..points import Fields, Point
from ..series.selection import Selection
from ..sources.answers import Answers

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


def collector_for(config: Config, answers: Answers) -> Collector:
    names = dict.fromkeys(name for each in config.outputs for name in schemas_of(each, config))
    needed = [section for name in names for section in schemas.load(name).sections]
    sections = tuple(config.sections or needed)
    has_monster = any(isinstance(each, MonsterOutput) for each in config.outputs)
    if has_monster and not {"nodes", "node_detail"} & set(sections):
        if config.sections:
            raise ConfigError("the monster output needs the section nodes; add it to sections")
        sections = (*sections, "nodes")
    union = replace(config, schemas=tuple(names) or config.schemas, sections=sections)
    return Collector(union, answers, ("job_details",) if has_monster else ())


def add_health(collection: Collection, health: Mapping[str, Fields], collector: Collector) -> None:
    """Adds the outputs' own points to the native ones. Like all health, `include` keeps them."""
    config, snapshot = collector.config, collection.snapshot
    chosen = Selection(replace(config, include=())).fields_of(OUTPUT)
    if not chosen or "native" not in collection.by_schema:
        return
    name = config.prefix + OUTPUT.name.removeprefix("slurm")
    node = {} if collector.is_chosen_host else {"node": snapshot.host}
    for output, fields in health.items():
        tags = {"cluster": snapshot.cluster, "output": output, **node}
        kept = {key: value for key, value in fields.items() if key in chosen}
        if kept:
            point = Point(name, tags, kept, collection.timestamp, OUTPUT)
            collection.by_schema["native"].append(point)
