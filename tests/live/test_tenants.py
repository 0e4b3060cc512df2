"""--web.auth kubernetes, with real tokens and real RBAC."""

import base64
import json
import re
import time
from concurrent.futures import ThreadPoolExecutor

import bcrypt
import pytest
import requests
from axe_playwright_python.sync_playwright import Axe
from click.testing import CliRunner
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, utils
from playwright.sync_api import expect

from kueue_exporter.cli.main import main
from kueue_exporter.engine.exporter import Exporter
from kueue_exporter.model.settings import Settings
from kueue_exporter.web.app import make_app
from kueue_exporter.web.security.reviews import AUDIENCE, WRONG_TOKENS_OF_AN_ADDRESS
from tests.schedulers.kai import builders as kai
from tests.support.browser import chromium
from tests.support.chart import container_of, of_kind, only, render
from tests.support.cluster import ADMIN_TOKEN
from tests.support.daemon import Daemon, run
from tests.support.kueue import GPU, workload
from tests.support.pods import QUEUE, batch_job
from tests.support.programs import eventually
from tests.support.tenants import names_in, paths_to_try, populate

# The first test starts the servers and fills the cluster.
pytestmark = pytest.mark.timeout(600)
# test_default_install.py has TLS.
VALUES = {"tls": {"behindProxy": True}, "serviceMonitor": {"enabled": True}}
GRANTS = ("ServiceAccount", "ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding", "Secret")


@pytest.fixture(scope="module")
def tenants(cluster):
    cluster.install("kueue-v0.19.2", "kai", small=True)

    def create(item):
        created = cluster.create(item)
        # The server taints a new Node as not ready, and no controller here lifts that.
        return cluster.patch(item, {"spec": {"taints": None}}) if item["kind"] == "Node" else created

    found = populate(create, seed=7)
    for number, tenant in enumerate(found):
        tenant.token = cluster.create_account(f"user-{number}")
        cluster.allow_reading(f"user-{number}", ["workloads"], tenant.namespace)
    return found


@pytest.fixture(scope="module")
def chart(cluster):
    objects = render(VALUES)
    cluster.create_namespace("kueue-system")
    for item in (item for kind in GRANTS for item in of_kind(objects, kind)):
        cluster.create(item)
    return objects


@pytest.fixture(scope="module")
def exporter(cluster, tenants, chart):
    """With the chart's arguments and permissions."""
    kubeconfig = cluster.write_kubeconfig(
        "exporter", {"token": cluster.account_token("kueue-exporter", "monitoring")}
    )
    arguments = *container_of(chart)["args"], "--log.level=debug"
    with Daemon(cluster.folder, *arguments, KUBECONFIG=str(kubeconfig)) as daemon:
        pods = f"/api/v1/workloads/{tenants[0].namespace}/{tenants[0]['unscheduled']}"
        eventually(lambda: tenants[1]["outsider"] in get(daemon, pods, ADMIN_TOKEN).text, 120, 1)
        yield daemon
        assert [
            t for t in (ADMIN_TOKEN, "wrong-", *(each.token for each in tenants)) if t in daemon.log
        ] == []


def get(exporter, path, token):
    return exporter.get(path, headers={"Authorization": f"Bearer {token}"})


def signed_again(cluster, token, **changes):
    def encoded(data):
        return base64.urlsafe_b64encode(data).rstrip(b"=").decode()

    header, claims, _ = token.split(".")
    claims = json.loads(base64.urlsafe_b64decode(claims + "==")) | changes
    body = f"{header}.{encoded(json.dumps(claims).encode())}"
    key = serialization.load_pem_private_key((cluster.folder / "accounts.key").read_bytes(), None)
    numbers = utils.decode_dss_signature(key.sign(body.encode(), ec.ECDSA(hashes.SHA256())))
    return f"{body}.{encoded(b''.join(number.to_bytes(32) for number in numbers))}"


