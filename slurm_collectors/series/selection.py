"""`include` and `exclude`."""

from __future__ import annotations

from collections.abc import Iterable
from fnmatch import fnmatchcase

from ..config import Config
from ..errors import ConfigError
from ..points import Measurement

HEALTH = "slurm_collector"


class Selection:
    def __init__(self, config: Config) -> None:
        self._config = config

    def fields_of(self, measurement: Measurement) -> set[str]:
        """`include` never hides the health point, though `exclude` may name it."""
        chosen = set(measurement.fields)
        if self._config.include and measurement.name != HEALTH:
            chosen = self._matching(self._config.include, measurement)
        return chosen - self._matching(self._config.exclude, measurement)

    def check(self, measurements: list[Measurement]) -> None:
        """A pattern that matches nothing is a slip, which would silently keep or drop values."""
        for key in ("include", "exclude"):
            for pattern in getattr(self._config, key):
                if not any(self._matching([pattern], each) for each in measurements):
                    from ..config.convert import nearest

                    names = [each.name for each in measurements]
                    if "." in pattern:
                        names = [f"{m.name}.{field}" for m in measurements for field in m.fields]
                    advice = nearest(pattern, names, "write measurement or measurement.field")
                    where = f"{self._config.path}: " if self._config.path else ""
                    raise ConfigError(f"{where}{key}: {pattern!r} matches nothing; {advice}")

    def _matching(self, patterns: Iterable[str], measurement: Measurement) -> set[str]:
        names = (measurement.name, measurement.name.replace("slurm", self._config.prefix, 1))
        matched: set[str] = set()
        for pattern in patterns:
            name_pattern, _, field_pattern = pattern.partition(".")
            if any(fnmatchcase(name, name_pattern) for name in names):
                matched.update(
                    f for f in measurement.fields if fnmatchcase(f, field_pattern or "*")
                )
        return matched
