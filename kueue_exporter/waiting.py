"""Waiting until a Workload is admitted."""

import asyncio
import os
import time
from dataclasses import dataclass
from typing import Any, Literal

from kueue_exporter.base.errors import ExporterError
from kueue_exporter.base.text import check_namespace
from kueue_exporter.core.codes import FINISHED, Code
from kueue_exporter.core.job import Job
from kueue_exporter.core.lookup import Sighting, job_to_wait_for, target_to_wait_for
from kueue_exporter.core.queries import AmbiguousName, Target
from kueue_exporter.core.rows import Row, UnqueuedRow, make_row, make_unqueued_row
from kueue_exporter.core.settings import Settings
from kueue_exporter.kube.auth.credentials import Credentials
from kueue_exporter.kube.client import Client
from kueue_exporter.kube.failures import Reason
from kueue_exporter.kube.informer.store import AnyStore
from kueue_exporter.kube.informer.timing import Timing
from kueue_exporter.kube.informer.watch import NO_PERMISSION, keep_current
from kueue_exporter.schedulers.kueue.scheduler import Kueue

Outcome = Literal["admitted", "timed_out", "deleted", "finished", "action_needed"]

# A queue that is created together with its job looks missing for a moment.
_ACTION_NEEDED_SECONDS = 5
# When a job's spec changes, Kueue deletes its Workload and makes another.
_REPLACEMENT_SECONDS = 2
# However short the timeout, the first look is allowed to finish.
_FIRST_LOOK_SECONDS = 10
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


@dataclass(frozen=True)
class WaitResult:
    outcome: Outcome
    # One sentence that says what happened and why.
    message: str
    # As it was last seen. None if it never existed.
    workload: Row | None

    @property
    def admitted(self) -> bool:
        return self.outcome == "admitted"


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
    target = target_to_wait_for(name)
    credentials = Credentials(kubeconfig, context)
    waiter = _Waiter(target, check_namespace(namespace or credentials.profile.namespace), timeout, fail_fast)
    async with Client(credentials) as client:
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


class Referee:
    """Tells from each look at a job whether the wait is over."""

    def __init__(self, target: Target, namespace: str, timeout: float, fail_fast: bool) -> None:
        self.last_seen: Row | None = None
        self._target = target
        self._namespace = namespace
        self._timeout = timeout
        self._fail_fast = fail_fast
        self._started = time.monotonic()
        self._gone_since: float | None = None
        self._troubled_since: float | None = None

    def see(self, sighting: Sighting | None, current: bool) -> WaitResult | None:
        now = time.monotonic()
        row = self.last_seen = sighting.row if sighting else self.last_seen
        if row is None:
            return None
        label = f"Workload {row.namespace}/{row.name}"
        if sighting and row.phase == FINISHED:
            if sighting.was_admitted:
                return WaitResult("admitted", f"{label} was admitted and has finished.", row)
            return WaitResult("finished", f"{label} finished without being admitted.", row)
        if sighting is None or sighting.deleting:
            self._gone_since = self._gone_since or now
            for_good = row.name == self._target.name or now - self._gone_since >= _REPLACEMENT_SECONDS
            return WaitResult("deleted", f"{label} was deleted.", row) if for_good or self.overdue() else None
        if row.code == Code.ADMITTED:
            return WaitResult("admitted", f"{label} is admitted.", row)
        self._gone_since = None
        self._troubled_since = (self._troubled_since or now) if sighting.never_starts and current else None
        if self._fail_fast and now - (self._troubled_since or now) >= _ACTION_NEEDED_SECONDS:
            return WaitResult(
                "action_needed", f"{label} will not be admitted as things stand. {row.summary}", row
            )
        return None

    def see_unqueued(self, row: UnqueuedRow) -> WaitResult | None:
        named = not self._target.job_kind and self._target.names(row.kind, row.name)
        if not (named and self._fail_fast) or self.last_seen:
            return None
        message = f"{row.kind} {row.namespace}/{row.name} will not be admitted. {row.summary}"
        return WaitResult("action_needed", message, None)

    def overdue(self, at_least: float = 0) -> bool:
        return time.monotonic() - self._started >= max(self._timeout, at_least)

    def timed_out(self, why_none: str | None, problem: str | None) -> WaitResult:
        why = f"There is no Workload for {self._target} in namespace {self._namespace}."
        if row := self.last_seen:
            why = f"{row.namespace}/{row.name} still waits ({row.cause or row.code}). {row.summary}"
        elif why_none:
            why += f" {why_none}"
        stale = f" This may be out of date: {problem}" if problem else ""
        return WaitResult("timed_out", f"Timed out after {self._timeout:g} s. {why}{stale}", row)


