"""What holds for whole families of calls: throttling, eventual consistency, pages, client tokens."""

import copy
import re
import time
from typing import Any

from tests.lab.aws.account import Account, Forward, rule
from tests.lab.aws.wire import Fields, Refusal, Request, require

_KINDS = {
    "vpc": ("Vpc", "VpcId", "InvalidVpcID.NotFound"),
    "subnet": ("Subnet", "SubnetId", "InvalidSubnetID.NotFound"),
    "igw": ("InternetGateway", "InternetGatewayId", "InvalidInternetGatewayID.NotFound"),
    "nat": ("NatGateway", "NatGatewayId", "InvalidNatGatewayID.NotFound"),
    "eipalloc": ("Address", "AllocationId", "InvalidAllocationID.NotFound"),
    "rtb": ("RouteTable", "RouteTableId", "InvalidRouteTableID.NotFound"),
    "sg": ("SecurityGroup", "GroupId", "InvalidGroup.NotFound"),
    "eni": ("NetworkInterface", "NetworkInterfaceId", "InvalidNetworkInterfaceID.NotFound"),
    "i": ("Instance", "InstanceId", "InvalidInstanceID.NotFound"),
}
_ID = re.compile(rf"'(({'|'.join(_KINDS)})-[0-9a-f]{{8,17}})'")
_BALANCER_CODES = {"subnet": "SubnetNotFound", "sg": "InvalidSecurityGroup", "i": "InvalidInstance"}
_THROTTLED = {"ec2": ("RequestLimitExceeded", 503), "ssm": ("ThrottlingException", 400)}


@rule("*", order=1)
def throttle(account: Account, request: Request, forward: Forward) -> Fields:
    if rate := account.behaviour.rates.get(request.action):
        now = time.monotonic()
        code, status = _THROTTLED.get(request.service, ("Throttling", 400))
        free_at = account.memory.setdefault(("rate", request.action), now + 1 / rate)
        require(now >= free_at, code, "Rate exceeded", status)
        account.memory["rate", request.action] = now + 1 / rate
    return forward()


@rule("ec2:*", "elb*:*", order=2)
def unknown_while_young(account: Account, request: Request, forward: Forward) -> Fields:
    named = {
        key: value for key, value in request.params.items() if key not in ("Filter", "Filters", "UserData")
    }
    for name, prefix in _ID.findall(repr(named)):
        code = _KINDS[prefix][2]
        if request.service != "ec2":
            code = _BALANCER_CODES.get(prefix, "ValidationError")
        require(not account.is_young(name), code, f"The ID '{name}' does not exist")
    return forward()


@rule("ec2:Create*", "ec2:AllocateAddress", "ec2:RunInstances", order=4)
def born_young(account: Account, request: Request, forward: Forward) -> Fields:
    result = forward()
    for noun, key, _ in _KINDS.values():
        if request.action in (f"Create{noun}", f"Allocate{noun}", f"Run{noun}s"):
            account.born((result.get("Instances") or [result.get(noun, result)])[0][key])
    return result


@rule("ec2:Describe*", order=3)
def listed_late_and_in_pages(account: Account, request: Request, forward: Forward) -> Fields:
    paged = "NextToken" in request.model.input_shape.members
    start = int(request.params.pop("NextToken", 0))
    size = min(request.params.pop("MaxResults", 1000), account.behaviour.page_size)
    if request.action == "DescribeInstances" and "InstanceIds" not in request.params:
        request.params["MaxResults"] = 100_000
    # Later pages come from the first one's listing, which spares moto a full listing for each.
    listing = "listing", request.action, repr(request.params)
    result = account.memory[listing] = account.memory[listing] if start else forward()

    def visible(item: Any) -> bool:
        own = item["Instances"][0] if request.action == "DescribeInstances" else item
        keys = [key for noun, key, _ in _KINDS.values() if request.action.startswith(f"Describe{noun}")]
        return not any(account.is_young(own.get(key, "")) for key in keys)

    page = dict(result)
    for key, items in result.items():
        if isinstance(items, list):
            page[key] = result[key] = items if start else list(filter(visible, items))
            if paged:
                page[key] = result[key][start : start + size]
                page["NextToken"] = str(start + size) if start + size < len(result[key]) else None
    return page


@rule(
    "ec2:RunInstances", "ec2:CreateNatGateway", "ec2:CreateNetworkInterface", "ec2:CreateRouteTable", order=3
)
def client_token(account: Account, request: Request, forward: Forward) -> Fields:
    """A token outlives its resource: using it again returns the dead one, and makes nothing."""
    if not (token := request.params.get("ClientToken")):
        return forward()
    require(len(token) <= 64 and token.isascii(), "InvalidParameterValue", "ClientToken is too long")
    key = "token", request.action, token
    params = copy.deepcopy(request.params)
    if key not in account.memory:
        account.memory[key] = params, forward()
    first, result = account.memory[key]
    if params != first:
        raise Refusal("IdempotentParameterMismatch", "Arguments on this idempotent request are inconsistent")
    for instance in result.get("Instances", []):
        instance["State"] = {"Name": account.ec2.get_instance(instance["InstanceId"]).state}
    if nat := result.get("NatGateway"):
        nat["State"] = account.ec2.nat_gateways[nat["NatGatewayId"]].state
    return dict(result)
