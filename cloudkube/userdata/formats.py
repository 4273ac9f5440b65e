"""A payload as cloud-init reads it."""

import re
import zlib
from typing import Any

import yaml

from cloudkube.node.paths import PROGRAM
from cloudkube.state import Placement
from cloudkube.userdata.payload import NodeFile, Payload

# The program, the settings and the keys have such different alphabets that each gets its own code table.
_NEW_ALPHABET = re.compile(rb'(?=- path: /etc/cloudkube/config|"ca":")')


class _Dumper(yaml.CSafeDumper):
    """Writes text of several lines as a block, which people can read and gzip packs best."""


_Dumper.add_representer(
    str,
    lambda dumper, text: dumper.represent_scalar(
        "tag:yaml.org,2002:str", text, "|" if "\n" in text else None
    ),
)


def cloud_config(payload: Payload, placement: Placement) -> bytes:
    return dump_cloud_config(cloud_config_document(payload.files(placement), payload.ssh_keys))


def cloud_config_document(files: list[NodeFile], ssh_keys: tuple[str, ...]) -> dict[str, Any]:
    """The program stands first: `mime-version:` in a user's text in the first 4 KB would spoil it all."""
    return {
        "write_files": [{"path": f.path, "permissions": f.mode, "content": f.text} for f in files],
        # Only the last command's status counts, and it must be the bootstrap's.
        "runcmd": [[str(PROGRAM)]],
        **({"ssh_authorized_keys": list(ssh_keys)} if ssh_keys else {}),
    }


def dump_cloud_config(document: dict[str, Any]) -> bytes:
    return b"#cloud-config\n" + yaml.dump(document, Dumper=_Dumper, sort_keys=False, encoding="utf-8")


def gzipped(data: bytes) -> bytes:
    """With no timestamp, so that the same input gives the same bytes."""
    packer = zlib.compressobj(level=9, wbits=31, memLevel=6)
    parts = _NEW_ALPHABET.split(data, maxsplit=2)
    return b"".join(packer.compress(part) + packer.flush(zlib.Z_BLOCK) for part in parts) + packer.flush()
