"""Modules, libraries and the linker, through the driver API."""

import ctypes
import os
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p

import numpy as np
import pytest
from support import nvidia, paths
from support.cuda import CudaError, Module
from support.programs import AMD_CODE, CUBIN, PTX, make_fatbin, needs_nvcc, nvcc, ptx2amd

INVALID_VALUE, INVALID_IMAGE, NO_BINARY, INVALID_PTX, FILE_NOT_FOUND, NOT_FOUND = 1, 200, 209, 218, 301, 500
PTX_INPUT, FATBIN_INPUT, LIBRARY_INPUT = 1, 2, 4
ARCH = os.environ.get("PTX2AMD_DEVICE", "sim:gfx1200").removeprefix("sim:")
OTHER_ARCH = "gfx1030" if ARCH != "gfx1030" else "gfx942"


def header(sm=80):
    return f".version 8.0\n.target sm_{sm}\n.address_size 64\n"


def answer(value, sm=80, before="", body=""):
    """A module whose kernel `k` stores `value`."""
    return f"""{header(sm)}{before}
.visible .entry k(.param .u64 out) {{
  .reg .b64 %p; .reg .b32 %r;
  ld.param.u64 %p, [out];
  mov.u32 %r, {value};
  {body}
  st.u32 [%p], %r;
}}""".encode()


# One kernel stores a function pointer and changes a variable; the other calls through the pointer.
SHARING = f"""{header()}
.global .u32 base = 100;
.global .u64 chosen;
.global .attribute(.managed) .u32 visits;
.func (.param .u32 y) twice(.param .u32 x) {{
  .reg .b32 %r; ld.param.u32 %r, [x]; add.u32 %r, %r, %r; st.param.u32 [y], %r; ret;
}}
.func (.param .u32 y) negate(.param .u32 x) {{
  .reg .b32 %r; ld.param.u32 %r, [x]; neg.s32 %r, %r; st.param.u32 [y], %r; ret;
}}
.visible .entry choose(.param .u32 which) {{
  .reg .b64 %f, %g; .reg .b32 %r; .reg .pred %p;
  ld.param.u32 %r, [which]; setp.ne.u32 %p, %r, 0;
  mov.u64 %f, twice; mov.u64 %g, negate; selp.b64 %f, %g, %f, %p;
  st.global.u64 [chosen], %f;
  red.global.add.u32 [base], 1;
  red.global.add.u32 [visits], 1;
}}
.visible .entry apply(.param .u64 out) {{
  .reg .b64 %f, %p; .reg .b32 %r; .param .u32 x; .param .u32 y;
  ld.global.u64 %f, [chosen]; ld.global.u32 %r, [base]; st.param.u32 [x], %r;
  shape: .callprototype (.param .u32 _) _ (.param .u32 _);
  call (y), %f, (x), shape;
  ld.param.u32 %r, [y]; ld.param.u64 %p, [out]; st.u32 [%p], %r;
  red.global.add.u32 [visits], 1;
}}"""


def result_of(module, kernel="k"):
    module.launch(kernel, out := np.zeros(1, np.int32))
    return out[0]


def failure(action, *arguments):
    with pytest.raises(CudaError) as caught:
        action(*arguments)
    return caught.value


def query(gpu, kind, name, *arguments):
    """Calls a function that returns its result through the first argument."""
    gpu.call(name, byref(result := kind()), *arguments)
    return result


def compiled(folder, ptx, archs):
    (folder / "k.ptx").write_bytes(ptx)
    ptx2amd(folder / "k.ptx", "--arch", archs, "-o", folder / "k.out")
    return (folder / "k.out").read_bytes()


@pytest.mark.parametrize("split", ["0", "1"])
def test_kernels_share_variables_and_function_pointers(gpu, monkeypatch, split):
    monkeypatch.setenv("PTX2AMD_SPLIT", split)
    module = gpu.load(SHARING)
    module.launch("choose", np.uint32(0))
    assert result_of(module, "apply") == 202
    module.launch("choose", np.uint32(1))
    assert result_of(module, "apply") == -102
    visits = query(gpu, c_uint64, "cuModuleGetGlobal_v2", None, module.handle, b"visits")
    assert c_int.from_address(visits.value).value == 4
    gpu.call("cuModuleUnload", module.handle)
    assert failure(gpu.download, visits, np.zeros(1, np.int32)).status == INVALID_VALUE


