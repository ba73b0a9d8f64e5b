"""mov, ld, st and addresses, in every state space."""

import struct

import numpy as np
import pytest
from support.forms import Form, check, fields, join, signed, wrap
from support.kernels import THREADS, TID, run

TYPES = "b8 b16 b32 b64 u8 u16 u32 u64 s8 s16 s32 s64 f32 f64".split()
# Each thread has 16 bytes in each space, at these addresses.
DECLARATIONS = ".shared .align 16 .b8 tile[1024];"
PROLOGUE = """
.local .align 16 .b8 frame[16];
.reg .b32 %shared; .reg .b64 %local, %flatShared, %flatLocal;
mov.u32 %shared, tile; mad.lo.u32 %shared, %thread, 16, %shared;
mov.u64 %local, frame;
cvt.u64.u32 %flatShared, %shared; cvta.shared.u64 %flatShared, %flatShared;
cvta.local.u64 %flatLocal, frame;
"""
PLACES = [(".global", "%scratch"), (".shared", "%shared"), (".local", "%local")]
PLACES += [("", address) for address in ("%scratch", "%flatShared", "%flatLocal")]


def check_memory(gpu, forms):
    check(gpu, forms, cases=64, declarations=DECLARATIONS, prologue=PROLOGUE)


def extended(value, kind):
    bits = int(kind[1:])
    return signed(value, bits) if kind[0] == "s" else wrap(value, bits)


def test_moves(gpu):
    kinds = ["pred", *(kind for kind in TYPES if kind[1:] != "8")]
    forms = [Form(f"mov.{kind} %0, %1", kind, kind, lambda a: a) for kind in kinds]
    wide = ".reg .b128 w, x; "
    forms += [
        Form("mov.b32 %0, {%1, %2}", "b32", "b16 b16", lambda *v: join(v, 16)),
        Form("mov.b64 %0, {%1, %2}", "b64", "b32 b32", lambda *v: join(v, 32)),
        Form("mov.b64 %0, {%1, %2, %3, %4}", "b64", "b16 b16 b16 b16", lambda *v: join(v, 16)),
        Form("mov.b32 {%0, %1}, %2", "b16 b16", "b32", lambda a: fields(a, 16)),
        Form("mov.b64 {_, %0}, %1", "b32", "b64", lambda a: a >> 32),
        Form(".reg .b8 b<4>; mov.b32 {b0, b1, b2, b3}, %1; mov.b32 %0, {b3, b2, b1, b0}", "b32", "b32",
             lambda a: join(fields(a, 8)[::-1], 8)),
        Form(wide + "mov.b128 w, {%4, %5}; mov.b128 x, w; mov.b128 {%0, %1, %2, %3}, x", "b32 b32 b32 b32", "b64 b64",
             lambda a, b: (a, a >> 32, b, b >> 32)),
        Form(".reg .v2 .b32 v; mov.v2.b32 v, {%2, %3}; mov.v2.b32 {v.x, v.g}, {v.y, v.r}; mov.v2.b32 {%0, %1}, v",
             "b32 b32", "b32 b32", lambda a, b: (b, a)),
        Form("mov.b32 %0, %1; @%3 mov.b32 %0, %2; @!%3 not.b32 %0, %0", "b32", "b32 b32 pred",
             lambda a, b, p: b if p else ~a),
    ]  # fmt: skip
    check(gpu, forms, cases=64)


def test_narrow_loads_extend_and_narrow_stores_leave_the_rest(gpu):
    forms = []
    for space, at in PLACES:
        for kind in TYPES:
            size = int(kind[1:]) // 8
            offset = 8 - size
            fill = f"st{space}.b64 [{at}], %1; "
            forms.append(
                Form(fill + f"ld{space}.{kind} %0, [{at}+{offset}]", "b64", "b64",
                     lambda a, kind=kind, offset=offset: extended(a >> 8 * offset, kind), immediates=0)
            )  # fmt: skip
            if kind[0] == "u":
                forms.append(
                    Form(fill + f"st{space}.{kind} [{at}+{offset}], %2; ld{space}.b64 %0, [{at}]", "b64", "b64 b64",
                         lambda a, b, offset=offset: wrap(a, 8 * offset) | b << 8 * offset, immediates=0)
                )  # fmt: skip
    check_memory(gpu, forms)


