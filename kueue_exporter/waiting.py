"""Waiting until a Workload is admitted, runs or has succeeded."""

import asyncio
import os
import time
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, NamedTuple

from kueue_exporter.base.errors import ExporterError
from kueue_exporter.base.text import check_namespace
from kueue_exporter.engine.once import Evaluator
from kueue_exporter.engine.result import Result
from kueue_exporter.kube.auth.credentials import Credentials
from kueue_exporter.kube.client import Client
from kueue_exporter.kube.failures import Reason
from kueue_exporter.kube.informer.part_reader import PartReader
from kueue_exporter.kube.informer.parts import Part
from kueue_exporter.kube.informer.store import AnyStore
from kueue_exporter.kube.informer.timing import Timing
from kueue_exporter.kube.informer.watch import NO_PERMISSION, keep_current
from kueue_exporter.kube.resource import Scope
from kueue_exporter.model.codes import Code
from kueue_exporter.model.job import Job
from kueue_exporter.model.scheduler_result import OnJob
from kueue_exporter.model.settings import Settings
from kueue_exporter.one_job.wait_progress import Goal, WaitProgress, WaitResult
from kueue_exporter.one_job.workloads import OneJob, others_may_decide, what_may_hide
from kueue_exporter.present.lookup import (
    gone_job,
    job_to_wait_for,
    state_of_workload,
    target_to_wait_for,
    why_none,
)
from kueue_exporter.present.queries import AmbiguousName
from kueue_exporter.present.rows import make_row, make_unqueued_row
from kueue_exporter.schedulers.kueue.result import KueueResult
from kueue_exporter.state.stores import Stores

# However short the timeout, the first look is allowed to finish.
_FIRST_LOOK_SECONDS = 10
# For a read that the wait can do without.
_ASIDE_SECONDS = 3
# Kueue gets this long to judge a new Workload, or to replace one.
_SECONDS_TO_WIDEN_THE_WATCH = 1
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


async def wait_for(
    name: str,
    namespace: str | None = None,
    *,
    until: Goal = "admitted",
    timeout: float = 30,
    fail_fast: bool = False,
    kubeconfig: str | os.PathLike[str] | None = None,
    context: str | None = None,
) -> WaitResult:
    """As `wait_for_admission`. Until `running` or `succeeded`, it ends with the reason if the job fails."""
    _, waiting = prepare_wait(name, namespace, timeout, fail_fast, kubeconfig, context, until)
    return await waiting


def prepare_wait(
    name: str,
    namespace: str | None,
    timeout: float,
    fail_fast: bool,
    kubeconfig: str | os.PathLike[str] | None,
    context: str | None,
    goal: Goal = "admitted",
) -> tuple[WaitProgress, Coroutine[Any, Any, WaitResult]]:
    """The wait, and its progress, for whoever wants to look on."""
    target, credentials = target_to_wait_for(name), Credentials(kubeconfig, context)
    progress = WaitProgress(
        target, check_namespace(namespace or credentials.profile.namespace), timeout, fail_fast, goal
    )
    return progress, _wait(progress, credentials)


async def _wait(progress: WaitProgress, credentials: Credentials) -> WaitResult:
    async with Client(credentials) as client:
        waiter = _Waiter(progress, await _find_selection(client, progress), PartReader(client))
        watching = asyncio.create_task(keep_current(client, waiter.stores, _TIMING, waiter.look_again))
        try:
            either: list[asyncio.Future[Any]] = [watching, waiter.ended]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if watching.done():
                watching.result()
            return waiter.ended.result()
        finally:
            watching.cancel()
            await asyncio.wait([watching])


def _evaluator_for(namespace: str, on_job: OnJob | None = None) -> Evaluator:
    return Evaluator(Stores(Settings(namespaces=(namespace,), every_job=True), False, False, on_job))


class _Selection(NamedTuple):
    # The selector that brings the job's Workload.
    scope: Scope
    # Its name, where only a Pod led to it. An eviction deletes the Pod, and not the Workload.
    behind_a_pod: str


