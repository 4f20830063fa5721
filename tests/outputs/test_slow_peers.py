"""Clients and servers that keep a connection alive with one byte at a time."""

import contextlib
import socket
import struct
import threading

import pytest

from slurm_collectors.config import Config, from_mapping
from slurm_collectors.outputs import prometheus
from slurm_collectors.outputs.carbon import Carbon
from slurm_collectors.outputs.influxdb import InfluxDB
from slurm_collectors.outputs.monster import Monster
from slurm_collectors.outputs.sink import RetryableWriteError, ServerUnavailableError, batches_of

from ..lab.daemon import free_port, wait_for
from ..service.running import get, served, value
from .feeding import Feeder
from .test_prometheus import certificate

(BATCH,) = batches_of(["a 1 1\n"])
# The start of a request, and of a TLS handshake record of 16,000 bytes.
OPENINGS = {"http": b"GET /metrics HTTP/1.1\r\nX: ", "https": b"\x16\x03\x01\x3e\x80\x01\0\x3e\x7c"}


@contextlib.contextmanager
def trickling(opening):
    """A server that answers with `opening` and then a byte every 20 ms. Gives its port."""
    done = threading.Event()

    def serve():
        with contextlib.suppress(OSError), server.accept()[0] as client:
            client.recv(1 << 16)
            client.sendall(opening)
            for _ in range(1500):
                if done.wait(0.02):
                    return
                client.sendall(b"x")

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=serve, daemon=True).start()
        try:
            yield server.getsockname()[1]
        finally:
            done.set()


def output(**keys):
    return from_mapping({"outputs": [{"timeout": 0.5, **keys}]}).outputs[0]


@pytest.mark.parametrize(
    ("scheme", "opening"),
    [
        ("http", b"HTTP/1.1 204 No Content\r\nX: "),
        ("http", b"HTTP/1.1 400 Bad Request\r\n\r\n"),
        ("https", b"\x16\x03\x03\x3e\x80"),
    ],
    ids=["headers", "body", "handshake"],
)
@pytest.mark.slow
def test_influxdb_gives_up_on_a_trickle(scheme, opening):
    with trickling(opening) as port:
        keys = output(type="influxdb", url=f"{scheme}://127.0.0.1:{port}", database="d")
        with pytest.raises(ServerUnavailableError, match="timed out"):
            InfluxDB(keys, Config()).send(BATCH)


@pytest.mark.slow
def test_carbon_has_one_deadline_for_all_its_messages(monkeypatch):
    def slowly(text):
        for _ in range(1500):
            threading.Event().wait(0.02)
            yield b"x"

    monkeypatch.setattr("slurm_collectors.outputs.carbon._pickles", slowly)
    with trickling(b"") as port, pytest.raises(ServerUnavailableError, match="timed out"):
        Carbon(output(type="carbon", port=port), Config()).send(BATCH)


# PostgreSQL's AuthenticationOk and ReadyForQuery, then the start of a long error.
LOGGED_IN = b"R" + struct.pack("!II", 8, 0) + b"Z" + struct.pack("!I", 5) + b"I"
LONG_ERROR = b"E" + struct.pack("!I", 9000)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("opening", "error"),
    [(LONG_ERROR, ServerUnavailableError), (LOGGED_IN + LONG_ERROR, RetryableWriteError)],
    ids=["login", "statement"],
)
def test_monster_gives_up_on_a_trickle(opening, error):
    with trickling(opening) as port, Feeder(served(free_port())) as feeder:
        dsn = f"host=127.0.0.1 port={port} user=u sslmode=disable gssencmode=disable"
        sink = Monster(output(type="monster", dsn=dsn))
        with pytest.raises(error, match=r"timed out|timeout expired"):
            sink.send(*sink.encode([], feeder.feed(1).snapshot, 1))


@pytest.fixture(params=OPENINGS)
def site(request, tmp_path):
    """Gives ways to scrape it, and to add a client that never finishes its request."""
    scheme, port = request.param, free_port()
    keys, trust = certificate(tmp_path, "site") if scheme == "https" else ({}, False)
    with contextlib.ExitStack() as stack:
        stack.enter_context(Feeder(served(port, **keys))).feed(1)

        def stall(source="127.0.0.1"):
            client = socket.create_connection(("127.0.0.1", port), 60, (source, 0))
            stack.enter_context(client).sendall(OPENINGS[scheme])
            return client

        yield lambda: get(port, scheme=scheme, verify=trust), stall


def is_cut(client):
    try:
        client.sendall(b"x")
    except ConnectionError:
        return True
    return False


@pytest.mark.slow
def test_a_flood_of_slow_clients_displaces_neither_a_scrape_nor_another_host(site, monkeypatch):
    scrape, stall = site
    monkeypatch.setattr(prometheus, "MAX_CONNECTIONS", 8)
    monkeypatch.setattr(prometheus, "CLIENT_TIMEOUT", 600)
    other, flood = stall("127.0.0.2"), [stall() for _ in range(20)]
    assert value(scrape().text, "slurm_cluster_cpus_allocated") == 127
    # Of the 8 places, the scrape and the other host took one each.
    wait_for(lambda: all(map(is_cut, flood[:14])), "the oldest to be cut")
    assert not any(is_cut(client) for client in 2 * [other, *flood[14:]])


@pytest.mark.slow
def test_a_client_that_keeps_sending_is_cut_at_the_deadline(site, monkeypatch):
    monkeypatch.setattr(prometheus, "CLIENT_TIMEOUT", 0.5)
    client = site[1]()
    assert wait_for(lambda: is_cut(client), "the cut", every=0.02)
