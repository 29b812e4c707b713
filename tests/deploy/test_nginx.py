"""The example configuration, on real nginx."""

import asyncio
import json
import random
import re
import threading

import httpx
import pytest
from PIL import Image
from starlette.responses import StreamingResponse

from tests.deploy.programs import ROOT
from tests.support.engine import chunk
from tests.support.requests import data_url, encoded, image_part, urls_in, user
from tests.support.servers import Client, free_port, wait_for

pytestmark = pytest.mark.slow


@pytest.fixture
def behind_nginx(programs, start, stack, tmp_path):
    """The second replica is down, as during an upgrade."""
    proxy, engine = start()
    client = Client(f"http://127.0.0.1:{free_port()}", "alias")
    addresses = iter([proxy.url.removeprefix("http://"), f"127.0.0.1:{free_port()}"])
    example = (ROOT / "deploy" / "nginx" / "vlm-proxy.conf").read_text()
    example = re.sub(r"server [\w.:]+;", lambda _: f"server {next(addresses)};", example)
    example = re.sub(r"listen .*?;", f"listen {client.url.removeprefix('http://')};", example)
    # With no master, nginx keeps our user. It still looks one up, and not every system has its default.
    (config := tmp_path / "nginx.conf").write_text(
        f"daemon off; master_process off; user root; pid {tmp_path}/pid; events {{}}\n"
        f"http {{ access_log off; client_body_temp_path {tmp_path}/bodies;\n{example}}}"
    )
    stack.enter_context(
        programs.running("nginx", "-e", "stderr", "-c", config, until=lambda: client.answers("/readyz"))
    )
    return client, engine


def test_each_event_arrives_before_the_engine_writes_the_next(behind_nginx):
    client, engine = behind_nginx
    words, received = ["One", " two", " three"], threading.Semaphore(0)

    async def in_lockstep():
        for word in words:
            yield f"data: {json.dumps(chunk(word))}\n\n"
            if not await asyncio.to_thread(received.acquire, timeout=20):
                return
        yield f"data: {json.dumps(chunk(finish='stop'))}\n\ndata: [DONE]\n\n"

    engine.reply = lambda _: StreamingResponse(in_lockstep(), media_type="text/event-stream")
    heard = []
    for event in client.create(user("Count."), stream=True):
        if word := event.choices[0].delta.content:
            heard.append(word)
            received.release()
    assert heard == words


def test_a_client_that_leaves_stops_the_engine(behind_nginx):
    client, engine = behind_nginx
    engine.reply = lambda _: None
    with httpx.Client(trust_env=False, timeout=httpx.Timeout(10, read=2)) as hasty, pytest.raises(httpx.ReadTimeout):
        hasty.post(f"{client.url}/v1/chat/completions", json={"model": "alias", "messages": [user("Hello")]})
    wait_for(lambda: engine.requests and not engine.open_requests)


def test_a_large_image_passes_whichever_replica_is_tried_first(behind_nginx):
    client, engine = behind_nginx
    url = data_url(encoded(Image.frombytes("RGB", (1000, 1000), random.Random(0).randbytes(3_000_000))))
    for _ in range(2):
        assert client.chat(user("What is this?", image_part(url))).status_code == 200
        assert urls_in(engine.last) == [url]


def test_metrics_are_not_published(behind_nginx):
    response = behind_nginx[0].get("/metrics")
    assert (response.status_code, response.headers["content-type"]) == (404, "text/html")  # nginx's own answer
