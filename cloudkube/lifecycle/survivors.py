"""Whether `restore` may delete the control planes that are left."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from cloudkube.clouds.base import MachineView, Observer
from cloudkube.cluster.admin import Admin
from cloudkube.cluster.api import ApiError
from cloudkube.errors import Problem
from cloudkube.lifecycle.limits import address_problems
from cloudkube.lifecycle.project import Project
from cloudkube.lifecycle.survey import last_line
from cloudkube.state import State

# A machine that has got no further has never served: it waits for a backup, or for a quorum to admit it.
_EMPTY_PHASES = ("restore", "decide", "start")


def survivor_problems(
    project: Project, cloud: Observer, state: State, survivors: Sequence[MachineView]
) -> Iterator[Problem]:
    """Silence is no proof of loss: the cluster may be out of this machine's reach, or only switched off."""
    if not survivors:
        return
    cluster, place = project.cluster, f"Cluster {project.cluster.name}"
    with suppress(ApiError):
        Admin(project.endpoint(state), state.authorities).probe()
        fix = "For one control plane use `cloudkube replace`. To go back all the same, delete them all first."
        yield Problem(place, "works, and restoring would lose its data.", fix)
        return
    phases = {machine: _phase(cloud, machine) for machine in survivors}
    holders = [machine for machine in survivors if phases[machine] not in _EMPTY_PHASES]
    members = min(cluster.control_plane.count, len(state.placement.addresses) if state.placement else 0)
    # A console can lag, so the balancer must agree. One that waits for its backup passes the check too.
    serving = [m for m in survivors if (m.in_service or not m.health) and phases[m] != "restore"]
    if 2 * len(holders) > members:
        message = f"still has {_names(holders)}: enough for a quorum, with newer data than the backup."
        yield Problem(place, message, "Start or mend them. Delete any that is lost for good, and try again.")
    elif serving:
        message = f"still has {_names(serving)}, which no balancer reports as down."
        yield Problem(place, message, "If the quorum is lost, wait for the health check or delete it.")
    yield from address_problems(cluster, [machine.address or "" for machine in survivors])


def _phase(cloud: Observer, machine: MachineView) -> str:
    last = last_line(cloud, machine)
    return last.phase if last else ""


def _names(machines: Sequence[MachineView]) -> str:
    return ", ".join(machine.name for machine in machines)
