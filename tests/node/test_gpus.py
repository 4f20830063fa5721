"""The real nvidia-ml-py on a stand-in driver, and amdgpu's files as the kernel documents them."""

import signal
import subprocess
import sys

import pytest

from slurm_collectors.sources.node import node_use
from slurm_collectors.sources.node.gpu_drivers import PROBE, Cards, probe_name

from ..lab.daemon import wait_for
from ..support import MIB, replay, run_cli, write_config
from .tree import SCOPE

FIELDS = ("gpus_allocated", "gpus_used", "gpus_idle", "gpu_memory_used_bytes", "gpu_watts")


def card(name, percents=(0, 0), pid=0, mode="whole", minor=None):
    """One with a process has 1,000 MiB in use. It draws 50 W, and 2 W for each percent."""
    number = "abcd".index(name) if minor is None else minor
    power = 50_000 + 2000 * percents[1]
    return (
        f"GPU-{name} {number} {mode} {percents[0]} {percents[1]} {1000 * bool(pid)} {power} {pid}"
    )


def start(tree, job, indices=None, names=None):
    """Its one process has the pid 100 + `job`. With no `indices`, it had no Prolog."""
    tree.process(100 + job, f"{tree.job(job)}/step_0/user/task_0", 70000 + job)
    if indices is not None:
        tree.prolog(job, 70000 + job, SLURM_JOB_GPUS=indices, CUDA_VISIBLE_DEVICES=names or indices)


def gpus(row):
    return tuple(row.get(name) for name in FIELDS)


def of(tree, job):
    return gpus(tree.row("job", job=str(job)))


@pytest.mark.parametrize("by_uuid", [True, False])
@pytest.mark.parametrize("hidepid", [False, True])
@pytest.mark.slow
def test_held_against_used_though_slurms_order_is_not_the_drivers(tree, driver, by_uuid, hidepid):
    driver(card("a", minor=3), card("b", (40, 100), 101), card("c", pid=102), card("d", minor=0))
    start(tree, 1, "0,1", "GPU-a,GPU-b" * by_uuid)
    start(tree, 2, "3", "GPU-c" * by_uuid)
    start(tree, 3, "")
    for pid in (101, 102) if hidepid else ():
        tree.remove(f"proc/{pid}")
    before = tree.collect().row()
    assert of(tree.collect(), 1) == (2, 0.7, 1, 1000 * MIB, 50 + 250)
    assert of(tree, 2) == (1, 0, 1, 1000 * MIB, 50)
    assert of(tree, 3) == (0, 0, 0, 0, 0)
    assert gpus(tree.row()) == gpus(tree.row("account")) == (3, 0.7, 2, 2000 * MIB, 350)
    counters = [f"gpu_{kind}_seconds_total" for kind in ("used", "allocated")]
    assert [tree.row()[n] - before[n] for n in counters] == pytest.approx([0.7 * 60, 3 * 60])
    assert tree.health["partial"] == 0


def test_job_1_is_not_job_12(tree, driver):
    driver(card("a", (90, 90), 112), card("b"))
    start(tree, 1, "1")
    start(tree, 12, "0")
    assert (of(tree.collect(), 1)[:3], of(tree, 12)[:3]) == ((1, 0, 1), (1, 0.9, 0))


@pytest.mark.parametrize(("minor", "expected"), [(0, (1, 0.3, 0)), (7, (1, None, None))])
def test_a_card_that_works_between_two_processes_is_never_idle(tree, driver, minor, expected):
    driver(card("a", (60, 0), minor=minor), card("b"))
    start(tree, 1, "0")
    assert of(tree.collect(), 1)[:3] == expected
    assert tree.health["partial"] == (None in expected)


def test_a_card_without_samples_gives_its_present_load(tree, driver):
    driver(card("a", (0, 80), 101, "old"))
    start(tree, 1, "0")
    assert of(tree.collect(), 1)[:3] == (1, 0.8, 0)


def test_a_mig_slice_is_held_and_never_idle(tree, driver):
    driver(card("a", mode="mig"), card("b"))
    start(tree, 1, "0,1", "MIG-x,MIG-y")
    start(tree, 2, "7", "GPU-b")
    assert of(tree.collect(), 1) == (2, None, None, None, None)
    assert gpus(tree.row()) == (3, None, 1, None, None)
    assert "gpu_allocated_seconds_total" not in tree.row("job", job="1")
    assert tree.health["partial"] == 1


