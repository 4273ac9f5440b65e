"""A cloud and a cluster in memory, which fail a test the moment that a step would harm them."""

from dataclasses import dataclass, field, replace
from itertools import count, pairwise
from types import SimpleNamespace

import yaml

import cloudkube
from cloudkube.clouds.base import CloudView, MachineView, Survey
from cloudkube.clouds.machines import RUNNING
from cloudkube.cluster.api import ApiError
from cloudkube.cluster.etcd import Member, removal_risk
from cloudkube.cluster.nodes import KubeNode
from cloudkube.errors import CloudkubeError, Problem
from cloudkube.lifecycle import converge
from cloudkube.lifecycle.project import Project
from cloudkube.node.status import format_status
from cloudkube.plan import Plan, Remedy, Resource, differ
from cloudkube.state import Placement

ENDPOINT = "127.0.0.1:1"


class Killed(BaseException):
    pass


@dataclass
class Box:
    id: str
    address: str
    control_plane: bool
    version: str
    settings: str
    alive: bool = True
    outcome: str = ""
    pods: list = field(default_factory=list)


@dataclass(eq=False, kw_only=True)
class Server(Resource):
    kind = "server"
    world: object
    machine: object = None
    launch: object = None

    def differences(self):
        yield from differ("kubernetesVersion", self.found.version, self.world.version, Remedy.ROLL)
        yield from differ("settings", self.found.settings, self.machine.settings, Remedy.ROLL)

    def create(self):
        return self.world.boot(self.machine, self.launch.payload(self.machine, Placement(ENDPOINT)))

    def delete(self):
        self.world.destroy(self.name)


@dataclass(eq=False, kw_only=True)
class Members(Resource):
    kind = "members"
    world: object
    names: set

    def differences(self):
        return differ("names", self.world.balanced, self.names)

    def update(self):
        self.world.write("balance")
        self.world.balanced = self.names


