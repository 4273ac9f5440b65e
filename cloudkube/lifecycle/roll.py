"""`up` on a cluster that runs: scaling, replacing and upgrading, with the cluster's consent."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from cloudkube.clouds.base import Cloud, Survey
from cloudkube.clouds.machines import machines
from cloudkube.cluster.admin import Admin
from cloudkube.cluster.api import ApiError
from cloudkube.cluster.etcd import Member
from cloudkube.cluster.nodes import KubeNode
from cloudkube.errors import CloudkubeError, InputError, Problem
from cloudkube.lifecycle import limits
from cloudkube.lifecycle.backup import take_backup
from cloudkube.lifecycle.crew import Crew
from cloudkube.lifecycle.fleet import (
    Host,
    by_place,
    place_of,
    release_of,
    roster,
    successor_of,
    vacancies,
    with_nodes,
)
from cloudkube.lifecycle.launch import Launcher
from cloudkube.lifecycle.lines import line
from cloudkube.lifecycle.project import Project
from cloudkube.lifecycle.steps import Add, Remove, Step, leaving, order_steps
from cloudkube.lifecycle.survey import last_line
from cloudkube.plan import Action, Difference, Plan, Remedy, Report, Resource
from cloudkube.spec.model import Version
from cloudkube.userdata.changes import as_it_is, storing_configuration

VERSION = "kubernetesVersion"
ASKED = Difference("machine", "this one", "a new one", Remedy.ROLL)


def survey_running(project: Project, cloud: Cloud, launcher: Launcher, doomed: str | None) -> Survey:
    """`doomed` names a machine or Node to replace even if it matches the file."""
    cluster = project.cluster
    views = [view for view in cloud.observe().machines if view.state]
    names = [view.name for view in views]
    launcher.machines = roster(cluster, [*names, *vacancies(cluster, names)])
    survey = cloud.plan_up(launcher)
    if not survey.control_planes:
        return survey
    # The cloud makes anew, by itself, a machine that never ran.
    lost = {change.name for change in survey.plan.work if _is_lost(change.action, change.differences)}
    gaps = _gaps(project, survey.plan)
    hosts = [Host(view, gaps=gaps[view.name]) for view in views if view.name not in lost]
    admin = Admin(project.endpoint(launcher.state), launcher.state.authorities)
    try:
        nodes = admin.probe()
    except ApiError as error:
        return _without_the_api(project, survey, hosts, doomed, error)
    return _Change(project, cloud, launcher, admin, survey, hosts, nodes, doomed).survey()


def _is_lost(action: Action, differences: Sequence[Difference]) -> bool:
    return action is Action.REPLACE and any(gap.field == "state" for gap in differences)


def _gaps(project: Project, plan: Plan) -> dict[str, tuple[Difference, ...]]:
    """Why a new machine is needed, by the old one's name."""
    gaps: dict[str, tuple[Difference, ...]] = defaultdict(tuple)
    for change in plan.changes:
        for gap in change.differences:
            if gap.remedy is Remedy.ROLL and not _is_moot(project, gap):
                gaps[change.name] += (gap,)
    return gaps


def _is_moot(project: Project, gap: Difference) -> bool:
    wanted = project.cluster.kubernetes_version
    parts = gap.found.split(".")
    known = gap.field == VERSION and len(parts) == 3 and all(map(str.isdigit, parts))
    return known and limits.is_satisfied(wanted, Version(*map(int, parts)))


def _without_the_api(
    project: Project, survey: Survey, hosts: list[Host], doomed: str | None, error: ApiError
) -> Survey:
    """What is missing is still made, and finds its own way in. Nothing that runs is touched."""
    fix = "Run this where the endpoint can be reached. If etcd has lost its quorum, see `cloudkube restore`."
    upgrading = any(gap.field == VERSION for host in hosts for gap in host.gaps)
    if doomed or (upgrading and vacancies(project.cluster, [host.name for host in hosts])):
        raise CloudkubeError(replace(error.problems[0], fix=fix))
    return survey


