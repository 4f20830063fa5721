"""The real agents as test parameters, and running several at once."""

import contextlib
from pathlib import Path

import pytest

from ..lab.collectd import Collectd
from ..lab.diamond import Diamond, DiamondNext
from ..lab.telegraf import Telegraf, TelegrafExec

DIAMONDS = (Diamond, DiamondNext)
PLUGINS = (Collectd, *DIAMONDS)
ALL = (*PLUGINS, Telegraf, TelegrafExec)


def marks(kind):
    reason = kind.why_unusable()
    return [
        pytest.mark.lab,
        pytest.mark.skipif(bool(reason), reason=reason or ""),
        *([pytest.mark.unpackaged] if issubclass(kind, Telegraf) else []),
    ]


def each(kinds):
    """Runs a test for each kind of agent, as its argument `kind`."""
    cases = [pytest.param(kind, marks=marks(kind), id=kind.__name__) for kind in kinds]
    return pytest.mark.parametrize("kind", cases)


@contextlib.contextmanager
def side_by_side(kinds, make):
    """Starts make(kind) for each kind that is installed, since agents spend their time waiting."""
    with contextlib.ExitStack() as stack:
        yield {kind: stack.enter_context(make(kind)) for kind in kinds if not kind.why_unusable()}


def up(agent, section, cluster="lab"):
    return agent.history("slurm_collector", "up", cluster=cluster, section=section)


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False
