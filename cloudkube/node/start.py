"""Phases `images` and `start` of a control plane."""

from __future__ import annotations

import json
import re
from pathlib import Path

from .api import ADMIN_CONF, admin_client, redirected
from .causes import CONFIG_INVALID, CONTROL_PLANE_TOO_SLOW, INCONCLUSIVE
from .context import Node, Wait
from .decide import FOUND, PEER_PORT, etcd_client, own_members, peer_url
from .failure import Failure
from .https import ask
from .kubeadm import run_kubeadm
from .machine import API_PORT, host_port
from .paths import KUBELET_CERTIFICATE, KUBELET_CONF, KUBERNETES, PKI, read, write
from .process import persist

# kubeadm init in two halves: every founder runs the first, and one of them the second. Run as one,
# with the add-ons skipped, it would store them as disabled, and upgrades would pass them by.
NODE_PHASES = "certs kubeconfig etcd control-plane kubelet-start wait-control-plane mark-control-plane"
CLUSTER_PHASES = "upload-config bootstrap-token addon"
UNUSED_PHASES = "preflight upload-certs show-join-command kubelet-finalize"


def check_and_pull(node: Node) -> None:
    """kubeadm's preflight, which pulls the images side by side. It would refuse a second run's files."""
    if not (PKI / "ca.key").exists():
        persist(node, "images", lambda: run_kubeadm(node, "init phase preflight", cause=CONFIG_INVALID))


def start_control_plane(node: Node) -> None:
    if node.status.get("started"):
        return
    founding = node.status["way"] == FOUND
    write_patches(node, founding)
    try:
        if founding:
            with redirected(node, node.address) as prefix:
                run_kubeadm(node, "init", f"{UNUSED_PHASES} {CLUSTER_PHASES}", prefix)
            finalize_kubelet(node)
        else:
            join_control_plane(node)
    except Failure as failure:
        if failure.cause == INCONCLUSIVE and "handshake timeout" in failure.evidence:
            raise Failure(CONTROL_PLANE_TOO_SLOW, failure.evidence) from None
        raise
    node.remember(started=True)


def finalize_kubelet(node: Node) -> None:
    """As kubeadm's phase, less its restart: the kubelet that runs uses the rotated certificate already."""
    if KUBELET_CERTIFICATE.exists():
        text = re.sub(r"(client-\w+)-data: \S+", rf"\1: {KUBELET_CERTIFICATE}", read(KUBELET_CONF))
        write(KUBELET_CONF, text, 0o600)
    else:
        run_kubeadm(node, "init phase kubelet-finalize all")


def write_patches(node: Node, founding: bool) -> None:
    """A patch stays out of the configuration that kubeadm stores for later joins."""
    patches = dict(node.config["patches"])
    addresses = node.late["addresses"] or [node.address]
    # etcd knows a member by its URL. The name here only has to be right for this node.
    members = [f"{node.name if a == node.address else i}={peer_url(a)}" for i, a in enumerate(addresses)]
    flag = "--initial-cluster=" + ",".join(members)
    patches["etcd9+json.json"] = [{"op": "add", "path": "/spec/containers/0/command/-", "value": flag}]
    folder = Path(node.config["init" if founding else "join"][0]["patches"]["directory"])
    for name, patch in patches.items():
        write(folder / name, json.dumps(patch))
    if not founding:
        (folder / "etcd9+json.json").unlink()


def join_control_plane(node: Node) -> None:
    """With credentials made from the CAs, so that no token is needed."""
    admin = admin_client(node)
    skipped = "preflight"
    if (KUBERNETES / "manifests/etcd.yaml").exists():
        skipped += " check-etcd"
    else:
        remove_dead_member(node)
    server = host_port(node.peer, API_PORT)
    wait = Wait(node, "the API of " + node.peer)
    while True:
        reply = ask(admin, server, "GET /api/v1/nodes?labelSelector=node-role.kubernetes.io/control-plane")
        if reply.status == 200:
            break
        wait.tick(Failure(INCONCLUSIVE, str(reply)), 1)
    for old in json.loads(reply.body)["items"]:
        if node.address in (entry["address"] for entry in old["status"].get("addresses", ())):
            ask(admin, server, "DELETE /api/v1/nodes/" + old["metadata"]["name"])
    write(Path(node.config["join"][0]["discovery"]["file"]["kubeConfigPath"]), read(ADMIN_CONF), 0o600)
    with redirected(node, node.peer) as prefix:
        run_kubeadm(node, "join", skipped, prefix)


def remove_dead_member(node: Node) -> None:
    """The member at this machine's address is the one that it replaces."""
    etcd = etcd_client()
    wait = Wait(node, "etcd to have a quorum")
    while True:
        reply = ask(etcd, host_port(node.peer, PEER_PORT), "GET /members")
        if reply.status == 200:
            dead = own_members(node.address, reply)
            if not dead:
                return
            body = {"ID": str(dead[0]["id"])}
            reply = ask(etcd, host_port(node.peer, 2379), "POST /v3/cluster/member/remove", body, patience=8)
        fix = "Bring back the other control planes, or restore a backup."
        wait.tick(Failure(INCONCLUSIVE, str(reply), fix))
