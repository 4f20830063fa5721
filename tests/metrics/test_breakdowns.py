"""The key `breakdowns`: jobs by two tags."""

import itertools
import random
from collections import Counter

import pytest

from slurm_collectors import Config, ConfigError, schemas
from slurm_collectors.collection import Collector
from slurm_collectors.collection.plugin_checks import claim_names
from slurm_collectors.config import from_mapping
from slurm_collectors.metrics.breakdowns import breakdown_metric
from slurm_collectors.sources.io import ReplayIO

from ..staging import NOW, job, stage
from ..support import column, fields, isolated, replay, select

TAGS = ("user", "account", "partition", "qos", "cause", "reason")
PAIRS = [pair for pair in itertools.permutations(TAGS, 2) if set(pair) != {"cause", "reason"}]
CAUSES = {"Priority": "priority", "Resources": "resources", "AssocGrpCpuLimit": "limit"}
OTHER = ("_other", "_other")


def by_pair(points, first, second, field):
    return {
        (point.tags[first], point.tags[second]): point.fields[field]
        for point in select(points, f"slurm_{first}_{second}")
    }


@pytest.fixture
def collect_at(tmp_path):
    """Each call is a new run of the core, with only the state file in common."""

    def collect(seconds, jobs, **keys):
        recording = ReplayIO(stage(tmp_path, NOW + seconds, jobs=jobs))
        recording.uses_cache = True
        keys = {"sections": ["jobs"], "breakdowns": [["user", "partition"]], **keys}
        return Collector(from_mapping(isolated(tmp_path, **keys)), recording).collect().points()

    return collect


def random_jobs(seed):
    """Yield each job's row, its state, its CPUs, and its values of each tag."""
    chance = random.Random(seed)
    for _ in range(200):
        state = chance.choice(("PENDING", "PENDING", "RUNNING", "COMPLETING"))
        most = 3 if state == "PENDING" else 1
        user = chance.choice(("ann", "Ann", "bob", "cy"))
        cpus = chance.randint(1, 9)
        values = {
            "user": [user.lower()],
            "account": [chance.choice(("bio", "chem"))],
            "partition": chance.sample(("p", "q", "r"), chance.randint(1, most)),
            "qos": chance.sample(("low", "normal", "high"), chance.randint(1, most)),
            "reason": [chance.choice(list(CAUSES))] if state == "PENDING" else [],
        }
        values["cause"] = [CAUSES[reason] for reason in values["reason"]]
        cells = {tag: ",".join(values[tag]) for tag in ("account", "partition", "qos")}
        reason = "".join(values["reason"]) or "None"
        yield job(state, f"cpu={cpus}", user=user, reason=reason, **cells), state, cpus, values


@pytest.mark.parametrize("pair", PAIRS, ids="_".join)
def test_each_pair_has_the_sums_of_its_jobs_and_no_other_series(collect_at, pair):
    first, second = pair
    jobs = list(random_jobs(PAIRS.index(pair)))
    cpus_by_state = {"PENDING": Counter(), "RUNNING": Counter(), "COMPLETING": Counter()}
    for _row, state, cpus, values in jobs:
        for names in itertools.product(values[first], values[second]):
            cpus_by_state[state][names] += cpus
    pending, running = cpus_by_state["PENDING"], cpus_by_state["RUNNING"]
    points = collect_at(0, [row for row, *_ in jobs], breakdowns=[pair])
    assert by_pair(points, *pair, "cpus_pending") == {n: pending[n] for n in pending + running}
    if running:
        assert by_pair(points, *pair, "cpus_running") == {n: running[n] for n in pending + running}


def test_a_cause_has_only_the_fields_of_pending_jobs(collect_at):
    jobs = [job(), job("PENDING", "cpu=2,mem=1G,gres/gpu=1", tasks="1-3", reason="Priority")]
    points = collect_at(0, jobs, breakdowns=[["account", "cause"]])
    assert fields(points, "slurm_account_cause", account="acct", cause="priority") == {
        "jobs_pending": 3,
        "cpus_pending": 6,
        "gpus_pending": 3,
        "memory_pending_bytes": 3 << 30,
        "shards_pending": 0,
    }
    ended = fields(collect_at(60, [], breakdowns=[["account", "cause"]]), "slurm_account_cause")
    assert ended == dict.fromkeys(fields(points, "slurm_account_cause"), 0)


def test_a_suspended_job_has_a_pair_and_a_completing_one_has_none(collect_at):
    points = collect_at(0, [job("SUSPENDED"), job("COMPLETING", user="bob")])
    assert by_pair(points, "user", "partition", "jobs_suspended") == {("ann", "p"): 1}


def test_a_pair_that_ends_reads_zero_for_ten_minutes_but_not_in_an_outage(collect_at):
    def running(seconds, *jobs):
        return by_pair(collect_at(seconds, jobs), "user", "partition", "jobs_running")

    assert running(0, job()) == {("ann", "p"): 1}
    assert running(30, "garbage") == {}
    assert running(60, job(partition="q")) == {("ann", "p"): 0, ("ann", "q"): 1}
    assert running(660, job(partition="q")) == {("ann", "q"): 1}


