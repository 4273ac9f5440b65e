"""The payload of a control plane that starts from a backup."""

from dataclasses import replace

from cloudkube.node.finish import record_runtime
from cloudkube.node.program import Phase
from cloudkube.node.restore import forget_control_planes, restart_kube_proxy, restore_snapshot
from cloudkube.userdata.changes import CONFIGURE, UPDATE_ADD_ONS, Adapt, spliced, wanted_add_ons
from cloudkube.userdata.payload import Payload

_MOVE = CONFIGURE, UPDATE_ADD_ONS, ("kube-proxy", restart_kube_proxy)


def restoring(sha256: str, size: int, source: str | None, moved: bool = False) -> Adapt:
    """The first control plane starts from the backup. Without a `source` it waits to be sent it."""

    def adapt(payload: Payload) -> Payload:
        if payload.config.get("index") != 0:
            return payload
        mending: tuple[Phase, ...] = ("forget", forget_control_planes), ("annotate", record_runtime)
        phases = spliced(payload, "start", after=mending + _MOVE * moved)
        backup = {"sha256": sha256, "size": size}
        return replace(
            payload,
            phases=tuple(("restore", restore_snapshot) if each[0] == "decide" else each for each in phases),
            config=payload.config | {"backup": backup, "addOns": wanted_add_ons(payload)},
            secrets=payload.secrets | {"backupSource": source or ""},
        )

    return adapt
