import tempfile
from pathlib import Path

import click

from benchmarks import (
    bad_day_server,
    bad_days,
    history,
    memory,
    overload,
    pod_server,
    pods,
    rival,
    rules,
    scenarios,
    soak,
)
from benchmarks.scenarios import (
    DELAY,
    EVALUATION,
    HEALTHZ,
    IDLE,
    PEAK,
    READY,
    SCRAPE,
    STORM,
    TRICKLE,
    Figures,
)

# How many times less than the informer's each figure has to be.
_RATIOS = {STORM: 5, TRICKLE: 1, PEAK: 11, READY: 3}
_CEILINGS = {SCRAPE: 0.5, HEALTHZ: 250, **dict.fromkeys(scenarios.PAGES, 0.5)}
# Workloads, and the seconds within which a change has to show.
_DELAYS = {"small": (5_000, 3), "large": (100_000, 35)}
_USUAL_PARTS = ("compare", "steady", "delay", "small", "churn", "pods", "bad-days")


def _show(
    title: str,
    ours: Figures,
    theirs: Figures | None = None,
    ceilings: Figures | None = None,
    whose: str = "informer",
) -> None:
    """With `ceilings`, the figures are judged."""
    click.echo(f"\n{title}")
    for name, value in ours.items():
        line = f"  {name:42}{value:>12,.{0 if value >= 100 else 2}f}"
        if theirs and name in theirs:
            ratio = theirs[name] / value
            line += f"   {whose} {theirs[name]:>12,.2f}   " + (
                f"1/{ratio:.1f}" if ratio > 1 else f"{1 / ratio:.1f} times"
            )
            if ceilings and name in _RATIOS:
                line += f"   {'meets' if ratio >= _RATIOS[name] else 'MISSES'} 1/{_RATIOS[name]}"
        if ceilings and name in ceilings:
            line += f"   {'meets' if value < ceilings[name] else 'MISSES'} {ceilings[name]}"
        click.echo(line)


def _bad_day(folder: Path, day: str, sizes: tuple[str, ...]) -> None:
    small = None
    for size, count in bad_days.SIZES.items():
        if size in sizes:
            figures = bad_days.measure(folder, day, count)
            if small:
                figures[bad_days.GROWTH] = figures[bad_days.TOTAL] / small[bad_days.TOTAL]
            small = figures
            title = "{}: {:,} Workloads, {:,} Pods, {:,} Nodes"
            _show(
                title.format(bad_days.DAYS[day][0], count, *bad_day_server.sizes(count)),
                figures,
                ceilings=bad_days.CEILINGS,
            )


@click.command()
@click.option("--workloads", default=100_000, show_default=True)
@click.option("--minutes", default=60.0, show_default=True, help="Of the soak.")
@click.option(
    "--day",
    "days",
    multiple=True,
    type=click.Choice(list(bad_days.DAYS)),
    default=list(bad_days.DAYS),
    help="Of bad-days. Default: all.",
)
@click.option(
    "--size",
    "sizes",
    multiple=True,
    type=click.Choice(list(_DELAYS)),
    default=list(_DELAYS),
    help="Of bad-days and delay. Default: both.",
)
@click.option(
    "--kube-state-metrics",
    type=click.Path(exists=True, dir_okay=False, resolve_path=True, path_type=Path),
    help="The path of its binary, for the part rival.",
)
@click.argument(
    "parts",
    nargs=-1,
    type=click.Choice(
        [
            "compare",
            "steady",
            "delay",
            "bad-days",
            "alone",
            "small",
            "churn",
            "pods",
            "million",
            "real",
            "latency",
            "rules",
            "soak",
            "crowds",
            "odd",
            "edits",
            "rival",
            "memory",
            "history",
        ]
    ),
)
def main(
    *,
    workloads: int,
    minutes: float,
    days: tuple[str, ...],
    sizes: tuple[str, ...],
    kube_state_metrics: Path | None,
    parts: tuple[str, ...],
) -> None:
    """Run these PARTS. Default: compare, steady, delay, small, churn, pods and bad-days.

    With --kube-state-metrics, rival too.
    """
    if "rival" in parts and not kube_state_metrics:
        raise click.UsageError("rival needs --kube-state-metrics")
    for part in parts or (*_USUAL_PARTS, *(["rival"] if kube_state_metrics else [])):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            if part == "churn":
                _show(
                    f"{workloads:,} Workloads, ever new names", scenarios.churn(folder, workloads, 1_000_000)
                )
            elif part == "steady":
                figures = scenarios.steady(folder, workloads)
                ceilings = {IDLE: 2, EVALUATION: round(figures[READY] / 2, 2)}
                _show(f"{workloads:,} Workloads, steady", figures, ceilings=ceilings)
            elif part == "delay":
                for count, most in map(_DELAYS.get, sizes):
                    _show(
                        f"{count:,} Workloads, a change",
                        scenarios.delay(folder, count),
                        ceilings={DELAY: most},
                    )
            elif part == "bad-days":
                for day in days:
                    _bad_day(folder, day, sizes)
            elif part == "pods":
                figures = pods.measure(folder, workloads)
                title = "{:,} Workloads, {:,} Pods, {:,} Nodes".format(
                    workloads, *pod_server.sizes(workloads)
                )
                _show(title, figures, ceilings=pods.ceilings(figures))
            elif part == "latency":
                _show("Latency on kube-apiserver", scenarios.latency(folder))
            elif part == "rules":
                _show("The alert rules in Prometheus", rules.evaluation(folder, 10_000, firing=100))
            elif part == "soak":
                _show(f"A soak of {minutes:g} minutes", soak.run(folder, minutes, click.echo))
            elif part == "crowds":
                for title, figures in overload.crowds(folder, workloads):
                    _show(f"{workloads:,} Workloads, {title}", figures, ceilings=overload.CEILINGS)
            elif part == "odd":
                for title, figures, ceilings in overload.odd_objects(folder):
                    _show(title, figures, ceilings=ceilings)
            elif part == "edits":
                for title, figures in overload.cohort_edits(folder, workloads):
                    heading = f"10 edits a second of a cohort's quota, {workloads:,} Workloads, {title}"
                    _show(heading, figures, ceilings=overload.CEILINGS)
            elif part == "rival":
                for with_pods in (False, True):
                    ours, theirs = rival.compare(folder, kube_state_metrics, workloads, with_pods)
                    others = (
                        "{:,} Pods, {:,} Nodes".format(*pod_server.sizes(workloads))
                        if with_pods
                        else "no Pods"
                    )
                    _show(f"{workloads:,} Workloads, {others}", ours, theirs, whose="kube-state-metrics")
            elif part == "memory":
                for title, figures, ceilings in memory.check(folder, workloads):
                    _show(title, figures, ceilings=ceilings)
            elif part == "history":
                figures = history.measure(folder, 10 * workloads)
                _show(f"A history of {10 * workloads:,} records", figures, ceilings=history.CEILINGS)
            elif part == "real":
                _show("10,000 Workloads on kube-apiserver", *scenarios.real_server(folder, 10_000))
            else:
                count = {"small": workloads // 10, "million": 1_000_000}.get(part, workloads)
                compared = part == "compare"
                ours, theirs = scenarios.side_by_side(folder, count, compared)
                _show(f"{count:,} Workloads", ours, theirs, _CEILINGS if compared else None)


main()
