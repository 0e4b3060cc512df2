"""What a terminal, a ticket or a chat does to the text that passes through it."""

import re
from typing import Any

from kueue_exporter.kube.files.limits import HOW_TO_SAVE, FileProblem

# Inside a YAML text a fence would be indented.
_CODE_FENCE = re.compile(r"^```(?:\w*(?=\s*$)|(?:ya?ml|json)\b *)?", re.MULTILINE)
# Some chats put the fences on the first and last lines of the text itself.
_FENCE_ENDING_A_LINE = re.compile(r"(?<=\S)```(?=[ \r]*$)", re.MULTILINE)
_PROMPT = r"""^(?![\s{"'-]|\w+:\s)[^\n]{0,120}?[$%#>\u276f\u279c]"""
_COMMAND_LINE = re.compile(
    rf"(?:{_PROMPT} ?|^\u279c[^\n]{{0,120}}? |^)(?:sudo )?(?:kubectl|oc|k) [^\n]*\bget [^\n]*", re.MULTILINE
)
_LAST_PROMPT = re.compile(rf"{_PROMPT}\s*\Z", re.MULTILINE)
_DESCRIBED = re.compile(r"^Name: {2,}\S+\s*\n(?:Namespace|Labels):", re.MULTILINE)
_DUMPED = re.compile(r"^==== START logs for container ", re.MULTILINE)
_CONDITION_TYPES = (
    *("QuotaReserved", "Admitted", "PodsReady", "Evicted", "Preempted", "Requeued", "Finished"),
    *("DeactivationTarget", "Active"),
)


def without_surroundings(text: str) -> str:
    """Less the code fences, prompts and commands. Lines keep their numbers."""
    if _DESCRIBED.search(text, 0, 4096):
        raise FileProblem(f"is the output of `kubectl describe`, which holds no objects; {HOW_TO_SAVE}")
    if "==== START" in text and _DUMPED.search(text):
        raise FileProblem(f"is from `kubectl cluster-info dump`, which leaves out Workloads; {HOW_TO_SAVE}")
    if "```" in text:
        text, fences = _CODE_FENCE.subn("", text)
        text = _FENCE_ENDING_A_LINE.sub("", text) if fences else text
    if " get " in text:
        text, commands = _COMMAND_LINE.subn(lambda line: line[0] if line[0].startswith("#") else "---", text)
        text = _LAST_PROMPT.sub("", text) if commands else text
    return text


def ends_inside_a_condition(item: dict[str, Any]) -> bool:
    """YAML that is cut short is often still YAML, and a condition without its type would be ignored."""
    status = item.get("status")
    conditions = status.get("conditions") if isinstance(status, dict) else None
    if not isinstance(conditions, list) or not conditions:
        return False
    last = conditions[-1]
    if not isinstance(last, dict):
        return True
    if not (last.get("type") and last.get("status")):
        # A condition begins with one of these, by kubectl's order of keys or by a person's.
        return "lastTransitionTime" in last or "type" in last
    known = ((str(last["type"]), _CONDITION_TYPES), (str(last["status"]), ("True", "False", "Unknown")))
    return any(whole != word and whole.startswith(word) for word, wholes in known for whole in wholes)
