"""Prints this host's GPUs as JSON: `python gpu_probe.py ROOT NAME SECONDS VENDOR...`.

It runs in a process of its own, since a driver can hang for good, and imports nothing of ours. It
gives itself the NAME, by which later collections see that it hangs. A card's `busy` is the mean of
the driver's samples from the last SECONDS, from 0 to 1. What a card cannot tell is null.

With `-` for SECONDS it stays, and answers each line of its input, which gives the SECONDS, with one
line. Each reading is then taken by a fork, and the process that stays never loads a driver's
library. So whatever nvmlShutdown leaves behind, nothing holds a card open between two readings,
nothing leaks, and an upgraded library is used at once.

`Card` in gpu_drivers.py describes the keys.
"""

from __future__ import annotations

import contextlib
import glob
import json
import os
import select
import sys
import time
from collections.abc import Sequence
from typing import Any, NoReturn

Card = dict[str, Any]
# amdgpu keeps no samples, so it is asked this often, and this many seconds apart.
AMD_SAMPLES = 10
AMD_PAUSE = 0.05
_AMD_PCI_VENDOR = "0x1002"
# An AMD card that is not partitioned is in this mode, or is too old to have one.
_AMD_WHOLE_MODES = ("SPX", "")
# The calls with no version raise where the driver is older than the library.
_NVML_PROCESS_LISTS = (
    "nvmlDeviceGetComputeRunningProcesses_v3",
    "nvmlDeviceGetComputeRunningProcesses_v2",
    "nvmlDeviceGetGraphicsRunningProcesses_v3",
    "nvmlDeviceGetGraphicsRunningProcesses_v2",
    "nvmlDeviceGetMPSComputeRunningProcesses_v3",
    "nvmlDeviceGetMPSComputeRunningProcesses_v2",
)
# A probe that stays ends when it has not been asked for this many seconds.
IDLE_SECONDS = 600
# Its name while it is not in a driver, which no collection takes for that of a probe that hangs.
IDLE_NAME = "slurm-gpu-idle"
_STDOUT = 1
_STDERR = 2


def nvidia_cards(seconds: float, errors: list[str]) -> list[Card]:
    """Return NVIDIA's cards in the order of the PCI bus, and add what fails to `errors`."""
    try:
        import pynvml
    except ImportError:
        errors.append(
            "NVIDIA cards need nvidia-ml-py: install slurm-collectors with the extra nvidia"
        )
        return []
    try:
        pynvml.nvmlInit()
        count = pynvml.nvmlDeviceGetCount()
    except pynvml.NVMLError as error:
        errors.append(f"the NVIDIA driver does not answer: {error}")
        return []
    cards = []
    for index in range(count):
        try:
            handle = pynvml.nvmlDeviceGetHandleByIndex(index)
            cards.append(NvidiaDevice(pynvml, handle).describe(seconds))
        except pynvml.NVMLError as error:
            errors.append(f"NVIDIA card {index} does not answer: {error}")
    with contextlib.suppress(pynvml.NVMLError):
        pynvml.nvmlShutdown()
    return cards


