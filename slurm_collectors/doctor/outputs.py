"""Tries the connection of each output of `run`, and writes nothing to any."""

from __future__ import annotations

import errno
import socket
from collections.abc import Iterator

import httpx
from msgspec.structs import replace

from ..config import Config
from ..config.outputs import CarbonOutput, InfluxOutput, OutputConfig, PrometheusOutput
from ..errors import CollectorError
from ..findings import Finding, error, ok, warning
from ..outputs.carbon import Carbon
from ..outputs.influxdb import InfluxDB, UnconfirmedError
from ..outputs.prometheus import SERVER_NAME, tls_of
from ..watchdog import Watchdog

# An output's own timeout is meant for a whole batch, and may be an hour.
LONGEST_WAIT = 10


def checks(config: Config) -> Iterator[Finding]:
    addresses = set()
    for number, output in enumerate(config.outputs, 1):
        topic = f"outputs[{number}] {output.type}"
        if isinstance(output, PrometheusOutput):
            if output.address in addresses:
                yield error(topic, "another output has the same listen", "give each its own port")
                continue
            addresses.add(output.address)
        try:
            yield ok(topic, _try(output, config))
        except UnconfirmedError as doubt:
            yield warning(topic, str(doubt))
        except CollectorError as failure:
            yield error(topic, str(failure))


def _try(output: OutputConfig, config: Config) -> str:
    """Return what was found to work. A CollectorError says what does not, and what to try."""
    if isinstance(output, PrometheusOutput):
        return _try_listening(output)
    output = replace(output, timeout=min(output.timeout, LONGEST_WAIT))
    if isinstance(output, CarbonOutput):
        return Carbon(output, config).check()
    if isinstance(output, InfluxOutput):
        return InfluxDB(output, config).check()
    from ..outputs.monster import Monster

    return Monster(output).check()


def _try_listening(output: PrometheusOutput) -> str:
    """Bind the address but do not listen, so a service that starts meanwhile is not hindered."""
    tls_of(output)
    host, _port = output.address
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        with socket.socket(family) as trial:
            trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            trial.bind(output.address)
    except (OSError, UnicodeError) as failure:
        is_taken = getattr(failure, "errno", None) == errno.EADDRINUSE
        if is_taken and _is_our_service(output):
            return f"a running slurm-collectors serves {output.listen}"
        cause = getattr(failure, "strerror", None) or failure
        if is_taken:
            fix = "stop what is there, or change listen"
        else:
            fix = "set listen to an address of this host, and a port above 1023"
        raise CollectorError(f"cannot listen on {output.listen} ({cause}); {fix}") from None
    return f"{output.listen} is free to listen on"


def _is_our_service(output: PrometheusOutput) -> bool:
    """Return whether what listens at this address is a running slurm-collectors."""
    host, port = output.address
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    url = httpx.URL(scheme="https" if output.cert_file else "http", host=host, port=port)
    # The certificate is for the name that Prometheus uses, and nothing is sent or believed here.
    client = httpx.Client(timeout=LONGEST_WAIT, verify=False, trust_env=False)
    try:
        with client, Watchdog(LONGEST_WAIT) as watchdog:
            answer = client.head(url, extensions={"trace": watchdog.trace})
    except (httpx.HTTPError, TimeoutError):
        return False
    return bool(answer.headers.get("Server") == SERVER_NAME)
