"""The paths of FASRC's SlurmClusterStatusCollector for Diamond."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from ..metrics.declare import Row, metric
from ..metrics.view import View
from ..model.nodes import Node
from ..points import float_field

SECTIONS = ("nodes",)
# The node features that it knows, with Harvard's weight for a CPU or a GPU of each.
_WEIGHTS = {
    "cpu": {
        **{"interlagos": 0.1, "abudhabi": 0.1, "ivybridge": 0.2, "haswell": 0.4, "broadwell": 0.4},
        **{"skylake": 0.5, "rome": 0.8, "cascadelake": 1.0},
    },
    "gpu": {
        **dict.fromkeys(("titanx", "1080"), 2.2),
        **dict.fromkeys(("k20m", "k40m", "k80"), 15.4),
        **dict.fromkeys(("v100", "rtx2080ti", "p100"), 75.0),
        **{"a40": 10.0, "a100": 209.1},
    },
}
_GFLOPS_PER_TRES = 93.25
_STATES = ("idle", "down", "drain", "mixed", "alloc", "comp", "res")
_NOT_IN_SERVICE = {"DRAIN", "FAIL", "RESERVED", "MAINTENANCE", "NOT_RESPONDING", "INVALID_REG"}
# Each name, with its number of decimals.
_DIGITS = {
    **dict.fromkeys(("nodetot", "cputot", "cpualloc", "realmem", "memalloc", "memload"), 0),
    **{"gputot": 0, "gpualloc": 0, "cpuload": 2, "peralloc": 2},
    **{state + what: 0 for state in _STATES for what in ("tot", "cpu", "mem", "gpu")},
    **{t + what + name: 0 for t in "tu" for what in _WEIGHTS for name in _WEIGHTS[what]},
    **{f"umem{name}": 0 for name in _WEIGHTS["cpu"]},
    **{f"{t}{what}tres": 1 for t in "tu" for what in ("cpu", "gpu", "mem", "")},
    **{f"{t}{what}gflops": 1 for t in "tu" for what in ("c", "g", "")},
}


def _states(node: Node) -> Iterator[str]:
    is_drained = "DRAIN" in node.flags and node.state == "IDLE" and "COMPLETING" not in node.flags
    if node.state == "DOWN" or is_drained:
        yield "down"
    elif "DRAIN" in node.flags:
        yield "drain"
    elif not node.flags & _NOT_IN_SERVICE:
        yield node.state.lower()[:5]
    yield from (
        word for word, flag in (("comp", "COMPLETING"), ("res", "RESERVED")) if flag in node.flags
    )


def _parts(node: Node) -> Iterator[tuple[str, float]]:
    """What a node adds to each name."""
    cpus, memory = node.cpus_installed, node.memory_installed >> 20
    gpus, held = sum(x.configured for x in node.gpus), sum(x.allocated for x in node.gpus)
    memory_held = min(memory, node.memory_allocated >> 20)
    yield from {"nodetot": 1, "cputot": cpus, "cpualloc": node.cpus_allocated}.items()
    yield from {
        "realmem": memory,
        "memalloc": memory_held,
        "gputot": gpus,
        "gpualloc": held,
    }.items()
    yield "cpuload", node.load or 0
    yield "memload", 0 if node.os_memory_free is None else memory - (node.os_memory_free >> 20)
    shares = (node.cpus_allocated / max(1, cpus), memory_held / max(1, memory), held / max(1, gpus))
    yield "peralloc", max(shares)
    for state in _states(node):
        yield from zip((state + x for x in ("tot", "cpu", "mem", "gpu")), (1, cpus, memory, gpus))
    amounts: dict[str, dict[str, float]] = {
        "cpu": {"tcpu": cpus, "ucpu": node.cpus_allocated, "tmem": cpus, "umem": cpus * shares[1]},
        "gpu": {"tgpu": gpus, "ugpu": held},
    }
    for what, weights in _WEIGHTS.items():
        for feature in weights.keys() & (node.features or ()):
            for name, amount in amounts[what].items():
                weighted = amount * weights[feature]
                yield from (
                    (name + feature, amount),
                    (f"{name}tres", weighted),
                    (f"{name[0]}tres", weighted),
                )
                if not name.endswith("mem"):
                    for kind in (what[0], ""):
                        yield f"{name[0]}{kind}gflops", weighted * _GFLOPS_PER_TRES


@metric(
    "lsload",
    "Sums over the nodes, with memory in MiB.",
    sections=SECTIONS,
    fields=(float_field(name, "A sum over the nodes.") for name in _DIGITS),
    native=False,
    graphite_path=lambda _, field: f"servers.{{host}}.lsload.{field}",
)
def lsload(view: View) -> Iterator[Row]:
    sums: dict[str, float] = defaultdict(float)
    for node in view.nodes:
        for name, amount in _parts(node) if node.state != "FUTURE" else ():
            sums[name] += amount
    yield (), {name: round(sums[name], digits) for name, digits in _DIGITS.items()}


METRICS = [lsload]
