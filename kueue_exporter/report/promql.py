"""The queries behind the report and its dashboard.

Replicas count the same seconds, and come and go, so they are merged within windows that are then added up.
`max by (...) (increase(...))` will not do: replicas are scraped at different moments, so it counts the edges
of a window twice, and `increase` scales a counter's jumps or misses them.

`cluster` matches and groups as empty where there is no such label.
"""

import json
from dataclasses import dataclass
from typing import NamedTuple

from kueue_exporter.base.metrics import PREFIX
from kueue_exporter.report.free_quota import REASONS

# The dashboard's window. When one replica takes over from another, the smaller part of that window is lost.
WINDOW_SECONDS = 20 * 60
# How long Prometheus takes a sample to hold, unless a failed scrape marks its series as stale.
LOOKBACK_SECONDS = 5 * 60
_WINDOW, _LOOKBACK = f"{WINDOW_SECONDS // 60}m", f"{LOOKBACK_SECONDS // 60}m"
# The windows in which to look for the other side of a gap.
_EARLIER = f"[1d:{_WINDOW}] offset {_WINDOW}"

REPLICA_LABELS = ("cluster", "job", "instance")
_REPLICA = f"({', '.join(REPLICA_LABELS)})"
# Where the scrape has a namespace of its own, as on OpenShift, ours is exported_namespace.
_OWNER = ("cluster", "namespace", "exported_namespace", "team", "cluster_queue", "resource")
_NOMINAL = "cluster_queue_nominal_quota", "cohort_nominal_quota"
_JOB_SOURCES = 'resource=~"workloads.kueue.x-k8s.io|podgroups.scheduling.run.ai|pods"'


def equals(label: str, value: str) -> str:
    """A matcher in which the value stays text. Every JSON escape is also one in PromQL."""
    return f"{label}={json.dumps(value, ensure_ascii=False)}"


def _last(selector: str, offset: str = "") -> str:
    """Unlike the selector alone, this still has a value after a failed scrape."""
    return f"last_over_time({selector}[{_LOOKBACK}]{offset})"


class Counter(NamedTuple):
    selector: str
    # All other labels come from the scrape, and tell replicas apart.
    labels: tuple[str, ...]
    # It rises at events, and not with time.
    jumps: bool = False


