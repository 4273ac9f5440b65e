"""What one node is given: a program, its settings, and its secrets."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from cloudkube.node.machine import split_endpoint
from cloudkube.node.paths import PROGRAM, SETTINGS
from cloudkube.node.program import Phase
from cloudkube.node.worker import REGISTRY_HOSTS
from cloudkube.spec.model import Cluster, Group, Pool
from cloudkube.state import Placement, State
from cloudkube.userdata import host, kubeadm
from cloudkube.userdata.containerd import containerd_config, registry_hosts
from cloudkube.userdata.manifests import manifests
from cloudkube.userdata.pack import pack_phases
from cloudkube.userdata.packages import recipes
from cloudkube.userdata.phases import control_plane_phases, worker_phases
from cloudkube.userdata.renewal import renewal_files

Settings = dict[str, Any]

# By cloud, then by cloud-init's name for the platform; the fields are from its instance data.
PROVIDER_IDS = {
    "openstack": {"openstack": "openstack:///{instance_id}"},
    "aws": {"ec2": "aws:///{availability_zone}/{instance_id}"},
}


class NodeFile(NamedTuple):
    path: str
    mode: str
    text: str


@dataclass(frozen=True)
class Payload:
    """The fixed part of a node's user-data. The node reads `config` and `secrets` as one."""

    name: str
    phases: tuple[Phase, ...]
    config: Settings
    secrets: Settings = field(repr=False)
    ssh_keys: tuple[str, ...]

    @property
    def program_file(self) -> NodeFile:
        return NodeFile(str(PROGRAM), "0755", pack_phases(self.phases))

    @property
    def config_file(self) -> NodeFile:
        """The certificates come last, where gzip packs them together with the keys."""
        order = sorted(self.config, key=lambda key: key in ("ca", "caBundle"))
        return _json_file("config", {key: self.config[key] for key in order})

    @property
    def secrets_file(self) -> NodeFile:
        return _json_file("secrets", self.secrets)

    def files(self, placement: Placement) -> list[NodeFile]:
        return [self.program_file, self.config_file, self.secrets_file, late_file(placement)]


def late_file(placement: Placement) -> NodeFile:
    """The values that only a cloud, or Terraform, can give. `names` go in the API's certificate."""
    public = [split_endpoint(placement.public_endpoint)[0]] if placement.public_endpoint else []
    values = {
        "endpoint": placement.endpoint,
        "addresses": placement.addresses,
        "names": [*public, *placement.names],
        "nodeCIDRs": placement.node_cidrs,
    }
    return _json_file("late", values)


def _json_file(name: str, values: Settings) -> NodeFile:
    return NodeFile(f"{SETTINGS}/{name}.json", "0600", json.dumps(values, separators=(",", ":")) + "\n")


