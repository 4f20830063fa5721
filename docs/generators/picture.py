"""show.svg, the README's picture of `show --demo`."""

from __future__ import annotations

import io

from rich.console import Console, Group

from slurm_collectors.cli.show.layout import Layout
from slurm_collectors.collection import Collector
from slurm_collectors.config import Config
from slurm_collectors.sections import defaults
from slurm_collectors.sources.io import DEMO, ReplayIO

_SVG = """<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}">
<style>.{unique_id}-matrix {{ font: {char_height}px/{line_height}px monospace }}
{styles}</style>
<defs><clipPath id="{unique_id}-clip-terminal">
<rect width="{terminal_width}" height="{terminal_height}"/></clipPath>{lines}</defs>
{chrome}
<g transform="translate({terminal_x}, {terminal_y})" class="{unique_id}-matrix">{matrix}</g>
</svg>
"""


def svg() -> str:
    """Return what `make demo` shows, as SVG."""
    collector = Collector(Config(sections=defaults("show")), ReplayIO(DEMO))
    layout = Layout(collector, collector.collect())
    console = Console(file=io.StringIO(), width=80, record=True, highlight=False)
    console.print(Group(*layout.parts()))
    return console.export_svg(title="slurm-collectors show --demo", code_format=_SVG, unique_id="s")
