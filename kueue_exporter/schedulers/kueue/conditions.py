"""A shape's conditions and admission checks, in the form in which they are judged."""

import msgspec

from kueue_exporter.schedulers.kueue.shape import CREATION, Clock, Shape


class Condition(msgspec.Struct, frozen=True, gc=False):
    type: str
    status: str
    reason: str
    message: str
    observed_generation: int
    clock: Clock
    # It was written for an earlier spec.
    stale: bool


class Check(msgspec.Struct, frozen=True, gc=False):
    name: str
    state: str
    message: str
    clock: Clock


class Conditions:
    """By type, so that their order cannot matter."""

    __slots__ = ("all", "checks", "true")

    def __init__(self, shape: Shape) -> None:
        self.all: dict[str, Condition] = {}
        self.true: dict[str, Condition] = {}
        self.checks: list[Check] = []
        clock = CREATION  # Counted on in the order of `Times`.
        for kind, status, reason, message, generation in shape.conditions:
            clock += 1
            stale = 0 < generation < shape.generation
            self.all[kind] = condition = Condition(kind, status, reason, message, generation, clock, stale)
            if status == "True":
                self.true[kind] = condition
        for name, state, message in shape.checks:
            clock += 1
            self.checks.append(Check(name, state, message, clock))

    def false(self, condition_type: str) -> Condition | None:
        condition = self.all.get(condition_type)
        return condition if condition and condition.status == "False" else None
