"""What stops every admitted job from starting: Kueue's own webhook, or kube-scheduler. Both page."""

from collections.abc import Collection, Iterator

from kueue_exporter.base.text import counted, shorten
from kueue_exporter.base.times import format_time
from kueue_exporter.kube.informer.objects import Objects
from kueue_exporter.model.codes import Trouble
from kueue_exporter.model.findings import Explanation, Finding, Series, Subject
from kueue_exporter.model.job import Job
from kueue_exporter.model.mentions import quoted
from kueue_exporter.model.troubles import SECONDS_OF_A_BRIEF_WAIT, TROUBLES
from kueue_exporter.nodes.cluster import Cluster
from kueue_exporter.nodes.events import Event
from kueue_exporter.nodes.faults import Fault
from kueue_exporter.nodes.pods import Pod, Stage
from kueue_exporter.nodes.webhooks import KUEUES_WEBHOOK, failed_call

_DEFAULT_SCHEDULER = ("", "default-scheduler")
# A controller that is still refused writes its Event again within this time.
_SECONDS_BETWEEN_REFUSALS = 1200
# A Pod's stage that began this soon after its creation may date from when it was placed.
_SECONDS_TO_START = 1800
_LONGEST_QUOTATION = 400
_WEBHOOK_FIXES = {
    "x509": "make the caBundle of Kueue's webhook configurations match its serving certificate, "
    "or renew that certificate",
    "no endpoints": "get Kueue's Pods running and Ready",
    "not found": "restore the webhook's Service, or remove the configurations that an uninstall has left",
    "": "check that Kueue's Pods run, and that the API server can reach them",
}


def outage_behind(fault: Fault) -> Trouble | None:
    """The one that this fault would be a sign of."""
    if fault.event and _is_of_kueues_webhook(fault.event):
        return Trouble.WEBHOOK_BROKEN
    return Trouble.KUBE_SCHEDULER_DOWN if fault.pod and _awaits_the_scheduler(fault.pod) else None


