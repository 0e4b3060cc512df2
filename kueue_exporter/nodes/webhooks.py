"""Admission webhooks that the API server cannot call. That is never the job's fault."""

import re
from typing import NamedTuple

from kueue_exporter.model.findings import Subject

# One server answers for all of them.
KUEUES_WEBHOOK = Subject("Webhook", None, "kueue")
_SIGN = "failed calling webhook"
_FAILED_CALL = re.compile(rf'{_SIGN} "([\w.-]{{1,253}})"(?:[^"]{{0,100}}"https://([^/"]+)(/[^?"]*))?')
# Kubebuilder gives every project such names: OpenTelemetry has an mpod.kb.io, and JobSet a vjobset.kb.io.
_KUBEBUILDER_NAME = re.compile(r"[mv][a-z]+\.kb\.io")
_KUEUES_PATH = re.compile(r"/(mutate|validate)-(-v1-pod|batch-v1-job|kueue-x-k8s-io-.*)")
_KUEUES_NAME = re.compile(r"[mv](job|workload|clusterqueue|resourceflavor|cohort)\.kb\.io")


class FailedCall(NamedTuple):
    webhook: str
    is_kueues: bool


def failed_call(message: str) -> FailedCall | None:
    """A webhook that answers, and denies the request, is not one."""
    if _SIGN not in message or not (found := _FAILED_CALL.search(message)):
        return None
    name, host, path = found.groups()
    if not host:
        kueues = bool(_KUEUES_NAME.fullmatch(name))
    elif ".svc" in host:
        kueues = "kueue" in host.partition(".")[0] or "kueue-x-k8s-io" in path
    else:
        kueues = bool(_KUEUES_PATH.fullmatch(path))
    return FailedCall(name, kueues and bool(_KUBEBUILDER_NAME.fullmatch(name)))