class NvidiaDevice:
    """One card, asked through the module `nvml`."""

    def __init__(self, nvml: Any, handle: object) -> None:
        self._nvml = nvml
        self._handle = handle

    def describe(self, seconds: float) -> Card:
        """Return the card's figures. Only a card that does not give its UUID raises."""
        is_split = self._is_mig_enabled()
        milliwatts = self._ask("nvmlDeviceGetPowerUsage")
        return {
            "vendor": "nvidia",
            "id": self._nvml.nvmlDeviceGetUUID(self._handle),
            "minor": self._ask("nvmlDeviceGetMinorNumber"),
            "is_split": is_split,
            "busy": None if is_split else self._load(seconds),
            "memory": self._memory_used(),
            "watts": None if milliwatts is None else milliwatts / 1000,
            "pids": self._pids(),
        }

    def _ask(self, function: str, *arguments: object) -> Any:
        """Call an NVML function for this card, and return None if the card cannot answer."""
        try:
            return getattr(self._nvml, function)(self._handle, *arguments)
        except self._nvml.NVMLError:
            return None

    def _is_mig_enabled(self) -> bool:
        modes = self._ask("nvmlDeviceGetMigMode")
        if not modes:
            return False
        current_mode, _pending_mode = modes
        return bool(current_mode == self._nvml.NVML_DEVICE_MIG_ENABLE)

    def _load(self, seconds: float) -> float | None:
        """Return the mean of the driver's samples, or else the present load."""
        since_microseconds = int((time.time() - seconds) * 1e6)
        kind = self._nvml.NVML_GPU_UTILIZATION_SAMPLES
        percents = []
        if answer := self._ask("nvmlDeviceGetSamples", kind, since_microseconds):
            value_type, samples = answer
            if value_type == self._nvml.NVML_VALUE_TYPE_UNSIGNED_INT:
                percents = [sample.sampleValue.uiVal for sample in samples]
        if not percents:
            rates = self._ask("nvmlDeviceGetUtilizationRates")
            percents = [rates.gpu] if rates else []
        return _mean_load(percents)

    def _memory_used(self) -> int | None:
        memory = self._ask("nvmlDeviceGetMemoryInfo", self._nvml.nvmlMemory_v2)
        if not memory:
            # The first version also counts what the driver reserves for itself.
            memory = self._ask("nvmlDeviceGetMemoryInfo")
        return memory.used if memory else None

    def _pids(self) -> list[int]:
        pids = set()
        for function in _NVML_PROCESS_LISTS:
            if hasattr(self._nvml, function):
                for process in self._ask(function) or ():
                    pids.add(process.pid)
        return sorted(pids)


def amd_cards(root: str) -> list[Card]:
    """Return AMD's cards in the order of the PCI bus, from amdgpu's files in sysfs."""
    all_devices = glob.glob(f"{glob.escape(root)}/sys/class/drm/renderD*/device")
    devices = [device for device in all_devices if _text(f"{device}/vendor") == _AMD_PCI_VENDOR]
    devices.sort(key=os.path.realpath)
    awake = [device for device in devices if _text(f"{device}/power/runtime_status") != "suspended"]
    percents_by_device = _sample_amd_load(awake)
    cards = []
    for device in devices:
        minor = int(_parent_name(device).removeprefix("renderD"))
        unique_id = _text(f"{device}/unique_id") or f"renderD{minor}"
        # A question would wake a card that sleeps, and it sleeps only when it has no work.
        is_split = False
        busy: float | None = 0.0
        watts = None
        if device in awake:
            is_split = _text(f"{device}/current_compute_partition") not in _AMD_WHOLE_MODES
            busy = None if is_split else _mean_load(percents_by_device[device])
            watts = _amd_watts(device)
        cards.append(
            {
                "vendor": "amd",
                "id": f"GPU-{unique_id}",
                "minor": minor,
                "is_split": is_split,
                "busy": busy,
                "memory": _number(f"{device}/mem_info_vram_used"),
                "watts": watts,
                "pids": _amd_pids(root, minor),
            }
        )
    return cards


def _sample_amd_load(devices: list[str]) -> dict[str, list[int]]:
    """Return each card's readings of its load, in percent."""
    percents: dict[str, list[int]] = {device: [] for device in devices}
    if not devices:
        return percents
    for turn in range(AMD_SAMPLES):
        if turn > 0:
            time.sleep(AMD_PAUSE)
        for device in devices:
            percent = _number(f"{device}/gpu_busy_percent")
            if percent is not None:
                percents[device].append(percent)
    return percents


def _amd_watts(device: str) -> float | None:
    for sensor in glob.glob(f"{glob.escape(device)}/hwmon/*"):
        for file in ("power1_average", "power1_input"):
            microwatts = _number(f"{sensor}/{file}")
            if microwatts is not None:
                return microwatts / 1e6
    return None


