"""A cluster on the lab's OpenStack that is changed while a client writes to it."""

import json
import os
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress

import urllib3
import yaml

from cloudkube.cluster.admin import Admin
from cloudkube.cluster.api import connect
from cloudkube.lifecycle.project import Project
from tests.lab import containers, kubernetes, settings
from tests.lab.shell import wait_for

CONFIG_MAPS = "/api/v1/namespaces/default/configmaps"
GROWN = [f"{group}-{number}" for group in ("control-plane", "general") for number in "123"]


class Writer:
    """Creates numbered ConfigMaps through the balancer, and keeps those that were acknowledged."""

    def __init__(self, file):
        project = Project.open(file)
        state = project.store.load()
        self.login = project.endpoint(state), state.authorities
        self.acknowledged, self.number, self.longest_gap = set(), 0, 0.0

    @contextmanager
    def writing(self):
        """No acknowledged write may be lost. The longest gap depends on the machine, and is printed."""
        stop, self.longest_gap = threading.Event(), 0.0
        thread = threading.Thread(target=self._write, args=(stop,))
        thread.start()
        try:
            yield
            before = len(self.acknowledged)
            wait_for(lambda: len(self.acknowledged) > before, "one more write")
        finally:
            stop.set()
            thread.join()
            print(f"{len(self.acknowledged)} writes so far; longest gap {self.longest_gap:.1f} s", flush=True)
        assert self.lost() == set()

    def lost(self):
        admin = Admin(*self.login)
        admin.nodes()
        with connect(*self.login) as api:
            found = api.call(api.core.list_namespaced_config_map, "default").items
        return self.acknowledged - {one.metadata.name for one in found}

    def _write(self, stop):
        last = time.monotonic()
        with connect(*self.login) as api:
            pool, url = api.connection.rest_client.pool_manager, f"https://{api.endpoint}{CONFIG_MAPS}"
            while not stop.wait(0.2):
                self.number += 1
                body = {"metadata": {"name": f"write-{self.number}"}}
                with suppress(urllib3.exceptions.HTTPError):
                    reply = pool.request("POST", url, json=body, timeout=2, headers={"Connection": "close"})
                    if reply.status == 201:
                        self.acknowledged.add(body["metadata"]["name"])
                        self.longest_gap = max(self.longest_gap, time.monotonic() - last)
                        last = time.monotonic()


class CloudCluster:
    def __init__(self, folder, project, hardware, version, control_planes, workers):
        self.folder, self.project, self.hardware = folder, project, hardware
        self.file = folder / "cluster.yaml"
        timeouts = {"controlPlane": "90s", "loadBalancer": "30s"}
        self.settings = settings.cluster({"name": "demo", "cloud": "openstack", "timeouts": timeouts})
        self.edit(control_planes, workers, version)
        self.cloudkube("up", "--yes")
        self.writer = Writer(self.file)
        self.admin = Admin(*self.writer.login)

    def edit(self, control_planes=None, workers=None, version=None):
        if control_planes:
            self.settings["controlPlane"] = {"count": control_planes}
        if workers is not None:
            self.settings["workers"] = [{"name": "general", "count": workers}]
        if version:
            # The lab's machines come with their packages, as from an image made for that release.
            self.settings["kubernetesVersion"] = self.hardware.boot_options["version"] = version
        self.file.write_text(yaml.safe_dump(self.settings))

    def start(self, *arguments):
        argv = [sys.executable, "-m", "cloudkube", *arguments]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen(argv, cwd=self.folder, env=os.environ | self.project.env, **pipes)

    def cloudkube(self, *arguments, code=0):
        process = self.start(*arguments)
        output = process.communicate()[0]
        print("$ cloudkube", *arguments, f"\n{output}", flush=True)
        assert process.returncode == code
        return output

    def kubectl(self, *arguments, stdin=""):
        config = self.folder / ".cloudkube/demo/kubeconfig"
        argv = [kubernetes.binary("kubectl"), "--kubeconfig", config, "--request-timeout=20s", *arguments]
        return subprocess.run(argv, input=stdin, stdout=subprocess.PIPE, text=True, check=True).stdout

    def items(self, *arguments):
        return json.loads(self.kubectl("get", *arguments, "--output=json"))["items"]

    def destroy(self, *names):
        compute = self.project.conn.compute
        for server in [server for server in compute.servers() if server.name in names]:
            compute.delete_server(server)
            compute.wait_for_delete(server, interval=0.5)

    def assert_runs_a_pod(self, node):
        """After a restore a Node is Ready as in the backup. Only a pod shows that its kubelet is back."""
        placed = "--overrides=" + json.dumps({"spec": {"nodeName": node}})
        self.kubectl("run", "probe", f"--image={containers.TEST_IMAGE}", placed, "sleep", "inf")
        wait_for(lambda: "Running" in self.kubectl("get", "pod", "probe"), f"a new pod on {node}")

    def assert_consists_of(self, *names):
        """Servers, ports, Nodes, etcd's members and the balancer's all agree."""
        conn, names = self.project.conn, sorted(f"demo-{name}" for name in names)
        assert sorted(server.name for server in conn.compute.servers()) == names
        assert sorted(p.name for p in conn.network.ports() if p.name[-1:] in set("0123456789b")) == names
        nodes = self.admin.nodes()
        assert sorted(node.name for node in nodes) == names
        assert all(node.ready and not node.cordoned for node in nodes)
        addresses = sorted(node.addresses[0] for node in nodes if node.control_plane)
        assert sorted(member.address for member in self.admin.members() if member.healthy) == addresses
        assert len(self.admin.members()) == len(addresses)
        (pool,) = conn.load_balancer.pools()
        assert sorted(member.address for member in conn.load_balancer.members(pool)) == addresses


@contextmanager
def cloud_cluster(openstack, folder, control_planes, workers, version=kubernetes.DEFAULT):
    openstack.front.reset()
    project = openstack.project()
    with openstack.booting(project) as hardware:
        yield CloudCluster(folder, project, hardware, version, control_planes, workers)
