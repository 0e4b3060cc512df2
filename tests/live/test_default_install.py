"""The chart's defaults on a real API server: Prometheus gets in, and strangers do not."""

import base64
import re
import signal
from contextlib import contextmanager

import pytest
import requests
import yaml

from tests.support import crds
from tests.support.chart import CHART, arguments_with_mounts, files_of, helm, named, only, render
from tests.support.daemon import Daemon, run
from tests.support.kueue import workload
from tests.support.programs import ROOT, Process, eventually, program
from tests.support.prometheus import Prometheus

pytestmark = pytest.mark.timeout(300)
MONITORED = {"serviceMonitor": {"enabled": True}}
TENANTS = ["team-a", "team-b"]


def upgrade(cluster, values):
    where = [f"--kubeconfig={cluster.kubeconfig}", "--namespace=monitoring", "--create-namespace"]
    result = helm("upgrade", "--install", "kueue-exporter", CHART, *where, values=values)
    assert result.returncode == 0, result.stderr
    kinds = "deployments,secrets,configmaps,servicemonitors"
    return yaml.safe_load(cluster.kubectl("-n", "monitoring", "get", kinds, "-o", "yaml").stdout)["items"]


@pytest.fixture(scope="module")
def objects(cluster):
    cluster.install("kueue-v0.19.2", small=True)
    monitor = crds.small_crd("monitoring.coreos.com", "ServiceMonitor", ["v1"])
    monitor["spec"]["scope"] = "Namespaced"
    cluster.install_definitions([monitor])
    for tenant in TENANTS:
        cluster.create(workload("train", namespace=tenant))
    fills_in_tokens = [
        program("kube-controller-manager"),
        f"--kubeconfig={cluster.kubeconfig}",
        f"--service-account-private-key-file={cluster.folder / 'accounts.key'}",
        "--controllers=serviceaccount-token",
        "--leader-elect=false",
        "--secure-port=0",
    ]
    with Process(fills_in_tokens, cluster.folder / "controllers.log") as controllers:
        upgrade(cluster, {})
        secret = "/api/v1/namespaces/monitoring/secrets/kueue-exporter-scraper"
        controllers.wait_until(lambda: cluster.request("GET", secret).get("data"))
    return upgrade(cluster, MONITORED)


@contextmanager
def running(cluster, objects, folder, ca):
    token = cluster.account_token("kueue-exporter", "monitoring")
    kubeconfig = cluster.write_kubeconfig("exporter", {"token": token})
    with Daemon(folder, *arguments_with_mounts(objects, folder), ca=ca, KUBECONFIG=str(kubeconfig)) as daemon:
        yield daemon


def documented(cluster, page, words):
    """The output of the page's kubectl command that holds these words."""
    (line,) = re.findall(rf"^kubectl ([^>\n]*{words}[^>\n]*)", (ROOT / "docs" / page).read_text(), re.M)
    result = cluster.kubectl(*line.replace("'", "").split())
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def exporter(cluster, objects, tmp_path_factory):
    ca = cluster.folder / "exporter-ca.crt"
    ca.write_text(documented(cluster, "security.md", "get configmap"))
    with running(cluster, objects, tmp_path_factory.mktemp("pod"), ca) as daemon:
        yield daemon


def mounted(objects, folder, kind, name, key):
    path = folder / f"{name}-{key}"
    path.write_bytes(files_of(named(objects, kind, name))[key])
    return str(path)


def job_of_the_service_monitor(objects, folder):
    """As Prometheus Operator would write it."""
    (endpoint,) = only(objects, "ServiceMonitor")["spec"]["endpoints"]
    assert set(endpoint["tlsConfig"]) == {"serverName", "ca"}
    ((kind, ca),) = endpoint["tlsConfig"]["ca"].items()
    token = endpoint["authorization"]["credentials"]
    return {
        "scheme": endpoint["scheme"],
        "tls_config": {
            "server_name": endpoint["tlsConfig"]["serverName"],
            "ca_file": mounted(objects, folder, kind[0].upper() + kind[1:], **ca),
        },
        "authorization": {"credentials_file": mounted(objects, folder, "Secret", **token)},
    }


def job_of_the_manual(objects, folder):
    text = re.search(r"```yaml\n(rule_files.*?)```", (ROOT / "docs/install.md").read_text(), re.DOTALL)[1]
    for kind, name, key in [
        ("ConfigMap", "kueue-exporter-ca", "ca.crt"),
        ("Secret", "kueue-exporter-scraper", "token"),
    ]:
        text = text.replace(f"/etc/{name}/{key}", mounted(objects, folder, kind, name, key))
    (job,) = yaml.safe_load(text)["scrape_configs"]
    # No Pod runs here.
    del job["kubernetes_sd_configs"], job["scrape_interval"]
    return job


