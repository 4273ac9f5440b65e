"""Phase `check`: who this machine is, and whether it is the one meant. Changes nothing."""

from __future__ import annotations

import ipaddress
import json
import shutil
import socket
from contextlib import suppress
from pathlib import Path

from .causes import ADVERTISE_ADDRESS, LEFTOVER_STATE, TOO_FEW_RESOURCES
from .context import Node
from .failure import Failure
from .paths import KUBELET_CONF, PKI, read
from .process import run

API_PORT = 6443
# The packages and a control plane's images take a little over half of this.
DISK_NEEDED = 2 << 30


def check_machine(node: Node) -> None:
    config = node.config
    if read(PKI / "ca.crt").strip() not in ("", config["ca"].strip()):
        raise Failure(LEFTOVER_STATE, f"{PKI}/ca.crt belongs to another cluster")
    joined = KUBELET_CONF.exists()
    if joined and node.status.get("node", config["node"]) != config["node"]:
        raise Failure(LEFTOVER_STATE, f"this machine is {node.status['node']}, not {config['node']}")
    store = Path("/var/lib/containerd")
    free = shutil.disk_usage(store if store.exists() else store.parent).free
    if free < DISK_NEEDED and not joined:
        raise Failure(TOO_FEW_RESOURCES, f"{store} has {free >> 20} MiB free and needs {DISK_NEEDED >> 20}")
    find_address(node)
    node.endpoint = node.late.get("endpoint") or host_port(node.address, API_PORT)
    node.name, node.provider_id = socket.gethostname().lower(), ""
    with suppress(KeyError, ValueError):
        instance = json.loads(read(Path("/run/cloud-init/instance-data.json")))
        # A rendered file may be booted elsewhere than on the cloud that it names.
        node.provider_id = config["providerID"][instance["v1"]["platform"]].format(**instance["v1"])
        if node.provider_id.startswith("aws"):
            node.name = instance["ds"]["meta-data"]["local-hostname"].split()[0].lower()


def find_address(node: Node) -> None:
    links = json.loads(run(node, "ip", "-j", "address", "show", "scope", "global"))
    own = [entry["local"] for link in links for entry in link.get("addr_info", ()) if "local" in entry]
    ranges = node.late.get("nodeCIDRs") or node.config["nodeCIDRs"]
    index = node.config.get("index")
    expected = [] if index is None else node.late["addresses"][index : index + 1]
    wanted = expected + ranges
    found = [a for cidr in wanted for a in own if ipaddress.ip_address(a) in ipaddress.ip_network(cidr)]
    if not wanted:
        # Connecting a UDP socket sends nothing; it only asks which address the default route uses.
        with suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as probe:
            probe.connect(("192.0.2.1", 9))
            found = [probe.getsockname()[0]]
    if not found or found[: len(expected)] != expected:
        place = ", ".join(expected or ranges) or "a default route"
        raise Failure(ADVERTISE_ADDRESS, f"{node.config['node']} needs {place}, but has {', '.join(own)}")
    node.address = found[0]
    other_family = [a for a in found if (":" in a) != (":" in node.address)]
    node.node_ip = ",".join([node.address, *other_family[:1]])


def host_port(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def split_endpoint(endpoint: str) -> tuple[str, int]:
    host, _, port = endpoint.rpartition(":")
    return host.strip("[]"), int(port)
