"""What it costs to read 40,000 GPUs, and to join them to 5,000 running jobs and 10,000 that wait.

A stub gives the answers. The cluster is taken to change all the time, so that no evaluation is spared.
"""

import asyncio
import gc
import json
import re
import time
import uuid
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from statistics import median

import click

from kueue_exporter.base.prometheus import Access
from kueue_exporter.engine.exporter import Exporter
from kueue_exporter.gpu_use.queries import State
from kueue_exporter.gpu_use.reader import USUAL_REST_SECONDS, Reader
from kueue_exporter.model.settings import Settings
from tests.support import kueue, pods
from tests.support.gpu_exporters import answering
from tests.support.replay import feed

_GPUS, _PODS, _WAITING, _TEAMS, _READS = 40_000, 5_000, 10_000, 200, 3
_NOW = kueue.T0 + 86400
# As the daemon rests among so many jobs.
_SECONDS_BETWEEN_EVALUATIONS = (_PODS + _WAITING) / 4000
_EVALUATIONS_OF_A_READ = round(USUAL_REST_SECONDS / _SECONDS_BETWEEN_EVALUATIONS)


def _pod_name(number: int) -> str:
    return f"train-language-model-{number:05}-worker-x7k2p"


def _objects() -> Iterator[object]:
    for number in range(_TEAMS):
        team = f"team-{number}"
        yield kueue.cluster_queue(team, _GPUS // _TEAMS, cohortName=f"cohort-{number % 10}")
        yield kueue.local_queue(namespace=team, cluster_queue=team)
    for number in range(_PODS):
        team, name = f"team-{number % _TEAMS}", f"train-{number}"
        job = pods.admitted_job(name, gpus=8, namespace=team)
        job["status"]["admission"]["clusterQueue"] = team
        yield job
        yield pods.pod(
            _pod_name(number), pods.running(), f"node-{number}", name, 8, metadata={"namespace": team}
        )
    for number in range(_WAITING):
        team, gpus = f"team-{number % _TEAMS}", 2 ** (number // _TEAMS % 4)
        yield kueue.workload(
            f"next-{number}", kueue.pending(kueue.SHORT), namespace=team, gpus=gpus, created=number
        )


def _answer(values: dict[int, float]) -> bytes:
    result = [
        {
            "metric": {
                "Hostname": f"gpu-node-{number // 8:05}.example.internal",
                "UUID": f"GPU-{uuid.UUID(int=number)}",
                "gpu": str(number % 8),
                "exported_namespace": f"team-{number // 8 % _TEAMS}",
                "exported_pod": _pod_name(number // 8),
                "namespace": "gpu-operator",
                "pod": f"nvidia-dcgm-exporter-{number // 8:05}",
            },
            "value": [1_700_000_000, str(value)],
        }
        for number, value in values.items()
    ]
    return json.dumps({"status": "success", "data": {"result": result}}, separators=(",", ":")).encode()


def _mebibytes(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def _cost_of_evaluating(exporter: Exporter) -> float:
    exporter.evaluate()
    return exporter.cost


async def _read(address: str, idle: int) -> tuple[float, float, float]:
    """The MiB added, and the seconds that a read takes and that the join adds to an evaluation."""
    exporter, without = (Exporter(Settings(), kaiwo=False, clock=lambda: _NOW) for _ in range(2))
    objects = list(_objects())
    for each in exporter, without:
        feed(each, objects, {*kueue.KINDS, *pods.KINDS})
        each.evaluate()
        each.evaluate()
    gc.freeze()
    before, reading, joining = _mebibytes("VmRSS"), 0.0, 0.0
    reader = Reader(Access(f"http://{address}"), "", 1800)
    for _ in range(_READS):
        began = time.process_time()
        exporter.stores.gpu_use = await reader.read(_NOW)
        reading += time.process_time() - began
        first, *later = (_cost_of_evaluating(exporter) - _cost_of_evaluating(without) for _ in range(4))
        joining += (first + median(later) * (_EVALUATIONS_OF_A_READ - 1)) / _EVALUATIONS_OF_A_READ
        kept = exporter.result.kueue
        assert (len(kept.uses), 8 * len(kept.waiters)) == (_PODS, idle)
    return _mebibytes("VmHWM") - before, reading / _READS, joining / _READS


def _in_a_new_process(address: str, idle: int) -> tuple[float, float, float]:
    return asyncio.run(_read(address, idle))


def _measure(idle: int) -> None:
    states = _answer({number: int(State.IDLE if number < idle else State.CURRENT) for number in range(_GPUS)})
    work, nothing = _answer(dict.fromkeys(range(idle, _GPUS), 0.8123456789)), _answer({})
    with (
        answering(
            lambda asked: (
                200,
                nothing if "DCGM" not in asked.path else work if "avg" in asked.path else states,
            )
        ) as address,
        ProcessPoolExecutor(1, get_context("spawn")) as pool,
    ):
        memory, reading, joining = pool.submit(_in_a_new_process, address, idle).result()
    cpu = 100 * (reading / USUAL_REST_SECONDS + joining / _SECONDS_BETWEEN_EVALUATIONS)
    verdict = "meets" if memory < 64 and cpu < 2 else "MISSES"
    click.echo(
        f"{idle:6,} idle: {memory:.0f} MiB at the peak, {reading:.2f} s a read, "
        f"{joining:.3f} s an evaluation, {cpu:.2f}% of a core   {verdict} 64 MiB and 2%"
    )


if __name__ == "__main__":
    _measure(idle=_GPUS // 10)
    _measure(idle=_GPUS)
