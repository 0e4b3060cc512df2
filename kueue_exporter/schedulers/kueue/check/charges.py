"""What Kueue charges to quota for a Pod: its requests once transformed, and the devices that it claims."""

from collections import Counter
from collections.abc import Mapping

from kueue_exporter.kube.quantity import MILLI, parse_quantity
from kueue_exporter.model.job import Amounts
from kueue_exporter.schedulers.kueue.check.answers import CannotJudge, never
from kueue_exporter.schedulers.kueue.check.manifests import ClaimTemplateSpec, Manifest, PodSpec
from kueue_exporter.schedulers.kueue.check.sources import CheckingKueue
from kueue_exporter.schedulers.kueue.config import Config, DeviceClassMapping


def for_quota(
    config: Config, request: Amounts, by_driver: Mapping[str, str], claimed: Counter[str]
) -> Amounts:
    asked, outputs = dict(request), Counter[str]()
    charged = Counter(asked)
    for rule in (each for each in config.transformations if each.input in asked):
        amount = asked[rule.input] * asked.get(rule.multiply_by, MILLI)
        for name, factor in rule.outputs.items():
            try:
                outputs[name] += amount * parse_quantity(factor)
            except ValueError:
                raise CannotJudge(
                    f"Kueue's transformation of {rule.input} has no quantity for {name}"
                ) from None
        if rule.strategy == "Replace":
            del charged[rule.input]
    for name, amount in outputs.items():
        # Kueue rounds each Pod's amount up: cpu to thousandths, and the rest to whole numbers.
        unit = 1 if name == "cpu" else MILLI
        charged[name] += -(-max(amount, 0) // (MILLI * MILLI * unit)) * unit
    for name in asked.keys() & by_driver.keys():
        del charged[name]
        charged[by_driver[name]] += asked[name]
    return tuple((charged + claimed).items())


def backed_by_devices(kueue: CheckingKueue) -> dict[str, str]:
    """The extended resources that a mapped DeviceClass serves, each with its name in quota."""
    if dict(kueue.config.feature_gates).get("KueueDRAIntegrationExtendedResource") is False:
        return {}
    return {
        name: mapping.name
        for each in kueue.device_classes.records()
        if (name := each.spec.extended_resource_name)
        and (mapping := _mapping_of(kueue.config, each.metadata.name))
    }


def of_claims(
    kueue: CheckingKueue, job: Manifest, namespace: str, pod: PodSpec, notes: list[str]
) -> Counter[str]:
    claimed = Counter[str]()
    if pod.resource_claims and not kueue.config.device_classes:
        raise CannotJudge("resourceClaims: no deviceClassMappings can be seen in Kueue's configuration")
    for claim in pod.resource_claims:
        if not (name := claim.resource_claim_template_name):
            raise never(
                f"Kueue admits no job that names a ResourceClaim, as its claim {claim.name} does.",
                "Use a ResourceClaimTemplate.",
            )
        for request in _template(kueue, job, name, namespace).spec.devices.requests:
            devices = request.exactly or request
            if (
                not devices.device_class_name
                or devices.admin_access
                or devices.allocation_mode != "ExactCount"
            ):
                raise never(
                    f"Kueue cannot count the devices of ResourceClaimTemplate {name}.",
                    "Ask for an exact count of one DeviceClass, without firstAvailable or adminAccess.",
                )
            mapping = _mapping_of(kueue.config, devices.device_class_name)
            if mapping is None:
                raise never(
                    f"DeviceClass {devices.device_class_name} is not in Kueue's deviceClassMappings.",
                    "Use a DeviceClass that is, or ask an administrator to map this one.",
                )
            if mapping.sources:
                raise CannotJudge(f"resourceClaims: Kueue charges {mapping.name} by what each device offers")
            claimed[mapping.name] += devices.count * MILLI
        notes.append("Its claims are judged by quota alone, and not by which devices are free.")
    return claimed


def _mapping_of(config: Config, device_class: str) -> DeviceClassMapping | None:
    return next((each for each in config.device_classes if device_class in each.device_class_names), None)


def _template(kueue: CheckingKueue, job: Manifest, name: str, namespace: str) -> ClaimTemplateSpec:
    if name in job.claim_templates:
        return job.claim_templates[name]
    if found := kueue.claim_templates.get(name, namespace):
        return found.spec
    if kueue.claim_templates.lacks(name, namespace):
        raise never(
            f"Its ResourceClaimTemplate {name} does not exist in namespace {namespace}.", "Create it first."
        )
    raise CannotJudge(f"resourceClaims: ResourceClaimTemplate {name} cannot be seen")
