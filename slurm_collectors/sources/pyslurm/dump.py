"""Prints what pyslurm knows of one dataset: `python dump.py DATASET [NODE | places]`.

It runs in a process of its own, since libslurm may block or exit, and imports nothing of ours.
Each line is JSON: `["row", {...}]` for each record, then `["end", ""]`, `["error", why]` or
`["unsupported", why]`. Recordings keep these lines. nodes.py and records.py read the rows, and
show a sample of each kind.

pyslurm is replacing its old classes (`pyslurm.job`) with new ones (`pyslurm.Jobs`). Where a release
has only the old one, its dictionaries are given the names of the new one's attributes.
"""

from __future__ import annotations

import ctypes
import functools
import importlib.util
import json
import os
import pwd
import re
import sys
from collections.abc import Iterable, Iterator
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from typing import Any, Callable

Row = dict[str, Any]

OLDEST_RELEASE = "24.11"
RELEASE_BY_API_VERSION = {
    38: "22.05",
    39: "23.02",
    40: "23.11",
    41: "24.05",
    42: "24.11",
    43: "25.05",
    44: "25.11",
    45: "26.05",
}
INSTALL_ADVICE = (
    "install the pyslurm of your Slurm release, built against its headers:"
    " `pip install 'pyslurm==25.11.*'` for Slurm 25.11, or pyslurm's git tag v24.11.0 for 24.11"
)

CONFIG_ATTRIBUTES = (
    "cluster_name",
    "version",
    "select_type_parameters",
    "accounting_storage_tres",
    "accounting_storage_type",
    "gres_types",
    "priority_type",
    "priority_flags",
    "private_data",
    "slurm_user_id",
    "preempt_type",
    "preempt_mode",
)
NODE_ATTRIBUTES = (
    "name",
    "state",
    "partitions",
    "total_cpus",
    "effective_cpus",
    "allocated_cpus",
    "real_memory",
    "allocated_memory",
    "memory_reserved_for_system",
    "free_memory",
    "cpu_load",
    "current_watts",
    "reason",
    "reason_time",
    "allocated_gres",
    "mcs_label",
    "sockets",
    "available_features",
)
PARTITION_ATTRIBUTES = (
    "name",
    "state",
    "is_root_only",
    "requires_reservation",
    "is_user_exclusive",
    "oversubscribe",
    "total_nodes",
    "max_cpus_per_node",
    "max_cpus_per_socket",
    "select_type_parameters",
    "priority_tier",
    "preempt_mode",
    "qos",
)
RESERVATION_ATTRIBUTES = ("name", "start_time", "end_time", "node_count")
# Each attribute of pyslurm.Job, and its key in the old class.
JOB_ATTRIBUTES = {
    "state": "job_state",
    "state_reason": "state_reason",
    "partition": "partition",
    "user_id": "user_id",
    "account": "account",
    "qos": "qos",
    "reservation": "resv_name",
    "array_tasks_waiting": "array_task_str",
    "submit_time": "submit_time",
    "eligible_time": "eligible_time",
    "start_time": "start_time",
    "id": "job_id",
    "num_nodes": "num_nodes",
}
JOB_ID_ATTRIBUTES = {
    "array_id": "array_job_id",
    "array_task_id": "array_task_id",
    "heterogeneous_id": "het_job_id",
    "heterogeneous_offset": "het_job_offset",
    "priority": "priority",
}

# Bits from slurm.h, which the old class for the config gives undecoded.
CR_MEMORY = 0x10
PRIORITY_FLAGS_FAIR_TREE = 0x20
PRIVATE_DATA_BITS = {
    "jobs": 0x01,
    "nodes": 0x02,
    "partitions": 0x04,
    "usage": 0x08,
    "users": 0x10,
    "accounts": 0x20,
    "reservations": 0x40,
}


class UnusableError(Exception):
    """pyslurm is missing, or is not built for this host's Slurm."""


class UnsupportedError(Exception):
    """This pyslurm cannot give the dataset, though Slurm's commands can."""