def test_vectors(gpu):
    forms = []
    for space, at in PLACES:
        fill = f"st{space}.v2.b64 [{at}], {{%4, %5}}; "
        for kind in ("s8", "u16", "b32"):
            bits = int(kind[1:])
            forms.append(
                Form(fill + f"ld{space}.v4.{kind} {{%0, %1, %2, %3}}, [{at}]", "b32 b32 b32 b32", "b64 b64",
                     lambda a, b, kind=kind, bits=bits: [extended((a | b << 64) >> i * bits, kind) for i in range(4)],
                     immediates=0)
            )  # fmt: skip
        forms.append(
            Form(f".reg .b128 w; mov.b128 w, {{%2, %3}}; st{space}.b128 [{at}], w; "
                 f"ld{space}.v2.b64 {{%1, _}}, [{at}]; ld{space}.b128 w, [{at}]; mov.b128 {{_, %0}}, w",
                 "b64 b64", "b64 b64", lambda a, b: (b, a), immediates=0)
        )  # fmt: skip
    check_memory(gpu, forms)


def test_cache_and_ordering_modifiers_keep_the_value(gpu):
    pairs = [("weak", "weak"), ("wb", "ca"), ("cg", "cg"), ("cs", "cs"), ("wt", "cv"), ("weak", "lu")]
    pairs += [("volatile", "volatile"), ("L1::no_allocate", "L1::evict_last.L2::128B")]
    pairs += [(f"relaxed.{scope}", f"relaxed.{scope}") for scope in ("cta", "sys")]
    pairs += [(f"release.{scope}", f"acquire.{scope}") for scope in ("cta", "cluster", "gpu", "sys")]
    forms = [
        Form(f"st.{st}{space}.v2.{kind} [{at}], {{%2, %3}}; ld.{ld}{space}.v2.{kind} {{%0, %1}}, [{at}]",
             f"{kind} {kind}", f"{kind} {kind}", lambda a, b: (a, b), immediates=0)
        for kind in ("f32", "b64")
        for st, ld in pairs
        for space, at in (PLACES[0], PLACES[1], PLACES[4])
        if space == ".global" or "L1::" not in st
    ]  # fmt: skip
    hints = """.reg .b64 policy;
        createpolicy.fractional.L2::evict_last.b64 policy, 0.5;
        createpolicy.range.L2::evict_last.L2::evict_first.b64 policy, [%scratch], 16, 32;
        createpolicy.cvt.L2.b64 policy, policy;
        st.global.L2::cache_hint.b32 [%scratch], %1, policy;
        prefetch.global.L2 [%scratch]; prefetchu.L1 [%scratch];
        ld.mmio.relaxed.sys.global.b32 %0, [%scratch]"""
    check_memory(gpu, [*forms, Form(hints, "b32", "b32", lambda a: a)])


def test_hints_for_whole_cache_lines(gpu):
    body = """applypriority.global.L2::evict_normal [%in], 128; ld.global.u32 %r0, [%in]; bar.sync 0;
        prefetch.tensormap [%in]; discard.global.L2 [%in+128], 128;"""
    assert run(gpu, body, 1, np.full(64, 7, np.uint32), target="sm_90") == [[7]] * THREADS


@pytest.mark.parametrize(("count", "target"), [(4, "sm_80"), (8, "sm_100")])
def test_read_only_loads(gpu, count, target):
    data = np.arange(100, 100 + 8 * THREADS, dtype=np.uint32)
    body = f"""mad.wide.u32 %d0, %t, 32, %in;
        ld.global.nc.v{count}.b32 {{%r0, {"_, " * (count - 2)}%r1}}, [%d0];
        ldu.global.u32 %r2, [%in+8];"""
    assert run(gpu, body, 3, data, target=target) == [[100 + 8 * t, 99 + count + 8 * t, 102] for t in TID]


def test_a_sink_in_a_store_keeps_memory(gpu):
    body = """mad.wide.u32 %d0, %t, 32, %in;
        st.global.v8.b32 [%d0], {%t, _, %t, %t, %t, %t, %t, _};
        ld.global.v2.b32 {%r0, %r1}, [%d0];"""
    assert run(gpu, body, 2, np.full(8 * THREADS, 9, np.uint32), target="sm_100") == [[t, 9] for t in TID]