class Payloads:
    """Makes the payloads of one cluster. Without `founding`, a control plane only ever joins."""

    def __init__(
        self,
        cluster: Cluster,
        state: State,
        join_token: str | None = None,
        founding: bool = True,
        environ: Mapping[str, str] = os.environ,
    ) -> None:
        self.cluster = cluster
        self.state = state
        self.join_token = join_token or state.join_token
        self.founding = founding
        self.environ = environ

    def control_plane(self, index: int) -> Payload:
        """`index` counts from 1."""
        cluster = self.cluster
        config: Settings = {
            "index": index - 1,
            "founder": self.founding,
            "verify": cluster.load_balancer.verify,
            "init": kubeadm.init_documents(cluster, self.founding),
            "join": kubeadm.control_plane_join(cluster),
            "patches": kubeadm.probe_patches(cluster),
            "files": renewal_files(cluster, index - 1),
        }
        keys = {name: pem for name, pem in self.state.authorities.files.items() if name != "ca.crt"}
        secrets: Settings = {"pki": keys}
        if self.founding:
            secrets["token"] = self.state.founding_token
            logins = any(mirror.username for mirror in cluster.mirrors.manifests.values())
            (secrets if logins else config)["manifests"] = manifests(cluster, self.environ)
        phases = control_plane_phases(cluster, self.founding)
        return self._payload(f"control-plane-{index}", cluster.control_plane, phases, config, secrets)

    def worker(self, pool: Pool) -> Payload:
        config = {"join": kubeadm.worker_join(self.cluster, pool, self._pin)}
        secrets = {"token": self.join_token}
        return self._payload(f"worker-{pool.name}", pool, worker_phases(self.cluster), config, secrets)

    def _payload(
        self, name: str, group: Group, phases: tuple[Phase, ...], config: Settings, secrets: Settings
    ) -> Payload:
        shared_config, shared_secrets = self._shared
        public = shared_config["files"] | config.get("files", {})
        private = dict(shared_secrets["secretFiles"])
        for file in (*self.cluster.node.files, *group.files):
            # A later file replaces an earlier one. One that others may not read is taken for a secret.
            private.pop(file.path, None)
            (public if int(file.permissions, 8) & 0o004 else private)[file.path] = (
                file.permissions,
                file.content,
            )
        return Payload(
            name,
            phases,
            {"node": name} | shared_config | config | {"files": public},
            shared_secrets | secrets | {"secretFiles": private},
            self.cluster.node.ssh_keys,
        )

    @cached_property
    def _pin(self) -> str:
        return self.state.authorities.pin

    @cached_property
    def _shared(self) -> tuple[Settings, Settings]:
        """What all nodes have in common, as settings and secrets."""
        cluster, node, authorities = self.cluster, self.cluster.node, self.state.authorities
        proxy = cluster.proxy_settings(self.environ)
        containerd, needs_containerd_2 = containerd_config(cluster)
        # The default range says nothing about machines that somebody else creates.
        ranges_given = "node_cidr" in cluster.network.model_fields_set
        optional: Settings = {
            "caBundle": node.ca_bundle,
            "dnsServers": list(map(str, cluster.network.dns_servers)),
            "ntpServers": node.ntp_servers,
            "pre-commands": node.pre_commands,
            "post-commands": node.post_commands,
            "providerID": PROVIDER_IDS.get(cluster.cloud or ""),
        }
        config: Settings = {
            "cluster": self.state.cluster_id,
            "version": f"v{cluster.kubernetes_version}",
            "timeouts": cluster.timeouts.model_dump(by_alias=True),
            "nodeCIDRs": list(map(str, cluster.network.node_cidr)) if ranges_given else [],
            "noProxy": proxy.no_proxy,
            "ca": authorities.ca_pem,
            "notBefore": int(authorities.certificate.not_valid_before_utc.timestamp()),
            "swapOff": host.swap_off(cluster),
            "needsBridge": cluster.network.cni == "flannel",
            "needsContainerd2": needs_containerd_2,
            "images": kubeadm.images_document(cluster),
            "units": host.UNITS,
            "scrub": host.USER_DATA_COPIES + host.TEMPORARY_CREDENTIALS,
            "files": {path: ("644", text) for path, text in host.host_files(cluster).items()},
        } | {key: value for key, value in optional.items() if value}
        secrets: Settings = {
            "secretFiles": {
                f"{REGISTRY_HOSTS}/{registry}/hosts.toml": ("600", registry_hosts(mirror, self.environ))
                for registry, mirror in cluster.mirrors.registries.items()
            }
        }
        packages = cluster.mirrors.packages
        logins = any(m and m.username for m in (packages.os, packages.kubernetes, packages.containerd))
        (secrets if logins else config)["recipes"] = recipes(cluster, self.environ)
        (secrets if "password" in containerd.lower() else config)["containerd"] = containerd
        if proxy.http or proxy.https:
            (secrets if "@" in proxy.http + proxy.https else config)["proxy"] = proxy.http, proxy.https
        return config, secrets
