"""Texture and surface references, through the driver and through CUDA 11's runtime."""

import ctypes
import struct
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p

import numpy as np
from support import nvidia, paths
from support.sharing import INVALID_VALUE, make_stream, read, rerun_on_hip

FLOAT, SIGNED_INT32, CLAMP, LINEAR, SURFACE = 0x20, 0x0A, 1, 1, 2
INVALID_TEXTURE, INVALID_BINDING, NOT_FOUND = 18, 19, 500
KERNEL = """.entry {name}(.param .u64 out) {{
  .reg .b32 t, x, a, b, c, d; .reg .b64 p, handle;
  mov.u32 t, %tid.x; {body}
  ld.param.u64 p, [out]; mad.wide.u32 p, t, 4, p; st.global.u32 [p], a;
}}
"""
BODIES = {
    "fetch": "tex.1d.v4.s32.s32 {a, b, c, d}, [image, {t}];",
    "sample": "mov.u64 handle, image; cvt.rn.f32.u32 x, t; tex.2d.v4.f32.f32 {a, b, c, d}, [handle, {x, 0f3FC00000}];",
    "paint": "shl.b32 x, t, 2; cvt.rn.f32.u32 a, x; sust.b.2d.b32.trap [canvas, {x, 1}], {a};",
}
PTX = ".version 7.0\n.target sm_52\n.address_size 64\n.global .texref image;\n.global .surfref canvas;\n" + "".join(
    KERNEL.format(name=name, body=body) for name, body in BODIES.items()
)


def get(gpu, call, module, name):
    gpu.call(call, byref(handle := c_void_p()), module, name.encode())
    return handle


def arguments(out):
    return (c_void_p * 1)(ctypes.addressof(out))


def launch(gpu, module, name, stream=None):
    out = gpu.upload(np.zeros(4, "u4"))
    gpu.call(
        "cuLaunchKernel",
        get(gpu, "cuModuleGetFunction", module, name),
        1,
        1,
        1,
        4,
        1,
        1,
        0,
        stream,
        arguments(out),
        None,
    )
    return out.value


def shape(width, height):
    return struct.pack("QQII", width, height, FLOAT, 1)


def make_array(gpu):
    gpu.call("cuArray3DCreate_v2", byref(array := c_void_p()), struct.pack("3Q3I4x", 4, 2, 0, FLOAT, 1, SURFACE))
    return array


def test_each_launch_keeps_the_binding_that_it_was_made_with(gpu):
    module = gpu.load(PTX).handle
    image = get(gpu, "cuModuleGetTexRef", module, "image")
    table, gate = gpu.upload(np.arange(10, 18, dtype="i4")), gpu.upload(np.zeros(1, "u4"))
    slow, fast, opener = (make_stream(gpu) for _ in range(3))
    gpu.call("cuTexRefSetAddress_v2", None, image, table, c_size_t(12))
    gpu.call("cuTexRefSetFormat", image, SIGNED_INT32, 1)
    outs = [gpu.upload(np.zeros(4, "u4")) for _ in range(2)]
    fetch = get(gpu, "cuModuleGetFunction", module, "fetch")

    gpu.call("cuStreamWaitValue32_v2", slow, gate, 1, 0)
    gpu.call("cuLaunchKernel", fetch, 1, 1, 1, 4, 1, 1, 0, slow, arguments(outs[0]), None)
    gpu.call("cuTexRefSetAddress_v2", byref(offset := c_size_t(9)), image, c_uint64(table.value + 12), c_size_t(20))
    gpu.call("cuLaunchKernel", fetch, 1, 1, 1, 4, 1, 1, 0, fast, arguments(outs[1]), None)
    gpu.call("cuStreamWriteValue32_v2", opener, gate, 1, 0)
    gpu.call("cuCtxSynchronize")
    assert offset.value == (12 if paths.ON_NVIDIA else 0)  # NVIDIA binds from an aligned address.
    start = 13 - offset.value // 4
    assert [read(gpu, out.value) for out in outs] == [[10, 11, 12, 0], list(range(start, start + 4))]