@pytest.mark.parametrize("address", ["%d0", "%r5"])
def test_constant_addresses_of_either_width(gpu, address):
    bits = 64 if address == "%d0" else 32
    step = "mad.wide.u32 %d0, %r6, 4, %d0" if bits == 64 else "mad.lo.u32 %r5, %r6, 4, %r5; cvt.u64.u32 %d0, %r5"
    body = f"""and.b32 %r6, %t, 3; mov.u{bits} {address}, second; {step};
        ld.const.u32 %r0, [{address}];
        cvta.const.u64 %d1, %d0; ld.u32 %r1, [%d1];
        cvta.to.const.u64 %d1, %d1; ld.const.u32 %r2, [%d1];
        ld.const.u32 %r3, second[%r6]; ld.const.u32 %r4, first[1];"""
    top = ".const .u32 first[2] = {1, 2}; .const .u32 second[4] = {10, 20, 30, 40};"
    assert run(gpu, body, 5, top=top) == [[10 * (t % 4 + 1)] * 4 + [2] for t in TID]


def test_an_address_may_be_global_on_one_path_only(gpu):
    body = """and.b32 %r1, %t, 1; setp.eq.u32 %p0, %r1, 0;
        mov.u32 %r2, tile; mad.lo.u32 %r2, %t, 4, %r2; st.shared.u32 [%r2], 77;
        cvta.shared.u64 %d0, tile; selp.b64 %d0, %in, %d0, %p0;
        mad.wide.u32 %d1, %t, 8, %in; st.global.u64 [%d1+512], %d0; ld.volatile.global.u64 %d0, [%d1+512];
        mad.wide.u32 %d0, %t, 4, %d0;
        isspacep.global %p1, %d0; cvta.to.global.u64 %d2, %d0;
        @%p1 ld.global.u32 %r0, [%d2];
        @!%p1 ld.u32 %r0, [%d0];
        isspacep.shared %p1, %r2; cvta.to.shared.u64 %d2, %d0;
        @!%p0 ld.shared.u32 %r1, [%d2];"""
    got = run(gpu, body, 2, np.arange(4 * THREADS, dtype=np.uint32), top=".shared .u32 tile[64];")
    assert got == [[77, 77] if t % 2 else [t, 0] for t in TID]


def test_the_distance_between_two_variables_leads_from_one_to_the_other(gpu):
    body = """.local .u32 a[4], b[4];
        mov.u64 %d0, a; mov.u64 %d1, b; sub.u64 %d1, %d1, %d0; add.u64 %d0, %d0, %d1;
        st.local.u32 [b], 1; st.local.u32 [%d0], %t; ld.local.u32 %r0, [b];"""
    assert run(gpu, body, 1) == [[t] for t in TID]


def test_constant_expressions_and_initialisers(gpu):
    values = {
        "-7 / 2": -3, "-7 % 5": (2**64 - 7) % 5, "-8 >> 1": -4, "~0 >> 60": 15, "-1 < 1U": 0, "(.s64) ~0 < 0": 1,
        "1 + 2 * 3 << 1": 14, "6 & 3 ^ 1 | 8": 11, "!5 || 2 && 0": 0, "0 ? 1 : 2 ? 3 : 4": 3, "1.5 > .5e1": 0,
        "0xff00(0x1234)": 0x12,
    }  # fmt: skip
    top = f""".global .s64 numbers[] = {{{", ".join(values)}}};
        .global .v2 .f32 reals[2] = {{{{1e-1, -.5}}, {{0f40490FDB, 1.0 / 8.0}}}};
        .global .u8 packed[10] = {{7, {", ".join(f"{0xFF << 8 * i:#x}(generic(reals)+8)" for i in range(8))}, 9}};"""
    body = f"""rem.u32 %r5, %t, {len(values)}; ld.global.u32 %r0, numbers[%r5];
        and.b32 %r5, %t, 3; mov.u64 %d0, reals; mad.wide.u32 %d0, %r5, 4, %d0; ld.global.b32 %r1, [%d0];
        mov.b64 %d0, 0;"""
    body += "".join(f"ld.global.u8 %d1, [packed+{8 - i}]; mad.lo.u64 %d0, %d0, 256, %d1;" for i in range(8))
    reals = np.array([0.1, -0.5, np.pi, 0.125], np.float32).view(np.uint32).tolist()
    numbers = [wrap(value, 32) for value in values.values()]
    got = run(gpu, body + "ld.b32 %r2, [%d0]; ld.global.u8 %r3, packed[9];", 4, top=top)
    assert got == [[numbers[t % len(numbers)], reals[t % 4], reals[2], 9] for t in TID]


