"""Single jobs in full, for the output that stores them."""

from __future__ import annotations

from typing import Optional

from msgspec import Struct


class JobDetail(Struct, array_like=True, gc=False):
    """One of the controller's job records, ended ones included. None is not set, or not known."""

    id: int
    array_id: Optional[int]
    array_task: Optional[int]
    """None too for the record that holds an array's pending tasks."""
    name: str
    state: str
    """As squeue spells it: RUNNING, COMPLETED and so on."""
    uid: int
    user: str
    gid: int
    cluster: str
    partition: str
    command: str
    directory: str
    is_batch: bool
    batch_host: str
    nodes: list[str]
    node_count: Optional[int]
    cpus: Optional[int]
    tasks: Optional[int]
    tasks_per_node: Optional[int]
    cpus_per_task: Optional[int]
    priority: Optional[int]
    time_limit: Optional[int]
    deadline: Optional[int]
    submit: Optional[int]
    preempted: Optional[int]
    eligible: Optional[int]
    start: Optional[int]
    end: Optional[int]
    resized: Optional[int]
    restarts: Optional[int]
    wait_status: Optional[int]
    """As from waitpid: the exit code times 256, or else the signal."""
    derived_wait_status: Optional[int]
    cpus_by_node: dict[str, int] = {}
    memory_per_node: Optional[int] = None
    memory_per_cpu: Optional[int] = None
    suspended: Optional[int] = None

    def spread(self, counts: dict[str, int]) -> dict[str, int]:
        """The job's CPUs by node, or nothing if these counts do not fit the job.

        They may be of cores or of threads, whichever of the two the job's CPUs are.
        """
        cpus, total = self.cpus or 0, sum(counts.values())
        if cpus and len(self.nodes) == 1:
            return {self.nodes[0]: cpus}
        if not cpus or not total or counts.keys() != set(self.nodes):
            return {}
        shares = {name: count * cpus // total for name, count in counts.items()}
        fits = max(cpus, total) % min(cpus, total) == 0 and sum(shares.values()) == cpus
        return shares if fits else {}
