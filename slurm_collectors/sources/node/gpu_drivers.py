"""Asks the GPU drivers through gpu_probe.py, so that one that hangs costs only GPUs' figures."""

from __future__ import annotations

import os
import sys
from binascii import crc32
from collections.abc import Sequence
from typing import TYPE_CHECKING, Optional

import msgspec

from ...errors import SourceError
from ...model.snapshot import Dataset, SectionStatus
from ..readers import Threads

if TYPE_CHECKING:
    from .host import Host

PROBE = os.path.join(os.path.dirname(__file__), "gpu_probe.py")
MAX_ANSWER_BYTES = 16 << 20
# These may be how this Python finds nvidia-ml-py, and how that finds the driver's library.
_PROBE_VARIABLES = ("LD_LIBRARY_PATH", "PYTHONHOME", "PYTHONPATH", "PYTHONUSERBASE")
_AMD_PCI_VENDOR = "0x1002"
_CARDS: Dataset[Cards] = Dataset("cards")


class Card(msgspec.Struct):
    """One GPU, as its driver reports it. A figure that it does not give is None."""

    vendor: str
    """`nvidia` or `amd`."""
    id: str
    """Its UUID, as Slurm spells it."""
    minor: Optional[int] = None
    """The minor number of its device file."""
    is_split: bool = False
    """It is divided into MIG slices or AMD's partitions."""
    busy: Optional[float] = None
    """The part of the time for which it worked, from 0 to 1."""
    memory: Optional[int] = None
    """The bytes in use."""
    watts: Optional[float] = None
    pids: list[int] = []


class Cards(msgspec.Struct):
    """The drivers' answer.

    {"cards": [{"vendor": "nvidia", "id": "GPU-5b1c", "minor": 0, "busy": 0.93}], "errors": []}
    """

    cards: list[Card] = []
    """Each vendor's cards, in the order of the PCI bus."""
    errors: list[str] = []


def vendors_on(host: Host) -> list[str]:
    """Return the vendors of the host's GPUs, from files that need no answer from a driver."""
    vendors = []
    if host.stat("/proc/driver/nvidia") or host.stat("/dev/nvidiactl"):
        vendors.append("nvidia")
    for name in host.folders("/sys/class/drm"):
        if not name.startswith("renderD"):
            continue
        pci_vendor = host.text(f"/sys/class/drm/{name}/device/vendor") or ""
        if pci_vendor.strip() == _AMD_PCI_VENDOR:
            vendors.append("amd")
            break
    return vendors


def ask_drivers(root: str, vendors: Sequence[str], seconds: float, deadline: float) -> Cards:
    """Return these vendors' cards, with their load in the last `seconds`. It raises nothing."""
    from ..process import stream

    def run_probe(_: SectionStatus) -> Cards:
        name = probe_name(root)
        if pid := _hanging_probe(name):
            raise SourceError(f"process {pid} still waits for it, so it is not asked again")
        env = {key: os.environ[key] for key in _PROBE_VARIABLES if key in os.environ}
        argv = [sys.executable, PROBE, root, name, str(seconds), *vendors]
        answer = b"".join(stream(argv, env, deadline, MAX_ANSWER_BYTES, "the query"))
        return msgspec.json.decode(answer, type=Cards)

    # In a thread, since a child that is stuck in the kernel cannot even be reaped.
    wait = Threads().start({_CARDS: run_probe}, deadline)
    result = wait().of(_CARDS)
    if not result.records:
        return Cards(errors=[f"the GPU driver does not answer: {result.status.error}"])
    return result.records


def probe_name(root: str) -> str:
    """Return the process name of the probe for a `local_jobs.root`, in the kernel's 15 letters."""
    checksum = f"{crc32(os.fsencode(root)):08x}"
    return f"slurm-gpu-{checksum[-5:]}"


def _hanging_probe(name: str) -> str | None:
    """Return the pid of an earlier probe that still runs. Its name finds it with no state file."""
    for pid in os.listdir("/proc"):
        try:
            if pid.isdigit() and _is_our_running_probe(pid, name):
                return pid
        except OSError:  # It has ended, or is hidden from us.
            continue
    return None


def _is_our_running_probe(pid: str, name: str) -> bool:
    with open(f"/proc/{pid}/comm", "rb", buffering=0) as comm_file:
        if comm_file.read(32).strip() != name.encode():
            return False
    # State:    D (disk sleep)
    # Uid:      65534   65534   65534   65534
    # Threads:  1
    first_word = {}
    with open(f"/proc/{pid}/status", errors="replace") as status_file:
        for line in status_file:
            words = line.split()
            if len(words) > 1:
                first_word[words[0]] = words[1]
    is_zombie = first_word["State:"] in ("Z", "X")
    if is_zombie and first_word["Threads:"] == "1":
        return False
    # Others could take the name, but not the uid.
    return int(first_word["Uid:"]) == os.getuid()
