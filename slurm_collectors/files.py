"""Files that an administrator supplies: text in any editor's encoding, secrets and certificates."""

from __future__ import annotations

import codecs
from typing import TYPE_CHECKING

from .errors import CollectorError

if TYPE_CHECKING:
    import ssl

MAX_SECRET = 1 << 20


def decode_text(data: bytes, errors: str = "strict") -> str:
    """UTF-8, or UTF-16 where it has a byte order mark, as from Windows."""
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return data.decode("utf-16" if is_wide else "utf-8-sig", errors)


def read_secret(option: str, path: str, failure: type[CollectorError]) -> str:
    try:
        with open(path, "rb") as file:
            return decode_text(file.read(MAX_SECRET)).strip("\r\n")
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", "it is not UTF-8")
        raise failure(f"cannot read {option} {path}: {cause}") from None


def client_tls(option: str, ca_file: str | None, failure: type[CollectorError]) -> ssl.SSLContext:
    import ssl

    try:
        return ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        cause = f"({error.strerror}); it must hold PEM certificates"
        raise failure(f"cannot use {option} {ca_file} {cause}") from None
