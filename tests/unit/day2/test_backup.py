import shutil
import stat
import zipfile
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import cloudkube
from cloudkube.cluster.api import ApiError
from cloudkube.errors import InputError
from cloudkube.lifecycle.archive import read_archive
from cloudkube.lifecycle.project import Project
from cloudkube.plan import Action
from cloudkube.state import Placement
from tests.unit.day2.world import ENDPOINT


@pytest.fixture
def backup(world):
    path = cloudkube.backup(world.found(3, 1).file, out=world.file.with_name("backup.zip")).path
    world.log.clear()
    return path


def test_a_backup_is_private_and_holds_the_snapshot_and_the_keys(world, backup):
    assert stat.S_IMODE(backup.stat().st_mode) == 0o600
    assert zipfile.ZipFile(backup).read("snapshot.db") == b"data"
    assert read_archive(backup).state == Project.open(world.file).store.load()


def test_an_earlier_backup_is_never_overwritten(world, backup):
    with pytest.raises(InputError, match="never overwritten"):
        cloudkube.backup(world.file, out=backup)
    assert len({cloudkube.backup(world.file).path for _ in range(3)}) == 3


def test_a_snapshot_that_breaks_off_leaves_no_file(world, tmp_path):
    def broken(out):
        out.write(b"half")
        raise ApiError("api", 0, "does not answer.")

    world.found(1, 0).snapshot = broken
    (folder := tmp_path / "backups").mkdir()
    with pytest.raises(ApiError):
        cloudkube.backup(world.file, out=folder)
    assert list(folder.iterdir()) == []


@settings(derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(place=st.floats(0, 1, exclude_max=True), mask=st.integers(1, 255), cut=st.booleans())
def test_damage_is_either_named_or_harmless(backup, place, mask, cut):
    data, copy = bytearray(backup.read_bytes()), backup.with_name("damaged.zip")
    at = int(place * len(data))
    data[at] ^= mask
    copy.write_bytes(data[:at] if cut else data)
    try:
        archive = read_archive(copy)
    except InputError as error:
        assert "damaged" in str(error)
    else:
        assert archive.state == read_archive(backup).state
        assert zipfile.ZipFile(copy).read("snapshot.db") == b"data"


@pytest.mark.parametrize(("reachable", "words"), [(True, "works"), (False, "enough for a quorum")])
def test_restore_refuses_a_cluster_that_may_be_healthy(world, backup, reachable, words):
    world.reachable = reachable
    with pytest.raises(InputError, match=words):
        cloudkube.restore(backup, world.file)
    assert world.log == []


@pytest.mark.parametrize(
    ("gone", "stopped", "rejoining", "words"),
    [
        ("1", "23", "", "enough for a quorum"),
        ("12", "", "", "no balancer reports as down"),
        ("", "", "123", "no balancer reports as down"),
        ("12", "3", "", "Nothing was changed"),
        ("", "123", "12", "Nothing was changed"),
    ],
)
def test_restore_offers_to_delete_control_planes_only_when_their_quorum_is_gone_for_good(
    world, gone, stopped, rejoining, words
):
    path = cloudkube.backup(world.found(3, 0).file).path
    store = Project.open(world.file).store
    placement = Placement(ENDPOINT, addresses=tuple(box.address for box in world.boxes.values()))
    store.save(replace(store.load(), placement=placement))
    world.reachable = False
    for number in gone:
        del world.boxes[f"c-control-plane-{number}"]
    for number in stopped:
        world.boxes[f"c-control-plane-{number}"].alive = False
    for number in rejoining:
        world.boxes[f"c-control-plane-{number}"].outcome = "failed"

    def decline(plan):
        assert {change.name for change in plan.work if change.action is Action.REPLACE} == set(world.boxes)

    with pytest.raises(cloudkube.CloudkubeError, match=words):
        cloudkube.restore(path, world.file, confirm=decline)
    assert world.log == ["snapshot"]


def test_restore_refuses_another_release_a_relative_source_and_another_clusters_backup(world, worlds, backup):
    with pytest.raises(InputError, match="absolute path"):
        cloudkube.restore(backup, world.file, source="backup.zip")
    world.edit(version="1.34.3")
    with pytest.raises(InputError, match=r"Write 1\.33\.4"):
        cloudkube.restore(backup, world.file)
    with pytest.raises(InputError, match="another cluster"):
        cloudkube.restore(backup, worlds().found(1, 0).file)


def test_the_backup_alone_is_enough_to_render_a_restore_in_which_nobody_founds(world, backup):
    store = Project.open(world.file).store
    state = store.load()
    shutil.rmtree(store.folder)
    world.edit(controlPlane={"addresses": ["10.0.0.11", "10.0.0.12", "10.0.0.13"]})
    files = cloudkube.render_restore(backup, world.file, source="https://store.example/b.zip")
    assert store.load() == state
    digest = read_archive(backup).backup.sha256.encode()
    assert [name for name, text in files.items() if digest in text] == ["control-plane-1.yaml"]
    assert all(b'"founder":false' in text for name, text in files.items() if name.startswith("control"))
