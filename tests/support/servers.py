"""ASGI apps on loopback, each in a thread."""

import re
import socket
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import uvicorn
from prometheus_client.parser import text_string_to_metric_families


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def kilobytes(process, name):
    """A figure of Linux's on its memory, such as the peak, VmHWM."""
    return int(re.search(rf"{name}:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1])


def samples(proxy):
    """The proxy's metrics, by their names and the values of their labels."""
    families = text_string_to_metric_families(proxy.get("/metrics").text)
    found = [
        sample for family in families for sample in family.samples if not sample.name.endswith(("_created", "_bucket"))
    ]
    return {(s.name.removeprefix("vlm_proxy_"), *(s.labels[key] for key in sorted(s.labels))): s.value for s in found}


def wait_for(condition, seconds=20):
    deadline, pause = time.monotonic() + seconds, 0.001
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still waiting after {seconds} s"
        time.sleep(pause)
        pause = min(2 * pause, 0.02)
    return result


@contextmanager
def serving(app, port=0, lifespan="off", **options):
    config = uvicorn.Config(
        app,
        host="127.0.0.1",
        port=port,
        log_config=None,
        access_log=False,
        lifespan=lifespan,
        timeout_graceful_shutdown=1,
        **options,
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, daemon=True)
    thread.start()
    wait_for(lambda: server.started)
    try:
        yield f"http://127.0.0.1:{server.servers[0].sockets[0].getsockname()[1]}"
    finally:
        server.should_exit = True
        if port:  # it is wanted again
            thread.join()


class Client:
    """Talks to an engine or to a proxy."""

    _shared = httpx.Client(timeout=300, trust_env=False, limits=httpx.Limits(keepalive_expiry=1))

    def __init__(self, url, model):
        self.url, self.model = url, model

    def get(self, path, **options):
        return self._shared.get(self.url + path, **options)

    def post(self, path="/v1/chat/completions", **options):
        return self._shared.post(self.url + path, **options)

    def chat(self, *messages, headers=None, **fields):
        return self.post(json={"model": self.model, "messages": list(messages), **fields}, headers=headers)

    def answers(self, path):
        try:
            return self.get(path).status_code == 200
        except httpx.TransportError:
            return False

    @property
    def openai(self):
        import openai  # The official clients take seconds to import, and most processes need neither.

        return openai.OpenAI(base_url=self.url + "/v1", api_key="unused", max_retries=0)

    @property
    def anthropic(self):
        import anthropic

        return anthropic.Anthropic(base_url=self.url, api_key="unused", max_retries=0)

    def create(self, *messages, **fields):
        """Through the official client."""
        return self.openai.chat.completions.create(model=self.model, messages=list(messages), **fields)
