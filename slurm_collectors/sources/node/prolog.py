"""The optional Prolog, and the record that it leaves of each job.

A record is `FOLDER/NODE/JOB`, and `FOLDER/NODE.latest` is a link to the node's newest one:

    format=2
    job=7
    uid=3001
    user=alice
    cluster=alpha
    conf=/etc/slurm/slurm.conf
    uptime=5021.37
    account=physics
    partition=gpu
    cpus=4(x2)
    gpus=0,1
    cards=GPU-5b1c,GPU-90e2

Format 1 has no `format`, `user`, `cluster`, `conf` or `uptime`, and no link.
"""

from __future__ import annotations

from functools import lru_cache

from msgspec import Struct
from msgspec.structs import replace

from .host import Host, parse_number

FORMAT_VERSION = 2
FOLDER = "/run/slurm-collectors-jobs"
# This many records stay even if their jobs have no cgroup, since without PrologFlags=Contain an
# allocation has none between its steps.
NEWEST_KEPT = 1000
SCRIPT = f"""#!/bin/sh
# Tells slurm-collectors what slurmd knows of each job and of the node. Name this file as Prolog in
# slurm.conf, or copy all that follows into your own. It writes only to memory, and cannot fail.
(
    set +eu
    unset IFS
    export PATH=/usr/bin:/bin LC_ALL=C
    umask 022
    folder={FOLDER}/$SLURMD_NODENAME
    [ -n "$SLURMD_NODENAME" ] && mkdir -p "$folder" && cd "$folder" || exit 0
    read -r uptime rest < /proc/uptime
    printf '%s\\n' format={FORMAT_VERSION} "job=$SLURM_JOB_ID" "uid=$SLURM_JOB_UID" \\
        "user=$SLURM_JOB_USER" "cluster=$SLURM_CLUSTER_NAME" "conf=$SLURM_CONF" "uptime=$uptime" \\
        "account=$SLURM_JOB_ACCOUNT" "partition=$SLURM_JOB_PARTITION" \\
        "cpus=$SLURM_JOB_CPUS_PER_NODE" "gpus=$SLURM_JOB_GPUS" \\
        "cards=${{CUDA_VISIBLE_DEVICES-$ROCR_VISIBLE_DEVICES}}" \\
        > "$SLURM_JOB_ID.new" && mv -f "$SLURM_JOB_ID.new" "$SLURM_JOB_ID"
    [ -z "$SLURM_JOB_SLUID" ] || ln -f "$SLURM_JOB_ID" "$SLURM_JOB_SLUID"
    ln -f "$SLURM_JOB_ID" "$folder.latest"

    # One job in ten deletes the records that are not among the newest and have no cgroup.
    case $SLURM_JOB_ID in *0) ;; *) exit 0 ;; esac
    old=$(ls -t | tail -n +{NEWEST_KEPT + 1})
    [ -n "$old" ] || exit 0
    mounts=$(grep -E '^[^ ]+ [^ ]+ cgroup2? ' /proc/mounts | cut -d ' ' -f 2)
    running=$(timeout 2 find ${{mounts:-/sys/fs/cgroup}} -type d \\
        '(' -name 'job_[0-9]*' -o -name 's[0-9A-Z]????????????' ')' -prune -print)
    # The status is 1 if a cgroup went away during the search, and higher if that was cut short.
    [ $? -le 1 ] || exit 0
    running=$(printf '%s\\n' "$running" | sed 's|.*/||; s/^job_//')
    printf '%s\\n' "$old" | grep -vxF -e "$running" | timeout 2 xargs rm -f --
    # These count as the newest, since an allocation may have no cgroup between two steps.
    printf '%s\\n' "$running" | timeout 2 xargs touch -c --
    exit 0
) < /dev/null > /dev/null 2>&1 || true
"""

_READABLE_FORMATS = ("1", "2")
# A process that stays reads the same records in every collection, and parses each only once.
_PARSED_RECORDS_KEPT = 512


