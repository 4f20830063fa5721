"""The outputs of a running service, which follow its config from reload to reload."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Sequence
from typing import Callable, TypeVar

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
from .queue import SendQueue, Sink

T = TypeVar("T")


class Outputs:
    def __init__(self) -> None:
        self._config = Config()
        self._listeners: dict[tuple[str, int], Listener] = {}
        self._queues: list[SendQueue] = []

    def configure(self, config: Config) -> None:
        """Raises a CollectorError, with nothing changed, unless every output can be set up."""
        served: list[Listener] = []
        pushed = []
        for number, output in enumerate(config.outputs, 1):
            try:
                if isinstance(output, PrometheusOutput):
                    if any(each.output.address == output.address for each in served):
                        raise ConfigError("another output has the same listen")
                    served.append(Listener(output, tls_of(output)))
                else:
                    pushed.append((output, _sink(output, config)))
            except ConfigError as error:
                where = f"{config.path}: " if config.path else ""
                raise ConfigError(f"{where}outputs[{number}]: {error}") from None
        self._listen(served)
        self._push(pushed, config.interval)
        self._config = config

    def feed(
        self, points_of: Callable[[Sequence[str]], list[Point]], snapshot: Snapshot, timestamp: int
    ) -> None:
        """`points_of` gives the points of the schemas that it is asked for."""
        for listener in self._listeners.values():
            listener.publish(points_of(schemas_of(listener.output, self._config)), self._config)
        for queue in self._queues:
            points = points_of(schemas_of(queue.output, self._config))
            queue.offer(timestamp, queue.sink.encode(points, snapshot, timestamp))

    def health(self) -> dict[str, Fields]:
        return {queue.name: queue.health() for queue in self._queues}

    def close(self, timeout: float) -> bool:
        """Sends what it can in `timeout` seconds. Returns whether nothing was lost."""
        self._listen([])
        queues, self._queues = self._queues, []
        return _drain(queues, timeout)

    def _listen(self, wanted: list[Listener]) -> None:
        """An address that stays keeps its socket and its page."""
        old = self._listeners
        new = {each.output.address: old.get(each.output.address, each) for each in wanted}
        try:
            _switch(old, new)
        except CollectorError:
            _switch(new, old)
            raise
        for each in wanted:
            kept = new[each.output.address]
            kept.output, kept.tls = each.output, each.tls
        self._listeners = new

    def _push(self, wanted: Sequence[tuple[PushedOutput, Sink]], interval: float) -> None:
        """An output keeps its queue. One that was edited gets a spare queue of its type."""
        spare = list(self._queues)
        same = [_pop(spare, [q for q in spare if q.output == output]) for output, _ in wanted]
        seen: Counter[str] = Counter()
        self._queues = []
        for (output, sink), queue in zip(wanted, same):
            seen[output.type] += 1
            name = output.type if seen[output.type] == 1 else f"{output.type}-{seen[output.type]}"
            queue = queue or _pop(spare, [q for q in spare if q.output.type == output.type])
            if queue:
                queue.configure(name, output, sink, interval)
            self._queues.append(queue or SendQueue(name, output, sink, interval))
        _drain(spare, 1)


def schemas_of(output: OutputConfig | PushedOutput, config: Config) -> tuple[str, ...]:
    if isinstance(output, (PrometheusOutput, CarbonOutput, InfluxOutput)):
        return output.schemas or config.schemas
    return ()


def _sink(output: CarbonOutput | InfluxOutput | MonsterOutput, config: Config) -> Sink:
    if isinstance(output, CarbonOutput):
        from .carbon import Carbon

        return Carbon(output, config)
    if isinstance(output, InfluxOutput):
        from .influxdb import InfluxDB

        return InfluxDB(output, config)
    from .monster import Monster

    return Monster(output)


def _switch(old: dict[T, Listener], new: dict[T, Listener]) -> None:
    """Closes first, since 0.0.0.0 cannot be bound while 127.0.0.1 has the same port."""
    for address in old.keys() - new.keys():
        old[address].close()
    for listener in new.values():
        listener.open()


def _pop(queues: list[SendQueue], matches: list[SendQueue]) -> SendQueue | None:
    return queues.pop(queues.index(matches[0])) if matches else None


def _drain(queues: list[SendQueue], timeout: float) -> bool:
    deadline = time.monotonic() + timeout
    for queue in queues:
        queue.close()
    outcomes = [queue.join(deadline) for queue in queues]
    return all(outcomes)
