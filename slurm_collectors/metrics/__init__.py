"""The native metrics: pure functions of a Snapshot, each beside its declaration."""
