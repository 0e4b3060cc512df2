"""KAI's PodGroups and findings, in words for people."""

from collections import defaultdict
from collections.abc import Iterator

from kueue_exporter.base.text import MAX_NAME_LENGTH, shell_command, shorten, some_of
from kueue_exporter.base.times import format_time, parse_time
from kueue_exporter.kube.informer.objects import SourceHealth
from kueue_exporter.model.codes import Attention, Code, Detail, Trouble
from kueue_exporter.model.findings import Explanation, Finding, Series, Subject
from kueue_exporter.model.job import Job
from kueue_exporter.model.mentions import queue_name, quoted
from kueue_exporter.model.troubles import TROUBLES
from kueue_exporter.model.verdicts import OVERDUE, Verdict
from kueue_exporter.schedulers.kai.ceilings import Ceiling, also_too_low, ceiling_of
from kueue_exporter.schedulers.kai.config import CONTROLLER_NAME, RECONCILED_NAME, Config
from kueue_exporter.schedulers.kai.deployments import KaiDeployment
from kueue_exporter.schedulers.kai.queues import Break, QueueProblem, QueueTree
from kueue_exporter.schedulers.kai.shards import Outage
from kueue_exporter.schedulers.kai.webhooks import LABEL, WebhookProblem, Webhooks

_MAX_MESSAGE_LENGTH = 400
_OPERATOR_FIXES = "KAI's operator should fix this: check that it is running, and read its log."
_NOTHING = "Nothing to do."
SOONER = "A smaller request may start sooner. A higher priority counts only against jobs of its own Queue."
_RESTART = "If a PodGroup was in these Queues, the scheduler hangs: delete its Pod afterwards."
# KAI does not try the selector on a node that lacks a resource, so its message cannot tell the two apart.
_SELECTOR_TOO = "If the nodes that it is meant for have room, compare their labels and taints with its Pods."
_WAITS_BY_REASON = {
    "OverLimit": (
        "Waits because Queue {queue}, or one above it, is at its limit.",
        "It starts when other jobs there end, or the limit is raised.",
    ),
    "NonPreemptibleOverQuota": (
        "Waits because it is not preemptible, and the quota of Queue {queue}, or one above it, is in use.",
        "It starts when other jobs there end, or the quota is raised. A preemptible job may go over quota.",
    ),
}
_TOO_LARGE_BY_REASON = {
    "OverLimit": "Ask for less, or have an administrator raise the limit.",
    "NonPreemptibleOverQuota": "Ask for less, submit it as preemptible, or have the quota raised.",
}
_PHRASES = {
    Code.ADMITTED: ("Runs in Queue {queue}.", _NOTHING),
    Code.FINISHED: ("Has no Pods left to run.", _NOTHING),
    Code.NO_DECISION: (
        "KAI has not given a decision on it yet.",
        "If this lasts, check that all of its Pods exist, and ask an administrator if KAI's scheduler runs.",
    ),
    Code.INSUFFICIENT_QUOTA: (
        "Waits for room on the nodes, or for quota in Queue {queue}.",
        f"It starts when other jobs end. {SOONER}",
    ),
    Code.PREEMPTED: ("Was evicted, and waits to start again.", "KAI schedules it again when there is room."),
    Code.CLUSTER_QUEUE_MISSING: (
        "Its Queue {queue}, or one above it, does not exist.",
        "Submit it again with the right queue label, or have the Queue created. Relabelling does nothing.",
    ),
    Code.EXCEEDS_QUOTA: (
        "Its request alone is more than Queue {queue}, or one above it, allows.",
        "Ask for less, or have the limit raised. Work that is not preemptible must also fit the quota.",
    ),
    Code.NO_MATCHING_FLAVOR: (
        "No node suits its pods' selectors, affinity or tolerations.",
        "Compare the pods' constraints with the nodes' labels and taints.",
    ),
    Code.TOPOLOGY_PLACEMENT_FAILED: (
        "No topology domain can take its pods.",
        "Check that the Topology exists, and that one domain of the required level is large enough.",
    ),
    Code.UNRECOGNIZED: (
        "KAI gives a reason that the exporter does not know.",
        "Read the PodGroup's status.schedulingConditions.",
    ),
}
DETAILS = {
    Detail.QUEUE_NOT_LEAF: (
        "Its Queue {queue} has Queues below it, and KAI schedules only in those that have none.",
        "Submit it again to a Queue that has none below it. Below {queue}: {children}.",
    ),
    Detail.QUEUE_WITHOUT_PARENT: (
        "Its Queue {queue} has no parent, and with full-hierarchy-fairness=false KAI ignores such Queues.",
        "Have the Queue's spec.parentQueue set, or submit it again to a Queue that has one.",
    ),
    Detail.CONTROLLER_DOWN: (
        "KAI's scheduler is down, so it cannot start.",
        "It keeps its place, and is tried again once the scheduler is back.",
    ),
}
_WEBHOOK_FAULTS = {
    WebhookProblem.MISSING: "It is absent, has no webhook or lacks the label {label}.",
    WebhookProblem.CA_BUNDLE_MISSING: "It has no CA bundle, so Queues cannot be created or changed.",
    WebhookProblem.CA_BUNDLE_INVALID: "Its CA bundle is not a PEM certificate, so Queues cannot be changed.",
    WebhookProblem.CA_BUNDLES_DIFFER: "The CA bundles differ, though one server answers for all of them.",
    WebhookProblem.SERVICE_MISMATCH: "It does not point at Service {to.namespace}/{to.name}:{to.port}.",
}


