"""Every field of the queue objects, with what their CRDs and Kueue's webhooks refuse on creation.

A KaiwoQueueConfig shares the parts of Kueue's objects, and has no webhook. So the parts hold only the CRDs'
rules, and the webhooks' rules are with Kueue's own kinds.
"""

from typing import Annotated, Any, Literal

from msgspec import Meta, field

from kueue_exporter.kube.quantity import parse_quantity
from kueue_exporter.kube.strict import (
    Amount,
    Int32,
    LabelKey,
    LabelValue,
    Manifest,
    Name,
    Strict,
    require,
    require_unique,
)

_SOME = Meta(min_length=1, max_length=64)
_Text = Annotated[str, Meta(min_length=1, max_length=316)]
_StopPolicy = Literal["None", "Hold", "HoldAndDrain"]
_Effect = Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]
_HOSTNAME = "kubernetes.io/hostname"
_MOST_IN_ALL_GROUPS, _MOST_QUOTAS_IN_A_GROUP = 256, 512


# Quota


class _Quota(Strict):
    name: str
    nominal_quota: Amount
    borrowing_limit: Amount | None = None
    lending_limit: Amount | None = None


class _FlavorQuotas(Strict):
    name: Name
    resources: Annotated[list[_Quota], _SOME]

    def __post_init__(self) -> None:
        require_unique((f"resources[{i}].name", each.name) for i, each in enumerate(self.resources))


class _ResourceGroup(Strict):
    covered_resources: Annotated[list[LabelKey], _SOME]
    flavors: Annotated[list[_FlavorQuotas], _SOME]

    def __post_init__(self) -> None:
        require_unique((f"flavors[{i}].name", each.name) for i, each in enumerate(self.flavors))
        for i, flavor in enumerate(self.flavors):
            whole = len(flavor.resources) == len(self.covered_resources)
            require(whole, f"flavors[{i}].resources", self.must_match)

    @property
    def must_match(self) -> str:
        return f"must follow coveredResources, in its order: {', '.join(self.covered_resources)}"


class _FairSharing(Strict):
    weight: Amount = Amount(1)


class _WithQuota(Strict):
    resource_groups: Annotated[list[_ResourceGroup], Meta(max_length=16)] = field(default_factory=list)
    fair_sharing: _FairSharing | None = None

    def check_quota(self, parent: str | None, parent_field: str, lends_only_its_own: bool) -> None:
        groups = {f"spec.resourceGroups[{i}]": group for i, group in enumerate(self.resource_groups)}
        require_unique(
            (f"{at}.coveredResources", name)
            for at, group in groups.items()
            for name in group.covered_resources
        )
        require_unique((f"{at}.flavors", each.name) for at, group in groups.items() for each in group.flavors)
        quotas = (
            (f"{at}.flavors[{i}].resources[{j}]", quota, group, group.covered_resources[j])
            for at, group in groups.items()
            for i, flavor in enumerate(group.flavors)
            for j, quota in enumerate(flavor.resources)
        )
        for at, quota, group, covered in quotas:
            require(quota.name == covered, f"{at}.name", group.must_match)
            require(parent or not quota.borrowing_limit, f"{at}.borrowingLimit", f"needs spec.{parent_field}")
            require(parent or not quota.lending_limit, f"{at}.lendingLimit", f"needs spec.{parent_field}")
            if lends_only_its_own and quota.lending_limit:
                within = parse_quantity(quota.lending_limit) <= parse_quantity(quota.nominal_quota)
                require(within, f"{at}.lendingLimit", "must not be above nominalQuota")


class _CohortSpec(_WithQuota):
    parent_name: Name | None = None


class Cohort(Manifest):
    spec: _CohortSpec = field(default_factory=_CohortSpec)

    def __post_init__(self) -> None:
        self.spec.check_quota(self.spec.parent_name, "parentName", lends_only_its_own=False)


class _CohortSpecV1alpha1(_WithQuota):
    parent: Name | None = None


class CohortV1alpha1(Manifest):
    spec: _CohortSpecV1alpha1 = field(default_factory=_CohortSpecV1alpha1)

    def __post_init__(self) -> None:
        self.spec.check_quota(self.spec.parent, "parent", lends_only_its_own=False)


