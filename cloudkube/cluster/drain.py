"""Moves a node's pods elsewhere, as their disruption budgets allow."""

from collections.abc import Mapping, Set
from typing import Any

from cloudkube.cluster.api import Api, ApiError
from cloudkube.cluster.nodes import RETIRING

MIRROR = "kubernetes.io/config.mirror"


def retire(api: Api, node: str) -> None:
    """Cordon the node, and mark it so that a later run finishes what this one began."""
    _patch(api, node, "true", True)


def reinstate(api: Api, node: str, cordoned: bool) -> None:
    _patch(api, node, None, cordoned)


def _patch(api: Api, node: str, mark: str | None, cordoned: bool) -> None:
    body = {"metadata": {"annotations": {RETIRING: mark}}, "spec": {"unschedulable": cordoned}}
    api.call(api.core.patch_node, node, body, accept=404)


def losses(api: Api, running: Mapping[str, bool]) -> dict[str, list[str]]:
    """What would be gone for good with each node. `running` says of each whether its pods still run."""
    lost: dict[str, list[str]] = {node: [] for node in running}
    for node in filter(running.get, running):
        for pod in _movable_pods(api, node):
            if not pod.metadata.deletion_timestamp and not _controller(pod):
                lost[node].append(f"pod {_name(pod)}, which no controller would start again")
    for volume in api.call(api.core.list_persistent_volume).items:
        for node in _pinned_to(volume, lost.keys()):
            lost[node].append(f"the data in local volume {volume.metadata.name}")
    return lost


def evict(api: Api, node: str) -> list[str]:
    """Ask once for each pod to go. Says which are still there, and why."""
    staying = []
    for pod in _movable_pods(api, node):
        name, namespace, why = pod.metadata.name, pod.metadata.namespace, "is still shutting down"
        if not pod.metadata.deletion_timestamp:
            eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
            try:
                api.call(api.core.create_namespaced_pod_eviction, name, namespace, eviction, accept=404)
            except ApiError as error:
                # 500 is the answer for a pod under two budgets; 403 for a namespace that is being deleted.
                if error.status not in (403, 429, 500):
                    raise
                why = why if error.status == 403 else "is held by a disruption budget"
        staying.append(f"pod {_name(pod)} {why}")
    return staying


def _movable_pods(api: Api, node: str) -> list[Any]:
    selector = f"spec.nodeName={node},status.phase!=Succeeded,status.phase!=Failed"
    pods = api.call(api.core.list_pod_for_all_namespaces, field_selector=selector).items
    return [p for p in pods if _controller(p) != "DaemonSet" and MIRROR not in (p.metadata.annotations or {})]


def _controller(pod: Any) -> str:
    return next((str(owner.kind) for owner in pod.metadata.owner_references or () if owner.controller), "")


def _pinned_to(volume: Any, nodes: Set[str]) -> set[str]:
    """Those of the nodes that hold the volume, if no other does."""
    affinity = volume.spec.node_affinity
    terms = affinity.required.node_selector_terms if affinity and affinity.required else ()
    rules = [rule for term in terms for rule in (*(term.match_expressions or ()), *(term.match_fields or ()))]
    pinned = {name for r in rules if r.operator == "In" and set(r.values) <= nodes for name in r.values}
    return pinned if volume.status.phase == "Bound" else set()


def _name(pod: Any) -> str:
    return f"{pod.metadata.namespace}/{pod.metadata.name}"
