"""cuBLAS's operations on matrices, against NumPy in f64."""

import itertools
import re
import subprocess
from ctypes import byref, c_int64, c_uint64, c_void_p

import numpy as np
import pytest
from support import nvidia, paths
from support.blas import (
    COMPUTE,
    INVALID_VALUE,
    NOT_INITIALIZED,
    NOT_SUPPORTED,
    ROUNDING,
    BlasError,
    Matrices,
    N,
    T,
    code,
    product,
    random,
    scalar,
    transposed,
)

TRANSPOSES = list(itertools.product((N, T), repeat=2))
LETTERS = {"f32": "S", "f64": "D", "f16": "H"}


class Problem:
    def __init__(self, gpu, types, shape, operations=(N, N), batches=1, factors=(2, -3), padding=3):
        source, result, self.compute = types
        self.gpu, self.shape, self.operations, self.factors = gpu, shape, operations, factors
        m, n, k = shape
        a, b, c = random((batches, m, k), source), random((batches, k, n), source), random((batches, m, n), result)
        exact, error = product(a, b, self.compute)
        self.expected = factors[0] * exact + factors[1] * c
        self.error = abs(factors[0]) * error + abs(factors[1] * c) * min(ROUNDING[self.compute], 2**-24) * 2
        # What a zero multiplies must not be read. NVIDIA promises that only of C.
        if result != "i32":
            a = a if factors[0] or paths.ON_NVIDIA else a * np.nan
            c = c if factors[1] else c * np.nan
        self.a = Matrices(gpu, transposed(a, operations[0]), source, padding)
        self.b = Matrices(gpu, transposed(b, operations[1]), source, padding)
        self.c = Matrices(gpu, c, result, padding)

    def arguments(self, typed=False, strided=False, listed=False, on_device=False):
        def of(x):
            rest = [code(x.type_name)] * typed + [x.leading] + [c_int64(x.stride)] * strided
            return x.pointers() if listed else x, *rest

        alpha, beta = (scalar(factor, self.compute) for factor in self.factors)
        if on_device:
            alpha, beta = map(self.gpu.upload, (alpha, beta))
        return [*self.operations, *self.shape, alpha, *of(self.a), *of(self.b), beta, *of(self.c)]

    def check(self):
        self.c.check(self.expected, self.error)


def run_ex(blas, *args, on_device=False, **options):
    problem = Problem(blas.gpu, *args, **options)
    if paths.ON_NVIDIA and problem.compute == "i32" and (problem.a.leading % 4 or problem.b.leading % 4):
        return  # It refuses them.
    blas.SetPointerMode_v2(int(on_device))
    blas.GemmEx(*problem.arguments(typed=True, on_device=on_device), COMPUTE[problem.compute], -1)
    problem.check()


COMBINATIONS = ["f32 f32 f32", "f64 f64 f64", "f16 f16 f16", "f16 f16 f32", "f16 f32 f32", "bf16 bf16 f32"]
COMBINATIONS += ["bf16 f32 f32", "i8 i32 i32", "i8 f32 f32"]


@pytest.mark.parametrize("types", COMBINATIONS)
def test_types_and_transposes(blas, types):
    for operations in TRANSPOSES:
        run_ex(blas, types.split(), (67, 35, 83), operations)
    run_ex(blas, types.split(), (64, 80, 144), (T, N), padding=16, on_device=True)


@pytest.mark.parametrize("types", ["f32 f32 f32", "f64 f64 f64", "bf16 bf16 f32", "i8 i32 i32"])
def test_edges(blas, types):
    for shape in [(1, 1, 1), (1, 70, 9), (70, 1, 300), (5, 3, 0), (0, 4, 4), (4, 0, 4), (33, 2, 16), (2, 65, 17)]:
        for operations in ((N, N), (T, T)):
            run_ex(blas, types.split(), shape, operations, padding=0)
    for factors, on_device in itertools.product([(1, 0), (0, 2), (0, 0)], (False, True)):
        for shape in [(9, 7, 5), (9, 1, 5)]:
            run_ex(blas, types.split(), shape, factors=factors, on_device=on_device)


@pytest.mark.parametrize("operations", TRANSPOSES)
def test_large_tiles(blas, operations):
    run_ex(blas, ["f32"] * 3, (509, 500, 37), operations)