def test_no_name_of_one_tenant_is_in_any_answer_to_another(exporter, tenants):
    app = make_app(Exporter(Settings()))
    for number, tenant in enumerate(tenants):
        others, everything = [each for each in tenants if each is not tenant], ""
        for path in dict.fromkeys(paths_to_try(app, tenant, tenants[(number + 1) % 3])):
            response = get(exporter, path, tenant.token)
            everything += (text := f"{response.text} {response.headers}")
            assert response.status_code in (200, 400, 403, 404), path
            assert [names_in(text, other, path) for other in others] == [[], []], (path, text)
        own = {
            "head",
            "blocked",
            "holder",
            "holder's pod",
            "holder's pod's image",
            "secret",
            "queue",
            "group",
        }
        assert own <= set(names_in(everything, tenant))


def test_a_tenant_gets_the_whole_diagnosis_with_others_as_amounts(exporter, tenants):
    tenant, other = tenants[:2]
    path = f"/api/v1/workloads/{tenant.namespace}/"
    row, whole = (
        get(exporter, path + tenant["blocked"], token).json() for token in (tenant.token, ADMIN_TOKEN)
    )
    assert (row["cause"], row["position"]) == ("behind_blocked_head", 2)
    assert row["summary"] == whole["summary"].replace(
        f"{other.namespace}/{other['head']}", "a job of another team (16 GPUs)"
    )
    (holder,) = get(exporter, path + tenant["preempted"], tenant.token).json()["holders"]
    assert (holder["namespace"], holder["amount"], holder["cluster_queue"]) == ("(another team)", 4, "pool-1")


def test_another_tenants_workload_answers_as_one_that_does_not_exist(exporter, tenants):
    def answer(path):
        response = get(exporter, path, tenants[0].token)
        return response.status_code, re.sub(r"<time.*?</time>", "", response.text)

    for prefix in ("/workloads", "/api/v1/workloads"):
        theirs = answer(f"{prefix}/{tenants[1].namespace}/{tenants[1]['head']}")
        assert theirs == answer(f"{prefix}/{tenants[0].namespace}/absent") == answer(f"{prefix}/no/such")
        assert theirs[0] == 404


def test_the_commands_give_a_tenant_the_whole_answer_through_the_exporter(
    cluster, exporter, tenants, tmp_path
):
    tenant, other = tenants[:2]
    kubeconfig = cluster.write_kubeconfig("tenant", {"token": tenant.token}, namespace=tenant.namespace)
    container = {"name": "main", "resources": {"limits": {GPU: 1}}}
    where = {"labels": {QUEUE: tenant["to strict-1"]}, "metadata": {"namespace": tenant.namespace}}
    (manifest := tmp_path / "job.json").write_text(json.dumps(batch_job(containers=[container], **where)))

    def ask(*arguments):
        options = [f"--server={exporter.url}", f"--kubeconfig={kubeconfig}"]
        result = CliRunner().invoke(main, [*map(str, arguments), *options], catch_exceptions=False)
        assert names_in(result.output, other) == []
        return result.exit_code, result.output

    for arguments, status, words in [
        (["explain", tenant["blocked"], "--send-token"], 0, "behind a job of another team (16 GPUs)"),
        (["explain", tenant["preempted"], "--send-token"], 0, "(another team)"),
        (["explain", "-A", "--send-token"], 0, "blocked by a job of another team"),
        (["wait", tenant["blocked"], "--timeout=0", "--send-token"], 3, "behind_blocked_head"),
        (["check", manifest, "--send-token"], 0, "Would wait behind a job of another team"),
        (["explain", "-n", other.namespace, "--send-token"], 1, "may not list Workloads in that namespace"),
        (["explain"], 1, "give --send-token, --token-file"),
    ]:
        code, output = ask(*arguments)
        assert (code, words in output) == (status, True), output


