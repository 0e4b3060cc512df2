"""A file that is broken, empty or too much gets one line that says so, and never quotes the file."""

import gzip
import io
import json
import os
import tarfile

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from kueue_exporter.base.errors import ExporterError
from kueue_exporter.kube.files import limits, read_files, reader
from tests.support.programs import SECRET
from tests.support.saved_files import API_VERSION, KINDS, WORKLOAD_HEAD, event, read_saved, save, workload

GOOD = json.dumps(workload("a"))


def refusal(folder, *contents):
    with pytest.raises(ExporterError) as caught:
        read_saved(folder, *contents)
    message = str(caught.value)
    assert message.isprintable()
    assert SECRET not in message
    return message.removeprefix(f"{folder}/saved-{len(contents)}")


@pytest.mark.parametrize(
    ("content", "start"),
    [
        (f'{{\n"a": "{SECRET}"\n"b": 1}}', ", line 3: not valid JSON at column 1"),
        (f'{{\n"a": {SECRET}}}', ", line 2: not valid JSON at column 6"),
        (f'{GOOD}\n{GOOD}\n{{"a": "{SECRET}', ", line 3: the JSON ends too early"),
        (f'{GOOD}\r\n{{"a": [', ", line 2: the JSON ends too early"),
        (f"{GOOD}\n{GOOD}\n{GOOD}\nerror: {SECRET}\n", ", line 4: not valid JSON"),
        (f"a: 1\nb: {SECRET}: c\n", ", line 2: not valid YAML: mapping values"),
        (f"a:\n\tb: {SECRET}\n", ", line 2: not valid YAML"),
        (f"a: 1\n---\nb: '{SECRET}\nc: 1", ", line 4: not valid YAML: found unexpected end of stream"),
        (f"a: éééééé\nb: \x1b{SECRET}\nc: 1\n", ", line 2: not valid YAML: control characters"),
        (f"a: 1\nb: *{SECRET}\n", ", line 2: not valid YAML: found undefined alias"),
        ('{"a":\n[1,]}', ", line 2: not valid JSON"),
        ("a:\n\xa0\xa0b: 1\n", ", line 2: the file has no-break spaces"),
        ("a: &a\n- *a\n", ", line 1: YAML aliases expand to more than"),
        (f"a:\n  {SECRET}: 1\n  {SECRET}: 2\n", ", line 3: a key is given twice"),
        (f"a: 1\nb: {{{{ {SECRET} }}}}\n", ", line 2: a key is a list or a map"),
        (
            f"a: 1\n<<: {SECRET}\n",
            ", line 2: not valid YAML: expected a mapping or list",
        ),
        (gzip.compress(GOOD.encode(), mtime=0)[:-9], ": is a damaged or incomplete gzip file"),
    ],
)
def test_a_broken_file_is_refused_even_beside_a_good_one(tmp_path, content, start):
    assert refusal(tmp_path, GOOD, content).startswith(start)


def test_faults_that_are_hard_to_see_are_named(tmp_path):
    assert "comma" in refusal(tmp_path, '{"a": 1,\n}')
    assert "no-break spaces" in refusal(tmp_path, "a:\xa01\nb: 2\n")


def test_an_archive_is_to_be_unpacked(tmp_path):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        archive.add(save(tmp_path / "a.json", GOOD), "a.json")
    assert "unpack it" in refusal(tmp_path, packed.getvalue())


@pytest.mark.parametrize("name", ["absent\x1b[2J\n.yaml", "", "long" * 2000])
def test_a_file_that_is_not_there(name):
    with pytest.raises(ExporterError, match="cannot be read: ") as caught:
        read_files([name], KINDS)
    assert str(caught.value).isprintable()


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        ("", "it is empty"),
        ("# nothing\n---\n", "it is empty"),
        ("apiVersion: v1\nitems: []\nkind: List\n", "its list is empty"),
        ("[]", "its list is empty"),
        (f"NAME QUEUE\n{SECRET} main\n", "it has no Kubernetes objects"),
        (f"apiVersion: v1\nkind: {SECRET}\n", "nothing that we read (LocalQueue, Workload)"),
        ("apiVersion: carto.run/v1\nkind: Workload\n", "its Workload is of another API group"),
        ("kind: Workload\n", "kind Workload that has no apiVersion"),
        (WORKLOAD_HEAD, "kind Workload that has no metadata.name"),
        ("metadata: {name: a}\n", "an object that has no kind"),
        ("a: !!python/object/apply:os.getpid []\n", "it has no Kubernetes objects"),
    ],
)
def test_a_file_with_nothing_for_us_says_why(tmp_path, content, reason):
    assert reason in refusal(tmp_path, content)
    saved = read_saved(tmp_path, GOOD, content)
    assert saved.objects == [workload("a")]
    assert reason in " ".join(saved.notes)


