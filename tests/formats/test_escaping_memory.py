"""A process that stays escapes new job ids without end."""

import tracemalloc

from slurm_collectors.formats.escaping import escape


def test_job_ids_take_no_memory():
    tracemalloc.start()
    try:
        for job in range(10**7, 10**7 + 20_000):
            assert escape(str(job)) == str(job)
        snapshot = tracemalloc.take_snapshot()
    finally:
        tracemalloc.stop()
    of_this_test = snapshot.filter_traces([tracemalloc.Filter(True, __file__)])
    assert len(of_this_test.traces) < 100
