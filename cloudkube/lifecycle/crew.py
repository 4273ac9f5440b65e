"""Carries out one step at a time on a running cluster: machines join it, and machines leave it."""

import math
import time
from collections.abc import Callable, Collection, Mapping, Sequence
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
from cloudkube.lifecycle.fleet import Host, roster, with_nodes
from cloudkube.lifecycle.launch import Launcher
from cloudkube.lifecycle.limits import loss_problems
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

    def remove(self, hosts: Sequence[Host]) -> None:
        """A Node goes last: it carries the mark, and its pods may run for as long as the machine does."""
        hosts = with_nodes(hosts, self.admin.nodes())
        if problems := list(loss_problems(self.admin, hosts)):
            raise CloudkubeError(*problems)
        self._drain({host.node: host for host in hosts if host.node})
        for host in hosts:
            if host.view.control_plane:
                self.apply(resting={host.name})
                self.report(host.name, "leaving etcd")
                self.guard()
                self.admin.remove_member(host.view.address or "")
        self.delete([host.view for host in hosts])
        for host in hosts:
            if host.node:
                self.admin.delete_node(host.node.name)
            self.report(host.name, "deleted")

    def delete(self, machines: Sequence[MachineView]) -> None:
        names = {machine.name for machine in machines}
        self.names -= names
        self.launcher.retired = names
        self.apply()
        self.launcher.retired = set()

    def _drain(self, hosts: Mapping[KubeNode, Host]) -> None:
        """It may take long, as under a tight budget, so only a standstill ends it."""
        for node in hosts:
            self.guard()
            self.admin.retire(node.name)
        seconds = self.project.cluster.timeouts.control_plane
        fewest, deadline = math.inf, math.inf
        left = self._evict([node for node, host in hosts.items() if host.runs_pods])
        while left:
            for node, pods in left.items():
                self.report(hosts[node].name, f"draining: {pods[0]}")
            if (count := sum(map(len, left.values()))) < fewest:
                fewest, deadline = count, time.monotonic() + seconds
            elif time.monotonic() > deadline:
                for node in hosts:
                    self.admin.reinstate(node.name, node.cordoned and not node.retiring)
                raise CloudkubeError(*(_stuck(hosts[node], pods, seconds) for node, pods in left.items()))
            time.sleep(POLL_SECONDS)
            self.guard()
            left = self._evict(left)

    def _evict(self, nodes: Collection[KubeNode]) -> dict[KubeNode, list[str]]:
        """The pods that stay. Nothing would ever confirm that one on a dead machine has ended."""
        staying = {node: pods for node in nodes if (pods := self.admin.evict(node.name))}
        ready = {node.name for node in self.admin.nodes() if node.ready} if staying else ()
        return {node: pods for node, pods in staying.items() if node.name in ready}

    def await_ready(self, names: Sequence[str], meanwhile: Callable[[], None] = lambda: None) -> None:
        timeouts = self.project.cluster.timeouts
        deadline = time.monotonic() + timeouts.control_plane + timeouts.load_balancer
        consoles = dict.fromkeys(names, Console())
        waiting = dict.fromkeys(names, "not listed yet")
        while True:
            meanwhile()
            view = self.cloud.observe()
            hosts = [Host(machine) for machine in view.machines if machine.name in waiting]
            for host in with_nodes(hosts, self._nodes()):
                machine = host.view
                consoles[machine.name] = consoles[machine.name].followed_by(self.cloud.console(machine))
                row = Row(machine, consoles[machine.name], host.node)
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


def _stuck(host: Host, pods: Sequence[str], seconds: int) -> Problem:
    fix = "Give those pods room elsewhere, or relax their budget. Then run the command again."
    return Problem(host.name, f"is not drained after {seconds} s, and stays: {'; '.join(pods[:5])}.", fix)


def _stopped(name: str, what: str, diagnosis: str = "") -> CloudkubeError:
    fix = f"Correct the cluster file and run `cloudkube up`, or try again with `cloudkube replace {name}`."
    return CloudkubeError(Problem(name, f"{what}, so no other machine is touched.", diagnosis + fix))
