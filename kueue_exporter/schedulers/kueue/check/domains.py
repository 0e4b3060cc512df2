"""Whether one domain of a topology has room for a pod set that requires it."""

from collections.abc import Sequence

from kueue_exporter.base.text import counted
from kueue_exporter.model.checks import Outcome
from kueue_exporter.model.job import Amounts
from kueue_exporter.nodes.capacity import ONE_POD
from kueue_exporter.schedulers.kueue.api import TopologyRequest
from kueue_exporter.schedulers.kueue.check.answers import Answer, CannotJudge
from kueue_exporter.schedulers.kueue.check.requests import Pods
from kueue_exporter.schedulers.kueue.check.sources import CheckingKueue
from kueue_exporter.schedulers.kueue.queues.flavors import Flavor
from kueue_exporter.schedulers.kueue.topology import Topologies


def check_when_empty(
    kueue: CheckingKueue, pods: Pods, every: Sequence[Pods], choices: Sequence[Sequence[Flavor]]
) -> None:
    """Raises only if none of the ways to give it flavors leaves it a chance."""
    found = [obstacle(kueue, pods, every, pods.fewest, flavors, now=False) for flavors in choices]
    if found and all(isinstance(each, Answer) for each in found):
        raise next(filter(None, found))


def obstacle(
    kueue: CheckingKueue,
    pods: Pods,
    every: Sequence[Pods],
    count: int,
    flavors: Sequence[Flavor],
    now: bool,
    earlier: int = 0,
) -> Answer | CannotJudge | None:
    """`every` has all the job's pod sets. `earlier` replicas of it have each taken their place."""
    flavor = next((each for each in flavors if kueue.topologies.get(each.topology)), None)
    if flavor is None or not pods.domain.is_required:
        return None
    if pods.domain.has_layers:
        return CannotJudge(f"{pods.topology}: slices in several layers are not judged")
    topologies = Topologies(kueue.cluster, kueue.topologies, kueue.flavors, kueue.queues)
    request, level = pods.domain.request, pods.domain.request.required

    def room(pod: Amounts, size: int) -> int:
        """For this replica."""
        pod = (*kueue.cluster.room.limited_by_nodes(pod), ONE_POD)
        alone = topologies.room_in_a_domain(flavor, pod, pods.placement, request, now)
        # Each replica is then a slice of the whole flavor.
        each = TopologyRequest("", "", level, size) if level else request
        in_all = topologies.room_in_a_domain(flavor, pod, pods.placement, each, now) if earlier else alone
        return min(alone, max(in_all - earlier * size, 0))

    others = [each for each in every if each is not pods and each.domain.group == pods.domain.group != ""]
    together = count + sum(each.size for each in others)
    asked = [dict(each.on_node) for each in (pods, *others)]
    names = sorted(set[str]().union(*asked))
    largest, smallest = (
        tuple((name, amount) for name in names if (amount := pick([each.get(name, 0) for each in asked])))
        for pick in (max, min)
    )
    if room(largest, together) >= together:
        return None
    if (holds := room(pods.on_node, count)) >= count:
        count, holds = together, room(smallest, together)
    if holds >= count:
        return CannotJudge(
            f"whether the unlike Pods of group {pods.domain.group} fit one {level} is not judged"
        )
    slices = f"slices that each lie in one {request.pod_set_slice_required_topology}"
    needs = f"{counted(count, 'Pod')} in {f'one {level}' if level else slices} of flavor {flavor.name}"
    if now:
        return Answer(
            Outcome.WAITS,
            f"Its quota is free, but it would wait for room for {needs}. There is room for {holds:,} now.",
            "It starts when jobs on those nodes end, or sooner if its topology is only preferred.",
        )
    return Answer(
        Outcome.NO_NODE_FITS,
        f"Pod set {pods.name} needs room for {needs}. Even with no job running there is room for {holds:,}.",
        "Ask for fewer or smaller Pods, or use podset-preferred-topology, or have nodes added.",
    )
