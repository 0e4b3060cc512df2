"""The fields of Kueue's objects that we read, in every API version."""

import msgspec

from kueue_exporter.kube.meta import (
    Condition,
    ConditionsStatus,
    FieldsManager,
    Meta,
    Object,
    OwnerReference,
    Wire,
)
from kueue_exporter.kube.quantity import Quantity
from kueue_exporter.kube.resource import Resource
from kueue_exporter.nodes.placement import Requirement

GROUP = "kueue.x-k8s.io"
# The stored version first: any other goes through Kueue's webhook, and fails when Kueue is down.
_VERSIONS = ("v1beta2", "v1beta1", "v1alpha1")
WORKLOADS = Resource(GROUP, "workloads", "Workload", _VERSIONS)
LOCAL_QUEUES = Resource(GROUP, "localqueues", "LocalQueue", _VERSIONS)
CLUSTER_QUEUES = Resource(GROUP, "clusterqueues", "ClusterQueue", _VERSIONS)
COHORTS = Resource(GROUP, "cohorts", "Cohort", _VERSIONS)
ADMISSION_CHECKS = Resource(GROUP, "admissionchecks", "AdmissionCheck", _VERSIONS)
RESOURCE_FLAVORS = Resource(GROUP, "resourceflavors", "ResourceFlavor", _VERSIONS)
WORKLOAD_PRIORITY_CLASSES = Resource(GROUP, "workloadpriorityclasses", "WorkloadPriorityClass", _VERSIONS)
TOPOLOGIES = Resource(GROUP, "topologies", "Topology", _VERSIONS)
LEASES = Resource("coordination.k8s.io", "leases", "Lease", ("v1",))
LEADER_LEASE = "c1f6bfd2.kueue.x-k8s.io"
_NAME_LABEL = "kubernetes.io/metadata.name"


class Labels(Wire, frozen=True):
    concurrent_parent: str | bool = msgspec.field(default="", name=f"{GROUP}/concurrent-admission-parent")


class Annotations(Wire, frozen=True):
    gated_by: str = msgspec.field(default="", name=f"{GROUP}/admission-gated-by")
    first_slice: str = msgspec.field(default="", name=f"{GROUP}/workload-slice-name")
    replaces: str = msgspec.field(default="", name=f"{GROUP}/workload-slice-replacement-for")
    pods_ready_timeouts: str = msgspec.field(default="", name=f"{GROUP}/wait-for-pods-ready")


class OwnTimeouts(Wire, frozen=True):
    """The JSON in the annotation wait-for-pods-ready."""

    timeout_seconds: int = 0
    recovery_timeout_seconds: int = 0


class WorkloadMeta(Meta, frozen=True):
    labels: Labels = Labels()
    annotations: Annotations = Annotations()
    owner_references: tuple[OwnerReference, ...] = ()


class PodSet(Wire, frozen=True):
    name: str = "main"
    count: int = 1
    min_count: int | None = None
    # Left as bytes: it is only needed until Kueue has written the requests into the status.
    template: msgspec.Raw = msgspec.Raw(b"{}")
    topology_request: msgspec.Raw = msgspec.Raw(b"{}")


class WorkloadSpec(Wire, frozen=True):
    queue_name: str = ""
    active: bool = True
    priority: int | None = None
    maximum_execution_time_seconds: int | None = None
    pod_sets: tuple[PodSet, ...] = ()


class CheckState(Wire, frozen=True):
    name: str = ""
    state: str = ""
    message: str = ""
    last_transition_time: str = ""
    requeue_after_seconds: int = 0


class PodSetAssignment(Wire, frozen=True):
    name: str = "main"
    count: int | None = None
    flavors: dict[str, str] = msgspec.field(default_factory=dict)
    resource_usage: msgspec.Raw = msgspec.Raw(b"{}")


class Admission(Wire, frozen=True):
    cluster_queue: str = ""
    pod_set_assignments: tuple[PodSetAssignment, ...] = ()


