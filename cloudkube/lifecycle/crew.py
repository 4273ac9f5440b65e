"""Carries out one step at a time on a running cluster: machines join it, and machines leave it."""

import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

from cloudkube.clouds.base import Cloud, MachineView, Survey
from cloudkube.cluster.admin import Admin
from cloudkube.cluster.api import ApiError
from cloudkube.cluster.nodes import KubeNode
from cloudkube.doctor import Diagnosis
from cloudkube.errors import CloudkubeError, Problem
from cloudkube.lifecycle import readiness
from cloudkube.lifecycle.applying import carry_out
from cloudkube.lifecycle.examine import diagnose_machine
from cloudkube.lifecycle.fleet import Host, node_of, roster
from cloudkube.lifecycle.launch import Launcher
from cloudkube.lifecycle.limits import loss_problem
from cloudkube.lifecycle.project import Project
from cloudkube.lifecycle.survey import Console, Row
from cloudkube.plan import Report

POLL_SECONDS = 1.0


@dataclass
class Crew:
    project: Project
    cloud: Cloud
    launcher: Launcher
    admin: Admin
    names: set[str]
    """The machines that exist, or are about to."""
    report: Report
    guard: Callable[[], None]

    def apply(self, resting: Collection[str] = ()) -> Survey:
        """Make the cloud match `names`. The `resting` control planes are left out of the balancer."""
        machines = roster(self.project.cluster, self.names)
        self.launcher.machines = [replace(each, serving=each.name not in resting) for each in machines]
        survey = carry_out(self._survey(), self._survey, self.report, self.guard)
        self.launcher.record(survey.placement())
        return survey

    def _survey(self) -> Survey:
        survey = self.cloud.plan_up(self.launcher)
        if survey.plan.problems:
            raise CloudkubeError(*survey.plan.problems)
        return survey

    def add(self, names: Sequence[str]) -> None:
        self.names.update(names)
        self.apply()
        self.await_ready(names)
        # A long roll would outlast one token.
        if token := self.launcher.release_token():
            self.admin.delete_token(token)

    def remove(self, host: Host) -> None:
        """The Node goes last: it carries the mark, and its pods may run for as long as the machine does."""
        node = node_of(host.view, self.admin.nodes())
        if node:
            self._drain(host, node)
        if host.view.control_plane:
            self.apply(resting={host.name})
            self.report(host.name, "leaving etcd")
            self.guard()
            self.admin.remove_member(host.view.address or "")
        self.delete([host.view])
        if node:
            self.admin.delete_node(node.name)
        self.report(host.name, "deleted")

    def delete(self, machines: Sequence[MachineView]) -> None:
        names = {machine.name for machine in machines}
        self.names -= names
        self.launcher.retired = names
        self.apply()
        self.launcher.retired = set()

    def _drain(self, host: Host, node: KubeNode) -> None:
        def is_running() -> bool:
            return any(each.name == node.name and each.ready for each in self.admin.nodes())

        running = node.ready and (host.working or not host.view.control_plane)
        if losses := self.admin.losses(node.name, running):
            raise CloudkubeError(loss_problem(host.name, losses))
        self.guard()
        self.admin.retire(node.name)
        seconds = self.project.cluster.timeouts.control_plane
        deadline = time.monotonic() + seconds
        # Nothing would ever confirm that a pod on a dead machine has ended.
        while running and (staying := self.admin.evict(node.name)) and is_running():
            self.report(host.name, f"draining: {staying[0]}")
            if time.monotonic() > deadline:
                self.admin.reinstate(node.name, node.cordoned and not node.retiring)
                message = f"is not drained after {seconds} s, and stays: {'; '.join(staying[:5])}."
                fix = "Give those pods room elsewhere, or relax their budget. Then run the command again."
                raise CloudkubeError(Problem(host.name, message, fix))
            time.sleep(POLL_SECONDS)
            self.guard()

    def await_ready(self, names: Sequence[str], meanwhile: Callable[[], None] = lambda: None) -> None:
        timeouts = self.project.cluster.timeouts
        deadline = time.monotonic() + timeouts.control_plane + timeouts.load_balancer
        consoles = dict.fromkeys(names, Console())
        waiting = dict.fromkeys(names, "not listed yet")
        while True:
            meanwhile()
            view, nodes = self.cloud.observe(), self._nodes()
            for machine in (machine for machine in view.machines if machine.name in waiting):
                consoles[machine.name] = consoles[machine.name].followed_by(self.cloud.console(machine))
                row = Row(machine, consoles[machine.name], node_of(machine, nodes))
                obstacle = readiness.machine_obstacle(row, view.has_balancer) or readiness.node_obstacle(row)
                waiting[machine.name] = obstacle
                self.report(machine.name, obstacle or "ready")
                if readiness.has_failed(row):
                    found = Diagnosis.of(diagnose_machine(row, view.has_balancer))
                    raise _stopped(machine.name, f"failed to start ({obstacle})", found.to_text() + "\n")
            waiting = {name: obstacle for name, obstacle in waiting.items() if obstacle}
            if not waiting:
                return
            if time.monotonic() > deadline:
                name, obstacle = next(iter(waiting.items()))
                raise _stopped(name, f"is not ready in time ({obstacle})")
            time.sleep(POLL_SECONDS)

    def _nodes(self) -> list[KubeNode]:
        try:
            return self.admin.probe()
        except ApiError:
            return []


def _stopped(name: str, what: str, diagnosis: str = "") -> CloudkubeError:
    fix = f"Correct the cluster file and run `cloudkube up`, or try again with `cloudkube replace {name}`."
    return CloudkubeError(Problem(name, f"{what}, so no other machine is touched.", diagnosis + fix))
