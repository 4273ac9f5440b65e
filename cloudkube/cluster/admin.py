"""Changes to a cluster whose API servers come and go meanwhile."""

import time
from collections.abc import Callable, Collection, Mapping
from typing import IO, TypeVar

from cloudkube.cluster import drain, rollout
from cloudkube.cluster.api import Api, ApiError, connect
from cloudkube.cluster.etcd import Etcd, Member, removal_risk
from cloudkube.cluster.nodes import KubeNode, list_nodes
from cloudkube.cluster.tokens import delete_token
from cloudkube.errors import CloudkubeError, Problem
from cloudkube.pki import Authorities

T = TypeVar("T")
PATIENCE_SECONDS, PAUSE_SECONDS, FIRST_TRIES = 60, 0.5, 3


class Admin:
    """Every method is safe to repeat, and each try has a new connection: an old one may lead nowhere."""

    def __init__(self, endpoint: str, authorities: Authorities) -> None:
        self.endpoint, self._authorities = endpoint, authorities

    def _try(self, action: Callable[[Api], T], seconds: float = PATIENCE_SECONDS, tries: int = 2) -> T:
        deadline = time.monotonic() + seconds
        while True:
            tries -= 1
            try:
                with connect(self.endpoint, self._authorities) as api:
                    return action(api)
            except ApiError as error:
                passing = error.status in (0, 409, 429) or error.status >= 500
                if not passing or (tries <= 0 and time.monotonic() >= deadline):
                    raise
            if seconds:
                time.sleep(PAUSE_SECONDS)

    def probe(self) -> list[KubeNode]:
        """As `nodes`, for a cluster that may well be down or out of reach."""
        return self._try(list_nodes, 0, FIRST_TRIES)

    def nodes(self) -> list[KubeNode]:
        return self._try(list_nodes)

    def members(self) -> list[Member]:
        return self._try(lambda api: Etcd(api, self._authorities).members(), PATIENCE_SECONDS / 3)

    def remove_member(self, address: str) -> None:
        def remove(api: Api) -> None:
            etcd = Etcd(api, self._authorities)
            members = etcd.members()
            for member in members:
                if member.address == address:
                    if risk := removal_risk(members, member):
                        fix = "Bring back or `cloudkube replace` the control plane that does not answer."
                        raise CloudkubeError(Problem(address, f"cannot leave: {risk}.", fix))
                    etcd.remove(members, member)

        self._try(remove)

    def snapshot(self, out: IO[bytes]) -> None:
        def take(api: Api) -> None:
            out.seek(0)
            out.truncate()
            Etcd(api, self._authorities).snapshot(out)

        self._try(take, PATIENCE_SECONDS / 3)

    def losses(self, running: Mapping[str, bool]) -> dict[str, list[str]]:
        return self._try(lambda api: drain.losses(api, running)) if running else {}

    def retire(self, node: str) -> None:
        self._try(lambda api: drain.retire(api, node))

    def reinstate(self, node: str, cordoned: bool) -> None:
        self._try(lambda api: drain.reinstate(api, node, cordoned))

    def evict(self, node: str) -> list[str]:
        return self._try(lambda api: drain.evict(api, node))

    def delete_node(self, node: str) -> None:
        self._try(lambda api: api.call(api.core.delete_node, node, accept=404))

    def delete_token(self, token: str) -> None:
        self._try(lambda api: delete_token(api, token))

    def networking(self) -> dict[str, str]:
        return self._try(rollout.stored_networking)

    def is_rolling(self) -> bool:
        return self._try(rollout.is_open)

    def begin_rollout(self, control_planes: Collection[str]) -> None:
        self._try(lambda api: rollout.begin(api, control_planes))

    def end_rollout(self, control_planes: Collection[str]) -> None:
        self._try(lambda api: rollout.end(api, control_planes))
