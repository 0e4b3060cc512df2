"""Answers that are streamed, and what happens when memory runs out."""

import json
import resource
import subprocess
import sys

import pytest

from kueue_exporter.cli.json_output import print_json_lists
from kueue_exporter.kube.informer.memory import MemoryCluster
from kueue_exporter.kube.informer.store import Store
from kueue_exporter.schedulers.kueue import api
from tests.support.daemon import clean_environment
from tests.support.kueue import workload

CAP = 100 * 2**20


def test_streamed_json_is_what_one_dump_would_be_and_is_written_as_it_is_made(capsys):
    items = [{"text": 'é\x1b\n"😀', "none": [], "deep": {"a": [1, 0.5, 1e22, None], "b": {}}}, {}, "x"]
    printed = []

    def slowly():
        for item in items:
            yield item
            printed.append(capsys.readouterr().out)

    print_json_lists({"first": [], "second": slowly(), "third": [1]})
    whole = json.dumps({"first": [], "second": items, "third": [1]}, indent=2)
    assert all(printed) and "".join(printed) + capsys.readouterr().out == f"{whole}\n"


def explain_under_a_cap(path):
    return subprocess.run(
        [sys.executable, "-m", "kueue_exporter", "explain", "-f", path],
        capture_output=True,
        text=True,
        env=clean_environment(),
        check=False,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP)),
    )


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere the limit leaves out mapped memory")
@pytest.mark.parametrize(
    ("text", "fits"),
    [("", True), ("[[]" + ",[]" * 2_000_000 + "]", False), ("- []\n" * 500_000, False)],
    ids=["small", "json", "yaml"],
)
def test_under_a_cap_a_small_file_is_read_and_a_large_one_gets_one_line(tmp_path, text, fits):
    (path := tmp_path / "saved").write_text(text or json.dumps(workload("w")))
    result = explain_under_a_cap(path)
    if fits:
        assert "no_decision" in result.stdout
    else:
        assert (result.returncode, result.stderr.count("\n")) == (1, 1)
        assert result.stderr.startswith("Error: ran out of memory")


def test_an_object_is_not_left_out_as_unreadable_for_want_of_memory():
    def read(_):
        raise MemoryError

    store = Store(api.WORKLOADS, api.Workload, read)
    with pytest.raises(MemoryError):
        MemoryCluster(lambda: [store], [workload("w")])