@pytest.mark.parametrize("operations", TRANSPOSES)
def test_wide_loads_for_the_matrix_units(blas, operations):
    """Small and large tiles, with edges that cut a thread's share of the rows or spare it, and every alignment."""
    for types, shape, padding in [
        ("f16 f16 f32", (136, 72, 104), 0),
        ("bf16 f32 f32", (70, 66, 68), 2),
        ("f16 f16 f32", (67, 35, 67), 5),
        ("bf16 bf16 f32", (68, 36, 43), 0),
        ("i8 i32 i32", (70, 33, 144), 0),
        ("f16 f16 f32", (248, 1000, 72), 8),
        ("bf16 bf16 f32", (252, 1004, 64), 4),
        ("f16 f32 f32", (1144, 248, 35), 0),
    ]:
        run_ex(blas, types.split(), shape, operations, padding=padding)


@pytest.mark.parametrize("name", LETTERS)
def test_named_functions(blas, name):
    def call(function, batches=1, **options):
        problem = Problem(blas.gpu, [name] * 3, (18, 21, 19), (T, N), batches)
        getattr(blas, LETTERS[name] + function)(*problem.arguments(**options), *[batches] * (batches > 1))
        problem.check()

    call("gemm" if name == "f16" else "gemm_v2")
    call("gemmStridedBatched", 3, strided=True)
    call("gemmBatched", 3, listed=True)


def test_other_entries(blas):
    def problem(batches=1):
        return Problem(blas.gpu, ["f16", "f32", "f32"], (18, 21, 19), (N, T), batches)

    blas.SgemmEx(*(plain := problem()).arguments(typed=True))
    blas.GemmBatchedEx(*(listed := problem(2)).arguments(typed=True, listed=True), 2, COMPUTE["f32"], 99)
    blas.GemmStridedBatchedEx(*(strided := problem(2)).arguments(typed=True, strided=True), 2, COMPUTE["f32"], 99)
    wide = Problem(blas.gpu, ["f32"] * 3, (18, 21, 19))
    blas.Sgemm_v2_64(*(c_int64(x) if isinstance(x, int) else x for x in wide.arguments()))
    for each in (plain, listed, strided, wide):
        each.check()


@pytest.mark.sweep
def test_more_batches_than_a_grid_holds(blas):
    problem = Problem(blas.gpu, ["f32"] * 3, (2, 2, 1), batches=66000, padding=0)
    blas.SgemmStridedBatched(*problem.arguments(strided=True), 66000)
    problem.check()


def strided_vector(gpu, values, name, increment):
    """A vector is one row, whose leading dimension is the increment."""
    return Matrices(gpu, values[..., None, :: np.sign(increment)], name, abs(increment) - 1)


@pytest.mark.parametrize("name", ["f32", "f64"])
def test_gemv(blas, gpu, name):
    for operation, (incx, incy), beta in itertools.product((N, T), [(1, 1), (-2, 3), (2, -1)], (0, 2)):
        a, x, y = random((1, 75, 130), name), random(130, name), random(75, name)
        exact, error = product(a[0], x, name)
        stored = Matrices(gpu, transposed(a, operation), name)
        result = strided_vector(gpu, y if beta else y * np.nan, name, incy)
        factors = scalar(3, name), scalar(beta, name)
        vectors = strided_vector(gpu, x, name, incx), incx, factors[1], result, incy
        gemv = getattr(blas, LETTERS[name] + "gemv_v2")
        gemv(operation, *stored.values.shape[1:], factors[0], stored, stored.leading, *vectors)
        result.check((3 * exact + beta * y)[:: np.sign(incy)], 3 * error[:: np.sign(incy)])


def test_batched_gemv(blas, gpu):
    for strided in (False, True):
        problem = Problem(gpu, ["f32"] * 3, (11, 1, 13), batches=3, padding=0)
        arguments = problem.arguments(strided=strided, listed=not strided)[5:]
        # In place of their leading dimensions, the vectors have increments.
        arguments[4 + strided], arguments[7 + 2 * strided] = 1, 1
        (blas.SgemvStridedBatched if strided else blas.SgemvBatched)(N, 11, 13, *arguments, 3)
        problem.check()


def test_ger_and_geam(blas, gpu):
    x, y, a = random(37, "f64"), random(41, "f64"), Matrices(gpu, random((37, 41), "f64"), "f64")
    vectors = strided_vector(gpu, x, "f64", -2), -2, strided_vector(gpu, y, "f64", 3), 3
    blas.Dger_v2(37, 41, scalar(2, "f64"), *vectors, a, a.leading)
    a.check(a.values + 2 * np.outer(x, y), 1e-14)

    a, b, c = (Matrices(gpu, random(shape, "f32"), "f32") for shape in [(41, 37), (37, 41), (37, 41)])
    blas.Sgeam(T, N, 37, 41, scalar(2, "f32"), a, a.leading, scalar(-1, "f32"), b, b.leading, c, c.leading)
    c.check(2 * transposed(a.values) - b.values)
    blas.Sgeam(T, N, 37, 41, scalar(1, "f32"), a, a.leading, scalar(0, "f32"), None, 37, c, c.leading)
    c.check(transposed(a.values))


