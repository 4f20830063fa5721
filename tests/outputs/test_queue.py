import itertools
import random
import threading
import time

from slurm_collectors.config.outputs import CarbonOutput
from slurm_collectors.outputs import queue as module
from slurm_collectors.outputs.queue import SendQueue
from slurm_collectors.outputs.sink import (
    Batch,
    PermanentWriteError,
    RetryableWriteError,
    ServerUnavailableError,
)

from ..lab.daemon import wait_for


class Server:
    """Raises what `fault()` returns, or else takes the batch."""

    def __init__(self, fault):
        self.fault, self.taken = fault, []

    def send(self, batch):
        if error := self.fault():
            raise error
        self.taken.append(int(batch.payload))


def queue_to(server, interval=0.001, **keys):
    return SendQueue("test", CarbonOutput(**keys), server, interval)


def batch(number):
    return Batch(3, b"%10d" % number)


def finish(queue):
    queue.close()
    return queue.join(time.monotonic() + 60)


def test_a_full_queue_drops_the_oldest_and_counts_them(caplog):
    gate = threading.Event()
    server = Server(lambda: not gate.wait(60))
    queue = queue_to(server, queue_size=40, timeout=0.001)
    queue.offer(0, [batch(0)])
    wait_for(lambda: queue.health().get("up") == 0, "the send to count as stuck")
    for number in range(1, 11):
        queue.offer(number, [batch(number)])
    assert queue.health()["records_dropped_total"] == 6 * 3
    gate.set()
    assert not finish(queue)
    assert server.taken == [0, 7, 8, 9, 10]
    assert caplog.text.count("queue_size is reached") == 1


def test_a_collection_larger_than_the_queue_is_sent_whole_and_once():
    server = Server(lambda: None)
    queue = queue_to(server, queue_size=0)
    queue.offer(60, [batch(1), batch(2), batch(3)])
    queue.offer(60, [batch(4)])
    assert finish(queue)
    assert server.taken == [1, 2, 3]


def test_each_pause_is_twice_the_last(monkeypatch):
    monkeypatch.setattr(module, "FIRST_PAUSE", 0.01)
    tries = []
    server = Server(lambda: tries.append(time.monotonic()) or ServerUnavailableError("away"))
    queue = queue_to(server, interval=60)
    queue.offer(0, [batch(0)])
    wait_for(lambda: len(tries) >= 5, "five tries")
    assert all(tries[n + 1] - tries[n] >= 0.01 * 2**n for n in range(4))
    assert not finish(queue)


def test_closing_tries_once_more_without_the_pause(monkeypatch):
    monkeypatch.setattr(module, "FIRST_PAUSE", 1000)
    monkeypatch.setattr(module, "LONGEST_PAUSE", 1000)
    faults = [ServerUnavailableError("away")]
    server = Server(lambda: faults and faults.pop())
    queue = queue_to(server, interval=1000)
    queue.offer(0, [batch(0)])
    wait_for(lambda: queue.health().get("up") == 0, "the first try")
    assert finish(queue)
    assert server.taken == [0]


def test_every_record_is_accounted_for_whatever_the_server_does():
    chance = random.Random(6)
    faults = [
        None,
        None,
        ServerUnavailableError("a"),
        RetryableWriteError("b"),
        PermanentWriteError("c"),
        KeyError(),
    ]
    server = Server(lambda: chance.choice(faults))
    queue, numbers = queue_to(server, queue_size=200), itertools.count()
    for timestamp in range(200):
        queue.offer(timestamp, [batch(next(numbers)), batch(next(numbers))])
        time.sleep(0.001)
    wait_for(lambda: not queue.health()["records_queued"], "an empty queue")
    health = queue.health()
    finish(queue)
    assert sum(health[f"records_{end}_total"] for end in ("sent", "dropped", "rejected")) == 1200
    assert health["records_sent_total"] == 3 * len(server.taken) > 0
    assert server.taken == sorted(set(server.taken))
