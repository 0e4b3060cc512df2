"""Why a job failed, in words: the first failure, whose fault it was, and the fix."""

import re
import signal

from kueue_exporter.base.text import counted, shell_command, shorten, some_of
from kueue_exporter.base.times import format_age
from kueue_exporter.model.failure import Blame, FailureReason
from kueue_exporter.model.findings import Explanation
from kueue_exporter.model.job import Job
from kueue_exporter.model.mentions import quoted
from kueue_exporter.model.signatures import Signature
from kueue_exporter.nodes.endings import INJECTED, MEANING_OF_CODE, Ending
from kueue_exporter.nodes.first_failure import Casualty, Postmortem
from kueue_exporter.nodes.meanings import meaning_of

_LONGEST_QUOTATION = 300
_WHOSE = {
    Blame.JOB: "The fault is the job's.",
    Blame.INFRASTRUCTURE: "The fault is the infrastructure's, not the job's.",
    Blame.SCHEDULER: "That was the scheduler's doing, not the job's fault.",
    Blame.UNKNOWN: "",
}
_SUBMITTER = "ray-job-submitter"
_AGAIN = "Then submit it again."
_SURVIVE = "In a Job, a podFailurePolicy that ignores DisruptionTarget lets it survive this."
_WHAT_HAPPENED = {
    FailureReason.DEADLINE_EXCEEDED: "{pod} ran out its activeDeadlineSeconds",
    FailureReason.STORAGE_EVICTED: "the kubelet evicted {pod} for lack of disk space",
    FailureReason.NODE_PRESSURE: "the kubelet evicted {pod}, because the node was under pressure",
    FailureReason.NODE_LOST: "{node} was lost, and with it Pod {name}",
    FailureReason.NODE_SHUTDOWN: "{node} shut down, and stopped Pod {name}",
    FailureReason.DRAINED: "{pod} was evicted through the Eviction API, as when a node is drained",
    FailureReason.DEVICE_UNHEALTHY: "{node} rejected Pod {name}, because of an unhealthy device ({called})",
    FailureReason.NODE_REJECTED: "{node} rejected Pod {name} ({called})",
    FailureReason.PREEMPTED: "{pod} was preempted",
    FailureReason.POD_DELETED: "{pod} was deleted before it had finished",
}
_KEEP_ITS_NODE = (
    "An autoscaler leaves a Pod alone that has the annotation karpenter.sh/do-not-disrupt: true, or "
    "cluster-autoscaler.kubernetes.io/safe-to-evict: false."
)
_FIXES = {
    FailureReason.DEADLINE_EXCEEDED: f"Raise activeDeadlineSeconds, or find out why it was slow. {_AGAIN}",
    FailureReason.NODE_LOST: f"Submit it again. {_SURVIVE}",
    FailureReason.NODE_SHUTDOWN: f"Submit it again. {_SURVIVE}",
    FailureReason.DRAINED: f"Submit it again. {_SURVIVE}",
    FailureReason.PREEMPTED: f"Submit it again, with a higher priority if it must not yield. {_SURVIVE}",
    FailureReason.DEVICE_UNHEALTHY: f"Ask an administrator to cordon and repair {{node}}. {_AGAIN}",
    FailureReason.NODE_REJECTED: "Submit it again. If this recurs, ask an administrator to cordon {node}.",
    FailureReason.POD_DELETED: "Submit it again. The API server's audit log tells who deleted the Pod.",
}
# The node is sound, and would reject the same Pod again.
_OF_A_KUBELETS_POLICY = ("TopologyAffinityError", "SMTAlignmentError", "SysctlForbidden", "AppArmor")
# By Kubernetes' message. The first that matches counts.
_TO_START = (
    ("Insufficient|Too many pods", "Ask for less, or submit it again when its nodes have room."),
    ("(?i)volume|claim", "Correct the volume or claim that the message names."),
    ("taint", "Give its Pods a toleration for the taint of the nodes that they are meant for."),
    ("affinity|selector", "Correct its node selector or affinity."),
    ("(?i)image|pull", "Check the image's name and tag, and the Pod's imagePullSecrets."),
    (".", "Correct what the message names."),
    ("", "Read the Events of its namespace."),
)
_PRINT_MESSAGE = (
    "kubectl -n {namespace} get pod {pod} -o "
    'jsonpath={{.status.{statuses}[?(@.name=="{container}")].{state}.terminated.message}}'
)


