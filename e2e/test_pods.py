"""Jobs that are admitted and do not run. Here the fix must make the Pods run."""

from e2e.team import GPU, PATIENCE, pod_spec
from tests.support.programs import eventually

TAINT = {"key": "example.com/reserved", "effect": "NoSchedule"}
ALL_GPUS = {"resources": {"limits": {GPU: 4}}}


def test_an_image_that_cannot_be_pulled(team):
    team.queues()
    team.job("train", image="missing")
    team.expect("train", "submit the job again", detail="image_pull_failed")
    team.submit_again("train")
    team.runs("train")


def test_a_flavor_whose_labels_no_node_has(team):
    team.queues_with_a_node(labels={"pool": "other"})
    team.job("train")
    team.expect("train", "add such nodes", detail="no_matching_node")
    team.node("added")
    team.runs("train")


def test_a_pod_that_is_larger_than_any_node(team):
    team.queues_with_a_node(cpu=2)
    team.node("second", cpu=2)
    team.job("train", cpu=4)
    team.expect("train", "Ask for less in each Pod", detail="pod_too_large")
    team.submit_again("train", cpu=2, count=2)
    team.runs("train")


def test_a_cordoned_pool(team):
    node = team.queues_with_a_node(unschedulable=True)
    team.job("train")
    team.expect("train", "uncordons", detail="nodes_unavailable")
    team.patch("Node", node, spec={"unschedulable": False})
    team.runs("train")


def test_a_taint(team):
    team.queues_with_a_node(taints=[TAINT])
    team.job("train")
    team.expect("train", TAINT["key"], detail="node_taint")
    team.submit_again("train", tolerations=[TAINT | {"operator": "Exists"}])
    team.runs("train")


def test_a_pod_that_bypasses_the_queues_fills_the_node(team):
    node = team.queues_with_a_node(cpu=4)
    team.make("Pod", pod_spec(cpu=4, nodeName=node), "squatter")
    team.job("train")
    team.expect("train", "Pods that bypass the queues stopped", detail="nodes_full")
    team.delete("Pod", "squatter")
    team.runs("train")


def test_a_flavor_that_is_corrected(team):
    team.queues_with_a_node(labels={"pool": f"{team.name}-real"})
    team.job("train")
    team.expect("train", "correct the flavor's nodeLabels", detail="no_matching_node")
    assert "nominalQuota" not in team.incident("quota_exceeds_hardware")["advice"]
    team.patch("ResourceFlavor", spec={"nodeLabels": {"pool": f"{team.name}-real"}})
    team.running_job("later", cpu=1)
    # Its Pods keep the selector that they were admitted with.
    team.expect("train", "deactivate and reactivate", detail="no_matching_node", trouble="pods_not_ready")
    team.requeue("train")
    team.runs("train")


def test_a_node_selector_that_no_node_has(team):
    team.queues_with_a_node(labels={"disk": "ssd"})
    team.job("train", nodeSelector={"disk": "sdd"})
    team.expect("train", "Correct the job's node selector", detail="no_matching_node")
    team.submit_again("train", nodeSelector={"disk": "ssd"})
    team.runs("train")


def test_a_taint_that_the_flavor_comes_to_tolerate(team):
    team.queues_with_a_node(taints=[TAINT])
    team.job("train")
    team.expect("train", "admitted from then on", detail="node_taint")
    team.patch("ResourceFlavor", spec={"tolerations": [TAINT | {"operator": "Exists"}]})
    team.running_job("later", cpu=1)
    team.expect("train", detail="node_taint")
    team.submit_again("train")
    team.runs("train")


def test_pinned_to_a_tainted_node(team):
    node = team.queues_with_a_node(taints=[TAINT])
    team.job("train", nodeSelector={"kubernetes.io/hostname": node})
    team.expect("train", "Have the taint removed", detail="node_taint")
    team.patch("Node", node, spec={"taints": None})
    team.runs("train")


