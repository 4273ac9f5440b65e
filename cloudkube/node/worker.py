"""The phases that only a worker has."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor

from .balancer import EndpointWait
from .causes import IMAGE_PULL, TOKEN_INVALID
from .context import Node
from .failure import Failure
from .https import ask, tls_client
from .kubeadm import list_images, run_kubeadm, write_documents
from .paths import KUBELET_CERTIFICATE, KUBELET_CONF, PKI
from .process import attempt, persist, run

REGISTRY_HOSTS = "/etc/containerd/certs.d"


def has_joined() -> bool:
    return KUBELET_CERTIFICATE.exists() and KUBELET_CONF.exists()


def pull_worker_images(node: Node) -> None:
    """Phase `images`: the pulls overlap the control planes' start, and a bad one is named here."""
    ctr = "ctr", "-n", "k8s.io", "images"
    present = attempt(node, *ctr, "ls", "-q").split()

    def pull(image: str) -> None:
        run(node, *ctr, "pull", "--hosts-dir", REGISTRY_HOSTS, image, env=node.fetch_environment)

    try:
        with ThreadPoolExecutor() as pool:
            list(pool.map(pull, set(list_images(node, "pause", "kube-proxy")) - set(present)))
    except Failure:
        # ctr does not read the CRI plug-in's own registry settings, so kubeadm has the last word.
        config = write_documents([node.config["images"]], "images")
        argv = "kubeadm", "config", "images", "pull", "--config", config
        persist(node, "images", lambda: run(node, *argv, cause=IMAGE_PULL))


def await_cluster(node: Node) -> None:
    """Phase `load-balancer`. Polling here spares kubeadm's 5 s poll, and tells its failures apart."""
    context, token = tls_client(node.config["ca"]), node.config["token"]
    wait = EndpointWait(node, "the cluster behind the balancer", sum(node.config["timeouts"].values()))
    while not has_joined():
        reply = ask(context, node.endpoint, "GET /api/v1/namespaces/kube-public/configmaps/cluster-info")
        if reply.status != 200:
            wait.saw(reply, "the cluster is not set up yet" if reply.status else "")
        elif ask(context, node.endpoint, "GET /api", token=token).status == 401:
            # The founders create the token before they publish cluster-info.
            wait.saw(reply, "the join token has expired or was deleted", TOKEN_INVALID)
        elif b"jws-kubeconfig-" + token[:6].encode() in reply.body:
            return
        else:
            wait.saw(reply, "cluster-info is not signed yet")


def join_worker(node: Node) -> None:
    """Phase `join`."""

    def join() -> None:
        # Preflight would refuse the files of an earlier try.
        run_kubeadm(node, "join", "preflight" if (PKI / "ca.crt").exists() else "")

    if not has_joined():
        # The machine that this one replaces stays Ready for most of a minute after its end.
        persist(node, "the cluster to take this node", join, r'status "Ready" already exists')
