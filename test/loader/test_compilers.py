"""A cubin that is made under `exec` loads. Models stand in for NVIDIA's compilers where there is no toolkit."""

import struct
from ctypes import byref, c_size_t, c_void_p, string_at
from pathlib import Path

import numpy as np
import pytest
from support import levels, paths
from support.cuda import CudaError
from support.hosts import build_c, python
from support.programs import CUBIN, execute, make_fatbin, needs_nvcc, ptx2amd

HEADER = ".version 8.0\n.target sm_80\n.address_size 64\n"
BODY = """.visible .entry k(.param .u64 p) {
  .reg .b64 %p;
  .reg .f32 %x;
  ld.param.u64 %p, [p];
  ld.global.f32 %x, [%p];
  SQUARE
  add.f32 %x, %x, 0fBF800000;
  st.global.f32 [%p], %x;
}
"""
SIGNATURE = ".func (.reg .f32 %y) square(.reg .f32 %x)"
WHOLE = HEADER + BODY.replace("SQUARE", "mul.f32 %x, %x, %x;")
CALLER = f"{HEADER}.extern {SIGNATURE};\n" + BODY.replace("SQUARE", "call (%x), square, (%x);")
CALLEE = f"{HEADER}.visible {SIGNATURE} {{ mul.f32 %y, %x, %x; ret; }}\n"
CUDA_CALLER = '__device__ float square(float); extern "C" __global__ void k(float *p) { *p = square(*p) - 1; }'
CUDA_CALLEE = "__device__ float square(float x) { return x * x; }"
EM_CUDA, NO_BINARY_FOR_GPU = 190, 209


def empty_cubin(folder, source=""):
    image = bytearray(build_c(folder / "empty.o", source).read_bytes())
    struct.pack_into("<H", image, 18, EM_CUDA)
    # As in cubins for sm_100 and later, a section shares its bytes with others.
    (table,) = struct.unpack_from("<Q", image, 40)
    struct.pack_into("<QQ", image, table + 2 * 64 + 24, 0, len(image))
    return bytes(image)


def model(path, *flags):
    cubin = ",".join(map(str, empty_cubin(path.parent)))
    return build_c(path, Path(__file__).with_name("compilers.c").read_text(), f"-DCUBIN={cubin}", *flags)


def made_by(folder, expression, *libraries):
    """The value of a call of support.compilers under `exec`, where `opened` holds the libraries."""
    script = "from support.compilers import *\nopened = [CDLL(name) for name in sys.argv[2:]]\n"
    python(f"{script}open(sys.argv[1], 'wb').write({expression})", folder / "made", *libraries)
    return (folder / "made").read_bytes()


def square_less_one(gpu, image, value=5):
    x = np.array([value], np.float32)
    gpu.load(image).launch("k", x)
    return x[0]


def rounds_twice(gpu, image):
    x = np.float32(1 + 2**-12)
    assert x * x - np.float32(1) != np.float32(float(x) ** 2 - 1)
    return square_less_one(gpu, image, x) == x * x - np.float32(1)


@pytest.mark.parametrize("name", ["libnvrtc.so.13", "libnvrtc-672ee683.so.11.2", "holds-it-statically.so"])
def test_nvrtc(gpu, tmp_path, name):
    cubin = made_by(tmp_path, f"nvrtc(opened[0], {WHOLE!r})", model(tmp_path / name, "-DNVRTC"))
    assert square_less_one(gpu, cubin) == 24
    assert cubin.startswith(b"\x7fELF") == name.startswith("libnvrtc")


@pytest.mark.parametrize(
    "first",
    [
        f"(PTX, {CALLER!r}.encode())",
        f"(CUBIN, nvrtc(opened[1], {CALLER!r})[:-1])",
        f"(LTO_IR, b'\\0' + {CALLER!r}.encode())",
    ],
    ids=["ptx", "cubin", "lto"],
)
def test_nvjitlink(gpu, tmp_path, first):
    libraries = model(tmp_path / "libnvJitLink.so.13", "-DNVJITLINK"), model(tmp_path / "libnvrtc.so.13", "-DNVRTC")
    cubin = made_by(tmp_path, f"link(opened[0], [{first}, (PTX, {CALLEE.encode()})], '-lto')", *libraries)
    assert square_less_one(gpu, cubin) == 24


def test_a_link_with_bare_machine_code_is_refused_when_loaded(gpu, tmp_path):
    inputs = f"[(PTX, {WHOLE.encode()}), (CUBIN, {empty_cubin(tmp_path)})]"
    cubin = made_by(tmp_path, f"link(opened[0], {inputs})", model(tmp_path / "libnvJitLink.so.13", "-DNVJITLINK"))
    with pytest.raises(CudaError, match="no PTX") as error:
        gpu.load(cubin)
    assert error.value.status == NO_BINARY_FOR_GPU


def test_nvptxcompiler(gpu, tmp_path):
    client = model(tmp_path / "client.so", "-DNVPTXCOMPILER")
    assert rounds_twice(gpu, made_by(tmp_path, f"ptx_compiler(opened[0], {WHOLE.encode()}, '--fmad', 'false')", client))


@pytest.fixture(params=["model", pytest.param("toolkit", marks=needs_nvcc)])
def tools(request, tmp_path):
    """The folder of a ptxas and an nvlink."""
    if request.param == "toolkit":
        return paths.CUDA_ROOT / "bin"
    model(tmp_path / "nvlink")
    return model(tmp_path / "ptxas").parent


