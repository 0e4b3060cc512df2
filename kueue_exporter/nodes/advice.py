"""A fault of a job's Pods in words: what it is, what to do, and commands that confirm or fix it."""

import re
from collections.abc import Callable
from typing import NamedTuple

from kueue_exporter.base.text import counted, shell_command
from kueue_exporter.base.times import format_age, format_time
from kueue_exporter.model.codes import Attention, Detail
from kueue_exporter.model.findings import Subject
from kueue_exporter.model.mentions import quoted
from kueue_exporter.model.signatures import signature_of
from kueue_exporter.nodes.cluster import Cluster
from kueue_exporter.nodes.endings import INJECTED, MEANING_OF_CODE
from kueue_exporter.nodes.events import Topic
from kueue_exporter.nodes.faults import VOLUME_ELSEWHERE, Fault
from kueue_exporter.nodes.fit_advice import describe_fit, listed
from kueue_exporter.nodes.meanings import meaning_of
from kueue_exporter.nodes.pods import ADMISSION_GATE, Pod, Stage
from kueue_exporter.nodes.retries import seconds_run
from kueue_exporter.nodes.webhooks import failed_call

_MISSING_CONFIG = re.compile(r'(secret|configmap) "([^"]+)" not found', re.I)
_MISSING_KEY = re.compile(r"couldn't find key (\S+) in (Secret|ConfigMap) (?:[^/\s]+/)?(\S+)")
_MISSING_CLAIM = re.compile(r'persistentvolumeclaim "([^"]+)" not found')
_QUOTA = re.compile(r"(?:exceeded|failed|insufficient) quota: ([a-z0-9.-]+)")
_POD_SECURITY = re.compile(r'violates PodSecurity "([^"]+)"')
_WEBHOOK = re.compile(r'(?:webhook "|ValidatingAdmissionPolicy \')([^"\']+)')
_LIMIT_RANGE = re.compile(r"(?:usage|limit to request ratio) per (?:Container|Pod)")
_ACCOUNT = re.compile(r'serviceaccount "([^"]+)" not found')
_OPENING = re.compile(r'^(\(combined from similar events\): )?Error creating: (pods "[^"]*" is forbidden: )?')
# The autoscaler tests a node group's size only once its labels have matched.
_TOO_SMALL = re.compile(r"Insufficient ([\w./-]*\w)")
_NO_POOL_MATCHES = re.compile(r"incompatible requirements|known values|no nodepools", re.IGNORECASE)
_MAKE_ONLY_PODS = ("Job", "ReplicaSet", "StatefulSet")
_NAMED_BY = {
    Detail.CONTAINER_CONFIG_ERROR: ((_MISSING_CONFIG, ""), (_MISSING_KEY, "")),
    Detail.PODS_REFUSED: ((_QUOTA, "ResourceQuota"), (_ACCOUNT, "ServiceAccount")),
    Detail.VOLUME_UNAVAILABLE: ((_MISSING_CLAIM, "PersistentVolumeClaim"),),
}
_READ_IT = "Fix what that message names: in the job if it is the job's, and else through an administrator."
LOST_NODE = (
    "An administrator must bring the node back. If it is gone for good, deleting the Node removes its Pods, "
    "so that they can be made again elsewhere."
)
STUCK_TERMINATING = (
    "If it stays, check the node's kubelet and container runtime. Force the deletion only once you know that "
    "the Pod's processes have stopped, or they keep the devices."
)
_KUEUES_GATES = {
    ADMISSION_GATE: (
        "Kueue removes this gate on admission. If it stays, a webhook or policy may be refusing that."
    ),
    "kueue.x-k8s.io/topology": "Kueue removes this gate once it has given the Pod its place in the topology.",
    "kueue.x-k8s.io/elastic-job": "Kueue removes this gate once the slice that covers the Pod is admitted.",
}


