"""All that is kept of a Workload or a PodGroup. Times are seconds since the epoch."""

from functools import lru_cache
from typing import Any, NamedTuple

import msgspec

from kueue_exporter.base.sharing import LONGEST_CACHED
from kueue_exporter.model.codes import Attention, Code, Detail, Phase, Trouble
from kueue_exporter.model.signatures import Signature

WORKLOAD, POD_GROUP = "Workload", "PodGroup"
JSON_KEYS = {WORKLOAD: "workloads", POD_GROUP: "pod_groups"}
# Resource names with amounts in thousandths.
Amounts = tuple[tuple[str, int], ...]


class Ask(msgspec.Struct, frozen=True, gc=False, cache_hash=True):
    """What decides whether a pending job's quota is free."""

    # For each pod set, the least with which it could start.
    minimums: tuple[Amounts, ...] = ()
    # Beside each of those, the Placement of its Pods. Empty where none says where it may run.
    placements: tuple[Any, ...] = ()


class FlavorResource(NamedTuple):
    flavor: str
    resource: str


Usage = tuple[tuple[FlavorResource, int], ...]


class Reservation(msgspec.Struct, frozen=True, gc=False):
    """The quota that a job holds, or held when it ended."""

    usage: Usage
    since: int
    # When its run ended: it finished, was deleted or reached its time limit.
    until: int | None = None
    # Since when PodsReady is true, or 0.
    ready_since: int = 0


class Fact(msgspec.Struct, frozen=True, gc=False):
    """A code with the scheduler's own evidence for it."""

    code: Code
    source: str | None = None
    name: str | None = None
    reason: str | None = None
    message: str | None = None
    since: int | None = None
    # It was written for an earlier spec.
    stale: bool = False


class Check(msgspec.Struct, frozen=True, gc=False):
    """An admission check that is in play."""

    name: str
    state: str
    since: int
    # Only while it asks for a retry.
    message: str = ""


class Admission(msgspec.Struct, frozen=True, gc=False):
    """What a job was let start. Many jobs share one."""

    # How many Pods should run now.
    pods: int
    # The scheduler's own word on whether they are ready, if it has one.
    ready: bool | None = None
    pod_sets: tuple[str, ...] = ()
    # The name under which an elastic job's Pods began.
    first_slice: str = ""
    # Its Pods are in another cluster.
    remote: bool = False
    # The node label whose value all of a PodGroup's Pods must share.
    level: str = ""
    # Of a PodGroup. Whether it can be preempted is known only while it runs.
    priority_class: str = ""
    preemptible: bool = True


class FromPods(msgspec.Struct, frozen=True, gc=False):
    """What a job's Pods, and the nodes that they need, add to its diagnosis."""

    detail: Detail
    # None leaves the attention as it is.
    attention: Attention | None = None
    # Its flavor's usable nodes offer less than is reserved.
    beyond_hardware: bool = False
    # When a terminating Pod that holds the accelerators it needs should have gone.
    room_due: int | None = None
    # The fault of the whole cluster that it may be a sign of.
    outage: Trouble | None = None
    # It would fit if a node had not lost devices.
    needs_repair: bool = False


class Finish(msgspec.Struct, frozen=True, gc=False):
    """What a finished job's own status says of its run."""

    # The signature of the program's output in its last message.
    hint: Signature | None = None
    # Whether its Pods ever became ready, if the scheduler says.
    was_ready: bool | None = None
    first_slice: str = ""
    # When a PodGroup last started.
    began: int = 0


