"""What the chart, the docs and a person on call rely on."""

import re
import shutil
import subprocess

import pytest
import yaml

from kueue_exporter.model.troubles import TROUBLES, Audience
from tests.alerts.cases import CASE
from tests.alerts.rule_files import (
    ALERTS,
    RULE_FILES,
    THRESHOLD,
    alerts,
    with_page_and_runbook,
    write_changed,
)
from tests.alerts.scrapes import promtool
from tests.support.programs import ROOT

DOCS = ROOT / "docs"
MANUAL = (DOCS / "alerts.md").read_text()


@pytest.mark.parametrize("rule", alerts(), ids=lambda rule: rule["alert"])
def test_an_alert_has_one_duration_first_steps_a_runbook_and_a_line_in_the_manual(rule):
    name = rule["alert"]
    assert ("for" in rule) != bool(THRESHOLD.search(rule["expr"]))
    assert re.search(r"\nFirst steps: .*`kubectl [^`]+`.*\Z", rule["annotations"]["description"])
    # No address is known to work for the reader until someone sets one.
    assert "runbook_url" not in rule["annotations"]
    assert "://" not in str(rule["annotations"])
    headings = re.findall(r"^#+ (.*)", (DOCS / "runbooks" / f"{name}.md").read_text(), re.MULTILINE)
    assert headings == [name, "Meaning", "Confirm", "Fix"]
    assert f"[{name}](runbooks/{name}.md)" in MANUAL


def test_no_runbook_is_left_over():
    assert {path.stem for path in (DOCS / "runbooks").iterdir()} == {rule["alert"] for rule in alerts()}


def test_every_rule_is_short_and_reads_no_other_rules_result():
    promtool("check", "rules", "--lint-fatal", *RULE_FILES)
    for rule in alerts():
        assert len(rule["expr"].splitlines()) <= 8, rule
        read = re.findall(r"kueue_exporter:[\w:]+|ALERTS", f"{rule['expr']} {rule.get('annotations')}")
        assert not read, rule


def test_the_rules_agree_with_the_exporters_table_of_troubles():
    by_name = {rule["alert"]: rule for rule in alerts() if not rule["alert"].startswith("KueueExporter")}
    policies = {trouble: policy for trouble, policy in TROUBLES.items() if policy.alert}
    assert sorted(by_name) == sorted(policy.alert for policy in policies.values())
    for trouble, policy in policies.items():
        rule = by_name[policy.alert]
        expr = rule["expr"]
        threshold = THRESHOLD.search(expr)
        assert rule["labels"] == {"severity": policy.severity}
        assert (int(threshold[0].split()[0]) if threshold else 0) == policy.duration, trouble
        assert rule.get("for", "0m") == "0m"
        if policy.alert != "KaiWebhookCertificateExpiring":
            assert re.findall(r'trouble="(\w+)"', expr) == [trouble]
        # Alertmanager sends an alert to a team by these two labels.
        kept = set(re.search(r"by \((.*?)\)", expr)[1].split(", ")) & {"namespace", "team"}
        assert kept == ({"namespace", "team"} if policy.audience is Audience.TEAM else set()), trouble


def test_the_manuals_sed_sets_the_address_of_the_page(tmp_path):
    (command,) = re.findall(r"^sed .*\$page.*", MANUAL, re.MULTILINE)
    shutil.copytree(ALERTS, tmp_path / "alerts")
    subprocess.run(command, shell=True, cwd=tmp_path, check=True)
    files = [yaml.safe_load((tmp_path / "alerts" / path.name).read_text()) for path in RULE_FILES]
    changed = [
        rule for file in files for group in file["groups"] for rule in group["rules"] if "alert" in rule
    ]
    assert changed == [with_page_and_runbook(rule) for rule in alerts()] != alerts()


def test_the_manuals_address_for_each_cluster_works(tmp_path):
    (setting,) = re.findall(r"`(\$page := printf .*?)`", MANUAL)
    rules = write_changed(tmp_path)
    content = yaml.safe_load(rules.read_text())
    for rule in (rule for group in content["groups"] for rule in group["rules"] if "alert" in rule):
        rule["annotations"]["description"] = rule["annotations"]["description"].replace(
            '$page := ""', setting
        )
    rules.write_text(yaml.safe_dump(content))
    case = CASE["KueueWorkloadsNeedAction"]
    description = f"{case.whole_description()} https://queues.west.example.com{case.page}"
    expected = case.firing(description=description, cluster="west")
    case.scrapes.labelled(cluster="west").assert_fires(tmp_path, expected, rules=[rules])
