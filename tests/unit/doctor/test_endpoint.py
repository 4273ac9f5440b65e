import datetime
import ipaddress
import os
import socket
import socketserver
import ssl
import threading
from contextlib import suppress

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from cloudkube.doctor.endpoint import examine_endpoint

HOST = "127.0.0.1"
PEM = serialization.Encoding.PEM


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
def identity(tmp_path):
    """Makes a certificate that is its own CA: its PEM, and a server's TLS context."""

    def make(address=HOST, starts_in_days=-1):
        key = ec.generate_private_key(ec.SECP256R1())
        name = x509.Name.from_rfc4514_string("CN=kubernetes")
        start = datetime.datetime.now(datetime.UTC) + datetime.timedelta(starts_in_days)
        builder = x509.CertificateBuilder(
            name, name, key.public_key(), 1, start, start + datetime.timedelta(3)
        )
        names = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(address))])
        pem = builder.add_extension(names, False).sign(key, hashes.SHA256()).public_bytes(PEM)
        secret = key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        (tmp_path / "pair.pem").write_bytes(pem + secret)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(tmp_path / "pair.pem")
        return pem.decode(), context

    return make


@pytest.fixture
def serve(request):
    def start(context=None, status="200 OK", body=""):
        def answer(connection, *_):
            with suppress(OSError), context.wrap_socket(connection, True) if context else connection as peer:
                peer.recv(4096)
                if status:
                    peer.sendall(f"HTTP/1.1 {status}\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode())

        server = socketserver.TCPServer((HOST, 0), answer)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        request.addfinalizer(server.server_close)
        request.addfinalizer(server.shutdown)
        return server.server_address[1]

    return start


def seen(port, ca, timeout=30):
    (finding,) = examine_endpoint(HOST, port, ca, timeout)
    return f"{finding.cause}: {' '.join(finding.evidence)} {finding.fix}"


@pytest.mark.parametrize("status", ["200 OK", "401 Unauthorized"])
def test_a_ready_api_server_has_no_findings(identity, serve, status):
    ca, context = identity()
    assert examine_endpoint(HOST, serve(context, status), ca, 30) == []


def test_a_balancer_that_terminates_tls_is_named(identity, serve):
    said = seen(serve(identity()[1]), identity()[0])
    assert said.startswith("certificate-mismatch")
    assert "the balancer terminates TLS" in said


@pytest.mark.parametrize(
    ("certificate", "words"),
    [
        ({"address": "192.0.2.1"}, "certSANs"),
        ({"starts_in_days": 1}, "clock-skew"),
        ({"starts_in_days": -9}, "has expired"),
    ],
)
def test_the_clusters_own_bad_certificate_is_not_blamed_on_the_balancer(identity, serve, certificate, words):
    ca, context = identity(**certificate)
    assert words in seen(serve(context), ca)


def test_an_unready_api_server_has_its_failing_checks_quoted(identity, serve):
    ca, context = identity()
    said = seen(serve(context, "500 Internal Server Error", "[+]ping ok\n[-]etcd failed\n"), ca)
    assert "HTTP 500 [-]etcd failed" in said


@pytest.mark.parametrize(
    ("status", "words"), [("", "accepted and then closed"), ("400 Bad", "not an API server")]
)
def test_a_listener_without_an_api_server_behind_it_is_told_apart(identity, serve, status, words):
    said = seen(serve(status=status), identity()[0])
    assert said.startswith("load-balancer-unreachable")
    assert words in said


def test_a_closed_port_and_a_silent_one_are_told_apart(identity):
    with socket.socket() as server:
        server.bind((HOST, 0))
        assert "nothing listens" in seen(server.getsockname()[1], identity()[0])
        server.listen()
        assert "no answer" in seen(server.getsockname()[1], identity()[0], timeout=0.2)


def test_a_name_that_does_not_resolve_is_named(identity, monkeypatch):
    def unknown(*_):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", unknown)
    assert [f.cause for f in examine_endpoint("api.invalid", 6443, identity()[0])] == ["name-resolution"]


def test_the_operators_proxy_is_not_mistaken_for_the_balancer(identity, serve, monkeypatch):
    monkeypatch.setenv("https_proxy", f"http://{HOST}:{serve(status='403 Forbidden')}")
    (finding,) = examine_endpoint("api.invalid", 6443, identity()[0])
    assert finding.cause == "inconclusive"
    assert "NO_PROXY" in finding.fix


def test_the_proxy_is_passed_by_wherever_other_commands_pass_it_by(identity, serve, monkeypatch):
    ca, context = identity()
    monkeypatch.setenv("https_proxy", f"http://{HOST}:{serve(status='403 Forbidden')}")
    monkeypatch.setenv("no_proxy", "127.0.0.0/8")
    assert examine_endpoint(HOST, serve(context), ca) == []
