"""Reading queue manifests: what is refused, with which words, and that no real field is."""

import io
import os
import re

import pytest
import yaml
from msgspec import inspect

from kueue_exporter.base.errors import ExporterError
from kueue_exporter.what_if.queue_manifests import read_queue_manifests
from kueue_exporter.what_if.queue_schemas import SCHEMAS
from tests.support.crds import definitions
from tests.support.queue_manifests import MISTAKES, flavor, group, queue, written


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(*objects, **options):
        (tmp_path / "q.yaml").write_text(yaml.safe_dump_all(objects))
        return read_queue_manifests(["q.yaml"], **options)

    return read


@pytest.mark.parametrize(("message", "wrong", "right"), MISTAKES, ids=[each[0] for each in MISTAKES])
def test_a_mistake_is_named_with_its_file_object_and_field(read, message, wrong, right):
    assert len(read(right).objects) == 1
    with pytest.raises(ExporterError, match=re.escape(f"q.yaml: {wrong['kind']} main: {message}")):
        read(wrong)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"kind": "ClusterQeue"}, "did you mean ClusterQueue"),
        ({"apiVersion": "kueue.k8s.io/v1beta2"}, "did you mean kueue.x-k8s.io"),
        ({"apiVersion": "v1beta2"}, "did you mean kueue.x-k8s.io"),
        ({"apiVersion": "kueue.x-k8s.io/v1"}, "must be one of v1beta2, v1beta1"),
        ({"metadata": {}}, "metadata.name: is required"),
        ({"metadata": "main"}, "metadata: must be a map"),
        ({"namespaceSelector": {}}, "namespaceSelector: unknown field"),
    ],
)
def test_a_queue_that_is_nearly_one_is_not_passed_over(read, change, message):
    with pytest.raises(ExporterError, match=message):
        read(flavor(), queue() | change)


def test_every_object_that_is_not_valid_is_named(read):
    with pytest.raises(ExporterError, match=r"ClusterQueue main: spec.cohort.*ResourceFlavor main: spec.x"):
        read(queue(cohort="x"), flavor(x=1))


def test_what_helm_prints_is_read_from_standard_input(monkeypatch):
    volcano = {"apiVersion": "scheduling.volcano.sh/v1beta1", "kind": "Queue", "metadata": {"name": "v"}}
    namespaced = queue() | {"metadata": {"name": "main", "namespace": "release", "labels": None}}
    listing = {"apiVersion": "v1", "kind": "List", "items": [namespaced, written("LocalQueue")]}
    others = [volcano, written("MultiKueueConfig"), written("Workload")]
    text = "---\n# Source: empty.yaml\n---\n" + yaml.safe_dump_all([listing, *others]) + "---\n"
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text.encode())))

    found = read_queue_manifests(["-"], "team")

    assert (list(found.cluster_queues), list(found.local_queues)) == ([("", "main")], [("team", "main")])
    assert (found.others, found.kai_queues) == (others, {})


def test_defaults_are_applied_and_a_saved_status_is_dropped(read):
    saved = queue() | {"status": {"conditions": [{"type": "Active", "status": "False"}]}}
    saved["metadata"] |= {"uid": "1", "deletionTimestamp": "2026-01-01T00:00:00Z"}
    found = read(saved)
    assert found.objects[0]["spec"]["preemption"]["reclaimWithinCohort"] == "Never"
    assert found.cluster_queues["", "main"].activity.active is None
    assert found.cluster_queues["", "main"].namespace_selector is None


def test_the_later_of_two_namesakes_counts(read):
    found = read(queue(), queue(group(nominalQuota=2)))
    assert found.cluster_queues["", "main"].quotas[0].nominal == 2000
    assert found.notes == ["q.yaml: ClusterQueue main replaces an earlier one in q.yaml"]
    assert read(queue(), queue()).notes == []


def test_a_folder_may_hold_other_files_but_no_broken_queue(tmp_path):
    (tmp_path / "Chart.yaml").write_text("apiVersion: v2\nname: queues\n")
    (tmp_path / "service.yaml").write_text("kind: Service\nspec: {{ .Values.spec }}\n")
    with pytest.raises(ExporterError, match="holds no queue object"):
        read_queue_manifests([str(tmp_path)])
    (tmp_path / "teams").mkdir()
    (tmp_path / "teams/a.yml").write_text(yaml.safe_dump(queue()))
    assert len(read_queue_manifests([str(tmp_path)]).cluster_queues) == 1
    (tmp_path / "teams/b.yml").write_text("kind: ClusterQueue\nspec: {{ .Values.spec }}\n")
    with pytest.raises(ExporterError, match=r"b\.yml, line 2: .*template"):
        read_queue_manifests([str(tmp_path)])


def test_kaiwo_takes_what_only_kueues_webhook_refuses(read):
    def config(spec):
        body = written("KaiwoQueueConfig", clusterQueues=[{"name": "q", "spec": spec}])
        return body | {"apiVersion": "kaiwo.silogen.ai/v1alpha1"}

    assert read(config(queue(group(borrowingLimit=1))["spec"])).kaiwo_configs
    with pytest.raises(ExporterError, match=r"clusterQueues\[0\].spec.cohortName: .* mean cohort\?"):
        read(config({"cohortName": "x"}))


def test_a_kai_queue(read):
    def kai(**gpu):
        return written("Queue", parentQueue="p", resources={"gpu": gpu}) | {
            "apiVersion": "scheduling.run.ai/v2"
        }

    assert read(kai(quota=0.5, limit=-1)).kai_queues["", "main"].parent == "p"
    with pytest.raises(ExporterError, match=r"spec\.resources\.gpu\.quota: must be a number, not text"):
        read(kai(quota="8"))


def gaps(real, ours, path):
    """What a CRD allows and we do not."""
    options = ours.types if isinstance(ours, inspect.UnionType) else [ours]
    ours = options[0]
    if isinstance(ours, inspect.StructType):
        fields = {field.encode_name: field for field in ours.fields}
        for name, schema in real.get("properties", {}).items():
            if name not in fields:
                yield f"{path}.{name}"
            else:
                yield from gaps(schema, fields[name].type, f"{path}.{name}")
    elif isinstance(ours, inspect.ListType):
        yield from gaps(real["items"], ours.item_type, path)
    elif isinstance(ours, inspect.LiteralType):
        yield from (f"{path}={value}" for value in real.get("enum", ()) if value not in ours.values)
    elif not isinstance(ours, inspect.DictType | inspect.CustomType):
        kind = {inspect.StrType: "string", inspect.IntType: "integer", inspect.FloatType: "number"}[
            type(ours)
        ]
        yield from [f"{path} is no {kind}"] * (real["type"] != kind)


@pytest.mark.skipif(not os.environ.get("REAL_CRDS"), reason="needs REAL_CRDS")
@pytest.mark.parametrize("product", ["kueue-v0.12.3", "kueue-v0.19.2", "kaiwo", "kai"])
def test_every_field_of_the_real_crds_is_accepted(product):
    compared = 0
    for crd in definitions(product):
        kind = crd["spec"]["group"], crd["spec"]["names"]["kind"]
        for version in crd["spec"]["versions"] if kind in SCHEMAS else ():
            real = version["schema"]["openAPIV3Schema"]
            real["properties"].pop("status", None)
            assert list(gaps(real, inspect.type_info(SCHEMAS[kind][version["name"]]), kind[1])) == []
            compared += 1
    assert compared
