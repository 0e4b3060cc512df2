"""From manifests and --delete to a Change."""

from collections.abc import Iterable
from typing import TypeVar

import msgspec

from kueue_exporter.base.errors import ExporterError
from kueue_exporter.base.text import shorten
from kueue_exporter.kube.decoding import without_nulls
from kueue_exporter.kube.informer.memory import JsonObject, key_of, kind_of
from kueue_exporter.kube.meta import Object
from kueue_exporter.kube.namespaces import NamespaceObject
from kueue_exporter.model.findings import Subject
from kueue_exporter.schedulers.kueue.check.sources import LimitRange
from kueue_exporter.state.snapshot import Snapshot
from kueue_exporter.what_if.plan import kaiwo
from kueue_exporter.what_if.plan.change import KINDS, LOCAL_QUEUE, Change, objects_of, record_of, records_in
from kueue_exporter.what_if.queue_manifests import QueueManifests

W = TypeVar("W", bound=Object)
_SHORT_NAMES = {"cq": "ClusterQueue", "lq": "LocalQueue", "rf": "ResourceFlavor", "flavor": "ResourceFlavor"}
_KINDS_BY_NAME = _SHORT_NAMES | {
    name: kind for kind in KINDS for name in (kind.lower(), f"{kind.lower()}s".replace("ys", "ies"))
}


def subject_to_delete(text: str, namespace: str) -> Subject:
    """Raises ValueError unless it is KIND/NAME, or LocalQueue/NAMESPACE/NAME."""
    word, *names = text.split("/")
    kind = _KINDS_BY_NAME.get(word.lower().partition(".")[0])
    if kind is None or not names:
        raise ValueError(f"{text!r} is not KIND/NAME with one of these kinds: {', '.join(KINDS)}")
    if not all(names) or len(names) > (2 if kind == LOCAL_QUEUE else 1):
        raise ValueError(f"{text!r} is not {kind}/{'NAMESPACE/' * (kind == LOCAL_QUEUE)}NAME")
    return Subject(kind, [namespace, *names][-2] if kind == LOCAL_QUEUE else None, names[-1])


def change_of(
    manifests: QueueManifests, deleted: Iterable[Subject], today: Snapshot, namespace: str
) -> Change:
    """`namespace` is for a LimitRange that names none."""
    change = Change(records_in(manifests), set(deleted))
    for subject in sorted(change.deleted, key=str):
        if record_of(today, subject) is None:
            unseen = "" if objects_of(today, subject.kind).listed else ", as far as can be seen"
            raise ExporterError(f"--delete: there is no {subject}{unseen}")
    ranges = []
    for item in manifests.others:
        if kind_of(item) == ("", "Namespace"):
            metadata = _decoded(item, NamespaceObject).metadata
            # Applying a Namespace leaves the labels that others have given it.
            present = today.kueue.namespace_labels.get(metadata.name) or {}
            change.namespaces[metadata.name] = present | metadata.labels
        elif kind_of(item) == ("", "LimitRange"):
            ranges.append((key_of(item)[0] or namespace, _decoded(item, LimitRange)))
        else:
            change.passed_over.add(shorten(item["kind"], 80))
    change.passed_over.update({each["kind"] for each in manifests.objects} - set(KINDS))
    change.defaulted = defaulted_resources(ranges)

    if config := change.applied.get(kaiwo.CONFIG) or record_of(today, kaiwo.CONFIG):
        change.mistakes += kaiwo.unlisted(change, config)
    if kaiwo.CONFIG in change.applied:
        [spec] = (each.get("spec") for each in manifests.objects if _subject(each) == kaiwo.CONFIG)
        kaiwo.reconcile(change, spec or {}, today)
    elif kaiwo.CONFIG in change.deleted:
        kaiwo.delete_children(change, record_of(today, kaiwo.CONFIG), today)
    return change


def defaulted_resources(ranges: Iterable[tuple[str, LimitRange]]) -> dict[str, set[str]]:
    """By namespace, those for which its LimitRanges make every container ask."""
    found: dict[str, set[str]] = {}
    for namespace, each in ranges:
        for limit in each.spec.limits:
            if limit.type == "Container":
                # The API server takes a default from `max`, and a default request from that or from `min`.
                found.setdefault(namespace, set()).update(
                    limit.default_request, limit.default, limit.max, limit.min
                )
    return found


def _subject(item: JsonObject) -> Subject:
    return Subject(item["kind"], None, key_of(item)[1])


def _decoded(item: JsonObject, wire: type[W]) -> W:
    try:
        return msgspec.convert(without_nulls(item), wire)
    except msgspec.ValidationError as error:
        raise ExporterError(f"{_subject(item)}: {error}") from None
