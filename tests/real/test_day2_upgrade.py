"""Long changes to clusters on the lab's OpenStack."""

import pytest
import yaml

from tests.lab import kubernetes
from tests.lab.shell import wait_for
from tests.real.day2 import cloud_cluster

pytestmark = pytest.mark.slow

OLD, NEW = "1.33.4", kubernetes.DEFAULT
# The line of progress after which each run is killed: every kind of step, on one machine or another.
KILLS = [
    "backup: creating",
    "server demo-control-plane-1b: creating",
    "demo-control-plane-1b: start",
    "demo-control-plane-1b: ready",
    "demo-control-plane-1: leaving etcd",
    "server demo-control-plane-2: deleting",
    "demo-control-plane-3: deleted",
    "server demo-general-1b: created",
]


def coredns_image(cluster):
    return cluster.kubectl("get", "-nkube-system", "deploy/coredns", "-ojsonpath={..image}")


def test_an_upgrade_that_is_killed_at_each_step_finishes_and_loses_no_write(openstack, tmp_path):
    with cloud_cluster(openstack, tmp_path, 3, 1, OLD) as cluster:
        old_dns = coredns_image(cluster)
        cluster.edit(version="1.35.1")
        assert "skips a minor" in cluster.cloudkube("up", "--yes", code=2)
        cluster.edit(version=NEW)
        with cluster.writer.writing():
            for moment in KILLS:
                with cluster.start("up", "--yes") as process:
                    for line in process.stdout:
                        print(line, end="", flush=True)
                        if moment in line:
                            process.kill()
                            break
                assert process.returncode == -9
            cluster.cloudkube("up", "--yes")

        cluster.assert_consists_of(*(f"control-plane-{n}b" for n in "123"), "general-1b")
        assert {node.version for node in cluster.admin.nodes()} == {f"v{NEW}"}
        stored = cluster.kubectl("get", "-nkube-system", "cm/kubeadm-config", "-ojsonpath={.data.*}")
        assert yaml.safe_load(stored)["kubernetesVersion"] == f"v{NEW}"
        assert cluster.kubectl("get", "-nkube-system", "ds/kube-proxy", "-ojsonpath={..image}").endswith(NEW)
        assert coredns_image(cluster) != old_dns
        assert list((tmp_path / ".cloudkube/demo/backups").glob("*.zip"))
        assert "No changes" in cluster.cloudkube("plan")
        cluster.edit(version=OLD)
        assert "cannot go back" in cluster.cloudkube("up", "--yes", code=2)


def test_five_control_planes_become_three_and_a_lost_quorum_is_restored(openstack, tmp_path):
    with cloud_cluster(openstack, tmp_path, 3, 0) as cluster:
        with cluster.writer.writing():
            for count in (5, 3):
                cluster.edit(control_planes=count)
                cluster.cloudkube("up", "--yes")
                cluster.assert_consists_of(*(f"control-plane-{n + 1}" for n in range(count)))
        cluster.cloudkube("backup", "--out", "backup.zip")
        cluster.hardware.node("demo-control-plane-1").kill()
        cluster.destroy("demo-control-plane-2")
        assert "enough for a quorum" in cluster.cloudkube("restore", "backup.zip", "--yes", code=2)
        cluster.destroy("demo-control-plane-1")
        balancers = cluster.project.conn.load_balancer
        (pool,) = balancers.pools()
        wait_for(lambda: {m.operating_status for m in balancers.members(pool)} == {"ERROR"}, "the outage")
        cluster.cloudkube("restore", "backup.zip", "--yes")
        assert cluster.writer.lost() == set()
        cluster.assert_consists_of(*(f"control-plane-{n}" for n in "123"))

        # With fixed addresses, a working control plane must go before its successor can come.
        old = {node.name: node for node in cluster.admin.nodes()}
        cluster.settings["controlPlane"]["addresses"] = [old[name].addresses[0] for name in sorted(old)]
        cluster.edit()
        with cluster.writer.writing():
            cluster.cloudkube("replace", "demo-control-plane-1", "--yes")
        cluster.assert_consists_of(*(f"control-plane-{n}" for n in "123"))
        new = {node.name: node for node in cluster.admin.nodes()}
        assert [name for name in old if old[name].provider_id != new[name].provider_id] == [min(old)]
        assert all(old[name].addresses == new[name].addresses for name in old)


def test_a_new_machine_that_fails_stops_the_roll_and_the_change_can_be_taken_back(openstack, tmp_path):
    with cloud_cluster(openstack, tmp_path, 1, 0) as cluster, cluster.writer.writing():
        stored = ("get", "-nkube-system", "cm/kubeadm-config", "-ojsonpath={.data}")
        before = cluster.kubectl(*stored)
        cluster.settings["node"]["postCommands"] = ["false"]
        cluster.settings["kubeadm"]["cluster"] = {"apiServer": {"extraArgs": {"event-ttl": "2h"}}}
        cluster.edit()
        assert "demo-control-plane-1b  failed to start" in cluster.cloudkube("up", "--yes", code=1)
        assert "event-ttl" in cluster.kubectl(*stored)
        del cluster.settings["node"]["postCommands"], cluster.settings["kubeadm"]["cluster"]
        cluster.edit()
        cluster.cloudkube("up", "--yes")
        cluster.assert_consists_of("control-plane-1")
        assert cluster.kubectl(*stored) == before
        cluster.cloudkube("replace", "demo-control-plane-1", "--yes")
        cluster.assert_consists_of("control-plane-1b")
