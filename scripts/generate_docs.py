"""Rewrite the tables in docs/ that come from the code. A test fails when they are out of date."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path

import click

from kueue_exporter.base.metrics import Metric
from kueue_exporter.cli.main import main
from kueue_exporter.core import exporter
from kueue_exporter.core.codes import ATTENTION_OF_CODE
from kueue_exporter.schedulers.kai.scheduler import Kai
from kueue_exporter.schedulers.kaiwo.scheduler import Kaiwo
from kueue_exporter.schedulers.kueue import pod_metrics, queue_metrics, workload_metrics
from kueue_exporter.schedulers.kueue.advice import PHRASES

DOCS = Path(__file__).resolve().parent.parent / "docs"
_BLOCK = re.compile(r"(<!-- generated: (.+?) -->\n).*?(<!-- end -->)", re.DOTALL)
_GROUP = ", ".join(workload_metrics.WORKLOADS.labels)
# Fields that quote Kueue are left out, and the others shown by name.
_OPTIONAL_FIELD = re.compile(r"\{(said|outcome|maximum)\}")


def _table(header: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    columns = list(header)
    lines = [columns, ["---"] * len(columns), *rows]
    return "".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |\n" for line in lines)


def _metrics(metrics: Iterable[Metric]) -> str:
    return _table(
        ("Metric", "Labels", "Value"),
        ((f"`{m.name}`", ", ".join(m.labels).replace(_GROUP, "**G**"), m.help) for m in metrics),
    )


def _codes() -> str:
    def shown(summary: str) -> str:
        return re.sub(r"\{(\w+)\}", r"*\1*", _OPTIONAL_FIELD.sub("", summary))

    rows = (
        (f"`{code}`", attention, shown(PHRASES[code][0])) for code, attention in ATTENTION_OF_CODE.items()
    )
    return _table(("Code", "Attention", "Summary"), rows)


def _flags(command: str) -> str:
    options = [param for param in main.commands[command].params if isinstance(param, click.Option)]
    rows = (
        (
            ", ".join(f"`{name}`" for name in option.opts + option.secondary_opts),
            f"`{option.default}`" if type(option.default) in (str, int, float) and option.default else "",
            (option.help or "").replace("__other__", "`__other__`"),
        )
        for option in options
    )
    return _table(("Flag", "Default", "Meaning"), rows)


_TABLES: dict[str, Callable[[], str]] = {
    "workload metrics": lambda: _metrics(workload_metrics.METRICS),
    "queue metrics": lambda: _metrics(queue_metrics.METRICS + pod_metrics.METRICS),
    "kaiwo metrics": lambda: _metrics(Kaiwo.metrics),
    "kai metrics": lambda: _metrics(Kai.metrics),
    "exporter metrics": lambda: _metrics(exporter.METRICS),
    "accounting metrics": lambda: _metrics(exporter.ACCOUNTING_METRICS),
    "report flags": lambda: _flags("report"),
    "codes": _codes,
    "serve flags": lambda: _flags("serve"),
    "explain flags": lambda: _flags("explain"),
    "check flags": lambda: _flags("check"),
    "wait flags": lambda: _flags("wait"),
}


def regenerated(page: str) -> str:
    return _BLOCK.sub(lambda block: block[1] + _TABLES[block[2]]() + block[3], page)


if __name__ == "__main__":
    for path in DOCS.glob("*.md"):
        path.write_text(regenerated(path.read_text()))
