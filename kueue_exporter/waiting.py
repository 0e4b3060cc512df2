"""Waiting until a Workload is admitted."""

import asyncio
import os
import time
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, NamedTuple

from kueue_exporter.base.errors import ExporterError
from kueue_exporter.base.text import check_namespace
from kueue_exporter.core.job import Job
from kueue_exporter.core.lookup import Sighting, job_to_wait_for, target_to_wait_for
from kueue_exporter.core.queries import AmbiguousName
from kueue_exporter.core.referee import Referee, WaitResult
from kueue_exporter.core.rows import make_row, make_unqueued_row
from kueue_exporter.core.settings import Settings
from kueue_exporter.kube.auth.credentials import Credentials
from kueue_exporter.kube.client import Client
from kueue_exporter.kube.failures import Reason
from kueue_exporter.kube.informer.part_reader import PartReader
from kueue_exporter.kube.informer.parts import Part
from kueue_exporter.kube.informer.store import AnyStore
from kueue_exporter.kube.informer.timing import Timing
from kueue_exporter.kube.informer.watch import NO_PERMISSION, keep_current
from kueue_exporter.kube.resource import Scope
from kueue_exporter.schedulers.kueue.one_job import OneJob, twins_may_decide, what_may_hide
from kueue_exporter.schedulers.kueue.scheduler import Kueue

# However short the timeout, the first look is allowed to finish.
_FIRST_LOOK_SECONDS = 10
# For a read that the wait can do without.
_ASIDE_SECONDS = 3
# Kueue gets this long to judge a new Workload, or to replace one.
_SECONDS_TO_LEAVE_A_LEAD = 1
# A server that has just restarted refuses everyone for a moment.
_REFUSED_SECONDS = 5
_FAILURES_BEFORE_GIVING_UP = 3
_HOPELESS = (
    Reason.CONNECTION,
    Reason.CREDENTIALS,
    Reason.UNAUTHORIZED,
    Reason.FORBIDDEN,
    Reason.BAD_RESPONSE,
)
# Someone is waiting on this one watch, so it comes back sooner than the daemon's.
_TIMING = Timing(watch=15, grace=3, first_backoff=0.2, longest_backoff=2, gather=0)


async def wait_for_admission(
    name: str,
    namespace: str | None = None,
    *,
    timeout: float = 30,
    fail_fast: bool = False,
    kubeconfig: str | os.PathLike[str] | None = None,
    context: str | None = None,
) -> WaitResult:
    """Watch the Workload `name`, or that of an owner such as `job/train`, until it is admitted.

    Raises ExporterError where the cluster cannot be read, and ValueError for a malformed name.
    """
    _, waiting = prepare_wait(name, namespace, timeout, fail_fast, kubeconfig, context)
    return await waiting


def prepare_wait(
    name: str,
    namespace: str | None,
    timeout: float,
    fail_fast: bool,
    kubeconfig: str | os.PathLike[str] | None,
    context: str | None,
) -> tuple[Referee, Coroutine[Any, Any, WaitResult]]:
    """The wait, and its referee for whoever wants to look on."""
    target, credentials = target_to_wait_for(name), Credentials(kubeconfig, context)
    referee = Referee(target, check_namespace(namespace or credentials.profile.namespace), timeout, fail_fast)
    return referee, _wait(referee, credentials)


async def _wait(referee: Referee, credentials: Credentials) -> WaitResult:
    async with Client(credentials) as client:
        waiter = _Waiter(referee, await _find_lead(client, referee), PartReader(client))
        watching = asyncio.create_task(keep_current(client, waiter.stores, _TIMING, waiter.review))
        try:
            either: list[asyncio.Future[Any]] = [watching, waiter.result]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if watching.done():
                watching.result()
            return waiter.result.result()
        finally:
            watching.cancel()
            await asyncio.wait([watching])


class _Lead(NamedTuple):
    # The selector that brings the job's Workload.
    scope: Scope
    # Its name, where only a Pod led to it. An eviction deletes the Pod, and not the Workload.
    behind_a_pod: str


async def _find_lead(client: Client, referee: Referee) -> _Lead | None:
    """Failures are for the watch to report."""
    kueue, reader = Kueue(Settings(namespaces=(referee.namespace,), every_job=True)), PartReader(client)
    job = OneJob(kueue, reader.uids)
    with suppress(TimeoutError):
        async with asyncio.timeout(_ASIDE_SECONDS):
            await reader.follow(job.follow_leads(referee.target, referee.namespace))
            # An ambiguous name is an error, and the watch of a lead would not show it.
            found = job_to_wait_for(kueue.view(), referee.target, referee.namespace)
            behind_a_pod = found.name if found and not referee.target.matches(found) else ""
            return _Lead(job.lead.scope(), behind_a_pod) if job.lead else None
    return None


