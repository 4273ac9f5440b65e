"""What the script form adds to the bootstrap: installing it on a running machine, and following it."""

from __future__ import annotations

import fcntl
import hashlib
import json
import os
import shlex
import signal
import socket
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Callable

from .causes import ADVERTISE_ADDRESS, CERTIFICATE_MISMATCH, INCONCLUSIVE, LEFTOVER_STATE, TOKEN_INVALID
from .context import Node
from .decide import PEER_PORT, decide
from .failure import Failure
from .machine import check_machine
from .paths import KUBELET_CONF, PROGRAM, SETTINGS, STATUS_FILE, read, write
from .process import attempt, run
from .status import PREFIX, StatusLine, format_status, parse_status
from .worker import await_cluster

UNIT = "cloudkube-script"
OUTPUT = Path("/var/log/cloudkube-script.log")
# What the last script installed. It outlives the secrets, so that a change in them can still be told.
FINGERPRINT = SETTINGS / "script.sha256"
# Machines that are done one after another, perhaps by hand, may be hours apart.
OTHERS_SECONDS = 6 * 3600
# An etcd that is only slow has opened its port by then.
QUORUM_SECONDS = 25

Files = dict[str, tuple[str, str]]


def decide_patiently(node: Node) -> None:
    patience, node.patience = node.patience, OTHERS_SECONDS
    decide(node)
    node.patience = patience


def await_cluster_patiently(node: Node) -> None:
    # A worker waits for all the timeouts together.
    node.config["timeouts"]["others"] = OTHERS_SECONDS
    await_cluster(node)


def run_script(source: int, admit: Callable[[Node], None] | None = None) -> int:
    """`source` is a descriptor that gives the files as JSON: each path's mode and text."""
    with open(source, "rb") as stream:
        files = json.load(stream)
    late = SETTINGS / "late.json"
    if admit and late.exists():
        # A node that is upgraded keeps the addresses that it has, which may have come from Terraform.
        files[str(late)] = "600", read(late)
    os.environ["PATH"] = os.getenv("PATH", "") + ":/usr/sbin:/usr/bin:/sbin:/bin"
    # A dropped connection must leave neither secrets in the folder nor half of the files installed.
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        with (
            tempfile.TemporaryDirectory(prefix=UNIT, dir="/run") as folder,
            open(f"/run/{UNIT}.lock", "w") as lock,
        ):
            fcntl.flock(lock, fcntl.LOCK_EX)
            for path, (_, text) in files.items():
                write(Path(folder, Path(path).name), text, 0o600)
            node = Node(Path(folder), {})
            check_machine(node)
            refuse_as_worker(node)
            if admit:
                admit(node)
            if node.status.get("phase") == "done" and KUBELET_CONF.exists():
                return leave_finished(node)
            launch(node, files)
        signal.signal(signal.SIGHUP, signal.SIG_DFL)
        return follow(node)
    except Failure as failure:
        print(format_status("check", "failed", failure.cause))
        print(f"{PREFIX}evidence: {failure.evidence.strip()}\n{PREFIX}fix: {failure.fix}")
        return 1
    except (KeyboardInterrupt, BrokenPipeError):
        return 130


def refuse_as_worker(node: Node) -> None:
    if "index" not in node.config and node.address in node.late["addresses"]:
        wanted = f"control-plane-{node.late['addresses'].index(node.address) + 1}"
        raise Failure(
            ADVERTISE_ADDRESS, f"{node.address} is the address of {wanted}", f"Run {wanted}.sh here."
        )


def fingerprint(node: Node) -> str:
    """The join token is left out: a new one is no change to a machine that has joined."""
    return hashlib.sha256(json.dumps([{**node.config, "token": ""}, node.late]).encode()).hexdigest()


