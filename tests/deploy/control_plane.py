"""A real Kubernetes control plane and Dask operator on loopback, with a kubeconfig of their own."""

import json
import os
import secrets
import subprocess
import sys
from contextlib import ExitStack
from importlib.resources import files
from pathlib import Path

from ..certificates import write_certificate
from ..waiting import free_port, wait_until

ROOT = Path(__file__).parents[2]
PROGRAMS = Path(os.environ.get("KUBERNETES_PROGRAMS", ROOT / ".kubernetes/bin"))
CHART = "operator/deployment/helm/dask-kubernetes-operator"


class ControlPlane(ExitStack):
    """Leaving the ``with`` block stops every program. Their logs, and the pods', stay in `folder`."""

    def __init__(self, folder):
        super().__init__()
        self.folder, self.node_folder = folder, folder / "node"
        self.node_folder.mkdir()
        self.certificate, self.key = write_certificate(folder)
        self.port, self.token = free_port(), secrets.token_hex()
        self.kubeconfig = self.write_kubeconfig("admin", self.token)
        self.environment = {
            "KUBECONFIG": str(self.kubeconfig),
            "HOME": str(folder),
            "PATH": os.pathsep.join([str(PROGRAMS), str(Path(sys.executable).parent), os.defpath]),
        }

    def write_kubeconfig(self, user, token):
        server = {"server": f"https://127.0.0.1:{self.port}", "certificate-authority": str(self.certificate)}
        context = {"cluster": "test", "user": user, "namespace": "daskcaus"}
        settings = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": user, "user": {"token": token}}],
            "contexts": [{"name": "test", "context": context}],
            "current-context": "test",
        }
        path = self.folder / f"{user}.kubeconfig"
        path.write_text(json.dumps(settings))
        return path

    def kubectl(self, *arguments, stdin=None, check=True):
        command = ["kubectl", *map(str, arguments)]
        ran = subprocess.run(command, env=self.environment, input=stdin, capture_output=True, text=True)
        assert not (check and ran.returncode), ran.stderr
        return ran.stdout

    def items(self, kinds, *arguments):
        return json.loads(self.kubectl("get", kinds, "-o", "json", *arguments))["items"]

    def start(self):
        self._start_api_server(self._start_etcd())
        wait_until(lambda: self.kubectl("get", "--raw", "/readyz", check=False) == "ok")
        # Before the controllers start, since the garbage collector looks for new kinds only twice a minute.
        self.kubectl("create", "-f", files("dask_kubernetes") / CHART / "crds")
        self.kubectl("wait", "--for=condition=Established", "crd", "--all", "--timeout=120s")
        self._run(
            "controllers",
            "kube-controller-manager",
            f"--kubeconfig={self.kubeconfig}",
            "--controllers=deployment,replicaset,garbagecollector,serviceaccount",
            "--leader-elect=false",
            "--secure-port=0",
        )
        self._run("operator", sys.executable, "-m", "tests.deploy.network")
        self._run("kubelet", sys.executable, "-m", "tests.deploy.kubelet", self.node_folder)
        self.kubectl("apply", "-k", ROOT / "deploy/namespace")
        wait_until(lambda: self.items("nodes") and len(self.items("serviceaccounts")) == 2)
        wait_until(
            lambda: "Initial authentication has finished" in (self.folder / "operator.log").read_text()
        )

    def _start_etcd(self):
        url, peer_url = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        self._run(
            "etcd",
            "etcd",
            f"--data-dir={self.folder / 'etcd'}",
            f"--listen-client-urls={url}",
            f"--advertise-client-urls={url}",
            f"--listen-peer-urls={peer_url}",
            f"--initial-advertise-peer-urls={peer_url}",
            f"--initial-cluster=default={peer_url}",
        )
        return url

    def _start_api_server(self, etcd_url):
        (self.folder / "tokens.csv").write_text(f"{self.token},admin,admin,system:masters\n")
        self._run(
            "api-server",
            "kube-apiserver",
            f"--etcd-servers={etcd_url}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            f"--secure-port={self.port}",
            "--endpoint-reconciler-type=none",
            f"--tls-cert-file={self.certificate}",
            f"--tls-private-key-file={self.key}",
            f"--token-auth-file={self.folder / 'tokens.csv'}",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://127.0.0.1",
            f"--service-account-key-file={self.key}",
            f"--service-account-signing-key-file={self.key}",
            "--service-cluster-ip-range=10.96.0.0/24",  # Only handed out: nothing dials these.
            "--kubelet-preferred-address-types=InternalIP",
        )

    def _run(self, name, *command):
        with (self.folder / f"{name}.log").open("w") as log:
            process = subprocess.Popen(command, env=self.environment, cwd=ROOT, stdout=log, stderr=log)
        self.callback(process.wait)
        # The kubelet must have the time to end its pods; the others hold nothing worth a slow shutdown.
        self.callback(process.terminate if name == "kubelet" else process.kill)
