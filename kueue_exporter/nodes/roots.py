"""What the faults of several jobs may have in common, so that they are one incident."""

from kueue_exporter.base.times import format_time
from kueue_exporter.model.accelerators import is_accelerator
from kueue_exporter.model.codes import Detail, Trouble
from kueue_exporter.model.findings import Explanation, Root, Subject
from kueue_exporter.model.mentions import quoted
from kueue_exporter.nodes import advice
from kueue_exporter.nodes.cluster import Cluster
from kueue_exporter.nodes.faults import Fault
from kueue_exporter.nodes.fit_advice import REPAIR_DEVICES, amount_of, listed, lost_devices
from kueue_exporter.nodes.node_log import ADMISSION_ERROR
from kueue_exporter.nodes.node_sets import NodeSet
from kueue_exporter.nodes.nodes import Node
from kueue_exporter.nodes.pods import Pod
from kueue_exporter.nodes.webhooks import KUEUES_WEBHOOK, FailedCall, failed_call

_FOR_WANT_OF_NODES = (Detail.NODES_UNAVAILABLE, Detail.NODES_FULL)


def pod_in_the_way(cluster: Cluster, fault: Fault) -> Pod | None:
    """The terminating Pod, due first, that holds accelerators for which this fault's Pod waits."""
    fit = fault.fit
    if not (fit and fault.detail in (Detail.NODES_FULL, Detail.NODES_FRAGMENTED)):
        return None
    stopping = cluster.room.stopping_in_the_way(fit.nodes, filter(is_accelerator, fit.short), 1)
    return next(iter(stopping.first), None)


def root_of(cluster: Cluster, fault: Fault, trouble: Trouble) -> Root | None:
    pod = fault.pod
    if fault.node and fault.node.lost:
        return _lost_node(fault.node)
    if pod and pod.node and pod.report.reason == ADMISSION_ERROR:
        return _rejecting_node(pod)
    if pod and fault.detail is Detail.IMAGE_PULL_FAILED and pod.report.image:
        return Root(
            trouble, Subject("Image", pod.namespace, pod.report.image), lambda: _bad_image(cluster, fault)
        )
    if fault.event and (call := failed_call(fault.event.message)):
        return _unreachable_webhook(cluster, fault, call)
    if fault.fit and fault.fit.degraded and not fault.node_due:
        return _degraded_node(fault.fit.degraded)
    if fault.fit and fault.detail in _FOR_WANT_OF_NODES and not fault.node_due:
        lost = fault.fit.unavailable.of_kinds(lambda node: node.lost)
        # One node that is down in a pool that is full anyway is not why this job waits.
        if lost and (fault.detail is Detail.NODES_UNAVAILABLE or trouble is Trouble.QUOTA_EXCEEDS_HARDWARE):
            return _lost_node(lost.first)
    if not fault.lead and (subject := advice.object_at_fault(fault)):
        return Root(trouble, subject, lambda: _as_for_one_job(cluster, subject, fault), only_if_shared=True)
    return None


def stuck_pod(pod: Pod) -> Root:
    def explain() -> Explanation:
        held = listed(amount_of(*item) for item in pod.requests if is_accelerator(item[0]) and item[1])
        return Explanation(
            f"Should have stopped by {format_time(pod.grace_ends)}, "
            f"and still holds {held} on node {pod.node}, "
            "which admitted jobs wait for.",
            advice.STUCK_TERMINATING,
            advice.describe_pod(pod) + advice.describe_node(pod.node) + advice.force_delete(pod),
        )

    return Root(Trouble.PODS_STUCK_TERMINATING, Subject("Pod", pod.namespace, pod.name), explain)


def _rejecting_node(pod: Pod) -> Root:
    def explain() -> Explanation:
        summary = (
            f"Node {pod.node} rejects Pods: {quoted(pod.report.message.rstrip('.')) or ADMISSION_ERROR}."
        )
        step = "If it goes on, an administrator must cordon it, and check its device plugin."
        return Explanation(summary, step, advice.describe_node(pod.node))

    return Root(Trouble.NODE_FAILING_JOBS, Subject("Node", None, pod.node), explain)


def _lost_node(node: Node) -> Root:
    def explain() -> Explanation:
        said = f": {quoted(node.message.rstrip('.'))}" if node.message else ""
        summary = f"Node {node.name} is not Ready{said}. Jobs that need it hold quota and do not run."
        return Explanation(summary, advice.LOST_NODE, advice.describe_node(node.name))

    return Root(Trouble.NODE_LOST, Subject("Node", None, node.name), explain)


def _unreachable_webhook(cluster: Cluster, fault: Fault, call: FailedCall) -> Root:
    def explain() -> Explanation:
        assert fault.event
        words = advice.describe(cluster, fault.event.namespace, fault)
        words = words._replace(
            clause="the API server cannot call it, so the Pods of admitted jobs are refused"
        )
        return Explanation(words.sentence(""), words.advice, words.commands[:1])

    if call.is_kueues:
        return Root(Trouble.WEBHOOK_BROKEN, KUEUES_WEBHOOK, explain)
    return Root(Trouble.OTHER_WEBHOOK_BROKEN, Subject("Webhook", None, call.webhook), explain)


def _degraded_node(nodes: NodeSet) -> Root:
    name = nodes.first.name

    def explain() -> Explanation:
        summary = f"Jobs hold quota and do not run, because {lost_devices(nodes)}."
        return Explanation(summary, REPAIR_DEVICES, advice.describe_node(name))

    return Root(Trouble.NODE_ACCELERATORS_UNHEALTHY, Subject("Node", None, name), explain)


def _as_for_one_job(cluster: Cluster, subject: Subject, fault: Fault) -> Explanation:
    words = advice.describe(cluster, subject.namespace or "", fault)
    return Explanation(
        words.sentence("It holds up several jobs. For one of them, "), words.advice, words.commands
    )


def _bad_image(cluster: Cluster, fault: Fault) -> Explanation:
    assert fault.pod
    words = advice.describe(cluster, fault.pod.namespace, fault)
    clause = f"the image {fault.pod.report.image} cannot be pulled, as for Pod {fault.pod.name}"
    return Explanation(words._replace(clause=clause).sentence(""), words.advice, words.commands)
