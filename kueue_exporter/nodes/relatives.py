"""The jobs behind a name that is not their own or their owner's: a Pod, or an owner further up."""

from collections.abc import Iterable, Iterator

from kueue_exporter.model.job import POD_GROUP, Job
from kueue_exporter.nodes.cluster import Cluster
from kueue_exporter.nodes.links import Link, link, links_of_owner
from kueue_exporter.nodes.pods import Pod

# A kind and a name.
Relative = tuple[str, str]


def relatives(cluster: Cluster, job: Job) -> Iterator[Relative]:
    for pod in cluster.pods_of(_links(job)):
        yield "Pod", pod.name
        yield from _owners_of_pod(cluster, pod)
    yield from _owner_of_job(cluster, job.namespace, (job.owner_kind, job.owner_name))


def _links(job: Job) -> Iterable[Link]:
    yield link(job.namespace, job.kind, job.name)
    # An owner can have a PodGroup for each of its Pods.
    if job.kind == POD_GROUP:
        return
    for kind, name in job.owners or ((job.owner_kind, job.owner_name),):
        yield from links_of_owner(job.namespace, kind, name, ())


def _owners_of_pod(cluster: Cluster, pod: Pod) -> Iterator[Relative]:
    yield pod.owner_kind, pod.owner_name
    if pod.owner_kind == "ReplicaSet":
        # A Deployment names each ReplicaSet after itself and the hash of its template.
        yield "Deployment", pod.owner_name.rpartition("-")[0]
    yield from _owner_of_job(cluster, pod.namespace, (pod.owner_kind, pod.owner_name))


def _owner_of_job(cluster: Cluster, namespace: str, owner: Relative) -> Iterator[Relative]:
    kind, name = owner
    if kind == "Job" and (job := cluster.batch_job(namespace, name)) and job.owner:
        yield job.owner
