"""What one viewer reads. A tenant gets no name from another namespace, and their own just as they are."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from functools import cached_property
from typing import Any

from kueue_exporter.engine.result import Result
from kueue_exporter.kube.quantity import format_quantity
from kueue_exporter.model.accelerators import whole_devices
from kueue_exporter.model.checks import CheckedJob, UnjudgedJob
from kueue_exporter.model.codes import Trouble
from kueue_exporter.model.mentions import Mention, quoted, render
from kueue_exporter.model.queue_status import COHORT, queues_of
from kueue_exporter.present.quotations import HIDDEN_NAME, HIDDEN_NAMESPACE, OTHER_QUEUE, KnownNames

# The text that a record of another namespace keeps: codes, times and resources.
_NO_ONES = frozenset(
    {"kind", "phase", "code", "cause", "detail", "attention", "audience", "trouble", "troubles", "tone"}
    | {"since", "resource", "accelerators", "usage"}
)
# Their subject is a scheduler's own Lease or Deployment, which is no tenant's.
_OUTAGES = (
    Trouble.CONTROLLER_DOWN,
    Trouble.LEASE_NOT_FOUND,
    Trouble.KAI_SCHEDULER_DOWN,
    Trouble.KAI_QUEUE_CONTROLLER_DOWN,
)
_NAMESPACE_FLAG = re.compile(r" (?:-n |--namespace[ =])(\S+)")


class Tenant:
    def __init__(self, result: Result, namespaces: frozenset[str]) -> None:
        self._result, self._namespaces = result, namespaces

    def words_for(self, mention: Mention, text: str) -> str:
        if mention is Mention.MESSAGE:
            return render(self._names.hide_others(text), self.words_for)
        if mention is Mention.PAST_MESSAGE:
            return render(self._past_names.hide_others(text), self.words_for)
        if mention is Mention.QUEUE:
            return text if text in self._queues else OTHER_QUEUE
        if mention is Mention.NAMESPACES:
            return text if self._namespaces.issuperset(text.split(", ")) else "another namespace"
        namespace, _, name = text.partition("/")
        if namespace in self._namespaces:
            return text
        return "a Pod of another team" if mention is Mention.POD else self._as_an_amount(namespace, name)

    def narrow(self, data: Any, field: str = "") -> Any:
        """Builtins, without the records and commands of other namespaces."""
        if isinstance(data, dict):
            if field == "subject":
                is_queue = data["kind"] in ("ClusterQueue", "Queue", COHORT)
                return data | {"name": self._queue(data["name"])} if is_queue else data
            # A map by resource or reason can have these keys too, with numbers for values.
            subject = data["subject"] if isinstance(data.get("subject"), dict) else data
            if self._is_anothers(subject.get("namespace")) and data.get("trouble") not in _OUTAGES:
                return self._anonymous(data, subject)
            return {key: self.narrow(value, key) for key, value in data.items()}
        if field == "commands" and isinstance(data, list | tuple):
            return [line for line in data if self._namespaces.issuperset(_NAMESPACE_FLAG.findall(line))]
        if isinstance(data, list | tuple):
            return [self.narrow(item) for item in data]
        return render(data, self.words_for) if isinstance(data, str) else data

    def _is_anothers(self, namespace: object) -> bool:
        return isinstance(namespace, str) and namespace != "" and namespace not in self._namespaces

    def _anonymous(self, record: dict[str, Any], subject: dict[str, Any]) -> dict[str, Any]:
        who = self._as_an_amount(subject["namespace"], subject.get("name", ""))
        words: dict[str, object] = {
            "namespace": HIDDEN_NAMESPACE,
            "cluster_queue": self._queue(record.get("cluster_queue")),
            "summary": f"{who[0].upper()}{who[1:]}.",
            "advice": "You cannot fix this yourself. Ask the platform's administrators.",
        }
        if subject is not record:
            blocks = record.get("trouble") == Trouble.BLOCKED
            opening = "The StrictFIFO queue is blocked by" if blocks else "The fault lies with"
            words |= {"subject": self._anonymous(subject, subject), "summary": f"{opening} {who}."}
        return {
            field: words.get(field, value if field in _NO_ONES else _blank(value))
            for field, value in record.items()
        }

    def _queue(self, name: str | None) -> str | None:
        return name if not name or name in self._queues else HIDDEN_NAME

    def _as_an_amount(self, namespace: str, name: str) -> str:
        jobs = (scheduler.jobs.get(name, namespace) for scheduler in self._result.schedulers)
        total = next((whole_devices(job.requests) for job in jobs if job), 0)
        gpus = f" ({format_quantity('', total)} GPU{'' if total == 1000 else 's'})" if total else ""
        return f"a job of another team{gpus}"

    @cached_property
    def _queues(self) -> set[str]:
        """Those that they use, and all above them. Any other is most often named for its team."""
        names: set[str] = set()
        for scheduler in self._result.schedulers:
            used = scheduler.queues_used_by(self._namespaces)
            above = queues_of(scheduler.queue_statuses(), used).values()
            names.update(used, (queue.parent[1] for queue in above if queue.parent))
        return names

    @cached_property
    def _names(self) -> KnownNames:
        return KnownNames(self._result, self._namespaces, self._queues)

    @cached_property
    def _past_names(self) -> KnownNames:
        return self._names.of_the_past()


def _blank(value: object) -> object:
    if isinstance(value, str):
        return HIDDEN_NAME
    return value if isinstance(value, int | float) else [] if isinstance(value, list | tuple) else None


# Set once for a request, rather than passed along, so that no route can forget it.
_TENANT = ContextVar[Tenant | None]("tenant", default=None)


@contextmanager
def seen_by(tenant: Tenant | None) -> Iterator[None]:
    """None stands for a viewer who may see everything."""
    token = _TENANT.set(tenant)
    try:
        yield
    finally:
        _TENANT.reset(token)


def shown(sentence: str) -> str:
    """As the viewer may read it. Never keep this in a Result, which all viewers share."""
    tenant = _TENANT.get()
    return render(sentence, tenant.words_for if tenant else lambda _, text: text)


def shown_message(message: str | None) -> str | None:
    return shown(quoted(message)) if message and _TENANT.get() else message


def shown_check(job: CheckedJob | UnjudgedJob) -> CheckedJob | UnjudgedJob:
    if isinstance(job, UnjudgedJob):
        return replace(job, reason=shown(job.reason))
    return replace(job, summary=shown(job.summary), advice=shown(job.advice))
