"""One abnormal fact about an object that a job depends on."""

from enum import IntEnum, auto

import msgspec

from kueue_exporter.model.findings import Subject
from kueue_exporter.model.mentions import quoted

MOST_OBSERVATIONS = 10
# `waiting` is a promise that it clears by itself, and after this long that is no longer believed.
PATIENCE_SECONDS = 600
NEVER = 2**62


class Depth(IntEnum):
    """Causes before effects."""

    NAMESPACE = auto()
    # A Pod that serves the job from outside it: a node's plugin, a webhook's server, an operator.
    SERVICE = auto()
    # What is to add nodes: a ProvisioningRequest, a NodePool, a NodeClaim.
    SUPPLY = auto()
    CLAIM = auto()
    NODE = auto()
    # What the kubelet or a controller says of a Pod.
    POD = auto()
    CONTAINER = auto()
    OWNER = auto()
    # What sets the failing Pods apart from the others.
    PEERS = auto()
    # It only repeats that something else has failed, or that something takes long.
    EFFECT = auto()
    # It is abnormal, and nothing ties it to this job's trouble.
    ASIDE = auto()


class Observation(msgspec.Struct, frozen=True, gc=False):
    object: Subject
    reason: str
    message: str
    since: int
    depth: Depth
    # From then on the job does not merely wait.
    due: int = NEVER
    count: int = 1
    # How many objects of its kind say the same.
    objects: int = 1
    # The message is our own sentence, which follows the object's name. Otherwise it is the cluster's.
    ours: bool = False
    # Where the facts single out what to do.
    advice: str = ""
    commands: tuple[str, ...] = ()
    # It can name nothing of another tenant's.
    private: bool = False
    # Where the kubelet says it of Pods that are all on one node.
    node: str = ""

    @property
    def text(self) -> str:
        return self.message if self.ours or self.private else quoted(self.message)
