"""The stand-ins that `record --anonymize` puts for names."""

from __future__ import annotations

import re
from collections import defaultdict

from ..model.users import canonical_user

# The end of matlab@flexlm.example.org
_LICENSE_SERVER = r"@[^\s,=]+"
# The end of a node's reason, [root@1798177454], which names no server.
_REASON_TIME = r"@[0-9]+\]"
_FIRST_UID = 1000


class StandIns:
    """Gives a name the same stand-in in every answer of one recording."""

    def __init__(self) -> None:
        self._numbers: dict[str, dict[str, int]] = defaultdict(dict)

    def of(self, kind: str, name: str) -> str:
        """Return a stand-in such as `user-3`. An empty name and root stay as they are."""
        if name in ("", "(null)"):
            return name
        if name == "root" and kind in ("user", "account"):
            return name
        if kind == "user":
            name = canonical_user(name)
        return f"{kind}-{self._number(kind, name)}"

    def uid(self, uid: int | str) -> int:
        """Return a stand-in for a uid. Root's stays 0."""
        if int(uid) == 0:
            return 0
        return _FIRST_UID + self._number("uid", str(int(uid)))

    def without_license_servers(self, row: str) -> str:
        """Return the row with a stand-in for the server of each `license@server`."""
        return re.sub(_LICENSE_SERVER, self._server, row)

    def _server(self, match: re.Match[str]) -> str:
        if re.fullmatch(_REASON_TIME, match[0]):
            return match[0]
        return "@" + self.of("server", match[0])

    def _number(self, kind: str, name: str) -> int:
        numbers = self._numbers[kind]
        return numbers.setdefault(name, len(numbers) + 1)
