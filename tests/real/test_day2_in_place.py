"""Machines that cloudkube did not create: upgraded and restored by scripts, and renewing by themselves."""

import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
from cryptography import x509

import cloudkube
from cloudkube.cluster.admin import Admin
from tests.lab import containers, kubernetes, tls
from tests.lab.balancer import Balancer
from tests.lab.network import Network
from tests.lab.node import Node
from tests.lab.outside import sites, web
from tests.lab.proxy import Proxy
from tests.lab.shell import wait_for
from tests.real.clusters import BALANCER, FIRST_WORKER, RenderedCluster
from tests.real.day2 import Writer

pytestmark = pytest.mark.slow

OLD, NEW = "1.33.4", kubernetes.DEFAULT
TIMEOUTS = {"controlPlane": "2m", "loadBalancer": "1m"}
BUCKET = "backups.example"


def run_script(cluster, node, folder, name):
    done = node.run(["bash"], stdin=(cluster.folder / folder / f"{name}.sh").read_text(), check=False)
    print(f"{name}:", done.stdout, done.stderr, flush=True)
    return done


def plain_machine(cluster, name, address, version):
    node = cluster.nodes[name] = Node.boot(
        cluster.network, name, address, b"#cloud-config\n{}", version=version, files=sites.distribution_keys()
    )
    node.wait_for_cloud_init()
    return node


@pytest.fixture(scope="module")
def way_out(cluster):
    """Settings that the nodes have not had so far, and without which they can fetch nothing."""
    authority = tls.authority(cluster.folder, "corporate-authority")
    with Network("192.0.2.0/24") as outside:
        sites.internet(outside, {f"{BUCKET}/": web.folder(cluster.folder)})
        proxy = Proxy(cluster.network, cluster.network.address(6), outside=outside, intercept=authority)
        node = cluster.settings["node"] | {"caBundle": str(authority.certificate)}
        yield {"proxy": {"http": proxy.url}, "node": node}


@pytest.fixture(scope="module")
def short_lived(tmp_path_factory):
    """Asked for first and looked at last, so that its certificates age meanwhile."""
    with Network("10.68.0.0/24") as network:
        # Each renewal restarts the control plane, which must have time to work before the next.
        kubeadm = {"cluster": {"certificateValidityPeriod": "9m"}}
        cluster = RenderedCluster(
            tmp_path_factory.mktemp("short"), network, kubeadm=kubeadm, timeouts=TIMEOUTS
        )
        node = cluster.boot_control_plane()
        cluster.wait()
        first = x509.load_pem_x509_certificate(node.read("/etc/kubernetes/pki/apiserver.crt").encode())
        yield cluster, first.not_valid_after_utc


@pytest.fixture(scope="module")
def cluster(short_lived, tmp_path_factory):
    with Network() as network:
        endpoint, folder = network.address(BALANCER), tmp_path_factory.mktemp("scripts")
        more = {"endpoint": f"{endpoint}:6443", "workers": [{"name": "general"}], "timeouts": TIMEOUTS}
        cluster = RenderedCluster(folder, network, 3, OLD, **more)
        cluster.cloudkube("render", "--format=script", "--out=first")
        Balancer(network, endpoint, cluster.addresses)
        places = {f"control-plane-{n + 1}": address for n, address in enumerate(cluster.addresses)}
        for name, address in {**places, "worker-general": network.address(FIRST_WORKER)}.items():
            plain_machine(cluster, name, address, OLD)
        with ThreadPoolExecutor() as pool:
            list(
                pool.map(lambda name: run_script(cluster, cluster.nodes[name], "first", name), cluster.nodes)
            )
        cluster.cloudkube("wait")
        cluster.writer = Writer(folder / "cluster.yaml")
        yield cluster


