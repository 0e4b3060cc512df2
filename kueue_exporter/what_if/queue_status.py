"""The Active condition that Kueue would give to queues that it has not seen yet."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TypeVar

from kueue_exporter.kube.informer.objects import Objects
from kueue_exporter.schedulers.kueue.queues.records import Activity, AdmissionCheck, ClusterQueue, LocalQueue
from kueue_exporter.schedulers.kueue.sources import KueueObjects

Q = TypeVar("Q", ClusterQueue, LocalQueue, AdmissionCheck)
_PROVISIONING = "kueue.x-k8s.io/provisioning-request"
_CANNOT_SUBMIT = "Can't submit new workloads to clusterQueue"


def with_queue_status(after: KueueObjects, before: KueueObjects, now: float | None) -> KueueObjects:
    """`after`, once Kueue has caught up with the change from `before`.

    A status that the change gives no cause to differ stays as Kueue wrote it. An object of a kind that cannot
    be seen is not called missing, and a new AdmissionCheck is taken to become active.
    """
    since = None if now is None else int(now)

    def check_activity(check: AdmissionCheck) -> Activity:
        old = before.checks.get(check.name)
        return old.activity if old else Activity(True, "Active")

    def cluster_activity(queue: ClusterQueue) -> Activity:
        old, due = before.cluster_queues.get(queue.name), _of_cluster_queue(queue, after)
        if old and (old.terminating or _of_cluster_queue(old, before) == due):
            return old.activity
        return due._replace(since=since)

    def local_activity(queue: LocalQueue) -> Activity:
        old, due = before.local_queues.get(queue.name, queue.namespace), _of_local_queue(queue, after)
        if old and _of_local_queue(old, before) == due:
            return old.activity
        return due._replace(since=since)

    # Each kind depends on the one above it.
    after = replace(after, checks=_with_activity(after.checks, check_activity))
    after = replace(after, cluster_queues=_with_activity(after.cluster_queues, cluster_activity))
    return replace(after, local_queues=_with_activity(after.local_queues, local_activity))


def _with_activity(objects: Objects[Q], activity_of: Callable[[Q], Activity]) -> Objects[Q]:
    due = ((key, each, activity_of(each)) for key, each in objects.items())
    return objects.with_records(
        {key: replace(each, activity=activity) for key, each, activity in due if activity != each.activity}
    )


def _of_local_queue(queue: LocalQueue, objects: KueueObjects) -> Activity:
    if queue.stopped:
        return Activity(False, "Stopped", "LocalQueue is stopped")
    if objects.cluster_queues.lacks(queue.cluster_queue):
        return Activity(False, "ClusterQueueDoesNotExist", _CANNOT_SUBMIT)
    cluster_queue = objects.cluster_queues.get(queue.cluster_queue)
    if cluster_queue is None or cluster_queue.activity.active is None:
        return Activity()
    if cluster_queue.activity.active:
        return Activity(True, "Ready", "Can submit new workloads to localQueue")
    return Activity(False, "ClusterQueueIsInactive", _CANNOT_SUBMIT)


def _of_cluster_queue(queue: ClusterQueue, objects: KueueObjects) -> Activity:
    faults = dict(_faults(queue, objects))
    if not faults:
        return Activity(True, "Ready", "Can admit new workloads")
    return Activity(False, next(iter(faults.values())), f"Can't admit new workloads: {', '.join(faults)}.")


def _faults(queue: ClusterQueue, objects: KueueObjects) -> Iterator[tuple[str, str]]:
    """Messages and reasons, in Kueue's order and wording, by which they are recognised."""
    flavors = dict.fromkeys(quota.flavor for quota in queue.quotas)
    rules = {rule.name: rule.on_flavors for rule in sorted(queue.admission_checks, key=lambda r: r.name)}
    checks = list(filter(None, map(objects.checks.get, rules)))
    multikueue = [check.name for check in checks if check.is_multikueue]
    provisioning = [check.name for check in checks if check.controller == _PROVISIONING]

    if queue.stopped:
        yield "is stopped", "Stopped"
    if names := ",".join(filter(objects.flavors.lacks, flavors)):
        yield f"references missing ResourceFlavor(s): {names}", "FlavorNotFound"
    if names := ",".join(filter(objects.checks.lacks, rules)):
        yield f"references missing AdmissionCheck(s): {names}", "AdmissionCheckNotFound"
    if names := ",".join(check.name for check in checks if not check.activity.active):
        yield f"references inactive AdmissionCheck(s): {names}", "AdmissionCheckInactive"
    if len(multikueue) > 1:
        fault = "Cannot use multiple MultiKueue AdmissionChecks on the same ClusterQueue"
        yield f"{fault}, found: {','.join(multikueue)}", "MultipleMultiKueueAdmissionChecks"
    if names := ",".join(name for name in multikueue if rules[name] and set(rules[name]) != set(flavors)):
        fault = "Cannot specify MultiKueue AdmissionCheck per flavor"
        yield f"{fault}, found: {names}", "MultiKueueAdmissionCheckAppliedPerFlavor"
    if multikueue and provisioning:
        fault = "Cannot use both MultiKueue and ProvisioningRequest AdmissionChecks together"
        found = f"{','.join(multikueue)}, {','.join(provisioning)}"
        yield f"{fault}, found: {found}", "MultiKueueWithProvisioningRequest"
    # A MultiKueue manager leaves topology to its workers.
    for flavor in filter(None, map(objects.flavors.get, () if multikueue else flavors)):
        if flavor.topology and objects.topologies.lacks(flavor.topology):
            fault = f'there is no Topology "{flavor.topology}" for TAS flavor "{flavor.name}"'
            yield fault, "TopologyNotFound"
