"""The flags that say where Prometheus is, and how to read GPU use from it."""

from collections.abc import Callable
from functools import partial, wraps
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from kueue_exporter.base.times import parse_duration
from kueue_exporter.cli.options import DURATION, Parsed, flag, together
from kueue_exporter.gpu_use.selector import parse_selector

if TYPE_CHECKING:
    from kueue_exporter.gpu_use.reader import Reader

_SHORTEST_WINDOW, _LONGEST_WINDOW = 1, 86400


class _Header(click.types.StringParamType):
    name = "'name: value'"
    # In the environment, a space would split it.
    envvar_list_splitter = "\n"


def _window(text: str) -> float:
    if not _SHORTEST_WINDOW <= (seconds := parse_duration(text)) <= _LONGEST_WINDOW:
        raise ValueError(f"{text!r} is not between 1s and 24h")
    return seconds


# By their field of Access.
_SIGNING_IN: dict[str, tuple[str, dict[str, Any]]] = {
    "token_file": ("token-file", {"metavar": "FILE", "help": "Holds a bearer token."}),
    "username": ("username", {"metavar": "NAME", "help": "For basic auth."}),
    "password_file": ("password-file", {"metavar": "FILE", "help": "Holds its password."}),
    "headers": (
        "header",
        {"type": _Header(), "multiple": True, "help": "Such as X-Scope-OrgID. Repeatable."},
    ),
    "ca_file": ("ca-file", {"metavar": "FILE", "help": "The authority to trust."}),
    "cert_file": ("cert-file", {"metavar": "FILE", "help": "A client certificate."}),
    "key_file": ("key-file", {"metavar": "FILE", "help": "Its key."}),
    "insecure": ("insecure-skip-verify", {"is_flag": True, "help": "Trust any certificate."}),
}


def access_flags(timeout: str, prefix: str = "") -> Callable[[Any], Any]:
    """The command gets each field of Access but the URL, under its name after the prefix."""
    return together(
        *(
            flag(f"--prometheus.{name}", variable=prefix + field, **settings)
            for field, (name, settings) in _SIGNING_IN.items()
        ),
        flag(
            "--prometheus.timeout",
            variable=f"{prefix}timeout",
            type=DURATION,
            default=timeout,
            help="For each query.",
        ),
    )


def gpu_use_flags(timeout: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """The command gets them as `gpu_reader`, which is None without --prometheus."""
    return partial(_with_gpu_use_flags, timeout)


def _with_gpu_use_flags(timeout: str, command: Callable[..., None]) -> Callable[..., None]:
    @wraps(command)
    def with_reader(
        *, prometheus: str | None, prometheus_selector: str, gpus_idle_after: float, **rest: Any
    ) -> None:
        access = {field: rest.pop(f"prometheus_{field}") for field in (*_SIGNING_IN, "timeout")}
        typed = click.get_current_context().get_parameter_source("prometheus") is ParameterSource.COMMANDLINE
        if typed and rest.get("server"):
            raise click.UsageError("Give either --server or --prometheus: the server reads GPU use itself.")
        reader: Reader | None = None
        if prometheus and not rest.get("server"):
            from kueue_exporter.base.prometheus import Access
            from kueue_exporter.gpu_use import reader as reading

            reader = reading.Reader(Access(prometheus, **access), prometheus_selector, gpus_idle_after)
        command(gpu_reader=reader, **rest)

    return together(
        flag("--prometheus", metavar="URL", help="Read GPU use from this Prometheus-compatible API."),
        flag(
            "--prometheus.selector",
            type=Parsed("matchers", parse_selector),
            default="",
            help='Picks this cluster\'s GPU series, as in cluster="west".',
        ),
        flag(
            "--gpus-idle-after",
            type=Parsed("duration", _window),
            default="30m",
            help="How long a GPU must have done nothing to be idle.",
        ),
        access_flags(timeout, prefix="prometheus_"),
    )(with_reader)
