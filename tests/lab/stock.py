"""User-data that runs plain kubeadm as its documentation says, for comparison."""

import tomllib
from collections.abc import Mapping, Sequence
from typing import Any

import tomli_w
import yaml

from tests.lab import containers, kubernetes, settings

TOKEN = "lab123.0123456789abcdef"
_CERTIFICATE_KEY = "1ab0" * 16
_API = "kubeadm.k8s.io/v1beta4"


def init(
    endpoint: str | None = None,
    *,
    version: str = kubernetes.DEFAULT,
    timeouts: Mapping[str, str] | None = None,
    before: Sequence[str] = (),
) -> bytes:
    """The first control plane. `timeouts` has kubeadm's own keys, and `before` has shell lines."""
    first = {"bootstrapTokens": [{"token": TOKEN}], "certificateKey": _CERTIFICATE_KEY}
    cluster = {"kubernetesVersion": f"v{version}", "networking": {"podSubnet": settings.POD_CIDR}}
    documents = [
        {"apiVersion": _API, "kind": "InitConfiguration", "timeouts": dict(timeouts or {}), **first},
        {
            "apiVersion": _API,
            "kind": "ClusterConfiguration",
            "controlPlaneEndpoint": endpoint or "",
            **cluster,
        },
        {
            "apiVersion": "kubeproxy.config.k8s.io/v1alpha1",
            "kind": "KubeProxyConfiguration",
            **settings.fragment()["kubeadm"]["kubeProxy"],
        },
    ]
    return _user_data("init --upload-certs" if endpoint else "init", documents, version, before)


def join(
    endpoint: str,
    *,
    control_plane: bool = False,
    version: str = kubernetes.DEFAULT,
    timeouts: Mapping[str, str] | None = None,
    before: Sequence[str] = (),
) -> bytes:
    """A worker, or a further control plane, of a cluster that `init` began."""
    token = {"token": TOKEN, "apiServerEndpoint": endpoint, "unsafeSkipCAVerification": True}
    document = {
        "apiVersion": _API,
        "kind": "JoinConfiguration",
        "discovery": {"bootstrapToken": token},
        "timeouts": dict(timeouts or {}),
        "controlPlane": {"certificateKey": _CERTIFICATE_KEY} if control_plane else None,
    }
    return _user_data("join", [document], version, before)


def _user_data(command: str, documents: Sequence[Any], version: str, before: Sequence[str]) -> bytes:
    node = settings.fragment()["node"]
    containerd = {"version": 2, **tomllib.loads(node["containerd"])}
    cri = containerd["plugins"][settings.CRI]
    cri["sandbox_image"] = next(name for name in containers.names(version) if "/pause:" in name)
    # Where Kubernetes' packages put the plug-ins. Debian's containerd would look in a folder of its own.
    cri["cni"]["bin_dir"] = "/opt/cni/bin"
    runc = {"runtime_type": "io.containerd.runc.v2", "options": {"SystemdCgroup": True}}
    cri["containerd"] = {"runtimes": {"runc": runc}}
    config = {
        "write_files": [
            *node["files"],
            {"path": "/etc/containerd/config.toml", "content": tomli_w.dumps(containerd)},
            {"path": "/etc/sysctl.d/kubernetes.conf", "content": "net.ipv4.ip_forward = 1\n"},
            {"path": "/etc/kubeadm.yaml", "content": yaml.safe_dump_all(documents)},
        ],
        "runcmd": [
            "sysctl -p /etc/sysctl.d/kubernetes.conf",
            "systemctl restart containerd",
            *before,
            f"kubeadm {command} --config /etc/kubeadm.yaml",
        ],
    }
    return f"#cloud-config\n{yaml.safe_dump(config)}".encode()
