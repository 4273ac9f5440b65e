"""`plan` and `up`: from the cluster file to a cluster that matches it."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from cloudkube import clouds
from cloudkube.clouds.base import Cloud, Survey
from cloudkube.errors import InputError, Problem, refuse
from cloudkube.lifecycle import starter
from cloudkube.lifecycle.applying import (
    Confirm,
    agree,
    ask,
    carry_out,
    check_agreed,
    dns_notes,
    holding,
    is_settled,
    lease,
    silent,
)
from cloudkube.lifecycle.kubeconfig import issue_kubeconfig
from cloudkube.lifecycle.launch import Launcher
from cloudkube.lifecycle.project import DEFAULT_FILE, Project
from cloudkube.plan import Plan, Report
from cloudkube.spec import Cluster, parse, review
from cloudkube.state import State, Store, write_atomically

FIRST_NAME = "demo"


@dataclass(frozen=True)
class Up:
    plan: Plan
    """What was done."""
    endpoint: str
    kubeconfig: Path
    ready: bool
    """False only for an `up` that did not wait."""
    notes: tuple[str, ...] = ()


def make_plan(file: Path | str = DEFAULT_FILE, cloud: str | None = None) -> Plan:
    """What `up` would do. Writes nothing, here or in the cloud."""
    project = Project.open(file, cloud)
    state = project.store.find() or State.new()
    return _survey(project, clouds.connect(project.cluster, state.cluster_id), Launcher(project, state)).plan


def up(
    file: Path | str = DEFAULT_FILE,
    cloud: str | None = None,
    *,
    confirm: Confirm = agree,
    wait: bool = True,
    report: Report = silent,
) -> Up:
    """Create, repair or change the cluster. Without a cluster.yaml, `cloud` is asked what to put in one."""
    return _up(file, cloud, confirm, wait, report, None)


def replace_node(
    node: str,
    file: Path | str = DEFAULT_FILE,
    cloud: str | None = None,
    *,
    confirm: Confirm = agree,
    report: Report = silent,
) -> Up:
    """As `up`, with one machine taken for outdated. `node` is its name, or its Node's."""
    if not Project.open(file, cloud).store.load().founded:
        fix = "Run `cloudkube up` to the end first, or start over with `cloudkube down`."
        raise InputError(Problem(node, "is not in a cluster that has been seen to run.", fix))
    return _up(file, cloud, confirm, True, report, node)


def _up(
    file: Path | str, cloud: str | None, confirm: Confirm, wait: bool, report: Report, doomed: str | None
) -> Up:
    path = Path(file)
    fresh = path.name == DEFAULT_FILE.name and not path.exists()
    draft = _Draft(path, str(cloud)) if cloud and fresh else None
    project = draft.project if draft else Project.open(path, cloud)
    store = project.store
    stored = store.find()
    launcher = Launcher(project, stored or State.new())
    provider = clouds.connect(project.cluster, launcher.state.cluster_id)
    survey = _survey(project, provider, launcher, doomed)
    ask(confirm, replace(survey.plan, notes=[*draft.notes, *survey.plan.notes]) if draft else survey.plan)

    with holding(store, stored):
        if draft:
            draft.write()
        # This also restores a lock file that a killed run did not get to write.
        store.save(launcher.state)
        if not is_settled(provider, survey.plan):
            survey = _apply(project, provider, launcher, survey.plan, report, doomed)
        launcher.record(survey.placement())
        notes = dns_notes(project.cluster, survey.placement())
        if wait:
            from cloudkube.lifecycle.wait import wait_until_ready

            notes += wait_until_ready(project, provider, report, joined_with=launcher.spent_token).notes
            provider.after_ready()
        else:
            write_atomically(store.kubeconfig, issue_kubeconfig(project, launcher.state).encode())
    return Up(survey.plan, project.endpoint(launcher.state), store.kubeconfig, wait, tuple(notes))


def _apply(
    project: Project, cloud: Cloud, launcher: Launcher, shown: Plan, report: Report, doomed: str | None
) -> Survey:
    with lease(project.store, cloud, report) as held:
        survey = _survey(project, cloud, launcher, doomed)
        check_agreed(shown, survey.plan)
        if survey.run:
            return survey.run(report, held.check)
        launcher.from_scratch = not survey.control_planes
        return carry_out(survey, lambda: _survey(project, cloud, launcher), report, held.check)


def _survey(project: Project, cloud: Cloud, launcher: Launcher, doomed: str | None = None) -> Survey:
    state, cluster = launcher.state, project.cluster
    warnings = review(cluster, os.environ)
    if state.founded:
        from cloudkube.lifecycle.roll import survey_running

        survey = survey_running(project, cloud, launcher, doomed)
    else:
        survey = cloud.plan_up(launcher)
    problems = list(survey.plan.problems)
    if state.founded and not survey.control_planes:
        message = "has run before, and this project has none of its control planes: its data would be lost."
        fix = "Check the credentials and the region. Then `cloudkube restore` a backup or, to start empty, "
        fix += "run `cloudkube down` first."
        raise InputError(Problem(f"Cluster {cluster.name}", message, fix))
    founders = len(state.placement.addresses) if state.placement and survey.control_planes else 0
    if not state.founded and founders not in (0, cluster.control_plane.count):
        # Two sets of founders would make two clusters with the same keys.
        message = f"controlPlane.count has changed while {founders} may still be founding the cluster."
        fix = "Change it back and run `cloudkube up` to the end first, or run `cloudkube down`."
        problems.append(Problem(cluster.place("controlPlane", "count"), message, fix))
    refuse(problems)
    return replace(survey, plan=replace(survey.plan, notes=[*warnings, *survey.plan.notes]))


class _Draft:
    """A first cluster file, which is written only once its plan has been agreed to."""

    def __init__(self, path: Path, cloud: str) -> None:
        self._path, self._cloud = path, cloud
        picks = clouds.connect(self._cluster({}), State.new().cluster_id).choices()
        self._chosen = {key.rpartition(".")[2]: value for key, value in picks.items()}
        self.project = Project(path, self._cluster(self._chosen), Store(path, FIRST_NAME))
        shown = ", ".join(f"{key} {value}" for key, value in picks.items())
        self.notes = [f"There is no {path} yet. It will be written with {shown}."]

    def _cluster(self, chosen: dict[str, str]) -> Cluster:
        return parse(starter.starter_text(FIRST_NAME, self._cloud, chosen), self._path)

    def write(self) -> None:
        starter.init(self._path, FIRST_NAME, self._cloud, self._chosen)
