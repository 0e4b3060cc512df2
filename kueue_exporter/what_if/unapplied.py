"""Queue manifests that stand in for a cluster, though no API server or Kueue has seen them."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from kueue_exporter.base.text import MAX_NAME_LENGTH, printable, shorten, some_of
from kueue_exporter.engine.result import Result
from kueue_exporter.kube.informer.memory import JsonObject, key_of, kind_of
from kueue_exporter.kube.informer.objects import Key
from kueue_exporter.kube.strict import Invalid
from kueue_exporter.what_if.changes import evaluate_with
from kueue_exporter.what_if.queue_manifests import valid_queue_object
from kueue_exporter.what_if.queue_schemas import SCHEMAS
from kueue_exporter.what_if.queue_status import with_queue_status

_NAMESPACED = ("LocalQueue", "LimitRange", "ResourceQuota")
_SET_BY_THE_SERVER = ("uid", "resourceVersion", "creationTimestamp")


def in_their_namespaces(
    objects: Sequence[JsonObject], namespaces: Collection[str], notes: list[str]
) -> Iterator[JsonObject]:
    """What needs a namespace and names none is put in each of `namespaces`, or else where the jobs are."""
    homeless = []
    for item in objects:
        if item["kind"] in _NAMESPACED and not key_of(item)[0]:
            homeless.append(item)
        elif item["kind"] not in _NAMESPACED and kind_of(item) in SCHEMAS:
            # Kustomize gives a namespace to cluster-scoped objects too, and the API server drops it.
            yield _in(item, "")
        else:
            yield item
    if not homeless:
        return
    of_jobs = {key_of(item)[0] for item in objects if item["kind"] in ("Workload", "Job")}
    namespaces = namespaces or of_jobs or ["default"]
    named = {(item["kind"], key_of(item)) for item in objects if item["kind"] in _NAMESPACED}
    for item in homeless:
        for namespace in namespaces:
            if not namespace or (item["kind"], (namespace, key_of(item)[1])) not in named:
                yield _in(item, namespace)
    if any(namespaces):
        what = some_of({f"{item['kind']} {key_of(item)[1]}" for item in homeless})
        notes.append(printable(f"No namespace is given for {what}: taken to be in {some_of(namespaces)}."))


def with_missing_status(result: Result, objects: Sequence[JsonObject]) -> Result:
    """A saved queue without a status keeps none: that shows that Kueue has not looked at it."""

    def unapplied(kind: str) -> list[Key]:
        return [key_of(item) for item in objects if item["kind"] == kind and _is_unapplied(item)]

    cluster_queues, local_queues, checks = map(unapplied, ("ClusterQueue", "LocalQueue", "AdmissionCheck"))
    if not (cluster_queues or local_queues or checks):
        return result
    kueue = result.snapshot.kueue
    before = replace(
        kueue,
        cluster_queues=kueue.cluster_queues.with_records({}, cluster_queues),
        local_queues=kueue.local_queues.with_records({}, local_queues),
        checks=kueue.checks.with_records({}, checks),
    )
    after = with_queue_status(kueue, before, None)
    return evaluate_with(
        result, cluster_queues=after.cluster_queues, local_queues=after.local_queues, checks=after.checks
    )


def refusals(objects: Sequence[JsonObject]) -> list[str]:
    """Saved state is read leniently, so a misspelt field would change the answer unseen."""
    notes = []
    for item in filter(_is_unapplied, (item for item in objects if kind_of(item) in SCHEMAS)):
        try:
            valid_queue_object(item)
        except Invalid as problem:
            what = f"{item['kind']} {shorten(key_of(item)[1], MAX_NAME_LENGTH)}"
            notes.append(printable(f"{what} could not be applied as it is written: {problem}"))
    return notes


def _is_unapplied(item: JsonObject) -> bool:
    return not (item.get("status") or any(map(item["metadata"].get, _SET_BY_THE_SERVER)))


def _in(item: JsonObject, namespace: str) -> JsonObject:
    return item | {"metadata": item["metadata"] | {"namespace": namespace}}