@pytest.mark.parametrize("jobs", [1, 2])
def test_shards_are_measured_for_the_node_and_not_split(tree, driver, jobs):
    driver(card("a", (50, 50), 101), card("b"))
    if jobs == 1:
        tree.configure(
            "GresTypes=gpu,shard\nNodeName=n[1-2] Gres=gpu:2,shard:8\nNodeName=n3 Gres=gpu:2"
        )
    for job in range(1, jobs + 1):
        start(tree, job, "0")
    assert of(tree.collect(), jobs) == (None,) * 5
    assert gpus(tree.row()) == (1, 0.5, None, 1000 * MIB, 150)
    assert tree.health["partial"] == 1


def test_shards_on_other_nodes_cost_this_one_nothing(tree, driver):
    driver(card("a"))
    tree.configure(
        "GresTypes=gpu,shard\nNodeName=n[1-2] Gres=gpu:1\nNodeName=n3 Gres=gpu:2,shard:8"
    )
    start(tree, 1, "0")
    assert of(tree.collect(), 1)[:3] == (1, 0, 1)


def test_without_the_prolog_only_processes_tell(tree, driver):
    driver(card("a", (50, 50), 101), card("b", pid=101), card("c"))
    start(tree, 1)
    start(tree, 2)
    assert of(tree.collect(), 1) == (None, 0.5, 1, 2000 * MIB, 200)
    assert of(tree, 2) == (None, 0, None, None, None)
    assert tree.health["partial"] == 1


def test_a_job_on_anothers_card_spoils_both_and_blames_neither(tree, driver):
    driver(card("a", (90, 90), 102), card("b"))
    start(tree, 1, "0", "GPU-a")
    start(tree, 2, "1", "GPU-b")
    assert of(tree.collect(), 1)[:3] == (1, None, None)
    assert of(tree, 2)[:2] == (1, None)


@pytest.mark.parametrize(
    ("mode", "cause"), [("unloaded", "Driver Not Loaded"), ("lost", "card 0"), ("hang", "deadline")]
)
@pytest.mark.slow
def test_a_driver_that_fails_costs_only_the_gpus_use(tree, driver, caplog, mode, cause):
    driver(card("a", mode=mode), card("b"))
    start(tree, 1, "0")
    tree.keys["timeout"] = 2 if mode == "hang" else 30
    assert of(tree.collect(), 1) == (1, None, None, None, None)
    assert (tree.row()["memory_used_bytes"], tree.health["partial"]) == (100 * MIB, 1)
    assert cause in caplog.text


def test_the_driver_is_not_asked_again_while_a_call_hangs(tree, driver, library, caplog):
    driver(card("a", mode="hang"))
    start(tree, 1, "0")
    asked = library / "cards.asked"
    argv = [sys.executable, PROBE, "", probe_name(str(tree.root)), "60", "nvidia"]
    with subprocess.Popen(argv) as stuck:
        try:
            wait_for(asked.exists, "the first call")
            asked.unlink()
            driver(card("a"))
            assert of(tree.collect(), 1)[:3] == (1, None, None)
            assert f"process {stuck.pid} still waits" in caplog.text
            assert not asked.exists()
        finally:
            stuck.send_signal(signal.SIGKILL)
    assert of(tree.collect(), 1)[:3] == (1, 0, 1)


def test_an_idle_gpu_node_reads_0_and_leaves_the_driver_alone(tree, driver, library):
    driver(card("a"))
    assert gpus(tree.collect().row()) == (0,) * 5
    start(tree, 1, "")
    assert gpus(tree.collect().row()) == (0,) * 5
    assert not (library / "cards.asked").exists()


@pytest.mark.slow
def test_record_replay_show_and_doctor(tree, driver):
    driver(card("a", (50, 50), 101), card("b"))
    start(tree, 1, "0,1")
    tree.configure("PrologFlags=Contain")
    options = "--config", write_config(tree.folder, **tree.config())
    assert "0.50 of 2 1" in " ".join(run_cli("show", *options).stdout.split())
    report = run_cli("doctor", *options).stdout
    assert "2 of 2 cards report their load" in report and "ConstrainDevices=yes" in report
    run_cli("record", tree.folder / "recording", *options)
    tree.remove(SCOPE)
    tree.points = replay(tree.folder / "recording", sections=["local_jobs"])
    assert gpus(tree.row()) == (2, 0.5, 1, 1000 * MIB, 200)


