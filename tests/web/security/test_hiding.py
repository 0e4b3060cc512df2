import re

import msgspec
import pytest
from aiohttp import web

from kueue_exporter.base.text import printable
from kueue_exporter.cli.check_server import Checks
from kueue_exporter.engine.exporter import Exporter
from kueue_exporter.kube.informer.memory import MemoryCluster
from kueue_exporter.model.mentions import job_name, pod_name, queue_name, quoted
from kueue_exporter.model.settings import Settings
from kueue_exporter.present.viewer import Tenant, shown
from kueue_exporter.web.answers import Answer
from kueue_exporter.web.app import make_app
from tests.support import pods
from tests.support.kueue import GPU, T0, cluster_queue, local_queue, owned_by, pending, workload
from tests.support.tenants import as_tenant, names_in, paths_to_try, populate

OBJECTS = [
    *(local_queue(), cluster_queue(), workload("mine")),
    *(local_queue("a100", "rival", "theirs"), cluster_queue("theirs")),
    workload("job-secret-1", namespace="rival", gpus=16, metadata=owned_by("llama")),
    *(workload(word, namespace="rival") for word in ("quota", "priority", "the", "8", "admitted", "mine")),
]
UID = "0b7f5c1e-8a53-4c56-9d0e-3f1a2b4c5d6e"


def exporter_of(objects, **settings):
    exporter = Exporter(Settings(**settings))
    MemoryCluster(exporter.stores.wanted, objects, pods.KINDS)
    return exporter


def hidden(data, objects=OBJECTS, **settings):
    return Tenant(exporter_of(objects, **settings).evaluate(), frozenset({"ml"})).narrow(data)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Is stuck behind rival/job-secret-1.", "Is stuck behind a job of another team (16 GPUs)."),
        ("by Pod gone/forgotten-0, since", "by Pod a job of another team, since"),
        ("job-secret-1 and job/llama in rival", "(hidden) and job/(hidden) in (another team)"),
        ("lent to theirs; path: /root/theirs", "lent to another queue; path: /root/another queue"),
        ("Preempted by rival/job-secret-1", "Preempted by a job of another team (16 GPUs)"),
        ("Preempted by gone/forgotten", "Preempted by a job of another team"),
        ("Preempted by ml/gone because of preemption config fair rule first/0,1; second/0", None),
        ("Resources were found for 1 pods while 3 are required", None),
        ("victims: llama", "victims: (hidden)"),
        ("evicted to make room for llama.", "evicted to make room for (hidden)."),
        ("held by mine, llama and others", "held by mine, (hidden) and others"),
        ("llama holds the quota", "(hidden) holds the quota"),
        ("cannot load llama weights", None),
        ("stopped by signal, llama weights are lost", None),
        ("preempted because of priority", None),
        ("1 nod…", None),
        ("held by min…", None),
        ("victims: lla…", "victims: (hidden)…"),
        ("victims: rival/gone", "victims: a job of another team"),
        (
            'insufficient quota, and a higher priority than "priority"',
            'insufficient quota, and a higher priority than "(hidden)"',
        ),
        ('secret "llama" not found, nor image "rival/llama:1"', None),
        ("a/b/rival/llama", "a/b/a job of another team"),
        ("held by job-secr… or by riv…", "held by (hidden)… or by (hidden)…"),
        (f"(UID: {UID})", "(UID: (hidden))"),
        (f"Workload ml/mine waits for the quota: 8 {GPU} of flavor a100 in team", None),
        ("cannot pull image library/ubuntu:24.04 for job/train", None),
    ],
)
def test_names_are_hidden_in_a_quotation_and_ordinary_words_are_not(text, expected):
    assert hidden({"added_later": [quoted(text)]}) == {"added_later": [expected or text]}


@pytest.mark.parametrize(
    ("said", "without_pods", "with_pods"),
    [
        ("preempted by trainer-x7k2p", "preempted by (hidden)", None),
        ("victims: w0, big-run-1.", "victims: (hidden), (hidden).", None),
        ("in the way of 'llama'", "in the way of '(hidden)'", None),
        ('Pod alpaca and pods "b-1", pod/c', *['Pod (hidden) and pods "(hidden)", pod/(hidden)'] * 2),
        ("Pod mine-0 of mine is non-preemptible since 1m30s", None, None),
        (
            f"pod set worker-0: insufficient quota for {GPU} in flavor h100, 500m for 2 pod(s) in team",
            None,
            None,
        ),
    ],
)
def test_a_quoted_name_that_no_list_has_shown_is_hidden(said, without_pods, with_pods):
    objects = [local_queue(), cluster_queue(), workload("mine", pending(said))]
    ours = "Check kueue.x-k8s.io/pod-group-total-count and cluster-autoscaler."
    for read_pods, expected in ((False, without_pods), (True, with_pods)):
        answer = hidden(["mine", quoted(said), ours], objects, pods=read_pods)
        assert answer == ["mine", expected or said, ours]


def test_a_record_of_another_namespace_keeps_only_amounts_and_codes():
    record = {"amount": 4, "code": "admitted", "added_later": "x", "list": ["x"], "map": {"x": 1}}
    own, theirs = (record | {"namespace": name} for name in ("ml", "never-seen"))
    assert hidden([own, theirs]) == [
        own,
        record | {"namespace": "(another team)", "added_later": "(hidden)", "list": [], "map": None},
    ]


def test_a_command_about_another_namespace_is_left_out():
    own = ["kubectl -n ml get pods", "kubectl describe clusterqueue team"]
    theirs = ["kubectl -n never-seen get pods", "kubectl get pods --namespace=rival"]
    assert hidden({"commands": own + theirs}) == {"commands": own}


