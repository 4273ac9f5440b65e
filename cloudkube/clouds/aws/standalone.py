"""The plan for `lb up`: only a balancer, or only a listener, for machines that exist already."""

from typing import Any

from cloudkube.clouds.aws.api import Record
from cloudkube.clouds.aws.balancers import ControlPlanes, listen, placement, plan_balancers, room_problems
from cloudkube.clouds.aws.checks import setting_problems
from cloudkube.clouds.aws.groups import BALANCER, Groups, balancer_permits
from cloudkube.clouds.aws.inventory import LIVE, Inventory, take_inventory
from cloudkube.clouds.aws.nlb import LoadBalancer
from cloudkube.clouds.aws.notes import billing_note
from cloudkube.clouds.aws.owner import Owner
from cloudkube.clouds.aws.site import Site, given_site
from cloudkube.clouds.aws.teardown import leftovers
from cloudkube.clouds.base import Survey
from cloudkube.errors import Problem
from cloudkube.node.machine import API_PORT
from cloudkube.plan import Plan, Resource
from cloudkube.state import Placement

_NOTE = f"The machines' own security groups must let the balancer reach port {API_PORT}."


def _refusal(*problems: Problem) -> Survey:
    return Survey(Plan((), problems=problems), Placement)


def _addresses(owner: Owner) -> tuple[str, ...]:
    return tuple(map(str, owner.cluster.control_plane.addresses))


def instance_ids(owner: Owner) -> dict[str, str]:
    """By address: the control planes in the cluster file that are instances in the VPC of aws.subnets."""
    subnets = owner.api.describe("Subnets", {"subnet-id": owner.cluster.aws.subnets})
    where = {"vpc-id": subnets[0]["VpcId"], "private-ip-address": _addresses(owner)} if subnets else None
    found = owner.api.describe("Instances", LIVE | where) if where else []
    return {each["PrivateIpAddress"]: each["InstanceId"] for each in found}


def plan_standalone(owner: Owner, existing: str | None) -> Survey:
    inventory = take_inventory(owner)
    if problems := list(setting_problems(owner.cluster)):
        return _refusal(*problems)
    return _listener(owner, inventory, existing) if existing else _balancer(owner, inventory)


def _balancer(owner: Owner, inventory: Inventory) -> Survey:
    cluster, addresses = owner.cluster, _addresses(owner)
    if not cluster.aws.subnets:
        fix = "List the machines' subnets in aws.subnets, or name an existing balancer."
        return _refusal(
            Problem(cluster.place("aws", "subnets"), "The balancer needs subnets to stand in.", fix)
        )
    site = given_site(owner)
    problems, ids = site.problems, {}
    if not site.private:
        return _refusal(*problems)
    if cluster.aws.load_balancer_type == "classic":
        ids = instance_ids(owner)
        if unknown := [address for address in addresses if address not in ids]:
            message = f"No instance in the VPC has the address {', '.join(unknown)}."
            fix = "A Classic ELB takes instances only. Correct the address, or use an NLB."
            problems.append(Problem(cluster.place("controlPlane", "addresses"), message, fix))
    groups = Groups(owner, inventory, site, {BALANCER: balancer_permits(cluster, site.vpc_cidrs)})
    members = ControlPlanes(lambda: list(addresses), lambda: list(ids.values()))
    balancers = plan_balancers(owner, inventory, site, groups.by_role[BALANCER], members)
    resources: list[Resource[Any]] = [*groups.resources, *balancers.resources]
    resources += leftovers(owner, inventory, resources)
    problems += room_problems(owner, site, balancers)
    plan = Plan(resources, [*billing_note(resources), _NOTE], problems)
    return Survey(
        plan, lambda: placement(cluster, *map(balancers.dns_name, (False, True)), addresses=addresses)
    )


def _listener(owner: Owner, inventory: Inventory, existing: str) -> Survey:
    cluster, api, addresses, found = owner.cluster, owner.api, _addresses(owner), inventory.balancing[False]
    which = {"LoadBalancerArns" if existing.startswith("arn:") else "Names": [existing]}
    absent = ("LoadBalancerNotFound", "ValidationError")
    records: list[Record] = api.listed("elbv2:DescribeLoadBalancers", "LoadBalancers", absent, **which)
    if not records or records[0]["Type"] != "network":
        fix = "Name an NLB. A Classic ELB has one health check for all its listeners, so none is added to it."
        return _refusal(Problem(existing, f"is not a Network Load Balancer in {api.region}.", fix))
    record, port = records[0], cluster.load_balancer.port
    arn = record["LoadBalancerArn"]
    if found.dns_name or (found.listener and found.listener["LoadBalancerArn"] != arn):
        return _refusal(
            Problem(existing, "is not the balancer that `lb up` used before.", "Run `lb down` first.")
        )
    listeners = api.listed("elbv2:DescribeListeners", "Listeners", LoadBalancerArn=arn)
    ours = (found.listener or {}).get("ListenerArn")
    if any(each["Port"] == port and each["ListenerArn"] != ours for each in listeners):
        place = cluster.place("loadBalancer", "port")
        return _refusal(Problem(place, f"{existing} listens on port {port} already.", "Choose another port."))
    # It stays out of the plan, so nothing ever changes or deletes it.
    theirs = LoadBalancer(owner=owner, name=existing, found=record)
    members = ControlPlanes(lambda: list(addresses), list)
    resources = listen(theirs, owner.balancer_name(False), found, Site(lambda: str(record["VpcId"])), members)
    notes = [_NOTE, f"The security groups of {existing} must let nodes and people reach port {port}."]
    return Survey(
        Plan(resources, notes),
        lambda: placement(cluster, record["DNSName"].lower(), None, addresses=addresses),
    )