# ClusterQueue


class _Requirement(Strict):
    key: LabelKey
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    values: list[LabelValue] | None = None

    def __post_init__(self) -> None:
        needed = self.operator in ("In", "NotIn")
        problem = f"must {'not ' * needed}be empty with the operator {self.operator}"
        require(bool(self.values) == needed, "values", problem)


class _Selector(Strict):
    match_labels: dict[LabelKey, LabelValue] | None = None
    match_expressions: list[_Requirement] | None = None


class _BorrowWithinCohort(Strict):
    policy: Literal["Never", "LowerPriority"] = "Never"
    max_priority_threshold: Int32 | None = None


class _Preemption(Strict):
    reclaim_within_cohort: Literal["Never", "LowerPriority", "Any"] = "Never"
    borrow_within_cohort: _BorrowWithinCohort = field(default_factory=_BorrowWithinCohort)
    within_cluster_queue: Literal["Never", "LowerPriority", "LowerOrNewerEqualPriority"] = "Never"

    def __post_init__(self) -> None:
        allowed = self.reclaim_within_cohort != "Never" or self.borrow_within_cohort.policy == "Never"
        require(allowed, "borrowWithinCohort.policy", "must be Never while reclaimWithinCohort is Never")


class _BaseFungibility(Strict):
    preference: Literal["BorrowingOverPreemption", "PreemptionOverBorrowing"] | None = None

    def check_preference(self, *policies: str) -> None:
        allowed = not self.preference or set(policies) == {"TryNextFlavor"}
        require(allowed, "preference", "needs whenCanBorrow and whenCanPreempt to be TryNextFlavor")


class _Fungibility(_BaseFungibility):
    when_can_borrow: Literal["MayStopSearch", "TryNextFlavor"] = "MayStopSearch"
    when_can_preempt: Literal["MayStopSearch", "TryNextFlavor"] = "TryNextFlavor"

    def __post_init__(self) -> None:
        self.check_preference(self.when_can_borrow, self.when_can_preempt)


class _FungibilityV1beta1(_BaseFungibility):
    when_can_borrow: Literal["MayStopSearch", "TryNextFlavor", "Borrow"] = "MayStopSearch"
    when_can_preempt: Literal["MayStopSearch", "TryNextFlavor", "Preempt"] = "TryNextFlavor"

    def __post_init__(self) -> None:
        self.check_preference(self.when_can_borrow, self.when_can_preempt)


class _CheckRule(Strict):
    name: _Text
    on_flavors: list[Name] = field(default_factory=list)


class _ChecksStrategyV1beta1(Strict):
    admission_checks: list[_CheckRule] = field(default_factory=list)


class _ChecksStrategy(Strict):
    admission_checks: Annotated[list[_CheckRule], _SOME]

    def __post_init__(self) -> None:
        require_unique(("admissionChecks", rule.name) for rule in self.admission_checks)
        for i, rule in enumerate(self.admission_checks):
            require_unique((f"admissionChecks[{i}].onFlavors", name) for name in rule.on_flavors)


class _AdmissionScope(Strict):
    admission_mode: Literal["UsageBasedAdmissionFairSharing", "NoAdmissionFairSharing"]


class _Constraints(Strict):
    last_acceptable_flavor_name: Name | None = None


class _Migration(Strict):
    mode: Literal["TryPreferredFlavors", "RetainFirstAdmission"]
    constraints: _Constraints | None = None


class _ConcurrentAdmission(Strict):
    migration: _Migration