def explain(job: Job, verdict: Verdict, tree: QueueTree, quoting: bool) -> Explanation:
    evidence, (summary, advice) = job.diagnosis.evidence, _PHRASES[verdict.code]
    if verdict.code is Code.INSUFFICIENT_QUOTA and evidence.reason in _WAITS_BY_REASON:
        summary, advice = _WAITS_BY_REASON[evidence.reason]
    elif verdict.code is Code.EXCEEDS_QUOTA and evidence.reason in _TOO_LARGE_BY_REASON:
        advice = _TOO_LARGE_BY_REASON[evidence.reason]
    elif verdict.code is Code.INSUFFICIENT_QUOTA and not verdict.detail:
        advice += f" {_SELECTOR_TOO}"
    elif verdict.code is Code.TOPOLOGY_PLACEMENT_FAILED and verdict.attention is Attention.WAITING:
        summary = "Waits for room on the nodes of its topology."
        advice = f"If one domain is large enough, it starts when other jobs leave it. {SOONER}"
    summary = summary.format(queue=verdict.cluster_queue or '""')
    if verdict.code in (Code.INSUFFICIENT_QUOTA, Code.EXCEEDS_QUOTA) and (ceiling := ceiling_of(job, tree)):
        summary, advice = _stopped_by(job, verdict, ceiling, tree)
    summary += f" {OVERDUE}" * verdict.overdue
    if quoting and (said := evidence.message or evidence.reason):
        summary += f" KAI says: {quoted(' '.join(said.split()))}"
    return Explanation(summary, advice, () if verdict.attention is Attention.NONE else _describe(job))


def _stopped_by(job: Job, verdict: Verdict, ceiling: Ceiling, tree: QueueTree) -> tuple[str, str]:
    is_own = ceiling.queue == verdict.cluster_queue
    queue = f"Queue {ceiling.queue if is_own else queue_name(ceiling.queue)}"
    where = queue if is_own else f"{queue}, which is above its Queue {verdict.cluster_queue},"
    what, reason = ("quota", "NonPreemptibleOverQuota") if ceiling.is_quota else ("limit", "OverLimit")
    if verdict.code is Code.EXCEEDS_QUOTA:
        whom = " a job that is not preemptible" * ceiling.is_quota
        summary, advice = (
            f"Its request alone is more than {where} allows{whom}.",
            _TOO_LARGE_BY_REASON[reason],
        )
    else:
        summary = f"Waits because {where} is at its limit."
        if ceiling.is_quota:
            summary = f"Waits because it is not preemptible, and the quota of {where} is in use."
        advice = _WAITS_BY_REASON[reason][1]
    if others := also_too_low(job, ceiling, tree):
        advice += f" The {what} is too low further up as well, in {some_of(map(queue_name, others))}."
    return summary, advice


