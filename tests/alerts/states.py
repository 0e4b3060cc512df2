"""States of a Workload, as Kueue writes them. Each takes the second at which it began."""

from tests.support.kueue import (
    FLAVORS,
    SHORT,
    TOO_BIG,
    admitted,
    at,
    cluster_queue,
    condition,
    kueue_object,
    pending,
)

STRICT = cluster_queue("gpu", queueingStrategy="StrictFIFO")
NO_FLAVOR = cluster_queue(
    "gpu",
    inactive=("FlavorNotFound", "Can't admit new workloads: references missing ResourceFlavor(s): a100."),
)
_TIMED_OUT = "Exceeded the PodsReady timeout ml/job-train"


def admission_check(controller="example.com/capacity", name="capacity"):
    active = {"conditions": [condition("Active", True)]}
    return kueue_object("AdmissionCheck", name, {"controllerName": controller}, active)


def _pending(message, reason="Pending", **parts):
    return lambda when: ([pending(message, reason, when)], parts)


def no_decision(when):
    return [], {}


short_of_quota = _pending(SHORT)
preempting = _pending(SHORT + ". Pending the preemption of 1 workload(s)")
too_big = _pending(TOO_BIG, gpus=8)
wrong_resource = _pending(FLAVORS + "resource amd.com/gpu unavailable in ClusterQueue")
no_matching_flavor = _pending(FLAVORS + "flavor a100 doesn't match node affinity")
no_free_rack = _pending(FLAVORS + 'topology "racks" allows to fit only 8 out of 12 pod(s)')
unrecognized = _pending("Something new", "SomethingNew")
queue_inactive = _pending("ClusterQueue gpu is inactive", "Inadmissible")
queue_missing = _pending("ClusterQueue gpu doesn't exist", "Inadmissible")


def deactivated(when):
    return [], {"spec": {"active": False}}


def deactivated_by_kueue(when, evictions=0):
    message = "The workload is deactivated due to exceeding the maximum number of re-queuing retries"
    evicted = condition("Evicted", True, "DeactivatedDueToRequeuingLimitExceeded", message, when)
    return [evicted], {"spec": {"active": False}, "status": _timeouts(evictions)}


def quota_reserved(when):
    return [condition("QuotaReserved", True, when=when)], {}


def check(state, retry_after=0):
    """`retry_after` is the delay that the check announces, in minutes."""

    def in_state(when):
        entry = {"name": "capacity", "state": state, "lastTransitionTime": at(when)}
        entry |= {"requeueAfterSeconds": 60 * retry_after} if retry_after else {}
        return quota_reserved(when)[0], {"status": {"admissionChecks": [entry]}}

    return in_state


def running(when, evictions=0):
    return [*admitted(when), condition("PodsReady", True, "Started", when=when)], {
        "status": _timeouts(evictions)
    }


def pods_not_ready(when, evictions=0):
    waiting = condition("PodsReady", False, "WaitForStart", "Not all pods are ready or succeeded", when)
    earlier = (
        [condition("Evicted", False, "QuotaReserved", f"Previously: {_TIMED_OUT}", when)] if evictions else []
    )
    requeue = {"requeueState": {"count": evictions}} if evictions else {}
    return [*admitted(when), waiting, *earlier], {"status": _timeouts(evictions) | requeue}


def timing_out(when, evictions=1):
    """Evicted because its pods are not ready, which have yet to stop."""
    evicted = condition("Evicted", True, "PodsReadyTimeout", _TIMED_OUT, when)
    return [*pods_not_ready(when - 480)[0], evicted], {"status": _timeouts(evictions)}


def backing_off(when, evictions=1, minutes=2):
    conditions = [
        pending(_TIMED_OUT, when=when),
        condition("Evicted", True, "PodsReadyTimeout", _TIMED_OUT, when),
        condition("Requeued", False, "PodsReadyTimeout", _TIMED_OUT, when),
    ]
    requeue = {"requeueState": {"count": evictions, "requeueAt": at(when + 60 * minutes)}}
    return conditions, {"status": _timeouts(evictions) | requeue}


def preempted_often(when):
    conditions = [pending(SHORT, when=when), condition("Preempted", True, "InClusterQueue", when=when)]
    return conditions, {"status": {"schedulingStats": {"evictions": [{"reason": "Preempted", "count": 5}]}}}


def requeued(when, evictions=1):
    """Its backoff is over, and it waits for quota again."""
    conditions = [
        pending(SHORT, when=when),
        condition("Evicted", True, "PodsReadyTimeout", _TIMED_OUT, when),
        condition("Requeued", True, "BackoffFinished", when=when + 120),
    ]
    return conditions, {"status": _timeouts(evictions) | {"requeueState": {"count": evictions}}}


def being_preempted(when):
    message = "Preempted to accommodate a workload due to prioritization in the ClusterQueue"
    return [*admitted(when - 3600), condition("Evicted", True, "Preempted", message, when)], {}


def being_drained(when):
    evicted = condition("Evicted", True, "ClusterQueueStopped", "The ClusterQueue is stopped", when)
    return [*admitted(when - 3600), evicted], {}


def being_deleted(when):
    return admitted(when - 3600), {"metadata": {"deletionTimestamp": at(when)}}


def finished_and_being_deleted(when):
    conditions, parts = being_deleted(when)
    return [*conditions, condition("Finished", True, "Succeeded", when=when)], parts


def _timeouts(count):
    return (
        {"schedulingStats": {"evictions": [{"reason": "PodsReadyTimeout", "count": count}]}} if count else {}
    )