@pytest.mark.parametrize(
    ("doubtful", "note"),
    [
        ({"apiVersion": "v1", "items": []}, "may have been cut short"),
        ({"kind": "List", "items": [], "metadata": {"continue": "x"}}, "one page of a longer list"),
        (event("ERROR", {"kind": "Status", "message": SECRET}), "the watch reported an error"),
        (event(SECRET, workload("b")), "a watch event of an unknown type"),
        (workload("b") | {"kind": "workload."}, "kind (Workload?) or apiVersion is misspelt"),
        (workload("b") | {"apiVersion": "kueue.x-k8s.io"}, "kind (Workload?) or apiVersion is misspelt"),
        ([SECRET], "not an object"),
        (workload(["b"]), "has no metadata.name"),
        (workload("b") | {"metadata": SECRET}, "has no metadata.name"),
    ],
)
def test_what_may_be_missing_is_told_once_with_its_line(tmp_path, doubtful, note):
    saved = read_saved(tmp_path, "\n".join([GOOD, json.dumps(doubtful), json.dumps(doubtful)]))
    [told] = saved.notes
    assert saved.objects == [workload("a")]
    assert told.startswith(f"{tmp_path}/saved-1, line 2: ")
    assert note in told
    assert SECRET not in told


def nested(depth):
    return GOOD[:-1] + ', "spec": ' + "[" * (depth - 1) + "]" * (depth - 1) + "}"


@pytest.mark.parametrize("as_yaml", [False, True])
def test_depth_is_limited(tmp_path, as_yaml):
    prefix = "a: 1\n---\n" if as_yaml else "\n\n"
    assert read_saved(tmp_path, prefix + nested(100)).objects == [json.loads(nested(100))]
    for content in nested(101), nested(200_000), "[" * 200_000, "[" * 101 + "]" * 101, '{"a":' * 200_000:
        assert "nested more than 100 levels" in refusal(tmp_path, prefix + content)


def test_aliases_cannot_add_up_to_more_depth(tmp_path):
    chain = "".join(f"k{level}: &a{level} [*a{level - 1}]\n" for level in range(1, 1500))
    content = f"{WORKLOAD_HEAD}metadata: {{name: a}}\nk0: &a0 []\n{chain}"
    assert "nested more than 100 levels" in refusal(tmp_path, content)


def bomb(seed, levels, form="[{}]"):
    layers = (f"k{n}: &a{n} " + form.format(", ".join([f"*a{n - 1}"] * 10)) for n in range(1, levels + 1))
    return "\n".join([f"k0: &a0 {seed}", *layers])


@pytest.mark.parametrize(
    "content",
    [bomb("lol", 12), bomb("[]", 12), bomb("x" * 100_000, 3), bomb("{a: 1}", 12, "{{<<: [{}]}}")],
    ids=["laughs", "empty lists", "long text", "merge keys"],
)
def test_an_alias_bomb_is_refused(tmp_path, content):
    assert "YAML aliases expand to more than 32 MiB" in refusal(tmp_path, content)


def test_small_bombs_count_together(tmp_path):
    small = bomb("x" * 200_000, 2)
    assert read_saved(tmp_path, GOOD, small).objects == [workload("a")]
    assert "YAML aliases expand" in refusal(tmp_path, GOOD, small, small)


def test_thousands_of_objects_may_share_an_anchor(tmp_path):
    spec = {"podSets": [{"name": f"set-{number}", "count": number} for number in range(8)]}
    items = [workload(f"w{number}", spec=spec) for number in range(2000)]
    content = yaml.dump(items, Dumper=yaml.CSafeDumper)
    assert content.count("*id001") == 1999
    assert read_saved(tmp_path, content).objects == items


def test_size_is_limited(tmp_path):
    path = save(tmp_path / "large", GOOD)
    os.truncate(path, limits.MAX_FILE_BYTES + 1)
    with pytest.raises(ExporterError, match="large: is larger than 256 MiB"):
        read_files([path], KINDS)
    assert "larger than 256 MiB" in refusal(tmp_path, gzip.compress(b" " * limits.MIB) * 257)
    assert "limit for YAML" in refusal(tmp_path, gzip.compress(b"a" * limits.MIB) * 65)


def test_the_number_of_values_is_limited(tmp_path):
    assert "more than 20,000,000 values" in refusal(tmp_path, "[" + "[]," * 10_000_001)
    assert "more than 5,000,000 values" in refusal(tmp_path, "- a\n" * 5_000_001)


def test_files_are_limited_in_all(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "Allowance", lambda: limits.Allowance(file_bytes=2 * len(GOOD)))
    assert read_saved(tmp_path, GOOD, GOOD).objects == [workload("a")]
    assert "in all, which is the limit" in refusal(tmp_path, GOOD, GOOD, GOOD)


SAMPLE = {"apiVersion": API_VERSION, "kind": "WorkloadList", "items": [workload("a", spec={"env": [SECRET]})]}


@given(
    text=st.sampled_from([json.dumps(event("ADDED", SAMPLE), indent=1), yaml.safe_dump(SAMPLE)]),
    edits=st.lists(
        st.tuples(st.integers(0, 300), st.integers(0, 20), st.text("{}[]:,-&*!%\"'\\\n\t<?|1é", max_size=3))
    ),
)
def test_damage_gives_objects_or_a_refusal(tmp_path_factory, text, edits):
    for start, length, insert in edits:
        text = text[:start] + insert + text[start + length :]
    try:
        told = read_saved(tmp_path_factory.getbasetemp(), text).notes
    except ExporterError as error:
        told = [str(error)]
    assert all(line.isprintable() and "saved-1" in line and SECRET not in line for line in told)
