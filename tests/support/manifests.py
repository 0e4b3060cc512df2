"""Manifests, and asking `check` about them against saved state."""

import json

from click.testing import CliRunner

from kueue_exporter.cli.main import main
from tests.support.kueue import GPU, GROUP, at

QUEUE = {f"{GROUP}/queue-name": "main"}


def template(gpus=1, resources=None, **spec):
    container = {"name": "main", "image": "trainer", "resources": resources or {"limits": {GPU: gpus}}}
    return {"spec": {"containers": [container], **spec}}


def manifest(api_version, kind, spec, name="train", labels=QUEUE, **metadata):
    metadata = {"name": name, "namespace": "a", "labels": labels, **metadata}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}


def job(gpus=1, parallelism=1, name="train", labels=QUEUE, annotations=None, **pod):
    spec = {"parallelism": parallelism, "template": template(gpus, **pod)}
    return manifest("batch/v1", "Job", spec, name, labels, annotations=annotations)


def invoke(folder, state, *arguments, stdin=None):
    """In this process, which saves a second for each."""
    (folder / "state.json").write_text(json.dumps(state))
    flags = ["-f", str(folder / "state.json"), "--at", at(0)]
    return CliRunner().invoke(main, [*map(str, arguments), *flags], stdin, catch_exceptions=False)


def check(folder, state, *manifests):
    """The exit status, the verdicts, and standard error."""
    result = invoke(folder, state, "check", "-", "-o", "json", stdin=json.dumps(manifests))
    return result.exit_code, json.loads(result.stdout)["jobs"], result.stderr
