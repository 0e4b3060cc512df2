"""The cache of KaiwoQueueConfigs, which also remembers what passed between two scrapes."""

import time
from collections import Counter, defaultdict, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from kueue_exporter.kube.decoding import Event, Unreadable
from kueue_exporter.kube.informer.store import Store
from kueue_exporter.kube.resource import Resource
from kueue_exporter.schedulers.kaiwo.api import QueueConfig
from kueue_exporter.schedulers.kaiwo.config import Config, Status, read_config

QUEUE_CONFIGS = Resource("kaiwo.silogen.ai", "kaiwoqueueconfigs", "KaiwoQueueConfig", ("v1alpha1",))
FLAPPING_SECONDS, _FLAPPING_FAILURES = 1800, 3


@dataclass(frozen=True)
class StatusChanges:
    """By the name of each config."""

    failures: Counter[str]
    since: Mapping[str, int]
    last_failures: Mapping[str, tuple[float, ...]]

    def is_flapping(self, name: str, now: float) -> bool:
        recent = [at for at in self.last_failures.get(name, ()) if now - at <= FLAPPING_SECONDS]
        return len(recent) == _FLAPPING_FAILURES


class ConfigStore(Store[QueueConfig, Config]):
    def __init__(self) -> None:
        super().__init__(QUEUE_CONFIGS, QueueConfig, read_config, on_change=self._note)
        # By name, and kept through a deletion: Kaiwo makes its config again at once.
        self.failures: Counter[str] = Counter()
        # When each status began. Where the object does not tell, when we first saw it.
        self.since: dict[str, int] = {}
        self._last_failures: defaultdict[str, deque[float]] = defaultdict(
            lambda: deque(maxlen=_FLAPPING_FAILURES)
        )
        self._in_watch_event = False

    def status_changes(self) -> StatusChanges:
        last_failures = {name: tuple(times) for name, times in self._last_failures.items()}
        return StatusChanges(self.failures.copy(), dict(self.since), last_failures)

    def apply(self, events: Sequence[Event[QueueConfig | Unreadable]]) -> None:
        self._in_watch_event = True
        try:
            super().apply(events)
        finally:
            self._in_watch_event = False

    def _note(self, old: Config | None, new: Config | None, first_list: bool) -> None:
        if new is not None:
            entered = old is None or self._began_anew(old, new)
            if entered and new.status is Status.FAILED and not first_list:
                self.failures[new.name] += 1
                self._last_failures[new.name].append(time.time())
            self.since[new.name] = new.since or (int(time.time()) if entered else self.since[new.name])
        elif old is not None:
            del self.since[old.name]

    def _began_anew(self, old: Config, new: Config) -> bool:
        if (old.uid, old.status) != (new.uid, new.status):
            return True
        # A watch shows every change. Across a relist, a later time is the only trace of a round trip.
        return not self._in_watch_event and bool(old.since and new.since and new.since > old.since)
