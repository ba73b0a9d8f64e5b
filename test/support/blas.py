"""Calls cuBLAS and cuBLASLt through ctypes, on matrices whose padding is watched."""

import ctypes
from ctypes import byref, c_int64, c_size_t, c_uint64, c_void_p

import numpy as np

from . import paths

NOT_INITIALIZED, INVALID_VALUE, NOT_SUPPORTED = 1, 7, 15
N, T = 0, 1
# cudaDataType, and how NumPy holds it.
TYPES = {"f32": (0, "f4"), "f64": (1, "f8"), "f16": (2, "f2"), "i8": (3, "i1"), "i32": (10, "i4"), "bf16": (14, "u2")}
COMPUTE = {"f16": 64, "f32": 68, "f64": 70, "i32": 72}
ROUNDING = {"f16": 2**-11, "bf16": 2**-8, "f32": 2**-24, "f64": 2**-53, "i32": 0, "i8": 0}
RANDOM = np.random.default_rng(5)


def code(type_name):
    return TYPES[type_name][0]


def stored(values, type_name):
    if type_name == "bf16":
        return (np.asarray(values, "f4").view("u4") >> 16).astype("u2")
    return np.asarray(values).astype(TYPES[type_name][1])


def loaded(array, type_name):
    return ((array.astype("u4") << 16).view("f4") if type_name == "bf16" else array).astype("f8")


def random(shape, type_name):
    values = RANDOM.integers(-128, 128, shape) if type_name[0] == "i" else RANDOM.standard_normal(shape)
    return loaded(stored(values, type_name), type_name)


class BlasError(Exception):
    def __init__(self, name, status):
        super().__init__(f"{name} returned {status}")
        self.status = status


class Matrices:
    """A batch of column-major matrices on the device. `values` is indexed by batch, row and column."""

    def __init__(self, gpu, values, type_name, padding=3):
        self.gpu, self.type_name, self.values = gpu, type_name, np.array(values, "f8", ndmin=3)
        batches, self.rows, columns = self.values.shape
        self.leading = max(self.rows + padding, 1)
        self.stride = self.leading * columns
        self.filler = 99 if type_name[0] == "i" else np.nan
        image = np.full((batches, columns, self.leading), self.filler, "f8")
        image[:, :, : self.rows] = self.values.transpose(0, 2, 1)
        self.image = stored(image, type_name)
        self._as_parameter_ = gpu.upload(self.image)

    def pointers(self):
        step = self.stride * self.image.itemsize
        return self.gpu.upload(np.array([self._as_parameter_.value + i * step for i in range(len(self.image))], "u8"))

    def read(self):
        self.gpu.call("cuCtxSynchronize")
        self.gpu.download(self._as_parameter_, self.image)
        image = loaded(self.image, self.type_name)
        np.testing.assert_array_equal(image[:, :, self.rows :], self.filler, "the padding was written")
        return image[:, :, : self.rows].transpose(0, 2, 1)

    def check(self, expected, error=0):
        """The result is `expected`, rounded once, but for `error`."""
        got = self.read()
        allowed = abs(expected) * ROUNDING[self.type_name] + error + (2**-25 if self.type_name == "f16" else 0)
        wrong = ~(abs(got - expected) <= allowed * 1.001)
        assert not wrong.any(), f"{wrong.sum()} wrong, first {np.argwhere(wrong)[0]}: {got[wrong][0]}"


class Library:
    """`library.Sgemm_v2(...)` is cublasSgemm_v2(handle, ...)."""

    def __init__(self, gpu, prefix, create, folder=paths.DROP_INS):
        self.gpu, self.prefix, self.handle = gpu, prefix, c_void_p()
        self.library = ctypes.CDLL(f"lib{prefix}.so.13" if paths.ON_NVIDIA else folder / f"lib{prefix}.so.13")
        self.call(create, byref(self.handle))

    def call(self, name, *args):
        args = [c_void_p(a.ctypes.data) if isinstance(a, np.ndarray) else a for a in args]
        if status := getattr(self.library, self.prefix + name)(*args):
            raise BlasError(self.prefix + name, status)

    def __getattr__(self, name):
        return lambda *args: self.call(name, self.handle, *args)


class Lt(Library):
    def __init__(self, gpu):
        super().__init__(gpu, "cublasLt", "Create")

    def descriptor(self, kind, *args, attributes=()):
        """`attributes` maps numbers to ctypes values."""
        result = c_void_p()
        self.call(f"{kind}Create", byref(result), *args)
        for number, value in dict(attributes).items():
            self.call(f"{kind}SetAttribute", result, number, byref(value), c_size_t(ctypes.sizeof(value)))
        return result

    def layout(self, matrices, by_rows=False):
        batches, rows, columns = matrices.values.shape
        shape = map(c_uint64, (columns, rows) if by_rows else (rows, columns))
        attributes = {1: ctypes.c_int(by_rows), 5: ctypes.c_int(batches), 6: c_int64(matrices.stride)}
        arguments = code(matrices.type_name), *shape, c_int64(matrices.leading)
        return self.descriptor("MatrixLayout", *arguments, attributes=attributes)


def scalar(value, type_name):
    return stored([value], type_name)


def transposed(values, operation=T):
    return values.transpose(0, 2, 1) if operation else values


def product(a, b, compute):
    """The product, and a bound on the error of summing it in any order."""
    precision = ROUNDING["f32" if compute == "f16" and not paths.ON_NVIDIA else compute]  # We never sum in f16.
    return a @ b, (abs(a) @ abs(b)) * (a.shape[-1] + 3) * precision
