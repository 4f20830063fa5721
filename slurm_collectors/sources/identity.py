"""Whom Slurm takes this process for. With SLURM_JWT set it is the token's user, even for root."""

from __future__ import annotations

import base64
import os
import pwd

import msgspec

UNKNOWN_UID = -1


class Claims(msgspec.Struct):
    """A hint alone: it is the controller that checks the signature."""

    exp: float = 0
    sun: str = ""
    username: str = ""

    @property
    def user(self) -> str | None:
        name = self.sun or self.username
        return name if name and name.isprintable() else None


def claims_of(token: str) -> Claims:
    try:
        payload = base64.urlsafe_b64decode(token.split(".")[1] + "==")
        return msgspec.json.decode(payload, type=Claims)
    except (IndexError, ValueError, msgspec.MsgspecError):
        return Claims()


def token_user() -> str | None:
    """The user of the token in $SLURM_JWT, if there is one and it names its user."""
    return claims_of(os.environ.get("SLURM_JWT", "")).user


def slurm_uid() -> int:
    """The uid that Slurm's commands and libslurm act as."""
    if "SLURM_JWT" not in os.environ:
        return os.geteuid()
    try:
        return pwd.getpwnam(token_user() or "").pw_uid
    except KeyError:
        return UNKNOWN_UID
