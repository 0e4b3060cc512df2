"""A job whose Pods run and do no work: it fails again and again, or only a sidecar is left."""

from collections.abc import Collection

from kueue_exporter.nodes.pods import Pod, Stage
from kueue_exporter.nodes.symptoms import Container, Role

_RESTARTS_OF_A_LOOP = 3
# A job that runs for longer between two failures gets work done.
_LONGEST_TRY = 4 * 3600
# A sidecar may have results to upload.
_SECONDS_TO_FINISH_UP = 300


def outlived_container(pod: Pod, now: float) -> Container | None:
    main = pod.symptoms.outlived if pod.symptoms else None
    return main if main and main.run and now - main.run.finished >= _SECONDS_TO_FINISH_UP else None


def restarting_container(pod: Pod, now: float) -> Container | None:
    """A main or init container that is up between two crashes."""
    for each in pod.symptoms.containers if pod.symptoms else ():
        if (
            each.role is not Role.SIDECAR
            and each.running
            and each.run
            and each.restarts >= _RESTARTS_OF_A_LOOP
        ):
            often = each.run.finished - pod.created < each.restarts * _LONGEST_TRY
            if often and _is_unproved(each.run.finished - each.run.started, now - each.run.finished):
                return each
    return None


def next_try(failed: Collection[Pod], live: Collection[Pod], now: float) -> Pod | None:
    """The Pod that runs in place of those that failed, until it has clearly outlived them."""
    last = max(pod.since for pod in failed)
    newest = max(live, key=lambda pod: (pod.created, pod.name), default=None)
    if newest is None or newest.stage is not Stage.RUNNING or newest.created < last - 60:
        return None
    longest = max(map(seconds_run, failed))
    return newest if _is_unproved(longest, now - max(newest.since, newest.created)) else None


def seconds_run(failed: Pod) -> int:
    runs = (each.run for each in failed.symptoms.containers) if failed.symptoms else ()
    started = min((run.started for run in runs if run and run.started < run.finished), default=failed.created)
    return max(failed.since - started, 0)


def _is_unproved(earlier_try: float, this_try: float) -> bool:
    return earlier_try < _LONGEST_TRY and this_try < 2 * earlier_try + 60
