"""The web config file of prometheus/exporter-toolkit. What we cannot honour is an error."""

import re
from collections import Counter
from collections.abc import Hashable
from typing import Any, Literal

import msgspec
import yaml

from kueue_exporter.base.times import parse_duration

TlsVersion = Literal["TLS10", "TLS11", "TLS12", "TLS13"]
ClientAuthType = Literal[
    "",
    "NoClientCert",
    "RequestClientCert",
    "RequireAnyClientCert",
    "RequireClientCert",
    "VerifyClientCertIfGiven",
    "RequireAndVerifyClientCert",
]

# The last character of a salt holds two bits, and the bcrypt library refuses any other.
_BCRYPT_HASH = re.compile(r"\$2[abxy]\$(0[4-9]|[12][0-9]|3[01])\$[./A-Za-z0-9]{21}[.Oeu][./A-Za-z0-9]{31}")
# The headers that may be set, and their values where these are fixed.
_HEADERS: dict[str, tuple[str, ...]] = {
    "Content-Security-Policy": (),
    "Strict-Transport-Security": (),
    "X-Content-Type-Options": ("nosniff",),
    "X-Frame-Options": ("deny", "sameorigin"),
    "X-XSS-Protection": (),
}


class _Section(msgspec.Struct, forbid_unknown_fields=True, frozen=True):
    pass


class TlsSettings(_Section, frozen=True):
    cert: str | None = None
    cert_file: str | None = None
    key: str | None = None
    key_file: str | None = None
    client_ca: str | None = None
    client_ca_file: str | None = None
    client_auth_type: ClientAuthType | None = None
    client_allowed_sans: frozenset[str] | None = None
    min_version: TlsVersion | None = None
    max_version: TlsVersion | None = None
    cipher_suites: tuple[str, ...] | None = None
    prefer_server_cipher_suites: bool | None = None
    curve_preferences: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        for name in ("cert", "key", "client_ca"):
            if getattr(self, name) and getattr(self, f"{name}_file"):
                raise ValueError(f"give one of {name} and {name}_file, not both")
        for name in ("cert", "key"):
            if self.enabled and not (getattr(self, name) or getattr(self, f"{name}_file")):
                raise ValueError(f"{name}_file or {name} is missing")
        self._check_client_auth()

    def _check_client_auth(self) -> None:
        has_authority = bool(self.client_ca or self.client_ca_file)
        if self.client_auth_type in ("RequestClientCert", "RequireAnyClientCert", "RequireClientCert"):
            raise ValueError(
                f"client_auth_type {self.client_auth_type} trusts any certificate and is not supported; "
                "use RequireAndVerifyClientCert"
            )
        if self.verifies_clients and not has_authority:
            raise ValueError(f"client_auth_type {self.client_auth_type} needs client_ca_file or client_ca")
        if not self.verifies_clients and (has_authority or self.client_allowed_sans is not None):
            raise ValueError(
                "a client CA and client_allowed_sans need client_auth_type RequireAndVerifyClientCert"
            )
        if self.client_allowed_sans == frozenset():
            raise ValueError("client_allowed_sans is empty, which would let nobody in")

    @property
    def enabled(self) -> bool:
        return any(value is not None for value in msgspec.structs.astuple(self))

    @property
    def verifies_clients(self) -> bool:
        return self.client_auth_type in ("VerifyClientCertIfGiven", "RequireAndVerifyClientCert")

    @property
    def requires_certificate(self) -> bool:
        return self.client_auth_type == "RequireAndVerifyClientCert" or bool(self.client_allowed_sans)


class HttpSettings(_Section, frozen=True):
    http2: bool | None = None
    headers: dict[str, str] | None = None

    def __post_init__(self) -> None:
        if self.http2:
            raise ValueError("http2 is not supported; remove it or set it to false")
        for name, value in (self.headers or {}).items():
            if name not in _HEADERS:
                raise ValueError(f"header {name!r} cannot be set; these can: {', '.join(_HEADERS)}")
            if _HEADERS[name] and value not in _HEADERS[name]:
                raise ValueError(f"header {name} must be {' or '.join(_HEADERS[name])}")
            if not (value.isascii() and value.strip().isprintable()):
                raise ValueError(f"header {name} must be one line of ASCII")


class RateLimit(_Section, frozen=True):
    interval: str = "0"
    burst: int = 0

    def __post_init__(self) -> None:
        if self.interval != "0" and not self.interval[-1:].isalpha():
            raise ValueError("interval needs a unit, as in 100ms or 1s")
        if self.seconds and self.burst < 1:
            raise ValueError("burst must be at least 1")

    @property
    def seconds(self) -> float:
        return parse_duration(self.interval)


class WebConfig(_Section, frozen=True):
    tls_server_config: TlsSettings | None = None
    http_server_config: HttpSettings | None = None
    basic_auth_users: dict[str, str] | None = None
    rate_limit: RateLimit | None = None

    def __post_init__(self) -> None:
        for user, hashed in (self.basic_auth_users or {}).items():
            if ":" in user:
                raise ValueError("a name in basic_auth_users holds a colon, which no client can send")
            if not _BCRYPT_HASH.fullmatch(hashed):
                raise ValueError(f"the password of {user!r} in basic_auth_users is not a bcrypt hash")


class _Loader(yaml.SafeLoader):
    """Like Go's strict decoder: a repeated key is an error, and a number may stand for a string."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        keys = Counter(key.value for key, _ in node.value if isinstance(key, yaml.ScalarNode))
        for key, count in keys.items():
            if count > 1:
                raise ValueError(f"{key!r} is given twice")
        return super().construct_mapping(node, deep)


for _tag in ("int", "float", "timestamp"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda _loader, node: node.value)


def parse_web_config(content: bytes) -> WebConfig:
    """Raises ValueError, with a message that holds neither a key nor a hash."""
    try:
        document = yaml.load(content, _Loader)
    except (yaml.YAMLError, RecursionError, LookupError, TypeError) as error:
        # PyYAML's own message quotes the file.
        mark = getattr(error, "problem_mark", None)
        raise ValueError("it is not valid YAML" + (f", at line {mark.line + 1}" if mark else "")) from None
    try:
        return msgspec.convert({} if document is None else document, WebConfig, strict=False)
    except msgspec.ValidationError as error:
        raise ValueError(str(error).replace("`$.", "`")) from None
