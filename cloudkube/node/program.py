"""Runs the phases in order. Each is safe to repeat, so a second run resumes."""

from __future__ import annotations

import fcntl
import os
import shutil
import signal
from collections.abc import Sequence
from pathlib import Path
from typing import Callable

from .causes import INCONCLUSIVE
from .context import Node, say
from .failure import Failure, telling_lines
from .paths import KUBELET_CONF, PROGRAM, SCRATCH, SETTINGS
from .status import PREFIX

Phase = tuple[str, Callable[[Node], None]]


def bootstrap(phases: Sequence[Phase]) -> int:
    os.umask(0o022)
    os.environ["PATH"] = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:" + os.getenv(
        "PATH", ""
    )
    # kubeadm would copy these, passwords and all, into the static pods and kube-proxy.
    inherited = {k.lower(): os.environ.pop(k) for k in sorted(os.environ) if k.lower().endswith("_proxy")}
    with open(SETTINGS / "config.json") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        SCRATCH.mkdir(0o700, exist_ok=True)
        node = Node(SETTINGS, inherited)
        try:
            return run_phases(node, phases)
        finally:
            scrub(node)


def run_phases(node: Node, phases: Sequence[Phase]) -> int:
    if node.status.get("phase") == "done":
        if KUBELET_CONF.exists():
            phases = ()
        else:
            node.status = {}
    try:
        for node.phase, phase in phases:
            node.report("start")
            phase(node)
            node.report("ok")
    except (Exception, KeyboardInterrupt) as error:
        failure = error if isinstance(error, Failure) else Failure(INCONCLUSIVE, repr(error))
        node.report("failed", failure.cause or INCONCLUSIVE)
        return explain(failure)
    (SETTINGS / "secrets.json").unlink(missing_ok=True)
    scrub(node)
    node.phase = "done"
    node.report("ok")
    return 0


def explain(failure: Failure) -> int:
    for line in telling_lines(failure.evidence):
        say(f"{PREFIX}evidence: {line}")
    say(f"{PREFIX}fix: {failure.fix} To resume, reboot or run {PROGRAM}.")
    return 1


def scrub(node: Node) -> None:
    """Remove cloud-init's copies of the user-data, and temporary admin credentials."""
    shutil.rmtree(SCRATCH, ignore_errors=True)
    for pattern in node.config["scrub"]:
        for path in Path("/").glob(pattern):
            path.unlink()
