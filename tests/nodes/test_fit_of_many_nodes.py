"""Nodes are compared in sets. The answers must be those of a plain look at each Node."""

import random
from collections import Counter

import pytest

from kueue_exporter.kube.quantity import MILLI
from kueue_exporter.model.codes import Detail
from kueue_exporter.nodes.api import Taint
from kueue_exporter.nodes.fit import pods_that_fit
from kueue_exporter.nodes.nodes import CORDON, Node, NodeState
from kueue_exporter.nodes.placement import Placement, Requirement, Term, Toleration
from kueue_exporter.nodes.pods import Pod, Stage
from kueue_exporter.nodes.room import Room

GPU = "nvidia.com/gpu"
VALUES = ("1", "2", "3", "x")
KEYS = ("pool", "block", "rack", "absent")
TAINTS = [Taint(key, value="1", effect="NoSchedule") for key in "ab"]


def some(rng, items, chance):
    return tuple(item for item in items if rng.random() < chance)


def a_node(rng, name):
    allocatable = {"cpu": rng.randrange(64) * 250, GPU: rng.choice([0, 4, 8]) * MILLI, "pods": 4 * MILLI}
    labels = {key: rng.choice(VALUES) for key in some(rng, KEYS[:3], 0.9)}
    state = (NodeState.CORDONED, (CORDON,)) if rng.random() < 0.2 else (NodeState.USABLE, ())
    return Node(
        name, labels, dict(some(rng, allocatable.items(), 0.9)), *state, some(rng, TAINTS, 0.3), False
    )


def a_request(rng):
    return some(rng, [("cpu", rng.randrange(40) * 250), (GPU, rng.choice([0, 1, 2, 8]) * MILLI)], 0.8)


def a_pod(rng, name, node):
    stage, stops = rng.choice([Stage.RUNNING] * 5 + [Stage.FAILED]), rng.choice([0, 0, 5, 9])
    fixed = "ns", name, (), "Job", "job", "batch/v1", node, a_request(rng), stage, 0, 0, True, True
    return Pod(*fixed, deleted=stops, grace_ends=stops)


def a_placement(rng):
    def requirement(key, values):
        operator = rng.choice(["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"])
        return Requirement(key, operator, tuple(rng.choices(values, k=rng.choice([1, 1, 3]))))

    def term():
        by_name = some(rng, [requirement("metadata.name", ["n0", "n1", "gone"])], 0.2)
        return Term(tuple(requirement(key, VALUES) for key in some(rng, KEYS, 0.3)), by_name)

    selector = tuple((key, rng.choice(VALUES)) for key in some(rng, KEYS, 0.1))
    tolerations = tuple(Toleration(taint.key, "Exists") for taint in some(rng, [*TAINTS, CORDON], 0.3))
    return Placement(selector, some(rng, [term(), term()], 0.3), tolerations)


def plain_fit(nodes, free, placement, requests):
    """The detail, and the nodes last in question."""
    steps = {
        Detail.NO_MATCHING_NODE: lambda node: (
            all(node.labels.get(key) == value for key, value in placement.selector)
            and (not placement.terms or any(term.holds(node.name, node.labels) for term in placement.terms))
        ),
        Detail.POD_TOO_LARGE: lambda node: all(node.allocatable.get(name, 0) >= n for name, n in requests),
        Detail.NODES_UNAVAILABLE: lambda node: not placement.untolerated(node.state_taints),
        Detail.NODE_TAINT: lambda node: not placement.untolerated(node.taints),
    }
    for detail, passes in steps.items():
        if not any(map(passes, nodes)):
            return detail, [] if detail is Detail.NO_MATCHING_NODE else nodes
        nodes = list(filter(passes, nodes))
    pod = [*requests, ("pods", MILLI)]
    if any(plain_count(free[node.name], pod) for node in nodes):
        return None, nodes
    full = any(sum(max(free[node.name][name], 0) for node in nodes) < amount for name, amount in pod)
    return Detail.NODES_FULL if full else Detail.NODES_FRAGMENTED, nodes


def plain_count(free, pod):
    return max(min(free[name] // amount for name, amount in pod if amount), 0)


def plain_largest_domain(counts, levels, slices, size):
    by_slice, by_domain = Counter(), Counter()
    for node, count in counts:
        by_slice[tuple(node.labels[level] for level in slices)] += count
    for domain, count in by_slice.items():
        by_domain[domain[: len(levels)]] += count - count % size
    return max(by_domain.values(), default=0)


@pytest.mark.parametrize("seed", range(4))
def test_sets_of_nodes_give_the_answers_of_each_node_in_turn(seed):
    rng, details = random.Random(seed), set()
    for size in (0, 1, 2, 3, 5, 8, 13, 70):
        nodes = [a_node(rng, f"n{i}") for i in range(size)]
        pods = [a_pod(rng, f"p{i}", f"n{rng.randrange(size + 1)}") for i in range(size * rng.choice([1, 5]))]
        room = Room(nodes, pods)
        nodes = sorted(nodes, key=lambda node: node.name)
        free = {node.name: Counter({"pods": 2**31 * MILLI} | node.allocatable) for node in nodes}
        for pod in pods:
            free.get(pod.occupies, Counter()).subtract(dict(pod.requests, pods=MILLI))
        for _ in range(120):
            placement, requests = a_placement(rng), a_request(rng)
            fit = room.fit(placement, requests)
            assert (fit.detail, list(fit.nodes)) == plain_fit(nodes, free, placement, requests)
            details.add(fit.detail)
            names = {node.name for node in fit.nodes}
            assert {name for name in [*free, "a", "n05", "z"] if fit.nodes.has(name)} == names
            cpus = [max(free[name]["cpu"], 0) for name in names]
            cpu = room.free.of("cpu")
            assert (cpu.total(fit.nodes), cpu.most(fit.nodes)) == (sum(cpus), max(cpus, default=0))

            counts = [(node, plain_count(free[node.name], fit.pod)) for node in fit.nodes]
            assert pods_that_fit(fit.nodes, fit.pod, room.free) == sum(count for _, count in counts)
            slices = ("block", "rack")[: rng.randrange(3)]
            shape = slices[: rng.randrange(3)], slices, rng.choice([1, 2, 3])
            per_node = room.free.pods_per_node(fit.nodes & room.labels.with_keys(slices), fit.pod)
            labelled = [(node, count) for node, count in counts if set(slices) <= set(node.labels)]
            assert room.largest_domain(per_node, *shape) == plain_largest_domain(labelled, *shape)

            holding = [pod for pod in pods if pod.occupies in names and dict(pod.requests).get(GPU)]
            stopping = sorted((pod for pod in holding if pod.deleted), key=lambda p: (p.grace_ends, p.name))
            assert room.stopping_in_the_way(fit.nodes, [GPU], 4) == (stopping[:4], len(stopping))
            if fit.short[:1] == (GPU,):
                holding.sort(key=lambda pod: (-dict(pod.requests)[GPU], pod.name))
                assert room.occupants(fit, 4) == (holding[:4], len(holding))
    assert len(details) >= 6


def test_a_fit_of_an_earlier_evaluation_is_held_against_the_same_nodes_by_name():
    rng = random.Random(0)
    nodes = [a_node(rng, f"n{i:02}") for i in range(40)]
    for _ in range(20):
        earlier, later = (Room(some(rng, nodes, 0.8), ()) for _ in range(2))
        then = earlier.labels.with_label("pool", "1")
        assert list(later.current(then)) == [node for node in later.nodes if then.has(node.name)] != []
