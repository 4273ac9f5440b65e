"""First boot to a working cluster of three control planes and two workers, both ways."""

import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from tests.benchmark.finish_line import cross
from tests.lab import stock
from tests.lab.balancer import Balancer, Check
from tests.lab.network import Network
from tests.lab.node import Node
from tests.lab.shell import wait_for
from tests.real.clusters import BALANCER, FIRST_CONTROL_PLANE, FIRST_WORKER, RenderedCluster

OUR_CHECK = Check(interval=2, timeout=1, rise=2, fall=3)
PEERS_CHECK = Check(interval=10, timeout=5, rise=3, fall=3)
TURN = "/run/turn"
# A joining machine has prepared itself by now, and starts the moment that it is told to.
AWAIT_TURN = f"mkfifo {TURN}; read go < {TURN}"
succeeded = []
"""The seconds of each of cloudkube's bring-ups so far."""


class Preloaded:
    """Machines whose image has the packages and the container images."""

    settings, boot, stock_steps = {}, {}, ()

    @classmethod
    @contextmanager
    def open(cls, network):
        yield cls()


@contextmanager
def _site(check, source):
    with Network() as network, source.open(network) as machines:
        members = [network.address(FIRST_CONTROL_PLANE + n) for n in range(3)]
        yield network, Balancer(network, network.address(BALANCER), members, check=check), machines


def ours(source=Preloaded):
    with _site(OUR_CHECK, source) as (network, balancer, machines), tempfile.TemporaryDirectory() as folder:
        more = {"endpoint": f"{balancer.ip}:6443", "workers": [{"name": "general", "count": 2}]}
        cluster = RenderedCluster(Path(folder), network, 3, **more, **machines.settings)
        began = time.monotonic()
        nodes = cluster.boot_control_planes(**machines.boot)
        nodes += [cluster.boot_worker(number, **machines.boot) for number in (1, 2)]
        cross(nodes, balancer)
        seconds = time.monotonic() - began
        # Off the clock: a fast run counts only if every bootstrap also ends well.
        cluster.wait()
        succeeded.append(seconds)
        return seconds


def by_the_guide(check, source=Preloaded):
    """kubeadm init, then the control planes one after the other, with the workers beside them."""
    with _site(check, source) as (network, balancer, machines):
        endpoint, steps = f"{balancer.ip}:6443", machines.stock_steps
        joining = {"before": [*steps, AWAIT_TURN]}
        plans = {
            FIRST_CONTROL_PLANE: stock.init(endpoint, before=steps),
            **{FIRST_CONTROL_PLANE + n: stock.join(endpoint, control_plane=True, **joining) for n in (1, 2)},
            **{FIRST_WORKER + n: stock.join(endpoint, **joining) for n in (0, 1)},
        }
        began = time.monotonic()
        nodes = [
            Node.boot(network, f"node-{n}", network.address(n), data, **machines.boot)
            for n, data in plans.items()
        ]
        first, second, third, *workers = nodes
        _finished(first, "control-plane has initialized successfully")
        for node in second, *workers:
            _start(node)
        _finished(second, "a new control plane instance was created")
        _start(third)
        cross(nodes, balancer)
        return time.monotonic() - began


def _finished(node, words):
    def look():
        assert "error execution phase" not in node.console(), node.console()
        return words in node.console()

    wait_for(look, f"kubeadm on {node.name}", 600)


def _start(node):
    node.run(["sh", "-c", f"until [ -p {TURN} ]; do sleep 0.05; done; echo > {TURN}"])
