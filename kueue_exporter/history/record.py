"""What is stored of a job that has ended, as JSON.

Files outlive releases, so this shares no type with the rest. A new field needs a default, and any other
change needs a new FORMAT_VERSION and a migration.
"""

import hashlib

import msgspec

from kueue_exporter.model.mentions import Mention, join_parts, split_parts

FORMAT_VERSION = 1
# Plain text, and pairs of a type and a text for what not every viewer may read.
Sentence = tuple[str | tuple[str, str], ...]
_TYPES = {Mention.JOB: "job", Mention.POD: "pod", Mention.QUEUE: "queue"}
_MENTIONS = {name: mention for mention, name in _TYPES.items()}


class StoredStep(msgspec.Struct, frozen=True, omit_defaults=True):
    at: int
    step: str
    summary: Sentence
    reason: str = ""
    seconds: int | None = None


class StoredFailure(msgspec.Struct, frozen=True, omit_defaults=True):
    reason: str
    blame: str
    pod: str | None = None
    container: str | None = None
    node: str | None = None
    exit_code: int | None = None
    at: int | None = None
    hint: str | None = None


class Record(msgspec.Struct, frozen=True, omit_defaults=True):
    """Times are seconds since the epoch."""

    kind: str
    namespace: str
    name: str
    uid: str
    created: int
    ended: int
    outcome: str
    summary: Sentence
    advice: Sentence = ()
    commands: tuple[str, ...] = ()
    # Kinds and names: its owner first, and then others that lead to it, such as its Pods.
    owner: tuple[str, str] | None = None
    relatives: tuple[tuple[str, str], ...] = ()
    local_queue: str = ""
    cluster_queue: str = ""
    priority: int | None = None
    # In thousandths.
    requests: dict[str, int] = {}
    failure: StoredFailure | None = None
    timeline: tuple[StoredStep, ...] = ()
    evictions: dict[str, int] = {}
    nodes: tuple[str, ...] = ()
    # Both are None where nothing says when it was admitted.
    waited_seconds: int | None = 0
    ran_seconds: int | None = 0
    gpu_hours: float = 0
    # None where it was not measured.
    idle_gpu_hours: float | None = None
    # It was watched as it ended, rather than found finished.
    seen: bool = False

    @property
    def id(self) -> int:
        return record_id(self.kind, self.namespace, self.name, self.uid or str(self.created))

    @property
    def richness(self) -> int:
        """A record replaces only one that is no richer."""
        explained = self.failure is not None and self.failure.reason != "unknown"
        ranks = self.outcome != "deleted", explained, bool(self.failure and self.failure.pod), self.seen
        return sum(rank << (11 - place) for place, rank in enumerate(ranks)) + min(len(self.timeline), 255)


def record_id(*identity: str) -> int:
    """The same in every process."""
    return int.from_bytes(hashlib.blake2b("/".join(identity).encode(), digest_size=8).digest()) >> 1


def stored(sentence: str) -> Sentence:
    return tuple(
        part if isinstance(part, str) else (_TYPES.get(part[0], "message"), part[1])
        for part in split_parts(sentence)
    )


def restored(sentence: Sentence) -> str:
    return join_parts(
        part if isinstance(part, str) else (_MENTIONS.get(part[0], Mention.PAST_MESSAGE), part[1])
        for part in sentence
    )
