"""Which conditions, states and Events are abnormal, by convention alone, since anyone may invent one."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

from kueue_exporter.base.text import shell_command
from kueue_exporter.model.findings import Subject
from kueue_exporter.model.observations import NEVER, PATIENCE_SECONDS, Depth, Observation
from kueue_exporter.nodes.cluster import Cluster
from kueue_exporter.nodes.events import Event
from kueue_exporter.nodes.pods import Pod, Stage
from kueue_exporter.nodes.related import Related

# How long a controller gets to act on what another has written.
GRACE_SECONDS = 120
# A controller that still fails writes its Event again within this time.
SECONDS_BETWEEN_RETRIES = 1200
_FAILURE = re.compile(
    r"fail|(?<![a-z])err(or)?(?![a-z])|error|degraded|pressure|unavailable|unhealthy|invalid|stalled|stuck|expired|revoked"
    r"|reject|denied|forbidden|refused|unschedulable|blocked|lost$|exceeded|exhausted|problem|missing|not_?found"
    r"|timeout|timedout|infeasible|insufficient|unsupported|unable|cannot|conflict|backoff|unreachable|abort",
    re.IGNORECASE,
)
_NEGATED = re.compile(r"(No|Without)[A-Z]|Not(?!Found)[A-Z]")
_ILL_WHEN_TRUE = re.compile(r"NotReady|Restarting|DisruptionTarget|ResizePending")
_WELL_WHEN_TRUE = re.compile(
    r"(Ready|Available|Healthy|Provisioned|Bound|Scheduled|Synced|Launched|Registered|Initialized|Accepted"
    r"|Valid|Validated|Reconciled|Established|Created|Deployed|Allocated|Attached|Resolved|Succeeded)$"
)
# Healthy jobs have these too.
_NOISE = re.compile(
    r"DNSConfigForming|MissingClusterDNS|ProbeWarning|PolicyViolation|SettedPodTemplate|Deprecat"
    r"|FailedToUpdateEndpoint|FailedToRetrieveImagePullSecret|the object has been modified|already exists"
)


@lru_cache(maxsize=1024)
def tells_of_failure(word: str) -> bool:
    return bool(_FAILURE.search(word)) and not _NEGATED.match(word)


@lru_cache(maxsize=1024)
def has_failed(condition: str, status: str, reason: str) -> bool | None:
    """False where it is only not yet as it should be. None where it is well, or cannot be read."""
    if tells_of_failure(condition) or _ILL_WHEN_TRUE.search(condition):
        return True if status == "True" else None
    if status == "True":
        return None
    if tells_of_failure(reason):
        return True
    return False if status == "False" and _WELL_WHEN_TRUE.search(condition) else None


def is_noise(event: Event) -> bool:
    return _is_noise(event.reason, event.message)


@lru_cache(maxsize=1024)
def _is_noise(reason: str, message: str) -> bool:
    return bool(_NOISE.search(reason) or ("Sand" not in reason and _NOISE.search(message)))


def waits_for_a_sibling(refusal: Event, pods: Iterable[Pod]) -> bool:
    """A webhook that let one Pod of a template through may refuse the others until that one has a node."""
    unplaced = (pod.owner_name for pod in pods if pod.stage is Stage.UNSCHEDULABLE)
    return "denied the request" in refusal.message and refusal.name in unplaced


def unread(cluster: Cluster, subject: Subject) -> Iterator[Observation]:
    if why := cluster.why_unread(subject.namespace or "", subject.kind):
        yield Observation(subject, "Unread", f"was not looked at: {why}", 0, Depth.ASIDE, ours=True)


def is_abnormal(event: Event) -> bool:
    return event.warning or tells_of_failure(event.reason)


def recurs(event: Event, now: float) -> bool:
    return event.count > 1 and now - event.last_seen < SECONDS_BETWEEN_RETRIES


def of_event(subject: Subject, event: Event, depth: Depth, lasts: bool) -> Observation:
    """With `lasts`, something else shows that it still holds."""
    due = event.first_seen + PATIENCE_SECONDS
    if not (lasts or event.last_seen >= due) or depth is Depth.ASIDE:
        due = NEVER
    return Observation(subject, event.reason, event.message, event.first_seen, depth, due, event.count)


def of_status(related: Related, depth: Depth, since: int = 0) -> Iterator[Observation]:
    """`since` stands in for the time that a state does not have."""
    subject, since = subject_of(related), max(since, related.created)
    for each in related.conditions:
        if (failed := has_failed(each.type, each.status, each.reason)) is not None:
            began = each.since or since
            state = each.type if each.status == "True" else f"{each.type}={each.status}"
            reason, message = (each.reason, each.message) if is_a_word(each.reason) else ("", each.reason)
            yield Observation(
                subject,
                reason or state,
                message or each.message or state,
                began,
                depth if failed or depth < Depth.POD else max(depth, Depth.EFFECT),
                began + PATIENCE_SECONDS if failed else NEVER,
            )
    state = next(filter(tells_of_failure, (related.state, related.phase, related.reason)), "")
    if state or tells_of_failure(related.message):
        reason = related.reason if is_a_word(related.reason) else state
        reason = reason if is_a_word(reason) else related.state or related.phase or "Status"
        message = related.message or related.reason or state
        yield Observation(subject, reason, message, since, depth, since + PATIENCE_SECONDS)
    elif related.message and not related.ended:
        reason = related.state or related.phase or "Status"
        yield Observation(subject, reason, related.message, since, max(depth, Depth.EFFECT))


def is_a_word(reason: str) -> bool:
    return bool(reason) and " " not in reason


def subject_of(related: Related) -> Subject:
    return Subject(related.kind, related.namespace or None, related.name)


def kubectl(subject: Subject, command: str = "describe {kind} {name}", **names: str) -> tuple[str, ...]:
    within = "kubectl -n {namespace} " if subject.namespace else "kubectl "
    names |= {"namespace": subject.namespace or "", "kind": subject.kind.lower(), "name": subject.name}
    return shell_command(within + command, **names)
