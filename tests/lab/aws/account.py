"""One AWS account in one region. Each request passes through the rules, and then reaches moto."""

import itertools
import threading
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import partial
from typing import Any, Self

from tests.lab.aws import wire
from tests.lab.aws.hardware import Balancer, Hardware, Instance
from tests.lab.aws.wire import REGION, Fields, Refusal, Request
from tests.lab.front import Call, Front, Reply

# isort: split
import boto3
from botocore.config import Config
from moto.ec2.models import ec2_backends

ACCESS_KEY = "AKIALABLABLABLABLAB0"
SECRET_KEY = "not-a-real-secret"
UBUNTU = "/aws/service/canonical/ubuntu/server/24.04/stable/current/{}/hvm/ebs-gp3/ami-id"

Forward = Callable[[], Fields]
Rule = Callable[["Account", Request, Forward], Fields]
_RULES: list[tuple[int, tuple[str, ...], Rule]] = []
_ACCOUNT_IDS = itertools.count(111100000001)


def rule(*actions: str, order: int = 5) -> Callable[[Rule], Rule]:
    """Wrap the actions that match, such as "ec2:Describe*". A lower order sees a request sooner."""

    def add(function: Rule) -> Rule:
        _RULES.append((order, actions, function))
        _RULES.sort(key=lambda entry: entry[0])
        return function

    return add


@dataclass
class Behaviour:
    """How slow and how strict the account is. Times are seconds. Change it at any moment."""

    lag: float = 0
    """For this long, a new resource is missing from lists and unknown to other calls."""
    pending: float = 0
    """How long an instance or a NAT gateway takes to start, and to end."""
    linger: float = 0
    """How long a deleted balancer's network interfaces stay."""
    dns_delay: float = 0
    registration: float = 0
    page_size: int = 1000
    full_zones: set[str] = field(default_factory=set)
    rates: dict[str, float] = field(default_factory=dict)
    """Calls a second, by action; more are throttled, and so is the first."""
    policy: Fields | None = None
    """The operator's IAM policy. None allows everything."""
    required_tags: set[str] = field(default_factory=set)
    """Tags without which nothing may be created, as an organisation's policy can demand."""
    required_kms_key: str | None = None
    max_vpcs: int = 5
    max_addresses: int = 5
    max_cpus: int = 1000


