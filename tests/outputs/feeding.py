"""Outputs in this process, fed by hand, so that a test decides when each interval passes."""

import contextlib

from slurm_collectors.config import from_mapping
from slurm_collectors.outputs.running import Outputs
from slurm_collectors.service.plan import collector_for
from slurm_collectors.sources.io import LiveIO, ReplayIO

from ..lab.daemon import wait_for
from ..support import RECORDINGS


class Feeder(contextlib.AbstractContextManager):
    """One output. It reads the Slurm that `cli` names, or else a recording."""

    def __init__(self, output, **keys):
        self.outputs, self.keys = Outputs(), {"interval": 1, **keys}
        self.configure(output)

    def configure(self, output):
        config = from_mapping({"outputs": [output], **self.keys})
        answers = LiveIO() if "cli" in self.keys else ReplayIO(RECORDINGS / "24.11")
        self.collector = collector_for(config, answers)
        self.outputs.configure(config)

    def __exit__(self, *_):
        self.outputs.close(0)

    def feed(self, timestamp):
        collection = self.collector.collect(timestamp)
        assert not collection.failures
        self.outputs.feed(collection.points, collection.snapshot, timestamp)
        return collection

    @property
    def health(self):
        (health,) = self.outputs.health().values()
        return health

    def until(self, **wanted):
        wait_for(lambda: wanted.items() <= self.health.items(), lambda: f"{wanted}: {self.health}")

    def deliver(self, timestamp):
        collection = self.feed(timestamp)
        self.until(records_queued=0, up=1)
        return collection

    def ride_out(self, daemon, timestamps, is_stored=lambda: True, **stop):
        """Five intervals, with the server stopped for the middle three."""
        first, *missed, last = timestamps
        self.deliver(first)
        wait_for(is_stored, "the server to store the first collection")
        daemon.stop(**stop)
        for timestamp in missed:
            self.feed(timestamp)
        self.until(up=0)
        assert self.health["records_queued"] == 3 * self.health["records_sent_total"]
        daemon.start()
        self.deliver(last)
        assert self.health["records_dropped_total"] == self.health["records_rejected_total"] == 0
