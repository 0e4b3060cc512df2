"""The stage that finds where too many jobs have failed within the last hour."""

from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from kueue_exporter.base.text import counted, shell_command, some_of
from kueue_exporter.kube.informer.objects import SourceHealth
from kueue_exporter.model.codes import Trouble
from kueue_exporter.model.failure import DELETED, Blame, EndedJob, FailureReason
from kueue_exporter.model.findings import Explanation, Finding, Series, Subject

_HOUR, _STEP = 3600, 30
_OF_A_NAMESPACE, _OF_THE_INFRASTRUCTURE, _LEAST_SHARE = 5, 3, 0.05
_ROUTINE = (FailureReason.DRAINED, FailureReason.NODE_SHUTDOWN, FailureReason.PREEMPTED)


class Ending(NamedTuple):
    """Only a failure has more than a time, which is rounded so that there are few of these."""

    at: int
    namespace: str = ""
    reason: FailureReason | None = None
    blame: Blame | None = None
    node: str = ""


LastHour = Mapping[Ending, int]


def advance_hour(
    before: LastHour, ended: Iterable[EndedJob], is_spot: Callable[[str], bool], now: float
) -> LastHour:
    counts = Counter({ending: count for ending, count in before.items() if ending.at > now - _HOUR})
    for each in ended:
        at, failure = each.at // _STEP * _STEP, each.failure
        # Emptying a queue says nothing of the nodes, and would hide their failures.
        if at <= now - _HOUR or (each.outcome == DELETED and not each.ran_seconds):
            continue
        if failure is None:
            counts[Ending(at)] += 1
            continue
        reason, node = failure.reason, failure.node or ""
        # A spot node often goes with no shutdown that its kubelet could report.
        if reason is FailureReason.NODE_LOST and is_spot(node):
            reason = FailureReason.NODE_SHUTDOWN
        counts[Ending(at, each.job.namespace, reason, failure.blame, node)] += 1
    return counts


def rate_findings(
    hour: LastHour, bad_nodes: Container[str], sources: Sequence[SourceHealth]
) -> Iterator[Finding]:
    own: defaultdict[tuple[str, str], Counter[Ending]] = defaultdict(Counter)
    of_the_infrastructure: Counter[Ending] = Counter()
    for ending, count in hour.items():
        if ending.blame is Blame.INFRASTRUCTURE:
            if ending.reason not in _ROUTINE:
                of_the_infrastructure[ending] = count
        elif ending.reason and _is_its_own(ending, bad_nodes):
            own[ending.namespace, ending.reason][ending] = count
    for (namespace, reason), failed in own.items():
        if failed.total() >= _OF_A_NAMESPACE:
            yield _of_a_namespace(namespace, reason, failed, tuple(sources))
    count, ended = of_the_infrastructure.total(), sum(hour.values())
    several = len({ending.namespace for ending in of_the_infrastructure}) > 1
    if several and count >= _OF_THE_INFRASTRUCTURE and count > _LEAST_SHARE * ended:
        yield _of_the_infrastructure(of_the_infrastructure, ended, bad_nodes, tuple(sources))


def _is_its_own(ending: Ending, bad_nodes: Container[str]) -> bool:
    """One exit code proves nothing, but it is the team that can read the logs of five."""
    exited = ending.reason is FailureReason.EXIT_CODE
    return ending.node not in bad_nodes if exited else ending.blame is Blame.JOB


def _of_a_namespace(
    namespace: str, reason: str, failed: Counter[Ending], sources: tuple[SourceHealth, ...]
) -> Finding:
    explanation = Explanation(
        f"{counted(failed.total(), 'job')} in {namespace} failed within an hour for one reason: {reason}.",
        "Find out why one of them failed, and stop whatever submits more until that is fixed.",
        shell_command(
            "kubectl -n {namespace} get pods --field-selector status.phase=Failed", namespace=namespace
        ),
    )
    trouble, subject = Trouble.WORKLOADS_FAILING, Subject("Failures", namespace, reason)
    series = (Series(trouble, namespace, name=reason),)
    return Finding(trouble, subject, explanation, _first(failed), series=series, sources=sources)


def _of_the_infrastructure(
    failed: Counter[Ending], ended: int, bad_nodes: Container[str], sources: tuple[SourceHealth, ...]
) -> Finding:
    nodes = {ending.node for ending in failed if ending.node}
    reasons = some_of({str(ending.reason) for ending in failed})
    explanation = Explanation(
        f"The infrastructure failed {failed.total():,} of the {ended:,} jobs that ended within an hour "
        f"({reasons})" + (f", on {some_of(nodes)}." if nodes else "."),
        "Cordon those nodes. If they are many, look for what they share: a rack, an image or a driver.",
        ("kubectl get nodes",),
    )
    trouble, subject = Trouble.INFRASTRUCTURE_FAILING_JOBS, Subject("Cluster", None, "infrastructure")
    # Where nodes at fault explain it all, they are the incidents.
    whole = Subject("Node", None, min(nodes)) if all(ending.node in bad_nodes for ending in failed) else None
    return Finding(
        trouble,
        subject,
        explanation,
        _first(failed),
        series=(Series(trouble),),
        sources=sources,
        part_of=whole,
    )


def _first(failed: Iterable[Ending]) -> int:
    return min(ending.at for ending in failed)
