"""`Layout "measurement"` through each of a real collectd's writers, and two clusters at once."""

import http.server
import json
import re
import threading

import httpx
import pytest

from slurm_collectors.formats import putval
from slurm_collectors.metrics import local_jobs
from slurm_collectors.points import Point
from slurm_collectors.sources.io import DEMO

from ..lab.collectd import Collectd
from ..lab.daemon import free_port
from ..lab.diamond import Diamond, DiamondNext
from ..support import replay, write_config

SECTIONS = "nodes,jobs,fairshare,local_jobs"
WRITERS = """
LoadPlugin csv
<Plugin csv>
  DataDir "{folder}/csv"
</Plugin>
LoadPlugin rrdtool
<Plugin rrdtool>
  DataDir "{folder}/rrd"
  RRARows 2
  RRATimespan 60
</Plugin>
LoadPlugin write_prometheus
<Plugin write_prometheus>
  Host "127.0.0.1"
  Port "{prometheus}"
</Plugin>
<LoadPlugin write_http>
  FlushInterval 1
</LoadPlugin>
<Plugin write_http>
  <Node "test">
    URL "http://127.0.0.1:{http}/"
    Format "JSON"
  </Node>
</Plugin>
<Plugin write_graphite>
  <Node "separate">
    Host "127.0.0.1"
    Port "{carbon}"
    Prefix "separate."
    SeparateInstances true
  </Node>
</Plugin>
"""


def by_measurement(block):
    return block.replace("</Module>", 'Layout "measurement"\n</Module>')


class Posts(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        for each in json.loads(self.rfile.read(int(self.headers["Content-Length"]))):
            name = (each["host"], each["plugin"], each["plugin_instance"], each["type_instance"])
            self.server.values[name] = each["values"][0]
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.mark.lab
def test_each_writer(tmp_path):
    keys = {"include": ["slurm_cluster", "slurm_*gpu_type", "slurm_fairshare", "slurm_node_*use"]}
    keys["local_jobs"] = {"by": ["user"]}
    count = sum(len(point.fields) for point in replay(DEMO, sections=SECTIONS, **keys))
    port, server = free_port(), http.server.HTTPServer(("127.0.0.1", 0), Posts)
    server.values = {}
    threading.Thread(target=server.serve_forever, daemon=True).start()

    def edit(block):
        ports = {"prometheus": port, "http": server.server_port, "carbon": agent.store.port}
        return by_measurement(block) + WRITERS.format(folder=tmp_path, **ports)

    agent = Collectd(write_config(tmp_path, **keys), 5, ["--demo", "--only", SECTIONS], edit=edit)
    with server, agent:

        def files(writer):
            found = (
                path.relative_to(tmp_path / writer) for path in tmp_path.glob(f"{writer}/*/*/*")
            )
            return {re.sub(r"(-[-\d]{10}|\.rrd)$", "", str(path)) for path in found}

        def page():
            text = httpx.get(f"http://127.0.0.1:{port}/metrics", trust_env=False).text
            return dict(line.split()[:2] for line in text.splitlines() if line[:1] not in "#")

        agent.wait_for(lambda: len(server.values) >= count, "write_http")
        agent.wait_for(lambda: len(agent.store.paths()) >= 2 * count, "carbon")
        agent.wait_for(lambda: min(len(files("rrd")), len(files("csv"))) >= count, "the files")
        sizes = map(len, (server.values, files("csv"), files("rrd"), page()))
        assert [*sizes, len(agent.store.paths()) / 2] == [count] * 5
        for host, plugin, instance, field, value in (
            ("lab", "slurm_cluster", "", "cpus_free", 229),
            ("lab", "slurm_partition_gpu_type", "gpu~1g%2E10gb", "free", 5),
            ("lab", "slurm_fairshare", "bio%2Elab~user3~_none", "raw_shares", 1),
            ("collecting-host", "slurm_node_use", "", "gpus_allocated", 2),
            ("collecting-host", "slurm_node_user_use", "user1", "gpus_idle", 1),
        ):
            assert server.values[host, plugin, instance, field] == value
            folder = "-".join(filter(None, (plugin, instance)))
            assert f"{host}/{folder}/gauge-{field}" in files("csv") & files("rrd")
            separate = ".".join(filter(None, ("separate", host, plugin, instance, "gauge", field)))
            for path in (f"{host}.{folder}.gauge-{field}", separate):
                agent.wait_for(lambda: set(agent.store.history(path).values()) == {value}, path)  # noqa: B023
            labels = f'{plugin}="{instance}",type="{field}"' if instance else f'{plugin}="{field}"'
            assert page()[f'collectd_{plugin}_gauge{{{labels},instance="{host}"}}'] == str(value)
        server.shutdown()


def test_several_slurmds_on_one_host_stay_apart():
    declared = local_jobs.node_use.measurement
    points = [
        Point(declared.name, {"cluster": "c", "node": name}, {"jobs": 1}, 0, declared, True)
        for name in ("n1", "n2")
    ]
    assert [row[:3] for row in putval.measurement_series(points, "c")] == [
        ("", "slurm_node_use", "n1"),
        ("", "slurm_node_use", "n2"),
    ]


def test_only_what_a_host_reports_of_itself_goes_under_its_name():
    def hosts(sections):
        points = replay(
            "26.05", sections=sections, schemas=["native", "cluster-util"], cluster="a.b"
        )
        return {row[:3] for row in putval.measurement_series(points, "a.b")}

    assert {
        ("", "slurm_node", ""),
        ("", "slurm_collector", "local_node"),
        ("a%2Eb", "slurm_collector", "nodes"),
        ("a%2Eb", "slurm_node_problem", "c06"),
        ("a%2Eb", "slurm_cpu_util", ""),
    } <= hosts("nodes,local_node")
    assert ("a%2Eb", "slurm_node", "c01") in hosts("node_detail")


@pytest.mark.lab
def test_two_clusters_in_one_collectd_and_one_that_fails(tmp_path):
    first, second = (
        write_config(tmp_path, f"{x}.yaml", cluster=x, include=["slurm_cluster"]) for x in "ab"
    )

    def edit(block):
        return by_measurement(block + block.replace(str(first), str(second)))

    with Collectd(first, 2, ["--demo"], edit=edit) as agent:

        def wait(path, value):
            agent.wait_for(lambda: [*agent.store.history(path).values()][-1:] == [value], path)

        for name in "ab":
            wait(f"{name}.slurm_cluster.gauge-cpus_free", 229)
        second.write_text("nonsense: 1\n")
        wait("b.slurm_collector-nodes.gauge-up", 0)
        wait("a.slurm_collector-nodes.gauge-up", 1)
        assert "severity = FAILURE, host = b," in agent.log()


@pytest.mark.lab
@pytest.mark.parametrize("kind", [Diamond, DiamondNext])
def test_two_clusters_in_one_diamond(tmp_path, kind):
    if reason := kind.why_unusable():
        pytest.skip(reason)
    first, second = (
        write_config(tmp_path, f"{x}.yaml", cluster=x, include=["slurm_cluster"]) for x in "ab"
    )

    class Twice(kind):
        def prepare(self, block):
            argv = super().prepare(block)
            (self.folder / "collectors/SlurmCollector.conf").unlink()
            for name, text in (("a", block), ("b", block.replace(str(first), str(second)))):
                (self.folder / f"collectors/SlurmCollector {name}.conf").write_text(text)
            return argv

    with Twice(first, 2, ["--demo"]) as agent:
        for name in "ab":
            agent.wait_for_value(229, "slurm_cluster", "cpus_free", cluster=name)
