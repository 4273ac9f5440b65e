"""Octavia's resources. A new balancer is made whole in one call; its parts appear alone only in repairs."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import ClassVar

from cloudkube.clouds.openstack.api import OCTAVIA, Record
from cloudkube.clouds.openstack.inventory import choose
from cloudkube.clouds.openstack.network import NEW, Port, id_of, refuse_foreign
from cloudkube.clouds.openstack.owner import Owner
from cloudkube.errors import CloudkubeError, Problem
from cloudkube.node.machine import API_PORT
from cloudkube.plan import Difference, Remedy, Resource, Wait, differ
from cloudkube.spec.model import Cluster

OVN = "ovn"


@dataclass(frozen=True)
class Tuning:
    """What each part should be, within the provider's limits, under Octavia's names."""

    cluster: Cluster
    provider: str | None
    node_cidrs: list[str]
    members: Callable[[], list[Record]]

    @property
    def port(self) -> int:
        return self.cluster.load_balancer.port

    def listener(self) -> Record:
        settings: Record = {"protocol": "TCP", "protocol_port": self.port}
        if self.provider == OVN:
            return settings
        wanted = self.cluster.load_balancer
        allowed = [str(cidr) for cidr in wanted.allowed_cidrs if cidr.version == 4]
        return settings | {
            "timeout_client_data": wanted.idle_timeout * 1000,
            "timeout_member_data": wanted.idle_timeout * 1000,
            "allowed_cidrs": sorted({*allowed, *self.node_cidrs}) if wanted.allowed_cidrs else [],
        }

    def pool(self) -> Record:
        return {
            "protocol": "TCP",
            "lb_algorithm": "SOURCE_IP_PORT" if self.provider == OVN else "ROUND_ROBIN",
        }

    def monitor(self) -> Record:
        check = self.cluster.health_check
        probe = {"type": "HTTPS", "http_method": "GET", "url_path": "/readyz", "expected_codes": "200"}
        return {
            **({"type": "TCP"} if self.provider == OVN else probe),
            "delay": check.interval,
            "timeout": check.timeout,
            "max_retries": check.healthy_threshold,
            "max_retries_down": check.unhealthy_threshold,
        }


def member(name: str, address: str, subnet: str | None) -> Record:
    place = {"subnet_id": subnet} if subnet else {}
    return {"name": name, "address": address, "protocol_port": API_PORT, **place}


def await_active(owner: Owner, balancer: str) -> None:
    status = owner.api.call(OCTAVIA, "GET", f"/loadbalancers/{balancer}")["loadbalancer"][
        "provisioning_status"
    ]
    if status == "ERROR":
        fix = "Run the command again to replace it. Only Octavia's log, which its operator has, says why."
        raise CloudkubeError(Problem("", f"Octavia put balancer {balancer} in state ERROR.", fix))
    if status != "ACTIVE":
        raise Wait(f"is {status}")


@dataclass(eq=False, kw_only=True)
class OctaviaResource(Resource[Record]):
    collection: ClassVar[str]
    fixed: ClassVar[tuple[str, ...]] = ()
    """Fields that Octavia cannot change."""
    owner: Owner

    def settings(self) -> Record:
        return {}

    def parents(self) -> Record:
        return {}

    def balancer_id(self) -> str:
        raise NotImplementedError

    @property
    def path(self) -> str:
        return f"/{self.collection}/{self.record['id']}"

    def _send(self, method: str, path: str, body: Record) -> Record:
        key = self.collection.removesuffix("s")
        record: Record = self.owner.api.call(OCTAVIA, method, path, {key: body})[key]
        return record

    def labelled(self, body: Record) -> Record:
        """An empty list is left out: a provider may refuse the very mention of a feature."""
        return {"name": self.name, "tags": self.owner.tags(), **{k: v for k, v in body.items() if v != []}}

    def create(self) -> Record:
        return self._send("POST", f"/{self.collection}", self.labelled(self.settings() | self.parents()))

    def look(self) -> Record | None:
        return choose(self.owner.octavia(self.collection))

    def _stale(self) -> Iterator[tuple[str, object, object]]:
        for name, wanted in {**self.settings(), "admin_state_up": True}.items():
            found = self.record.get(name)
            if (sorted(found or ()) if isinstance(wanted, list) else found) != wanted:
                yield name, found, wanted

    def differences(self) -> Iterator[Difference]:
        if (status := self.record["provisioning_status"]) in ("ERROR", "PENDING_DELETE"):
            yield Difference("state", status, "ACTIVE", Remedy.REPLACE)
        for name, found, wanted in self._stale():
            yield from differ(name, found, wanted, Remedy.REPLACE if name in self.fixed else Remedy.UPDATE)
        yield from self.owner.tag_differences(self.record)

    def update(self) -> None:
        body = {name: wanted for name, _, wanted in self._stale() if name not in self.fixed}
        self._send("PUT", self.path, {**body, "tags": self.owner.tags(self.record)})

    def settle(self) -> None:
        await_active(self.owner, self.balancer_id())

    def delete(self) -> None:
        self.owner.api.delete(OCTAVIA, self.path)

    def vanish(self) -> None:
        answer = self.owner.api.get(OCTAVIA, self.path)
        status = answer[self.collection.removesuffix("s")]["provisioning_status"] if answer else "DELETED"
        if status == "ERROR":
            fix = "Run the command again. If that fails too, ask the cloud's operator to remove it."
            raise CloudkubeError(Problem("", f"Octavia failed to delete {self.record['id']}.", fix))
        if status != "DELETED":
            raise Wait(f"is {status}")


@dataclass(eq=False, kw_only=True)
class Balancer(OctaviaResource):
    """Its address belongs to a port of ours, so a balancer can be replaced without the nodes noticing."""

    kind = "load balancer"
    collection = "loadbalancers"
    fixed = ("vip_port_id",)
    port: Port | None = None
    tuning: Tuning | None = None

    def summary(self) -> str:
        assert self.tuning
        monitor = self.tuning.monitor()
        check = " ".join(filter(None, [monitor["type"], monitor.get("url_path")]))
        provider = self.tuning.provider or "default provider"
        return f"{provider}, port {self.tuning.port}, checks {check} every {monitor['delay']} s"

    def settings(self) -> Record:
        assert self.port
        return {"vip_port_id": id_of(self.port)}

    def parents(self) -> Record:
        assert self.tuning
        tuning = self.tuning
        members = [self.labelled(one) for one in tuning.members()]
        pool = {**tuning.pool(), "members": members, "healthmonitor": self.labelled(tuning.monitor())}
        listener = self.labelled({**tuning.listener(), "default_pool": self.labelled(pool)})
        return {"listeners": [listener], **({"provider": tuning.provider} if tuning.provider else {})}

    def balancer_id(self) -> str:
        return id_of(self)

    def differences(self) -> Iterator[Difference]:
        assert self.tuning
        if provider := self.tuning.cluster.openstack.provider:
            yield from differ("provider", self.record["provider"], provider, Remedy.LEAVE)
        yield from super().differences()

    def delete(self) -> None:
        listeners = self.owner.api.list(OCTAVIA, "/listeners", load_balancer_id=self.record["id"])
        theirs = [one for one in listeners if self.owner.mark not in (one.get("tags") or ())]
        refuse_foreign(f"listener {one['name']} {one['id']}" for one in theirs)
        self.owner.api.delete(OCTAVIA, self.path, cascade="true")


@dataclass(eq=False, kw_only=True)
class Part(OctaviaResource):
    balancer: str = ""
    tuning: Tuning | None = None
    pool: "Pool | None" = None

    def balancer_id(self) -> str:
        return self.balancer


@dataclass(eq=False, kw_only=True)
class Pool(Part):
    kind = "pool"
    collection = "pools"
    fixed = ("protocol",)
    renewed: bool = False
    """Its id is about to change."""

    def settings(self) -> Record:
        assert self.tuning
        return self.tuning.pool()

    def parents(self) -> Record:
        return {"loadbalancer_id": self.balancer}


@dataclass(eq=False, kw_only=True)
class Listener(Part):
    kind = "listener"
    collection = "listeners"
    fixed = ("protocol", "protocol_port")

    def summary(self) -> str:
        return f"port {self.settings()['protocol_port']}"

    def settings(self) -> Record:
        assert self.tuning and self.pool
        return {**self.tuning.listener(), "default_pool_id": id_of(self.pool)}

    def differences(self) -> Iterator[Difference]:
        yield from super().differences()
        if self.pool and self.pool.renewed and self.pool.found:
            yield Difference("default_pool_id", id_of(self.pool), NEW)

    def parents(self) -> Record:
        return {"loadbalancer_id": self.balancer}


@dataclass(eq=False, kw_only=True)
class Monitor(Part):
    kind = "health monitor"
    collection = "healthmonitors"
    fixed = ("type",)

    def settings(self) -> Record:
        assert self.tuning
        return self.tuning.monitor()

    def parents(self) -> Record:
        assert self.pool
        return {"pool_id": id_of(self.pool)}


@dataclass(eq=False, kw_only=True)
class Members(Resource[Record]):
    """All of a pool's members, which one call sets. `found` is the pool."""

    kind = "members"
    pool: Pool
    tuning: Tuning

    def summary(self) -> str:
        return ", ".join(one["address"] for one in self.tuning.members())

    def differences(self) -> Iterator[Difference]:
        def serving(one: Record) -> bool:
            sound = one["provisioning_status"] not in ("ERROR", "PENDING_DELETE")
            return bool(sound and one["admin_state_up"] and one["weight"] and not one.get("backup"))

        def shown(one: Record) -> str:
            return f"{one['address']}:{one['protocol_port']}"

        found = {shown(one) + ("" if serving(one) else " (out of service)") for one in self.record["members"]}
        return differ("members", found, set(map(shown, self.tuning.members())))

    def create(self) -> Record:
        self.update()
        return self.pool.record

    def update(self) -> None:
        serving = {"admin_state_up": True, "weight": 1, "backup": False}
        members = [self.pool.labelled(one | serving) for one in self.tuning.members()]
        self.pool.owner.api.call(OCTAVIA, "PUT", f"{self.pool.path}/members", {"members": members})

    def settle(self) -> None:
        self.pool.settle()
