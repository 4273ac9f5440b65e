"""One cluster on the lab's OpenStack grows, loses a machine, shrinks and is restored.

The tests run in order. For the slow ones, run them all: -m "slow or not slow".
"""

import json
import shutil
import stat

import pytest
import yaml

from tests.lab import containers
from tests.lab.shell import wait_for
from tests.real.day2 import GROWN, cloud_cluster

WEB = {"app": "web"}
WORKLOAD = [
    {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": "web"},
        "spec": {
            "selector": {"matchLabels": WEB},
            "template": {
                "metadata": {"labels": WEB},
                "spec": {
                    "nodeSelector": {"kubernetes.io/hostname": "demo-general-2"},
                    "terminationGracePeriodSeconds": 1,
                    "containers": [
                        {"name": "web", "image": containers.TEST_IMAGE, "command": ["sleep", "inf"]}
                    ],
                },
            },
        },
    },
    {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": "web"},
        "spec": {"minAvailable": 1, "selector": {"matchLabels": WEB}},
    },
]
VOLUME = {
    "apiVersion": "v1",
    "kind": "PersistentVolume",
    "metadata": {"name": "data"},
    "spec": {
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": "1Gi"},
        "csi": {"driver": "cinder.csi.openstack.org", "volumeHandle": "volume-5f1c"},
    },
}
STORAGE = {"accessModes": ["ReadWriteOnce"], "storageClassName": ""}
ON_THE_LAST_WORKER = {"key": "kubernetes.io/hostname", "operator": "In", "values": ["demo-general-3"]}
PRECIOUS = [
    {
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": {"name": "disk"},
        "spec": {
            **STORAGE,
            "capacity": {"storage": "1Gi"},
            "local": {"path": "/srv"},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [ON_THE_LAST_WORKER]}]}},
        },
    },
    {
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {"name": "disk"},
        "spec": {**STORAGE, "volumeName": "disk", "resources": {"requests": {"storage": "1Gi"}}},
    },
    {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "bare"},
        "spec": WORKLOAD[0]["spec"]["template"]["spec"],
    },
]


@pytest.fixture(scope="module")
def cluster(openstack, tmp_path_factory):
    with cloud_cluster(openstack, tmp_path_factory.mktemp("day2"), control_planes=1, workers=1) as cluster:
        yield cluster


@pytest.mark.slow
def test_one_control_plane_becomes_three_and_a_pool_grows(cluster):
    cluster.edit(control_planes=3, workers=3)
    with cluster.writer.writing():
        cluster.cloudkube("up", "--yes")
    cluster.assert_consists_of(*GROWN)
    cluster.kubectl("create", "-f-", stdin=yaml.safe_dump_all(WORKLOAD))


@pytest.mark.slow
def test_a_killed_first_control_plane_is_replaced(cluster):
    with cluster.writer.writing():
        cluster.hardware.node("demo-control-plane-1").kill()
        wait_for(lambda: sum(member.healthy for member in cluster.admin.members()) == 2, "a leader")
        cluster.cloudkube("replace", "demo-control-plane-1", "--yes")
    cluster.assert_consists_of(*GROWN)


@pytest.mark.slow
def test_workers_with_a_local_volume_or_a_pod_of_no_controller_are_not_given_up(cluster):
    cluster.kubectl("create", "-f-", stdin=yaml.safe_dump_all(PRECIOUS))
    cluster.kubectl("wait", "pv/disk", "--for=jsonpath={.status.phase}=Bound", "--timeout=90s")
    cluster.kubectl("wait", "pod/bare", "--for=condition=Ready", "--timeout=90s")
    cluster.edit(workers=1)
    said = cluster.cloudkube("up", "--yes", code=2)
    assert "demo-general-2  cannot go without losing pod default/bare" in said
    assert "demo-general-3  cannot go without losing the data in local volume disk" in said
    cluster.assert_consists_of(*GROWN)
    cluster.kubectl("delete", "-f-", stdin=yaml.safe_dump_all(PRECIOUS))


@pytest.mark.slow
def test_the_cluster_shrinks_once_a_disruption_budget_allows_it(cluster):
    (pod,) = wait_for(lambda: cluster.items("pods", "--field-selector=status.phase=Running"), "the pod")
    held = f"pod default/{pod['metadata']['name']} is held by a disruption budget"
    timeouts = cluster.settings["timeouts"]
    cluster.settings["timeouts"] = timeouts | {"controlPlane": "5s"}
    cluster.edit(workers=1)
    assert f"is not drained after 5 s, and stays: {held}" in cluster.cloudkube("up", "--yes", code=1)
    assert not any(node.cordoned for node in cluster.admin.nodes())

    cluster.settings["timeouts"] = timeouts
    cluster.edit(control_planes=1)
    with cluster.writer.writing():
        process = cluster.start("up", "--yes")
        for line in process.stdout:
            print(line, end="")
            if held in line:
                break
        assert cluster.hardware.node("demo-general-2").running
        cluster.kubectl("delete", "poddisruptionbudget", "web")
        print(process.stdout.read())
        assert process.wait() == 0
    cluster.assert_consists_of("control-plane-1", "general-1")


def test_a_backup_brings_back_the_data_and_the_workers_after_the_control_plane_is_destroyed(cluster):
    with cluster.writer.writing():
        cluster.kubectl("create", "-f-", stdin=json.dumps(VOLUME))
    cluster.cloudkube("backup", "--out", "backup.zip")
    assert stat.S_IMODE((cluster.folder / "backup.zip").stat().st_mode) == 0o600
    assert "works" in cluster.cloudkube("restore", "backup.zip", "--yes", code=2)
    cluster.kubectl("create", "configmap", "too-late")
    worker = cluster.hardware.node("demo-general-1")

    cluster.destroy("demo-control-plane-1")
    assert "cloudkube restore" in cluster.cloudkube("up", "--yes", code=2)
    cluster.cloudkube("restore", "backup.zip", "--yes")

    assert cluster.writer.lost() == set()
    assert "too-late" not in cluster.kubectl("get", "configmaps")
    assert cluster.hardware.node("demo-general-1") is worker
    cluster.assert_runs_a_pod(worker.name)
    cluster.assert_consists_of("control-plane-1", "general-1")


def test_down_names_the_volume_and_the_balancer_that_it_leaves(cluster):
    cluster.kubectl("create", "service", "loadbalancer", "shop", "--tcp=80")
    given = json.dumps({"status": {"loadBalancer": {"ingress": [{"ip": "203.0.113.9"}]}}})
    cluster.kubectl("patch", "service", "shop", "--subresource=status", "--patch", given)
    said = cluster.cloudkube("down", "--yes")
    assert "volume-5f1c of PersistentVolume data" in said
    assert "203.0.113.9 of Service default/shop" in said


@pytest.mark.slow
def test_a_backup_is_restored_on_a_new_network_when_nothing_is_left(cluster):
    shutil.rmtree(cluster.folder / ".cloudkube")
    cluster.settings["network"]["nodeCIDR"] = "10.0.7.0/24"
    cluster.edit()
    cluster.cloudkube("restore", "backup.zip", "--yes")
    assert cluster.writer.acknowledged <= {one["metadata"]["name"] for one in cluster.items("configmaps")}
    assert [node["spec"]["providerID"] for node in cluster.items("nodes")] == [
        f"openstack:///{server.id}"
        for server in sorted(cluster.project.conn.compute.servers(), key=lambda s: s.name)
    ]
