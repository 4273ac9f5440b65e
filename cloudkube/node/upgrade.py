"""Upgrades or reconfigures a node where it stands."""

from __future__ import annotations

import copy
import json
import re
import urllib.parse

from .api import redirected
from .causes import CONFIG_INVALID, INCONCLUSIVE, LOAD_BALANCER_UNREACHABLE
from .context import Node, Wait
from .decide import FOUND, PEER_PORT, etcd_client
from .failure import Failure
from .https import ask, tls_client
from .kubeadm import write_documents
from .machine import check_machine, host_port
from .packages import install_packages
from .paths import KUBELET_CONF, SETTINGS, read
from .process import attempt, run
from .reconfigure import call_api, store_configuration
from .script import FINGERPRINT, fingerprint
from .start import write_patches

COMPONENTS = "etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"
# What kubeadm gives each component by itself.
COMPONENT_SECONDS = 300
UNCHANGED = "Nothing was changed."


def release_in(text: str) -> list[int]:
    return [int(part) for part in re.findall(r"v1\.(\d+)\.(\d+)", text)[0]]


def own_node(node: Node, path: str) -> str:
    login = "--kubeconfig", KUBELET_CONF, "--request-timeout=10s"
    return run(node, "kubectl", *login, "get", "node", node.name, f"--output=jsonpath={{{path}}}")


def admit_upgrade(node: Node) -> None:
    """The script's checks, before it installs anything. Passing them makes the node unfinished again."""
    if not KUBELET_CONF.exists() or not node.status:
        raise Failure(CONFIG_INVALID, "this machine is not in the cluster", "Use `cloudkube render` for it.")
    if read(FINGERPRINT) == fingerprint(node):
        return
    check_machine(node)
    wanted, running = release_in(node.config["version"]), release_in(own_node(node, "..kubeletVersion"))
    if not running <= wanted < [running[0] + 2]:
        seen = f"this node runs 1.{running[0]}.{running[1]}, and the script is for {node.config['version']}"
        raise Failure(CONFIG_INVALID, seen, "Go forward, one minor release at a time. " + UNCHANGED)
    if "index" in node.config:
        before = json.loads(read(SETTINGS / "config.json"))["init"][1]["networking"]
        if before != node.config["init"][1]["networking"]:
            raise Failure(CONFIG_INVALID, f"the cluster must keep {before}", "Change it back. " + UNCHANGED)
        require_other_members(node)
    else:
        require_upgraded_api(node, wanted)
    if wanted[0] > running[0] and "true" not in own_node(node, ".spec.unschedulable"):
        fix = f"Run `kubectl drain {node.name} --ignore-daemonsets` first. " + UNCHANGED
        raise Failure(CONFIG_INVALID, "a new minor release needs a drained node", fix)
    node.remember(phase="check", status="start")


def require_other_members(node: Node) -> None:
    """This node's etcd is about to restart."""
    etcd = etcd_client()
    reply = ask(etcd, host_port(node.address, PEER_PORT), "GET /members")
    urls = [member["peerURLs"][0] for member in json.loads(reply.body)] if reply.status == 200 else []
    for host in [str(urllib.parse.urlsplit(url).hostname) for url in urls] or [node.address]:
        reply = ask(etcd, host_port(host, 2379), "GET /health", patience=5)
        if reply.status != 200:
            fix = "Mend that control plane first, or the quorum would be at risk. " + UNCHANGED
            raise Failure(INCONCLUSIVE, f"etcd at {host} is not healthy: {reply}", fix)


def require_upgraded_api(node: Node, wanted: list[int]) -> None:
    # Enough to go round a round-robin balancer twice.
    for _ in range(10):
        reply = ask(tls_client(node.config["ca"]), node.endpoint, "GET /version")
        if reply.status != 200:
            fix = "Try again when every control plane is in service. " + UNCHANGED
            raise Failure(LOAD_BALANCER_UNREACHABLE, f"{node.endpoint} did not answer: {reply}", fix)
        if release_in(json.loads(reply.body)["gitVersion"])[0] < wanted[0]:
            fix = "Upgrade every control plane first. " + UNCHANGED
            raise Failure(CONFIG_INVALID, f"{node.endpoint} does not serve 1.{wanted[0]} yet", fix)


def install_kubeadm(node: Node) -> None:
    """Phase `packages`. A new kubelet may not start before kubeadm has rewritten its flags."""
    recipes = node.config["recipes"]
    first = [{**r, "steps": [re.sub(r" kubelet[=-]\S+", "", step) for step in r["steps"]]} for r in recipes]
    node.config["recipes"] = first
    install_packages(node)
    node.config["recipes"] = recipes


def upgrade_node(node: Node) -> None:
    """Phase `upgrade`. kubeadm updates kube-proxy and CoreDNS once the last control plane has come here."""
    if "index" not in node.config:
        run_upgrade(node, "join")
        return
    node.peer = ""
    store_configuration(node)
    founded = node.status.get("way") == FOUND
    write_patches(node, founded)
    with redirected(node, node.address) as prefix:
        run_upgrade(node, "init" if founded else "join", prefix)


def run_upgrade(node: Node, action: str, prefix: tuple[object, ...] = ()) -> None:
    """With the patches of the `action` that set this node up."""
    first, seconds = node.config[action][0], max(node.patience, COMPONENT_SECONDS)
    document = {
        "apiVersion": first["apiVersion"],
        "kind": "UpgradeConfiguration",
        "node": {"patches": first.get("patches")},
        "timeouts": {"upgradeManifests": f"{seconds}s"},
    }
    argv = *prefix, "kubeadm", "upgrade", "node", "--config", write_documents([document], "upgrade")
    # kubeadm waits for each component in turn, and must be left to roll back one that does not start.
    patient = copy.copy(node)
    patient.patience = 10 * seconds
    run(patient, *argv, what="kubeadm upgrade node")


def upgrade_kubelet(node: Node) -> None:
    """Phase `kubelet`."""
    version = node.config["version"]
    if version not in attempt(node, "kubelet", "--version").split():
        # kubeadm is at this version by now, which would pass for the whole set being there.
        node.config["version"] = ""
        install_packages(node)
        node.config["version"] = version
    run(node, "systemctl", "daemon-reload")
    run(node, "systemctl", "restart", "kubelet")
    wait = Wait(node, "the kubelet to report " + version)
    while True:
        try:
            seen = own_node(node, "..kubeletVersion")
        except Failure as failure:
            seen = failure.evidence
        if version in seen.split():
            break
        wait.tick(Failure(INCONCLUSIVE, seen), 1)
    if "index" in node.config:
        await_components(node)


def await_components(node: Node) -> None:
    """A kubelet of another release may start them all anew, while the API still lists the old as ready."""
    wait = Wait(node, "the control plane's pods")
    while True:
        missing = set(COMPONENTS)
        kubelets_own = call_api(node, node.address, f"GET /api/v1/nodes/{node.name}/proxy/pods")
        for pod in kubelets_own.get("items") or ():
            conditions = {each["type"]: each["status"] for each in pod["status"].get("conditions", ())}
            if conditions.get("Ready") == "True":
                missing.discard(pod["metadata"]["name"].removesuffix("-" + node.name))
        if not missing:
            return
        wait.tick(Failure(INCONCLUSIVE, "not ready: " + ", ".join(sorted(missing))), 1)
