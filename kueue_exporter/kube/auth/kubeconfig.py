"""Finding the cluster as kubectl does, else from inside a pod.

No error here quotes a file: a kubeconfig holds credentials.
"""

import base64
import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml
from yarl import URL

from kueue_exporter.base.errors import ExporterError

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
Entry = dict[str, Any]


@dataclass(frozen=True)
class Section:
    """One cluster or user of a kubeconfig. Paths in it are relative to its own file."""

    values: Entry = field(repr=False)
    folder: Path

    def path(self, key: str) -> Path | None:
        return self.folder / str(self.values[key]) if self.values.get(key) else None

    def material(self, key: str) -> bytes | None:
        """A certificate or key, given inline or as a file."""
        if inline := self.values.get(f"{key}-data"):
            try:
                return base64.b64decode(str(inline))
            except ValueError:
                raise ExporterError(f"{key}-data in the kubeconfig is not base64") from None
        path = self.path(key)
        return read_bytes(path, key) if path else None


@dataclass(frozen=True)
class Profile:
    """Where the cluster is, and who we are to it."""

    # None inside a pod.
    context: str | None
    server: str
    namespace: str
    cluster: Section
    user: Section


def read_bytes(path: Path, what: str) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise ExporterError(f"cannot read {what} {path}: {error.strerror}") from None


class NoKubeconfig(ExporterError):
    """No cluster is named anywhere."""


def load_profile(kubeconfig: str | os.PathLike[str] | None = None, context: str | None = None) -> Profile:
    if kubeconfig:
        return _from_files([_parse(_expand(kubeconfig))], context)
    named = os.environ.get("KUBECONFIG") or "~/.kube/config"
    candidates = [_expand(name) for name in named.split(os.pathsep) if name]
    files = [_parse(path) for path in candidates if os.path.exists(path)]  # noqa: PTH110
    in_pod = os.environ.get("KUBERNETES_SERVICE_HOST")
    if in_pod and not context and not any(config.get("current-context") for _, config in files):
        return _from_pod()
    if files:
        return _from_files(files, context)
    nor = f"so no context named {context!r}" if context else "and this is not a pod"
    raise NoKubeconfig(f"no kubeconfig at {named}, {nor}; name one with --kubeconfig")


def _expand(name: str | os.PathLike[str]) -> Path:
    """Path's own method raises where there is no home, as in many containers."""
    return Path(os.path.expanduser(name))  # noqa: PTH111


def _from_pod() -> Profile:
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ.get("KUBERNETES_SERVICE_PORT", "443")
    server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    namespace_file = SERVICE_ACCOUNT / "namespace"
    namespace = namespace_file.read_text().strip() if namespace_file.exists() else "default"
    cluster = Section({"certificate-authority": "ca.crt"}, SERVICE_ACCOUNT)
    return Profile(None, server, namespace, cluster, Section({"tokenFile": "token"}, SERVICE_ACCOUNT))


def _from_files(files: list[tuple[Path, Entry]], context_name: str | None) -> Profile:
    where = os.pathsep.join(str(path) for path, _ in files)

    def find(kind: str, name: object) -> Section:
        # Of several files, the first that has a name or a current context wins.
        for path, config in files:
            entries = config.get(f"{kind}s")
            for entry in entries if isinstance(entries, list) else ():
                if isinstance(entry, dict) and str(entry.get("name")) == str(name):
                    values = entry.get(kind)
                    return Section(values if isinstance(values, dict) else {}, path.absolute().parent)
        raise ExporterError(f"kubeconfig {where} has no {kind} named {str(name)!r}")

    name = context_name or next(filter(None, (config.get("current-context") for _, config in files)), None)
    if not name:
        raise ExporterError(f"kubeconfig {where} has no current context; name one with --context")
    context = find("context", name).values
    cluster = find("cluster", context.get("cluster"))
    user = find("user", context["user"]) if context.get("user") else Section({}, cluster.folder)
    server = _server(str(cluster.values.get("server") or ""), where)
    return Profile(str(name), server, str(context.get("namespace") or "default"), cluster, user)


def _server(written: str, where: str) -> str:
    try:
        url = URL(written if "://" in written else f"https://{written}")
        if url.host and url.scheme in ("http", "https"):
            # Without any password in it, since errors and logs name the server.
            return str(url.with_user(None)).rstrip("/")
    except ValueError:
        pass
    raise ExporterError(f"the cluster in kubeconfig {where} has no valid server address")


def _parse(path: Path) -> tuple[Path, Entry]:
    text = read_bytes(path, "kubeconfig")
    try:
        try:
            config = json.loads(text)  # PyYAML refuses JSON that is indented with tabs.
        except ValueError:
            config = yaml.safe_load(text)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        line = f", line {mark.line + 1}" if mark else ""
        raise ExporterError(f"kubeconfig {path}{line}: not valid YAML") from None
    if not isinstance(config, dict | None):
        raise ExporterError(f"{path} is not a kubeconfig")
    return path, config or {}
