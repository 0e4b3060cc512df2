import pytest

from kueue_exporter.cli.serve import serve
from tests.support.chart import container_of, pod_of, refusal, render

URL = "https://metrics.example.com"


def test_the_values_become_flags_and_the_secret_is_mounted():
    given = {"url": URL, "selector": 'cluster="west"', "headers": ["X-Scope-OrgID: a"], "secret": "login"}
    objects = render({"prometheus": given | {"keys": {"token": "t", "ca": "ca.crt"}}, "gpusIdleAfter": "1h"})
    container = container_of(objects)
    flags = serve.make_context("serve", container["args"][1:]).params
    (folder,) = (each["mountPath"] for each in container["volumeMounts"] if each["name"] == "prometheus")
    expected = {
        "prometheus": URL,
        "prometheus_selector": 'cluster="west"',
        "prometheus_headers": ("X-Scope-OrgID: a",),
        "prometheus_token_file": f"{folder}/t",
        "prometheus_ca_file": f"{folder}/ca.crt",
        "prometheus_password_file": None,
        "gpus_idle_after": 3600,
    }
    assert {name: flags[name] for name in expected} == expected
    assert {"name": "prometheus", "secret": {"secretName": "login"}} in pod_of(objects)["spec"]["volumes"]


@pytest.mark.parametrize(
    ("given", "why"),
    [
        ({"url": URL, "secret": "login"}, "need each other"),
        ({"url": "http://metrics.example.com", "serviceAccountToken": True}, "must be https"),
        ({"url": URL, "serviceAccountToken": True, "username": "me"}, "only one of"),
    ],
)
def test_values_with_which_it_could_not_sign_in_are_refused(given, why):
    assert why in refusal({"prometheus": given})
