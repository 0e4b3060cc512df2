"""A TLS context from the settings of a web config file, which name things as Go does."""

import ipaddress
import re
import ssl
from collections.abc import Callable
from typing import Any, NoReturn

from kueue_exporter.base.nameless_file import nameless_file
from kueue_exporter.web.security.config_file import TlsSettings

_VERSIONS = {"TLS12": ssl.TLSVersion.TLSv1_2, "TLS13": ssl.TLSVersion.TLSv1_3}
_CURVES = {"CurveP256": "prime256v1", "CurveP384": "secp384r1", "CurveP521": "secp521r1", "X25519": "X25519"}
_TLS12_SUITES = {
    f"TLS_ECDHE_{signature}_WITH_{in_go}": f"ECDHE-{signature}-{in_openssl}"
    for signature in ("ECDSA", "RSA")
    for in_go, in_openssl in {
        "AES_128_CBC_SHA": "AES128-SHA",
        "AES_256_CBC_SHA": "AES256-SHA",
        "AES_128_GCM_SHA256": "AES128-GCM-SHA256",
        "AES_256_GCM_SHA384": "AES256-GCM-SHA384",
        "CHACHA20_POLY1305_SHA256": "CHACHA20-POLY1305",
    }.items()
}
# Go takes these names too, and there as here they are always on.
_TLS13_SUITES = {"TLS_AES_128_GCM_SHA256", "TLS_AES_256_GCM_SHA384", "TLS_CHACHA20_POLY1305_SHA256"}
_PEM_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----")


def server_context(settings: TlsSettings, read: Callable[[str], bytes]) -> ssl.SSLContext:
    """Raises ValueError. `read` gives the content of a file that the settings name."""

    def content(inline: str | None, file: str | None) -> bytes:
        return read(file) if file else (inline or "").encode()

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.options |= ssl.OP_NO_RENEGOTIATION
    _choose_algorithms(context, settings)
    _load_identity(
        context, content(settings.cert, settings.cert_file), content(settings.key, settings.key_file)
    )
    if settings.verifies_clients:
        _trust_clients(context, content(settings.client_ca, settings.client_ca_file))
    return context


def alternative_names(certificate: dict[str, Any]) -> set[str]:
    return {
        str(ipaddress.ip_address(name)) if kind == "IP Address" and ":" in name else name
        for kind, name in certificate.get("subjectAltName", ())
        if kind in ("DNS", "email", "URI", "IP Address")
    }


def _choose_algorithms(context: ssl.SSLContext, settings: TlsSettings) -> None:
    lowest, highest = settings.min_version or "TLS12", settings.max_version or "TLS13"
    for version in (lowest, highest):
        if version not in _VERSIONS:
            raise ValueError(f"{version} is not supported; min_version and max_version are TLS12 or TLS13")
    for suite in settings.cipher_suites or ():
        if suite not in _TLS12_SUITES and suite not in _TLS13_SUITES:
            raise ValueError(f"{suite!r} in cipher_suites is unknown or insecure")
    if suites := [_TLS12_SUITES[suite] for suite in settings.cipher_suites or () if suite in _TLS12_SUITES]:
        context.set_ciphers(":".join(suites))
    elif settings.cipher_suites:
        lowest = "TLS13"
    if lowest > highest:
        raise ValueError("min_version, max_version and cipher_suites leave no version of TLS")
    context.minimum_version, context.maximum_version = _VERSIONS[lowest], _VERSIONS[highest]
    if settings.prefer_server_cipher_suites is False:
        context.options &= ~ssl.OP_CIPHER_SERVER_PREFERENCE
    if curves := settings.curve_preferences:
        # Python's ssl module can choose one curve, or leave them all on.
        if len(curves) > 1 or curves[0] not in _CURVES:
            raise ValueError(f"curve_preferences supports exactly one of {', '.join(_CURVES)}")
        context.set_ecdh_curve(_CURVES[curves[0]])


def _load_identity(context: ssl.SSLContext, certificate: bytes, key: bytes) -> None:
    def refuse_to_prompt() -> NoReturn:
        raise ValueError("the key is encrypted, which is not supported")

    if not _PEM_CERTIFICATE.search(certificate):
        raise ValueError("cert_file or cert holds no PEM certificate")
    if b"PRIVATE KEY-----" not in key:
        raise ValueError("key_file or key holds no PEM private key")
    with nameless_file(certificate) as certificate_path, nameless_file(key) as key_path:
        try:
            context.load_cert_chain(certificate_path, key_path, refuse_to_prompt)
        except ssl.SSLError as error:
            if error.reason in ("KEY_VALUES_MISMATCH", "KEY_TYPE_MISMATCH", "NO_CERTIFICATE_ASSIGNED"):
                raise ValueError("the key does not belong to the certificate") from None
            raise ValueError(f"the certificate or key cannot be used ({error.reason or 'damaged'})") from None


def _trust_clients(context: ssl.SSLContext, authorities: bytes) -> None:
    try:
        context.load_verify_locations(cadata=b"\n".join(_PEM_CERTIFICATE.findall(authorities)).decode())
    except (ssl.SSLError, ValueError):
        raise ValueError("client_ca_file or client_ca holds no usable PEM certificate") from None
    # As in Go, an intermediate in the file is trusted without its root.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    # Never CERT_REQUIRED: the kubelet's probes bring no certificate, so the guard asks for it by route.
    context.verify_mode = ssl.CERT_OPTIONAL
