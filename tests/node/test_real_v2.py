"""Real jobs under cgroup v2, in a booted system."""

import pytest

from ..lab.booted import run_experiment
from ..lab.roots import BOOTED
from . import expected
from .test_recordings import check_without_the_prolog

pytestmark = pytest.mark.lab


@pytest.mark.parametrize("release", BOOTED)
def test_jobs_of_known_size_read_right(release, tmp_path):
    expected.check(run_experiment(BOOTED[release], tmp_path), 2)
    check_without_the_prolog(tmp_path, release)