def describe_failure(job: Job, found: Postmortem, quoting: bool = True) -> Explanation:
    """Without `quoting` it holds no message from the cluster."""
    first, failure = found.first, found.failure
    if first is None:
        sentences, advice = _without_a_pod(job, found, quoting)
    elif found.never_started:
        sentences, advice = _never_started(found, first, quoting)
    else:
        sentences = [_capital(_what_happened(first)) + ".", _says(first.ending.message, quoting)]
        sentences += [_shows(first.ending, failure.hint), *_among_the_others(found, first)]
        repeats = found.run.message.strip(". ") in first.ending.message
        sentences.append(_controller_says(found, quoting and not repeats))
        advice = _fix(first, failure.hint)
        unproved = failure.blame is Blame.UNKNOWN and not failure.hint
        if unproved and (known := meaning_of("", found.run.message)):
            advice = f"{known} {_AGAIN}"
    summary = " ".join(filter(None, ["Finished: failed.", *sentences, _WHOSE[failure.blame]]))
    return Explanation(summary, advice, _commands(job, first))


def _capital(text: str) -> str:
    return text[0].upper() + text[1:]


def _quotation(message: str) -> str:
    return quoted(shorten(" ".join(message.split()).rstrip("."), _LONGEST_QUOTATION))


def _says(message: str, quoting: bool, who: str = "Kubernetes") -> str:
    return f"{who} says: {_quotation(message)}." if quoting and message.strip(". ") else ""


def _controller_says(found: Postmortem, quoting: bool) -> str:
    return f"{_quotation(found.run.message)}." if quoting and found.run.message.strip(". ") else ""


def _shows(ending: Ending, hint: Signature | None) -> str:
    if hint is None or ending.program:
        return ""
    return f"Its {'termination message' if ending.hint else 'status'} shows {hint.words}."


def _node(casualty: Casualty) -> str:
    return f"node {casualty.node}" if casualty.node else "its node"


def _what_happened(casualty: Casualty) -> str:
    ending = casualty.ending
    pod = f"Pod {casualty.pod}" + (f" on node {casualty.node}" if casualty.node else "")
    if ending.called == "DeletionByDeviceTaintManager":
        return f"{pod} was evicted, because its device was tainted"
    if not _is_a_containers(ending):
        plain = "{pod} failed" + (" ({called})" if ending.called else "")
        fields = {"pod": pod, "name": casualty.pod, "node": _node(casualty), "called": ending.called}
        return _WHAT_HAPPENED.get(ending.reason, plain).format_map(fields)
    who = f"{'init ' if ending.init else ''}container {ending.container} of {pod}"
    restarts = f", and was restarted {counted(ending.restarts, 'time')}" if ending.restarts else ""
    if ending.reason is FailureReason.OUT_OF_MEMORY:
        limit = (
            f"at its limit of {ending.memory_limit}" if ending.memory_limit else "with no limit of its own"
        )
        return f"{who} ran out of memory {limit} (OOMKilled, exit code {ending.exit_code}){restarts}"
    if ending.reason is FailureReason.START_ERROR:
        why = "may not be executed" if ending.hint is Signature.PERMISSION_DENIED else "was not found"
        return f"{who} could not start" + (f": {ending.program} {why} in its image" if ending.program else "")
    return f"{who} exited with code {ending.exit_code}{_signal(ending.exit_code or 0)}{restarts}"


def _is_a_containers(ending: Ending) -> bool:
    own = FailureReason.OUT_OF_MEMORY, FailureReason.START_ERROR, FailureReason.EXIT_CODE
    return ending.reason in own or ending.hint is not None


def _signal(exit_code: int) -> str:
    named = signal.SIGILL, signal.SIGABRT, signal.SIGFPE, signal.SIGKILL, signal.SIGSEGV, signal.SIGTERM
    return next((f" ({each.name})" for each in named if exit_code == 128 + each), "")


