"""Each of Slurm's pending reasons in plain words."""

from __future__ import annotations

import re

from ....model.reasons import RESOURCE_LIMITS

_SENTENCES = {
    # It is eligible.
    "Resources": "It waits for resources: too little of what it asks for is free.",
    "ReqNodeNotAvail": (
        "Nodes that it needs are down, drained or reserved, or kept for another job."
    ),
    "Licenses": "It waits for licenses.",
    "BurstBufferResources": "It waits for room in the burst buffer.",
    "MpiPortsBusy": "It waits for reserved MPI ports.",
    "NvidiaImexChannels": "It waits for an NVIDIA IMEX channel.",
    "PowerNotAvail": "Starting it would exceed the cluster's power cap.",
    "PowerReserved": "The power that it needs is reserved.",
    "MaxPoweredUpNodes": "Starting it would power up more nodes than max_powered_nodes allows.",
    "NodeDown": "A node that it needs is down.",
    "Priority": "It waits its turn: jobs of higher priority wait for the same nodes.",
    "None": "The scheduler has not given it a reason yet.",
    "SchedDefer": "It waits for the scheduler's next pass, as SchedulerParameters has `defer`.",
    # A limit that is on no single resource.
    "AccountingPolicy": "A limit of its association or QOS holds it back.",
    "AssocGrpJobsLimit": "Its association, or one above it, runs as many jobs as GrpJobs allows.",
    "AssocGrpSubmitJobsLimit": (
        "Its association, or one above it, has as many jobs as GrpSubmitJobs allows."
    ),
    "AssocGrpWallLimit": "Its association, or one above it, has too little of GrpWall left.",
    "AssocMaxJobsLimit": "Its user runs as many jobs in this account as MaxJobs allows.",
    "AssocMaxSubmitJobLimit": "Its user has as many jobs in this account as MaxSubmitJobs allows.",
    "AssocMaxWallDurationPerJobLimit": "Its time limit is above its association's MaxWall.",
    "AssociationJobLimit": "Its association has reached a limit on the number of jobs.",
    "AssociationResourceLimit": "Its association has reached a limit on resources.",
    "AssociationTimeLimit": "Its association has reached a limit on time.",
    "JobArrayTaskLimit": "Its array runs as many tasks at once as the `%` of --array allows.",
    "MaxJobsPerAccount": "Its account runs as many jobs as the QOS's MaxJobsPerAccount allows.",
    "MaxMemPerLimit": "It asks for more memory than MaxMemPerCPU or MaxMemPerNode allows.",
    "MaxSubmitJobsPerAccount": (
        "Its account has as many jobs as the QOS's MaxSubmitJobsPerAccount allows."
    ),
    "PartitionNodeLimit": (
        "Its number of nodes is outside the partition's MinNodes and MaxNodes, or more than the"
        " partition has in service."
    ),
    "PartitionTimeLimit": "Its time limit is above the partition's MaxTime.",
    "QOSGrpJobsLimit": "Its QOS runs as many jobs as GrpJobs allows.",
    "QOSGrpSubmitJobsLimit": "Its QOS has as many jobs as GrpSubmitJobs allows.",
    "QOSGrpWallLimit": "Its QOS has too little of GrpWall left.",
    "QOSJobLimit": "Its QOS has reached a limit on the number of jobs.",
    "QOSMaxJobsPerUserLimit": "Its user runs as many jobs as the QOS's MaxJobsPerUser allows.",
    "QOSMaxSubmitJobPerUserLimit": (
        "Its user has as many jobs as the QOS's MaxSubmitJobsPerUser allows."
    ),
    "QOSMaxWallDurationPerJobLimit": "Its time limit is above the QOS's MaxWall.",
    "QOSMinCpuNotSatisfied": "It asks for fewer CPUs than the QOS's MinTRESPerJob demands.",
    "QOSResourceLimit": "Its QOS has reached a limit on resources.",
    "QOSTimeLimit": "Its QOS has reached a limit on time.",
    "QOSUsageThreshold": "Its association's fair-share is below the QOS's UsageThreshold.",
    # It waits for something else to happen.
    "Dependency": "It waits for the jobs that it depends on.",
    "DependencyNeverSatisfied": (
        "Its dependency can never be met. Change that with `scontrol update`, or cancel the job."
    ),
    "JobHeldUser": "It is held. Its user can lift that with `scontrol release`.",
    "JobHeldAdmin": "It is held by an administrator, or by Slurm. `scontrol release` lifts that.",
    "JobHoldMaxRequeue": (
        "It is held after too many requeues (MaxBatchRequeue). `scontrol release` lifts that."
    ),
    "ReservationDeleted": (
        "It is held, as its reservation was deleted. `scontrol release` lifts that."
    ),
    "BeginTime": "Its begin time, from --begin or from a requeue, has not come.",
    "Reservation": "Its reservation has not begun, or has no room for it.",
    "BurstBufferStageIn": "Its files are being staged into the burst buffer.",
    "Cleaning": "It was requeued, and its last run is being cleaned up.",
    "Prolog": "PrologSlurmctld is still running for it.",
    "FedJobLock": "It waits for the federation's lock, as a sibling cluster may be starting it.",
    # Something is wrong.
    "AccountNotAllowed": "The partition's AllowAccounts or DenyAccounts shuts its account out.",
    "BadConstraints": "No set of the partition's nodes can meet its constraints.",
    "BlockFreeAction": "The block of nodes that it needs is being freed.",
    "BlockMaxError": "The block of nodes that it needs has too many nodes in error.",
    "BurstBufferOperation": "An operation on its burst buffer has failed.",
    "Constraints": "Its constraints cannot be met at present.",
    "DeadLine": "It cannot end before its --deadline.",
    "FrontEndDown": "No front-end node is up to launch it.",
    "InactiveLimit": "Its last run reached InactiveLimit.",
    "InvalidAccount": "Its account is not valid, or its user has no association with it.",
    "InvalidQOS": "Its QOS is not valid, or its association may not use it.",
    "JobLaunchFailure": "Its last run could not be launched.",
    "NonZeroExitCode": "Its last run ended with an exit code other than 0.",
    "OutOfMemory": "Its last run ran out of memory.",
    "PartitionConfig": "The partition's nodes or settings cannot meet what it asks for.",
    "PartitionDown": "Its partition is DOWN.",
    "PartitionInactive": "Its partition is INACTIVE.",
    "QOSNotAllowed": "The partition's AllowQos or DenyQos shuts its QOS out.",
    "RaisedSignal": "Its last run was ended by a signal.",
    "ReservationInvalid": "Its reservation has ended, or is not valid for it.",
    "SystemFailure": "Slurm, a file system or the network has failed.",
    "TimeLimit": "Its last run reached its time limit.",
}

