"""A real Prometheus on loopback."""

from pathlib import Path

import requests
import yaml

from tests.support.programs import Process, free_port, program


def scrape_job(*addresses, **settings):
    return {"job_name": "kueue-exporter", "static_configs": [{"targets": list(addresses)}], **settings}


class Prometheus(Process):
    def __init__(self, folder, *jobs, flags=(), **config):
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        path = Path(folder) / f"prometheus-{port}.yaml"
        every_second = {"scrape_interval": "1s", "evaluation_interval": "1s"}
        path.write_text(yaml.safe_dump({"global": every_second, "scrape_configs": list(jobs), **config}))
        super().__init__(
            [
                program("prometheus"),
                f"--config.file={path}",
                f"--storage.tsdb.path={path.with_suffix('.data')}",
                f"--web.listen-address=127.0.0.1:{port}",
                *flags,
            ],
            path.with_suffix(".log"),
        )
        self.wait_until(lambda: requests.get(f"{self.url}/-/ready", timeout=10).ok)

    def api(self, path, **parameters):
        answer = requests.get(f"{self.url}/api/v1/{path}", params=parameters, timeout=30).json()
        assert answer["status"] == "success", answer
        return answer["data"]

    def query(self, expression, **parameters):
        """An instant query, as (labels, value) pairs."""
        result = self.api("query", query=expression, **parameters)["result"]
        return [(series["metric"], float(series["value"][1])) for series in result]
