"""Files that an administrator supplies: text in any editor's encoding, secrets and certificates."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING

from .errors import CollectorError

if TYPE_CHECKING:
    import ssl

MAX_SECRET = 1 << 20


def decode_text(data: bytes, errors: str = "strict") -> str:
    """Return a file's text, from UTF-8 or from the UTF-16 that Windows programs write."""
    return data.decode(json.detect_encoding(data), errors)


def read_secret(option: str, path: str, failure: type[CollectorError]) -> str:
    """Return the secret in the file that the config key `option` names, without its line end."""
    try:
        with open(path, "rb") as file:
            return decode_text(file.read(MAX_SECRET)).strip("\r\n")
    except OSError as error:
        raise failure(f"cannot read {option} {path}: {error.strerror}") from None
    except UnicodeError:
        raise failure(f"cannot read {option} {path}: it is not UTF-8") from None


def client_tls(option: str, ca_file: str | None, failure: type[CollectorError]) -> ssl.SSLContext:
    """Return TLS settings that trust `ca_file`, or without one the system's certificates."""
    import ssl

    try:
        return ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        cause = f"({error.strerror}); it must hold PEM certificates"
        raise failure(f"cannot use {option} {ca_file} {cause}") from None
