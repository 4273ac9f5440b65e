"""Makes the account's records real: instances boot, balancers carry traffic, security groups filter it."""

import socket
import socketserver
import ssl
import threading
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from ipaddress import ip_address, ip_network
from typing import Any

from tests.lab import balancer as haproxy
from tests.lab import logs, tls
from tests.lab.aws import metadata
from tests.lab.aws.account import Account
from tests.lab.aws.hardware import Balancer, Hardware, Instance, Listener
from tests.lab.aws.wire import REGION
from tests.lab.front import Front
from tests.lab.network import Network
from tests.lab.node import Node
from tests.lab.vpc import firewall
from tests.lab.vpc.metadata import Metadata
from tests.lab.vpc.router import OPERATOR, Router

SSM_HOST = f"ssm.{REGION}.amazonaws.com"
PUBLIC_CIDR = "203.0.113.0/24"

# cloud-init tells AWS by the firmware's UUID, which a node lacks, and uses IMDSv2 only there.
_DATASOURCE = {
    "/usr/lib/python3/dist-packages/cloudinit/sources/DataSourceLabEc2.py": """\
from cloudinit import sources
from cloudinit.sources import DataSourceEc2 as ec2

ec2.identify_platform = lambda: ec2.CloudNames.AWS
# There is no udev to tell of new interfaces.
ec2.DataSourceEc2.default_update_events = sources.DataSource.default_update_events


def get_datasource_list(depends):
    return [ec2.DataSourceEc2] if sources.DEP_NETWORK in depends else []
"""
}


class _Haproxy(haproxy.Balancer):
    """With no healthy target, an NLB sends traffic to all that are registered."""

    _registered: tuple[str, ...] = ()

    def fail_open_to(self, addresses: tuple[str, ...]) -> None:
        for ip in set(self._registered) - set(addresses):
            self._ask(f"disable server open/{ip}")
        self._registered = addresses
        for ip in addresses:
            self._ask(f"add server open/{ip} {ip}:{self.options.member_port}", f"enable server open/{ip}")

    def _configuration(self) -> str:
        timeouts = (f"timeout server {self.options.idle_timeout:.0f}s", "timeout connect 5s")
        lines = ("use_backend open if { nbsrv(api) eq 0 }", "backend open", "mode tcp", "balance roundrobin")
        return super()._configuration() + "\n".join([*lines, *timeouts, ""])