class Words(NamedTuple):
    # It can follow "Holds 4 nvidia.com/gpu of quota, and". It names things, and quotes no message.
    clause: str
    advice: str
    commands: tuple[str, ...] = ()
    # Kubernetes' own message.
    said: str = ""
    # The message is about the Pod's own image, Secret or ConfigMap, and names nothing of anyone else.
    private: bool = False
    # Sentences on what else is observed.
    more: str = ""
    # An observation has decided the advice.
    singled_out: bool = False
    # The clause has named who wrote the message.
    reported: bool = False

    def sentence(self, opening: str, quoting: bool = True) -> str:
        message = self.said.rstrip(".")
        source = ": " if self.reported else ". Kubernetes says: "
        said = f"{source}{message if self.private else quoted(message)}" if self.said and quoting else ""
        text = f"{opening}{self.clause}{said}.{self.more * quoting}"
        return text[0].upper() + text[1:]


def describe(cluster: Cluster, namespace: str, fault: Fault) -> Words:
    if fault.detail is Detail.PODS_REFUSED:
        return _refused(namespace, fault)
    if fault.detail is Detail.PODS_MISSING:
        return _missing(namespace, fault)
    if fault.detail is Detail.READINESS_MISCOUNTED:
        return _miscounted(namespace, fault)
    assert fault.pod
    if fault.detail is Detail.PODS_TERMINATING:
        return _terminating(fault, fault.pod, cluster.now)
    if fault.detail in _OF_A_POD:
        return _OF_A_POD[fault.detail](fault, fault.pod)
    return _unscheduled(cluster, fault, fault.pod)


def object_at_fault(fault: Fault) -> Subject | None:
    """The one in its namespace that Kubernetes' message names, and that other jobs may need too."""
    source = fault.event or fault.pod
    if source is None or fault.detail not in _NAMED_BY:
        return None
    said = fault.event.message if fault.event else fault.pod.report.message if fault.pod else ""
    for pattern, kind in _NAMED_BY[fault.detail]:
        if found := pattern.search(said):
            config = "Secret" if "secret" in found[0].lower().split() else "ConfigMap"
            return Subject(kind or config, source.namespace, found.groups()[-1])
    return None


def describe_pod(pod: Pod) -> tuple[str, ...]:
    return _about(pod, "describe pod {pod}")


def force_delete(pod: Pod) -> tuple[str, ...]:
    return _about(pod, "delete pod {pod} --grace-period=0 --force")


def describe_node(name: str) -> tuple[str, ...]:
    return shell_command("kubectl describe node {node}", node=name)


def _about(pod: Pod, command: str, **names: str) -> tuple[str, ...]:
    return _within(pod.namespace, command, pod=pod.name, container=pod.report.container, **names)


def _within(namespace: str, command: str, **names: str) -> tuple[str, ...]:
    return shell_command("kubectl -n {namespace} " + command, namespace=namespace, **names)


def _who(fault: Fault, pod: Pod, one: str = "", several: str = "") -> str:
    """With the verb in the right number."""
    who = f"its Pod {pod.name} {one}" if fault.pods == 1 else f"{fault.pods:,} of its Pods {several}"
    return who.rstrip()


def _briefly(fault: Fault, then: str) -> str:
    if fault.attention is Attention.WAITING:
        return f"This normally clears in seconds. If it lasts, {then}"
    return then[0].upper() + then[1:]


def _node_lost(fault: Fault, pod: Pod) -> Words:
    return Words(
        f"its Pod {pod.name} is on node {pod.node}, which is not Ready",
        LOST_NODE,
        describe_node(pod.node) + _within(pod.namespace, "get pods -o wide"),
        fault.node.message if fault.node else "",
    )


def _bad_config(fault: Fault, pod: Pod) -> Words:
    said = fault.event.message if fault.event else pod.report.message
    cannot = f"{_who(fault, pod)} cannot start"
    if missing := _MISSING_CONFIG.search(said):
        kind, name = "Secret" if missing[1].lower() == "secret" else "ConfigMap", missing[2]
        advice = f"Create the {kind} in namespace {pod.namespace}, and the Pod starts by itself. "
        advice += "If the name is wrong, correct it and submit the job again."
        if pod.owner_name and name.startswith(pod.owner_name) and pod.owner_kind not in _MAKE_ONLY_PODS:
            advice = (
                f"It is named after its {pod.owner_kind}, whose controller should have made it: submit the "
                f"job again, and read that controller's log if it recurs. If the {kind} is yours, create it."
            )
        command = _about(pod, "get {kind} {name}", kind=kind.lower(), name=name)
        return Words(
            f"{cannot}: {kind} {name} does not exist", advice, command + describe_pod(pod), said, private=True
        )
    if missing := _MISSING_KEY.search(said):
        key, kind, name = missing.groups()
        advice = (
            f"Add the key to the {kind}, and the Pod starts by itself, "
            "or correct the job and submit it again."
        )
        command = _about(pod, "describe {kind} {name}", kind=kind.lower(), name=name)
        return Words(
            f"{cannot}: {kind} {name} has no key {key}",
            advice,
            command + describe_pod(pod),
            said,
            private=True,
        )
    advice = meaning_of(fault.event.reason if fault.event else pod.report.reason, said)
    which = f"container {pod.report.container}" if pod.report.container else "its containers"
    clause = f"{cannot}: the kubelet on {pod.node} cannot configure {which}"
    return Words(clause, advice or _READ_IT, describe_pod(pod), said)


