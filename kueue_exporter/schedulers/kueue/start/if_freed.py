"""The Workloads that Kueue would admit next if the idle GPUs were given up, and not otherwise."""

from collections import defaultdict
from collections.abc import Callable

from kueue_exporter.kube.informer.objects import Objects
from kueue_exporter.model.accelerators import is_accelerator
from kueue_exporter.model.idle_words import would_start
from kueue_exporter.model.job import FlavorResource, Job, Usage
from kueue_exporter.schedulers.kueue.admission.step import AdmissionStep
from kueue_exporter.schedulers.kueue.behind_idle import BehindIdle
from kueue_exporter.schedulers.kueue.hardware import Hardware
from kueue_exporter.schedulers.kueue.queues.flavors import Flavor
from kueue_exporter.schedulers.kueue.queues.routes import Queues


class IfFreed:
    """Each tree of cohorts is worked out when it is first asked about."""

    def __init__(
        self, behind: BehindIdle, queues: Queues, hardware: Hardware, flavors: Objects[Flavor]
    ) -> None:
        self._queues, self._hardware, self._flavors = queues, hardware, flavors
        self._idle = behind.idle
        self._awaited: defaultdict[str, list[Job]] = defaultdict(list)
        for job in behind.waiters:
            self._awaited[job.cluster_queue].append(job)
        self._trees: dict[str, dict[Job, tuple[Usage, list[Job]]]] = {}

    def sentence(self, job: Job, name: str, new_step: Callable[..., AdmissionStep]) -> str:
        if name not in self._trees:
            names = [queue.name for queue in self._queues.tree(name)] or [name]
            self._trees |= dict.fromkeys(names, self._admitted(job, names, new_step))
        usage, holders = self._trees[name].get(job, ((), []))
        queue = self._queues.cluster.get(name)
        if not (holders and queue) or any(where in self._hardware.exceeded for where, _ in usage):
            return ""
        flavors = filter(None, (self._flavors.get(where.flavor) for where, _ in usage))
        more_to_pass = bool(queue.admission_checks) or any(flavor.topology for flavor in flavors)
        own_first = sorted(holders, key=lambda holder: holder.cluster_queue != name)
        return would_start(own_first, more_to_pass)

    def _admitted(
        self, pending: Job, tree: list[str], new_step: Callable[..., AdmissionStep]
    ) -> dict[Job, tuple[Usage, list[Job]]]:
        """Each with the quota that it would get, and the idle holders of that, largest first."""
        freed = {job: self._idle[job] for name in tree for job in self._awaited.get(name, ())}
        if not freed:
            return {}
        as_it_is, after = new_step(), new_step(freed=freed)
        if not (as_it_is.of(pending) and after.of(pending)) or as_it_is.exhausted or after.exhausted:
            return {}
        parts = (
            (-amount, job.namespace, job.name, where, job) for job in freed for where, amount in freed[job]
        )
        holders: defaultdict[FlavorResource, list[Job]] = defaultdict(list)
        for *_, where, job in sorted(parts):
            holders[where].append(job)
        found = {}
        for job, decision in after.admitted.items():
            if decision.assignment and not decision.victims and job not in as_it_is.admitted:
                usage = decision.assignment.usage
                theirs = (holders[where] for where, _ in usage if is_accelerator(where.resource))
                found[job] = usage, max(theirs, key=len, default=[])
        return found
