"""The API's balancers, of either kind: always an internal one for nodes, and a public one for people."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from cloudkube.clouds.aws.api import Record
from cloudkube.clouds.aws.classic import Classic, ports_of
from cloudkube.clouds.aws.groups import Group
from cloudkube.clouds.aws.inventory import Balancing, Inventory
from cloudkube.clouds.aws.nlb import CROSS_ZONE, Listener, LoadBalancer, Members, TargetGroup
from cloudkube.clouds.aws.owner import Owner
from cloudkube.clouds.aws.site import Site
from cloudkube.errors import Problem
from cloudkube.node.machine import API_PORT
from cloudkube.plan import Resource
from cloudkube.spec.model import Cluster
from cloudkube.state import Placement

ADDRESSES_NEEDED = 8
"""ELB refuses a subnet with fewer free."""


@dataclass(frozen=True)
class ControlPlanes:
    """What to register. None stands for one that the plan has yet to create."""

    addresses: Callable[[], list[str | None]]
    ids: Callable[[], list[str | None]]


@dataclass
class Balancers:
    resources: list[Resource[Any]] = field(default_factory=list)
    named: dict[bool, Resource[Record]] = field(default_factory=dict)
    """What has the DNS name, by whether it is public."""

    @property
    def members(self) -> list[Members]:
        return [each for each in self.resources if isinstance(each, Members)]

    def dns_name(self, public: bool) -> str | None:
        return self.named[public].record["DNSName"].lower() if public in self.named else None


def placement(cluster: Cluster, internal: str | None, public: str | None, **rest: Any) -> Placement:
    """Nodes use the internal balancer's name, people the best one there is, and the certificate has all."""
    if not internal:
        return Placement(endpoint=str(cluster.endpoint), **rest)
    port, own_name = cluster.load_balancer.port, cluster.load_balancer.dns_name
    people = own_name or public
    names = tuple(name for name in (public, own_name) if name)
    return Placement(f"{internal}:{port}", f"{people}:{port}" if people else None, names=names, **rest)


def plan_balancers(
    owner: Owner, inventory: Inventory, site: Site, group: Group, members: ControlPlanes
) -> Balancers:
    balancers = Balancers()
    for public in (False,) if owner.cluster.internal else (False, True):
        spots, found = site.for_balancer(public), inventory.balancing[public]
        fields: dict[str, Any] = {
            "owner": owner,
            "name": owner.balancer_name(public),
            "public": public,
            "subnet_ids": partial(lambda spots: [spot.id() for spot in spots], spots),
            "group_id": lambda: group.id,
            "needs": [group, *(need for spot in spots for need in spot.needs)],
        }
        if owner.cluster.aws.load_balancer_type == "classic":
            classic = balancers.named[public] = Classic(found=found.classic, **fields)
            balancers.resources += [classic, _classic_members(classic, found, members)]
        else:
            nlb = balancers.named[public] = LoadBalancer(found=found.nlb, attributes=CROSS_ZONE, **fields)
            balancers.resources += [nlb, *listen(nlb, fields["name"], found, site, members)]
    return balancers


def _classic_members(balancer: Classic, found: Balancing, members: ControlPlanes) -> Members:
    return Members(
        owner=balancer.owner,
        name=balancer.name,
        members=members.ids,
        registered=list(found.health) if found.classic else [],
        register=balancer.register,
        deregister=balancer.deregister,
        needs=[balancer],
    )


def listen(
    balancer: LoadBalancer, name: str, found: Balancing, site: Site, members: ControlPlanes
) -> list[Resource[Any]]:
    """A target group with the control planes in it, and a listener that leads there."""
    owner = balancer.owner
    group = TargetGroup(owner=owner, name=name, found=found.group, vpc_id=site.vpc_id, needs=site.vpc)

    def send(action: str, addresses: list[str]) -> None:
        group.change(action, Targets=[{"Id": address, "Port": API_PORT} for address in addresses])

    registered = Members(
        owner=owner,
        name=name,
        members=members.addresses,
        registered=[] if found.classic else list(found.health),
        register=partial(send, "elbv2:RegisterTargets"),
        deregister=partial(send, "elbv2:DeregisterTargets"),
        needs=[group],
    )
    listener = Listener(
        owner=owner, name=name, found=found.listener, balancer=balancer, group=group, needs=[balancer, group]
    )
    return [group, listener, registered]


def endpoint_problems(owner: Owner, inventory: Inventory) -> Iterator[Problem]:
    """Machines that exist have the endpoint in their certificates and kubeconfigs, so it must not change."""
    cluster, found = owner.cluster, inventory.balancing[False]
    fix = "Put the setting back, or rebuild the cluster with `cloudkube down` and `up`."
    if cluster.endpoint:
        if found.dns_name:
            yield Problem(cluster.place("endpoint"), f"The machines use the balancer {found.dns_name}.", fix)
    elif not found.dns_name:
        message = "The machines' balancer is gone or was never ours, and a new one would have another name."
        yield Problem(
            owner.balancer_name(False), message, "Rebuild the cluster with `cloudkube down` and `up`."
        )
    elif bool(found.classic) != (cluster.aws.load_balancer_type == "classic"):
        yield Problem(cluster.place("aws", "loadBalancerType"), "The machines use the other kind.", fix)
    else:
        ports = ports_of(found.classic or {}) + ([found.listener["Port"]] if found.listener else [])
        if ports and cluster.load_balancer.port not in ports:
            yield Problem(cluster.place("loadBalancer", "port"), f"The machines use port {ports[0]}.", fix)


def room_problems(owner: Owner, site: Site, balancers: Balancers) -> Iterator[Problem]:
    for public, balancer in balancers.named.items():
        for spot in site.for_balancer(public):
            if balancer.found is None and spot.free < ADDRESSES_NEEDED:
                message = (
                    f"{spot.cidr} has {spot.free} free addresses, and a balancer needs {ADDRESSES_NEEDED}."
                )
                yield Problem(owner.cluster.place("aws", "subnets"), message, "Use a subnet with more room.")
