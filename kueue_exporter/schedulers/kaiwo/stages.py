"""The stages of an evaluation for Kaiwo's configs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter

from kueue_exporter.model.bugs import Bugs
from kueue_exporter.model.findings import Finding
from kueue_exporter.schedulers.kaiwo.advice import describe
from kueue_exporter.schedulers.kaiwo.drift import ConfigFaults, Inspection, find_faults, inspect
from kueue_exporter.schedulers.kaiwo.sources import KaiwoObjects


@dataclass(frozen=True)
class KaiwoResult:
    objects: KaiwoObjects
    inspections: Sequence[Inspection]
    findings: Sequence[Finding]
    # By the name of each config, for the next evaluation.
    faults: Mapping[str, ConfigFaults]


def inspect_configs(
    objects: KaiwoObjects, before: Mapping[str, ConfigFaults], bugs: Bugs, now: float
) -> KaiwoResult:
    configs = sorted(objects.configs.records() if objects.configs.listed else (), key=attrgetter("name"))
    faults = {config.name: find_faults(config, objects, before.get(config.name, {})) for config in configs}
    inspections = [inspect(config, faults[config.name], objects) for config in configs]
    findings = (finding for each in inspections for finding in describe(each, objects, now))
    return KaiwoResult(objects, inspections, bugs.until_one(objects.configs, findings), faults)
