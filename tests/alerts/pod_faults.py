"""Stories with Pods and Nodes: the ClusterQueue `team`, whose flavor has nodes of 4 GPUs."""

from kueue_exporter.gpu_use.readings import PodUse, Readings
from tests.support import failures, pods
from tests.support.kueue import GPU, T0, cluster_queue, condition, local_queue, pending, workload


def queue(reserved):
    usage = [{"name": "a100", "resources": [{"name": GPU, "total": str(reserved)}]}]
    made = cluster_queue(gpus=16)
    return made | {"status": made["status"] | {"flavorsReservation": usage}}


def with_nodes(story, count=1, reserved=4):
    story.installed.update(pods.KINDS)
    nodes = [pods.node(f"n{number}") for number in range(count)]
    return story.put_all([local_queue(), queue(reserved), pods.flavor(pool="gpu"), *nodes])


def job(story, name, during, *statuses, on="", gpus=1):
    """Admitted in the first of these minutes. Its Pod has a status for each, and then keeps the last."""
    when = 60 * during[0]
    story.put_all([pods.batch_job(name, created=when), pods.admitted_job(name, gpus=gpus, when=when)], during)
    for age, minute in enumerate(during):
        status = statuses[min(age, len(statuses) - 1)]
        story.put(pods.pod(f"{name}-0", status, on, name, gpus, when), [minute])
    return story


def stuck_terminating(story, during):
    overdue = pods.deleted(60 * during[0] - 30, grace=30)
    with_nodes(story).put(pods.pod("old-0", pods.running(), "n0", "old", 4, metadata=overdue), during)
    return job(story, "train", during, pods.unschedulable(when=60 * during[0]))


def quota_exceeds_hardware(story, during):
    with_nodes(story).put(queue(5), during)
    job(story, "other", story.always, pods.running(), on="n0", gpus=4)
    return job(story, "train", during, pods.unschedulable(when=60 * during[0]))


def webhook_broken(story, during):
    when = 60 * during[0]
    refusal = pods.event("FailedCreate", "Job/train", pods.failed_call(), when)
    refusal["firstTimestamp"] = refusal["lastTimestamp"]
    with_nodes(story).put(refusal, range(during[0], story.length))
    return story.put_all([pods.batch_job(created=when), pods.admitted_job(when=when)], during)


def scheduler_down(story, during):
    with_nodes(story)
    for name in ("train", "tune"):
        job(story, name, during, {"phase": "Pending"})
    return story


def no_workload(story, during):
    labels = {pods.QUEUE: "main", "kueue.x-k8s.io/priority-class": "urgent"}
    return with_nodes(story).put(pods.batch_job(suspend=True, labels=labels, created=60 * during[0]), during)


def failing(how, *namespaces):
    """A job in each, which are an hour old when the fault is to end. The last one begins it."""

    def fault(story, during):
        with_nodes(story)
        for number, namespace in enumerate(namespaces):
            when = 60 * during[0] if number else 60 * during.stop - 3600
            jobs = failures.ended_job(f"run-{number}", how, when, namespace=namespace)
            story.put_all(jobs, range(during[0] if number else 0, story.length))
        return story

    return fault


def rejecting(story, during):
    """Until it is cordoned."""
    with_nodes(story).put(pods.node("n0", unschedulable=True), range(during.stop, story.length))
    when = 60 * during[0]
    rejected = [pods.pod(f"run-{n}", failures.rejected(when), "n0", created=when) for n in range(3)]
    return story.put_all(rejected, range(during[0], story.length))


def gpu_fault(story, during):
    xid = condition("SysLogsXIDError", True, "Xid79", when=60 * during[0])
    return with_nodes(story).put(failures.node_with("n0", 3, xid), during)


def idle_gpus(story, during, failing=()):
    """The job is idle all along, and another waits in these minutes. Prometheus fails in others."""
    with_nodes(story, count=4, reserved=4)
    story.put_all([pods.batch_job(created=-7200), pods.admitted_job(gpus=4, when=-7200)])
    story.put(pods.pod("train-0", pods.running(-7200), "n0", gpus=4, created=-7200))
    short = (
        "couldn't assign flavors to pod set main: "
        f"insufficient unused quota for {GPU} in flavor a100, 4 more needed"
    )
    when = 60 * during[0]
    story.put(workload("next", pending(short, when=when), gpus=16, created=when), during)

    def gpu_use(minute):
        now = T0 + 60 * minute
        readings = Readings(now, {("ml", "train-0"): PodUse(4, 4, T0 - 3600)})
        return readings.failed("it is down", now) if minute in failing else readings

    story.gpu_use = gpu_use
    return story