def test_a_large_module_compiles_only_the_kernels_used(gpu):
    kernels = [answer(i).decode().removeprefix(header()).replace(" k(", f" k{i}(") for i in range(600)]
    module = gpu.load(header() + "".join(kernels))
    assert result_of(module, "k599") == 599
    functions = (c_void_p * query(gpu, c_int, "cuModuleGetFunctionCount", module.handle).value)()
    gpu.call("cuModuleEnumerateFunctions", functions, len(functions), module.handle)
    loaded = [query(gpu, c_int, "cuFuncIsLoaded", c_void_p(function)).value for function in functions]
    assert (len(loaded), sum(loaded)) == (600, 1)


@pytest.mark.parametrize("split", ["0", "1"])
def test_diagnostics_reach_the_log_and_standard_error(gpu, capfd, monkeypatch, split):
    monkeypatch.setenv("PTX2AMD_SPLIT", split)
    error = failure(gpu.load, answer(1, body="frobnicate.u32 %r;"))
    assert error.status == INVALID_PTX and "frobnicate" in error.log
    if not paths.ON_NVIDIA:
        assert error.log.startswith("module.ptx:9:3: error:")
        assert capfd.readouterr().err == error.log


def test_a_short_log_is_cut_and_terminated(gpu):
    log = ctypes.create_string_buffer(b"?" * 20)
    options, values = (c_int * 2)(5, 6), (c_void_p * 2)(ctypes.addressof(log), 8)
    failure(gpu.call, "cuModuleLoadDataEx", byref(c_void_p()), answer("nothing"), 2, options, values)
    assert log.raw == (b"ptxas a\0" if paths.ON_NVIDIA else b"module.\0") + b"?" * 12 + b"\0"


def test_the_newest_ptx_that_suits_the_device_is_chosen(gpu):
    module = gpu.load(make_fatbin((CUBIN, 80, b"code"), *[(PTX, sm, answer(sm, sm)) for sm in (70, 75, 90)]))
    function = query(gpu, c_void_p, "cuModuleGetFunction", module.handle, b"k")
    ptx_version = query(gpu, c_int, "cuFuncGetAttribute", 5, function).value
    suits = 90 if paths.ON_NVIDIA and nvidia.newest().sm >= 90 else 75
    assert (result_of(module), ptx_version) == (suits, suits)


def test_amd_code_comes_before_ptx(gpu, tmp_path, capfd):
    bundle = compiled(tmp_path, answer(1), f"{OTHER_ARCH},{ARCH}")
    foreign = compiled(tmp_path, answer(1), OTHER_ARCH)
    assert result_of(gpu.load(bundle)) == 1
    assert result_of(gpu.load(make_fatbin((PTX, 80, answer(2)), (AMD_CODE, 0, bundle)))) == 1
    assert result_of(gpu.load(make_fatbin((PTX, 80, answer(2)), (AMD_CODE, 0, foreign)))) == 2
    assert "falling back on the embedded PTX" in capfd.readouterr().err
    error = failure(gpu.load, foreign)
    assert error.status == NO_BINARY and ARCH in error.log and OTHER_ARCH in error.log


@needs_nvcc
@pytest.mark.parametrize("mode", ["none", "speed", "size"], ids=["plain", "lz4", "zstd"])
def test_fatbins_from_nvcc(gpu, mode):
    flags = ["-fatbin", f"--compress-mode={mode}"]
    module = gpu.load(nvcc("linked_part.cu", *flags, suffix=".fatbin").read_bytes())
    gpu.download(query(gpu, c_uint64, "cuModuleGetGlobal_v2", None, module.handle, b"offset"), out := np.zeros(1, "i4"))
    assert out[0] == 21


def test_bad_images_name_their_cause(gpu, tmp_path):
    error = failure(gpu.load, make_fatbin((CUBIN, 75, b"code"), (CUBIN, 86, b"code")))
    assert error.status == NO_BINARY
    assert paths.ON_NVIDIA or ("no PTX" in error.log and "sm_75, sm_86" in error.log)
    assert failure(gpu.load, b"\x01\x02\x03\x04").status == INVALID_IMAGE
    assert failure(query, gpu, c_void_p, "cuModuleLoad", bytes(tmp_path / "absent")).status == FILE_NOT_FOUND
    assert failure(result_of, gpu.load(answer(1)), "absent").status == NOT_FOUND