@pytest.fixture(scope="module")
def prometheus(objects, exporter, tmp_path_factory):
    folder = tmp_path_factory.mktemp("prometheus")
    monitor = job_of_the_service_monitor(objects, folder)
    jobs = {
        "monitor": monitor,
        "manual": job_of_the_manual(objects, folder),
        "stranger": monitor | {"authorization": None},
    }
    target = {"static_configs": [{"targets": [exporter.address]}]}
    with Prometheus(folder, *(job | target | {"job_name": name} for name, job in jobs.items())) as started:
        yield started


def by_job(prometheus, expression):
    return {labels["job"]: value for labels, value in prometheus.query(expression)}


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def test_prometheus_scrapes_as_the_service_monitor_or_the_manual_says(prometheus):
    workloads = "sum by (job) (kueue_exporter_workloads)"
    eventually(lambda: by_job(prometheus, workloads) == {"monitor": 2, "manual": 2}, 60)
    eventually(lambda: by_job(prometheus, "up") == {"monitor": 1, "manual": 1, "stranger": 0})


def test_a_caller_without_a_token_reads_nothing_of_the_cluster(exporter):
    for path in ["/", "/metrics", "/queues", "/api/v1/workloads", "/workloads/team-a/train", "/search?q=t"]:
        response = exporter.get(path)
        assert (response.status_code, "team-a" in response.text) == (401, False), path
    assert [exporter.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 200]
    with pytest.raises(requests.ConnectionError):
        requests.get(f"http://{exporter.address}/healthz", timeout=30)


def test_a_tenant_sees_their_own_namespace_once_they_have_the_ca(cluster, exporter, tmp_path):
    (token := tmp_path / "token").write_text(cluster.create_account("tenant"))
    cluster.allow_reading("tenant", ["workloads"], "team-a")
    ask = "explain", "-A", "-o", "json", f"--server={exporter.url}", f"--token-file={token}"
    assert "its certificate is not trusted" in run(*ask).stderr
    answer = run(*ask, f"--server-ca={exporter.ca}").stdout
    assert ("team-a" in answer, "team-b" in answer) == (True, False)


def test_an_admin_signs_in_with_the_manuals_one_command(cluster, exporter):
    form = {"token": documented(cluster, "install.md", "create token"), "next": "/search?q=train"}
    # The name that a port-forward has.
    page = requests.post(f"https://localhost:{exporter.port}/login", form, verify=exporter.ca, timeout=30)
    assert (page.status_code, [tenant for tenant in TENANTS if tenant in page.text]) == (200, TENANTS)


def test_an_upgrade_keeps_the_certificate_and_the_token(cluster, objects):
    after = upgrade(cluster, MONITORED | {"replicas": 2})
    for kind, name in [("Secret", "certificate"), ("ConfigMap", "ca"), ("Secret", "scraper")]:
        old, new = (files_of(named(each, kind, f"kueue-exporter-{name}")) for each in (objects, after))
        assert old and old == new, name


@pytest.mark.parametrize("own_secret", [False, True])
def test_helm_template_gives_a_certificate_that_its_service_monitor_trusts(
    cluster, objects, tmp_path, own_secret
):
    scraper = named(objects, "Secret", "kueue-exporter-scraper")
    rendered = render(MONITORED | {"tls": {"secret": "mine" if own_secret else ""}})
    named(rendered, "Secret", "kueue-exporter-scraper").update(scraper)
    if own_secret:
        paths = *cluster.authority.issue("mine"), cluster.authority.path
        data = (base64.b64encode(path.read_bytes()) for path in paths)
        files = dict(zip(["tls.crt", "tls.key", "ca.crt"], data, strict=True))
        rendered.append({"kind": "Secret", "metadata": {"name": "mine"}, "data": files})
    ca = job_of_the_service_monitor(rendered, tmp_path)["tls_config"]["ca_file"]
    with running(cluster, rendered, tmp_path, ca) as daemon:
        assert daemon.scrape(headers=bearer(files_of(scraper)["token"].decode())).total("workloads") == 2


def test_scrapes_go_on_while_the_api_server_is_silent_and_then_gone(cluster, objects, exporter, prometheus):
    """Last, since the API server does not come back."""
    scraper = bearer(files_of(named(objects, "Secret", "kueue-exporter-scraper"))["token"].decode())
    newcomer = bearer(cluster.account_token("kueue-exporter-scraper", "monitoring"))
    # It may scrape, and may see no namespace.
    assert [exporter.get(path, headers=scraper).status_code for path in ("/metrics", "/")] == [200, 403]
    cluster.apiserver.process.send_signal(signal.SIGSTOP)
    # Once the remembered answers have run out, pages are refused, even with the same token.
    eventually(lambda: exporter.get("/", headers=scraper).status_code == 503, 90, 1)
    assert exporter.get("/metrics", headers=scraper).ok
    cluster.apiserver.kill()
    down = "min by (job) (kueue_exporter_source_up)"
    eventually(lambda: by_job(prometheus, down) == {"monitor": 0, "manual": 0}, 90)
    statuses = [exporter.get("/metrics", headers=each).status_code for each in (scraper, newcomer, {})]
    assert statuses == [200, 503, 401]
