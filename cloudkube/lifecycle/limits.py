"""Changes to a running cluster that are refused."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from cloudkube.cluster.admin import Admin
from cloudkube.cluster.etcd import Member, removal_risk
from cloudkube.errors import Problem
from cloudkube.lifecycle.fleet import Host
from cloudkube.lifecycle.steps import Add, Step, leaving
from cloudkube.spec.model import Cluster, Version
from cloudkube.spec.values import AnyPatch
from cloudkube.userdata.kubeadm import cluster_document

_NETWORKING = {"podSubnet": "podCIDR", "serviceSubnet": "serviceCIDR", "dnsDomain": "dnsDomain"}


def is_satisfied(wanted: Version, running: Version) -> bool:
    """A file that leaves the patch to cloudkube does not ask for another one with each release."""
    return wanted[:2] == running[:2] if isinstance(wanted, AnyPatch) else wanted == running


def version_problems(cluster: Cluster, running: Sequence[Version]) -> Iterator[Problem]:
    wanted, place = cluster.kubernetes_version, cluster.place("kubernetesVersion")
    if all(is_satisfied(wanted, version) for version in running):
        return
    oldest, newest = min(running), max(running)
    if "kubernetes_version" not in cluster.model_fields_set:
        message = f"kubernetesVersion is not set, and the default, {wanted}, is not what the cluster runs."
        yield Problem(place, message, f"Write `kubernetesVersion: {newest}`.")
    elif wanted < newest and not is_satisfied(wanted, newest):
        message = f"kubernetesVersion {wanted} is older than {newest}, and Kubernetes cannot go back."
        yield Problem(place, message, f"Write {newest} or later.")
    elif wanted.minor > oldest.minor + 1:
        message = f"kubernetesVersion {wanted} skips a minor release: the cluster has nodes on {oldest}."
        yield Problem(place, message, f"Upgrade every node to 1.{oldest.minor + 1} first.")


def network_problems(cluster: Cluster, stored: Mapping[str, str]) -> Iterator[Problem]:
    wanted = cluster_document(cluster)["networking"]
    for name, key in _NETWORKING.items():
        if stored.get(name, wanted[name]) != wanted[name]:
            message = f"network.{key} is {wanted[name]}, and a running cluster must keep its {stored[name]}."
            yield Problem(cluster.place("network", key), message, "Change it back, or build a new cluster.")


def address_problems(cluster: Cluster, addresses: Sequence[str]) -> Iterator[Problem]:
    """For a control plane that is about to be made anew."""
    if cluster.endpoint and not cluster.control_plane.addresses:
        message = "A new control plane would get an address that your balancer does not know."
        fix = f"Keep the addresses by writing controlPlane.addresses: [{', '.join(addresses)}]."
        yield Problem(cluster.place("endpoint"), message, fix)


def quorum_problems(
    hosts: Sequence[Host], members: Sequence[Member], steps: Sequence[Step]
) -> Iterator[Problem]:
    """Plays the control planes' steps through, with every new one taken to succeed."""
    present = {host.name: host for host in hosts}
    names = {host.view.address or "": host.name for host in hosts}
    left = {names.get(member.address, member.address): member for member in members}
    going = {host.name for host in leaving(steps)}
    for step in steps:
        if isinstance(step, Add):
            (name,) = step.names
            silent = [other for other, member in left.items() if not member.healthy and other != name]
            silent = [other for other in silent if other not in present or not present[other].starting]
            if silent and not (name in present and name not in going):
                yield _blocked(name, f"cannot join while etcd's member {silent[0]} does not answer", silent)
                return
            left[name] = replace(left.get(name, Member(name, name)), pod=name, learner=False)
        elif member := left.get(name := step.hosts[0].name):
            if risk := removal_risk(list(left.values()), member):
                silent = [other for other, one in left.items() if not one.healthy and one is not member]
                yield _blocked(name, f"cannot leave: {risk}", silent)
                return
            del left[name]


def _blocked(name: str, message: str, silent: Sequence[str]) -> Problem:
    fix = "Raise controlPlane.count to 3 first: with fixed addresses the old machine must go before the new."
    if silent:
        fix = f"Bring {silent[0]} back, or run `cloudkube replace {silent[0]}`."
    return Problem(name, f"{message}.", fix)


def name_problems(hosts: Sequence[Host]) -> Iterator[Problem]:
    for name, count in Counter(host.name for host in hosts).items():
        if count > 1:
            yield Problem(name, f"is the name of {count} machines.", "Delete the one that is not the node.")


def loss_problems(admin: Admin, hosts: Sequence[Host]) -> Iterator[Problem]:
    by_node = {host.node.name: host for host in hosts if host.node}
    fix = "Move or delete that with kubectl, then run the command again."
    for node, losses in admin.losses({node: host.runs_pods for node, host in by_node.items()}).items():
        if losses:
            yield Problem(by_node[node].name, f"cannot go without losing {'; '.join(losses[:5])}.", fix)
