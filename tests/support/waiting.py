"""Clusters with a backlog: Workloads that ran, run and wait."""

import dataclasses
from unittest.mock import patch

from kueue_exporter.base.times import parse_time
from kueue_exporter.present.rows import full_row
from tests.support.kueue import GPU, T0, admitted, cluster_queue, condition, load, local_queue, workload

HOUR = 3600


def team(name, gpus, **spec):
    """A ClusterQueue, and the LocalQueue `main` in a namespace of the same name."""
    spec = {"namespaceSelector": {}, **spec}
    return [cluster_queue(name, gpus, **spec), local_queue(namespace=name, cluster_queue=name)]


def running(name, queue, gpus, since=-60, *more, flavor="a100", **parts):
    assignment = {"name": "main", "flavors": {GPU: flavor}, "resourceUsage": {GPU: str(gpus)}}
    status = {"admission": {"clusterQueue": queue, "podSetAssignments": [assignment]}}
    parts |= {"status": status | parts.get("status", {})}
    return workload(name, *admitted(since), *more, namespace=queue, gpus=gpus, created=since, **parts)


def finished(queue, seconds, count=30, gpus=4):
    """They ran one after another, long enough ago to say nothing of new submissions."""
    starts = (-1000 * HOUR - index * seconds for index in range(count))
    return [
        running(
            f"done-{queue}{at}", queue, gpus, at, condition("Finished", True, "Succeeded", when=at + seconds)
        )
        for at in starts
    ]


def waiting(name, queue, gpus, created=-10, *conditions, **parts):
    return workload(name, *conditions, namespace=queue, gpus=gpus, created=created, **parts)


def answers_of(exporter):
    """Whole rows by name, at the time 0."""
    with patch("time.time", return_value=T0):
        result = exporter.evaluate()
    rows = [full_row(result, job, with_holders=True) for job in result.kueue.in_namespace(None)]
    return {row.name: dataclasses.asdict(row) for row in rows}


def answers(*objects, **settings):
    return answers_of(load(objects, **settings)[0])


def wait_of(row, field="estimate"):
    return parse_time(row["start"][field]) - T0
