"""A recording holds what each view of `show` needs, and its anonymized copy the same figures."""

import re

import pytest

from slurm_collectors.sources.io import DEMO

from ..lab.roots import ALL_RELEASES
from ..show.screens import piped
from ..support import RECORDINGS, run_cli
from .single_jobs import read_queue

pytestmark = pytest.mark.slow

FOLDERS = {**{release: RECORDINGS / release for release in ALL_RELEASES}, "demo": DEMO}
# The users, uids, accounts, nodes, reservation and jobs of tests/lab/reference.py and demo.py.
NAMES = re.compile(
    r"\b(user[1-5]|300[1-5]|science|physics|bio\.lab|arts|c0[1-8]|a[1-3]|h1|course"
    r"|full|multi|typed|strands|mig|array|twoparts|wants4|dep|later|downnode|wrap|train|tune)\b"
    r"|\b[ac]0?\[|a\|b|/tmp|127\.0\.0"
)


def gaps(lines):
    return [line for line in lines if line.startswith("!") or re.search("missing|left out", line)]


@pytest.mark.parametrize("name", FOLDERS)
def test_every_job_has_its_request_and_each_eligible_one_its_factors(name):
    snapshot, lookup = read_queue({}, FOLDERS[name])
    assert len(snapshot.queue) >= 16
    for job in snapshot.queue:
        (request,) = [each for each in lookup.requests(job.id).records if each.id == job.id]
        assert (request.user, request.each) == (job.group.user, job.group.each)
        if job.group.reason in ("Resources", "Priority", "ReqNodeNotAvail"):
            factors = lookup.priorities([job.raw_id]).records
            assert {row.partition for row in factors} == set(job.group.partitions)


@pytest.mark.parametrize("name", FOLDERS)
def test_no_view_lacks_anything(name):
    snapshot, _ = read_queue({}, FOLDERS[name])
    (wants4,) = [job.id for job in snapshot.queue if job.group.reason == "Resources"]
    subjects = {"--job": wants4, "--user": "user4", "--account": "arts", "--partition": "gpu"}
    for option, subject in subjects.items():
        assert gaps(piped("--replay", FOLDERS[name], option, subject)) == []


@pytest.mark.parametrize("name", FOLDERS)
def test_an_anonymized_copy_has_no_name(name, tmp_path):
    assert NAMES.search((FOLDERS[name] / "job_requests.txt").read_text())
    run_cli("record", tmp_path / "out", "--anonymize", "--replay", FOLDERS[name])
    found = {}
    for path in (tmp_path / "out").iterdir():
        # Some of sdiag's types of RPC have the numbers of the lab's uids.
        text = re.sub(r"REQUEST_\w+ +\( *[0-9]+\)", "", path.read_text())
        found[path.name] = NAMES.search(text)
    assert {"job_requests.txt", "priority_factors.txt", "qos_options.txt"} <= found.keys()
    assert {file: match[0] for file, match in found.items() if match} == {}


def figures(lines):
    """The numbers on a screen, without those in names and stand-ins."""
    return re.findall(r"(?<![\w.-])[0-9][0-9,.]*", " ".join(lines))


def test_an_anonymized_copy_gives_the_same_figures(tmp_path):
    run_cli("record", tmp_path / "out", "--anonymize", "--demo")
    _, lookup = read_queue({}, tmp_path / "out")
    (blocked,) = lookup.requests("18").records
    for option, name, stand_in in (
        ("--job", "11", "11"),
        ("--job", "18", "18"),
        ("--user", "user1", blocked.user),
        ("--account", "physics", blocked.account),
    ):
        anonymous = piped("--replay", tmp_path / "out", option, stand_in)
        assert gaps(anonymous) == []
        assert figures(anonymous) == figures(piped("--demo", option, name))


@pytest.mark.parametrize("name", ["format-1", "format-2"])
def test_a_released_recording_shows_what_it_has_and_names_the_rest(name):
    replay = ("--replay", RECORDINGS / name)
    partition = piped(*replay, "--partition", "gpu")
    assert partition[0] == "Partition gpu on lab: 4 jobs running, 2 pending (1 eligible)"
    assert "no ids of jobs" in partition[1]
    for option, subject in (("--user", "user4"), ("--account", "arts")):
        screen = " ".join(piped(*replay, option, subject))
        assert "GrpTRES" in screen
        assert "has no qos_options.txt" in screen
    assert "no ids of jobs" in run_cli("show", *replay, "--job", "11", status=1).stderr
