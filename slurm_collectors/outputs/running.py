"""The outputs of a running service, which follow its config from reload to reload."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Callable, NamedTuple

from ..config import Config
from ..config.outputs import (
    CarbonOutput,
    InfluxOutput,
    MonsterOutput,
    OutputConfig,
    PrometheusOutput,
    PushedOutput,
)
from ..errors import CollectorError, ConfigError
from ..model.snapshot import Snapshot
from ..points import Fields, Point
from .prometheus import Listener, tls_of
from .queue import SendQueue
from .sink import Sink

# How long a reload waits for the queue of an output that the new config lacks.
REMOVED_OUTPUT_SECONDS = 1

Address = tuple[str, int]


class _Destination(NamedTuple):
    """An output that is sent to, with its client and its name in the log and the health point."""

    name: str
    output: PushedOutput
    sink: Sink


class Outputs:
    """A listener for each `prometheus` output of the config, and a queue for each other one."""

    def __init__(self) -> None:
        self._config = Config()
        self._listeners: dict[Address, Listener] = {}
        self._queues: list[SendQueue] = []

    def configure(self, config: Config) -> None:
        """Switch to the config's outputs. If one cannot be set up, raise and change nothing."""
        listeners: dict[Address, Listener] = {}
        destinations = []
        count_by_type: Counter[str] = Counter()
        for number, output in enumerate(config.outputs, 1):
            try:
                if isinstance(output, PrometheusOutput):
                    if output.address in listeners:
                        raise ConfigError("another output has the same listen")
                    listeners[output.address] = Listener(output, tls_of(output))
                else:
                    count_by_type[output.type] += 1
                    name = _numbered(output.type, count_by_type[output.type])
                    destinations.append(_Destination(name, output, _sink_for(output, config)))
            except ConfigError as error:
                file = f"{config.path}: " if config.path else ""
                raise ConfigError(f"{file}outputs[{number}]: {error}") from None
        self._replace_listeners(listeners)
        self._replace_queues(destinations, config.interval)
        self._config = config

    def feed(
        self, points_of: Callable[[Sequence[str]], list[Point]], snapshot: Snapshot, timestamp: int
    ) -> None:
        """Give each output one collection. `points_of` returns its points for a list of schemas."""
        for listener in self._listeners.values():
            points = points_of(schemas_of(listener.output, self._config))
            listener.publish(points, self._config)
        for queue in self._queues:
            points = points_of(schemas_of(queue.output, self._config))
            queue.offer(timestamp, queue.sink.encode(points, snapshot, timestamp))

    def health(self) -> dict[str, Fields]:
        """Return the fields of each queue's health point, by the output's name."""
        return {queue.name: queue.health() for queue in self._queues}

    def close(self, timeout: float) -> bool:
        """Stop serving, and send for `timeout` seconds at most. Return whether nothing was lost."""
        self._replace_listeners({})
        queues = self._queues
        self._queues = []
        return _drain(queues, timeout)

    def _replace_listeners(self, configured: Mapping[Address, Listener]) -> None:
        """Serve exactly these addresses. One that is served already keeps its socket and page."""
        old = self._listeners
        new = {address: old.get(address, listener) for address, listener in configured.items()}
        try:
            _switch_sockets(old, new)
        except CollectorError:
            _switch_sockets(new, old)
            raise
        for address, listener in new.items():
            listener.output = configured[address].output
            listener.tls = configured[address].tls
        self._listeners = new

    def _replace_queues(self, destinations: Sequence[_Destination], interval: float) -> None:
        """Give each destination a queue, an old one if possible, so that no batch is lost."""
        spare = list(self._queues)
        # Outputs that have not changed choose first, or an edited one might take their queue.
        unchanged = {}
        for name, output, _sink in destinations:
            unchanged[name] = _take_queue_of_output(spare, output)
        self._queues = []
        for name, output, sink in destinations:
            queue = unchanged[name] or _take_queue_of_type(spare, output.type)
            if queue:
                queue.configure(name, output, sink, interval)
            else:
                queue = SendQueue(name, output, sink, interval)
            self._queues.append(queue)
        _drain(spare, REMOVED_OUTPUT_SECONDS)


def schemas_of(output: OutputConfig | PushedOutput, config: Config) -> tuple[str, ...]:
    """Return the schemas whose points an output takes. `monster` takes the snapshot instead."""
    if isinstance(output, (PrometheusOutput, CarbonOutput, InfluxOutput)):
        return output.schemas or config.schemas
    return ()


def _numbered(output_type: str, number: int) -> str:
    """Return `carbon` for the first output of that type, and `carbon-2` for the second."""
    if number == 1:
        return output_type
    return f"{output_type}-{number}"


def _sink_for(output: CarbonOutput | InfluxOutput | MonsterOutput, config: Config) -> Sink:
    if isinstance(output, CarbonOutput):
        from .carbon import Carbon

        return Carbon(output, config)
    if isinstance(output, InfluxOutput):
        from .influxdb import InfluxDB

        return InfluxDB(output, config)
    from .monster import Monster

    return Monster(output)


def _switch_sockets(old: Mapping[Address, Listener], new: Mapping[Address, Listener]) -> None:
    # Closing comes first, since 0.0.0.0 cannot be bound while 127.0.0.1 has the same port.
    for address in old.keys() - new.keys():
        old[address].close()
    for listener in new.values():
        listener.open()


def _take_queue_of_output(queues: list[SendQueue], output: PushedOutput) -> SendQueue | None:
    """Remove and return the first queue whose output has exactly these settings."""
    for queue in queues:
        if queue.output == output:
            queues.remove(queue)
            return queue
    return None


def _take_queue_of_type(queues: list[SendQueue], output_type: str) -> SendQueue | None:
    """Remove and return the first queue whose output is of this type."""
    for queue in queues:
        if queue.output.type == output_type:
            queues.remove(queue)
            return queue
    return None


def _drain(queues: list[SendQueue], timeout: float) -> bool:
    """Close the queues, which send side by side until `timeout`. Return whether all was sent."""
    deadline = time.monotonic() + timeout
    for queue in queues:
        queue.close()
    is_all_sent = True
    for queue in queues:
        if not queue.join(deadline):
            is_all_sent = False
    return is_all_sent
