"""Every form in which objects get saved gives the same objects."""

import gzip
import io
import json
import subprocess
import sys

import msgspec
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from kueue_exporter.kube.files import read_files
from kueue_exporter.kube.informer.memory import key_of, kind_of
from kueue_exporter.kube.meta import Wire
from tests.support.programs import DATA, program
from tests.support.replay import KUEUE_RECORDINGS, snapshot
from tests.support.saved_files import API_VERSION, KINDS, WORKLOAD_HEAD, event, read_saved, workload

OBJECTS = [item for item in snapshot("kueue-v0.19.2") if kind_of(item) == KINDS[0]][:4]
LIST = {"apiVersion": "v1", "items": OBJECTS, "kind": "List", "metadata": {"resourceVersion": ""}}
BARE = [{key: item[key] for key in item.keys() - {"apiVersion", "kind"}} for item in OBJECTS]
TYPED_LIST = {"apiVersion": API_VERSION, "kind": "WorkloadList", "items": BARE}
POD = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}}
FOREIGN = workload("a") | {"apiVersion": "scheduling.k8s.io/v1alpha1"}

FORMS = {
    "json list": json.dumps(LIST, indent=4),
    "yaml list": yaml.safe_dump(LIST),
    "typed json list": json.dumps(TYPED_LIST),
    "typed yaml list": yaml.safe_dump(TYPED_LIST),
    "json array": json.dumps(OBJECTS),
    "yaml array": yaml.safe_dump(OBJECTS),
    "items alone": json.dumps({"items": OBJECTS}),
    "list in a list": json.dumps(LIST | {"items": [TYPED_LIST]}),
    "json lines": "\n\n".join(map(json.dumps, OBJECTS)),
    "json end to end": "".join(json.dumps(item, indent=2) for item in OBJECTS),
    "json with seams": "".join(f"\ufeff# saved\n---\n{json.dumps(item)}\n" for item in OBJECTS),
    "json with a comment inside": json.dumps(LIST, indent=2).replace('"items": [', '"items": [ # ours', 1),
    "json after a comment": f"// saved\n{json.dumps(LIST)}",
    "json from a chat": f"```json\n{json.dumps(LIST)}\n```",
    "yaml from a chat": f"```yaml\r\n{yaml.safe_dump(LIST)}```\r\n",
    "json then yaml": f"{json.dumps(OBJECTS[0])}\n---\n{yaml.safe_dump_all(OBJECTS[1:])}",
    "yaml documents": "# saved\n---\n---\n" + yaml.safe_dump_all(OBJECTS, explicit_end=True) + "---\n# end\n",
    "yaml end to end": "".join("\ufeff" + yaml.safe_dump(item) for item in OBJECTS),
    "flow yaml": yaml.safe_dump(LIST, default_flow_style=True),
    "unquoted yaml": yaml.safe_dump(LIST).replace("'True'", "True").replace("'False'", "false"),
    "json watch events": "".join(json.dumps(event("ADDED", item), indent=4) + "\n" for item in OBJECTS),
    "yaml watch events": yaml.safe_dump_all(event("ADDED", item) for item in OBJECTS),
    "other kinds": yaml.safe_dump_all([POD, *OBJECTS, FOREIGN]),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_objects(tmp_path, form):
    saved = read_saved(tmp_path, FORMS[form])
    assert (saved.objects, saved.notes) == (OBJECTS, [])


@pytest.mark.parametrize("form", ["json list", "json lines", "yaml documents"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_what_windows_saves(tmp_path, form, encoding):
    assert read_saved(tmp_path, FORMS[form].replace("\n", "\r\n").encode(encoding)).objects == OBJECTS


def test_a_comment_in_another_code_page(tmp_path):
    assert read_saved(tmp_path, f"# café\n{FORMS['yaml list']}".encode("cp1252")).objects == OBJECTS


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le"])
@pytest.mark.parametrize("message", ["café", "配额不足", "Рано", "“26 ℃” — ✅"])
def test_text_beyond_ascii_stays_as_written(tmp_path, encoding, message):
    items = [*OBJECTS, workload("a", status={"conditions": [{"message": message}]})]
    assert read_saved(tmp_path, yaml.safe_dump(items, allow_unicode=True).encode(encoding)).objects == items


def test_gzip_on_standard_input(monkeypatch):
    packed = gzip.compress(FORMS["yaml list"].encode("utf-16"))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(packed)))
    assert read_files(["-"], KINDS).objects == OBJECTS


@pytest.mark.parametrize("output", ["yaml", "json", "kyaml"])
def test_what_kubectl_prints(tmp_path, output):
    message = "a: b # c\n" + 'long, "quoted" and ünïcode ' * 20
    items = [*OBJECTS, workload("1e3", status={"conditions": [{"message": message, "status": "True"}]})]
    unchanged = ["patch", "--local", "-f", "-", "--type=merge", "-p={}"]
    printed = subprocess.run(
        [program("kubectl"), *unchanged, "--show-managed-fields", "-o", output],
        input=json.dumps(LIST | {"items": items}).encode(),
        capture_output=True,
        env={"KUBECTL_KYAML": "true", "HOME": str(tmp_path)},
        check=True,
    ).stdout
    assert read_saved(tmp_path, printed).objects == items


@pytest.mark.parametrize("recording", KUEUE_RECORDINGS)
def test_a_recorded_watch_ends_where_its_snapshot_does(recording):
    def versions(items):
        return {(kind_of(item), key_of(item)): item["metadata"]["resourceVersion"] for item in items}

    saved = read_files([str(DATA / "recordings" / recording / "events.jsonl")], KINDS)
    assert versions(saved.objects) == versions(item for item in snapshot(recording) if kind_of(item) in KINDS)


def test_events_are_played_in_order_across_files(tmp_path):
    changes = [
        event("DELETED", workload("gone")),
        event("DELETED", workload("back")),
        event("BOOKMARK", workload("")),
        event("ADDED", workload("back", spec={"priority": 1})),
        event("MODIFIED", workload("changed", spec={"priority": 2})),
    ]
    namesake = workload("gone") | {"metadata": {"name": "gone", "namespace": "other"}}
    first = json.dumps([workload("gone"), workload("back"), workload("changed"), namesake])
    saved = read_saved(tmp_path, first, "\n".join(map(json.dumps, changes)))
    assert (saved.objects, saved.notes) == ([changes[3]["object"], changes[4]["object"], namesake], [])


def test_events_that_end_with_nothing_left_say_so(tmp_path):
    empty = {"apiVersion": API_VERSION, "kind": "LocalQueueList", "items": None}
    saved = read_saved(tmp_path, json.dumps([empty, event("DELETED", workload("a"))]))
    assert saved.objects == []
    assert "was deleted" in saved.notes[0]


@pytest.mark.parametrize(
    "text",
    ["no", "Y", "on", "true", "1e3", "010", "123", "1.10", "0x1f", "1_0", "12:30", "2026-01-01", ".inf"],
)
def test_an_unquoted_name_stays_as_written(tmp_path, text):
    def fields(value):
        return {
            "metadata": {"name": value, "namespace": value, "labels": {value: value}},
            "spec": {"queueName": value, "cohort": value, "admissionChecks": [value]},
            "status": {
                "admission": {"clusterQueue": value, "podSetAssignments": [{"flavors": {"cpu": value}}]}
            },
        }

    content = WORKLOAD_HEAD + yaml.safe_dump(fields("HERE")).replace("HERE", text)
    assert read_saved(tmp_path, content).objects == [workload("") | fields(text)]


def test_json_values_of_the_wrong_type(tmp_path):
    content = json.dumps(workload(123, status={"conditions": [{"status": False, "message": "\ud83d"}]}))
    content = content.replace('"name"', '"labels": {"a": 1.10, "b": true}, "generation": NaN, "name"')
    [item] = read_saved(tmp_path, content).objects
    assert (item["metadata"]["name"], item["metadata"]["labels"]) == ("123", {"a": "1.10", "b": "true"})
    assert item["status"]["conditions"] == [{"status": "False", "message": "\ufffd"}]
    assert msgspec.json.decode(msgspec.json.encode(item)) == item


@pytest.mark.parametrize(
    ("field", "text", "value"),
    [
        ("active", "no", False),
        ("active", "n", False),
        ("active", "TRUE", True),
        ("active", "'no'", "no"),
        ("active", "~", None),
        ("cpu", "2", 2),
        ("cpu", ".5", 0.5),
        ("cpu", "1e3", 1000),
        ("cpu", "1e999", "1e999"),
        ("cpu", "500m", "500m"),
        ("cpu", "!!str 2", "2"),
        ("cpu", "!!int '2'", 2),
        ("priority", "-1_000", -1000),
        ("priority", "010", 8),
        ("priority", "0x10", 16),
        pytest.param("priority", "9" * 5000, "9" * 5000, id="endless"),
        ("requeueAt", "2026-01-02T03:04:05Z", "2026-01-02T03:04:05Z"),
        ("requeueAt", "2026-01-02 03:04:05+02:00", "2026-01-02T01:04:05Z"),
        ("requeueAt", "2026-01-02t03:04:05.5", "2026-01-02T03:04:05.500000Z"),
        ("requeueAt", "2026-01-02", "2026-01-02T00:00:00Z"),
        ("requeueAt", "2026-13-45", "2026-13-45"),
    ],
)
def test_other_unquoted_values_get_their_type(tmp_path, field, text, value):
    [item] = read_saved(tmp_path, f"{WORKLOAD_HEAD}metadata: {{name: a}}\nspec:\n  {field}: {text}\n").objects
    assert (item["spec"][field], type(item["spec"][field])) == (value, type(value))


def test_anchors_and_merge_keys(tmp_path):
    content = f"""
    - &first
      apiVersion: {API_VERSION}
      kind: Workload
      metadata: {{name: &number 7, namespace: team}}
      spec: &spec {{queueName: a, priority: *number}}
    - metadata: {{name: b, namespace: team}}
      <<: *first
      spec:
        <<: [{{queueName: b}}, *spec]
        '<<': text
    """
    assert read_saved(tmp_path, content).objects == [
        workload("7", spec={"queueName": "a", "priority": 7}),
        workload("b", spec={"queueName": "b", "priority": 7, "<<": "text"}),
    ]


WORDS = st.text("abc<=:#- '\"\né", max_size=6)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.floats(-1e9, 1e9) | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=10,
)


