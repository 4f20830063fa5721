"""Prints this host's GPUs as JSON: `python probe.py ROOT NAME SECONDS VENDOR...`.

It runs in a process of its own, since a driver can hang for good, and imports nothing of ours. It
gives itself the NAME, by which later collections see that it hangs. A card's `busy` is the mean of
the driver's samples from the last SECONDS, from 0 to 1. What a card cannot tell is null.
"""

from __future__ import annotations

import contextlib
import glob
import json
import os
import re
import sys
import time
from collections.abc import Iterator
from typing import Any, Callable

Card = dict[str, Any]
# amdgpu keeps no samples, so it is asked this often, and this many seconds apart.
AMD_SAMPLES, AMD_PAUSE = 10, 0.05
_CLIENTS = ("Compute", "Graphics", "MPSCompute")


def nvidia(seconds: float, errors: list[str]) -> Iterator[Card]:
    try:
        import pynvml as nvml
    except ImportError:
        errors.append(
            "NVIDIA cards need nvidia-ml-py: install slurm-collectors with the extra nvidia"
        )
        return

    def ask(function: Callable[..., Any], *arguments: object) -> Any:
        try:
            return function(*arguments)
        except nvml.NVMLError:
            return None

    def busy(handle: object) -> float | None:
        since = int((time.time() - seconds) * 1e6)
        found = ask(nvml.nvmlDeviceGetSamples, handle, nvml.NVML_GPU_UTILIZATION_SAMPLES, since)
        is_usable = found and found[0] == nvml.NVML_VALUE_TYPE_UNSIGNED_INT
        percents = [each.sampleValue.uiVal for each in found[1]] if is_usable else []
        if not percents and (rates := ask(nvml.nvmlDeviceGetUtilizationRates, handle)):
            percents = [rates.gpu]
        return _mean(percents)

    def card(handle: object) -> Card:
        # The first version counts what the driver reserves for itself.
        memory = ask(nvml.nvmlDeviceGetMemoryInfo, handle, nvml.nvmlMemory_v2)
        memory = memory or ask(nvml.nvmlDeviceGetMemoryInfo, handle)
        milliwatts = ask(nvml.nvmlDeviceGetPowerUsage, handle)
        mig = ask(nvml.nvmlDeviceGetMigMode, handle)
        is_split = bool(mig and mig[0] == nvml.NVML_DEVICE_MIG_ENABLE)
        # The calls with no version raise where the driver is older than the library.
        names = (f"nvmlDeviceGet{kind}RunningProcesses_v{n}" for kind in _CLIENTS for n in (3, 2))
        lists = [getattr(nvml, name) for name in names if hasattr(nvml, name)]
        return {
            "vendor": "nvidia",
            "id": nvml.nvmlDeviceGetUUID(handle),
            "minor": ask(nvml.nvmlDeviceGetMinorNumber, handle),
            "is_split": is_split,
            "busy": None if is_split else busy(handle),
            "memory": memory.used if memory else None,
            "watts": None if milliwatts is None else milliwatts / 1000,
            "pids": sorted({each.pid for running in lists for each in ask(running, handle) or ()}),
        }

    try:
        nvml.nvmlInit()
        count = nvml.nvmlDeviceGetCount()
    except nvml.NVMLError as error:
        errors.append(f"the NVIDIA driver does not answer: {error}")
        return
    # NVML counts in the order of the PCI bus.
    for index in range(count):
        try:
            yield card(nvml.nvmlDeviceGetHandleByIndex(index))
        except nvml.NVMLError as error:
            errors.append(f"NVIDIA card {index} does not answer: {error}")
    ask(nvml.nvmlShutdown)


def amd(root: str) -> Iterator[Card]:
    devices = glob.glob(f"{glob.escape(root)}/sys/class/drm/renderD*/device")
    devices = sorted((d for d in devices if _text(f"{d}/vendor") == "0x1002"), key=os.path.realpath)
    # A question would wake a card that sleeps, and it sleeps only when it has no work.
    awake = [d for d in devices if _text(f"{d}/power/runtime_status") != "suspended"]
    percents: dict[str, list[int | None]] = {device: [] for device in awake}
    for turn in range(AMD_SAMPLES if awake else 0):
        time.sleep(AMD_PAUSE * bool(turn))
        for device in awake:
            percents[device].append(_number(f"{device}/gpu_busy_percent"))
    for device in devices:
        minor = int(device.split("/")[-2].removeprefix("renderD"))
        is_split = device in awake and _text(f"{device}/current_compute_partition") not in (
            "",
            "SPX",
        )
        sensors = [
            f"{folder}/power1_{kind}"
            for folder in glob.glob(f"{glob.escape(device)}/hwmon/*")
            for kind in ("average", "input")
        ]
        readings = (_number(each) for each in sensors if device in awake)
        microwatts = next((each for each in readings if each is not None), None)
        known = [each for each in percents.get(device, [0]) if each is not None]
        yield {
            "vendor": "amd",
            "id": f"GPU-{_text(f'{device}/unique_id') or f'renderD{minor}'}",
            "minor": minor,
            "is_split": is_split,
            "busy": None if is_split else _mean(known),
            "memory": _number(f"{device}/mem_info_vram_used"),
            "watts": None if microwatts is None else microwatts / 1e6,
            "pids": _amd_processes(f"{glob.escape(root)}/sys/class/kfd/kfd", minor),
        }


def _amd_processes(kfd: str, minor: int) -> list[int]:
    """Those that have memory on the card. A process has a file for every card that it can see."""
    pids = []
    for node in glob.glob(f"{kfd}/topology/nodes/*"):
        if re.search(rf"(?m)^drm_render_minor {minor}$", _text(f"{node}/properties")):
            files = glob.glob(f"{kfd}/proc/[0-9]*/vram_{_number(f'{node}/gpu_id')}")
            pids += [int(each.split("/")[-2]) for each in files if _number(each)]
    return sorted(pids)


def _mean(percents: list[int]) -> float | None:
    possible = [each for each in percents if each <= 100]
    return sum(possible) / len(possible) / 100 if possible else None


def _text(path: str) -> str:
    with contextlib.suppress(OSError), open(path, errors="replace") as file:
        return file.read().strip()
    return ""


def _number(path: str) -> int | None:
    text = _text(path)
    return int(text) if text.isascii() and text.isdigit() else None


def main(root: str, name: str, seconds: str, *vendors: str) -> None:
    with contextlib.suppress(OSError), open("/proc/self/comm", "w") as file:
        file.write(name)
    # A driver may print too.
    with open(os.dup(1), "w") as output:
        os.dup2(2, 1)
        errors: list[str] = []
        cards = list(nvidia(float(seconds), errors)) if "nvidia" in vendors else []
        cards += amd(root) if "amd" in vendors else ()
        json.dump({"cards": cards, "errors": errors}, output)


if __name__ == "__main__":
    main(*sys.argv[1:])
