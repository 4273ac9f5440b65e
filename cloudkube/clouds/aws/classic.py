"""A Classic ELB. Its defaults need five minutes to call a node healthy, so every one is replaced."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from cloudkube.clouds.aws.api import Record
from cloudkube.clouds.aws.owner import Owned, tag_list
from cloudkube.node.machine import API_PORT
from cloudkube.plan import Difference, Wait, differ
from cloudkube.spec.model import Cluster


def health_check(cluster: Cluster) -> Record:
    """TCP, because a Classic ELB and Kubernetes 1.30 or later have no cipher in common."""
    check = cluster.health_check
    return {
        "Target": f"TCP:{API_PORT}",
        "Interval": check.interval,
        "Timeout": check.timeout,
        "HealthyThreshold": check.healthy_threshold,
        "UnhealthyThreshold": check.unhealthy_threshold,
    }


def ports_of(record: Record) -> list[int]:
    return [each["Listener"]["LoadBalancerPort"] for each in record.get("ListenerDescriptions", ())]


@dataclass(eq=False, kw_only=True)
class Classic(Owned):
    """The survey adds Tags and Attributes to the record."""

    kind = "classic load balancer"
    public: bool = False
    subnet_ids: Callable[[], list[str]] = list
    group_id: Callable[[], str] = str

    @property
    def _port(self) -> int:
        return self.owner.cluster.load_balancer.port

    @property
    def _listeners(self) -> list[Record]:
        ports = {"LoadBalancerPort": self._port, "InstancePort": API_PORT}
        return [{"Protocol": "TCP", "InstanceProtocol": "TCP", **ports}]

    @property
    def _attributes(self) -> Record:
        idle = {"IdleTimeout": self.owner.cluster.load_balancer.idle_timeout}
        return {"CrossZoneLoadBalancing": {"Enabled": True}, "ConnectionSettings": idle}

    def summary(self) -> str:
        scheme, check = "public" if self.public else "internal", self.owner.cluster.health_check
        return f"{scheme}, TCP {self._port} to {API_PORT}, checked every {check.interval} s"

    def differences(self) -> Iterator[Difference]:
        yield from self.tag_differences()
        yield from differ("listeners", ports_of(self.record), [self._port])
        for key, value in health_check(self.owner.cluster).items():
            yield from differ(f"health check {key}", self.record["HealthCheck"].get(key), value)
        for section, values in self._attributes.items():
            for key, value in values.items():
                yield from differ(f"{section} {key}", self.record["Attributes"][section][key], value)

    def _call(self, action: str, **params: object) -> Record:
        return self.api.call(action, (), LoadBalancerName=self.name, **params)

    def create(self) -> Record:
        made = self._call(
            "elb:CreateLoadBalancer",
            Listeners=self._listeners,
            Subnets=self.subnet_ids(),
            SecurityGroups=[self.group_id()],
            Scheme=None if self.public else "internal",
            Tags=tag_list(self.tags),
        )
        if made.get("DNSName"):
            return made
        # A repeated call succeeds, but for an internal balancer it is reported to give no name.
        gone, names = ("LoadBalancerNotFound",), [self.name]
        found = self.api.call("elb:DescribeLoadBalancers", gone, LoadBalancerNames=names)
        if not found:
            raise Wait("is not listed yet")
        return dict(found["LoadBalancerDescriptions"][0])

    def finish(self) -> None:
        self._call("elb:ConfigureHealthCheck", HealthCheck=health_check(self.owner.cluster))
        self._call("elb:ModifyLoadBalancerAttributes", LoadBalancerAttributes=self._attributes)

    def update(self) -> None:
        if any(self.tag_differences()):
            self.api.call("elb:AddTags", LoadBalancerNames=[self.name], Tags=tag_list(self.tags))
        if self._port not in ports_of(self.record):
            self._call("elb:CreateLoadBalancerListeners", Listeners=self._listeners)
        if others := [port for port in ports_of(self.record) if port != self._port]:
            self._call("elb:DeleteLoadBalancerListeners", LoadBalancerPorts=others)
        self.finish()

    def delete(self) -> None:
        self._call("elb:DeleteLoadBalancer")

    def register(self, ids: list[str]) -> None:
        self._call("elb:RegisterInstancesWithLoadBalancer", Instances=[{"InstanceId": each} for each in ids])

    def deregister(self, ids: list[str]) -> None:
        # It drops a terminated instance by itself, in its own time.
        params = {"LoadBalancerName": self.name, "Instances": [{"InstanceId": each} for each in ids]}
        self.api.call("elb:DeregisterInstancesFromLoadBalancer", ("InvalidInstance",), **params)
