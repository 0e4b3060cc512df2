"""Whether a job would reach a ClusterQueue, and with what priority."""

from kueue_exporter.model.checks import Outcome
from kueue_exporter.model.job_kinds import JOB_KINDS, Queueing
from kueue_exporter.model.mentions import namespace_names, quoted
from kueue_exporter.schedulers.kueue.check.answers import Answer, CannotJudge, never, suggestion
from kueue_exporter.schedulers.kueue.check.manifests import PREFIX, QUEUE_LABEL, Manifest
from kueue_exporter.schedulers.kueue.check.sources import CheckingKueue
from kueue_exporter.schedulers.kueue.queues.records import ClusterQueue, LocalQueue

DEFAULT_PRIORITY_CLASS = "default"
DEFAULT_QUEUE = "default"
# From v0.15 these bring the pod integration with them.
_IMPLY_PODS = {kind.framework for kind in JOB_KINDS.values() if kind.queueing is Queueing.PODS}


def local_queue_of(kueue: CheckingKueue, job: Manifest, namespace: str) -> LocalQueue:
    store, name = kueue.queues.local, job.local_queue
    if not store.knows(namespace):
        raise CannotJudge(f"the LocalQueues of namespace {namespace} cannot be seen")
    if f"{PREFIX}prebuilt-workload-name" in job.metadata.labels | job.metadata.annotations:
        raise CannotJudge(f"{PREFIX}prebuilt-workload-name: check that Workload instead")
    _check_integration(kueue, job.queued_kind)
    if queue := store.get(name or ("" if job.kind == "Workload" else DEFAULT_QUEUE), namespace):
        return queue
    names = [each.name for each in store.records() if each.namespace == namespace]
    none_here = (
        f"Namespace {namespace} has no LocalQueue: use another namespace, or ask an administrator for one."
    )
    if name:
        advice = suggestion(name, names, none_here)
        if elsewhere := [each.namespace for each in store.records() if each.name == name]:
            advice = f"A LocalQueue named {name} exists in {namespace_names(elsewhere)}. {advice}"
        raise never(f"LocalQueue {name} does not exist in namespace {namespace}.", advice)
    misplaced = next(
        filter(None, (each.template.metadata.labels.get(QUEUE_LABEL) for each in job.pod_sets)), ""
    )
    on = "spec.jobTemplate" if job.kind == "CronJob" else f"the {job.kind} itself"
    on = "its Pods" if job.makes == "Pod" else on
    where = "spec.queueName" if job.kind == "Workload" else f"the label {QUEUE_LABEL} on {on}"
    hint = " The label on its pod template does not count." if misplaced else ""
    raise never(
        f"Names no LocalQueue, so Kueue would never admit it.{hint}",
        f"Set {where}. {suggestion(misplaced, names, none_here)}",
    )


def _check_integration(kueue: CheckingKueue, kind: str) -> None:
    enabled, needed = kueue.config.frameworks, JOB_KINDS[kind].framework if kind in JOB_KINDS else ""
    if enabled and needed and needed not in enabled and not (kind == "Pod" and enabled & _IMPLY_PODS):
        raise never(
            f"Kueue would ignore it: {needed} is not among its integrations.frameworks.",
            f"Ask an administrator to enable {needed} in Kueue's configuration.",
        )


def check_namespace(kueue: CheckingKueue, namespace: str) -> None:
    found = kueue.namespaces.get(namespace)
    if found and found.metadata.deletion_timestamp:
        raise never(
            f"Namespace {namespace} is being deleted, so Kubernetes would refuse it.",
            "Use another namespace.",
        )


