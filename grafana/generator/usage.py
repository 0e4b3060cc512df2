"""Where did the accelerators go? The figures of `kueue-exporter report`."""

from collections.abc import Callable
from functools import partial

from grafana_foundation_sdk.models.dashboard import Dashboard, DynamicConfigValue

from grafana.generator.frame import Panel, dashboard
from grafana.generator.panels import graph, tile
from grafana.generator.promql import CLUSTER, by, in_namespaces, with_own_namespace
from grafana.generator.styles import NEUTRAL, words
from grafana.generator.tables import Value, table
from kueue_exporter.report.advice import ADVICE, FAILURE_ADVICE, GPUS_IDLE, UNUSED_QUOTA
from kueue_exporter.report.promql import WINDOW_SECONDS, Counter, Queries

_STEP = f"{WINDOW_SECONDS // 60}m"
_QUERIES = Queries(CLUSTER, queue='cluster_queue=~"$queue"')
_HOURS = "suffix: h"


def _rise(counter: Callable[..., Counter], across_gaps: bool = True) -> str:
    # Narrowed afterwards: with `rise` twice in each query, the file would be too large for `kubectl apply`.
    chosen = in_namespaces(lambda matchers: f"last_over_time({counter(matchers).selector}[{_STEP}])")
    rise = _QUERIES.rise(counter(), across_gaps)
    return with_own_namespace(f"{rise} and on (namespace, exported_namespace) {chosen}")


def _seconds(state: str, *matchers: str, across_gaps: bool = True) -> str:
    return _rise(partial(_QUERIES.seconds, f'state="{state}"', *matchers), across_gaps)


_STATES = {"Running": "running", "Held and idle": "idle", "Waiting": "waiting"}
_RUNNING, _IDLE, _WAITING = map(_seconds, _STATES.values())
_LENT = _seconds("waiting", 'reason="quota_lent"')
_EVICTED = _rise(_QUERIES.evicted_seconds)
_FAILED = _rise(_QUERIES.failed_seconds)
_GPUS_IDLE = _rise(_QUERIES.unused_seconds)
_UNUSED = f"{WINDOW_SECONDS} * {_QUERIES.unused_quota()}"
# The resource-seconds of a step, and what they mean.
_ACCOUNTS = {
    "Running": (_RUNNING, "Amount times hours in which Pods ran. The GPUs need not have been busy."),
    "Held and idle": (_IDLE, "Amount times hours in which jobs held quota and did not run."),
    "Waiting": (_WAITING, "Amount times hours in which jobs were queued. Never add it to the others."),
    "Lost to evictions": (_EVICTED, "What had run when it was evicted: an upper bound on lost work."),
    "Unused quota": (
        _UNUSED,
        "Quota that nobody held, up to what jobs waited for, in the whole cluster. An upper bound: "
        "report also looks at flavors and the size of jobs.",
    ),
}
_SEPARATE = (
    "Running, idle and waiting are separate accounts. Lent is the waiting for quota that was lent out."
)


def usage() -> Dashboard:
    built = dashboard(
        "usage",
        "Who used the accelerators, who waited, and what was wasted and why.",
        [
            (4, [*(_hours_tile(title) for title in _ACCOUNTS), _coverage_tile()]),
            (3, [*(_hours_tile(title, before=True) for title in _ACCOUNTS), _coverage_tile(before=True)]),
            (7, [_over_time(title) for title in _STATES]),
            (8, [_wastes()]),
            (9, [_unused_table()]),
            (9, [_hours_table("team", "team"), _waits_table("team", "team")]),
            (9, [_hours_table("queue", "cluster_queue"), _waits_table("queue", "cluster_queue")]),
            (9, [_hours_table("namespace", "namespace")]),
            (9, [_reasons_table(title) for title in ("Held and idle", "Waiting", "Lost to evictions")]),
            (9, [_failures_table()]),
        ],
    )
    built.title = "Kueue Exporter / Usage and waste"
    # These queries read the whole range, so they are not repeated every minute.
    built.time.from_val, built.refresh = "now-7d", ""
    return built


def _range(step: str, before: bool) -> str:
    return f"[$__range:{step}]" + (" offset $__range" if before else "")


def _hours(seconds: str, *labels: str, before: bool = False) -> str:
    return f"sum_over_time((sum by {by('resource', *labels)} ({seconds})){_range(_STEP, before)}) / 3600"


def _titled(title: str, before: bool) -> str:
    return f"{title}, period before" if before else title


def _hours_tile(title: str, before: bool = False) -> Panel:
    seconds, description = _ACCOUNTS[title]
    panel = tile(_titled(title, before), description, _hours(seconds, before=before))
    name = "${__field.labels.resource} ${__field.labels.cluster}"
    return panel.unit(_HOURS).decimals(0).display_name(name).text_mode("value_and_name")


