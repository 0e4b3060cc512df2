"""ResourceFlavors, and which of them a pod set may take."""

from typing import NamedTuple

import msgspec

from kueue_exporter.kube.meta import Object, Wire
from kueue_exporter.nodes.api import Taint
from kueue_exporter.nodes.placement import Placement, Term, Toleration


class _FlavorSpec(Wire, frozen=True):
    node_labels: dict[str, str] = msgspec.field(default_factory=dict)
    node_taints: tuple[Taint, ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    topology_name: str = ""


class ResourceFlavor(Object, frozen=True):
    spec: _FlavorSpec = msgspec.field(default_factory=_FlavorSpec)


class Flavor(NamedTuple):
    name: str
    # What Kueue adds to the Pods that it admits.
    placement: Placement
    taints: tuple[Taint, ...]
    topology: str
    edited: bool = False


def read_flavor(flavor: ResourceFlavor) -> Flavor:
    spec = flavor.spec
    placement = Placement(tuple(spec.node_labels.items()), (), spec.tolerations)
    edited = flavor.metadata.generation > 1
    return Flavor(flavor.metadata.name, placement, spec.node_taints, spec.topology_name, edited)


def repelling_taints(flavor: Flavor, placement: Placement) -> list[Taint]:
    tolerant = placement.narrowed((), flavor.placement.tolerations)
    return tolerant.untolerated(each for each in flavor.taints if each.effect in ("NoSchedule", "NoExecute"))


def why_not_eligible(flavor: Flavor, placement: Placement) -> str | None:
    """As Kueue judges it: only the label keys that the flavor has count."""
    if taints := repelling_taints(flavor, placement):
        return f"has the taint {taints[0]}, which it does not tolerate"
    labels = dict(flavor.placement.selector)
    for key, value in placement.selector:
        if labels.get(key, value) != value:
            return f"has {key}={labels[key]}, and its nodeSelector asks for {value}"
    terms = [
        Term(tuple(each for each in term.match_expressions if each.key in labels)) for term in placement.terms
    ]
    if terms and not any(not term.match_expressions or term.holds("", labels) for term in terms):
        return "does not match its node affinity"
    return None
