"""An evaluation of the cluster as it would be after a change."""

from dataclasses import replace
from typing import Any

from kueue_exporter.engine.evaluate import evaluate
from kueue_exporter.engine.result import Result
from kueue_exporter.kube.informer.objects import Objects


def evaluate_with(result: Result, **kueue: Objects[Any]) -> Result:
    """At the same moment and with the same memory. The keywords are fields of KueueObjects."""
    changed: dict[str, Any] = kueue
    snapshot = replace(result.snapshot, kueue=replace(result.snapshot.kueue, **changed))
    return evaluate(snapshot, result.memory, result.now)
