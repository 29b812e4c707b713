import json
import re

import pytest

from tests.deploy.containers import Container, option, tiles_sent
from tests.deploy.programs import ROOT
from tests.support.requests import user
from tests.support.servers import wait_for

pytestmark = pytest.mark.slow
FLAGS = {"vllm": ("--port", "--max-model-len"), "lmdeploy": ("--server-port", "--session-len")}


@pytest.fixture
def compose(programs):
    def services(*flags, **variables):
        source = ["--file", ROOT / "docker-compose.yml", "--env-file", "/dev/null"]
        printed = programs.run("docker-compose", *source, *flags, "config", "--format", "json", env=variables)
        return json.loads(printed)["services"]

    return services


def container_of(service):
    paths = [volume["target"] for volume in service["volumes"]]
    env = {name: value for name, value in service["environment"].items() if value is not None}
    return Container(service["ports"][0]["target"], service.get("command"), env, {path: {} for path in paths})


def test_vllm_is_the_default(compose):
    assert compose().keys() == {"proxy", "vllm"}


@pytest.mark.parametrize("kind", FLAGS)
def test_a_profile_runs_one_engine_and_publishes_only_the_proxy_on_loopback(compose, kind):
    services = compose("--profile", kind)
    assert services.keys() == {"proxy", kind}
    published = [(name, p["host_ip"], p["published"]) for name in services for p in services[name].get("ports", ())]
    assert published == [("proxy", "127.0.0.1", "8080")]


@pytest.mark.parametrize("kind", FLAGS)
def test_stopping_waits_for_the_proxy_to_drain(compose, kind):
    proxy = compose("--profile", kind)["proxy"]
    minutes, seconds = map(int, re.fullmatch(r"(\d+)m(\d+)s", proxy["stop_grace_period"]).groups())
    assert 60 * minutes + seconds > container_of(proxy).seconds_to_drain()
    assert kind in proxy["depends_on"]


@pytest.mark.parametrize(("kind", "release"), [("vllm", "0.35.0"), ("lmdeploy", "0.18")])
def test_the_proxy_finds_the_engine_its_files_and_its_context_length(compose, host, kind, release):
    ours = {"VLM_PROXY_API_KEY": "sesame", "VLM_PROXY_CAPTURE": "/tmp/captures"}
    services = compose("--profile", kind, MODEL="acme/eyes", CONTEXT_LENGTH="2048", **ours)
    proxy, peer = services["proxy"], services[kind]
    model, port, context = peer["command"][0], *(option(peer["command"], flag) for flag in FLAGS[kind])
    assert (model, context) == ("acme/eyes", "2048")
    (cache,) = (volume for volume in peer["volumes"] if volume["target"] == peer["environment"]["HF_HUB_CACHE"])
    (shared,) = (volume["target"] for volume in proxy["volumes"] if volume["source"] == cache["source"])

    engine = host.engine(kind=kind, release=release, context=int(context), root=model)
    url = f"http://{peer['networks']['default']['aliases'][0]}:{port}"
    client = host.start(container_of(proxy), {url: engine}, downloaded=(shared, model))

    assert client.chat(user("Hello")).status_code == 401
    assert 1 < tiles_sent(client, engine, headers={"authorization": "Bearer sesame"}) < 2048 / 256
    wait_for(lambda: list(client.mounts["/tmp"].glob("captures/*.json")))


def test_lmdeploys_image_has_the_cuda_suffix_that_its_published_tags_have(compose):
    image = compose("--profile", "lmdeploy")["lmdeploy"]["image"]
    assert re.fullmatch(r"openmmlab/lmdeploy:v[\d.]+-cu[\d.]+", image)