def test_scripts_upgrade_the_nodes_in_place_and_only_in_a_safe_order(cluster, way_out):
    cluster.settings |= {"kubernetesVersion": NEW, **way_out}
    cluster.render()
    cluster.cloudkube("upgrade", "--out=new")
    for name, advice in {"worker-general": "every control plane first", "control-plane-1": "drain"}.items():
        refused = run_script(cluster, cluster.nodes[name], "new", name)
        assert (refused.returncode, advice in refused.stdout) == (1, True)
    kube_proxy = []
    with cluster.writer.writing():
        for name, node in cluster.nodes.items():
            cluster.kubectl("drain", name, "--ignore-daemonsets", "--grace-period=1")
            assert run_script(cluster, node, "new", name).returncode == 0
            cluster.kubectl("uncordon", name)
            assert [member.healthy for member in Admin(*cluster.writer.login).members()] == [True] * 3
            image = cluster.kubectl("get", "-nkube-system", "ds/kube-proxy", "-ojsonpath={..image}")
            kube_proxy.append(image.rpartition(":v")[2])
    # It may never be newer than an API server.
    assert kube_proxy == [OLD, OLD, NEW, NEW]
    cluster.cloudkube("wait")
    assert set(cluster.kubectl("get", "nodes", "-ojsonpath={..kubeletVersion}").split()) == {f"v{NEW}"}
    servers = "pods", "-lcomponent=kube-apiserver", "-ojsonpath={..spec.containers[*].image}"
    assert cluster.kubectl("get", "-nkube-system", *servers).count(f":v{NEW}") == 3
    assert "nothing was changed" in run_script(cluster, node, "new", name).stdout


def test_the_cluster_outlives_its_first_certificates(short_lived):
    cluster, expiry = short_lived
    wait_for(lambda: datetime.now(UTC) > expiry, "the first certificates to expire", 600)
    wait_for(lambda: cluster.cloudkube("status", check=False).returncode == 0, "the API")
    # This takes the controller manager, the scheduler, and the API server's way to etcd and the kubelet.
    create = "create", "deployment", "late", f"--image={containers.TEST_IMAGE}", "--", "sh", "-c"
    wait_for(lambda: cluster.kubectl(*create, "echo alive; sleep inf", check=False), "a new deployment")
    wait_for(lambda: "alive" in cluster.kubectl("logs", "deployment/late", check=False), "its log")
    status = wait_for(lambda: cluster.cloudkube("status", "--json", check=False).stdout, "the status")
    assert datetime.fromisoformat(json.loads(status)["certificateExpiry"]) > expiry
    cluster.nodes["control-plane-1"].destroy()


@pytest.mark.parametrize("source", ["/root/backup.zip", f"https://{BUCKET}/copy.zip?signature=xylophone"])
def test_scripts_restore_the_control_plane_from_the_very_file(cluster, way_out, source):
    cluster.settings |= way_out
    cluster.render()
    with cluster.writer.writing():
        version = cluster.settings["kubernetesVersion"]
    backup = cloudkube.backup(cluster.folder / "cluster.yaml").path
    cluster.cloudkube("restore", backup, f"--from={source}", "--format=script", "--out=again")
    names = [f"control-plane-{n}" for n in (1, 2, 3)]
    for name in names:
        cluster.nodes[name].destroy()
    for name, address in zip(names, cluster.addresses, strict=True):
        plain_machine(cluster, name, address, version)
    first = cluster.nodes[names[0]]

    def offer(content):
        if source.startswith("/"):
            first.write(source, content)
        else:
            (cluster.folder / "copy.zip").write_bytes(content)

    missing = run_script(cluster, first, "again", names[0])
    assert (missing.returncode, "xylophone" in missing.stdout + first.console()) == (1, False)
    offer(b"another file")
    assert "sha256 is another" in run_script(cluster, first, "again", names[0]).stdout
    offer(backup.read_bytes())
    for name in names:
        assert run_script(cluster, cluster.nodes[name], "again", name).returncode == 0
    cluster.cloudkube("wait")
    assert cluster.writer.lost() == set()