@given(value=VALUES, dump=st.sampled_from([json.dumps, yaml.safe_dump]))
def test_whatever_is_dumped_comes_back(tmp_path_factory, value, dump):
    item = workload("a", spec={"one": value, "two": value})
    assert read_saved(tmp_path_factory.getbasetemp(), dump(item)).objects == [item]


def wire_fields(wire_type=Wire):
    for field in msgspec.structs.fields(wire_type):
        # A name with a slash is a key of the labels or annotations, where everything is text.
        if "/" not in field.encode_name:
            yield field.encode_name, field.type
    for narrower in wire_type.__subclasses__():
        # Other tests import types that no file holds, such as a credential plugin's answer.
        if narrower.__module__.endswith(".meta") or ".kube." not in narrower.__module__:
            yield from wire_fields(narrower)


def test_every_field_that_a_scheduler_reads_gets_its_type(tmp_path):
    examples = [
        ("010", "010", (str, str | None)),
        ("[010]", ["010"], (tuple[str, ...], tuple[str, ...] | None, list[str])),
        ("{a: 010}", {"a": "010"}, (dict[str, str], dict[str, str] | None)),
        ("7", 7, (int, int | None)),
        ("no", False, (bool, bool | None)),
    ]
    tried = [
        (name, text, value)
        for name, wire_type in wire_fields()
        for text, value, types in examples
        # A toleration's value is text, and the decoder takes a priority class's number as text too.
        if wire_type in types and (name, value) != ("value", 7)
    ]
    assert len(tried) > 50
    spec = "".join(f"- {name}: {text}\n" for name, text, _ in tried)
    [item] = read_saved(tmp_path, f"{WORKLOAD_HEAD}metadata: {{name: a}}\nspec:\n{spec}").objects
    read = zip(tried, item["spec"], strict=True)
    wrong = [name for (name, _, value), found in read if found != {name: value}]
    assert not wrong, " ".join(wrong)
