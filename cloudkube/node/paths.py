"""Where things are on a node."""

from pathlib import Path

PROGRAM = Path("/usr/local/sbin/cloudkube-bootstrap")
SETTINGS = Path("/etc/cloudkube")
PROXY_FILE = SETTINGS / "proxy.env"
GUARD_RULES = SETTINGS / "guard.nft"
HOSTS = Path("/etc/hosts")
STATUS_FILE = Path("/var/lib/cloudkube/status.json")
LOG_FILE = Path("/var/log/cloudkube.log")
# In memory, and emptied whenever the program ends: the place for anything that holds a credential.
SCRATCH = Path("/run/cloudkube")
KUBERNETES = Path("/etc/kubernetes")
PKI = KUBERNETES / "pki"
KUBELET_CONF = KUBERNETES / "kubelet.conf"
KUBELET_CERTIFICATE = Path("/var/lib/kubelet/pki/kubelet-client-current.pem")


def read(path: Path) -> str:
    """A file's text; empty if there is no such file."""
    return path.read_text("utf-8", "surrogateescape") if path.exists() else ""


def write(path: Path, text: str, mode: int = 0o644) -> Path:
    """Write in place, which also suits a bind mount, and never with a wider mode than asked."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(mode)
    path.chmod(mode)
    path.write_text(text, "utf-8", "surrogateescape")
    return path
