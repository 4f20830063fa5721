"""slurm-influxdb's own config.yaml, read as ours."""

from __future__ import annotations


def translate(settings: dict[str, object]) -> dict[str, object]:
    return settings
