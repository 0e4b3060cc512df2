"""Observations in words. Advice is given only where the message singles it out."""

import re
import zlib
from collections.abc import Sequence

from kueue_exporter.base.text import shell_command
from kueue_exporter.model.codes import Attention, Detail, Trouble
from kueue_exporter.model.findings import Explanation, Root, Subject
from kueue_exporter.model.job import WORKLOAD
from kueue_exporter.model.mentions import job_name, pod_name, quoted, render
from kueue_exporter.model.observations import Depth, Observation
from kueue_exporter.nodes.advice import Words, describe, has_an_empty_pool
from kueue_exporter.nodes.cluster import Cluster
from kueue_exporter.nodes.examination import VAGUE
from kueue_exporter.nodes.faults import Fault
from kueue_exporter.nodes.meanings import meaning_of
from kueue_exporter.nodes.messages import both_ends
from kueue_exporter.nodes.observe.observer import gist
from kueue_exporter.nodes.observe.reading import kubectl

_MOST_TOLD, _LONGEST_QUOTATION = 3, 400
_VOLUME = re.compile(r'for volume "[^"]*"')
_FOR_WANT_OF_ROOM = (Detail.NODES_FULL, Detail.NODES_FRAGMENTED)
_FOR_AN_ADMINISTRATOR = (Depth.SERVICE, Depth.SUPPLY, Depth.NODE, Depth.PEERS)
# The words for these details tell of the containers, or of the scheduler's message, already.
_OF_CONTAINERS = (Detail.CONTAINER_CONFIG_ERROR, Detail.IMAGE_PULL_FAILED, Detail.MAIN_CONTAINER_EXITED)


def describe_with(cluster: Cluster, namespace: str, fault: Fault, observed: Sequence[Observation]) -> Words:
    """The first observation leads, unless the fault's detail explains it better."""
    relevant = [each for each in observed if each.depth is not Depth.ASIDE] or (
        [fault.lead] if fault.lead else []
    )
    if relevant and fault.detail in VAGUE and fault.attention is not Attention.WAITING:
        return in_words(namespace, relevant)
    words = describe(cluster, namespace, fault)
    causes = [each for each in relevant if _bears_on(fault, each)]
    unsaid = [each for each in causes if not _is_said(each, fault, words)]
    if fault.detail is Detail.VOLUME_UNAVAILABLE and causes and causes[0].depth is Depth.CLAIM:
        # The scheduler only repeats that the claim is not bound.
        words = words._replace(said="")
    if words.said.startswith("back-off "):
        words = words._replace(said="")
    better = _advice_for(fault, causes, words.advice)
    advice, commands = better or (words.advice, ())
    return words._replace(
        advice=advice,
        singled_out=better is not None,
        commands=tuple(dict.fromkeys(commands + words.commands)),
        more=sentences(namespace, unsaid[: _MOST_TOLD - 1]),
    )


def in_words(namespace: str, observed: Sequence[Observation]) -> Words:
    lead, *others = observed
    # An effect is worth telling only while no cause is known.
    others = [each for each in others if each.depth < Depth.EFFECT or lead.depth >= Depth.PEERS]
    others = [each for each in others if each.ours or _opening(each) != _opening(lead)]
    told = [lead, *others[: _MOST_TOLD - 1]]
    advice = next(filter(None, map(advice_on, told)), "") or _what_settles(lead)
    commands = tuple(dict.fromkeys(line for each in told for line in _commands(each)))
    said = "" if lead.ours or lead.message == lead.reason else lead.message
    more = sentences(namespace, told[1:])
    return Words(_clause(namespace, lead), advice, commands, said, lead.private, more, reported=True)


def with_surroundings(namespace: str, observed: Sequence[Observation], plain: Explanation) -> Explanation:
    """What is amiss around a failed job, which its Pods' own endings cannot tell."""
    said = render(plain.summary, lambda _, text: text)
    around = [
        each
        for each in observed
        if each.depth <= Depth.NODE and each.reason != "NotReady" and each.message.rstrip(".") not in said
    ]
    told = around[: _MOST_TOLD - 1]
    advice = next(
        (each.advice for each in told if each.depth is Depth.SERVICE or "cordon" not in plain.advice), ""
    )
    return plain._replace(
        summary=plain.summary + sentences(namespace, told), advice=f"{advice} {plain.advice}".strip()
    )


