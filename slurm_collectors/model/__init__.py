"""Typed records of a cluster, the same from every source. Bytes, seconds and epoch times."""
