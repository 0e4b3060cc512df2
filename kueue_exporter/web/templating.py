"""The template engine, and the filters that the templates use."""

import time

import jinja2
from aiohttp import web

from kueue_exporter.base.text import counted, printable
from kueue_exporter.base.times import format_age, format_time, parse_time
from kueue_exporter.kube.quantity import MILLI, format_quantity
from kueue_exporter.model.troubles import TROUBLES
from kueue_exporter.present.quotations import HIDDEN_NAME, HIDDEN_NAMESPACE

# Clocks that differ by less than this are in step.
_CLOCK_TOLERANCE_SECONDS = 5
_GIBIBYTE = 2**30


def make_templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("kueue_exporter.web"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.filters |= {
        "age": lambda moment: format_age(abs(time.time() - _seconds(moment))),
        "is_ahead": lambda moment: _seconds(moment) > time.time() + _CLOCK_TOLERANCE_SECONDS,
        "rfc3339": lambda moment: format_time(_seconds(moment)),
        "duration": lambda seconds: "unknown" if seconds is None else format_age(seconds),
        "counted": counted,
        "amount": _amount,
    }
    templates.globals |= {"hidden_name": HIDDEN_NAME, "hidden_namespace": HIDDEN_NAMESPACE}
    templates.globals["runbook_of"] = {trouble.value: policy.alert for trouble, policy in TROUBLES.items()}
    return templates


def root_of(request: web.Request) -> str:
    """Links are relative, so that the page works under any proxy's prefix."""
    return "../" * (request.rel_url.raw_path.count("/") - 1) or "./"


def _seconds(moment: str | float) -> float:
    return (parse_time(moment) or 0) if isinstance(moment, str) else moment


def _shown(value: object) -> object:
    """Escaping stops markup. This stops control characters, such as those that reverse the text."""
    return printable(value) if type(value) is str else value


def _amount(base_units: float, resource: str = "") -> str:
    if resource.endswith(("memory", "storage")) or resource.startswith("hugepages-"):
        if base_units < _GIBIBYTE:
            return format_quantity(resource, round(base_units * MILLI))
        return f"{_amount(round(base_units / _GIBIBYTE, 1))}Gi"
    return f"{base_units:,.3f}".rstrip("0").rstrip(".")
