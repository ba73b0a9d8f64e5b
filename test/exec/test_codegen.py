"""What the passes of lib/Optimize must keep exact."""

import os
import re
import subprocess

import numpy as np
import pytest
from support import nvidia, paths

HEADER = ".version 8.0\n.target sm_80\n.address_size 64\n"
REGISTERS = ".reg .pred %p; .reg .b32 %r<400>; .reg .b64 %rd<8>;"
RANDOM = np.random.default_rng(5)


def summary_of(ptx, arch):
    code = subprocess.run([paths.PTX2AMD, "-", "--arch", arch], input=ptx.encode(), stdout=subprocess.PIPE, check=True)
    return subprocess.check_output([paths.PTX2AMD, "inspect", "--verify", "-"], input=code.stdout).decode()


@pytest.fixture
def arch():
    kind, _, name = os.environ["PTX2AMD_DEVICE"].partition(":")
    return name if kind == "sim" else "native"


@pytest.mark.parametrize(
    "kind, first, size", [("s32", -(2**31), 4), ("s32", 2**31 - 64, 16), ("u32", 2**32 - 64, 4), ("s32", -32, 4)]
)
def test_indices_far_from_the_base(gpu, kind, first, size):
    """The base is moved away from the buffer by as much as the index moves back."""
    ptx = f"""{HEADER}.entry k(.param .u64 out, .param .u64 bias, .param .u32 first) {{ {REGISTERS}
        ld.param.u64 %rd0, [out]; ld.param.u64 %rd1, [bias]; ld.param.u32 %r0, [first]; sub.u64 %rd0, %rd0, %rd1;
        mov.u32 %r1, %tid.x; add.u32 %r0, %r0, %r1; mad.wide.{kind} %rd2, %r0, {size}, %rd0;
        st.global.u32 [%rd2], %r1; }}"""
    out = np.zeros((64, size // 4), np.uint32)
    gpu.load(ptx).launch("k", out, np.int64(first * size), np.uint32(first % 2**32), block=64)
    assert out[:, 0].tolist() == list(range(64))


@pytest.mark.parametrize("sizes", [[1], [1, 2, 1, 4], [4, 8, 2, 8, 1, 1, 4], [8] * 7 + [4], [4] * 29, [8] * 20])
def test_parameters_of_mixed_sizes(gpu, sizes):
    params = "".join(f", .param .u{8 * size} p{i}" for i, size in enumerate(sizes))
    body = "".join(
        f"ld.param.u{8 * size} %rd1, [p{i}]; st.global.u64 [%rd0+{8 * i}], %rd1;\n" for i, size in enumerate(sizes)
    )
    ptx = f"{HEADER}.entry k(.param .u64 out{params}) {{ {REGISTERS} ld.param.u64 %rd0, [out];\n{body}}}"
    values = [np.frombuffer(RANDOM.bytes(size), f"u{size}")[0] for size in sizes]
    out = np.zeros(len(sizes), np.uint64)
    gpu.load(ptx).launch("k", out, *values)
    assert out.tolist() == [int(value) for value in values]


@pytest.mark.parametrize(("align", "kinds"), [(1, "u8 u8 u8"), (2, "u16 u8 u16"), (8, "u8 u64 u16"), (4, "u32 u16 u8")])
def test_local_bytes_and_halves_move_into_registers(gpu, arch, align, kinds):
    """Stores at run-time indices go on top of each other. The last byte is in a word that is not whole."""
    size, accesses = 25, [(kind, int(kind[1:]) // 8, 2 * i + 1) for i, kind in enumerate(kinds.split())]

    def place(width, factor):
        index = f"mul.lo.u32 %r1, %r0, {factor}; rem.u32 %r1, %r1, {size // width};"
        return f"{index} mov.u64 %rd1, a; mad.wide.u32 %rd1, %r1, {width}, %rd1;"

    body = "".join(f"st.local.u8 [a+{i}], {100 + i};" for i in range(size))
    body += "".join(f"{place(width, factor)} st.local.{kind} [%rd1], %rd2;" for kind, width, factor in accesses)
    body += "".join(f"ld.local.u8 %r1, [a+{i}]; st.global.u8 [%rd0+{i}], %r1;" for i in range(size))
    body += f"{place(1, 7)} ld.local.u8 %r1, [%rd1]; st.global.u8 [%rd0+{size}], %r1;"
    ptx = f"""{HEADER}.entry k(.param .u64 out) {{ {REGISTERS} .local .align {align} .b8 a[{size}];
        mov.u32 %r0, %tid.x; ld.param.u64 %rd0, [out]; mad.wide.u32 %rd0, %r0, {size + 1}, %rd0;
        cvt.u64.u32 %rd2, %r0; add.u64 %rd2, %rd2, 0xf8f7f6f5f4f3f2b0; {body} }}"""
    out = np.zeros((64, size + 1), np.uint8)
    gpu.load(ptx).launch("k", out, block=64)
    for t, got in enumerate(out):
        array = bytearray(range(100, 100 + size))
        for _, width, factor in accesses:
            start = t * factor % (size // width) * width
            array[start : start + width] = (0xF8F7F6F5F4F3F2B0 + t).to_bytes(8, "little")[:width]
        assert got.tolist() == [*array, array[t * 7 % size]]
    assert paths.ON_NVIDIA or " 0 bytes of LDS, 0 bytes of scratch" in summary_of(ptx, arch)


def test_local_arrays_move_into_registers(gpu, arch):
    """Wide and narrow accesses, at run-time indices, through a pointer that may be into either of two arrays."""
    ptx = f"""{HEADER}.entry k(.param .u64 out) {{ {REGISTERS} .local .align 16 .b32 a[4], b[4];
        mov.u32 %r0, %tid.x; st.local.v4.u32 [a], {{10, 11, 12, 13}}; st.local.v4.u32 [b], {{20, 21, 22, 23}};
        mov.u64 %rd1, a; mov.u64 %rd2, b; and.b32 %r1, %r0, 4; setp.eq.u32 %p, %r1, 0; selp.u64 %rd3, %rd1, %rd2, %p;
        and.b32 %r1, %r0, 3; mad.wide.u32 %rd3, %r1, 4, %rd3; st.local.u32 [%rd3], %r0;
        ld.param.u64 %rd0, [out]; mad.wide.u32 %rd0, %r0, 32, %rd0;
        ld.local.v4.u32 {{%r1, %r2, %r3, %r4}}, [a]; st.global.v4.u32 [%rd0], {{%r1, %r2, %r3, %r4}};
        ld.local.v2.u64 {{%rd4, %rd5}}, [b]; st.global.v2.u64 [%rd0+16], {{%rd4, %rd5}}; }}"""
    out, expected = np.zeros((40, 8), np.uint32), np.tile([10, 11, 12, 13, 20, 21, 22, 23], (40, 1))
    expected[np.arange(40), np.arange(40) % 8] = np.arange(40)
    gpu.load(ptx).launch("k", out, block=40)
    np.testing.assert_array_equal(out, expected)
    assert paths.ON_NVIDIA or " 0 bytes of LDS, 0 bytes of scratch" in summary_of(ptx, arch)


@nvidia.skip("tests the variants of a code object")
def test_a_kernel_that_spills_gets_a_variant_for_small_blocks(gpu, arch):
    live = 210  # More registers than any target gives a block of 1024 threads.
    loads = "".join(f"ld.volatile.global.u32 %r{i + 1}, [%rd0+{4 * i}];\n" for i in range(live))
    stores = "".join(f"st.volatile.global.u32 [%rd0+{4 * i}], %r{live - i};\n" for i in range(live))
    ptx = f"""{HEADER}.global .u32 launches;
        .entry k(.param .u64 data, .param .u64 count) {{ {REGISTERS}
        ld.param.u64 %rd0, [data]; mov.u32 %r0, %tid.x; mad.wide.u32 %rd0, %r0, {4 * live}, %rd0; {loads} {stores}
        setp.ne.u32 %p, %r0, 0; @%p ret;
        atom.global.add.u32 %r1, [launches], 1; ld.param.u64 %rd1, [count]; st.global.u32 [%rd1], %r1; }}"""
    variants = re.findall(r"up to (\d+) threads.*\n.*scratch(; spills)?", summary_of(ptx, arch))
    assert variants == [("512", ""), ("1024", "; spills")]

    module, count = gpu.load(ptx), np.zeros(1, np.uint32)
    for earlier, block in enumerate([33, 512, 513]):
        data = RANDOM.integers(0, 2**32, (block, live), np.uint32)
        expected = data[:, ::-1].copy()
        module.launch("k", data, count, block=block)
        np.testing.assert_array_equal(data, expected)
        assert count[0] == earlier
