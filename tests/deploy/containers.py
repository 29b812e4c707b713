"""Runs the proxy as a deployment file describes it. Only addresses and mount paths are changed."""

import base64
import os
import re
import shutil
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from tests.deploy import dockerfile
from tests.deploy.programs import running
from tests.support.engine import Engine
from tests.support.requests import image, sizes_in, user
from tests.support.servers import Client, free_port, serving


@dataclass
class Container:
    port: int  # where the deployment expects it to listen
    args: list[str] | None = None
    env: dict[str, str] = field(default_factory=dict)
    mounts: dict[str, dict[str, str]] = field(default_factory=dict)  # path, then the files there

    def seconds_to_drain(self):
        return float(self.env.get("VLM_PROXY_SHUTDOWN_DELAY", 0)) + float(self.env["VLM_PROXY_SHUTDOWN_GRACE"])


def the(kind, objects):
    (found,) = (each for each in objects if each["kind"] == kind)
    return found


def pod_of(objects):
    return the("Deployment", objects)["spec"]["template"]["spec"]


def option(arguments, flag):
    return arguments[arguments.index(flag) + 1]


def from_kubernetes(objects):
    """The proxy's container as the kubelet would set it up, and as the Service would find it."""
    data = {(each["kind"], each["metadata"]["name"]): each.get("data") for each in objects}

    def secret(name):
        return {key: base64.b64decode(value).decode() for key, value in data["Secret", name].items()}

    pod, service = pod_of(objects), the("Service", objects)["spec"]
    assert service["selector"].items() <= the("Deployment", objects)["spec"]["template"]["metadata"]["labels"].items()
    (spec,) = pod["containers"]
    ports = {port["name"]: port["containerPort"] for port in spec["ports"]}
    container = Container(ports[service["ports"][0]["targetPort"]], spec["args"])
    for source in spec.get("envFrom", ()):
        container.env |= secret(source["secretRef"]["name"])
    for variable in spec["env"]:
        if "value" in variable:
            container.env[variable["name"]] = variable["value"]
            continue
        reference = variable["valueFrom"]["secretKeyRef"]
        if ("Secret", reference["name"]) in data or not reference.get("optional"):
            container.env[variable["name"]] = secret(reference["name"])[reference["key"]]
    volumes = {volume["name"]: volume for volume in pod["volumes"]}
    for mount in spec["volumeMounts"]:
        assert "subPath" not in mount
        source = volumes[mount["name"]].get("configMap")
        container.mounts[mount["mountPath"]] = data["ConfigMap", source["name"]] if source else {}
    return container


def probe_paths(objects):
    (spec,) = pod_of(objects)["containers"]
    probes = {kind: spec[f"{kind}Probe"]["httpGet"] for kind in ("startup", "liveness", "readiness")}
    assert {probe["port"] for probe in probes.values()} == {spec["ports"][0]["name"]}
    return {kind: probe["path"] for kind, probe in probes.items()}


def tiles_sent(client, engine, **options):
    """Sends a photo that InternVL would cut into 12 tiles. Only the model's files tell the proxy of tiles."""
    response = client.chat(user("What is this?", image(4000, 3000)), max_tokens=64, **options)
    assert response.json()["choices"][0]["message"]["content"] == "Fine."
    ((width, height),) = sizes_in(engine.last)
    assert (width % 448, height % 448) == (0, 0)
    return width * height // 448**2


class Host:
    """Stands in for a container runtime, with the checkout's own `vlm-proxy` as the image."""

    def __init__(self, stack, folder, models):
        self._stack, self._folder, self._model = stack, folder, models / "internvl_hf"

    def engine(self, **options):
        engine = Engine(self._model, **options)
        engine.url = self._stack.enter_context(serving(engine))
        return engine

    def start(self, container, engines, downloaded=None, until="/readyz"):
        """`engines` maps URLs to what answers there. `downloaded` is a mount and the hub id that is cached in it."""
        stage = dockerfile.stages()[-1]
        mounts = {path: Path(tempfile.mkdtemp(dir=self._folder)) for path in container.mounts}

        def local(text):
            text = re.sub(r"http://[\w.:-]+", lambda url: engines[url[0]].url, text)
            return re.sub(rf"(?<!\S)({'|'.join(mounts)})(?=/|\s|$)", lambda path: str(mounts[path[0]]), text)

        for path, files in container.mounts.items():
            for name, content in files.items():
                (mounts[path] / name).write_text(local(content))
        if downloaded:
            self._download(mounts[downloaded[0]], downloaded[1])

        env = {name: local(value) for name, value in (stage.environment(os.defpath) | container.env).items()}
        assert (env["VLM_PROXY_HOST"], env["VLM_PROXY_PORT"]) == ("0.0.0.0", str(container.port))
        env |= {"VLM_PROXY_HOST": "127.0.0.1", "VLM_PROXY_PORT": str(free_port()), "TMPDIR": str(mounts["/tmp"])}
        program, *arguments = [*stage.command("ENTRYPOINT"), *(container.args or stage.command("CMD"))]
        command = [Path(sys.executable).with_name(program), *map(local, arguments)]
        client = Client(f"http://127.0.0.1:{env['VLM_PROXY_PORT']}", "alias")
        client.mounts = mounts
        client.process = self._stack.enter_context(
            running(*command, env=env, cwd=self._folder, until=lambda: client.answers(until))
        )
        return client

    def _download(self, cache, hub_id):
        repository, commit = cache / f"models--{hub_id.replace('/', '--')}", "1" * 40
        shutil.copytree(self._model, repository / "snapshots" / commit)
        (repository / "refs").mkdir()
        (repository / "refs" / "main").write_text(commit)
