"""The cluster's own view of its nodes and of its DNS."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from cloudkube.cluster.api import Api

CONTROL_PLANE_LABEL = "node-role.kubernetes.io/control-plane"
RETIRING = "cloudkube/retiring"


@dataclass(frozen=True)
class KubeNode:
    name: str
    addresses: tuple[str, ...]
    control_plane: bool
    ready: bool
    reason: str
    """Why it is not Ready, in the kubelet's words."""
    version: str
    provider_id: str = ""
    created: float = 0
    cordoned: bool = False
    retiring: bool = False
    """cloudkube has begun to take it out of the cluster."""
    silent: bool = False
    """Its kubelet has stopped reporting."""


def list_nodes(api: Api) -> list[KubeNode]:
    return [_read(node) for node in api.plain(api.core.list_node)["items"]]


def _read(node: Any) -> KubeNode:
    about, spec, status = node["metadata"], node["spec"], node["status"]
    condition: Any = next((c for c in status.get("conditions", ()) if c["type"] == "Ready"), {})
    ready = condition.get("status") == "True"
    return KubeNode(
        name=about["name"],
        addresses=tuple(a["address"] for a in status.get("addresses", ()) if a["type"] == "InternalIP"),
        control_plane=CONTROL_PLANE_LABEL in about.get("labels", ()),
        ready=ready,
        reason="" if ready else condition.get("message", ""),
        version=status["nodeInfo"]["kubeletVersion"],
        provider_id=spec.get("providerID", ""),
        created=datetime.fromisoformat(about["creationTimestamp"]).timestamp(),
        cordoned=spec.get("unschedulable", False),
        retiring=RETIRING in about.get("annotations", ()),
        silent=condition.get("status") == "Unknown",
    )


def dns_problem(api: Api) -> str:
    """Empty once a CoreDNS pod is ready."""
    pods = api.call(api.core.list_namespaced_pod, "kube-system", label_selector="k8s-app=kube-dns").items
    if any(c.type == "Ready" and c.status == "True" for pod in pods for c in pod.status.conditions or ()):
        return ""
    return next(filter(None, map(_pod_problem, pods)), "no CoreDNS pod is ready")


def stuck_pods(api: Api) -> list[str]:
    """What holds back the pods that have not started, such as the pod network's."""
    pods = api.call(
        api.core.list_pod_for_all_namespaces, field_selector="status.phase=Pending", limit=50
    ).items
    return list(filter(None, map(_pod_problem, pods)))


def _pod_problem(pod: Any) -> str:
    containers = [*(pod.status.init_container_statuses or ()), *(pod.status.container_statuses or ())]
    waits = [c.state.waiting for c in containers if c.state and c.state.waiting and c.state.waiting.message]
    blocks = [c for c in pod.status.conditions or () if c.type == "PodScheduled" and c.message]
    return next((f"pod {pod.metadata.name}: {w.reason}: {w.message}" for w in (*waits, *blocks)), "")