class _Change:
    def __init__(
        self,
        project: Project,
        cloud: Cloud,
        launcher: Launcher,
        admin: Admin,
        found: Survey,
        hosts: list[Host],
        nodes: list[KubeNode],
        doomed: str | None,
    ) -> None:
        self.project, self.cluster, self.cloud = project, project.cluster, cloud
        self.launcher, self.admin, self.found = launcher, admin, found
        self.places = {machine.name: machine.control_plane for machine in machines(self.cluster)}
        self.outdated = [host for host in hosts if host.gaps and host.place in self.places]
        self.hosts = with_nodes(hosts, nodes)
        self.twins = by_place(hosts)
        self.strays = list(self._strays(nodes, doomed))
        if doomed:
            self._doom(doomed)
        self.rolling = admin.is_rolling()
        self.members: list[Member] = []
        self.control_steps = self._steps(True)
        # etcd is asked only when something is to change among the control planes.
        if self.control_steps or self.rolling or any(node.control_plane for node in self.strays):
            self.members = admin.members()
        by_address = {member.address: member for member in self.members}
        self.hosts = [self._examined(host, by_address.get(host.view.address or "")) for host in self.hosts]
        ours = {host.view.address for host in self.hosts if host.view.control_plane}
        self.orphans = [member for member in self.members if member.address not in ours and not member.pod]
        self.control_steps = self._steps(True) if self.members else []
        self.worker_steps = self._steps(False)
        self.steps = [*self.control_steps, *self.worker_steps]
        self.leaving = leaving(self.steps)

    def _strays(self, nodes: list[KubeNode], doomed: str | None) -> Iterator[KubeNode]:
        """The Nodes of machines that were ours. Any other belongs to whoever joined it."""
        matched = {host.node.name for host in self.hosts if host.node}
        for node in nodes:
            ours = node.retiring or (bool(node.provider_id) and place_of(node.name) in self.places)
            silent = not node.ready and (node.control_plane or node.name == doomed)
            if node.name not in matched and (ours or silent):
                yield node

    def _doom(self, name: str) -> None:
        for number, host in enumerate(self.hosts):
            if name in (host.name, host.node and host.node.name):
                self.hosts[number] = replace(host, gaps=host.gaps or (ASKED,))
                return
        missing = vacancies(self.cluster, [host.name for host in self.hosts])
        if place_of(name) not in missing and name not in (node.name for node in self.strays):
            fix = f"Use one of {', '.join(host.name for host in self.hosts[:20])}."
            raise InputError(Problem(name, "is not one of this cluster's machines.", fix))

    def _examined(self, host: Host, member: Member | None) -> Host:
        host = replace(host, member=member if host.view.control_plane else None)
        twinned = len(self.twins[host.place]) > 1
        if twinned or (bool(self.members) if host.view.control_plane else host.gaps and not host.working):
            host = replace(host, last_line=last_line(self.cloud, host.view))
        return host

    def _steps(self, control_plane: bool) -> list[Step]:
        hosts = [host for host in self.hosts if host.view.control_plane == control_plane]
        places = [name for name, role in self.places.items() if role == control_plane]
        fixed = control_plane and bool(self.cluster.control_plane.addresses)
        steps = order_steps(hosts, places, singly=control_plane, spare=not fixed)
        present = {host.name for host in hosts}
        waiting = all(isinstance(step, Add) and present.issuperset(step.names) for step in steps)
        # Merely waiting is left to the end of `up`, unless the workers' turn depends on it.
        return [] if waiting and not self.rolling else steps

    def survey(self) -> Survey:
        plan, gone = self.found.plan, {host.name for host in self.leaving}
        left = [change for change in plan.changes if change.action is Action.LEAVE]
        hidden = {change.resource for change in left if change.name in gone}
        busy = {change.resource for change in plan.work}
        for change in left:
            moot = change.differences and all(_is_moot(self.project, gap) for gap in change.differences)
            if moot and change.resource not in busy:
                hidden.add(change.resource)
        resources = [resource for resource in plan.resources if resource not in hidden]
        problems = list(dict.fromkeys([*plan.problems, *self._problems()]))
        if not (self.control_steps or self.leaving or self.strays or self.orphans or self.rolling):
            # Nothing needs an order, so the cloud's own plan is the whole of it.
            kept = resources if not plan.work else plan.resources
            return replace(self.found, plan=Plan(kept, plan.notes, problems))
        shown = Plan([*resources, *self._lines()], plan.notes, problems)
        return replace(self.found, plan=shown, run=self.run)

    def _lines(self) -> Iterator[Resource[Any]]:
        if self.outdated:
            yield line(
                Action.CREATE, "backup", self.cluster.name, f"in {self.project.store.folder / 'backups'}"
            )
        yield from (line(Action.DELETE, "Node", node.name) for node in self.strays)
        yield from (line(Action.DELETE, "etcd member", member.address) for member in self.orphans)
        arrivals = defaultdict(list)
        for at, step in enumerate(self.steps):
            for name in step.names if isinstance(step, Add) else ():
                arrivals[place_of(name)].append((at, name))
        for number, step in enumerate(self.steps):
            for host in leaving([step]):
                added = [(at, name) for at, name in arrivals[host.place] if at > number or name != host.name]
                if added:
                    at, name = added[0]
                    how = f"drained once {name} is ready" if at < number else "removed first, then made anew"
                    yield line(Action.REPLACE, "machine", host.name, how, host.gaps or (ASKED,))
                else:
                    yield line(Action.DELETE, "machine", host.name)
        if self.rolling and not self.leaving:
            yield line(Action.DELETE, "record", "of the last rollout")

    def _problems(self) -> Iterator[Problem]:
        # A successor that is given up has not moved the cluster to its release.
        added = {name for step in self.steps if isinstance(step, Add) for name in step.names}
        going = set(self.leaving)
        staying = {host.place for host in self.hosts if host not in going and host.name not in added}
        counted = [host for host in self.hosts if host not in going or host.place not in staying]
        yield from limits.version_problems(self.cluster, [v for h in counted if (v := release_of(h.node))])
        if not self.steps:
            return
        yield from limits.name_problems(self.hosts)
        if self.outdated:
            yield from limits.network_problems(self.cluster, self.admin.networking())
        control_planes = [host for host in self.hosts if host.view.control_plane]
        members = [member for member in self.members if member not in self.orphans]
        yield from limits.quorum_problems(control_planes, members, self.control_steps)
        if any(host.view.control_plane and host.place in self.places for host in self.leaving):
            yield from limits.address_problems(self.cluster, [h.view.address or "" for h in control_planes])
        yield from limits.loss_problems(self.admin, self.leaving)
        yield from self._successor_problems()

    def _successor_problems(self) -> Iterator[Problem]:
        """Whether the cloud would make a new machine of each group, before any old one is touched."""
        names, planned = [host.name for host in self.hosts], self.launcher.machines
        replaced = [h.name for h in self.leaving if h.gaps and h.working and h.place in self.places]
        for machine in {each.group_name: each for each in roster(self.cluster, replaced)}.values():
            self.launcher.machines = roster(self.cluster, [*names, successor_of(machine.name)])
            yield from self.cloud.plan_up(self.launcher).plan.problems
        self.launcher.machines = planned

    def run(self, report: Report, guard: Callable[[], None]) -> Survey:
        admin, launcher = self.admin, self.launcher
        crew = Crew(self.project, self.cloud, launcher, admin, {h.name for h in self.hosts}, report, guard)
        if self.outdated:
            report("backup", "creating")
            report("backup", f"written to {take_backup(self.project, launcher.state, admin).path}")
        for member in self.orphans:
            guard()
            admin.remove_member(member.address)
        for node in self.strays:
            guard()
            admin.delete_node(node.name)
        behind = [host for host in self.outdated if host.view.control_plane]
        if behind:
            admin.begin_rollout(self._control_plane_ids())
        for step in self.control_steps:
            if isinstance(step, Remove):
                crew.remove(step.hosts)
                behind = [host for host in behind if host.name != step.hosts[0].name]
                continue
            last = all(host.place == place_of(step.names[0]) for host in behind)
            changing = self.rolling or any(host.view.control_plane for host in self.outdated)
            launcher.adapt = storing_configuration(add_ons=last) if changing else as_it_is
            crew.add(step.names)
        launcher.adapt = as_it_is
        if self.rolling or self.control_steps:
            admin.end_rollout(self._control_plane_ids())
        for step in self.worker_steps:
            if isinstance(step, Remove):
                crew.remove(step.hosts)
            else:
                crew.add(step.names)
        return crew.apply()

    def _control_plane_ids(self) -> list[str]:
        return [machine.id for machine in self.cloud.observe().machines if machine.control_plane]
