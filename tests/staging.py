"""Recordings with chosen rows, in the shapes that the real commands print."""

import shutil

from .support import RECORDINGS

NOW = 1_800_000_000
PING = "Slurmctld(primary) at head is UP"


def node(name="n1", state="IDLE", gres="(null)", used=None, partitions="p", tail="", **more):
    cells = {"alloc": 0, "cpus": 8, "mem": 8192, "alloc_mem": 0, "free": 100, "load": "0.50"}
    cells.update({"features": "(null)", "os": "Linux 6.1 #1 SMP", "spec": "", **more})
    cells.setdefault("effective", cells["cpus"])
    return (
        "NodeName={name} Arch=x86_64 CoresPerSocket=4  CPUAlloc={alloc} CPUEfctv={effective}"
        " CPUTot={cpus} CPULoad={load} AvailableFeatures={features} ActiveFeatures=(null)"
        " Gres={gres} GresDrain=N/A {used}NodeAddr={name} NodeHostName={name} Version=26.05.5"
        " OS={os}  RealMemory={mem} AllocMem={alloc_mem} FreeMem={free} Sockets=2 Boards=1"
        " {spec}State={state} ThreadsPerCore=1 TmpDisk=0 Weight=1 Owner=N/A MCS_label=N/A"
        " {partitions}BootTime=None SlurmdStartTime=None LastBusyTime=Unknown CfgTRES=cpu={cpus}"
        " AllocTRES= CurrentWatts=0 AveWatts=0{tail}"
    ).format(
        name=name,
        state=state,
        gres=gres,
        used="" if used is None else f"GresUsed={used} ",
        partitions=f"Partitions={partitions}  " if partitions else "",
        tail=tail,
        **cells,
    )


def partition(name="p", state="UP"):
    return f"PartitionName={name} AllowGroups=ALL Nodes=n1 State={state} TotalCPUs=8 TotalNodes=1"


def job(state="RUNNING", tres="cpu=1,mem=1G", **more):
    cells = {
        "submit": NOW - 100,
        "eligible": NOW - 100,
        "start": NOW - 50 if state != "PENDING" else "N/A",
        "tasks": "N/A",
        "state": state,
        "partition": "p",
        "uid": 1000,
        "user": "ann",
        "account": "acct",
        "qos": "normal",
        "reservation": "(null)",
        "tres": tres,
        "reason": "None",
    }
    assert more.keys() <= cells.keys()
    return "".join(f"{cell}\x1f" for cell in {**cells, **more}.values())


def stage(folder, time=NOW, **answers):
    """A copy of the reference recording in which each named answer has the given lines."""
    folder = folder / "recording"
    shutil.copytree(RECORDINGS / "26.05", folder, dirs_exist_ok=True)
    manifest = folder / "recording.json"
    lines = manifest.read_text().splitlines()
    manifest.write_text("\n".join(f'"time": {time},' if '"time"' in x else x for x in lines))
    for name, rows in {"partitions": [partition()], **answers}.items():
        text = "".join(f"{row}\n" for row in rows)
        (folder / f"{name}.txt").write_bytes(text.encode(errors="surrogateescape"))
    return folder


def settings(**changes):
    """The lines of `scontrol show config`, with some values changed."""
    lines = (RECORDINGS / "26.05/settings.txt").read_text().splitlines()
    values = dict(map(str.strip, line.split("=", 1)) for line in lines)
    return [f"{key} = {value}" for key, value in {**values, **changes}.items()]


def fake_commands(folder, **scripts):
    """Commands that print the reference recording, but for those given as shell scripts."""
    bin_dir, answers = folder / "bin", RECORDINGS / "26.05"
    bin_dir.mkdir(exist_ok=True)
    cases = {"node": "nodes", "partition": "partitions", "config": "settings"}
    cases.update(licenses="licenses", reservation="reservations", assoc_mgr="limits")
    choose = "".join(f"*'show {word}'*) f={name};; " for word, name in cases.items())
    defaults = {
        "scontrol": f'case "$*" in {choose}ping) echo "{PING}"; exit;; esac; cat "$ANSWERS/$f.txt"',
        "squeue": 'case "$*" in *Dependency:*) f=job_requests;; *) f=jobs;; esac;'
        ' cat "$ANSWERS/$f.txt"',
        "sprio": 'cat "$ANSWERS/priority_factors.txt"',
        "sshare": 'cat "$ANSWERS/shares.txt"',
        "sdiag": 'cat "$ANSWERS/scheduler.txt"',
        "sinfo": 'cat "$ANSWERS/local_node.txt"',
        "sacct": "true",
        # Whoever runs the tests is slurmdbd's SlurmUser, from whom PrivateData hides nothing.
        "sacctmgr": 'case "$*" in ping) echo "slurmdbd(primary) at head is UP";;'
        ' *"show config") echo "SlurmUser              = slurm($(id -u))";; esac',
    }
    for name, script in {**defaults, **scripts}.items():
        draft = bin_dir / f"{name}.new"
        draft.write_text(f"#!/bin/sh\nANSWERS='{answers}'\n{script}\n")
        draft.chmod(0o755)
        draft.replace(bin_dir / name)
    return {"cli": {"bin_dir": str(bin_dir), "slurm_conf": str(folder / "no-slurm.conf")}}