def _alike(one: Casualty, other: Casualty) -> bool:
    return (one.ending.reason, one.ending.exit_code) == (other.ending.reason, other.ending.exit_code)


def _among_the_others(found: Postmortem, first: Casualty) -> list[str]:
    tied = [each.pod for each in found.others if each.ending.at == first.ending.at]
    sentences = []
    if tied:
        sentences.append(f"{some_of(tied, 3)} failed in the same second, so which was first is not certain.")
    if rest := len(found.others) - len(tied):
        late = any(each.ending.at < first.ending.at for each in found.others)
        sentences.append(f"{counted(rest, 'other Pod')} failed {'with' if late else 'after'} it.")
    if unlike := [each for each in found.earlier if not _alike(each, first)]:
        sentences.append(f"In an earlier attempt, {_what_happened(unlike[0])}.")
    elif found.earlier:
        nodes = {each.node for each in (first, *found.earlier)} - {""}
        where = ", all on that node" if len(nodes) == 1 else f", on {len(nodes)} nodes in all" * bool(nodes)
        sentences.append(f"{counted(len(found.earlier), 'Pod')} had failed in the same way before{where}.")
    return sentences


def _fix(first: Casualty, hint: Signature | None) -> str:
    ending = first.ending
    if ending.reason is FailureReason.OUT_OF_MEMORY:
        more = "Raise its memory request and limit" if ending.memory_limit else "Request the memory it needs"
        return f"{more}, or make it use less. {_AGAIN}"
    if ending.called in _OF_A_KUBELETS_POLICY or ending.called.startswith(("OutOf", "NodeAffinity")):
        return f"{meaning_of(ending.called, ending.message)} {_AGAIN}"
    if ending.reason is FailureReason.DRAINED and ending.called in ("Evicted", "ScaleDown"):
        return f"Submit it again. {_KEEP_ITS_NODE} {_SURVIVE}"
    if ending.reason in _FIXES:
        return _FIXES[ending.reason].format(node=_node(first))
    if ending.reason in (FailureReason.STORAGE_EVICTED, FailureReason.NODE_PRESSURE):
        if ending.blame is not Blame.JOB:
            return f"Submit it again. If it recurs, ask an administrator what fills {_node(first)}."
        if ending.reason is FailureReason.NODE_PRESSURE:
            return f"It used far more than it requested. Raise its request, or make it use less. {_AGAIN}"
        if ending.limited_by:
            return (
                f"The limit of the injected container {ending.limited_by} binds the whole Pod. Raise it, "
                f"give the job's own containers an ephemeral-storage limit, or write less. {_AGAIN}"
            )
        return f"Write less there, raise its sizeLimit or ephemeral-storage, or use a volume. {_AGAIN}"
    if ending.program:
        return f"Correct the command or the image. {_AGAIN}"
    if INJECTED.match(ending.container) and not hint:
        return (
            "That container is injected, and is not the job's own. Submit it again. If it recurs, show "
            f"its log to an administrator, who should check what it needs on {_node(first)}."
        )
    if hint is Signature.GPU_NOT_FOUND and ending.blame is Blame.INFRASTRUCTURE:
        return f"Ask an administrator to cordon {_node(first)} and check its GPUs and driver. {_AGAIN}"
    if hint:
        relays = " The submitter only reports it: read the Ray head's logs." * (
            ending.container == _SUBMITTER
        )
        return f"{hint.advice}{relays} {_AGAIN}"
    if ending.reason is FailureReason.START_ERROR:
        return f"The container's termination message has the runtime's reason. Correct that. {_AGAIN}"
    if ending.reason is not FailureReason.EXIT_CODE:
        known = meaning_of(ending.called, ending.message) or "Read the Pod's status and Events."
        return f"{known} {_AGAIN}"
    if ending.message:
        return f"The kubelet killed it for that. Correct the probe or hook, or give it more time. {_AGAIN}"
    logs = "The container's logs tell why."
    if first.gone:
        keep = " With restartPolicy Never, failed Pods stay." if ending.restarts else ""
        logs = f"The Pod has been deleted, so its logs are only where your cluster collects them.{keep}"
    unproved = (
        "The exit code alone does not tell whose fault it was." if ending.blame is Blame.UNKNOWN else ""
    )
    meaning = MEANING_OF_CODE.get(ending.exit_code or 0, unproved)
    return f"{meaning} {logs} Fix the cause, and submit it again.".strip()