class ReclaimablePods(Wire, frozen=True):
    name: str = "main"
    count: int = 0


class RequeueState(Wire, frozen=True):
    count: int = 0
    requeue_at: str = ""


class EvictionCount(Wire, frozen=True):
    reason: str = ""
    count: int = 0


class SchedulingStats(Wire, frozen=True):
    evictions: tuple[EvictionCount, ...] = ()


class WorkloadStatus(Wire, frozen=True):
    conditions: tuple[Condition, ...] = ()
    admission: Admission = Admission()
    admission_checks: tuple[CheckState, ...] = ()
    # Left as bytes, like resourceUsage, so that identical requests are read once.
    resource_requests: msgspec.Raw = msgspec.Raw(b"[]")
    reclaimable_pods: tuple[ReclaimablePods, ...] = ()
    requeue_state: RequeueState = RequeueState()
    scheduling_stats: SchedulingStats = SchedulingStats()
    nominated_cluster_names: tuple[str, ...] = ()
    cluster_name: str = ""
    accumulated_past_execution_time_seconds: int | None = None
    accumulated_past_exexcution_time_seconds: int | None = None  # v1beta1 spells it so.


class Workload(Object, frozen=True):
    metadata: WorkloadMeta = WorkloadMeta()
    spec: WorkloadSpec = WorkloadSpec()
    status: WorkloadStatus = WorkloadStatus()


class FairSharing(Wire, frozen=True):
    weight: Quantity = 1


class LocalQueueSpec(Wire, frozen=True):
    fair_sharing: FairSharing = FairSharing()
    cluster_queue: str = ""
    stop_policy: str = ""


class LocalQueue(Object, frozen=True):
    spec: LocalQueueSpec = LocalQueueSpec()
    status: ConditionsStatus = ConditionsStatus()


class ResourceQuota(Wire, frozen=True):
    name: str = ""
    nominal_quota: Quantity = 0
    borrowing_limit: Quantity | None = None
    lending_limit: Quantity | None = None


class FlavorQuotas(Wire, frozen=True):
    name: str = ""
    resources: tuple[ResourceQuota, ...] = ()


class ResourceGroup(Wire, frozen=True):
    covered_resources: tuple[str, ...] = ()
    flavors: tuple[FlavorQuotas, ...] = ()


class AdmissionScope(Wire, frozen=True):
    admission_mode: str = ""


class BorrowWithinCohort(Wire, frozen=True):
    policy: str = "Never"
    max_priority_threshold: int | None = None


class FlavorFungibility(Wire, frozen=True):
    when_can_borrow: str = ""
    when_can_preempt: str = ""
    preference: str = ""


class MigrationConstraints(Wire, frozen=True):
    last_acceptable_flavor_name: str = ""


class Migration(Wire, frozen=True):
    mode: str = ""
    constraints: MigrationConstraints = MigrationConstraints()


class ConcurrentAdmission(Wire, frozen=True):
    migration: Migration = Migration()


class Preemption(Wire, frozen=True):
    within_cluster_queue: str = "Never"
    reclaim_within_cohort: str = "Never"
    borrow_within_cohort: BorrowWithinCohort = BorrowWithinCohort()


class LabelSelector(Wire, frozen=True):
    match_labels: dict[str, str] = msgspec.field(default_factory=dict)
    match_expressions: tuple[Requirement, ...] = ()

    def matches(self, labels: dict[str, str]) -> bool:
        exact = self.match_labels.items() <= labels.items()
        return exact and all(each.holds(labels) for each in self.match_expressions)

    def matches_namespace(self, name: str, labels: dict[str, str] | None) -> bool | None:
        """Every Namespace has its name as a label. Without its other labels, the answer may be None."""
        own = {_NAME_LABEL: name}
        if labels is not None:
            return self.matches(labels | own)
        by_name = LabelSelector(
            {key: value for key, value in self.match_labels.items() if key == _NAME_LABEL},
            tuple(each for each in self.match_expressions if each.key == _NAME_LABEL),
        )
        return by_name.matches(own) and (by_name == self or None)


