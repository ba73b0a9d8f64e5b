"""What PTX leaves open, and programs can see: the expected values are those of an H100."""

import numpy as np
import pytest
from support.kernels import THREADS, run

NAN, DATA_NAN, ONE = 0x7FFFFFFF, 0xFFC12345, 0x3F800000
DATA = np.array([0, 0xFF800000, DATA_NAN, ONE, 0, 0, 0, 0] + [0] * THREADS, np.uint32)
SETUP = """.reg .f32 %zero, %low, %nan, %one, %x, %y; .reg .b16 %h, %g; .reg .f64 %wide;
    ld.global.v4.f32 {%zero, %low, %nan, %one}, [%in];"""
MAKERS = [
    "div.rn.f32 %x, %zero, %zero;",
    "div.rz.f32 %x, %zero, %zero;",
    "div.approx.ftz.f32 %x, %zero, %zero;",
    "sub.f32 %x, %low, %low;",
    "mul.ftz.f32 %x, %low, %zero;",
    "add.rm.f32 %x, %nan, %one;",
    "fma.rn.f32 %x, %low, %zero, %one;",
    "sqrt.rn.f32 %x, %low;",
    "lg2.approx.f32 %x, %low;",
    "sin.approx.f32 %x, %low;",
    "neg.f32 %x, %nan;",
    "abs.f32 %x, %nan;",
    "cvt.rni.f32.f32 %x, %nan;",
    "mov.b32 {%g, %h}, %nan; cvt.f32.f16 %x, %h;",
    "mov.f32 %y, 0f00000000; div.rn.f32 %x, %y, %y;",
    "sqrt.rn.ftz.f32 %x, %low;",
]
CELL = "mov.u32 %r2, cells; mad.lo.u32 %r2, %t, 4, %r2;"
OWN = "mad.wide.u32 %d0, %t, 4, %in;"
SIGN = "shr.u32 %r0, %r0, 31;"
LOOKS = {
    "a store as an integer": ("mov.b32 %r0, %x;", NAN),
    "a shift": (f"mov.b32 %r0, %x; {SIGN}", 0),
    "a comparison": ("mov.b32 %r0, %x; setp.gt.s32 %p0, %r0, 0; selp.u32 %r0, 5, 6, %p0;", 5),
    "a mask": ("mov.b32 %r0, %x; xor.b32 %r0, %r0, 0x80000000;", 0xFFFFFFFF),
    "copysign": ("copysign.f32 %y, %x, %one; cvt.rzi.s32.f32 %r0, %y;", 1),
    "packing": ("mov.b64 %d0, {%one, %x}; shr.u64 %d0, %d0, 33; cvt.u32.u64 %r0, %d0;", NAN >> 1),
    "unpacking": ("mov.b32 {%g, %h}, %x; cvt.u32.u16 %r0, %h;", 0x7FFF),
    "as f64": (f"cvt.f64.f32 %wide, %x; mov.b64 {{%r1, %r0}}, %wide; {SIGN}", 0),
    "as f16": ("cvt.rn.f16.f32 %h, %x; cvt.u32.u16 %r0, %h;", 0x7FFF),
    "as bf16": ("cvt.rn.bf16.f32 %h, %x; cvt.u32.u16 %r0, %h;", 0x7FFF),
    "as two f16": ("cvt.rz.f16x2.f32 %r0, %x, %x; not.b32 %r0, %r0;", 0x80008000),
    "a shuffle": (f"mov.b32 %r0, %x; shfl.sync.bfly.b32 %r0, %r0, 1, 31, -1; {SIGN}", 0),
    "a reduction": ("mov.b32 %r0, %x; redux.sync.max.s32 %r0, %r0, -1;", NAN),
    "an atomic": ("mov.b32 %r0, %x; red.global.max.s32 [%in+16], %r0; ld.volatile.global.u32 %r0, [%in+16];", NAN),
    "shared memory": (f"{CELL} st.shared.f32 [%r2], %x; bar.sync 0; ld.shared.u32 %r0, [cells]; {SIGN}", 0),
    "global memory": (f"{OWN} st.global.f32 [%d0+32], %x; bar.sync 0; ld.global.s8 %r0, [%in+35];", 0x7F),
    "local memory": (
        """.local .align 4 .b32 kept[4]; mov.u32 %r2, kept; mov.u32 %r3, %tid.y; add.u32 %r3, %r3, %r2;
        st.local.f32 [%r3], %x; ld.local.u8 %r0, [%r2+3];""",
        0x7F,
    ),
    "a call": ("call (%r0), sign, (%x, %t);", 0),
    "after a loop": (
        f"mov.u32 %r1, %t; AGAIN: add.f32 %x, %x, %one; sub.u32 %r1, %r1, 9; setp.gt.s32 %p0, %r1, 0; @%p0 bra AGAIN;"
        f"mov.b32 %r0, %x; {SIGN}",
        0,
    ),
}
TOP = """.shared .align 4 .b32 cells[64];
.func (.reg .b32 %r) sign(.reg .f32 %x, .reg .b32 %n) { .reg .pred %p; .reg .b32 %less;
    mov.b32 %r, %x; shr.u32 %r, %r, 31; setp.eq.u32 %p, %n, 0; @%p ret;
    shr.u32 %less, %n, 1; call (%less), sign, (%x, %less); or.b32 %r, %r, %less; ret; }"""


