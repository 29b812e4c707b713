import json
import logging
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from proxy.core.errors import ConfigError
from proxy.settings import guards
from proxy.settings.schema import Settings
from tests.support.engine import chunk, stream
from tests.support.requests import error_of, image, sizes_in, user
from tests.support.servers import wait_for


def first_waits_for(release, engine):
    return lambda _: stream(chunk("Before"), release, chunk(" after", "stop")) if len(engine.requests) == 1 else {}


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
    engine.reply = first_waits_for(release, engine)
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
    engine.reply = first_waits_for(release, engine)
    proxy = command("--upstream", engine.url, "--shutdown-delay", 2, "--workers", 2)
    open_stream = proxy.create(user("Hi"), stream=True)
    proxy.process.terminate()
    wait_for(lambda: proxy.get("/readyz").status_code == 503)
    assert proxy.chat(user("Hi")).status_code == 200
    wait_for(lambda: is_refused(proxy))
    release.set()
    assert "".join(piece.choices[0].delta.content for piece in open_stream) == "Before after"
    wait_for(lambda: proxy.process.poll() is not None)


@pytest.mark.parametrize("guard", ["api_key: secret", "upstream_api_key: secret", "no_ui: true"])
def test_a_reload_turns_no_guard_off(command, engine_for, tmp_path, guard):
    config, log = tmp_path / "proxy.yaml", tmp_path / "log"
    config.write_text(guard)
    engine = engine_for(key="secret" if "upstream" in guard else None)
    with log.open("w") as output:
        proxy = command("--upstream", engine.url, "--config", config, stderr=output)

    def statuses():
        return proxy.chat(user("Hi")).status_code, proxy.get("/proxy/ui").status_code

    before = statuses()
    config.write_text("")
    wait_for(lambda: f"It has no {guard.partition(':')[0]} any more" in log.read_text())
    assert statuses() == before


def test_a_new_worker_cannot_lose_a_key_that_a_reload_added(tmp_path, monkeypatch, proxy_to, engine_for):
    monkeypatch.setenv(guards.SHARED_FILE, str(tmp_path / "guards.json"))
    config, upstream = tmp_path / "proxy.yaml", engine_for().url
    config.write_text(f"upstream: {upstream}\n")
    proxy = proxy_to(config=config)
    config.write_text(f"upstream: {upstream}\napi_key: new")
    wait_for(lambda: proxy.chat(user("Hi")).status_code == 401)
    with pytest.raises(ConfigError, match="no api_key any more"):
        guards.require_shared(Settings(upstream=upstream))


def test_a_key_can_be_replaced_by_a_reload(proxy_to, engine_for, tmp_path):
    config, upstream = tmp_path / "proxy.yaml", f"upstream: {engine_for().url}\n"
    config.write_text(upstream + "api_key: old")
    proxy = proxy_to(config=config)
    config.write_text(upstream + "api_key: new")
    wait_for(lambda: proxy.chat(user("Hi"), headers={"x-api-key": "new"}).status_code == 200)
    assert proxy.chat(user("Hi"), headers={"x-api-key": "old"}).status_code == 401


def test_requests_that_outlast_the_grace_get_the_usual_error(command, engine_for):
    engine = engine_for()
    engine.reply = lambda body: stream(chunk("So far"), hang=True)
    proxy = command("--upstream", engine.url, "--shutdown-grace", 1)
    with ThreadPoolExecutor() as clients:
        plain, streamed = (clients.submit(proxy.chat, user("Hi"), stream=each) for each in (False, True))
        wait_for(lambda: engine.open_requests == 2)
        proxy.process.terminate()
    assert error_of(plain.result())[:2] == (503, "overloaded")
    assert json.loads(streamed.result().text.rpartition("data: ")[2])["error"]["code"] == "overloaded"
