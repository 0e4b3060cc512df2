"""Jobs that have ended, each as its Workload and its one Pod."""

from tests.support import pods
from tests.support.kueue import GPU, at, condition

GPU_IS_LOST = "Pod was rejected: Allocate failed due to GPU is lost, which is unexpected"


def out_of_memory(when):
    status = pods.ended(137, when)
    status["containerStatuses"][0]["state"]["terminated"]["reason"] = "OOMKilled"
    return status


def rejected(when, reason="UnexpectedAdmissionError", message=GPU_IS_LOST):
    scheduled = condition("PodScheduled", True, when=when)
    return {"phase": "Failed", "reason": reason, "message": message, "conditions": [scheduled]}


def disrupted(reason, message=""):
    def status(when):
        ended = pods.ended(137, when)
        ended["conditions"].append(condition("DisruptionTarget", True, reason, message, when))
        return ended

    return status


def succeeded(when):
    return pods.ended(0, when)


def crashed(when):
    return pods.ended(1, when)


node_lost = disrupted("DeletionByTaintManager")
drained = disrupted("EvictionByEvictionAPI")
shut_down = disrupted("TerminationByKubelet", "Pod was terminated in response to imminent node shutdown.")


def ended_job(name, how, when, on="n0", namespace="ml", ran=0, gpus=1):
    status, began = how(when), when - ran
    finished = condition("Finished", True, "Succeeded" if how is succeeded else "Failed", when=when)
    return [
        pods.pod(f"{name}-0", status, on, name, gpus, began, {"namespace": namespace}),
        pods.admitted_job(
            name,
            finished,
            gpus=gpus,
            when=began,
            namespace=namespace,
            metadata={"creationTimestamp": at(began)},
        ),
    ]


def node_with(name="n0", offers=4, *conditions, **parts):
    """It has 4 GPUs."""
    node = pods.node(name, offers, **parts)
    node["status"]["capacity"] = {GPU: "4"}
    node["status"]["conditions"] += conditions
    return node
