"""SchedulingShards. Each runs one scheduler for one node pool."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import msgspec

from kueue_exporter.base.times import parse_time
from kueue_exporter.kube.informer.objects import Objects, SourceHealth
from kueue_exporter.kube.meta import Condition, ConditionsStatus, Object, Wire, find_condition
from kueue_exporter.kube.resource import Resource
from kueue_exporter.schedulers.kai.config import Config, Schedulers
from kueue_exporter.schedulers.kai.deployments import ABSENT, Availability, KaiDeployment

SHARDS = Resource("kai.scheduler", "schedulingshards", "SchedulingShard", ("v1",))
# What Go reads as false.
_FALSE = frozenset({"0", "f", "F", "false", "False", "FALSE"})
_NAMES_THE_SCHEDULER = re.compile(r"scheduler[\w.-]*\]? is not available")


class Arguments(Wire, frozen=True):
    full_hierarchy: str = msgspec.field(default="", name="full-hierarchy-fairness")


class ShardSpec(Wire, frozen=True):
    partition_label_value: str = ""
    args: Arguments = Arguments()


class SchedulingShard(Object, frozen=True):
    spec: ShardSpec = ShardSpec()
    status: ConditionsStatus = ConditionsStatus()


class Shard(NamedTuple):
    name: str
    pool: str = ""
    # It takes every Queue that names a parent as a leaf, and ignores the others.
    flat: bool = False
    # The operator's view of its Deployment.
    available: Condition | None = None


# The one that KAI's chart installs.
DEFAULT = Shard("default")


class Outage(NamedTuple):
    shard: Shard
    deployment: KaiDeployment
    availability: Availability
    sources: tuple[SourceHealth, ...]


def read_shard(shard: SchedulingShard) -> Shard:
    available = find_condition(shard.status.conditions, "Available")
    flat = shard.spec.args.full_hierarchy in _FALSE
    return Shard(shard.metadata.name, shard.spec.partition_label_value, flat, available)


class Shards:
    """`deployments` are by shard."""

    def __init__(
        self, shards: Objects[Shard], config: Config | None, deployments: Mapping[str, KaiDeployment]
    ) -> None:
        self._shards, self._config, self._deployments = shards, config, deployments

    def flat_pools(self) -> frozenset[str]:
        return frozenset(shard.pool for shard in self._shards.records() if shard.flat)

    def name_for(self, pool: str) -> str:
        return next((shard.name for shard in self._shards.records() if shard.pool == pool), DEFAULT.name)

    def serves(self, pool: str) -> bool:
        """True also where the shards cannot be seen."""
        pools = {shard.pool for shard in self._shards.records()}
        return pool in pools or not (pools and self._shards.up)

    def outages(self, undecided: Iterable[bool]) -> Iterator[Outage]:
        """Having no shard counts only while a PodGroup is `undecided`: KAI may be being installed."""
        for name, deployment in self._deployments.items():
            shard, availability = self._shards.get(name), deployment.availability()
            sources = deployment.sources
            if availability is None:
                availability, sources = self._by_the_operator(shard), (self._shards,) if shard else ()
            elif availability is ABSENT and not shard:
                # Where the shards cannot be seen, they may well have other names.
                no_scheduler = self._shards.lacks(name) and any(undecided)
                availability = ABSENT if no_scheduler else self._by_the_operator(None)
            if availability and availability.fault:
                yield Outage(shard or DEFAULT, deployment, availability, sources)

    @property
    def _settings(self) -> Schedulers | None:
        return self._config.schedulers if self._config else None

    def _by_the_operator(self, shard: Shard | None) -> Availability | None:
        # It says the same when one replica of several is lost.
        if not (self._config and self._settings and self._settings.replicas == 1):
            return None
        said = shard.available if shard else self._config.conditions.get("Available")
        if said and said.status == "False" and (shard or _NAMES_THE_SCHEDULER.search(said.message)):
            return Availability(
                "is not available, says KAI's operator", parse_time(said.last_transition_time)
            )
        return None
