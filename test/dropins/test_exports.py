"""What the drop-in libraries export, and how a program finds it."""

import ctypes
import os
import re
import struct
import subprocess
import sys
from ctypes import byref, c_int, c_uint64, c_void_p

import pytest
from support import paths
from support.manifests import SONAMES
from support.programs import execute

SYSTEM_LIBRARY = re.compile(r"lib(c|m|dl|pthread)\.so.*|ld-linux.*")


def needed(path):
    dynamic = subprocess.check_output(["readelf", "--dynamic", path], text=True)
    assert f"soname: [{path.name}]" in dynamic
    return {name for name in re.findall(r"Shared library: \[(.*)\]", dynamic) if not SYSTEM_LIBRARY.fullmatch(name)}


@pytest.mark.parametrize("library", SONAMES)
def test_each_library_exports_its_manifest_alone_and_brings_nothing_else(library):
    manifest, soname = SONAMES[library]
    listing = subprocess.check_output(["nm", "--dynamic", "--defined-only", paths.DROP_INS / library], text=True)
    exports = {line.split()[2] for line in listing.splitlines() if line.split()[1] != "A"}
    version = "" if soname.symbol_version == "none" else f"@@{library}"
    assert exports == {name + version for name in manifest.exports_of(soname)}
    assert needed(paths.DROP_INS / library) <= {"libptx2amd-runtime.so.1"}
    ctypes.CDLL(paths.DROP_INS / library, mode=os.RTLD_NOW)


def test_the_launch_runtime_brings_nothing_else():
    assert needed(paths.BUILD / "lib" / "libptx2amd-runtime.so.1") == set()


def test_an_unsupported_call_returns_its_librarys_error_and_names_both_once():
    calls = [
        ("libcuda.so.1", "cuGraphicsMapResources", 801),
        ("libcudart.so.11.0", "cudaProfilerInitialize", 801),
        ("libcublas.so.12", "cublasUint8gemmBias", 15),
        ("libcufft.so.11", "cufftXtSetGPUs", 16),
        ("libcufftw.so.12", "fftw_plan_dft_1d", 0),
        ("libcusparse.so.12", "cusparseScsrcolor", 10),
        ("libcudnn.so.8", "cudnnCreate", 9),
        ("libcudnn.so.9", "cudnnMultiHeadAttnForward", 3000),
        ("libnppig.so.12", "nppiResize_8u_C1R_Ctx", -3),
    ]
    script = f"import ctypes\nfor l, f, _ in {calls} * 2: print(ctypes.CDLL(l)[f]())"
    done = execute(sys.executable, "-c", script)
    assert done.stdout.split() == [str(status) for _, _, status in calls] * 2
    assert done.stderr.splitlines() == [f"ptx2amd: error: {f} is not supported by ptx2amd's {at}" for at, f, _ in calls]


def load(library):
    return ctypes.CDLL(paths.DROP_INS / library)


@pytest.mark.parametrize(
    ("library", "call", "unit", "major"),
    [
        ("libcudart.so.11.0", "cudaRuntimeGetVersion", 1000, 11),
        ("libcudart.so.12", "cudaRuntimeGetVersion", 1000, 12),
        ("libcufft.so.11", "cufftGetVersion", 1000, 11),
        ("libcurand.so.10", "curandGetVersion", 1000, 10),
        ("libcusolver.so.12", "cusolverGetVersion", 1000, 12),
        ("libnccl.so.2", "ncclGetVersion", 10000, 2),
    ],
)
def test_a_library_tells_its_version_without_a_word(capfd, library, call, unit, major):
    assert load(library)[call](byref(version := c_int())) == 0 and version.value // unit == major
    assert capfd.readouterr().err == ""


def test_versions_and_error_strings():
    assert (
        load("libcudnn.so.8").cudnnGetVersion() // 1000 == 8 and load("libcudnn.so.9").cudnnGetVersion() // 10000 == 9
    )
    for release in (11, 12, 13):
        assert load(f"libcublasLt.so.{release}").cublasLtGetVersion() // 10000 == release
        assert load(f"libcublas.so.{release}").cublasGetProperty(0, byref(major := c_int())) == 0
        assert major.value == release
    describe = load("libcudnn.so.9").cudnnGetErrorString
    describe.restype = ctypes.c_char_p
    assert describe(3000) == b"CUDNN_STATUS_NOT_SUPPORTED" and describe(-7)


