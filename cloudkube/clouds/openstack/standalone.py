"""Only a balancer, or only a listener, in front of machines that exist already."""

import ipaddress
from dataclasses import replace
from functools import partial
from typing import Any

from cloudkube.clouds.base import Survey
from cloudkube.clouds.machines import machines
from cloudkube.clouds.openstack import catalog as offers
from cloudkube.clouds.openstack import inventory as owned
from cloudkube.clouds.openstack.api import NEUTRON, OCTAVIA, Record
from cloudkube.clouds.openstack.balancer import OVN, Tuning, member
from cloudkube.clouds.openstack.catalog import Catalog
from cloudkube.clouds.openstack.frontend import (
    Found,
    Front,
    api_name,
    front_placement,
    is_renewed,
    parts,
    provider_notes,
)
from cloudkube.clouds.openstack.inventory import BALANCER_PARTS, Inventory
from cloudkube.clouds.openstack.network import GivenSubnet, Port
from cloudkube.clouds.openstack.owner import Owner
from cloudkube.clouds.openstack.preflight import check_tags
from cloudkube.clouds.openstack.removal import removals
from cloudkube.errors import InputError, Problem, refuse
from cloudkube.node.machine import API_PORT
from cloudkube.plan import Plan, Resource, gather, persist
from cloudkube.spec.model import Cluster
from cloudkube.state import Placement

ELSEWHERE = Problem(
    "lb up", "has set up another balancer for this cluster already.", "Run `cloudkube lb down` first."
)


class Standalone:
    def __init__(self, cluster: Cluster, owner: Owner) -> None:
        self.cluster, self.owner, api = cluster, owner, owner.api
        calls = owned.readers(owner, BALANCER_PARTS) | offers.balancer_readers(api, cluster)
        calls.setdefault("given subnets", partial(api.list, NEUTRON, "/subnets"))
        self.found = gather(calls)
        self.inventory = Inventory(**{part: self.found[part] for part in BALANCER_PARTS})
        self.catalog = Catalog(api, cluster, self.found)
        self.provider = self.catalog.provider()
        self.addresses = tuple(map(str, cluster.control_plane.addresses))
        check_tags(cluster, self.catalog)

    def own_balancer(self) -> Survey:
        found, subnet = Found.of(self.cluster, self.inventory), self._subnet(required=True)
        in_use = found.floating["floating_network_id"] if found.floating else None
        external = None if self.cluster.internal else self.catalog.external_network(in_use)
        refuse(
            [*self.catalog.problems, *([ELSEWHERE] if self.inventory.pools and not found.balancer else [])]
        )
        given = GivenSubnet(name="", found=subnet)
        port = Port(owner=self.owner, name=api_name(self.cluster), found=found.port, subnet=given)
        tuning = self._tuning(found.balancer["provider"] if found.balancer else self.provider, subnet)
        front = Front(self.owner, self.inventory, tuning, port, external)
        whole = [*self.inventory.listeners, *self.inventory.pools] if is_renewed(front.balancer) else []
        plan = self._plan(front.resources, tuning, front.notes(), whole)
        return Survey(plan, lambda: self._placed(front.placement(), subnet))

    def listener_on(self, reference: str) -> Survey:
        refuse(self.catalog.problems)
        api = self.owner.api
        listed = persist(
            partial(api.list, OCTAVIA, "/loadbalancers", **offers.by_reference(reference)), reference
        )
        if len(listed) != 1:
            fix = "Give the id of one from `openstack loadbalancer list`."
            raise InputError(
                Problem("--existing", f"{reference} names {len(listed)} balancers, not one.", fix)
            )
        (balancer,), number = listed, self.cluster.load_balancer.port
        around = gather(
            {
                "listeners": partial(api.list, OCTAVIA, "/listeners", load_balancer_id=balancer["id"]),
                "floating IPs": partial(api.list, NEUTRON, "/floatingips", port_id=balancer["vip_port_id"]),
            }
        )
        for one in around["listeners"]:
            if (
                one["protocol_port"] == number
                and one["protocol"] != "UDP"
                and self.owner.mark not in one["tags"]
            ):
                message = f"{number} is taken by listener {one['name'] or one['id']} on {reference}."
                self.catalog.complain(("loadBalancer", "port"), message, "Choose another port.")
        homes = {parent["id"] for pool in self.inventory.pools for parent in pool["loadbalancers"]}
        subnet = self._subnet(required=False)
        refuse(
            [
                *self.catalog.problems,
                *([ELSEWHERE] if self.inventory.ports or homes - {balancer["id"]} else []),
            ]
        )
        tuning = self._tuning(balancer["provider"], subnet)
        floating = next((one["floating_ip_address"] for one in around["floating IPs"]), None)
        front = front_placement(
            self.cluster, balancer["vip_address"], None if self.cluster.internal else floating, number
        )
        plan = self._plan(
            parts(self.owner, self.inventory, tuning, balancer, []), tuning, provider_notes(tuning), []
        )
        return Survey(plan, lambda: self._placed(front, subnet))

    def _subnet(self, required: bool) -> Record | None:
        if self.cluster.openstack.subnet:
            return self.catalog.subnet()
        addresses = self.cluster.control_plane.addresses
        subnets = [
            s
            for s in self.found["given subnets"]
            if all(a in ipaddress.ip_network(s["cidr"]) for a in addresses)
        ]
        if len(subnets) != 1 and (required or subnets):
            message = f"is not set, and {len(subnets)} subnets hold controlPlane.addresses."
            self.catalog.complain(("openstack", "subnet"), message, "Name the one that the machines are on.")
        return subnets[0] if len(subnets) == 1 else None

    def _tuning(self, provider: str | None, subnet: Record | None) -> Tuning:
        def subnet_of(address: str) -> str | None:
            inside = subnet and ipaddress.ip_address(address) in ipaddress.ip_network(subnet["cidr"])
            return subnet["id"] if subnet and inside else None

        pairs = zip(machines(self.cluster), self.addresses, strict=False)
        members = [member(machine.name, address, subnet_of(address)) for machine, address in pairs]
        cidrs = [*map(str, self.cluster.node_cidrs), *([subnet["cidr"]] if subnet else [])]
        return Tuning(self.cluster, provider, cidrs, lambda: members)

    def _plan(
        self, resources: list[Resource[Any]], tuning: Tuning, notes: list[str], kept: list[Record]
    ) -> Plan:
        source = "every client, whose address OVN keeps" if tuning.provider == OVN else "the balancer"
        notes.append(f"The machines' own security groups must let {source} in on TCP {API_PORT}.")
        if tuning.provider == OVN and self.cluster.load_balancer.allowed_cidrs:
            fix = "Remove it, and limit the sources in the machines' security groups."
            self.catalog.complain(("loadBalancer", "allowedCIDRs"), "cannot be enforced by OVN.", fix)
        ids = {one["id"] for one in (*kept, *(resource.found for resource in resources)) if one}
        return Plan([*resources, *removals(self.owner, self.inventory, ids)], notes, self.catalog.problems)

    def _placed(self, front: Placement, subnet: Record | None) -> Placement:
        cidrs = (
            (subnet["cidr"],) if subnet and subnet["cidr"] not in map(str, self.cluster.node_cidrs) else ()
        )
        return replace(front, addresses=self.addresses, node_cidrs=cidrs)
