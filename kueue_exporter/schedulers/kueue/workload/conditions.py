"""A Workload's conditions and admission checks, as facts."""

from operator import attrgetter

from kueue_exporter.base.sharing import shared, shared_message
from kueue_exporter.base.times import parse_time
from kueue_exporter.kube.meta import Condition
from kueue_exporter.model.codes import Code
from kueue_exporter.model.job import Fact
from kueue_exporter.schedulers.kueue.api import Workload

_OLDEST_FIRST = attrgetter("last_transition_time", "name")


def changed_at(condition: Condition) -> int | None:
    return parse_time(condition.last_transition_time)


class Conditions:
    """By type, so that their order cannot matter."""

    __slots__ = ("_generation", "all", "checks", "true")

    def __init__(self, workload: Workload) -> None:
        status = workload.status
        self.all: dict[str, Condition] = {}
        self.true: dict[str, Condition] = {}
        for condition in status.conditions:
            self.all[condition.type] = condition
            if condition.status == "True":
                self.true[condition.type] = condition
        self.checks = sorted(status.admission_checks, key=_OLDEST_FIRST) if status.admission_checks else ()
        self._generation = workload.metadata.generation

    def false(self, condition_type: str) -> Condition | None:
        condition = self.all.get(condition_type)
        return condition if condition and condition.status == "False" else None

    def fact(self, code: Code, condition: Condition) -> Fact:
        return Fact(
            code,
            "condition",
            shared(condition.type),
            shared(condition.reason) or None,
            shared_message(condition.message) or None,
            parse_time(condition.last_transition_time),
            0 < condition.observed_generation < self._generation,
        )

    def check_fact(self, code: Code, state: str) -> Fact | None:
        """Of the oldest check in that state."""
        check = next((check for check in self.checks if check.state == state), None)
        if check is None:
            return None
        # A check has no generation of its own. It is as old as the reservation that it was asked about.
        reservation = self.all.get("QuotaReserved")
        stale = reservation is not None and 0 < reservation.observed_generation < self._generation
        since, message = parse_time(check.last_transition_time), shared_message(check.message) or None
        return Fact(code, "admission_check", shared(check.name), state, message, since, stale)