def _bad_image(fault: Fault, pod: Pod) -> Words:
    return Words(
        f"{_who(fault, pod)} cannot pull the image "
        f"{pod.report.image or 'of container ' + pod.report.container}",
        meaning_of(pod.report.reason, pod.report.message)
        or "Check the image's name and tag, and the Pod's imagePullSecrets. If the image is only missing, "
        "push it, since the node keeps trying. If the name is wrong, correct it and submit the job again.",
        describe_pod(pod),
        pod.report.message or pod.report.reason,
        private=True,
    )


def _crashing(fault: Fault, pod: Pod) -> Words:
    report = pod.report
    ending = f" ({report.ending or report.reason})"
    if pod.stage is Stage.FAILED:
        clause = f"{fault.pods:,} of its Pods have failed one after another, the last on {pod.node}{ending}"
        if fault.pods == 1:
            clause = f"its Pod {pod.name} has failed on {pod.node}{ending}"
            clause += f", with {counted(report.restarts, 'restart')} of container {report.container}"
        logs = _about(pod, "logs {pod} -c {container}")
        if seconds := seconds_run(pod):
            clause += f", after {format_age(seconds)}"
        if fault.next_try:
            clause += f". Its Pod {fault.next_try.name} runs for now, as the next try"
    elif report.restarts:
        clause = f"container {report.container} of its Pod {pod.name} keeps crashing{ending}"
        clause += f", with {counted(report.restarts, 'restart')} so far"
        logs = _about(pod, "logs {pod} -c {container} --previous")
    else:
        clause, logs = f"container {report.container} of its Pod {pod.name} cannot be started{ending}", ()
    container = (
        next((c for c in pod.symptoms.containers if c.name == report.container), None)
        if pod.symptoms
        else None
    )
    signature = container.run.signature if container and container.run else None
    if signature:
        clause += f". Its last output shows {signature.words}"
    elif container and container.message:
        signature = signature_of(container.message)
    if "OOMKilled" in ending:
        limit = f" at its limit of {container.memory_limit}" if container and container.memory_limit else ""
        advice = (
            f"It ran out of memory{limit}. Raise its memory request and limit, or use less, "
            "and submit the job again."
        )
    elif signature:
        advice = signature.advice
    elif known := meaning_of(report.reason, report.message):
        advice = known
    elif INJECTED.match(report.container):
        advice = (
            "That container is injected, and is not the job's own. Show its log to an administrator, "
            "or turn off its injection."
        )
    elif report.ending.endswith("exit code 0"):
        advice = (
            "Its command ends, and its Pod restarts whatever ends. Keep it running, or submit it as a Job."
        )
    elif container and container.run and container.run.exit_code in MEANING_OF_CODE:
        advice = f"{MEANING_OF_CODE[container.run.exit_code]} Its log says more."
    elif logs:
        advice = "Read the container's logs. Delete the job if it cannot recover, so that its quota is freed."
    else:
        advice = f"Read the Pod's Events. If other jobs fail on {pod.node} too, tell an administrator."
    return Words(clause, advice, logs + describe_pod(pod), report.message)