def import_pyslurm() -> Any:
    """Return the module pyslurm. Raises UnusableError unless it fits this host's libslurm."""
    spec = importlib.util.find_spec("pyslurm")
    if spec is None or spec.origin is None:
        raise UnusableError(f"pyslurm is not installed for {sys.executable}")
    try:
        # Before the import, which starts libslurm and may end the process.
        check_build(Path(spec.origin).parent)
        return importlib.import_module("pyslurm")
    except (ImportError, OSError) as error:
        raise UnusableError(f"pyslurm does not fit this host's libslurm ({error})") from None


def check_build(package: Path) -> None:
    """Raise UnusableError if the pyslurm in this folder is too old, or is for another Slurm.

    libslurmfull has no version in its name, so after an upgrade of Slurm an old build may still
    load, and read the wrong bytes of every record.
    """
    built_for = release_built_for(package)
    if built_for and built_for < OLDEST_RELEASE:
        raise UnusableError(
            f"this pyslurm is for Slurm {built_for}; {OLDEST_RELEASE} or later is needed"
        )
    installed = release_of_libslurm(package)
    is_known = built_for in RELEASE_BY_API_VERSION.values()
    if is_known and installed and installed != built_for:
        raise UnusableError(f"pyslurm is for Slurm {built_for}, but libslurm is {installed}")


def release_built_for(package: Path) -> str | None:
    """Return the Slurm release in pyslurm's version: 24.05 for `__version__ = "24.5.1"`."""
    # It is in version.py, which older releases call __version__.py.
    for path in package.glob("*version*.py"):
        match = re.search(r"__version__ = .(?P<year>\d+)\.(?P<month>\d+)", path.read_text())
        if match:
            return f"{match['year']}.{match['month'].zfill(2)}"
    return None


def release_of_libslurm(package: Path) -> str | None:
    """Return the release of the libslurm that pyslurm links to. Raises OSError if it won't load."""
    extension = package / f"api{EXTENSION_SUFFIXES[0]}"
    if not extension.exists():
        return None
    # With the flags that pyslurm itself loads its extensions with.
    library = ctypes.CDLL(str(extension), os.RTLD_GLOBAL | os.RTLD_DEEPBIND)
    if not hasattr(library, "slurm_api_version"):
        return None
    # As SLURM_VERSION_MAJOR in slurm.h.
    api_version = (library.slurm_api_version() >> 16) & 0xFF
    return RELEASE_BY_API_VERSION.get(api_version, "another release")


def read_attributes(record: Any, names: Iterable[str]) -> Row:
    """Return these attributes of a record. A byte that is not UTF-8 becomes text like `\\xe9`."""
    row = {}
    for name in names:
        try:
            row[name] = getattr(record, name)
        except UnicodeDecodeError as error:
            row[name] = error.object.decode(errors="backslashreplace")
    return row


def slurmctld_has(pyslurm: Any, function: str) -> bool:
    """Return whether the module pyslurm.slurmctld exists and has this function."""
    return hasattr(pyslurm, "slurmctld") and hasattr(pyslurm.slurmctld, function)


def dump_settings(pyslurm: Any) -> Iterator[Row]:
    yield load_config(pyslurm)


def load_config(pyslurm: Any) -> Row:
    """Return the controller's settings that we read."""
    if not slurmctld_has(pyslurm, "ping"):
        return load_old_config(pyslurm)
    config = pyslurm.slurmctld.Config.load()
    row = read_attributes(config, CONFIG_ATTRIBUTES)
    if hasattr(config, "preempt_parameters"):
        parameters = config.preempt_parameters or {}
        row["preempt_parameters"] = [f"{name}={value}" for name, value in parameters.items()]
    return row


