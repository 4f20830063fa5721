"""A pyslurm that is missing, does not fit, blocks or ends its process. A small module plays it."""

from importlib.machinery import EXTENSION_SUFFIXES

import pytest

from slurm_collectors.collection import Collector
from slurm_collectors.config import from_mapping

from ...support import fields, isolated

MODULE = """
import os, time, types
Reservations = types.SimpleNamespace(load=dict)
class licenses:
    def get(self):
        print("stray words")
        {in_call}
        return {{"matlab": {{"total": 10, "in_use": 3, "available": 7}}}}
"""
OTHER_LIBSLURM = """
import ctypes, types
ctypes.CDLL = lambda *_: types.SimpleNamespace(slurm_api_version=lambda: 45 << 16)
"""
EXTENSION = f"pyslurm/api{EXTENSION_SUFFIXES[0]}"


@pytest.fixture
def install(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    (tmp_path / "pyslurm").mkdir()

    def write(files=None, in_call="pass"):
        usual = {
            "pyslurm/__init__.py": MODULE.format(in_call=in_call),
            "pyslurm/version.py": '__version__ = "25.11.2"',
        }
        for name, text in {**usual, **(files or {})}.items():
            (tmp_path / name).write_text(text)

    return write


def collector(folder, **keys):
    sections = ["licenses", "reservations"]
    return Collector(from_mapping(isolated(folder, source="pyslurm", sections=sections, **keys)))


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"sitecustomize.py": "import sys; sys.modules['pyslurm'] = None"}, "is not installed for"),
        ({"pyslurm/__init__.py": "raise ImportError('undefined symbol')"}, "does not fit"),
        ({EXTENSION: "not a library"}, "does not fit this host's libslurm"),
        ({"pyslurm/version.py": "__version__ = '24.5.1'"}, "for Slurm 24.05; 24.11 or later"),
        ({EXTENSION: "", "sitecustomize.py": OTHER_LIBSLURM}, "25.11, but libslurm is 26.05"),
        ({"pyslurm/__init__.py": "import os; os.kill(os.getpid(), 9)"}, "killed by signal 9"),
    ],
)
@pytest.mark.slow
def test_an_unusable_pyslurm_says_what_to_install(tmp_path, install, files, cause):
    install(files)
    error = collector(tmp_path).collect().failures["licenses"]
    assert cause in error
    assert "pip install 'pyslurm==25.11.*'" in error


@pytest.mark.slow
@pytest.mark.parametrize(
    ("in_call", "cause"),
    [
        ("time.sleep(600)", "deadline"),
        ("os.write(2, b'fatal: no slurm.conf'); os._exit(1)", "fatal: no slurm.conf"),
        ("os._exit(0)", "ended its process"),
        ("raise ValueError('Unable to contact slurm controller')", "Unable to contact"),
    ],
)
def test_a_bad_call_costs_one_section_of_one_collection(tmp_path, install, in_call, cause):
    running = collector(tmp_path, timeout=5 if cause == "deadline" else 60)
    install(in_call=in_call)
    failures = running.collect().failures
    assert list(failures) == ["licenses"]
    assert cause in failures["licenses"]
    install()
    assert fields(running.collect().points(), "slurm_license")["used"] == 3
