"""Following every link as each tenant, over recordings of real clusters."""

import html
import json
import re
import time
from urllib.parse import urldefrag, urljoin

import pytest

from kueue_exporter.base.times import parse_time
from kueue_exporter.engine.exporter import Exporter
from kueue_exporter.model.settings import Settings
from kueue_exporter.web.app import make_app
from tests.support import pods
from tests.support.kueue import cluster_queue, local_queue, workload
from tests.support.replay import events, feed, load_json, snapshot
from tests.support.tenants import as_tenant

LISTS = [f"/api/v1/{name}" for name in ("workloads", "podgroups", "incidents", "unqueued", "explain")]
# Their rows are about other jobs, which a tenant gets as amounts.
OF_OTHER_JOBS = ("holders", "head", "preempted_by")


def ground():
    now = parse_time(load_json("recordings/ground-v0.19.2/truth.json")["taken_at"])
    # Its image that cannot be pulled is then named for another tenant's namespace.
    text = json.dumps(snapshot("ground-v0.19.2"))
    [image] = set(re.findall(r'Back-off pulling image \\"([^\\]+)', text))
    return json.loads(text.replace(image, "nvidia/cuda:2.4.1")), now + 3600


def kai(moment):
    truth, objects = load_json("recordings/kai/truth.json"), {}
    end = truth["moments"][moment]["t"]
    for event in events("kai/events.jsonl.gz"):
        if event["t"] <= end:
            objects[event["object"]["metadata"]["uid"]] = event
    items = [event["object"] for event in objects.values() if event["type"] != "DELETED"]
    # The recording has one namespace. A second one gets a job in each Queue that the first uses.
    queues = {item["spec"]["queue"] for item in items if item["kind"] == "PodGroup"}
    queues &= {item["metadata"]["name"] for item in items if item["kind"] == "Queue"}
    version, where = "scheduling.run.ai/v2alpha2", {"namespace": "nvidia"}
    items += [
        pods.core_object("PodGroup", f"guest-{number}", version, metadata=where, spec={"queue": queue})
        for number, queue in enumerate(sorted(queues))
    ]
    return items, truth["started_at"] + end


def with_misleading_names(objects):
    names = ("priority", "quota", "cuda", "describe", "workloads", "waiting")
    jobs = [workload(name, namespace="nvidia", queue="gpu") for name in names]
    return [*objects, cluster_queue("gpu"), local_queue("gpu", "nvidia", "gpu"), *jobs]


def names_of_others(objects, namespace):
    """A plain word counts only beside its namespace, and a name that the tenant also has does not count."""
    theirs = (item["metadata"] for item in objects if item["metadata"].get("namespace") in (None, namespace))
    own = json.dumps([(each["name"], each.get("ownerReferences")) for each in theirs])
    found = set()
    for item in objects:
        where, name = item["metadata"].get("namespace"), item["metadata"]["name"]
        if where not in (None, namespace, "kai-scheduler") and item["kind"] != "Event":
            found |= {f"{where}/{name}", f"-n {where} ", f'"namespace":"{where}"', f"namespace={where}"}
            found |= {word for word in (name, item["metadata"].get("uid", "")) if re.search(r"-.*\d", word)}
    return {name for name in found if name not in own and name != "nvidia/cuda"}


async def crawl(client, namespace):
    """Each page that links lead to, by its address. Every link must work."""
    filtered = f"/?namespace={namespace}&attention=waiting"
    pages, wanted = {}, ["/", "/queues", "/search?q=-", filtered, *LISTS]
    while wanted:
        if (address := wanted.pop()) in pages or address.startswith(("/static", "/runbooks", "/sign-")):
            continue
        response = await client.get(address, headers={"X-Namespace": namespace})
        pages[address] = text = await response.text()
        assert response.status == 200, (namespace, address)
        # A filter only adds itself to each link, so one filtered page stands for all.
        if "?" not in address or address.startswith("/search") or address == filtered:
            links = (html.unescape(link) for link in re.findall(r'href="([^"]*)"', text))
            wanted += [urldefrag(urljoin(address, link)).url for link in links if "://" not in link]
    return pages


@pytest.mark.parametrize(
    "recording",
    [ground, lambda: kai("faults"), lambda: kai("scheduler-down")],
    ids=["ground", "kai", "kai-down"],
)
async def test_a_tenant_sees_nothing_of_others_and_their_own_as_an_administrator_does(
    aiohttp_client, monkeypatch, recording
):
    objects, now = recording()
    objects = with_misleading_names(objects)
    monkeypatch.setattr(time, "time", lambda: now)
    exporter = Exporter(Settings())
    feed(exporter, objects, pods.KINDS)
    result = exporter.evaluate()

    async def unchanged():
        return result

    monkeypatch.setattr(exporter, "latest", unchanged)
    client = await aiohttp_client(as_tenant(make_app(exporter)))
    jobs = [job for scheduler in result.schedulers for job in scheduler.jobs.records()]
    compared = 0
    for namespace in sorted({job.namespace for job in jobs}):
        pages, secrets = await crawl(client, namespace), names_of_others(objects, namespace)
        for job in (job for job in jobs if job.namespace == namespace):
            path = f"/api/v1/{job.kind.lower()}s/{namespace}/{job.name}"
            about = f"?namespace={namespace}&name={job.name}"
            for question in (path, f"/api/v1/explain{about}", f"/api/v1/wait{about}"):
                response = await client.get(question, headers={"X-Namespace": namespace})
                pages[question] = await response.text()
                assert response.status == 200, question
            own, whole = json.loads(pages[path]), await (await client.get(path)).json()
            for field in whole.keys() - OF_OTHER_JOBS:
                if not any(name in json.dumps(whole[field]) for name in secrets):
                    assert own[field] == whole[field], (path, field)
                    compared += field == "summary"
        for address, text in pages.items():
            assert [name for name in secrets if name in text] == [], (namespace, address)
            assert "\\ud80" not in text, address
    assert compared > len(jobs) * 0.8
