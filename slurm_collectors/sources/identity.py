"""The user whom Slurm takes this process for. With SLURM_JWT it is the token's, even for root."""

from __future__ import annotations

import base64
import os
import pwd

import msgspec

UNKNOWN_UID = -1


class Claims(msgspec.Struct):
    """What a JSON Web Token says of itself. Only a hint: it is Slurm that checks the signature."""

    exp: float = 0
    """When it expires, in seconds since the epoch."""
    sun: str = ""
    """The Slurm user name, as `scontrol token` writes it."""
    username: str = ""
    """The other claim that Slurm accepts for the user's name."""

    @property
    def user(self) -> str | None:
        """The token's user, or None if it has no name that is safe to print."""
        name = self.sun or self.username
        if name and name.isprintable():
            return name
        return None


# A token is HEADER.PAYLOAD.SIGNATURE, and its payload is this in base64 with no padding:
# {"exp":1798179254,"iat":1798177454,"sun":"slurm"}
def claims_of(token: str) -> Claims:
    """Return a token's claims, which are empty if it cannot be read."""
    try:
        payload = base64.urlsafe_b64decode(token.split(".")[1] + "==")
        return msgspec.json.decode(payload, type=Claims)
    except (IndexError, ValueError, msgspec.MsgspecError):
        return Claims()


def token_user() -> str | None:
    """Return the user of the token in $SLURM_JWT, if there is one and it names its user."""
    return claims_of(os.environ.get("SLURM_JWT", "")).user


def slurm_uid() -> int:
    """Return the uid that Slurm's commands and libslurm act as, or UNKNOWN_UID."""
    if "SLURM_JWT" not in os.environ:
        return os.geteuid()
    try:
        return pwd.getpwnam(token_user() or "").pw_uid
    except KeyError:
        return UNKNOWN_UID