def test_a_table_of_plain_and_other_numbers(gpu):
    values = [
        ("7", 7), ("0", 0), ("12", 12), ("010", 8), ("0x10", 16), ("5", 5), ("3 + 4", 7), ("9U", 9), ("-1", 2**64 - 1),
        ("9999999999999999999", 10**19 - 1), ("18446744073709551615", 2**64 - 1), ("255(258)", 2), ("6 ", 6),
        ("\n 8", 8), ("/* 1, */ 2", 2), ("4", 4),
    ]  # fmt: skip
    top = f""".global .u64 wide[] = {{{", ".join(text for text, _ in values)}}};
        .global .u8 rows[2][4] = {{{{1,2,259,4}}, {{5, 6, 7, 8}}}};"""
    body = """and.b32 %r5, %t, 15; ld.global.u64 %d0, wide[%r5]; mov.b64 {%r0, %r1}, %d0;
        and.b32 %r5, %t, 7; ld.global.u8 %r2, rows[%r5];"""
    rows = [1, 2, 3, 4, 5, 6, 7, 8]
    assert run(gpu, body, 3, top=top) == [[*divmod(values[t % 16][1], 2**32)[::-1], rows[t % 8]] for t in TID]


@pytest.mark.parametrize("kind", ["u16", "u32"])
def test_a_local_array_that_many_branches_write(gpu, kind):
    size = int(kind[1:]) // 8
    writes = [(n * 7 % 32, n * 5 % 6, 100 + n) for n in range(80)]
    body = f".local .align 4 .{kind} table[6];"
    body += "".join(f"st.local.{kind} [table+{size * place}], {place};" for place in range(6))
    for n, (thread, place, value) in enumerate(writes):
        body += f"setp.ne.u32 %p0, %t, {thread}; @%p0 bra past{n};"
        body += f"st.local.{kind} [table+{size * place}], {value}; past{n}:"
    body += f"rem.u32 %r1, %t, 6; ld.local.{kind} %r0, table[%r1]; ld.local.{kind} %r1, [table+{size}];"
    tables = {t: list(range(6)) for t in TID}
    for thread, place, value in writes:
        tables[thread][place] = value
    assert run(gpu, body, 2) == [[tables[t][t % 6], tables[t][1]] for t in TID]


@pytest.mark.parametrize("count", [4, 8000])
def test_kernel_parameters(gpu, count):
    ptx = f""".version 8.5\n.target sm_80
    .func (.reg .b32 y) peek(.reg .b64 at) {{ ld.u32 y, [at]; }}
    .entry k(.param .s8 tiny, .param .u64 .ptr.global.align 16 out, .param .u16 half,
             .param .align 16 .u32 table[{count}], .param .b64 pair) {{
      .reg .b32 r<8>; .reg .b64 d<3>; .reg .pred p;
      ld.param.s8 r0, [tiny]; ld.param.u16 r1, [half]; ld.param.u32 r2, [pair+4];
      mov.u64 d0, table; mov.u32 r3, %tid.x; mad.wide.u32 d0, r3, 4, d0;
      ld.param.u32 r3, [d0+{4 * count - 4}];
      cvta.param.u64 d1, d0; call (r4), peek, (d1);
      ld.param.u64 d2, [out];
      isspacep.param p, d1; selp.u32 r5, 1, 0, p; isspacep.param p, d2; selp.u32 r6, 1, 0, p;
      mov.u32 r7, table; ld.param.u32 r7, [r7+4];
      st.global.v4.u32 [d2], {{r0, r1, r2, r3}}; st.global.v4.u32 [d2+16], {{r4, r5, r6, r7}};
    }}"""
    out, table = np.zeros(8, np.int32), np.arange(50, 50 + count, dtype=np.uint32).tobytes()
    gpu.load(ptx).launch("k", np.int8(-3), out, np.uint16(60000), table, struct.pack("<II", 5, 6))
    assert out.tolist() == [-3, 60000, 6, 49 + count, 50, 1, 0, 51]


