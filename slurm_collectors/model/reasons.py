"""Why a job is pending: Slurm's reasons, and the cause that each one belongs to.

The set is bounded, so that no text of Slurm's or of a user's makes a new series.
"""

from itertools import product

# Stands for any reason that is not listed here.
OTHER = "Other"
# A job with one of these causes is eligible: it would start if there were room.
ELIGIBLE_CAUSES = ("resources", "priority")

# Slurm names a limit by its owner, a resource and a scope, as in QOSMaxGRESPerUser. It has most of
# the combinations, but not all, and spells CPU and memory in two ways each.
_RESOURCES = (
    "BB",
    "Billing",
    "CPU",
    "Cpu",
    "Energy",
    "GRES",
    "License",
    "Mem",
    "Memory",
    "Node",
    "Unknown",
)
_LIMIT_PATTERNS = (
    "AssocGrp{}",
    "AssocGrp{}Limit",
    "AssocGrp{}Minutes",
    "AssocGrp{}MinutesLimit",
    "AssocGrp{}RunMinutes",
    "AssocGrp{}RunMinutesLimit",
    "AssocMax{}PerJob",
    "AssocMax{}PerJobLimit",
    "AssocMax{}PerNode",
    "AssocMax{}MinutesPerJob",
    "AssocMax{}MinutesPerJobLimit",
    "QOSGrp{}",
    "QOSGrp{}Limit",
    "QOSGrp{}Minutes",
    "QOSGrp{}MinutesLimit",
    "QOSGrp{}RunMinutes",
    "QOSGrp{}RunMinutesLimit",
    "QOSMax{}PerJob",
    "QOSMax{}PerJobLimit",
    "QOSMax{}PerNode",
    "QOSMax{}PerUser",
    "QOSMax{}PerUserLimit",
    "QOSMax{}MinutesPerJob",
    "QOSMax{}MinutesPerJobLimit",
    "QOSMin{}",
    "Max{}PerAccount",
    "Max{}RunMinsPerAccount",
    "Max{}RunMinsPerUser",
)
RESOURCE_LIMITS = frozenset(
    pattern.format(resource) for pattern, resource in product(_LIMIT_PATTERNS, _RESOURCES)
)

# The reasons of each cause. The cause `limit` also has all of RESOURCE_LIMITS.
NAMED_REASONS = {
    "resources": [
        "Resources",
        "ReqNodeNotAvail",
        "Licenses",
        "BurstBufferResources",
        "MpiPortsBusy",
        "NvidiaImexChannels",
        "PowerNotAvail",
        "PowerReserved",
        "MaxPoweredUpNodes",
        "NodeDown",
    ],
    "priority": [
        "Priority",
        "None",
        "SchedDefer",
    ],
    "limit": [
        "AccountingPolicy",
        "AssocGrpJobsLimit",
        "AssocGrpSubmitJobsLimit",
        "AssocGrpWallLimit",
        "AssocMaxJobsLimit",
        "AssocMaxSubmitJobLimit",
        "AssocMaxWallDurationPerJobLimit",
        "AssociationJobLimit",
        "AssociationResourceLimit",
        "AssociationTimeLimit",
        "JobArrayTaskLimit",
        "MaxJobsPerAccount",
        "MaxMemPerLimit",
        "MaxSubmitJobsPerAccount",
        "PartitionNodeLimit",
        "PartitionTimeLimit",
        "QOSGrpJobsLimit",
        "QOSGrpSubmitJobsLimit",
        "QOSGrpWallLimit",
        "QOSJobLimit",
        "QOSMaxJobsPerUserLimit",
        "QOSMaxSubmitJobPerUserLimit",
        "QOSMaxWallDurationPerJobLimit",
        "QOSMinCpuNotSatisfied",
        "QOSResourceLimit",
        "QOSTimeLimit",
        "QOSUsageThreshold",
    ],
    "dependency": [
        "Dependency",
        "DependencyNeverSatisfied",
    ],
    "held": [
        "JobHeldUser",
        "JobHeldAdmin",
        "JobHoldMaxRequeue",
        "ReservationDeleted",
    ],
    "deferred": [
        "BeginTime",
        "Reservation",
        "BurstBufferStageIn",
        "Cleaning",
        "Prolog",
        "FedJobLock",
    ],
    "other": [
        "AccountNotAllowed",
        "BadConstraints",
        "BlockFreeAction",
        "BlockMaxError",
        "BurstBufferOperation",
        "Constraints",
        "DeadLine",
        "FrontEndDown",
        "InactiveLimit",
        "InvalidAccount",
        "InvalidQOS",
        "JobLaunchFailure",
        "NonZeroExitCode",
        "OutOfMemory",
        "PartitionConfig",
        "PartitionDown",
        "PartitionInactive",
        "QOSNotAllowed",
        "RaisedSignal",
        "ReservationInvalid",
        "SystemFailure",
        "TimeLimit",
        OTHER,
    ],
}


def _cause_by_reason() -> dict[str, str]:
    causes = dict.fromkeys(RESOURCE_LIMITS, "limit")
    for cause, reasons in NAMED_REASONS.items():
        for reason in reasons:
            causes[reason] = cause
    return causes


CAUSES = _cause_by_reason()
