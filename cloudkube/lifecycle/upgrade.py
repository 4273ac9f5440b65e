"""`upgrade`: scripts that bring existing machines to the cluster file's release and settings."""

from pathlib import Path

from cloudkube.lifecycle.project import DEFAULT_FILE, Project
from cloudkube.lifecycle.render import render
from cloudkube.userdata.changes import in_place


def upgrade(
    file: Path | str = DEFAULT_FILE,
    cloud: str | None = None,
    *,
    node: str | None = None,
    out: Path | str | None = None,
) -> dict[str, bytes]:
    """Each script's name and content, also written under `out` if given."""
    # Unlike `render`, this must never make keys: the machines have theirs.
    Project.open(file, cloud).store.load()
    return render(file, cloud, node=node, format="script", out=out, adapt=in_place)
