"""The paths of FASRC's SlurmClusterStatusCollector for Diamond.

Its names are run together. In `tcpuhaswell` or `ugputres`, `t` is total and `u` is used. Its `tres`
is a number of CPUs or GPUs times their weight, and its `gflops` a multiple of that.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from ..metrics.declare import Row, metric
from ..metrics.view import View
from ..model.nodes import Node
from ..points import Point, float_field

SECTIONS = ("nodes",)
# The node features that the collector knows, with Harvard's weight for a CPU or a GPU of each.
_CPU_WEIGHTS = {
    "interlagos": 0.1,
    "abudhabi": 0.1,
    "ivybridge": 0.2,
    "haswell": 0.4,
    "broadwell": 0.4,
    "skylake": 0.5,
    "rome": 0.8,
    "cascadelake": 1.0,
}
_GPU_WEIGHTS = {
    "titanx": 2.2,
    "1080": 2.2,
    "k20m": 15.4,
    "k40m": 15.4,
    "k80": 15.4,
    "v100": 75.0,
    "rtx2080ti": 75.0,
    "p100": 75.0,
    "a40": 10.0,
    "a100": 209.1,
}
_GFLOPS_PER_TRES = 93.25
_MIB = 1024 * 1024
# The collector's names for Slurm's base states.
_BASE_STATES = {"IDLE": "idle", "MIXED": "mixed", "ALLOCATED": "alloc"}
_NOT_IN_SERVICE = {"DRAIN", "FAIL", "RESERVED", "MAINTENANCE", "NOT_RESPONDING", "INVALID_REG"}

_Sums = dict[str, float]


def _decimals_by_field() -> dict[str, int]:
    """Return every field's name, with the number of decimals that the collector gives it."""
    decimals = {
        "nodetot": 0,
        "cputot": 0,
        "cpualloc": 0,
        "realmem": 0,
        "memalloc": 0,
        "memload": 0,
        "gputot": 0,
        "gpualloc": 0,
        "cpuload": 2,
        "peralloc": 2,
    }
    for state in ("idle", "down", "drain", "mixed", "alloc", "comp", "res"):
        for amount in ("tot", "cpu", "mem", "gpu"):
            decimals[f"{state}{amount}"] = 0
    for total_or_used in ("t", "u"):
        for feature in _CPU_WEIGHTS:
            decimals[f"{total_or_used}cpu{feature}"] = 0
        for feature in _GPU_WEIGHTS:
            decimals[f"{total_or_used}gpu{feature}"] = 0
    for feature in _CPU_WEIGHTS:
        decimals[f"umem{feature}"] = 0
    for prefix in ("tcpu", "tgpu", "tmem", "t", "ucpu", "ugpu", "umem", "u"):
        decimals[f"{prefix}tres"] = 1
    for prefix in ("tc", "tg", "t", "uc", "ug", "u"):
        decimals[f"{prefix}gflops"] = 1
    return decimals


_DECIMALS = _decimals_by_field()


def _graphite_path(_point: Point, field: str) -> str:
    return f"servers.{{host}}.lsload.{field}"


@metric(
    "lsload",
    "Sums over the nodes, with memory in MiB.",
    sections=SECTIONS,
    fields=(float_field(name, "A sum over the nodes.") for name in _DECIMALS),
    native=False,
    graphite_path=_graphite_path,
)
def lsload(view: View) -> Iterator[Row]:
    sums: _Sums = defaultdict(float)
    for node in view.nodes:
        if node.state != "FUTURE":
            _add_node(sums, node)
    yield (), {name: round(sums[name], decimals) for name, decimals in _DECIMALS.items()}


def _add_node(sums: _Sums, node: Node) -> None:
    cpus = node.cpus_installed
    memory = node.memory_installed // _MIB
    memory_allocated = min(memory, node.memory_allocated // _MIB)
    gpus = sum(of_type.configured for of_type in node.gpus)
    gpus_allocated = sum(of_type.allocated for of_type in node.gpus)

    sums["nodetot"] += 1
    sums["cputot"] += cpus
    sums["cpualloc"] += node.cpus_allocated
    sums["realmem"] += memory
    sums["memalloc"] += memory_allocated
    sums["gputot"] += gpus
    sums["gpualloc"] += gpus_allocated
    sums["cpuload"] += node.load or 0
    if node.os_memory_free is not None:
        sums["memload"] += memory - node.os_memory_free // _MIB

    cpu_ratio = node.cpus_allocated / max(1, cpus)
    memory_ratio = memory_allocated / max(1, memory)
    gpu_ratio = gpus_allocated / max(1, gpus)
    sums["peralloc"] += max(cpu_ratio, memory_ratio, gpu_ratio)

    for state in _states_of(node):
        sums[f"{state}tot"] += 1
        sums[f"{state}cpu"] += cpus
        sums[f"{state}mem"] += memory
        sums[f"{state}gpu"] += gpus

    for feature in _CPU_WEIGHTS.keys() & (node.features or ()):
        weight = _CPU_WEIGHTS[feature]
        _add_weighted(sums, "t", "cpu", feature, cpus, weight)
        _add_weighted(sums, "u", "cpu", feature, node.cpus_allocated, weight)
        # The collector counts memory in CPUs: half of a node's memory is half of its CPUs.
        _add_weighted(sums, "t", "mem", feature, cpus, weight)
        _add_weighted(sums, "u", "mem", feature, cpus * memory_ratio, weight)
    for feature in _GPU_WEIGHTS.keys() & (node.features or ()):
        weight = _GPU_WEIGHTS[feature]
        _add_weighted(sums, "t", "gpu", feature, gpus, weight)
        _add_weighted(sums, "u", "gpu", feature, gpus_allocated, weight)


def _add_weighted(
    sums: _Sums, total_or_used: str, resource: str, feature: str, amount: float, weight: float
) -> None:
    """Add a node's amount of `cpu`, `mem` or `gpu` to its feature's sum, to TRES and to GFLOPS."""
    tres = amount * weight
    sums[f"{total_or_used}{resource}{feature}"] += amount
    sums[f"{total_or_used}{resource}tres"] += tres
    sums[f"{total_or_used}tres"] += tres
    if resource == "mem":
        return
    gflops = tres * _GFLOPS_PER_TRES
    cpu_or_gpu = "c" if resource == "cpu" else "g"
    sums[f"{total_or_used}{cpu_or_gpu}gflops"] += gflops
    sums[f"{total_or_used}gflops"] += gflops


def _states_of(node: Node) -> list[str]:
    """Return the collector's states that a node is in. `comp` and `res` come on top of another."""
    states = []
    is_empty = node.state == "IDLE" and "COMPLETING" not in node.flags
    if node.state == "DOWN":
        states.append("down")
    elif "DRAIN" in node.flags:
        states.append("down" if is_empty else "drain")
    elif node.state in _BASE_STATES and node.flags.isdisjoint(_NOT_IN_SERVICE):
        states.append(_BASE_STATES[node.state])
    if "COMPLETING" in node.flags:
        states.append("comp")
    if "RESERVED" in node.flags:
        states.append("res")
    return states


METRICS = [lsload]
