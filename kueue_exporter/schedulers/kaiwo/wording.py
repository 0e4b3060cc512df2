"""A config's trouble in words for people."""

from collections.abc import Iterator

from kueue_exporter.base.codes import Attention
from kueue_exporter.base.text import MAX_NAME_LENGTH, printable, shorten, some_of
from kueue_exporter.scheduler import Finding
from kueue_exporter.schedulers.kaiwo.config import Kind, Status
from kueue_exporter.schedulers.kaiwo.drift import Inspection
from kueue_exporter.schedulers.kaiwo.problems import RECONCILED_NAME, Problem

# What is wrong, which the culprits follow, and what to do about it.
_WORDS = {
    Problem.EMPTY_TOPOLOGY_NAME: (
        "A topology has no name",
        "Remove the nameless topology and set defaultTopologyName in the KaiwoConfig, or upgrade Kaiwo.",
    ),
    Problem.INVALID_NAME: (
        "An entry's name is not a valid object name",
        "Use only lower-case letters, digits, '-' and '.' in the name.",
    ),
    Problem.NAMESPACE_MISSING: (
        "A listed namespace does not exist",
        "Create the namespace, or take it out of the ClusterQueue's namespaces.",
    ),
    Problem.NAMESPACE_TERMINATING: (
        "A listed namespace is being deleted",
        "Take the namespace that is being deleted out of the ClusterQueue's namespaces.",
    ),
    Problem.BORROWING_LIMIT_WITHOUT_COHORT: (
        "A ClusterQueue has a borrowingLimit and no cohort",
        "Give the ClusterQueue a cohort, or remove its borrowingLimit.",
    ),
    Problem.LENDING_LIMIT_WITHOUT_COHORT: (
        "A ClusterQueue has a lendingLimit and no cohort",
        "Give the ClusterQueue a cohort, or remove its lendingLimit.",
    ),
    Problem.COVERED_RESOURCE_WITHOUT_QUOTA: (
        "A ClusterQueue covers a resource for which one of its flavors has no quota",
        "Give every flavor a quota for each name in coveredResources.",
    ),
    Problem.TOPOLOGY_LEVELS_CHANGED: (
        "A topology's levels differ from those of the Topology that exists",
        "Kueue does not let levels change: put them back, or list the new levels under a new name.",
    ),
    Problem.TOPOLOGY_FLAVOR_WITHOUT_LABELS: (
        "A flavor has a topology and no nodeLabels",
        "Give the flavor at least one node label.",
    ),
    Problem.FLAVOR_UNDEFINED: (
        "A ClusterQueue uses a flavor that resourceFlavors does not list",
        "List the flavor or stop using it: until then Kueue keeps the ClusterQueue inactive.",
    ),
}
# Kaiwo stays READY with these, so they never explain a FAILED.
_UNNOTICED_BY_KAIWO = {Problem.FLAVOR_UNDEFINED}
_READ_THE_LOG = "Read the log of Kaiwo's operator, which is the only place where it gives its reason."
_RECONCILE = (
    "Check that Kaiwo's operator is running, then make it reconcile: "
    f'kubectl annotate --overwrite kaiwoqueueconfig {RECONCILED_NAME} reconcile-at="$(date +%s)"'
)


def describe(inspection: Inspection) -> Iterator[Finding]:
    config = inspection.config
    subject = f"KaiwoQueueConfig {config.name}"
    if config.name != RECONCILED_NAME:
        summary = f"Kaiwo ignores it: only the config named {RECONCILED_NAME} takes effect."
        advice = f"Move its entries into {RECONCILED_NAME}, and delete it."
        yield Finding(subject, Attention.ACTION_NEEDED, summary, advice)
        return

    found = {
        problem: (f"{what}: {_listing(culprits)}.", advice)
        for problem, (what, advice) in _WORDS.items()
        if (culprits := inspection.problems.get(problem))
    }
    if config.status is Status.FAILED:
        causes = [found.pop(problem) for problem in list(found) if problem not in _UNNOTICED_BY_KAIWO]
        causes = causes or [("Nothing that the exporter can see explains it.", _READ_THE_LOG)]
        summary, advice = (" ".join(sentences) for sentences in zip(*causes, strict=True))
        yield Finding(subject, Attention.ACTION_NEEDED, f"It is FAILED. {summary}", advice, config.since)
    elif config.status is Status.UNKNOWN:
        summary = "Kaiwo has not said whether it is READY or FAILED."
        advice = "If this lasts more than a minute, check that Kaiwo's operator is running."
        yield Finding(subject, Attention.UNKNOWN, summary, advice, config.since)
    for summary, advice in found.values():
        yield Finding(subject, Attention.ACTION_NEEDED, summary, advice)
    if any(inspection.missing.values()):
        yield _drift(subject, inspection)


def _drift(subject: str, inspection: Inspection) -> Finding:
    absent = "; ".join(
        f"{kind} {_listing(frozenset('/'.join(filter(None, key)) for key in keys))}"
        for kind, keys in inspection.missing.items()
        if keys
    )
    if inspection.config.status is not Status.READY:
        advice = "Kaiwo makes them once it can apply the config."
        return Finding(subject, Attention.WAITING, f"The cluster lacks {absent}.", advice)
    advice = _RECONCILE
    if inspection.missing.get(Kind.TOPOLOGY):
        advice = f"Kaiwo makes Topologies only where Kueue serves them as v1alpha1. {advice}"
    return Finding(
        subject, Attention.ACTION_NEEDED, f"It says READY, yet the cluster lacks {absent}.", advice
    )


def _listing(names: frozenset[str]) -> str:
    return printable(some_of(shorten(name, MAX_NAME_LENGTH) or '""' for name in names))