class _Waiter:
    def __init__(self, target: Target, namespace: str, timeout: float, fail_fast: bool) -> None:
        # It looks at every change, since the next may undo an admission.
        self._kueue = Kueue(Settings(namespaces=(namespace,), every_job=True), self._workload_changed)
        self.workloads = self._kueue.workloads
        self.result: asyncio.Future[WaitResult] = asyncio.get_running_loop().create_future()
        self._target = target
        self._namespace = namespace
        self._timeout = timeout
        self._referee = Referee(target, namespace, timeout, fail_fast)
        self._named_directly = False
        self._refused_since: float | None = None

    def stores(self) -> tuple[AnyStore, ...]:
        queues = self._kueue.queues
        needed: tuple[AnyStore, ...] = self.workloads, queues.local, queues.cluster, queues.cohorts
        if queues.select_namespaces:
            needed += (queues.namespace_labels,)
        if self._named_directly or self._target.job_kind or not self.workloads.listed:
            return needed
        # These are worth it only for a job that has no Workload, or that is named by a Pod or a higher owner.
        cluster = self._kueue.cluster
        return *needed, cluster.jobs, cluster.pods, cluster.priority_classes, self._kueue.priority_classes

    async def review(self) -> None:
        """For what no change of the Workload announces: the queues, and the clock."""
        self._look()
        if not self.result.done():
            self._check_patience()

    def _workload_changed(self, job: Job | None) -> None:
        if job is None or self._target.matches(job):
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
        if job:
            self._named_directly, found = self._target.matches(job), job.diagnosis
            sighting = Sighting(
                make_row(view, job), found.was_admitted, found.deleting, view.never_starts(job)
            )
        result = self._referee.see(sighting, self.workloads.up)
        for each in () if job else self._kueue.unqueued():
            result = result or self._referee.see_unqueued(make_unqueued_row(each))
        if result:
            self.result.set_result(result)

    def _still_looking_for_the_owner(self) -> bool:
        no_workload = self._referee.last_seen is None and not self._target.job_kind
        return no_workload and not all(store.attempted for store in self.stores())

    def _check_patience(self) -> None:
        workloads = self.workloads
        if workloads.installed is False:
            self._fail("this cluster does not serve Kueue's Workloads")
        elif not workloads.listed:
            failures = sum(workloads.counts.errors[reason] for reason in _HOPELESS)
            if failures >= _FAILURES_BEFORE_GIVING_UP or self._referee.overdue(_FIRST_LOOK_SECONDS):
                self._fail(workloads.problem or "the list of Workloads did not arrive in time")
        elif self._refused_for() >= min(_REFUSED_SECONDS, self._timeout / 2) and workloads.problem:
            self._fail(workloads.problem)
        elif self._referee.overdue(_FIRST_LOOK_SECONDS if self._still_looking_for_the_owner() else 0):
            why = self._kueue.why_no_job(self._target.owner_kind or "", self._target.name, self._namespace)
            self.result.set_result(self._referee.timed_out(why, workloads.problem))

    def _refused_for(self) -> float:
        """How long the watch has lacked permission. Below 0 while it does not."""
        now, refused = time.monotonic(), (self.workloads.problem or "").startswith(NO_PERMISSION)
        self._refused_since = (self._refused_since or now) if refused else None
        return now - self._refused_since if self._refused_since else -1

    def _fail(self, problem: str) -> None:
        self.result.set_exception(ExporterError(problem))
