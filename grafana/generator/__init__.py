"""Builds the dashboards in the folder above. Run `python -m grafana.generator` after a change."""

import json
from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from grafana.generator.configuration import configuration
from grafana.generator.overview import overview
from grafana.generator.queue import queue
from grafana.generator.usage import usage

FOLDER = Path(__file__).resolve().parents[1]


def generate() -> dict[str, str]:
    """The text of each file, by its name."""
    return {
        f"{build.__name__}.json": json.dumps(build(), cls=JSONEncoder, indent=2, sort_keys=True) + "\n"
        for build in (overview, queue, configuration, usage)
    }
