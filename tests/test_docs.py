import dataclasses
import re

import pytest
import yaml

import kueue_exporter
from kueue_exporter.kube.failures import Reason
from kueue_exporter.model.codes import ATTENTION_OF_CAUSE, Detail, Trouble
from kueue_exporter.present.metrics.scrape import METRICS
from kueue_exporter.present.rows import Row
from scripts.generate_docs import DOCS, regenerated
from tests.support.chart import CHART
from tests.support.programs import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *DOCS.rglob("*.md")])


def first_cells(page):
    return re.findall(r"^\| `(\w+)(?:\{.*?\})?` \|", (DOCS / page).read_text(), re.MULTILINE)


def quoted_words(*pages):
    return set(re.findall(r"`(\w+)`", "".join((DOCS / page).read_text() for page in pages)))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_generated_tables_are_current_and_links_lead_somewhere(page):
    text = page.read_text()
    assert text == regenerated(text), "run scripts/generate_docs.py"
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


def test_every_metric_is_documented_and_no_other():
    assert sorted(first_cells("metrics.md")) == sorted(metric.name for metric in METRICS)


def test_the_causes_stand_in_their_order_with_their_attention():
    section = (DOCS / "codes.md").read_text().partition("## Causes")[2].partition("\n## ")[0]
    assert re.findall(r"^\| `(\w+)` \| (\w+) \|", section, re.MULTILINE) == list(ATTENTION_OF_CAUSE.items())


@pytest.mark.parametrize(
    ("names", "pages"),
    [
        ([field.name for field in dataclasses.fields(Row)], ["api.md"]),
        (Detail, ["codes.md", "kai-and-kaiwo.md"]),
        (Trouble, ["alerts.md"]),
        (Reason, ["configuration.md"]),
        (kueue_exporter.__all__, ["commands.md"]),
    ],
    ids=["row fields", "details", "troubles", "reasons of failures", "public Python names"],
)
def test_every_name_that_users_meet_is_documented(names, pages):
    assert set(names) - quoted_words(*pages) == set()


def test_the_chart_the_install_guide_and_the_changelog_have_the_packages_version():
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    tags = re.findall(r"\$IMAGE:([\d.]+)", (DOCS / "install.md").read_text())
    newest = re.findall(r"^## (.*)", (ROOT / "CHANGELOG.md").read_text(), re.MULTILINE)[0]
    assert {chart["version"], chart["appVersion"], newest, *tags} == {kueue_exporter.__version__}


def test_pages_that_the_code_chart_and_rules_name_exist():
    folders = ["kueue_exporter", "alerts", "grafana", "charts/kueue-exporter", "benchmarks"]
    files = (path for folder in folders for path in (ROOT / folder).rglob("*.*") if path.suffix != ".pyc")
    named = {page for path in files for page in re.findall(r"docs/[\w-]+\.md", path.read_text())}
    assert "docs/alerts.md" in named
    assert [page for page in named if not (ROOT / page).exists()] == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in DOCS.glob("*.md") if f"(docs/{page.name})" not in readme] == []
