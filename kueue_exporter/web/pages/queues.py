"""The tree of queues, and one queue's page."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from itertools import chain

from aiohttp import web

from kueue_exporter.base.text import counted
from kueue_exporter.engine.incidents import Incident
from kueue_exporter.engine.result import Result
from kueue_exporter.kube.quantity import MILLI
from kueue_exporter.model.accelerators import is_accelerator, whole_devices
from kueue_exporter.model.codes import HOLDING_QUOTA, PENDING, Attention, Trouble
from kueue_exporter.model.job import POD_GROUP, WORKLOAD, Job
from kueue_exporter.model.queue_status import COHORT, QueueKey, QueueStatus, QuotaStatus
from kueue_exporter.model.scheduler_result import SchedulerResult
from kueue_exporter.present.incidents import in_words, queues_touched, worst_of
from kueue_exporter.present.queries import first_jobs, matching_groups
from kueue_exporter.present.queue_use import accelerators_by_queue
from kueue_exporter.web.answers import Answer, problem_page
from kueue_exporter.web.pages.incident_links import incident_links
from kueue_exporter.web.pages.lines import line_of
from kueue_exporter.web.query import read_incidents, read_queues
from kueue_exporter.web.security.viewer import viewer_of

# The kind of job in the queues of each route.
QUEUE_KINDS = {"clusterqueues": WORKLOAD, "queues": POD_GROUP}
_JOBS_SHOWN = 50
_QUEUES_IN_A_LINK = 100
_LARGEST_TREE = 500
_DEEPEST_TREE = 20


def queues_page(result: Result, request: web.Request) -> Answer:
    trees, left_out, incidents = [], 0, _incidents_by_queue(result, request)
    for scheduler in result.schedulers:
        queues = read_queues(scheduler, request)
        tree = _Tree(scheduler, queues, incidents)
        trees.append({"kind": scheduler.kind, "roots": tree.branches(tree.roots)})
        left_out += len(queues) - len(tree.shown)
    return Answer({"trees": trees, "left_out": left_out}, "queues.html")


def queue_page(result: Result, request: web.Request) -> Answer:
    kind, name = QUEUE_KINDS[request.match_info["queues"]], request.match_info["name"]
    scheduler = next((scheduler for scheduler in result.schedulers if scheduler.kind == kind), None)
    queues = read_queues(scheduler, request) if scheduler else {}
    queue = next((each for each in queues.values() if each.name == name and each.kind != COHORT), None)
    if scheduler and queue is None:
        # Their pages link here.
        named = matching_groups([scheduler], {"cluster_queue": (name,)})
        if any(viewer_of(request).sees(verdict.namespace) for verdict, _ in named):
            return problem_page(200, "Jobs name this queue, but the exporter sees none of that name.")
    if scheduler is None or queue is None:
        return problem_page(404, "The exporter sees no such queue.")
    subtree = scheduler.with_descendants(name)
    groups = matching_groups([scheduler], {"cluster_queue": set(subtree), "variant": ("",)})
    holding = [job for verdict, group in groups if verdict.phase in HOLDING_QUOTA for job in group.jobs]
    pending = [(verdict, group) for verdict, group in groups if verdict.phase is PENDING]
    in_order = scheduler.first_in_queue(name, _JOBS_SHOWN)
    others = first_jobs(
        [
            (verdict, group)
            for verdict, group in pending
            if not (in_order and scheduler.position(group.jobs[0]))
        ],
        _JOBS_SHOWN,
    )
    namespaces = viewer_of(request).namespaces
    by_queue = _incidents_by_queue(result, request)
    incidents = worst_of(by_queue[queue.kind, queue.name], _JOBS_SHOWN)
    tree = _Tree(scheduler, queues, by_queue)
    data = {
        "queue": queue,
        "job_kind": kind,
        "is_parent": len(subtree) > 1,
        "subtree": [each for each in subtree if (queue.kind, each) in queues][:_QUEUES_IN_A_LINK],
        "incidents": [in_words(incident) for incident in incidents],
        "links": incident_links(result, request, incidents, namespaces),
        "mark": _mark(queue, by_queue[queue.kind, queue.name]),
        "bars": _bars(scheduler.quotas(name)),
        "accelerators": accelerators_by_queue(scheduler).get(name, []),
        "holders": [line_of(result, job) for job in heapq.nlargest(_JOBS_SHOWN, holding, key=_size)],
        "holding": len(holding),
        "in_order": [line_of(result, job) for job in in_order],
        "others": [line_of(result, job) for job in others.jobs],
        "waiting": sum(len(group.jobs) for _, group in pending),
        "roots": tree.branches([tree.root_of(queue)]),
    }
    return Answer(data, "queue.html")


def _incidents_by_queue(result: Result, request: web.Request) -> defaultdict[QueueKey, list[Incident]]:
    found: defaultdict[QueueKey, list[Incident]] = defaultdict(list)
    for incident in read_incidents(result, request, viewer_of(request).namespaces):
        for key in queues_touched(result, incident):
            found[key].append(incident)
    return found


def _mark(queue: QueueStatus, incidents: Iterable[Incident]) -> tuple[Attention, str] | None:
    """Its badge, if anything is wrong with it or in it."""
    if queue.fault:
        return queue.attention, queue.fault
    faults = [incident for incident in incidents if incident.attention is not Attention.PAUSED]
    if any(incident.trouble is Trouble.BLOCKED for incident in faults):
        return Attention.ACTION_NEEDED, "Blocked"
    urgent = any(incident.attention is Attention.ACTION_NEEDED for incident in faults)
    words = counted(sum(incident.count for incident in faults), "incident")
    return (Attention.ACTION_NEEDED if urgent else Attention.UNKNOWN, words) if faults else None


def _size(job: Job) -> tuple[int, int]:
    requests = job.requests
    return whole_devices(requests), dict(requests).get("cpu", 0)


def _bars(quotas: Iterable[QuotaStatus]) -> list[dict[str, object]]:
    """Accelerators first, in base units."""
    ordered = sorted(quotas, key=lambda quota: not is_accelerator(quota.resource))
    return [_bar(quota) for quota in ordered]


def _main_bars(quotas: Iterable[QuotaStatus]) -> list[dict[str, object]]:
    """Every flavor of every accelerator. Where there is none, those of the first resource."""
    quotas = list(quotas)
    quotas = [quota for quota in quotas if quota.nominal != 0 or quota.used] or quotas
    main = [quota for quota in quotas if is_accelerator(quota.resource)]
    return _bars(main or (quota for quota in quotas if quota.resource == quotas[0].resource))


def _bar(quota: QuotaStatus) -> dict[str, object]:
    nominal = quota.used if quota.nominal is None else quota.nominal
    own = min(quota.used, nominal)
    over = max(quota.over, 0 if quota.limit is None else quota.used - max(quota.limit, own))
    parts = {"used": own, "borrowed": quota.used - own - over, "over": over, "lent": quota.lent or 0}
    parts["free"] = nominal - own - parts["lent"]
    return {
        "flavor": quota.flavor,
        "resource": quota.resource,
        "used": quota.used / MILLI,
        "nominal": None if quota.nominal is None else nominal / MILLI,
        "limit": None if quota.limit is None else quota.limit / MILLI,
        "lending_is_known": quota.lent is not None,
        "parts": {part: amount / MILLI for part, amount in parts.items()},
        "offered": quota.offered and {state: amount / MILLI for state, amount in quota.offered.items()},
    }


class _Tree:
    def __init__(
        self,
        scheduler: SchedulerResult,
        queues: dict[QueueKey, QueueStatus],
        incidents: Mapping[QueueKey, list[Incident]],
    ) -> None:
        self._incidents = incidents
        self._view = scheduler
        self._queues = queues
        self._children: defaultdict[QueueKey | None, list[QueueStatus]] = defaultdict(list)
        for _, queue in sorted(queues.items()):
            self._children[queue.parent].append(queue)
        self._jobs: Counter[tuple[str, bool]] = Counter()
        for verdict, group in scheduler.groups.items():
            waits = verdict.phase is PENDING and verdict.attention is not Attention.NONE
            if not verdict.variant and (waits or verdict.phase in HOLDING_QUOTA):
                self._jobs[verdict.cluster_queue, waits] += len(group.jobs)
        self.shown: set[QueueStatus] = set()

    @property
    def roots(self) -> Iterable[QueueStatus]:
        """The members of a cycle have no root, and come last."""
        tops = (queue for _, queue in sorted(self._queues.items()) if queue.parent not in self._queues)
        return chain(sorted(tops, key=lambda queue: queue.kind != COHORT), self._queues.values())

    def root_of(self, queue: QueueStatus) -> QueueStatus:
        for _ in range(_DEEPEST_TREE):
            queue = self._queues.get(queue.parent, queue) if queue.parent else queue
        return queue

    def branches(self, queues: Iterable[QueueStatus], depth: int = 0) -> list[dict[str, object]]:
        found: list[dict[str, object]] = []
        for queue in queues:
            if queue in self.shown or len(self.shown) >= _LARGEST_TREE or depth > _DEEPEST_TREE:
                continue
            self.shown.add(queue)
            subtree = self._view.with_descendants(queue.name)
            quotas = queue.own_quotas if queue.kind == COHORT else self._view.quotas(queue.name)
            found.append(
                {
                    "queue": queue,
                    "bars": _main_bars(quotas),
                    "mark": _mark(queue, self._incidents.get((queue.kind, queue.name), ())),
                    "holding": sum(self._jobs[name, False] for name in subtree),
                    "waiting": sum(self._jobs[name, True] for name in subtree),
                    "children": self.branches(self._children[queue.kind, queue.name], depth + 1),
                }
            )
        return found
