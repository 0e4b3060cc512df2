"""Tenants with names of their own, each of whom stands in the next one's way in many ways."""

import random
import string
from collections import defaultdict

from aiohttp import web

from kueue_exporter.web.security.viewer import VIEWER, Viewer
from tests.support import pods
from tests.support.kueue import (
    GPU,
    SHORT,
    cluster_queue,
    cohort,
    condition,
    local_queue,
    owned_by,
    pending,
    workload,
)


class Tenant:
    """`tenant["anything"]` is a name that nobody else has: a short word, a long one, or one with digits."""

    def __init__(self, chance):
        def word(length):
            return "".join(chance.choices("bcdfghjklmnpqrstvwxz", k=length))

        shapes = [
            lambda: word(6),
            lambda: word(11),
            lambda: f"{word(5)}-{chance.choice(string.digits)}{word(3)}",
        ]
        self.names = defaultdict(lambda: chance.choice(shapes)())  # noqa: PLW0108
        self.namespace = self["namespace"]

    def __getitem__(self, role):
        return self.names[role]


def populate(create, seed, count=3):
    """`create` takes an object, and returns it as the cluster has it."""
    chance = random.Random(seed)
    tenants = [Tenant(chance) for _ in range(count)]
    create(cohort("everyone"))
    create(pods.flavor(pool="gpu"))
    for tenant in tenants:
        create(pods.core_object("ServiceAccount", "default", metadata={"namespace": tenant.namespace}))
    for number, tenant in enumerate(tenants):
        _Pair(create, number, tenant, tenants[number - 1]).populate()
    return tenants


class _Pair:
    def __init__(self, create, number, culprit, victim):
        self.create, self.number, self.culprit, self.victim = create, number, culprit, victim

    def populate(self):
        self.block_a_queue()
        self.hold_quota_and_preempt()
        self.lend()
        self.fill_a_node()
        self.get_quoted()

    def queue(self, name, *tenants, **spec):
        self.create(cluster_queue(name, namespaceSelector={}, **spec))
        for tenant in tenants:
            self.create(local_queue(tenant[f"to {name}"], tenant.namespace, name))
        return name

    def job(self, tenant, role, queue, *conditions, **parts):
        own = {"namespace": tenant.namespace, "queue": tenant[f"to {queue}"]}
        return self.create(
            workload(tenant[role], *conditions, metadata=owned_by(tenant[f"{role}'s owner"]), **own, **parts)
        )

    def admitted(self, tenant, role, queue, status, node, gpus=4):
        owner, where = tenant[f"{role}'s owner"], {"namespace": tenant.namespace}
        item = pods.admitted_job(owner, gpus=gpus, **where)
        item["metadata"]["name"] = tenant[role]
        item["status"]["admission"]["clusterQueue"] = queue
        item["spec"]["queueName"] = tenant[f"to {queue}"]
        created = self.create(item)
        annotations = {"annotations": {"kueue.x-k8s.io/workload": tenant[role]}}
        self.pod(tenant, f"{role}'s pod", status, node, owner, gpus, where | annotations)
        return created

    def pod(self, tenant, role, status, node, owner, gpus, metadata):
        pod = pods.pod(tenant[role], status, node, owner, gpus, metadata=metadata)
        (container,) = pod["spec"]["containers"]
        container["resources"]["limits"] = {GPU: str(gpus)}
        for each in (container, *status.get("containerStatuses", ())):
            each["image"] = tenant[f"{role}'s image"]
        self.create(pod)

    def block_a_queue(self):
        queue = self.queue(f"strict-{self.number}", self.culprit, self.victim, queueingStrategy="StrictFIFO")
        self.job(self.culprit, "head", queue, gpus=16, spec={"priority": 9})
        self.job(self.victim, "blocked", queue)

    def hold_quota_and_preempt(self):
        queue, node = self.queue(f"pool-{self.number}", self.culprit, self.victim), f"node-{self.number}"
        self.create(pods.node(node))
        pulling = pods.waiting("ImagePullBackOff", f"Back-off pulling image {self.culprit['secret']}")
        holder = self.admitted(self.culprit, "holder", queue, pulling, node)
        self.culprit.names["holder's uid"] = uid = holder["metadata"]["uid"]
        said = (
            f"Preempted to accommodate a workload (UID: {uid}, JobUID: UNKNOWN) due to reclamation "
            f"within the cohort; preemptor path: /everyone/{self.culprit['queue']}; "
            f"preemptee path: /everyone/{queue}"
        )
        evicted = (
            condition("Evicted", True, "Preempted", said),
            condition("Preempted", True, "InCohort", said),
        )
        self.job(self.victim, "preempted", queue, pending(SHORT), *evicted)

    def lend(self):
        """Each has a ClusterQueue of their own. The first one borrows all that the others have."""
        queue = self.queue(self.culprit["queue"], self.culprit, cohortName="everyone", gpus=1)
        if self.number:
            self.job(self.culprit, "lender", queue, pending(SHORT))
        else:
            self.create(pods.node("node-lent", gpus=3))
            self.admitted(self.culprit, "borrower", queue, pods.running(), "node-lent", gpus=3)

    def fill_a_node(self):
        queue, node = self.queue(f"spare-{self.number}", self.victim), f"full-{self.number}"
        self.create(pods.node(node))
        where = {"namespace": self.culprit.namespace}
        self.pod(self.culprit, "outsider", pods.running(), node, None, 4, where)
        self.admitted(self.victim, "unscheduled", queue, pods.unschedulable(), "")

    def get_quoted(self):
        them, namespace, owner = self.culprit, self.victim.namespace, self.culprit["head's owner"]
        said = (
            f"Capacity is held by {them.namespace}/{them['holder']} and by workload {them['head']} in "
            f'{them.namespace}, owner "{owner}", pod {them["outsider"]}.'
        )
        self.job(self.victim, "quoting", f"pool-{self.number}", pending(said, "SomethingNew"))
        # Its namespace holds nothing any more.
        gone = f"Pod {them['gone namespace']}/{them['gone pod']} has a higher priority"
        reasons = [{"reason": "Preempted", "message": f"{said} {gone}"}]
        status = {
            "resourcesStatus": {"requested": {GPU: "1"}},
            "schedulingConditions": [{"type": "UnschedulableOnNodePool", "reasons": reasons}],
        }
        parts = {"metadata": {"namespace": namespace}, "spec": {"queue": self.victim["KAI queue"]}}
        kai = "scheduling.run.ai/v2"
        self.create(pods.core_object("Queue", self.victim["KAI queue"], kai, spec={}))
        self.create(
            pods.core_object("PodGroup", self.victim["group"], f"{kai}alpha2", status=status, **parts)
        )
        job = pods.batch_job(
            self.victim["unqueued"],
            suspend=True,
            labels={pods.QUEUE: self.victim["to nowhere"]},
            metadata={"namespace": namespace},
            containers=[{"name": "main", "image": "trainer"}],
            restartPolicy="Never",
        )
        self.create(job)