def leave_finished(node: Node) -> int:
    print(format_status("done", "ok"))
    if read(FINGERPRINT) == fingerprint(node):
        print(f"{PREFIX}this machine is {node.config['node']} already, and nothing was changed.")
    else:
        print(
            f"{PREFIX}warning: nothing was applied. This machine was set up as {node.config['node']} from "
            "other settings or user-data. To apply these, use the script that `cloudkube upgrade` writes.",
            file=sys.stderr,
        )
    return 0


def launch(node: Node, files: Files) -> None:
    """Start the bootstrap apart from this session, unless the very same one is running already."""
    if main_process(node):
        if all(read(Path(path)) == text for path, (_, text) in files.items()):
            return
        if not node.status:
            cluster = json.loads(read(STATUS_FILE) or "{}").get("cluster")
            fix = f"If it is meant for this one, run `systemctl stop {UNIT}`, and then this again."
            raise Failure(
                LEFTOVER_STATE, f"this machine is being set up for another cluster ({cluster})", fix
            )
        run(node, "systemctl", "stop", UNIT)
    with suppress(FileNotFoundError), open(SETTINGS / "config.json") as settings:
        try:
            fcntl.flock(settings, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            fix = "Wait for it, or end it with `systemctl stop cloudkube`; then run this again."
            raise Failure(INCONCLUSIVE, f"{PROGRAM} is running already", fix) from None
    os.umask(0o022)
    for path, (mode, text) in files.items():
        write(Path(path), text, int(mode, 8))
    write(FINGERPRINT, fingerprint(node), 0o600)
    write(OUTPUT, "", 0o600)
    # In a file, because a unit's arguments and variables are there for every user to read.
    names = [name for name in os.environ if name.lower().endswith("_proxy") and name.isidentifier()]
    proxies = (f"export {name}={shlex.quote(os.environ[name])}\n" for name in names)
    starter = f'rm "$0"\n{"".join(proxies)}exec {PROGRAM} >>{OUTPUT} 2>&1\n'
    # As under cloud-init, a daemon that the user's commands start outlives the bootstrap.
    options = "--collect", "--property=KillMode=process", f"--unit={UNIT}"
    run(node, "systemd-run", *options, "/bin/sh", write(Path(f"/run/{UNIT}.sh"), starter, 0o600))


def main_process(node: Node) -> int:
    said = attempt(node, "systemctl", "show", "--property=MainPID", "--value", UNIT).strip()
    return int(said) if said.isdigit() else 0


def follow(node: Node) -> int:
    """Show the bootstrap's output until it ends, or can get no further without another machine."""
    process = Path(f"/proc/{main_process(node)}")
    last, began, shown = StatusLine("", ""), time.monotonic(), 0
    while True:
        running = process.exists()
        lines = read(OUTPUT).split("\n")[shown:-1]
        shown += len(lines)
        for line in lines:
            print(line.encode(errors="replace").decode(), flush=True)
            for last in parse_status(line):
                began = time.monotonic() if last.status == "start" else began
        if not running:
            if last.phase != "done" and last.status != "failed":
                print(f"{PREFIX}the bootstrap was ended from outside. Run this again to resume.")
            return int(last.phase != "done")
        if lines and needs_another_machine(node, last, time.monotonic() - began):
            print(
                f"{PREFIX}not finished: {node.config['node']} needs the other machines, and carries on in "
                f"the background. Do the next one, then run `cloudkube wait`. Its output is in {OUTPUT}."
            )
            return 0
        time.sleep(0.1)


def needs_another_machine(node: Node, last: StatusLine, seconds: float) -> bool:
    if last.status != "waiting" or last.cause in (TOKEN_INVALID, CERTIFICATE_MISMATCH):
        return False
    if last.phase == "start" and seconds > QUORUM_SECONDS:
        addresses = node.late["addresses"]
        silent = [address for address in addresses if address != node.address and not runs_etcd(address)]
        return len(silent) * 2 > len(addresses)
    return last.phase == ("decide" if "index" in node.config else "load-balancer")


def runs_etcd(address: str) -> bool:
    with suppress(OSError), socket.create_connection((address, PEER_PORT), 2):
        return True
    return False
