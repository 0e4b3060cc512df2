"""Small objects, and reading them back from files."""

import kueue_exporter.state.stores  # noqa: F401  The wire types say which fields hold text.
from kueue_exporter.kube.files import read_files

API_VERSION = "kueue.x-k8s.io/v1beta2"
KINDS = [("kueue.x-k8s.io", "Workload"), ("kueue.x-k8s.io", "LocalQueue")]
WORKLOAD_HEAD = f"apiVersion: {API_VERSION}\nkind: Workload\n"


def workload(name, **fields):
    metadata = {"name": name, "namespace": "team"}
    return {"apiVersion": API_VERSION, "kind": "Workload", "metadata": metadata, **fields}


def event(event_type, item):
    return {"type": event_type, "object": item}


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return str(path)


def read_saved(folder, *contents):
    """The files are called saved-1, saved-2 and so on."""
    paths = [save(folder / f"saved-{number}", content) for number, content in enumerate(contents, 1)]
    return read_files(paths, KINDS)
