import contextlib
import os

import pytest

from .lab.mariadb import MariaDB
from .lab.reference import reference_cluster
from .lab.roots import ALL_RELEASES, RELEASES, why_unusable

# These start first, so that no worker is left running one of them alone at the end.
LONGEST = ("test_real_v2.py", "test_packages.py", "test_matrix.py", "test_real_daemons.py")

pytest.register_assert_rewrite("tests.support")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A test that uses the lab's database is a lab test, whether marked or not."""
    reason = why_unusable()
    items.sort(key=lambda item: not any(name in item.nodeid for name in LONGEST))
    for item in items:
        if "database" in item.fixturenames:
            item.add_marker(pytest.mark.lab)
        if reason and item.get_closest_marker("lab"):
            item.add_marker(pytest.mark.skip(reason=reason))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and os.environ.get("CI") and not item.get_closest_marker("unpackaged"):
        report.outcome, report.longrepr = "failed", f"may not skip in CI: {report.longrepr}"
    return report


@pytest.fixture(autouse=True)
def _away_from_this_machines_slurm(tmp_path, monkeypatch):
    from .support import write_config

    monkeypatch.setenv("SLURM_COLLECTORS_CONFIG", str(write_config(tmp_path, "default.yaml")))
    monkeypatch.setenv("SLURM_CONF", str(tmp_path / "no-slurm.conf"))
    monkeypatch.delenv("SLURM_JWT", raising=False)


@pytest.fixture(scope="session")
def database():
    with MariaDB() as server:
        yield server


@pytest.fixture(params=RELEASES)
def release(request):
    return request.param


@pytest.fixture(params=ALL_RELEASES)
def any_release(request):
    """Also 20.11, for a test that needs no slurmrestd, token or shard."""
    return request.param


@pytest.fixture(scope="session")
def references(database):
    """Gives a release's reference cluster, started on first use. Tests leave it as they find it."""
    with contextlib.ExitStack() as stack:
        started = {}

        def cluster_of(release):
            if release not in started:
                cluster = reference_cluster(ALL_RELEASES[release], database)
                started[release] = stack.enter_context(cluster)
            return started[release]

        yield cluster_of


@pytest.fixture
def reference(references, release):
    """The reference cluster on each release in turn."""
    return references(release)
