"""Addresses, and clients that are slow, silent or malformed."""

import asyncio
import socket
import subprocess
import sys
import tracemalloc
from contextlib import AsyncExitStack, suppress

import pytest
from aiohttp import web
from yarl import URL

from kueue_exporter.base.errors import ExporterError
from kueue_exporter.web import connections
from kueue_exporter.web.address import parse_listen_address
from kueue_exporter.web.server import serving
from tests.support.programs import SECRET
from tests.support.web_config import LARGE_BODY, Site, fetch, served, small_app, status

GET_LARGE = b"GET /large HTTP/1.1\r\nHost: x\r\n\r\n"


@pytest.fixture
async def send():
    """Open a connection, write to it, and return its reader."""
    async with AsyncExitStack() as stack:

        async def opened(url, content, tls=None):
            reader, writer = await asyncio.open_connection(URL(url).host, URL(url).port, ssl=tls)
            stack.callback(lambda: writer.transport.abort())  # noqa: PLW0108 (a dropped writer closes)
            writer.write(content)
            return reader

        yield opened


async def until_closed(reader):
    content = b""
    with suppress(ConnectionError):
        while piece := await asyncio.wait_for(reader.read(2**20), 60):
            content += piece
    return content


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (":8080", (None, 8080)),
        ("127.0.0.1:0", ("127.0.0.1", 0)),
        ("[::1]:65535", ("::1", 65535)),
        ("localhost:80", ("localhost", 80)),
    ],
)
def test_addresses_are_parsed(text, expected):
    assert parse_listen_address(text) == expected


@pytest.mark.parametrize(
    "text", ["", "8080", "a:", ":-1", ":65536", "::1:80", "[a]:80", "[]:80", "http://a:80", ":80\n", "a b:80"]
)
def test_bad_addresses_are_refused(text):
    with pytest.raises(ValueError, match=r"address|port"):
        parse_listen_address(text)


async def test_a_port_in_use_is_one_clear_line():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        with pytest.raises(ExporterError, match=f"^cannot listen on {address}: address already in use$"):
            async with serving(small_app(), address):
                pass


async def test_no_host_means_every_interface():
    async with serving(small_app(), ":0") as url:
        assert await status(url) == 200
        assert await status(URL(url).with_host("127.0.0.2")) == 200


def test_what_only_a_config_file_needs_is_not_imported_without_one():
    heavy = "{'bcrypt', 'yaml', 'cryptography'}"
    script = f"import sys, kueue_exporter.web.server; print(sorted({heavy} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"


@pytest.mark.parametrize("with_tls", [False, True])
async def test_leaving_closes_every_connection_and_frees_the_port(tmp_path, send, with_tls):
    site = Site(tmp_path)
    path, tls = (site.write(tls_server_config=site.tls), site.client()) if with_tls else (None, None)
    tasks_before = asyncio.all_tasks()
    async with served(path) as url:
        readers = [await send(url, b""), await send(url, b"GET / HT", tls), await send(url, GET_LARGE, tls)]
        await readers[-1].readline()
    for reader in readers:
        assert len(await until_closed(reader)) < len(LARGE_BODY)
    assert asyncio.all_tasks() == tasks_before
    async with serving(small_app(), URL(url).authority) as again:
        assert await status(again) == 200


@pytest.mark.parametrize(
    "content",
    [
        f"GET / HTTP/1.1\r\nAuthorization : Basic {SECRET}\r\n\r\n",
        f"GET / HTTP/1.1\r\nAuthorization: Basic {SECRET}\x01\r\n\r\n",
        pytest.param(f"GET / HTTP/1.1\r\nAuthorization: Basic {SECRET * 1000}\r\n\r\n", id="long"),
        "GET / HTTP/9\r\n\r\n",
        "GET http://a:b/ HTTP/1.1\r\nHost: x\r\nConnection: close\r\n\r\n",
        "GET http://a:99999/ HTTP/1.1\r\nHost: x\r\nConnection: close\r\n\r\n",
        "GET http://[/ HTTP/1.1\r\nHost: x\r\nConnection: close\r\n\r\n",
        "GET http://xn--a/ HTTP/1.1\r\nHost: x\r\nConnection: close\r\n\r\n",
        "CONNECT a:b HTTP/1.1\r\nHost: x\r\nConnection: close\r\n\r\n",
        "GET / HTTP/1.1\r\nHost: x\r\nExpect: \xff\r\nConnection: close\r\n\r\n",
        "POST / HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n",
        "\x16\x03\x01\x02\x00\x01\x00\r\n\r\n",
    ],
)
async def test_a_malformed_request_is_not_logged(send, caplog, content):
    async with served() as url:
        await until_closed(await send(url, content.encode("latin-1")))
        assert await status(url) == 200
    assert not caplog.records


async def test_a_failed_or_stalled_handshake_is_closed_and_not_logged(tmp_path, send, caplog, monkeypatch):
    monkeypatch.setattr(connections, "HANDSHAKE_SECONDS", 0.1)
    site = Site(tmp_path)
    async with served(site.write(tls_server_config=site.tls)) as url:
        for content in [GET_LARGE, b"", b"\x16\x03\x01"]:
            assert b"HTTP" not in await until_closed(await send(url, content))
    assert not caplog.records


async def test_a_bug_in_a_handler_is_logged(caplog):
    async with served() as url:
        assert await status(f"{url}/bug") == 500
    assert "a bug of ours" in caplog.text


async def test_silent_clients_give_way_to_a_probe(send, monkeypatch):
    monkeypatch.setattr(connections, "MAX_CONNECTIONS", 10)
    async with served() as url:
        readers = [await send(url, b"GET / HTTP/1.1\r\nX-Slow: ") for _ in range(25)]
        assert await status(f"{url}/healthz") == 200
        for reader in readers[:16]:
            assert await until_closed(reader) == b""
        assert not readers[-1].at_eof()


async def test_clients_that_do_not_read_share_one_copy_of_a_large_answer(send):
    async with served() as url:
        tracemalloc.start()
        try:
            for _ in range(5):
                await (await send(url, GET_LARGE)).readline()
            await status(url)
            _, peak = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
        assert peak < len(LARGE_BODY)
        assert await (await fetch(f"{url}/large")).text("latin-1") == LARGE_BODY.decode("latin-1")


async def test_a_client_that_stops_reading_is_cut_off(send, monkeypatch, caplog):
    monkeypatch.setattr(connections, "SEND_SECONDS", 0)
    async with served() as url:
        assert len(await until_closed(await send(url, GET_LARGE))) < len(LARGE_BODY)
    assert not caplog.records


async def test_unread_answers_past_their_limit_cost_the_oldest_its_connection(send):
    async def fresh(_request):
        return web.Response(body=bytes(connections.MAX_UNSENT_BYTES // 2 + 1))

    app = small_app()
    app.router.add_get("/fresh", fresh)
    async with serving(app, "127.0.0.1:0") as url:
        readers = []
        for _ in range(3):
            readers.append(await send(url, b"GET /fresh HTTP/1.1\r\nHost: x\r\nConnection: close\r\n\r\n"))
            await readers[-1].readline()
        whole = [len(await until_closed(each)) > connections.MAX_UNSENT_BYTES // 2 for each in readers]
    assert whole == [False, True, True]
