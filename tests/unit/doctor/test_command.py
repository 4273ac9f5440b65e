import json
import subprocess
import sys

from tests.unit.doctor.samples import GAVE_UP, SUCCESS, SWAP

HEAVY = ("boto3", "openstack", "kubernetes", "cloudkube.spec")
# A module set to None cannot be imported, so every test also shows that none of these is needed.
MAIN = f"import sys; sys.modules.update(dict.fromkeys({HEAVY})); from cloudkube.cli import main; main()"


def doctor(folder, *arguments, stdin=""):
    command = [sys.executable, "-c", MAIN, "doctor", *arguments]
    return subprocess.run(command, cwd=folder, input=stdin, capture_output=True, text=True, check=False)


def test_files_and_standard_input_are_weighed_together_without_a_cluster_file(tmp_path):
    (tmp_path / "init.log").write_text(GAVE_UP)
    result = doctor(tmp_path, "init.log", "-", "--json", stdin=SWAP)
    report = json.loads(result.stdout)
    assert (result.returncode, report["verdict"]) == (0, "swap-enabled")
    assert list(report["findings"][0]) == ["cause", "evidence", "fix"]


def test_help_needs_no_sdk_either():
    result = subprocess.run(
        [sys.executable, "-c", MAIN, "--help"], capture_output=True, text=True, check=True
    )
    assert "doctor" in result.stdout


def test_a_healthy_run_is_reported_as_none(tmp_path):
    result = doctor(tmp_path, "-", stdin=SUCCESS)
    assert (result.returncode, result.stdout) == (0, "Verdict: none\nNothing points to a fault.\n")


def test_a_file_that_cannot_be_read_is_named(tmp_path):
    result = doctor(tmp_path, "missing.log")
    assert (result.returncode, result.stdout) == (2, "")
    assert "missing.log  cannot be read: No such file" in result.stderr


def test_files_and_local_cannot_be_combined(tmp_path):
    result = doctor(tmp_path, "-", "--local")
    assert result.returncode == 2
    assert "Give one or the other" in result.stderr
