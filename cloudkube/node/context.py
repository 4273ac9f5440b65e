"""What the phases share: the settings, what has been learnt about the machine, and the way to report."""

from __future__ import annotations

import json
import random
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from .failure import Failure, telling_lines
from .paths import STATUS_FILE, read, write
from .redact import redact
from .status import format_status


class Node:
    name: str
    address: str
    node_ip: str
    provider_id: str
    endpoint: str
    # The environment of whatever fetches from outside. Nothing else gets a proxy variable.
    fetch_environment: dict[str, str]
    # A control plane that already serves the cluster which this one joins.
    peer: str

    def __init__(self, folder: Path, inherited: dict[str, str]) -> None:
        config, secrets, late = (
            json.loads(read(folder / f"{name}.json") or "{}") for name in ("config", "secrets", "late")
        )
        self.config: dict[str, Any] = {**config, **secrets}
        self.late: dict[str, Any] = late
        self.inherited = inherited
        self.patience: int = config["timeouts"]["controlPlane"]
        self.phase = ""
        status = json.loads(read(STATUS_FILE) or "{}")
        self.status: dict[str, Any] = status if status.get("cluster") == config["cluster"] else {}

    def remember(self, **facts: Any) -> None:
        """Keep facts for the next run, and for whoever reads the status file."""
        self.status.update(facts, **{key: self.config[key] for key in ("cluster", "node")})
        write(STATUS_FILE.with_suffix(".new"), json.dumps(self.status)).replace(STATUS_FILE)

    def report(self, status: str, cause: str = "", detail: str = "") -> None:
        self.remember(phase=self.phase, status=status, cause=cause, detail=redact(detail))
        say(format_status(self.phase, status, cause, detail))


def say(line: str) -> None:
    """To cloud-init's output and to the console, either of which may be gone."""
    line = redact(line)
    with suppress(OSError):
        print(line, flush=True)
    with suppress(OSError), open("/dev/console", "a", errors="replace") as console:
        console.write(line + "\n")


class Wait:
    """A bounded wait that says every ten seconds what it is for and what it last saw."""

    def __init__(self, node: Node, what: str, seconds: float = 0) -> None:
        self.node = node
        self.what = what
        self.said = self.began = time.monotonic()
        self.seconds = seconds or node.patience

    def tick(self, seen: Failure, pause: float = 0.3) -> None:
        """Call after each try that failed. `seen` is raised when the time is up."""
        now = time.monotonic()
        if now - self.began > self.seconds:
            seen.evidence += f"\nfailed after waiting {self.seconds:.0f}s for {self.what}"
            raise seen
        if now - self.said >= 9:
            self.said = now
            # Without a cause nothing has failed, and an error further up has been got over.
            latest = seen.evidence if seen.cause else seen.evidence.strip().split("\n")[-1]
            last = "".join(telling_lines(latest)[-1:]) or "nothing"
            self.node.report("waiting", seen.cause, f"for {self.what}; last saw: {last}")
        # Nodes that probe a round-robin balancer at one fixed interval fall into step.
        time.sleep(pause * random.uniform(0.5, 1.5))
