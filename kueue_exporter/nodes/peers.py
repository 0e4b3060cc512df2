"""Whether jobs fail first on a node far more often than its share of their load explains.

Jobs are compared only with those of the same namespace and flavors, so code that crashes everywhere is
evidence against no node. On a sound node a namespace's failures are a random draw from its jobs, and each
begins on any of that job's nodes. The evidence is a likelihood ratio, which chance takes to N at most once
in N tries.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec

# By how much a bad node may raise the odds of failing. Each is tried.
_ODDS = (3, 10, 100)
# The evidence needed, times the number of nodes. It is needed once without the namespace that gives most,
# since one broken sweep can pass through the only free node.
_EVIDENCE = 100
_FEWEST_FAILURES, _LEAST_RATIO = 4, 2
# It has recovered once so many jobs in a row have succeeded, if a node this bad would hardly let them.
_FEWEST_SUCCESSES, _HARDLY = 5, 0.001

# A namespace and its job's flavors.
Peers = tuple[str, tuple[str, ...]]


class Run(msgspec.Struct, frozen=True, gc=False):
    """A job that succeeded, or failed in a way that a node could cause."""

    at: float
    peers: Peers
    nodes: tuple[str, ...]
    failed: bool
    # Where it failed first.
    first: str = ""


class Excess(NamedTuple):
    jobs: int
    failures: int
    namespaces: int
    # The failures that the same namespaces' jobs on other nodes would lead one to expect.
    expected: float
    since: float


class _Draw(NamedTuple):
    """One group of peers, seen from one node."""

    jobs: int
    failures: int
    jobs_here: int
    # Of those here: how many failed first here, and how many failed at all.
    first_here: int
    failed_here: int
    # This node's mean share of a job that is here.
    share: float

    @property
    def rate_elsewhere(self) -> float:
        others = self.jobs - self.jobs_here
        return (self.failures - self.failed_here) / others if others else self.failures / self.jobs

    def log_evidence(self, odds: float) -> float:
        sound, here = self.jobs - self.failures, self.jobs_here
        tilt = math.log1p(self.share * (odds - 1))
        terms = [
            _log_choose(self.failures, failed) + _log_choose(sound, here - failed) + failed * tilt
            for failed in range(max(0, here - sound), min(here, self.failures) + 1)
        ]
        top = max(terms)
        by_chance = top + math.log(sum(math.exp(term - top) for term in terms)) - _log_choose(self.jobs, here)
        return self.first_here * math.log(odds) - by_chance


def worse_than_peers(runs: Sequence[Run]) -> Iterator[tuple[str, Excess]]:
    """`runs` are oldest first."""
    firsts = Counter(run.first for run in runs if run.first)
    on: dict[str, list[Run]] = {node: [] for node, count in firsts.items() if count >= _FEWEST_FAILURES}
    if not on:
        return
    jobs, failures = Counter(run.peers for run in runs), Counter(run.peers for run in runs if run.failed)
    nodes = set()
    for run in runs:
        for node in run.nodes:
            nodes.add(node)
            if node in on:
                on[node].append(run)
    for node, here in on.items():
        draws = _draws(node, here, jobs, failures)
        expected = sum(draw.rate_elsewhere * draw.jobs_here * draw.share for draw in draws.values())
        if firsts[node] < _LEAST_RATIO * expected or not _is_beyond_chance(draws, len(nodes)):
            continue
        # Code that mostly crashes anyway says nothing of when the node was bad.
        telling = [run for run in here if draws[run.peers].rate_elsewhere < 1 / _LEAST_RATIO]
        if not _has_recovered(node, telling):
            namespaces = {run.peers[0] for run in here if run.first == node}
            since = next(run.at for run in telling if run.first == node)
            yield node, Excess(len(here), firsts[node], len(namespaces), expected, since)


def _draws(node: str, here: list[Run], jobs: Counter[Peers], failures: Counter[Peers]) -> dict[Peers, _Draw]:
    groups: defaultdict[Peers, list[Run]] = defaultdict(list)
    for run in here:
        groups[run.peers].append(run)
    return {
        peers: _Draw(
            jobs[peers],
            failures[peers],
            len(own),
            sum(run.first == node for run in own),
            sum(run.failed for run in own),
            sum(1 / len(run.nodes) for run in own) / len(own),
        )
        for peers, own in groups.items()
    }


def _is_beyond_chance(draws: dict[Peers, _Draw], nodes: int) -> bool:
    whole = without_one = 0.0
    for odds in _ODDS:
        by_namespace: defaultdict[str, float] = defaultdict(float)
        for (namespace, _), draw in draws.items():
            by_namespace[namespace] += draw.log_evidence(odds)
        total = sum(by_namespace.values())
        whole, without_one = max(whole, total), max(without_one, total - max(by_namespace.values()))
    return whole >= math.log(_EVIDENCE * nodes) and without_one >= math.log(_EVIDENCE)


def _has_recovered(node: str, runs: list[Run]) -> bool:
    places = [place for place, run in enumerate(runs) if run.first == node]
    if not places:
        return True
    since, rate = len(runs) - 1 - places[-1], len(places) / (places[-1] + 1)
    return since >= _FEWEST_SUCCESSES and (1 - rate) ** since < _HARDLY


def _log_choose(of: int, chosen: int) -> float:
    return math.lgamma(of + 1) - math.lgamma(chosen + 1) - math.lgamma(of - chosen + 1)
