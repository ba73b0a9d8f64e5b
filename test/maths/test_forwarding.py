"""What ROCm's libraries are called with. A double of them records its arguments, and computes nothing.

The expected orders and numbers are those of AMD's headers. test_providers.py runs this file, on the HIP double.
"""

import os
from ctypes import byref, c_int
from pathlib import Path
from unittest.mock import ANY

import numpy as np
import pytest
from support.maths import LOWER, UPPER, Buffer, C, Matrix, N, T, capture, close, new_stream, random
from support.rocm_double import calls_in
from test_fft import plan_many
from test_nccl import UniqueId
from test_sparse import ROWS, Dense, Sparse, run

pytestmark = pytest.mark.skipif("ROCM_DOUBLE_LOG" not in os.environ, reason="test_providers.py runs it")


@pytest.fixture
def called():
    """Checks that a function's last call began with these arguments."""

    def check(name, *expected):
        words = dict(calls_in(Path(os.environ["ROCM_DOUBLE_LOG"])))[name]
        assert words[: len(expected)] == [x.address.value if isinstance(x, Buffer) else x for x in expected]

    return check


def test_hipfft(gpu, fft, called):
    data, handle = Buffer(gpu, np.ones((3, 4, 8), "f4")), plan_many(fft, (4, 6), "R2C", 3)
    fft("ExecR2C", handle, data, data)
    called("hipfftMakePlanMany64", ANY, 2, ANY, ANY, 1, 32, ANY, 1, 16, 0x2A, 3)
    called("hipfftExecR2C", ANY, data, data)
    close(data.read(), np.ones((3, 4, 8)))


def test_the_host_serves_what_is_captured_or_missing(gpu, fft):
    x, stream = random("Z", 6), new_stream(gpu)
    data, narrow, handle = Buffer(gpu, x), Buffer(gpu, x.astype("c8")), plan_many(fft, (6,), "C2C", 1)
    fft("ExecZ2Z", plan_many(fft, (6,), "Z2Z", 1), data, data, -1)
    fft("SetStream", handle, stream)
    with capture(gpu, stream) as replay:
        fft("ExecC2C", handle, narrow, narrow, -1)
    replay()
    close(data.read(), np.fft.fft(x))
    close(narrow.read(), np.fft.fft(x))


def test_hipsolver(gpu, solver, called):
    a, w, info = Matrix(gpu, random("C", 3, 4, 4)), Buffer(gpu, np.zeros(12, "f4")), Buffer(gpu, np.zeros(3, "i4"))
    solver.Cpotrf(LOWER, 4, a, w, 1, info)
    called("hipsolverDnCpotrf", ANY, 122, 4, a, 6, 0, 0, info)
    solver.XsyevBatched(None, 1, UPPER, 4, 4, a, 0, w, 4, w, 16, None, 0, info, 3)
    called("hipsolverDnCheevjBatched", ANY, 202, 121, 4, a, 6, w, 0, 0, info, ANY, 3)
    solver.Cgesvdj(0, 1, 4, 3, a, w, a, a, w, 1, info, solver.create("CreateGesvdjInfo"))
    called("hipsolverDnCgesvdj", ANY, 201, 1, 4, 3, a, 6, w, a, 6, a, 6, 0, 0, info)


def test_hipsolver_is_given_room_for_the_infos_of_a_batch(gpu, solver):
    a, info = Matrix(gpu, random("C", 3, 4, 4)), Buffer(gpu, np.zeros(1, "i4"))
    solver.CpotrsBatched(LOWER, 4, 1, a.pointers(), a.pointers(), info, 3)
    given, count = dict(calls_in(Path(os.environ["ROCM_DOUBLE_LOG"])))["hipsolverDnCpotrsBatched"][8:10]
    assert count == 3 and given not in (0, info.address.value)


def test_hipsparse(gpu, sparse, called):
    factors, b = random("D", 1), Dense(gpu, sparse, random("D", 3, 2), ROWS)
    a = Sparse(gpu, sparse, np.eye(3), "Csr", "i8", 1)
    run(gpu, sparse, "SpMM", T, N, factors, a, b, factors, b, 1, 0)
    called("hipsparseCreateCsr", ANY, 3, 3, 3, *a.arrays, 3, 3, 1, 1)
    called("hipsparseCreateDnMat", ANY, 3, 2, 4, b.data, 1, 2)
    called("hipsparseSpMM", ANY, 1, 0, factors.ctypes.data, ANY, ANY, factors.ctypes.data, ANY, 1, 0)


def test_rccl(gpu, nccl, called):
    data, comm = Buffer(gpu, np.zeros(4, "f4")), nccl.create("CommInitRank", 2, UniqueId(), 1)
    called("ncclCommInitRank", ANY, 2, 1)  # The ID goes on the stack.
    nccl("GroupStart")
    nccl("Reduce", data, data, 4, 7, 2, 1, comm, None)
    nccl("GroupEnd")
    called("ncclGroupStart")
    called("ncclReduce", data, data, 4, 7, 2, 1)
    called("ncclGroupEnd")
    collectives = {"AllReduce": (data, data, 4, 7, 2), "Broadcast": (data, data, 4, 7, 1), "Send": (data, 4, 7, 0)}
    collectives |= {"ReduceScatter": (data, data, 2, 7, 3), "AllGather": (data, data, 2, 7), "Recv": (data, 4, 7, 0)}
    for name, arguments in collectives.items():
        nccl(name, arguments, comm, None)
        called(f"nccl{name}", *arguments)
    nccl("CommCount", comm, byref(c_int()))
    called("ncclCommCount")


def test_rocblas_and_rocsolver(gpu, blas, called):
    a, one, pivots = Matrix(gpu, random("C", 2, 4, 4)), random("C", 1), Buffer(gpu, np.zeros(8, "i4"))
    blas.Cherk_v2(UPPER, C, 4, 3, one, a, one, a)
    called("rocblas_cherk", ANY, 121, 113, 4, 3, one.ctypes.data, a, 6, one.ctypes.data, a, 6)
    blas.CgemmStridedBatched(N, T, 4, 3, 2, one, a, 24, a, 0, one, a, 24, 2)
    called("rocblas_cgemm_strided_batched", ANY, 111, 112, 4, 3, 2, ANY, a, 6, 24, a, 6, 0, ANY, a, 6, 24, 2)
    blas.CgetrfBatched(4, a.pointers(), pivots, pivots, 2)
    called("rocsolver_cgetrf_batched", ANY, 4, 4, ANY, 6, pivots, 4, pivots, 2)
