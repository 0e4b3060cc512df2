"""Where a Pod may run: its node selector, required node affinity and tolerations."""

from collections.abc import Iterable, Mapping

import msgspec

from kueue_exporter.base.sharing import cached_if_short
from kueue_exporter.kube.decoding import decode_leniently
from kueue_exporter.kube.meta import Wire
from kueue_exporter.nodes.api import PodSpec, Taint

HOSTNAME = "kubernetes.io/hostname"
NAME_FIELD = "metadata.name"


class Requirement(Wire, frozen=True):
    key: str = ""
    operator: str = ""
    values: tuple[str, ...] = ()

    def holds(self, labels: Mapping[str, str]) -> bool:
        value = labels.get(self.key)
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
        return len(self.values) == 1 and _compares(value or "", self.operator, self.values[0])

    def __str__(self) -> str:
        return f"{self.key} {self.operator}" + (f" ({', '.join(self.values)})" if self.values else "")


class Term(Wire, frozen=True):
    match_expressions: tuple[Requirement, ...] = ()
    match_fields: tuple[Requirement, ...] = ()

    def holds(self, node: str, labels: Mapping[str, str]) -> bool:
        """An empty term matches no node."""
        return (
            bool(self.match_expressions or self.match_fields)
            and all(each.holds(labels) for each in self.match_expressions)
            and all(each.holds({NAME_FIELD: node}) for each in self.match_fields)
        )

    def __str__(self) -> str:
        return " and ".join(map(str, self.match_expressions + self.match_fields))


class Toleration(Wire, frozen=True):
    key: str = ""
    operator: str = ""
    value: str = ""
    effect: str = ""

    def covers(self, taint: Taint) -> bool:
        if self.effect not in ("", taint.effect) or self.key not in ("", taint.key):
            return False
        if self.operator in ("", "Equal"):
            return self.value == taint.value
        return self.operator == "Exists" or _compares(taint.value, self.operator, self.value)


class Placement(msgspec.Struct, frozen=True, gc=False, cache_hash=True):
    selector: tuple[tuple[str, str], ...] = ()
    # A node must meet one of them, if there are any.
    terms: tuple[Term, ...] = ()
    tolerations: tuple[Toleration, ...] = ()

    def untolerated(self, taints: Iterable[Taint]) -> list[Taint]:
        return [taint for taint in taints if not any(each.covers(taint) for each in self.tolerations)]

    def narrowed(self, labels: Iterable[tuple[str, str]], tolerations: Iterable[Toleration]) -> "Placement":
        """As it will be once a scheduler has added a flavor's labels and tolerations to a template."""
        return Placement((*self.selector, *labels), self.terms, (*self.tolerations, *tolerations))

    @property
    def label_selector(self) -> str:
        return ",".join(f"{key}={value}" for key, value in self.selector)


class _NodeSelector(Wire, frozen=True):
    node_selector_terms: tuple[Term, ...] = ()


class _NodeAffinity(Wire, frozen=True):
    required_during_scheduling_ignored_during_execution: _NodeSelector = _NodeSelector()


class Affinity(Wire, frozen=True):
    node_affinity: _NodeAffinity = _NodeAffinity()


class _Constraints(Wire, frozen=True):
    selector: dict[str, str] | None = None
    affinity: Affinity | None = None
    tolerations: tuple[Toleration, ...] | None = None


_CONSTRAINTS = msgspec.json.Decoder(_Constraints)


def placement_of(spec: PodSpec) -> Placement:
    """Of a Pod or of a pod template."""
    parts = (spec.node_selector, spec.affinity, spec.tolerations)
    return _placement(b'{"selector":%s,"affinity":%s,"tolerations":%s}' % parts)


@cached_if_short
def _placement(written: bytes) -> Placement:
    read = decode_leniently(written, _CONSTRAINTS)
    required = (read.affinity or Affinity()).node_affinity.required_during_scheduling_ignored_during_execution
    return Placement(
        tuple((read.selector or {}).items()), required.node_selector_terms, read.tolerations or ()
    )


def _compares(left: str, operator: str, right: str) -> bool:
    try:
        difference = int(left) - int(right)
    except ValueError:
        return False
    return (operator == "Gt" and difference > 0) or (operator == "Lt" and difference < 0)
