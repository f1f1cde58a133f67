"""A real etcd and kube-apiserver, with helm and kubectl, on a network of the test's own."""

import contextlib
import json
import secrets
import subprocess

from harness import PATH, find_program, run_program
from processes import wait_for

ETCD = "http://127.0.0.1:2379"
ETCD_PEERS = "http://127.0.0.1:2380"


class ControlPlane:
    """It has no scheduler, no nodes and, unless asked, no controllers: see pods.py."""

    def __init__(self, folder, network, stack):
        self.folder, self.network, self.stack = folder, network, stack
        self.env = {"PATH": PATH, "HOME": str(folder), "KUBECONFIG": str(folder / "kubeconfig")}
        token = secrets.token_hex(16)
        (folder / "tokens.csv").write_text(f"{token},tester,tester,system:masters\n")
        key = folder / "accounts.key"
        run_program("openssl", "ecparam", "-name", "prime256v1", "-genkey", "-noout", "-out", key)
        self._write_kubeconfig(token)
        servers = [
            self._start(
                "etcd",
                f"--data-dir={folder / 'etcd'}",
                f"--listen-client-urls={ETCD}",
                f"--advertise-client-urls={ETCD}",
                f"--listen-peer-urls={ETCD_PEERS}",
                f"--initial-advertise-peer-urls={ETCD_PEERS}",
                f"--initial-cluster=default={ETCD_PEERS}",
            ),
            self._start(
                "kube-apiserver",
                f"--etcd-servers={ETCD}",
                "--bind-address=127.0.0.1",
                f"--advertise-address={network.ADDRESS}",
                f"--cert-dir={folder}",
                f"--token-auth-file={folder / 'tokens.csv'}",
                "--authorization-mode=RBAC",
                "--service-cluster-ip-range=10.74.12.0/24",
                "--service-account-issuer=https://kubernetes.default.svc",
                f"--service-account-key-file={key}",
                f"--service-account-signing-key-file={key}",
            ),
        ]

        def is_ready():
            assert all(server.poll() is None for server in servers), f"see the logs in {folder}"
            asked = self.command("kubectl", "get", "--raw=/readyz")
            return subprocess.run(asked, env=self.env, capture_output=True).returncode == 0

        wait_for(is_ready, seconds=120)

    def command(self, name, *arguments):
        return [*self.network.launcher, find_program(name), *map(str, arguments)]

    def run(self, name, *arguments, **options):
        return run_program(*self.command(name, *arguments), env=self.env, **options)

    @contextlib.contextmanager
    def controllers(self):
        """For a while, the real controllers make and delete StatefulSets' pods. None ever runs."""
        process = self._start(
            "kube-controller-manager",
            f"--kubeconfig={self.env['KUBECONFIG']}",
            "--controllers=statefulset,garbagecollector",
            "--leader-elect=false",
            "--secure-port=0",
        )
        try:
            yield
        finally:
            process.kill()

    def _start(self, name, *flags):
        with (self.folder / f"{name}.log").open("w") as log:
            process = subprocess.Popen(
                self.command(name, *flags), env=self.env, stdout=log, stderr=log
            )
        self.stack.enter_context(process)
        self.stack.callback(process.kill)
        return process

    def _write_kubeconfig(self, token):
        server = {"server": "https://127.0.0.1:6443", "certificate-authority": "apiserver.crt"}
        config = {
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        (self.folder / "kubeconfig").write_text(json.dumps(config))
        (self.folder / "kubeconfig").chmod(0o600)


class Namespace:
    """A new namespace, which enforces the `restricted` level of pod security."""

    def __init__(self, control_plane, name):
        self.control_plane, self.name = control_plane, name
        labels = {
            f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")
        }
        metadata = {"name": name, "labels": labels}
        self.create({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})

    def helm(self, *arguments, **options):
        return self.control_plane.run("helm", "-n", self.name, *arguments, **options)

    def kubectl(self, *arguments, **options):
        return self.control_plane.run("kubectl", "-n", self.name, *arguments, **options)

    def create(self, manifest, **options):
        return self.kubectl("create", "-f-", "-ojson", input=json.dumps(manifest), **options)

    def get(self, kinds):
        """The objects of these kinds, by names such as "Secret/berth-tls"."""
        items = json.loads(self.kubectl("get", kinds, "-ojson").stdout)["items"]
        return {f"{item['kind']}/{item['metadata']['name']}": item for item in items}
