"""Faults that a real Prometheus does not produce on demand, and the flags."""

import asyncio
import json
import threading
import time
from urllib.parse import parse_qs, urlsplit

import pytest
from click.testing import CliRunner

from kueue_exporter.base.prometheus import Access
from kueue_exporter.cli.explain import explain
from kueue_exporter.gpu_use import reader as reading
from kueue_exporter.gpu_use.reader import Reader
from kueue_exporter.gpu_use.readings import PodUse, Readings
from kueue_exporter.gpu_use.selector import parse_selector
from tests.support.gpu_exporters import answering
from tests.support.kueue import load
from tests.support.pods import admitted_job
from tests.support.programs import SECRET
from tests.support.replay import scrape_of

IDLE = {"metric": {"namespace": "ml", "pod": "notebook", "UUID": "GPU-0"}, "value": [0, "2"]}


def vector(*result, **more):
    return 200, json.dumps({"status": "success", "data": {"result": result}, **more}).encode()


def asked(request):
    return parse_qs(urlsplit(request.path).query)


def one_idle_gpu(request):
    return vector(IDLE) if asked(request)["query"][0].startswith("max") else vector()


FAULTS = {
    "is not available": lambda: (503, b"down"),
    "partial answer": lambda: vector(IDLE, warnings=["a store did not answer"]),
    "did not answer as a query API": lambda: (200, vector(IDLE)[1][:-9]),
    "a series cannot be read": lambda: vector({"metric": 7}),
    "over 64 MiB": lambda: (200, b" " * 65 * 2**20),
}


@pytest.mark.parametrize("why", FAULTS)
def test_use_is_unknown_from_the_first_failure_until_the_next_whole_answer(why):
    failing = False

    def answer(request):
        # Only the last kind of query fails, which is the one that shows work.
        return FAULTS[why]() if failing and "avg" in request.path else one_idle_gpu(request)

    with answering(answer) as address:
        reader = Reader(Access(f"http://{address}"), "", 600)
        assert asyncio.run(reader.read(1000)).of("ml", "notebook", 0) == PodUse(1, 1, 400)
        failing = True
        asyncio.run(reader.read(1060))
        unknown = asyncio.run(reader.read(1120))
        assert why in unknown.unknown
        assert (unknown.unknown_since, unknown.read_at, unknown.of("ml", "notebook", 0)) == (1060, 1000, None)
        failing = False
        known = asyncio.run(reader.read(1180))
        assert (known.unknown, known.unknown_since, known.of("ml", "notebook", 0).idle) == (None, None, 1)


def test_the_token_is_read_anew_and_is_not_quoted(tmp_path):
    token = tmp_path / "token"
    token.write_text(f"old-{SECRET}")

    def answer(request):
        if (sent := request.headers["Authorization"]) == "Bearer new":
            return one_idle_gpu(request)
        return 400, json.dumps({"status": "error", "error": f"{sent} has expired"}).encode()

    with answering(answer) as address:
        reader = Reader(Access(f"http://{address}", token_file=str(token)), "", 600)
        assert "Bearer [redacted] has expired" in asyncio.run(reader.read(1000)).unknown
        token.write_text("new")
        assert asyncio.run(reader.read(1060)).unknown is None


def test_readings_expire_while_prometheus_hangs(monkeypatch):
    monkeypatch.setattr(reading, "_GOOD_FOR_AT_LEAST_SECONDS", 1.5)
    answers = threading.Event()
    answers.set()

    async def follow(address):
        published = asyncio.Queue()
        task = asyncio.create_task(
            Reader(Access(f"http://{address}"), "", 1).keep_current(published.put_nowait)
        )
        assert "not answered yet" in (await published.get()).unknown
        while (fresh := await published.get()).unknown:
            pass
        answers.clear()
        while not (stale := await published.get()).unknown:
            fresh = stale
        answers.set()
        assert fresh.pods
        assert (stale.pods, stale.unknown_since) == ({}, fresh.good_until)
        while (await published.get()).unknown:
            pass
        task.cancel()

    with answering(lambda request: answers.wait(30) and one_idle_gpu(request)) as address:
        asyncio.run(asyncio.wait_for(follow(address), 25))


def test_series_say_whether_and_since_when_use_is_unknown():
    exporter, _ = load([])

    def lines(readings):
        exporter.stores.gpu_use = readings
        every = (
            line.removeprefix("kueue_exporter_gpu_use_") for line in scrape_of(exporter).text.splitlines()
        )
        return {
            line.split()[0]: float(line.split()[1]) for line in every if line.startswith(("known", "unknown"))
        }

    assert lines(None) == {}
    assert lines(Readings(time.time())) == {"known": 1}
    assert lines(Readings(20, good_until=200)) == {"known": 0, "unknown_since_timestamp_seconds": 200}


def test_explain_asks_as_of_at_and_answers_without_prometheus(tmp_path):
    (saved := tmp_path / "saved.json").write_text(json.dumps(admitted_job()))
    times = []

    def answer(request):
        times.extend(asked(request)["time"])
        return 503, b""

    with answering(answer) as address:
        flags = ["-f", saved, "--all", "--at=2026-01-01T00:00:00Z", f"--prometheus=http://{address}"]
        result = CliRunner().invoke(explain, list(map(str, flags)))
    assert (result.exit_code, times) == (0, ["1767225600"])
    assert "train" in result.stdout
    assert result.stderr.count("is not available (HTTP 503)") == 1


def test_a_selector_is_only_ever_matchers():
    assert parse_selector(r'{ cluster = west, env=~"a|\"}b", }') == r'cluster="west",env=~"a|\"}b"'
    for text in ["west", 'a="b"} or up{a="b"', 'a="b" c="d"', '__name__="up"', 'a="b']:
        with pytest.raises(ValueError, match="not a list of label matchers"):
            parse_selector(text)
