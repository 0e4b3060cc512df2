"""Rewrite the tables in docs/ that come from the code. A test fails when they are out of date."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import click
import yaml

from kueue_exporter.base.metrics import Metric
from kueue_exporter.base.times import format_age, parse_duration
from kueue_exporter.cli.main import main
from kueue_exporter.model.codes import ATTENTION_OF_CODE, Attention, Trouble
from kueue_exporter.model.troubles import TROUBLES, Severity
from kueue_exporter.present.metrics import kai, kaiwo, nodes, queues, scrape, troubles, workloads
from kueue_exporter.schedulers.kueue.words.phrases import PHRASES

DOCS = Path(__file__).resolve().parent.parent / "docs"
_BLOCK = re.compile(r"(<!-- generated: (.+?) -->\n).*?(<!-- end -->)", re.DOTALL)
_COMMON_LABELS = {"G": workloads.WORKLOADS.labels, "T": troubles.SECONDS.labels}
# Fields that quote Kueue are left out, and the others shown by name.
_OPTIONAL_FIELD = re.compile(r"\{(said|outcome|maximum)\}")


def _table(header: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    def line(cells: Iterable[str]) -> str:
        return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |\n"

    columns = list(header)
    return line(columns) + "|---" * len(columns) + "|\n" + "".join(map(line, rows))


def _as_markdown(help_text: str) -> str:
    return help_text.replace("__other__", "`__other__`")


def _metrics(metrics: Iterable[Metric]) -> str:
    def name(metric: Metric) -> str:
        labels = ", ".join(metric.labels)
        for letter, common in _COMMON_LABELS.items():
            labels = labels.replace(", ".join(common), letter)
        return f"`{metric.name}{{{labels}}}`" if labels else f"`{metric.name}`"

    return _table(("Metric", "Value"), ((name(metric), _as_markdown(metric.help)) for metric in metrics))


def _codes() -> str:
    def shown(summary: str) -> str:
        return re.sub(r"\{(\w+)\}", r"*\1*", _OPTIONAL_FIELD.sub("", summary))

    def table(attention: Attention) -> str:
        codes = (code for code, its in ATTENTION_OF_CODE.items() if its is attention)
        rows = ((f"`{code}`", shown(PHRASES[code][0])) for code in codes)
        return _table((f"Attention: {attention}", "Summary"), rows)

    return "\n".join(map(table, Attention))


def _flags(command: str) -> str:
    def name(option: click.Option) -> str:
        names = option.opts + option.secondary_opts
        if type(option.default) in (str, int, float) and option.default:
            names = [f"{names[0]}={option.default}", *names[1:]]
        return ", ".join(f"`{name}`" for name in names)

    options = [param for param in main.commands[command].params if isinstance(param, click.Option)]
    return _table(("Flag and default", "Meaning"), ((name(o), _as_markdown(o.help or "")) for o in options))


def _commands() -> str:
    """Only the flags' names, since `--help` has their meanings."""

    def flags(command: click.Command) -> str:
        options = (param for param in command.params if isinstance(param, click.Option))
        names = (re.sub(r"(?<=^--prometheus\.).*", "*", option.opts[0]) for option in options)
        return ", ".join(f"`{name}`" for name in dict.fromkeys(names))

    listed = ("explain", "wait", "check", "history", "plan", "report")
    return _table(("Command", "Flags"), ((f"`{name}`", flags(main.commands[name])) for name in listed))


def _alerts() -> str:
    """A table for each severity, from the rule files."""
    trouble_of = {policy.alert: trouble for trouble, policy in TROUBLES.items()}

    def row(rule: dict[str, Any]) -> tuple[str, ...]:
        name, trouble = rule["alert"], trouble_of.get(rule["alert"])
        seconds = TROUBLES[trouble].duration if trouble else parse_duration(rule["for"])
        after = format_age(seconds) if seconds else "0m"
        if trouble is Trouble.KAI_CERTIFICATE_EXPIRING:
            after += " before"
        kept = re.findall(r"\w+", re.search(r"by \((.*?)\)", rule["expr"])[1])
        labels = ", ".join(label for label in kept if label not in ("cluster", "team", "exported_namespace"))
        return f"[{name}](runbooks/{name}.md)", f"`{trouble}`" if trouble else "", after, labels

    files = sorted((DOCS.parent / "alerts").glob("*.rules.yaml"), reverse=True)
    groups = [group for file in files for group in yaml.load(file.read_text(), yaml.CSafeLoader)["groups"]]
    rules = [rule for group in groups for rule in group["rules"] if "alert" in rule]
    return "\n".join(
        _table(
            (f"Severity: {severity}", "Trouble", "After", "Labels"),
            (row(rule) for rule in rules if rule["labels"]["severity"] == severity),
        )
        for severity in Severity
    )


_TABLES: dict[str, Callable[[], str]] = {
    "workload metrics": lambda: _metrics(workloads.METRICS),
    "queue metrics": lambda: _metrics(queues.METRICS + nodes.METRICS),
    "trouble metrics": lambda: _metrics(scrape.TROUBLE_METRICS),
    "accounting metrics": lambda: _metrics(scrape.ACCOUNTING_METRICS),
    "kaiwo and kai metrics": lambda: _metrics(kaiwo.METRICS + kai.METRICS),
    "exporter metrics": lambda: _metrics(scrape.OWN_METRICS),
    "codes": _codes,
    "alerts": _alerts,
    "serve flags": lambda: _flags("serve"),
    "commands": _commands,
}


def regenerated(page: str) -> str:
    return _BLOCK.sub(lambda block: block[1] + _TABLES[block[2]]() + block[3], page)


if __name__ == "__main__":
    for path in DOCS.glob("*.md"):
        path.write_text(regenerated(path.read_text()))
