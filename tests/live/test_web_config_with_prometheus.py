"""A real Prometheus against the real command, with and without credentials."""

import pytest
import requests

from tests.support.certificates import Authority
from tests.support.daemon import Daemon, run
from tests.support.programs import eventually
from tests.support.prometheus import Prometheus, scrape_job
from tests.support.web_config import PASSWORD, Site, hashed


def certificate(files):
    return dict(zip(["cert_file", "key_file"], map(str, files), strict=True))


def password(text):
    return {"basic_auth": {"username": "prometheus", "password": text}}


@pytest.fixture(scope="module")
def targets(tmp_path_factory):
    """Each job's last error, and the number of Workloads that it has scraped."""
    site = Site(tmp_path_factory.mktemp("site"))
    mutual = site.write(tls_server_config=site.mutual_tls).rename(site.folder / "mutual.yaml")
    site.write(tls_server_config=site.tls, basic_auth_users={"prometheus": hashed()})
    stranger = Authority(site.folder, "other").issue("stranger")

    def job(name, daemon, identity=(), **settings):
        tls = {"ca_file": str(site.authority.path)} | (certificate(identity) if identity else {})
        return scrape_job(daemon.address, job_name=name, scheme="https", tls_config=tls, **settings)

    def settled():
        active = prometheus.api("targets")["activeTargets"]
        errors = {target["labels"]["job"]: target["lastError"] for target in active}
        totals = prometheus.query("sum by (job) (kueue_exporter_workloads)")
        scraped = {labels["job"]: value for labels, value in totals}
        # On a busy machine a scrape can time out, which says nothing about credentials.
        assert len(errors) == len(jobs) and not any("deadline" in error for error in errors.values())
        assert all(error or name in scraped for name, error in errors.items())
        return {name: (error, scraped.get(name, 0)) for name, error in errors.items()}

    with (
        Daemon(site.folder, "demo", f"--web.config.file={mutual}", wait=False) as by_certificate,
        Daemon(site.folder, "demo", f"--web.config.file={site.path}", wait=False) as by_password,
    ):
        for daemon in (by_certificate, by_password):
            probe = f"https://{daemon.address}/readyz"
            daemon.wait_until(
                lambda probe=probe: requests.get(probe, verify=site.authority.path, timeout=30).ok
            )
        jobs = [
            job("certificate", by_certificate, site.authority.issue("prometheus")),
            job("no certificate", by_certificate),
            job("foreign certificate", by_certificate, stranger),
            job("password", by_password, **password(PASSWORD)),
            job("no password", by_password),
            job("wrong password", by_password, **password("wrong")),
        ]
        with Prometheus(site.folder, *jobs) as prometheus:
            found = eventually(settled, 90)
        assert PASSWORD not in by_password.log
        assert "Traceback" not in by_password.log + by_certificate.log
    return found


@pytest.mark.parametrize("job", ["certificate", "password"])
def test_prometheus_scrapes_with_credentials(targets, job):
    error, workloads = targets[job]
    assert error == ""
    assert workloads > 0


@pytest.mark.parametrize(
    ("job", "cause"),
    [
        ("no certificate", "403"),
        ("foreign certificate", ""),
        ("no password", "401"),
        ("wrong password", "401"),
    ],
)
def test_prometheus_is_refused_without_them(targets, job, cause):
    error, workloads = targets[job]
    assert error and cause in error
    assert workloads == 0


def test_a_bad_file_ends_the_command_with_one_line(tmp_path):
    path = Site(tmp_path).write(basic_auth={})
    result = run("demo", "--web.listen-address=127.0.0.1:0", KUEUE_EXPORTER_WEB_CONFIG_FILE=str(path))
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    assert "unknown field `basic_auth`" in line
