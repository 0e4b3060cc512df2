"""KAI's trouble in words for people."""

from collections import defaultdict
from collections.abc import Iterator

from kueue_exporter.base.codes import Attention, Code
from kueue_exporter.base.text import MAX_NAME_LENGTH, counted, printable, shorten, some_of
from kueue_exporter.base.times import format_time, parse_time
from kueue_exporter.scheduler import Finding
from kueue_exporter.schedulers.kai.config import CONTROLLER_NAME, RECONCILED_NAME, Config
from kueue_exporter.schedulers.kai.controller import Controller
from kueue_exporter.schedulers.kai.pod_groups import Tally
from kueue_exporter.schedulers.kai.queues import Break, QueueProblem
from kueue_exporter.schedulers.kai.webhooks import LABEL, WebhookProblem, Webhooks

# As long before as KaiWebhookCertificateExpiring warns.
_EXPIRY_NOTICE = 14 * 86400
_MAX_MESSAGE_LENGTH = 400
_OPERATOR_LOG = "Read the log of KAI's operator."
_OPERATOR_MENDS = "KAI's operator should put this right: check that it is running, and read its log."

_STUCK = {
    Code.CLUSTER_QUEUE_MISSING: (
        "the Queue, or one above it, does not exist",
        "Create the Queue, or correct the queue label on the pods.",
    ),
    Code.EXCEEDS_QUOTA: (
        "the request alone is more than the Queue allows",
        "Ask for less, or raise the limit. Work that is not preemptible must also fit within the quota.",
    ),
    Code.NO_MATCHING_FLAVOR: (
        "no node suits the pods' selectors, affinity or tolerations",
        "Compare the pods' constraints with the nodes' labels and taints.",
    ),
    Code.TOPOLOGY_PLACEMENT_FAILED: (
        "no topology domain can take the pods",
        "Check that the topology exists, and that one domain of the required level is large enough.",
    ),
    Code.UNRECOGNIZED: (
        "KAI gives a reason that the exporter does not know",
        "Read the PodGroup's status.schedulingConditions.",
    ),
}
_WEBHOOK_FAULTS = {
    WebhookProblem.MISSING: "It is absent, has no webhook or lacks the label {label}.",
    WebhookProblem.CA_BUNDLE_MISSING: "It has no CA bundle, so Queues cannot be created or changed.",
    WebhookProblem.CA_BUNDLE_INVALID: "Its CA bundle is not a PEM certificate, so Queues cannot be changed.",
    WebhookProblem.CA_BUNDLES_DIFFER: "The CA bundles differ, though one server answers for all of them.",
    WebhookProblem.SERVICE_MISMATCH: "It does not point at Service {to.namespace}/{to.name}:{to.port}.",
}


def _finding(
    subject: str,
    summary: str,
    advice: str,
    since: int | None = None,
    attention: Attention = Attention.ACTION_NEEDED,
) -> Finding:
    return Finding(printable(subject), attention, printable(summary), printable(advice), since)


def describe_stuck(tally: Tally) -> Finding:
    oldest = tally.troubled[0]
    why, advice = _STUCK[oldest.code]
    summary = (
        f"{counted(tally.count, 'PodGroup')} cannot start: {why}. "
        f"The oldest is {oldest.name}, in queue '{oldest.queue}'. KAI says: {oldest.message}"
    )
    return _finding(f"PodGroups in {oldest.namespace}", summary, advice, tally.oldest_since, oldest.attention)


def describe_breaks(breaks: dict[str, Break]) -> Iterator[Finding]:
    cut_off = defaultdict(list)
    for queue, cause in breaks.items():
        cut_off[cause].append(queue)
    for (problem, at), queues in sorted(cut_off.items()):
        if problem is QueueProblem.PARENT_MISSING:
            summary = (
                f"It does not exist, so KAI schedules nothing in the Queues below it: {some_of(queues)}."
            )
            advice = "Create it, or correct spec.parentQueue in the Queues that name it."
        else:
            summary = f"It is its own ancestor, which leaves these Queues without a root: {some_of(queues)}."
            advice = "Change spec.parentQueue in one Queue of the cycle."
        yield _finding(f"Queue {shorten(at, MAX_NAME_LENGTH)}", summary, advice)


def describe_config(config: Config) -> Iterator[Finding]:
    subject = f"Config {config.name}"
    if config.name != RECONCILED_NAME:
        summary = f"KAI ignores it: only the Config named {RECONCILED_NAME} takes effect."
        yield _finding(subject, summary, f"Move its settings into {RECONCILED_NAME}, and delete it.")
        return
    # Reconciling is False at rest.
    failing = [c for c in config.conditions.values() if c.status != "True" and c.type != "Reconciling"]
    if failing:
        states = (
            f"{c.type} is {c.status} ({shorten(c.message or c.reason, _MAX_MESSAGE_LENGTH)})."
            for c in failing
        )
        since = min(filter(None, (parse_time(c.last_transition_time) for c in failing)), default=None)
        yield _finding(subject, " ".join(states), _OPERATOR_LOG, since)


def describe_controller(controller: Controller) -> Iterator[Finding]:
    availability = controller.availability()
    if availability and availability.fault:
        yield _finding(
            f"Deployment {shorten(controller.namespace, MAX_NAME_LENGTH)}/{CONTROLLER_NAME}",
            f"It {availability.fault}. Without it, Queue status goes stale and Queue edits can fail.",
            "Look at its pods and their events. If it is absent, read the log of KAI's operator.",
            availability.since,
        )


def describe_webhooks(webhooks: Webhooks, now: float) -> Iterator[Finding]:
    kind, service = webhooks.store.resource.kind, webhooks.validation.service
    for problem, names in webhooks.problems().items():
        if names:
            summary = _WEBHOOK_FAULTS[problem].format(label=LABEL, to=service)
            yield _finding(f"{kind} {some_of(names)}", summary, _OPERATOR_MENDS)
    for name, expiry in webhooks.expiries().items():
        if expiry - now < _EXPIRY_NOTICE:
            yield _finding(
                f"{kind} {name}",
                f"Its CA {'expires' if expiry > now else 'expired'} at {format_time(max(expiry, 0))}. "
                "From then on, Queues cannot be created or changed.",
                f"KAI makes a new certificate only when there is none: delete the Secret "
                f"{service.namespace}/queue-webhook-tls-secret, then restart {CONTROLLER_NAME}.",
            )
