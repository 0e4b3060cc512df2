"""The jobs in the files that `check` is given."""

from collections.abc import Iterable, Iterator

from kueue_exporter.base.errors import ExporterError
from kueue_exporter.base.text import shorten, some_of
from kueue_exporter.kube.files.manifests import name_of_file, read_objects
from kueue_exporter.kube.informer.memory import key_of
from kueue_exporter.schedulers.kueue.check.manifests import (
    KINDS,
    BrokenManifest,
    Manifest,
    join_pod_groups,
    read_manifest,
)

MAX_JOBS = 1000


def read_manifests(paths: Iterable[str]) -> list[Manifest]:
    jobs = join_pod_groups(job for path in paths for job in _jobs_in(path))
    if len(jobs) > MAX_JOBS:
        raise ExporterError(f"there are {len(jobs):,} jobs to check, and the limit is {MAX_JOBS:,}")
    return jobs


def _jobs_in(path: str) -> Iterator[Manifest]:
    objects, found = read_objects(path, KINDS), False
    for item in objects:
        try:
            job = read_manifest(item)
        except BrokenManifest as error:
            what = f"{item['kind']} {key_of(item)[1]}".strip()
            raise ExporterError(f"{name_of_file(path)}: {shorten(f'{what}: {error}', 400)}") from None
        if job:
            found = True
            yield job
    if not found:
        others = some_of({item["kind"] for item in objects})
        holds = f"holds no job, only {others}" if others else "holds no Kubernetes object"
        raise ExporterError(f"{name_of_file(path)}: {holds}")
