"""cublasLtMatmul and its epilogues, against NumPy in f64."""

import itertools
from ctypes import byref, c_int, c_int64, c_size_t, c_uint64

import numpy as np
import pytest
from support import nvidia, paths
from support.blas import (
    COMPUTE,
    INVALID_VALUE,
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

RELU, BIAS, DRELU, BGRAD, GELU, DGELU, AUX, BGRADA, BGRADB = (2 << i for i in range(9))
POINTER_MODE, TRANSA, TRANSB, EPILOGUE, BIAS_POINTER, BIAS_STRIDE, AUX_POINTER, AUX_LD, AUX_STRIDE = (
    2, 3, 4, 7, 8, 10, 11, 12, 13,
)  # fmt: skip
BATCHES, M, COLUMNS, K = 2, 45, 19, 22
WORKSPACE_BYTES = 1 << 16


def gelu(x):
    return x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))


class Matmul:
    def __init__(self, lt, name, operations=(T, N), by_rows=(False,) * 3):
        self.lt, self.name, self.by_rows = lt, name, by_rows
        self.compute = "f64" if name == "f64" else "f32"
        self.a, self.b = random((BATCHES, M, K), name), random((BATCHES, K, COLUMNS), name)
        self.c = random((BATCHES, M, COLUMNS), name)
        self.product, self.error = product(self.a, self.b, self.compute)
        self.attributes = {TRANSA: c_int(operations[0]), TRANSB: c_int(operations[1])}
        values = self.a, self.b, self.c, self.c * np.nan
        orders = (*by_rows, by_rows[2])
        flips = map(np.not_equal, (*operations, N, N), orders)
        self.matrices = [Matrices(lt.gpu, transposed(x, flip), name) for x, flip in zip(values, flips, strict=True)]
        self.layouts = list(map(lt.layout, self.matrices, orders))

    def attach(self, pointer, stride, matrices):
        self.attributes |= {pointer: matrices._as_parameter_, stride: c_int64(matrices.stride)}
        return matrices

    def run(self, epilogue=1, factors=None):
        lt, found, heuristic = self.lt, c_int(), np.zeros(96 * 3, "u1")
        attributes = self.attributes | {EPILOGUE: c_int(epilogue)}
        if paths.ON_NVIDIA:  # It refuses pointers that it will not use, and rounds before an epilogue.
            unused = [] if epilogue & AUX else [AUX_POINTER, AUX_STRIDE]
            unused += [] if epilogue & (BIAS | BGRAD | BGRADA | BGRADB) else [BIAS_POINTER, BIAS_STRIDE]
            attributes = {name: value for name, value in attributes.items() if name not in unused}
            self.error += 1e-3 * bool(epilogue & (GELU | DGELU))  # Its tanh is approximate.
            self.error += (epilogue > 1) * ROUNDING[self.name] * (abs(self.product) + 4 * abs(self.c) + 4)
        operation = lt.descriptor("MatmulDesc", COMPUTE[self.compute], code(self.compute), attributes=attributes)
        preference = lt.descriptor("MatmulPreference", attributes={1: c_size_t(WORKSPACE_BYTES)})
        lt.MatmulAlgoGetHeuristic(operation, *self.layouts, preference, 3, heuristic, byref(found))
        assert found.value >= 1
        alpha, beta = factors or (scalar(0.5, self.compute), scalar(2, self.compute))
        a, b, c, d = zip(self.matrices, self.layouts, strict=True)
        workspace = lt.gpu.upload(np.zeros(WORKSPACE_BYTES, "u1")), c_size_t(WORKSPACE_BYTES)
        lt.Matmul(operation, alpha, *a, *b, beta, *c, *d, heuristic, *workspace, None)
        return self.product / 2 + 2 * self.c

    def check(self, expected, error=1e-5):
        self.matrices[3].check(transposed(expected, self.by_rows[2]), transposed(self.error + error, self.by_rows[2]))


