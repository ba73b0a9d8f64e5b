"""Each package, in a root with glibc 2.34 and nothing else: no LLVM, CUDA, shell or build tree."""

import hashlib
import re
import shutil
import subprocess
import sys

import pytest
from support import paths
from support.builds import needs_nvcc, run
from support.programs import clang_without_toolkit

GLIBC = paths.ROOT / ".glibc" / "x86_64-conda-linux-gnu" / "sysroot" / "lib64"
SEVEN = paths.ROOT / "test" / "toolchain" / "loader" / "seven.ptx"
# By the names of CPack's generators. The first makes the wheel.
TOOLS = {"External": "/usr/bin/pip", "TGZ": "tar", "DEB": "dpkg-shlibdeps", "RPM": "rpmbuild"}


def install(kind, package, root):
    """It ends up in /usr."""
    if kind == "TGZ":
        run("tar", "xf", package, "--one-top-level=usr", "--strip-components=1", cwd=root)
    elif kind == "DEB":
        assert re.fullmatch(r"libc6 \(>= 2\.34\)\s*", run("dpkg-deb", "--field", package, "Depends"))
        run("dpkg-deb", "--extract", package, root)
    elif kind == "RPM":
        needs = run("rpm", "--query", "--requires", "--package", package).splitlines()
        assert all(need.startswith(("libc.so", "libm.so", "ld-linux", "rpmlib", "rtld", "/bin/sh")) for need in needs)
        assert "libcuda" not in run("rpm", "--query", "--provides", "--package", package)
        run("rpm", "--install", "--nodeps", "--dbpath", root / "rpm", "--prefix", root / "usr", package)
    else:
        run("/usr/bin/python3", "-m", "venv", "--without-pip", root / "usr")
        run("/usr/bin/pip", "--python", root / "usr/bin/python", "install", "--no-index", package)


@pytest.fixture(scope="module")
def installed(request, tmp_path_factory):
    kind, folder = request.param, tmp_path_factory.mktemp("package")
    if not shutil.which(TOOLS[kind]):
        pytest.skip(f"needs {TOOLS[kind]}")
    # Without this setting CPack would build first, under the other tests' feet.
    run("cpack", "-G", kind, "-B", folder, "-D", "CPACK_CMAKE_GENERATOR=Ninja", cwd=paths.BUILD)
    (package,) = (path for path in folder.iterdir() if path.suffix in (".gz", ".deb", ".rpm", ".whl"))
    checksum = package.with_name(package.name + ".sha256").read_text()
    assert checksum.split() == [hashlib.sha256(package.read_bytes()).hexdigest(), package.name]
    (root := folder / "root").mkdir()
    install(kind, package, root)
    yield root
    shutil.rmtree(folder)


def each(*kinds):
    return pytest.mark.parametrize("installed", kinds, indirect=True)


@each(*TOOLS)
def test_the_main_job(installed):
    if not GLIBC.exists() or subprocess.run("bwrap --bind / / --proc /proc true", shell=True).returncode:
        pytest.skip("needs ./dev install-glibc, and bubblewrap")
    (work := installed / "tmp").mkdir()
    shutil.copy(SEVEN, work)
    clang_without_toolkit(work, "-lcudart", "-Wl,--as-needed")

    def inside(*command):
        mounts = ["--bind", installed, "/", "--ro-bind", GLIBC, "/lib64", "--proc", "/proc", "--dev", "/dev"]
        return run("bwrap", *mounts, "--clearenv", "--setenv", "HOME", "/tmp", "--chdir", "/tmp", *command)

    ptx2amd = "/usr/bin/ptx2amd"
    inside(ptx2amd, "seven.ptx", "--arch=gfx1200,gfx942", "-o", "seven.co")
    assert inside(ptx2amd, "launch", "seven.co", "seven", "out:u32:1", "--device=sim:gfx942") == "7\n"
    assert "cudaSuccess, sum 14850" in inside(ptx2amd, "exec", "--device=sim:gfx1200", "--", "./plain")
    assert "ptxas" in inside("/usr/libexec/ptx2amd/ptxas", "--version")
    # Every library must load. The dynamic loader names a version or a symbol that it lacks.
    libraries = [path for path in (installed / "usr/lib").rglob("*.so*") if path.read_bytes().startswith(b"\x7fELF")]
    preload = ":".join(f"/{path.relative_to(installed)}" for path in libraries if not path.is_symlink())
    settings = {"LD_TRACE_LOADED_OBJECTS": "1", "LD_WARN": "1", "LD_BIND_NOW": "1", "LD_PRELOAD": preload}
    listing = inside(*(word for setting in settings.items() for word in ("--setenv", *setting)), ptx2amd)
    assert "libcusolver" in listing and not re.search("not found|undefined|ERROR", listing), listing


@each("External")
def test_a_wheels_names_without_versions_lead_to_one_library(installed, tmp_path):
    ptx2amd, folder = installed / "usr/bin/ptx2amd", installed / "usr/lib/ptx2amd"
    script = "from ctypes import CDLL; print(CDLL('libcuda.so')._handle == CDLL('libcuda.so.1')._handle)"
    assert run(ptx2amd, "exec", "--", sys.executable, "-c", script) == "True\n"
    clang_without_toolkit(tmp_path, "-lcudart")
    run(paths.CLANG, tmp_path / "plain.o", f"-L{folder}/cuda-12", "-lcudart", "-lstdc++", "-o", tmp_path / "linked")
    assert "runtime 12: cudaSuccess, sum 14850" in run(ptx2amd, "exec", "--device=sim", "--", tmp_path / "linked")


@needs_nvcc
@each("External")
def test_a_wheels_shadow_toolkit_builds_a_program(installed, tmp_path):
    run(installed / "usr/bin/ptx2amd", "toolkit", tmp_path / "cuda", "--arch=gfx1200")
    (source := tmp_path / "main.cu").write_text(
        '#include <cstdio>\n__global__ void k() { printf("%d", 6 * 7); }\n'
        "int main() { k<<<1, 1>>>(); return cudaDeviceSynchronize(); }\n"
    )
    run(tmp_path / "cuda/bin/nvcc", source, "-o", tmp_path / "main")
    assert run(tmp_path / "main", PTX2AMD_DEVICE="sim:gfx1200") == "42"
