"""Host and device agree on the architecture."""

import subprocess
import sys

import pytest
from support import paths
from support.programs import (
    AMD_CODE,
    PROGRAMS,
    PTX,
    clang_without_toolkit,
    compilations,
    execute,
    make_fatbin,
    needs_nvcc,
    nvcc,
    plain_ptx,
    ptx2amd,
)

NO_BINARY = 209

# Takes steps from its arguments, and prints what each gives: "ask" the capability, "load" a module or "open" a library.
STEPS = """
import subprocess
import sys
from ctypes import *
cuda, context, module, major, minor = CDLL("libcuda.so.1"), c_void_p(), c_void_p(), c_int(), c_int()
assert not (cuda.cuInit(0) or cuda.cuCtxCreate_v2(byref(context), 0, 0))
for step, _, path in (word.partition("=") for word in sys.argv[1:]):
    if step == "ask":
        cuda.cuDeviceComputeCapability(byref(major), byref(minor), 0)
        print(10 * major.value + minor.value)
    elif step == "load":
        print(cuda.cuModuleLoad(byref(module), path.encode()))
    else:
        CDLL(path)
"""


def empty(sm):
    return f".version 8.7\n.target sm_{sm}\n.entry k() {{}}\n".encode()


@pytest.fixture
def steps(tmp_path):
    def take(*given, **variables):
        """A tuple is a fatbin with PTX for those architectures, and bytes are a module as they are."""
        words = []
        for index, step in enumerate(given):
            if not isinstance(step, str):
                image = step if isinstance(step, bytes) else make_fatbin(*[(PTX, sm, empty(sm)) for sm in step])
                (tmp_path / str(index)).write_bytes(image)
                step = f"load={tmp_path / str(index)}"
            words.append(step)
        done = execute(sys.executable, "-c", STEPS, *words, **variables)
        return [int(word) for word in done.stdout.split()], done.stderr

    return take


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ([(52,), "ask"], [0, 80]),
        ([(80,), (120, 90), (86,), "ask"], [0, 0, 0, 90]),
        (["ask", (90,), "ask"], [80, NO_BINARY, 80]),
        ([(70, 90), (90,), "ask"], [0, NO_BINARY, 80]),
        ([empty(90), "ask", empty(120)], [0, 80, 0]),
        (["ask", make_fatbin((AMD_CODE, 90, b"code"))], [80, NO_BINARY]),
    ],
    ids=["old", "rises", "reported", "chosen", "text", "compiled"],
)
def test_the_capability_rises_until_something_depends_on_it(steps, given, expected):
    printed, errors = steps(*given)
    assert printed == expected and ("set PTX2AMD_COMPUTE_CAPABILITY=9.0" in errors) == (NO_BINARY in expected)


@pytest.mark.parametrize(
    ("settled", "late", "status"),
    [(120, 121, 0), (80, 86, 0), (100, 103, 0), (86, 89, NO_BINARY), (103, 120, NO_BINARY)],
)
def test_a_late_fatbin_may_need_more_within_its_generation(steps, settled, late, status):
    assert steps((settled,), "ask", (late,), "ask")[0] == [0, settled, status, settled]


def test_the_setting_holds_whatever_is_loaded(steps):
    printed, errors = steps((86,), (90,), "ask", PTX2AMD_COMPUTE_CAPABILITY="8.9")
    assert printed == [0, NO_BINARY, 89] and "PTX2AMD_COMPUTE_CAPABILITY is 8.9" in errors
    assert steps((121,), PTX2AMD_COMPUTE_CAPABILITY="12.0")[0] == [NO_BINARY]


def test_a_library_counts_before_any_of_its_kernels_is_used(steps, tmp_path):
    fatbin = make_fatbin((PTX, 120, plain_ptx().read_bytes()))
    library = clang_without_toolkit(tmp_path, "-shared", "-lcudart", fatbin=fatbin)
    assert steps(f"open={library}", "ask")[0] == [120]
    assert steps("ask", f"open={library}", "ask")[0] == [80, 80]


def built_for(sm, *flags):
    return nvcc("architecture.cu", *flags, code=("-gencode", f"arch=compute_{sm},code=compute_{sm}"))


@needs_nvcc
def test_a_program_runs_the_kernel_that_it_chose():
    old, new = (built_for(sm, "-shared", "-Xcompiler=-fPIC") for sm in (80, 90))
    assert execute(built_for("90a")).stdout == "9.0 900 cudaSuccess\n"
    assert execute(built_for(90), PTX2AMD_COMPUTE_CAPABILITY="12.0").stdout == "12.0 900 cudaSuccess\n"
    assert execute(built_for(80), old).stdout == "8.0 800 cudaSuccess\n" * 2
    late = execute(built_for(80), new)
    assert late.stdout == "8.0 800 cudaSuccess\n8.0 0 cudaErrorNoKernelImageForDevice\n"
    assert "PTX2AMD_COMPUTE_CAPABILITY=9.0" in late.stderr


@needs_nvcc
@pytest.mark.parametrize("arch", ["sm_90", "sm_90a"])
def test_a_program_that_was_compiled_ahead_of_time_agrees_too(tmp_path, arch):
    ptx2amd("toolkit", tmp_path / "toolkit", "--arch", "gfx1200", "--cuda", paths.CUDA_ROOT)
    build = [tmp_path / "toolkit" / "bin" / "nvcc", f"-arch={arch}", PROGRAMS / "architecture.cu"]
    subprocess.run([*build, "-o", tmp_path / "app"], check=True)
    done = execute(tmp_path / "app", PTX2AMD_DEVICE="sim:gfx1200", PTX2AMD_TRACE=1)
    assert done.stdout == "9.0 900 cudaSuccess\n" and compilations(done.stderr) == []
