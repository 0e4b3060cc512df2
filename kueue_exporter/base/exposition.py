"""Samples as Prometheus reads them.

prometheus-client chooses the format and writes its own metrics. Our lines are written here, because it checks
every label name of every sample again, which makes a large scrape ten times slower.
"""

import re
from collections.abc import Iterable, Iterator

from prometheus_client import CollectorRegistry, exposition

from kueue_exporter.base.metrics import COUNT, PREFIX, SUM, Family, Sample

_LINES_PER_PIECE = 1000
_NEEDS_ESCAPING = re.compile(r'["\\\n]')
_ESCAPES = str.maketrans({'"': r"\"", "\\": r"\\", "\n": r"\n"})


def content_type(accept: str) -> str:
    return exposition.choose_encoder(accept)[1]


def render(
    families: Iterable[Family], accept: str = "", others: CollectorRegistry | None = None
) -> Iterator[bytes]:
    """The exposition in pieces, between which the event loop can run."""
    encode, chosen = exposition.choose_encoder(accept)
    open_metrics = "openmetrics" in chosen
    for metric, samples in families:
        if not samples:
            continue
        name = PREFIX + metric.name
        family = name.removesuffix("_total") if open_metrics else name
        help_text = metric.help.translate(_ESCAPES) if open_metrics else metric.help
        yield f"# HELP {family} {help_text}\n# TYPE {family} {metric.type}\n".encode()
        pairs = ",".join(f'{label}="%s"' for label in metric.labels)
        line = f"{name}{{{pairs}}} %r\n" if pairs else f"{name} %r\n"
        for start in range(0, len(samples), _LINES_PER_PIECE):
            piece = samples[start : start + _LINES_PER_PIECE]
            if metric.type == "histogram":
                yield "".join(_histogram_lines(name, pairs, piece)).encode()
            else:
                yield "".join([line % (*_escaped(labels), float(value)) for labels, value in piece]).encode()
    # Last, since in OpenMetrics this also writes the end mark.
    yield encode(others or CollectorRegistry())


def _histogram_lines(name: str, pairs: str, samples: list[Sample]) -> Iterator[str]:
    for labels, value in samples:
        own, last = pairs % tuple(_escaped(labels[:-1])), labels[-1]
        series = f"{last}{{{own}}}" if last in (COUNT, SUM) else f'_bucket{{{own},le="{last}"}}'
        yield f"{name}{series} {float(value)!r}\n"


def _escaped(labels: tuple[str, ...]) -> Iterable[str]:
    if _NEEDS_ESCAPING.search("".join(labels)):
        return [label.translate(_ESCAPES) for label in labels]
    return labels
