"""Text as it comes out of a terminal, a ticket or a chat."""

import json

import pytest
import yaml

from kueue_exporter.base.errors import ExporterError
from tests.support.kueue import FLAVORS, admitted, pending, row_of, workload
from tests.support.saved_files import read_saved

ITEM = workload("w", pending(FLAVORS + 'topology "racks" doesn\'t allow to fit any of 1 pod(s)'))
FORMS = {"yaml": yaml.safe_dump(ITEM, width=1000), "json": json.dumps(ITEM, indent=2) + "\n"}
PROMPTS = [
    "$ ",
    "% ",
    "> ",
    "# ",
    "",
    "me@box:~/ml$ ",
    "[root@box ~]# ",
    "(venv) box% ",
    "PS C:\\ml> ",
    "\u279c  ml ",
]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("prompt", PROMPTS)
def test_a_prompt_and_its_command_are_no_part_of_the_output(tmp_path, prompt, form):
    last = prompt if prompt.endswith(("$ ", "% ", "> ")) else ""
    text = f"{prompt}kubectl -n ml get workload w -o {form}\n{FORMS[form]}{last}"
    assert read_saved(tmp_path, text).objects == [ITEM]


def test_a_command_inside_an_object_stays(tmp_path):
    item = workload("w", metadata={"annotations": {"note": "run\n$ kubectl get pods\nthen > k get x"}})
    for text in (
        yaml.safe_dump(item),
        yaml.safe_dump(item, default_style="|").replace('"', ""),
        json.dumps(item),
    ):
        [read] = read_saved(tmp_path, text).objects
        assert read["metadata"]["annotations"] == item["metadata"]["annotations"]


def test_a_message_reads_the_same_with_curly_quotes_and_no_break_spaces():
    typeset = "topology\xa0\u201cracks\u201d doesn\u2019t allow to fit any of 1\xa0pod(s)"
    assert row_of(workload("w", pending(FLAVORS + typeset)))["code"] == "topology_placement_failed"


def test_yaml_that_ends_anywhere_inside_a_condition_is_refused(tmp_path):
    text = yaml.safe_dump(workload("w", *admitted()))
    for end in range(text.rindex("- lastTransitionTime") + 1, len(text) - 1):
        with pytest.raises(ExporterError, match=r"cut short|not valid YAML"):
            read_saved(tmp_path, text[:end])
    assert read_saved(tmp_path, text[:-1]).objects == [workload("w", *admitted())]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            "$ kubectl describe workload w\nName:         w\nNamespace:    ml\nLabels:       <none>\n",
            "describe",
        ),
        (
            '{"kind": "PodList", "items": []}\n==== START logs for container c of pod a/b ====\nhi\n',
            "cluster-info",
        ),
    ],
)
def test_output_that_holds_no_workloads_gets_its_cause_and_the_command_to_use(tmp_path, text, cause):
    with pytest.raises(ExporterError, match=f"kubectl {cause}.*use `kubectl get workloads"):
        read_saved(tmp_path, text)