def _outlived(fault: Fault, pod: Pod) -> Words:
    main = pod.symptoms.outlived if pod.symptoms else None
    assert pod.symptoms and main and main.run
    others = [each.name for each in pod.symptoms.containers if each.running]
    clause = (
        f"container {main.name} of its Pod {pod.name} {'failed' if main.run.exit_code else 'finished'} "
        f"at {format_time(main.run.finished)} ({main.run}), but {listed(others)} still "
        f"{'runs and keeps' if len(others) == 1 else 'run and keep'} the Pod from ending"
    )
    advice = (
        f"Unless {listed(others)} still has work to do, delete the job. From now on have it exit with "
        f"{main.name}, make it a native sidecar (an init container with restartPolicy: Always), "
        "or turn off its injection."
    )
    name = main.name if main.run.exit_code else others[0]
    return Words(clause, advice, _about(pod, "logs {pod} -c {name}", name=name) + describe_pod(pod))


def _no_volume(fault: Fault, pod: Pod) -> Words:
    commands = _about(pod, "get persistentvolumeclaims") + describe_pod(pod)
    said = pod.unbound.refusal if pod.unbound else fault.event.message if fault.event else ""
    if missing := _MISSING_CLAIM.search(said):
        advice = (
            f"Create the claim in namespace {pod.namespace}, or correct its name and submit the job again."
        )
        clause = f"{_who(fault, pod)} cannot be scheduled: PersistentVolumeClaim {missing[1]} does not exist"
        return Words(clause, advice, commands, said)
    patience = (
        "It may still come by itself. If this lasts, read" if fault.attention is Attention.WAITING else "Read"
    )
    advice = f"{patience} the Events of the {'claim' if pod.unbound else 'Pod'}, which say what it waits for."
    if VOLUME_ELSEWHERE.search(said):
        advice = (
            "Its volume is in a zone, or on a node, where the Pod cannot run. Run the "
            "job there, or create the "
            "claim again with a StorageClass that has volumeBindingMode: WaitForFirstConsumer."
        )
    if not pod.unbound:
        return Words(f"{_who(fault, pod)} cannot mount a volume on node {pod.node}", advice, commands, said)
    if fault.node_due:
        advice = "A node is being added for it. If this lasts, look at the autoscaler's Events."
    claims = pod.unbound.claims
    volume = f"PersistentVolumeClaim {' or '.join(claims[:3])}" if claims else "a volume"
    if len(claims) == 1:
        commands = _about(pod, "describe persistentvolumeclaim {claim}", claim=claims[0]) + describe_pod(pod)
    return Words(f"{_who(fault, pod, 'waits', 'wait')} for {volume}", advice, commands, said)


def _gated(fault: Fault, pod: Pod) -> Words:
    gates = pod.unbound.gates if pod.unbound else ()
    # Kueue keeps some of its own gates until the others have gone.
    foreign = [gate for gate in gates if gate not in _KUEUES_GATES]
    advice = (
        "The controller that owns the gate removes it. If this lasts, "
        "check that it runs, and what it waits for."
    )
    if gates and not foreign:
        advice = f"{_KUEUES_GATES[gates[0]]} If this lasts, look at the logs of Kueue's controller."
    clause = f"{_who(fault, pod, 'is', 'are')} held by the scheduling gate {' and '.join(gates[:3])}"
    return Words(
        clause, advice, _about(pod, "get pod {pod} -o {path}", path="jsonpath={.spec.schedulingGates}")
    )


def _starting(fault: Fault, pod: Pod) -> Words:
    advice = (
        "This normally passes by itself; a large image takes minutes. If it lasts, read the Pod's Events."
    )
    if fault.attention is not Attention.WAITING:
        advice = "That has taken too long to pass by itself. Read the Pod's Events."
    if fault.event:
        clause = f"{_who(fault, pod)} cannot be set up on node {pod.node}"
        advice = "The node keeps trying. If this lasts, give that message to an administrator."
        return Words(clause, advice, describe_pod(pod) + describe_node(pod.node), fault.event.message)
    if not pod.node:
        state = "waiting for the scheduler to look"
        advice = _briefly(fault, "check that kube-scheduler is running.")
    elif pod.report.reason == "NotReady":
        state = f"running on {pod.node}, but not Ready"
        advice = "If this lasts, look at the Pod's readiness probe and its logs."
    else:
        doing = "running init containers" if pod.report.reason == "PodInitializing" else "starting"
        if pod.report.reason == "PodInitializing":
            advice += " An init container's log shows what it waits for."
        state = f"{doing} on {pod.node}"
    others = (
        f", and {fault.pods - 1:,} more are starting"
        if fault.pods > 2
        else ", as is one more" * (fault.pods - 1)
    )
    return Words(f"its Pod {pod.name} is {state}{others}", advice, describe_pod(pod))


