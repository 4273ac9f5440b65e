"""What each node is given."""

import json
import tomllib
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from cloudkube.errors import InputError
from cloudkube.spec import parse
from cloudkube.state import Placement, State
from cloudkube.userdata import Payloads, cloud_config, download_hosts, gzipped
from cloudkube.userdata.containerd import CRI_1, CRI_2_IMAGES

STATE = State.new()
PLACEMENT = Placement("api.corp.example:6443", addresses=("10.0.0.11", "10.0.0.12", "10.0.0.13"))
PASSWORD = "s3cr@t %$ pw"


def payloads(folder=Path(), **settings):
    text = yaml.safe_dump({"name": "demo", "workers": [{"name": "general"}]} | settings)
    return Payloads(parse(text, folder / "cluster.yaml"), STATE, environ={"PW": PASSWORD})


def worker(**settings):
    made = payloads(**settings)
    return made.worker(made.cluster.workers[0])


def corporate_ca():
    key = rsa.generate_private_key(65537, 2048)
    name = x509.Name.from_rfc4514_string("CN=Corp Root CA,O=Corp,C=US")
    now = datetime.now(UTC)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now, now + timedelta(days=9))
    builder = builder.add_extension(x509.BasicConstraints(True, None), True)
    return builder.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)


def test_control_plane_with_a_proxy_and_a_corporate_ca_fits_ec2(tmp_path):
    (tmp_path / "ca.pem").write_bytes(corporate_ca())
    proxy = {"http": "http://svc:secret@proxy.corp.example:3128", "noProxy": [".corp.example"]}
    payload = payloads(tmp_path, proxy=proxy, node={"caBundle": "ca.pem"}).control_plane(1)
    assert len(gzipped(cloud_config(payload, PLACEMENT))) <= 16384


def test_worker_gets_the_pin_and_no_key():
    data = cloud_config(worker(), PLACEMENT).decode()
    assert STATE.authorities.pin in data
    keys = [pem.splitlines()[1] for name, pem in STATE.authorities.files.items() if name.endswith(".key")]
    assert len(keys) == 4
    assert not any(key in data for key in keys)


def test_secrets_are_all_in_the_secrets_file():
    login = {"username": "svc", "passwordEnv": "PW"}
    mirror = {"url": "https://mirror.corp.example/x", **login}
    payload = payloads(
        proxy={"http": "http://svc@proxy.corp.example:3128", "passwordEnv": "PW"},
        mirrors={
            "packages": {"kubernetes": mirror},
            "registries": {"registry.k8s.io": mirror},
            "manifests": {"raw.githubusercontent.com": mirror},
        },
        node={"files": [{"path": "/etc/key", "content": "s3cr-file", "permissions": "0600"}]},
    ).control_plane(1)
    public = payload.config_file.text + payload.program_file.text
    for secret in "s3cr", "c3ZjOnMzY3", STATE.founding_token, "BEGIN EC PRIVATE":
        assert secret not in public
        assert secret in payload.secrets_file.text
    assert "s3cr" not in repr(payload)


def test_timeouts_govern_kubeadms_own_waits():
    made = payloads(timeouts={"controlPlane": "20m", "loadBalancer": "1h"})
    config = made.control_plane(1).config
    for document in (
        config["init"][0],
        config["join"][0],
        made.worker(made.cluster.workers[0]).config["join"][0],
    ):
        waits = dict(document["timeouts"])
        assert waits.pop("discovery") == "4800s"
        assert set(waits.values()) == {"1200s"}
        assert "kubernetesAPICall" in waits
    liveness = [step for patch in config["patches"].values() for step in patch if "liveness" in step["path"]]
    assert [step["value"] for step in liveness] == [40, 40]


def test_users_arguments_merge_with_ours_by_name():
    extra = {"controllerManager": {"extraArgs": {"cloud-provider": "", "v": 2}}}
    _, cluster, _ = (
        payloads(externalCloudProvider=True, kubeadm={"cluster": extra}).control_plane(1).config["init"]
    )
    arguments = [(each["name"], each["value"]) for each in cluster["controllerManager"]["extraArgs"]]
    assert arguments == [("kube-api-burst", "200"), ("cloud-provider", ""), ("v", "2")]
    assert cluster["networking"]["podSubnet"] == "10.244.0.0/16"


