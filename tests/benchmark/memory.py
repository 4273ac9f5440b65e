"""Each command's peak memory at 500 machines: the stand-in for AWS, and their Nodes in a real API server."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.lab.aws.account import Account
from tests.lab.network import Network
from tests.real.clusters import FIRST_CONTROL_PLANE, RenderedCluster, outcome

MACHINES = 500
# A child starts with its parent's peak, so the command gets a small parent of its own.
MEASURE = """
import resource, subprocess, sys
code = subprocess.call(sys.argv[1:], stdout=sys.stderr)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(code)
"""
# A kubelet lists up to 50 of its images, and they are most of a Node.
IMAGES = [
    {"names": [f"registry.example/app-{n}@sha256:{n:064}", f"registry.example/app-{n}:1"], "sizeBytes": 1}
    for n in range(50)
]


def peaks():
    """Megabytes, by command."""
    found = {}
    with Network() as network, Account(max_cpus=4 * MACHINES) as account, tempfile.TemporaryDirectory() as at:

        def measure(*arguments, cloud=("--cloud", "aws")):
            argv = [sys.executable, "-c", MEASURE, sys.executable, "-m", "cloudkube", *arguments, *cloud]
            done = subprocess.run(argv, cwd=at, env=os.environ | account.env, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr[-3000:]
            found[arguments[0]] = int(done.stdout) / 1024

        cluster = RenderedCluster(
            Path(at),
            network,
            endpoint=f"{network.address(FIRST_CONTROL_PLANE)}:6443",
            network={"nodeCIDR": str(network.subnet.supernet(new_prefix=20)), "podCIDR": "10.244.0.0/14"},
            workers=[{"name": "general", "count": MACHINES - 1}],
            # No kubelet stands behind the workers' Nodes to keep them Ready.
            kubeadm={"cluster": {"controllerManager": {"extraArgs": {"node-monitor-grace-period": "1h"}}}},
        )
        measure("render", "--format=terraform", "--out=terraform")
        measure("up", "--yes", "--no-wait")
        node = cluster.boot_control_plane()
        assert outcome(node).phase == "done", node.console()
        workers = [each for each in account.instances.values() if "general" in each.name]
        node.kubectl("create", "-f-", stdin=json.dumps(_nodes(workers)))
        measure("wait", "--timeout=5m")
        measure("status")
        measure("plan")
        measure("backup", cloud=())
        measure("down", "--yes")
    return found


def _nodes(instances):
    items = [
        {
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {"name": each.hostname},
            "status": {
                "addresses": [{"type": "InternalIP", "address": each.address}],
                "conditions": [{"type": "Ready", "status": "True"}],
                "images": IMAGES,
            },
        }
        for each in instances
    ]
    return {"apiVersion": "v1", "kind": "List", "items": items}
