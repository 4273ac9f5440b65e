"""`restore`: a new control plane from a backup, after the quorum or every control plane is lost."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from cloudkube import clouds
from cloudkube.clouds.base import Cloud, MachineView
from cloudkube.cluster.admin import Admin
from cloudkube.cluster.upload import offer_backup
from cloudkube.errors import Problem, refuse
from cloudkube.lifecycle import converge
from cloudkube.lifecycle.applying import Confirm, agree, ask, check_agreed, lease, silent
from cloudkube.lifecycle.archive import Archive, Backup, read_archive
from cloudkube.lifecycle.crew import Crew
from cloudkube.lifecycle.fleet import roster, vacancies
from cloudkube.lifecycle.launch import Launcher
from cloudkube.lifecycle.lines import line
from cloudkube.lifecycle.project import DEFAULT_FILE, Project
from cloudkube.lifecycle.render import render
from cloudkube.lifecycle.survivors import survivor_problems
from cloudkube.plan import Action, Difference, Plan, Remedy, Report
from cloudkube.spec import review
from cloudkube.spec.model import Version
from cloudkube.state import State
from cloudkube.userdata import Payload
from cloudkube.userdata.restoring import restoring

_DATA = Difference("data", "what it holds", "the backup's", Remedy.REPLACE)


def restore(
    backup: Path | str,
    file: Path | str = DEFAULT_FILE,
    cloud: str | None = None,
    *,
    source: str | None = None,
    confirm: Confirm = agree,
    report: Report = silent,
) -> converge.Up:
    """`source` is where the new machine finds the same file. Without it, it is sent through the endpoint."""
    project, archive, state = _open(backup, file, cloud, source)
    launcher = Launcher(project, state)
    provider = clouds.connect(project.cluster, state.cluster_id)
    shown = _plan(project, provider, launcher, archive.backup)[0]
    ask(confirm, shown)
    with project.store.locked():
        project.store.save(state)
        with lease(project.store, provider, report) as held:
            plan, machines = _plan(project, provider, launcher, archive.backup)
            check_agreed(shown, plan)
            launcher.adapt = partial(_from_backup, launcher, archive, source)
            names = {machine.name for machine in machines}
            crew = Crew(project, provider, launcher, _admin(project, state), names, report, held.check)
            if survivors := [machine for machine in machines if machine.control_plane]:
                crew.delete(survivors)
            first = vacancies(project.cluster, [])[0]
            crew.names.add(first)
            crew.apply()
            crew.admin = _admin(project, launcher.state)
            send = partial(offer_backup, crew.admin.endpoint, state.authorities, archive.backup.path)
            crew.await_ready([first], meanwhile=(lambda: None) if source else send)

    def only_if_harmless(rest: Plan) -> bool:
        return all(c.action in (Action.CREATE, Action.UPDATE) for c in rest.work) or confirm(rest)

    return converge.up(file, cloud, confirm=only_if_harmless, report=report)


def _from_backup(launcher: Launcher, archive: Archive, source: str | None, payload: Payload) -> Payload:
    """A balancer that was made anew may have another address, which is known only at launch."""
    now, then = (placement and placement.endpoint for placement in (launcher.known, archive.state.placement))
    return restoring(archive.backup.sha256, archive.backup.size, source, moved=now != then)(payload)


def render_restore(
    backup: Path | str,
    file: Path | str = DEFAULT_FILE,
    cloud: str | None = None,
    *,
    source: str,
    format: str = "cloud-config",
    out: Path | str | None = None,
) -> dict[str, bytes]:
    """As `render`, except that control-plane-1 starts from the backup and the others only ever join it."""
    project, archive, state = _open(backup, file, cloud, source)
    with project.store.locked():
        project.store.save(state)
    adapt = restoring(archive.backup.sha256, archive.backup.size, source)
    return render(file, cloud, format=format, out=out, adapt=adapt)


def _open(
    backup: Path | str, file: Path | str, cloud: str | None, source: str | None
) -> tuple[Project, Archive, State]:
    """The backup's own state stands in for one that is lost."""
    project, archive = Project.open(file, cloud), read_archive(Path(backup))
    store = project.store
    state = store.load() if store.path.exists() else archive.state
    store.check_identity(archive.state, str(backup))
    refuse(_input_problems(project, archive, state, source))
    placement = state.placement or archive.state.placement
    return project, archive, replace(state, founded=True, placement=placement)


def _input_problems(
    project: Project, archive: Archive, state: State, source: str | None
) -> Iterator[Problem]:
    cluster, backup = project.cluster, archive.backup
    if state.authorities != archive.state.authorities:
        yield Problem(str(backup.path), f"is not a backup of cluster {cluster.name}.", "Use one that is.")
    if Version.parse(backup.kubernetes_version)[:2] != cluster.kubernetes_version[:2]:
        message = f"kubernetesVersion is {cluster.kubernetes_version}, and the backup is of another release."
        fix = f"Write {backup.kubernetes_version}, restore, and upgrade afterwards."
        yield Problem(cluster.place("kubernetesVersion"), message, fix)
    if source is not None and not _is_source(source):
        fix = "Give an http or https URL, or an absolute path on the new machine."
        yield Problem("--from", "is not a place that the new machine could read.", fix)


def _is_source(text: str) -> bool:
    with suppress(ValueError):
        url = urlsplit(text)
        return text.startswith("/") or (url.scheme in ("http", "https") and bool(url.hostname))
    return False


def _admin(project: Project, state: State) -> Admin:
    return Admin(project.endpoint(state), state.authorities)


def _plan(
    project: Project, cloud: Cloud, launcher: Launcher, backup: Backup
) -> tuple[Plan, list[MachineView]]:
    cluster, view = project.cluster, cloud.observe()
    machines = [machine for machine in view.machines if machine.state]
    survivors = [machine for machine in machines if machine.control_plane]
    names = [machine.name for machine in machines]
    launcher.machines = roster(cluster, [*names, *vacancies(cluster, names)])
    found = cloud.plan_up(launcher).plan
    problems = [*found.problems, *survivor_problems(project, cloud, launcher.state, survivors)]
    refuse(problems)
    going = {machine.name for machine in survivors}
    kept = [resource for resource in found.resources if resource.name not in going]
    taken = f"{backup.taken:%Y-%m-%d %H:%M} UTC"
    lines = [line(Action.REPLACE, "machine", each.name, "deleted first", [_DATA]) for each in survivors]
    lines.append(line(Action.CREATE, "control plane", cluster.name, f"from the backup of {taken}"))
    notes = [*review(cluster, os.environ), f"Whatever was written to the cluster after {taken} is lost."]
    return Plan([*kept, *lines], [*notes, *found.notes]), machines
