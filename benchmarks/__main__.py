import tempfile
from pathlib import Path

import click

from benchmarks import rules, scenarios
from benchmarks.scenarios import HEALTHZ, PEAK, READY, SCRAPE, STORM, Figures

# How many times less than the informer's each figure has to be.
_RATIOS = {STORM: 6, PEAK: 11, READY: 3}
_CEILINGS = {SCRAPE: 0.5, HEALTHZ: 250, **dict.fromkeys(scenarios.PAGES, 0.5)}


def _show(title: str, ours: Figures, theirs: Figures | None = None, judged: bool = False) -> None:
    click.echo(f"\n{title}")
    for name, value in ours.items():
        line = f"  {name:42}{value:>12,.{0 if value >= 100 else 2}f}"
        if theirs and name in theirs:
            ratio = theirs[name] / value
            line += f"   informer {theirs[name]:>8,.1f}   1/{ratio:.1f}"
            if judged and name in _RATIOS:
                line += f"   {'meets' if ratio >= _RATIOS[name] else 'MISSES'} 1/{_RATIOS[name]}"
        if judged and name in _CEILINGS:
            line += f"   {'meets' if value < _CEILINGS[name] else 'MISSES'} {_CEILINGS[name]}"
        click.echo(line)


@click.command()
@click.option("--workloads", default=100_000, show_default=True)
@click.argument(
    "parts",
    nargs=-1,
    type=click.Choice(["compare", "alone", "small", "churn", "million", "real", "latency", "rules"]),
)
def main(workloads: int, parts: tuple[str, ...]) -> None:
    """Run these PARTS. Default: compare, small and churn."""
    for part in parts or ("compare", "small", "churn"):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            if part == "churn":
                _show(
                    f"{workloads:,} Workloads, ever new names", scenarios.churn(folder, workloads, 1_000_000)
                )
            elif part == "latency":
                _show("Latency on kube-apiserver", scenarios.latency(folder))
            elif part == "rules":
                _show("The alert rules in Prometheus", rules.evaluation(folder, 10_000, firing=100))
            elif part == "real":
                _show("10,000 Workloads on kube-apiserver", *scenarios.real_server(folder, 10_000))
            else:
                count = {"small": workloads // 10, "million": 1_000_000}.get(part, workloads)
                compared = part == "compare"
                _show(f"{count:,} Workloads", *scenarios.side_by_side(folder, count, compared), compared)


main()
