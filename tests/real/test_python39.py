"""The node program under the Python of Rocky 9 and Amazon Linux 2023."""

import hashlib
import json

import yaml

from cloudkube.node.paths import KUBELET_CERTIFICATE
from tests.lab import python39, tls
from tests.lab.node import Node
from tests.lab.outside.web import Reply, Site
from tests.real.clusters import RenderedCluster

ADDON = json.dumps({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "from-an-addon"}}).encode()


def test_control_plane_and_worker_come_up_with_an_addon_and_the_users_commands(tmp_path, network):
    routes = {"addons.lab.test/": lambda path: Reply(200, ADDON)}
    Site(network, network.address(7), routes, tls.authority(tmp_path, "unused"))
    cluster = RenderedCluster(
        tmp_path,
        network,
        workers=[{"name": "general"}],
        addons=[{"url": "http://addons.lab.test/one.json", "sha256": hashlib.sha256(ADDON).hexdigest()}],
        node={"postCommands": ["python3 -V > /root/version"], "ntpServers": ["ntp.lab.test"]},
        network={"dnsServers": [network.gateway]},
    )
    cluster.cloudkube("render", "--format", "script", "--out", "out")
    for name, number in ("control-plane-1", 11), ("worker-general", 21):
        node = Node.boot(network, name, network.address(number), None)
        node.wait_for_cloud_init()
        python39.install(node)
        node.run(["bash"], stdin=(tmp_path / "out" / f"{name}.sh").read_text())
        cluster.nodes[name] = node
    cluster.cloudkube("wait", "--timeout", "3m")
    assert [node.read("/root/version")[:10] for node in cluster.nodes.values()] == ["Python 3.9"] * 2
    assert cluster.kubectl("get", "namespace", "from-an-addon", "-o", "name") == "namespace/from-an-addon\n"

    # The certificate that kubeadm embeds would expire. The kubelet turns to its own, and without a restart.
    founder = cluster.nodes["control-plane-1"]
    login = yaml.safe_load(founder.read("/etc/kubernetes/kubelet.conf"))["users"][0]["user"]
    assert login == dict.fromkeys(("client-certificate", "client-key"), str(KUBELET_CERTIFICATE))
    assert founder.run(["journalctl", "-u", "kubelet"]).stdout.count('"Kubelet version"') == 1
