"""Phases `host` and `runtime`: mends the kernel's settings, swap and containerd."""

from __future__ import annotations

import re
from pathlib import Path

from .causes import KERNEL_SETTINGS, RUNTIME_DOWN, SWAP_ENABLED
from .context import Node
from .failure import Failure, telling_lines
from .kubeadm import list_images
from .paths import read, write
from .process import attempt, run

SYSCTL_FILE = "/etc/sysctl.d/99-zz-cloudkube.conf"
CONTAINERD_CONFIG = Path("/etc/containerd/config.toml")
# The settings name the pause image so, because only kubeadm on the node knows its version.
PAUSE_PLACEHOLDER = "cloudkube/pause"


def prepare_host(node: Node) -> None:
    if node.config["swapOff"]:
        fstab = Path("/etc/fstab")
        write(fstab, re.sub(r"(?m)^(?=[^#\s]\S*[ \t]+\S+[ \t]+swap\s)", "#", read(fstab)))
        if read(Path("/proc/swaps")).count("\n") > 1:
            run(node, "swapoff", "-a", cause=SWAP_ENABLED)
    bridge = Path("/proc/sys/net/bridge")
    said = "" if bridge.exists() else attempt(node, "modprobe", "-a", "overlay", "br_netfilter")
    if node.config["needsBridge"] and not bridge.exists():
        raise Failure(KERNEL_SETTINGS, "Flannel needs br_netfilter\n" + said)
    run(node, "sysctl", "-e", "-p", SYSCTL_FILE, cause=KERNEL_SETTINGS)
    # Enabling reloads systemd, which so learns of every unit and drop-in that was written.
    run(node, "systemctl", "enable", *node.config["units"], cause=RUNTIME_DOWN)
    # A restart would take a running kubelet with it.
    run(node, "systemctl", "reload-or-restart", "cloudkube-guard", cause=KERNEL_SETTINGS)


def start_runtime(node: Node) -> None:
    version = run(node, "containerd", "--version", cause=RUNTIME_DOWN)
    if node.config["needsContainerd2"] and re.search(r" v?1\.\d+\.", version):
        fix = "Use an image, or mirrors.packages.containerd, with containerd 2."
        raise Failure(RUNTIME_DOWN, f"these settings cannot work with {version}", fix)
    original = CONTAINERD_CONFIG.with_suffix(".original")
    if not original.exists():
        write(original, read(CONTAINERD_CONFIG), 0o600)
    settings = node.config["containerd"].replace(PAUSE_PLACEHOLDER, list_images(node, "pause")[0])
    write(CONTAINERD_CONFIG, settings, 0o600)
    try:
        run(node, "systemctl", "restart", "containerd", cause=RUNTIME_DOWN)
    except Failure as failure:
        journal = attempt(node, "journalctl", "-u", "containerd", "-n", "20", "-o", "cat")
        raise Failure(RUNTIME_DOWN, "\n".join([*telling_lines(journal), failure.evidence])) from None
