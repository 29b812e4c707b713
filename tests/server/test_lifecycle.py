import logging
import socket
import threading

from tests.support.engine import chunk, stream
from tests.support.requests import image, sizes_in, user
from tests.support.servers import wait_for


def test_a_configmap_swap_is_applied_without_dropping_a_request_and_a_bad_file_is_not(
    proxy_to, engine_for, tmp_path, caplog
):
    caplog.set_level(logging.INFO, "proxy")
    engine, versions = engine_for(), iter(range(9))

    def publish(text):
        """As the kubelet does it."""
        (folder := tmp_path / f"..{next(versions)}").mkdir()
        (folder / "proxy.yaml").write_text(f"upstream: {engine.url}\n{text}")
        (tmp_path / "..new").symlink_to(folder)
        (tmp_path / "..new").replace(tmp_path / "..data")

    def size_sent():
        assert proxy.answers("/readyz")
        assert proxy.chat(user(image(1000, 1000))).status_code == 200
        return sizes_in(engine.last)[0]

    publish("max_image_tokens: 102")
    (tmp_path / "proxy.yaml").symlink_to("..data/proxy.yaml")
    proxy, release = proxy_to(config=tmp_path / "proxy.yaml"), threading.Event()
    engine.reply = lambda body: stream(chunk("Before"), release, chunk(" after", "stop")) if body.get("stream") else {}
    open_stream = proxy.create(user("Hi"), stream=True)
    assert size_sent() == (280, 280)

    publish("max_image_tokens: 402\nport: 1")
    wait_for(lambda: size_sent() == (560, 560))
    assert "A change of port takes a restart" in caplog.text
    publish("max_image_token: 102")
    wait_for(lambda: "did you mean 'max_image_tokens'" in caplog.text)
    assert size_sent() == (560, 560)
    release.set()
    assert "".join(piece.choices[0].delta.content for piece in open_stream) == "Before after"
    assert caplog.text.count("is not reloaded") == 1


def is_refused(proxy):
    try:
        socket.create_connection(("127.0.0.1", int(proxy.url.rpartition(":")[2])), 10).close()
    except ConnectionRefusedError:
        return True
    return False


def test_sigterm_turns_unready_then_refuses_connections_and_lets_a_stream_finish(command, engine_for):
    engine, release = engine_for(), threading.Event()
    engine.reply = lambda body: stream(chunk("Before"), release, chunk(" after", "stop")) if body.get("stream") else {}
    proxy = command("--upstream", engine.url, "--shutdown-delay", 2, "--workers", 2)
    open_stream = proxy.create(user("Hi"), stream=True)
    proxy.process.terminate()
    wait_for(lambda: proxy.get("/readyz").status_code == 503)
    assert proxy.chat(user("Hi")).status_code == 200
    wait_for(lambda: is_refused(proxy))
    release.set()
    assert "".join(piece.choices[0].delta.content for piece in open_stream) == "Before after"
    wait_for(lambda: proxy.process.poll() is not None)
