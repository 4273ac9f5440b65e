"""Security groups, and their rules. Groups refer to one another, so the rules are resources of their own."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from cloudkube.clouds.aws.api import Record, Refused
from cloudkube.clouds.aws.blockers import delete_when_free
from cloudkube.clouds.aws.images import key_of
from cloudkube.clouds.aws.inventory import Inventory
from cloudkube.clouds.aws.network import ANYWHERE
from cloudkube.clouds.aws.owner import Ec2Owned, Owned, Owner, tag_list
from cloudkube.clouds.aws.site import Site
from cloudkube.clouds.rules import Role, Rule, from_neighbours, ingress
from cloudkube.errors import Problem
from cloudkube.node.machine import API_PORT
from cloudkube.plan import Difference, Wait
from cloudkube.spec.model import Cluster
from cloudkube.spec.model import Group as Machines

BALANCER = "balancer"
# The cloud controller adds rules of its own to the nodes' groups. Only those that begin so are ours.
_MARK = "cloudkube: "


class Permit(NamedTuple):
    """One rule, as EC2 reports it."""

    protocol: str
    ports: tuple[int, int] | None
    source: str
    """A range, or a group: by its role in what is wanted, by its id in what is found."""

    def __str__(self) -> str:
        ports = "-".join(map(str, dict.fromkeys(self.ports or ())))
        return " ".join(
            filter(None, ("all" if self.protocol == "-1" else self.protocol, ports, "from", self.source))
        )

    def permission(self, description: str) -> Record:
        about = {"Description": description} if description else {}
        low, high = self.ports or (-1, -1)
        ports = {"FromPort": low, "ToPort": high}
        if "/" in self.source:
            return {"IpProtocol": self.protocol, **ports, "IpRanges": [{"CidrIp": self.source, **about}]}
        return {"IpProtocol": self.protocol, **ports, "UserIdGroupPairs": [{"GroupId": self.source, **about}]}


def _permits(rules: Iterable[Rule]) -> dict[Permit, str]:
    return {
        Permit(
            rule.protocol or "-1",
            rule.ports or ((0, 65535) if rule.protocol in ("tcp", "udp") else None),
            rule.cidr or rule.role or BALANCER,
        ): rule.why
        for rule in rules
    }


def node_permits(cluster: Cluster, role: Role, vpc_cidrs: Iterable[str]) -> dict[Permit, str]:
    """What may reach a role's machines, and why."""
    theirs = [*vpc_cidrs, *map(str, cluster.load_balancer.allowed_cidrs)]
    rules = ingress(cluster, role, theirs if cluster.endpoint else ())
    if role == "control-plane" and not cluster.endpoint:
        rules.append(Rule("the balancer", "tcp", (API_PORT, API_PORT)))
    if cluster.network.cni == "none":
        # A pod network without a tunnel sends from pods' addresses, which belong to no group.
        pods = [str(cidr) for cidr in cluster.network.pod_cidr if cidr.version == 4]
        rules += [rule for cidr in pods for rule in from_neighbours(role, "pods", cidr=cidr)]
    return _permits(rules)


def balancer_permits(cluster: Cluster, node_cidrs: Iterable[str]) -> dict[Permit, str]:
    allowed, port = cluster.load_balancer.allowed_cidrs, cluster.load_balancer.port
    sources = [*map(str, allowed), *node_cidrs] if allowed else [ANYWHERE]
    return _permits(Rule("the API", "tcp", (port, port), cidr=source) for source in sources)


def permits_in(group: Record) -> dict[Permit, str]:
    """A group's rules, with their descriptions."""
    return {
        Permit(
            permission["IpProtocol"],
            (permission["FromPort"], permission["ToPort"]) if permission.get("FromPort", -1) >= 0 else None,
            source.get("CidrIp") or source["GroupId"],
        ): source.get("Description", "")
        for permission in group.get("IpPermissions", ())
        for source in (*permission.get("IpRanges", ()), *permission.get("UserIdGroupPairs", ()))
    }


@dataclass(eq=False, kw_only=True)
class Group(Ec2Owned):
    kind, noun, id_key, tag_type = "security group", "SecurityGroups", "GroupId", "security-group"
    vpc_id: Callable[[], str] = str

    def create(self) -> Record:
        # Names are unique in a VPC, may not begin with "sg-", and two clusters may share a name.
        names = {"GroupName": f"cloudkube-{self.name}-{self.owner.id}", "Description": _MARK + self.name}
        return self.create_unrepeatable("ec2:CreateSecurityGroup", VpcId=self.vpc_id(), **names)

    def delete(self) -> None:
        delete_when_free(self, "ec2:DeleteSecurityGroup", GroupId=self.id)