class Account:
    def __init__(self, hardware: Hardware | None = None, **behaviour: Any) -> None:
        self.id = str(next(_ACCOUNT_IDS))
        self.behaviour = Behaviour(**behaviour)
        self.hardware = hardware or Hardware()
        self.front = Front(wire.is_write)
        self.requests: list[Request] = []
        self.permissions: set[str] = set()
        """Every IAM action that the operator's calls needed."""
        self.instances: dict[str, Instance] = {}
        self.balancers: dict[str, Balancer] = {}
        self.memory: dict[tuple[str, ...], Any] = {}
        """What rules remember between requests, under a key that starts with their subject."""
        self.lock = threading.RLock()
        self._timers: list[threading.Timer] = []
        self.bugs: list[str] = []
        self.ec2: Any = ec2_backends[self.id][REGION]
        self.images = {
            UBUNTU.format(debian): self._image(f"ubuntu-noble-24.04-{debian}-server", amazon)
            for debian, amazon in (("amd64", "x86_64"), ("arm64", "arm64"))
        }
        self._given = {name for names in self._everything().values() for name in names}
        self._server = Front()
        self._server.intercept = self.answer
        self.url = self.front.serve("aws", self._server.serve("aws", "http://unused.invalid"))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.front.__exit__()
        self._server.__exit__()
        for timer in self._timers:
            timer.cancel()
        assert not self.bugs, "the stand-in itself failed:\n" + self.bugs[0]

    def reset(self) -> None:
        """Forget the calls so far, and the faults set on the front."""
        self.front.reset()
        self.requests.clear()

    @property
    def env(self) -> dict[str, str]:
        """Points boto3 and Terraform here, and keeps them from any real credentials."""
        return {
            "AWS_ENDPOINT_URL": self.url,
            "AWS_REGION": REGION,
            "AWS_DEFAULT_REGION": REGION,
            "AWS_ACCESS_KEY_ID": ACCESS_KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": "/dev/null",
            "AWS_SHARED_CREDENTIALS_FILE": "/dev/null",
        }

    def client(self, service: str, **keys: str) -> Any:
        """A boto3 client that does not retry, as the operator unless given other keys."""
        keys = keys or {"aws_access_key_id": ACCESS_KEY, "aws_secret_access_key": SECRET_KEY}
        config = Config(proxies={}, retries={"total_max_attempts": 1})
        return boto3.client(service, REGION, endpoint_url=self.url, config=config, **keys)

    def answer(self, call: Call) -> Reply:
        service = ""
        try:
            request = wire.parse(call)
            service = request.service
            self.requests.append(request)
            return wire.reply(request, self._apply(request))
        except Refusal as refusal:
            return wire.error_reply(service, refusal)
        except Exception as error:
            self.bugs.append(traceback.format_exc())
            traceback.print_exc(-6)
            return wire.error_reply(service, Refusal("StandInFailed", repr(error)))

    def do(self, action: str, **params: Any) -> Fields:
        """Act as an administrator, under the rules but not through the front: "ec2:CreateVpc"."""
        service, _, name = action.partition(":")
        return self._apply(Request(service, name, params))

    def moto(self, action: str, **params: Any) -> Fields:
        """Go straight to moto, past the rules."""
        service, _, name = action.partition(":")
        with self.lock:
            return wire.ask_moto(self.id, Request(service, name, params))

    def _apply(self, request: Request) -> Fields:
        name = f"{request.service}:{request.action}"
        forward: Forward = partial(wire.ask_moto, self.id, request)
        for _, actions, function in reversed(_RULES):
            if any(fnmatchcase(name, action) for action in actions):
                forward = partial(function, self, request, forward)
        with self.lock:
            return forward()

    def later(self, seconds: float, change: Callable[[], object]) -> None:
        def locked() -> None:
            with self.lock:
                try:
                    change()
                except Exception:
                    self.bugs.append(traceback.format_exc())

        if not seconds:
            change()
            return
        timer = threading.Timer(seconds, locked)
        timer.daemon = True
        self._timers.append(timer)
        timer.start()

    def is_young(self, name: str) -> bool:
        return bool(time.monotonic() < self.memory.get(("visible", name), 0))

    def born(self, name: str) -> None:
        self.memory["visible", name] = time.monotonic() + self.behaviour.lag

    def _image(self, name: str, architecture: str) -> str:
        image = self.ec2.amis[self.moto("ec2:RegisterImage", Name=name)["ImageId"]]
        image.architecture, image.root_device_name = architecture, "/dev/sda1"
        return str(image.id)

    def inventory(self) -> dict[str, list[str]]:
        """The ids or names of all that was made in the account, by kind. Empty kinds are left out."""
        found = {kind: sorted(set(names) - self._given) for kind, names in self._everything().items()}
        return {kind: names for kind, names in found.items() if names}

    def _everything(self) -> dict[str, list[str]]:
        def listed(action: str, key: str, name: str, **params: Any) -> list[str]:
            return [item[name] for item in self.moto(action, **params).get(key, [])]

        with self.lock:
            ec2 = self.ec2
            groups = [group for group in ec2.describe_security_groups() if group.name != "default"]
            tables = [table for table in ec2.route_tables.values() if not table.main_association_id]
            return {
                "vpc": list(ec2.vpcs),
                "subnet": [subnet.id for subnet in ec2.describe_subnets()],
                "internet-gateway": list(ec2.internet_gateways),
                "nat-gateway": [nat.id for nat in ec2.nat_gateways.values() if nat.state != "deleted"],
                "elastic-ip": [address.allocation_id for address in ec2.addresses],
                "route-table": [table.id for table in tables],
                "route": [
                    f"{table.id} {route.destination_cidr_block}" for table in tables for route in table.routes
                ],
                "security-group": [group.id for group in groups],
                "rule": [rule.id for group in groups for rule in group.ingress_rules],
                "network-interface": list(ec2.enis),
                "instance": [each.id for each in ec2.all_instances() if each.state != "terminated"],
                "volume": list(ec2.volumes),
                "load-balancer": list(self.balancers),
                "listener": [f"{name}:{port}" for name, b in self.balancers.items() for port in b.listeners],
                "target-group": listed("elbv2:DescribeTargetGroups", "TargetGroups", "TargetGroupName"),
                "role": listed("iam:ListRoles", "Roles", "RoleName"),
                "instance-profile": listed("iam:ListInstanceProfiles", "InstanceProfiles", "Arn"),
                "parameter": [key[1] for key in self.memory if key[0] == "parameter"],
            }
