"""What the web config file asks for, read again whenever it or a file that it names has changed."""

import ssl
import stat
from dataclasses import dataclass
from pathlib import Path

from aiolimiter import AsyncLimiter

from kueue_exporter.base.errors import ExporterError
from kueue_exporter.base.logs import get_logger
from kueue_exporter.base.text import printable, shorten
from kueue_exporter.web.security.config_file import HttpSettings, RateLimit, TlsSettings, parse_web_config
from kueue_exporter.web.security.tls import server_context

log = get_logger(__name__)

# The most that a Kubernetes Secret can hold.
_MAX_FILE_BYTES = 1024 * 1024
_MAX_ERROR_LENGTH = 400


@dataclass(frozen=True, slots=True)
class Policy:
    tls: TlsSettings
    context: ssl.SSLContext | None
    users: dict[str, str]
    headers: dict[str, str]
    limiter: AsyncLimiter | None

    @property
    def authenticates(self) -> bool:
        return bool(self.users) or self.tls.requires_certificate


class PolicyFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._stamps: dict[Path, object] = {}
        try:
            self._policy = self._load()
        except ValueError as error:
            raise ExporterError(self._describe(error)) from None

    def current(self) -> Policy:
        """The last good policy. A renewal writes a certificate and its key one after the other."""
        if any(_stamp(path) != stamp for path, stamp in self._stamps.items()):
            try:
                self._replace(self._load())
                log.info("web config reloaded", file=str(self._path))
            except ValueError as error:
                log.error("keeping the previous web config", error=self._describe(error))
        return self._policy

    def _replace(self, new: Policy) -> None:
        # An empty or half-written file is valid YAML, and must not open the door.
        if self._policy.context and not new.context:
            raise ValueError("switching TLS off takes a restart")
        if self._policy.authenticates and not new.authenticates:
            raise ValueError("switching authentication off takes a restart")
        self._policy = new

    def _load(self) -> Policy:
        self._stamps = {}
        config = parse_web_config(self._read(self._path))
        tls = config.tls_server_config or TlsSettings()
        headers = (config.http_server_config or HttpSettings()).headers or {}
        rate = config.rate_limit or RateLimit()
        return Policy(
            tls=tls,
            context=server_context(tls, self._read_beside) if tls.enabled else None,
            users=config.basic_auth_users or {},
            headers={name: value.strip() for name, value in headers.items() if value.strip()},
            limiter=AsyncLimiter(rate.burst, rate.burst * rate.seconds) if rate.seconds else None,
        )

    def _read_beside(self, name: str) -> bytes:
        if "-----BEGIN" in name or "\n" in name:
            raise ValueError("a key that ends in _file takes a path, not the content")
        return self._read(self._path.parent / name)

    def _read(self, path: Path) -> bytes:
        self._stamps[path] = _stamp(path)
        name = "it" if path == self._path else str(path)
        try:
            # Opening a pipe would block the event loop.
            if not stat.S_ISREG(path.stat().st_mode):
                raise ValueError(f"{name} is not a regular file")
            with path.open("rb") as file:
                content = file.read(_MAX_FILE_BYTES + 1)
        except OSError as error:
            raise ValueError(f"cannot read {name}: {error.strerror}") from None
        if len(content) > _MAX_FILE_BYTES:
            raise ValueError(f"{name} is larger than 1 MiB")
        return content

    def _describe(self, error: ValueError) -> str:
        return printable(f"web config file {self._path}: {shorten(str(error), _MAX_ERROR_LENGTH)}")


def _stamp(path: Path) -> object:
    try:
        status = path.stat()
    except OSError as error:
        return error.errno
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
