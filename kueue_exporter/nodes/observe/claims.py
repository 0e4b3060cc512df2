"""What the claims that a Pod waits for say, and whatever else was made for that Pod."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from kueue_exporter.model.findings import Subject
from kueue_exporter.model.observations import NEVER, PATIENCE_SECONDS, Depth, Observation
from kueue_exporter.nodes.cluster import Cluster
from kueue_exporter.nodes.events import Event
from kueue_exporter.nodes.meanings import meaning_of
from kueue_exporter.nodes.observe import reading
from kueue_exporter.nodes.pods import Pod, Stage
from kueue_exporter.nodes.related import Related


def observe_claim(cluster: Cluster, subject: Subject) -> Iterator[Observation]:
    namespace = subject.namespace or ""
    claim = cluster.related(namespace, subject.kind, subject.name)
    events = cluster.events_about(namespace, subject.kind, subject.name, claim.uid if claim else "")
    provisioned = max((e.last_seen for e in events if e.reason == "ProvisioningSucceeded"), default=0)
    pending = claim is not None and claim.phase == "Pending"
    if claim and claim.phase == "Bound":
        events = [e for e in events if reading.recurs(e, cluster.now) and "Provision" not in e.reason]
    events = [each for each in events if each.last_seen > provisioned]
    # Before the provisioner has failed, only a Normal Event says that it does not answer.
    failures = [each for each in events if reading.is_abnormal(each)]
    for event in failures[::-1] or [each for each in events if each.reason == "ExternalProvisioning"]:
        found = reading.of_event(subject, event, Depth.CLAIM, lasts=pending)
        yield replace(found, advice=_advice(claim, event))
    if claim is None:
        yield from reading.unread(cluster, subject)
        return
    yield from reading.of_status(claim, Depth.CLAIM)
    if claim.deleted:
        advice = "Let the deletion finish and create the claim again, or use another."
        since = claim.deleted
        yield Observation(
            subject, "Terminating", "is being deleted", since, Depth.CLAIM, since, 1, 1, True, advice
        )
    elif pending:
        # One that waits for its first consumer is Pending until the Pod has a node.
        due = claim.created + PATIENCE_SECONDS if events else NEVER
        message = f"is not bound, and asks for {_request(claim)}"
        yield Observation(subject, "Pending", message, claim.created, Depth.EFFECT, due, ours=True)


def observe_shared_claims(
    cluster: Cluster, stuck: Sequence[Pod], running: Sequence[Pod]
) -> Iterator[Observation]:
    """The Event that says so is written once, and is gone after an hour."""
    for pod in stuck:
        waits = pod.stage is Stage.CREATING and cluster.now - pod.since >= PATIENCE_SECONDS
        if not (waits and pod.symptoms) or cluster.events_about(pod.namespace, "Pod", pod.name):
            continue
        peer = next((each for each in running if each.node != pod.node), None)
        for kind, name in pod.symptoms.claims if peer else ():
            claim = cluster.related(pod.namespace, kind, name)
            if peer and claim and claim.access_modes == ("ReadWriteOnce",) and pod.name not in name:
                yield Observation(
                    reading.subject_of(claim),
                    "ReadWriteOnce",
                    f"is ReadWriteOnce, and {pod.name} waits for it on node {pod.node}, "
                    f"while {peer.name} runs on node {peer.node}",
                    pod.since,
                    Depth.CLAIM,
                    pod.since + PATIENCE_SECONDS,
                    ours=True,
                    advice="It attaches to one node. If both Pods mount it, use a ReadWriteMany claim.",
                )


def _request(claim: Related) -> str:
    of_class = f"StorageClass {claim.class_name}" if claim.class_name else "no StorageClass"
    return f"{' and '.join(claim.access_modes) or 'a volume'} of {of_class}"


def _advice(claim: Related | None, event: Event) -> str:
    advice = meaning_of(event.reason, event.message)
    return f"It asks for {_request(claim)}. {advice}" if claim and "access mode" in advice else advice
