"""How much user-data each cloud takes, and what to do when it is not enough."""

from collections.abc import Iterator

from cloudkube.errors import Problem
from cloudkube.userdata.formats import gzipped

EC2_BYTES = 16384
NOVA_BYTES = 49149
"""Nova takes 65535 bytes, after base64."""

_LIMITS = {"aws": ("EC2", EC2_BYTES), "openstack": ("Nova", NOVA_BYTES)}
_SHORTEN = "Shorten the files, node.caBundle or the merged file; fetch what is large in node.preCommands."
_THROUGH_SSM = (
    "Use --format terraform or `cloudkube up`, which deliver through Parameter Store, "
    "or --format script on machines that have booted."
)


def size_problems(cloud: str | None, node: str, text: bytes, format: str) -> Iterator[Problem]:
    """`text` is the user-data before any compression."""
    if cloud not in _LIMITS:
        return
    service, limit = _LIMITS[cloud]
    packed = len(gzipped(text))
    # Terraform compresses less hard, and adds the late values.
    size = {"gzip": packed, "terraform": packed + packed // 26 + 256}.get(format, len(text))
    if size <= limit:
        return
    if format == "cloud-config" and packed <= limit:
        fix = f"Use --format gzip, which makes it {packed:,}."
    else:
        fix = _THROUGH_SSM if cloud == "aws" and format != "terraform" else _SHORTEN
    how = "" if format == "cloud-config" else " after gzip"
    yield Problem(node, f"has {size:,} bytes of user-data{how}, and {service} takes {limit:,}.", fix)