class Record(Struct, frozen=True, gc=False):
    """What slurmd told the Prolog. A text is empty where it, or format 1, does not say."""

    job: str
    uid: int
    account: str
    partition: str
    cpus: int | None
    """None where the job's nodes have different numbers."""
    gpus: dict[str, str]
    """For each index in Slurm's list of GPUs, the card's UUID, or the index again."""
    user: str = ""
    cluster: str = ""
    slurm_conf: str = ""
    uptime: float | None = None
    """The host's uptime when the Prolog ran."""
    age: float = 0
    """Seconds since the file was written, by the wall clock."""


def recorded_nodes(host: Host) -> list[str]:
    """Return the NodeNames for which the Prolog has run, in folders that only root can write."""
    if not host.is_trusted(FOLDER):
        return []
    return [name for name in host.folders(FOLDER) if host.is_trusted(f"{FOLDER}/{name}")]


def latest_record(host: Host, node: str) -> Record | None:
    """Return the record of the node's newest job, which may have ended."""
    return _read(host, f"{FOLDER}/{node}.latest")


def read_record(host: Host, node: str, cgroup_name: str) -> Record | None:
    """Return the record of the job whose cgroup is named `job_7` or by a SLUID."""
    return _read(host, _path_of(node, cgroup_name))


def has_record(host: Host, node: str, cgroup_name: str) -> bool:
    """Return whether the node has a record of the job whose cgroup has this name."""
    return host.is_trusted(_path_of(node, cgroup_name))


def _path_of(node: str, cgroup_name: str) -> str:
    return f"{FOLDER}/{node}/{cgroup_name.removeprefix('job_')}"


def _read(host: Host, path: str) -> Record | None:
    stat = host.stat(path)
    if not stat or not stat.is_trusted:
        return None
    record = parse_record(host.text(path) or "")
    if not record:
        return None
    return replace(record, age=stat.age)


@lru_cache(maxsize=_PARSED_RECORDS_KEPT)
def parse_record(text: str) -> Record | None:
    """Read a record like the one atop this file. Return None if it is cut off or too new."""
    values: dict[str, str] = {}
    # Backwards, so that a key's first line counts, and not one that a later value has in it.
    for line in reversed(text.split("\n")):
        key, equals, value = line.partition("=")
        if equals:
            values[key] = value
    job = parse_number(values.get("job"))
    uid = parse_number(values.get("uid"))
    has_last_line = "cards" in values
    if job is None or uid is None or not has_last_line:
        return None
    if values.get("format", "1") not in _READABLE_FORMATS:
        return None
    # Of the partitions that a job was submitted to, Slurm puts the one that it runs in first.
    partition, _, _ = values.get("partition", "").partition(",")
    user = values.get("user", "")
    return Record(
        job=str(job),
        uid=uid,
        account=values.get("account", ""),
        partition=partition,
        cpus=_cpus_on_every_node(values.get("cpus", "")),
        gpus=_cards_by_index(values.get("gpus", ""), values["cards"]),
        # Slurm says `nobody` for any uid that it cannot look up.
        user="" if user == "nobody" else user,
        cluster=values.get("cluster", "").lower(),
        slurm_conf=values.get("conf", ""),
        uptime=_parse_uptime(values.get("uptime", "")),
    )


def _cpus_on_every_node(cpus_per_node: str) -> int | None:
    """Return 4 for `4` or `4(x2)`, and None where the nodes differ, as in `4(x2),8`."""
    if "," in cpus_per_node:
        return None
    cpus, _, _ = cpus_per_node.partition("(x")
    return parse_number(cpus)


def _parse_uptime(text: str) -> float | None:
    """Return the seconds in `5021.37`, or None if the text is no such number."""
    if text.replace(".", "", 1).isdecimal():
        return float(text)
    return None


def _cards_by_index(index_list: str, card_list: str) -> dict[str, str]:
    """Pair `0,1` with `GPU-5b1c,GPU-90e2`, or with itself if the lists differ in length."""
    if not index_list:
        return {}
    indices = [index for index in index_list.split(",") if index]
    cards = [card for card in card_list.split(",") if card]
    if len(cards) != len(indices):
        cards = indices
    return dict(zip(indices, cards))
