"""The installed prefix, find_package and pkg-config."""

import shlex
import shutil
from pathlib import Path

import pytest
from support import paths
from support.builds import SYSTEM_CMAKE, install, needs_nvcc, run

LOADER = Path(__file__).parent / "loader"
EM_AMDGPU = 224
ARCHS = ("gfx1200", "gfx942")


def is_host_program(contents):
    """cuBLAS's kernels are ELF files too, for another machine."""
    return contents.startswith(b"\x7fELF") and contents[18] != EM_AMDGPU


def check_prefix(prefix):
    """It compiles and launches, and no program in it refers to the build tree."""
    launch = [prefix / "bin" / "ptx2amd", "launch", LOADER / "seven.ptx", "seven", "out:u32:1"]
    assert run(*launch, "--device=sim:gfx942") == "7\n"
    for folder in ("bin", "lib", "libexec"):
        for path in (prefix / folder).rglob("*"):
            if path.is_file() and is_host_program(path.read_bytes()):
                libraries = run("ldd", path.resolve())  # A program loads the file, and only a linker its links.
                assert "not found" not in libraries and str(paths.BUILD / "lib") not in libraries, path


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packages")
    return install(folder / "installed").rename(folder / "moved prefix")


def test_prefix_can_move(prefix):
    check_prefix(prefix)
    installed = {path.name for path in (prefix / "lib" / "ptx2amd").iterdir()}
    assert installed == {path.name for path in paths.DROP_INS.iterdir()}


def test_man_page_and_completion(prefix):
    assert ".SS ptx2amd launch" in (prefix / "share" / "man" / "man1" / "ptx2amd.1").read_text()

    def complete(*words):
        script = """source "$1/share/bash-completion/completions/ptx2amd"; COMP_WORDS=("$1/bin/ptx2amd" "${@:2}")
            COMP_CWORD=$(($# - 1)); _ptx2amd "${COMP_WORDS[0]}" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
            echo "${COMPREPLY[@]}" """
        return run("bash", "-c", script, "bash", prefix, *words, cwd=prefix).split()

    assert complete("lau") == ["launch"]
    assert complete("launch", "--gr") == ["--grid"]
    assert complete("--arch", "gfx942,gfx120") == ["gfx942,gfx1200", "gfx942,gfx1201"]


@pytest.mark.parametrize("compiler", ["clang", pytest.param("nvcc", marks=needs_nvcc)])
def test_find_package_and_pkg_config(prefix, tmp_path, compiler):
    source, build = shutil.copytree(LOADER, tmp_path / "source folder"), tmp_path / "build folder"
    options = [f"-DCMAKE_PREFIX_PATH={prefix}", f"-DPTX2AMD_ARCH={';'.join(ARCHS)}"]
    if compiler == "clang":
        options += [
            "-GNinja",
            f"-DPTX2AMD_CUDA_COMPILER={paths.CLANG}",
            "-DEXTRA_FLAGS=-nocudainc;-nocudalib;--cuda-feature=+ptx70",
        ]
    run(SYSTEM_CMAKE, "-S", source, "-B", build, *options)
    run(SYSTEM_CMAKE, "--build", build)
    for arch in ARCHS:
        assert run(build / "loader", PTX2AMD_DEVICE=f"sim:{arch}") == "42\n"
    assert "seven" in run(paths.PTX2AMD, "inspect", build / "kernels" / "seven.hsaco")
    assert "Compiling" not in run(SYSTEM_CMAKE, "--build", build)

    (source / "include" / "answer.h").write_text("#define ANSWER 50\n")
    run(SYSTEM_CMAKE, "--build", build)
    assert run(build / "loader", PTX2AMD_DEVICE="sim") == "100\n"

    if shutil.which("pkg-config"):
        flags = shlex.split(
            run("pkg-config", "--cflags", "--libs", "ptx2amd", PKG_CONFIG_PATH=prefix / "lib/pkgconfig")
        )
        run(paths.CLANG, source / "main.c", "-I", build / "embedded.ptx2amd", *flags, "-o", tmp_path / "plain")
        assert run(tmp_path / "plain", PTX2AMD_DEVICE="sim") == "100\n"


@pytest.mark.sweep
def test_install_from_a_clone(tmp_path):
    if not (paths.ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    clone = tmp_path / "clone"
    run("git", "clone", "--depth=1", paths.ROOT.as_uri(), clone)
    run(SYSTEM_CMAKE, "-S", clone, "-B", clone / "build", "-GNinja", "-DPTX2AMD_BUILD_TESTS=OFF")
    run(SYSTEM_CMAKE, "--build", clone / "build")
    run(SYSTEM_CMAKE, "--install", clone / "build", "--prefix", tmp_path / "prefix")
    shutil.rmtree(clone)
    check_prefix(tmp_path / "prefix")
