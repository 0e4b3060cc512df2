"""Words for a Workload that its flavors keep from being admitted, or from running."""

import re
from collections import Counter

from kueue_exporter.base.text import shell_command, some_of
from kueue_exporter.kube.informer.objects import Objects
from kueue_exporter.model.findings import Explanation
from kueue_exporter.model.job import Job
from kueue_exporter.nodes.faults import Fault
from kueue_exporter.nodes.fit_advice import listed
from kueue_exporter.nodes.placement import Placement
from kueue_exporter.schedulers.kueue.queues.causes import Route
from kueue_exporter.schedulers.kueue.queues.flavors import Flavor, repelling_taints, why_not_eligible
from kueue_exporter.schedulers.kueue.queues.records import ClusterQueue
from kueue_exporter.schedulers.kueue.workload.flavor_messages import PREFIX

_MOST_NAMED = 3
_POD_SET = re.compile(rf"{PREFIX}([a-z0-9-]+):")
# What in the scheduler's message ties a Pod to the others of its job.
_TIES = {
    "match pod affinity rules": "its Pod affinity",
    "volume node affinity conflict": "its volume's node affinity",
    "PersistentVolume's node affinity": "its volume's node affinity",
}


def none_suits(job: Job, queue: ClusterQueue, flavors: Objects[Flavor], plain: Explanation) -> Explanation:
    """Stays `plain` unless every flavor for one of its resources refuses one pod set."""
    placements = job.ask.placements or (Placement(),) * len(job.ask.minimums)
    for amounts, placement in zip(job.ask.minimums, placements, strict=False):
        for resource in (name for name, amount in amounts if amount):
            offered = [flavors.get(each.flavor) for each in queue.quotas if each.resource == resource]
            refusing = [each for each in offered if each and why_not_eligible(each, placement)]
            if refusing and len(refusing) == len(offered):
                found = _refused(queue, refusing, placement, plain)
                return found._replace(summary=found.summary + _only_some(job))
    return plain


def _only_some(job: Job) -> str:
    names = _POD_SET.findall(job.diagnosis.evidence.message or "")
    some = 0 < len(names) < len(job.ask.minimums)
    return f" That is so of its pod set {some_of(names)}, whose template must change." * some


def _refused(
    queue: ClusterQueue, flavors: list[Flavor], placement: Placement, plain: Explanation
) -> Explanation:
    whys = [
        f"ResourceFlavor {each.name} {why_not_eligible(each, placement)}" for each in flavors[:_MOST_NAMED]
    ]
    whys += [f"nor do {len(flavors) - _MOST_NAMED:,} more"] * (len(flavors) > _MOST_NAMED)
    # A toleration is no cure where the labels do not suit either.
    only_tainted = [each for each in flavors if not why_not_eligible(each._replace(taints=()), placement)]
    if only_tainted:
        taints = listed(map(str, repelling_taints(only_tainted[0], placement)))
        fix = f"If the job is meant for flavor {only_tainted[0].name}, give it a toleration for {taints}"
    else:
        labels = some_of((each.placement.label_selector for each in flavors), _MOST_NAMED)
        fix = f"Make its node selector and affinity agree with one flavor's nodeLabels ({labels})"
    return plain._replace(
        summary=f"No flavor of ClusterQueue {queue.name} suits it: {'; '.join(whys)}.",
        advice=f"Waiting will not help. {fix}, and submit it again. Or use another queue.",
    )


def split(job: Job, fault: Fault, route: Route, plain: Explanation) -> Explanation:
    """Kueue picks a flavor for each pod set alone, and knows nothing of what ties their Pods together."""
    refusal = fault.pod.unbound.refusal if fault.pod and fault.pod.unbound else ""
    tie = next((words for sign, words in _TIES.items() if sign in refusal), None)
    usage = job.reservation.usage if job.reservation else ()
    times = Counter(where.resource for where, _ in usage)
    names = sorted({where.flavor for where, _ in usage if times[where.resource] > 1})
    if not (tie and names) or (fault.fit and fault.fit.detail):
        return plain
    asked = [(resource, amount) for resource, amount in job.requests if times[resource] > 1]
    whole = [name for name in names if all(route.most.get((name, each), 0) >= n for each, n in asked)]
    return Explanation(
        f"{plain.summary} Kueue split its pod sets over the flavors {listed(names)}, "
        f"and no node of this Pod's flavor meets {tie}.",
        "Give every pod set a nodeSelector for the same flavor, and submit the job again."
        + f" The quota of {some_of(whole)} can hold them all." * bool(whole),
        plain.commands + shell_command("kubectl describe resourceflavor {name}", name=(whole or names)[0]),
    )
