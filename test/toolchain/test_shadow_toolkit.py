"""The shadow toolkit passes for a real one, whatever builds with it and however the real one was installed."""

import importlib.util
import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from support import paths
from support.builds import SYSTEM_CMAKE, needs_nvcc, run

pytestmark = needs_nvcc

WRAPPED = Path(__file__).parent / "wrapped"
SOURCE = WRAPPED / "squares.cc"
CLANG = Path(paths.CLANG).resolve().with_name("clang++")
TOOLCHAIN = paths.BUILD / "lib" / "cmake" / "ptx2amd" / "toolchain.cmake"


def make_toolkit(folder, *options):
    run(paths.PTX2AMD, "toolkit", folder, "--arch=gfx942", *options)
    return folder


def check(program):
    """With no compiler's help, so the AMD code is in the program."""
    cache = program.parent / "cache"
    assert run(program, PTX2AMD_DEVICE="sim:gfx942", PTX2AMD_CACHE_DIR=cache) == "1521\n"
    assert not any(path.is_file() for path in cache.rglob("*"))


@pytest.fixture(scope="module")
def toolkit(tmp_path_factory):
    return make_toolkit(tmp_path_factory.mktemp("shadow") / "cuda", "--compiler", paths.NVCC)


@pytest.fixture(scope="module")
def compiled(toolkit):
    run(toolkit / "bin" / "nvcc", "-x", "cu", "-c", SOURCE, "-o", toolkit.parent / "squares.o")
    return toolkit.parent / "squares.o"


def test_child_grids_are_built_ahead_of_time(toolkit, tmp_path):
    (tmp_path / "k.cu").write_text("""#include <cstdio>
      __global__ void square(int x) { printf("%d\\n", x * x); }
      __global__ void parent(int x) { square<<<1, 1>>>(x + 1); }
      int main() { parent<<<1, 1>>>(38); return cudaDeviceSynchronize(); }""")
    run(toolkit / "bin" / "nvcc", "-rdc=true", tmp_path / "k.cu", "-lcudadevrt", "-o", tmp_path / "app")
    check(tmp_path / "app")


def test_every_program_and_file_gives_the_real_release(toolkit):
    release = re.search(r"release (\d+\.\d+)", run(paths.NVCC, "--version"))[1]
    for program in ("ptxas", "nvlink", "fatbinary"):
        assert f"release {release}, V{release}." in run(toolkit / "bin" / program, "--version")
    assert json.loads((toolkit / "version.json").read_text())["cuda"]["version"].startswith(release)
    assert (toolkit / "targets" / "x86_64-linux" / "include" / "cuda.h").exists()


@pytest.mark.parametrize("libraries", ["lib64", "targets/x86_64-linux/lib"])
def test_a_run_path_into_the_toolkit_is_enough(toolkit, compiled, tmp_path, libraries):
    folder = toolkit / libraries
    flags = [f"-L{folder}/stubs", f"-L{folder}", "-lcudart", "-lcuda", f"-Wl,-rpath={folder}"]
    run("g++", compiled, *flags, "-o", tmp_path / "app")
    check(tmp_path / "app")


@pytest.fixture(scope="module")
def nvidia_first(tmp_path_factory):
    """Stands for a folder of NVIDIA's libraries. Linking or loading any of them fails."""
    folder = tmp_path_factory.mktemp("nvidia")
    for name in ("libcudart_static.a", "libcudart.so", "libcudart.so.12", "libcudart.so.13"):
        (folder / name).write_text("NVIDIA's")
    return folder


def test_nvcc_prefers_our_libraries_to_a_folder_that_the_build_names(toolkit, compiled, nvidia_first, tmp_path):
    run(
        toolkit / "bin" / "nvcc",
        compiled,
        f"-L{nvidia_first}",
        f"-Xlinker=-rpath,{nvidia_first}",
        "-o",
        tmp_path / "app",
    )
    check(tmp_path / "app")