class LabHardware(Hardware):
    """A VPC is one network here, whatever its subnets and routes. `boot_options` go to `Node.boot`."""

    account: Account

    def __init__(self, **boot_options: Any) -> None:
        self.boot_options = boot_options
        self.nodes: dict[str, Node] = {}
        """By the instance's id."""
        self.balancers: dict[str, _Haproxy] = {}
        self._router = Router(PUBLIC_CIDR)
        self.outside = self._router.outside
        self._public: dict[str, str] = {}
        self._operator_inside = False
        self._work = ThreadPoolExecutor(1)
        self._metadata = Metadata(lambda *_: None)
        self._metadata.RequestHandlerClass = metadata.handler(self._instance_at)
        folder = logs.folder("aws-tls")
        self.authority = tls.authority(folder, "lab-aws-ca")
        """It signs SSM's certificate: give it to nodes as node.caBundle."""
        identity = tls.server(folder, self.authority, SSM_HOST)
        self._ssm = Front()
        self._ssm.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._ssm.tls.load_cert_chain(identity.certificate, identity.key)
        self._relays: list[socketserver.ThreadingTCPServer] = []

    def serve_ssm(self, network: Network) -> None:
        """SSM, under its real name, at a network's gateway. The network outside has it already."""
        port = int(self._ssm.serve("ssm", self.account.url).rpartition(":")[2])
        self._relays.append(_relay((network.gateway, 443), port))
        network.dns.add(SSM_HOST, network.gateway)

    def close(self) -> None:
        self._work.shutdown()
        for relay in self._relays:
            relay.shutdown()
            relay.server_close()
        self._ssm.__exit__()
        self._metadata.close()
        self._router.close()
        firewall.enforce(())

    def node(self, name: str) -> Node:
        """By the instance's Name tag."""
        (node,) = (node for key, node in self.nodes.items() if self.account.instances[key].name == name)
        return node

    def let_operator_in(self) -> None:
        """Give the operator a route to private addresses, as a VPN would."""
        self._operator_inside = True
        self.changed()

    def _soon(self, work: Callable[[], None]) -> None:
        def reported() -> None:
            try:
                work()
                self._synchronise()
            except Exception:
                self.account.bugs.append(traceback.format_exc())
                traceback.print_exc()

        with suppress(RuntimeError):
            self._work.submit(reported)

    def _instance_at(self, address: str) -> Instance:
        return [each for each in list(self.account.instances.values()) if each.address == address][-1]

    def _network(self, address: str) -> Network:
        with self.account.lock:
            vpcs = {vpc.id: vpc.cidr_block for vpc in self.account.ec2.vpcs.values() if not vpc.is_default}
        for old in set(self._router.subnets) - set(vpcs):
            self._router.remove(old)
        vpc_id = next(key for key, cidr in vpcs.items() if ip_address(address) in ip_network(cidr))
        network = self._router.open(vpc_id, vpcs[vpc_id])
        network.dns.add(SSM_HOST, OPERATOR)
        return network

    def launch(self, instance: Instance) -> None:
        def boot() -> None:
            options = {**self.boot_options, "files": _DATASOURCE | self.boot_options.get("files", {})}
            network = self._network(instance.address)
            node = Node.boot(
                network, instance.name, instance.address, None, datasources=["LabEc2"], **options
            )
            network.dns.add(instance.hostname, instance.address)
            self.nodes[instance.id] = node

        self._soon(boot)

    def terminate(self, instance: Instance) -> None:
        self._soon(lambda: self.nodes.pop(instance.id).destroy() if instance.id in self.nodes else None)

    def console(self, instance: Instance) -> str:
        node = self.nodes.get(instance.id)
        return node.console() if node else ""

    def changed(self) -> None:
        self._soon(lambda: None)

    def configure(self, balancer: Balancer) -> None:
        for listener in balancer.listeners.values():
            self._soon(lambda listener=listener: self._balance(balancer, listener))  # type: ignore[misc]

    def _balance(self, balancer: Balancer, listener: Listener) -> None:
        kind: Any = listener.protocol.lower()
        options: dict[str, Any] = {
            "port": listener.port,
            "member_port": listener.member_port,
            "check": haproxy.Check(
                kind, listener.path, listener.interval, listener.timeout, listener.rise, listener.fall
            ),
            "hairpin": listener.hairpin,
            "idle_timeout": listener.idle_timeout,
        }
        if not (running := self.balancers.get(balancer.name)):
            running = _Haproxy(
                self._network(balancer.address), balancer.address, name=balancer.name, **options
            )
            self.balancers[balancer.name] = running
        elif replace(running.options, **options) != running.options:
            running.configure(**options)
        if set(running.members) != set(listener.members):
            running.set_members(listener.members)
        running.fail_open_to(listener.registered if listener.fails_open else ())

    def publish(self, balancer: Balancer) -> None:
        def add() -> None:
            address, network = balancer.address, self._network(balancer.address)
            if not balancer.internal:
                address = str(ip_network(PUBLIC_CIDR)[len(self._public) + 10])
                self._public[address] = balancer.address
            network.dns.add(balancer.dns_name, address)

        self._soon(add)

    def remove(self, balancer: Balancer) -> None:
        self._soon(
            lambda: self.balancers.pop(balancer.name).destroy() if balancer.name in self.balancers else None
        )

    def passes_check(self, balancer: Balancer, address: str) -> bool:
        running = self.balancers.get(balancer.name)
        # HAProxy restarts when its options change.
        with suppress(OSError):
            return running is not None and running.health().get(address) == "UP"
        return False

    def _synchronise(self) -> None:
        if self._router.subnets:
            with self.account.lock:
                ports = list(self._filters())
            firewall.enforce(ports)
            self._router.route(self._public, list(self._router.subnets), self._operator_inside)

    def _filters(self) -> Iterator[firewall.Port]:
        interfaces = {eni.private_ip_address: eni for eni in self.account.ec2.enis.values()}
        for host in (*self.nodes.values(), *self.balancers.values()):
            if eni := interfaces.get(host.ip):
                rules = [_rule(rule, interfaces) for group in eni.group_set for rule in group.ingress_rules]
                yield firewall.Port(
                    host.veth, [host.ip] if eni.source_dest_check else firewall.ANYWHERE, rules
                )


def _rule(rule: Any, interfaces: dict[str, Any]) -> firewall.Rule:
    group = rule.source_group.get("GroupId")
    members = [address for address, eni in interfaces.items() if group in [each.id for each in eni.group_set]]
    ports = (rule.from_port, rule.to_port) if rule.ip_protocol in ("tcp", "udp") else None
    protocol = None if rule.ip_protocol == "-1" else rule.ip_protocol
    return firewall.Rule(members if group else [rule.ip_range["CidrIp"]], protocol, ports)


def _relay(address: tuple[str, int], port: int) -> socketserver.ThreadingTCPServer:
    """Passes connections on to a port of loopback, the only place where a front listens."""

    def pump(source: socket.socket, sink: socket.socket) -> None:
        with suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    class Handler(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            with socket.create_connection(("127.0.0.1", port)) as upstream:
                threading.Thread(target=pump, args=(self.request, upstream), daemon=True).start()
                pump(upstream, self.request)

    class Server(socketserver.ThreadingTCPServer):
        allow_reuse_address = daemon_threads = True

    server = Server(address, Handler)
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    return server


@contextmanager
def booting(
    boot_options: dict[str, Any] | None = None, **behaviour: Any
) -> Iterator[tuple[Account, LabHardware]]:
    """An account whose instances boot. It takes the fields of `Behaviour` as keywords."""
    hardware = LabHardware(**(boot_options or {}))
    with Account(hardware, **behaviour) as account:
        hardware.account = account
        try:
            hardware.serve_ssm(hardware.outside)
            yield account, hardware
        finally:
            hardware.close()
