"""The names of findings.py, for doctor/usage.py."""

from ..findings import Examination, Finding, ok, warning

__all__ = ["Examination", "Finding", "ok", "warning"]