@pytest.mark.slow
def test_amd_cards(tree):
    tree.scope()
    kfd = "sys/class/kfd/kfd"
    for number, percent in enumerate((75, 0, 0)):
        device = f"sys/class/drm/renderD{128 + number}/device"
        tree.write(device, vendor="0x1002", gpu_busy_percent=percent, unique_id=f"c0ffee{number}")
        tree.write(device, mem_info_vram_used=(1 + percent) * MIB, current_compute_partition="SPX")
        sensor = "power1_input" if number else "power1_average"
        tree.write(
            f"{device}/hwmon/hwmon3", power1_cap=560 * 10**6, **{sensor: (90 + percent) * 10**6}
        )
        properties = f"simd_count 440\ndrm_render_minor {128 + number}"
        tree.write(f"{kfd}/topology/nodes/{number + 2}", gpu_id=500 + number, properties=properties)
    tree.write(f"{kfd}/proc/101", vram_500=4096, vram_501=0, vram_502=0)
    start(tree, 1, "1,2")
    tree.job(2)
    tree.prolog(2, SLURM_JOB_GPUS=0, ROCR_VISIBLE_DEVICES="GPU-c0ffee1")
    assert of(tree.collect(), 1) == (2, 0.75, 1, 77 * MIB, 165 + 90)
    assert of(tree, 2) == (1, 0, 1, MIB, 90)
    tree.write("sys/class/drm/renderD129/device", current_compute_partition="CPX")
    assert of(tree.collect(), 2) == (1, None, None, None, None)
    start(tree, 2, "0")
    assert of(tree.collect(), 2) == (1, None, None, None, None)


def test_indices_that_are_shifted_blame_nobody(tree, driver):
    """Slurm has only the second and third card, and job 1 runs short processes on its own."""
    driver(card("a"), card("b", (80, 80)), card("c"))
    start(tree, 1, "0")
    start(tree, 2, "1")
    assert of(tree.collect(), 1)[1:3] == of(tree, 2)[1:3] == (None, None)


def test_a_job_with_no_gpu_on_a_card_makes_no_other_job_idle(tree, driver):
    driver(card("a", (90, 90), 102), card("b"))
    start(tree, 1, "0")
    start(tree, 2, "")
    assert (of(tree.collect(), 1)[:3], tree.health["partial"]) == ((1, None, None), 1)


def test_without_the_prolog_a_job_may_be_on_a_mig_slice(tree, driver):
    driver(card("a", mode="mig"), card("b"))
    start(tree, 1)
    assert of(tree.collect(), 1) == (None,) * 5


def test_work_done_while_the_driver_is_asked_counts_in_the_next_mean(tree, driver, monkeypatch):
    def slowly(*arguments):
        tree.scope(1000)
        return Cards()

    start(tree, 1, "0")
    monkeypatch.setattr(node_use, "ask_drivers", slowly)
    assert tree.collect().row()["cpus_used"] == 0


@pytest.mark.parametrize("has_gpus", [True, False])
def test_a_user_who_has_left_reads_no_gpus_only_where_there_are_some(tree, driver, has_gpus):
    driver(card("a"))
    if not has_gpus:
        tree.remove("proc/driver")
    start(tree, 1, "0" * has_gpus)
    tree.collect()
    tree.remove(f"{SCOPE}/job_1")
    row = tree.collect().row("user")
    assert (repr(row["jobs"]), row.get("gpus_allocated")) == ("0", 0 if has_gpus else None)


@pytest.mark.slow
def test_doctor_names_a_figure_that_a_card_does_not_give(tree):
    tree.scope()
    for number in range(2):
        device = f"sys/class/drm/renderD{128 + number}/device"
        tree.write(device, vendor="0x1002", gpu_busy_percent=0, unique_id=f"d1e{number}")
    tree.write("sys/class/drm/renderD128/device/hwmon/hwmon3", power1_average=90 * 10**6)
    start(tree, 1, "0,1", "GPU-d1e0,GPU-d1e1")
    assert (of(tree.collect(), 1), tree.health["partial"]) == ((2, 0, 2, None, None), 0)
    done = run_cli("doctor", "--config", write_config(tree.folder, **tree.config()))
    report = " ".join(done.stdout.split())
    assert "1 of 2 cards report no power (GPU-d1e1 is one), so gpu_watts is absent" in report
    assert "2 of 2 cards report no memory" in report
