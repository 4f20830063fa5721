import pytest

from slurm_collectors.service.loop import Boundaries


def collect(boundaries, now, seconds=0):
    assert boundaries.seconds_left(now) == 0
    timestamp = boundaries.begin(now)
    boundaries.end(now + seconds)
    return timestamp


def test_the_first_is_at_once_and_the_rest_on_boundaries():
    boundaries = Boundaries(60)
    assert collect(boundaries, 6025, seconds=3) == 6000
    assert boundaries.seconds_left(6028) == 32
    assert collect(boundaries, 6060.01) == 6060


def test_a_long_collection_skips_boundaries():
    boundaries = Boundaries(60)
    collect(boundaries, 6000, seconds=130)
    assert boundaries.seconds_left(6130) == 50


@pytest.mark.parametrize("is_collecting", [False, True])
@pytest.mark.parametrize(("step", "left"), [(-3610, 10), (-5, 65), (3610, None)])
def test_a_step_of_the_clock_leaves_no_long_gap(step, left, is_collecting):
    boundaries = Boundaries(60)
    collect(boundaries, 6000, seconds=step if is_collecting else 0)
    after_a_jump = 50 if is_collecting else 0
    assert boundaries.seconds_left(6000 + step) == (left or after_a_jump)


@pytest.mark.parametrize("interval", [1, 1.1, 7.3])
def test_no_timestamp_comes_twice(interval):
    boundaries, now, timestamps = Boundaries(interval), 1.8e9, []
    for _ in range(1000):
        timestamps.append(collect(boundaries, now))
        now += boundaries.seconds_left(now)
    assert timestamps == sorted(set(timestamps))
