"""The queue configuration of Kaiwo, Kueue and KAI, and the exporter's own health."""

from grafana_foundation_sdk.models.dashboard import Dashboard

from grafana.generator import series
from grafana.generator.frame import Panel, dashboard
from grafana.generator.panels import PER_MINUTE, graph, stacked_counts, tile, timeline
from grafana.generator.pod_panels import flavors_table
from grafana.generator.promql import CLUSTER, REPLICA, either, selector
from grafana.generator.shared_panels import SOURCE_FRESHNESS, freshness_tile, lease_tile
from grafana.generator.styles import FRESHNESS_WORDS, NEUTRAL, good_or_bad, words
from grafana.generator.tables import Value, table
from kueue_exporter.present.metrics.scrape import BUILD_INFO

# Worst last, so that a maximum picks it.
_STATUSES = {"READY": "green", "UNKNOWN": "orange", "FAILED": "red"}
_STATUS_WORDS = words({str(rank): status for rank, status in enumerate(_STATUSES.items(), 1)})
_DAY = 86400


def configuration() -> Dashboard:
    return dashboard(
        "configuration",
        "Kaiwo's status, failures and drift; inactive queues and checks; KAI; and the exporter's own health.",
        [
            (4, _tiles()),
            "Kueue",
            (7, _inactive()),
            (7, [flavors_table()]),
            "Kaiwo",
            (6, _kaiwo_history()),
            (6, _kaiwo_now()),
            "KAI",
            (8, _kai_pod_groups()),
            (6, _kai_platform()),
            "The exporter",
            (10, _sources()),
            (7, _traffic()),
            (6, _losses()),
        ],
    )


def _status_rank() -> str:
    ranked = (
        f"{rank} * ({series.KAIWO_STATUS.where(matcher).now()} == 1)"
        for rank, matcher in enumerate((f'status="{status}"' for status in _STATUSES), 1)
    )
    return f"max by (cluster, name) ({either(*ranked)})"


def _tiles() -> list[Panel]:
    no_kai = "No data without KAI."
    return [
        freshness_tile(),
        lease_tile(),
        tile(
            "Kaiwo config",
            "The worst status of any KaiwoQueueConfig. No data without Kaiwo.",
            f"max({_status_rank()})",
        ).mappings(_STATUS_WORDS),
        tile(
            "KAI queue controller",
            f"While it is down, the status of KAI's Queues goes stale and they cannot be edited. {no_kai}",
            f"min({series.KAI_CONTROLLER.now()})",
        ).mappings(good_or_bad("Available", "Down")),
        tile(
            "KAI webhook",
            f"The setup of the webhook that validates Queues. The KAI row names any fault. {no_kai}",
            f"1 - max({series.KAI_WEBHOOK_PROBLEMS.now()})",
        ).mappings(good_or_bad("Sound", "Broken")),
        tile(
            "KAI webhook certificate",
            f"The time left until the first of the webhook's CA certificates expires. {no_kai}",
            f"clamp_min(min({series.KAI_CA_EXPIRY.now()}) - time(), 0)",
            (0, "red"),
            (14 * _DAY, "green"),
        )
        .unit("s")
        .mappings(words({"0": ("Expired", "red")})),
    ]


def _inactive() -> list[Panel]:
    inactive = words({"0": ("Inactive", "red")})
    kinds = {
        "ClusterQueues": (series.QUEUE_ACTIVE, "They admit nothing. `Stopped` means that someone meant it."),
        "LocalQueues": (series.LOCAL_QUEUE_ACTIVE, "Stopped, or their ClusterQueue is missing or inactive."),
        "AdmissionChecks": (series.CHECK_ACTIVE, "Each makes every ClusterQueue that uses it inactive."),
    }
    return [
        table(
            f"Inactive {kind}",
            about,
            active.labels,
            Value("State", f"{active.now()} == 0", meanings=inactive),
        )
        for kind, (active, about) in kinds.items()
    ]


def _kaiwo_history() -> list[Panel]:
    return [
        timeline(
            "Kaiwo status",
            "The status of each KaiwoQueueConfig. A gap means that no replica could see it.",
            _status_rank(),
            "{{cluster}} {{name}}",
            _STATUS_WORDS,
        ),
        graph(
            "Kaiwo failures in 30 minutes",
            "Entries into FAILED in the half hour before, even those too short for the timeline. Three count "
            "as flapping.",
            series.KAIWO_FAILURES.rise("30m"),
            "{{cluster}} {{name}}",
        ).axis_soft_max(3),
    ]