def _never_started(found: Postmortem, first: Casualty, quoting: bool) -> tuple[list[str], str]:
    ending = first.ending
    never = "never scheduled" if ending.reason is FailureReason.UNSCHEDULABLE else "never started"
    place = f" on node {first.node}" if first.node else ""
    what = f"Pod {first.pod} was {never}{place}" if first.pod else "its Pods could not be created"
    fix = meaning_of(ending.called, ending.message)
    fix = fix or next(advice for pattern, advice in _TO_START if re.search(pattern, ending.message))
    said = _says(ending.message, quoting)
    if found.past_deadline:
        sentence = f"It ran out its deadline, because {what} ({ending.called})."
        return [sentence, said], f"A longer deadline is no cure. {fix}"
    return [f"{_capital(what)} ({ending.called}).", said, _controller_says(found, quoting)], f"{fix} {_AGAIN}"


def _without_a_pod(job: Job, found: Postmortem, quoting: bool) -> tuple[list[str], str]:
    """No rule fits, so it leads with what the cluster says."""
    run, sentences = found.run, [_controller_says(found, quoting)]
    if found.past_deadline:
        sentences.insert(0, f"It ran out its deadline, {format_age(run.until - run.since)} after admission.")
        sentences += [f"Earlier, {_what_happened(each)}." for each in found.earlier[-1:]]
        return sentences, _FIXES[FailureReason.DEADLINE_EXCEEDED]
    news = {each.message: each for each in found.said if each.message.rstrip(".") not in run.message}
    mute = [each for each in found.said if not each.message and each.kind != "Pod"]
    for each in list(news.values())[:2]:
        sentences.append(_says(each.message, quoting, f"{each.kind} {each.name} ({each.reason})"))
    sentences += [
        f"{each.kind} {each.name} reports {_quotation(each.reason)}." for each in mute[:1] if quoting
    ]
    if run.hint:
        return [*sentences, f"Its status shows {run.hint.words}."], f"{run.hint.advice} {_AGAIN}"
    if any(each.reason == "BackOff" and "restarting" in each.message for each in found.said):
        gone = "Its container kept restarting, and its Pod has been deleted with its logs."
        return [*sentences, gone], "Submit it again with restartPolicy Never, under which failed Pods stay."
    said = [("", run.message), *((each.reason, each.message) for each in news.values())]
    if known := next(filter(None, (meaning_of(*each) for each in said)), ""):
        return sentences, known
    owner = f"its {job.owner_kind}" if job.owner_kind else "it"
    advice = f"No failed Pod of it can be seen. Read the status and Events of {owner}. {_AGAIN}"
    return sentences, advice


def _commands(job: Job, first: Casualty | None) -> tuple[str, ...]:
    names = {"namespace": job.namespace, "kind": (job.owner_kind or job.kind).lower()}
    names["name"] = job.owner_name or job.name
    of_owner = shell_command("kubectl -n {namespace} describe {kind} {name}", **names)
    if first is None:
        return of_owner
    ending, lines = first.ending, []
    names |= {"pod": first.pod, "container": ending.container, "node": first.node}
    names["statuses"] = "initContainerStatuses" if ending.init else "containerStatuses"
    names["state"] = "lastState" if ending.restarted else "state"
    if not first.gone:
        if _is_a_containers(ending) and ending.reason is not FailureReason.START_ERROR:
            lines.append(
                "kubectl -n {namespace} logs {pod} -c {container}" + " --previous" * ending.restarted
            )
        lines += [_PRINT_MESSAGE] * ending.has_termination_message
        lines.append("kubectl -n {namespace} describe pod {pod}")
    if ending.blame is Blame.INFRASTRUCTURE:
        lines.append("kubectl describe node {node}")
    return (*(command for line in lines for command in shell_command(line, **names)), *of_owner)
