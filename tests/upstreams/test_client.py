import asyncio
import shutil
import subprocess
from contextlib import aclosing, closing, suppress
from itertools import count
from types import SimpleNamespace

import pytest

from proxy.settings.schema import Settings
from proxy.upstreams.client import ConnectionBroke, Connections, Unreachable, Upload
from proxy.upstreams.upstream import Upstream
from tests.support.engine import Engine
from tests.support.requests import error_of, user
from tests.support.servers import serving


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_an_engine_behind_tls_needs_a_trusted_certificate(stack, folders, proxy_to, tmp_path, monkeypatch):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=engine -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(["openssl", *request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    plain = stack.enter_context(serving(Engine(folders / "qwen"), ssl_keyfile=key, ssl_certfile=certificate))
    url = plain.replace("http:", "https:")

    assert error_of(proxy_to(url, ready=False).chat(user("Hi")))[:2] == (503, "engine_unavailable")
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    assert proxy_to(url).chat(user("Hi")).status_code == 200


OK, CRASH = (b"HTTP/1.1 %s\r\ncontent-length: 2\r\n\r\n{}" % status for status in (b"200 OK", b"500 Error"))


def exchange(*answers, pause=0):
    """Returns what each request got, and the connection on which each arrived. None closes one unanswered."""
    waiting, connections, arrivals, outcomes = iter(answers), count(), [], []

    async def serve(reader, writer):
        number = next(connections)
        with closing(writer), suppress(asyncio.IncompleteReadError):
            while await reader.readuntil(b"}"):
                arrivals.append(number)
                if (answer := next(waiting)) is None:
                    await asyncio.sleep(pause)
                    break
                writer.write(answer)

    async def ask():
        async with await asyncio.start_server(serve, "127.0.0.1", 0) as server, aclosing(Connections()) as pool:
            client = pool.client(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", None)
            for _ in answers:
                try:
                    response = await client.open("POST", "/v1/completions", {}, Upload([b"{}"]), 20)
                    await response.read()
                    outcomes.append(response.status)
                except ConnectionBroke as error:
                    outcomes.append("closed as idle" if error.was_idle else "broke")

    asyncio.run(ask())
    return outcomes, arrivals


def test_a_connection_is_not_reused_after_a_server_error():
    assert exchange(OK, CRASH, OK) == ([200, 500, 200], [0, 0, 1])


def test_a_connection_was_idle_only_if_it_is_reused_and_closes_at_once(monkeypatch):
    assert exchange(None) == (["broke"], [0])
    monkeypatch.setattr("proxy.upstreams.client._CROSSING_SECONDS", 60)
    assert exchange(OK, None) == ([200, "closed as idle"], [0, 0])
    monkeypatch.setattr("proxy.upstreams.client._CROSSING_SECONDS", 0.01)
    assert exchange(OK, None, pause=0.05) == ([200, "broke"], [0, 0])


def test_requests_that_wait_for_an_unreachable_engine_share_one_attempt():
    attempts = []

    async def query(path, *_):
        attempts.append(path)
        await asyncio.sleep(0.01)
        raise Unreachable("no connection", is_down=True)

    async def ask():
        upstream = Upstream(
            "http://engine", Settings(), lambda root, _: SimpleNamespace(root=root, query=query, is_frozen=False)
        )
        return await asyncio.gather(*(upstream.model_state(None, {}) for _ in range(20)), return_exceptions=True)

    assert ({type(outcome) for outcome in asyncio.run(ask())}, attempts) == ({Unreachable}, ["/v1/models"])