def _amd_pids(root: str, minor: int) -> list[int]:
    """Return the processes that have memory on a card. Each has a file for every card it sees.

    topology/nodes/2/properties    drm_render_minor 128
    topology/nodes/2/gpu_id        500
    proc/4242/vram_500             4096
    """
    kfd = f"{glob.escape(root)}/sys/class/kfd/kfd"
    pids = []
    for node in glob.glob(f"{kfd}/topology/nodes/*"):
        if f"drm_render_minor {minor}" not in _text(f"{node}/properties").split("\n"):
            continue
        gpu_id = _number(f"{node}/gpu_id")
        for vram_file in glob.glob(f"{kfd}/proc/[0-9]*/vram_{gpu_id}"):
            if _number(vram_file):
                pids.append(int(_parent_name(vram_file)))
    return sorted(pids)


def _parent_name(path: str) -> str:
    return os.path.basename(os.path.dirname(path))


def _mean_load(percents: list[int]) -> float | None:
    """Return the mean from 0 to 1, without readings over 100%, which cannot be true."""
    possible = [percent for percent in percents if percent <= 100]
    if not possible:
        return None
    return sum(possible) / len(possible) / 100


def _text(path: str) -> str:
    try:
        with open(path, errors="replace") as file:
            return file.read().strip()
    except OSError:
        return ""


def _number(path: str) -> int | None:
    text = _text(path)
    return int(text) if text.isascii() and text.isdigit() else None


def print_cards(root: str, seconds: float, vendors: Sequence[str]) -> None:
    """Ask the drivers, and print their answer with no newline."""
    # A driver may print too, so all but our answer goes to stderr.
    with open(os.dup(_STDOUT), "w") as output:
        os.dup2(_STDERR, _STDOUT)
        cards = []
        errors: list[str] = []
        if "nvidia" in vendors:
            cards += nvidia_cards(seconds, errors)
        if "amd" in vendors:
            cards += amd_cards(root)
        output.write(json.dumps({"cards": cards, "errors": errors}))


def serve(root: str, name: str, vendors: Sequence[str]) -> None:
    """Take a reading for each line of stdin, until it closes or stays silent, or a fork fails."""
    if "nvidia" in vendors:
        # This is most of a new probe's cost. The driver's library is not loaded before nvmlInit.
        with contextlib.suppress(ImportError):
            import pynvml  # noqa: F401
    _take_name(IDLE_NAME)
    while question := sys.stdin.readline():
        pid = os.fork()
        if pid == 0:
            _read_and_exit(root, name, float(question), vendors)
        _, wait_status = os.waitpid(pid, 0)
        status = os.waitstatus_to_exitcode(wait_status)
        if status < 0:
            sys.exit(f"its reading was killed by signal {-status}")
        if status > 0:
            sys.exit(status)
        # A driver can also hang when its files are closed, so the answer is whole only now.
        os.write(_STDOUT, b"\n")
        is_asked, _, _ = select.select([sys.stdin], [], [], IDLE_SECONDS)
        if not is_asked:
            return


def _read_and_exit(root: str, name: str, seconds: float, vendors: Sequence[str]) -> NoReturn:
    """Do a fork's work. If that raises, Python prints the error and exits with 1."""
    _take_name(name)
    print_cards(root, seconds, vendors)
    # Python's own way out would cost more than the reading.
    os._exit(0)


def _take_name(name: str) -> None:
    with contextlib.suppress(OSError), open("/proc/self/comm", "w") as file:
        file.write(name)


def main(root: str, name: str, seconds: str, *vendors: str) -> None:
    _take_name(name)
    if seconds == "-":
        serve(root, name, vendors)
    else:
        print_cards(root, float(seconds), vendors)


if __name__ == "__main__":
    main(*sys.argv[1:])
