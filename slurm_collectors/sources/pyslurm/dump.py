"""Prints what pyslurm knows of one dataset: `python dump.py DATASET [NODE | places]`.

It runs in a process of its own, since libslurm may block or exit, and imports nothing of ours.
Each line is JSON: `["row", {...}]` for each record, then `["end", ""]`, `["error", why]` or
`["unsupported", why]`.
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
from collections.abc import Iterator
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from typing import Any

Row = dict[str, Any]

OLDEST = "24.11"
# The release of each version of libslurm's API.
RELEASES = dict(
    enumerate(("22.05", "23.02", "23.11", "24.05", "24.11", "25.05", "25.11", "26.05"), 38)
)
INSTALL = (
    "install the pyslurm of your Slurm release, built against its headers:"
    " `pip install 'pyslurm==25.11.*'` for Slurm 25.11, or pyslurm's git tag v24.11.0 for 24.11"
)
NODE = (
    "name state partitions total_cpus effective_cpus allocated_cpus real_memory allocated_memory"
    " memory_reserved_for_system free_memory cpu_load current_watts reason reason_time"
    " allocated_gres mcs_label sockets available_features"
)
PARTITION = (
    "name state is_root_only requires_reservation is_user_exclusive oversubscribe total_nodes"
    " max_cpus_per_node max_cpus_per_socket select_type_parameters priority_tier preempt_mode"
)
JOB = (
    "state state_reason partition user_id account qos reservation array_tasks_waiting submit_time"
    " eligible_time start_time"
)
OLD_JOB_KEYS = {
    "state": "job_state",
    "reservation": "resv_name",
    "array_tasks_waiting": "array_task_str",
}
CONFIG = (
    "cluster_name version select_type_parameters accounting_storage_tres accounting_storage_type"
    " gres_types priority_type priority_flags private_data slurm_user_id preempt_type preempt_mode"
)
CR_MEMORY, FAIR_TREE = 0x10, 0x20
PRIVATE_DATA_BITS = ("jobs", "nodes", "partitions", "usage", "users", "accounts", "reservations")


class UnusableError(Exception):
    pass


class UnsupportedError(Exception):
    pass


def load() -> Any:
    spec = importlib.util.find_spec("pyslurm")
    if spec is None or spec.origin is None:
        raise UnusableError(f"pyslurm is not installed for {sys.executable}")
    try:
        check_build(Path(spec.origin).parent)
        return importlib.import_module("pyslurm")
    except (ImportError, OSError) as error:
        raise UnusableError(f"pyslurm does not fit this host's libslurm ({error})") from None


def check_build(folder: Path) -> None:
    """Comes before the import, which starts libslurm and may end the process.

    libslurmfull has no version in its name, so after an upgrade of Slurm an old build may still
    load, and read the wrong bytes of every record.
    """
    # Older releases call it __version__.py.
    texts = "".join(path.read_text() for path in folder.glob("*version*.py"))
    version = re.search(r"__version__ = .(\d+)\.(\d+)", texts)
    built_for = f"{version[1]}.{version[2]:0>2}" if version else ""
    if built_for and built_for < OLDEST:
        raise UnusableError(f"this pyslurm is for Slurm {built_for}; {OLDEST} or later is needed")
    for extension in folder.glob(f"api{EXTENSION_SUFFIXES[0]}"):
        # With the flags that pyslurm itself loads its extensions with.
        library = ctypes.CDLL(str(extension), os.RTLD_GLOBAL | os.RTLD_DEEPBIND)
        if built_for in RELEASES.values() and hasattr(library, "slurm_api_version"):
            found = RELEASES.get(library.slurm_api_version() >> 16 & 0xFF, "another release")
            if found != built_for:
                raise UnusableError(f"pyslurm is for Slurm {built_for}, but libslurm is {found}")


def values(record: Any, names: str) -> Row:
    row = {}
    for name in names.split():
        try:
            row[name] = getattr(record, name)
        except UnicodeDecodeError as error:
            row[name] = error.object.decode(errors="backslashreplace")
    return row


def settings(pyslurm: Any) -> Iterator[Row]:
    if hasattr(getattr(pyslurm, "slurmctld", None), "ping"):
        config = pyslurm.slurmctld.Config.load()
        row = values(config, CONFIG)
        if hasattr(config, "preempt_parameters"):
            parameters = config.preempt_parameters or {}
            row["preempt_parameters"] = [f"{name}={value}" for name, value in parameters.items()]
        yield row
        return
    old = pyslurm.config().get()
    yield {
        **{name: old.get(name) for name in CONFIG.split()},
        "select_type_parameters": ["CR_MEMORY"] if old["select_type_param"] & CR_MEMORY else [],
        "accounting_storage_tres": (old["accounting_storage_tres"] or "").split(","),
        "priority_flags": [] if old["priority_flags"] & FAIR_TREE else ["NO_FAIR_TREE"],
        "preempt_mode": str(old["preempt_mode"]),
        "gres_types": old["gres_plugins"],
        "private_data": [
            w for n, w in enumerate(PRIVATE_DATA_BITS) if old["private_data"] >> n & 1
        ],
    }


def nodes(pyslurm: Any, name: str | None = None) -> Iterator[Row]:
    tracked = None
    for node in [pyslurm.Node.load(name)] if name else pyslurm.Nodes.load().values():
        try:
            gres = node.configured_gres
        except ValueError:
            raise UnsupportedError(f"pyslurm cannot read the Gres of {node.name}") from None
        if gres and tracked is None:
            tracked = {name.lower() for name in next(settings(pyslurm))["accounting_storage_tres"]}
        # pyslurm takes what is in use from TRES, and so sees only the GRES that are tracked.
        kinds = {*gres, *(each.partition(":")[0] for each in gres)}
        seen = sorted(kind for kind in kinds if f"gres/{kind}".lower() in (tracked or ()))
        row = values(node, NODE)
        yield {**row, "configured_gres": gres, "tracked_gres": seen, "has_owner": has_owner(node)}


def has_owner(node: Any) -> bool:
    try:
        return node.owner is not None
    except (KeyError, UnicodeDecodeError):
        # pyslurm looks the owner's name up, and a uid may have none.
        return True


def partitions(pyslurm: Any) -> Iterator[Row]:
    for partition in pyslurm.Partitions.load().values():
        yield values(partition, PARTITION)


def jobs(pyslurm: Any, with_places: str = "") -> Iterator[Row]:
    if hasattr(pyslurm.Job, "allocated_tres"):
        for job in pyslurm.Jobs.load().values():
            try:
                tres = tres_text(job.allocated_tres or job.requested_tres)
            except ValueError:
                raise UnsupportedError("pyslurm cannot read a TRES such as bb/lua=1G") from None
            place: Row = {}
            if with_places:
                place["place"] = job.allocated_nodes, job.end_time
                # Job has no attribute for the ids of a heterogeneous job's components.
                place["standing"] = job.priority, job.heterogeneous_id, None
            yield {**values(job, JOB), **place, "user_name": user_name(job.user_id), "tres": tres}
        return
    # Before 25.11, Job has no TRES, and so misses the GPUs of --gpus and --gpus-per-task.
    for old in pyslurm.job().get().values():
        row = {name: old[OLD_JOB_KEYS.get(name, name)] for name in JOB.split()}
        if with_places:
            row["place"] = old["nodes"], old["end_time"]
            row["standing"] = old["priority"], old["het_job_id"], old["het_job_id_set"]
        tres = old["tres_alloc_str"] or old["tres_req_str"] or ""
        yield {**row, "user_name": user_name(old["user_id"]), "tres": tres}


def tres_text(tres: Any) -> str:
    if tres is None:
        return ""
    parts = {"cpu": tres.cpu, "mem": tres.mem, **{f"gres/{k}": v for k, v in tres.gres.items()}}
    return ",".join(f"{name}={part.count}" for name, part in parts.items() if part)


@functools.cache
def user_name(uid: int) -> str:
    try:
        return os.fsencode(pwd.getpwuid(uid).pw_name).decode(errors="backslashreplace")
    except KeyError:
        return ""


def scheduler(pyslurm: Any) -> Iterator[Row]:
    if not hasattr(getattr(pyslurm, "slurmctld", None), "diag"):
        raise UnsupportedError(f"pyslurm {pyslurm.__version__} lacks most of what sdiag gives")
    yield plain(pyslurm.slurmctld.diag())


def plain(value: Any) -> Any:
    if not isinstance(value, dict) and hasattr(value, "to_dict"):
        value = value.to_dict()
    return {key: plain(each) for key, each in value.items()} if isinstance(value, dict) else value


def licenses(pyslurm: Any) -> Iterator[Row]:
    for name, counts in pyslurm.licenses().get().items():
        yield {"name": name, **counts}


def reservations(pyslurm: Any) -> Iterator[Row]:
    if hasattr(pyslurm, "Reservations"):
        for each in pyslurm.Reservations.load().values():
            tres = ",".join(f"{name}={count}" for name, count in each.tres.items())
            yield {**values(each, "name start_time end_time node_count"), "tres": tres}
        return
    for name, old in pyslurm.reservation().get().items():
        times = {key: old[key] for key in ("start_time", "end_time")}
        yield {
            "name": name,
            **times,
            "node_count": old["node_cnt"],
            "tres": ",".join(old["tres_str"]),
        }


DUMPS: dict[str, Any] = {
    dump.__name__: dump
    for dump in (settings, nodes, partitions, jobs, scheduler, licenses, reservations)
}


def lines(dataset: str, *arguments: str) -> Iterator[tuple[str, object]]:
    try:
        for row in DUMPS[dataset](load(), *arguments):
            yield "row", row
        yield "end", ""
    except UnusableError as error:
        yield "error", f"{error}; {INSTALL}"
    except UnsupportedError as error:
        yield "unsupported", str(error)
    except Exception as error:
        yield "error", f"pyslurm raised {type(error).__name__}: {error}"


def main() -> None:
    # pyslurm and libslurm print to stdout too.
    with os.fdopen(os.dup(1), "w") as output:
        os.dup2(2, 1)
        output.writelines(json.dumps(line) + "\n" for line in lines(*sys.argv[1:]))
    # Freeing every record takes long, and libslurm's exit handlers may block.
    os._exit(0)


if __name__ == "__main__":
    main()
