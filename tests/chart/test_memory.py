"""The chart's default memory, set against the formula that the benchmark checks."""

import yaml

from benchmarks.memory import limit_mebibytes, request_mebibytes
from benchmarks.shaped_server import Shape
from kueue_exporter.kube.quantity import MILLI, parse_quantity
from tests.support.chart import CHART


def test_the_defaults_suit_the_sizes_that_the_values_name():
    resources = yaml.safe_load((CHART / "values.yaml").read_text())["resources"]
    request, limit = (
        parse_quantity(resources[each]["memory"]) / MILLI / 2**20 for each in ("requests", "limits")
    )
    assert request_mebibytes(10_000, Shape()) <= request
    assert limit_mebibytes(100_000, Shape(pods=50_000, nodes=1000, queues=200)) <= limit
