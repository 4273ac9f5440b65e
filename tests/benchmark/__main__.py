"""Runs each pair in turn, in the lab, and prints medians and ratios as a Markdown table."""

import argparse
import compileall
import os
import sys
from functools import partial

from tests.benchmark import bring_up, cloud_work, memory, rendering
from tests.benchmark.compare import in_turn, print_row
from tests.benchmark.stock_image import StockImage
from tests.lab.openstack.cloud import running
from tests.lab.shell import REPOSITORY, inside_lab


def cluster(rounds):
    contenders = {
        "ours": bring_up.ours,
        "peer's check": partial(bring_up.by_the_guide, bring_up.PEERS_CHECK),
        "our check": partial(bring_up.by_the_guide, bring_up.OUR_CHECK),
    }
    times = in_turn(rounds, contenders)
    print_row("Cluster, against kubeadm behind a 10 s x 3 check", times["ours"], times["peer's check"], 0.33)
    print_row("Cluster, against kubeadm behind our check", times["ours"], times["our check"], 0.5)


def stock_image(rounds):
    theirs = partial(bring_up.by_the_guide, bring_up.OUR_CHECK, StockImage)
    times = in_turn(rounds, {"ours": partial(bring_up.ours, StockImage), "kubeadm": theirs})
    print_row("Cluster from a stock image, against the same", times["ours"], times["kubeadm"], 0.5)


def cloud(machines, rounds):
    with running() as openstack:
        tools = {"ours": cloud_work.ours, "terraform": cloud_work.terraform}
        times = in_turn(rounds, {name: partial(tool, openstack, machines) for name, tool in tools.items()})
    for step in "up", "plan", "down":
        work = f"`{step}`, {machines} machines, against Terraform"
        print_row(work, times["ours", step], times["terraform", step], 0.5)


def render(rounds):
    contenders = {"imports": rendering.imports, "example": rendering.render}
    times = in_turn(rounds * 3, contenders | {n: partial(rendering.render, n) for n in (10, 100)})
    print_row("`render`, against importing its libraries", times["example"], times["imports"], 1.5)
    print_row("`render` of 100 pools, against 10", times[100], times[10], 10)


def streak(rounds):
    """A bring-up that fails ends the run, so those of the earlier parts count too."""
    in_turn(rounds * 4 - len(bring_up.succeeded), {"ours": bring_up.ours})
    print(f"| Bring-ups in a row that succeeded | {len(bring_up.succeeded)} | | | 20 | |", flush=True)


def peak_memory(rounds):
    for command, megabytes in memory.peaks().items():
        work, verdict = f"`{command}`, {memory.MACHINES} machines", "met" if megabytes <= 300 else "missed"
        print(f"| {work} | {megabytes:.0f} MB | | | 300 MB | {verdict} |", flush=True)


PARTS = {
    "render": render,
    "cluster": cluster,
    "stock-image": stock_image,
    "streak": streak,
    "memory": peak_memory,
    "cloud-5": partial(cloud, 5),
    "cloud-100": partial(cloud, 100),
}


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmark", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)}; all by default")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"there is no part {', '.join(sorted(unknown))}")
    if not inside_lab():
        again = [sys.executable, "-m", "tests.benchmark", *sys.argv[1:]]
        os.execv(sys.executable, [sys.executable, "-m", "tests.lab", "run", *again])
    # pip does this for an installed package, and has for the libraries.
    compileall.compile_dir(REPOSITORY / "cloudkube", quiet=1)
    print("| Work | cloudkube | The other | Ratio | Target | |\n|---|---|---|---|---|---|", flush=True)
    for part in arguments.parts or PARTS:
        PARTS[part](arguments.rounds)


if __name__ == "__main__":
    main()