class Diagnosis(msgspec.Struct, gc=False):
    """What the object alone says of itself, until its Pods have been looked at. Final once a Job has it."""

    phase: Phase
    code: Code
    attention: Attention
    # The fact that decided the code.
    evidence: Fact
    since: int | None
    # The end of a backoff, of a check's retry delay or of the wait for its Pods.
    deadline: float | None = None
    inactive: Fact | None = None
    blocker: Fact | None = None
    disruption: Fact | None = None
    stale: bool = False
    resource: str | None = None
    # Of a finished job: succeeded or failed, where that is known.
    outcome: str | None = None
    finish: Finish | None = None
    awaiting_admission: bool = False
    # The scheduler will come to it in its turn.
    in_queue: bool = False
    concurrent_parent: bool = False
    variant: bool = False
    # It is a PodGroup whose Pods also belong to a Workload, which is the one that is counted.
    has_workload: bool = False
    deleting: bool = False
    # It has been evicted, and still holds quota.
    evicting: bool = False
    pods_not_ready: bool = False
    # They were ready, and the scheduler waits for them to be so again.
    recovering: bool = False
    # The scheduler waits for them to be bound to nodes, which has a timeout of its own.
    unscheduled: bool = False
    # Its last eviction was for Pods that did not become ready, and they have not been ready since this time.
    timed_out_since: int | None = None
    was_admitted: bool = False
    requeue_count: int = 0
    # Reasons with their counts.
    evictions: tuple[tuple[str, int], ...] = ()
    checks: tuple[Check, ...] = ()
    # Why the scheduler will never come back to it, where the object alone shows that.
    dead_end: Detail | None = None
    # It is deactivated, so its quota is free, though its status still shows a reservation.
    released: bool = False
    # The name of the smaller Workload of the same elastic job whose place it takes.
    replaces: str = ""
    # Its reason was copied from an identical job, without the message.
    bypassed: bool = False
    # The worker clusters that it was offered to, and the one that took it.
    workers: tuple[str, ...] = ()
    worker: str = ""
    from_pods: FromPods | None = None
    # The KAI Queue whose limit stops it, or whose quota does since it cannot be preempted.
    limiting_queue: str = ""
    over_quota: bool = False


_diagnosis_with = lru_cache(maxsize=256)(Diagnosis)


def shared_diagnosis(diagnosis: Diagnosis) -> Diagnosis:
    """Jobs that are submitted or evaluated in the same second often say the same of themselves."""
    for fact in diagnosis.evidence, diagnosis.inactive, diagnosis.blocker, diagnosis.disruption:
        if fact and len(fact.message or "") > LONGEST_CACHED:
            return diagnosis
    return _diagnosis_with(*msgspec.structs.astuple(diagnosis))


class EarlierRuns(msgspec.Struct, frozen=True, gc=False):
    """What a job's status keeps of the runs from which it was evicted."""

    seconds: int
    evictions: tuple[tuple[str, int], ...]


class Job(msgspec.Struct, frozen=True, eq=False, gc=False):
    """The garbage collector does not track it, so nothing in it may refer to what holds it."""

    kind: str
    namespace: str
    name: str
    uid: str
    diagnosis: Diagnosis
    created: int | None
    local_queue: str = ""
    # The one that the object itself names: where quota was reserved, or a KAI Queue.
    cluster_queue: str = ""
    owner_kind: str = ""
    owner_name: str = ""
    owner_api_version: str = ""
    # Kind and name of every owner, where there are several, as in a group of Pods.
    owners: tuple[tuple[str, str], ...] = ()
    priority: int | None = None
    # A queue is ordered by priority, and then by this.
    queued_since: int = 0
    # When it last went back into the queue. Only while it is admitted.
    requeued: int | None = None
    # What it asks for or holds.
    requests: Amounts = ()
    # Only while it is pending.
    ask: Ask = Ask()
    reservation: Reservation | None = None
    # The seconds for which it may still run, counted from its admission.
    time_limit: int | None = None
    # The UID of the job that last preempted it, or its NAMESPACE/NAME where the scheduler gives no UID.
    preemptor: str = ""
    # Equal for pending jobs that the scheduler cannot tell apart.
    shape: int = 0
    # For each pod set, its topology request and what its Pods ask of a node, as JSON. Only if unplaced.
    constraints: tuple[tuple[bytes, bytes], ...] = ()
    admission: Admission | None = None

    # When it was last preempted, once that has happened often enough to be a loop.
    last_preempted: int = 0
    earlier: EarlierRuns | None = None

    @property
    def identity(self) -> int:
        """The same for every version of the object. A number takes less room than the names would."""
        return hash((self.namespace, self.name, self.uid))


def with_shared_names(old: Job, new: Job) -> Job:
    """A Result holds the old record for a while, and the store's key holds its name for good."""
    if (new.name, new.uid, new.owner_name) != (old.name, old.uid, old.owner_name):
        return new
    return msgspec.structs.replace(new, name=old.name, uid=old.uid, owner_name=old.owner_name)


class Holding(NamedTuple):
    """A job's part of a resource that another waits for."""

    job: Job
    cluster_queue: str
    resource: str
    amount: int
    since: int
    borrowed: bool
