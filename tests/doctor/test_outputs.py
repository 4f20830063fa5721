"""`doctor` tries each output against its real server, and writes nothing."""

import socket

import pytest

from slurm_collectors.config.outputs import PrometheusOutput
from slurm_collectors.outputs.prometheus import Listener

from ..lab.carbon import Carbon
from ..lab.daemon import free_port
from ..lab.influxdb import InfluxDB
from ..lab.postgres import Postgres
from .reports import doctor

WRONG = "a-wrong-secret"


def findings_of(folder, *outputs, status):
    """The finding of each output, in their order, without the topic."""
    findings = doctor(folder, "--demo", status=status, outputs=list(outputs))
    assert WRONG not in " ".join(findings)
    assert "unguessable" not in " ".join(findings)
    ordered = []
    for number, output in enumerate(outputs, 1):
        topic = f" outputs[{number}] {output['type']}:"
        (text,) = [text for text in findings if topic in text]
        ordered.append(text.replace(topic, ":"))
    return ordered


def test_servers_that_are_not_there(tmp_path):
    port = free_port()
    findings = findings_of(
        tmp_path,
        {"type": "carbon", "port": port},
        {"type": "influxdb", "url": f"http://127.0.0.1:{port}", "bucket": "b", "token": WRONG},
        {"type": "monster", "dsn": f"host=127.0.0.1 port={port} password={WRONG}"},
        status=1,
    )
    for text in findings:
        assert text.startswith("error: ")
        assert "refused" in text


def test_the_address_to_listen_on(tmp_path):
    free, ours = (f"127.0.0.1:{free_port()}" for _ in range(2))
    service = Listener(PrometheusOutput(listen=ours), None)
    service.open()
    try:
        with socket.create_server(("127.0.0.1", 0)) as other:
            taken = f"127.0.0.1:{other.getsockname()[1]}"
            outputs = [{"listen": each} for each in (free, ours, taken, free)]
            outputs.append({"listen": str(free_port()), "cert_file": str(tmp_path / "none.pem")})
            found = findings_of(tmp_path, *({"type": "prometheus", **o} for o in outputs), status=1)
    finally:
        service.close()
    assert found[0] == f"ok: {free} is free to listen on"
    assert found[1] == f"ok: a running slurm-collectors serves {ours}"
    assert found[2].startswith(f"error: cannot listen on {taken} (Address already in use)")
    assert found[3].startswith("error: another output has the same listen")
    assert found[4].startswith("error: cannot use cert_file")


@pytest.mark.lab
def test_carbon(tmp_path):
    with Carbon() as carbon:
        pickle = {"type": "carbon", "port": carbon.pickle_port}
        plain = {"type": "carbon", "port": carbon.port, "protocol": "plaintext"}
        findings = findings_of(tmp_path, pickle, plain, status=0)
        assert carbon.paths() == []
    assert [text.split()[0] for text in findings] == ["ok:", "ok:"]


@pytest.mark.lab
def test_influxdb(tmp_path):
    with InfluxDB(auth=True, tls=True) as server:
        server.query(f"CREATE USER writer WITH PASSWORD '{server.password}'")
        server.query("GRANT WRITE ON slurm TO writer")
        right = {"type": "influxdb", "url": server.url, "database": "slurm"}
        right |= {"username": "writer", "password": server.password, "ca_file": str(server.ca_file)}
        changes = [
            {},
            {"password": WRONG},
            {"database": "slrum"},
            {"ca_file": None},
            {"url": f"{server.url}/influx"},
            {"password": None, "password_file": str(tmp_path / "none")},
        ]
        findings = findings_of(tmp_path, *({**right, **each} for each in changes), status=1)
        assert server.series("SHOW MEASUREMENTS") == []
        assert "/write" not in server.daemon.output()
    assert findings[0] == f"ok: {server.url} answers, and has the database slurm"
    advice = ["the credentials", "database slrum; create it", "ca_file", "404", "password_file"]
    for text, words in zip(findings[1:], advice):
        assert text.startswith("error: ")
        assert words in text


@pytest.mark.lab
def test_postgresql(tmp_path):
    with Postgres() as server:
        empty, in_use = server.new_database(), server.new_database()
        server.query(empty, f"CREATE USER guest PASSWORD '{server.password}'")
        server.query(
            in_use,
            "CREATE SCHEMA slurm; CREATE TABLE nodes (); CREATE TABLE slurm.jobs ();"
            " GRANT ALL ON SCHEMA slurm TO guest;"
            " GRANT SELECT, INSERT ON nodes, slurm.jobs TO guest",
        )
        dsns = [
            server.dsn(empty),
            server.dsn(empty).replace(server.password, WRONG),
            server.dsn("absent"),
            server.dsn(empty, "guest"),
            server.dsn(in_use, "guest"),
        ]
        findings = findings_of(tmp_path, *({"type": "monster", "dsn": d} for d in dsns), status=1)
        assert server.query(empty, "SELECT * FROM pg_stat_user_tables") == []
    assert findings[0].startswith(f"ok: PostgreSQL accepts postgres in the database {empty}")
    causes = [
        "password authentication failed",
        'database "absent" does not exist',
        "needs CREATE on its default schema, CREATE on the database;",
        "needs UPDATE on slurm.jobs, REFERENCES on nodes;",
    ]
    for text, words in zip(findings[1:], causes):
        assert text.startswith("error: ")
        assert words in text
