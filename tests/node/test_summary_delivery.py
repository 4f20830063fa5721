"""How summaries get from a node to the shared folder, and what happens when they cannot."""

import os
import re
import signal
import stat
import time

import pytest

from slurm_collectors.service.systemd import files
from slurm_collectors.sources.node.summaries import courier, outbox

from ..agents.feeding import Feed, stays
from ..lab.daemon import wait_for
from ..support import run_cli, write_config
from .summaries import delivered, lines_in, make_folder
from .tree import SCOPE

# The real courier, on a folder that never answers.
HANGING_COURIER = """
import os, runpy, sys, time
courier = runpy.run_path({path!r})
courier["main"].__globals__["TIME_LIMIT_SECONDS"] = {seconds}
os.stat = lambda path: time.sleep(1000)
courier["main"](*sys.argv[1:])
"""


@pytest.fixture
def folder(tree):
    made = make_folder(tree.folder)
    tree.keys["job_summaries"] = str(made)
    tree.scope()
    yield made
    for pid in outbox._couriers:
        os.kill(pid, signal.SIGKILL)
    await_couriers()


def await_couriers():
    wait_for(lambda: outbox._reap_couriers() or not outbox._couriers, "the couriers")


def run_job(tree, job):
    path = tree.job(job)
    tree.collect().remove(path)
    tree.collect()


def jobs_in(tree, folder):
    summaries = delivered(folder, tree.folder / "state")
    await_couriers()
    return [summary and summary.job for summary in summaries]


def said(tree, caplog):
    """Why the next collection is partial, which is logged only when it changes."""
    tree.collect()
    assert "cpu_used_seconds_total" in tree.row()
    return caplog.messages[-1] if tree.health["partial"] else ""


def age_the_status(tree, seconds):
    then = time.time() - seconds
    os.utime(tree.folder / "state" / outbox.STATUS, (then, then))


def test_a_nodes_jobs_share_one_file_a_day_that_others_cannot_open(tree, folder):
    for job in (1, 2, 3):
        run_job(tree, job)
        assert jobs_in(tree, folder) == list(range(1, job + 1))
    for day in folder.iterdir():
        (file,) = day.iterdir()
        assert re.fullmatch(r"\d{4}-\d\d-\d\d/.+\.[0-9a-f]{8}\.jsonl", f"{day.name}/{file.name}")
        assert [stat.S_IMODE(path.stat().st_mode) for path in (day, file)] == [0o770, 0o660]


def test_a_busy_node_delivers_every_15_intervals(tree, folder):
    tree.keys["interval"] = 1000
    tree.job(99)
    run_job(tree, 1)
    assert jobs_in(tree, folder) == [1]
    age_the_status(tree, 10_000)
    run_job(tree, 2)
    assert not outbox._couriers
    age_the_status(tree, 15_000)
    assert jobs_in(tree.collect(), folder) == [1, 2]


@pytest.mark.parametrize(
    ("fault", "words"), [("missing", "No such file"), ("open", "open to all users")]
)
def test_summaries_wait_until_the_folder_is_right(tree, folder, caplog, fault, words):
    if fault == "missing":
        folder.rmdir()
    else:
        folder.chmod(0o1777)
    for job in (1, 2):
        run_job(tree, job)
        await_couriers()
    assert re.search(f"job summaries wait on the node: .*{words}", said(tree, caplog))
    await_couriers()
    assert not lines_in(folder)
    assert folder.exists() == (fault == "open")
    folder.mkdir(exist_ok=True)
    folder.chmod(0o700)
    assert jobs_in(tree.collect(), folder) == [1, 2]
    assert not said(tree, caplog)


def hang(tree, monkeypatch, seconds):
    script = tree.folder / "hanging.py"
    script.write_text(HANGING_COURIER.format(path=courier.__file__, seconds=seconds))
    monkeypatch.setattr(courier, "__file__", str(script))


def test_a_hung_folder_holds_one_process_and_no_collection(tree, folder, caplog, monkeypatch):
    with monkeypatch.context() as patch:
        hang(tree, patch, seconds=1000)
        for job in (1, 2, 3):
            run_job(tree, job)
        age_the_status(tree, 11)
        assert f"{folder} does not answer" in said(tree, caplog)
        (pid,) = outbox._couriers
    os.kill(pid, signal.SIGKILL)
    await_couriers()
    # A line is written again if the courier takes the file meanwhile. The sync counts it once.
    assert set(jobs_in(tree.collect(), folder)) == {1, 2, 3}


@pytest.mark.slow
def test_a_courier_that_hangs_ends_by_itself(tree, folder, monkeypatch):
    hang(tree, monkeypatch, seconds=1)
    run_job(tree, 1)
    _, status = os.waitpid(outbox._couriers.pop(), 0)
    assert os.waitstatus_to_exitcode(status) == -signal.SIGALRM


def test_what_waits_is_bounded(tree, folder, caplog, monkeypatch):
    monkeypatch.setattr(outbox, "MAX_WAITING_BYTES", 1)
    folder.rmdir()
    for job in (1, 2):
        run_job(tree, job)
        await_couriers()
    assert "new job summaries are dropped" in said(tree, caplog)
    await_couriers()
    make_folder(tree.folder)
    assert jobs_in(tree.collect(), folder) == [1]


def test_a_line_that_was_cut_off_does_not_spoil_the_next(tree, folder):
    file = folder / "file"
    file.write_bytes(b'{"format":1,"clu')
    courier.append_lines(str(file), b"one\n")
    courier.append_lines(str(file), b"two\n")
    assert file.read_bytes() == b'{"format":1,"clu\none\ntwo\n'


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_no_link_is_followed(tree, folder, caplog, link):
    other = tree.folder / "other"
    other.write_text("secret\n")
    tree.collect()
    link(other, tree.folder / "state" / courier.WAITING)
    run_job(tree, 1)
    await_couriers()
    assert re.search("job-summaries.*link", said(tree, caplog))
    assert (other.read_text(), lines_in(folder)) == ("secret\n", [])


def test_nothing_is_taken_from_a_state_folder_that_all_may_write_to(tree, folder, caplog):
    tree.collect()
    (tree.folder / "state").chmod(0o1777)
    (tree.folder / "state" / courier.WAITING).write_text("forged\n")
    assert "any user could forge" in said(tree, caplog)
    assert not outbox._couriers


@pytest.mark.slow
def test_one_shot_commands_deliver(tree, folder):
    config = write_config(tree.folder, **tree.config())
    tree.job(1)
    run_cli("collect", "--config", config)
    tree.remove(f"{SCOPE}/job_1")
    run_cli("collect", "--config", config)
    assert jobs_in(tree, folder) == [1]


@pytest.mark.slow
def test_the_core_stays_when_it_delivers(tree, folder):
    tree.job(1)
    with Feed("--config", write_config(tree.folder, **tree.config())) as feed:
        assert stays(feed.batch())
        tree.remove(f"{SCOPE}/job_1")
        assert stays(feed.batch())
        assert jobs_in(tree, folder) == [1]
        assert stays(feed.batch())


@pytest.mark.parametrize(
    ("config", "instance"), [(None, ""), ("/etc/slurm-collectors/clusters/a.yaml", "@a")]
)
def test_both_services_may_write_to_the_folder(config, instance):
    units = files("/x", config, "/var/lib/slurm-collectors", "/shared/job use")
    for service in ("slurm-collectors", "slurm-collectors-usage"):
        drop_in = units[f"{service}{instance}.service.d/job-summaries.conf"]
        assert 'ReadWritePaths="-/shared/job use"\n' in drop_in
