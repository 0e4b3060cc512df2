"""The jobs in the files that `check` is given."""

from collections.abc import Iterable, Iterator

from kueue_exporter.base.errors import ExporterError
from kueue_exporter.base.text import shorten, some_of
from kueue_exporter.kube.files.manifests import name_of_file, read_objects
from kueue_exporter.kube.informer.memory import JsonObject, key_of
from kueue_exporter.schedulers.kueue.check.kinds import KINDS, NAMED_BY_JOBS, read_manifest
from kueue_exporter.schedulers.kueue.check.manifests import (
    Beside,
    BrokenManifest,
    Manifest,
    join_pod_groups,
)

MAX_JOBS = 1000


def read_manifests(paths: Iterable[str]) -> list[Manifest]:
    files = [(path, read_objects(path, KINDS)) for path in paths]
    beside: dict[tuple[str, str], list[JsonObject]] = {}
    for item in (item for _, objects in files for item in objects if item["kind"] in NAMED_BY_JOBS):
        beside.setdefault((item["kind"], key_of(item)[1]), []).append(item)
    found = [list(_jobs_in(path, objects, beside)) for path, objects in files]
    for (path, objects), of_file in zip(files, found, strict=True):
        kinds = {item["kind"] for item in objects}
        if not (of_file or (kinds & NAMED_BY_JOBS and any(found))):
            holds = f"holds no job, only {some_of(kinds)}" if kinds else "holds no Kubernetes object"
            raise ExporterError(f"{name_of_file(path)}: {holds}")
    jobs = join_pod_groups(job for of_file in found for job in of_file)
    if len(jobs) > MAX_JOBS:
        raise ExporterError(f"there are {len(jobs):,} jobs to check, and the limit is {MAX_JOBS:,}")
    return jobs


def _jobs_in(path: str, objects: list[JsonObject], beside: Beside) -> Iterator[Manifest]:
    for item in objects:
        try:
            job = read_manifest(item, beside)
        except BrokenManifest as error:
            what = f"{item['kind']} {key_of(item)[1]}".strip()
            raise ExporterError(f"{name_of_file(path)}: {shorten(f'{what}: {error}', 400)}") from None
        if job:
            yield job
