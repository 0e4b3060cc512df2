"""Finding other tenants' names in a message from the cluster, the only text that has to be searched."""

import re
from bisect import bisect_left
from copy import copy
from functools import cached_property

from kueue_exporter.engine.result import Result
from kueue_exporter.model.mentions import job_name
from kueue_exporter.model.queue_status import COHORT

HIDDEN_NAMESPACE, HIDDEN_NAME, OTHER_QUEUE = "(another team)", "(hidden)", "another queue"
_NAME = r"[a-z0-9](?:[a-z0-9.-]*[a-z0-9])?"
_KINDS = "workload|job|jobset|pod|podgroup|deployment|statefulset"
# A Pod can use these only from its own namespace.
_OWN_KINDS = "image|secret|configmap|persistentvolumeclaim|claim|volume|serviceaccount|container"
_TOKEN = re.compile(
    rf'(?i:\b(?:{_OWN_KINDS}) "[^" ]+"|\b(?:pod set|flavor) {_NAME})'
    rf"|(?P<noun>(?<![\w-])(?i:(?:{_KINDS}|namespace|queue|owner)(?:s|\(s\))?:?|named|by) )?"
    r"(?P<quote>[\"'`<\[])?"
    rf"(?<![\w.-])(?P<first>{_NAME})(?:/(?P<second>{_NAME}))?(?![\w-])(?P<cut>[./-]?…)?"
)
_UID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_PREEMPTOR = re.compile(rf"UID: ({_UID.pattern}), JobUID: ({_UID.pattern})")
_AMOUNT = re.compile(r"\d[\d.-]*|\d[\d.hm]*[a-z]{1,2}")
# The schedulers' own words. Anyone can call a job "quota", so these are names only in quotes or in a path.
_ORDINARY = re.compile(
    "a|an|and|are|as|at|be|because|can|cannot|could|did|do|does|failed|for|from|groups?|had|has|have|in"
    "|is|its|may|must|nil|not|of|on|or|out|the|that|to|was|were|which|will|with|(?:anti-)?affinity"
    "|admission|admitted|available|capacity|cluster|cohort|cpu|default|flavors?|gpus?|insufficient|limit"
    "|memory|namespace|nodes?|re-queuing|ready|request(?:ed)?"
    "|(?:non-)?preemptible|(?:over-)?quota|pods?|preempted|preemption|priority|queue"
    "|resources?|run|running|scheduling|sets?|specs?|sub-group|templates?|topology|unused|workloads?|jobs?"
    "|bound|node-group|preemptee|preemptor|reached|than|while"
)
# A shorter word of plain letters is a name only where one would stand.
_SHORTEST_PLAIN_NAME = 8
_LEADS_TO_A_JOB = (
    r"(?i:\b(?:victims?|preempt(?:s|ed|ing|ors?|ees?)?|evict(?:s|ed|ing)?|accommodate|behind|blocks|blocking"
    r"|favou?r of|room for|way of|priority than|owner|name)[:=]? ?"
)
_BEFORE_A_NAME = re.compile(rf"{_LEADS_TO_A_JOB})\Z")
_WITHIN_A_LIST = re.compile(
    rf"{_LEADS_TO_A_JOB}|\b(?:(?:{_KINDS})s:?|by) )(?:[\w./-]+(?:, and|,| and| or) )+\Z"
)
_ENDS_AN_ITEM = re.compile(r"[,.;)\]]| and | or |\Z")
_AFTER_A_NAME = re.compile(r"'s | (?:holds|preempt(?:s|ed)|(?:is|was) (?:preempted|evicted|admitted))\b")
_LONGEST_LIST = 200


