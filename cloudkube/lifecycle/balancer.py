"""`lb up`, `lb down` and `lb spec`: only the balancer, for machines that exist already."""

from dataclasses import dataclass, replace
from pathlib import Path

from cloudkube import clouds
from cloudkube.clouds.base import Cloud, Survey
from cloudkube.errors import Problem, refuse
from cloudkube.lifecycle.applying import (
    Confirm,
    agree,
    ask,
    check_agreed,
    dns_notes,
    holding,
    is_settled,
    lease,
    silent,
)
from cloudkube.lifecycle.down import connect_to_owned, remove
from cloudkube.lifecycle.project import DEFAULT_FILE, Project
from cloudkube.node.machine import API_PORT
from cloudkube.plan import Plan, Report, execute
from cloudkube.spec import Endpoint
from cloudkube.state import Placement, State


@dataclass(frozen=True)
class BalancerUp:
    plan: Plan
    placement: Placement
    notes: tuple[str, ...]


@dataclass(frozen=True)
class BalancerSpec:
    """What to ask of whoever runs a balancer. Times are in seconds."""

    host: str | None
    port: int
    members: tuple[str, ...]
    """Empty until `controlPlane.addresses` names them."""
    member_port: int
    check_path: str
    check_interval: int
    check_timeout: int
    healthy_threshold: int
    unhealthy_threshold: int
    idle_timeout: int
    allowed_sources: tuple[str, ...]
    """Empty for no limit."""
    verify: str


def lb_up(
    file: Path | str = DEFAULT_FILE,
    cloud: str | None = None,
    *,
    existing: str | None = None,
    confirm: Confirm = agree,
    report: Report = silent,
) -> BalancerUp:
    """Create the balancer, or add a listener to the `existing` one, and record its endpoint for `render`."""
    project = Project.open(file, cloud)
    store, stored = project.store, project.store.find()
    state = stored or State.new()
    _check(project, state)
    provider = clouds.connect(project.cluster, state.cluster_id)
    survey = _survey(provider, existing)
    ask(confirm, survey.plan)
    with holding(store, stored):
        store.save(state)
        if not is_settled(provider, survey.plan):
            with lease(store, provider, report) as held:
                shown, survey = survey.plan, _survey(provider, existing)
                check_agreed(shown, survey.plan)
                execute(survey.plan, report, held.check)
        placement = survey.placement()
        store.save(replace(state, placement=placement))
    notes = dns_notes(project.cluster, placement)
    if state.placement and state.placement.endpoint not in (None, placement.endpoint):
        notes.append(f"User-data that was rendered before names {state.placement.endpoint}: render it again.")
    return BalancerUp(survey.plan, placement, tuple(notes))


def _survey(cloud: Cloud, existing: str | None) -> Survey:
    survey = cloud.plan_balancer_up(existing)
    refuse(survey.plan.problems)
    return survey


def _check(project: Project, state: State) -> None:
    cluster, problems = project.cluster, []
    if not cluster.control_plane.addresses:
        message = "controlPlane.addresses is not set, so the balancer would have no members."
        problems.append(Problem(cluster.place("controlPlane"), message, "List the machines' addresses."))
    if cluster.endpoint:
        fix = "Remove it: `lb up` records the endpoint. For a name of your own, set loadBalancer.dnsName."
        problems.append(Problem(cluster.place("endpoint"), "endpoint names a balancer already.", fix))
    if state.launched_at is not None:
        message = "was created by `cloudkube up`, which looks after its balancer."
        problems.append(Problem(f"Cluster {cluster.name}", message, "Run `cloudkube up` to repair that."))
    refuse(problems)


def lb_down(
    file: Path | str = DEFAULT_FILE,
    cloud: str | None = None,
    *,
    confirm: Confirm = agree,
    report: Report = silent,
) -> Plan:
    """Remove what `lb up` added, and nothing else."""
    project = Project.open(file, cloud)
    store, provider = project.store, connect_to_owned(project)
    plan = provider.plan_balancer_down()
    refuse(plan.problems)
    ask(confirm, plan)
    with store.locked():
        plan = remove(store, provider, plan, provider.plan_balancer_down, report)
        if store.path.exists() and (state := store.load()).launched_at is None:
            store.save(replace(state, placement=None))
    return plan


def lb_spec(file: Path | str = DEFAULT_FILE) -> BalancerSpec:
    """Needs no cloud, and no state."""
    project = Project.open(file)
    cluster, settings = project.cluster, project.cluster.load_balancer
    placement = project.placement(project.store.load() if project.store.path.exists() else None)
    host, port = cluster.endpoint or (settings.dns_name, settings.port)
    sources = (*settings.allowed_cidrs, *cluster.node_cidrs, *placement.node_cidrs)
    return BalancerSpec(
        host,
        port,
        tuple(str(Endpoint(address, API_PORT)) for address in placement.addresses),
        API_PORT,
        "/readyz",
        *cluster.health_check,
        settings.idle_timeout,
        tuple(map(str, sources)) if settings.allowed_cidrs else (),
        settings.verify,
    )
