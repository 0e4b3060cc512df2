"""The token of a kubeconfig's `auth-provider` entry, such as OIDC, refreshed if need be."""

import asyncio
import copy
import ssl
import threading
from concurrent.futures import Future

from kueue_exporter.base.errors import ExporterError
from kueue_exporter.kube.auth.kubeconfig import Entry, Profile

_TIMEOUT_SECONDS = 30


class Provider:
    """A refreshed entry is kept in memory: its refresh token may be good only once, and we write no file."""

    def __init__(self) -> None:
        self._as_written: object = None
        self._refreshed: Entry = {}

    async def token(self, profile: Profile) -> str:
        written = profile.user.values["auth-provider"]
        if written != self._as_written:
            self._as_written, self._refreshed = written, copy.deepcopy(written)
        result: Future[str] = Future()
        result.set_running_or_notify_cancel()
        # The library sets no timeout. A thread of the pool that hung would be lost, and hold up our exit.
        threading.Thread(target=_load, args=(profile, self._refreshed, result), daemon=True).start()
        try:
            return await asyncio.wait_for(asyncio.wrap_future(result), _TIMEOUT_SECONDS)
        except TimeoutError:
            raise ExporterError(f"the auth-provider gave no answer in {_TIMEOUT_SECONDS} s") from None


def _load(profile: Profile, entry: Entry, result: "Future[str]") -> None:
    """The library writes what it refreshes into `entry`."""
    try:
        # Imported only here: it takes a second and 35 MiB.
        from kubernetes.client import Configuration
        from kubernetes.config.kube_config import KubeConfigLoader

        # Given no authority, the library would believe any issuer, and send it the refresh token.
        settings, trusted = entry.setdefault("config", {}), ssl.get_default_verify_paths()
        authority = settings.get("idp-certificate-authority") or trusted.cafile or trusted.openssl_cafile
        settings["idp-certificate-authority"] = str(profile.user.folder.absolute() / authority)
        settings.setdefault("client-secret", "")
        config = {
            "current-context": "only",
            "contexts": [{"name": "only", "context": {"cluster": "only", "user": "only"}}],
            "clusters": [{"name": "only", "cluster": {"server": profile.server}}],
            "users": [{"name": "only", "user": {"auth-provider": entry}}],
        }
        loaded = Configuration()
        KubeConfigLoader(config).load_and_set(loaded)
        result.set_result(str(loaded.get_api_key_with_prefix("BearerToken").split()[-1]))
    except Exception:  # Its errors quote the user's entry, secrets included.
        result.set_exception(ExporterError("the auth-provider in the kubeconfig gave no token; log in again"))
