"""The Indexed Job that runs `vlm-proxy read`."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import yaml

from tests.deploy import dockerfile
from tests.deploy.cluster import started
from tests.deploy.containers import option, the
from tests.deploy.programs import ROOT, Programs, run
from tests.support.reading import document, number_in, reads, verdicts, write

pytestmark = pytest.mark.slow
MANIFESTS = ROOT / "deploy" / "kubernetes"


@pytest.fixture
def job():
    return yaml.safe_load((MANIFESTS / "read-job.yaml").read_text())


def test_a_restricted_namespace_admits_the_job(programs, job, tmp_path):
    with started(Programs(programs.folder, tmp_path)) as cluster:
        assert "job" in cluster.dry_run([job], "restricted")


def test_the_job_calls_the_service_of_the_sidecar_manifest(job):
    service = the("Service", list(yaml.safe_load_all((MANIFESTS / "sidecar.yaml").read_text())))
    (container,) = job["spec"]["template"]["spec"]["containers"]
    url = f"http://{service['metadata']['name']}:{service['spec']['ports'][0]['port']}"
    assert option(container["args"], "--url") == url


def test_its_pods_read_each_page_once_into_one_folder(job, start, tmp_path):
    client, engine = start(api_key=["sesame"])
    engine.reply, stage = reads, dockerfile.stages()[-1]
    (container,) = job["spec"]["template"]["spec"]["containers"]
    mounts = {mount["mountPath"]: tmp_path / mount["name"] for mount in container["volumeMounts"]}
    local = mounts | {option(container["args"], "--url"): client.url}
    write(tmp_path / "archive", {f"{number:02}.pdf": document(number) for number in range(12)})

    def pod(index):
        env = stage.environment(os.defpath) | {"PYTHONPATH": str(ROOT)}
        for variable in container["env"]:
            field = variable["valueFrom"].get("fieldRef", {}).get("fieldPath", "")
            env[variable["name"]] = str(index) if "job-completion-index" in field else "sesame"
        program, *arguments = [*stage.command("ENTRYPOINT"), *container["args"]]
        arguments = [local.get(word, word.replace("$(SHARD)", env["SHARD"])) for word in arguments]
        return run(Path(sys.executable).with_name(program), *arguments, env=env)

    with ThreadPoolExecutor(job["spec"]["parallelism"]) as pods:
        assert all("Finished" in printed for printed in pods.map(pod, range(job["spec"]["completions"])))
    assert sorted(map(number_in, engine.requests)) == list(range(12))
    assert verdicts(tmp_path / "text") == [(f"{number:02}.pdf", 1, "agrees") for number in range(12)]