def test_release_11_writes_only_its_own_shorter_structures(gpu):
    runtime = load("libcudart.so.11.0")
    properties = ctypes.create_string_buffer(b"\xaa" * 1032)
    assert runtime.cudaGetDeviceProperties(properties, 0) == 0
    assert struct.unpack_from("i", properties, 308) == (32,) and properties[728:1032] == b"\xaa" * 304
    module, function = c_void_p(), c_void_p()
    gpu.call("cuModuleLoadData", byref(module), b".version 7.0\n.target sm_80\n.address_size 64\n.entry k() { ret; }")
    gpu.call("cuModuleGetFunction", byref(function), module, b"k")
    attributes = ctypes.create_string_buffer(b"\xaa" * 144)
    assert runtime.cudaFuncGetAttributes(attributes, function) == 0
    assert struct.unpack_from("i", attributes, 24) == (1024,) and attributes[56:144] == b"\xaa" * 88


@pytest.mark.parametrize(
    ("name", "version", "flags", "symbol"),
    [
        ("cuInit", 13000, 0, "cuInit"),
        ("cuMemAlloc", 13000, 0, "cuMemAlloc_v2"),
        ("cuCtxCreate", 11030, 0, "cuCtxCreate_v2"),
        ("cuCtxCreate", 12000, 0, "cuCtxCreate_v3"),
        ("cuCtxCreate", 13000, 0, "cuCtxCreate_v4"),
        ("cuLaunchKernel", 13000, 1, "cuLaunchKernel"),
        ("cuLaunchKernel", 13000, 2, "cuLaunchKernel_ptsz"),
        ("cuMemcpyHtoD", 13000, 2, "cuMemcpyHtoD_v2_ptds"),
        ("cuNothing", 13000, 0, None),
        ("malloc", 13000, 0, None),
    ],
)
def test_entry_points_are_found_by_version(gpu, name, version, flags, symbol):
    found, status = c_void_p(1), c_int(-1)
    gpu.call("cuGetProcAddress_v2", name.encode(), byref(found), version, c_uint64(flags), byref(status))
    assert (found.value, status.value) == (
        (ctypes.cast(gpu.driver[symbol], c_void_p).value, 0) if symbol else (None, 1)
    )


def test_entry_points_of_a_later_version_are_refused(gpu):
    assert gpu.driver.cuGetProcAddress_v2(b"cuInit", byref(found := c_void_p(1)), 13010, c_uint64(0), None) == 1
    assert found.value is None


def test_contexts_follow_the_documented_rules():
    script = """
import os
from ctypes import *
cuda = CDLL("libcuda.so.1")
first, second, current, memory = c_void_p(), c_void_p(), c_void_p(), c_uint64()
allocate = lambda: cuda.cuMemAlloc_v2(byref(memory), c_size_t(8))
assert allocate() == 3 and cuda.cuInit(1) == 1 and cuda.cuInit(0) == 0 and allocate() == 201
assert cuda.cuCtxCreate_v2(byref(first), 0, 0) == 0 and cuda.cuCtxCreate_v2(byref(second), 0, 0) == 0
assert allocate() == 0 and cuda.cuCtxDestroy_v2(second) == 0 and cuda.cuMemFree_v2(memory) == 1
assert cuda.cuCtxGetCurrent(byref(current)) == 0 and current.value == first.value
assert cuda.cuCtxPushCurrent_v2(second) == 201 and cuda.cuStreamSynchronize(first) == 400
assert cuda.cuDevicePrimaryCtxRetain(byref(current), 0) == 0 and cuda.cuCtxSetCurrent(current) == 0
assert cuda.cuDevicePrimaryCtxRelease_v2(0) == 0 and allocate() == 709
if not os.fork():
    os._exit(cuda.cuInit(0))
print(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    done = execute(sys.executable, "-c", script)
    assert done.stdout == "3\n" and "forked" in done.stderr


def test_nvblas_hands_a_call_to_the_hosts_blas(tmp_path):
    parameters = ", ".join(f"int *p{i}" for i in range(13))
    source = f"void sgemm_({parameters}) {{ *p11 = *p0 + *p12; }}"
    build = [paths.CLANG, "-shared", "-fPIC", "-x", "c", "-", "-o", tmp_path / "libblas.so"]
    subprocess.run(build, input=source, text=True, check=True)
    (tmp_path / "nvblas.conf").write_text(f"# The fall-back\nNVBLAS_CPU_BLAS_LIB  {tmp_path}/libblas.so\n")
    script = "from ctypes import *; p = [c_int(i + 1) for i in range(13)]\n"
    script += "CDLL('libnvblas.so.12').sgemm_(*map(byref, p)); print(p[11].value)"
    assert execute(sys.executable, "-c", script, NVBLAS_CONFIG_FILE=tmp_path / "nvblas.conf").stdout == "14\n"