# By the name of the reason, less its resource and a final `Limit`. {} is the resource.
_LIMIT_SENTENCES = {
    "AssocGrp": "It would take its association, or one above it, past GrpTRES for {}.",
    "AssocGrpMinutes": "Its association, or one above it, has too little GrpTRESMins left for {}.",
    "AssocGrpRunMinutes": (
        "It would take its association, or one above it, past GrpTRESRunMins for {}."
    ),
    "AssocMaxPerJob": "It is above its association's MaxTRES for {}.",
    "AssocMaxPerNode": "It is above its association's MaxTRESPerNode for {}.",
    "AssocMaxMinutesPerJob": "It is above its association's MaxTRESMins for {}.",
    "QOSGrp": "It would take its QOS past GrpTRES for {}.",
    "QOSGrpMinutes": "Its QOS has too little GrpTRESMins left for {}.",
    "QOSGrpRunMinutes": "It would take its QOS past GrpTRESRunMins for {}.",
    "QOSMaxPerJob": "It is above the QOS's MaxTRES for {}.",
    "QOSMaxPerNode": "It is above the QOS's MaxTRESPerNode for {}.",
    "QOSMaxPerUser": "It would take its user past the QOS's MaxTRESPerUser for {}.",
    "QOSMaxMinutesPerJob": "It is above the QOS's MaxTRESMins for {}.",
    "QOSMin": "It is below the QOS's MinTRESPerJob for {}.",
    "MaxPerAccount": "It would take its account past the QOS's MaxTRESPerAccount for {}.",
    "MaxRunMinsPerAccount": (
        "It would take its account past the QOS's MaxTRESRunMinsPerAccount for {}."
    ),
    "MaxRunMinsPerUser": "It would take its user past the QOS's MaxTRESRunMinsPerUser for {}.",
}
# Memory comes before Mem, so that the longer spelling is found first.
_RESOURCE_WORDS = {
    "BB": "burst buffers",
    "Billing": "billing",
    "CPU": "CPUs",
    "Cpu": "CPUs",
    "Energy": "energy",
    "GRES": "a GRES, such as GPUs",
    "License": "a license",
    "Memory": "memory",
    "Mem": "memory",
    "Node": "nodes",
    "Unknown": "a TRES that Slurm does not name",
}
_RESOURCE = re.compile("|".join(_RESOURCE_WORDS))


def in_plain_words(reason: str) -> str | None:
    """Return a sentence for a key of reasons.CAUSES, or None for a reason that is not known."""
    if reason in _SENTENCES:
        return _SENTENCES[reason]
    # The first match is the resource, even in QOSMaxCpuPerNode.
    resource = _RESOURCE.search(reason)
    if reason not in RESOURCE_LIMITS or resource is None:
        return None
    family = reason.replace(resource[0], "", 1).removesuffix("Limit")
    return _LIMIT_SENTENCES[family].format(_RESOURCE_WORDS[resource[0]])
