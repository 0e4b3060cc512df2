"""From a Snapshot of the cluster to every conclusion about it."""

from functools import partial

from kueue_exporter.engine.ended import Endings
from kueue_exporter.engine.incidents import find_incidents
from kueue_exporter.engine.result import Result
from kueue_exporter.engine.troubles import advance_clocks
from kueue_exporter.model.bugs import Bugs
from kueue_exporter.model.failure_rates import advance_hour, rate_findings
from kueue_exporter.model.verdicts import Verdicts
from kueue_exporter.nodes.bad_nodes import find_bad_nodes, node_findings
from kueue_exporter.nodes.cluster import Cluster
from kueue_exporter.nodes.job_uses import mark_idle, measure_jobs
from kueue_exporter.nodes.node_log import advance_log
from kueue_exporter.schedulers.kai.stages import judge_pod_groups
from kueue_exporter.schedulers.kaiwo.stages import inspect_configs
from kueue_exporter.schedulers.kueue.behind_idle import BehindIdle
from kueue_exporter.schedulers.kueue.config import apply_config
from kueue_exporter.schedulers.kueue.controller import Controller
from kueue_exporter.schedulers.kueue.endless.overdue import mark_overdue
from kueue_exporter.schedulers.kueue.endless.overtaking import Overtaking
from kueue_exporter.schedulers.kueue.endless.own_quota import OwnQuota
from kueue_exporter.schedulers.kueue.endless.owner_loops import OwnerLoops
from kueue_exporter.schedulers.kueue.hardware import Hardware
from kueue_exporter.schedulers.kueue.identical import IdenticalWorkloads
from kueue_exporter.schedulers.kueue.observed import mark_unexplained
from kueue_exporter.schedulers.kueue.outages import Outages
from kueue_exporter.schedulers.kueue.pods import WorkloadPods, admitted_links, pod_links
from kueue_exporter.schedulers.kueue.preemptions import mark_preemption_loops, recall_preemptions
from kueue_exporter.schedulers.kueue.queues.first_verdict import first_verdict
from kueue_exporter.schedulers.kueue.queues.order import QueueOrder
from kueue_exporter.schedulers.kueue.queues.routes import Queues
from kueue_exporter.schedulers.kueue.queues.shortages import Shortages
from kueue_exporter.schedulers.kueue.queues.usage import QuotaUsage
from kueue_exporter.schedulers.kueue.result import KueueResult
from kueue_exporter.schedulers.kueue.topology import Topologies
from kueue_exporter.schedulers.kueue.unqueued import UnqueuedJobs
from kueue_exporter.schedulers.kueue.words.endless import EndlessWaits
from kueue_exporter.state.idle_time import advance_idle_times
from kueue_exporter.state.memory import Clocks, Memory
from kueue_exporter.state.snapshot import Snapshot


