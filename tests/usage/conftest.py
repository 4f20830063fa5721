import contextlib
import shutil
from pathlib import Path

import pytest

from ..lab import history
from ..lab.roots import ALL_RELEASES
from .site import Site, StandInSite, accounting_cluster
from .stand_in import StandIn


@pytest.fixture(scope="session")
def accounting(database):
    """Gives a release's cluster with no job records, started on first use."""
    with contextlib.ExitStack() as stack:
        started = {}

        def cluster_of(release):
            if release not in started:
                started[release] = stack.enter_context(accounting_cluster(release, database))
            history.forget(started[release])
            return started[release]

        yield cluster_of


@pytest.fixture
def each_site(accounting, any_release, tmp_path):
    return Site(accounting(any_release), tmp_path)


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    return StandInSite(StandIn(monkeypatch), tmp_path)


@pytest.fixture(params=[None, *(pytest.param(x, marks=pytest.mark.lab) for x in ALL_RELEASES)])
def any_site(request, tmp_path):
    """The stand-in, and then each real release, which keeps the stand-in honest."""
    return _site(request, tmp_path)


@pytest.fixture(params=[None, pytest.param("24.11", marks=pytest.mark.lab)])
def either_site(request, tmp_path):
    """The stand-in, and then one real release."""
    return _site(request, tmp_path)


def _site(request, tmp_path):
    if request.param is None:
        return request.getfixturevalue("stand_in")
    return Site(request.getfixturevalue("accounting")(request.param), tmp_path)


@pytest.fixture
def site(accounting, tmp_path):
    return Site(accounting("24.11"), tmp_path)


@pytest.fixture
def ledger(tmp_path):
    """A copy of the ledger that test_reading.py describes, with no cluster."""
    site = Site(None, tmp_path)
    site.usage = {}
    site.file.parent.mkdir()
    shutil.copy(Path(__file__).parent / "format-1.db", site.file)
    return site
