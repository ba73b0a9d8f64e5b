"""Other folders' tests, again through AMD's real runtime."""

import json

import pytest
from support import paths
from support.programs import needs_nvcc
from support.rerun import rerun

TESTS = paths.ROOT / "test"


def test_self_test(rocm, tmp_path):
    """A GPU gives a warning until it has passed."""
    variables = {"XDG_STATE_HOME": tmp_path, "PTX2AMD_WARN_UNTESTED": "1"}
    (tmp_path / "k.ptx").write_text(".version 8.0\n.target sm_80\n.entry k() { ret; }")

    def warnings_and_state():
        errors = rocm.run(paths.PTX2AMD, "launch", tmp_path / "k.ptx", "k", **variables).stderr
        devices = json.loads(rocm.run(paths.PTX2AMD, "devices", "--json", **variables).stdout)["devices"]
        return errors.count("ptx2amd selftest"), devices[0]["state"]

    assert warnings_and_state() == (1, "checked on the simulator only")
    rocm.run(paths.PTX2AMD, "selftest", "-o", tmp_path / "report", **variables)
    report = json.loads((tmp_path / "report").read_text())
    assert report["machine"]["target"].startswith(rocm.arch) and report["failures"] == 0
    assert len(report["cases"]) == len(list(TESTS.glob("**/cases/*.ptx")))
    assert warnings_and_state() == (0, "passed the self-test here")


# These lean most on the runtime. --all adds the rest.
USUAL = ["services", "child_grids", "clusters", "control", "shared_in_global", "special_registers"]
EXECUTION = sorted({path.stem.removeprefix("test_") for path in TESTS.glob("exec/test_*.py")} - {"in_weak_memory"})


@pytest.mark.parametrize("name", EXECUTION if paths.SWEEP else USUAL)
def test_execution(rocm, name):
    rerun(TESTS / "exec" / f"test_{name}.py", launcher=rocm.launcher(), PTX2AMD_TEST_ALL="")


@needs_nvcc
def test_programs(rocm):
    """On two GPUs. No reset revives one that has met a bad address, so test_device.py has those cases.

    The checker and the double are left out.
    """
    files = [
        TESTS / "cuda" / f"test_{name}.py"
        for name in ("programs", "large_shared", "aborts_and_output", "cluster_programs")
    ]
    left_out = [
        "faultsStickUntilReset",
        "messages_name_a_block",  # It needs the probes of a sim: device.
        "launch_blocking",
        "hip",
        "checker",
        "or_ahead",
        "one_note and 1",
        *([] if paths.SWEEP else ["per_thread", "clang"]),
    ]
    rerun(*files, "-k", f"not ({' or '.join(left_out)})", launcher=rocm.launcher(gpus=2))


@pytest.mark.parametrize("name", ["virtual_memory", "interprocess", "stream_memory"])
def test_driver_calls(rocm, name):
    """The emulated driver protects no page from stores."""
    if rocm.folder.name == "6.0" and name == "virtual_memory":
        pytest.skip("it needs ROCm 6.2")
    rerun(TESTS / "cuda" / f"test_{name}.py", "-k", "not read-only", launcher=rocm.launcher())