def _coverage_tile(before: bool = False) -> Panel:
    checks = _range("5m", before)
    counting = f"group by {by()} ({_QUERIES.counting_replicas()})"
    share = f"count_over_time(({counting}){checks}) / scalar(count_over_time(vector(1){checks}))"
    description = "The share of the time in which a replica was scraped and was counting."
    panel = tile(_titled("Time with data", before), description, share, (0, "orange"), (0.95, NEUTRAL))
    return panel.unit("percentunit").display_name("${__field.labels.cluster} ")


def _over_time(title: str) -> Panel:
    # All that was counted in a gap would show as a spike at its end.
    seconds = _seconds(_STATES[title], across_gaps=False)
    labels, legend = (("resource",), "") if title == "Running" else (("resource", "reason"), "{{reason}} ")
    mean = f"sum by {by(*labels)} ({seconds}) / {WINDOW_SECONDS}"
    description = f"The mean amount over {_STEP}."
    return graph(f"{title} over time", description, mean, legend + "{{resource}} {{cluster}}").interval(_STEP)


def _wastes() -> Panel:
    def named(hours: str, label: str, value: str) -> str:
        return f'label_replace({hours}, "{label}", "{value}", "reason", "(.*)")'

    accounts = {
        "idle": _hours(_IDLE, "reason"),
        "evicted": _hours(_EVICTED, "reason"),
        "failed": _hours(_FAILED, "reason"),
        "unused": named(_hours(_GPUS_IDLE), "reason", GPUS_IDLE),
        UNUSED_QUOTA: named(_hours(_UNUSED), "reason", UNUSED_QUOTA),
    }
    every = " or ".join(named(hours, "account", account) for account, hours in accounts.items())
    largest = f"topk by {by('resource')} (5, ({every}) > 0)"
    with_advice = f'label_join({largest}, "advice", "", "reason")'
    # A reason such as node_lost has other advice for a job that failed.
    keyed = f'label_join({with_advice}, "key", " ", "account", "reason")'
    with_advice = f'label_replace({keyed}, "advice", "${{1}}", "key", "(failed .*)")'
    panel = table(
        "Largest wastes",
        "The five largest of the idle, unused, evicted and failed hours and the unused quota, by reason.",
        "resource account reason advice",
        Value("Hours", with_advice, _HOURS),
    )
    known = ADVICE | {f"failed {reason}": said for reason, said in FAILURE_ADVICE.items()}
    advice = words({reason: (advice, NEUTRAL) for reason, (_, advice) in known.items()})
    return panel.override_by_name(
        "Advice", [DynamicConfigValue("mappings", advice), DynamicConfigValue("custom.minWidth", 900)]
    )


def _hours_table(noun: str, label: str) -> Panel:
    columns = {"Running": _RUNNING, "Idle": _IDLE, "Waiting": _WAITING, "Lent": _LENT, "Evicted": _EVICTED}
    values = (Value(heading, _hours(seconds, label), _HOURS) for heading, seconds in columns.items())
    return table(f"Hours by {noun}", _SEPARATE, (label, "resource"), *values)


def _unused_table() -> Panel:
    return table(
        "Running and unused, by team",
        "Unused is the part of the running in which the GPUs were proved idle. Empty means not measured.",
        "team resource",
        Value("Unused", _hours(_GPUS_IDLE, "team"), _HOURS),
        Value("Running", _hours(_RUNNING, "team"), _HOURS),
    )


def _waits_table(noun: str, label: str) -> Panel:
    admitted = f"sum by {by(label, 'le')} ({_QUERIES.rise(_QUERIES.admissions())})"
    buckets = f"sum_over_time(({admitted}){_range(_STEP, before=False)})"
    values = (
        # The comparison drops those that had no admission, whose quantile is not a number.
        Value(heading, f"histogram_quantile({share}, {buckets}) >= 0", "s")
        for heading, share in (("Median", 0.5), ("95th percentile", 0.95))
    )
    return table(f"Waits by {noun}", "From queued to admitted, in every namespace.", label, *values)


def _reasons_table(title: str) -> Panel:
    seconds, description = _ACCOUNTS[title]
    labels = ("team", "namespace", "reason")
    hours = Value("Hours", f"{_hours(seconds, *labels)} > 0", _HOURS)
    return table(f"{title}, by reason", description, (*labels, "resource"), hours)


def _failures_table() -> Panel:
    labels = ("team", "namespace", "reason", "blame")
    hours = Value("Hours", f"{_hours(_FAILED, *labels)} > 0", _HOURS)
    description = "What had run when it failed: an upper bound on lost work."
    return table("Lost to failures, by reason", description, (*labels, "resource"), hours)