async def test_a_route_that_goes_around_the_answers_is_closed_to_tenants(aiohttp_client):
    async def around(_request):
        return web.Response(text="rival/job-secret-1")

    async def through(_request):
        return Answer([job_name("rival", "job-secret-1")])

    (exporter := exporter_of(OBJECTS)).evaluate()
    app = as_tenant(make_app(exporter))
    app.add_routes([web.get("/around", around), web.get("/through", through)])
    client, tenant = await aiohttp_client(app), {"X-Namespace": "ml"}
    assert [(await client.get("/around", headers=who)).status for who in ({}, tenant)] == [200, 403]
    assert await (await client.get("/through", headers=tenant)).json() == ["a job of another team (16 GPUs)"]


@pytest.mark.parametrize("seed", range(2))
async def test_no_name_of_one_tenant_is_in_any_answer_to_another(aiohttp_client, seed):
    objects = []
    tenants = populate(lambda item: objects.append(item) or item, seed)
    app = as_tenant(make_app(exporter_of(objects)))
    client, tenant, other = await aiohttp_client(app), tenants[seed + 1], tenants[(seed + 2) % 3]
    for path in dict.fromkeys(paths_to_try(app, tenant, other)):
        response = await client.get(path, headers={"X-Namespace": tenant.namespace})
        text = f"{await response.text()} {response.headers}"
        assert response.status < 500, path
        assert [names_in(text, each, path) for each in tenants if each is not tenant] == [[], []], path

    # An administrator's answers about the same jobs do hold those names, so each had to be hidden.
    for role, name in [
        *(
            ("blocked", "head"),
            ("preempted", "holder"),
            ("preempted", "holder's uid"),
            ("preempted", "queue"),
        ),
        *(("unscheduled", "outsider"), ("quoting", "head's owner")),
    ]:
        response = await client.get(f"/workloads/{tenant.namespace}/{tenant[role]}")
        assert name in names_in(await response.text(), other), role
    lent = await client.get(f"/workloads/{tenant.namespace}/{tenant['lender']}")
    assert {"queue", "borrower"} <= set(names_in(await lent.text(), tenants[0]))


@pytest.mark.parametrize(
    "path",
    [
        "/api/v1/workloads?code={namespace}/{job}",
        "/api/v1/workloads?{job}=1",
        "/?cluster_queue={queue},team&attention=waiting",
        "/?local_queue={job}&after=0/0/{job}/{namespace}",
        "/api/v1/workloads?cluster_queue=team,{queue}&limit=1",
        "/api/v1/explain?name={namespace}/{job}",
        "/api/v1/wait?namespace=ml&name={job}",
        "/workloads/{namespace}/{job}",
        "/jobs/{namespace}/job/{job}",
        "/clusterqueues/{queue}",
    ],
)
async def test_a_right_guess_at_a_name_gets_the_same_answer_as_a_wrong_one(aiohttp_client, monkeypatch, path):
    monkeypatch.setattr("time.time", lambda: T0)
    client = await aiohttp_client(as_tenant(make_app(exporter_of([*OBJECTS, workload("mine-too")]))))

    async def answer(**guess):
        text = await (await client.get(path.format(**guess), headers={"X-Namespace": "ml"})).text()
        # The request's own words may come back, whether they are right or wrong.
        return re.sub("|".join(guess.values()), "GUESS", text)

    right = await answer(namespace="rival", job="job-secret-1", queue="theirs")
    assert right == await answer(namespace="river", job="job-secret-2", queue="theism")


def test_the_exporters_own_words_are_never_searched():
    answer = {
        "summary": "Cannot pull the image rival/llama:2, or read Secret job-secret-1.",
        "requests": {GPU: 8, "subject": 1, "namespace": 2, "commands": 3},
        "commands": ["kubectl -n ml get secret job-secret-1"],
    }
    assert hidden(answer) == answer


def test_a_mention_keeps_its_type_however_the_sentence_is_put_together():
    job, pod, queue = job_name("rival", "gone"), pod_name("rival", "gone-0"), queue_name("theirs")
    sentence = " ".join([f"{job},", "{}".format(pod) + ",", queue, job_name("ml", "mine")])  # noqa: UP032
    assert shown(sentence) == "rival/gone, rival/gone-0, theirs ml/mine"
    assert hidden(sentence) == "a job of another team, a Pod of another team, another queue ml/mine"


def test_a_mention_that_is_not_rendered_shows_no_name():
    sentence = f"Waits for {job_name('rival', 'llama')}."
    assert not [
        text for text in (printable(sentence), repr(sentence), hidden(sentence[:-3])) if "rival" in text
    ]
    with pytest.raises(UnicodeEncodeError):
        msgspec.json.encode(sentence)


@pytest.mark.parametrize("name", ["job-secret-1", "job-secret-2"])
async def test_a_checked_job_keeps_its_names_whoever_else_uses_them(aiohttp_client, name):
    async def list_nothing(stores):
        MemoryCluster(stores, installed=[(each.resource.group, each.resource.kind) for each in stores()])

    exporter = exporter_of(OBJECTS)
    client = await aiohttp_client(as_tenant(make_app(exporter, None, Checks(exporter, list_nothing).judge)))
    jobs = [{"kind": "Workload", "metadata": {"name": name}, "local_queue": name}]
    response = await client.post(
        "/api/v1/check?namespace=ml",
        json={"jobs": jobs, "default_namespace": "ml"},
        headers={"X-Namespace": "ml"},
    )
    [job] = (await response.json())["checked"]["jobs"]
    assert (job["name"], job["summary"]) == (name, f"LocalQueue {name} does not exist in namespace ml.")