def test_cmake_prefers_our_libraries_to_those_of_an_active_environment(compiled, nvidia_first, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.25)\nproject(p C)\nadd_subdirectory(a)\n"
    )
    program = f'add_executable(app "{compiled}" empty.c)\ntarget_link_libraries(app cudart_static stdc++)\n'
    (folder := tmp_path / "a").mkdir()
    (folder / "empty.c").touch()
    build, flags = tmp_path / "build folder", f"-L{nvidia_first} -Wl,-rpath,{nvidia_first}"
    options = [f"-DCMAKE_TOOLCHAIN_FILE={TOOLCHAIN}", f"-DCUDAToolkit_ROOT={paths.CUDA_ROOT}"]
    for setting, start in [
        ([], ""),
        ([f"-DCMAKE_EXE_LINKER_FLAGS=-s {flags}"], ""),
        ([], f'set(CMAKE_EXE_LINKER_FLAGS "")\nlink_directories({nvidia_first})\n'),
    ]:
        (folder / "CMakeLists.txt").write_text(start + program)
        run(SYSTEM_CMAKE, "-S", tmp_path, "-B", build, *options, *setting, LDFLAGS=flags)
        assert "Linking" in run("make", "-C", build)
        check(build / "a" / "app")


@pytest.mark.parametrize("place", ["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "file"])
def test_an_architecture_from_outside_the_command_line(toolkit, tmp_path, place):
    options = "-gencode arch=compute_89,code=sm_89 -gencode=arch=compute_90,code=sm_90 -DNAME=named"
    (tmp_path / "options").write_text(options)
    (tmp_path / "k.cu").write_text('extern "C" __global__ void NAME() {}')
    words, settings = (["--options-file", "options"], {}) if place == "file" else ([], {place: options})
    run(toolkit / "bin" / "nvcc", "-ptx", "k.cu", *words, cwd=tmp_path, **settings)
    assert re.search(r"\.target sm_89.*\.entry named", (tmp_path / "k.ptx").read_text(), re.DOTALL)


def test_the_architecture_is_a_number(toolkit, tmp_path):
    assert run(toolkit / "bin" / "__nvcc_device_query") == "80"
    assert "such as 89" in run(paths.PTX2AMD, "toolkit", tmp_path, "--cuda-arch=sm_89", status=2)


def test_inspect_shows_the_kernels_of_a_host_file(compiled):
    assert re.search(r"gfx942.*square\(int ?\*\)", run(paths.PTX2AMD, "inspect", compiled), re.DOTALL)
    assert "holds no AMD code" in run(paths.PTX2AMD, "inspect", shutil.which("sh"), status=1)


@pytest.mark.skipif(not importlib.util.find_spec("mesonbuild"), reason="needs meson")
def test_meson(toolkit, tmp_path):
    shutil.copy(SOURCE, tmp_path / "squares.cu")
    (tmp_path / "meson.build").write_text(
        "project('squares', 'cuda', 'cpp')\nexecutable('app', 'squares.cu', dependencies: dependency('cuda'))\n"
    )
    settings = {"PATH": f"{toolkit / 'bin'}:{os.environ['PATH']}", "CUDA_PATH": toolkit, "PTX2AMD_DEVICE": "sim"}
    run(sys.executable, "-m", "mesonbuild.mesonmain", "setup", "b", cwd=tmp_path, **settings)
    run("ninja", "-C", tmp_path / "b", **settings)
    check(tmp_path / "b" / "app")


def test_a_launcher_that_runs_nvcc_from_the_path_gets_ours(tmp_path):
    options = [f"-DCMAKE_TOOLCHAIN_FILE={TOOLCHAIN}", "-DPTX2AMD_ARCH=gfx942", f"-DCUDAToolkit_ROOT={paths.CUDA_ROOT}"]
    run(SYSTEM_CMAKE, "-GNinja", "-S", WRAPPED, "-B", tmp_path / "build folder", *options)
    run("ninja", "-C", tmp_path / "build folder")
    for program in ("CXX_COMPILER_LAUNCHER", "RULE_LAUNCH_COMPILE"):
        check(tmp_path / "build folder" / program)


def test_clang_prefers_the_toolkits_headers_to_the_systems(tmp_path):
    toolkit = make_toolkit(tmp_path / "cuda", "--cuda", paths.CUDA_ROOT, "--compiler", CLANG)
    folders = run(toolkit / "bin" / "clang++", "-xcuda", "--cuda-host-only", "-fsyntax-only", "-v", "/dev/null")
    searched = [Path(folder).resolve() for folder in folders.split("<...> search starts here:")[1].split()]
    assert searched.index((toolkit / "include").resolve()) < searched.index(Path("/usr/include"))


def lay_out(root, links):
    for name, real in links.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).symlink_to(paths.CUDA_ROOT / real)
    return root


def test_a_conda_environment(tmp_path):
    links = {f"bin/{name}": f"bin/{name}" for name in ("nvcc", "crt", "cudafe++")}
    links |= {"nvvm": "nvvm", "targets/x86_64-linux/include": "include", "bin/python": "bin/ptxas"}
    environment = lay_out(tmp_path / "environment", links)
    (environment / "conda-meta").mkdir()
    (environment / "targets" / "x86_64-linux" / "lib").mkdir()
    (environment / "targets" / "x86_64-linux" / "lib" / "libcutensor.so.2").touch()

    toolkit = make_toolkit(tmp_path / "cuda", "--cuda", environment)
    assert not (toolkit / "bin" / "python").exists()
    run(toolkit / "bin" / "nvcc", "-x", "cu", SOURCE, "-lcutensor", "-o", tmp_path / "app")  # It is never called.
    check(tmp_path / "app")


def test_an_environment_with_everything_in_one_folder(tmp_path):
    links = {"nvvm": "nvvm", "bin/nvcc": "bin/nvcc", "include/cuda_runtime_api.h": "include/cuda_runtime_api.h"}
    environment = lay_out(tmp_path / "environment", links | {"lib/libz.so": "bin/ptxas"})
    (environment / "conda-meta").mkdir()
    assert "lacks include/crt" in run(paths.PTX2AMD, "toolkit", tmp_path / "cuda", "--cuda", environment, status=1)

    lay_out(environment, {"include/crt": "include/crt"})
    assert not (make_toolkit(tmp_path / "cuda", "--cuda", environment) / "lib64" / "libz.so").exists()


def test_wheels_without_nvcc_serve_clang(tmp_path):
    headers = {path.name: f"include/{path.name}" for path in (paths.CUDA_ROOT / "include").iterdir()}
    links = {"cuda_nvcc/nvvm": "nvvm", "cuda_nvcc/include/crt": headers.pop("crt")}
    wheels = lay_out(tmp_path / "nvidia", links | {f"cuda_runtime/include/{name}": at for name, at in headers.items()})
    assert "has no nvcc" in run(paths.PTX2AMD, "toolkit", tmp_path / "cuda", "--cuda", wheels, status=1)

    source = tmp_path / "source folder"
    source.mkdir()
    (source / "squares.cu").write_text(
        "extern __device__ int offset;\n"
        + SOURCE.read_text().replace("* threadIdx.x;", "* (threadIdx.x + offset - 5);")
    )
    (source / "offset.cu").write_text("__device__ int offset = 5;\n")
    (source / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.25)\nproject(squares CUDA)\nset(CMAKE_CUDA_SEPARABLE_COMPILATION ON)\n"
        "add_library(offset offset.cu)\nadd_executable(app squares.cu)\ntarget_link_libraries(app offset)\n"
    )
    options = [f"-DCMAKE_TOOLCHAIN_FILE={TOOLCHAIN}", "-DPTX2AMD_ARCH=gfx942", f"-DCUDAToolkit_ROOT={wheels}"]
    run(SYSTEM_CMAKE, "-S", source, "-B", tmp_path / "build folder", f"-DCMAKE_CUDA_COMPILER={CLANG}", *options)
    run("make", "-C", tmp_path / "build folder")
    check(tmp_path / "build folder" / "app")
