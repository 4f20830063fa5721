"""`/nodes` and `/node/NAME`."""

from __future__ import annotations

from functools import partial
from typing import Annotated, Optional

from msgspec import Meta, Struct

from ...model.nodes import Node
from ...model.snapshot import SectionStatus
from .. import gres
from ..tres import MIB, resources
from .decode import Envelope, read_rows
from .values import Number, Text, Words, parse_int, parse_words

# A row with a count that is negative, or is Slurm's 64-bit mark for unset, is rejected.
_Count = Annotated[int, Meta(ge=0, le=2**63 - 1)]


class _Energy(Struct):
    current_watts: Number = None


class _NodeRow(Struct, gc=False):
    """Memory is in MiB, and `cpu_load` in hundredths."""

    name: Text
    state: Words
    partitions: Words
    cpus: _Count
    alloc_cpus: _Count
    real_memory: _Count
    alloc_memory: _Count
    gres: Text
    gres_used: Text
    tres: Text = None
    cpu_load: Number = None
    reason: Text = None
    reason_changed_at: Number = None
    owner: Text = None
    mcs_label: Text = None
    sockets: Number = None
    features: Words = None
    # Only in v0.0.38.
    state_flags: Words = None
    free_memory: Number = None
    # From v0.0.39.
    effective_cpus: Number = None
    specialized_memory: Number = None
    free_mem: Number = None
    energy: Optional[_Energy] = None


# {"nodes": [{"name": "a3", "state": ["MIXED", "DRAIN"], "partitions": ["gpu", "all"],
#             "cpus": 64, "effective_cpus": 64, "alloc_cpus": 4, "cpu_load": 235,
#             "real_memory": 512000, "alloc_memory": 16384, "free_mem": {"number": 22765},
#             "gres": "gpu:a100:4", "gres_used": "gpu:a100:1",
#             "tres": "cpu=64,mem=500G,billing=64,gres/gpu=4,gres/gpu:a100=4",
#             "reason": "won't boot | see ticket, 12"}]}
# v0.0.38 has "state": "mixed", "state_flags": ["DRAIN"].
def parse_nodes(answer: Envelope, status: SectionStatus, tracked: set[str]) -> list[Node]:
    """Return the nodes, and add to `tracked` their TRES, which are in AccountingStorageTRES."""
    return read_rows(answer, "nodes", _NodeRow, partial(_node, tracked), status)


def _node(tracked: set[str], row: _NodeRow) -> Node | None:
    # The controller blanks the name of a node that it hides, such as a FUTURE one.
    if not row.name:
        return None
    state_words = parse_words(row.state) + parse_words(row.state_flags)
    base_state, *flags = [word.upper() for word in state_words]
    for tres in parse_words(row.tres):
        tres_name, _, _ = tres.partition("=")
        tracked.add(tres_name.lower())

    # CoreSpecCount and MemSpecLimit keep some from jobs. v0.0.38 shows the first only in TRES.
    cpus_for_jobs = parse_int(row.effective_cpus) or resources(row.tres or "").cpus or row.cpus
    system_mib = parse_int(row.specialized_memory) or 0
    free_mib = parse_int(row.free_memory if row.free_mem is None else row.free_mem)
    load_hundredths = parse_int(row.cpu_load)
    watts = None
    if row.energy:
        # A node with no energy plugin reports 0.
        watts = parse_int(row.energy.current_watts) or None
    reason_time = None
    if row.reason:
        reason_time = parse_int(row.reason_changed_at) or None
    distinct_partitions = dict.fromkeys(parse_words(row.partitions))

    return Node(
        name=row.name,
        state=base_state,
        flags=frozenset(flags),
        partitions=tuple(distinct_partitions),
        cpus=cpus_for_jobs,
        cpus_allocated=row.alloc_cpus,
        memory=max(0, row.real_memory - system_mib) * MIB,
        memory_allocated=row.alloc_memory * MIB,
        gpus=gres.gpus(row.gres or "", row.gres_used or ""),
        cpus_installed=row.cpus,
        memory_installed=row.real_memory * MIB,
        os_memory_free=None if free_mib is None else free_mib * MIB,
        load=None if load_hundredths is None else load_hundredths / 100,
        watts=watts,
        reason=row.reason or "",
        reason_time=reason_time,
        owned=bool(row.owner or row.mcs_label),
        sockets=parse_int(row.sockets) or 1,
        features=tuple(parse_words(row.features)),
        other_gres=gres.other_gres(row.gres or "", row.gres_used or ""),
    )