def test_who_may_list_only_pod_groups_sees_theirs_and_no_namespace_that_has_only_workloads(
    cluster, exporter, tenants
):
    for item in (kai.runs("ours", "team", 1, namespace="kai-team"), workload("held", namespace="kueue-team")):
        cluster.create(item)
    ours, held = "/api/v1/podgroups/kai-team/ours", "/api/v1/workloads/kueue-team/held"
    eventually(lambda: all(get(exporter, path, ADMIN_TOKEN).ok for path in (ours, held)))
    theirs = f"/api/v1/podgroups/{tenants[0].namespace}/{tenants[0]['group']}"
    for account, resource, namespace, expected in [
        ("in-one", "podgroups", "kai-team", [True, False, False, False]),
        ("in-all", "podgroups", None, [True, True, False, False]),
        ("in-none", "configmaps", "kai-team", [False, False, False, False]),
    ]:
        token = cluster.create_account(account)
        cluster.allow_reading(account, [resource], namespace)
        answers = [get(exporter, path, token) for path in (ours, theirs, held, "/metrics")]
        assert [answer.ok for answer in answers] == expected, account
        assert ("kai-team/ours" in get(exporter, "/search?q=ours", token).text) == answers[0].ok


def test_a_missing_wrong_or_expired_token_gets_401(cluster, exporter, tenants):
    token, now = tenants[0].token, int(time.time())
    past = {"iat": now - 7200, "nbf": now - 7200}
    assert get(exporter, "/", signed_again(cluster, token, **past)).status_code == 200
    for wrong in ("", "wrong-1", "wrong-é", token[:-9], signed_again(cluster, token, exp=now - 600, **past)):
        assert {get(exporter, path, wrong).status_code for path in ("/", "/metrics", "/nothing")} == {401}
    assert exporter.get("/api/v1/workloads").headers["WWW-Authenticate"].startswith("Bearer")
    assert [exporter.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 200]


def test_a_token_for_the_exporters_audience_works_there_and_nowhere_else(cluster, exporter):
    def token_for(audience):
        path = "/api/v1/namespaces/default/serviceaccounts/user-0/token"
        return cluster.request("POST", path, {"spec": {"audiences": [audience]}})["status"]["token"]

    assert get(exporter, "/api/v1/workloads", token_for(AUDIENCE)).json()["workloads"]
    assert get(exporter, "/api/v1/workloads", token_for("vault")).status_code == 401
    reused = cluster.session.get(
        f"{cluster.url}/api", headers={"Authorization": f"Bearer {token_for(AUDIENCE)}"}
    )
    assert reused.status_code == 401


def test_metrics_need_cluster_wide_permission_which_the_service_monitor_has(
    cluster, exporter, tenants, chart
):
    (endpoint,) = only(chart, "ServiceMonitor")["spec"]["endpoints"]
    secret = only(chart, "Secret")["metadata"]
    assert endpoint["authorization"] == {"credentials": {"name": secret["name"], "key": "token"}}
    scraper = cluster.account_token(secret["annotations"]["kubernetes.io/service-account.name"], "monitoring")
    tokens = tenants[0].token, ADMIN_TOKEN, scraper
    assert [get(exporter, "/metrics", token).status_code for token in tokens] == [403, 200, 200]
    assert get(exporter, "/api/v1/workloads", scraper).json() == {"workloads": []}


def test_the_chart_grants_reviews_only_when_they_are_needed(chart):
    assert ["tokenreviews" in json.dumps(each) for each in (chart, render({"webAuth": "none"}))] == [
        True,
        False,
    ]


def test_a_browser_signs_in_comes_to_the_page_that_it_asked_for_and_signs_out(exporter, tenants):
    tenant = tenants[0]
    wanted = f"{exporter.url}/workloads/{tenant.namespace}/{tenant['blocked']}"
    with chromium() as browser:
        page = browser.new_page()
        assert page.goto(wanted).status == 401
        assert Axe().run(page).violations_count == 0
        for token in ("wrong-2", f"Bearer {tenant.token} "):
            page.get_by_label("Token").fill(token)
            with page.expect_navigation():
                page.keyboard.press("Enter")
        expect(page).to_have_url(wanted)
        assert "a job of another team (16 GPUs)" in page.locator(".summary").inner_text()
        assert page.evaluate("document.cookie") == ""
        with page.expect_navigation():
            page.get_by_role("button", name="Sign out").click()
        assert page.goto(wanted).status == 401