def explain_detail(job: Job, verdict: Verdict, children: list[str]) -> Explanation:
    assert verdict.detail
    summary, advice = (
        t.format(queue=verdict.cluster_queue, children=some_of(map(queue_name, children)))
        for t in DETAILS[verdict.detail]
    )
    return Explanation(summary, advice, _describe(job))


def explain_unserved(job: Job, pool: str) -> Explanation:
    where = f"is in the node pool {shorten(pool, MAX_NAME_LENGTH)}" if pool else "is in no node pool"
    return Explanation(
        f"Its Queue {job.cluster_queue} {where}, which no SchedulingShard serves, so no scheduler sees it.",
        "Submit it to a node pool that has a shard, or have an administrator create a SchedulingShard "
        "with that partitionLabelValue.",
        (*_describe(job), "kubectl get schedulingshards -o yaml"),
    )


def explain_undecided(job: Job, pool: str) -> Explanation:
    return Explanation(
        f"No scheduler of the node pool {shorten(pool, MAX_NAME_LENGTH)} has decided on it. {OVERDUE}",
        "Have an administrator check that a SchedulingShard has that partitionLabelValue, and that it runs.",
        (*_describe(job), "kubectl get schedulingshards -o yaml"),
    )


def _describe(job: Job) -> tuple[str, ...]:
    describe = "kubectl -n {namespace} describe podgroups.scheduling.run.ai {name}"
    return shell_command(describe, namespace=job.namespace, name=job.name)


def describe_outage(outage: Outage, configs: SourceHealth) -> Finding:
    shard, deployment = outage.shard, outage.deployment
    namespace, name = (shorten(text, MAX_NAME_LENGTH) for text in (deployment.namespace, deployment.name))
    where = f" in the node pool {shorten(shard.pool, MAX_NAME_LENGTH)}" if shard.pool else ""
    explanation = Explanation(
        f"It {outage.availability.fault}. It is KAI's scheduler, so no PodGroup starts{where}.",
        f"Look at its pods and their events. If it is absent, check that the SchedulingShard {shard.name} "
        "exists, and read the log of KAI's operator.",
        shell_command("kubectl -n {namespace} describe pods -l app={name}", namespace=namespace, name=name),
    )
    return Finding(
        Trouble.KAI_SCHEDULER_DOWN,
        Subject("Deployment", namespace, name),
        explanation,
        outage.availability.since,
        series=(Series(Trouble.KAI_SCHEDULER_DOWN, name=shard.name),),
        sources=(configs, *outage.sources),
    )


def describe_hang(cause: Break, shard: str, sources: tuple[SourceHealth, ...]) -> Finding:
    explanation = Explanation(
        "It is its own ancestor, and a PodGroup is in or below it. KAI's scheduler follows those parents "
        "for ever, and starts no PodGroup in any Queue, though its Pod stays Ready.",
        "Change spec.parentQueue in one Queue of the cycle, and then delete the scheduler's Pod.",
        shell_command("kubectl get queues.scheduling.run.ai"),
    )
    subject = Subject("Queue", None, shorten(cause.at, MAX_NAME_LENGTH))
    series = (Series(Trouble.KAI_SCHEDULER_DOWN, name=shard),)
    return Finding(Trouble.KAI_SCHEDULER_DOWN, subject, explanation, series=series, sources=sources)


def describe_breaks(tree: QueueTree) -> Iterator[Finding]:
    cut_off = defaultdict(list)
    for queue, cause in tree.breaks.items():
        cut_off[cause].append(queue)
    return (describe_break(cause, queues, tree.queues) for cause, queues in sorted(cut_off.items()))


