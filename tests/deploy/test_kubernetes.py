"""The Helm chart and the sidecar manifest."""

import re
import sys
import threading
from pathlib import Path

import pytest
import yaml

from tests.deploy.cluster import started
from tests.deploy.containers import from_kubernetes, option, pod_of, probe_paths, the, tiles_sent
from tests.deploy.programs import ROOT, Failed, run
from tests.support import files
from tests.support.engine import chunk, stream
from tests.support.requests import data_url, image_part, sizes_in, user
from tests.support.servers import wait_for

pytestmark = pytest.mark.slow
CHART = ROOT / "deploy" / "helm" / "vlm-proxy"
LEAST = ["--set=image.repository=registry.example/vlm-proxy", "--set=config.upstream=http://vllm:8000"]
EVERYTHING = [f"--values={Path(__file__).with_name('all-options.yaml')}"]
BY_DEFAULT = {"configmap", "deployment", "pod", "poddisruptionbudget", "service"}


@pytest.fixture(scope="module")
def cluster(programs):
    with started(programs) as running:
        yield running


@pytest.fixture
def chart(programs):
    def render(*values):
        printed = programs.run("helm", "template", "eyes", CHART, "--namespace=restricted", *values)
        return list(filter(None, yaml.safe_load_all(printed)))

    return render


@pytest.fixture
def sidecar():
    return list(yaml.safe_load_all((ROOT / "deploy" / "kubernetes" / "sidecar.yaml").read_text()))


@pytest.mark.parametrize("values", [LEAST, EVERYTHING])
def test_the_chart_passes_lint(programs, values):
    assert "0 chart(s) failed" in programs.run("helm", "lint", "--strict", CHART, *values)


@pytest.mark.parametrize(
    ("values", "more"),
    [
        (LEAST, set()),
        ([*LEAST, "--set=secret.existing=mine", "--set=capture.enabled=true"], set()),
        (EVERYTHING, {"horizontalpodautoscaler", "prometheusrule", "secret", "servicemonitor"}),
    ],
)
def test_a_restricted_namespace_admits_the_chart(cluster, chart, values, more):
    assert cluster.dry_run(chart(*values), "restricted") == BY_DEFAULT | more


def test_a_baseline_namespace_admits_the_manifest(cluster, sidecar):
    assert cluster.dry_run(sidecar, "baseline") == {"deployment", "pod", "service"}


def test_only_the_engine_keeps_the_manifest_from_a_restricted_namespace(cluster, sidecar):
    with pytest.raises(Failed, match="violates PodSecurity"):
        cluster.dry_run(sidecar, "restricted")
    del pod_of(sidecar)["initContainers"]
    assert "pod" in cluster.dry_run(sidecar, "restricted")


def test_the_dry_run_refuses_a_misspelt_field(cluster, chart):
    with pytest.raises(Failed, match=r"unknown field .*readOnlyRoot"):
        cluster.dry_run(chart(*LEAST, "--set=securityContext.readOnlyRoot=true"), "restricted")


@pytest.mark.parametrize(
    ("values", "remedy"),
    [
        (LEAST[1:], "Set image.repository"),
        (LEAST[:1], "Set config.upstream"),
        ([*LEAST, "--set=config.shutdown_grace=900"], "set shutdown.grace"),
        ([*LEAST, "--set=config.capture=/captures"], "set capture.enabled"),
        ([*EVERYTHING, "--set=secret.existing=mine"], "not both"),
    ],
)
def test_a_mistake_in_the_values_names_its_remedy(chart, values, remedy):
    with pytest.raises(Failed, match=remedy):
        chart(*values)


def test_a_new_key_replaces_the_pods_and_a_new_config_does_not(chart):
    def template(*values):
        return the("Deployment", chart(*EVERYTHING, *values))["spec"]["template"]

    assert template("--set=config.max_images=3") == template() != template("--set=secret.apiKeys={other}")


def test_the_autoscaler_alone_sets_the_replicas(chart):
    objects = chart(*EVERYTHING)
    deployment = the("Deployment", objects)
    assert the("HorizontalPodAutoscaler", objects)["spec"]["scaleTargetRef"]["name"] == deployment["metadata"]["name"]
    assert "replicas" not in deployment["spec"]