@pytest.mark.parametrize("name", ["f32", "bf16"])
def test_orders_and_transposes(lt, name):
    for by_rows, operations in zip(
        itertools.product((False, True), repeat=3), itertools.cycle([(N, N), (T, N), (N, T)])
    ):
        matmul = Matmul(lt, name, operations, by_rows)
        matmul.check(matmul.run())


def bias_for(matmul, length=M):
    return matmul.attach(
        BIAS_POINTER, BIAS_STRIDE, Matrices(matmul.lt.gpu, random((BATCHES, length, 1), matmul.name), matmul.name)
    )


def aux_for(matmul, values):
    matmul.attributes[AUX_LD] = c_int64(48)
    return matmul.attach(AUX_POINTER, AUX_STRIDE, Matrices(matmul.lt.gpu, values, matmul.name, 48 - M))


def mask_for(matmul, bits):
    padded = np.pad(transposed(bits), [(0, 0), (0, 0), (0, 128 - M)])
    pointer = matmul.lt.gpu.upload(np.packbits(padded, axis=2, bitorder="little"))
    matmul.attributes |= {AUX_POINTER: pointer, AUX_LD: c_int64(128), AUX_STRIDE: c_int64(128 * COLUMNS)}
    return pointer


@pytest.mark.parametrize("name", ["f32", "f16", "bf16"])
def test_forward_epilogues(lt, gpu, name):
    for epilogue in [BIAS, *map(sum, itertools.product((RELU, GELU), (0, BIAS), (0, AUX)))]:
        matmul = Matmul(lt, name)
        bias = bias_for(matmul)
        aux = aux_for(matmul, matmul.c) if epilogue & GELU else mask_for(matmul, matmul.c > 0)
        before = matmul.run(epilogue) + bias.values * bool(epilogue & BIAS)
        matmul.check(gelu(before) if epilogue & GELU else np.maximum(before, 0) if epilogue & RELU else before)
        if epilogue & AUX and epilogue & GELU:
            aux.check(before, matmul.error + 1e-5)
        elif epilogue & AUX:
            gpu.download(aux, packed := np.zeros((BATCHES, COLUMNS, 16), "u1"))
            bits = transposed(np.unpackbits(packed, axis=2, bitorder="little")[:, :, :M])
            assert ((bits == (before > 0)) | (abs(before) < 1e-4 + matmul.error)).all()


@pytest.mark.parametrize("name", ["f32", "bf16"])
def test_gradient_epilogues(lt, name):
    for activation, sums in itertools.product((DRELU, DGELU), (0, BGRAD)):
        matmul = Matmul(lt, name)
        bias, inputs = bias_for(matmul), random(matmul.c.shape, name)
        if activation == DGELU:
            aux_for(matmul, inputs)
            slopes = (gelu(inputs + 1e-5) - gelu(inputs - 1e-5)) / 2e-5
        else:
            mask_for(matmul, slopes := inputs > 0)
        expected = matmul.run(activation | AUX | sums) * slopes
        matmul.check(expected)
        bias.check(expected.sum(2, keepdims=True) if sums else bias.values, 1e-4 + matmul.error.sum(2, keepdims=True))
    for epilogue in (BGRADA, BGRADB):
        matmul = Matmul(lt, name, (N, T))
        bias = bias_for(matmul, M if epilogue == BGRADA else COLUMNS)
        matmul.check(matmul.run(epilogue))
        bias.check((matmul.a if epilogue == BGRADA else transposed(matmul.b)).sum(2, keepdims=True), 1e-5)


def test_double_with_bias(lt):
    matmul = Matmul(lt, "f64")
    bias = bias_for(matmul)
    matmul.check(np.maximum(matmul.run(RELU | BIAS) + bias.values, 0), 1e-14)


NO_VECTORS = nvidia.skip("it has no algorithm with vectors of factors for this problem")


