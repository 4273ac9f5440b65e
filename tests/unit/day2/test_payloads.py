import itertools
import re
from pathlib import Path

import pytest

from cloudkube.spec import parse
from cloudkube.state import Placement, State
from cloudkube.userdata import Payloads, cloud_config, gzipped
from cloudkube.userdata.changes import in_place, storing_configuration
from cloudkube.userdata.renewal import renewal_files
from cloudkube.userdata.restoring import restoring
from cloudkube.userdata.script import script

PLACEMENT = Placement("10.0.0.5:6443", addresses=("10.0.0.11",))


def payloads(text=""):
    return Payloads(
        parse(f"name: c\nworkers: [{{name: w}}]\n{text}", Path("c.yaml")), State.new(), founding=False
    )


@pytest.mark.parametrize("adapt", [storing_configuration(True), restoring("0" * 64, 1, None, moved=True)])
def test_a_control_plane_that_changes_its_cluster_still_fits_in_16_kb(adapt):
    assert len(gzipped(cloud_config(adapt(payloads().control_plane(1)), PLACEMENT))) < 16384


def test_an_upgrade_script_carries_no_key_and_no_token():
    made = payloads()
    for payload in (made.control_plane(1), made.worker(made.cluster.workers[0])):
        text = script(in_place(payload), PLACEMENT).decode()
        assert made.state.authorities.files["ca.key"].splitlines()[1] not in text
        assert made.state.join_token not in text


def test_a_cluster_without_kube_proxy_does_not_get_one_from_an_upgrade():
    made = payloads("kubeadm: {init: {skipPhases: [addon/kube-proxy]}}")
    assert storing_configuration(True)(made.control_plane(1)).config["addOns"] == ["addon coredns"]


@pytest.mark.parametrize(
    ("period", "minutes"), [(None, 525600), ("2160h", 129600), ("1h30m", 90), ("1.5h", 90)]
)
def test_control_planes_renew_one_after_another_long_before_the_expiry(period, minutes):
    cluster = payloads(
        f"kubeadm: {{cluster: {{certificateValidityPeriod: {period}}}}}" * bool(period)
    ).cluster
    ages = []
    for index in range(5):
        text = "".join(text for _, text in renewal_files(cluster, index).values())
        ages.append(float(re.search(r"-mmin \+([\d.]+)", text)[1]))
        check = int(re.search(r"OnUnitActiveSec=(\d+)", text)[1]) / 60
    assert ages[0] == pytest.approx(minutes / 3)
    assert ages[-1] + check < minutes * 0.7
    assert all(later - earlier > 2 * check for earlier, later in itertools.pairwise(ages))
