"""Status lines, the signs of a fault, and redaction."""

from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cloudkube.node.context import Wait
from cloudkube.node.failure import FIXES, SIGNS, Failure, raise_on_sign, telling_lines
from cloudkube.node.redact import redact
from cloudkube.node.status import StatusLine, format_status, parse_status
from cloudkube.pki import Authorities, new_token

words = st.from_regex(r"[a-z][a-z-]{0,20}", fullmatch=True)


@settings(derandomize=True, max_examples=50, deadline=None)
@given(words, st.sampled_from(["start", "ok", "failed", "waiting"]), st.just("") | words)
def test_status_line_is_read_back_from_a_console(phase, status, cause):
    line = format_status(phase, status, cause, "for x; last saw: y")
    console = f"\x1b[0m[   12.5] cloud-init[801]: {line}\r\nlogin:"
    assert parse_status(console) == [StatusLine(phase, status, cause, "for x; last saw: y")]


@pytest.mark.parametrize(("cause", "shown"), [("", "step 9"), ("package-install", "error: timed out")])
def test_waiting_line_shows_an_earlier_error_only_if_it_ended_the_try(cause, shown):
    details = []
    wait = Wait(SimpleNamespace(patience=60, report=lambda *line: details.append(line[-1])), "it")
    wait.said -= 10
    wait.tick(Failure(cause, "error: timed out\n" + "".join(f"step {n}\n" for n in range(10))), 0)
    assert details == [f"for it; last saw: {shown}"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("\t[ERROR NumCPU]: the number of available CPUs 1 is less than the required 2", "too-few-resources"),
        ("write /var/lib/containerd/x: no space left on device", "too-few-resources"),
        ('err="failed to run Kubelet: running with swap on is not supported"', "swap-enabled"),
        ("\t[ERROR Port-10250]: Port 10250 is in use", "leftover-state"),
        ("\t[ERROR SystemVerification]: missing required cgroups: memory", "cgroup-unsupported"),
        ("\t[ERROR FileContent--proc-sys-net-ipv4-ip_forward]: contents are not set to 1", "kernel-settings"),
        ('failed to get sandbox image "x/pause:3": x/pause:3: not found', "image-pull"),
        ("Error: unknown flag: --insecure-port", "config-invalid"),
    ],
)
def test_fault_that_cannot_heal_is_named_with_its_line(line, cause):
    with pytest.raises(Failure) as caught:
        raise_on_sign(f"before\n{line}\nafter")
    assert (caught.value.cause, caught.value.evidence, caught.value.fix) == (cause, line, FIXES[cause])


@pytest.mark.parametrize(
    "line",
    [
        "dial tcp 10.0.0.11:6443: connect: connection refused",
        "Network plugin returns error: cni plugin not initialized",
        "\t[WARNING SystemVerification]: cgroups v1 support is in maintenance mode",
        'failed to pull and unpack image "somebody/else:1": not found',
        "inotify_add_watch /sys/fs/cgroup/x: no space left on device",
        'Service "kubernetes" is invalid: spec.clusterIPs: Invalid value: provided IP is already allocated',
    ],
)
def test_lines_of_a_healthy_start_end_nothing(line):
    assert raise_on_sign(line) is None


def test_every_sign_has_a_fix():
    assert set(SIGNS) <= set(FIXES)


def test_refused_proxy_password_gets_its_own_fix():
    assert "password" in Failure("package-install", "Tunnel connection failed: 407 Proxy Authentication").fix


def test_evidence_is_the_error_and_not_kubeadms_advice():
    output = "step\n" + "".join(f"advice {n}\n" for n in range(9))
    output += (
        "error execution phase x: boom\nTo see the stack trace of this error execute with --v=5 or higher\n"
    )
    assert telling_lines(output) == ["error execution phase x: boom"]


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.text("abcXYZ019@#%$:!\\", min_size=1, max_size=30))
def test_password_in_a_url_is_masked(password):
    assert redact(f"via http://svc:{password}@proxy:3128 now") == "via http://svc:***@proxy:3128 now"


def test_tokens_and_keys_are_masked():
    for _ in range(200):
        token = new_token()
        assert redact(f"using {token} now") == f"using {token[:7]}*** now"
    key = Authorities.generate().files["ca.key"]
    assert key.splitlines()[1] not in redact(key)


@pytest.mark.parametrize("text", ["https://10.0.0.1:6443/v2/x@sha256:abc", "cause=token-invalid"])
def test_ordinary_text_is_left_alone(text):
    assert redact(text) == text
