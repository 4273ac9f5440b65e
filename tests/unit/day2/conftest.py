from itertools import count
from types import SimpleNamespace

import pytest

from cloudkube import clouds
from cloudkube.lifecycle import backup, crew, launch, restore, roll, survivors, wait
from tests.unit.day2.world import World


@pytest.fixture
def worlds(tmp_path, monkeypatch):
    """Makes a new world, which cloudkube then talks to. A minute passes with each look at the clock."""
    numbers, clock = count(), count(0, 60)
    monkeypatch.delenv("CLOUDKUBE_STATE_DIR", raising=False)
    monkeypatch.setattr("os.fsync", lambda descriptor: None)
    monkeypatch.setattr(
        crew, "time", SimpleNamespace(sleep=lambda seconds: None, monotonic=lambda: next(clock))
    )
    monkeypatch.setattr(launch, "join_token", lambda project, state: "abcdef.0123456789abcdef")
    monkeypatch.setattr(wait, "wait_until_ready", lambda *_, **__: SimpleNamespace(notes=()))

    def make():
        folder = tmp_path / str(next(numbers))
        folder.mkdir()
        world = World(folder)
        monkeypatch.setattr(clouds, "connect", lambda *_: world)
        for module in (roll, backup, restore, survivors):
            monkeypatch.setattr(module, "Admin", lambda *_: world)
        return world

    return make


@pytest.fixture
def world(worlds):
    return worlds()
