"""Refusing to start where strangers could read the jobs, or a token on its way here."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from kueue_exporter.base.errors import ExporterError

if TYPE_CHECKING:
    from kueue_exporter.web.security.policy import Policy


@dataclass(frozen=True, slots=True)
class Access:
    # --web.auth, which is None if it was not given.
    auth: str | None
    behind_tls_proxy: bool = False

    @property
    def needs_tokens(self) -> bool:
        return self.auth == "kubernetes"

    def check(self, address: str, on_loopback: bool, policy: "Policy | None") -> None:
        """Once is enough: no reload of the web config file can switch TLS or authentication off."""
        if self.needs_tokens and policy and policy.users:
            raise ExporterError(
                "--web.auth kubernetes cannot be used with basic_auth_users in the web config file: "
                "a request has only one Authorization header"
            )
        if on_loopback:
            return
        if self.auth is None and not (policy and policy.authenticates):
            raise ExporterError(
                f"anyone who can reach {address} could read every job. Set --web.auth kubernetes, or put "
                "passwords or client certificates in --web.config.file, or allow it with --web.auth none "
                "(in the chart, webAuth: kubernetes or webAuth: none)"
            )
        if self.needs_tokens and not (self.behind_tls_proxy or (policy and policy.context)):
            raise ExporterError(
                f"tokens would reach {address} unencrypted. Put tls_server_config in --web.config.file, or "
                "set --web.behind-tls-proxy if a proxy ends TLS (in the chart, tls.behindProxy)"
            )