class CheckRule(Wire, frozen=True):
    name: str = ""
    on_flavors: tuple[str, ...] = ()


class ChecksStrategy(Wire, frozen=True):
    admission_checks: tuple[CheckRule, ...] = ()


class ClusterQueueSpec(Wire, frozen=True):
    namespace_selector: LabelSelector | None = None
    cohort: str = ""  # v1beta1
    cohort_name: str = ""
    queueing_strategy: str = ""
    stop_policy: str = ""
    resource_groups: tuple[ResourceGroup, ...] = ()
    admission_scope: AdmissionScope = AdmissionScope()
    preemption: Preemption = Preemption()
    flavor_fungibility: FlavorFungibility = FlavorFungibility()
    fair_sharing: FairSharing = FairSharing()
    concurrent_admission_policy: ConcurrentAdmission = ConcurrentAdmission()
    admission_checks: tuple[str, ...] = ()  # v1beta1
    admission_checks_strategy: ChecksStrategy = ChecksStrategy()


class ResourceUsage(Wire, frozen=True):
    name: str = ""
    total: Quantity = 0
    borrowed: Quantity = 0


class FlavorUsage(Wire, frozen=True):
    name: str = ""
    resources: tuple[ResourceUsage, ...] = ()


class EffectiveQuotas(Wire, frozen=True):
    resource_groups: tuple[ResourceGroup, ...] = ()


class QuotaStatus(ConditionsStatus, frozen=True):
    # From v0.20. Where it is there, it replaces the resource groups of the spec.
    effective_quotas: EffectiveQuotas | None = None


class FairSharingStatus(Wire, frozen=True):
    pass


class ClusterQueueStatus(QuotaStatus, frozen=True):
    # Kueue writes it only while fair sharing is on.
    fair_sharing: FairSharingStatus | None = None
    pending_workloads: int | None = None
    flavors_reservation: tuple[FlavorUsage, ...] = ()
    reserving_workloads: int = 0


class QuotaMeta(Meta, frozen=True):
    managed_fields: tuple[FieldsManager, ...] = ()


class ClusterQueue(Object, frozen=True):
    metadata: QuotaMeta = QuotaMeta()
    spec: ClusterQueueSpec = ClusterQueueSpec()
    status: ClusterQueueStatus = ClusterQueueStatus()


class CohortSpec(Wire, frozen=True):
    parent: str = ""  # v1alpha1
    parent_name: str = ""
    fair_sharing: FairSharing = FairSharing()
    resource_groups: tuple[ResourceGroup, ...] = ()


class Cohort(Object, frozen=True):
    metadata: QuotaMeta = QuotaMeta()
    spec: CohortSpec = CohortSpec()
    status: QuotaStatus = QuotaStatus()


class CheckParameters(Wire, frozen=True):
    api_group: str = ""
    kind: str = ""
    name: str = ""


class AdmissionCheckSpec(Wire, frozen=True):
    controller_name: str = ""
    parameters: CheckParameters = CheckParameters()


class AdmissionCheck(Object, frozen=True):
    spec: AdmissionCheckSpec = AdmissionCheckSpec()
    status: ConditionsStatus = ConditionsStatus()


class TopologyRequest(Wire, frozen=True):
    required: str = ""
    preferred: str = ""
    pod_set_slice_required_topology: str = ""
    pod_set_slice_size: int = 0
    pod_set_group_name: str = ""


class TopologyLevel(Wire, frozen=True):
    node_label: str = ""


class TopologySpec(Wire, frozen=True):
    levels: tuple[TopologyLevel, ...] = ()


class Topology(Object, frozen=True):
    spec: TopologySpec = TopologySpec()


class LeaseSpec(Wire, frozen=True):
    renew_time: str = ""


class Lease(Object, frozen=True):
    spec: LeaseSpec = LeaseSpec()
