"""Payloads for a cluster that exists. Their phases are packed only when they are used."""

from collections.abc import Callable
from dataclasses import replace

from cloudkube.node.finish import record_runtime
from cloudkube.node.program import Phase
from cloudkube.node.reconfigure import store_configuration, update_add_ons
from cloudkube.node.restore import forget_control_planes, restart_kube_proxy, restore_snapshot
from cloudkube.node.upgrade import install_kubeadm, upgrade_kubelet, upgrade_node
from cloudkube.userdata.payload import Payload

Adapt = Callable[[Payload], Payload]

_ADD_ONS = {"addon/kube-proxy": "proxy", "addon/coredns": "dns"}
_CONFIGURE: Phase = "configure", store_configuration
_UPDATE_ADD_ONS: Phase = "add-ons", update_add_ons
_MOVE = _CONFIGURE, _UPDATE_ADD_ONS, ("kube-proxy", restart_kube_proxy)
_IN_PLACE = ("check", "trust", "dns", "ntp", "clock", "packages", "host", "runtime", "local-endpoint")


def as_it_is(payload: Payload) -> Payload:
    return payload


def storing_configuration(add_ons: bool) -> Adapt:
    """For a joining control plane. The add-ons come last, when nothing else can still fail."""

    def adapt(payload: Payload) -> Payload:
        phases = _spliced(payload, "decide", after=(_CONFIGURE,)) + (_UPDATE_ADD_ONS,) * add_ons
        return replace(payload, phases=phases, config=payload.config | {"addOns": _add_ons(payload)})

    return adapt


def restoring(sha256: str, size: int, source: str | None, moved: bool = False) -> Adapt:
    """The first control plane starts from the backup. Without a `source` it waits to be sent it."""

    def adapt(payload: Payload) -> Payload:
        if payload.config.get("index") != 0:
            return payload
        mending: tuple[Phase, ...] = ("forget", forget_control_planes), ("annotate", record_runtime)
        phases = _spliced(payload, "start", after=mending + _MOVE * moved)
        backup = {"sha256": sha256, "size": size}
        return replace(
            payload,
            phases=tuple(("restore", restore_snapshot) if each[0] == "decide" else each for each in phases),
            config=payload.config | {"backup": backup, "addOns": _add_ons(payload)},
            secrets=payload.secrets | {"backupSource": source or ""},
        )

    return adapt


def _add_ons(payload: Payload) -> list[str]:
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


def _spliced(payload: Payload, name: str, after: tuple[Phase, ...]) -> tuple[Phase, ...]:
    at = [each for each, _ in payload.phases].index(name) + 1
    return (*payload.phases[:at], *after, *payload.phases[at:])
