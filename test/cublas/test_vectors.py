"""cuBLAS's level 1, its copies and its settings."""

import itertools
from ctypes import byref, c_int, c_int64

import numpy as np
import pytest
from support import paths
from support.blas import INVALID_VALUE, ROUNDING, BlasError, Matrices, code, loaded, random, scalar

REALS = [("f32", "S"), ("f64", "D")]


def vector(gpu, values, name, increment=1):
    return Matrices(gpu, np.asarray(values)[None, :: np.sign(increment)], name, abs(increment) - 1)


@pytest.mark.parametrize(("name", "letter"), REALS)
def test_updates(blas, gpu, name, letter):
    x, y, slack = random(300, name), random(300, name), 16 * ROUNDING[name]
    for (incx, incy), on_device in itertools.product([(1, 1), (2, -3), (-1, 2)], (0, 1)):
        blas.SetPointerMode_v2(on_device)
        c, s = (gpu.upload(scalar(v, name)) if on_device else scalar(v, name) for v in (0.5, -0.75))
        for function, before, after, expected in [
            ("axpy", [c], [], (x, y + x / 2)),
            ("copy", [], [], (x, x)),
            ("swap", [], [], (y, x)),
            ("rot", [], [c, s], (x / 2 - 0.75 * y, y / 2 + 0.75 * x)),
        ]:
            first, second = vector(gpu, x, name, incx), vector(gpu, y, name, incy)
            getattr(blas, f"{letter}{function}_v2")(300, *before, first, incx, second, incy, *after)
            first.check(expected[0][:: np.sign(incx)], slack)
            second.check(expected[1][:: np.sign(incy)], slack)
        scaled = vector(gpu, x, name, abs(incx))
        getattr(blas, f"{letter}scal_v2")(300, s, scaled, incx)
        scaled.check(x * -0.75 if incx > 0 else x)


@pytest.mark.parametrize(("name", "letter"), REALS)
@pytest.mark.parametrize("count", [0, 1, 777, 20000])
def test_reductions(blas, gpu, name, letter, count):
    x, y = random(count, name), random(count, name)
    # Of equal extremes, the first is wanted.
    x[count // 2 :: 300], x[count // 3 :: 301] = -9, 0
    first, second = vector(gpu, x, name, 2), vector(gpu, y, name, -1)
    precision = 2**-22 if paths.ON_NVIDIA and name == "f32" else 2**-46  # We always sum in f64.
    for function, extra, expected in [
        (f"{letter}dot", [second, -1], x @ y),
        (f"{letter}nrm2", [], np.linalg.norm(x)),
        (f"{letter}asum", [], abs(x).sum()),
        (f"I{letter.lower()}amax", [], count and abs(x).argmax() + 1),
        (f"I{letter.lower()}amin", [], count and abs(x).argmin() + 1),
    ]:
        result_type = "i32" if function[0] == "I" else name
        on_host, on_device = scalar(77, result_type), Matrices(gpu, [[77]], result_type)
        for mode, result in enumerate((on_host, on_device)):
            blas.SetPointerMode_v2(mode)
            getattr(blas, f"{function}_v2")(count, first, 2, *extra, result)
        on_device.check(expected, abs(x).sum() * precision)
        assert on_host[0] == on_device.read()


@pytest.mark.parametrize("size", [1e-300, 1e-140, 1e140, 1e300])
def test_norm_neither_overflows_nor_underflows(blas, gpu, size):
    result = scalar(0, "f64")
    blas.Dnrm2_v2(3, vector(gpu, [3 * size, 0, -4 * size], "f64"), 1, result)
    assert result[0] == pytest.approx(5 * size, rel=1e-15, abs=0)


@pytest.mark.parametrize("name", ["f16", "bf16"])
def test_extended_functions(blas, gpu, name):
    x, y = random(500, name), random(500, name)
    first, second, kind, single = vector(gpu, x, name), vector(gpu, y, name), code(name), code("f32")
    result, position = scalar(0, name), np.zeros(1, "i8")
    blas.DotEx(500, first, kind, 1, second, kind, 1, result, kind, single)
    assert loaded(result, name)[0] == pytest.approx(x @ y, rel=ROUNDING[name])
    blas.Nrm2Ex(500, first, kind, 1, result, kind, single)
    assert loaded(result, name)[0] == pytest.approx(np.linalg.norm(x), rel=ROUNDING[name])
    blas.IamaxEx_64(c_int64(500), first, kind, c_int64(1), position)
    assert position[0] == abs(x).argmax() + 1
    blas.AxpyEx(500, scalar(3, "f32"), single, first, kind, 1, second, kind, 1, single)
    second.check(y + 3 * x, 1e-6)
    blas.ScalEx(500, scalar(3, "f32"), single, first, kind, 1, single)
    first.check(3 * x)


def test_copies(blas, gpu):
    values, device, back = (
        random((7, 6), "f32").astype("f4"),
        Matrices(gpu, np.zeros((5, 7)), "f32"),
        np.zeros(14, "f4"),
    )
    blas.call("SetMatrix", 5, 7, 4, values, 6, device, device.leading)
    device.check(values[:, :5].T)
    blas.call("GetVector", 7, 4, device, device.leading, back, 2)
    np.testing.assert_array_equal(back, np.column_stack([values[:, 0], np.zeros(7)]).ravel())


def test_the_math_mode_need_not_have_a_name(blas):
    blas.SetMathMode(5)
    blas.SetMathMode(19)
    blas.GetMathMode(byref(value := c_int()))
    assert value.value == 19


@pytest.mark.parametrize(("setting", "good", "bad"), [("PointerMode_v2", 1, 2), ("AtomicsMode", 1, 2)])
def test_settings(blas, setting, good, bad):
    value = c_int()
    getattr(blas, f"Set{setting}")(good)
    with pytest.raises(BlasError) as error:
        getattr(blas, f"Set{setting}")(bad)
    getattr(blas, f"Get{setting}")(byref(value))
    assert (error.value.status, value.value) == (INVALID_VALUE, good)
