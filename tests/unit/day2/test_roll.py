from contextlib import suppress
from dataclasses import replace
from itertools import groupby

import pytest

from cloudkube.errors import CloudkubeError, InputError, Problem
from cloudkube.spec import values
from tests.unit.day2.world import Killed

FIXED = {"count": 3, "addresses": ["10.0.0.11", "10.0.0.12", "10.0.0.13"]}


def machine_changes(world):
    return [
        entry
        for entry in world.log
        if entry.split()[0] in ("create", "delete") and entry.count(" c-") == 1 and " node " not in entry
    ]


def refusal(world, kind=InputError, action=None):
    with pytest.raises(kind) as caught:
        (action or world.up)()
    assert world.log == []
    return str(caught.value)


def test_an_upgrade_backs_up_then_adds_before_it_removes_and_control_planes_go_first(world):
    world.found(3, 1).edit(version="1.34.3")
    names = [*(f"c-control-plane-{n}" for n in "123"), "c-w-1"]
    assert world.plan() == [("create", "c"), *(("replace", name) for name in names)]
    world.up()
    assert world.log[0] == "snapshot"
    assert machine_changes(world) == [
        step for name in names for step in (f"create {name}b", f"delete {name}")
    ]
    assert [name for name, box in world.boxes.items() if "add-ons" in box.phases] == ["c-control-plane-3b"]
    world.assert_settled(3, 1)
    world.edit(node={"ntpServers": ["ntp.example"]})
    world.up()
    assert sorted(world.boxes) == names


def test_with_fixed_addresses_each_control_plane_goes_before_its_successor_comes(world):
    world.found(None, 0, controlPlane=FIXED).edit(version="1.34.3")
    world.up()
    assert machine_changes(world)[:2] == ["delete c-control-plane-1", "create c-control-plane-1"]
    world.assert_settled(3, 0)


def kill_first(world):
    world.boxes["c-control-plane-1"].alive = False


CHANGES = {
    "upgrade": ((3, 1), lambda world: world.edit(version="1.34.3"), (3, 1)),
    "upgrade of one": ((1, 1), lambda world: world.edit(version="1.34.3"), (1, 1)),
    "growth": ((1, 1), lambda world: world.edit(5, 2), (5, 2)),
    "shrinking": ((5, 3), lambda world: world.edit(3, 1), (3, 1)),
    "all at once": ((3, 2), lambda world: (kill_first(world), world.edit(1, 1, "1.34.3")), (1, 1)),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_that_is_killed_before_any_one_write_finishes_on_the_next_up(worlds, name):
    before, change, after = CHANGES[name]
    for number in range(99):
        world = worlds().found(*before)
        change(world)
        world.kill_at = number
        with suppress(Killed):
            world.up()
            break
        world.up()
        world.assert_settled(*after)
    assert number > 5
    world.assert_settled(*after)


@pytest.mark.parametrize("name", ["c-control-plane-1", "c-w-1"])
@pytest.mark.parametrize("alive", [True, False])
def test_replace_gives_a_new_machine_for_a_dead_or_a_live_one(world, name, alive):
    old = world.found(3, 1).boxes[name]
    old.alive = alive
    world.replace(name)
    assert old not in world.boxes.values()
    assert machine_changes(world)[0] == (f"create {name}b" if alive else f"delete {name}")
    assert not any("configure" in box.phases for box in world.boxes.values())
    world.assert_settled(3, 1)


def test_machines_deleted_in_the_cloud_come_back_without_their_old_nodes_and_members(world):
    world.found(3, 1)
    del world.boxes["c-control-plane-2"], world.boxes["c-w-1"]
    world.up()
    world.assert_settled(3, 1)


def test_a_node_that_somebody_else_joined_is_left_alone(world):
    nodes = world.found(1, 1).kube_nodes
    nodes["theirs"] = replace(nodes["c-w-1"], name="theirs", addresses=("10.9.9.9",))
    world.edit(workers=0)
    world.up()
    assert set(nodes) == {"c-control-plane-1", "theirs"}


def test_a_new_machine_that_fails_stops_the_roll_and_is_tried_again(world):
    world.found(3, 1).edit(version="1.34.3")
    world.failing = {"c-control-plane-2b"}
    with pytest.raises(CloudkubeError, match=r"(?s)c-control-plane-2b  failed to start.*swap"):
        world.up()
    assert machine_changes(world)[-1] == "create c-control-plane-2b"
    world.failing = set()
    world.up()
    world.assert_settled(3, 1)


@pytest.mark.parametrize(("alive", "kept"), [(True, True), (False, False)])
def test_a_new_worker_that_has_joined_and_is_not_ready_is_waited_for_unless_it_is_dead(world, alive, kept):
    world.found(1, 1).edit(version="1.34.3")
    world.held = {"c-w-1"}
    with pytest.raises(CloudkubeError, match="not drained"):
        world.up()
    world.kube_nodes["c-w-1b"] = replace(world.kube_nodes["c-w-1b"], ready=False)
    world.boxes["c-w-1b"].alive = alive
    assert ("c-w-1b" not in [name for _, name in world.plan()]) is kept


def test_workers_wait_for_a_last_control_plane_that_failed_in_an_earlier_run(world):
    world.found(None, 1, controlPlane=FIXED).edit(version="1.34.3")
    world.failing = {"c-control-plane-3"}
    for _ in range(2):
        with pytest.raises(CloudkubeError, match="cloudkube replace c-control-plane-3"):
            world.up()
    assert world.boxes["c-w-1"].version == "1.33.4"
    world.failing = set()
    world.replace("c-control-plane-3")
    world.assert_settled(3, 1)


def test_an_upgrade_whose_first_machine_failed_can_be_taken_back(world):
    world.found(3, 1).edit(version="1.34.3")
    world.failing = {"c-control-plane-1b"}
    with pytest.raises(CloudkubeError):
        world.up()
    world.edit(version="1.33.4")
    world.up()
    world.assert_settled(3, 1)


def test_a_stuck_drain_names_the_pod_and_leaves_every_node_in_use(world):
    world.found(1, 3).edit(workers=1)
    world.held = {"c-w-2"}
    with pytest.raises(CloudkubeError, match="pod default/on-c-w-2"):
        world.up()
    world.edit(workers=3)
    world.assert_settled(1, 3)


def test_a_drain_that_makes_headway_may_outlast_the_timeout(world):
    world.found(1, 2).edit(workers=1)
    world.boxes["c-w-2"].pods *= 20
    world.up()
    world.assert_settled(1, 1)


def test_no_pod_is_evicted_while_it_could_land_on_another_worker_that_leaves(world):
    world.found(1, 4).edit(workers=1)
    world.up()
    steps = [step for step, _ in groupby(entry.rpartition(" ")[0] for entry in world.log)]
    assert steps == ["retire", "evict", "delete", "delete node"]
    world.assert_settled(1, 1)


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        ({"version": "1.35.1"}, "skips a minor"),
        ({"version": "1.33.3"}, "cannot go back"),
        ({"version": "1.32.9"}, "cannot go back"),
        ({"network": {"podCIDR": "10.200.0.0/16"}}, "must keep its 10.244.0.0/16"),
        ({"version": "1.34.3", "endpoint": "api.example:6443"}, "controlPlane.addresses: [10.0.0.1,"),
    ],
)
def test_a_change_that_a_running_cluster_cannot_take_is_refused(world, edit, words):
    world.found(3, 1).edit(**edit)
    assert words in refusal(world)


