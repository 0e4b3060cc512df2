"""Queue manifests as people write them: valid ones, and each with one mistake."""

from tests.support.kueue import GROUP

MULTIKUEUE = f"{GROUP}/multikueue"


def written(kind, name="main", version="v1beta2", **spec):
    return {"apiVersion": f"{GROUP}/{version}", "kind": kind, "metadata": {"name": name}, "spec": spec}


def group(flavor="a100", resource="cpu", **quota):
    resources = [{"name": resource, "nominalQuota": 8} | quota]
    return {"coveredResources": [resource], "flavors": [{"name": flavor, "resources": resources}]}


def queue(*groups, kind="ClusterQueue", **spec):
    return written(kind, resourceGroups=list(groups or [group()]), **spec)


def checks(*names, **rule):
    return {"admissionChecksStrategy": {"admissionChecks": [{"name": name} | rule for name in names]}}


def flavor(**spec):
    return written("ResourceFlavor", **spec)


def topology(*labels):
    return written("Topology", levels=[{"nodeLabel": label} for label in labels])


def selecting(**requirement):
    return queue(namespaceSelector={"matchExpressions": [{"key": "team"} | requirement]})


_QUOTA = "spec.resourceGroups[0].flavors[0].resources[0]"
_BORROWING = {"borrowWithinCohort": {"policy": "LowerPriority"}}
_PREFERENCE = {"preference": "BorrowingOverPreemption"}
_TAINT = {"key": "spot", "effect": "NoSchedule"}
_HOST = "kubernetes.io/hostname"
# The start of the message, the manifest, and its nearest valid neighbour.
MISTAKES = [
    ("spec.cohort: unknown field; did you mean cohortName?", queue(cohort="x"), queue(cohortName="x")),
    (
        "spec.cohortName: unknown field; did you mean cohort?",
        queue(version="v1beta1", cohortName="x"),
        queue(version="v1beta1", cohort="x"),
    ),
    (
        f"{_QUOTA}.nominalquota: unknown field; did you mean nominalQuota?",
        queue(group(nominalquota=1)),
        queue(),
    ),
    (
        f"{_QUOTA}.nominalQuota: is required",
        queue(group(nominalQuota=None), kind="Cohort"),
        queue(group(nominalQuota=None)),
    ),
    (
        f"{_QUOTA}.nominalQuota: 64GB is not a quantity",
        queue(group(nominalQuota="64GB")),
        queue(group(nominalQuota="64G")),
    ),
    (
        f"{_QUOTA}.nominalQuota: a quantity with a fraction needs quotes",
        queue(group(nominalQuota=0.5), kind="Cohort"),
        queue(group(nominalQuota=0.5)),
    ),
    (
        "spec.fairSharing.weight: a quantity with a fraction needs quotes",
        written("LocalQueue", fairSharing={"weight": 0.5}),
        queue(fairSharing={"weight": 0.5}),
    ),
    ("spec.cohortName: must be a name", queue(cohortName=""), queue(cohortName=None)),
    ("spec.queueingStrategy: must be one of", queue(queueingStrategy=""), queue(queueingStrategy=None)),
    (f"{_QUOTA}.nominalQuota: must not be negative", queue(group(nominalQuota=-1)), queue()),
    (
        f"{_QUOTA}.borrowingLimit: needs spec.cohortName",
        queue(group(borrowingLimit=0)),
        queue(group(borrowingLimit=0), cohortName="x"),
    ),
    (
        f"{_QUOTA}.lendingLimit: must not be above nominalQuota",
        queue(group(lendingLimit=9), cohortName="x"),
        queue(group(lendingLimit=8), cohortName="x"),
    ),
    (
        f"{_QUOTA}.lendingLimit: needs spec.parentName",
        queue(group(lendingLimit=9), kind="Cohort"),
        queue(group(lendingLimit=9), kind="Cohort", parentName="x"),
    ),
    (f"{_QUOTA}.name: must follow coveredResources", queue(group(name="memory")), queue()),
    (
        "spec.resourceGroups[0].flavors[0].resources: must follow coveredResources",
        queue(group() | {"coveredResources": ["cpu", "memory"]}),
        queue(),
    ),
    (
        "spec.resourceGroups[1].flavors: a100 is listed twice",
        queue(group(), group(resource="memory")),
        queue(group(), group("h100", "memory")),
    ),
    ("spec.resourceGroups[1].coveredResources: cpu is listed twice", queue(group(), group("h100")), queue()),
    ("spec.resourceGroups[0].flavors[0].name: must be a name", queue(group("A100")), queue(group("a.100"))),
    ("spec.resourceGroups[0].flavors: must not be empty", queue(group() | {"flavors": []}), queue()),
    (
        "spec.resourceGroups: must be a list, not a map",
        written("ClusterQueue", resourceGroups=group()),
        queue(),
    ),
    ("spec.stopPolicy: must be one of", queue(stopPolicy="hold"), queue(stopPolicy="Hold")),
    (
        "spec.preemption.borrowWithinCohort.policy: must be Never",
        queue(preemption=_BORROWING),
        queue(preemption=_BORROWING | {"reclaimWithinCohort": "Any"}),
    ),
    (
        "spec.flavorFungibility.whenCanBorrow: must be one of",
        queue(flavorFungibility={"whenCanBorrow": "Borrow"}),
        queue(version="v1beta1", flavorFungibility={"whenCanBorrow": "Borrow"}),
    ),
    (
        "spec.flavorFungibility.preference: needs",
        queue(flavorFungibility=_PREFERENCE),
        queue(flavorFungibility=_PREFERENCE | {"whenCanBorrow": "TryNextFlavor"}),
    ),
    (
        "spec.admissionChecksStrategy.admissionChecks[0].onFlavors: h100 is not a flavor",
        queue(**checks("c", onFlavors=["h100"])),
        queue(**checks("c", onFlavors=["a100"])),
    ),
    (
        "spec.namespaceSelector.matchExpressions[0].values: must not be empty",
        selecting(operator="In"),
        selecting(operator="Exists"),
    ),
    (
        "spec.namespaceSelector.team: unknown field; the fields here are matchLabels, matchExpressions",
        queue(namespaceSelector={"team": "a"}),
        queue(namespaceSelector={"matchLabels": {"team": "a"}}),
    ),
    (
        "spec.nodeLabels: a value must be text, not true or false; put it in quotes",
        flavor(nodeLabels={"gpu": True}),
        flavor(nodeLabels={"gpu": "true"}),
    ),
    ("spec.nodeLabels: a key must be", flavor(nodeLabels={"a b": "c"}), flavor(nodeLabels={"a/b": ""})),
    (
        "spec.nodeLabels: is required with topologyName",
        flavor(topologyName="t"),
        flavor(topologyName="t", nodeLabels={"a": "b"}),
    ),
    (
        "spec.nodeTaints: spot:NoSchedule is listed twice",
        flavor(nodeTaints=[_TAINT, _TAINT]),
        flavor(nodeTaints=[_TAINT, _TAINT | {"effect": "NoExecute"}]),
    ),
    (
        "spec.tolerations[0].value: must be empty",
        flavor(tolerations=[_TAINT | {"operator": "Exists", "value": "x"}]),
        flavor(tolerations=[_TAINT | {"operator": "Equal", "value": "x"}]),
    ),
    (f"spec.levels: {_HOST} can only be the last", topology(_HOST, "rack"), topology("rack", _HOST)),
    (
        "spec.controllerName: is required",
        written("AdmissionCheck"),
        written("AdmissionCheck", controllerName="c"),
    ),
    (
        "spec.clusterQueueName: unknown field; did you mean clusterQueue?",
        written("LocalQueue", clusterQueueName="x"),
        written("LocalQueue", clusterQueue="x"),
    ),
]
