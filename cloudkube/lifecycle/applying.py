"""What every command that changes a cloud does around its plan."""

import hashlib
import secrets
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from cloudkube.clouds.base import Cloud, Survey
from cloudkube.errors import CloudkubeError, Problem
from cloudkube.plan import Action, Lease, Plan, Report, execute, persist
from cloudkube.spec import Cluster, Endpoint
from cloudkube.state import Placement, State, Store, write_atomically

Confirm = Callable[[Plan], bool]
"""Is shown a plan before anything changes, and says whether to go on. One without work needs no answer."""

_HARMFUL = (Action.DELETE, Action.REPLACE)


class DeclinedError(CloudkubeError):
    def __init__(self) -> None:
        super().__init__(Problem("", "Nothing was changed.", ""))


def agree(plan: Plan) -> bool:
    return True


def silent(name: str, text: str) -> None:
    """The `Report` of a caller who wants none."""


def ask(confirm: Confirm, plan: Plan) -> None:
    if not confirm(plan) and plan.work:
        raise DeclinedError


@contextmanager
def holding(store: Store, planned_with: State | None) -> Iterator[None]:
    """The store's lock, which is taken only after the question: a refused command writes nothing."""
    with store.locked():
        if store.find() != planned_with:
            message = "was changed by another cloudkube command meanwhile."
            raise CloudkubeError(Problem(str(store.path), message, "Run this one again."))
        yield


def dns_notes(cluster: Cluster, placement: Placement) -> list[str]:
    name = cluster.load_balancer.dns_name
    if not name or cluster.endpoint or not placement.endpoint:
        return []
    hosts = [host for host in placement.names if host != name] or [Endpoint.parse(placement.endpoint).host]
    return [f"{name} must point at {hosts[0]}."]


def is_settled(cloud: Cloud, plan: Plan) -> bool:
    """Nothing to do, no other run at work, and no dead run's claim to clear away."""
    return not plan.work and not persist(cloud.claims.list, "cluster lock")


def lease(store: Store, cloud: Cloud, report: Report) -> Lease:
    """Call with the store's lock held. A copy of the folder, here or elsewhere, is another holder."""
    file = store.folder / "checkout"
    if not file.exists():
        write_atomically(file, secrets.token_hex(8).encode())
    where = f"{socket.gethostname()} {file.resolve()} ".encode(errors="replace")
    return Lease(cloud.claims, hashlib.sha256(where + file.read_bytes()).hexdigest()[:16], report)


def carry_out(
    survey: Survey, anew: Callable[[], Survey], report: Report, guard: Callable[[], None]
) -> Survey:
    """Plans `anew` for as long as the cloud has another way to try. Returns the survey that succeeded."""
    while True:
        try:
            execute(survey.plan, report, guard)
            return survey
        except CloudkubeError as error:
            if not survey.again():
                raise
            for problem in error.problems:
                report(problem.place, problem.message)
        survey = anew()
        for change in survey.plan.work:
            report(change.resource.label, f"to {change.action} in the next try")


def check_agreed(shown: Plan, now: Plan) -> None:
    """The cloud may have moved on since the question. Nothing goes that the user did not see go."""
    agreed = {(change.kind, change.name) for change in shown.work if change.action in _HARMFUL}
    new = [c.resource.label for c in now.work if c.action in _HARMFUL and (c.kind, c.name) not in agreed]
    if new:
        message = f"has changed since the plan was shown, and this would now delete {', '.join(new[:5])}."
        raise CloudkubeError(Problem("The cloud", message, "Run the command again to see the new plan."))
