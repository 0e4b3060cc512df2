import dataclasses
import re

import pytest

from kueue_exporter.cli.wiring import make_exporter
from kueue_exporter.core import exporter
from kueue_exporter.core.codes import ATTENTION_OF_CAUSE
from kueue_exporter.core.rows import Row
from kueue_exporter.core.settings import Settings
from scripts.generate_docs import DOCS, regenerated
from tests.support.daemon import run
from tests.support.programs import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *DOCS.rglob("*.md")])


def first_cells(page):
    return re.findall(r"^\| `(\w+)` \|", (DOCS / page).read_text(), re.MULTILINE)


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
    metrics = [
        *exporter.METRICS,
        *exporter.ACCOUNTING_METRICS,
        *(m for each in make_exporter(Settings()).schedulers for m in each.metrics),
    ]
    assert sorted(first_cells("metrics.md")) == sorted(metric.name for metric in metrics)


def test_the_causes_stand_in_their_order_with_their_attention():
    section = (DOCS / "codes.md").read_text().partition("## Causes")[2].partition("\n## ")[0]
    assert re.findall(r"^\| `(\w+)` \| (\w+) \|", section, re.MULTILINE) == list(ATTENTION_OF_CAUSE.items())


def test_every_field_of_a_row_is_documented_and_no_other():
    table = (DOCS / "commands.md").read_text().partition("| Field |")[2]
    documented = [
        name for cell in re.findall(r"^\| (`.*?) \|", table, re.MULTILINE) for name in cell.split(", ")
    ]
    assert sorted(documented) == sorted(f"`{field.name}`" for field in dataclasses.fields(Row))


def test_the_readme_lists_every_page_and_its_sample_is_real():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in DOCS.glob("*.md") if f"(docs/{page.name})" not in readme] == []
    command, *sample = re.search(r"\$ kueue-exporter (explain .*?)\n```", readme, re.DOTALL)[1].splitlines()
    output = run(*[ROOT / word if word.startswith("tests/") else word for word in command.split()]).stdout
    assert [line for line in sample if line not in output.splitlines()] == []
