"""Flags that several commands share."""

import re
from collections.abc import Callable
from functools import wraps
from itertools import chain
from typing import Any, NamedTuple, TypeVar

import click
from click.core import ParameterSource

from kueue_exporter.base.text import check_namespace, check_target
from kueue_exporter.base.times import parse_duration, parse_time
from kueue_exporter.model.accelerators import define_accelerators, parse_rules
from kueue_exporter.web.address import parse_listen_address

F = TypeVar("F", bound=Callable[..., Any])


class Parsed(click.ParamType[Any]):
    """A value that a function reads, and refuses with ValueError."""

    def __init__(self, name: str, parse: Callable[[str], object]) -> None:
        self.name = name
        self._parse = parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._parse(value) if isinstance(value, str) else value
        except ValueError as error:
            self.fail(str(error), param, ctx)


def _address(text: str) -> str:
    parse_listen_address(text)
    return text


def _moment(text: str) -> int:
    if (seconds := parse_time(text)) is None:
        raise ValueError(f"{text!r} is not a time such as 2026-12-25T18:00:00Z")
    return seconds


TIME = Parsed("time", _moment)
DURATION = Parsed("duration", parse_duration)
NAMESPACE = Parsed("name", check_namespace)
TARGET = Parsed("name", check_target)


def flag(*names: str, **settings: Any) -> Callable[[F], F]:
    """An option that can also come from the environment. The first name is the long one."""
    identifier = re.sub(r"[.-]", "_", names[0].removeprefix("--").partition("/")[0])
    variable = settings.pop("variable", identifier)
    return click.option(*names, variable, envvar=f"KUEUE_EXPORTER_{identifier.upper()}", **settings)


def together(*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    def decorate(function: F) -> F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


cluster_flags: Callable[[Any], Any] = together(
    flag(
        "--kubeconfig", metavar="FILE", help="Default: $KUBECONFIG, ~/.kube/config, then the pod's account."
    ),
    flag("--context", metavar="NAME", help="The kubeconfig's context to use."),
)
reading_flags: Callable[[Any], Any] = together(
    flag("--pods-ready-timeout", type=DURATION, help="Overrides Kueue's waitForPodsReady.timeout."),
    flag("--pods-ready-recovery-timeout", type=DURATION, help="Overrides its recoveryTimeout."),
    flag(
        "--kueue-namespace",
        type=NAMESPACE,
        default="kueue-system",
        help="Where Kueue's ConfigMap and Lease are.",
    ),
    flag(
        "--pods/--no-pods",
        default=None,
        help="Read Pods, Nodes, Events and Jobs, for details. Default: each of them if permitted.",
    ),
    flag(
        "--accelerator",
        type=Parsed("name", parse_rules),
        multiple=True,
        expose_value=False,
        callback=lambda _context, _option, given: define_accelerators(chain.from_iterable(given)),
        help="A further accelerator resource. NAME=part is a part of one, NAME=none is none. Repeatable.",
    ),
)
server_flags: Callable[[Any], Any] = together(
    flag(
        "--web.listen-address",
        type=Parsed("address", _address),
        default="127.0.0.1:8080",
        help="Where to serve. :8080 is every interface.",
    ),
    flag("--web.config.file", metavar="FILE", help="TLS and basic auth, in the exporter toolkit's format."),
    flag(
        "--log.level",
        type=click.Choice(["debug", "info", "warn", "warning", "error"], case_sensitive=False),
        default="info",
        help="The lowest level that is logged.",
    ),
    flag(
        "--log.format",
        type=click.Choice(["auto", "json", "text"], case_sensitive=False),
        default="auto",
        help="auto is text on a terminal, else JSON.",
    ),
)
output_flag: Callable[[Any], Any] = flag(
    "--output", "-o", type=click.Choice(["table", "json"]), default="table", help="The output format."
)


class ServerFlags(NamedTuple):
    url: str
    send_token: bool
    token_file: str | None
    ca_file: str | None


def asking_flags(command: Callable[..., None]) -> Callable[..., None]:
    """The command gets them as `server`, which is None without --server. -f wins over the environment's."""

    @wraps(command)
    def with_server(
        *, server: str | None, send_token: bool, token_file: str | None, server_ca: str | None, **rest: Any
    ) -> None:
        typed = click.get_current_context().get_parameter_source("server") is ParameterSource.COMMANDLINE
        if typed and rest.get("filename"):
            raise click.UsageError("Give either --server or -f.")
        asks = server and not rest.get("filename")
        command(server=ServerFlags(server or "", send_token, token_file, server_ca) if asks else None, **rest)

    return together(
        flag("--server", metavar="URL", help="Ask this running exporter rather than the API server."),
        flag("--send-token", is_flag=True, help="Send it the kubeconfig's bearer token."),
        flag("--token-file", metavar="FILE", help="Send it the token in this file."),
        flag("--server-ca", metavar="FILE", help="The CA of its certificate. Default: the system's."),
    )(with_server)
