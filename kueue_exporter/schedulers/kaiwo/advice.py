"""A config's trouble in words for people."""

from collections.abc import Iterator
from dataclasses import replace

from kueue_exporter.base.text import MAX_NAME_LENGTH, printable, shell_command, shorten, some_of
from kueue_exporter.kube.informer.objects import SourceHealth
from kueue_exporter.model.codes import Attention, Trouble
from kueue_exporter.model.findings import Explanation, Finding, Series, Subject
from kueue_exporter.schedulers.kaiwo.config import Kind, Status
from kueue_exporter.schedulers.kaiwo.drift import Inspection
from kueue_exporter.schedulers.kaiwo.problems import RECONCILED_NAME, Problem
from kueue_exporter.schedulers.kaiwo.sources import KaiwoObjects
from kueue_exporter.schedulers.kaiwo.status_changes import FLAPPING_SECONDS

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
_ANNOTATE = f'kubectl annotate --overwrite kaiwoqueueconfig {RECONCILED_NAME} reconcile-at="$(date +%s)"'
# A healthy Kaiwo is FAILED for a moment now and then, which must not restart the clock of a drift.
_BLIP_SECONDS = 30
_RECONCILE = f"Check that Kaiwo's operator is running, then make it reconcile: {_ANNOTATE}"


def describe(inspection: Inspection, objects: KaiwoObjects, now: float) -> Iterator[Finding]:
    name, status = inspection.config.name, inspection.config.status
    subject = Subject("KaiwoQueueConfig", None, name)
    show = shell_command("kubectl get kaiwoqueueconfig {name} -o yaml", name=name)

    def finding(trouble: Trouble, summary: str, advice: str) -> Finding:
        series = () if trouble is Trouble.KAIWO_MISCONFIGURED else (Series(trouble, name=name),)
        return Finding(
            trouble, subject, Explanation(summary, advice, show), series=series, sources=(objects.configs,)
        )

    if objects.status_changes.is_flapping(name, now):
        summary = f"It has become FAILED again and again in the last {FLAPPING_SECONDS // 60} minutes."
        advice = "Look for something else that edits or deletes the queues that Kaiwo manages."
        yield finding(Trouble.KAIWO_FLAPPING, summary, advice)
    if name != RECONCILED_NAME:
        summary = f"Kaiwo ignores it: only the config named {RECONCILED_NAME} takes effect."
        trouble = Trouble.KAIWO_FAILED if status is Status.FAILED else Trouble.KAIWO_MISCONFIGURED
        ignored = finding(trouble, summary, f"Move its entries into {RECONCILED_NAME}, and delete it.")
        yield replace(ignored, since=inspection.config.since if ignored.series else None)
        return

    found = {
        problem: (f"{what}: {_listing(culprits)}.", advice)
        for problem, (what, advice) in _WORDS.items()
        if (culprits := inspection.problems.get(problem))
    }
    if status is Status.FAILED:
        causes = [found.pop(problem) for problem in list(found) if problem not in _UNNOTICED_BY_KAIWO]
        causes = causes or [("Nothing that the exporter can see explains it.", _READ_THE_LOG)]
        summary, advice = (" ".join(sentences) for sentences in zip(*causes, strict=True))
        yield replace(
            finding(Trouble.KAIWO_FAILED, f"It is FAILED. {summary}", advice), since=inspection.config.since
        )
    elif status is Status.UNKNOWN:
        summary = "Kaiwo has not said whether it is READY or FAILED."
        advice = "If this lasts more than a minute, check that Kaiwo's operator is running."
        unknown = finding(Trouble.KAIWO_MISCONFIGURED, summary, advice)
        yield replace(unknown, since=inspection.config.since, attention=Attention.UNKNOWN)
    for summary, advice in found.values():
        yield finding(Trouble.KAIWO_MISCONFIGURED, summary, advice)
    if inspection.skips_topologies and (skipped := inspection.missing.get(Kind.TOPOLOGY)):
        names = _listing(frozenset(name for _, name in skipped))
        yield finding(
            Trouble.KAIWO_MISCONFIGURED,
            f"Kaiwo cannot make Topology {names}: it writes v1alpha1, "
            "which Kueue has not served since v0.14. Its flavors get no topology.",
            "Take the topologies out of the config, or run a release of Kueue that this Kaiwo supports.",
        )
    if inspection.drift:
        blip = status is Status.FAILED and now - objects.status_changes.since[name] < _BLIP_SECONDS
        # One kind that can be seen now is enough to show that objects are missing.
        kinds = [objects.of_kind[kind] for kind in inspection.drift]
        sources = objects.configs, *([each for each in kinds if each.up] or kinds)
        yield _drift(subject, inspection, sources, status is Status.READY or blip)


def _drift(
    subject: Subject, inspection: Inspection, sources: tuple[SourceHealth, ...], timed: bool
) -> Finding:
    series = (Series(Trouble.KAIWO_DRIFT, name=subject.name),) if timed else ()
    absent = "; ".join(
        f"{kind} {_listing(frozenset('/'.join(filter(None, key)) for key in keys))}"
        for kind, keys in inspection.drift.items()
    )
    if inspection.config.status is not Status.READY:
        explanation = Explanation(
            f"The cluster lacks {absent}.", "Kaiwo makes them once it can apply the config."
        )
        return Finding(
            Trouble.KAIWO_MISCONFIGURED,
            subject,
            explanation,
            attention=Attention.WAITING,
            series=series,
            sources=sources,
        )
    explanation = Explanation(f"It says READY, yet the cluster lacks {absent}.", _RECONCILE, (_ANNOTATE,))
    return Finding(Trouble.KAIWO_DRIFT, subject, explanation, series=series, sources=sources)


def _listing(names: frozenset[str]) -> str:
    return printable(some_of(shorten(name, MAX_NAME_LENGTH) or '""' for name in names))