def _terminating(fault: Fault, pod: Pod, now: float) -> Words:
    lost = ", which is not Ready" if fault.node and fault.node.lost else ""
    ends = "ends" if pod.grace_ends > now else "ended"
    others = (
        f", and so {'is' if fault.pods == 2 else 'are'} {fault.pods - 1:,} more" if fault.pods > 1 else ""
    )
    return Words(
        f"its Pod {pod.name} is still Terminating on node {pod.node}{lost}{others}",
        f"Its grace period {ends} at {format_time(pod.grace_ends)}. {STUCK_TERMINATING}",
        describe_pod(pod) + describe_node(pod.node) + force_delete(pod),
    )


_OF_A_POD: dict[Detail, Callable[[Fault, Pod], Words]] = {
    Detail.NODE_LOST: _node_lost,
    Detail.CONTAINER_CONFIG_ERROR: _bad_config,
    Detail.IMAGE_PULL_FAILED: _bad_image,
    Detail.CONTAINER_CRASHING: _crashing,
    Detail.MAIN_CONTAINER_EXITED: _outlived,
    Detail.VOLUME_UNAVAILABLE: _no_volume,
    Detail.PODS_GATED: _gated,
    Detail.PODS_STARTING: _starting,
}


def has_an_empty_pool(fault: Fault) -> bool:
    """The autoscaler knows a node group with its labels, so they are no mistake."""
    if fault.detail is not Detail.NO_MATCHING_NODE or not fault.event:
        return bool(fault.node_due) and fault.detail is Detail.NO_MATCHING_NODE
    event = fault.event
    if event.topic is Topic.NODE_COMING or event.reason == "FailedScaleUp":
        return True
    if event.reason == "NotTriggerScaleUp":
        return bool(_TOO_SMALL.search(event.message))
    # Karpenter gives each NodePool's reason in turn.
    return not all(map(_NO_POOL_MATCHES.search, event.message.split("; ")))


def _to_fill_the_pool(fault: Fault) -> str:
    lacking = _TOO_SMALL.findall(fault.event.message) if fault.event else []
    if fault.event and not lacking and (known := meaning_of(fault.event.reason, fault.event.message)):
        return known
    if not lacking:
        return "Fix what keeps the autoscaler from adding such a node, or have one added by hand."
    return (
        f"A node group has its labels, but the autoscaler expects too little {listed(lacking)} of its nodes. "
        "Ask for less, or have an administrator declare what they have in the group's node template."
    )


def _unscheduled(cluster: Cluster, fault: Fault, pod: Pod) -> Words:
    assert pod.unbound
    cannot, said = f"{_who(fault, pod)} cannot be scheduled", pod.unbound.refusal
    commands = describe_pod(pod)
    if pod.stage is Stage.UNTRIED:
        clause = f"the scheduler {pod.unbound.scheduler} has not looked at its Pod {pod.name}"
        return Words(
            clause, "If this lasts, check the Pod's schedulerName, and that this scheduler runs.", commands
        )
    if fault.fit and fault.fit.detail:
        why, advice, more = describe_fit(cluster, fault.fit)
        if fault.pods > 1 and why.startswith("it "):
            why = "each" + why.removeprefix("it")
        if has_an_empty_pool(fault):
            labels = fault.fit.placement.label_selector or "its node affinity"
            why, advice = f"no node matches {labels} now", _to_fill_the_pool(fault)
        clause, commands = f"{cannot}: {why}", more + commands
        if fault.tied_by_volume:
            clause += ". Its volume keeps it off the other nodes"
            advice += (
                " Only a node that can reach its volume will do: see the PersistentVolume's node affinity."
            )
    else:
        clause = cannot
        advice = (
            "In the scheduler's message, look for the reason that applies to the nodes that it is meant for."
        )
        if not (cluster.sees_every_node and cluster.sees_every_pod):
            advice += " More could be told with permission to list Nodes, and the Pods of every namespace."
    if pod.stage is Stage.FAILED:
        clause += ". Its Pods are killed for that" + (" again and again" if fault.pods > 1 else "")
        said = pod.report.message or said
    if fault.node_due:
        clause += ". A node is being added for it"
        advice = "It should start once the node has joined. If this lasts, look at the autoscaler's Events."
    elif fault.event and fault.event.topic is Topic.NODE_COMING:
        promised = format_time(fault.event.last_seen)
        clause += f". The autoscaler promised it a node at {promised}, but it has got none"
        advice += " Look at the autoscaler's Events too."
        return Words(clause, advice, commands, said)
    elif fault.event:
        clause += ". The autoscaler is adding no node for it"
        if not (fault.fit and fault.fit.detail):
            # Nothing else says why the nodes that there are will not do.
            return Words(clause, advice, commands, said)
    elif cluster.may_scale_up and fault.fit and fault.fit.detail:
        advice = (
            "An autoscaler may still add a node that suits it. If none comes: "
            f"{advice[0].lower()}{advice[1:]}"
        )
    return Words(clause, advice, commands, fault.event.message if fault.event else said)


