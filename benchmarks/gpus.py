"""What reading 40,000 GPUs costs the exporter, each with a Pod of its own. A stub gives the answers."""

import asyncio
import json
import re
import time
import uuid
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import click

from kueue_exporter.base.prometheus import Access
from kueue_exporter.gpu_use.queries import State
from kueue_exporter.gpu_use.reader import USUAL_REST_SECONDS, Reader
from tests.support.gpu_exporters import answering

_GPUS, _READS = 40_000, 5


def _answer(values: dict[int, float]) -> bytes:
    result = [
        {
            "metric": {
                "Hostname": f"gpu-node-{number // 8:05}.example.internal",
                "UUID": f"GPU-{uuid.UUID(int=number)}",
                "gpu": str(number % 8),
                "exported_namespace": f"team-{number % 200}",
                "exported_pod": f"train-language-model-{number:05}-worker-x7k2p",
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


async def _read(address: str, idle: int) -> tuple[float, float]:
    before, began = _mebibytes("VmRSS"), time.process_time()
    reader = Reader(Access(f"http://{address}"), "", 1800)
    for _ in range(_READS):
        readings = await reader.read(time.time())
        assert (len(readings.pods), sum(use.idle for use in readings.pods.values())) == (_GPUS, idle)
    seconds = (time.process_time() - began) / _READS
    return _mebibytes("VmHWM") - before, 100 * seconds / USUAL_REST_SECONDS


def _in_a_new_process(address: str, idle: int) -> tuple[float, float]:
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
        memory, cpu = pool.submit(_in_a_new_process, address, idle).result()
    verdict = "meets" if memory < 64 and cpu < 2 else "MISSES"
    click.echo(
        f"{idle:6,} idle: {memory:.0f} MiB at the peak, {cpu:.2f}% of a core   {verdict} 64 MiB and 2%"
    )


if __name__ == "__main__":
    _measure(idle=_GPUS // 10)
    _measure(idle=_GPUS)
