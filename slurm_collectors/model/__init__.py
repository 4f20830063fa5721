"""Typed records of a cluster, which are the same from every source.

Memory is in bytes, durations are in seconds, and times are in seconds since the epoch.
"""