def load_old_config(pyslurm: Any) -> Row:
    """Return the controller's settings from the old class. Only the flags we read are decoded."""
    config = pyslurm.config().get()
    row = {name: config.get(name) for name in CONFIG_ATTRIBUTES}
    schedules_memory = config["select_type_param"] & CR_MEMORY
    row["select_type_parameters"] = ["CR_MEMORY"] if schedules_memory else []
    is_fair_tree = config["priority_flags"] & PRIORITY_FLAGS_FAIR_TREE
    row["priority_flags"] = [] if is_fair_tree else ["NO_FAIR_TREE"]
    private_data = config["private_data"]
    row["private_data"] = [name for name, bit in PRIVATE_DATA_BITS.items() if private_data & bit]
    row["accounting_storage_tres"] = (config["accounting_storage_tres"] or "").split(",")
    row["preempt_mode"] = str(config["preempt_mode"])
    row["gres_types"] = config["gres_plugins"]
    return row


def dump_nodes(pyslurm: Any, name: str | None = None) -> Iterator[Row]:
    """Yield the node of this name, or else all nodes."""
    nodes = [pyslurm.Node.load(name)] if name else pyslurm.Nodes.load().values()
    tracked_tres = None
    for node in nodes:
        try:
            configured_gres = node.configured_gres
        except ValueError:
            raise UnsupportedError(f"pyslurm cannot read the Gres of {node.name}") from None
        # This costs an RPC, which a cluster without GRES is spared.
        if configured_gres and tracked_tres is None:
            config = load_config(pyslurm)
            tracked_tres = {tres.lower() for tres in config["accounting_storage_tres"]}
        row = read_attributes(node, NODE_ATTRIBUTES)
        row["configured_gres"] = configured_gres
        row["tracked_gres"] = tracked_gres(configured_gres, tracked_tres or set())
        row["has_owner"] = has_owner(node)
        yield row


def tracked_gres(configured_gres: Iterable[str], tracked_tres: set[str]) -> list[str]:
    """Return which of a node's GRES, such as `gpu:a100` and its total `gpu`, are tracked as TRES.

    pyslurm takes what is in use from TRES, and so sees only these.
    """
    names: set[str] = set()
    for name_and_type in configured_gres:
        name, _, _ = name_and_type.partition(":")
        names.update((name, name_and_type))
    return sorted(name for name in names if f"gres/{name}".lower() in tracked_tres)


def has_owner(node: Any) -> bool:
    """Return whether one user has the node to themselves, as under ExclusiveUser."""
    try:
        return node.owner is not None
    except (KeyError, UnicodeDecodeError):
        # pyslurm looks the owner's name up, and a uid may have none.
        return True


def dump_partitions(pyslurm: Any) -> Iterator[Row]:
    for partition in pyslurm.Partitions.load().values():
        yield read_attributes(partition, PARTITION_ATTRIBUTES)


def dump_jobs(pyslurm: Any, *options: str) -> Iterator[Row]:
    """Yield all jobs.

    The option `places` adds where each runs and what bears on preempting it, and `ids` adds the
    parts of its id and its priority.
    """
    if hasattr(pyslurm.Job, "allocated_tres"):
        for job in pyslurm.Jobs.load().values():
            yield job_row(job, options)
    else:
        # Before 25.11, Job has no TRES, and so misses the GPUs of --gpus and --gpus-per-task.
        for job in pyslurm.job().get().values():
            yield old_job_row(job, options)


def job_row(job: Any, options: tuple[str, ...]) -> Row:
    """Return the row for a pyslurm.Job."""
    try:
        tres = tres_text(job.allocated_tres or job.requested_tres)
    except ValueError:
        raise UnsupportedError("pyslurm cannot read a TRES such as bb/lua=1G") from None
    row = read_attributes(job, JOB_ATTRIBUTES)
    if "ids" in options:
        row["ids"] = read_attributes(job, JOB_ID_ATTRIBUTES)
    if "places" in options:
        row["place"] = (job.allocated_nodes, job.end_time)
        # Job has no attribute for the ids of a heterogeneous job's components.
        row["standing"] = (job.priority, job.heterogeneous_id, None)
    row["user_name"] = user_name(job.user_id)
    row["tres"] = tres
    return row


