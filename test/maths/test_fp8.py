"""cuBLASLt's products of 8-bit floats."""

from ctypes import byref, c_int, sizeof

import numpy as np
import pytest
from support.maths import RANDOM, Buffer, Library, N, T, random

F32, F16, E4M3, E5M2 = 0, 2, 28, 29
TRANSA, TRANSB, EPILOGUE, BIAS, SCALE_A, SCALE_B, SCALE_D, MAXIMUM = 3, 4, 7, 8, 17, 18, 20, 21


def magnitudes(code):
    """The finite values, by their bytes."""
    bits, bias, count = (3, 7, 0x7F) if code == E4M3 else (2, 15, 0x7C)
    exponent, fraction = np.divmod(np.arange(count), 2**bits)
    return (fraction / 2**bits + (exponent > 0)) * 2.0 ** (np.maximum(exponent, 1) - bias)


def decode(data, code):
    return magnitudes(code)[data & 0x7F] * np.where(data & 0x80, -1, 1)


def nearest(values, code):
    table = magnitudes(code)
    distances = abs(np.minimum(abs(values), table[-1])[..., None] - table)
    is_odd = np.arange(len(table)) % 2
    return table[np.where(distances == distances.min(-1, keepdims=True), is_odd, 2).argmin(-1)] * np.sign(values)


def multiply(gpu, x, y, types, result, attributes):
    """The rows of `x` and `y` are what is multiplied. The result is by columns."""
    lt, (m, k), n = Library("libcublasLt.so.13", "cublasLt", "Create"), x.shape, len(y)
    descriptor, d = lt.create("MatmulDescCreate", 68, F32), Buffer(gpu, np.zeros((n, m), result))
    for number, value in ({TRANSA: c_int(T), TRANSB: c_int(N)} | attributes).items():
        value = getattr(value, "address", value)
        lt("MatmulDescSetAttribute", descriptor, number, byref(value), sizeof(value))
    shapes = (k, m, k), (k, n, k), (m, n, m), (m, n, m)
    layouts = [lt.create("MatrixLayoutCreate", *fields) for fields in zip(types, shapes, strict=True)]
    c = d if types[2] == types[3] else Buffer(gpu, np.zeros((n, m), "f2"))
    operands = Buffer(gpu, x), layouts[0], Buffer(gpu, y), layouts[1], np.float32(0), c, layouts[2], d, layouts[3]
    lt.Matmul(descriptor, np.float32(1), operands, None, Buffer(gpu, np.zeros(1 << 20, "u1")), 1 << 20, None)
    return d.read().T


@pytest.mark.parametrize(("first", "second"), [(E4M3, E5M2), (E5M2, E4M3)])
def test_every_finite_value_is_read(gpu, first, second):
    x = np.resize([sign | i for sign in (0, 0x80) for i in range(len(magnitudes(first)))], (16, 16)).astype("u1")
    identity = np.eye(16, dtype="u1") * np.uint8(np.argmax(magnitudes(second) == 1))
    np.testing.assert_array_equal(multiply(gpu, x, identity, (first, second, F32, F32), "f4", {}), decode(x, first))


def test_scales_and_a_bias(gpu):
    x, y = RANDOM.integers(0x28, 0x40, (2, 16, 32)).astype("u1")
    bias = random("S", 16).astype("f2")
    scales = {SCALE_A: Buffer(gpu, np.float32(0.5)), SCALE_B: Buffer(gpu, np.float32(3))}
    got = multiply(gpu, x, y, (E4M3, E4M3, F16, F16), "f2", scales | {EPILOGUE: c_int(4), BIAS: Buffer(gpu, bias)})
    np.testing.assert_allclose(got, 1.5 * decode(x, E4M3) @ decode(y, E4M3).T + bias[:, None], rtol=2**-10)


@pytest.mark.parametrize("scale", [1.5, 0.75, 2**-5])
@pytest.mark.parametrize("code", [E4M3, E5M2])
def test_a_narrow_result_is_rounded_and_saturates(gpu, code, scale):
    x = np.resize([sign | i for sign in (0, 0x80) for i in range(len(magnitudes(code)))], (16, 16)).astype("u1")
    maximum, identity = Buffer(gpu, np.float32(1e9)), np.eye(16, dtype="u1") * np.uint8(0x38)
    attributes = {SCALE_D: Buffer(gpu, np.float32(scale)), MAXIMUM: maximum}
    got = multiply(gpu, x, identity, (code, E4M3, F16, code), "u1", attributes)
    np.testing.assert_array_equal(decode(got, code), nearest(decode(x, code) * scale, code))
    assert maximum.read() == magnitudes(code)[-1]
