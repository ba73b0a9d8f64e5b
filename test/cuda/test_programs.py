"""Whole programs from nvcc and clang, run unchanged under `ptx2amd exec`."""

import os
import re

import pytest
from support import nvidia, paths
from support.producers import compile_once
from support.programs import (
    MACHINE_CODE,
    PROGRAMS,
    WITH_DRIVER,
    cases_in,
    clang_without_toolkit,
    compilations,
    execute,
    needs_nvcc,
    nvcc,
    ptx2amd,
)


def run_case(program, case, **variables):
    device = os.environ["PTX2AMD_DEVICE"]
    two_devices = f"{device},{device}" if device.startswith("sim") else device
    done = execute(program, case, PTX2AMD_DEVICE=two_devices, **variables)
    assert done.stdout.endswith("passed\n")
    return done


@needs_nvcc
@pytest.mark.parametrize(
    ("source", "case"), cases_in("streams.cu", "graphs.cu", "memory.cu", "copies.cu", "launches.cu", "thrust.cu")
)
def test_nvcc(source, case):
    run_case(nvcc(source), case)


@needs_nvcc
@pytest.mark.parametrize(("source", "case"), cases_in("errors.cu", "threads.cu"))
def test_both_apis(source, case):
    run_case(nvcc(source, *WITH_DRIVER), case)


@needs_nvcc
@pytest.mark.parametrize(("source", "case"), cases_in("streams.cu"))
def test_per_thread_default_stream(source, case):
    run_case(nvcc(source, "--default-stream", "per-thread"), case)


@needs_nvcc
@nvidia.skip("needs clang")
@pytest.mark.parametrize(("source", "case"), cases_in("graphs.cu"))
def test_clang_with_the_toolkit(source, case):
    toolkit = [
        f"--cuda-path={paths.CUDA_ROOT}",
        "-isystem",
        paths.CUDA_ROOT / "include" / "cccl",
        "-Wno-unknown-cuda-version",
    ]
    device = ["--offload-arch=sm_80", "--cuda-include-ptx=all"]
    command = [paths.CLANG, "--driver-mode=g++", *toolkit, *device, f"-L{paths.CUDA_ROOT}/lib64", "-lcudart"]
    run_case(compile_once(command, PROGRAMS / source, ".exe", PROGRAMS.glob("*.h")), case)


@needs_nvcc
@nvidia.skip("reads ptx2amd's trace")
def test_launch_blocking_reports_a_fault_at_its_launch():
    done = execute(nvcc("streams.cu"), "faultsStickUntilReset", CUDA_LAUNCH_BLOCKING=1, PTX2AMD_TRACE=1)
    assert re.search(r"LaunchKernel\(.*\) = (\w+)", done.stderr)[1] == "cudaErrorIllegalAddress"


@needs_nvcc
@pytest.mark.skipif(not paths.CUDA_ROOT or not (paths.CUDA_ROOT / "lib64/libnvrtc.so").exists(), reason="needs NVRTC")
def test_ptx_from_nvrtc():
    program = nvcc("nvrtc.cu", "-lnvrtc", f"-Xlinker=-rpath,{paths.CUDA_ROOT}/lib64")
    assert run_case(program, "compilesAndLaunches").stderr == ""


@needs_nvcc
def test_separable_compilation(tmp_path):
    program = nvcc("linked.cu", "-rdc=true", PROGRAMS / "linked_part.cu", code=[MACHINE_CODE])
    if paths.ON_NVIDIA:
        run_case(program, "callsAcrossFiles")
        return
    ptx2amd("cache", "warm", program, PTX2AMD_CACHE_DIR=tmp_path)
    done = run_case(program, "callsAcrossFiles", PTX2AMD_CACHE_DIR=tmp_path, PTX2AMD_TRACE=1)
    assert compilations(done.stderr) == ["cached"]


@pytest.mark.parametrize(
    ("library", "version"),
    [("-lcudart", 13), ("-l:libcudart.so.12", 12), ("-lcudart_static", 13), ("-lcudart_static_12", 12)],
)
def test_clang_without_the_toolkit(tmp_path, library, version):
    done = execute(clang_without_toolkit(tmp_path, library))
    assert done.stdout == f"runtime {version}: cudaSuccess, sum {3 * sum(range(100))}\n"


@pytest.mark.parametrize(("version", "error"), [(12, "InvalidConfiguration"), (13, "InvalidValue")])
def test_each_release_has_its_own_error_for_a_bad_shape(tmp_path, version, error):
    done = execute(clang_without_toolkit(tmp_path, f"-l:libcudart.so.{version}"), "large", check=False)
    assert done.stdout == f"runtime {version}: cudaError{error}, sum 0\n"