def test_nothing_healthy_leaves_or_joins_while_a_control_plane_is_dead(world):
    kill_first(world.found(3, 0))
    assert "replace c-control-plane-1" in refusal(world, action=lambda: world.replace("c-control-plane-2"))
    for count in (1, 5):
        world.edit(count)
        assert "replace c-control-plane-1" in refusal(world)


def test_the_only_control_plane_is_never_removed_to_make_room_at_its_address(world):
    world.found(None, 0, controlPlane={"addresses": ["10.0.0.11"]}).edit(version="1.34.3")
    assert "only member" in refusal(world)


def test_a_machine_with_a_local_volume_is_not_given_up(world):
    world.found(1, 1).edit(version="1.34.3")
    world.precious = {"c-w-1"}
    assert "local volume pv" in refusal(world)


def test_no_machine_goes_if_the_cloud_would_refuse_its_successor(world):
    world.found(None, 0, controlPlane=FIXED).edit(version="1.34.3")
    world.cloud_problems = [Problem("image", "is unknown.", "")]
    assert "is unknown" in refusal(world)


def test_without_the_api_running_machines_are_left_alone(world):
    world.found(3, 1).edit(1, 0, "1.34.3")
    world.reachable = False
    world.up()
    assert machine_changes(world) == []
    world.log.clear()
    assert "restore" in refusal(world, CloudkubeError, lambda: world.replace("c-w-1"))
    world.edit(workers=2)
    assert "does not answer" in refusal(world, CloudkubeError)


def test_replace_refuses_an_unknown_name(world):
    world.found(1, 1)
    assert "c-control-plane-1, c-w-1" in refusal(world, action=lambda: world.replace("c-w-7"))


def test_a_release_of_cloudkube_that_knows_a_newer_patch_replaces_nothing(world, monkeypatch):
    world.found(3, 1, "1.34")
    monkeypatch.setitem(values.NEWEST_PATCH, 34, 99)
    world.edit()
    assert world.version == "1.34.99"
    assert world.plan() == []


def test_a_release_of_cloudkube_with_another_default_asks_for_the_version(world):
    del world.found(1, 0, "1.35.2").settings["kubernetesVersion"]
    world.edit()
    assert "Write `kubernetesVersion: 1.35.2`" in refusal(world)
