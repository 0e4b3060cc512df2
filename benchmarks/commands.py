"""What `explain` and `wait` cost, each in a process with a cap on its memory.

usage: python -m benchmarks.commands [--workloads N] [one] [all] [plan] [files]
"""

import json
import os
import re
import resource
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import click
import requests
import yaml

from benchmarks.population import NAMESPACES, Population
from benchmarks.subjects import Feed
from kueue_exporter.kube.files.limits import (
    MAX_FILE_BYTES,
    MAX_JSON_VALUES,
    MAX_YAML_BYTES,
    MAX_YAML_VALUES,
    MIB,
)

_PLANNED_WORKLOADS, _MOST_TIMES_EXPLAIN = 20_000, 2
_OUT_OF_MEMORY = re.compile(r"Error: ran out of memory[^\n]*\n")


class Run(NamedTuple):
    status: int
    mebibytes: float
    cpu_seconds: float
    printed: int
    errors: str


def run(cap: int, *arguments: object) -> Run:
    """`cap` is in MiB of data, which unlike a cgroup's limit needs no privilege."""

    def limit() -> None:
        resource.setrlimit(resource.RLIMIT_DATA, (cap * MIB, cap * MIB))

    command = [sys.executable, "-m", "kueue_exporter", *map(str, arguments)]
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile("w+") as errors:
        process = subprocess.Popen(command, stdout=output, stderr=errors, preexec_fn=limit)  # noqa: PLW1509
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        errors.seek(0)
        cpu = usage.ru_utime + usage.ru_stime
        return Run(process.returncode, usage.ru_maxrss / 1024, cpu, output.tell(), errors.read())


def show(title: str, result: Run, good: bool, more: str = "") -> bool:
    figures = f"{result.mebibytes:7,.0f} MiB {result.cpu_seconds:6.1f} s of CPU"
    click.echo(
        f"{title:44}{figures}  {more}"
        + ("" if good else f"  FAILS ({result.status}): {result.errors[-300:]}")
    )
    return good


def _first_number(words: bytes) -> int:
    population = Population()
    return next(n for n in range(1, 100 * NAMESPACES, NAMESPACES) if words in population.workload(n, 1))


def one_job(feed: Feed) -> Iterator[bool]:
    jobs = {
        "running": _first_number(b"The workload is admitted"),
        "without its LocalQueue": _first_number(b"LocalQueue mian"),
        "pending": _first_number(b"insufficient unused quota"),
    }
    for command, *flags in (("explain",), ("explain", "-o", "json"), ("wait", "--timeout=1s")):
        for state, number in jobs.items():
            requests.post(f"{feed.url}/counts", timeout=10)
            result = run(
                128,
                command,
                f"job-experiment-{number}",
                "-n",
                "team-1",
                "--kubeconfig",
                feed.kubeconfig,
                *flags,
            )
            counts = requests.post(f"{feed.url}/counts", timeout=10).text
            yield show(f"{' '.join([command, *flags])}, {state}", result, result.status in (0, 3), counts)


def all_jobs(feed: Feed) -> Iterator[bool]:
    result = run(300, "explain", "-A", "-o", "json", "--kubeconfig", feed.kubeconfig)
    yield show("explain -A -o json", result, not result.status, f"{result.printed / MIB:,.0f} MiB printed")


def plans(folder: Path, workloads: int) -> Iterator[bool]:
    """Every ClusterQueue is changed at once."""
    queues = [
        {key: each[key] for key in ("apiVersion", "kind", "metadata", "spec")}
        for each in Population().others()
        if each["kind"] == "ClusterQueue" and each["metadata"]["name"].startswith("queue-")
    ]
    with Feed(folder, workloads, "benchmarks.selecting_server") as feed:
        for output in ("table", "json"):
            flags = "-o", output, "--kubeconfig", feed.kubeconfig
            explain = run(1024, "explain", "-A", *flags)
            yield show(f"explain -A -o {output}, {workloads:,} Workloads", explain, not explain.status)
            for title, quota in (("raising all quota", "1Pi"), ("taking all quota", "1m")):
                path = folder / "queues.json"
                path.write_text(re.sub(r'(?<="nominalQuota": )"[^"]*"', f'"{quota}"', json.dumps(queues)))
                result = run(1024, "plan", path, *flags)
                ratio = result.cpu_seconds / explain.cpu_seconds
                good = result.status in (0, 4) and ratio <= _MOST_TIMES_EXPLAIN
                yield show(f"  plan, {title}", result, good, f"{ratio:.2f} times, {result.printed:,} bytes")


