"""Running a kubeconfig's credential plugin.

The `kubernetes` package's runner blocks, has no timeout, and goes on anonymously when the plugin fails.
"""

import asyncio
import base64
import json
import os
import signal
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process
from contextlib import suppress

import msgspec

from kueue_exporter.base.errors import ExporterError
from kueue_exporter.kube.auth.kubeconfig import Entry, Profile
from kueue_exporter.kube.decoding import UNDECODABLE, decode_leniently
from kueue_exporter.kube.meta import Wire

# Short enough to report a hung plugin within two minutes. A person who must log in gets longer.
_TIMEOUT_SECONDS = 30
_INTERACTIVE_TIMEOUT_SECONDS = 300
_REAP_SECONDS = 0.3
_LONGEST_OUTPUT = 2**20


class Issued(Wire, frozen=True):
    token: str = ""
    client_certificate_data: str = ""
    client_key_data: str = ""
    expiration_timestamp: str | None = None


class _ExecCredential(Wire, frozen=True):
    status: Issued


async def run_plugin(profile: Profile) -> Issued:
    plugin: Entry = profile.user.values["exec"]
    on_terminal = os.isatty(0) and sys.stderr.isatty()
    try:
        command = str(plugin["command"])
        if os.sep in command:
            command = str(profile.user.folder / command)
        interactive = on_terminal and plugin.get("interactiveMode") != "Never"
        environment = {str(item["name"]): str(item["value"]) for item in plugin.get("env") or ()}
        environment["KUBERNETES_EXEC_INFO"] = _exec_info(profile, plugin, interactive)
        process = await asyncio.create_subprocess_exec(
            command,
            *map(str, plugin.get("args") or ()),
            env=os.environ | environment,
            stdin=None if interactive else DEVNULL,
            stdout=PIPE,
            # What it says may hold a credential, so it goes to a person or nowhere, never to a log.
            stderr=None if sys.stderr.isatty() else DEVNULL,
            # So that its children can be ended with it. On a terminal it stays where it can prompt.
            start_new_session=not on_terminal,
        )
    except (AttributeError, KeyError, TypeError, ValueError):
        raise ExporterError("the exec entry in the kubeconfig is malformed") from None
    except OSError as error:
        hint = "".join(f" {word}" for word in str(plugin.get("installHint") or "").split())
        raise ExporterError(f"cannot run credential plugin {command}: {error.strerror}.{hint}") from None
    timeout = _INTERACTIVE_TIMEOUT_SECONDS if interactive else _TIMEOUT_SECONDS
    try:
        return await asyncio.wait_for(_answer(process, command), timeout)
    except TimeoutError:
        raise ExporterError(f"credential plugin {command} gave no answer in {timeout} s") from None
    finally:
        await _end(process, with_children=not on_terminal)


async def _answer(process: Process, command: str) -> Issued:
    assert process.stdout is not None
    try:
        await process.stdout.readexactly(_LONGEST_OUTPUT)
        raise ExporterError(f"credential plugin {command} printed more than 1 MiB")
    except asyncio.IncompleteReadError as ended:
        output = ended.partial
    if status := await process.wait():
        raise ExporterError(f"credential plugin {command} failed with exit status {status}")
    with suppress(*UNDECODABLE):
        issued = decode_leniently(output, msgspec.json.Decoder(_ExecCredential)).status
        if issued.token or issued.client_certificate_data:
            return issued
    raise ExporterError(f"credential plugin {command} printed no ExecCredential with a token or certificate")


async def _end(process: Process, with_children: bool) -> None:
    """A plugin that has finished may have started an agent, which is left to run."""
    assert process.stdout is not None
    if process.returncode is None or not process.stdout.at_eof():
        with suppress(ProcessLookupError, PermissionError):
            if with_children:
                os.killpg(process.pid, signal.SIGKILL)
            else:
                process.kill()
        # Reaps it and closes the pipe, unless a child that got away holds that open.
        with suppress(TimeoutError):
            await asyncio.wait_for(process.communicate(), _REAP_SECONDS)


def _exec_info(profile: Profile, plugin: Entry, interactive: bool) -> str:
    spec: Entry = {"interactive": interactive}
    if plugin.get("provideClusterInfo"):
        values = profile.cluster.values
        passed_on = ("server", "tls-server-name", "insecure-skip-tls-verify", "proxy-url")
        spec["cluster"] = cluster = {key: values[key] for key in passed_on if key in values}
        if authority := profile.cluster.material("certificate-authority"):
            cluster["certificate-authority-data"] = base64.b64encode(authority).decode()
        for extension in values.get("extensions") or ():
            if extension.get("name") == "client.authentication.k8s.io/exec":
                cluster["config"] = extension.get("extension")
    return json.dumps({"apiVersion": plugin.get("apiVersion"), "kind": "ExecCredential", "spec": spec})