class _BaseQueueSpec(_WithQuota):
    namespace_selector: _Selector | None = None
    queueing_strategy: Literal["StrictFIFO", "BestEffortFIFO"] = "BestEffortFIFO"
    preemption: _Preemption = field(default_factory=_Preemption)
    stop_policy: _StopPolicy = "None"
    admission_scope: _AdmissionScope | None = None

    def check_queue(
        self, cohort: str | None, cohort_field: str, checks: _ChecksStrategy | _ChecksStrategyV1beta1 | None
    ) -> None:
        self.check_quota(cohort, cohort_field, lends_only_its_own=True)
        groups = self.resource_groups
        flavors = {flavor.name for group in groups for flavor in group.flavors}
        most = max(len(flavors), sum(len(group.covered_resources) for group in groups))
        limit = f"is over the limit of {_MOST_IN_ALL_GROUPS} flavors, or as many resources"
        require(most <= _MOST_IN_ALL_GROUPS, "spec.resourceGroups", limit)
        for i, group in enumerate(groups):
            few = len(group.flavors) * len(group.covered_resources) <= _MOST_QUOTAS_IN_A_GROUP
            require(
                few, f"spec.resourceGroups[{i}]", f"is over the limit of {_MOST_QUOTAS_IN_A_GROUP} quotas"
            )
        for i, rule in enumerate(checks.admission_checks if checks else ()):
            at = f"spec.admissionChecksStrategy.admissionChecks[{i}].onFlavors"
            for name in rule.on_flavors:
                require(name in flavors, at, f"{name} is not a flavor of this ClusterQueue")


class _QueueSpec(_BaseQueueSpec):
    cohort_name: Name | None = None
    flavor_fungibility: _Fungibility = field(default_factory=_Fungibility)
    admission_checks_strategy: _ChecksStrategy | None = None
    concurrent_admission_policy: _ConcurrentAdmission | None = None


class _QueueSpecV1beta1(_BaseQueueSpec):
    cohort: Name | None = None
    flavor_fungibility: _FungibilityV1beta1 = field(default_factory=_FungibilityV1beta1)
    admission_checks: list[_Text] | None = None
    admission_checks_strategy: _ChecksStrategyV1beta1 | None = None


class ClusterQueue(Manifest):
    spec: _QueueSpec = field(default_factory=_QueueSpec)

    def __post_init__(self) -> None:
        self.spec.check_queue(self.spec.cohort_name, "cohortName", self.spec.admission_checks_strategy)


class ClusterQueueV1beta1(Manifest):
    spec: _QueueSpecV1beta1 = field(default_factory=_QueueSpecV1beta1)

    def __post_init__(self) -> None:
        self.spec.check_queue(self.spec.cohort, "cohort", self.spec.admission_checks_strategy)


# Kueue's other kinds


class _LocalQueueSpec(Strict):
    cluster_queue: Name | None = None
    stop_policy: _StopPolicy = "None"
    fair_sharing: _FairSharing | None = None


class LocalQueue(Manifest):
    spec: _LocalQueueSpec = field(default_factory=_LocalQueueSpec)


class _Taint(Strict):
    key: LabelKey
    effect: _Effect
    value: LabelValue | None = None
    time_added: str | None = None


class _Toleration(Strict):
    key: str | None = None
    operator: Literal["Equal", "Exists"] | None = None
    value: LabelValue | None = None
    effect: _Effect | Literal[""] | None = None
    toleration_seconds: int | None = None


class _FlavorSpec(Strict):
    node_labels: Annotated[dict[LabelKey, LabelValue], Meta(max_length=8)] | None = None
    node_taints: Annotated[list[_Taint], Meta(max_length=8)] | None = None
    tolerations: Annotated[list[_Toleration], Meta(max_length=8)] | None = None
    topology_name: Name | None = None

    def __post_init__(self) -> None:
        require(self.node_labels or not self.topology_name, "nodeLabels", "is required with topologyName")
        require_unique(("nodeTaints", f"{taint.key}:{taint.effect}") for taint in self.node_taints or ())
        for i, each in enumerate(self.tolerations or ()):
            at, exists = f"tolerations[{i}]", each.operator == "Exists"
            require(each.key or exists, f"{at}.operator", "must be Exists where there is no key")
            require(not (exists and each.value), f"{at}.value", "must be empty with the operator Exists")
            allowed = each.toleration_seconds is None or each.effect == "NoExecute"
            require(allowed, f"{at}.effect", "must be NoExecute with tolerationSeconds")


class ResourceFlavor(Manifest):
    spec: _FlavorSpec = field(default_factory=_FlavorSpec)


class _Level(Strict):
    node_label: LabelKey


class _TopologySpec(Strict):
    levels: Annotated[list[_Level], Meta(min_length=1, max_length=16)]

    def __post_init__(self) -> None:
        labels = [level.node_label for level in self.levels]
        require_unique(("levels", label) for label in labels)
        require(_HOSTNAME not in labels[:-1], "levels", f"{_HOSTNAME} can only be the last")