def assemble(tools, path, ptx, *flags):
    path.write_text(ptx)
    execute(tools / "ptxas", "--gpu-name", "sm_80", *flags, path, "-o", path.with_suffix(".cubin"))
    return path.with_suffix(".cubin")


def test_ptxas(gpu, tmp_path, tools):
    cubin = assemble(tools, tmp_path / "k.ptx", WHOLE, "--fmad=false").read_bytes()
    assert rounds_twice(gpu, cubin) and rounds_twice(gpu, make_fatbin((CUBIN, 80, cubin)))
    assert "release" in execute(tools / "ptxas", "--version").stdout
    assert execute(tools / "ptxas", tmp_path / "k.ptx", "-o", tmp_path / "no/folder", check=False).returncode


@pytest.mark.parametrize("name", ["ptxas", "ptxas-blackwell"])
def test_a_program_that_has_no_ptxas_finds_ours(gpu, tmp_path, name):
    (tmp_path / "k.ptx").write_text(WHOLE)
    execute(name, "--fmad=false", "--gpu-name=sm_120a", tmp_path / "k.ptx", "-o", tmp_path / "made", PATH=tmp_path)
    assert rounds_twice(gpu, (tmp_path / "made").read_bytes())


def test_nvlink(gpu, tmp_path, tools):
    parts = [assemble(tools, tmp_path / f"{i}.ptx", ptx, "-c") for i, ptx in enumerate([CALLER, CALLEE])]
    execute(tools / "nvlink", "-arch", "sm_80", *parts, "-o", tmp_path / "linked.cubin")
    assert square_less_one(gpu, (tmp_path / "linked.cubin").read_bytes()) == 24


def test_a_cubin_with_line_information_loads_wherever_it_was_made(gpu, tmp_path):
    text = ",".join(map(str, WHOLE.replace("\n", "\0").encode()))
    cubin = empty_cubin(tmp_path, f'__attribute__((section(".nv_debug_ptx_txt"))) const char text[] = {{{text}}};')
    assert square_less_one(gpu, cubin) == 24
    (tmp_path / "k.cubin").write_bytes(cubin)
    ptx2amd(tmp_path / "k.cubin", "--arch", levels.simulated_arch(), "-o", tmp_path / "k.co")
    assert square_less_one(gpu, (tmp_path / "k.co").read_bytes()) == 24


@needs_nvcc
@pytest.mark.parametrize("flags", [["--cubin", "-arch=sm_80"], ["--fatbin", "-gencode=arch=compute_80,code=sm_80"]])
def test_nvcc(gpu, tmp_path, flags):
    (tmp_path / "k.cu").write_text(CUDA_CALLER + CUDA_CALLEE)
    execute(paths.NVCC, *flags, tmp_path / "k.cu", "-o", tmp_path / "made")
    assert square_less_one(gpu, (tmp_path / "made").read_bytes()) == 24


@needs_nvcc
@pytest.mark.parametrize(("caller", "callee"), [("CUBIN", "PTX"), ("LTOIR", "LTOIR"), ("LTOIR", "CUBIN")])
def test_the_toolkits_libraries(gpu, tmp_path, caller, callee):
    def part(source, kind):
        options = "'-dlto', " * (kind == "LTOIR")
        return f"({kind.replace('OI', 'O_I')}, nvrtc(opened[0], {source!r}, '-rdc=true', {options}result={kind!r}))"

    libraries = [paths.CUDA_ROOT / "lib64" / name for name in ("libnvrtc.so.13", "libnvJitLink.so.13")]
    if not all(library.exists() for library in libraries):
        pytest.skip("needs NVRTC and nvJitLink 13")
    options = ", '-lto'" * (caller == "LTOIR")
    inputs = f"[{part(CUDA_CALLER, caller)}, {part(CUDA_CALLEE, callee)}]"
    assert square_less_one(gpu, made_by(tmp_path, f"link(opened[1], {inputs}{options})", *libraries)) == 24


@needs_nvcc
@pytest.mark.parametrize("linker", ["nvJitLink", "cuLink"])
def test_a_link_with_nvidias_device_runtime(gpu, tmp_path, linker):
    source = """__global__ void square(float *p) { *p *= *p; }
      __global__ void less(float *p) { --*p; }
      extern "C" __global__ void k(float *p) { less<<<1, 1, 0, cudaStreamTailLaunch>>>(p); square<<<1, 1>>>(p); }"""
    (tmp_path / "k.cu").write_text(source)
    execute(paths.NVCC, "--ptx", "-rdc=true", "-arch=sm_80", tmp_path / "k.cu", "-o", tmp_path / "k.ptx")
    ptx, archive = (tmp_path / "k.ptx").read_bytes(), paths.CUDA_ROOT / "lib64" / "libcudadevrt.a"
    if linker == "cuLink":
        gpu.call("cuLinkCreate_v2", 0, None, None, byref(state := c_void_p()))
        gpu.call("cuLinkAddData_v2", state, 1, ptx, c_size_t(len(ptx)), b"k.ptx", 0, None, None)
        gpu.call("cuLinkAddFile_v2", state, 4, bytes(archive), 0, None, None)
        gpu.call("cuLinkComplete", state, byref(start := c_void_p()), byref(size := c_size_t()))
        image = string_at(start, size.value)
    elif (library := paths.CUDA_ROOT / "lib64" / "libnvJitLink.so.13").exists():
        image = made_by(tmp_path, f"link(opened[0], [(PTX, {ptx}), (6, open('{archive}', 'rb').read())])", library)
    else:
        pytest.skip("needs nvJitLink 13")
    assert square_less_one(gpu, image) == 24
