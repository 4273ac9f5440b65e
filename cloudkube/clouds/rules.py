"""What may reach a node, as data. Anything may leave one.

Control planes are in the group `control-plane` and workers in `worker`, never in both. Traffic between
nodes is let in by group and not by range, so a neighbour on a shared subnet gets only the API port.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from cloudkube.node.machine import API_PORT
from cloudkube.spec.model import Cluster

Role = Literal["control-plane", "worker"]
ROLES: tuple[Role, ...] = ("control-plane", "worker")
ETCD_PORTS = (2379, 2381)
"""Clients, peers and metrics."""

# What pod networks send besides TCP and UDP: ICMP, IP-in-IP, GRE, IPsec and SCTP.
_OTHER_PROTOCOLS = ("icmp", "4", "47", "50", "132")


@dataclass(frozen=True)
class Rule:
    """Lets traffic in from either a role's machines or a range."""

    why: str
    protocol: str | None = None
    """tcp, udp, icmp or an IP protocol's number. None is every protocol."""
    ports: tuple[int, int] | None = None
    role: Role | None = None
    cidr: str | None = None


def ingress(cluster: Cluster, role: Role, api_cidrs: Iterable[str]) -> list[Rule]:
    """`api_cidrs` are the sources that control planes see for the balancer's traffic and checks."""
    rules = [Rule("control planes", role="control-plane"), *from_neighbours(role, "workers", "worker")]
    if role == "control-plane":
        rules += [Rule("the API", "tcp", (API_PORT, API_PORT), cidr=c) for c in dict.fromkeys(api_cidrs)]
    return rules + [Rule("SSH", "tcp", (22, 22), cidr=str(c)) for c in dict.fromkeys(cluster.node.ssh_cidrs)]


def from_neighbours(target: Role, why: str, role: Role | None = None, cidr: str | None = None) -> list[Rule]:
    """Everything but etcd."""
    if target == "worker":
        return [Rule(why, role=role, cidr=cidr)]
    around_etcd = ((1, ETCD_PORTS[0] - 1), (ETCD_PORTS[1] + 1, 65535))
    rules = [Rule(f"{why}, but not to etcd", "tcp", ports, role, cidr) for ports in around_etcd]
    return rules + [Rule(why, protocol, None, role, cidr) for protocol in ("udp", *_OTHER_PROTOCOLS)]
