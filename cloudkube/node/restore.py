"""The phases of a control plane that starts from a backup."""

from __future__ import annotations

import hashlib
import http.server
import shutil
import socket
import socketserver
import ssl
import threading
import urllib.parse
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from .causes import CONFIG_INVALID, LEFTOVER_STATE, LOAD_BALANCER_UNREACHABLE
from .context import Node, Wait
from .decide import FOUND, PEER_PORT, etcd_client, peer_url
from .download import download
from .failure import Failure
from .https import ask, tls_client
from .kubeadm import list_images, run_kubeadm
from .machine import API_PORT, host_port
from .paths import PKI, STATUS_FILE, write
from .process import attempt, run
from .reconfigure import CONTROL_PLANE_NODES, call_api

SNAPSHOT = "snapshot.db"
UPLOAD_PATH = "/cloudkube/backup"
RESTORE_FOLDER = STATUS_FILE.with_name("restore")
ETCD_DATA = Path("/var/lib/etcd/member")


def restore_snapshot(node: Node) -> None:
    """Phase `restore`, in place of `decide`: this machine becomes etcd's only member."""
    for name, pem in {"ca.crt": node.config["ca"], **node.config["pki"]}.items():
        write(PKI / name, pem, 0o600 if name.endswith("key") else 0o644)
    node.peer = ""
    if ETCD_DATA.exists():
        if node.status.get("restored") != node.config["backup"]["sha256"]:
            raise Failure(LEFTOVER_STATE, f"{ETCD_DATA} holds other data than this backup's")
        return
    run_kubeadm(node, "init phase certs etcd-peer")
    refuse_survivors(node)
    shutil.rmtree(RESTORE_FOLDER, ignore_errors=True)
    RESTORE_FOLDER.mkdir(0o700)
    try:
        with zipfile.ZipFile(fetch_backup(node)) as archive:
            snapshot = archive.extract(SNAPSHOT, RESTORE_FOLDER)
        # Made beside its final place, which may be a disk of its own, so that one rename ends the work.
        draft = ETCD_DATA.with_name("restoring")
        shutil.rmtree(draft, ignore_errors=True)
        ETCD_DATA.parent.mkdir(0o700, exist_ok=True)
        unpack_snapshot(node, snapshot, draft)
        node.remember(restored=node.config["backup"]["sha256"], way=FOUND, peer="", started=False)
        (draft / ETCD_DATA.name).rename(ETCD_DATA)
        draft.rmdir()
    finally:
        shutil.rmtree(RESTORE_FOLDER, ignore_errors=True)


def refuse_survivors(node: Node) -> None:
    """Two clusters with the same keys would share the workers between them."""
    etcd, peers = etcd_client(), set(node.late["addresses"]) - {node.address}
    alive = [peer for peer in peers if ask(etcd, host_port(peer, PEER_PORT), "GET /members").status == 200]
    if ask(tls_client(node.config["ca"]), node.endpoint, "GET /livez", patience=3).certificate:
        alive.append(node.endpoint)
    if alive:
        fix = "Erase every old control plane first or, to join a cluster that works, render this one again."
        raise Failure(LEFTOVER_STATE, f"a control plane still runs at {', '.join(alive)}", fix)


def fetch_backup(node: Node) -> Path:
    source, path = node.config.get("backupSource"), RESTORE_FOLDER / "backup.zip"
    if not source:
        receive_backup(node, path)
    elif source.startswith("/"):
        path = Path(source)
    else:
        # A signed URL's query is a credential.
        query = urllib.parse.urlsplit(source).query
        try:
            path.write_bytes(download(node, source, CONFIG_INVALID))
        except Failure as failure:
            raise Failure(failure.cause, failure.evidence.replace(query or "\0", "***")) from None
    if not is_the_backup(node, path):
        fix = "Put the very file that `cloudkube restore` was given there."
        raise Failure(CONFIG_INVALID, "the backup is missing, or its sha256 is another", fix)
    return path


def is_the_backup(node: Node, path: Path) -> bool:
    digest = hashlib.sha256()
    with suppress(FileNotFoundError), path.open("rb") as file:
        for block in iter(lambda: file.read(1 << 20), b""):
            digest.update(block)
    return bool(digest.hexdigest() == node.config["backup"]["sha256"])