class _Waiter:
    """It watches the lead for as long as that is enough, and else the job's namespace."""

    def __init__(self, referee: Referee, lead: _Lead | None, reader: PartReader) -> None:
        self.result: asyncio.Future[WaitResult] = asyncio.get_running_loop().create_future()
        self._referee = referee
        self._target, self._namespace = referee.target, referee.namespace
        self._reader = reader
        self._job: Job | None = None
        self._refused_since: float | None = None
        self._lead_fell_short: float | None = None
        self._behind_a_pod = lead.behind_a_pod if lead else ""
        self._watch(lead.scope if lead else None)

    def _watch(self, lead: Scope | None) -> None:
        # It looks at every change, since the next may undo an admission.
        self._kueue = Kueue(Settings(namespaces=(self._namespace,), every_job=True), self._workload_changed)
        self.workloads, self._lead, self._watching_since = self._kueue.workloads, lead, time.monotonic()
        self._named_directly = False
        if lead:
            self.workloads.scope = lead

    def stores(self) -> tuple[AnyStore, ...]:
        queues, cluster = self._kueue.queues, self._kueue.cluster
        needed: tuple[AnyStore, ...] = self.workloads, queues.local, queues.cluster, queues.cohorts
        if queues.select_namespaces:
            needed += (queues.namespace_labels,)
        if self._lead or self._named_directly or self._target.job_kind or not self.workloads.listed:
            return needed
        # These are worth it only for a job that has no Workload, or that is named by a Pod or a higher owner.
        return *needed, cluster.jobs, cluster.pods, cluster.priority_classes, self._kueue.priority_classes

    async def review(self) -> None:
        """For what no change of the Workload announces: the queues, and the clock."""
        self._look()
        if not self.result.done() and self._lead and self._has_outgrown_the_lead():
            self._watch(None)
        if not self.result.done():
            await self._check_patience()

    def _has_outgrown_the_lead(self) -> bool:
        if not self.workloads.up:
            return False
        job, referee, now = self._job, self._referee, time.monotonic()
        # Its owner may have been made again, under another UID.
        lost = (job is None or job.diagnosis.deleting) and not self._target.job_kind
        in_doubt = referee.fail_fast and job is not None and twins_may_decide(self._kueue, job)
        self._lead_fell_short = (self._lead_fell_short or now) if lost or in_doubt else None
        return now - (self._lead_fell_short or now) >= _SECONDS_TO_LEAVE_A_LEAD or (
            lost and referee.overdue()
        )

    def _workload_changed(self, job: Job | None) -> None:
        if job is None or self._target.matches(job) or (self._job and self._job.name == job.name):
            self._look()

    def _look(self) -> None:
        if self.result.done() or not self.workloads.listed:
            return
        view, sighting = self._kueue.view(), None
        try:
            job = job_to_wait_for(view, self._target, self._namespace)
        except AmbiguousName as error:
            self._fail(str(error))
            return
        job = self._job = job or self.workloads.get(self._behind_a_pod, self._namespace)
        if job:
            self._named_directly, found = self._target.matches(job), job.diagnosis
            sighting = Sighting(
                make_row(view, job), found.was_admitted, found.deleting, view.never_starts(job)
            )
        elif self._awaits_the_pods():
            return
        result = self._referee.see(sighting, self.workloads.up)
        if result and result.outcome == "deleted" and self._may_be_replaced_out_of_sight(result):
            return
        for each in () if job or self._lead else self._kueue.unqueued():
            result = result or self._referee.see_unqueued(make_unqueued_row(each))
        if result:
            self.result.set_result(result)

    def _may_be_replaced_out_of_sight(self, result: WaitResult) -> bool:
        """Only the namespace can show that an owner has no new Workload."""
        return bool(self._lead and result.workload and result.workload.name != self._target.name)

    def _awaits_the_pods(self) -> bool:
        """Just after the lead was left, a Workload that is named by its Pod is not yet found again."""
        pods = self._kueue.cluster.pods
        return self._lead_fell_short is not None and pods in self.stores() and not pods.attempted

    def _has_heard_from_every_source(self) -> bool:
        return all(store.attempted for store in self.stores())

    async def _check_patience(self) -> None:
        workloads, referee = self.workloads, self._referee
        first_look_is_over = time.monotonic() - self._watching_since >= _FIRST_LOOK_SECONDS
        if workloads.installed is False:
            self._fail("this cluster does not serve Kueue's Workloads")
        elif not workloads.listed and referee.last_seen and not workloads.counts.errors[Reason.FORBIDDEN]:
            if referee.overdue() and (first_look_is_over or workloads.problem):
                self.result.set_result(referee.timed_out(None, workloads.problem))
        elif not workloads.listed:
            failures = sum(workloads.counts.errors[reason] for reason in _HOPELESS)
            if failures >= _FAILURES_BEFORE_GIVING_UP or (referee.overdue() and first_look_is_over):
                self._fail(workloads.problem or "the list of Workloads did not arrive in time")
        elif self._refused_for() >= min(_REFUSED_SECONDS, referee.timeout / 2) and workloads.problem:
            self._fail(workloads.problem)
        elif referee.overdue() and (first_look_is_over or self._has_heard_from_every_source()):
            await self._time_out()

    async def _time_out(self) -> None:
        workloads, problem = self.workloads, self.workloads.problem
        if (
            self._lead
            and self._job
            and not problem
            and twins_may_decide(self._kueue, self._job, or_a_head=True)
        ):
            # Kueue has not said why it waits, and its neighbours may.
            workloads.scope = Scope((self._namespace,))
            with suppress(TimeoutError):
                async with asyncio.timeout(_ASIDE_SECONDS):
                    await self._reader.read([Part(workloads, sample=True)])
            self._look()
        if not self.result.done():
            why = self._kueue.why_no_job(self._target.owner_kind or "", self._target.name, self._namespace)
            why = why or what_may_hide(self._kueue, self._target)
            self.result.set_result(self._referee.timed_out(why, problem))

    def _refused_for(self) -> float:
        """How long the watch has lacked permission. Below 0 while it does not."""
        now, refused = time.monotonic(), (self.workloads.problem or "").startswith(NO_PERMISSION)
        self._refused_since = (self._refused_since or now) if refused else None
        return now - self._refused_since if self._refused_since else -1

    def _fail(self, problem: str) -> None:
        self.result.set_exception(ExporterError(problem))