def evaluate(snapshot: Snapshot, memory: Memory, now: float) -> Result:
    """It reads no clock and does no I/O. Each stage sees only those above it."""
    settings, objects, bugs = snapshot.settings, snapshot.kueue, Bugs()

    # What exists.
    cluster = Cluster(snapshot.cluster, partial(admitted_links, objects.workloads), now)
    queues = Queues(
        objects.local_queues,
        objects.cluster_queues,
        objects.cohorts,
        objects.checks,
        objects.namespace_labels,
    )
    controller = Controller(objects.leases, memory.lease_missing_since, now)
    hardware = Hardware(cluster, objects.flavors, queues, objects.config.derived_resources)
    topologies = Topologies(cluster, objects.topologies, objects.flavors, queues)

    # Each Workload by itself: its own status, Kueue's configuration, its Pods and their Nodes, its queues.
    workloads = apply_config(objects.workloads, objects.config, settings.timeouts)
    workloads, preemptions = recall_preemptions(workloads, memory.preemptions)
    owner_loops = OwnerLoops(workloads, cluster, objects.owner_preemptions)
    pods = WorkloadPods(
        owner_loops.workloads, cluster, hardware, objects.checks, controller, memory.past_pods, bugs
    )
    outages = Outages(cluster, objects.workloads, pods.faults.values())
    verdicts = Verdicts.of(pods.workloads, partial(first_verdict, queues), bugs)

    # Each Workload among the others.
    identical = IdenticalWorkloads(verdicts, queues, topologies.place)
    verdicts = identical.revise(verdicts)
    verdicts = mark_preemption_loops(verdicts, bool(preemptions or owner_loops.loops), now)
    order = QueueOrder(verdicts, queues)
    verdicts = order.revise(verdicts)
    verdicts = controller.revise(verdicts)
    usage = QuotaUsage(verdicts, queues, objects.flavors)
    shortages = Shortages(pods.workloads, usage, order)
    verdicts = shortages.revise(verdicts)
    own_quota = OwnQuota(verdicts, cluster, queues, order, usage)
    verdicts = own_quota.revise(verdicts)
    overtaking = Overtaking(verdicts, usage, objects.transitions.runs, now)
    verdicts = overtaking.revise(verdicts)
    verdicts = mark_unexplained(verdicts, pods.observer)
    verdicts = mark_overdue(verdicts, pods)
    endless = EndlessWaits(own_quota, overtaking, owner_loops)

    # Which running Workloads leave their GPUs idle, and who waits behind them.
    readings = snapshot.gpu_use and snapshot.gpu_use.as_of(now)
    earlier_uses = memory.uses if memory.readings is readings else None
    uses = measure_jobs(verdicts, cluster, pod_links, readings, earlier_uses)
    behind_idle = BehindIdle(verdicts, uses, queues, usage, shortages)
    verdicts = mark_idle(verdicts, uses, behind_idle.waiters)

    # Jobs that never got a Workload, and the other schedulers.
    unqueued = UnqueuedJobs(cluster, objects, now)
    stages = controller, outages, hardware, pods, identical, order, usage, shortages, endless, unqueued
    kueue = KueueResult(verdicts, objects, cluster, queues, *stages, uses, behind_idle, now)
    kai = (
        judge_pod_groups(snapshot.kai, cluster, objects.workloads, readings, bugs, now)
        if snapshot.kai
        else None
    )
    kaiwo = (
        inspect_configs(snapshot.kaiwo, memory.kaiwo_faults, controller.down, bugs, now)
        if snapshot.kaiwo
        else None
    )

    # The jobs that have finished or gone since the last evaluation.
    endings = Endings(kueue, kai, snapshot.endings, memory.endings)
    schedulers = [each for each in (kueue, kai) if each]
    idle_times = advance_idle_times(memory.idle_times, schedulers, endings.unrecorded, readings)

    # The nodes that are at fault, and where too many jobs have failed.
    node_log = advance_log(memory.node_log, cluster, endings.jobs, now)
    bad_nodes = find_bad_nodes(cluster, node_log, now)
    last_hour = advance_hour(memory.last_hour, endings.jobs, node_log.is_spot, now)
    jobs = [each.jobs for each in schedulers]
    failing = [*node_findings(cluster, bad_nodes), *rate_findings(last_hour, bad_nodes, jobs)]

    # Troubles, with how long each has lasted.
    timed = partial(advance_clocks, max_groups=settings.max_groups, now=now)
    remembered = Memory(
        timed(memory.kueue_clocks, objects.sources, kueue.findings, kueue),
        timed(memory.kai_clocks, kai.objects.sources, kai.findings, kai) if kai else Clocks(),
        timed(memory.kaiwo_clocks, kaiwo.objects.sources, kaiwo.findings, None) if kaiwo else Clocks(),
        pods.past,
        preemptions,
        controller.missing_since,
        kaiwo.faults if kaiwo else {},
        endings=endings.reported,
        node_log=node_log,
        last_hour=last_hour,
        idle_times=idle_times,
        readings=readings,
        uses=uses,
        failure_clocks=timed(memory.failure_clocks, [*jobs, cluster.nodes, cluster.pods], failing, None),
    )

    # Incidents: each root fault once, with all that it holds up.
    findings = [finding for each in (kueue, kaiwo, kai) if each for finding in each.findings]
    with_jobs = [(each, remembered.clocks_of(each.kind).of_jobs) for each in schedulers]
    incidents = find_incidents(findings + failing, with_jobs, now)

    return Result(now, snapshot, kueue, kai, kaiwo, incidents, remembered, bugs, endings, bad_nodes)
