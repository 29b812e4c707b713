"""Clients that offer HTTP/2 over a plain connection are answered in HTTP/1.1, and their bodies are kept."""

import http.client
import json
import shutil
import socket
import subprocess

import pytest

from tests.support.requests import user

BODY = json.dumps({"model": "alias", "messages": [user("Hi")]}).encode()
OFFER = (
    b"POST /v1/chat/completions HTTP/1.1\r\nHost: proxy\r\nContent-Type: application/json\r\n"
    b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABkAAQAoAAAAAIAAAAA\r\n"
)
SIZED = OFFER + b"Content-Length: %d\r\n\r\n%s" % (len(BODY), BODY)
CHUNKED = OFFER + b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n" % (len(BODY), BODY)
JAVA = """
import java.net.URI;
import java.net.http.*;

class Post {
    public static void main(String[] args) throws Exception {
        var client = HttpClient.newHttpClient();
        var request = HttpRequest.newBuilder(URI.create(args[0])).header("Content-Type", "application/json")
            .POST(HttpRequest.BodyPublishers.ofString(args[1])).build();
        for (int i = 0; i < 2; i++) {
            System.out.println(client.send(request, HttpResponse.BodyHandlers.ofString()).statusCode());
        }
    }
}
"""


@pytest.fixture
def pair(command, engine_for):
    engine = engine_for()
    return command("--upstream", engine.url), engine


def test_the_body_is_kept_however_it_arrives_and_the_connection_is_reused(pair):
    proxy, engine = pair
    with socket.create_connection(("127.0.0.1", int(proxy.url.rpartition(":")[2])), timeout=20) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for request, step in [(SIZED, len(SIZED)), (CHUNKED, len(CHUNKED)), (SIZED, 1), (CHUNKED, 7)]:
            for start in range(0, len(request), step):
                connection.sendall(request[start : start + step])
            response = http.client.HTTPResponse(connection)
            response.begin()
            assert (response.status, b"Fine." in response.read()) == (200, True)
    assert [body["messages"] for body in engine.requests] == [[user("Hi")]] * 4


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
def test_curl(pair):
    proxy, engine = pair
    long = json.loads(BODY) | {"user": "x" * 2_000_000}  # With this much, curl also waits for 100 Continue.
    flags = ["--http2", "--noproxy", "*", "--fail", "--silent", "-H", "Content-Type: application/json", "-d", "@-"]
    for body in (json.loads(BODY), long):
        command = ["curl", *flags, f"{proxy.url}/v1/chat/completions"]
        subprocess.run(command, input=json.dumps(body).encode(), check=True, capture_output=True, timeout=60)
        assert body.items() <= engine.last.items()


@pytest.mark.skipif(not shutil.which("javac"), reason="no JDK is installed")
def test_javas_http_client(pair, tmp_path):
    proxy, engine = pair
    (tmp_path / "Post.java").write_text(JAVA)
    command = ["java", tmp_path / "Post.java", f"{proxy.url}/v1/chat/completions", BODY]
    printed = subprocess.run(command, check=True, capture_output=True, text=True, timeout=120).stdout
    assert (printed.split(), engine.last["messages"]) == (["200", "200"], [user("Hi")])
