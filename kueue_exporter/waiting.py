"""Waiting until a Workload is admitted."""

import asyncio
import os
import time
from dataclasses import dataclass
from typing import Any, Literal

from kueue_exporter.base.errors import ExporterError
from kueue_exporter.base.text import check_namespace
from kueue_exporter.core.codes import FINISHED, Code
from kueue_exporter.core.job import POD_GROUP, Job
from kueue_exporter.core.queries import AmbiguousName, Target, find_target
from kueue_exporter.core.rows import Row, make_row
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
    target = Target.parse(name)
    if target.job_kind == POD_GROUP:
        # Not KAI's job of that name, which Kueue never admits, but the owner of a Workload.
        target = Target("podgroup", target.name)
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


class _Waiter:
    def __init__(self, target: Target, namespace: str, timeout: float, fail_fast: bool) -> None:
        # It looks at every change, since the next may undo an admission.
        self._kueue = Kueue(Settings(namespaces=(namespace,), every_job=True), self._workload_changed)
        self.workloads = self._kueue.workloads
        self.result: asyncio.Future[WaitResult] = asyncio.get_running_loop().create_future()
        self._target = target
        self._namespace = namespace
        self._timeout = timeout
        self._fail_fast = fail_fast
        self._started = time.monotonic()
        self._last_seen: Row | None = None
        self._named_directly = False
        self._gone_since: float | None = None
        self._refused_since: float | None = None
        self._troubled_since: float | None = None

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
        now, view = time.monotonic(), self._kueue.view()
        try:
            jobs = find_target(view, self._target, self._namespace)
        except AmbiguousName as error:
            self._fail(str(error))
            return
        # An owner with several Workloads is admitted once they all are.
        job = min(jobs, key=lambda each: each.diagnosis.code is Code.ADMITTED, default=None)
        self._named_directly = self._target.matches(job) if job else self._named_directly
        row = self._last_seen = make_row(view, job) if job else self._last_seen
        if row is None:
            self._look_for_the_owner()
            return
        label = f"Workload {row.namespace}/{row.name}"
        if job and job.diagnosis.phase is FINISHED:
            if job.diagnosis.was_admitted:
                self._end("admitted", f"{label} was admitted and has finished.")
            else:
                self._end("finished", f"{label} finished without being admitted.")
        elif job is None or job.diagnosis.deleting:
            self._gone_since = self._gone_since or now
            if (
                row.name == self._target.name
                or now - self._gone_since >= _REPLACEMENT_SECONDS
                or self._overdue()
            ):
                self._end("deleted", f"{label} was deleted.")
        elif job.diagnosis.code is Code.ADMITTED:
            self._end("admitted", f"{label} is admitted.")
        else:
            self._gone_since = None
            troubled = view.never_starts(job) and self.workloads.up
            self._troubled_since = (self._troubled_since or now) if troubled else None
            if self._fail_fast and now - (self._troubled_since or now) >= _ACTION_NEEDED_SECONDS:
                self._end("action_needed", f"{label} will not be admitted as things stand. {row.summary}")

    def _look_for_the_owner(self) -> None:
        for job in self._kueue.unqueued() if self._fail_fast else ():
            if not self._target.job_kind and self._target.names(job.subject.kind, job.subject.name):
                self._end("action_needed", f"{job.subject} will not be admitted. {job.explanation.summary}")
                return

    def _still_looking_for_the_owner(self) -> bool:
        no_workload = self._last_seen is None and not self._target.job_kind
        return no_workload and not all(store.attempted for store in self.stores())

    def _overdue(self, at_least: float = 0) -> bool:
        return time.monotonic() - self._started >= max(self._timeout, at_least)

    def _check_patience(self) -> None:
        workloads = self.workloads
        if workloads.installed is False:
            self._fail("this cluster does not serve Kueue's Workloads")
        elif not workloads.listed:
            failures = sum(workloads.counts.errors[reason] for reason in _HOPELESS)
            if failures >= _FAILURES_BEFORE_GIVING_UP or self._overdue(_FIRST_LOOK_SECONDS):
                self._fail(workloads.problem or "the list of Workloads did not arrive in time")
        elif self._refused_for() >= min(_REFUSED_SECONDS, self._timeout / 2) and workloads.problem:
            self._fail(workloads.problem)
        elif self._overdue(_FIRST_LOOK_SECONDS if self._still_looking_for_the_owner() else 0):
            self._end("timed_out", f"Timed out after {self._timeout:g} s. {self._why_still_waiting()}")

    def _refused_for(self) -> float:
        """How long the watch has lacked permission. Below 0 while it does not."""
        now, refused = time.monotonic(), (self.workloads.problem or "").startswith(NO_PERMISSION)
        self._refused_since = (self._refused_since or now) if refused else None
        return now - self._refused_since if self._refused_since else -1

    def _why_still_waiting(self) -> str:
        row, problem = self._last_seen, self.workloads.problem
        why = f"There is no Workload for {self._target} in namespace {self._namespace}."
        if row:
            why = f"{row.namespace}/{row.name} still waits ({row.cause or row.code}). {row.summary}"
        elif reason := self._kueue.why_no_job(
            self._target.owner_kind or "", self._target.name, self._namespace
        ):
            why += f" {reason}"
        return f"{why} This may be out of date: {problem}" if problem else why

    def _end(self, outcome: Outcome, message: str) -> None:
        self.result.set_result(WaitResult(outcome, message, self._last_seen))

    def _fail(self, problem: str) -> None:
        self.result.set_exception(ExporterError(problem))