class KnownNames:
    def __init__(self, result: Result, namespaces: frozenset[str], own_queues: set[str]) -> None:
        self._own_namespaces, self._namespaces = namespaces, set(result.snapshot.namespace_names())
        self._own, self._others, self._queues = {*namespaces, *own_queues}, set[str](), set[str]()
        for source in result.snapshot.sources:
            kind = source.resource.kind
            # Nodes, flavors and admission checks belong to everyone.
            shared = self._namespaces if kind == "Namespace" else self._own
            shared = self._queues if kind in ("ClusterQueue", "Queue", COHORT) else shared
            for namespace, name in source.names():
                (self._of(namespace) if namespace else shared).add(name)
        for scheduler in result.schedulers:
            for job in scheduler.jobs.records():
                self._of(job.namespace).update((job.owner_name, job.uid), (name for _, name in job.owners))
            for verdict in scheduler.groups:
                self._of(verdict.namespace).add(verdict.local_queue)
                self._queues.add(verdict.cluster_queue)
            self._queues.update(queue.name for queue in scheduler.queue_statuses())
            for queue in own_queues & {queue.name for queue in scheduler.queue_statuses()}:
                self._own.update(quota.flavor for quota in scheduler.quotas(queue))
        pods = (source for source in result.snapshot.sources if source.resource.kind == "Pod")
        self._sees_every_pod = any(source.up and not source.scope.namespaces for source in pods)

    def hide_others(self, message: str) -> str:
        """A job of another namespace is left as a mention."""
        # We hold no owner's UID, but that of their own Workload's owner is theirs too.
        self._own.update(owner for uid, owner in _PREEMPTOR.findall(message) if uid in self._own)
        return _TOKEN.sub(self._token, message)

    def of_the_past(self) -> "KnownNames":
        """For an old message, in which any name that we do not know may be another tenant's."""
        past = copy(self)
        past._sees_every_pod = False
        return past

    @cached_property
    def _sorted_own(self) -> list[str]:
        return sorted(self._own)

    @cached_property
    def _sorted_others(self) -> list[str]:
        return sorted(self._others | self._namespaces | self._queues)

    def _of(self, namespace: str) -> set[str]:
        return self._own if namespace in self._own_namespaces else self._others

    def _token(self, token: re.Match[str]) -> str:
        noun, quote, first, second, cut = token.groups("")
        if not first or first in self._own_namespaces:
            return token[0]
        if cut:
            # Cut short, it could be the start of any name.
            plain = first.isalpha() and not (noun or quote or _starts_one(first, self._sorted_others))
            words = first if not second and (plain or _starts_one(first, self._sorted_own)) else HIDDEN_NAME
        elif not second and self._is_a_short_name(token):
            words = HIDDEN_NAME
        elif not second:
            words = self._word(first, noun, exact=bool(quote) or token.string.endswith("/", 0, token.start()))
        elif "." in first:
            # What follows a domain is a resource or a label.
            words = f"{self._word(first)}/{self._word(second)}"
        elif re.fullmatch(f"(?:{_KINDS})s?", first) and first not in self._namespaces:
            words = f"{first}/{self._word(second, first, exact=True)}"
        elif first in self._namespaces or ((noun or quote == "<") and not {first, second} <= self._own):
            # Its namespace may be gone by now, and so unknown to us.
            words = job_name(first, second)
        else:
            words = f"{self._word(first, exact=True)}/{self._word(second, exact=True)}"
        return f"{noun}{quote}{words}{cut}"

    def _is_a_short_name(self, token: re.Match[str]) -> bool:
        """Of another tenant's object, where the words around it show that a job is meant."""
        word, text, (start, end) = token["first"], token.string, token.span("first")
        if word not in self._others or self._word(word) != word or word in self._own:
            return False
        if _ORDINARY.fullmatch(word) or not word.isalpha():
            return False
        before = text, max(start - _LONGEST_LIST, 0), start
        listed = _ENDS_AN_ITEM.match(text, end) and _WITHIN_A_LIST.search(*before)
        return bool(listed or _BEFORE_A_NAME.search(*before) or _AFTER_A_NAME.match(text, end))

    def _word(self, word: str, noun: str = "", exact: bool = False) -> str:
        if word in self._own or word.isdecimal() or (_ORDINARY.fullmatch(word) and not exact):
            return word
        if word in self._queues:
            return OTHER_QUEUE
        if word in self._namespaces:
            return HIDDEN_NAMESPACE
        like_a_name = exact or bool(noun) or not word.isalpha()
        if word in self._others:
            return HIDDEN_NAME if like_a_name or len(word) >= _SHORTEST_PLAIN_NAME else word
        # A Pod that is gone, or that we cannot read, has a name that we do not know.
        after_pod = noun.lower().startswith("pod") and (noun != "pods " or exact or not word.isalpha())
        may_be_a_pod = after_pod or (like_a_name and not self._sees_every_pod)
        ours = _AMOUNT.fullmatch(word) or "." in word or self._is_named_after_their_own(word)
        return HIDDEN_NAME if _UID.fullmatch(word) or (may_be_a_pod and not ours) else word

    def _is_named_after_their_own(self, word: str) -> bool:
        return any(word[:end] in self._own for end, letter in enumerate(word) if letter == "-")


def _starts_one(start: str, names: list[str]) -> bool:
    index = bisect_left(names, start)
    return index < len(names) and names[index].startswith(start)