def test_variables_keep_their_values_between_launches(gpu):
    ptx = """.version 8.5\n.target sm_80
    .global .attribute(.managed) .u32 managed = 40;
    .entry k(.param .u64 out) {
      .global .u32 calls;
      .reg .b32 r<2>; .reg .b64 d;
      ld.global.u32 r0, [calls]; add.u32 r0, r0, 1; st.global.u32 [calls], r0;
      ld.u32 r1, [managed]; add.u32 r1, r1, 2; st.u32 [managed], r1;
      ld.param.u64 d, [out]; st.global.v2.u32 [d], {r0, r1};
    }"""
    module, out = gpu.load(ptx), np.zeros(2, np.uint32)
    for _ in range(3):
        module.launch("k", out)
    assert out.tolist() == [3, 46]


def test_a_sign_extended_integer_read_as_a_float(gpu):
    """LLVM would fold the extension into the comparison, and lose its sign."""
    forms = [
        Form(f".reg .b32 x; {extend}; setp.nan.f32 %0, x, x", "pred", kind, lambda a: a < 0, immediates=0)
        for extend, kind in (("cvt.s32.s16 x, %1", "s16"), ("shr.s32 x, %1, 16", "s32"), ("shr.s32 x, %1, 24", "s32"))
    ]
    check(gpu, forms, cases=64)


@pytest.mark.parametrize(
    "rebuild",
    [
        "mad.lo.u64 %d0, %d2, 1 << 32, %d1",
        "shl.b64 %d2, %d2, 16; shl.b64 %d2, %d2, 16; add.u64 %d0, %d2, %d1",
        "shl.b64 %d2, %d2, 16; shl.b64 %d2, %d2, 16; or.b64 %d0, %d2, %d1",
    ],
)
def test_a_generic_address_put_together_from_halves(gpu, rebuild):
    body = f"""st.shared.u32 [word], 77; cvta.shared.u64 %d0, word; st.volatile.global.u64 [%out], %d0;
        ld.volatile.global.u32 %d1, [%out]; ld.volatile.global.u32 %d2, [%out+4];
        {rebuild}; ld.u32 %r0, [%d0]; mov.u32 %r1, 0;"""
    assert run(gpu, body, 2, top=".shared .u32 word;") == [[77, 0]] * THREADS


ARRAYS = {
    "shared": ".shared .u32 array[512]; mov.u64 %d0, array; mad.wide.u32 %d0, %t, 32, %d0;",
    "local": ".local .u32 array[400]; mov.u64 %d0, array;",
}


@pytest.mark.parametrize("space", ARRAYS)
@pytest.mark.parametrize("address", ["narrow", "wide", "generic"])
def test_a_loop_that_steps_below_an_array(gpu, space, address):
    """On NVIDIA, no array is so near address zero that this wraps."""
    kind, start, at = ("u32", "%r4", "%r5") if address == "narrow" else ("u64", "%d0", "%d1")
    setup = {"narrow": "cvt.u32.u64 %r4, %d0;", "wide": "", "generic": f"cvta.{space}.u64 %d0, %d0;"}[address]
    modifier = "" if address == "generic" else f".{space}"
    body = f"""{ARRAYS[space]} {setup} ld.global.{kind} {at}, [%in]; add.{kind} {at}, {at}, {start}; mov.u32 %r0, 0;
        again: st{modifier}.u32 [{at}], %t; add.u32 %r0, %r0, 1;
        sub.{kind} {at}, {at}, 4; setp.ge.{kind} %p0, {at}, {start}; @%p0 bra again;"""
    assert run(gpu, body, 1, np.uint64([28])) == [[8]] * THREADS


@pytest.mark.parametrize("space", ARRAYS)
@pytest.mark.parametrize("below", [1, 4, 4096])
def test_a_generic_pointer_below_an_array(gpu, space, below):
    """It goes through memory, so the compiler cannot add the offset first."""
    body = f"""{ARRAYS[space]} cvta.{space}.u64 %d1, %d0; sub.u64 %d1, %d1, {below};
        mad.wide.u32 %d2, %t, 8, %in; st.volatile.global.u64 [%d2], %d1; ld.volatile.global.u64 %d1, [%d2];
        st.u32 [%d1+{below}], %t; ld.{space}.u32 %r0, [%d0];"""
    assert run(gpu, body, 1, np.zeros(THREADS, np.uint64)) == [[t] for t in TID]
