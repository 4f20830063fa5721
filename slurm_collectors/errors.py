"""Failures whose message is written for an administrator, and is shown without a traceback."""


class CollectorError(Exception):
    """Says what failed, the likely cause and what to try. Commands exit 1."""


class ConfigError(CollectorError):
    """Bad usage or configuration. Commands exit 2."""


class InvalidValueError(ConfigError, ValueError):
    """A config block was given a wrong value."""


class SourceError(CollectorError):
    """A dataset could not be read."""


class UnsupportedError(SourceError):
    """This source or this cluster has no such data, which is not an outage."""


class StateError(CollectorError):
    """The state file cannot be used."""


class UnknownJobError(CollectorError):
    """The ledger has no job with this id."""


def unexpected(error: BaseException) -> str:
    """Describe an exception that is not ours, without its message, which may quote a secret."""
    return f"unexpected {type(error).__name__}; --debug shows where"