async def _find_selection(client: Client, progress: WaitProgress) -> _Selection | None:
    """Failures are for the watch to report."""
    evaluator, reader = _evaluator_for(progress.namespace), PartReader(client)
    job = OneJob(evaluator, reader.uids)
    with suppress(TimeoutError):
        async with asyncio.timeout(_ASIDE_SECONDS):
            await reader.follow(job.select(progress.target, progress.namespace))
            # An ambiguous name is an error, and the watch of a selection would not show it.
            found = job_to_wait_for(evaluator.result().kueue, progress.target, progress.namespace)
            behind_a_pod = found.name if found and not progress.target.matches(found) else ""
            return _Selection(job.selection.scope(), behind_a_pod) if job.selection else None
    return None


class _Waiter:
    """It watches the selection for as long as that is enough, and else the job's namespace."""

    def __init__(self, progress: WaitProgress, selection: _Selection | None, reader: PartReader) -> None:
        self.ended: asyncio.Future[WaitResult] = asyncio.get_running_loop().create_future()
        self._progress = progress
        self._target, self._namespace = progress.target, progress.namespace
        self._reader = reader
        # As of the last look. Only the Result of that look knows this Job.
        self._job: Job | None = None
        self._others_may_decide = False
        self._refused_since: float | None = None
        self._selection_fell_short: float | None = None
        self._behind_a_pod = selection.behind_a_pod if selection else ""
        self._watch(selection.scope if selection else None)

    def _watch(self, selection: Scope | None) -> None:
        self._evaluator = _evaluator_for(self._namespace, self._workload_changed)
        self._kueue = self._evaluator.stores.kueue
        self._workloads, self._selection = self._kueue.workloads, selection
        self._workloads.on_listed = lambda: self._look(self._evaluator.result())
        self._watching_since = time.monotonic()
        self._named_directly = False
        if selection:
            self._workloads.scope = selection

    def stores(self) -> tuple[AnyStore, ...]:
        kueue, cluster = self._kueue, self._evaluator.stores.cluster
        needed: tuple[AnyStore, ...] = (
            self._workloads,
            kueue.local_queues,
            kueue.cluster_queues,
            kueue.cohorts,
        )
        if kueue.selects_namespaces:
            needed += (kueue.namespace_labels,)
        if self._progress.goal != "admitted":
            # From the start, since a controller may delete the Pod that tells why the job failed.
            needed += (cluster.pods, cluster.events)
        if self._selection or self._named_directly or self._target.job_kind or not self._workloads.listed:
            return needed
        if self._target.owner_kind and any(
            self._target.names(k, self._target.name) for k in cluster.other_jobs
        ):
            needed += tuple(cluster.other_jobs.values())
        # These are worth it only for a job that has no Workload, or that is named by a Pod or a higher owner.
        more = cluster.jobs, cluster.pods, cluster.priority_classes, kueue.priority_classes
        return tuple(dict.fromkeys((*needed, *more)))

    async def look_again(self) -> None:
        """For what no change of the Workload announces: the queues, and the clock."""
        self._look(self._evaluator.recent_result())
        if not self.ended.done() and self._selection and self._has_outgrown_the_selection():
            self._watch(None)
        if not self.ended.done():
            await self._check_patience()

    def _has_outgrown_the_selection(self) -> bool:
        if not self._workloads.up:
            return False
        job, progress, now = self._job, self._progress, time.monotonic()
        # Its owner may have been made again, under another UID.
        lost = (job is None or job.diagnosis.deleting) and not self._target.job_kind
        in_doubt = progress.fail_fast and self._others_may_decide
        self._selection_fell_short = (self._selection_fell_short or now) if lost or in_doubt else None
        if progress.knows_it_failed:
            return False
        return now - (self._selection_fell_short or now) >= _SECONDS_TO_WIDEN_THE_WATCH or (
            lost and progress.overdue()
        )

    def _workload_changed(self, _: AnyStore, old: Job | None, new: Job | None) -> None:
        """It looks at once, since the next change may undo an admission."""
        job = new or old
        if not (job and self._workloads.listed):
            return
        if not (self._target.matches(job) or (self._job and self._job.name == job.name)):
            return
        # Or an owner with many Workloads would cost an evaluation for each.
        siblings = (each for each in self._workloads.records() if each is not job)
        if job.diagnosis.outcome or not any(
            each.diagnosis.code is not Code.ADMITTED for each in filter(self._target.matches, siblings)
        ):
            self._look(self._evaluator.result())

    def _look(self, result: Result) -> None:
        if self.ended.done():
            return
        try:
            ending = self._ending_in(result)
            # A Result that lags may still miss a queue that has been created since.
            if ending and (latest := self._evaluator.result()) is not result:
                ending = self._ending_in(latest)
        except AmbiguousName as error:
            self._fail(str(error))
            return
        if ending:
            self.ended.set_result(ending)

    def _ending_in(self, result: Result) -> WaitResult | None:
        kueue, state = result.kueue, None
        if not kueue.jobs.listed:
            return None
        self._job = job = self._job_in(kueue)
        self._others_may_decide = job is not None and others_may_decide(kueue, job)
        if job:
            self._named_directly = self._target.matches(job)
            state = state_of_workload(result, make_row(result, job), job)
        elif self._awaits_the_pods():
            return None
        seen = self._progress.last_seen
        gone = None if job else gone_job(result, self._target, self._namespace, (seen and seen.uid) or "")
        ending = self._progress.see(state, self._workloads.up, gone)
        if ending and ending.outcome == "deleted" and self._may_be_replaced_out_of_sight(ending):
            return None
        for each in () if job or self._selection else kueue.unqueued.overdue:
            ending = ending or self._progress.see_unqueued(make_unqueued_row(result, each))
        return ending

    def _job_in(self, kueue: KueueResult) -> Job | None:
        named = job_to_wait_for(kueue, self._target, self._namespace)
        return named or kueue.get(self._behind_a_pod, self._namespace)

    def _may_be_replaced_out_of_sight(self, ending: WaitResult) -> bool:
        """Only the namespace can show that an owner has no new Workload."""
        return bool(self._selection and ending.workload and ending.workload.name != self._target.name)

    def _awaits_the_pods(self) -> bool:
        """Just after the selection was left, a Workload that is named by its Pod is not yet found again."""
        pods = self._evaluator.stores.cluster.pods
        return self._selection_fell_short is not None and pods in self.stores() and not pods.attempted

    def _has_heard_from_every_source(self) -> bool:
        return all(store.attempted for store in self.stores())

    async def _check_patience(self) -> None:
        workloads, progress = self._workloads, self._progress
        first_look_is_over = time.monotonic() - self._watching_since >= _FIRST_LOOK_SECONDS
        if workloads.installed is False:
            self._fail("this cluster does not serve Kueue's Workloads")
        elif not workloads.listed and progress.last_seen and not workloads.counts.errors[Reason.FORBIDDEN]:
            if progress.overdue() and (first_look_is_over or workloads.problem):
                self.ended.set_result(progress.timed_out(None, workloads.problem))
        elif not workloads.listed:
            failures = sum(workloads.counts.errors[reason] for reason in _HOPELESS)
            if failures >= _FAILURES_BEFORE_GIVING_UP or (progress.overdue() and first_look_is_over):
                self._fail(workloads.problem or "the list of Workloads did not arrive in time")
        elif self._refused_for() >= min(_REFUSED_SECONDS, progress.timeout / 2) and workloads.problem:
            self._fail(workloads.problem)
        elif progress.overdue() and (first_look_is_over or self._has_heard_from_every_source()):
            await self._time_out()

    async def _time_out(self) -> None:
        workloads, problem = self._workloads, self._workloads.problem
        self._look(result := self._evaluator.result())
        if self.ended.done():
            return
        job = self._job if self._selection and not problem else None
        if job and others_may_decide(result.kueue, job, or_a_head=True):
            # Kueue has not said why it waits, and its neighbours may.
            workloads.scope = Scope((self._namespace,))
            with suppress(TimeoutError):
                async with asyncio.timeout(_ASIDE_SECONDS):
                    await self._reader.read([Part(workloads, sample=True)])
            self._look(result := self._evaluator.result())
        if not self.ended.done():
            why = why_none(result, self._target, self._namespace) or what_may_hide(result.kueue, self._target)
            self.ended.set_result(self._progress.timed_out(why, problem))

    def _refused_for(self) -> float:
        """How long the watch has lacked permission. Below 0 while it does not."""
        now, refused = time.monotonic(), (self._workloads.problem or "").startswith(NO_PERMISSION)
        self._refused_since = (self._refused_since or now) if refused else None
        return now - self._refused_since if self._refused_since else -1

    def _fail(self, problem: str) -> None:
        self.ended.set_exception(ExporterError(problem))
