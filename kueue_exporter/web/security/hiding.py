"""Taking other namespaces' names out of an answer, whatever its fields are.

A record of another namespace keeps only amounts, times and codes. All other text is searched for names.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from kueue_exporter.model.codes import Attention, Cause, Code, Trouble
from kueue_exporter.web.security.others import NAME, Others

HIDDEN_NAMESPACE, HIDDEN_NAME = "(another team)", "(hidden)"
# These hold the exporter's own words, or a time.
_OUR_WORDS = frozenset(
    {"kind", "phase", "code", "cause", "detail", "attention", "audience", "trouble", "troubles", "tone"}
    | {"decision", "outcome", "state", "since", "choices"}
)
# Where a queue's name or a resource's is all that they hold, they are searched like any text.
_OF_THE_CLUSTER = frozenset({"cluster_queue", "resource", "accelerators"})
# Here a word of the request is hidden whether or not it is a name, or the answer would confirm a guess.
_REPEAT_THE_REQUEST = frozenset({"error", "problem", "filters", "keep", "next", "first_page", "next_page"})
_FILTER_VALUES = frozenset[str]({*Attention, *Cause, *Code})
# The verb with the type of resource, and the keys of a patch.
_OUR_PART_OF_A_COMMAND = re.compile(
    r'kubectl (?:-n \S+ )?(?:(?:get|describe|patch|edit|delete|label|annotate) [a-z.,0-9-]+|\w+)|"\w+":'
)
_NOUN = r"(?i:namespaces?|workloads?|jobs?|pods?|podgroups?|queues?|owners?)"
_TOKEN = re.compile(
    rf"(?P<noun>(?<![\w-])(?:{_NOUN}:? |-n |named |by |[\"'`<]))?"
    rf"(?<![\w.-])(?P<first>{NAME})(?:/(?P<second>{NAME}))?(?![\w-])"
)
_UID = re.compile(r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b")
_KIND_IN_A_NAME = (
    "job",
    "jobs",
    "pod",
    "pods",
    "podgroup",
    "deployment",
    "jobset",
    "statefulset",
    "workload",
)
_ABOUT_A_NAMESPACE = re.compile(r" (?:-n |--namespace[ =])(\S+)")
# Anyone can call a job "quota" or "the". Shorter plain words are hidden only where a name would stand.
_SHORTEST_PLAIN_NAME = 8
_BEFORE_A_POD = re.compile(r"(?i:\bpods?|\bpod\(s\)):? [\"'`<\[]?\Z")
_AMOUNT = re.compile(r"\d[\d.-]*|\d[\d.hm]*[a-z]{1,2}")
# What the schedulers, and we, write where a Pod's name could stand. Any other word there is hidden.
_NO_NAME = re.compile(
    "a|an|and|are|as|at|be|because|can|cannot|could|did|do|does|failed|for|from|group|"
    "groups|had|has|have|in|is|its|may|must|nil|not|of|on|or|out|preemption|ready|run|"
    "running|scheduling|set|sets|spec|specs|template|templates|that|the|to|topology|was|were|"
    "which|will|with|affinity|anti-affinity|non-preemptible|over-quota|re-queuing|sub-group"
)


def hide_others(data: Any, others: Others, asked: Iterable[str] = ()) -> Any:
    """`data` is made of builtins, and is left as it is. `asked` is the text of the request."""
    others.look_up({word for text in _strings(data) for word in re.findall(NAME, text)})
    guesses = {word for text in asked for word in re.findall(NAME, text.lower()) if not word.isdecimal()}
    return _Hider(others, guesses - _FILTER_VALUES).value(data)


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.items() if isinstance(value, dict) else value:
            yield from _strings(item)


class _Hider:
    def __init__(self, others: Others, guesses: set[str]) -> None:
        self._others = others
        self._guesses = {word for word in guesses if not others.is_own(word)}

    def value(self, value: Any, field: str = "") -> Any:
        if field in _OUR_WORDS:
            return value
        if isinstance(value, dict):
            if value.get("trouble") == Trouble.CONTROLLER_DOWN and "subject" in value:
                return value  # It is in our own words, and Kueue's namespace is no tenant's.
            if self._is_foreign(value):
                return self._foreign(value)
            return {
                key if key.isidentifier() else self._text(key): self.value(item, key)
                for key, item in value.items()
            }
        if isinstance(value, list | tuple):
            if field == "commands":
                return [command for command in value if self._may_run(command)]
            return [self.value(item, field) for item in value]
        if isinstance(value, str):
            if field in _REPEAT_THE_REQUEST:
                value = re.sub(NAME, lambda word: HIDDEN_NAME if word[0] in self._guesses else word[0], value)
            return HIDDEN_NAME if self._others.is_queue(value) else self._text(value)
        return value

    def _is_foreign(self, record: dict[str, Any]) -> bool:
        # A map by resource or reason can have these keys too, with numbers for values.
        subject = record.get("subject")
        namespace = (subject if isinstance(subject, dict) else record).get("namespace")
        return isinstance(namespace, str) and namespace not in {"", *self._others.own_namespaces}

    def _foreign(self, record: dict[str, Any]) -> dict[str, Any]:
        kept: dict[str, Any] = {}
        for field, value in record.items():
            if field in _OUR_WORDS or value is None or isinstance(value, int | float):
                kept[field] = value
            elif field in _OF_THE_CLUSTER or field == "subject":
                kept[field] = self.value(value, field)
            else:
                kept[field] = (
                    HIDDEN_NAME if isinstance(value, str) else None if isinstance(value, dict) else []
                )
        subject = record.get("subject", record)
        who = self._others.describe(subject["namespace"], subject.get("name", ""))
        words = {
            "namespace": HIDDEN_NAMESPACE,
            "summary": f"{who[0].upper()}{who[1:]}.",
            "advice": "You cannot fix this yourself. Ask the platform's administrators.",
        }
        if "subject" in record:
            blocks = record.get("trouble") == "blocked"
            words["summary"] = (
                f"The StrictFIFO queue is blocked by {who}." if blocks else f"The fault lies with {who}."
            )
        return kept | {field: text for field, text in words.items() if field in record}

    def _may_run(self, command: str) -> bool:
        namespaces = _ABOUT_A_NAMESPACE.findall(command)
        arguments = _OUR_PART_OF_A_COMMAND.sub("", command)
        return self._others.own_namespaces.issuperset(namespaces) and self._text(arguments) == arguments

    def _text(self, text: str) -> str:
        text = _UID.sub(lambda uid: uid[0] if self._others.is_own(uid[0]) else HIDDEN_NAME, text)
        return _TOKEN.sub(self._token, text)

    def _token(self, token: re.Match[str]) -> str:
        noun, first, second = token["noun"] or "", token["first"], token["second"]
        others = self._others
        if (
            token.string.startswith(("…", "-…", ".…", "/…"), token.end())
            and first not in others.own_namespaces
        ):
            # Cut short, it could be the start of any name.
            return noun + HIDDEN_NAME
        if second is None and self._may_be_a_strangers_pod(token):
            return noun + HIDDEN_NAME
        if second is None:
            return noun + self._word(first, bool(noun))
        if first in others.own_namespaces or ("." in first and others.is_own(f"{first}/{second}")):
            return token[0]
        # Its namespace may be gone by now, and so unknown to us.
        like_a_job = re.fullmatch(rf"{_NOUN}:? ", noun) and "." not in first and first not in _KIND_IN_A_NAME
        if others.is_namespace(first) or (like_a_job and not others.is_own(second)):
            return noun + others.describe(first, second)
        if first in ("pod", "pods") and others.is_quoted_and_unknown(second):
            return f"{noun}{first}/{HIDDEN_NAME}"
        # What follows a domain is a resource or a label.
        return f"{noun}{self._word(first, False)}/{self._word(second, '.' not in first)}"

    def _may_be_a_strangers_pod(self, token: re.Match[str]) -> bool:
        """A Pod that is gone, or that we cannot read, has a name that we do not know."""
        word, before = token["first"], token.string[max(token.start("first") - 12, 0) : token.start("first")]
        if _NO_NAME.fullmatch(word) or _AMOUNT.fullmatch(word) or before.endswith(("pod set ", "flavor ")):
            return False
        like_a_name = not self._others.sees_every_pod and (
            not word.isalpha() or (token["noun"] or "").endswith(("named ", "by ", '"', "'", "`", "<"))
        )
        return bool(like_a_name or _BEFORE_A_POD.search(before)) and self._others.is_quoted_and_unknown(word)

    def _word(self, word: str, stands_for_a_name: bool) -> str:
        others = self._others
        if others.is_queue(word):
            return "another queue"
        if others.is_namespace(word) and not others.is_own(word):
            return HIDDEN_NAMESPACE
        distinctive = stands_for_a_name or not word.isalpha() or len(word) >= _SHORTEST_PLAIN_NAME
        return HIDDEN_NAME if distinctive and others.is_name(word) else word