def results(gpu, body, count=1):
    return run(gpu, SETUP + body, count, DATA.copy(), TOP)


def test_arithmetic_makes_one_nan(gpu):
    body = "".join(f"{maker} mov.b32 %r{i}, %x; not.b32 %r{i}, %r{i};" for i, maker in enumerate(MAKERS))
    assert results(gpu, body, len(MAKERS)) == [[0x80000000] * len(MAKERS)] * THREADS


@pytest.mark.parametrize("look", LOOKS)
def test_every_way_to_look(gpu, look):
    body, answer = LOOKS[look]
    assert results(gpu, "add.f32 %x, %nan, %zero;" + body) == [[answer]] * THREADS


def test_pairs_of_halves(gpu):
    body = """mov.b32 %r1, %nan; mov.b32 %r2, %zero; add.f16x2 %r0, %r1, %r2; not.b32 %r0, %r0;
        fma.rn.bf16x2 %r1, %r1, %r2, %r2; not.b32 %r1, %r1;"""
    assert results(gpu, body, 2) == [[0x8000DCBA, 0x8000FFFF]] * THREADS


def left_in_memory(gpu, body, count):
    """The words that a kernel leaves after DATA's first four, where no instruction of its own looks at them."""
    data = DATA.copy()
    run(gpu, SETUP + body + "mov.u32 %r0, 0;", 1, data, TOP, threads=1)
    return data[4 : 4 + count].tolist()


def test_a_later_kernel_finds_one_nan(gpu):
    body = "".join(f"{maker} st.global.f32 [%in+{16 + 4 * i}], %x;" for i, maker in enumerate(MAKERS))
    assert left_in_memory(gpu, body, len(MAKERS)) == [NAN] * len(MAKERS)


STORES = {
    "a vector": ("st.global.v4.f32 [%in+16], {%x, %nan, %one, %x};", [NAN, DATA_NAN, ONE, NAN]),
    "a generic address": ("st.f32 [%in+16], %x;", [NAN]),
    "a half": ("cvt.rn.f16.f32 %h, %x; st.global.b16 [%in+16], %h;", [0x7FFF]),
    "a pair of halves": (
        """mov.b32 %r1, %nan; mov.b32 %r2, %zero; add.f16x2 %r1, %r1, %r2; mov.b32 %r2, %low;
        fma.rn.f16x2 %r2, %r2, %r2, %r1; st.global.v2.b32 [%in+16], {%r1, %r2};""",
        [0x7FFF2345, 0x7FFF2345],
    ),
    "through shared memory": (
        f"{CELL} st.shared.f32 [%r2], %x; bar.sync 0; ld.shared.f32 %y, [cells]; st.global.f32 [%in+16], %y;",
        [NAN],
    ),
    "a sum in a loop": (
        """mov.f32 %y, 0f00000000; mov.u32 %r1, %t; setp.ne.u32 %p0, %t, 0; @%p0 bra DONE;
        AGAIN: add.f32 %y, %y, %x; add.u32 %r1, %r1, 1; setp.le.u32 %p0, %r1, %t; @%p0 bra AGAIN;
        DONE: st.global.f32 [%in+16], %y;""",
        [NAN],
    ),
    "a choice of a constant NaN": (
        f"setp.eq.u32 %p0, %t, 0; selp.f32 %y, 0f{DATA_NAN:X}, %x, %p0; st.global.f32 [%in+16], %y;",
        [DATA_NAN],
    ),
    "an atomic addition of a NaN": ("red.global.add.f32 [%in+16], %nan; red.global.add.f32 [%in+16], %one;", [NAN]),
    "an atomic addition of infinities": (
        "red.global.add.f32 [%in+16], %low; red.global.add.f32 [%in+16], 0f7F800000;",
        [NAN],
    ),
}


@pytest.mark.parametrize("store", STORES)
def test_every_way_to_leave_a_nan(gpu, store):
    body, answer = STORES[store]
    assert left_in_memory(gpu, "add.f32 %x, %nan, %zero;" + body, len(answer)) == answer


