"""Which route serves a call, what it says, and what it brings into the process."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import paths
from support.rerun import rerun
from support.rocm_double import ON_HIP, build_double, providers

HERE = Path(__file__).parent
LIBRARIES = "HIPFFT", "HIPSOLVER", "HIPSPARSE", "RCCL", "ROCBLAS", "ROCSOLVER"
FUNCTIONS = {
    "hipfft": "Create Destroy MakePlanMany64 SetStream ExecR2C ExecC2C",
    "hipsolverDn": "Create SetStream Cpotrf CpotrsBatched CheevjBatched Cgesvdj CreateSyevjInfo DestroySyevjInfo "
    "CreateGesvdjInfo DestroyGesvdjInfo",
    "hipsparse": "Create SetStream SetPointerMode CreateCsr CreateDnMat DestroySpMat DestroyDnMat SpMatSetAttribute "
    "SpMM SpMM_bufferSize SpMM_preprocess",
    "nccl": "CommInitRank CommCount GroupStart GroupEnd Reduce AllReduce Broadcast AllGather ReduceScatter Send Recv",
    "rocblas_": "create_handle set_stream set_pointer_mode cherk cgemm_strided_batched",
    "rocsolver_": "cgetrf_batched",
}
pytestmark = pytest.mark.skipif(paths.ON_NVIDIA, reason="it is about our routes")


def test_rocm_serves_on_a_gpu(tmp_path):
    statuses = {prefix + name: 0 for prefix, names in FUNCTIONS.items() for name in names.split()}
    double, trace = build_double(tmp_path, statuses), tmp_path / "trace"
    variables = {f"PTX2AMD_{name}": double for name in LIBRARIES}
    rerun(HERE / "test_forwarding.py", ROCM_DOUBLE_LOG=tmp_path / "log", PTX2AMD_TRACE=trace, **ON_HIP | variables)
    assert providers(trace) >= {
        ("cufftExecR2C", "hipFFT"),
        ("cufftExecZ2Z", "KISS FFT on the host"),
        ("cusolverDnCpotrf", "hipSOLVER"),
        ("cusparseSpMM", "hipSPARSE"),
        ("ncclReduce", "RCCL"),
        ("cublasCherk_v2", "rocBLAS"),
        ("cublasCgetrfBatched", "rocSOLVER"),
    }


@pytest.mark.parametrize(("device", "warnings"), [(ON_HIP, 1), ({}, 0)], ids=["gpu", "simulator"])
def test_only_a_gpu_warns_of_the_host_and_only_once(device, warnings):
    tests = [
        f"{HERE}/test_{name}" for name in ("fft.py::test_the_xt_calls", "solver.py::test_qr", "sparse.py::test_sddmm")
    ]
    environment = os.environ | device | {f"PTX2AMD_{name}": "none" for name in LIBRARIES}
    command = [sys.executable, "-m", "pytest", "-qs", *tests]
    messages = subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stderr
    for package in "hipfft", "hipsolver", "hipsparse":
        assert messages.count(f"on the host, which is slow. ROCm's package {package} ") == warnings


def test_lapack_loads_late_and_binds_only_to_itself():
    script = f"import ctypes; ctypes.CDLL('{paths.DROP_INS}/libcusolver.so.12'); print(open('/proc/self/maps').read())"
    assert "lapack" not in subprocess.check_output([sys.executable, "-c", script], text=True)
    dynamic = subprocess.check_output(["readelf", "--dynamic", paths.DROP_INS / "host" / "lapack.so"], text=True)
    assert "SYMBOLIC" in dynamic
    assert {name for name in re.findall(r"\[(lib.*?)\]", dynamic)} <= {"libc.so.6", "libm.so.6"}
