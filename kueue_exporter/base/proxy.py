"""Which proxy leads to a server, by kubectl's rules."""

import ipaddress
from contextlib import suppress
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

from yarl import URL

from kueue_exporter.base.errors import ExporterError


def proxy_for(url: URL, configured: str = "") -> str | None:
    proxy = configured or _from_environment(url)
    if not proxy:
        return None
    with suppress(ValueError):
        parsed = URL(proxy if "://" in proxy else f"http://{proxy}")
        if parsed.host and parsed.scheme in ("http", "https"):
            return str(parsed)
    # Not quoted, since it may hold a password.
    raise ExporterError("the proxy in proxy-url or HTTPS_PROXY must be an http:// or https:// address")


def is_loopback(url: URL) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(url.host or "").is_loopback
    return url.host == "localhost"


def _from_environment(url: URL) -> str | None:
    proxies = getproxies_environment()
    proxy = proxies.get(url.scheme)
    exceptions = [entry.strip() for entry in proxies.get("no", "").split(",")]
    if not proxy or is_loopback(url) or "*" in exceptions:
        return None
    # urllib understands neither *.example.org nor address ranges.
    names = ",".join(entry.removeprefix("*") for entry in exceptions)
    if proxy_bypass_environment(f"{url.host}:{url.port}", {"no": names}):
        return None
    for exception in exceptions:
        with suppress(ValueError):
            if ipaddress.ip_address(url.host or "") in ipaddress.ip_network(exception, strict=False):
                return None
    return proxy
