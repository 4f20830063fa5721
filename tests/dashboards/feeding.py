"""Puts collections into real stores, and gives a Viewer of each store's dashboard."""

import contextlib
import socket
import time

import httpx
from msgspec.structs import replace

from slurm_collectors.config import from_mapping
from slurm_collectors.config.outputs import PrometheusOutput
from slurm_collectors.formats import graphite, influx
from slurm_collectors.outputs.prometheus import Listener
from slurm_collectors.points import Field, Measurement, Point

from ..lab.carbon import Carbon
from ..lab.collectd import CONFIG
from ..lab.daemon import free_port, wait_for
from ..lab.graphite_web import GraphiteWeb
from ..lab.influxdb import InfluxDB
from ..lab.prometheus import Prometheus
from .collectd_socket import collectd
from .grafana import MINUTE, NAMES, GraphiteViewer, InfluxViewer, PrometheusViewer

DEFAULTS = from_mapping({})
MOMENT = Measurement("moment", "", (), {"value": Field("value", int, "", "Which collection.")})
WRITE_GRAPHITE = CONFIG[CONFIG.index("<LoadPlugin write_graphite>") :]


def _a_minute_apart(collections):
    """Their new times, which are past, and all their points."""
    start = (int(time.time()) // MINUTE - len(collections)) * MINUTE
    times = [start + n * MINUTE for n in range(len(collections))]
    return times, [replace(p, timestamp=t) for t, points in zip(times, collections) for p in points]


@contextlib.contextmanager
def graphite_viewers(collections):
    """All layouts share one carbon, as at a site that changes its host."""
    times, points = _a_minute_apart(collections)
    lines = list(graphite.lines(points, DEFAULTS))
    with Carbon("60s:1h") as carbon, GraphiteWeb(carbon) as web:
        with socket.create_connection(("127.0.0.1", carbon.port)) as connection:
            connection.sendall("".join(lines).encode())
        plain = WRITE_GRAPHITE.format(port=carbon.port)
        apart = plain.replace("</Node>", 'SeparateInstances true\nPrefix "separate."\n</Node>')
        with collectd(plain) as daemon, collectd(apart) as separate:
            daemon.put(points)
            daemon.put_by_measurement(points)
            separate.put_by_measurement(points)

            def stored():
                return sum(len(carbon.history(path)) for path in carbon.paths())

            wait_for(lambda: stored() == 4 * len(lines), "carbon to store each value", 180, 1)
        yield {name: GraphiteViewer(name, web, times) for name in NAMES[2:]}


@contextlib.contextmanager
def influxdb_viewers(collections):
    times, points = _a_minute_apart(collections)
    with InfluxDB() as server:
        url, body = f"{server.url}/write?db={server.database}", influx.lines(points, DEFAULTS)
        httpx.post(url, content="".join(body), trust_env=False, timeout=60).raise_for_status()
        yield {"influxdb": InfluxViewer("influxdb", server, times)}


@contextlib.contextmanager
def prometheus_viewers(collections):
    """Prometheus marks an ended series only when it scrapes, so it gets them in real time."""
    port, times = free_port(), []
    exporter = Listener(PrometheusOutput(listen=f"127.0.0.1:{port}"), None)
    exporter.open()
    with contextlib.closing(exporter), Prometheus(port) as server:
        for n, points in enumerate(collections):
            exporter.publish([*points, Point("moment", {}, {"value": n}, 0, MOMENT)], DEFAULTS)
            times.append(server.wait_for(f"timestamp(moment) and moment == {n}")[0][1])
        yield {"prometheus": PrometheusViewer("prometheus", server, times)}