def old_job_row(job: dict[str, Any], options: tuple[str, ...]) -> Row:
    """Return the row for a job from the old class."""
    row = {name: job[old_key] for name, old_key in JOB_ATTRIBUTES.items()}
    if "ids" in options:
        row["ids"] = {name: job[old_key] for name, old_key in JOB_ID_ATTRIBUTES.items()}
    if "places" in options:
        row["place"] = (job["nodes"], job["end_time"])
        row["standing"] = (job["priority"], job["het_job_id"], job["het_job_id_set"])
    row["user_name"] = user_name(job["user_id"])
    row["tres"] = job["tres_alloc_str"] or job["tres_req_str"] or ""
    return row


def tres_text(tres: Any) -> str:
    """Return pyslurm's TrackableResources as Slurm writes them: `cpu=8,mem=102400,gres/gpu=3`."""
    if tres is None:
        return ""
    resources = {"cpu": tres.cpu, "mem": tres.mem}
    for name, resource in tres.gres.items():
        resources[f"gres/{name}"] = resource
    return ",".join(f"{name}={resource.count}" for name, resource in resources.items() if resource)


@functools.cache
def user_name(uid: int) -> str:
    """Return the login of a uid, or "" if it has no passwd entry."""
    try:
        login = pwd.getpwuid(uid).pw_name
    except KeyError:
        return ""
    return os.fsencode(login).decode(errors="backslashreplace")


def dump_scheduler(pyslurm: Any) -> Iterator[Row]:
    if not slurmctld_has(pyslurm, "diag"):
        raise UnsupportedError(f"pyslurm {pyslurm.__version__} lacks most of what sdiag gives")
    yield as_plain_dicts(pyslurm.slurmctld.diag())


def as_plain_dicts(value: Any) -> Any:
    """Return the value with each of pyslurm's objects in it, at any depth, as a dictionary."""
    if not isinstance(value, dict) and hasattr(value, "to_dict"):
        value = value.to_dict()
    if isinstance(value, dict):
        return {key: as_plain_dicts(member) for key, member in value.items()}
    return value


def dump_licenses(pyslurm: Any) -> Iterator[Row]:
    for name, counts in pyslurm.licenses().get().items():
        yield {"name": name, **counts}


def dump_reservations(pyslurm: Any) -> Iterator[Row]:
    if hasattr(pyslurm, "Reservations"):
        for reservation in pyslurm.Reservations.load().values():
            row = read_attributes(reservation, RESERVATION_ATTRIBUTES)
            row["tres"] = ",".join(f"{name}={count}" for name, count in reservation.tres.items())
            yield row
    else:
        for name, reservation in pyslurm.reservation().get().items():
            yield {
                "name": name,
                "start_time": reservation["start_time"],
                "end_time": reservation["end_time"],
                "node_count": reservation["node_cnt"],
                "tres": ",".join(reservation["tres_str"]),
            }


DUMP_BY_DATASET: dict[str, Callable[..., Iterator[Row]]] = {
    "settings": dump_settings,
    "nodes": dump_nodes,
    "partitions": dump_partitions,
    "jobs": dump_jobs,
    "scheduler": dump_scheduler,
    "licenses": dump_licenses,
    "reservations": dump_reservations,
}


def output_lines(dataset: str, *arguments: str) -> Iterator[tuple[str, object]]:
    """Yield the tag and the value of each line to print. A failure is the last line."""
    try:
        dump = DUMP_BY_DATASET[dataset]
        for row in dump(import_pyslurm(), *arguments):
            yield "row", row
        yield "end", ""
    except UnusableError as error:
        yield "error", f"{error}; {INSTALL_ADVICE}"
    except UnsupportedError as error:
        yield "unsupported", str(error)
    except Exception as error:
        yield "error", f"pyslurm raised {type(error).__name__}: {error}"


def main() -> None:
    # pyslurm and libslurm print to stdout too. So we keep a copy of it, and send theirs to stderr.
    with os.fdopen(os.dup(sys.stdout.fileno()), "w") as output:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        for line in output_lines(*sys.argv[1:]):
            output.write(json.dumps(line) + "\n")
    # Freeing every record takes long, and libslurm's exit handlers may block.
    os._exit(0)


if __name__ == "__main__":
    main()
