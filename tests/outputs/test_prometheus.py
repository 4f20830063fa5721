import socket
import ssl
import subprocess

import pytest

from slurm_collectors.errors import CollectorError, ConfigError

from ..lab.daemon import free_port, wait_for
from ..service.running import get, page, served, value
from .feeding import Feeder


@pytest.mark.slow
def test_values_are_served_only_while_they_are_fresh():
    port = free_port()
    with Feeder(served(port)) as feeder:
        assert get(port).status_code == 503
        feeder.feed(1)
        assert value(page(port), "slurm_cluster_cpus_allocated") == 127
        feeder.configure(served(port, stale_after="50ms"))
        feeder.feed(2)
        wait_for(lambda: get(port).status_code == 503, "the values to go stale")
        assert "slurm_" not in get(port).text
    assert get(port) is None


def test_paths_and_encodings():
    port = free_port()
    with Feeder(served(port)) as feeder:
        feeder.feed(1)
        text = page(port)
        for accepted, encoding in (("gzip", "gzip"), ("identity", None), ("gzip;q=0", None)):
            answer = get(port, "/?x=1", headers={"Accept-Encoding": accepted})
            assert (answer.headers.get("Content-Encoding"), answer.text) == (encoding, text)
        assert answer.headers["Content-Type"] == "text/plain; version=0.0.4; charset=utf-8"
        assert get(port, "/favicon.ico").status_code == 404


def certificate(folder, name):
    request = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
    subject = ["-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1", "-nodes"]
    keys = {"cert_file": folder / f"{name}.pem", "key_file": folder / f"{name}.key"}
    files = ["-out", keys["cert_file"], "-keyout", keys["key_file"]]
    subprocess.run([*request, *subject, *files], check=True, capture_output=True)
    return keys, ssl.create_default_context(cafile=keys["cert_file"])


def test_tls_with_a_silent_client_and_a_renewed_certificate(tmp_path):
    port = free_port()
    (old, trusts_old), (new, trusts_new) = (certificate(tmp_path, name) for name in ("old", "new"))
    with Feeder(served(port, **old)) as feeder, socket.create_connection(("127.0.0.1", port)):
        feeder.feed(1)
        text = page(port, scheme="https", verify=trusts_old)
        with pytest.raises(ConfigError, match=r"outputs\[1\]: cannot use cert_file"):
            feeder.configure(served(port, cert_file=new["cert_file"], key_file=old["key_file"]))
        feeder.configure(served(port, **new))
        assert get(port, scheme="https", verify=trusts_old) is None
        assert get(port, scheme="https", verify=trusts_new).text == text


@pytest.mark.slow
def test_a_move_to_a_port_in_use_leaves_the_old_one_serving():
    port = free_port()
    with Feeder(served(port)) as feeder, socket.create_server(("127.0.0.1", 0)) as taken:
        feeder.feed(1)
        with pytest.raises(CollectorError, match=r"cannot listen on .*already in use"):
            feeder.configure(served(taken.getsockname()[1]))
        assert value(get(port).text, "slurm_cluster_jobs_running") == 8
