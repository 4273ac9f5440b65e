"""A running cluster's machines, each with its Node, its etcd member and its place in the cluster file."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from cloudkube.clouds.base import MachineView
from cloudkube.clouds.machines import CONTROL_PLANE, Machine, machines
from cloudkube.cluster.etcd import Member
from cloudkube.cluster.nodes import KubeNode
from cloudkube.node.status import StatusLine
from cloudkube.plan import Difference
from cloudkube.spec.model import Cluster, Version

# A machine and its successor run side by side for a while, so each place has two names, used in turn.
TWIN = "b"
_PROVIDERS = ("openstack:///", "aws:///")


@dataclass(frozen=True)
class Host:
    view: MachineView
    node: KubeNode | None = None
    member: Member | None = None
    gaps: tuple[Difference, ...] = ()
    """Why a new machine must take this one's place."""
    last_line: StatusLine | None = None
    """Of its console, which is read only where there is doubt."""

    @property
    def name(self) -> str:
        return self.view.name

    @property
    def place(self) -> str:
        return place_of(self.name)

    @property
    def retiring(self) -> bool:
        return bool(self.node and self.node.retiring)

    @property
    def failed(self) -> bool:
        return bool(self.view.fault or (self.last_line and self.last_line.status == "failed"))

    @property
    def working(self) -> bool:
        """A control plane counts by its etcd member, which is what the others need of it."""
        if self.view.control_plane:
            return bool(self.member and self.member.healthy)
        return bool(self.node and self.node.ready)

    @property
    def runs_pods(self) -> bool:
        return self.working and bool(self.node and self.node.ready)

    @property
    def starting(self) -> bool:
        unfinished = self.last_line.phase != "done" if self.last_line else self.node is None
        # A worker's bootstrap ends before its pod network is up.
        settling = not self.view.control_plane and bool(
            self.node and not (self.node.ready or self.node.silent)
        )
        return (unfinished or settling) and not self.failed and not self.retiring


def place_of(name: str) -> str:
    return name.removesuffix(TWIN)


def by_place(hosts: Iterable[Host]) -> dict[str, list[Host]]:
    twins = defaultdict(list)
    for host in hosts:
        twins[host.place].append(host)
    return twins


def successor_of(name: str) -> str:
    return place_of(name) if name.endswith(TWIN) else name + TWIN


def release_of(node: KubeNode | None) -> Version | None:
    found = re.match(r"v(\d+)\.(\d+)\.(\d+)", node.version if node else "")
    return Version(*map(int, found.groups())) if found else None


def with_nodes(hosts: Iterable[Host], nodes: Iterable[KubeNode]) -> list[Host]:
    """Each with the Node at its address, unless that says it belongs to an earlier machine there."""
    by_address: dict[str | None, list[KubeNode]] = defaultdict(list)
    for node in nodes:
        for address in node.addresses:
            by_address[address].append(node)

    def node_of(view: MachineView) -> KubeNode | None:
        for node in by_address[view.address]:
            if not node.provider_id.startswith(_PROVIDERS) or node.provider_id.endswith(f"/{view.id}"):
                return node
        return None

    return [replace(host, node=node_of(host.view)) for host in hosts]


def roster(cluster: Cluster, names: Iterable[str]) -> list[Machine]:
    """The machines of these names, in the order that clouds expect. Unwanted workers are left out."""
    places = {machine.name: machine for machine in machines(cluster)}
    first = next(iter(places.values()))
    order = {name: rank for rank, name in enumerate(dict.fromkeys(m.group_name for m in places.values()))}
    found = []
    for name in set(names):
        if machine := places.get(place_of(name)):
            found.append(replace(machine, name=name))
        elif surplus := re.fullmatch(rf"{re.escape(cluster.name)}-{CONTROL_PLANE}-(\d+){TWIN}?", name):
            found.append(replace(first, name=name, index=int(surplus[1])))
    return sorted(found, key=lambda machine: (order[machine.group_name], machine.index, machine.name))


def vacancies(cluster: Cluster, names: Sequence[str]) -> list[str]:
    taken = set(map(place_of, names))
    return [machine.name for machine in machines(cluster) if machine.name not in taken]
