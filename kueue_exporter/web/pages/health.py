"""Whether Kueue, Kaiwo and KAI themselves work, in a line each."""

from collections.abc import Collection, Sequence

from kueue_exporter.base.text import counted, some_of
from kueue_exporter.engine.result import Result
from kueue_exporter.kube.informer.objects import SourceHealth
from kueue_exporter.model.codes import Attention, Trouble

_OF_KUEUE = (Trouble.CONTROLLER_DOWN, Trouble.WEBHOOK_BROKEN, Trouble.LEASE_NOT_FOUND)
_OF_KAIWO = (Trouble.KAIWO_FAILED, Trouble.KAIWO_FLAPPING, Trouble.KAIWO_DRIFT, Trouble.KAIWO_MISCONFIGURED)
_OF_KAI = (
    *(Trouble.KAI_SCHEDULER_DOWN, Trouble.KAI_QUEUE_CONTROLLER_DOWN, Trouble.KAI_WEBHOOK_BROKEN),
    *(Trouble.KAI_CERTIFICATE_EXPIRING, Trouble.KAI_QUEUE_ORPHANED, Trouble.KAI_MISCONFIGURED),
)


def health(result: Result) -> list[dict[str, str]]:
    """One that is turned off has no line."""
    kueue, kaiwo, kai = result.kueue, result.kaiwo, result.kai
    states = {"Kueue": _state(result, kueue.jobs, kueue.objects.sources, _OF_KUEUE)}
    if states["Kueue"][0] == Attention.NONE and not kueue.controller.renewed:
        states["Kueue"] = Attention.UNKNOWN, "Cannot tell: its Lease has not been seen"
    if kaiwo:
        states["Kaiwo"] = _state(result, kaiwo.objects.configs, kaiwo.objects.sources, _OF_KAIWO)
    if kai:
        states["KAI Scheduler"] = _state(result, kai.jobs, kai.objects.sources, _OF_KAI)
    return [{"name": name, "tone": tone, "words": words} for name, (tone, words) in states.items()]


def _state(
    result: Result, main: SourceHealth, sources: Sequence[SourceHealth], troubles: Collection[Trouble]
) -> tuple[str, str]:
    if main.installed is False:
        return "absent", "Not installed"
    incidents = [*result.incidents.found, *(part for _, part in result.incidents.parts)]
    if faults := [incident.trouble for incident in incidents if incident.trouble in troubles]:
        return Attention.ACTION_NEEDED, f"{counted(len(faults), 'fault')}: {', '.join(sorted(set(faults)))}"
    if unseen := {source.resource.plural for source in (main, *sources) if not source.up_or_absent}:
        return Attention.UNKNOWN, f"Cannot tell without {some_of(sorted(unseen))}"
    return Attention.NONE, "Healthy"
