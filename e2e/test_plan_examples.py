"""`plan` on the queue examples of Kueue's documentation, in the checkout that its controller was built in."""

import json
import os
import re
from pathlib import Path

import pytest
from click.testing import CliRunner

from kueue_exporter.cli.main import main

EXAMPLES = Path(os.environ.get("KUEUE", "")).absolute().parent.parent / "site/static/examples"
QUEUES = re.compile(r'^kind: "?(ClusterQueue|Cohort|ResourceFlavor|LocalQueue)\b', re.MULTILINE)
# Kueue refuses it too: its onFlavors name a flavor that it does not list.
INVALID = "minimal-cq.yaml"


def test_nothing_is_found_in_the_valid_examples():
    if not EXAMPLES.is_dir():
        pytest.skip(f"{EXAMPLES} is not there: KUEUE must be bin/manager in a checkout of Kueue")
    paths = [path for path in EXAMPLES.rglob("*.yaml") if QUEUES.search(path.read_text())]
    assert len(paths) >= 5
    for path in (path for path in paths if path.name != INVALID):
        result = CliRunner().invoke(main, ["plan", str(path), "--no-cluster", "-o", "json"])
        assert result.exit_code == 0, (path, result.output)
        answer = json.loads(result.stdout)
        assert answer["changes"], path
        assert answer["incidents"] + answer["warnings"] == [], path
