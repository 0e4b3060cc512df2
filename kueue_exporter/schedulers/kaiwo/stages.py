"""The stages of an evaluation for Kaiwo's configs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter

from kueue_exporter.model.bugs import Bugs
from kueue_exporter.model.codes import Trouble
from kueue_exporter.model.findings import Finding
from kueue_exporter.schedulers.kaiwo.advice import describe
from kueue_exporter.schedulers.kaiwo.drift import ConfigFaults, Inspection, find_faults, inspect
from kueue_exporter.schedulers.kaiwo.sources import KaiwoObjects

# Kueue's webhook can stop this long before its last renewal of the Lease.
_SHUTDOWN_SECONDS = 30


@dataclass(frozen=True)
class KaiwoResult:
    objects: KaiwoObjects
    inspections: Sequence[Inspection]
    findings: Sequence[Finding]
    # By the name of each config, for the next evaluation.
    faults: Mapping[str, ConfigFaults]


def inspect_configs(
    objects: KaiwoObjects,
    before: Mapping[str, ConfigFaults],
    kueue_down: Finding | None,
    bugs: Bugs,
    now: float,
) -> KaiwoResult:
    configs = sorted(objects.configs.records() if objects.configs.listed else (), key=attrgetter("name"))
    faults = {config.name: find_faults(config, objects, before.get(config.name, {})) for config in configs}
    inspections = [inspect(config, faults[config.name], objects) for config in configs]
    found = (finding for each in inspections for finding in describe(each, objects, now))
    findings = (_unless_kueue_is_why(finding, objects, kueue_down) for finding in found)
    return KaiwoResult(objects, inspections, bugs.until_one(objects.configs, findings), faults)


def _unless_kueue_is_why(finding: Finding, objects: KaiwoObjects, kueue_down: Finding | None) -> Finding:
    """Kaiwo fails on a dead Kueue's webhook, and would page before Kueue's own alert could inhibit it."""
    if finding.trouble is not Trouble.KAIWO_FAILED or not (kueue_down and kueue_down.since):
        return finding
    failed_later = objects.status_changes.since[finding.subject.name] >= kueue_down.since - _SHUTDOWN_SECONDS
    kueue_pages = all(source.up for source in kueue_down.sources)
    return (
        replace(finding, series=(), part_of=kueue_down.subject) if failed_later and kueue_pages else finding
    )
