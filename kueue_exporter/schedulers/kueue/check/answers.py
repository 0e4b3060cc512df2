"""A check ends at the first thing that decides it."""

from collections.abc import Iterable
from difflib import get_close_matches

from kueue_exporter.base.text import some_of
from kueue_exporter.model.checks import Outcome
from kueue_exporter.model.starts import Start


class Answer(Exception):
    def __init__(self, outcome: Outcome, summary: str, advice: str = "", start: Start | None = None) -> None:
        self.outcome, self.summary, self.advice, self.start = outcome, summary, advice, start


class CannotJudge(Exception):
    """Its message names the kind, the field or the source that stands in the way."""


def never(summary: str, advice: str) -> Answer:
    return Answer(Outcome.NEVER, summary, advice)


def after_replicas(answer: Answer | CannotJudge, started: int, replicas: int) -> Answer | CannotJudge:
    """`answer` is about the first replica that would not start."""
    if not started:
        return answer
    some = f"{started:,} of its {replicas:,} replicas would start now"
    if isinstance(answer, CannotJudge):
        return CannotJudge(f"{some}. For the next, {answer}")
    return Answer(answer.outcome, f"Only {some}. The next: {answer.summary}", answer.advice, answer.start)


def suggestion(name: str, names: Iterable[str], otherwise: str) -> str:
    names = sorted(names)
    if nearest := get_close_matches(name.lower(), names, 1, 0.5):
        return f"Did you mean {nearest[0]}?"
    return f"Use {'one of ' * (len(names) > 1)}{some_of(names)}." if names else otherwise