@pytest.mark.parametrize("mode", [1, *(pytest.param(mode, marks=NO_VECTORS) for mode in (2, 3, 4))])
def test_pointer_modes(lt, gpu, mode):
    matmul = Matmul(lt, "f16")
    alpha, beta = (random((M, 1), "f32") for _ in range(2))
    matmul.attributes[POINTER_MODE] = c_int(mode)
    given = gpu.upload(alpha.astype("f4")), beta.astype("f4") if mode == 4 else gpu.upload(beta.astype("f4"))
    matmul.run(factors=given)
    alpha, beta = {1: (alpha[0], beta[0]), 2: (alpha, beta), 3: (alpha, 0), 4: (alpha, beta[0])}[mode]
    matmul.check(alpha * matmul.product + beta * matmul.c, 1e-4)


def test_transform(lt, gpu):
    a, c = Matrices(gpu, random((2, 40, 9), "f32"), "f32"), Matrices(gpu, np.zeros((2, 9, 40)), "f16")
    operation = lt.descriptor("MatrixTransformDesc", code("f32"), attributes={2: c_int(T)})
    lt.MatrixTransform(
        operation, scalar(2, "f32"), a, lt.layout(a), scalar(0, "f32"), None, None, c, lt.layout(c), None
    )
    c.check(2 * transposed(a.values))


FINDS_NO_MASK = nvidia.skip("it first finds that the mask is missing")


@pytest.mark.parametrize(
    ("attributes", "epilogue", "status", "message"),
    [
        ({TRANSA: c_int(N)}, 1, INVALID_VALUE, "op(A) is 22 by 45"),
        ({}, BIAS, INVALID_VALUE, "the bias pointer is null"),
        ({}, RELU | GELU, INVALID_VALUE, "there is no epilogue"),
        pytest.param({AUX_LD: c_int64(64)}, RELU | AUX, INVALID_VALUE, "multiples of 128", marks=FINDS_NO_MASK),
        ({AUX_LD: c_int(64)}, 1, INVALID_VALUE, "sizeInBytes is 4, but the attribute has 8"),
        ({99: c_int(0)}, 1, INVALID_VALUE, "there is no attribute 99"),
        ({6: c_int(0)}, 1, INVALID_VALUE, "a triangular result must be square"),
    ],
)
def test_bad_arguments(lt, capfd, attributes, epilogue, status, message):
    matmul = Matmul(lt, "f32")
    matmul.attributes |= attributes
    with pytest.raises(BlasError) as error:
        matmul.run(epilogue)
    assert error.value.status == status
    assert paths.ON_NVIDIA or message in capfd.readouterr().err


def test_attributes_read_back(lt):
    operation, value, written = lt.descriptor("MatmulDesc", COMPUTE["f32"], code("f32")), c_int(), c_size_t()
    lt.call("MatmulDescGetAttribute", operation, AUX_LD, None, c_size_t(0), byref(written))
    lt.call("MatmulDescGetAttribute", operation, EPILOGUE, byref(value), c_size_t(4), None)
    assert (written.value, value.value) == (8, 1)


def test_the_algorithm_can_be_listed_configured_and_asked_about(lt):
    types = COMPUTE["f32"], *[code("f32")] * 5
    ids, count, algorithm = (c_int * 4)(-1), c_int(), (c_uint64 * 8)()
    lt.MatmulAlgoGetIds(*types, 4, ids, byref(count))
    assert count.value >= 1
    lt.MatmulAlgoInit(*types, ids[0], algorithm)
    value, written = c_int(-1), c_size_t()
    identity, splits, strided_batches = 0, 2, 3

    def get(kind, attribute):
        lt.call(f"MatmulAlgo{kind}GetAttribute", algorithm, attribute, byref(value), c_size_t(4), byref(written))
        return value.value, written.value

    assert (get("Config", identity), get("Config", splits), get("Cap", strided_batches)) == (
        (ids[0], 4),
        (1, 4),
        (1, 4),
    )
    lt.call("MatmulAlgoConfigSetAttribute", algorithm, splits, byref(c_int(4)), c_size_t(4))
    assert get("Config", splits) == (4, 4)