def _refused(namespace: str, fault: Fault) -> Words:
    assert fault.event
    said = _OPENING.sub("", fault.event.message)
    again = "Correct the job and submit it again"
    if found := _QUOTA.search(said):
        by, command = (
            f"ResourceQuota {found[1]}",
            _within(namespace, "describe resourcequota {name}", name=found[1]),
        )
        advice = (
            "Kueue does not look at ResourceQuotas. Ask for less, "
            "or have the ResourceQuota raised or removed."
        )
        if "must specify" in said or "match these scopes" in said:
            advice = meaning_of("", said)
    elif found := _POD_SECURITY.search(said):
        by, advice = (
            f"PodSecurity {found[1]}",
            "Give the Pods the securityContext that it asks for, and submit again.",
        )
        command = shell_command("kubectl get namespace {name} --show-labels", name=namespace)
    elif _LIMIT_RANGE.search(said):
        by, advice = "a LimitRange", f"{again}, with requests and limits that the LimitRange allows."
        command = _within(namespace, "describe limitranges")
    elif call := failed_call(said):
        by = f"the API server, which cannot call the webhook {call.webhook}"
        advice = f"{meaning_of('', said) or 'An administrator must repair that webhook.'} The Pods then come."
        command = ("kubectl get mutatingwebhookconfigurations,validatingwebhookconfigurations",)
    elif found := _WEBHOOK.search(said):
        by, command = f"the admission rule {found[1]}", ()
        advice = meaning_of("", said) or (
            "If the message asks something of the job, change that and submit it again. "
            "Otherwise it is for whoever runs that rule."
        )
    elif found := _ACCOUNT.search(said):
        by, advice = (
            f"the API server: ServiceAccount {found[1]} does not exist",
            f"Create it. Or: {again.lower()}.",
        )
        command = _within(namespace, "get serviceaccounts")
    else:
        by, advice, command = "the API server", meaning_of("", said) or _READ_IT, ()
    events = _within(
        namespace, "get events --field-selector involvedObject.name={name}", name=fault.event.name
    )
    return Words(f"its Pods are refused by {by}", advice, command + events, said)


def _missing(namespace: str, fault: Fault) -> Words:
    if pod := fault.pod:
        clause = f"it has no Pod since {pod.name} failed ({pod.report.ending or pod.report.reason})"
        advice = "Its owner may make another. If none comes, submit the job again."
        return Words(clause, advice, describe_pod(pod), pod.report.message)
    advice = _briefly(fault, "check that the job was resumed and its operator runs.")
    return Words("it has no Pod", advice, _within(namespace, "get events --field-selector type=Warning"))


def _miscounted(namespace: str, fault: Fault) -> Words:
    if fault.pod:
        clause = (
            f"its Pods all run or have succeeded, yet {fault.pod.name}, which succeeded, counts as not ready"
        )
        advice = (
            "Kueue will evict it at the PodsReady deadline. "
            "Keep every Pod of the group running until the others "
            "end, or have Kueue's waitForPodsReady timeouts raised. Kueue v0.20 counts such a Pod as ready."
        )
    else:
        clause = "its Pods all run, yet its PodsReady condition is False"
        advice = _briefly(fault, "Kueue evicts it at the deadline: check its operator.")
    return Words(clause, advice, _within(namespace, "get pods"))