def _opening(each: Observation) -> tuple[Subject, str, str]:
    return each.object, each.reason, each.message[:20]


def root_in(lead: Observation, trouble: Trouble) -> Root | None:
    """Many jobs can share this object, unlike a Pod or an owner of their own."""
    if lead.depth > Depth.NODE:
        return None

    def explain() -> Explanation:
        words = in_words(lead.object.namespace or "", [lead])
        return Explanation(words.sentence(""), words.advice, words.commands)

    return Root(trouble, lead.object, explain)


def root_in_warning(fault: Fault, trouble: Trouble) -> Root | None:
    """The same words from the kubelet on the Pods of several jobs have one source, as in a driver."""
    lead, event = fault.lead, fault.event
    if lead and lead.node and lead.depth is Depth.POD:
        reason, message = lead.reason, lead.message.replace(lead.object.name, "")
    elif event and not lead and fault.pod and fault.pod.node and fault.detail is Detail.VOLUME_UNAVAILABLE:
        reason, message = event.reason, event.message.replace(event.name, "")
    else:
        return None
    # The name of a volume is the job's own choice.
    same = gist(_VOLUME.sub("", message))

    def explain() -> Explanation:
        said = quoted(both_ends(message.rstrip(". "), _LONGEST_QUOTATION))
        advice = meaning_of(reason, message) or "Fix what that message names."
        command = shell_command("kubectl get events -A --field-selector reason={reason}", reason=reason)
        return Explanation(f"The Pods of several jobs have this Warning: {said}.", advice, command)

    subject = Subject("Event", None, f"{reason}-{zlib.crc32(same.encode(errors='replace')):08x}")
    return Root(trouble, subject, explain, only_if_shared=True)


def advice_on(each: Observation) -> str:
    return each.advice or ("" if each.ours else meaning_of(each.reason, each.message))


def _what_settles(lead: Observation) -> str:
    if lead.depth in _FOR_AN_ADMINISTRATOR:
        return f"That is for an administrator, who can start with the Events of that {lead.object.kind}."
    if lead.ours and lead.depth is Depth.CONTAINER:
        return "That container's log says why. Fix that, and submit the job again."
    if lead.ours:
        return f"The Events of that {lead.object.kind}, or the log of its controller, say why."
    return f"Fix what that message names. The status and Events of that {lead.object.kind} have the rest."


def _bears_on(fault: Fault, each: Observation) -> bool:
    if each.reason == "Terminating" and fault.detail in (Detail.PODS_TERMINATING, Detail.NODE_LOST):
        return each.object.kind != "Pod"
    if fault.attention is Attention.WAITING:
        if fault.detail is Detail.PODS_MISSING:
            return each.depth < Depth.EFFECT
        return each.depth in (Depth.SUPPLY, Depth.CLAIM, Depth.POD) and not fault.node_due
    if fault.detail in _OF_CONTAINERS and each.depth not in (Depth.POD, Depth.CONTAINER):
        if fault.detail is Detail.IMAGE_PULL_FAILED:
            return each.depth in (Depth.SERVICE, Depth.PEERS)
        return each.depth is Depth.NODE and fault.detail is Detail.MAIN_CONTAINER_EXITED
    if each.depth is Depth.PEERS:
        return fault.detail not in (Detail.NODE_TAINT, Detail.POD_TOO_LARGE)
    return each.depth < Depth.EFFECT or (
        fault.detail is Detail.UNSCHEDULABLE and each.reason == "Unschedulable"
    )


def _is_said(each: Observation, fault: Fault, words: Words) -> bool:
    if fault.detail is Detail.MAIN_CONTAINER_EXITED and each.depth is Depth.CONTAINER:
        return not each.advice
    if fault.pod and each.depth is Depth.CONTAINER and (report := fault.pod.report).container:
        alike = each.object.name == fault.pod.name or each.reason == report.reason
        return f" {report.container}" in each.message and (
            alike or bool(report.ending and report.ending in each.message)
        )
    if each.object.kind == "Node" and each.reason in ("NotReady", "DevicesLost"):
        return each.object.name in words.clause and (fault.fit is not None or fault.node is not None)
    # A controller repeats the Pod's reason, and an Event the Pod's status.
    if fault.pod and each.depth is Depth.OWNER and each.reason == fault.pod.report.reason:
        return True
    said, message = words.said.rstrip(". …"), each.message.rstrip(". …")
    return bool(said and message) and (said[-80:] in message or message[-80:] in said)


