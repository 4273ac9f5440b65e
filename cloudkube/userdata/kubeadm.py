"""kubeadm's v1beta4 documents, less what the node fills in: its name, its address, the endpoint."""

from collections.abc import Iterable
from datetime import timedelta
from typing import Any

from cloudkube.node.paths import SCRATCH, SETTINGS
from cloudkube.spec.model import Cluster, Pool
from cloudkube.userdata.merge import merge

Document = dict[str, Any]

API_VERSION = "kubeadm.k8s.io/v1beta4"
TOKEN_LIFETIME = timedelta(hours=4)
CONTROL_PLANE_WAITS = (
    "controlPlaneComponentHealthCheck",
    "kubeletHealthCheck",
    "kubernetesAPICall",
    "etcdAPICall",
    "tlsBootstrap",
)


def init_documents(cluster: Cluster, founder: bool) -> list[Document]:
    init = _document("InitConfiguration") | _control_plane_settings(cluster)
    init["bootstrapTokens"] = [{"ttl": f"{TOKEN_LIFETIME.total_seconds():.0f}s"}] if founder else []
    documents = [merge(init, cluster.kubeadm.init), cluster_document(cluster), kubelet_document(cluster)]
    if cluster.kubeadm.kube_proxy:
        kube_proxy = _document("KubeProxyConfiguration", "kubeproxy.config.k8s.io/v1alpha1")
        documents.append(merge(kube_proxy, cluster.kubeadm.kube_proxy))
    return documents


def cluster_document(cluster: Cluster) -> Document:
    network, version = cluster.network, cluster.kubernetes_version
    names = [cluster.load_balancer.dns_name] if cluster.load_balancer.dns_name else []
    ours = _document("ClusterConfiguration") | {
        "clusterName": cluster.name,
        "kubernetesVersion": f"v{version}",
        "encryptionAlgorithm": "ECDSA-P256",
        "networking": {
            "podSubnet": _joined(network.pod_cidr),
            "serviceSubnet": _joined(network.service_cidr),
            "dnsDomain": network.dns_domain,
        },
        "apiServer": {},
        # No controller works until all have signed in, which the default burst of 30 drags out.
        "controllerManager": {"extraArgs": _arguments({"kube-api-burst": "200"} | _provider(cluster))},
    }
    if version < (1, 33):
        # Without it a control plane's kubelet needs the balancer. Later releases do this by themselves.
        ours["featureGates"] = {"ControlPlaneKubeletLocalMode": True}
    document: Document = merge(ours, cluster.kubeadm.cluster)
    server = document["apiServer"]
    return document | {"apiServer": server | {"certSANs": [*server.get("certSANs", ()), *names]}}


def kubelet_document(cluster: Cluster) -> Document:
    ours = _document("KubeletConfiguration", "kubelet.config.k8s.io/v1beta1") | {"cgroupDriver": "systemd"}
    return dict(merge(ours, cluster.kubeadm.kubelet))


def images_document(cluster: Cluster) -> Document:
    """Only what decides the images' names."""
    keys = ("apiVersion", "kind", "kubernetesVersion", "imageRepository")
    return {key: value for key, value in cluster_document(cluster).items() if key in keys}


def control_plane_join(cluster: Cluster) -> list[Document]:
    join = _document("JoinConfiguration") | _control_plane_settings(cluster)
    join |= {"controlPlane": {}, "discovery": {"file": {"kubeConfigPath": str(SCRATCH / "discovery.conf")}}}
    return [merge(join, cluster.kubeadm.join)]


def worker_join(cluster: Cluster, pool: Pool, pin: str) -> list[Document]:
    labels = ",".join(f"{key}={value}" for key, value in pool.labels.items())
    join = _document("JoinConfiguration") | _node_settings(cluster, {"node-labels": labels})
    join["nodeRegistration"]["taints"] = [taint.model_dump() for taint in pool.taints]
    join["discovery"] = {"bootstrapToken": {"caCertHashes": [pin]}}
    theirs = {key: value for key, value in cluster.kubeadm.join.items() if key != "controlPlane"}
    return [merge(join, theirs)]


def probe_patches(cluster: Cluster) -> dict[str, Any]:
    # kubeadm stretches only the start-up probe. On weak hardware the liveness probe kills for ever too.
    failures = max(8, cluster.timeouts.control_plane // 30)
    patient = _adding("/spec/containers/0/livenessProbe", failureThreshold=failures)
    # CoreDNS gets no query until this passes. It takes the same 30 s of failures as kubeadm's to undo that.
    prompt = _adding("/spec/template/spec/containers/0/readinessProbe", failureThreshold=30, periodSeconds=1)
    patches = {"kube-apiserver": patient, "etcd": patient, "corednsdeployment": prompt}
    return {f"{target}0+json.json": patch for target, patch in patches.items()}


def _adding(path: str, **values: int) -> list[Document]:
    return [{"op": "add", "path": f"{path}/{key}", "value": value} for key, value in values.items()]


def _control_plane_settings(cluster: Cluster) -> Document:
    settings: Document = _node_settings(cluster, {}) | {"patches": {"directory": str(SETTINGS / "patches")}}
    if cluster.schedulable:
        settings["nodeRegistration"]["taints"] = []
    return settings


def _node_settings(cluster: Cluster, kubelet_arguments: dict[str, str]) -> Document:
    timeouts = cluster.timeouts
    return {
        "nodeRegistration": {
            "criSocket": "unix:///run/containerd/containerd.sock",
            "imagePullSerial": False,
            "kubeletExtraArgs": _arguments(kubelet_arguments | _provider(cluster)),
        },
        "timeouts": dict.fromkeys(CONTROL_PLANE_WAITS, f"{timeouts.control_plane}s")
        | {"discovery": f"{timeouts.control_plane + timeouts.load_balancer}s"},
    }


def _provider(cluster: Cluster) -> dict[str, str]:
    return {"cloud-provider": "external" if cluster.external_cloud_provider else ""}


def _document(kind: str, api_version: str = API_VERSION) -> Document:
    return {"apiVersion": api_version, "kind": kind}


def _arguments(values: dict[str, str]) -> list[dict[str, str]]:
    return [{"name": name, "value": value} for name, value in values.items() if value]


def _joined(ranges: Iterable[object]) -> str:
    return ",".join(map(str, ranges))