@dataclass(frozen=True)
class Queries:
    """The fields are matchers, each used on the series that have its label."""

    cluster: str = ""
    queue: str = ""
    resource: str = ""

    def seconds(self, *matchers: str) -> Counter:
        return Counter(self._by_owner("resource_seconds_total", *matchers), (*_OWNER, "state", "reason"))

    def evicted_seconds(self, *matchers: str) -> Counter:
        return Counter(
            self._by_owner("evicted_resource_seconds_total", *matchers), (*_OWNER, "reason"), jumps=True
        )

    def failed_seconds(self, *matchers: str) -> Counter:
        return Counter(
            self._by_owner("failed_resource_seconds_total", *matchers),
            (*_OWNER, "reason", "blame"),
            jumps=True,
        )

    def unused_seconds(self, *matchers: str) -> Counter:
        # It can rise by a whole window at once, when GPUs are proved idle.
        return Counter(self._by_owner("unused_resource_seconds_total", *matchers), _OWNER, jumps=True)

    def admissions(self) -> Counter:
        buckets = self._series("admission_wait_seconds_bucket", self.queue)
        return Counter(buckets, ("cluster", "team", "cluster_queue", "le"), jumps=True)

    def rise(self, counter: Counter, across_gaps: bool = True) -> str:
        """In a window: the mean of the replicas that counted throughout, or else the one that counted most.

        With `across_gaps`, the first window after a gap in every replica also gets what was counted in it.
        """
        series, labels = counter.selector, ", ".join(counter.labels)
        before, samples = _last(series, f" offset {_WINDOW}"), f"{series}[{_WINDOW}]"
        was_blind = self._blind(f"min_over_time({self._source_up()}[{_WINDOW}])")
        throughout = f"{_last(series)} - {before} >= 0 unless on {_REPLICA} {was_blind}"
        in_part = f"increase({samples})"
        if counter.jumps:
            unscaled = f"last_over_time({samples}) - min_over_time({samples}) unless resets({samples}) > 0"
            in_part = f"{unscaled} or {in_part}"
        if across_gaps:
            last = f"last_over_time({samples})"
            since_earlier = f"({last} - last_over_time({last}{_EARLIER}) >= 0)"
            in_part = f"{since_earlier} * on {_REPLICA} group_left () {self._share_of_gap()} or {in_part}"
        return f"(avg by ({labels}) ({throughout}) or max by ({labels}) ({in_part}))"

    def largest_counter(self) -> str:
        """For each replica whose last scrape succeeded, a value that falls when it restarts."""
        return f"max by {_REPLICA} ({self._series('resource_seconds_total')})"

    def counting_replicas(self) -> str:
        """Those that were scraped lately, and can see."""
        running = self._series("resource_seconds_total", 'state="running"')
        return f"group by {_REPLICA} ({_last(running)}) unless on {_REPLICA} {self._blind()}"

    def blind_within(self, window: str) -> str:
        # A short window may hold no sample.
        return self._blind(f"(min_over_time({self._source_up()}[{window}]) or {self._source_up()})")

    def unused_quota(self) -> str:
        """The lesser of what nobody has reserved and what jobs wait for. It knows no flavors or sizes."""
        total = "sum by (cluster, resource)"
        nominal = f"{total} ({self._quota(*_NOMINAL)})"
        reserved = f"{total} ({self._quota('cluster_queue_reserved')})"
        free = f"clamp_min({nominal} - ({reserved} or 0 * {nominal}), 0)"
        waiting = f"{total} ({self.waiting_for_quota()})"
        return f"({waiting} - clamp_min({waiting} - {free}, 0))"

    def waiting_for_quota(self) -> str:
        """The amount at this moment, of the jobs that free quota could start."""
        matchers = 'state="waiting"', 'cluster_queue!=""', f'reason=~"{"|".join(REASONS)}"'
        waiting = self._series("resource_seconds_total", self.resource, *matchers)
        labels = "cluster, cluster_queue, resource, reason"
        amount = f"max by ({labels}) (sum by (job, instance, {labels}) (irate({waiting}[11m])))"
        # KAI's jobs cannot use Kueue's quota.
        pod_groups = _last(self._series("kai_pod_groups"))
        kai = f'label_replace({pod_groups}, "cluster_queue", "${{1}}", "queue", "(.*)")'
        unless = "unless on (cluster, cluster_queue)"
        return f"({amount} > 0 {unless} ({kai} {unless} {_last(self._series('cluster_queue_info'))}))"

    def mean_waiting_request(self) -> str:
        """Of the group of Workloads in which it is least."""
        pending = 'phase="pending"', 'attention!="paused"'
        requests = _last(self._series("workloads_requests", self.resource, *pending))
        mean = f"{requests} / ignoring (resource) group_left () {_last(self._series('workloads', *pending))}"
        least = f"min by (cluster, cluster_queue, resource, cause) ({self._current(f'{mean} > 0')})"
        return self._while_jobs_wait(least)

    def resources_with_quota(self) -> str:
        return f"group by (cluster, resource) ({self._quota(*_NOMINAL)})"

    def quota_while_jobs_wait(self, *names: str) -> str:
        return self._while_jobs_wait(self._quota(*names))

    def parents(self) -> str:
        members = self._series("cluster_queue_info", 'cohort!=""'), self._series("cohort_info", 'parent!=""')
        current = self._current(" or ".join(map(_last, members)))
        return f"group by (cluster, cluster_queue, cohort, parent) ({current})"

    def inactive_queues(self) -> str:
        active = self._current(_last(self._series("cluster_queue_active")))
        return f"max by (cluster, cluster_queue) ({active}) == 0"

    def reads_pods(self) -> str:
        pods = self._series("source_up", 'resource="pods"')
        return f"max by (cluster) ({_last(pods)}) == 1"

    def has_cohorts(self) -> str:
        return f"group by (cluster) ({self.parents()})"

    def _while_jobs_wait(self, expression: str) -> str:
        return f"{expression} and on (cluster, resource) {self.waiting_for_quota()}"

    def _current(self, expression: str) -> str:
        return f"({expression}) unless on {_REPLICA} {self._blind()}"

    def _share_of_gap(self) -> str:
        """For each replica, the share of the time since its previous window that no other has counted."""
        up = f"max by {_REPLICA} (max_over_time({self._source_up()}[{_WINDOW}]))"
        ago = f"(time() - max_over_time((time() * {up}){_EARLIER}))"
        return f"(min by (cluster) {ago} / on (cluster) group_right () {ago})"

    def _quota(self, *names: str) -> str:
        series = " or ".join(_last(self._series(name, self.resource)) for name in names)
        return f"max by (cluster, cluster_queue, cohort, flavor, resource) ({self._current(series)})"

    def _blind(self, up: str = "") -> str:
        """A replica that has lost a source stops counting. One that it never had does not matter."""
        never_listed = f"{_last(self._series('source_lists_total', _JOB_SOURCES))} == 0"
        return f"min by {_REPLICA} ({up or _last(self._source_up())} unless {never_listed}) == 0"

    def _source_up(self) -> str:
        return self._series("source_up", _JOB_SOURCES)

    def _by_owner(self, name: str, *matchers: str) -> str:
        return self._series(name, self.queue, *matchers)

    def _series(self, name: str, *matchers: str) -> str:
        return f"{PREFIX}{name}{{{', '.join(filter(None, (self.cluster, *matchers)))}}}"