def test_the_service_monitor_finds_the_service(chart):
    objects = chart(*EVERYTHING)
    monitor, service = the("ServiceMonitor", objects), the("Service", objects)
    assert monitor["metadata"]["labels"]["release"] == "prometheus"
    assert monitor["spec"]["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert monitor["spec"]["endpoints"][0]["port"] == service["spec"]["ports"][0]["name"]


def test_pods_outlast_the_drain_and_get_no_service_links(chart, sidecar):
    for objects in (chart(*LEAST), chart(*EVERYTHING), sidecar):
        assert pod_of(objects)["terminationGracePeriodSeconds"] > from_kubernetes(objects).seconds_to_drain()
        assert pod_of(objects)["enableServiceLinks"] is False


def test_the_charts_pod_is_alive_at_once_and_ready_with_its_engine(chart, host):
    objects, engine = chart(*LEAST), host.engine()
    paths, engine.loading = probe_paths(objects), True
    client = host.start(from_kubernetes(objects), {"http://vllm:8000": engine}, until=paths["startup"])
    assert (client.answers(paths["liveness"]), client.answers(paths["readiness"])) == (True, False)
    engine.loading = False
    wait_for(lambda: client.answers(paths["readiness"]), 60)
    assert client.chat(user("Hello")).status_code == 200


def test_the_charts_config_files_and_keys_reach_the_proxy(chart, host):
    engine = host.engine(key="engine-key", context=32768)
    client = host.start(from_kubernetes(chart(*EVERYTHING)), {"http://vllm:8000": engine})
    assert client.chat(user("Hello")).status_code == 401
    assert 1 < tiles_sent(client, engine, headers={"authorization": "Bearer sesame"}) < 2048 / 256
    assert "house style" in engine.last["chat_template"]
    wait_for(lambda: 'status="401"} 1.0' in client.get("/metrics").text)
    wait_for(lambda: list(client.mounts["/var/lib/vlm-proxy"].glob("captures/*.json")))


def test_the_proxy_may_write_to_a_claim_for_captures(chart):
    security = pod_of(chart(*EVERYTHING))["securityContext"]
    assert security["fsGroup"] == security["runAsGroup"]
    assert "fsGroup" not in pod_of(chart(*LEAST))["securityContext"]


def test_the_documented_values_route_by_alias_reload_and_drain(chart, host, tmp_path):
    example = re.search(
        r"A fuller values file:\s+```yaml\n(.*?)```", (ROOT / "docs" / "deployment.md").read_text(), re.DOTALL
    )
    values = yaml.safe_load(example[1]) | {"secret": {}}
    (model,) = values["config"]["models"].values()
    model["engine_model"] = "alias"  # The mock engine lists its model under this name.
    (file := tmp_path / "values.yaml").write_text(yaml.safe_dump(values))
    engine, release = host.engine(), threading.Event()
    client = host.start(from_kubernetes(chart("--values", file)), dict.fromkeys(model["upstreams"], engine))
    assert client.chat(user("Hello"), model="vision").status_code == 200

    config = client.mounts["/etc/vlm-proxy"] / "config.yaml"
    config.write_text(config.read_text().replace("vision", "alias"))
    wait_for(lambda: client.chat(user("Hello")).status_code == 200)

    engine.reply = lambda body: stream(chunk("a"), release, chunk("b", "stop")) if body.get("stream") else {}
    pieces = client.create(user("Hello"), stream=True)
    client.process.terminate()
    wait_for(lambda: client.get("/readyz").status_code == 503)
    assert client.chat(user("Hello")).status_code == 200
    release.set()
    assert [piece.choices[0].delta.content for piece in pieces] == ["a", "b"]
    wait_for(lambda: client.process.poll() is not None)


def test_two_replicas_send_the_engine_the_same_bytes(chart, host):

    engine, container = host.engine(context=2048), from_kubernetes(chart(*LEAST))
    first, second = (host.start(container, {"http://vllm:8000": engine}) for _ in range(2))
    tiles_sent(first, engine)  # so that their pasts differ
    size = (2000, 1500)
    for kind in ("JPEG", "PNG"):
        message = user("<image>\nWhat is this?", image_part(data_url(files.noise(kind, size), f"image/{kind.lower()}")))
        assert [replica.chat(message).status_code for replica in (first, second)] == [200, 200]
        assert sizes_in(engine.last) != [size]
        assert engine.raw[-1] == engine.raw[-2]


def test_the_manifests_proxy_finds_the_engine_and_its_files(sidecar, host):
    pod = pod_of(sidecar)
    (peer,), (proxy,) = pod["initContainers"], pod["containers"]
    cache = next(variable["value"] for variable in peer["env"] if variable["name"] == "HF_HUB_CACHE")
    (volume,) = (mount["name"] for mount in peer["volumeMounts"] if mount["mountPath"] == cache)
    (shared,) = (mount["mountPath"] for mount in proxy["volumeMounts"] if mount["name"] == volume)
    model, url = peer["args"][0], f"http://{option(peer['args'], '--host')}:{option(peer['args'], '--port')}"

    engine = host.engine(context=2048, root=model)
    client = host.start(from_kubernetes(sidecar), {url: engine}, downloaded=(shared, model))
    assert all(map(client.answers, probe_paths(sidecar).values()))
    assert 1 < tiles_sent(client, engine) < 2048 / 256


@pytest.mark.parametrize("probe", ["startupProbe", "livenessProbe"])
def test_the_manifests_engine_is_probed_on_its_loopback(sidecar, host, probe):
    (peer,), engine = pod_of(sidecar)["initContainers"], host.engine()
    assert peer["restartPolicy"] == "Always"
    _, flag, script = peer[probe]["exec"]["command"]
    url = f"http://127.0.0.1:{option(peer['args'], '--port')}"
    assert url in script
    command = (sys.executable, flag, script.replace(url, engine.url))
    run(*command, env={})
    engine.loading = True
    with pytest.raises(Failed, match="503"):
        run(*command, env={})
