"""Runs kernels through the CUDA driver API alone, so that a test means the same on any driver."""

import ctypes
import struct

import numpy as np
import pytest

from . import nvidia, paths, targets

JIT_ERROR_LOG_BUFFER, JIT_ERROR_LOG_BUFFER_SIZE, JIT_OPTIMIZATION_LEVEL = 5, 6, 7
CLUSTER_DIMENSION = 4
# The PTX that has been loaded, for recording.py.
LOADED = set()


class CudaError(Exception):
    def __init__(self, call, status, log=""):
        super().__init__(f"{call} returned {status} {log}")
        self.status = status
        self.log = log


def dim3(size):
    return (*np.atleast_1d(size).tolist(), 1, 1)[:3]


class Gpu:
    def __init__(self):
        self.driver = ctypes.CDLL(paths.DRIVER)
        device, context = ctypes.c_int(), ctypes.c_void_p()
        self.call("cuInit", 0)
        self.call("cuDeviceGet", ctypes.byref(device), 0)
        self.call("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
        self.call("cuCtxSetCurrent", context)

    def call(self, name, *args, log=None):
        if status := getattr(self.driver, name)(*args):
            raise CudaError(name, status, log.value.decode(errors="replace") if log else "")

    def load(self, image, literally=False):
        """Loads PTX text, or the bytes of a code object.

        `literally` turns NVIDIA's optimiser off. Some of its folds change what NaNs and subnormals give, or are wrong.
        """
        log = ctypes.create_string_buffer(8192)
        settings = {JIT_ERROR_LOG_BUFFER: ctypes.addressof(log), JIT_ERROR_LOG_BUFFER_SIZE: len(log)}
        if literally and paths.ON_NVIDIA:
            settings[JIT_OPTIMIZATION_LEVEL] = 0
        options = (ctypes.c_int * len(settings))(*settings)
        values = (ctypes.c_void_p * len(settings))(*settings.values())
        handle = ctypes.c_void_p()
        data = image.encode() if isinstance(image, str) else image
        is_ptx = data.isascii() and b".target" in data
        if paths.ON_NVIDIA and is_ptx and (reason := nvidia.lacks(targets.declared_by(data.decode()))):
            pytest.skip(reason)
        self.call("cuModuleLoadDataEx", ctypes.byref(handle), data, len(settings), options, values, log=log)
        if isinstance(image, str):
            LOADED.add(image)
        return Module(self, handle)

    def upload(self, array):
        pointer = ctypes.c_uint64()
        self.call("cuMemAlloc_v2", ctypes.byref(pointer), ctypes.c_size_t(max(array.nbytes, 1)))
        self.call("cuMemcpyHtoD_v2", pointer, array.tobytes(), ctypes.c_size_t(array.nbytes))
        return pointer

    def download(self, pointer, array):
        assert array.flags.c_contiguous
        self.call("cuMemcpyDtoH_v2", ctypes.c_void_p(array.ctypes.data), pointer, ctypes.c_size_t(array.nbytes))


class Module:
    def __init__(self, gpu, handle):
        self.gpu = gpu
        self.handle = handle

    def launch(self, name, *args, grid=1, block=1, shared=0, cluster=None):
        """An array is copied in and back out; a NumPy scalar or `bytes` is passed by value."""
        gpu, kernel = self.gpu, ctypes.c_void_p()
        gpu.call("cuModuleGetFunction", ctypes.byref(kernel), self.handle, name.encode())
        pointers = {i: gpu.upload(arg) for i, arg in enumerate(args) if isinstance(arg, np.ndarray)}
        raw = [
            bytes(pointers[i]) if i in pointers else arg.tobytes() if isinstance(arg, np.generic) else bytes(arg)
            for i, arg in enumerate(args)
        ]
        buffers = [ctypes.create_string_buffer(value, len(value)) for value in raw]
        addresses = (ctypes.c_void_p * len(buffers))(*map(ctypes.addressof, buffers))
        if cluster:
            attribute = (ctypes.c_uint32 * 18)(CLUSTER_DIMENSION, 0, *dim3(cluster))
            config = struct.pack("7IPPI", *dim3(grid), *dim3(block), shared, 0, ctypes.addressof(attribute), 1)
            gpu.call("cuLaunchKernelEx", config + bytes(4), kernel, addresses, None)
        else:
            gpu.call("cuLaunchKernel", kernel, *dim3(grid), *dim3(block), shared, None, addresses, None)
        if paths.ON_NVIDIA:
            nvidia.wait_for_kernel(name)
        gpu.call("cuCtxSynchronize")
        for i, pointer in pointers.items():
            gpu.download(pointer, args[i])
            gpu.call("cuMemFree_v2", pointer)
