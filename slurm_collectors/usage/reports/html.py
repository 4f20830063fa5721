"""What the pages share: Jinja2, which is an extra, and the way that they show numbers and names."""

from __future__ import annotations

from functools import cache
from importlib.resources import files
from importlib.util import find_spec
from typing import TYPE_CHECKING

from ...errors import ConfigError
from .render import printable

if TYPE_CHECKING:
    import jinja2

BLANK = "\N{EN DASH}"


def check_installed(what: str, *modules: str) -> None:
    """Raise ConfigError if a page cannot be made for want of one of these libraries."""
    missing = [module for module in modules if not find_spec(module)]
    if missing:
        raise ConfigError(
            f"{what} needs {' and '.join(missing)}; pip install 'slurm-collectors[review]'"
        )


@cache
def template_of(package: str) -> jinja2.Template:
    """Return the package's page.html. It escapes all text."""
    import jinja2

    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters.update(
        number=number,
        money=lambda value: number(value, ",.2f"),
        percent=lambda value: number(value, ".1%"),
        name=lambda text: printable(text) or "(none)",
    )
    return environment.from_string(files(package).joinpath("page.html").read_text("utf-8"))


def number(value: float | None, form: str = ",.0f") -> str:
    """Return the number in this form, or a dash if it is not known."""
    if value is None:
        return BLANK
    return format(value, form).replace("-", "\N{MINUS SIGN}")
