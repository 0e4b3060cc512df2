"""The Helm chart, through the real helm."""

import base64
import json
import subprocess

import yaml

from tests.support.programs import ROOT, program

CHART = ROOT / "charts" / "kueue-exporter"
EVERY_OPTION = {
    option: {"enabled": True}
    for option in [
        "serviceMonitor",
        "prometheusRule",
        "rulesConfigMap",
        "dashboards",
        "networkPolicy",
        "podDisruptionBudget",
    ]
}


def helm(*arguments, values=None):
    command = [program("helm"), *map(str, arguments), *([] if values is None else ["--values=-"])]
    return subprocess.run(command, input=json.dumps(values), capture_output=True, text=True, check=False)


def render(values=None, release="kueue-exporter", namespace="monitoring", chart=CHART):
    result = helm("template", release, chart, f"--namespace={namespace}", values=values)
    assert result.returncode == 0, result.stderr
    return [item for item in yaml.load_all(result.stdout, yaml.CSafeLoader) if item]


def refusal(values, chart=CHART):
    result = helm("template", chart, values=values)
    assert result.returncode != 0
    return result.stderr


def of_kind(objects, kind):
    return [item for item in objects if item["kind"] == kind]


def only(objects, kind):
    (item,) = of_kind(objects, kind)
    return item


def pod_of(objects):
    (controller,) = (each for each in objects if each["kind"] in ("Deployment", "StatefulSet"))
    return controller["spec"]["template"]


def container_of(objects):
    (container,) = pod_of(objects)["spec"]["containers"]
    return container


def files_of(item):
    """A Secret or a ConfigMap, as a Pod sees it."""
    decode = base64.b64decode if item["kind"] == "Secret" else str.encode
    return {name: decode(content) for name, content in item.get("data", {}).items()}


def named(objects, kind, name):
    (item,) = [item for item in of_kind(objects, kind) if item["metadata"]["name"] == name]
    return item


def arguments_with_mounts(objects, folder):
    """The container's arguments, with its volume written to `folder` as the kubelet would write it."""
    container = container_of(objects)
    (_, mount), (_, volume) = container["volumeMounts"], pod_of(objects)["spec"]["volumes"]
    for source in volume["projected"]["sources"]:
        ((kind, reference),) = source.items()
        for name, content in files_of(named(objects, kind[0].upper() + kind[1:], reference["name"])).items():
            (folder / name).write_bytes(content)
    return [argument.replace(mount["mountPath"], str(folder)) for argument in container["args"]]
