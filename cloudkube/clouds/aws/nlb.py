"""A Network Load Balancer. Its targets are addresses, so they register before any machine runs."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from cloudkube.clouds.aws.api import Record, Refused
from cloudkube.clouds.aws.owner import Owned, tag_list
from cloudkube.node.machine import API_PORT
from cloudkube.plan import Difference, Remedy, Wait, differ
from cloudkube.spec.model import Cluster

CROSS_ZONE = {"load_balancing.cross_zone.enabled": "true"}


def health_check(cluster: Cluster) -> Record:
    check = cluster.health_check
    return {
        "HealthCheckProtocol": "HTTPS",
        "HealthCheckPort": "traffic-port",
        "HealthCheckPath": "/readyz",
        "HealthCheckIntervalSeconds": check.interval,
        "HealthCheckTimeoutSeconds": check.timeout,
        "HealthyThresholdCount": check.healthy_threshold,
        "UnhealthyThresholdCount": check.unhealthy_threshold,
    }


def _gaps(found: Record, wanted: Record) -> Iterator[Difference]:
    for key, value in wanted.items():
        yield from differ(key, found.get(key), value)


@dataclass(eq=False, kw_only=True)
class _Part(Owned):
    """The survey adds each one's Tags and Attributes to its record."""

    attributes: dict[str, str] = field(default_factory=dict)

    @property
    def noun(self) -> str:
        return type(self).__name__

    @property
    def arn(self) -> str:
        return str(self.record[f"{self.noun}Arn"])

    def differences(self) -> Iterator[Difference]:
        yield from self.tag_differences()
        yield from _gaps(self.record["Attributes"], self.attributes)

    def make(self, **params: Any) -> Record:
        """ELB answers a repeated call with the resource that the first one made."""
        answer = self.api.call(f"elbv2:Create{self.noun}", Tags=tag_list(self.tags), **params)
        return dict(answer[f"{self.noun}s"][0])

    def change(self, action: str, **params: Any) -> None:
        self.api.call(action, (), **{f"{self.noun}Arn": self.arn}, **params)

    def finish(self) -> None:
        self.change(f"elbv2:Modify{self.noun}Attributes", Attributes=tag_list(self.attributes))

    def update(self) -> None:
        if any(self.tag_differences()):
            self.api.call("elbv2:AddTags", ResourceArns=[self.arn], Tags=tag_list(self.tags))
        if any(_gaps(self.record["Attributes"], self.attributes)):
            self.finish()

    def delete(self) -> None:
        try:
            self.api.call(
                f"elbv2:Delete{self.noun}", (f"{self.noun}NotFound",), **{f"{self.noun}Arn": self.arn}
            )
        except Refused as error:
            if error.code == "ResourceInUse":
                raise Wait("is still in use by a listener") from None
            raise


@dataclass(eq=False, kw_only=True)
class LoadBalancer(_Part):
    """Nothing waits for it to be active: nodes wait for its name, and `up` for its targets' health."""

    kind = "network load balancer"
    public: bool = False
    subnet_ids: Callable[[], list[str]] = list
    group_id: Callable[[], str] = str

    def summary(self) -> str:
        return "public" if self.public else "internal"

    def create(self) -> Record:
        # One that is created without a security group can never be given one.
        return self.make(
            Name=self.name,
            Type="network",
            Scheme="internet-facing" if self.public else "internal",
            Subnets=self.subnet_ids(),
            SecurityGroups=[self.group_id()],
        )


@dataclass(eq=False, kw_only=True)
class TargetGroup(_Part):
    kind = "target group"
    vpc_id: Callable[[], str] = str

    def __post_init__(self) -> None:
        # With the client's address preserved, a node that is sent to itself gets no answer.
        self.attributes = CROSS_ZONE | {
            "preserve_client_ip.enabled": "false",
            "deregistration_delay.timeout_seconds": "30",
        }

    def summary(self) -> str:
        check = self.owner.cluster.health_check
        return f"HTTPS /readyz every {check.interval} s, healthy after {check.healthy_threshold}"

    def _check_differences(self) -> Iterator[Difference]:
        return _gaps(self.record, health_check(self.owner.cluster))

    def differences(self) -> Iterator[Difference]:
        yield from super().differences()
        yield from self._check_differences()

    def create(self) -> Record:
        where = {"VpcId": self.vpc_id(), "TargetType": "ip", "Protocol": "TCP", "Port": API_PORT}
        return self.make(Name=self.name, **where, **health_check(self.owner.cluster))

    def update(self) -> None:
        super().update()
        if any(self._check_differences()):
            self.change("elbv2:ModifyTargetGroup", **health_check(self.owner.cluster))


@dataclass(eq=False, kw_only=True)
class Listener(_Part):
    kind = "listener"
    balancer: LoadBalancer | None = None
    group: TargetGroup | None = None

    def __post_init__(self) -> None:
        self.attributes = {"tcp.idle_timeout.seconds": str(self.owner.cluster.load_balancer.idle_timeout)}

    def summary(self) -> str:
        return f"TCP {self.owner.cluster.load_balancer.port} to {API_PORT}"

    def differences(self) -> Iterator[Difference]:
        yield from super().differences()
        yield from differ("port", self.record["Port"], self.owner.cluster.load_balancer.port, Remedy.REPLACE)
        wanted = self.group.arn if self.group and self.group.found else "a new one"
        yield from differ("target group", forwards_to(self.record), wanted, Remedy.REPLACE)

    def create(self) -> Record:
        assert self.balancer and self.group
        return self.make(
            LoadBalancerArn=self.balancer.arn,
            Protocol="TCP",
            Port=self.owner.cluster.load_balancer.port,
            DefaultActions=[{"Type": "forward", "TargetGroupArn": self.group.arn}],
        )


def forwards_to(listener: Record) -> str | None:
    return next((action.get("TargetGroupArn") for action in listener["DefaultActions"]), None)


@dataclass(eq=False, kw_only=True)
class Members(Owned):
    """The control planes behind a balancer. They go with it, so nothing deletes them."""

    kind = "members of"
    members: Callable[[], list[str | None]]
    """None for a control plane that the plan has yet to create."""
    registered: Iterable[str]
    register: Callable[[list[str]], object]
    deregister: Callable[[list[str]], object]

    def __post_init__(self) -> None:
        self.found = {"Members": set(self.registered)} if self.registered else None

    def summary(self) -> str:
        return f"{len(self.members())} control planes"

    def differences(self) -> Iterable[Difference]:
        return differ("members", set(self.registered), {member or "a new one" for member in self.members()})

    def create(self) -> Record:
        self.update()
        return {"Members": self.members()}

    def update(self) -> None:
        wanted = {member for member in self.members() if member}
        if missing := wanted.difference(self.registered):
            self.register(sorted(missing))
        if extra := set(self.registered) - wanted:
            self.deregister(sorted(extra))
