"""The optional Prolog, and the record that it leaves of each job."""

from __future__ import annotations

import re

from msgspec import Struct

from .host import Host, number_in

FOLDER = "/run/slurm-collectors-jobs"
SCRIPT = f"""#!/bin/sh
# Tells slurm-collectors each job's owner, account, partition and GPUs. Name this file as Prolog in
# slurm.conf, or copy all that follows into your own. It writes only to memory, and cannot fail.
(
    PATH=/usr/bin:/bin
    umask 022
    folder={FOLDER}/$SLURMD_NODENAME
    mkdir -p "$folder" && cd "$folder" || exit 0
    printf '%s\\n' "job=$SLURM_JOB_ID" "uid=$SLURM_JOB_UID" "account=${{SLURM_JOB_ACCOUNT-}}" \\
        "partition=${{SLURM_JOB_PARTITION-}}" "cpus=${{SLURM_JOB_CPUS_PER_NODE-}}" \\
        "gpus=${{SLURM_JOB_GPUS-}}" "cards=${{CUDA_VISIBLE_DEVICES-${{ROCR_VISIBLE_DEVICES-}}}}" \\
        > "$SLURM_JOB_ID.new" && mv -f "$SLURM_JOB_ID.new" "$SLURM_JOB_ID"
    [ -z "${{SLURM_JOB_SLUID-}}" ] || ln -f "$SLURM_JOB_ID" "$SLURM_JOB_SLUID"
    # The collector reads a running job's record all the time, so these are of ended jobs.
    case $SLURM_JOB_ID in *0) timeout 2 find . -type f -amin +2880 -delete ;; esac
    exit 0
) < /dev/null > /dev/null 2>&1 || true
"""


class Record(Struct):
    job: str
    uid: int
    account: str
    partition: str
    cpus: int | None
    """None where the job's nodes have different numbers."""
    gpus: dict[str, str]
    """For each index in Slurm's list of GPUs, the card's UUID, or the index again."""
    age: float = 0


def folder_of(host: Host, node: str, is_only_slurmd: bool) -> str | None:
    """Where the node's records are, if the Prolog has ever run."""
    names = host.folders(FOLDER) or []
    if node not in names and is_only_slurmd and len(names) == 1:
        node = names[0]
    stats = [host.stat(FOLDER), host.stat(f"{FOLDER}/{node}")] if node in names else [None]
    return f"{FOLDER}/{node}" if all(each and each.is_trusted for each in stats) else None


def read_record(host: Host, folder: str, name: str) -> Record | None:
    stat = host.stat(path := f"{folder}/{name}")
    record = parse_record(host.text(path) or "") if stat and stat.is_trusted else None
    if stat and record:
        record.age = stat.age
    return record


def parse_record(text: str) -> Record | None:
    values = dict(line.split("=", 1) for line in reversed(text.split("\n")) if "=" in line)
    job, uid = number_in(values.get("job")), number_in(values.get("uid"))
    if job is None or uid is None or "cards" not in values:
        return None
    indices, cards = ([*filter(None, values.get(key, "").split(","))] for key in ("gpus", "cards"))
    cpus = re.fullmatch(r"([0-9]{1,6})(?:\(x[0-9]+\))?", values.get("cpus", ""))
    return Record(
        str(job),
        uid,
        values.get("account", ""),
        # Of the partitions that a job was submitted to, Slurm puts the one that it runs in first.
        values.get("partition", "").partition(",")[0],
        int(cpus[1]) if cpus else None,
        dict(zip(indices, cards if len(cards) == len(indices) else indices)),
    )