class World:
    """It is both the `Cloud` and the `Admin`."""

    def __init__(self, folder):
        self.file = folder / "cluster.yaml"
        self.boxes, self.kube_nodes, self.etcd, self.balanced = {}, {}, {}, set()
        self.log, self.numbers, self.kill_at = [], count(1), None
        self.failing, self.held, self.precious, self.cloud_problems = set(), set(), set(), []
        self.rollout, self.reachable = None, True
        self.stored = self.add_ons = None
        self.settings = {"name": "c", "cloud": "openstack", "timeouts": {"controlPlane": "90s"}}
        claims = []
        self.claims = SimpleNamespace(
            list=lambda: list(claims),
            add=lambda holder: claims.append(SimpleNamespace(id="", holder=holder, beat=0)),
            renew=lambda claim: True,
            remove=claims.remove,
        )

    def found(self, control_planes, workers, version="1.33.4", **more):
        self.edit(control_planes, workers, version, **more)
        self.stored = self.add_ons = self.version
        self.up()
        self.observe()
        store = Project.open(self.file).store
        store.save(replace(store.load(), founded=True))
        self.log.clear()
        return self

    def edit(self, control_planes=None, workers=None, version=None, **more):
        if control_planes:
            self.settings["controlPlane"] = {"count": control_planes}
        if workers is not None:
            self.settings["workers"] = [{"name": "w", "count": workers}]
        self.settings |= more | ({"kubernetesVersion": version} if version else {})
        self.file.write_text(yaml.safe_dump(self.settings))
        self.version = str(Project.open(self.file).cluster.kubernetes_version)

    def up(self, **options):
        return cloudkube.up(self.file, **options)

    def replace(self, name):
        return cloudkube.replace_node(name, self.file)

    def plan(self):
        return [(change.action, change.name) for change in converge.make_plan(self.file).changes]

    def write(self, what):
        if len(self.log) == self.kill_at:
            self.kill_at = None
            raise Killed
        self.log.append(what)

    def assert_settled(self, control_planes, workers):
        self.observe()
        planes = {name for name, box in self.boxes.items() if box.control_plane}
        assert (len(planes), len(self.boxes)) == (control_planes, control_planes + workers)
        assert set(self.kube_nodes) == set(self.boxes)
        assert not any(node.cordoned or node.retiring for node in self.kube_nodes.values())
        assert set(self.etcd.values()) == self.balanced == planes
        assert {box.version for box in self.boxes.values()} == {self.stored, self.add_ons} == {self.version}
        assert self.rollout is None
        assert self.plan() == []

    # The cloud.

    def plan_up(self, launch):
        wanted = {machine.name: machine for machine in launch.machines}
        servers = [
            Server(
                world=self,
                name=name,
                found=self.boxes.get(name),
                machine=wanted.get(name),
                launch=launch,
                wanted=name in wanted,
                protected="" if name in launch.retired else RUNNING,
            )
            for name in {**wanted, **self.boxes}
        ]
        serving = {machine.name for machine in launch.machines if machine.control_plane and machine.serving}
        members = Members(world=self, name="api", found="", names=serving)
        for before, after in pairwise(servers):
            after.needs = [before]
        planes = [name for name, box in self.boxes.items() if box.control_plane]
        problems = self.cloud_problems if wanted.keys() - self.boxes.keys() else []
        return Survey(Plan([members, *servers], problems=problems), lambda: Placement(ENDPOINT), planes)

    def boot(self, machine, payload):
        self.write(f"create {machine.name}")
        number = next(self.numbers)
        box = Box(f"id{number}", f"10.0.0.{number}", machine.control_plane, self.version, machine.settings)
        box.phases, box.founder = dict(payload.phases), payload.config.get("founder")
        if box.control_plane and not box.founder:
            assert all(one.outcome for one in self.boxes.values() if one.control_plane), "two join at once"
        assert machine.name not in self.kube_nodes, "an earlier machine's Node is in the way"
        self.boxes[machine.name] = box
        return box

    def _join(self, name, box):
        if "configure" in box.phases:
            self.stored = box.version
        assert box.version[:4] == self.stored[:4], "kubeadm joins only a cluster of its own release"
        box.outcome = "failed" if name in self.failing else "ok"
        if name in self.failing:
            return
        if box.control_plane:
            assert all(member.healthy for member in self._members()), "kubeadm needs every member"
            self.etcd[box.address] = name
        else:
            assert all(one.version[:4] >= box.version[:4] for one in self.boxes.values() if one.control_plane)
            box.pods = [f"pod default/on-{name}"]
        self.add_ons = box.version if "add-ons" in box.phases else self.add_ons
        about = name, (box.address,), box.control_plane, True, "", f"v{box.version}"
        self.kube_nodes[name] = KubeNode(*about, f"openstack:///{box.id}", next(self.numbers))

    def destroy(self, name):
        box = self.boxes[name]
        assert box.address not in self.etcd, "a member of etcd is deleted"
        assert not (box.alive and box.pods), "a machine is deleted under its pods"
        self.write(f"delete {name}")
        del self.boxes[name]

    def observe(self):
        """A new machine joins at the first look, which leaves room for a kill before it has."""
        views = []
        for name, box in self.boxes.items():
            if not box.outcome:
                self._join(name, box)
            serving = box.alive and name in self.balanced
            known = name, box.id, box.control_plane, box.address, "ACTIVE", ""
            views.append(MachineView(*known, "ONLINE" if serving else "ERROR", serving))
        return CloudView(tuple(views), Placement(ENDPOINT), True)

    def console(self, machine):
        outcome = self.boxes[machine.name].outcome
        return (
            format_status("done", "ok")
            if outcome == "ok"
            else format_status("start", "failed", "swap-enabled")
        )

    def after_ready(self):
        pass

    # The cluster.

    def _is_alive(self, name):
        return name in self.boxes and self.boxes[name].alive

    def _members(self):
        pods = {address: name * self._is_alive(name) for address, name in self.etcd.items()}
        return [Member(address, address, pod=pod) for address, pod in pods.items()]

    def nodes(self):
        if not self.reachable or 2 * sum(member.healthy for member in self._members()) <= len(self.etcd):
            raise ApiError(ENDPOINT, 0, "does not answer.")
        return [
            replace(node, ready=node.ready and self._is_alive(name), silent=not self._is_alive(name))
            for name, node in self.kube_nodes.items()
        ]

    probe = nodes

    def members(self):
        return self._members()

    def remove_member(self, address):
        for member in self._members():
            if member.address == address:
                if risk := removal_risk(self._members(), member):
                    raise CloudkubeError(Problem(address, risk, ""))
                name = self.etcd[address]
                assert not (member.healthy and name in self.balanced), (
                    "the balancer still sends traffic there"
                )
                assert any(self._is_alive(other) for other in self.balanced), "nothing else serves"
                self.write(f"remove member {name}")
                del self.etcd[address]

    def snapshot(self, out):
        self.write("snapshot")
        out.write(b"data")

    def losses(self, running):
        return {node: ["the data in local volume pv"] * (node in self.precious) for node in running}

    def retire(self, node):
        self.write(f"retire {node}")
        self.kube_nodes[node] = replace(self.kube_nodes[node], cordoned=True, retiring=True)

    def reinstate(self, node, cordoned):
        self.kube_nodes[node] = replace(self.kube_nodes[node], cordoned=cordoned, retiring=False)

    def evict(self, node):
        self.write(f"evict {node}")
        pods, box = self.boxes[node].pods, self.boxes[node]
        box.pods = pods if node in self.held else pods[1:]
        return pods

    def delete_node(self, node):
        assert node not in self.boxes, "a running machine's Node is deleted"
        self.write(f"delete node {node}")
        self.kube_nodes.pop(node, None)

    def delete_token(self, token):
        self.write("delete token")

    def networking(self):
        return {"podSubnet": "10.244.0.0/16"}

    def is_rolling(self):
        return self.rollout is not None

    def begin_rollout(self, control_planes):
        self.write("begin")
        self.rollout = self.rollout or (set(control_planes), self.stored)

    def end_rollout(self, control_planes):
        self.write("end")
        if self.rollout and set(control_planes) <= self.rollout[0]:
            self.stored = self.rollout[1]
        self.rollout = None
