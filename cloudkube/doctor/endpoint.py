"""Examines a cluster's endpoint from here: its name, its port, its certificate and /readyz."""

from __future__ import annotations

import http.client
import socket
import ssl
import urllib.error
import urllib.request

from cloudkube.doctor.diagnosis import Finding
from cloudkube.doctor.rulebook import rulebook
from cloudkube.node import causes
from cloudkube.node.machine import host_port
from cloudkube.proxy import operator_proxy

# OpenSSL's verification codes.
_NOT_YET_VALID, _EXPIRED, _WRONG_NAME, _WRONG_ADDRESS = 9, 10, 62, 64
_LONGEST_BODY = 16 * 1024
_PASS_THROUGH = "The listener must pass TCP through to port 6443 untouched, with no TLS or HTTP of its own."


def examine_endpoint(host: str, port: int, ca_pem: str, timeout: float = 5) -> list[Finding]:
    """What is wrong with the endpoint; nothing if one of the cluster's API servers answers it well."""
    address = host_port(host, port)
    url = f"https://{address}/readyz"
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(cadata=ca_pem)
    # Built by hand so that no redirect is followed and every status comes back as a response.
    opener = urllib.request.OpenerDirector()
    if proxy := operator_proxy(url):
        opener.add_handler(urllib.request.ProxyHandler({"https": proxy}))
    opener.add_handler(urllib.request.HTTPSHandler(context=context))
    request = urllib.request.Request(url)
    try:
        with opener.open(request, timeout=timeout) as response:
            return _judge(url, response.status, response.read(_LONGEST_BODY).decode(errors="replace"))
    except (OSError, http.client.HTTPException) as error:
        reason = error.reason if isinstance(error, urllib.error.URLError) else error
        cause, seen, fix = _explain(reason, proxied=request.host != address)
        return [Finding(cause, [f"{url}: {seen} ({reason})"], fix or rulebook().fixes[cause])]


def _judge(url: str, status: int, body: str) -> list[Finding]:
    # 401 and 403 come from an API server that is up and admits no anonymous caller.
    if status in (200, 401, 403):
        return []
    failing = [line for line in body.splitlines() if line.startswith("[-]")]
    fix = (
        "The API server answers but is not ready. On a control plane, run `sudo cloudkube doctor --local`, "
        "and `crictl logs` on the etcd and kube-apiserver containers."
    )
    return [Finding(causes.INCONCLUSIVE, [f"{url}: HTTP {status}", *failing[:5]], fix)]


def _explain(reason: object, proxied: bool) -> tuple[str, str, str]:
    """The cause, what was seen, and a fix unless the cause's usual one fits."""
    if isinstance(reason, ssl.SSLCertVerificationError):
        return _explain_certificate(reason.verify_code, proxied)
    if proxied:
        fix = "This call went through your HTTPS_PROXY. Add the endpoint to NO_PROXY, and run this again."
        return causes.INCONCLUSIVE, "no answer through the proxy", fix
    if isinstance(reason, socket.gaierror):
        fix = "Check the name's DNS record from here and from a node. A new balancer's can take minutes."
        return causes.NAME_RESOLUTION, "the name does not resolve", fix
    if isinstance(reason, ConnectionRefusedError):
        return causes.LOAD_BALANCER_UNREACHABLE, "nothing listens on the port", ""
    if isinstance(reason, ssl.SSLEOFError | ssl.SSLZeroReturnError | ConnectionError):
        seen = "the connection was accepted and then closed, as by a balancer with no healthy member"
        return causes.LOAD_BALANCER_UNREACHABLE, seen, ""
    if isinstance(reason, ssl.SSLError | http.client.HTTPException):
        return causes.LOAD_BALANCER_UNREACHABLE, "what answers is not an API server", _PASS_THROUGH
    fix = (
        "Check that this machine has a route to the endpoint, that `loadBalancer.allowedCIDRs` and the "
        "security groups admit it, and that the balancer has a healthy member."
    )
    return causes.LOAD_BALANCER_UNREACHABLE, "no answer", fix


def _explain_certificate(code: int, proxied: bool) -> tuple[str, str, str]:
    if code == _NOT_YET_VALID:
        return causes.CLOCK_SKEW, "the certificate is not valid yet", ""
    if code == _EXPIRED:
        fix = "Check this machine's clock, then run `kubeadm certs renew all` on each control plane."
        return causes.CERTIFICATE_MISMATCH, "the certificate has expired", fix
    if code in (_WRONG_NAME, _WRONG_ADDRESS):
        fix = "Use a name that the certificate has, or add this one to `kubeadm.cluster.apiServer.certSANs`."
        return causes.CERTIFICATE_MISMATCH, "the cluster's certificate does not name this address", fix
    culprit = "the balancer or your HTTPS_PROXY" if proxied else "the balancer"
    seen = f"the certificate is not from the cluster's CA: {culprit} terminates TLS, or leads elsewhere"
    return causes.CERTIFICATE_MISMATCH, seen, _PASS_THROUGH