def test_signing_in_never_comes_from_or_leads_to_another_site(exporter, tenants):
    def sign_in(origin, wanted):
        form = {"token": tenants[0].token, "next": wanted}
        return requests.post(
            f"{exporter.url}/login", form, headers={"Origin": origin}, allow_redirects=False, timeout=30
        )

    assert sign_in("https://elsewhere.example", "").status_code == 403
    for wanted in ("//elsewhere.example", "https://elsewhere.example", "\\\\elsewhere.example\r\nX: y"):
        assert re.fullmatch(r"\./[\w%/.]+", sign_in(exporter.url, wanted).headers["Location"])


def test_a_flood_of_wrong_tokens_is_no_flood_on_the_api_server(cluster, exporter, tenants):
    def reviews():
        lines = cluster.session.get(f"{cluster.url}/metrics").text.splitlines()
        counts = [
            line for line in lines if line.startswith("apiserver_request_total{") and "tokenreviews" in line
        ]
        return sum(float(line.split()[-1]) for line in counts)

    tokens = [tenants[0].token if number % 50 == 0 else f"wrong-{number}" for number in range(400)]
    before, started = reviews(), time.monotonic()
    with ThreadPoolExecutor(8) as pool:
        statuses = list(pool.map(lambda token: get(exporter, "/api/v1/incidents", token).status_code, tokens))
    burst, seconds = WRONG_TOKENS_OF_AN_ADDRESS
    # A wrong token is tried for two audiences.
    assert 0 < reviews() - before <= 2 * burst * (1 + (time.monotonic() - started) / seconds) + 4
    assert (set(statuses[::50]), statuses.count(200), set(statuses)) == ({200}, 8, {200, 401, 429})


def test_a_withdrawn_permission_or_token_stops_working_within_a_minute(cluster, exporter, tenants):
    tokens = [cluster.create_account(name) for name in ("unbound", "deleted")]
    binding, _ = (
        cluster.allow_reading(name, ["workloads"], tenants[0].namespace) for name in ("unbound", "deleted")
    )
    for token in tokens:
        # Another test's flood of wrong tokens makes a new one wait its turn.
        eventually(lambda token=token: get(exporter, "/api/v1/workloads", token).status_code != 429, 60)
        eventually(lambda token=token: get(exporter, "/api/v1/workloads", token).json()["workloads"], 60)
    cluster.delete(binding)
    cluster.request("DELETE", "/api/v1/namespaces/default/serviceaccounts/deleted")
    (unbound, deleted), since = tokens, time.monotonic()
    eventually(
        lambda: not get(exporter, "/api/v1/workloads", unbound).json()["workloads"],
        since + 60 - time.monotonic(),
        1,
    )
    eventually(lambda: get(exporter, "/", deleted).status_code == 401, since + 60 - time.monotonic(), 1)


def test_without_permission_to_review_nobody_gets_in(cluster, tenants, tmp_path):
    token = cluster.create_account("blind")
    cluster.allow_reading("blind", ["*"])
    kubeconfig = cluster.write_kubeconfig("blind", {"token": token})
    with Daemon(tmp_path, "serve", "--web.auth=kubernetes", KUBECONFIG=str(kubeconfig)) as daemon:
        response = get(daemon, "/api/v1/workloads", ADMIN_TOKEN)
    assert (response.status_code, "needs create on tokenreviews" in response.text) == (503, True)


def test_passwords_and_tokens_together_are_refused(cluster, tmp_path):
    config = tmp_path / "web.yaml"
    config.write_text(
        json.dumps({"basic_auth_users": {"a": bcrypt.hashpw(b"b", bcrypt.gensalt(4)).decode()}})
    )
    result = run("--web.auth=kubernetes", f"--web.config.file={config}", KUBECONFIG=str(cluster.kubeconfig))
    assert (result.returncode, "only one Authorization header" in result.stderr) == (1, True)
