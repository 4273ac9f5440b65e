"""Payloads for a cluster that exists. Their phases are packed only when they are used."""

from collections.abc import Callable
from dataclasses import replace

from cloudkube.node.program import Phase
from cloudkube.node.reconfigure import store_configuration, update_add_ons
from cloudkube.node.upgrade import install_kubeadm, upgrade_kubelet, upgrade_node
from cloudkube.userdata.payload import Payload

Adapt = Callable[[Payload], Payload]

_ADD_ONS = {"addon/kube-proxy": "proxy", "addon/coredns": "dns"}
CONFIGURE: Phase = "configure", store_configuration
UPDATE_ADD_ONS: Phase = "add-ons", update_add_ons
_IN_PLACE = ("check", "trust", "dns", "ntp", "clock", "packages", "host", "runtime", "local-endpoint")


def as_it_is(payload: Payload) -> Payload:
    return payload


def storing_configuration(add_ons: bool) -> Adapt:
    """For a joining control plane. The add-ons come last, when nothing else can still fail."""

    def adapt(payload: Payload) -> Payload:
        phases = spliced(payload, "decide", after=(CONFIGURE,)) + (UPDATE_ADD_ONS,) * add_ons
        return replace(payload, phases=phases, config=payload.config | {"addOns": wanted_add_ons(payload)})

    return adapt


def wanted_add_ons(payload: Payload) -> list[str]:
    init, cluster = payload.config["init"][:2]
    skipped = set(init.get("skipPhases", ()))
    return [
        phase.replace("/", " ")
        for phase, key in _ADD_ONS.items()
        if not {"addon", phase} & skipped and not cluster.get(key, {}).get("disabled")
    ]


def in_place(payload: Payload) -> Payload:
    """A node that has joined needs neither the CAs' keys nor a token again."""
    kept = [(name, phase) for name, phase in payload.phases if name in _IN_PLACE]
    phases: list[Phase] = [(name, install_kubeadm if name == "packages" else phase) for name, phase in kept]
    phases += [("upgrade", upgrade_node), ("kubelet", upgrade_kubelet)]
    secrets = {key: value for key, value in payload.secrets.items() if key not in ("pki", "token")}
    return replace(payload, phases=tuple(phases), secrets=secrets)


def spliced(payload: Payload, name: str, after: tuple[Phase, ...]) -> tuple[Phase, ...]:
    at = [each for each, _ in payload.phases].index(name) + 1
    return (*payload.phases[:at], *after, *payload.phases[at:])
