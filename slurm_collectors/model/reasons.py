"""Why a job waits: the bounded set of reasons, and the cause that each one belongs to."""

from itertools import product

OTHER = "Other"
ELIGIBLE_CAUSES = ("resources", "priority")

# Slurm names a limit by its owner, a resource and a scope. It has most of the combinations, but
# not all, and spells CPU and memory in two ways each.
_RESOURCES = "BB Billing CPU Cpu Energy GRES License Mem Memory Node Unknown"
_LIMIT_PATTERNS = (
    "AssocGrp{} AssocGrp{}Limit AssocGrp{}Minutes AssocGrp{}MinutesLimit AssocGrp{}RunMinutes "
    "AssocGrp{}RunMinutesLimit AssocMax{}PerJob AssocMax{}PerJobLimit AssocMax{}PerNode "
    "AssocMax{}MinutesPerJob AssocMax{}MinutesPerJobLimit "
    "QOSGrp{} QOSGrp{}Limit QOSGrp{}Minutes QOSGrp{}MinutesLimit QOSGrp{}RunMinutes "
    "QOSGrp{}RunMinutesLimit QOSMax{}PerJob QOSMax{}PerJobLimit QOSMax{}PerNode QOSMax{}PerUser "
    "QOSMax{}PerUserLimit QOSMax{}MinutesPerJob QOSMax{}MinutesPerJobLimit QOSMin{} "
    "Max{}PerAccount Max{}RunMinsPerAccount Max{}RunMinsPerUser"
)
RESOURCE_LIMITS = frozenset(
    pattern.format(resource)
    for pattern, resource in product(_LIMIT_PATTERNS.split(), _RESOURCES.split())
)

_BY_CAUSE = {
    "resources": "Resources ReqNodeNotAvail Licenses BurstBufferResources MpiPortsBusy "
    "NvidiaImexChannels PowerNotAvail PowerReserved MaxPoweredUpNodes NodeDown",
    "priority": "Priority None SchedDefer",
    "limit": "AccountingPolicy AssocGrpJobsLimit AssocGrpSubmitJobsLimit AssocGrpWallLimit "
    "AssocMaxJobsLimit AssocMaxSubmitJobLimit AssocMaxWallDurationPerJobLimit AssociationJobLimit "
    "AssociationResourceLimit AssociationTimeLimit JobArrayTaskLimit MaxJobsPerAccount "
    "MaxMemPerLimit MaxSubmitJobsPerAccount PartitionNodeLimit PartitionTimeLimit QOSGrpJobsLimit "
    "QOSGrpSubmitJobsLimit QOSGrpWallLimit QOSJobLimit QOSMaxJobsPerUserLimit "
    "QOSMaxSubmitJobPerUserLimit QOSMaxWallDurationPerJobLimit QOSMinCpuNotSatisfied "
    "QOSResourceLimit QOSTimeLimit QOSUsageThreshold",
    "dependency": "Dependency DependencyNeverSatisfied",
    "held": "JobHeldUser JobHeldAdmin JobHoldMaxRequeue ReservationDeleted",
    "deferred": "BeginTime Reservation BurstBufferStageIn Cleaning Prolog FedJobLock",
    "other": "AccountNotAllowed BadConstraints BlockFreeAction BlockMaxError BurstBufferOperation "
    "Constraints DeadLine FrontEndDown InactiveLimit InvalidAccount InvalidQOS JobLaunchFailure "
    "NonZeroExitCode OutOfMemory PartitionConfig PartitionDown PartitionInactive QOSNotAllowed "
    f"RaisedSignal ReservationInvalid SystemFailure TimeLimit {OTHER}",
}
NAMED_REASONS = {cause: reasons.split() for cause, reasons in _BY_CAUSE.items()}
CAUSES = {
    **dict.fromkeys(RESOURCE_LIMITS, "limit"),
    **{reason: cause for cause, reasons in NAMED_REASONS.items() for reason in reasons},
}