@dataclass(eq=False, kw_only=True)
class Rules(Owned):
    kind = "security rules"
    group: Group
    permits: dict[Permit, str] = field(default_factory=dict)
    groups: dict[str, Group] = field(default_factory=dict)
    """By role."""

    def __post_init__(self) -> None:
        self.found = self.group.found if self.group.found and permits_in(self.group.found) else None
        self.needs = [self.group, *self.groups.values()]

    def summary(self) -> str:
        return f"{len(self.permits)} in"

    def _gaps(self) -> tuple[dict[Permit, str], dict[Permit, str]]:
        ids = {role: group.id for role, group in self.groups.items() if group.found}
        wanted = {p._replace(source=ids.get(p.source, p.source)): why for p, why in self.permits.items()}
        found = permits_in(self.group.record)
        extra = {p: about for p, about in found.items() if p not in wanted and about.startswith(_MARK)}
        return {permit: why for permit, why in wanted.items() if permit not in found}, extra

    def differences(self) -> Iterator[Difference]:
        missing, extra = self._gaps()
        yield from (Difference(str(permit), "closed", "open") for permit in missing)
        yield from (Difference(str(permit), "open", "closed") for permit in extra)

    def create(self) -> Record:
        self.update()
        return self.group.record

    def update(self) -> None:
        missing, extra = self._gaps()
        if missing:
            try:
                self.api.call(
                    "ec2:AuthorizeSecurityGroupIngress",
                    GroupId=self.group.id,
                    IpPermissions=[permit.permission(_MARK + why) for permit, why in missing.items()],
                    TagSpecifications=[{"ResourceType": "security-group-rule", "Tags": tag_list(self.tags)}],
                )
            except Refused as error:
                if error.code != "InvalidPermission.Duplicate":
                    raise
                # One rule that is there already spoils the whole call.
                for now in self.api.describe(Group.noun, {"group-id": self.group.id}):
                    self.group.record.update(now)
                raise Wait("reading the rules again") from None
        self._revoke(extra)

    def _revoke(self, permits: dict[Permit, str]) -> None:
        if permits:
            gone = ("InvalidPermission.NotFound", "InvalidGroup.NotFound")
            permissions = [permit.permission(about) for permit, about in permits.items()]
            self.api.call(
                "ec2:RevokeSecurityGroupIngress", gone, GroupId=self.group.id, IpPermissions=permissions
            )

    def delete(self) -> None:
        self._revoke({p: about for p, about in permits_in(self.record).items() if "/" not in p.source})


class Groups:
    """Our groups with their rules, by role, and the user's own that machines get as well."""

    def __init__(
        self, owner: Owner, inventory: Inventory, site: Site, permits: dict[str, dict[Permit, str]]
    ) -> None:
        self._cluster = cluster = owner.cluster
        self.by_role = {
            role: Group(
                owner=owner,
                name=owner.name(role),
                found=inventory.one(Group.noun, owner.name(role)),
                vpc_id=site.vpc_id,
                needs=site.vpc,
                # The cloud controller wants exactly one tagged group on each instance.
                more_tags={} if role == BALANCER else owner.controller_tag,
            )
            for role in permits
        }
        self.resources: list[Owned] = list(self.by_role.values())
        for role, group in self.by_role.items():
            self.resources.append(
                Rules(owner=owner, name=group.name, group=group, permits=permits[role], groups=self.by_role)
            )
        self._given: dict[str, str] = {}
        if site.known_vpc_id and any(
            each.security_groups for each in (cluster.control_plane, *cluster.workers)
        ):
            for each in owner.api.describe(Group.noun, {"vpc-id": site.vpc_id()}):
                self._given |= dict.fromkeys((each["GroupName"], each["GroupId"]), each["GroupId"])

    def ids(self, role: Role, machines: Machines) -> list[str]:
        ours, theirs = self.by_role[role], (self._given.get(name, name) for name in machines.security_groups)
        return list(dict.fromkeys([ours.id if ours.found else "a new one", *theirs]))

    def given_problems(self) -> Iterator[Problem]:
        for machines in (self._cluster.control_plane, *self._cluster.workers):
            if missing := [name for name in machines.security_groups if name not in self._given]:
                place = self._cluster.place(*key_of(self._cluster, machines), "securityGroups")
                fix = "Name groups of the VPC that aws.subnets are in, by id or by name."
                yield Problem(place, f"The VPC has no security group {', '.join(missing)}.", fix)
