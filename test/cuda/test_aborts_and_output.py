"""Traps, assertions, printf, conditional nodes and child grids in whole programs, on the simulator and through HIP."""

import os
import signal

import pytest
from support import nvidia, paths
from support.programs import MACHINE_CODE, PROGRAMS, cases_in, execute, needs_nvcc, nvcc
from support.runtime import HIP_DOUBLE

pytestmark = needs_nvcc


@pytest.fixture(params=["sim", "hip"])
def variables(request):
    if request.param == "sim":
        return {}
    if not HIP_DOUBLE.exists():
        pytest.skip("needs HIP's headers")
    target = os.environ["PTX2AMD_DEVICE"].removeprefix("sim:")
    return {"PTX2AMD_DEVICE": "hip:0", "PTX2AMD_HIP_LIBRARY": HIP_DOUBLE, "HIP_DOUBLE_TARGETS": target}


@pytest.fixture
def run(variables):
    def run_case(program, case):
        done = execute(program, case, **variables)
        *lines, verdict = done.stdout.splitlines()
        assert verdict == "passed"
        return lines, done.stderr

    return run_case


@pytest.mark.parametrize(("source", "case"), cases_in("aborts.cu"))
def test_aborts(run, source, case):
    _, errors = run(nvcc(source, PROGRAMS / "bystanders.cu"), case)
    assert errors.count("Assertion `") <= 1
    assert paths.ON_NVIDIA or ("Assertion `" in errors) == ("an assertion failed" in errors)


@pytest.mark.parametrize(("source", "case"), cases_in("conditionals.cu"))
def test_conditional_nodes(run, source, case):
    run(nvcc(source), case)


PRINTED_BY_CHILDREN = {
    "eachThreadHasItsLastError": ["cudaErrorInvalidConfiguration: invalid configuration argument"],
    "aChildsFaultStopsTheFamily": [f"line {line}" for line in (0, 1, 2, 0, 1, 2, 3)],
}


@pytest.mark.parametrize(("source", "case"), cases_in("children.cu"))
def test_dynamic_parallelism(run, source, case):
    lines, errors = run(nvcc(source, "-rdc=true", "-lcudadevrt", code=[MACHINE_CODE]), case)
    assert lines == PRINTED_BY_CHILDREN.get(case, [])
    assert paths.ON_NVIDIA or ("cudaLimitDevRuntimePendingLaunchCount" in errors) == (
        case == "pendingLaunchesAreLimited"
    )


@nvidia.skip("there, a launch does not flush what earlier ones printed")
def test_each_launch_flushes(run):
    lines, errors = run(nvcc("output.cu"), "eachLaunchFlushes")
    assert [int(line.split()[1]) for line in lines] == [step for step in range(1, 65) for _ in range(32)]
    assert not errors


def test_each_callback_flushes(run):
    lines, _ = run(nvcc("output.cu"), "eachCallbackFlushes")
    assert [line[:8] for line in lines] == ["step 1 t", "callback", "step 2 t", "function"]


@nvidia.skip("its records do not hold their formats, so these all fit")
def test_the_newest_output_is_kept(run):
    lines, errors = run(nvcc("output.cu"), "theNewestOutputIsKept")
    printed = [number for number in range(1, 51) for _ in range(32)]
    assert 500 < len(lines) < len(printed)
    assert [int(line.split()[0]) for line in lines] == printed[-len(lines) :]
    assert "cudaLimitPrintfFifoSize" in errors


def test_an_assertion_is_printed_even_if_rocm_aborts(variables):
    done = execute(nvcc("output.cu"), "anAssertionBeforeACrash", check=False, **variables)
    assert done.returncode == (-signal.SIGABRT if variables else 0)
    assert done.stderr.count("Assertion `threadIdx.x >= 64` failed") == 64