def check_managed(kueue: CheckingKueue, job: Manifest, namespace: str) -> None:
    """Kueue makes Workloads only in the namespaces that it manages, and admits those of any."""
    config, selector = kueue.config, kueue.config.managed_namespaces
    if job.kind == "Workload" or not config.namespace:
        return
    if selector is None:
        managed = namespace not in ("kube-system", config.namespace)
    else:
        found = kueue.namespaces.get(namespace)
        matches = selector.matches_namespace(namespace, found.metadata.labels if found else None)
        if matches is None:
            raise CannotJudge(
                f"Kueue has a managedJobsNamespaceSelector, and Namespace {namespace} cannot be seen"
            )
        managed = matches
    # Before v0.15, which brought v1beta2, a job with a queue name was managed anywhere unless it was a Pod.
    respected = dict(config.feature_gates).get("ManagedJobsNamespaceSelectorAlwaysRespected")
    if managed or (respected is False and not job.is_queued_as_pods):
        return
    mismatch = f"Namespace {namespace} does not match Kueue's managedJobsNamespaceSelector"
    if not (respected or job.is_queued_as_pods or "v1beta2" in kueue.queues.local.served):
        raise CannotJudge(f"{mismatch}, so Kueue ignores it from v0.15 on, and this one may be older")
    raise never(
        f"{mismatch}, so Kueue would make no Workload for it.",
        "Use another namespace, or ask an administrator to have Kueue manage this one.",
    )


def cluster_queue_of(kueue: CheckingKueue, local: LocalQueue) -> ClusterQueue:
    store, name = kueue.queues.cluster, local.cluster_queue
    if queue := store.get(name):
        return queue
    if store.lacks(name) or local.activity.reason == "ClusterQueueDoesNotExist":
        raise never(
            f"LocalQueue {local.name} leads to ClusterQueue {name}, which does not exist.",
            "Use another LocalQueue, or ask an administrator to create that ClusterQueue.",
        )
    if local.activity.active is False:
        raise Answer(
            Outcome.WAITS,
            f"LocalQueue {local.name} says Active=False ({local.activity.reason}): "
            f"{quoted(local.activity.message)}.",
            f"Nothing starts until it is active. Ask an administrator about ClusterQueue {name}.",
        )
    raise CannotJudge(f"ClusterQueue {name} cannot be seen")


def check_namespace_selector(
    kueue: CheckingKueue, queue: ClusterQueue, namespace: str, has_run: bool
) -> None:
    """`has_run` says that the ClusterQueue holds a Workload of this namespace, which settles a doubt."""
    selected = kueue.queues.selects(queue.namespace_selector, namespace)
    if queue.namespace_selector is None:
        if not has_run:
            raise never(
                f"ClusterQueue {queue.name} has no namespaceSelector, so it admits from no namespace.",
                "An administrator can set namespaceSelector to {} for all namespaces.",
            )
    elif selected is None and not has_run:
        raise CannotJudge(
            f"ClusterQueue {queue.name} has a namespaceSelector, and Namespace {namespace} cannot be seen"
        )
    elif selected is False:
        raise never(
            f"Namespace {namespace} does not match the namespaceSelector of ClusterQueue {queue.name}.",
            "Use another queue, or ask an administrator to label the namespace.",
        )


def priority_of(kueue: CheckingKueue, job: Manifest, since_0_20: bool, notes: list[str]) -> int:
    if job.priority is not None:
        return job.priority
    name, store = job.workload_priority_class, kueue.workload_priorities
    defaulting = dict(kueue.config.feature_gates).get("WorkloadPriorityClassDefaulting", since_0_20)
    if not name and defaulting and store.get(DEFAULT_PRIORITY_CLASS):
        name = DEFAULT_PRIORITY_CLASS
    if not name:
        name, store = job.priority_class, kueue.pod_priorities
    if not name:
        return min((each.value for each in store.records() if each.global_default), default=0)
    if found := store.get(name):
        return found.value
    kind = store.resource.kind
    if store.lacks(name):
        raise never(
            f"Its {kind} {name} does not exist, so Kueue would make no Workload for it.",
            suggestion(
                name, (each.metadata.name for each in store.records()), f"Submit it without a {kind}."
            ),
        )
    notes.append(f"Not judged: its {kind} {name}, which cannot be seen. Its priority is taken as 0.")
    return 0
