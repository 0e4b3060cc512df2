"""`check --server`, at both ends. What is sent holds no image, command or environment."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Sequence
from typing import Any

import msgspec

from kueue_exporter.engine.exporter import Exporter
from kueue_exporter.kube.informer.store import WantedStores
from kueue_exporter.model.checks import CheckedJob, UnjudgedJob
from kueue_exporter.present.viewer import shown_check
from kueue_exporter.schedulers.kueue.check.manifests import Manifest
from kueue_exporter.schedulers.kueue.check.plain_pods import MOST_PLAIN_PODS
from kueue_exporter.schedulers.kueue.check.sources import CheckStores
from kueue_exporter.what_if.check import check_jobs

# They are judged in one go, during which other checks wait.
MOST_JOBS = 20


class _Question(msgspec.Struct):
    jobs: list[Manifest]
    # For those that name none.
    default_namespace: str


def question(jobs: Sequence[Manifest], default_namespace: str) -> object:
    return _without_annotations(msgspec.to_builtins(_Question(list(jobs), default_namespace)))


def _without_annotations(value: Any) -> Any:
    """Others than the schedulers' can hold anything, such as the whole manifest as it was last applied."""
    if isinstance(value, list | tuple):
        return [_without_annotations(item) for item in value]
    if not isinstance(value, dict):
        return value
    if isinstance(value.get("annotations"), dict):
        kept = {
            k: text
            for k, text in value["annotations"].items()
            if "kueue.x-k8s.io/" in k or k.startswith("kai.scheduler/")
        }
        value = value | {"annotations": kept}
    return {key: _without_annotations(item) for key, item in value.items()}


class Checks:
    """The few resources that only a check needs are listed for each one, rather than watched."""

    def __init__(self, exporter: Exporter, list_stores: Callable[[WantedStores], Awaitable[None]]) -> None:
        self._exporter = exporter
        self._list_stores = list_stores
        self._turn = asyncio.Lock()

    async def judge(self, body: bytes, namespaces: Collection[str]) -> object:
        try:
            asked = msgspec.json.decode(body, type=_Question)
        except (msgspec.DecodeError, RecursionError) as error:
            raise ValueError(f"the jobs cannot be read: {error}") from None
        if len(asked.jobs) > MOST_JOBS:
            raise ValueError(f"there are {len(asked.jobs):,} jobs, and it checks at most {MOST_JOBS} at once")
        if any(len(job.plain_pods) > MOST_PLAIN_PODS for job in asked.jobs):
            raise ValueError(f"a job has over {MOST_PLAIN_PODS} kinds of Pod")
        if any((job.metadata.namespace or asked.default_namespace) not in namespaces for job in asked.jobs):
            raise ValueError("a job lies in a namespace that the request does not name")
        async with self._turn:
            every = self._exporter.stores
            own = CheckStores(tuple(namespaces), every.kueue, every.cluster)
            stores = list(own.own())
            await self._list_stores(lambda: stores)
            result = await self._exporter.latest()
            kueue = own.beside(result.kueue)
            results = await asyncio.to_thread(
                check_jobs, result, kueue, asked.jobs, asked.default_namespace, False
            )
        unseen = ", ".join(store.resource.plural for store in stores if store.problem)
        results = list(map(shown_check, results))
        return {
            "jobs": [each for each in results if isinstance(each, CheckedJob)],
            "unjudged": [each for each in results if isinstance(each, UnjudgedJob)],
            "notes": [f"The exporter cannot list {unseen}, so the answer leaves them out."] if unseen else [],
        }
