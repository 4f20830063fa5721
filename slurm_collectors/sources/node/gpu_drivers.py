"""Asks the GPU drivers through gpu_probe.py, so that one that hangs costs only GPUs' figures."""

from __future__ import annotations

import atexit
import contextlib
import os
import sys
import time
from binascii import crc32
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, Optional

import msgspec

from ...errors import SourceError
from ...model.snapshot import Dataset, SectionStatus
from ..readers import Threads

if TYPE_CHECKING:
    from ..process import StayingCommand
    from .host import Host

PROBE = os.path.join(os.path.dirname(__file__), "gpu_probe.py")
MAX_ANSWER_BYTES = 16 << 20
# These may be how this Python finds nvidia-ml-py, and how that finds the driver's library.
_PROBE_VARIABLES = ("LD_LIBRARY_PATH", "PYTHONHOME", "PYTHONPATH", "PYTHONUSERBASE")
# Another agent's reading, or one that was just killed, gets this long before it counts as hung.
_SECONDS_FOR_OTHER_PROBE = 1.0
_POLL_SECONDS = 0.25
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


class _Launch(NamedTuple):
    """What a probe is started with. A probe that stays is of no use for anything else."""

    root: str
    vendors: list[str]
    env: dict[str, str]


# The probe that waits for the next collection, if there is one. A thread takes it out to ask it.
_idle_probes: list[tuple[_Launch, StayingCommand]] = []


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
    """Return these vendors' cards, with their load in the last `seconds`. It raises nothing.

    A probe that has answered without an error stays for the next call, until `end_probe`.
    """
    env = {key: os.environ[key] for key in _PROBE_VARIABLES if key in os.environ}
    launch = _Launch(root, list(vendors), env)

    def run_probe(_: SectionStatus) -> Cards:
        from ..process import CommandError

        # This saves the search of /proc as well. If the driver has hung since the last reading,
        # this probe is the only one that we lose to it, for the next would be a new one.
        if probe := _take_idle_probe(launch):
            with contextlib.suppress(CommandError):  # It was killed, or has waited too long.
                return _ask(probe, launch, seconds, deadline)
        return _ask(_start_probe(launch, deadline), launch, seconds, deadline)

    # In a thread, since a child that is stuck in the kernel cannot even be reaped.
    wait = Threads().start({_CARDS: run_probe}, deadline)
    result = wait().of(_CARDS)
    if not result.records:
        return Cards(errors=[f"the GPU driver does not answer: {result.status.error}"])
    return result.records


def end_probe() -> None:
    """End the probe that waits for the next collection, if there is one."""
    _take_idle_probe(None)


atexit.register(end_probe)
# A fork of this process must not ask its parent's probe.
os.register_at_fork(after_in_child=_idle_probes.clear)


def _take_idle_probe(launch: _Launch | None) -> StayingCommand | None:
    """Return the idle probe if it was started in this way, and end any other."""
    while True:
        try:
            probes_launch, probe = _idle_probes.pop()
        except IndexError:
            return None
        if probes_launch == launch:
            return probe
        probe.close()


def _start_probe(launch: _Launch, deadline: float) -> StayingCommand:
    """Start a probe, or raise SourceError if an earlier one still hangs."""
    from ..process import StayingCommand

    name = probe_name(launch.root)
    last_look = min(time.monotonic() + _SECONDS_FOR_OTHER_PROBE, deadline) - _POLL_SECONDS
    while pid := _hanging_probe(name):
        if time.monotonic() > last_look:
            raise SourceError(f"process {pid} still waits for it, so it is not asked again")
        time.sleep(_POLL_SECONDS)
    argv = [sys.executable, PROBE, launch.root, name, "-", *launch.vendors]
    return StayingCommand(argv, launch.env, "the query")


def _ask(probe: StayingCommand, launch: _Launch, seconds: float, deadline: float) -> Cards:
    """Return the probe's answer. It is kept only if nothing went wrong."""
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(probe.close)
        answer = probe.ask(str(seconds), deadline, MAX_ANSWER_BYTES)
        cards = msgspec.json.decode(answer, type=Cards)
        if not cards.errors:
            cleanup.pop_all()
            _idle_probes.append((launch, probe))
    return cards


def probe_name(root: str) -> str:
    """Return the name of a probe while it reads a `local_jobs.root`, in the kernel's 15 letters."""
    checksum = f"{crc32(os.fsencode(root)):08x}"
    return f"slurm-gpu-{checksum[-5:]}"


def _hanging_probe(name: str) -> str | None:
    """Return the pid of a probe that is still reading. Its name finds it with no state file."""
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