def test_capture_replays_on_the_stream(blas, gpu):
    problem = Problem(gpu, ["f32"] * 3, (9, 7, 5), factors=(1, 1))
    total = Matrices(gpu, [[0]], "f32")
    stream, graph, executable = c_void_p(), c_void_p(), c_void_p()
    gpu.call("cuStreamCreate", byref(stream), 0)
    blas.SetStream_v2(stream)
    gpu.call("cuStreamBeginCapture_v2", stream, 0)
    blas.Sgemm_v2(*problem.arguments())
    blas.SetPointerMode_v2(1)
    blas.Sasum_v2(9, problem.c, 1, total)
    gpu.call("cuStreamEndCapture", stream, byref(graph))
    problem.c.check(problem.c.values)
    gpu.call("cuGraphInstantiateWithFlags", byref(executable), graph, c_uint64(0))
    for _ in range(2):
        gpu.call("cuGraphLaunch", executable, stream)
    expected = 2 * problem.expected - problem.c.values
    problem.c.check(expected, 1e-5)
    total.check(abs(expected[0, :, 0]).sum(), 1e-4)


@nvidia.skip("there a handle does not outlive its context")
def test_works_after_a_reset(blas, gpu):
    run_ex(blas, ["f32"] * 3, (3, 3, 3))
    gpu.call("cuDevicePrimaryCtxReset_v2", 0)
    run_ex(blas, ["f32"] * 3, (3, 3, 3))


@pytest.mark.parametrize(
    ("position", "value", "status", "message"),
    [
        (0, 3, INVALID_VALUE, "transa is not"),
        (2, -1, INVALID_VALUE, "m is -1"),
        (4, -1, INVALID_VALUE, "k is -1"),
        pytest.param(5, None, INVALID_VALUE, "alpha is null", marks=nvidia.skip("it crashes")),
        (8, 8, INVALID_VALUE, "lda is 8, but must be at least 9"),
        (11, 4, INVALID_VALUE, "ldb is 4, but must be at least 5"),
        (15, 0, INVALID_VALUE, "ldc is 0"),
        (7, 4, NOT_SUPPORTED, "a product of cudaDataType 4 and CUDA_R_32F"),
        (16, COMPUTE["f64"], NOT_SUPPORTED, "computed as CUDA_R_64F"),
    ],
)
def test_bad_arguments(blas, gpu, capfd, position, value, status, message):
    problem = Problem(gpu, ["f32"] * 3, (9, 7, 5))
    arguments = [*problem.arguments(typed=True), COMPUTE["f32"], -1]
    arguments[position] = value
    with pytest.raises(BlasError) as error:
        blas.GemmEx(*arguments)
    assert error.value.status == status
    printed = capfd.readouterr().err
    assert paths.ON_NVIDIA or ("cublasGemmEx" in printed and message in printed)
    problem.c.check(problem.c.values)


def test_a_null_handle(blas):
    assert blas.library.cublasSetStream_v2(None, None) == NOT_INITIALIZED


@nvidia.skip("there a destroyed handle is undefined, and no function is missing")
def test_a_stale_handle_and_a_missing_function(blas, capfd):
    blas.call("Create_v2", byref(stale := c_void_p()))
    blas.call("Destroy_v2", stale)
    assert blas.library.cublasSetStream_v2(stale, None) == NOT_INITIALIZED
    assert blas.library.cublasXtZtrsm(blas.handle) == NOT_SUPPORTED
    assert "cublasXtZtrsm is not supported by ptx2amd's libcublas.so.13" in capfd.readouterr().err


@nvidia.skip("it is about our kernels")
@pytest.mark.parametrize("arch", ["gfx1200", "gfx942"])
def test_the_large_tiling_moves_no_sums_in_its_loop(arch):
    """Its guarded stores make it a long function, whose webs of phis are cut. The sums share only their first zero."""
    command = [paths.PTX2AMD, paths.DROP_INS / "blas" / "kernels.ptx", "--kernel=gemm_f32_large", f"--arch={arch}"]
    assembly = subprocess.check_output([*command, "--emit=asm", "-o", "-"], text=True)
    loop = "".join(block for block in re.split(r"\n(?=\.LBB|; %bb)", assembly) if "Depth=" in block)
    sums = set(re.findall(r"fmac_f32\S* (v\d+)", loop))
    for low in map(int, re.findall(r"pk_fma_f32 v\[(\d+)", loop)):
        sums |= {f"v{low}", f"v{low + 1}"}
    assert len(sums) >= 64
    assert sum(source in sums for source in re.findall(r"mov_b32\S* v\d+, (v\d+)", loop)) < 16
