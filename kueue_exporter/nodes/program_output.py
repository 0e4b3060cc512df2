"""Messages without what a program wrote into them, which can hold a secret. Its known signature stays."""

import re

from kueue_exporter.model.signatures import signature_of
from kueue_exporter.nodes.messages import kept, without_quotes

_MOST_READ = 4096
_PROBE = re.compile(r"(?:Readiness|Liveness|Startup) probe (?:failed|errored|warning)")
# The kubelet's own words. After those of an exec probe comes whatever the command printed.
_PROBE_RESULT = re.compile(
    r"HTTP probe failed with statuscode: \d{3}|connection refused|connection reset by peer|no route to host"
    r"|context deadline exceeded|i/o timeout|timed out|NOT_SERVING"
)
_MISSING_TOOL = re.compile(
    r"\b(wget|curl|bash|sh|grep|cat|nc|python3?|ray|grpc_health_probe)"
    r'\\?"?: (command |executable file )?not found'
)
# Where operators begin to quote a container's logs or its termination message.
_OUTPUT = re.compile(
    r"last available logs|\blogs?\s*:|\bstd(?:out|err)\b|Traceback \(|terminat(?:ed|ion) message"
    r"|(?<=spark-submit)",
    re.IGNORECASE,
)
# Argo and Tekton put the termination message after the exit code.
_EXIT_CODE = re.compile(r"exit(?:ed with)? ?code:? \d+\)?(?=[:,] )", re.IGNORECASE)
_MISSING_OBJECT = re.compile(r'Error: (?:(?:secret|configmap) "[^"]*" not found$|couldn\'t find key )')


def event_message(kind: str, reason: str, message: str) -> str:
    message = _both_ends(message)
    if kind != "Pod":
        return _up_to_output(message)
    if reason in ("Unhealthy", "ProbeWarning"):
        probe, result = _PROBE.search(message), _PROBE_RESULT.search(message)
        opening = probe[0] if probe else "A probe failed"
        if tool := _MISSING_TOOL.search(message):
            opening += f" for want of {tool[1]}"
        return kept(f"{opening}: {result[0]}") if result else _signed(opening, message)
    if reason.endswith("Hook"):
        return _signed(f"{reason.removeprefix('Failed')} failed", message)
    # A container runtime quotes the command or the variable that it choked on.
    if reason == "Failed" and "Error: " in message[:40] and not _MISSING_OBJECT.search(message):
        return without_quotes(message)
    return kept(message)


def status_message(kind: str, message: str) -> str:
    """Controllers write one line, so any more is taken for a program's."""
    message = _both_ends(message).strip()
    if kind == "RayJob":
        # Ray's own account of the job, which may be the driver's log from its first word.
        return _signed("", message)
    # KubeRay adds what each container of the head Pod last said.
    end = message.find("; " if kind == "RayCluster" else "\n")
    return _up_to_output(message, end if end >= 0 else None)


def _both_ends(message: str) -> str:
    """The controller's words come first, and a program's error last."""
    return message[:_MOST_READ] + "\n" + message[-_MOST_READ:] if len(message) > 2 * _MOST_READ else message


def _up_to_output(message: str, end: int | None = None) -> str:
    own = message[:end]
    if output := _OUTPUT.search(own):
        own = own[: output.start()]
    if exit_code := _EXIT_CODE.search(own):
        own = own[: exit_code.end()]
    return kept(message) if own == message else _signed(own.rstrip(" ,:;"), message)


def _signed(own: str, whole: str) -> str:
    signature = signature_of(whole)
    return kept(f"{own} (output withheld; it matches {signature})" if signature else own)