def receive_backup(node: Node, path: Path) -> None:
    """Stand in for the API server until the file arrives through the balancer. Its checksum is the proof."""
    run_kubeadm(node, "init phase certs apiserver")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(PKI / "apiserver.crt", PKI / "apiserver.key")
    size, arrived, writing = node.config["backup"]["size"], threading.Event(), threading.Lock()

    class Receiver(http.server.BaseHTTPRequestHandler):
        timeout = 30

        def do_GET(self) -> None:
            self.send_response_only(200 if self.path in ("/readyz", UPLOAD_PATH) else 503)
            self.end_headers()

        def do_PUT(self) -> None:
            with writing:
                if self.headers["Content-Length"] == str(size) and not arrived.is_set():
                    with path.open("wb") as file:
                        for start in range(0, size, 1 << 20):
                            file.write(self.rfile.read(min(size - start, 1 << 20)))
                good = is_the_backup(node, path)
                self.send_response_only(200 if good else 400)
                self.end_headers()
                if good:
                    arrived.set()

    class Listener(socketserver.ThreadingTCPServer):
        address_family = socket.AF_INET6 if ":" in node.address else socket.AF_INET
        allow_reuse_address = True
        daemon_threads = True

        def finish_request(self, request: Any, client: Any) -> None:
            request.settimeout(30)
            with suppress(OSError), context.wrap_socket(request, server_side=True) as tls:
                Receiver(tls, client, self)

    wait = Wait(node, "`cloudkube restore` to send the backup", sum(node.config["timeouts"].values()))
    with Listener((node.address, API_PORT), Receiver) as listener:
        threading.Thread(target=listener.serve_forever, daemon=True).start()
        try:
            while not arrived.is_set():
                wait.tick(Failure(LOAD_BALANCER_UNREACHABLE, "no backup has arrived"))
        finally:
            listener.shutdown()


def unpack_snapshot(node: Node, snapshot: str, target: Path) -> None:
    """With the tool in etcd's own image. It checks the snapshot's hash."""
    ctr, root = ("ctr", "-n", "k8s.io", "images"), Path("/run/cloudkube-etcd")
    root.mkdir(exist_ok=True)
    attempt(node, *ctr, "unmount", "--rm", root)
    run(node, *ctr, "mount", list_images(node, "etcd")[0], root)
    try:
        tool = [*root.glob("usr/**/bin/etcdutl"), *root.glob("usr/**/bin/etcdctl")][0]
        url = peer_url(node.address)
        member = f"--name={node.name}", f"--initial-cluster={node.name}={url}"
        # Clients have seen later revisions than the backup's, and must be made to list everything again.
        history = "--bump-revision=1000000000", "--mark-compacted"
        argv = tool, "snapshot", "restore", snapshot, f"--data-dir={target}", *member, *history
        run(node, *argv, f"--initial-advertise-peer-urls={url}", cause=CONFIG_INVALID)
    finally:
        attempt(node, *ctr, "unmount", "--rm", root)


def restart_kube_proxy(node: Node) -> None:
    """Phase `kube-proxy`. A pod from the backup has started with the old endpoint, and reads it only once."""
    pods = "/api/v1/namespaces/kube-system/pods?labelSelector=k8s-app=kube-proxy"
    call_api(node, node.address, "DELETE " + pods)


def forget_control_planes(node: Node) -> None:
    """Phase `forget`: the backup's control planes are gone. One of this name must be tied to this machine."""
    if node.status.get("forgotten"):
        return
    for old in call_api(node, node.address, "GET " + CONTROL_PLANE_NODES)["items"]:
        about, spec = old["metadata"], old["spec"]
        own = about["name"] == node.name
        if own and spec.get("providerID", "") == node.provider_id:
            continue
        call_api(node, node.address, "DELETE /api/v1/nodes/" + about["name"])
        if own:
            # A providerID cannot change, and the pod range that the kubelet has taken up must not.
            kept = {key: about.get(key) for key in ("name", "labels", "annotations")}
            # Without a status the Node would have no room, and the kubelet would end even the static pods.
            body = {**old, "metadata": kept, "spec": {**spec, "providerID": node.provider_id}}
            call_api(node, node.address, "POST /api/v1/nodes", body)
    node.remember(forgotten=True)