class Topology(Manifest):
    spec: _TopologySpec


class _Parameters(Strict):
    api_group: Name
    kind: _Text
    name: Name


class _CheckSpec(Strict):
    controller_name: _Text
    parameters: _Parameters | None = None


class _CheckSpecV1beta1(_CheckSpec):
    retry_delay_minutes: int = 15


class AdmissionCheck(Manifest):
    spec: _CheckSpec


class AdmissionCheckV1beta1(Manifest):
    spec: _CheckSpecV1beta1


class WorkloadPriorityClass(Manifest):
    value: Int32
    description: str | None = None


# Kaiwo


class _KaiwoQueue(Strict):
    name: str
    namespaces: list[str] | None = None
    spec: _QueueSpecV1beta1 = field(default_factory=_QueueSpecV1beta1)


class _KaiwoFlavor(Strict):
    name: str
    node_labels: Annotated[dict[str, str], Meta(max_length=10)] | None = None
    taints: Annotated[list[_Taint], Meta(max_length=5)] | None = None
    tolerations: Annotated[list[_Toleration], Meta(max_length=5)] | None = None
    topology_name: str | None = None


class _Embedded(Strict, kw_only=True):
    api_version: str | None = None
    kind: str | None = None
    metadata: dict[str, Any] | None = None


class _KaiwoTopology(_Embedded):
    spec: _TopologySpec


class _KaiwoPriorityClass(_Embedded):
    value: Int32
    description: str | None = None


class _KaiwoSpec(Strict):
    cluster_queues: Annotated[list[_KaiwoQueue], Meta(max_length=1000)] | None = None
    resource_flavors: Annotated[list[_KaiwoFlavor], Meta(max_length=20)] | None = None
    topologies: Annotated[list[_KaiwoTopology], Meta(max_length=10)] | None = None
    workload_priority_classes: Annotated[list[_KaiwoPriorityClass], Meta(max_length=20)] | None = None


class KaiwoQueueConfig(Manifest):
    spec: _KaiwoSpec = field(default_factory=_KaiwoSpec)


# KAI


class _Share(Strict):
    quota: float | None = None
    limit: float | None = None
    over_quota_weight: float | None = None


class _Shares(Strict):
    gpu: _Share | None = None
    cpu: _Share | None = None
    memory: _Share | None = None


class _KaiSpec(Strict):
    display_name: str | None = None
    parent_queue: str | None = None
    priority: int | None = None
    preempt_min_runtime: str | None = None
    reclaim_min_runtime: str | None = None
    resources: _Shares | None = None


class KaiQueue(Manifest):
    spec: _KaiSpec = field(default_factory=_KaiSpec)


_KUEUE, _KAIWO, _KAI = "kueue.x-k8s.io", "kaiwo.silogen.ai", "scheduling.run.ai"
# By API group and kind, and then by version.
SCHEMAS: dict[tuple[str, str], dict[str, type[Manifest]]] = {
    (_KUEUE, "ClusterQueue"): {"v1beta2": ClusterQueue, "v1beta1": ClusterQueueV1beta1},
    (_KUEUE, "Cohort"): {"v1beta2": Cohort, "v1beta1": Cohort, "v1alpha1": CohortV1alpha1},
    (_KUEUE, "LocalQueue"): dict.fromkeys(("v1beta2", "v1beta1"), LocalQueue),
    (_KUEUE, "ResourceFlavor"): dict.fromkeys(("v1beta2", "v1beta1"), ResourceFlavor),
    (_KUEUE, "Topology"): dict.fromkeys(("v1beta2", "v1beta1", "v1alpha1"), Topology),
    (_KUEUE, "AdmissionCheck"): {"v1beta2": AdmissionCheck, "v1beta1": AdmissionCheckV1beta1},
    (_KUEUE, "WorkloadPriorityClass"): dict.fromkeys(("v1beta2", "v1beta1"), WorkloadPriorityClass),
    (_KAIWO, "KaiwoQueueConfig"): {"v1alpha1": KaiwoQueueConfig},
    (_KAI, "Queue"): {"v2": KaiQueue},
}
