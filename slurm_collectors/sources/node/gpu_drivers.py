"""Asks the GPU drivers through probe.py, so that one that hangs costs only the GPUs' figures."""

from __future__ import annotations

import contextlib
import os
import sys
import zlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Optional

import msgspec

from ...errors import SourceError
from ...model.snapshot import Dataset, SectionStatus
from ..readers import Threads

if TYPE_CHECKING:
    from .host import Host

PROBE = os.path.join(os.path.dirname(__file__), "gpu_probe.py")
# These may be how this Python finds nvidia-ml-py, and how that finds the driver's library.
_VARIABLES = ("LD_LIBRARY_PATH", "PYTHONHOME", "PYTHONPATH", "PYTHONUSERBASE")
_CARDS: Dataset[Cards] = Dataset("cards")


class Card(msgspec.Struct):
    vendor: str
    id: str
    minor: Optional[int] = None
    is_split: bool = False
    """Into MIG slices or AMD's partitions."""
    busy: Optional[float] = None
    memory: Optional[int] = None
    watts: Optional[float] = None
    pids: list[int] = []


class Cards(msgspec.Struct):
    cards: list[Card] = []
    """Each vendor's in the order of the PCI bus."""
    errors: list[str] = []


def vendors_on(host: Host) -> list[str]:
    """Whose cards the host has, by files that no driver is asked for."""
    has_nvidia = host.stat("/proc/driver/nvidia") or host.stat("/dev/nvidiactl")
    names = (name for name in host.folders("/sys/class/drm") or () if name.startswith("renderD"))
    ids = [(host.text(f"/sys/class/drm/{name}/device/vendor") or "").strip() for name in names]
    vendors = []
    if has_nvidia:
        vendors.append("nvidia")
    if "0x1002" in ids:
        vendors.append("amd")
    return vendors


def ask_drivers(root: str, vendors: Sequence[str], seconds: float, deadline: float) -> Cards:
    """`seconds` is how far back the cards' load is of interest."""
    from ..process import stream

    def ask(_: SectionStatus) -> Cards:
        name = probe_name(root)
        if pid := _earlier_probe(name):
            raise SourceError(f"process {pid} still waits for it, so it is not asked again")
        env = {key: os.environ[key] for key in _VARIABLES if key in os.environ}
        argv = [sys.executable, PROBE, root, name, str(seconds), *vendors]
        answer = b"".join(stream(argv, env, deadline, 16 << 20, "the query"))
        return msgspec.json.decode(answer, type=Cards)

    # In a thread, since a child that is stuck in the kernel cannot even be reaped.
    result = Threads().start({_CARDS: ask}, deadline)().of(_CARDS)
    return result.records or Cards(
        errors=[f"the GPU driver does not answer: {result.status.error}"]
    )


def probe_name(root: str) -> str:
    """The kernel keeps 15 characters."""
    return f"slurm-gpu-{zlib.crc32(os.fsencode(root)) % (1 << 20):05x}"


def _earlier_probe(name: str) -> str | None:
    """By its name, which needs no state file. Others could take the name, but not the uid."""
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            with open(f"/proc/{pid}/comm", "rb", buffering=0) as file:
                if file.read(32).strip() != name.encode():
                    continue
            with open(f"/proc/{pid}/status", errors="replace") as text:
                status = {key: rest for key, *rest in map(str.split, text)}
            has_ended = status["State:"][0] in "ZX" and status["Threads:"] == ["1"]
            if int(status["Uid:"][0]) == os.getuid() and not has_ended:
                return pid
    return None
