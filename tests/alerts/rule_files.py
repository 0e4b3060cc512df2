"""The shipped rule files."""

import copy
import re
from functools import cache

import yaml

from tests.support.programs import ROOT

ALERTS = ROOT / "alerts"
RULE_FILES = tuple(sorted(ALERTS.glob("*.rules.yaml")))
THRESHOLD = re.compile(r"[0-9]+ # duration$", re.MULTILINE)
PAGE = "https://queues.example.com"


@cache
def groups():
    return [group for path in RULE_FILES for group in yaml.safe_load(path.read_text())["groups"]]


def alerts():
    return [rule for group in groups() for rule in group["rules"]]


def first_steps(name, labels):
    """The last line of that alert's description, for an alert with these labels."""
    description = next(rule for rule in alerts() if rule["alert"] == name)["annotations"]["description"]
    namespace = labels.get("exported_namespace") or labels.get("namespace", "")
    line = description.splitlines()[-1].replace("{{ $namespace }}", namespace)
    return re.sub(r"{{ \$labels.(\w+) }}", lambda found: labels[found[1]], line)


def with_duration(rule, seconds):
    """The change that docs/alerts.md describes."""
    changed = copy.deepcopy(rule)
    if "for" in changed:
        changed["for"] = f"{seconds}s"
    changed["expr"] = THRESHOLD.sub(f"{seconds} # duration", changed["expr"])
    return changed


def with_page(rule):
    description = rule["annotations"]["description"].replace('$page := ""', f'$page := "{PAGE}"')
    return rule | {"annotations": rule["annotations"] | {"description": description}}


def with_page_and_runbook(rule):
    annotations = with_page(rule)["annotations"] | {"runbook_url": f"{PAGE}/runbooks/{rule['alert']}.md"}
    return rule | {"annotations": annotations}


def write_changed(folder, change=lambda rule: rule):
    """One rule file, with each alert passed through `change`."""
    content = {"groups": [group | {"rules": list(map(change, group["rules"]))} for group in groups()]}
    path = folder / "changed.rules.yaml"
    path.write_text(yaml.dump(content, Dumper=yaml.CSafeDumper))
    return path