def test_the_limit_bounds_the_pairs_and_keeps_the_sums(collect_at):
    jobs = [
        job(tres="cpu=8"),
        job(tres="cpu=4", user="_other", partition="_other"),
        job("PENDING", user="bob", partition="p,q"),
        job("PENDING", partition="q", tasks="1-5"),
    ]
    points = collect_at(0, jobs, max_series_per_tag=3)
    assert by_pair(points, "user", "partition", "cpus_running") == {
        ("ann", "p"): 8,
        ("ann", "q"): 0,
        ("bob", "p"): 0,
        OTHER: 4,
    }
    pending = by_pair(points, "user", "partition", "jobs_pending")
    assert (pending[OTHER], sum(pending.values())) == (1, 7)
    assert column(points, "slurm_collector", "section", "series_folded") == {"jobs": 2}


def test_zeros_get_through_at_the_limit_and_are_bounded_too(collect_at):
    def running(seconds, *partitions):
        jobs = [job(partition=name) for name in partitions]
        points = collect_at(seconds, jobs, max_series_per_tag=1)
        return by_pair(points, "user", "partition", "jobs_running")

    assert running(0, "a", "b", "c") == {("ann", "a"): 1, OTHER: 2}
    assert running(10, "b", "c") == {("ann", "a"): 0, ("ann", "b"): 1, OTHER: 1}
    assert running(20, "c") == {("ann", "b"): 0, ("ann", "c"): 1, OTHER: 0}


def test_include_exclude_and_prefix_apply():
    keys = {"breakdowns": [["qos", "user"], ["user", "reason"]], "prefix": "hpc"}
    points = replay("26.05", include=["hpc_qos_user"], exclude=["slurm_qos_user.*_*ing*"], **keys)
    assert {point.measurement for point in points} == {"hpc_qos_user", "hpc_collector"}
    assert {tuple(point.fields) for point in select(points, "hpc_qos_user")} == {
        ("jobs_suspended",)
    }
    with pytest.raises(ConfigError, match="'slurm_user_qos' matches nothing"):
        replay("26.05", include=["slurm_user_qos"], **keys)


def test_no_pair_takes_a_name_that_any_schema_has():
    taken = set()
    for name in schemas.NAMES:
        for metric in schemas.load(name).metrics:
            claim_names(metric.measurement, taken)
    assert len(PAIRS) == 28
    for pair in PAIRS:
        assert claim_names(breakdown_metric(pair).measurement, taken) == set()


def test_a_plugin_keeps_such_a_name_unless_that_pair_is_configured(tmp_path, caplog):
    plugin = tmp_path / "own_pairs.py"
    plugin.write_text(
        "from slurm_collectors.plugin import count_field, metric\n"
        "@metric('slurm_user_qos', '', sections=['jobs'], fields=[count_field('own', '')])\n"
        "def own(view):\n"
        "    yield (), {'own': 1}\n"
    )
    points = replay("26.05", plugins=[str(plugin)], breakdowns=[["qos", "user"]])
    assert fields(points, "slurm_user_qos") == {"own": 1}
    replay("26.05", plugins=[str(plugin)], breakdowns=[["user", "qos"]])
    assert "there is a metric slurm_user_qos already" in caplog.text


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (["user", "partition"], r"breakdowns\[1\]: \[user\] is not a pair; put each two in brack"),
        ("user, partition", "is not a pair"),
        ([[]], r"\[\] is not a pair"),
        ([["user", "qos"], ["user", "qos", "cause"]], r"breakdowns\[2\].* is not a pair"),
        ([["user", "User"]], "names user twice"),
        ([["user", "qos"], ["user", "qos"]], r"\[2\].* repeats breakdowns\[1\]"),
        ([["user", "qos"], ["qos", "user"]], r"\[2\].* repeats breakdowns\[1\]"),
        ([["reason", "cause"]], "slurm_pending has already"),
        ([["user", "partitions"]], r"\[1\]\[2\]: 'partitions' is not known; did you mean partit"),
        ([["user", "node"]], "use one of: account, cause, partition, qos, reason, user"),
        ([[["user", "qos"]]], "needs one value"),
        ({"user": "qos"}, "breakdowns: needs a list with commas"),
        ([{"user": "qos"}], r"breakdowns\[1\]: needs a list with commas"),
    ],
)
def test_a_mistake_is_named(given, message):
    with pytest.raises(ConfigError, match=message):
        from_mapping({"breakdowns": given})
    with pytest.raises(ConfigError, match=message):
        Config(breakdowns=given)


def test_a_pair_may_be_one_text():
    config = from_mapping({"breakdowns": ["User, QOS", "account cause"]})
    assert config.breakdowns == (("user", "qos"), ("account", "cause"))
