"""Pending Workloads that Kueue has taken out of its queue, and will not put back by itself."""

import re

from kueue_exporter.model.codes import Code, Detail
from kueue_exporter.model.job import Fact
from kueue_exporter.schedulers.kueue.api import Workload
from kueue_exporter.schedulers.kueue.workload.conditions import Conditions

# Before v0.20, reactivation lifts Requeued only where its reason is exactly Deactivated.
_NOT_LIFTED = "DeactivatedDueTo"
# Kueue tries again after any other internal error, such as a timeout.
_INVALID_CLAIM = re.compile(
    r": (?:Invalid value|Not found|Unsupported value|Required value|Forbidden)\b"
    r"|not found|is not mapped|^Workload uses DRA resources but"
)


def dead_end(workload: Workload, conditions: Conditions) -> Detail | None:
    """Of an active Workload that holds no quota."""
    requeued = conditions.false("Requeued")
    if requeued and requeued.reason.startswith(_NOT_LIFTED):
        return Detail.NOT_REQUEUED
    # Any other owner, such as a StatefulSet, makes the Pods again.
    if "WaitingForReplacementPods" in conditions.true and all(
        owner.kind == "Pod" for owner in workload.metadata.owner_references
    ):
        return Detail.NEEDS_REPLACEMENT_PODS
    return None


def has_invalid_claim(evidence: Fact) -> bool:
    return evidence.code is Code.DRA_RESOURCES_UNRESOLVED and bool(
        _INVALID_CLAIM.search(evidence.message or "")
    )