def test_control_plane_added_later_gets_no_token_and_cannot_found():
    payload = Payloads(payloads().cluster, STATE, founding=False).control_plane(2)
    assert STATE.founding_token not in cloud_config(payload, PLACEMENT).decode()
    assert not payload.config["founder"]


def test_containerd_follows_the_format_of_the_users_part():
    assert tomllib.loads(worker().config["containerd"])["plugins"][CRI_1]["cni"]["bin_dir"] == "/opt/cni/bin"
    newer = worker(node={"containerd": f'[plugins."{CRI_2_IMAGES}"]\nmax_concurrent_downloads = 9'}).config
    settings = tomllib.loads(newer["containerd"])
    assert (settings["version"], newer["needsContainerd2"]) == (3, True)
    assert {"max_concurrent_downloads", "pinned_images"} <= set(settings["plugins"][CRI_2_IMAGES])


def test_cgroup_drivers_that_disagree_are_refused():
    theirs = f'[plugins."{CRI_1}".containerd.runtimes.runc.options]\nSystemdCgroup = false'
    with pytest.raises(InputError, match="cgroup driver"):
        worker(node={"containerd": theirs})
    assert (
        "SystemdCgroup = false"
        in worker(kubeadm={"kubelet": {"cgroupDriver": "cgroupfs"}}).config["containerd"]
    )


@pytest.mark.parametrize(
    ("path", "root"),
    [
        ("", "/v2"),
        ("/k8s-proxy", "/v2/k8s-proxy"),
        ("/v2/k8s-proxy/", "/v2/k8s-proxy"),
        ("/artifactory/api/docker/k8s", "/artifactory/api/docker/k8s/v2"),
        ("/repository/k8s", "/repository/k8s/v2"),
    ],
)
def test_registry_mirror_keeps_its_path_prefix(path, root):
    payload = worker(mirrors={"registries": {"registry.k8s.io": f"https://mirror.corp.example{path}"}})
    _, text = payload.secrets["secretFiles"]["/etc/containerd/certs.d/registry.k8s.io/hosts.toml"]
    assert list(tomllib.loads(text)["host"]) == [f"https://mirror.corp.example{root}"]


def test_flannel_is_set_to_the_pod_ranges():
    network = {"podCIDR": ["10.50.0.0/16", "fd00:50::/56"], "serviceCIDR": ["10.96.0.0/16", "fd00:96::/112"]}
    [flannel] = payloads(network=network).control_plane(1).config["manifests"]
    settings = json.loads("{" + flannel["edits"][0][1] + "}")
    assert settings == {"Network": "10.50.0.0/16", "EnableIPv6": True, "IPv6Network": "fd00:50::/56"}


def test_mirror_replaces_its_upstream_among_the_hosts_to_allow():
    hosts = download_hosts(
        payloads(mirrors={"packages": {"kubernetes": "https://m.corp.example/k8s"}}).cluster
    )
    assert "pkgs.k8s.io" not in hosts
    assert {"m.corp.example", "registry.k8s.io", "ghcr.io", "raw.githubusercontent.com"} <= set(hosts)


@pytest.mark.parametrize(
    ("settings", "closed"),
    [
        ({"cloud": "openstack"}, ["80 reject", "80 reject"]),
        ({"cloud": "aws"}, ["80 reject", "80 meta skuid != 0 reject"]),
        ({"node": {"metadataAccess": "host"}}, ["80 reject"]),
        ({"node": {"metadataAccess": "pods"}}, []),
    ],
)
def test_metadata_service_is_closed_as_far_as_the_settings_say(settings, closed):
    _, rules = worker(**settings).config["files"]["/etc/cloudkube/guard.nft"]
    lines = [line for line in rules.splitlines() if "169.254.169.254" in line]
    assert [line.partition("dport ")[2].removesuffix(" with tcp reset") for line in lines] == closed
