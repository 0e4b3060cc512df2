"""What a finished Workload says of its end. Kueue copies the job's message, which can hold its output."""

import re

from msgspec.structs import replace

from kueue_exporter.base.sharing import shared
from kueue_exporter.base.text import MAX_NAME_LENGTH
from kueue_exporter.kube.meta import main_owner
from kueue_exporter.model.job import Diagnosis, Finish
from kueue_exporter.model.signatures import signature_of
from kueue_exporter.nodes.program_output import status_message
from kueue_exporter.schedulers.kueue.api import Workload
from kueue_exporter.schedulers.kueue.workload.conditions import Conditions

# Their messages are the Job controller's and the kubelet's own.
_PLAIN_KINDS = ("Job", "Pod")
_KUEUES_REASONS = ("OutOfSync", "OwnerNotFound", "WorkloadSliceReplaced", "AdmissionChecksRejected")
_KUBERAYS_OWN = re.compile(
    r"The RayJob has passed the \w{1,40}Seconds|Job submission has failed\. Reason: \w{1,40}"
    r"|Job entrypoint command failed with exit code \d{1,3}"
)


def add_finish(diagnosis: Diagnosis, workload: Workload, conditions: Conditions) -> None:
    kind, evidence = main_owner(workload.metadata.owner_references).kind, diagnosis.evidence
    message, hint = evidence.message or "", None
    if message and evidence.reason not in _KUEUES_REASONS:
        hint = None if kind in _PLAIN_KINDS and "\n" not in message else signature_of(message)
        if own := _KUBERAYS_OWN.match(message):
            message = own[0]
        elif kind != "Job" or "\n" in message:
            message = status_message(kind, message)
        # A known signature in what is left shows that a program wrote that too.
        if hint and signature_of(message.partition("(output withheld")[0]):
            message = ""
        diagnosis.evidence = replace(evidence, message=shared(message) or None)
    ready = conditions.all.get("PodsReady")
    was_ready = (ready.status == "True" or ready.reason == "WaitForRecovery") if ready else None
    first_slice = workload.metadata.annotations.first_slice[:MAX_NAME_LENGTH]
    diagnosis.finish = shared(Finish(hint, was_ready, first_slice))
