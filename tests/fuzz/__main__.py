"""python -m tests.fuzz TARGET [libFuzzer's options], after `pip install atheris`."""

import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["slurm_collectors"]):
    from .targets import TARGETS

if len(sys.argv) < 2 or sys.argv[1] not in TARGETS:
    sys.exit(f"{__doc__}\nTargets: {' '.join(TARGETS)}")
target, seed = TARGETS[sys.argv[1]]
corpus = Path(tempfile.mkdtemp(prefix="fuzz-"))
(corpus / "seed").write_bytes(seed)
defaults = ["-max_total_time=60", "-timeout=10", f"-artifact_prefix={corpus}-"]
atheris.Setup([sys.argv[0], *defaults, *sys.argv[2:], str(corpus)], target)
atheris.Fuzz()