class Outages:
    """`faults` are those of the admitted Workloads."""

    def __init__(self, cluster: Cluster, workloads: Objects[Job], faults: Collection[Fault]) -> None:
        self._cluster, self._workloads = cluster, workloads
        signs = [(fault, trouble) for fault in faults if (trouble := outage_behind(fault))]
        found = (
            self._webhook([fault.event for fault, t in signs if t is Trouble.WEBHOOK_BROKEN and fault.event]),
            self._scheduler([fault for fault, t in signs if t is Trouble.KUBE_SCHEDULER_DOWN]),
        )
        self.findings = [finding for finding in found if finding]
        self.certain = {finding.trouble: finding for finding in self.findings if not finding.premature}

    def behind(self, job: Job) -> Finding | None:
        outage = job.diagnosis.from_pods.outage if job.diagnosis.from_pods else None
        return self.certain.get(outage) if outage else None

    def _webhook(self, of_jobs: list[Event]) -> Finding | None:
        """An Event outlives its fault, so it counts while a job still lacks its Pods, or while it recurs."""
        events = of_jobs or list(self._recurring())
        if not events:
            return None
        latest = max(events, key=lambda event: (event.last_seen, event.about))
        said, call = latest.message, failed_call(latest.message)
        assert call
        fix = next(fix for sign, fix in _WEBHOOK_FIXES.items() if sign in said)
        explanation = Explanation(
            f"The API server cannot call Kueue's own webhook {call.webhook}, "
            "so jobs or Pods cannot be created in any namespace that it covers.",
            f"No job is at fault. An administrator must {fix}. "
            f"Kubernetes says: {quoted(shorten(said[said.index('failed calling') :], _LONGEST_QUOTATION))}",
            (
                "kubectl get mutatingwebhookconfigurations,validatingwebhookconfigurations",
                "kubectl get pods,services -A -l app.kubernetes.io/name=kueue",
            ),
        )
        # One Event may stand for several outages.
        worked = max((pod.created for pod in self._cluster.pods.records() if pod.has_workload), default=0)
        if worked > latest.last_seen:
            return None  # It works again, and the controller that was refused is backing off.
        since = max(min(event.first_seen for event in events), worked)
        subject, series = KUEUES_WEBHOOK, (Series(Trouble.WEBHOOK_BROKEN),)
        sources = self._workloads, self._cluster.events
        return Finding(Trouble.WEBHOOK_BROKEN, subject, explanation, since, series=series, sources=sources)

    def _recurring(self) -> Iterator[Event]:
        cluster, long_enough = self._cluster, TROUBLES[Trouble.WEBHOOK_BROKEN].duration
        events = [
            event
            for event in (cluster.events.records() if cluster.events.up else ())
            if event.last_seen - event.first_seen >= long_enough
            and cluster.now - event.last_seen
            < min(_SECONDS_BETWEEN_REFUSALS, event.last_seen - event.first_seen)
            and _is_of_kueues_webhook(event)
        ]
        if events:
            # Whatever has been created since has passed the webhook.
            spaces = {event.namespace for event in events}
            pods = [pod.created for pod in cluster.pods.records() if pod.namespace in spaces]
            jobs = [job.created or 0 for job in self._workloads.records()]
            newest_pod, newest_job = max(pods, default=0), max(jobs, default=0)
            for event in events:
                if event.last_seen > max(newest_job, newest_pod if "pod.kb.io" in event.message else 0):
                    yield event

    def _scheduler(self, faults: list[Fault]) -> Finding | None:
        """Certain only if the Pods of several jobs wait, none made after them was tried, and all is quiet."""
        cluster = self._cluster
        if len(faults) < 2 or not cluster.sees_every_pod:
            return None
        tried = [pod for pod in cluster.pods.records() if _was_tried(pod)]
        newest = max((pod.created for pod in tried), default=0)
        waits = sorted(fault.since for fault in faults if fault.since >= newest)
        if len(waits) < 2:
            return None
        since = max([waits[1], *map(_tried_at_the_latest, tried)])
        explanation = Explanation(
            f"kube-scheduler has placed or refused no Pod since {format_time(since)} or earlier, "
            f"and has not looked at those of {counted(len(waits), 'admitted job')}.",
            "No job is at fault. An administrator must check kube-scheduler's Pods and its leader Lease, "
            "or tell the provider of a managed control plane.",
            (
                "kubectl -n kube-system get lease kube-scheduler -o yaml",
                "kubectl -n kube-system get pods -l component=kube-scheduler",
            ),
        )
        return Finding(
            Trouble.KUBE_SCHEDULER_DOWN,
            Subject("Scheduler", None, "default-scheduler"),
            explanation,
            since,
            series=(Series(Trouble.KUBE_SCHEDULER_DOWN),),
            sources=(self._workloads, cluster.pods),
            premature=cluster.now - since < SECONDS_OF_A_BRIEF_WAIT,
        )


def _is_of_kueues_webhook(event: Event) -> bool:
    call = failed_call(event.message)
    return bool(call and call.is_kueues)


def _awaits_the_scheduler(pod: Pod) -> bool:
    """A working scheduler says nothing of a Pod while its claims are being made or bound."""
    unbound = pod.unbound
    if not (unbound and pod.stage is Stage.UNTRIED and unbound.scheduler in _DEFAULT_SCHEDULER):
        return False
    return not (unbound.claims or (pod.symptoms and pod.symptoms.claims))


def _was_tried(pod: Pod) -> bool:
    """By kube-scheduler, for all that is known."""
    if pod.unbound:
        return bool(pod.unbound.refusal) and pod.unbound.scheduler in _DEFAULT_SCHEDULER
    return pod.owner_kind != "Node" and not any("/PodGroup/" in each for each in pod.links)


def _tried_at_the_latest(pod: Pod) -> int:
    recent = pod.stage in (Stage.CREATING, Stage.UNSCHEDULABLE) or pod.since - pod.created < _SECONDS_TO_START
    return pod.since if recent and not pod.ended else pod.created
