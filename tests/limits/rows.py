"""Rows of `scontrol show assoc_mgr` and `sacctmgr show qos`, in Slurm's shapes and units.

A limit is given as Slurm prints it, such as `GrpTRESMins="cpu=1000(30)"` or `MaxJobs="4(1)"`.
"""

import json

from ..staging import NOW, node, partition, settings, stage

UIDS = {"ann": 1000, "bob": 1001}
_TRES = ("cpu", "mem", "node", "gres/gpu")
_ASSOCIATION_MAX = ("MaxJobs", "MaxJobsAccrue", "MaxSubmitJobs")
_JOB_MAX = ("MaxWallPJ", "MaxTRESPJ", "MaxTRESPN", "MaxTRESMinsPJ", "MinPrioThresh")


def _tres(given):
    """A cell of TRES, in which those that are not given are unlimited and unused."""
    cells = dict.fromkeys(_TRES, "N(0)")
    cells.update(item.split("=") for item in given.split(",") if item)
    return ",".join(f"{tres}={cell}" for tres, cell in cells.items())


def _limits(given, max_names):
    cells = dict.fromkeys(("GrpJobs", "GrpJobsAccrue", "GrpSubmitJobs"), "N(0)")
    cells["GrpWall"] = "N(0.00)"
    cells.update(dict.fromkeys(("GrpTRES", "GrpTRESMins", "GrpTRESRunMins", *max_names), ""))
    assert given.keys() <= cells.keys()
    cells.update(given)
    for name in ("GrpTRES", "GrpTRESMins", "GrpTRESRunMins"):
        cells[name] = _tres(cells[name])
    return " ".join(f"{name}={cell}" for name, cell in cells.items())


def association(account, user="", parent="root", partition="", comment="(null)", **limits):
    user_name = f"{user}({UIDS.get(user, 2000)})" if user else ""
    above = "" if user or account == "root" else f"{parent}(1)"
    return (
        f"ClusterName=lab Account={account} UserName={user_name} Partition={partition} Priority=0"
        " ID=6 SharesRaw/Norm/Level/Factor=1/0.50/2/0.00 UsageRaw/Norm/Efctv=0.00/0.00/0.00"
        f" ParentAccount={above} Lineage=/{account}/ DefAssoc=No"
        f" {_limits(limits, _ASSOCIATION_MAX + _JOB_MAX)} Comment={comment}"
    )


def member(name, suffix, jobs="N(0)", tres=""):
    """An account's (PA) or a user's (PU) entry in a QOS."""
    if suffix == "PU":
        name = f"{name}({UIDS[name]})"
    return (
        f"{name}={{MaxJobs{suffix}={jobs} MaxJobsAccrue{suffix}=N(0) MaxSubmitJobs{suffix}=N(0)"
        f" MaxTRES{suffix}={_tres(tres)}}}"
    )


def qos(name, accounts=(), users=(), **limits):
    return (
        f"QOS={name}(2) UsageRaw=0.000000 {_limits(limits, (*_JOB_MAX, 'MinTRESPJ'))}"
        f" PreemptMode=OFF Priority=0 Account Limits={' '.join(accounts) or 'No Accounts'}"
        f" User Limits={' '.join(users) or 'No Users'}"
    )


def options(name, flags="", usage_factor=1, limit_factor="", tres_per_user=""):
    """A row of sacctmgr."""
    return f"{name}|{flags}|{usage_factor:f}||||{tres_per_user}|||||{limit_factor}"


def recording(folder, rows, qos_options=(), jobs=(), partition_qos="N/A", time=NOW, **conf):
    """A cluster with these rows below root. It has `safe` and no decay, unless `conf` differs."""
    conf = {
        "AccountingStorageEnforce": "associations,limits,safe",
        "PriorityType": "priority/multifactor",
        "PriorityDecayHalfLife": "00:00:00",
        "PriorityUsageResetPeriod": "NONE",
        **conf,
    }
    staged = stage(
        folder,
        time,
        limits=[association("root"), *rows],
        qos_options=qos_options or [options("normal")],
        jobs=jobs,
        nodes=[node()],
        partitions=[partition().replace(" Nodes=", f" QoS={partition_qos} Nodes=")],
        settings=settings(**conf),
    )
    manifest = json.loads((staged / "recording.json").read_text())
    manifest["answers"] = sorted({*manifest["answers"], "qos_options.txt"})
    (staged / "recording.json").write_text(json.dumps(manifest, indent=2))
    return staged


def allocation(limit=10_000, used=300, committed=0, cpus=10, in_qos="normal"):
    """The account `lab` with a GrpTRESMins, and the QOS in which its one job holds `cpus`."""
    held = f"cpu=N({cpus})"
    return [
        association(
            "lab",
            GrpJobs="N(1)",
            GrpTRES=held,
            GrpTRESMins=f"cpu={limit}({used})",
            GrpTRESRunMins=f"cpu=N({committed})",
        ),
        qos(in_qos, [member("lab", "PA", "N(1)", held)], GrpJobs="N(1)", GrpTRES=held),
    ]
