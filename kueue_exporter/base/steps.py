"""Long work is a generator that yields between steps, so that the event loop can answer probes meanwhile."""

import asyncio
from collections.abc import Iterator

Steps = Iterator[None]
# At about 20 µs an object, one step holds the loop for some 5 ms.
OBJECTS_PER_STEP = 250


async def run_steps(steps: Steps) -> None:
    for _ in steps:
        await asyncio.sleep(0)


def run_at_once(steps: Steps) -> None:
    for _ in steps:
        pass
