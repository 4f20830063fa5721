"""How each store is asked for a query's series, and for a variable's values."""

from __future__ import annotations

from .graphite import Graphite, GraphiteByMeasurement, GraphiteFromCollectd
from .influxdb import InfluxDB
from .prometheus import Prometheus
from .store import Store

STORES: dict[str, Store] = {
    "prometheus": Prometheus(),
    "influxdb": InfluxDB(),
    "graphite": Graphite(),
    "graphite-collectd": GraphiteFromCollectd(),
    "collectd-measurement": GraphiteByMeasurement("collectd, by measurement", "-"),
    "collectd-separate": GraphiteByMeasurement("collectd, SeparateInstances", "."),
}
