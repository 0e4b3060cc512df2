"""The installed command, run as a user runs it."""

import os
import subprocess
import sys
from pathlib import Path

import requests

from tests.support.programs import Process, free_port
from tests.support.scrape import Scrape

COMMAND = str(Path(sys.executable).with_name("kueue-exporter"))


def clean_environment(**extra):
    """An environment in which the command finds no cluster but the one that a test names."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("KUBE", "KUEUE"))}
    return inherited | {"HOME": "/nonexistent", "NO_PROXY": "127.0.0.1,localhost", "COLUMNS": "200"} | extra


def run(*arguments, stdin=None, **environment):
    return subprocess.run(
        [COMMAND, *map(str, arguments)],
        input=stdin,
        capture_output=True,
        text=True,
        env=clean_environment(**environment),
        timeout=120,
        check=False,
    )


class Daemon(Process):
    """`serve` or `demo` on a free loopback port. The constructor waits until it is ready, if `wait`."""

    def __init__(self, folder, *arguments, wait=True, port=None, ca=None, **environment):
        self.port = port or free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.url = f"{'https' if ca else 'http'}://{self.address}"
        self.ca = ca
        super().__init__(
            [COMMAND, *arguments, f"--web.listen-address={self.address}"],
            Path(folder) / f"exporter-{self.port}.log",
            clean_environment(**environment),
        )
        if wait:
            self.wait_until(lambda: self.get("/readyz").ok)

    def get(self, path, **options):
        return requests.get(self.url + path, timeout=30, verify=self.ca or True, **options)

    def scrape(self, **options):
        response = self.get("/metrics", **options)
        assert response.ok, response.text
        return Scrape(response.text)

    def rows(self, **filters):
        return self.get("/api/v1/workloads", params=filters).json()["workloads"]
