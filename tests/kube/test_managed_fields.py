import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kueue_exporter.kube.decoding import Decoder
from kueue_exporter.kube.managed_fields import without_managed_fields
from kueue_exporter.schedulers.kaiwo.api import QueueConfig
from kueue_exporter.schedulers.kueue.api import Workload
from tests.support.replay import KUEUE_RECORDINGS, events, watch_lines

MARKS = [',"managedFields":[', '],"name":"', "managedFields", "name", "]", "[", '"', "\\", "\n", ","]
TEXT = st.lists(st.sampled_from(MARKS), max_size=3).map("".join)
KEYS = st.sampled_from(["a", "managedFields", "name"]) | TEXT
VALUES = st.recursive(
    TEXT, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4)
)
METADATA = st.fixed_dictionaries({"a": VALUES, "managedFields": st.lists(VALUES, max_size=2), "name": TEXT})


def ignoring_managed_fields(lines):
    def keep(pairs):
        return [pair for pair in pairs if pair[0] != "managedFields"]

    return [json.loads(line, object_pairs_hook=keep) for line in lines.splitlines()]


@pytest.mark.parametrize("recording", KUEUE_RECORDINGS)
def test_they_are_cut_from_what_a_real_server_sends(recording):
    lines = watch_lines(events(f"{recording}/events.jsonl"))
    cut = without_managed_fields(lines)
    assert b"managedFields" in lines
    assert b"managedFields" not in cut
    assert ignoring_managed_fields(cut) == ignoring_managed_fields(lines)


@given(st.lists(METADATA | VALUES, max_size=4))
def test_no_text_can_make_it_cut_anything_else(objects):
    lines = watch_lines(objects)
    assert ignoring_managed_fields(without_managed_fields(lines)) == ignoring_managed_fields(lines)


def test_a_line_that_breaks_off_inside_them_is_not_spliced_to_the_next():
    metadata = {"generation": 1, "managedFields": [{"manager": "kueue"}], "name": "w"}
    line = watch_lines([{"type": "DELETED", "object": {"metadata": metadata}}])
    assert Decoder(Workload).changes(line)
    assert Decoder(Workload).changes(line[: line.index(b"kueue")] + b"\n" + line) is None


def test_they_stay_for_a_kind_that_reads_them():
    recorded = events("kaiwo/healthy.jsonl")
    lines = watch_lines(event for event in recorded if event["object"]["kind"] == "KaiwoQueueConfig")
    assert Decoder(QueueConfig).changes(lines)[-1].object.metadata.managed_fields
