"""The same operations on the stand-in for AWS, where Nodes are not named after their machines.

The tests run in order.
"""

import pytest
import yaml
from kubernetes import client

import cloudkube
from cloudkube.cluster.admin import Admin
from cloudkube.cluster.api import connect
from tests.lab import kubernetes
from tests.lab.aws.machines import booting
from tests.lab.shell import wait_for
from tests.real.day2 import GROWN, Writer
from tests.real.test_aws_cluster import Cluster

pytestmark = pytest.mark.slow

OLD, NEW = "1.33.4", kubernetes.DEFAULT


def add_ons(writer):
    """The stored version, and the images of kube-proxy and CoreDNS."""
    with connect(*writer.login) as api:
        stored = api.core.read_namespaced_config_map("kubeadm-config", "kube-system").data
        apps = client.AppsV1Api(api.connection)
        proxy = apps.read_namespaced_daemon_set("kube-proxy", "kube-system")
        dns = apps.read_namespaced_deployment("coredns", "kube-system")
    images = (each.spec.template.spec.containers[0].image for each in (proxy, dns))
    return yaml.safe_load(stored["ClusterConfiguration"])["kubernetesVersion"], *images


@pytest.fixture(scope="module", params=["nlb", "classic"])
def cluster(request, tmp_path_factory):
    with booting({"version": OLD}) as (account, hardware):
        settings = {"controlPlane": {"count": 1}, "kubernetesVersion": OLD, "cloud": "aws"}
        settings["aws"] = {"loadBalancerType": request.param}
        cluster = Cluster(tmp_path_factory.mktemp("aws"), account, hardware, **settings)
        cluster.run("up", "--yes")
        cluster.writer = Writer(cluster.folder / "cluster.yaml")
        yield cluster


def change(cluster, **settings):
    file = cluster.folder / "cluster.yaml"
    file.write_text(yaml.safe_dump(yaml.safe_load(file.read_text()) | settings))
    with cluster.writer.writing():
        cluster.run("up", "--yes")


def assert_consists_of(cluster, *names):
    """Instances, Nodes, etcd's members and the balancers' all agree."""
    admin, account = Admin(*cluster.writer.login), cluster.account
    machines = [account.instances[key] for key in account.inventory()["instance"]]
    assert sorted(machine.name for machine in machines) == [f"demo-{name}" for name in names]
    assert {node.name: node.ready for node in admin.nodes()} == {each.hostname: True for each in machines}
    addresses = sorted(machine.address for machine in machines if "control-plane" in machine.name)
    assert sorted(member.address for member in admin.members()) == addresses
    assert all(sorted(balancer.members) == addresses for balancer in cluster.hardware.balancers.values())


def test_the_cluster_grows(cluster):
    change(cluster, controlPlane={"count": 3}, workers=[{"name": "general", "count": 3}])
    assert_consists_of(cluster, *GROWN)


def test_a_killed_first_control_plane_is_replaced_by_its_nodes_name(cluster):
    admin, first = Admin(*cluster.writer.login), "demo-control-plane-1"
    with cluster.writer.writing():
        cluster.hardware.node(first).kill()
        wait_for(lambda: sum(member.healthy for member in admin.members()) == 2, "a leader")
        cluster.run("replace", cluster.site.instance(first).hostname, "--yes")
    assert_consists_of(cluster, *GROWN)


def test_the_cluster_shrinks(cluster):
    change(cluster, controlPlane={"count": 1}, workers=[{"name": "general", "count": 1}])
    assert_consists_of(cluster, "control-plane-1", "general-1")


def test_the_cluster_is_upgraded(cluster):
    old_dns = add_ons(cluster.writer)[2]
    cluster.hardware.boot_options["version"] = NEW
    change(cluster, kubernetesVersion=NEW)
    assert_consists_of(cluster, "control-plane-1b", "general-1b")
    assert {node.version for node in Admin(*cluster.writer.login).nodes()} == {f"v{NEW}"}
    stored, proxy, dns = add_ons(cluster.writer)
    assert (stored, proxy.rpartition(":")[2]) == (f"v{NEW}", f"v{NEW}")
    assert dns != old_dns


def test_the_cluster_is_restored(cluster):
    backup = cloudkube.backup(cluster.folder / "cluster.yaml").path
    cluster.site.delete_machine("demo-control-plane-1b")
    cluster.run("restore", str(backup), "--yes")
    assert cluster.writer.lost() == set()
    assert_consists_of(cluster, "control-plane-1", "general-1b")
