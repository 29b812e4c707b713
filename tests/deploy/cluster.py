"""A real kube-apiserver on loopback. It validates and admits objects, and has no node to run them on."""

import secrets
from contextlib import contextmanager, suppress
from pathlib import Path

import yaml

from tests.deploy.programs import Failed
from tests.support.servers import Client, free_port

LEVELS = ("restricted", "baseline")  # of pod security; each is enforced by the namespace of its name


class Cluster:
    def __init__(self, programs):
        self._programs, self.port, self.token = programs, free_port(), secrets.token_hex()

    def kubectl(self, *arguments, **options):
        server = [f"--server=https://127.0.0.1:{self.port}", "--certificate-authority=certificates/apiserver.crt"]
        return self._programs.run("kubectl", *server, f"--token={self.token}", *arguments, **options)

    def is_ready(self):
        with suppress(Failed):
            return self.kubectl("get", "--raw=/readyz") == "ok"
        return False

    def dry_run(self, objects, namespace):
        """Pod security only warns of a Deployment, so its pod is tried too."""
        templates = [each["spec"]["template"] for each in objects if each["kind"] == "Deployment"]
        pods = [{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "one"}, "spec": t["spec"]} for t in templates]
        strictly = ["--dry-run=server", "--validate=strict", "--warnings-as-errors", f"--namespace={namespace}"]
        printed = self.kubectl("create", *strictly, "-o=name", "-f", "-", input=yaml.safe_dump_all(objects + pods))
        return {line.split("/")[0].split(".")[0] for line in printed.split()}


@contextmanager
def started(programs):
    cluster = Cluster(programs)
    store, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    (programs.home / "tokens.csv").write_text(f"{cluster.token},tests,tests,system:masters\n")
    programs.run("openssl", "genrsa", "-out", "accounts.key", "2048")
    etcd = [
        f"--listen-client-urls={store}",
        f"--advertise-client-urls={store}",
        f"--listen-peer-urls={peer}",
        f"--initial-advertise-peer-urls={peer}",
        f"--initial-cluster=default={peer}",
    ]
    apiserver = [
        f"--etcd-servers={store}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",  # any other refuses to advertise loopback
        f"--secure-port={cluster.port}",
        "--cert-dir=certificates",
        "--token-auth-file=tokens.csv",
        "--authorization-mode=RBAC",
        "--service-cluster-ip-range=10.0.0.0/24",
        "--service-account-issuer=https://127.0.0.1",
        "--service-account-key-file=accounts.key",
        "--service-account-signing-key-file=accounts.key",
    ]
    with (
        programs.running("etcd", *etcd, until=lambda: Client(store, None).answers("/health")),
        programs.running("kube-apiserver", *apiserver, until=cluster.is_ready),
    ):
        cluster.kubectl("create", "-f", Path(__file__).with_name("operator-crds.yaml"))
        for level in LEVELS:
            cluster.kubectl("create", "namespace", level)
            cluster.kubectl("label", "namespace", level, f"pod-security.kubernetes.io/enforce={level}")
            cluster.kubectl("create", "serviceaccount", "default", f"--namespace={level}")
        cluster.kubectl("wait", "--for=condition=Established", "crd", "--all")
        yield cluster
