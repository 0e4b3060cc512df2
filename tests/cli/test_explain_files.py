import json
import os
import pty
import subprocess

import pytest
import yaml

from tests.support.daemon import COMMAND, clean_environment, run
from tests.support.kueue import HOSTILE, SHORT, admitted, condition, local_queue, owned_by, pending, workload
from tests.support.programs import DATA

SNAPSHOT = DATA / "recordings/kueue-v0.19.2/snapshot.json"


def explain(objects, *arguments):
    return run("explain", "-f", "-", *arguments, stdin=yaml.safe_dump_all(objects))


def names(result):
    assert result.returncode == 0, result.stderr
    return [row["name"] for row in json.loads(result.stdout)["workloads"]]


def on_a_terminal(*arguments):
    ours, theirs = pty.openpty()
    environment = clean_environment(TERM="xterm", NO_COLOR="", COLUMNS="100")
    with subprocess.Popen([COMMAND, *map(str, arguments)], stdout=theirs, env=environment) as process:
        os.close(theirs)
        output = b""
        with os.fdopen(ours, "rb", buffering=0) as terminal:
            try:
                while chunk := terminal.read(4096):
                    output += chunk
            except OSError:  # How Linux reports the end.
                pass
    assert process.returncode == 0
    return output.decode()


def test_the_incidents_lead_and_the_table_has_the_worst_and_oldest_first():
    result = run("explain", "-f", SNAPSHOT)
    findings, _, table = result.stdout.partition("\n\n")
    header, *lines = table.splitlines()
    assert header.split() == ["NAMESPACE", "NAME", "ATTENTION", "CODE", "CAUSE", "TROUBLE", "AGE", "SUMMARY"]
    attentions = [line.split()[2] for line in lines]
    assert attentions == sorted(attentions, key=["action_needed", "unknown", "waiting", "paused"].index)
    assert len(lines) == 37
    assert "ClusterQueue bad-flavor" in findings
    assert "\x1b" not in result.stdout


def test_all_and_namespace():
    objects = [
        workload("new", created=9),
        workload("old"),
        workload("on", *admitted()),
        workload("far", namespace="x"),
    ]
    assert names(explain(objects, "-o", "json", "-n", "ml")) == ["old", "new"]
    assert names(explain(objects, "-o", "json", "--all")) == ["far", "old", "new", "on"]
    assert "causes that lie in a queue cannot be told" in explain(objects).stderr


def test_a_name_gives_the_advice_the_evidence_and_the_head():
    behind = run("explain", "job/second", "-f", SNAPSHOT).stdout
    assert "strict/job-head-94686: Asks for 100 cpu" in behind
    backoff = run("explain", "job-backing-off-fe051", "-f", SNAPSHOT).stdout
    assert all(word in backoff for word in ("Advice", "Deadline", "Requeued (PodsReadyTimeout): Exceeded"))


@pytest.mark.parametrize("owner", ["job/train", "Job/train", "jobs.batch/train"])
def test_an_owner_means_its_newest_unfinished_workload(owner):
    def attempt(name, created, *conditions):
        return workload(name, *conditions, created=created, metadata=owned_by("train"))

    done = [attempt("first", 1, condition("Finished", True)), attempt("last", 9, condition("Finished", True))]
    stranger = workload("stranger", created=99, metadata=owned_by("train", "RayJob"))
    assert names(explain([*done, attempt("a", 2), attempt("b", 3), stranger], owner, "-o", "json")) == ["b"]
    assert names(explain(done, owner, "-o", "json")) == ["last"]


@pytest.mark.parametrize("name", [[], ["hostile"]])
def test_a_hostile_message_stays_text_on_and_off_a_terminal(tmp_path, name):
    path = tmp_path / "hostile.json"
    path.write_text(json.dumps(workload("hostile", pending(HOSTILE))))
    coloured, piped = on_a_terminal("explain", "-f", path, *name), run("explain", "-f", path, *name).stdout
    assert "\x1b[33munknown" in coloured
    for output in (coloured, piped, run("explain", "-f", path, "-o", "json").stdout):
        assert "red]x[/]" in output
        assert not any(escape in output for escape in ("\x1b[2J", "\x9b", "\u202e", "\nforged"))


def test_advice_holds_no_shell_syntax_from_a_queue_name():
    item = workload("w", pending("LocalQueue x is inactive"), queue="x;$(reboot)")
    assert json.loads(explain([item], "-o", "json").stdout)["workloads"][0]["advice"].endswith(" x???reboot?")


def test_an_unreadable_workload_is_named_and_the_others_are_shown():
    odd = workload("odd", status={"conditions": 7})
    result = explain([odd, workload("fine", pending(SHORT))], "-o", "json")
    assert names(result) == ["fine"]
    assert "odd" in result.stderr
    assert explain([odd]).returncode == 1


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["explain", "nobody", "-f", SNAPSHOT], 1, "there is no Workload for nobody"),
        (["explain", "-f", "absent.yaml"], 1, "absent.yaml"),
        (["explain"], 1, "no kubeconfig"),
        (["wait", "w"], 1, "no kubeconfig"),
        (["explain", "a/b/c"], 2, "KIND/NAME"),
        (["explain", "-n", "../x"], 2, "not the name of a namespace"),
        (["wait"], 2, "NAME"),
        (["wait", "w", "--timeout=soon"], 2, "not a duration"),
        (["--qps=0"], 2, "not a rate"),
        (["--web.listen-address=8080"], 2, "not an address"),
        (["expalin"], 2, "expalin"),
    ],
)
def test_errors_name_their_cause(arguments, status, words):
    result = run(*arguments)
    assert (result.returncode, result.stdout) == (status, "")
    assert words in result.stderr and "Traceback" not in result.stderr


def test_flags_may_precede_the_command_or_come_from_the_environment():
    assert names(
        run("-ntwin-b", "--context", "any", "explain", "-f", SNAPSHOT, KUEUE_EXPORTER_OUTPUT="json")
    ) == ["nginx"]


def test_every_pod_of_a_group_leads_to_its_workload():
    pods = [{"apiVersion": "v1", "kind": "Pod", "name": name} for name in ("p0", "p1")]
    assert names(explain([workload("group", metadata={"ownerReferences": pods})], "pod/p1", "-ojson")) == [
        "group"
    ]


def test_files_without_queues_give_no_cause_and_files_with_some_give_a_warning():
    empty = {"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "LocalQueueList", "items": []}
    assert "local_queue_deleted" not in explain([workload("w"), empty]).stdout
    partial = explain([workload("w"), local_queue("other")])
    assert "local_queue_deleted" in partial.stdout and "holding every queue" in partial.stderr
