"""Code for the blocks that a kernel is launched with."""

import json
import sys

import numpy as np
import pytest
from support import paths
from support.programs import execute, ptx2amd

# The threads of every other row take part in one more sum, so a warp stays together only if the rows are whole warps.
KERNEL = """.entry NAME(.param .u64 p) {
.reg .pred %odd; .reg .b32 %x, %y, %n, %rank, %sum; .reg .b64 %p, %o;
ld.param.u64 %p, [p]; mov.u32 %x, %tid.x; mov.u32 %y, %tid.y; mov.u32 %n, %ntid.x; mad.lo.u32 %rank, %y, %n, %x;
and.b32 %y, %y, 1; setp.ne.u32 %odd, %y, 0;
@%odd bra ODD;
redux.sync.add.u32 %sum, %rank, -1;
st.volatile.u32 [%p+4096], %n;
bra JOIN;
ODD:
st.volatile.u32 [%p+4100], %n;
redux.sync.add.u32 %sum, %rank, -1;
JOIN:
mul.wide.u32 %o, %rank, 4; add.u64 %o, %o, %p; st.u32 [%o], %sum; EXTRA }
"""
PTX = ".version 8.0\n.target sm_80\n" + "".join(
    KERNEL.replace("NAME", name).replace("EXTRA", extra)
    for name, extra in (("rows", ""), ("counts", "red.add.u32 [%p+4104], 1;"))
)

PRELUDE = f"""
from ctypes import *
cuda, context, library, address = CDLL("libcuda.so.1"), c_void_p(), c_void_p(), c_void_p()
assert not (cuda.cuInit(0) or cuda.cuCtxCreate_v2(byref(context), 0, 0) or cuda.cuMemAllocHost_v2(byref(address), 4200))
assert not cuda.cuLibraryLoadData(byref(library), {PTX.encode()!r}, None, None, 0, None, None, 0)

def kernel(name):
    assert not cuda.cuLibraryGetKernel(byref(handle := c_void_p()), library, name.encode())
    return handle

def launch(x, y, name="rows"):
    assert not cuda.cuLaunchKernel(kernel(name), 1, 1, 1, x, y, 1, 0, None, (c_void_p * 1)(addressof(address)), None)
    assert not cuda.cuCtxSynchronize()
    sums = list((c_int * (x * y)).from_address(address.value))
    assert sums == [sum(range(rank & ~31, (rank & ~31) + 32)) for rank in range(x * y)], sums

def occupancy(threads, name="rows"):
    call = cuda.cuOccupancyMaxActiveBlocksPerMultiprocessor
    assert not call(byref(blocks := c_int()), kernel(name), threads, c_size_t(0)) and blocks.value

def attribute(number):
    assert not cuda.cuFuncGetAttribute(byref(value := c_int()), number, kernel("rows"))
    return value.value
"""


@pytest.fixture(params=["gfx1200", "gfx942"])
def run(request, installation, tmp_path):
    """Runs a script, and gives the blocks of each kernel's compilation and the entry of each launch."""
    install_compiler, command = installation
    log, profile = tmp_path / "log", tmp_path / "profile"
    install_compiler(f'echo "$@" >> "{log}"; exec "{paths.PTX2AMD}" "$@"')

    def run_script(script, split=1):
        log.write_text(""), profile.write_text("")
        settings = {"PTX2AMD_SPLIT": split, "PTX2AMD_JOBS": 1, "PTX2AMD_CACHE_DIR": tmp_path / "cache"}
        settings |= {"PTX2AMD_DEVICE": f"sim:{request.param}", "PTX2AMD_PROFILE": profile}
        execute(*command[:-1], sys.executable, "-c", PRELUDE + script, **settings)
        compiled = [line.split() for line in log.read_text().splitlines() if "--kernel=" in line]
        blocks = [next((w for w in words if w.startswith(("--block", "--whole"))), "any") for words in compiled]
        return blocks, [json.loads(line)["entry"].rstrip("3264") for line in profile.read_text().splitlines()]

    return run_script


def test_the_first_block_gets_its_own_code_and_all_others_share_one(run):
    script = "launch(64, 2), launch(64, 2), launch(16, 4), launch(128, 2), launch(64, 2), launch(24, 4)"
    entries = ["rows", "rows", "rows", "rows.rows", "rows", "rows"]
    assert run(script) == (["--block=64,2,1", "any"], entries)
    assert run(script) == ([], entries)


def test_a_ragged_block_is_specialised_too(run):
    assert run("launch(24, 4)")[0] == ["--block=24,4,1"]


