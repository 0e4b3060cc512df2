"""The report as one HTML file, which loads nothing and runs no script."""

import jinja2

from kueue_exporter.report import wording
from kueue_exporter.report.model import Report


def render_html(report: Report) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("kueue_exporter.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return templates.get_template("report.html").render(report=report, say=wording)