def _kaiwo_now() -> list[Panel]:
    return [
        table(
            "Kaiwo configs",
            "The present status of each KaiwoQueueConfig, and how long it has lasted.",
            "name",
            Value("Status", _status_rank(), meanings=_STATUS_WORDS),
            Value("For", series.KAIWO_SINCE.age(), "s"),
        ),
        table(
            "Kaiwo drift",
            "Objects that a config lists and the cluster lacks. This can last while the status says READY.",
            "name kind",
            Value("Missing", either(*(kind.now() for kind in series.KAIWO_MISSING))),
        ),
        table(
            "Kaiwo problems",
            "Faults in a config that the exporter can prove. Kaiwo gives no reason for FAILED.",
            series.KAIWO_PROBLEMS.labels,
            Value("Count", f"{series.KAIWO_PROBLEMS.now()} > 0"),
        ),
    ]


def _kai_pod_groups() -> list[Panel]:
    troubled = 'attention!="none"'
    return [
        stacked_counts(
            "KAI PodGroups by attention",
            "The same classes as for Workloads. The choice of ClusterQueue does not narrow this.",
            series.POD_GROUPS.now(),
            "attention",
        ),
        table(
            "KAI PodGroups that are not running",
            "By KAI queue and code, with the age of the oldest.",
            series.POD_GROUPS.labels,
            Value("Oldest", series.POD_GROUPS_OLDEST.where(troubled).age(), "s"),
            Value("PodGroups", series.POD_GROUPS.where(troubled).now()),
        ),
    ]


def _kai_platform() -> list[Panel]:
    found = words({"1": ("Found", "red"), "0": ("No", "green")})
    truth = words({"1": ("True", NEUTRAL), "0": ("False", NEUTRAL)})
    return [
        table(
            "KAI queue problems",
            "Queues that have no place in KAI's tree: an ancestor is missing, or they form a cycle.",
            series.KAI_QUEUE_PROBLEMS.labels,
            Value("State", f"{series.KAI_QUEUE_PROBLEMS.now()} == 1", meanings=found),
        ),
        table(
            "KAI webhook problems",
            "Each fault that the webhook which validates Queues can have.",
            series.KAI_WEBHOOK_PROBLEMS.labels,
            Value("State", series.KAI_WEBHOOK_PROBLEMS.now(), meanings=found),
        ),
        table(
            "KAI config conditions",
            "What KAI's operator reports on its Config. Reconciling is False at rest.",
            series.KAI_CONDITIONS.labels,
            Value("Status", series.KAI_CONDITIONS.now(), meanings=truth),
            ascending=True,
        ),
    ]


def _sources() -> list[Panel]:
    return [
        timeline(
            "Sources",
            "Whether the cache of each resource was current. One that is not installed has no row.",
            SOURCE_FRESHNESS,
            "{{cluster}} {{resource}}",
            FRESHNESS_WORDS,
        ),
        table(
            "Last contact",
            "The time since any replica last had proof that its cache was current.",
            "resource",
            Value("Ago", series.SOURCE_CONTACT.age(), "s"),
        ),
    ]


def _traffic() -> list[Panel]:
    return [
        graph(
            "Watch events",
            "Changes taken in per minute, by the busiest replica.",
            f"sum by (resource) ({series.SOURCE_EVENTS.per_minute()})",
            "{{resource}}",
            PER_MINUTE,
        ),
        graph(
            "Failed requests",
            "Failed lists and watches per minute, by the replica that has the most. The log has the details.",
            f"sum by (reason) ({series.SOURCE_ERRORS.per_minute()})",
            "{{reason}}",
            PER_MINUTE,
        ),
        graph(
            "Memory",
            "The resident memory of the largest replica.",
            f"max by (cluster) (process_resident_memory_bytes{{{CLUSTER}}} and on {REPLICA} "
            f"{selector(BUILD_INFO)})",
            "{{cluster}} resident",
            "bytes",
        ),
    ]


def _losses() -> list[Panel]:
    return [
        table(
            "Series left out",
            "Groups folded by `--max-groups`, names left out by `--max-named-workloads`, and resource names "
            "past their bound. Counts of Workloads stay exact.",
            series.SERIES_DROPPED.labels,
            Value("Left out", series.SERIES_DROPPED.now()),
        ),
        table(
            "Unreadable objects",
            "Objects that did not have the shape of their kind, since the exporter started.",
            "resource",
            Value("Skipped", series.SOURCE_SKIPPED.now()),
        ),
    ]