def paths_to_try(app, tenant, other):
    """Every route of the application, about the tenant's own objects and about the other's."""
    roles = ("head", "blocked", "holder", "preempted", "lender", "unscheduled", "quoting", "group")
    jobs = [
        (each.namespace, each.names[role]) for each in (tenant, other) for role in roles if role in each.names
    ]
    queues = [each[role] for each in (tenant, other) for role in ("queue", "KAI queue")]
    queues += [f"{name}-{number}" for name in ("strict", "pool") for number in range(3)]
    queries = [
        "",
        "limit=1",
        f"namespace={other.namespace}",
        f"namespace={other.namespace},{tenant.namespace}&limit=1",
    ]
    queries += [f"cluster_queue={other['queue']}", f"name={other['head']}", f"name={tenant['blocked']}"]
    names = [other["holder's pod"], other["unqueued"], tenant["preempted"], tenant["unqueued"]]
    queries += [f"namespace={tenant.namespace}&name={name}" for name in names]
    searches = [*"bcd-", other.namespace, other["head"], other["holder's pod"], f"job/{other['unqueued']}"]
    for route in app.router.routes():
        pattern = route.resource.canonical
        if route.method != "GET" or pattern == "/static" or pattern.endswith("/") != (pattern == "/"):
            continue
        for kind, of_queues in (("workloads", "clusterqueues"), ("podgroups", "queues")):
            if "{owner}" in pattern:
                owned = [(each.namespace, each["unqueued"]) for each in (tenant, other)]
                yield from (pattern.format(owner="job", namespace=space, name=name) for space, name in owned)
                yield pattern.format(owner="job", namespace=other.namespace, name=other["head's owner"])
            elif "{namespace}" in pattern:
                yield from (pattern.format(kind=kind, namespace=space, name=name) for space, name in jobs)
            elif "{name}" in pattern:
                yield from (pattern.format(queues=of_queues, name=name) for name in queues)
            elif pattern == "/search":
                yield from (f"/search?q={words}" for words in searches)
            else:
                yield from (f"{pattern.format(kind=kind)}?{query}" for query in queries)


def names_in(text, tenant, asked=""):
    """An answer may repeat what was asked, which tells its reader nothing."""
    return sorted(role for role, name in tenant.names.items() if name in text and name not in asked)


def as_tenant(app):
    """The header X-Namespace stands for a token that may read that namespace."""

    @web.middleware
    async def sign_in(request, handler):
        if namespace := request.headers.get("X-Namespace"):
            request[VIEWER] = Viewer("someone", frozenset({namespace}))
        return await handler(request)

    app.middlewares.insert(0, sign_in)
    return app
