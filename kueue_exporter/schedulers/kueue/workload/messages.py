"""What the reason and the message of an unmet QuotaReserved condition mean."""

import re

from kueue_exporter.base.sharing import cached_if_short
from kueue_exporter.base.text import plain_punctuation
from kueue_exporter.model.codes import Code
from kueue_exporter.schedulers.kueue.workload.flavor_messages import (
    UNRECOGNIZED,
    Reading,
    read_flavor_message,
)

# A reason's code, then the codes to which its message may narrow it.
_REASONS = {
    "WaitingForQuota": (Code.INSUFFICIENT_QUOTA, Code.TOPOLOGY_PLACEMENT_FAILED),
    "ExceedsMaxQuota": (Code.EXCEEDS_QUOTA,),
    "NoMatchingFlavor": (Code.NO_MATCHING_FLAVOR, Code.RESOURCE_UNAVAILABLE),
    "TopologyPlacementFailed": (Code.TOPOLOGY_PLACEMENT_FAILED,),
    "WaitingForPreemptedWorkloads": (Code.WAITING_FOR_PREEMPTION,),
    "PreemptionGated": (Code.PREEMPTION_GATED,),
    "WaitingForPodsReady": (Code.WAITING_FOR_PODS_READY,),
    "DRAResourcesUnresolved": (Code.DRA_RESOURCES_UNRESOLVED,),
    "UnrecordableResourceUsage": (Code.INVALID_WORKLOAD,),
    "PendingEvaluation": (Code.NO_DECISION, Code.CHECKS_PENDING),
    # Only an active Workload gets this far, so it has been reactivated since.
    "Deactivated": (Code.NO_DECISION,),
}

BYPASSED = "Bypassed scheduling evaluation"
_MISSING = "(?:doesn't exist|not found|is terminating or missing)$"
_INACTIVE = "is (?:inactive|stopped)$"
_OVERLAP = "Workload has overlapping preemption targets with another workload"
_POD_FIELD = r"\[?spec\.podSets\[\d++\]\.template\.spec\."
# Each is matched from the start of the message.
_MESSAGES = (
    (Code.LOCAL_QUEUE_MISSING, rf"LocalQueue \S*+ {_MISSING}"),
    (Code.LOCAL_QUEUE_INACTIVE, rf"LocalQueue \S*+ {_INACTIVE}"),
    (Code.CLUSTER_QUEUE_MISSING, rf"ClusterQueue \S*+ {_MISSING}"),
    (Code.CLUSTER_QUEUE_INACTIVE, rf"ClusterQueue \S*+ {_INACTIVE}"),
    (Code.NAMESPACE_NOT_ELIGIBLE, "[Ww]orkload namespace doesn't match ClusterQueue selector"),
    (Code.WAITING_FOR_PREEMPTION, f"{_OVERLAP}, but will fit after these preemptions complete"),
    (Code.INSUFFICIENT_QUOTA, f"{_OVERLAP}$"),
    (Code.INSUFFICIENT_QUOTA, "Workload no longer fits after processing another workload"),
    (Code.INSUFFICIENT_QUOTA, "Workload skipped because its pree?mption calculations were invalidated"),
    (Code.INSUFFICIENT_QUOTA, "Workload was evaluated mid-cycle and is deferred"),
    (Code.INSUFFICIENT_QUOTA, "other workloads in the cohort were prioritized"),
    (Code.CHECKS_PENDING, "The workload has failed admission checks"),
    (Code.WAITING_FOR_PODS_READY, "waiting for all admitted workloads to be in PodsReady condition"),
    (Code.NO_DECISION, "AdmissionGatedBy cleared"),
    (Code.NO_DECISION, "Workload no longer on hold"),
    (Code.NO_DECISION, "Workload is pending evaluation"),
    (Code.NO_DECISION, "A more favorable variant is already admitted"),
    (Code.NO_DECISION, "Target flavor is below LastAcceptableFlavorName"),
    (Code.INVALID_WORKLOAD, "resources? validation failed"),
    (Code.INVALID_WORKLOAD, "(?:resources )?didn't satisfy LimitRange constraints"),
    (Code.INVALID_WORKLOAD, r"\w++ feature does not support use of resource claims"),
    (
        Code.INVALID_WORKLOAD,
        r"failed to assign flavors to pod set \S++ \w++ topology is not supported with ElasticJobs",
    ),
    (Code.DRA_RESOURCES_UNRESOLVED, "Workload uses DRA resources but"),
    (Code.DRA_RESOURCES_UNRESOLVED, r"DeviceClass \S++ is not mapped in DRA configuration"),
    (Code.DRA_RESOURCES_UNRESOLVED, "failed to get claim spec for ResourceClaimTemplate"),
    (Code.DRA_RESOURCES_UNRESOLVED, rf"{_POD_FIELD}resourceClaims\["),
    (
        Code.DRA_RESOURCES_UNRESOLVED,
        rf"{_POD_FIELD}(?:initC|c)ontainers\[\d++\]\.resources\.requests\S++ .*?extended resource",
    ),
)
# Kueue refuses a Workload with a bare field error only where it works out its DRA devices.
_FIELD_ERROR = re.compile(r"\[?(?:spec\.podSets|devices\.requests)\[\d++\]\S*: ")
_WORDINGS = re.compile("|".join(f"({wording})" for _, wording in _MESSAGES))
# Kueue appends these to whatever it had to say.
_PREEMPTING = re.compile(
    r"\. (?:Pending the (?:preemption|migration) of \d++ workload\(s\)|Preempting \d++ workload\(s\) failed)"
)


def read_condition(reason: str, message: str) -> Reading:
    message = plain_punctuation(message)
    reading = _read_message(message)
    if (
        reason in ("Inadmissible", "Misconfigured")
        and reading is UNRECOGNIZED
        and _FIELD_ERROR.match(message)
    ):
        return Reading(Code.DRA_RESOURCES_UNRESOLVED)
    codes = _REASONS.get(reason)
    return reading if codes is None or reading.code in codes else Reading(codes[0])


@cached_if_short
def _read_message(message: str) -> Reading:
    if found := _WORDINGS.match(message):
        return Reading(_MESSAGES[(found.lastindex or 0) - 1][0])
    if _PREEMPTING.search(message):
        return Reading(Code.WAITING_FOR_PREEMPTION)
    return read_flavor_message(message)
