"""A support bundle holds manifests among much else."""

import gzip
import json
import os

import pytest
import yaml

from kueue_exporter.base.errors import ExporterError
from kueue_exporter.kube.files import limits, read_files
from tests.support.saved_files import KINDS, WORKLOAD_HEAD, event, save, workload

GOOD = json.dumps(workload("a"))
BROKEN = WORKLOAD_HEAD + "metadata: a: b\n"


def read_bundle(folder, files):
    for name, content in files.items():
        save(folder / name, content)
    return read_files([str(folder)], KINDS)


def test_manifests_are_found_at_any_depth_and_under_any_name(tmp_path):
    files = {
        "a/b/c/one.YML": yaml.safe_dump(workload("1")),
        "b.json.gz": gzip.compress(json.dumps(workload("2")).encode()),
        "c.txt": yaml.safe_dump([workload("3")]).encode("utf-16"),
        "d": json.dumps([workload("4")], indent=2),
        "e.log": json.dumps(event("ADDED", workload("5"))),
        "f.out": json.dumps(event("ADDED", workload("6")), indent=4),
    }
    saved = read_bundle(tmp_path, files)
    assert (saved.objects, saved.notes) == ([workload(name) for name in "123456"], [])


def test_the_last_copy_in_path_order_wins(tmp_path):
    names = ["m/2.json", "z/9.json", "a.json", "z/1.json", "y.json"]
    saved = read_bundle(tmp_path, {name: json.dumps(workload("a", spec={"from": name})) for name in names})
    assert saved.objects == [workload("a", spec={"from": "z/9.json"})]


def test_other_files_are_skipped_in_one_note(tmp_path):
    files = {
        "a.json": GOOD,
        "kueue.log": json.dumps({"level": "info", "object": workload("quoted")}) + "\n{cut",
        "core": bytes(range(256)),
        "pods.yaml": "apiVersion: v1\nkind: Pod\n",
        "huge.log": "",
    }
    read_bundle(tmp_path, files)
    os.truncate(tmp_path / "huge.log", 2 * limits.MAX_FILE_BYTES)
    saved = read_bundle(tmp_path, {})
    assert saved.objects == [workload("a")]
    assert saved.notes == [
        f"{tmp_path}: skipped 4 files with nothing that we read: core, huge.log, kueue.log, pods.yaml"
    ]


@pytest.mark.parametrize("name", ["deep/broken.yaml", "broken.txt"])
def test_a_broken_manifest_of_ours_stops_the_reading(tmp_path, name):
    with pytest.raises(ExporterError, match=f"{name}, line 3: not valid YAML"):
        read_bundle(tmp_path, {"a.json": GOOD, name: BROKEN})


def test_a_manifest_of_ours_that_is_too_large_stops_the_reading(tmp_path):
    os.truncate(save(tmp_path / "large.json", GOOD), limits.MAX_FILE_BYTES + 1)
    with pytest.raises(ExporterError, match=r"large\.json: is larger than"):
        read_bundle(tmp_path, {"a.json": GOOD})


def test_any_other_broken_manifest_is_told_of(tmp_path):
    saved = read_bundle(tmp_path, {"a.json": GOOD, "pod.yaml": BROKEN.replace("Workload", "Pod")})
    assert saved.objects == [workload("a")]
    assert saved.notes[0].startswith(f"skipped {tmp_path}/pod.yaml, line 3: not valid YAML")


def test_pipes_and_loops_do_not_hold_it_up(tmp_path):
    os.mkfifo(tmp_path / "pipe.json")
    (tmp_path / "loop").symlink_to(tmp_path)
    (tmp_path / "dangling.yaml").symlink_to("absent")
    saved = read_bundle(tmp_path, {"a.json": GOOD})
    assert saved.objects == [workload("a")]
    assert sum("is not a regular file" in note for note in saved.notes) == 3


def test_a_folder_with_nothing_for_us_says_so(tmp_path):
    with pytest.raises(ExporterError, match="it is empty"):
        read_bundle(tmp_path, {})
    with pytest.raises(ExporterError, match=r"b\.json, line 1: .*holds nothing that we read in 2 files"):
        read_bundle(tmp_path, {"a.log": "started", "b.json": '{"a": '})
