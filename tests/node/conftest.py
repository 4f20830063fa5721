import importlib.util
import shutil
import subprocess
import types
from pathlib import Path

import pytest

from slurm_collectors.sources import node
from slurm_collectors.sources.node.gpu_drivers import end_probe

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
    yield made
    end_probe()


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    if not (shutil.which("gcc") and importlib.util.find_spec("pynvml")):
        pytest.skip("needs gcc and nvidia-ml-py")
    folder = tmp_path_factory.mktemp("driver")
    argv = ["gcc", "-shared", "-fPIC", f'-DCARDS="{folder}/cards"', "-o", "libnvidia-ml.so.1"]
    subprocess.run([*argv, Path(__file__).with_name("nvml.c")], cwd=folder, check=True)
    return folder


@pytest.fixture
def driver(library, tree, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(library))
    (library / "cards.asked").unlink(missing_ok=True)
    tree.scope()
    tree.write("proc/driver/nvidia")
    return lambda *cards: (library / "cards").write_text("\n".join(cards))
