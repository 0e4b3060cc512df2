"""Judging pending Workloads again after a change of quota, which in a large cohort takes seconds."""

import time
from collections.abc import Callable, Iterable

from kueue_exporter.base.steps import OBJECTS_PER_STEP, Steps
from kueue_exporter.core.codes import PENDING
from kueue_exporter.core.index import Group
from kueue_exporter.core.job import Job

# Work that takes more CPU than this goes on after a pause, so that no storm of edits holds up a scrape.
SECONDS_AT_A_TIME = 0.05
PAUSE_SECONDS = 0.15


class QuotaChanges:
    """`changed` is where the names of the ClusterQueues arrive."""

    def __init__(self, changed: set[str], judge: Callable[[Job], None]) -> None:
        self._changed = changed
        self._judge = judge
        self._jobs: list[Job] = []
        self._paused_until = 0.0

    def catch_up(self, groups: Iterable[Group], all_at_once: bool) -> Steps:
        if time.monotonic() < self._paused_until:
            return
        if self._changed and not self._jobs:
            for group in groups:
                if group.key.cluster_queue in self._changed and group.key.phase is PENDING:
                    self._jobs += group.jobs
            self._changed.clear()
        spent = 0.0
        while self._jobs:
            began = time.thread_time()
            for _ in range(min(OBJECTS_PER_STEP, len(self._jobs))):
                # One that has changed since was judged then.
                if (job := self._jobs.pop()).key:
                    self._judge(job)
            spent += time.thread_time() - began
            if self._jobs and spent > SECONDS_AT_A_TIME and not all_at_once:
                self._paused_until = time.monotonic() + PAUSE_SECONDS
                return
            yield