def _advice_for(
    fault: Fault, causes: Sequence[Observation], usual: str
) -> tuple[str, tuple[str, ...]] | None:
    """What takes the place of the detail's own, with its commands."""
    detail, pod = fault.detail, fault.pod
    if detail is Detail.IMAGE_PULL_FAILED and pod:
        said = " ".join([pod.report.message, *(each.message for each in causes if not each.ours)])
        return (advice, ()) if (advice := meaning_of(pod.report.reason, said)) else None
    if detail is Detail.NODE_LOST or detail in _OF_CONTAINERS or (pod and "OOMKilled" in pod.report.ending):
        return None
    if detail is Detail.PODS_REFUSED:
        causes = [each for each in causes if each.depth is Depth.SERVICE]
    deep = [each for each in causes if each.depth <= Depth.POD] or causes[:1]
    for each in deep:
        if each.depth <= Depth.CONTAINER and (advice := advice_on(each)):
            if fault.attention is Attention.WAITING:
                return f"It may still clear by itself. If it lasts: {advice}", _commands(each)
            # The autoscaler gives each node group's excuse, whether or not that group would suit.
            unsure = each.reason == "NotTriggerScaleUp" and detail not in _FOR_WANT_OF_ROOM
            unsure &= not has_an_empty_pool(fault)
            return f"{usual} If that node group is meant for it: {advice}" if unsure else advice, _commands(
                each
            )
    unscheduled = detail is Detail.UNSCHEDULABLE and not fault.node_due
    left_to_the_scheduler = unscheduled or (detail is Detail.VOLUME_UNAVAILABLE and not fault.node_due)
    refusal = pod.unbound.refusal if left_to_the_scheduler and pod and pod.unbound else ""
    if advice := meaning_of("Unschedulable", refusal):
        return advice, ()
    if not deep:
        return None
    first = deep[0]
    open_question = (unscheduled or detail is Detail.VOLUME_UNAVAILABLE) and not first.ours
    open_question |= detail is Detail.CONTAINER_CRASHING and first.object.kind != "Pod" and not first.ours
    if first.depth <= Depth.CLAIM or (
        open_question and first.depth is Depth.POD and "Scal" not in first.reason
    ):
        patience = "It may still clear by itself. " * (fault.attention is Attention.WAITING)
        return patience + _what_settles(first), _commands(first)
    return None


def _commands(each: Observation) -> tuple[str, ...]:
    return each.commands + kubectl(each.object)


def _clause(namespace: str, each: Observation) -> str:
    subject = each.object
    who = f"{subject.kind} {subject.name}"
    if subject.kind == WORKLOAD and subject.namespace != namespace:
        who = job_name(subject.namespace or "", subject.name)
    if subject.kind == "Pod":
        own = subject.namespace == namespace
        who = (
            f"its {who}"
            if own and each.depth is not Depth.SERVICE
            else pod_name(subject.namespace or "", subject.name)
        )
    who += f" (and {each.objects - 1:,} more)" * (each.objects > 1)
    who += f" on node {each.node}" * bool(each.node)
    if each.ours:
        return f"{who} {each.message}"
    times = f" ({each.count:,} times)" * (each.count > each.objects)
    return (
        f"{who} reports {each.reason if re.fullmatch(r'[A-Za-z_=./-]+', each.reason) else 'a fault'}{times}"
    )


def sentences(namespace: str, observed: Sequence[Observation]) -> str:
    found = []
    for each in observed:
        message = "" if each.ours else both_ends(each.message.rstrip(". "), _LONGEST_QUOTATION)
        said = f": {message if each.private else quoted(message)}" if message else ""
        clause = _clause(namespace, each)
        found.append(
            f" {clause[0].upper()}{clause[1:]}{said}." if clause[0].isascii() else f" And {clause}{said}."
        )
    return "".join(found)
