"""The history of saved watch events: they are played through the daemon's own engine, on their own clock."""

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile

from kueue_exporter.base.times import parse_time
from kueue_exporter.engine.exporter import Exporter
from kueue_exporter.history.record import Record
from kueue_exporter.history.recording import record_of
from kueue_exporter.kube.informer.memory import JsonObject, MemoryCluster, kind_of
from kueue_exporter.model.settings import Settings

# Fields that say when something did happen, unlike a deadline or the end of a grace period.
_PAST = re.compile("creationTimestamp|lastTransitionTime|(?:started|finished)At|lastTimestamp|renewTime|time")
# An evaluation costs as much as there are jobs, so with more of them it waits for more events.
_JOBS_FOR_AN_EVENT = 20
_SECONDS_TO_SETTLE = 5


class Replay:
    def __init__(self, events: Sequence[tuple[str, JsonObject]], settings: Settings) -> None:
        self._now = 0
        self._exporter = Exporter(settings, clock=lambda: self._now)
        self._events = events
        # When the objects with which it starts had last changed.
        self.complete_since = 0

    def records(self) -> list[Record]:
        """The richest of each job."""
        records = sorted(self._play(), key=lambda record: (record.richness, record.ended))
        return list({record.id: record for record in records}.values())

    def _play(self) -> Iterator[Record]:
        stores, events = self._exporter.stores, self._events
        # A saved list is a first list. A stream's first events cannot be told from those that follow.
        listed = [item for _, item in takewhile(lambda event: not event[0], events)]
        self._now = max(map(_latest_time, listed), default=0)
        kinds = {kind_of(item) for _, item in events}
        cluster = MemoryCluster(stores.wanted, listed, kinds, on_object=stores.cluster.unwatched.take)
        if listed:
            self.complete_since = self._now
            yield from self._evaluate(cluster)
        unevaluated = jobs = 0
        for event_type, item in events[len(listed) :]:
            moment = max(self._now, _latest_time(item))
            if moment > self._now and unevaluated > jobs // _JOBS_FOR_AN_EVENT:
                yield from self._evaluate(cluster)
                unevaluated = 0
                jobs = sum(len(each.jobs.records()) for each in self._exporter.result.schedulers)
            if event_type != "ADDED":
                self.complete_since = self.complete_since or self._now
            self._now, unevaluated = moment, unevaluated + 1
            cluster.apply(event_type or "MODIFIED", item)
        self.complete_since = self.complete_since or self._now
        yield from self._evaluate(cluster)
        # An ending is held back for a moment, for its Pods' last events.
        self._now += _SECONDS_TO_SETTLE
        yield from self._evaluate(cluster)

    def _evaluate(self, cluster: MemoryCluster) -> Iterator[Record]:
        cluster.confirm()
        result = self._exporter.evaluate()
        return (record_of(result, ended) for ended in result.ended)


def _latest_time(item: JsonObject) -> int:
    spec = item.get("spec") if item["kind"] == "Lease" else None
    return max(
        _times_in([item.get("metadata"), item.get("status"), spec, {"time": item.get("lastTimestamp")}]),
        default=0,
    )


def _times_in(value: object) -> Iterator[int]:
    if isinstance(value, list):
        for each in value:
            yield from _times_in(each)
    elif isinstance(value, dict):
        for key, each in value.items():
            if isinstance(each, str):
                yield (parse_time(each[:64]) or 0) if _PAST.fullmatch(key) else 0
            elif key not in ("fieldsV1", "labels", "annotations"):
                yield from _times_in(each)