def test_nodes_that_offer_no_accelerator(team):
    node = team.queues_with_a_node({GPU: 4})
    team.job("train", **ALL_GPUS)
    team.expect("train", "device plugin", detail="pod_too_large")
    team.set_node_status(node, allocatable={GPU: 4}, capacity={GPU: 4})
    team.runs("train")


def test_fragmented_nodes(team):
    nodes = team.queues_with_a_node({"cpu": 12}, cpu=6), team.node("second", cpu=6)
    for node in nodes:
        team.running_job(f"on-{node}", cpu=3, nodeSelector={"kubernetes.io/hostname": node})
    team.job("train", cpu=4)
    team.expect("train", "Smaller Pods would start sooner", detail="nodes_fragmented")
    team.submit_again("train", cpu=2, count=2)
    team.runs("train")
    team.submit_again("train", cpu=4)
    team.expect("train", "It starts when one node has room", detail="nodes_fragmented")
    team.delete("Job", f"on-{nodes[0]}")
    team.runs("train")


def test_more_quota_than_hardware(team):
    team.queues_with_a_node({GPU: 8}, gpus=4)
    team.running_job("holder", **ALL_GPUS)
    team.job("train", **ALL_GPUS)
    team.expect("train", "promises more than its nodes have", trouble="quota_exceeds_hardware")
    assert "deactivate and reactivate" in team.incident("quota_exceeds_hardware")["advice"]
    team.patch("ClusterQueue", spec=team.quota({GPU: 4}))
    team.requeue("train")
    team.expect("train", detail="quota_in_use", trouble=None)
    team.delete("Job", "holder")
    team.runs("train")


def test_a_pod_that_is_stuck_terminating(team):
    team.queues_with_a_node({GPU: 4}, gpus=4)
    team.running_job("old", terminationGracePeriodSeconds=1, **ALL_GPUS)
    team.delete("Job", "old")
    team.job("train", **ALL_GPUS)
    team.expect("train", "still Terminating", detail="nodes_full", trouble="pods_stuck_terminating")
    team.run(team.incident("pods_stuck_terminating"), "delete")
    team.runs("train")


def test_a_node_that_is_lost_for_good(team):
    node = team.queues_with_a_node()
    team.running_job("train")
    spare = team.node("spare")
    team.set_node_status(node, conditions=[{"type": "Ready", "status": "Unknown"}])
    team.expect("train", "deleting the Node removes its Pods", detail="node_lost")
    team.delete("Node", node)
    # Kubernetes waits up to a minute for the Node to come back.
    eventually(lambda: [pod["spec"].get("nodeName") for pod in team.pods()] == [spare], 60 + PATIENCE, 1)
    team.runs("train")


def test_a_missing_claim(team):
    team.queues()
    team.job("train", volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}])
    team.expect("train", "Create the claim", detail="volume_unavailable")
    size, access = {"storage": "1Gi"}, {"accessModes": ["ReadWriteOnce"]}
    team.make("PersistentVolume", access | {"capacity": size, "hostPath": {"path": "/data"}})
    team.make("PersistentVolumeClaim", access | {"resources": {"requests": size}}, "data")
    team.runs("train")


def test_a_scheduling_gate(team):
    team.queues()
    team.job("train", schedulingGates=[{"name": "example.com/licence"}])
    team.expect("train", "example.com/licence", detail="pods_gated")
    team.patch("Pod", team.pods()[0]["metadata"]["name"], spec={"schedulingGates": None})
    team.runs("train")


def test_a_scheduler_that_does_not_run(team):
    team.queues()
    team.job("train", schedulerName="absent")
    team.expect("train", "check the Pod's schedulerName", detail="unschedulable")
    team.submit_again("train")
    team.runs("train")


def test_a_refusal_that_only_the_scheduler_can_explain(team):
    team.queues()
    apart = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"job-name": "train"}}}
    affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}}
    team.job("train", count=2, affinity=affinity)
    team.expect("train", "anti-affinity", detail="unschedulable")
    team.node("second")
    team.runs("train")
