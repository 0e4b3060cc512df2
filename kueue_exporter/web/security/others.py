"""Which words are names that belong to namespaces other than a tenant's."""

from collections.abc import Iterable

from kueue_exporter.engine.result import Result
from kueue_exporter.kube.quantity import format_quantity
from kueue_exporter.model.accelerators import whole_devices
from kueue_exporter.model.queue_status import COHORT, queues_of

# A Kubernetes name.
NAME = r"[a-z0-9](?:[a-z0-9.-]*[a-z0-9])?"
_QUEUE_KINDS = ("ClusterQueue", "Queue", COHORT)


class Others:
    """Knows only the words that `look_up` was given: one pass over the cache costs less than an index."""

    def __init__(self, result: Result, own_namespaces: frozenset[str], own_names: Iterable[str] = ()) -> None:
        self._result = result
        self._schedulers = result.schedulers
        self.own_namespaces = own_namespaces
        self._own = {*own_namespaces, *own_names}
        self._namespaces = result.snapshot.namespace_names() - own_namespaces
        self._queues: set[str] = set()
        self._names: set[str] = set()
        self._quoted = ""
        self._own_names: tuple[str, ...] = ()
        pods = [source for source in result.snapshot.sources if source.resource.kind == "Pod"]
        # Without that, a word that we do not know may be the name of another tenant's Pod.
        self.sees_every_pod = any(source.up and not source.scope.namespaces for source in pods)

    def look_up(self, words: set[str]) -> None:
        found = set()
        messages: set[str | None] = set()
        for source in self._result.snapshot.sources:
            if source.resource.kind == "Namespace":
                self._namespaces |= {name for _, name in source.names()} - self.own_namespaces
            elif source.resource.kind not in _QUEUE_KINDS:
                found |= {verdict for verdict in source.names() if verdict[1] in words}
        for scheduler in self._schedulers:
            for job in scheduler.jobs.records():
                if job.namespace in self.own_namespaces:
                    said = job.diagnosis
                    self._own.update(resource for resource, _ in job.requests if "." in resource)
                    messages.update(
                        fact.message
                        for fact in (said.evidence, said.blocker, said.disruption, said.inactive)
                        if fact
                    )
                if job.owner_name in words or job.uid in words or job.owners:
                    names = (job.owner_name, job.uid, *(name for _, name in job.owners))
                    found |= {(job.namespace, name) for name in names}
            found |= {(verdict.namespace, verdict.local_queue) for verdict in scheduler.groups}
            self._queues |= {verdict.cluster_queue for verdict in scheduler.groups if verdict.cluster_queue}
            self._queues |= {queue.name for queue in scheduler.queue_statuses()}
            self._own |= scheduler.queues_used_by(self.own_namespaces)
            for queue in queues_of(
                scheduler.queue_statuses(), scheduler.queues_used_by(self.own_namespaces)
            ).values():
                self._own |= {queue.name, *(queue.parent or ())}
                for quota in scheduler.quotas(queue.name):
                    self._own |= {quota.flavor, quota.resource}
        for namespace, name in found:
            # Nodes, flavors and admission checks belong to everyone.
            (self._own if not namespace or namespace in self.own_namespaces else self._names).add(name)
        self._quoted = "\n".join(filter(None, messages))
        self._own_names = tuple(f"{name}-" for namespace, name in found if namespace in self.own_namespaces)

    def is_quoted_and_unknown(self, word: str) -> bool:
        """A scheduler wrote it about one of the tenant's jobs, and it is named after nothing of theirs."""
        return word not in self._own and not word.startswith(self._own_names) and word in self._quoted

    def is_own(self, word: str) -> bool:
        return word in self._own

    def is_namespace(self, word: str) -> bool:
        return word in self._namespaces and not word.isdecimal()

    def is_queue(self, word: str) -> bool:
        """A queue that the tenant does not use is most often named for the team that does."""
        return word in self._queues and word not in self._own and not word.isdecimal()

    def is_name(self, word: str) -> bool:
        return word in self._names and word not in self._own and not word.isdecimal()

    def describe(self, namespace: str, name: str) -> str:
        """As an amount, where it is a job that asks for accelerators."""
        jobs = (scheduler.jobs.get(name, namespace) for scheduler in self._schedulers)
        job = next(filter(None, jobs), None)
        total = whole_devices(job.requests) if job else 0
        gpus = f" ({format_quantity('', total)} GPU{'' if total == 1000 else 's'})" if total else ""
        return f"a job of another team{gpus}"
