"""Records, and jobs that take their steps."""

from kueue_exporter.history.record import Record
from tests.support.kueue import SHORT, T0, admitted, condition, owned_by, pending, workload


def record(name, namespace="ml", ended=T0, **fields):
    return Record(
        "Workload",
        namespace,
        name,
        f"uid-{name}",
        T0 - 60,
        ended,
        **{"outcome": "succeeded", "summary": ("Done. " * 50,), "seen": True} | fields,
    )


def job(*conditions, name="job-train-1", **parts):
    return workload(name, *conditions, gpus=2, metadata=owned_by(name.removeprefix("job-")[:-2]), **parts)


def preempted(when, by="uid-urgent"):
    said = f"Preempted to accommodate a workload (UID: {by}, JobUID: UNKNOWN) due to prioritization"
    return [
        pending(SHORT, when=when),
        condition("Evicted", True, "Preempted", said, when),
        condition("Preempted", True, "InClusterQueue", said, when),
    ]


def finished(start, end, reason="Failed", message="Job has reached the specified backoff limit"):
    return [*admitted(start), condition("Finished", True, reason, message, end)]