INFINITIES = "mov.b32 %r1, 0x7c007c00; mov.b32 %r2, %zero; mov.u32 %r3, 0;"
MMA = "mma.sync.aligned.m16n8k8.row.col.{0}.f16.f16.{0} {1}, {{%r1, %r1}}, {{%r2}}, {1};".format
SUMS, EIGHT = "{%r4, %r5, %r6, %r7}", "{%r4, %r5, %r6, %r7, %r8, %r9, %r10, %r11}"
ZEROS = "".join(f"mov.b32 %r{i}, 0;" for i in range(4, 12))
A, B = ("{" + ", ".join([name] * 8) + "}" for name in ("%r1", "%r2"))
WMMA = f"wmma.mma.sync.aligned.row.col.m16n16k16.{{0}}.{{0}} {{1}}, {{{A}}}, {{{B}}}, {{1}};".format
STORE_SUMS = "wmma.store.d.sync.aligned.row.m16n16k16.global.{} [%in+32], {};".format
LOOP = """setp.gt.u32 %p0, %r2, 9; @%p0 bra DONE; AGAIN: {} add.u32 %r3, %r3, 1;
    setp.le.u32 %p0, %r3, %r2; @%p0 bra AGAIN; DONE: st.global.b32 [%in+32], %r4;""".format
IN_CELLS = f"add.f32 %x, %nan, %zero; {CELL} st.shared.f32 [%r2], %x; fence.proxy.async; bar.sync 0;"
BY_WARPS = {
    "mma": (f"{MMA('f32', SUMS)} st.global.b32 [%in+32], %r7;", NAN),
    "mma of halves": (f"{MMA('f16', '{%r4, %r5}')} st.global.b32 [%in+32], %r5;", 0x7FFF7FFF),
    "mma in a loop": (LOOP(MMA("f32", SUMS)), NAN),
    "halves in a loop": (
        "cvt.rn.f16.s32 %h, %r3; mov.b32 %r4, {%h, %h};" + LOOP(MMA("f16", "{%r4, %r5}")),
        0x7FFF7FFF,
    ),
    "wmma": (WMMA("f32", EIGHT) + STORE_SUMS("f32", EIGHT), NAN),
    "wmma of halves": (WMMA("f16", SUMS) + STORE_SUMS("f16", SUMS), 0x7FFF7FFF),
    "a scaled fragment": ("mul.f32 %x, %low, %zero;" + STORE_SUMS("f32", "{" + ", ".join(["%x"] * 8) + "}"), NAN),
    "a fragment that is only moved": (STORE_SUMS("f32", "{" + ", ".join(["%nan"] * 8) + "}"), DATA_NAN),
    "ldmatrix": (
        f"{IN_CELLS} ldmatrix.sync.aligned.m8n8.x1.shared.b16 {{%r4}}, [cells]; st.global.b32 [%in+32], %r4;",
        NAN,
    ),
    "a bulk copy": (
        f"""{IN_CELLS} cp.async.bulk.global.shared::cta.bulk_group [%in+32], [cells], 16;
        cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;""",
        NAN,
    ),
}


@pytest.mark.parametrize("way", BY_WARPS)
def test_matrices_and_bulk_copies_leave_one_nan(gpu, way):
    """A product's is that of Microsoft's MMA-Sim, which models NVIDIA's tensor cores bit for bit."""
    body, answer = BY_WARPS[way]
    data, top = np.pad(DATA, (0, 256)), ".shared .align 16 .b32 cells[64];"
    run(gpu, SETUP + INFINITIES + ZEROS + body + "mov.u32 %r0, 0;", 1, data, top, "sm_90", threads=32)
    assert data[8] == answer


def test_a_nan_that_is_only_moved_keeps_its_bits(gpu):
    body = f"""div.rn.f32 %y, %zero, %zero; and.b32 %r1, %t, 1; setp.eq.u32 %p0, %r1, 0; selp.f32 %x, %nan, %y, %p0;
        {CELL} st.shared.f32 [%r2], %x; ld.volatile.shared.u32 %r0, [%r2]; not.b32 %r0, %r0;"""
    assert results(gpu, body) == [[~DATA_NAN & 0xFFFFFFFF], [0x80000000]] * (THREADS // 2)


@pytest.mark.parametrize("kind", ["u16", "s16", "u32", "s32", "u64", "s64"])
def test_division_by_zero_gives_all_ones(gpu, kind):
    bits = kind[1:]
    body = f".reg .b{bits} %a, %z, %q; ld.global.b{bits} %z, [%in+16]; ld.global.b{bits} %a, [%in+8];"
    body += "".join(
        f"{name}.{kind} %q, %a, %z; setp.eq.s{bits} %p0, %q, -1; selp.u32 %r{i}, 1, 0, %p0;"
        for i, name in enumerate(("div", "rem"))
    )
    assert results(gpu, body, 2) == [[1, 1]] * THREADS


def test_fns_finds_nothing_beyond_the_word(gpu):
    assert results(gpu, "add.u32 %r1, %t, 33; fns.b32 %r0, 0x4d, %r1, 1;")[0] == [0xFFFFFFFF]


def test_a_shuffle_reads_zero_from_a_lane_that_has_exited(gpu):
    body = """add.u32 %r2, %t, 100; st.volatile.global.u32 [%in+16], %r2; and.b32 %r3, %t, 16; setp.ne.u32 %p0, %r3, 0;
        @%p0 exit; shfl.sync.idx.b32 %r0, %r2, 20, 31, -1; shfl.sync.down.b32 %r1, %r2, 16, 31, -1;"""
    assert results(gpu, body, 2) == [[0, 0]] * THREADS