def test_a_texture_reads_what_a_surface_wrote(gpu):
    module, array = gpu.load(PTX).handle, make_array(gpu)
    image = get(gpu, "cuModuleGetTexRef", module, "image")
    gpu.call("cuSurfRefSetArray", get(gpu, "cuModuleGetSurfRef", module, "canvas"), array, 0)
    launch(gpu, module, "paint")
    gpu.call("cuTexRefSetArray", image, array, 1)
    assert read(gpu, launch(gpu, module, "sample"), kind="f4") == [0, 4, 8, 12]
    gpu.call("cuTexRefSetFilterMode", image, LINEAR)
    assert read(gpu, launch(gpu, module, "sample"), kind="f4") == [0, 2, 6, 10]
    gpu.call("cuTexRefGetArray", byref(bound := c_void_p()), image)
    assert bound.value == array.value

    rows = gpu.upload(np.arange(16, dtype="f4"))
    gpu.call("cuTexRefSetAddress2D_v3", image, shape(4, 2), rows, c_size_t(32))
    assert read(gpu, launch(gpu, module, "sample"), kind="f4") == [8, 8.5, 9.5, 10.5]


def test_a_reference_is_found_only_as_what_it_is(gpu):
    driver, module = gpu.driver, gpu.load(PTX).handle
    assert driver.cuModuleGetTexRef(byref(c_void_p()), module, b"canvas") == NOT_FOUND
    assert driver.cuModuleGetGlobal_v2(byref(c_uint64()), None, module, b"image") in {NOT_FOUND, INVALID_VALUE}


@nvidia.skip("needs ptx2amd's runtime for CUDA 11")
def test_release_11(gpu):
    runtime = ctypes.CDLL(paths.DROP_INS / "libcudart.so.11.0")
    register = runtime["__cudaRegisterFatBinary"]
    register.restype = c_void_p
    text = PTX.encode()
    binary = c_void_p(register(text))
    image, canvas, channels = (c_int * 31)(0, 0, CLAMP, CLAMP, CLAMP), (c_int * 5)(), (c_int * 5)(32, 0, 0, 0, 2)
    runtime["__cudaRegisterTexture"](binary, image, None, b"image", 2, 0, 0)
    runtime["__cudaRegisterSurface"](binary, canvas, None, b"canvas", 2, 0)
    stubs = {name: ctypes.create_string_buffer(name.encode()) for name in BODIES}
    for stub in stubs.values():
        runtime["__cudaRegisterFunction"](binary, stub, stub, stub, -1, None, None, None, None, None)

    class Dim3(ctypes.Structure):
        _fields_ = [(axis, c_int) for axis in "xyz"]

    def run(name):
        out = gpu.upload(np.zeros(4, "u4"))
        assert (
            runtime.cudaLaunchKernel(stubs[name], Dim3(1, 1, 1), Dim3(4, 1, 1), arguments(out), c_size_t(0), None) == 0
        )
        return read(gpu, out.value, kind="f4")

    array, rows = make_array(gpu), gpu.upload(np.arange(16, dtype="f4"))
    assert runtime.cudaBindSurfaceToArray(canvas, array, channels) == 0
    assert runtime.cudaBindTextureToArray(image, array, channels) == 0
    run("paint")
    assert run("sample") == [0, 4, 8, 12]
    image[1] = LINEAR  # Without binding again.
    assert run("sample") == [0, 2, 6, 10]
    assert runtime.cudaBindTexture2D(None, image, rows, channels, c_size_t(4), c_size_t(2), c_size_t(32)) == 0
    assert run("sample") == [8, 8.5, 9.5, 10.5]
    assert runtime.cudaBindTexture(None, image, rows, channels, c_size_t(2**32 - 1)) == 0
    assert run("fetch") == [0, 1, 2, 3]
    assert runtime.cudaUnbindTexture(image) == 0
    assert runtime.cudaGetTextureAlignmentOffset(byref(c_size_t()), image) == INVALID_BINDING
    assert runtime.cudaUnbindTexture(canvas) == INVALID_TEXTURE
    runtime["__cudaUnregisterFatBinary"](binary)


def test_on_hip():
    rerun_on_hip(__file__)
