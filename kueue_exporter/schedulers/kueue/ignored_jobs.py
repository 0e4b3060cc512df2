"""What in Kueue's configuration, or in a job's namespace, keeps the job from getting a Workload."""

from kueue_exporter.base.text import shell_command
from kueue_exporter.model.findings import Explanation
from kueue_exporter.model.job_kinds import PARENT_KINDS
from kueue_exporter.nodes.related import Related
from kueue_exporter.schedulers.kueue.api import LabelSelector
from kueue_exporter.schedulers.kueue.config import Config

_NAME_LABEL = "kubernetes.io/metadata.name"


def why_ignored(kind: str, namespace: str, found: Related | None, config: Config) -> Explanation | None:
    """The summary is a clause. `found` is the Namespace, if it could be read."""
    if found and found.deleted:
        return Explanation(
            f"the namespace {namespace} is being deleted, so nothing can be created in it",
            "Submit the job in another namespace.",
        )
    framework = "batch/job" if kind == "Job" else PARENT_KINDS[kind].framework if kind in PARENT_KINDS else ""
    if framework and config.frameworks and framework not in config.frameworks:
        return Explanation(
            f"{framework} is not among Kueue's integrations.frameworks",
            f"Ask an administrator to add {framework} there and restart Kueue.",
        )
    selector = config.managed_namespaces
    if selector is None or not (lacking := _unmet(selector, namespace, found)):
        return None
    # With this gate off, a job that names a queue is managed in any namespace.
    if (
        dict(config.feature_gates).get("ManagedJobsNamespaceSelectorAlwaysRespected") is False
        and kind != "Pod"
    ):
        return None
    return Explanation(
        f"Kueue's managedJobsNamespaceSelector leaves out the namespace {namespace}, "
        f"which does not meet {', '.join(lacking[:3])}",
        "Submit the job in a namespace that Kueue manages, or ask an administrator to make this one match.",
        shell_command("kubectl get namespace {name} --show-labels", name=namespace),
    )


def _unmet(selector: LabelSelector, namespace: str, found: Related | None) -> list[str]:
    """Of a Namespace that could not be read, only the name is known."""
    labels = dict(found.labels if found else ()) | {_NAME_LABEL: namespace}
    unmet = [
        (key, f"{key}={value}") for key, value in selector.match_labels.items() if labels.get(key) != value
    ]
    unmet += [(each.key, str(each)) for each in selector.match_expressions if not each.holds(labels)]
    return [words for key, words in unmet if found or key == _NAME_LABEL]
