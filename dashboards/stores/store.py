"""What every kind of store must answer, and the pieces that their queries share."""

from __future__ import annotations

from typing import Any, Protocol

from ..model import VARIABLES, Query, Variable

Json = dict[str, Any]


class Store(Protocol):
    """A kind of database behind Grafana, with the names that one agent gives our series there."""

    title: str
    plugin: str
    """The type of Grafana's data source."""
    prefix: str
    """What `$prefix` is with the sample configs."""
    any_value: str
    """What a variable's All stands for. A list of every user would make too long a query."""

    def target(self, query: Query) -> Json:
        """Return a query as an entry of a panel's `targets`."""

    def target_with_text(self, query: Query, text_field: str) -> Json | None:
        """Return a target whose answer is a table, or None if the store keeps no text.

        Its columns are Time, the tags in `by`, the text field, and Value, which is the newest.
        """

    def variable_query(self, variable: Variable) -> tuple[str, str]:
        """Return a query for a variable's values, and a pattern that takes one from each answer."""


def reference(tag: str, format_suffix: str = "") -> str:
    """Return the reference to the Grafana variable that chooses a tag's value: `${cluster}`."""
    return "${" + VARIABLES[tag] + format_suffix + "}"


def times_factor(query: Query) -> str:
    if query.factor == 1:
        return ""
    return f" * {query.factor}"


def legend(query: Query, tag_placeholders: list[str]) -> str:
    return " ".join([*tag_placeholders, query.legend]).strip()
