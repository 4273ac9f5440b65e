"""One look at a running cluster: the cloud's view, the consoles and the API, side by side."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from cloudkube import clouds
from cloudkube.clouds.base import CloudView, MachineView, Observer
from cloudkube.cluster.api import Api, ApiError, connect
from cloudkube.cluster.nodes import KubeNode, dns_problem, list_nodes
from cloudkube.errors import CloudkubeError
from cloudkube.lifecycle.project import Project
from cloudkube.node.status import StatusLine, parse_status
from cloudkube.state import State

CONSOLES_AT_ONCE = 8


@dataclass(frozen=True)
class Console:
    text: str = ""
    lines: tuple[StatusLine, ...] = ()
    read_at: float = 0
    changed_at: float = field(default_factory=time.monotonic)
    """When a status line was last added."""

    @property
    def last(self) -> StatusLine | None:
        return self.lines[-1] if self.lines else None

    @property
    def done(self) -> bool:
        return self.last is not None and self.last.phase == "done"

    def followed_by(self, text: str) -> "Console":
        """After another reading. Only a console that may yet need a diagnosis is worth its memory."""
        lines, now = tuple(parse_status(text)), time.monotonic()
        after = Console(text, lines, now, self.changed_at if lines == self.lines else now)
        return replace(after, text="") if after.done else after


def last_line(cloud: Observer, machine: MachineView) -> StatusLine | None:
    """The latest status line on a machine's console."""
    return Console().followed_by(cloud.console(machine)).last


@dataclass(frozen=True)
class Row:
    """A machine and its node. Either may be missing."""

    machine: MachineView | None
    console: Console
    node: KubeNode | None

    @property
    def name(self) -> str:
        return self.machine.name if self.machine else self.node.name if self.node else ""

    @property
    def control_plane(self) -> bool:
        return self.machine.control_plane if self.machine else bool(self.node and self.node.control_plane)

    @property
    def address(self) -> str:
        known = [self.machine.address] if self.machine else self.node.addresses if self.node else ()
        return next(filter(None, known), "")


class Watcher:
    """Keeps the latest of each view, so that each can be refreshed at its own pace."""

    def __init__(self, project: Project, state: State, api: Api, cloud: Observer | None) -> None:
        self.project = project
        self.state = state
        self.api = api
        self.cloud = cloud
        self.view = CloudView((), None, has_balancer=False)
        self.consoles: dict[str, Console] = {}
        self.nodes: list[KubeNode] = []
        self.api_problem = "not asked yet"
        self.dns_problem = ""

    def ask_cluster(self) -> None:
        try:
            self.nodes = list_nodes(self.api)
            self.dns_problem = dns_problem(self.api)
            self.api_problem = ""
        except ApiError as error:
            self.nodes, self.api_problem = [], error.reason

    def ask_cloud(self, most_consoles: int | None = None) -> None:
        """Reads the consoles that have waited longest, control planes first. A finished one is final."""
        cloud = self.cloud
        if cloud is None:
            return
        self.view = cloud.observe()
        for machine in self.view.machines:
            self.consoles.setdefault(machine.id, Console())
        due = [machine for machine in self.view.machines if not self.consoles[machine.id].done]
        due.sort(key=lambda machine: (not machine.control_plane, self.consoles[machine.id].read_at))
        due = due[:most_consoles]
        with ThreadPoolExecutor(CONSOLES_AT_ONCE) as pool:
            for machine, text in zip(due, pool.map(cloud.console, due), strict=True):
                self.consoles[machine.id] = self.consoles[machine.id].followed_by(text)

    def rows(self) -> list[Row]:
        by_address = {address: node for node in self.nodes for address in node.addresses}
        rows = [Row(m, self.consoles[m.id], by_address.get(m.address or "")) for m in self.view.machines]
        placed = {row.node.name for row in rows if row.node}
        rows += [Row(None, Console(), node) for node in self.nodes if node.name not in placed]
        return sorted(rows, key=lambda row: (not row.control_plane, len(row.name), row.name))


@contextmanager
def watching(project: Project, cloud: Observer | None) -> Iterator[Watcher]:
    state = project.store.load()
    if cloud and not project.placement(state).endpoint:
        # A teammate's state may be older than the cluster.
        state = replace(state, placement=cloud.observe().placement)
    with connect(project.endpoint(state), state.authorities) as api:
        yield Watcher(project, state, api, cloud)


def cloud_if_any(project: Project) -> tuple[Observer | None, list[str]]:
    """The cloud, if the file names one and there are credentials for it; otherwise a note says why not."""
    cluster_id = project.store.load().cluster_id
    if project.cluster.cloud is None or project.given_endpoint:
        return None, []
    try:
        return clouds.connect(project.cluster, cluster_id), []
    except CloudkubeError as error:
        problem = error.problems[0]
        return None, [f"The cloud was not asked: {problem.place} {problem.message}"]
