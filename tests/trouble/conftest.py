import contextlib
import itertools

import pytest

from slurm_collectors import collect

from ..lab.roots import BULLSEYE
from ..sources.pyslurm.builds import pyslurm_keys, python_of, root_of
from ..support import isolated


@pytest.fixture
def read(tmp_path):
    """Collects from a cluster through one source, with a state file of its own each time."""
    numbers = itertools.count()

    def points(cluster, source="cli", **keys):
        folder = tmp_path / str(next(numbers))
        folder.mkdir()
        with contextlib.ExitStack() as stack:
            own = cluster.config
            if source == "rest":
                (tmp_path / "token").write_text(cluster.root_token)
                rest = {"url": cluster.rest_url(), "token_file": str(tmp_path / "token")}
                own = {"source": "rest", "rest": rest, "cluster": cluster.name}
            elif source == "pyslurm":
                stack.enter_context(python_of(cluster.root, folder))
                own = {**pyslurm_keys(cluster, folder), **own}
            return collect(isolated(tmp_path, **{"state_dir": folder, **own, **keys}))

    return points


@pytest.fixture
def pyslurm_root():
    return root_of("24.11") or pytest.skip("SLURM_PYSLURM_ROOTS names no pyslurm 24.11")


def sources_of(cluster):
    if cluster.root == BULLSEYE:
        return ["cli"]
    cluster.root_token = cluster.token()
    cluster.rest_url()
    return ["cli", "rest"]
