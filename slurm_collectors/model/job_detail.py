"""Single jobs in full, for the output that stores them."""

from __future__ import annotations

from typing import Optional

from msgspec import Struct


class JobDetail(Struct, array_like=True, gc=False):
    """One of slurmctld's job records, which may be of a job that has ended.

    None means that a value is not set, or is unknown.
    """

    id: int
    array_id: Optional[int]
    array_task: Optional[int]
    """None outside an array, and for the record that holds an array's pending tasks."""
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
    """DerivedExitCode, the highest of the job's steps, in the form that waitpid gives."""
    cpus_by_node: dict[str, int] = {}
    memory_per_node: Optional[int] = None
    memory_per_cpu: Optional[int] = None
    suspended: Optional[int] = None

    def scale_cpus_by_node(self, counts: dict[str, int]) -> dict[str, int]:
        """Return the job's CPUs by node, or {} if Slurm's `counts` by node do not fit the job.

        The counts may be of cores where the job's CPUs are threads, or the other way round, so they
        are scaled to add up to the job's CPUs.
        """
        if not self.cpus:
            return {}
        if len(self.nodes) == 1:
            return {self.nodes[0]: self.cpus}
        total = sum(counts.values())
        if not total or set(counts) != set(self.nodes):
            return {}
        is_multiple = self.cpus % total == 0 or total % self.cpus == 0
        cpus_by_node = {node: count * self.cpus // total for node, count in counts.items()}
        if is_multiple and sum(cpus_by_node.values()) == self.cpus:
            return cpus_by_node
        return {}
