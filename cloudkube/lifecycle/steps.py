"""The order in which machines come and go. It follows from what is there, so any run can take over."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from cloudkube.lifecycle.fleet import Host, by_place, successor_of

T = TypeVar("T")


@dataclass(frozen=True)
class Add:
    """Create these side by side, unless they exist, and wait until they are ready."""

    names: tuple[str, ...]


@dataclass(frozen=True)
class Remove:
    """Drain these together, so that no pod moves from one to another, and delete them."""

    hosts: tuple[Host, ...]


Step = Add | Remove


def order_steps(hosts: Sequence[Host], places: Sequence[str], singly: bool, spare: bool) -> list[Step]:
    """For one role. `singly`: one joins or leaves at a time. `spare`: a successor can run beside the old."""

    def batches(items: Sequence[T]) -> list[tuple[T, ...]]:
        return [(item,) for item in items] if singly else [tuple(items)] * bool(items)

    clearing: list[Host] = []
    resuming: list[Step] = []
    vacant: list[str] = []
    outdated: list[Host] = []
    unplaced = by_place(hosts)
    for place in places:
        kept, extra = _choose(unplaced.pop(place, []))
        if kept and extra and _is_older(extra, kept):
            resuming += [Add((kept.name,)), Remove((extra,))]
        elif extra:
            clearing.append(extra)
        if kept is None:
            vacant.append(place)
        elif kept.retiring or (kept.gaps and not kept.working):
            clearing.append(kept)
            vacant.append(kept.name)
        elif kept.gaps:
            outdated.append(kept)
        elif singly and (kept.starting or kept.failed) and not extra:
            resuming.insert(0, Add((kept.name,)))
    unwanted = [host for host in reversed(hosts) if host.place in unplaced]
    clearing += [host for host in unwanted if host.retiring or not host.working]
    return [
        # etcd lets a healthy member go only once the dead ones have.
        *map(Remove, batches([host for host in clearing if not host.working])),
        *map(Remove, batches([host for host in clearing if host.working])),
        *resuming,
        *map(Add, batches(vacant)),
        *map(Remove, batches([host for host in unwanted if host.working and not host.retiring])),
        *(step for host in outdated for step in _replacement(host, spare)),
    ]


def leaving(steps: Sequence[Step]) -> list[Host]:
    return [host for step in steps if isinstance(step, Remove) for host in step.hosts]


def _choose(twins: list[Host]) -> tuple[Host | None, Host | None]:
    """The machine that keeps a place and, after a replacement that was cut short, the one that does not."""
    if len(twins) < 2:
        return next(iter(twins), None), None
    old, new = twins if _is_older(*twins) else reversed(twins)
    sound = not new.retiring and (new.starting or new.working) and not new.failed
    committed = old.retiring and new.working
    return (new, old) if committed or (sound and not new.gaps) else (old, new)


def _is_older(one: Host, other: Host) -> bool:
    if one.node and other.node:
        return (one.node.created, not one.gaps, one.name) < (other.node.created, not other.gaps, other.name)
    return bool(one.node) if one.node or other.node else bool(one.gaps) or not other.gaps


def _replacement(host: Host, spare: bool) -> Iterator[Step]:
    if spare:
        yield from (Add((successor_of(host.name),)), Remove((host,)))
    else:
        yield from (Remove((host,)), Add((host.name,)))
