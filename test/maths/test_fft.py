"""cuFFT, against NumPy."""

from ctypes import byref, c_int, c_size_t

import numpy as np
import pytest
from support import nvidia
from support.maths import FILLER, Buffer, capture, close, new_stream, random

KINDS = {"R2C": 0x2A, "C2R": 0x2C, "C2C": 0x29, "D2Z": 0x6A, "Z2D": 0x6C, "Z2Z": 0x69}
INVALID_PLAN, INVALID_TYPE, INVALID_VALUE, INVALID_SIZE = 1, 3, 4, 8
SHAPES = [(1,), (2,), (64,), (45,), (1009,), (2 * 67,), (6, 5), (7, 8), (3, 71, 4), (2, 3, 5)]


def plan(fft, name, *arguments):
    handle = c_int()
    fft(name, byref(handle), *arguments)
    return handle


def plan_many(fft, shape, kind, batch, source=(None, 1, 0), result=(None, 1, 0)):
    return plan(fft, "PlanMany", len(shape), np.array(shape, "i4"), source, result, KINDS[kind], batch)


@pytest.mark.parametrize("kind", ["C2C", "Z2Z"])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_complex(gpu, fft, kind, shape):
    x, axes = random(kind[0], 2, *shape), range(1, len(shape) + 1)
    handle, source, result = plan_many(fft, shape, kind, 2), Buffer(gpu, x), Buffer(gpu, x * 0)
    fft(f"Exec{kind}", handle, source, result, -1)
    close(result.read(), np.fft.fftn(x, axes=axes))
    np.testing.assert_array_equal(source.read(), x)
    fft(f"Exec{kind}", handle, source, source, 1)
    close(source.read(), np.fft.ifftn(x, axes=axes) * x[0].size)
    fft("Destroy", handle)


@pytest.mark.parametrize(("letter", "there", "back"), [("S", "R2C", "C2R"), ("D", "D2Z", "Z2D")])
@pytest.mark.parametrize("shape", SHAPES[1:], ids=str)
@pytest.mark.parametrize("in_place", [False, True])
def test_real(gpu, fft, letter, there, back, shape, in_place):
    x, size = random(letter, 3, *shape), shape[-1]
    expected = np.fft.rfftn(x, axes=range(1, x.ndim))
    padded = np.zeros((*x.shape[:-1], 2 * (size // 2 + 1)), x.dtype)
    padded[..., :size] = x
    spectrum = Buffer(gpu, padded)
    signal = spectrum if in_place else Buffer(gpu, x)
    fft(f"Exec{there}", plan_many(fft, shape, there, 3), signal, spectrum)
    close(spectrum.read().view(np.result_type(x, 1j)), expected)
    fft(f"Exec{back}", plan_many(fft, shape, back, 3), spectrum, signal)
    close(signal.read()[..., :size], x * x[0].size)


@pytest.mark.parametrize("shape", [(6,), (4, 6), (2, 4, 6)], ids=str)
def test_the_plans_of_each_rank(gpu, fft, shape):
    x = random("C", *shape)
    data = Buffer(gpu, x)
    fft("ExecC2C", plan(fft, f"Plan{x.ndim}d", shape, KINDS["C2C"], 1), data, data, -1)
    close(data.read(), np.fft.fftn(x))


def test_strides_and_embeddings_leave_the_gaps_alone(gpu, fft):
    # The input's batch is interleaved; the output has a gap after each element, row and member.
    x, y = random("S", 4, 7, 3), np.full((3, 5, 6, 2), FILLER, "c8")
    source, result = Buffer(gpu, x), Buffer(gpu, y)
    handle = plan_many(fft, (4, 6), "R2C", 3, (np.array([4, 7], "i4"), 3, 1), (np.array([5, 6], "i4"), 2, 60))
    fft("ExecR2C", handle, source, result)
    y[:, :4, :4, 0] = np.fft.rfft2(x[:, :6].transpose(2, 0, 1))
    close(result.read(), y)


@pytest.mark.parametrize(("part", "code"), [("f4", 4), ("f2", 6)])
def test_the_xt_calls(gpu, fft, part, code):
    x, size = random("S", 2, 16, 2).astype(part), c_size_t()
    handle, data = plan(fft, "Create"), Buffer(gpu, x)
    fft("SetAutoAllocation", handle, 0)
    fft("XtMakePlanMany", handle, 1, np.array([16]), None, 1, 1, code, None, 1, 1, code, 2, byref(size), code)
    fft("SetWorkArea", handle, Buffer(gpu, np.zeros(size.value, "u1")))
    fft("XtExec", handle, data, data, -1)
    expected = np.fft.fft(x.astype("f8").view("c16")[..., 0])
    np.testing.assert_allclose(data.read().astype("f8").view("c16")[..., 0], expected, atol=40 * np.finfo(part).eps)


def test_a_graph_transforms_what_is_there_when_it_runs(gpu, fft):
    handle, stream, data = plan_many(fft, (12,), "C2C", 1), new_stream(gpu), Buffer(gpu, np.ones(12, "c8"))
    fft("SetStream", handle, stream)
    with capture(gpu, stream) as replay:
        fft("ExecC2C", handle, data, data, -1)
        fft("ExecC2C", handle, data, data, -1)
    close(data.read(), np.ones(12))
    for x in random("C", 2, 12):
        data.write(x)
        replay()
        close(data.read(), np.fft.fft(np.fft.fft(x)))


def test_a_transform_follows_earlier_work_in_its_stream(gpu, fft):
    handle, stream = plan_many(fft, (4096,), "R2C", 1), new_stream(gpu)
    source, result = Buffer(gpu, np.zeros(4096, "f4")), Buffer(gpu, np.zeros(2049, "c8"))
    fft("SetStream", handle, stream)
    gpu.call("cuMemsetD32Async", source.address, 0x3F800000, c_size_t(4096), stream)
    fft("ExecR2C", handle, source, result)
    close(result.read(), np.fft.rfft(np.ones(4096)))


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ((0, 0x29, 1), INVALID_SIZE),
        ((-4, 0x29, 1), INVALID_SIZE),
        ((8, 0x29, 0), INVALID_SIZE),
        ((8, 5, 1), INVALID_TYPE),
    ],
)
def test_bad_plans(fft, arguments, status):
    assert fft.status("Plan1d", byref(c_int()), *arguments) == status


def test_bad_calls(gpu, fft):
    handle, data = plan_many(fft, (8,), "C2C", 1), Buffer(gpu, np.ones(16, "c8"))
    statuses = [
        fft.status("ExecC2C", plan(fft, "Create"), data, data, -1),
        fft.status("Destroy", handle),
        fft.status("ExecC2C", handle, data, data, -1),
    ]
    assert statuses == [INVALID_PLAN, 0, INVALID_PLAN]


@nvidia.skip("it reports success")
def test_a_null_input(gpu, fft):
    handle, data = plan_many(fft, (8,), "C2C", 1), Buffer(gpu, np.ones(8, "c8"))
    assert fft.status("ExecC2C", handle, None, data, -1) == INVALID_VALUE