def test_cached_code_for_any_block_spares_the_compilation(run):
    assert run("attribute(0)")[0] == ["any"]
    assert run("launch(64, 2), launch(16, 2)") == ([], ["rows.rows", "rows"])


def test_a_block_that_would_run_the_dispatched_copy_gets_its_own_code(run):
    script = "attribute(0), launch(64, 2), launch(16, 4), launch(8, 4), launch(16, 4)"
    assert run(script)[0] == ["any", "--block=16,4,1"]
    assert run(script)[0] == []


def test_that_holds_in_a_module_that_is_compiled_whole(run):
    assert run("launch(64, 2), launch(16, 4), launch(16, 4, 'counts')", split=0)[0] == ["--block=16,4,1"] * 2


def test_a_warm_cache_is_not_compiled_past(run):
    run("launch(64, 2)", split=0)
    assert run("launch(16, 4)", split=0) == ([], ["rows"])


@pytest.mark.parametrize(("block", "entry"), [("160", "rows.rows160"), ("64,2", "rows")])
def test_a_bound_that_ends_in_half_a_wave_has_a_variant_for_that_block(tmp_path, block, entry):
    text = KERNEL.replace("NAME(.param .u64 p)", "rows(.param .u64 p) .maxntid 160").replace("EXTRA", "")
    roles = "setp.lt.u32 %odd, %x, 128; @%odd bar.sync 1, 128; @%odd bra ODD;"
    text = text.replace("@%odd bra ODD;", roles)
    (source := tmp_path / "k.ptx").write_text(".version 8.0\n.target sm_80\n" + text)
    np.save(data := tmp_path / "data.npy", np.zeros(1100, np.int32))
    settings = {"PTX2AMD_DEVICE": "sim:gfx942", "PTX2AMD_PROFILE": (profile := tmp_path / "profile")}
    ptx2amd("launch", source, "rows", f"inout:{data}", "--block", block, **settings)
    assert list(np.load(data)[0:128:32]) == [sum(range(first, first + 32)) for first in range(0, 128, 32)]
    assert json.loads(profile.read_text())["entry"] == entry


def test_attributes_are_those_of_the_kernel_and_not_of_one_block(run):
    assert run("launch(32, 1)\nassert attribute(0) == 1024")[0] == ["--block=32,1,1", "any"]


def test_setting_an_attribute_leaves_the_compilation_to_the_launch(run):
    assert run("assert not cuda.cuFuncSetAttribute(kernel('rows'), 8, 70000)\nlaunch(64, 2)")[0] == ["--block=64,2,1"]


def test_a_launch_runs_the_code_that_occupancy_was_told_for(run):
    assert run("occupancy(128), launch(32, 4), launch(64, 1)")[0] == ["--whole-warps=128"]
    assert run("occupancy(128), launch(16, 8), launch(64, 4)")[0] == ["any"]


def test_blocks_that_may_wait_for_each_other_keep_that_code_at_any_width(run):
    assert run("occupancy(128, 'counts'), launch(16, 8, 'counts')")[0] == ["--whole-warps=128"]


@pytest.mark.parametrize(
    ("flag", "block", "message"),
    [
        ("--block=32,2", "64", "requires the block (32, 2, 1)"),
        ("--whole-warps=64", "16,4", "was compiled with --whole-warps"),
        ("--whole-warps=64", "96", "takes at most 64 threads"),
    ],
)
def test_specialised_code_refuses_other_blocks(tmp_path, flag, block, message):
    (source := tmp_path / "k.ptx").write_text(PTX)
    ptx2amd(source, "--arch=gfx1200", flag, "-o", code := tmp_path / "k.co")
    np.save(data := tmp_path / "data.npy", np.zeros(1100, np.int32))
    command = ["launch", code, "rows", f"inout:{data}", "--block"]
    ptx2amd(*command, "32,2", PTX2AMD_DEVICE="sim:gfx1200")
    assert list(np.load(data)[[0, 32]]) == [sum(range(32)), sum(range(32, 64))]
    assert message in ptx2amd(*command, block, PTX2AMD_DEVICE="sim:gfx1200", check=False).stderr


@pytest.mark.parametrize(
    "flags", ["--block=0", "--block=64,32", "--block=a", "--whole-warps=48", "--block=32 --whole-warps=32"]
)
def test_impossible_blocks_are_usage_errors(flags):
    done = ptx2amd("k.ptx", "--arch=gfx1200", *flags.split(), check=False)
    assert done.returncode == 2 and flags.split("=")[0] in done.stderr
