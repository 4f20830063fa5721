import types

import pytest

from slurm_collectors.sources import node

from .tree import Tree


@pytest.fixture
def tree(tmp_path, monkeypatch):
    made = Tree(tmp_path)

    def sleep(seconds):
        made.clock += seconds

    monkeypatch.setattr(node.host, "uptime", lambda: made.clock)
    monkeypatch.setattr(
        node, "time", types.SimpleNamespace(sleep=sleep, monotonic=node.time.monotonic)
    )
    return made
