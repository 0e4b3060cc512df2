"""For a Workload that is out of sync or keeps being evicted: what its code does not tell."""

from kueue_exporter.base.text import counted
from kueue_exporter.model.codes import Code
from kueue_exporter.model.findings import Explanation
from kueue_exporter.model.job import Job
from kueue_exporter.model.verdicts import Verdict
from kueue_exporter.schedulers.kueue.words.phrases import commands


def with_its_past(job: Job, verdict: Verdict, explanation: Explanation) -> Explanation:
    diagnosis = job.diagnosis
    if diagnosis.evidence.reason == "OutOfSync" and "prebuilt" in (diagnosis.evidence.message or ""):
        return Explanation(
            "Kueue finished this prebuilt Workload because it does not match its job, which will not start.",
            "Submit both again. The Workload needs an exact copy of the pod template, defaults included.",
            commands(Code.UNRECOGNIZED, namespace=job.namespace, name=job.name),
        )
    timeouts = dict(diagnosis.evictions).get("PodsReadyTimeout")
    ready = job.admission is not None and job.admission.ready
    if timeouts and verdict.code is Code.ADMITTED and not (verdict.cause or ready):
        return Explanation(
            f"Is admitted again, after {counted(timeouts, 'eviction')} for Pods that did not become ready.",
            "Check that its Pods have started this time. If they do not, Kueue evicts it again.",
            commands(Code.PODS_READY_TIMEOUT, namespace=job.namespace, name=job.name),
        )
    return explanation
