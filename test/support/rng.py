"""Calls cuRAND's host API through ctypes."""

import ctypes
from ctypes import byref, c_double, c_float, c_size_t, c_uint64, c_void_p
from functools import cache

import numpy as np
import pytest

from . import paths

XORWOW, MRG32K3A, MTGP32, MT19937, PHILOX, SOBOL32, SOBOL64 = 101, 121, 141, 142, 161, 201, 203
DEFAULT, SEEDED, LEGACY = 101, 102, 103
NOT_INITIALIZED, TYPE_ERROR, OUT_OF_RANGE, LENGTH_NOT_MULTIPLE, ARCH_MISMATCH = 101, 103, 104, 105, 204


class RandError(Exception):
    def __init__(self, name, status):
        super().__init__(f"{name} returned {status}")
        self.status = status


@cache
def under_test():
    return ctypes.CDLL("libcurand.so.10" if paths.ON_NVIDIA else paths.DROP_INS / "libcurand.so.10")


@cache
def nvidias():
    """Its host generators need no GPU."""
    if paths.ON_NVIDIA:
        return under_test()
    found = sorted(paths.CUDA_ROOT.glob("lib*/libcurand.so.10")) if paths.CUDA_ROOT else []
    return ctypes.CDLL(found[0]) if found else pytest.skip("needs the CUDA toolkit's cuRAND")


def call(name, *args, library=None):
    if status := getattr(library or under_test(), "curand" + name)(*args):
        raise RandError("curand" + name, status)


class Generator:
    """It is on the host unless it has a GPU. `generator.SetStream(...)` is curandSetStream(generator, ...)."""

    def __init__(self, kind, gpu=None, library=None, **settings):
        self.gpu, self.library, self.handle = gpu, library, c_void_p()
        call("CreateGenerator" if gpu else "CreateGeneratorHost", byref(self.handle), kind, library=library)
        self.set(**settings)

    def __getattr__(self, name):
        return lambda *args: call(name, self.handle, *args, library=self.library)

    def set(self, seed=None, offset=None, ordering=None, dimensions=None):
        if seed is not None:
            self.SetPseudoRandomGeneratorSeed(c_uint64(seed))
        if offset is not None:
            self.SetGeneratorOffset(c_uint64(offset))
        if ordering is not None:
            self.SetGeneratorOrdering(ordering)
        if dimensions is not None:
            self.SetQuasiRandomGeneratorDimensions(dimensions)

    def generate(self, count, form="", *parameters):
        """`form` ends the name of the call."""
        element = {"": "u4", "Poisson": "u4", "LongLong": "u8"}.get(form, "f8" if "Double" in form else "f4")
        results = np.full(count + 1, 77, element)
        start = self.gpu.upload(results) if self.gpu else c_uint64(results.ctypes.data)
        parameters = map(c_float if element == "f4" else c_double, parameters)
        getattr(self, "Generate" + form)(start, c_size_t(count), *parameters)
        if self.gpu:
            self.gpu.download(start, results)
            self.gpu.call("cuMemFree_v2", start)
        assert results[-1] == 77
        return results[:-1]
