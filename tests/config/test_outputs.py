import pytest

from slurm_collectors.config import from_mapping
from slurm_collectors.errors import ConfigError


def output(type, **keys):
    return from_mapping({"outputs": [{"type": type, **keys}]}).outputs[0]


@pytest.mark.parametrize(
    ("type", "keys", "address"),
    [
        ("prometheus", {}, ("127.0.0.1", 9341)),
        ("prometheus", {"listen": 9003}, ("127.0.0.1", 9003)),
        ("prometheus", {"listen": ":9003"}, ("0.0.0.0", 9003)),
        ("prometheus", {"listen": "[::1]:9003"}, ("::1", 9003)),
        ("carbon", {}, ("127.0.0.1", 2004)),
        ("carbon", {"host": "::1", "protocol": "plaintext"}, ("::1", 2003)),
    ],
)
def test_addresses(type, keys, address):
    assert output(type, **keys).address == address


@pytest.mark.parametrize(
    ("type", "keys", "message"),
    [
        ("influx", {}, "did you mean influxdb"),
        ("prometheus", {"listen": "host:99999"}, "listen must look like"),
        ("prometheus", {"key_file": "k"}, "key_file needs cert_file"),
        ("prometheus", {"schemas": []}, "name at least one"),
        ("carbon", {"host": "graphite:2004"}, "the port goes in `port`"),
        ("carbon", {"port": 2003}, "set protocol: plaintext"),
        ("influxdb", {}, "either database"),
        ("influxdb", {"database": "d", "url": "db:8086"}, "url must look like"),
        ("influxdb", {"database": "d", "url": "http://u:hunter2@db"}, "no credentials in it"),
        ("influxdb", {"database": "d", "password": "hunter2"}, "needs username"),
        ("influxdb", {"bucket": "b", "token": "hunter2", "token_file": "f"}, "only one of"),
        ("monster", {}, "dsn: is required"),
    ],
)
def test_mistakes(type, keys, message):
    with pytest.raises(ConfigError, match=rf"outputs\[1\].*{message}") as raised:
        output(type, **keys)
    assert "hunter2" not in str(raised.value)