def describe_break(cause: Break, queues: list[str], source: SourceHealth) -> Finding:
    below = some_of(map(queue_name, queues))
    if cause.problem is QueueProblem.PARENT_MISSING:
        summary = f"It does not exist, so KAI schedules nothing in the Queues below it: {below}."
        advice = "Create it, or correct spec.parentQueue in the Queues that name it."
    else:
        summary = f"It is its own ancestor, which leaves these Queues without a root: {below}."
        advice = f"Change spec.parentQueue in one Queue of the cycle. {_RESTART}"
    return Finding(
        Trouble.KAI_QUEUE_ORPHANED,
        Subject("Queue", None, shorten(cause.at, MAX_NAME_LENGTH)),
        Explanation(summary, advice, shell_command("kubectl get queues.scheduling.run.ai")),
        series=tuple(Series(Trouble.KAI_QUEUE_ORPHANED, queue=queue) for queue in queues),
        sources=(source,),
    )


def describe_config(config: Config) -> Iterator[Finding]:
    subject = Subject("Config", None, config.name)
    commands = shell_command("kubectl describe configs.kai.scheduler {name}", name=config.name)
    # Reconciling is False at rest.
    failing = [c for c in config.conditions.values() if c.status != "True" and c.type != "Reconciling"]
    if config.name != RECONCILED_NAME:
        summary = f"KAI ignores it: only the Config named {RECONCILED_NAME} takes effect."
        advice = f"Move its settings into {RECONCILED_NAME}, and delete it."
        yield Finding(Trouble.KAI_MISCONFIGURED, subject, Explanation(summary, advice, commands))
    elif failing:
        states = (
            f"{c.type} is {c.status} ({quoted(shorten(c.message or c.reason, _MAX_MESSAGE_LENGTH))})."
            for c in failing
        )
        since = min(filter(None, (parse_time(c.last_transition_time) for c in failing)), default=None)
        explanation = Explanation(" ".join(states), "Read the log of KAI's operator.", commands)
        yield Finding(Trouble.KAI_MISCONFIGURED, subject, explanation, since)


def describe_controller(controller: KaiDeployment, configs: SourceHealth) -> Iterator[Finding]:
    availability, namespace = controller.availability(), shorten(controller.namespace, MAX_NAME_LENGTH)
    if availability and availability.fault:
        explanation = Explanation(
            f"It {availability.fault}. Without it, Queue status goes stale and Queue edits can fail.",
            "Look at its pods and their events. If it is absent, read the log of KAI's operator.",
            shell_command(
                f"kubectl -n {{namespace}} describe deployment {CONTROLLER_NAME}", namespace=namespace
            ),
        )
        yield Finding(
            Trouble.KAI_QUEUE_CONTROLLER_DOWN,
            Subject("Deployment", namespace, CONTROLLER_NAME),
            explanation,
            availability.since,
            series=(Series(Trouble.KAI_QUEUE_CONTROLLER_DOWN),),
            sources=(configs, *controller.sources),
        )


def describe_webhooks(webhooks: Webhooks, configs: SourceHealth, now: float) -> Iterator[Finding]:
    kind, service = webhooks.configurations.resource.kind, webhooks.validation.service
    commands = shell_command(f"kubectl get validatingwebhookconfigurations -l {LABEL} -o yaml")
    for problem, names in webhooks.problems().items():
        if names:
            yield Finding(
                Trouble.KAI_WEBHOOK_BROKEN,
                Subject(kind, None, some_of(names)),
                Explanation(
                    _WEBHOOK_FAULTS[problem].format(label=LABEL, to=service), _OPERATOR_FIXES, commands
                ),
                series=(Series(Trouble.KAI_WEBHOOK_BROKEN),),
                sources=(configs, webhooks.configurations),
            )
    for name, expiry in webhooks.expiries().items():
        if expiry - now < TROUBLES[Trouble.KAI_CERTIFICATE_EXPIRING].duration:
            explanation = Explanation(
                f"Its CA {'expires' if expiry > now else 'expired'} at {format_time(max(expiry, 0))}. "
                "From then on, Queues cannot be created or changed.",
                f"KAI makes a new certificate only when there is none: delete the Secret "
                f"{service.namespace}/queue-webhook-tls-secret, then restart {CONTROLLER_NAME}.",
                commands,
            )
            yield Finding(Trouble.KAI_CERTIFICATE_EXPIRING, Subject(kind, None, name), explanation)
