"""A real etcd and kube-apiserver on loopback, with no controllers."""

import copy
import json
import os
import subprocess
from pathlib import Path

import requests

from tests.support import crds
from tests.support.certificates import Authority, write_key
from tests.support.programs import Process, eventually, free_port, program

ADMIN_TOKEN = "admin-token-for-tests"
SET_BY_THE_SERVER = ["uid", "resourceVersion", "managedFields", "creationTimestamp", "generation"]
SET_BY_DELETION = ["deletionTimestamp", "deletionGracePeriodSeconds"]
# Collecting garbage is much of what these servers do in their short lives.
_SELDOM_COLLECTING = os.environ | {"GOGC": "400", "GOMEMLIMIT": "1500MiB"}


class Cluster:
    def __init__(self, folder, *server_flags):
        self.folder = folder = Path(folder)
        etcd, apiserver = program("etcd"), program("kube-apiserver")
        self.authority = Authority(folder)
        certificate, key = self.authority.issue("apiserver")
        write_key(folder / "accounts.key")
        (folder / "tokens.csv").write_text(f"{ADMIN_TOKEN},admin,admin,system:masters\n")
        self.port = free_port()
        self.url = f"https://127.0.0.1:{self.port}"
        self.etcd_url, peer_url = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        self.session = requests.Session()
        self.session.trust_env = False
        self.session.verify = str(self.authority.path)
        self.session.headers["Authorization"] = f"Bearer {ADMIN_TOKEN}"
        self.kubeconfig = self.write_kubeconfig("admin", {"token": ADMIN_TOKEN})
        self.etcd = Process(
            [
                etcd,
                f"--data-dir={folder / 'etcd'}",
                f"--listen-client-urls={self.etcd_url}",
                f"--advertise-client-urls={self.etcd_url}",
                f"--listen-peer-urls={peer_url}",
                f"--initial-advertise-peer-urls={peer_url}",
                f"--initial-cluster=default={peer_url}",
            ],
            folder / "etcd.log",
            _SELDOM_COLLECTING,
        )
        self.apiserver = Process(
            [
                apiserver,
                f"--etcd-servers={self.etcd_url}",
                "--bind-address=127.0.0.1",
                "--advertise-address=127.0.0.1",
                "--endpoint-reconciler-type=none",
                f"--secure-port={self.port}",
                f"--tls-cert-file={certificate}",
                f"--tls-private-key-file={key}",
                f"--client-ca-file={self.authority.path}",
                f"--token-auth-file={folder / 'tokens.csv'}",
                "--authorization-mode=RBAC",
                "--service-account-issuer=https://issuer.example",
                f"--service-account-key-file={folder / 'accounts.key'}",
                f"--service-account-signing-key-file={folder / 'accounts.key'}",
                "--service-cluster-ip-range=10.0.0.0/24",
                *server_flags,
            ],
            folder / "apiserver.log",
            _SELDOM_COLLECTING,
        )
        try:
            self.wait_until_ready()
        except BaseException:
            self.etcd.kill()
            raise

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.apiserver.kill()
        self.etcd.kill()

    def wait_until_ready(self):
        self.apiserver.wait_until(lambda: self.session.get(f"{self.url}/readyz", timeout=10).ok)

    def write_kubeconfig(self, name, user, server=None, namespace=None):
        path = self.folder / f"{name}.kubeconfig"
        cluster = {"server": server or self.url, "certificate-authority": str(self.authority.path)}
        context = {"cluster": "test", "user": name} | ({"namespace": namespace} if namespace else {})
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": name, "user": user}],
            "contexts": [{"name": "test", "context": context}],
        }
        path.write_text(json.dumps(config))
        return path

    def request(self, method, path, body=None, content_type="application/json"):
        data = None if body is None else json.dumps(body)
        headers = {"Content-Type": content_type}
        response = self.session.request(method, self.url + path, data=data, headers=headers, timeout=60)
        assert response.ok, f"{method} {path}: {response.status_code} {response.text[:1000]}"
        return response.json()

    def kubectl(self, *arguments, stdin=None):
        command = [program("kubectl"), f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.folder}/cache"]
        return subprocess.run(
            [*command, *arguments], input=stdin, capture_output=True, text=True, check=False
        )

    def install(self, *products, small=False):
        """Install the CRDs of products named in crds.PRODUCTS."""
        self.install_definitions([crd for name in products for crd in crds.definitions(name, small)])

    def install_definitions(self, definitions):
        for crd in definitions:
            apply = f"{path_of(crd)}?fieldManager=tests&force=true"
            self.request("PATCH", apply, crd, "application/apply-patch+yaml")
        for crd in definitions:
            spec = crd["spec"]
            stored = next(version["name"] for version in spec["versions"] if version["storage"])
            path = f"/apis/{spec['group']}/{stored}/{spec['names']['plural']}"
            eventually(lambda path=path: self.request("GET", path))

    def create_namespace(self, name):
        response = self.session.post(f"{self.url}/api/v1/namespaces", json={"metadata": {"name": name}})
        assert response.status_code in (201, 409), response.text

    def create(self, original):
        """Create an object as it was recorded: in its namespace, with its status, and being deleted if so."""
        body = copy.deepcopy(original)
        for field in SET_BY_THE_SERVER + SET_BY_DELETION:
            body["metadata"].pop(field, None)
        if "namespace" in body["metadata"]:
            self.create_namespace(body["metadata"]["namespace"])
        created = self.request("POST", path_of(body).rpartition("/")[0], body)
        if body.get("status"):
            created = self.set_status(body, body["status"])
        if "deletionTimestamp" in original["metadata"]:
            self.request("DELETE", path_of(body))
        return created

    def load(self, objects):
        # Oldest first, since the server sets creationTimestamp and a queue's order depends on it.
        for item in sorted(objects, key=lambda item: item["metadata"].get("creationTimestamp", "")):
            self.create(item)

    def get(self, item):
        return self.request("GET", path_of(item))

    def patch(self, item, changes):
        return self.request("PATCH", path_of(item), changes, "application/merge-patch+json")

    def set_status(self, item, status):
        replace = [{"op": "add", "path": "/status", "value": status}]
        return self.request("PATCH", f"{path_of(item)}/status", replace, "application/json-patch+json")

    def delete(self, item):
        """Remove an object, whatever finalizers it has."""
        if "deletionTimestamp" not in self.patch(item, {"metadata": {"finalizers": None}})["metadata"]:
            self.request("DELETE", path_of(item))

    def account_token(self, name, namespace="default"):
        """A token of an existing ServiceAccount."""
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token"
        return self.request("POST", path, {"spec": {}})["status"]["token"]

    def create_account(self, name, namespace="default"):
        """A new ServiceAccount with no rights. Returns its token."""
        metadata = {"name": name, "namespace": namespace}
        self.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata})
        return self.account_token(name, namespace)

    def allow_reading(self, account, resources, namespace=None):
        """Let an account of the default namespace read these plurals. Returns the binding."""
        kind, rbac = "Role" if namespace else "ClusterRole", "rbac.authorization.k8s.io"
        name = f"{account}-{'-'.join(resources)}".replace("*", "all")
        base = {
            "apiVersion": f"{rbac}/v1",
            "metadata": {"name": name} | ({"namespace": namespace} if namespace else {}),
        }
        rule = {"apiGroups": ["*"], "resources": resources, "verbs": ["get", "list", "watch"]}
        self.create(base | {"kind": kind, "rules": [rule]})
        subject = {"kind": "ServiceAccount", "name": account, "namespace": "default"}
        role = {"apiGroup": rbac, "kind": kind, "name": name}
        return self.create(base | {"kind": f"{kind}Binding", "subjects": [subject], "roleRef": role})


def path_of(item):
    version, metadata = item["apiVersion"], item["metadata"]
    root = f"/apis/{version}" if "/" in version else f"/api/{version}"
    namespace = f"/namespaces/{metadata['namespace']}" if "namespace" in metadata else ""
    return f"{root}{namespace}/{crds.plural(item['kind'])}/{metadata['name']}"
