"""Where a source's raw answers come from: Slurm, Slurm while recording, or a recording."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Generator, Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Callable

import msgspec

from ..errors import ConfigError, SourceError, UnsupportedError
from .identity import slurm_uid

# Format 2 has marks in squeue's rows. The parser still reads rows without them.
# Format 3 has the host's identity in local_jobs.json; see node/recording.py.
FORMAT_VERSION = 3
MANIFEST = "recording.json"
MAX_LINE_MIB = 16
MAX_LINE = MAX_LINE_MIB << 20
DEMO = Path(__file__).parent.parent / "demo"
_CHUNK_BYTES = 65536
# Raw answers hold what PrivateData may hide from other users.
_OWNER_ONLY = 0o600

Chunks = Generator[bytes, None, None]
"""An answer, piece by piece as it arrives. A piece may end anywhere."""


class Failure(msgspec.Struct):
    """The error that a recording keeps in the place of an answer."""

    message: str
    unsupported: bool = False


class Manifest(msgspec.Struct):
    """A recording's recording.json.

    {"format": 2, "source": "cli", "cluster": "lab", "time": 1798202362, "host": "n1",
     "uid": 65534, "answers": ["local_jobs.json"], "failures": {}}
    """

    format: int
    source: str
    cluster: str
    time: int
    host: str
    uid: int
    answers: list[str]
    """The files beside the manifest."""
    failures: dict[str, Failure]
    """The errors, by the name of the file that each answer would have had."""


class LiveIO:
    """Gives a collection Slurm's answers, and this host's time, name and uid."""

    is_live = True

    def __init__(self, uses_cache: bool = True) -> None:
        """Without `uses_cache`, a collection neither reads nor writes the state file's caches."""
        self.uses_cache = uses_cache
        self.uid = slurm_uid()
        self.host = os.uname().nodename
        self.found_node_name: str | None = None
        """The NodeName that the last collection found for this host, if it looked."""

    def now(self) -> int:
        """Return the collection's time, in seconds since the epoch."""
        return int(time.time())

    def node_name(self, configured: str | None) -> str:
        """Return this host's name in Slurm: configured, found, or else its short host name."""
        return configured or self.found_node_name or self.host.partition(".")[0]

    def open(self, name: str, ask: Callable[[], Chunks]) -> contextlib.closing[Chunks]:
        """Return one answer. `ask` gets it from Slurm, and a recording keeps it as `name`."""
        return contextlib.closing(self._chunks(name, ask))

    def _chunks(self, name: str, ask: Callable[[], Chunks]) -> Chunks:
        return ask()


class RecordingIO(LiveIO):
    """Asks Slurm, and writes each answer to a file in `folder` before it is read."""

    def __init__(self, folder: Path) -> None:
        super().__init__(uses_cache=False)
        self.folder = folder
        self._answers: list[str] = []
        self._failures: dict[str, Failure] = {}

    def _chunks(self, name: str, ask: Callable[[], Chunks]) -> Chunks:
        path = self.folder / name
        try:
            with contextlib.closing(ask()) as chunks, open(path, "wb", opener=_private) as file:
                file.writelines(chunks)
        except SourceError as error:
            self._failures[name] = Failure(str(error), isinstance(error, UnsupportedError))
            path.unlink(missing_ok=True)
            raise
        except OSError as error:
            raise SourceError(f"cannot write {path}: {error.strerror}") from None
        self._answers.append(name)
        yield from file_chunks(path)

    def finish(self, source: str, cluster: str, when: int) -> None:
        """Write the manifest, which makes the folder a recording."""
        manifest = Manifest(
            format=FORMAT_VERSION,
            source=source,
            cluster=cluster,
            time=when,
            host=self.host,
            uid=self.uid,
            answers=sorted(set(self._answers)),
            failures=self._failures,
        )
        (self.folder / MANIFEST).touch(_OWNER_ONLY)
        write_manifest(self.folder, manifest)


class ReplayIO(LiveIO):
    """Gives the answers, errors, time, host and uid of the recording in `folder`."""

    is_live = False

    def __init__(self, folder: Path) -> None:
        super().__init__(uses_cache=False)
        self.folder = folder
        self.manifest = _read_manifest(folder / MANIFEST)
        self.uid = self.manifest.uid
        self.host = self.manifest.host

    def now(self) -> int:
        return self.manifest.time

    def _chunks(self, name: str, ask: Callable[[], Chunks]) -> Chunks:
        failure = self.manifest.failures.get(name)
        if failure and failure.unsupported:
            raise UnsupportedError(failure.message)
        if failure:
            raise SourceError(failure.message)
        if name not in self.manifest.answers:
            raise UnsupportedError(f"the recording in {self.folder} has no {name}")
        yield from file_chunks(self.folder / name)


def lines_of(chunks: Iterable[bytes]) -> Iterator[str]:
    """Return an answer's lines, split at "\\n" alone. An answer that is cut off raises.

    A byte that is not UTF-8 becomes text such as `\\xe9`.
    """
    # In lists, since resuming a generator for each line is slow on 100,000 jobs.
    return chain.from_iterable(_lines_by_chunk(chunks))


def _lines_by_chunk(chunks: Iterable[bytes]) -> Iterator[list[str]]:
    """Yield the lines that each chunk completes."""
    pending = bytearray()
    for chunk in chunks:
        pending += chunk
        if b"\n" in chunk:
            lines = pending.decode(errors="backslashreplace").split("\n")
            # The last line is unfinished, and stays pending.
            lines.pop()
            del pending[: pending.rindex(b"\n") + 1]
            yield lines
        if len(pending) > MAX_LINE:
            raise SourceError(f"the answer has a line of more than {MAX_LINE_MIB} MiB")
    if pending.strip():
        raise SourceError("the answer ends in the middle of a line, so it was cut off")


def write_manifest(folder: Path, manifest: Manifest) -> None:
    """Write a recording's manifest, indented for people to read."""
    indented = msgspec.json.format(msgspec.json.encode(manifest))
    (folder / MANIFEST).write_bytes(indented + b"\n")


def file_chunks(path: Path) -> Iterator[bytes]:
    """Yield a recorded answer piece by piece."""
    try:
        with path.open("rb") as file:
            while chunk := file.read(_CHUNK_BYTES):
                yield chunk
    except OSError as error:
        raise SourceError(f"cannot read {path}: {error.strerror}") from None


def _private(path: str, flags: int) -> int:
    """Open a file so that, if it is new, only its owner can read it."""
    return os.open(path, flags, _OWNER_ONLY)


def _read_manifest(path: Path) -> Manifest:
    try:
        content = msgspec.json.decode(path.read_bytes(), type=dict)
        version = content.get("format")
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise ConfigError(
                f"{path} has format {version}, and this release reads format {FORMAT_VERSION}:"
                " upgrade slurm-collectors"
            )
        return msgspec.convert(content, Manifest)
    except (OSError, ValueError, msgspec.MsgspecError) as error:
        cause = getattr(error, "strerror", None) or error
        raise ConfigError(
            f"cannot read {path} ({cause}); give a folder that `slurm-collectors record` made"
        ) from None
