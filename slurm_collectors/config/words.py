"""Fixed words that several blocks accept."""

from typing import Literal

SectionName = Literal[
    "nodes",
    "jobs",
    "fairshare",
    "scheduler",
    "licenses",
    "reservations",
    "node_detail",
    "local_node",
    "limits",
    "usage",
]
SchemaName = Literal["native", "slurm-influxdb", "cluster-util", "sshare", "gpu-hours"]