@nvidia.skip("CUDA does not say what becomes of a damaged fatbin")
def test_a_damaged_fatbin_is_refused(gpu, tmp_path):
    fatbin = make_fatbin((PTX, 80, answer(1)))
    compressed = fatbin[:32] + b"\x20" + fatbin[33:57] + b"\x80" + fatbin[58:]
    for damaged in (fatbin[:12], fatbin[:40], fatbin[:-8], compressed):
        (tmp_path / "damaged").write_bytes(damaged)
        assert failure(query, gpu, c_void_p, "cuModuleLoad", bytes(tmp_path / "damaged")).status == INVALID_IMAGE


def test_the_linker_joins_ptx_files(gpu):
    user = answer(0, before=".extern .global .u32 outside;", body="ld.global.u32 %r, [outside];")
    text = f"{header()}.visible .global .u32 outside = 77;".encode()
    provider = make_fatbin((PTX, 80, text))

    def link(*inputs, members=()):
        gpu.call("cuLinkCreate_v2", 0, None, None, byref(state := c_void_p()))
        kinds = [PTX_INPUT if data.startswith(b".version") else FATBIN_INPUT for data in inputs]
        for kind, data in zip(kinds + [LIBRARY_INPUT] * len(members), inputs + tuple(members), strict=True):
            gpu.call("cuLinkAddData_v2", state, kind, data, c_size_t(len(data)), b"user.ptx", 0, None, None)
        gpu.call("cuLinkComplete", state, byref(image := c_void_p()), byref(size := c_size_t()))
        linked = ctypes.string_at(image, size.value)
        gpu.call("cuLinkDestroy", state)
        return linked

    assert result_of(gpu.load(link(user, text))) == 77
    if paths.ON_NVIDIA:  # Its linker takes only nvcc's own fatbins, and gives CUDA_ERROR_UNKNOWN for a missing symbol.
        return
    assert result_of(gpu.load(link(user, provider))) == 77
    assert failure(link, user).status == INVALID_PTX
    # A library's member that nothing needs stays out, though its kernel would clash.
    assert result_of(gpu.load(link(user, members=[make_fatbin((PTX, 80, answer(1))), provider]))) == 77


def test_a_library_is_loaded_into_each_context(gpu):
    library = query(gpu, c_void_p, "cuLibraryLoadData", SHARING.encode(), None, None, 0, None, None, 0)
    kernel = query(gpu, c_void_p, "cuLibraryGetKernel", library, b"choose")
    which = c_int(0)

    def launch_and_apply():
        gpu.call("cuLaunchKernel", kernel, 1, 1, 1, 1, 1, 1, 0, None, (c_void_p * 1)(ctypes.addressof(which)), None)
        return result_of(Module(gpu, query(gpu, c_void_p, "cuLibraryGetModule", library)), "apply")

    assert [launch_and_apply(), launch_and_apply()] == [202, 204]
    context = query(gpu, c_void_p, "cuCtxCreate_v2", 0, 0)
    assert launch_and_apply() == 202
    gpu.call("cuCtxDestroy_v2", context)
    assert launch_and_apply() == 206
    assert c_int.from_address(query(gpu, c_uint64, "cuLibraryGetManaged", None, library, b"visits").value).value == 8
    gpu.call("cuLibraryUnload", library)
    if not paths.ON_NVIDIA:  # It does not check for a freed handle.
        assert failure(launch_and_apply).status == 400


def test_parameters_may_come_as_one_block(gpu):
    ptx = answer(1, body="ld.param.u32 %r, [value];").replace(b"out)", b"out, .param .u32 value)")
    function = query(gpu, c_void_p, "cuModuleGetFunction", gpu.load(ptx).handle, b"k")
    pointer = gpu.upload(out := np.zeros(1, np.int32))
    block = (c_uint64 * 2)(pointer.value, 5)

    def launch(size):
        extra = (c_void_p * 5)(1, ctypes.addressof(block), 2, ctypes.addressof(size), None)
        gpu.call("cuLaunchKernel", function, 1, 1, 1, 1, 1, 1, 0, None, None, extra)
        gpu.download(pointer, out)
        return out[0]

    assert failure(launch, c_size_t(0)).status == INVALID_VALUE
    assert launch(c_size_t(12)) == 5
    assert launch(c_size_t(8)) == 0 or paths.ON_NVIDIA  # There, the missing bytes may hold anything.
