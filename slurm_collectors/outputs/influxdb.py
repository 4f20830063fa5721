"""InfluxDB's write APIs, 1.x and 2.x."""

from __future__ import annotations

import base64
import re
from collections.abc import Sequence

import httpx

from .. import __version__
from ..config import Config
from ..config.outputs import InfluxOutput
from ..errors import ConfigError
from ..files import client_tls, read_secret
from ..formats import influx
from ..model.snapshot import Snapshot
from ..points import Point
from ..watchdog import Watchdog
from .queue import Batch, RefusedError, RejectedError, UnavailableError, batches_of

_ERRORS = {
    **dict.fromkeys((400, 413, 422), RejectedError),
    **dict.fromkeys((408, 429, 502, 503, 504), UnavailableError),
}
_ADVICE = {
    401: "; check the credentials",
    403: "; let this user or token write there",
    404: "; check url, and create the database or bucket",
}


class InfluxDB:
    def __init__(self, output: InfluxOutput, config: Config) -> None:
        self._output, self._config = output, config
        if output.database:
            path, query = "write", {"db": output.database, "rp": output.retention_policy}
        else:
            path, query = "api/v2/write", {"bucket": output.bucket, "org": output.org}
        self._url = f"{output.url.rstrip('/')}/{path}"
        self._query = {key: value for key, value in query.items() if value}
        is_verified = output.verify_tls and output.url.lower().startswith("https")
        self._tls = is_verified and client_tls("ca_file", output.ca_file, ConfigError)
        self._credentials()

    def encode(self, points: Sequence[Point], snapshot: Snapshot, timestamp: int) -> list[Batch]:
        return list(batches_of(influx.lines(points, self._config)))

    def send(self, batch: Batch) -> None:
        status, words = self._post(batch.payload)
        if 200 <= status < 300:
            return
        message = f"{self._url} answered {status} ({words[:300]}){_ADVICE.get(status, '')}"
        # InfluxDB stores the lines that it can, and counts the others.
        partial = re.search(r"partial write.* dropped=([0-9]{1,9})", words)
        if partial:
            raise RejectedError(message, int(partial[1]))
        raise _ERRORS.get(status, RefusedError)(message)

    def _post(self, payload: bytes) -> tuple[int, str]:
        headers = {
            "Content-Type": "text/plain; charset=utf-8",
            "Content-Encoding": "gzip",
            "Accept-Encoding": "identity",
            "User-Agent": f"slurm-collectors/{__version__}",
        }
        secrets, authorization = self._credentials()
        if authorization:
            headers["Authorization"] = authorization
        timeout = self._output.timeout
        client = httpx.Client(timeout=timeout, verify=self._tls, trust_env=False)
        try:
            with client, Watchdog(timeout) as watchdog:
                request = client.build_request(
                    "POST",
                    self._url,
                    params=self._query,
                    content=payload,
                    headers=headers,
                    extensions={"trace": watchdog.trace},
                )
                answer = client.send(request, stream=True)
                body = b"" if answer.is_success else next(answer.iter_raw(4096), b"")
        except (httpx.HTTPError, UnicodeError, TimeoutError) as error:
            is_untrusted = "CERTIFICATE_VERIFY_FAILED" in str(error)
            advice = "set ca_file" if is_untrusted else "check that InfluxDB listens there"
            raise UnavailableError(f"cannot send to {self._url} ({error}); {advice}") from None
        words = body.decode(errors="replace")
        # A proxy's error page may quote the request.
        for secret in filter(None, secrets):
            words = words.replace(secret, "<secret>")
        return answer.status_code, " ".join(words.split())

    def _credentials(self) -> tuple[list[str], str]:
        """The secret in each of its forms, and the header. A file is read anew each time."""
        output = self._output
        given, path = output.password or output.token, output.password_file or output.token_file
        secret = given.reveal() if given else ""
        if path:
            option = "password_file" if output.password_file else "token_file"
            secret = read_secret(option, path, ConfigError)
        if output.token or output.token_file:
            token = secret.strip()
            if not re.fullmatch("[!-~]+", token):
                raise ConfigError("the token must be one word of ASCII")
            return [token], f"Token {token}"
        if not output.username:
            return [], ""
        encoded = base64.b64encode(f"{output.username}:{secret}".encode()).decode()
        return [encoded, secret], f"Basic {encoded}"
