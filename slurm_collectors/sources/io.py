"""A source's raw answers: live, live and recorded, or replayed; and their lines."""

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
MAX_LINE = 16 << 20
DEMO = Path(__file__).parent.parent / "demo"

Chunks = Generator[bytes, None, None]


class Failure(msgspec.Struct):
    message: str
    unsupported: bool = False


class Manifest(msgspec.Struct):
    format: int
    source: str
    cluster: str
    time: int
    host: str
    uid: int
    answers: list[str]
    """The files beside the manifest."""
    failures: dict[str, Failure]


class LiveIO:
    is_live = True

    def __init__(self, uses_cache: bool = True) -> None:
        """Without `uses_cache`, a collection neither reads nor writes the state file's caches."""
        self.uses_cache = uses_cache
        self.uid = slurm_uid()
        self.host = os.uname().nodename
        self.found_node_name: str | None = None
        """The NodeName that the last collection found for this host, if it looked."""

    def now(self) -> int:
        return int(time.time())

    def node_name(self, configured: str | None) -> str:
        """This host's name in Slurm."""
        return configured or self.found_node_name or self.host.partition(".")[0]

    def open(self, name: str, ask: Callable[[], Chunks]) -> contextlib.closing[Chunks]:
        """The answer that a recording keeps in the file `name`. `ask` gets it from Slurm."""
        return contextlib.closing(self._chunks(name, ask))

    def _chunks(self, name: str, ask: Callable[[], Chunks]) -> Chunks:
        return ask()


class RecordingIO(LiveIO):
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
        answers = sorted(set(self._answers))
        manifest = Manifest(
            FORMAT_VERSION, source, cluster, when, self.host, self.uid, answers, self._failures
        )
        (self.folder / MANIFEST).touch(0o600)
        write_manifest(self.folder, manifest)


class ReplayIO(LiveIO):
    is_live = False

    def __init__(self, folder: Path) -> None:
        super().__init__(uses_cache=False)
        self.folder, self.manifest = folder, _read_manifest(folder / MANIFEST)
        self.uid, self.host = self.manifest.uid, self.manifest.host

    def now(self) -> int:
        return self.manifest.time

    def _chunks(self, name: str, ask: Callable[[], Chunks]) -> Chunks:
        failure = self.manifest.failures.get(name)
        if failure:
            raise (UnsupportedError if failure.unsupported else SourceError)(failure.message)
        if name not in self.manifest.answers:
            raise UnsupportedError(f"the recording in {self.folder} has no {name}")
        yield from file_chunks(self.folder / name)


def lines_of(chunks: Iterable[bytes]) -> Iterator[str]:
    """Splits at newlines alone. A byte that is not UTF-8 becomes text such as `\\xe9`."""
    return chain.from_iterable(_lines_by_chunk(chunks))


def _lines_by_chunk(chunks: Iterable[bytes]) -> Iterator[list[str]]:
    rest = bytearray()
    for chunk in chunks:
        rest += chunk
        if b"\n" in chunk:
            lines = rest.decode(errors="backslashreplace").split("\n")
            del lines[-1], rest[: rest.rindex(b"\n") + 1]
            yield lines
        if len(rest) > MAX_LINE:
            raise SourceError(f"the answer has a line of more than {MAX_LINE >> 20} MiB")
    if rest.strip():
        raise SourceError("the answer ends in the middle of a line, so it was cut off")


def write_manifest(folder: Path, manifest: Manifest) -> None:
    (folder / MANIFEST).write_bytes(msgspec.json.format(msgspec.json.encode(manifest)) + b"\n")


def file_chunks(path: Path) -> Iterator[bytes]:
    try:
        with path.open("rb") as file:
            yield from iter(lambda: file.read(1 << 16), b"")
    except OSError as error:
        raise SourceError(f"cannot read {path}: {error.strerror}") from None


def _private(path: str, flags: int) -> int:
    """Raw answers hold what PrivateData may hide from other users."""
    return os.open(path, flags, 0o600)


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
