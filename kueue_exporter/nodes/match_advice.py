"""Why no node has a Pod's labels, and whether the job or its ResourceFlavor asked for them."""

from difflib import get_close_matches

from msgspec.structs import replace

from kueue_exporter.nodes.fit import Fit, GivenFlavor
from kueue_exporter.nodes.node_sets import NodeLabels

REQUEUE = "deactivate and reactivate the Workload, or submit the job again"
_OWN = "Correct the job's node selector or affinity and submit it again."
_MOST_TERMS = 3
# A label with more values than this names nodes, not pools.
_MOST_VALUES = 100


def describe_mismatch(labels: NodeLabels, fit: Fit) -> tuple[str, str]:
    """Why, and the advice."""
    placement, flavors = fit.placement, fit.flavors
    selector = set(placement.selector)
    if absent := absent_labels(labels, placement.selector):
        why = f"no node has the label {absent}"
    elif placement.terms:
        why = f"no node matches its node affinity, {' or '.join(map(str, placement.terms[:_MOST_TERMS]))}"
        why += f", together with {placement.label_selector}" * bool(selector)
    else:
        why = f"no node has all of {placement.label_selector}" if selector else "there is no node"
    if flavors is None:
        return (
            why,
            f"{_OWN} If the label is its ResourceFlavor's, which cannot be seen, tell an administrator.",
        )
    # Kueue has added the nodeLabels of each of the Pod's flavors to its selector.
    given = [each for each in flavors if each.placement.selector and selector >= set(each.placement.selector)]
    if empty := next((each for each in given if not labels.matching(each.placement)), None):
        return (
            f"{why}. That comes from the nodeLabels of ResourceFlavor {empty.name}, not from the job",
            "An administrator must correct the flavor's nodeLabels, or add such nodes."
            + f" A correction does not reach a job that is already admitted: then {REQUEUE}." * fit.admitted,
        )
    if not given and (changed := next((each for each in flavors if _has_changed(each, fit)), None)):
        return (
            f"{why}. ResourceFlavor {changed.name} has changed since the job was admitted, "
            f"and its nodeLabels are now {changed.placement.label_selector}",
            f"Its Pods keep the old labels. To give them the new ones, {REQUEUE}.",
        )
    if given and labels.matching(replace(placement, selector=_without(fit, given))):
        why += f". ResourceFlavor {given[0].name} adds {given[0].placement.label_selector} to its own"
        return why, f"{_OWN} Or use a queue whose flavor has the nodes that it asks for."
    return why, _OWN


def absent_labels(labels: NodeLabels, selector: tuple[tuple[str, str], ...]) -> str:
    """Those that no node has, each with the value that it may be a typo for."""
    found = []
    for key, value in dict.fromkeys(selector):
        if not labels.with_label(key, value):
            values = labels.values_of(key)
            near = get_close_matches(value, values, 1, 0.8) if len(values) <= _MOST_VALUES else []
            found.append(f"{key}={value}" + (f" (the nearest is {key}={near[0]})" if near else ""))
    return " or ".join(found)


def _has_changed(flavor: GivenFlavor, fit: Fit) -> bool:
    """Kueue gives no flavor whose labels contradict a job's own selector."""
    asked = dict(fit.placement.selector)
    contradicts = any(asked.get(key, value) != value for key, value in flavor.placement.selector)
    return contradicts or (flavor.edited and bool(flavor.placement.selector))


def _without(fit: Fit, flavors: list[GivenFlavor]) -> tuple[tuple[str, str], ...]:
    added = {label for flavor in flavors for label in flavor.placement.selector}
    return tuple(label for label in fit.placement.selector if label not in added)
