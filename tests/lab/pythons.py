"""The old Pythons that the two plugin files must run on."""

import glob
import os
import shutil
import subprocess
from pathlib import Path

from .roots import LAB_DIR

ADVICE = "install it with pyenv, or put micromamba on PATH, and run `make lab`"


def find(version):
    """The interpreter of a version such as "2.7", from the lab or from pyenv, or None."""
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    # Unlike pathlib, these two pass over a folder that this user may not open.
    folders = [LAB_DIR / f"python{version}", *glob.glob(f"{pyenv}/versions/{version}.*")]
    for folder in folders:
        if os.access(f"{folder}/bin/python", os.X_OK):
            return Path(folder, "bin/python")
    return None


def install(version):
    if not find(version) and shutil.which("micromamba"):
        create = ["micromamba", "create", "-y", "-q", "-p", LAB_DIR / f"python{version}"]
        subprocess.run([*create, "-c", "conda-forge", f"python={version}", "pip"], check=True)
    if not find(version):
        print(f"No Python {version}, so its tests will be skipped: {ADVICE}", flush=True)
    return find(version)
