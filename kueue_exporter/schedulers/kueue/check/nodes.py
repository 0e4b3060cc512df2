"""Whether the Pods of a pod set would find nodes, once Kueue has admitted them."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from kueue_exporter.base.text import counted
from kueue_exporter.model.checks import Outcome
from kueue_exporter.model.codes import Detail
from kueue_exporter.nodes.capacity import Capacity
from kueue_exporter.nodes.cluster import Cluster
from kueue_exporter.nodes.fit import Fit, GivenFlavor, pods_that_fit
from kueue_exporter.nodes.fit_advice import amount_of, describe_fit
from kueue_exporter.nodes.placement import HOSTNAME, Placement, Toleration
from kueue_exporter.schedulers.kueue.check.answers import Answer, CannotJudge
from kueue_exporter.schedulers.kueue.check.earlier_pods import EarlierPods
from kueue_exporter.schedulers.kueue.check.requests import Pods, extended_resource_tolerations
from kueue_exporter.schedulers.kueue.check.sources import CheckingKueue
from kueue_exporter.schedulers.kueue.queues.flavors import Flavor

# Node labels of GKE, EKS and AKS, which all run the admission plugin ExtendedResourceToleration.
_MANAGED_CLUSTERS = ("cloud.google.com/gke-", "eks.amazonaws.com/", "kubernetes.azure.com/")


def is_managed(cluster: Cluster) -> bool:
    return any(key.startswith(_MANAGED_CLUSTERS) for node in cluster.nodes.records() for key in node.labels)


def why_room_is_unknown(cluster: Cluster) -> str:
    """Empty also for files that hold no Node or no Pod, which are taken as they are."""
    if not cluster.is_read:
        return "the exporter reads no Pods or Nodes"
    if cluster.nodes.installed is not False and not cluster.sees_every_node:
        return "not every Node can be seen"
    if cluster.pods.installed is not False and (cluster.pods.scope.namespaces or not cluster.pods.up):
        return "not every namespace's Pods can be seen"
    return ""


def check_empty_nodes(kueue: CheckingKueue, pods: Pods, choices: Iterable[Sequence[Flavor]]) -> None:
    """Raises only if none of the ways to give it flavors leaves it a chance."""
    obstacles: list[Answer | CannotJudge] = []
    for flavors in choices:
        obstacle = obstacle_on_nodes(kueue, pods, pods.fewest, flavors, now=False)
        if obstacle is None or (isinstance(obstacle, Answer) and obstacle.outcome is Outcome.WAITS):
            return
        obstacles.append(obstacle)
    raise min(obstacles, key=lambda each: isinstance(each, Answer))


def obstacle_on_nodes(
    kueue: CheckingKueue, pods: Pods, count: int, flavors: Sequence[Flavor], now: bool
) -> Answer | CannotJudge | None:
    """With `now`, the Pods that run are in its way."""
    cluster, placement = kueue.cluster, pods.scheduled
    # Kueue places these itself, before the API server adds to a Pod, and before a scheduler sees one.
    topologies = [kueue.topologies.get(flavor.topology) for flavor in flavors if flavor.topology]
    by_node = any(levels is None or levels[-1:] == (HOSTNAME,) for levels in topologies)
    if by_node:
        placement = Placement(placement.selector, placement.terms, pods.placement.tolerations)
    for flavor in flavors:
        placement = placement.narrowed(flavor.placement.selector, flavor.placement.tolerations)

    earlier = kueue.earlier_pods if now else EarlierPods()

    def fits(placement: Placement, capacity: Capacity) -> bool:
        fit = cluster.room.when_empty(placement, pods.on_node)
        return not fit.detail and earlier.room_for(fit, capacity, count) >= count

    capacity = cluster.room.free if now else cluster.room.for_jobs
    empty = cluster.room.when_empty(placement, pods.on_node)
    if fits(placement, capacity):
        earlier.found_room(pods.name, tuple(each.name for each in flavors), empty, count)
        return None
    priority = pods.preempts_below if now and not topologies else None
    if priority is not None and fits(
        placement, cluster.room.free_beside(lambda pod: pod.priority >= priority)
    ):
        return _after_preempting()
    fit = cluster.room.fit(placement, pods.on_node) if now else empty
    if fit.detail:
        given = tuple(GivenFlavor(each.name, each.placement, each.edited) for each in flavors)
        why, advice, _ = describe_fit(cluster, replace(fit, flavors=given, admitted=False))
    else:
        room = earlier.room_for(empty, capacity, count)
        why = f"the nodes that it can use have room for {room:,} of its {counted(count, 'Pod')}"
        if room < pods_that_fit(empty.nodes, empty.pod, capacity):
            why += ", beside the earlier jobs of this file"
        advice = "Ask for fewer or smaller Pods, or add nodes."
    words = f"fits pod set {pods.name}: {why}"
    if not by_node and fits(placement.narrowed((), extended_resource_tolerations(pods.on_node)), capacity):
        return CannotJudge(
            f"no node {words}, unless the API server runs the plugin ExtendedResourceToleration. {advice}"
        )
    if pods.unseen_runtime_class and fits(placement.narrowed((), [Toleration(operator="Exists")]), capacity):
        return CannotJudge(f"no node {words}, unless its RuntimeClass, which cannot be seen, tolerates that")
    if topologies or not cluster.may_scale_up:
        return Answer(Outcome.NO_NODE_FITS, f"No node {words}.", advice)
    if cluster.has_autoscaler and _more_of_its_pool_would_do(empty, pods, flavors):
        return _after_scaling_up(f"No node yet {words}.")
    return CannotJudge(f"no node {words}. Whether an autoscaler would add one that does cannot be seen")


def obstacle_together(
    kueue: CheckingKueue, every: Sequence[Pods], has_topology: bool
) -> Answer | CannotJudge | None:
    """Once `obstacle_on_nodes` has found room now for each pod set."""
    cluster, earlier = kueue.cluster, kueue.earlier_pods
    short = earlier.shortfall(cluster.room.free)
    if short is None:
        return None
    priorities = [
        pods.preempts_below for pods in every if pods.preempts_below is not None and not has_topology
    ]
    if priorities and not earlier.shortfall(
        cluster.room.free_beside(lambda pod: pod.priority >= max(priorities))
    ):
        return _after_preempting()
    asked, room = (amount_of(short.resource, each) for each in (short.asked, short.room))
    words = f"pod sets together ask for {asked}, and the nodes that they can use have room for {room}"
    if has_topology or not cluster.may_scale_up:
        return Answer(Outcome.NO_NODE_FITS, f"Its {words}.", "Ask for fewer or smaller Pods, or add nodes.")
    if cluster.has_autoscaler:
        return _after_scaling_up(f"Its {words}.")
    return CannotJudge(f"its {words}. Whether an autoscaler would add more cannot be seen")


def _after_preempting() -> Answer:
    return Answer(
        Outcome.WAITS,
        "Would be admitted now, and start once the scheduler has preempted Pods of a lower priority.",
        "That takes as long as they take to stop.",
    )


def _after_scaling_up(why: str) -> Answer:
    words = f"Would be admitted, and then wait for the autoscaler to add a node. {why}"
    return Answer(Outcome.WAITS, words, "It starts only if the autoscaler can add such nodes.")


def _more_of_its_pool_would_do(empty: Fit, pods: Pods, flavors: Sequence[Flavor]) -> bool:
    """It fits nodes like those that exist, or its flavor has none and it asks for no label of its own."""
    if empty.detail is Detail.NO_MATCHING_NODE:
        of_flavors = {label for flavor in flavors for label in flavor.placement.selector}
        return not pods.scheduled.terms and set(pods.scheduled.selector) <= of_flavors
    return empty.detail in (None, Detail.NODES_UNAVAILABLE)
