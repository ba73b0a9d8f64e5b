"""An unchanged CUDA project, through the toolchain file and through a Makefile."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from support import paths
from support.builds import SYSTEM_CMAKE, install, needs_nvcc, newest_cmake, run

pytestmark = needs_nvcc
needs_ccache = pytest.mark.skipif(not shutil.which("ccache"), reason="needs ccache")

PROJECT = Path(__file__).parent / "project"
COMPILERS = {"nvcc": paths.NVCC, "clang": Path(paths.CLANG).resolve().with_name("clang++")}
NINE = "75;80;86;87;89;90;100;110;120"
ANSWER = " ".join(str(sum(i * i + 100 for i in range(first, first + 32))) for first in (0, 32)) + "\n"
DEVICE_OBJECTS = {"app.cu", "terms.cu", "warp.cu"}


class Build:
    def __init__(self, folder, *options, cmake=SYSTEM_CMAKE, prefix=paths.BUILD):
        self.folder, self.cmake = folder / "build folder", cmake
        self.source = shutil.copytree(PROJECT, folder / "source folder")
        self.cache = {"CCACHE_DIR": folder / "ccache", "CUDAToolkit_ROOT": paths.CUDA_ROOT}
        toolchain = prefix / "lib" / "cmake" / "ptx2amd" / "toolchain.cmake"
        self.options = [f"-DCMAKE_TOOLCHAIN_FILE={toolchain}", "-DPTX2AMD_ARCH=gfx1200;gfx942", *options]
        self.log = self.configure(*self.options)

    def configure(self, *options, status=0):
        return run(self.cmake, "-S", self.source, "-B", self.folder, *options, status=status, **self.cache)

    def make(self, *options, status=0):
        return run(self.cmake, "--build", self.folder, *options, status=status, **self.cache)

    def compiled(self):
        return set(re.findall(r"Building \w+ object \S*/(\S+)\.o", self.make()))

    def check(self, *archs):
        for arch in archs:
            check_program(self.folder / "app", arch)


def check_program(program, arch):
    """It gives the answer with no notice, and compiles nothing."""
    cache = program.parent / "run-time cache"
    nvidia = paths.CUDA_ROOT / "lib64"
    assert run(program, PTX2AMD_DEVICE=f"sim:{arch}", PTX2AMD_CACHE_DIR=cache, LD_LIBRARY_PATH=nvidia) == ANSWER
    assert not any(path.is_file() for path in cache.rglob("*"))


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    """With nvcc, Ninja and ccache, from an installed prefix whose programs a test may change."""
    folder = tmp_path_factory.mktemp("toolchain")
    launcher = shutil.which("ccache") or ""
    options = ["-GNinja", f"-DCMAKE_CUDA_ARCHITECTURES={NINE}", f"-DCMAKE_CUDA_COMPILER_LAUNCHER={launcher}"]
    result = Build(folder, *options, "-DCMAKE_CUDA_FLAGS=-lineinfo", prefix=install(folder / "prefix folder"))
    result.make()
    return result


def test_program_runs_on_both_wave_sizes(build):
    assert "ptx2amd: Building CUDA for gfx1200,gfx942" in build.log
    build.check("gfx1200", "gfx942")


def test_program_needs_no_environment(build):
    assert run(build.folder / "app").endswith(ANSWER)


def test_installed_program_finds_the_libraries(build, tmp_path):
    run(build.cmake, "--install", build.folder, "--prefix", tmp_path)
    check_program(tmp_path / "bin" / "app", "gfx942")


def test_another_gpu_gets_the_ptx_and_a_notice(build, tmp_path):
    output = run(build.folder / "app", PTX2AMD_DEVICE="sim:gfx1100", PTX2AMD_CACHE_DIR=tmp_path)
    assert output.endswith(ANSWER)
    assert "gfx1100" in output and "PTX" in output


def test_compile_error_comes_first(build):
    log = build.make("--target", "untranslatable", status=None)
    first = re.search(r".*error.*(\n.*){0,6}", log)[0]
    assert "multimem" in first
    assert "broadcast<int>(int*)" in first
    assert "untranslatable.cu:2" in first


def test_a_maths_library_can_be_linked(build):
    if "needs-cufft" not in (build.folder / "build.ninja").read_text():
        pytest.skip("the toolkit has no cuFFT")
    build.make("--target", "needs-cufft")
    assert "/lib/ptx2amd/libcufft.so." in subprocess.check_output(["ldd", build.folder / "needs-cufft"], text=True)


def hits_and_misses(build):
    run("ccache", "--zero-stats", **build.cache)
    build.make()
    counts = dict(line.split() for line in run("ccache", "--print-stats", **build.cache).splitlines())
    return int(counts["direct_cache_hit"]) + int(counts["preprocessed_cache_hit"]), int(counts["cache_miss"])


@needs_ccache
def test_second_clean_build_is_all_hits(build):
    shutil.rmtree(build.folder)
    build.configure(*build.options)
    assert hits_and_misses(build) == (3, 0)
    build.check("gfx942")


@needs_ccache
@pytest.mark.sweep
@pytest.mark.parametrize("compiler", COMPILERS)
def test_checkouts_share_a_cache(tmp_path, compiler):
    options = ["-GNinja", f"-DCMAKE_CUDA_COMPILER={COMPILERS[compiler]}", "-DCMAKE_CUDA_COMPILER_LAUNCHER=ccache"]
    for name, arch, expected in [("a", "gfx942", (0, 3)), ("b", "gfx942", (3, 0)), ("c", "gfx1200", (0, 3))]:
        build = Build(tmp_path / name, *options, f"-DPTX2AMD_ARCH={arch}")
        build.cache.update(CCACHE_DIR=tmp_path / "ccache", CCACHE_BASEDIR=tmp_path / name)
        assert hits_and_misses(build) == expected
        build.check(arch)


def test_only_device_code_is_rebuilt_and_only_on_a_change(build):
    build.configure()
    assert build.compiled() == set()
    build.configure("-DPTX2AMD_ARCH=gfx90a")
    assert build.compiled() == DEVICE_OBJECTS
    build.check("gfx90a")

    with (build.folder.parent / "prefix folder" / "bin" / "ptx2amd").open("ab") as compiler:
        compiler.write(b"another build")
    assert build.compiled() == DEVICE_OBJECTS

    build.configure("-DPTX2AMD_FLAGS=--no-such-flag")
    assert "--no-such-flag" in build.make(status=None)
    assert "gfx942" in build.configure("-DPTX2AMD_ARCH=gfx943", status=None)


def route(compiler, generator, architectures, newest=False, default=False):
    return pytest.param(compiler, generator, architectures, newest, marks=() if default else pytest.mark.sweep)


@pytest.mark.parametrize(
    ("compiler", "generator", "architectures", "newest"),
    [
        route("clang", "Unix Makefiles", "80-real;90", default=True),
        route("clang", "Ninja", "native", newest=True, default=True),
        route("nvcc", "Unix Makefiles", "native", newest=True),
        route("nvcc", "Unix Makefiles", "native"),
        route("nvcc", "Ninja", "52-virtual"),
        route("clang", "Ninja", "all"),
    ],
)
def test_other_routes(tmp_path, compiler, generator, architectures, newest):
    program = COMPILERS[compiler]
    options = [f"-G{generator}", f"-DCMAKE_CUDA_COMPILER={program}", f"-DCMAKE_CUDA_ARCHITECTURES={architectures}"]
    build = Build(tmp_path, *options, cmake=newest_cmake() if newest else SYSTEM_CMAKE)
    build.make()
    build.check("gfx1200", "gfx942")
    if generator == "Unix Makefiles":
        build.configure("-DPTX2AMD_ARCH=gfx1030")
        assert build.compiled() == DEVICE_OBJECTS
        build.check("gfx1030")


def test_makefile(tmp_path):
    toolkit = tmp_path / "amd cuda"
    run(paths.PTX2AMD, "toolkit", toolkit, "--arch=gfx1200,gfx942", "--compiler", paths.NVCC)
    run("make", "-f", PROJECT / "Makefile", cwd=tmp_path, PATH=f"{toolkit / 'bin'}:{os.environ['PATH']}")
    for arch in ("gfx1200", "gfx942"):
        check_program(tmp_path / "app", arch)


@pytest.mark.parametrize("named", [False, True])
def test_toolkit_is_found_through_a_script_that_starts_nvcc(tmp_path, named):
    script = tmp_path / "scripts" / "nvcc"
    script.parent.mkdir()
    script.write_text(f'#!/bin/sh\nexec "{paths.CUDA_ROOT}/bin/nvcc" "$@"\n')
    script.chmod(0o755)
    unset = dict.fromkeys(["CUDAToolkit_ROOT", "CUDA_PATH", "CUDA_HOME"], "")
    options = ["--compiler", script] if named else []
    path = os.environ["PATH"] if named else f"{script.parent}:{os.environ['PATH']}"
    said = run(paths.PTX2AMD, "toolkit", tmp_path / "toolkit", *options, PATH=path, **unset)
    assert f"with {paths.CUDA_ROOT}/bin/nvcc" in said


def test_toolkit_leaves_a_foreign_folder_alone(tmp_path):
    (tmp_path / "bin").mkdir()
    assert "neither empty" in run(paths.PTX2AMD, "toolkit", tmp_path, status=1)
    assert "no CUDA toolkit" in run(paths.PTX2AMD, "toolkit", tmp_path / "new", "--cuda", tmp_path, status=1)
    assert [path.name for path in tmp_path.rglob("*")] == ["bin"]
