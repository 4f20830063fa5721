"""Release 1.0's names for what is in io.py."""

from .io import DEMO, LiveIO, RecordingIO, ReplayIO

__all__ = ["DEMO", "Answers", "Recorder", "Replay"]

Recorder, Replay = RecordingIO, ReplayIO


class Answers(LiveIO):
    def __init__(self, remembers: bool = True) -> None:
        super().__init__(remembers)