def _fill(path: Path, opening: str, items: Iterable[str], closing: str, size: int, values: int) -> Path:
    """Up to the limit of size or that of values, whichever comes first."""
    marks = ",[{" if path.suffix == ".json" else (",", "[", "{", "- ", ":")
    size, values = size - len(ends := (opening + closing).encode()), values - len(ends)
    with path.open("w") as file:
        file.write(opening)
        for item in items:
            size, values = size - len(item.encode()), values - sum(map(item.count, marks))
            if min(size, values) < 0:
                break
            file.write(item)
        file.write(closing)
    return path


def files(folder: Path, share: float) -> Iterator[bool]:
    population = Population()

    def workloads(first: int = 0) -> Iterator[str]:
        return (population.workload(number, 1).decode() for number in range(first, first + 10**6))

    def as_yaml() -> Iterator[str]:
        return (yaml.dump([json.loads(each)], Dumper=yaml.CSafeDumper) for each in workloads())

    def tiny(value: str) -> Iterator[str]:
        return (value * 1000 for _ in range(10**6))

    json_limits = int(MAX_FILE_BYTES * share), int(MAX_JSON_VALUES * share)
    yaml_limits = int(MAX_YAML_BYTES * share), int(MAX_YAML_VALUES * share)
    one, a_list = next(workloads()), '{"kind":"List","items":['
    halves = [
        _fill(
            folder / f"{first}.json",
            a_list,
            (f"{each}," for each in workloads(first)),
            f"{one}]}}",
            *json_limits,
        )
        for first in (0, 10**6)
    ]
    cases = {
        "JSON of Workloads": halves[:1],
        "two such files": halves,
        "JSON of tiny values": [
            _fill(folder / "tiny.json", f'{one[:-1]},"x":[', tiny("1,"), "1]}", *json_limits)
        ],
        "YAML of Workloads": [
            _fill(folder / "list.yaml", "kind: List\nitems:\n", as_yaml(), "", *yaml_limits)
        ],
        "YAML of tiny values": [
            _fill(
                folder / "tiny.yaml", f"{yaml.dump(json.loads(one))}x:\n", tiny("- a: 1\n"), "", *yaml_limits
            )
        ],
    }
    for title, paths in cases.items():
        arguments = ["explain", "job-experiment-0", *(f"--filename={path}" for path in paths)]
        result, size = run(8192, *arguments), sum(path.stat().st_size for path in paths)
        yield show(f"explain -f, {title}", result, not result.status, f"{size / MIB:,.0f} MiB read")
        result = run(cap := min(int(result.mebibytes * 0.6), 500), *arguments)
        one_line = result.status == 1 and bool(_OUT_OF_MEMORY.fullmatch(result.errors))
        yield show(f"  under a cap of {cap:,} MiB", result, one_line, "says that it ran out" * one_line)


@click.command()
@click.option("--workloads", default=100_000, show_default=True, help="The files' size is in proportion.")
@click.argument("parts", nargs=-1, type=click.Choice(["one", "all", "plan", "files"]))
def main(workloads: int, parts: tuple[str, ...]) -> None:
    results: list[bool] = []
    for part in parts or ("one", "all", "plan", "files"):
        with tempfile.TemporaryDirectory() as name:
            if part == "files":
                results += files(Path(name), min(workloads / 100_000, 1))
                continue
            if part == "plan":
                results += plans(Path(name), min(workloads, _PLANNED_WORKLOADS))
                continue
            with Feed(Path(name), workloads, "benchmarks.selecting_server") as feed:
                results += (one_job if part == "one" else all_jobs)(feed)
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
