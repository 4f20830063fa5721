"""One collection from end to end: gathering the sections, and turning them into points."""

from .collector import Collection, Collector

__all__ = ["Collection", "Collector"]
