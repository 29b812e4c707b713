import asyncio
import shutil
import subprocess
from contextlib import aclosing

import pytest

from proxy.upstreams.client import Connections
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


def test_a_question_is_asked_again_if_the_engine_closes_the_connection_on_it():
    answers = iter([b"", b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\n{}"])

    async def serve(reader, writer):
        await reader.readuntil(b"}")
        writer.write(next(answers))
        writer.close()

    async def ask():
        async with await asyncio.start_server(serve, "127.0.0.1", 0) as server, aclosing(Connections()) as connections:
            client = connections.client(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", None)
            return await client.query("/tokenize", {}, {"prompt": "Hello"})

    assert asyncio.run(ask()) == (200, {})
