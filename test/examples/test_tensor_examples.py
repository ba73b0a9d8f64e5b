"""The examples that use tensor cores: inline PTX, CUTLASS and Triton."""

import re
import subprocess

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import matrices, paths, producers, programs, triton_examples

needs_nvcc = pytest.mark.skipif(not paths.NVCC, reason="needs nvcc")


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def small_matrices(rng, m, n, k, kind=np.float16):
    a, b = rng.integers(-3, 4, (m, k)), rng.integers(-3, 4, (k, n))
    return a.astype(kind), b.astype(kind), a @ b


def python_with(package):
    return producers.python_with(package) or pytest.skip(f"needs {package}")


@pytest.mark.parametrize(
    ("compiler", "flag"),
    [
        pytest.param(producers.ptx_from_nvcc, "-O3", marks=needs_nvcc),
        (producers.ptx_from_clang, "-O3"),
        (producers.ptx_from_clang, "-O0"),
    ],
)
def test_inline_ptx_gemm(gpu, rng, compiler, flag):
    m, n, k = 64, 128, 96
    a, b, expected = small_matrices(rng, m, n, k)
    c = np.zeros((m, n), np.float32)
    module = gpu.load(compiler(producers.EXAMPLES / "tensor_gemm.cu", flag).read_text())
    module.launch("tensor_gemm", a, b, c, np.int32(n), np.int32(k), grid=(n // 64, m // 64), block=128)
    assert_array_equal(c, expected)


@pytest.fixture
def cutlass_flags():
    where = "import importlib.util as u; print(u.find_spec('cutlass_library').submodule_search_locations[0])"
    package = subprocess.check_output([python_with("nvidia-cutlass"), "-c", where], text=True).strip()
    return "-std=c++17", "-w", "-DNDEBUG", "--expt-relaxed-constexpr", f"-I{package}/source/include"


@needs_nvcc
def test_cutlass_gemm(gpu, rng, cutlass_flags):
    module = gpu.load(producers.ptx_from_nvcc(producers.EXAMPLES / "cutlass_gemm.cu", *cutlass_flags).read_text())
    m, n, k = 150, 104, 168
    a, b, expected = small_matrices(rng, m, n, k)
    c = np.zeros((m, n), np.float32)
    module.launch("cutlass_gemm", a, b.T.copy(), c, *np.int32([m, n, k]), grid=(2, 1), block=128, shared=48 * 1024)
    assert_array_equal(c, expected)


@needs_nvcc
@pytest.mark.sweep
@pytest.mark.parametrize("blocks", [1, 2])
def test_cutlass_warp_specialised_gemm(cutlass_flags, blocks):
    code = "-gencode", "arch=compute_90a,code=compute_90a"
    flags = *cutlass_flags, f"-DCLUSTER_BLOCKS={blocks}"
    program = programs.nvcc(producers.EXAMPLES / "cutlass_hopper_gemm.cu", *flags, code=code)
    assert programs.execute(program).stdout == "0 of 15600 elements are wrong\n"


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True), dtype=np.float64)
    return powers / powers.sum(-1, keepdims=True)


class TestTriton:
    @pytest.fixture(scope="class", params=["sm_89", "sm_90"])
    def kernels(self, request):
        return triton_examples.build(python_with("triton"), request.param)

    @pytest.fixture
    def launch(self, gpu, kernels):
        return lambda name, *args, grid: triton_examples.launch(gpu, kernels[name], *args, grid=grid)

    @pytest.mark.parametrize("name", ["matmul_f16", "matmul_descriptors"])
    def test_matmul_f16(self, launch, rng, name):
        a, b, expected = small_matrices(rng, 144, 112, 144)
        launch(name, a, b, c := np.zeros((144, 112), np.float16), 144, 112, 144, grid=(2, 1))
        assert_array_equal(c, expected)

    def test_matmul_f16_changes_no_layout_in_its_loop(self, kernels):
        for arch in ("gfx1200", "gfx942"):
            command = [paths.PTX2AMD, "-", "--arch", arch, "--emit=llvm", "-o", "-"]
            code = subprocess.check_output(command, input=kernels["matmul_f16"][0]).decode()
            loops = [block for block in code.split("\n\n") if re.search("call .*(wmma|mfma)", block)]
            assert loops and not any("bpermute" in loop for loop in loops)

    def test_matmul_int8(self, launch, rng):
        a, b = rng.integers(-128, 128, (80, 208), np.int8), rng.integers(-128, 128, (208, 48), np.int8)
        launch("matmul_int8", a, b, c := np.zeros((80, 48), np.int32), 80, 48, 208, grid=(2, 1))
        assert_array_equal(c, a.astype(np.int32) @ b)

    def test_matmul_fp8(self, launch, rng):
        a, b = (
            rng.integers(0, 0x7F, s, np.uint8) | rng.integers(0, 2, s, np.uint8) << 7 for s in [(48, 144), (144, 80)]
        )
        launch("matmul_fp8", a, b, c := np.zeros((48, 80), np.float32), 2.0**-16, 48, 80, 144, grid=(1, 2))
        assert_allclose(c, matrices.decode(a, "e4m3") @ matrices.decode(b, "e4m3") / 2**16, atol=1e-5)

    def test_attention(self, launch, rng):
        q, k, v = rng.standard_normal((3, 2, 128, 64)).astype(np.float16)
        launch("attention", q, k, v, out := np.zeros_like(q), 0.125, 128, grid=(2, 2))
        scores = q.astype(np.float64) @ k.transpose(0, 2, 1) / 8
        assert_allclose(out, softmax(np.where(np.tri(128), scores, -np.inf)) @ v, atol=3e-3)

    def test_softmax(self, launch, rng):
        x = 4 * rng.standard_normal((3, 781), np.float32)
        launch("softmax", x, y := np.zeros_like(x), 781, grid=3)
        assert_allclose(y, softmax(x), rtol=1e-5)

    def test_layer_norm(self, launch, rng):
        x, (gain, bias) = rng.normal(3, 2, (3, 781)).astype(np.float32), rng.standard_normal((2, 781), np.float32)
        launch("layer_norm", x, gain, bias, y := np.zeros_like(x), 781, grid=3)
        normal = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)
        assert_allclose(y, normal * gain + bias, atol=1e-5)

    def test_lstm_cell(self, launch, rng):
        xh, weights = rng.standard_normal((64, 64)).astype(np.float16), rng.normal(0, 0.2, (64, 128)).astype(np.float16)
        for operand in (xh, weights):  # PTX leaves open what mma does with subnormals, and gfx90a flushes them.
            operand[abs(operand) < np.finfo(np.float16).tiny] = 0
        bias, cell = rng.standard_normal(128, np.float32), rng.standard_normal((64, 32), np.float32)
        i, f, g, o = np.split(xh.astype(np.float64) @ weights + bias, 4, axis=1)
        state = sigmoid(f) * cell + sigmoid(i) * np.tanh(g)
        launch("lstm_cell", xh, weights, bias, cell, hidden := np.zeros_like(cell), grid=2)
        assert_allclose(cell, state, atol=1e-5)
        assert_allclose(hidden, sigmoid(o) * np.tanh(state), atol=1e-5)
