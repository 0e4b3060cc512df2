"""What Kueue's webhooks and the Workload's schema refuse, so that no Workload is ever made."""

from collections import Counter

from kueue_exporter.model.job_kinds import JOB_KINDS
from kueue_exporter.schedulers.kueue.check.answers import Answer, never
from kueue_exporter.schedulers.kueue.check.manifests import (
    MIN_PARALLELISM,
    PREFIX,
    Manifest,
    PodSet,
    positive_number,
)
from kueue_exporter.schedulers.kueue.config import Config

_ELASTIC = f"{PREFIX}elastic-job"
_ELASTIC_KINDS = {kind.name for kind in JOB_KINDS.values() if kind.elastic}
_MOST_POD_SETS = 18
# The most that earlier releases take, by the release that raised it.
_EARLIER_MOST_POD_SETS = {"v0.19": 10, "v0.18": 8}


def validate(config: Config, job: Manifest, notes: list[str]) -> None:
    _validate_pod_sets(job, notes)
    if job.kind == "Workload":
        return
    elastic = job.metadata.annotations.get(_ELASTIC) == "true"
    elastic = elastic and dict(config.feature_gates).get("ElasticJobsViaWorkloadSlices", True)
    if elastic and job.queued_kind not in _ELASTIC_KINDS:
        raise _refused(f"a {job.kind} cannot be elastic", f"Remove the annotation {_ELASTIC}.")
    if job.keeps_ray_cluster:
        raise _refused(
            "its RayCluster would hold quota after the job ends", "Set spec.shutdownAfterJobFinishes to true."
        )
    if job.spark_mode != "cluster":
        raise _refused("its driver would run outside the queue", "Set spec.mode to cluster.")
    if job.autoscales and job.kind == "SparkApplication":
        raise _refused("it has dynamic allocation", "Set spec.dynamicAllocation.enabled to false.")
    if job.autoscales and not elastic:
        raise _refused(
            "only an elastic job may set enableInTreeAutoscaling",
            f'Turn it off, or set the annotation {_ELASTIC} to "true", '
            "which needs Kueue's feature gate ElasticJobsViaWorkloadSlices.",
        )
    label = f"{PREFIX}max-exec-time-seconds"
    if positive_number(job.metadata.labels.get(label, "1")) is None:
        raise _refused(f"its label {label} is not a number above 0", "Give it in seconds, as in 3600.")
    if job.queued_kind == "Job" and MIN_PARALLELISM in job.metadata.annotations:
        _validate_min_parallelism(job.pod_sets[0], elastic)
    for pod_set in job.pod_sets:
        _validate_topology(pod_set)


def _refused(why: str, advice: str) -> Answer:
    return never(f"Kueue would refuse it: {why}.", advice)


def _validate_pod_sets(job: Manifest, notes: list[str]) -> None:
    count = len(job.pod_sets)
    if count > _MOST_POD_SETS:
        raise _refused(
            f"it has {count:,} pod sets, and a Workload takes at most {_MOST_POD_SETS}",
            "Merge those that have the same template, or split the job.",
        )
    if release := next((name for name, most in _EARLIER_MOST_POD_SETS.items() if count > most), ""):
        notes.append(f"Its {count} pod sets need Kueue {release} or later.")
    # Kueue itself names the pod sets of a pod group.
    names = Counter(each.name.lower() for each in job.pod_sets if job.kind != "Pod")
    if repeated := [name for name, times in names.items() if times > 1]:
        raise _refused(f"two of its pod sets would be named {repeated[0]}", "Give its group another name.")


def _validate_min_parallelism(pod_set: PodSet, elastic: bool) -> None:
    if elastic:
        raise _refused(f"an elastic job cannot have {MIN_PARALLELISM}", "Remove one of the two annotations.")
    if not pod_set.min_count or pod_set.min_count >= pod_set.count:
        raise _refused(
            f"{MIN_PARALLELISM} is not a number above 0 and below its count of Pods, {pod_set.count:,}",
            "Correct the annotation, or remove it.",
        )


def _validate_topology(pod_set: PodSet) -> None:
    def has(name: str) -> bool:
        return f"{PREFIX}podset-{name}" in pod_set.template.metadata.annotations

    if sum(has(f"{kind}-topology") for kind in ("required", "preferred", "unconstrained")) > 1:
        raise _refused(
            f"pod set {pod_set.name} has more than one of the required, preferred and unconstrained "
            "topology annotations",
            "Keep one.",
        )
    if has("slice-required-topology") != has("slice-size"):
        raise _refused(
            f"pod set {pod_set.name} has only one of podset-slice-required-topology and podset-slice-size",
            "Set both annotations, or neither.",
        )
