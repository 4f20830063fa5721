"""Release 1.0's names for what is in io.py."""

from .io import DEMO, LiveIO, RecordingIO, ReplayIO

__all__ = ["DEMO", "Answers", "Recorder", "Replay"]

Recorder = RecordingIO
Replay = ReplayIO


class Answers(LiveIO):
    """LiveIO, with `remembers` as the name of `uses_cache`."""

    def __init__(self, remembers: bool = True) -> None:
        super().__init__(uses_cache=remembers)
