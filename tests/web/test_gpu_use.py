"""GPU use on the pages, with the demo's idle holder and the job behind it."""

import re
import time

import requests

from kueue_exporter.demo import gpu_use, pods, queues, workloads
from tests.support.serving import Site


def test_the_pages_show_use_until_it_is_unknown():
    now = int(time.time())
    jobs = workloads.objects(now, 0)
    objects = [*queues.objects(now, 0, jobs), *jobs, *pods.objects(now, jobs)]
    with Site(objects) as site:
        stores = site.exporter.stores
        stores.gpu_use = gpu_use.readings(objects, now, now)
        site.exporter.evaluate()

        def get(path):
            response = requests.get(site.url.rstrip("/") + path, timeout=30)
            assert response.ok
            return response

        def vision():
            listed = get("/api/v1/queues").json()["queues"]
            return next(each for each in listed if each["name"] == "vision")["accelerators"][0]

        rows = get("/api/v1/workloads?namespace=vision").json()["workloads"]
        [depth] = (row for row in rows if row["name"].startswith("job-depth"))
        page = get(f"/workloads/vision/{depth['name']}").text
        assert "Idle GPUs alone would let it start" in page and "20 of 20 idle" in page
        assert (vision()["running"], vision()["idle"]) == (20, 20)
        page = get("/clusterqueues/vision").text
        assert "Accelerators in use" in page and "GPU use is unknown" not in page

        stores.gpu_use = stores.gpu_use.failed("Prometheus does not answer", time.time())
        site.exporter.evaluate()
        assert re.search("GPU use is unknown since .*UTC.*does not answer", get("/clusterqueues/vision").text)
        assert (vision()["running"], vision()["idle"]) == (20, None)
