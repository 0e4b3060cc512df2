"""What Kubernetes objects have in common on the wire.

Structs name only the fields that we need. The decoder skips the rest, pod environments included.
"""

from collections.abc import Iterable

import msgspec


class Wire(msgspec.Struct, rename="camel", frozen=True, gc=False):
    """The base of wire types. Give every field a default: the server leaves out what is empty."""


class Meta(Wire, frozen=True):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    creation_timestamp: str = ""
    deletion_timestamp: str = ""


class OwnerReference(Wire, frozen=True):
    api_version: str = ""
    kind: str = ""
    name: str = ""
    controller: bool = False


class FieldsManager(Wire, frozen=True):
    subresource: str = ""
    time: str = ""


class Object(Wire, frozen=True):
    """A whole object. A subclass adds `spec` and `status`, and may narrow `metadata`."""

    metadata: Meta = Meta()


class Condition(Wire, frozen=True):
    # In the server's order, in which the decoder finds them soonest.
    last_transition_time: str = ""
    message: str = ""
    observed_generation: int = 0
    reason: str = ""
    status: str = ""
    type: str = ""


class ConditionsStatus(Wire, frozen=True):
    conditions: tuple[Condition, ...] = ()


def find_condition(conditions: Iterable[Condition], condition_type: str) -> Condition | None:
    return next((condition for condition in conditions if condition.type == condition_type), None)


def main_owner(owners: tuple[OwnerReference, ...]) -> OwnerReference:
    """The controller, else the first. Empty where there is none."""
    for owner in owners:
        if owner.controller:
            return owner
    return owners[0] if owners else OwnerReference()
