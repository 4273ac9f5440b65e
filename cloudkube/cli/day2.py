"""`cloudkube replace`, `backup`, `restore` and `upgrade`."""

from pathlib import Path
from typing import Annotated

import typer

from cloudkube.cli.cloud import asking, print_up
from cloudkube.cli.options import DEFAULT_FILE, Cloud, Endpoint, File, Json, Yes
from cloudkube.cli.output import print_json
from cloudkube.cli.progress import progress
from cloudkube.cli.render import Format, Node, Out
from cloudkube.errors import InputError, Problem


def replace(
    node: Annotated[str, typer.Argument(metavar="NODE", help="A machine's or a Node's name.")],
    file: File = DEFAULT_FILE,
    cloud: Cloud = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Put a new machine in the place of one, dead or alive."""
    from cloudkube.lifecycle import converge

    with progress() as report:
        result = converge.replace_node(node, file, cloud, confirm=asking(yes), report=report)
    print_up(result, as_json)


def backup(
    file: File = DEFAULT_FILE,
    out: Annotated[
        str | None, typer.Option("--out", "-o", metavar="PATH", help="A new file, or a folder.")
    ] = None,
    endpoint: Endpoint = None,
    as_json: Json = False,
) -> None:
    """Write an etcd snapshot and the cluster's keys to one private file."""
    from cloudkube.lifecycle import backup as operation

    result = operation.backup(file, out=out, endpoint=endpoint)
    if as_json:
        print_json(result)
    else:
        typer.echo(result.path)


def restore(
    backup: Annotated[Path, typer.Argument(metavar="BACKUP", help="A file that `backup` wrote.")],
    file: File = DEFAULT_FILE,
    cloud: Cloud = None,
    source: Annotated[
        str | None,
        typer.Option("--from", metavar="URL|PATH", help="Where the new machine finds a copy of the file."),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option("--out", "-o", metavar="DIR", help="Only write user-data, as `render` does."),
    ] = None,
    format: Annotated[Format, typer.Option(help="With --out: what reads the result.")] = Format.cloud_config,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Rebuild a lost control plane from a backup."""
    from cloudkube.lifecycle import restore as operation

    if out is None:
        with progress() as report:
            result = operation.restore(backup, file, cloud, source=source, confirm=asking(yes), report=report)
        print_up(result, as_json)
        return
    if source is None:
        fix = "Give a URL, or the path on control-plane-1 that you will copy the backup to."
        raise InputError(Problem("--from", "is needed with --out.", fix))
    for name in operation.render_restore(backup, file, cloud, source=source, format=format, out=out):
        typer.echo(out / name)


def upgrade(file: File = DEFAULT_FILE, out: Out = None, node: Node = None, cloud: Cloud = None) -> None:
    """Write scripts that upgrade or reconfigure existing machines in place."""
    from cloudkube.lifecycle import upgrade as operation

    if out is None and node is None:
        fix = "Give --out DIR, or --node NAME to print one. Machines that `up` made are upgraded by `up`."
        raise InputError(Problem("upgrade", "has nowhere to write.", fix))
    for name, content in operation.upgrade(file, cloud, node=node, out=out).items():
        typer.echo(out / name if out else content, nl=out is not None)
