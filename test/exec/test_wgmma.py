"""wgmma, against the manual's layouts of registers and of shared memory."""

import itertools
from dataclasses import dataclass, replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import matrices as mx
from support.matrices import Form

HEADER = ".version 8.4\n.target sm_90a\n.address_size 64\n"
TILE_BYTES = 20 * 1024
MODES = {16: 0, 128: 1, 64: 2, 32: 3}


@dataclass(frozen=True)
class Tile:
    """A matrix descriptor. A width of 16 bytes is no swizzle."""

    width: int = 128
    transposed: bool = False
    start: int = 0
    leading: int = 2048
    stride: int = 1024
    phase: int = 0

    def __str__(self):
        return f"{self.width}{'t' * self.transposed}+{self.start}^{self.phase}"

    @property
    def descriptor(self):
        fields = self.start >> 4 | self.leading >> 4 << 16 | self.stride >> 4 << 32
        return fields | self.phase << 49 | MODES[self.width] << 62

    def read(self, memory, kind, rows, terms):
        """The raw elements, by row of A or column of B, and by term."""
        bits = mx.bits_of(kind)
        row, term = np.indices((rows, terms))
        line, byte = (term, row * bits // 8) if self.transposed else (row, term * bits // 8)
        by_lines, by_widths = self.stride, self.leading
        if self.transposed and self.width == 16:
            by_lines, by_widths = by_widths, by_lines
        at = self.start + line % 8 * self.width + line // 8 * by_lines + byte % self.width
        at += byte // self.width * by_widths
        at ^= ((at >> 7) - self.phase) % (self.width // 16) << 4
        return mx.unpack(memory, kind)[at * 8 // bits + term % 8 * (bits == 1)]


@dataclass(frozen=True)
class Case:
    form: Form
    a: Tile | None  # Or else in registers.
    b: Tile
    signs: tuple = (1, 1)
    accumulates: bool = True
    known: bool = True  # Whether the descriptors and the choice to accumulate are constants.
    threads: int = 128
    directive: str = ""

    def __str__(self):
        return f"{self.form}-{self.a}-{self.b}-{self.threads}{'' if self.known else '-unknown'}"

    @property
    def instruction(self):
        form, sparse = self.form, self.form.selector is not None
        operands = [mx.registers("d", self.sums), "%da" if self.a else mx.registers("a", 4), "%db"]
        operands += ["%e0", form.selector] * sparse + [int(self.accumulates) if self.known else "%p"]
        if not mx.is_integer(form.a):
            operands += self.signs
        if mx.bits_of(form.a) == 16:
            operands += [int(tile.transposed) for tile in (self.a, self.b) if tile]
        opcode = f"wgmma.mma_async{'.sp' * sparse}.sync.aligned.{form.shape}.{form.c}.{form.a}.{form.b}{form.modifiers}"
        return f"{opcode} {', '.join(map(str, operands))};"

    @property
    def sums(self):
        return self.form.n * mx.bits_of(self.form.c) // 64


def fill(name, size):
    """Copies the parameter's array into the shared one of that name."""
    return f"""{{ .reg .b32 %i, %to, %n, %v<4>; .reg .b64 %from; shl.b32 %i, %t, 4; mov.u32 %n, %ntid.x;
        again: cvt.u64.u32 %from, %i; add.u64 %from, %from, %p{name}; ld.global.v4.b32 {mx.registers("v", 4)}, [%from];
        mov.u32 %to, {name}; add.u32 %to, %to, %i; st.shared.v4.b32 [%to], {mx.registers("v", 4)};
        mad.lo.u32 %i, %n, 16, %i; setp.lt.u32 %p, %i, {size}; @%p bra again; }}"""


def kernel_of(case):
    body = ".reg .b64 %da, %db, %base; .reg .b32 %keep, %a<4>, %e<1>;" + f".reg .b32 %d<{case.sums}>;"
    for i, (name, tile) in enumerate({"a": case.a or Tile(), "b": case.b}.items()):
        body += f".shared .align 1024 .b8 s{name}[{TILE_BYTES}];" + fill(f"s{name}", TILE_BYTES)
        body += f"mov.b64 %d{name}, {tile.descriptor};" if case.known else f"ld.global.b64 %d{name}, [%px+{8 * i}];"
        body += f"mov.u64 %base, s{name}; shr.u64 %base, %base, 4; add.u64 %d{name}, %d{name}, %base;"
    body += "fence.proxy.async; bar.sync 0;"
    body += f"setp.ge.u32 %p, %t, {case.threads // 128 * 128}; @%p ret;"
    body += "ld.global.b32 %keep, [%px+16]; setp.ne.u32 %p, %keep, 0;"
    body += mx.per_thread("ld", "a", "pa", 4) + mx.per_thread("ld", "e", "pe", 1)
    body += mx.per_thread("ld", "d", "pc", case.sums)
    body += f"wgmma.fence.sync.aligned; {case.instruction}"
    body += "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"
    body += mx.per_thread("st", "d", "pd", case.sums)
    text = mx.kernel("k", "odd", ["psa", "psb", "px", "pa", "pe", "pc", "pd"], body)
    return HEADER + text.replace("pd)", f"pd) {case.directive}", 1)


def random_memory(rng, kind):
    return mx.pack(mx.random_codes(rng, kind, TILE_BYTES * 8 // mx.bits_of(kind)), kind)


def check(gpu, case):
    rng, form, warps = np.random.default_rng(1), case.form, case.threads // 128 * 4
    memories = random_memory(rng, form.a), random_memory(rng, form.b)
    stored = form.k if form.selector is None else form.k // 2
    a = in_registers = mx.random_codes(rng, form.a, (warps, 16, stored))
    if case.a:
        a = np.resize(case.a.read(memories[0], form.a, 64, stored), a.shape)
    dense, metadata = mx.decode(a, form.a), np.zeros((warps, 32), np.uint32)
    if form.selector is not None:
        dense, metadata = mx.sparse_operand(rng, form, a, ordered=True)
    b = mx.decode(case.b.read(memories[1], form.b, form.n, form.k), form.b).T
    c = form.random_c(rng, (warps, 16, form.n))
    rows, columns = mx.places_of_c(16)
    places = np.tile(rows, form.n // 8), np.hstack([columns + first for first in range(0, form.n, 8)])

    unknowns = np.array([(case.a or Tile()).descriptor, case.b.descriptor, case.accumulates], np.uint64)
    a_words = mx.pack(in_registers[:, *mx.places_of_a(16, stored, form.a)], form.a)
    c_words = mx.pack(c[:, *places], form.c)
    d = np.zeros_like(c_words)
    gpu.load(kernel_of(case)).launch("k", *memories, unknowns, a_words, metadata, c_words, d, block=case.threads)
    expected = form.multiply(dense, b * np.prod(case.signs), mx.decode(c, form.c) * case.accumulates)
    assert_array_equal(mx.decode(mx.unpack(d, form.c), form.c), expected[:, *places])


TYPES = [
    Form(64, 16, 16, "f16", "f16", "f32"),
    Form(64, 24, 16, "f16", "f16", "f16"),
    Form(64, 8, 16, "bf16", "bf16", "f32"),
    Form(64, 16, 8, "tf32", "tf32", "f32"),
    Form(64, 16, 32, "e4m3", "e5m2", "f32"),
    Form(64, 8, 32, "e5m2", "e4m3", "f16"),
    Form(64, 16, 32, "s8", "s8", "s32"),
    Form(64, 8, 32, "u8", "s8", "s32", modifiers=".satfinite"),
    Form(64, 8, 256, "b1", "b1", "s32", modifiers=".and.popc"),
]
SPARSE = [replace(form, k=2 * form.k, selector=i % 2 * (mx.bits_of(form.a) >= 16)) for i, form in enumerate(TYPES[:-1])]
HALVES = TYPES[0]


def signs_of(i, form):
    return (1, 1) if mx.is_integer(form.a) else [(1, 1), (-1, 1), (1, -1), (-1, -1)][i % 4]


def layouts(form):
    for i, (width, transposed) in enumerate(itertools.product(MODES, [False, True])):
        tile = Tile(width, transposed, leading=2048 if transposed and width > 16 else 1280, stride=8 * width)
        yield Case(form, tile, replace(tile, start=1024), known=bool(i % 3))


CASES = [
    *(Case(form, Tile(), Tile(start=64)) for form in TYPES + SPARSE),
    *(Case(form, None, Tile(64), signs_of(i + 1, form), bool(i % 3)) for i, form in enumerate(TYPES + SPARSE)),
    *layouts(replace(HALVES, n=40)),
    *layouts(SPARSE[0]),
    # A tile may start inside the swizzle's pattern, and the pattern at any 128 bytes.
    *(
        Case(HALVES, Tile(width, start=start, phase=phase), Tile(width, True, start=start & ~127, phase=phase))
        for width, start, phase in [(128, 384 + 96, 0), (128, 384, 3), (64, 640 + 32, 5), (32, 128, 1), (16, 48, 0)]
    ),
    Case(replace(HALVES, n=256), Tile(), Tile(32, stride=256)),
    Case(replace(HALVES, n=136), None, Tile(transposed=True), directive=".reqntid 128"),
    Case(HALVES, Tile(), Tile(), (-1, 1), accumulates=False, known=False),
    Case(HALVES, Tile(), Tile(), threads=256, directive=".reqntid 256"),
    Case(HALVES, Tile(transposed=True), Tile(), threads=288),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_form(gpu, case):
    check(gpu, case)


def test_a_wait_covers_the_reads_of_the_whole_warpgroup(gpu):
    """CUTLASS lets one thread give a buffer back for its warpgroup. The first warp clears B, and the last is late."""
    body = f""".shared .align 1024 .b8 sb[1024]; .reg .b64 %db; .reg .b32 %d<4>, %at;
        mov.u32 %at, sb; mad.lo.u32 %at, %t, 4, %at; st.shared.b32 [%at], 0x3c003c00;
        mov.u64 %db, sb; shr.u64 %db, %db, 4; or.b64 %db, %db, {Tile(16, leading=128).descriptor};
        .reg .b32 %a; mov.b32 %a, 0x3c003c00;
        fence.proxy.async; bar.sync 0;
        setp.eq.u32 %p, %w, 3; mov.u32 %skip, 0; @!%p bra go;
        late: nanosleep.u32 200; add.u32 %skip, %skip, 1; setp.lt.u32 %p, %skip, 200; @%p bra late;
        go: wgmma.fence.sync.aligned;
        wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {mx.registers("d", 4)}, {{%a, %a, %a, %a}}, %db, 0, 1, 1, 0;
        wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;
        setp.eq.u32 %p, %w, 0; @%p st.volatile.shared.b32 [%at], 0;"""
    d = np.zeros((128, 4), np.float32)
    gpu.load(HEADER + mx.kernel("k", "odd", ["pd"], body + mx.per_thread("st", "d", "pd", 4))).launch("k", d, block=128)
    assert_array_equal(d, 16)


@pytest.mark.parametrize("n", [8, 64])
def test_a_product_reads_its_tile_before_the_barrier(gpu, n):
    """B is filled anew between two products that share A. If they are fused, one that follows the first moves too."""
    sums, tile = n // 2, Tile(16, leading=128, stride=256)

    def product(name, a, accumulates):
        return f"""wgmma.mma_async.sync.aligned.m64n{n}k16.f32.f16.f16 {mx.registers(name, sums)},
            {{{a}, {a}, {a}, {a}}}, %db, {accumulates}, 1, 1, 0;"""

    def with_tile(name, products):
        return f"""{mx.per_thread("ld", "b", name, 4)} st.shared.v4.b32 [%at], {mx.registers("b", 4)};
            fence.proxy.async; bar.sync 0; wgmma.fence.sync.aligned; {products}
            wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0; bar.sync 0;"""

    body = f""".shared .align 1024 .b8 sb[2048]; .reg .b64 %db;
        .reg .b32 %d<{sums}>, %e<{sums}>, %b<4>, %at, %one, %two;
        mov.u32 %at, sb; mad.lo.u32 %at, %t, 16, %at; mov.b32 %one, 0x3c003c00; mov.b32 %two, 0x40004000;
        mov.u64 %db, sb; shr.u64 %db, %db, 4; or.b64 %db, %db, {tile.descriptor};
        {with_tile("px", product("d", "%one", 0) + product("d", "%two", 1))} {with_tile("py", product("e", "%one", 0))}
        {mx.per_thread("st", "d", "pd", sums)} {mx.per_thread("st", "e", "pe", sums)}"""
    x, y = np.random.default_rng(1).integers(-8, 9, (2, 1024)).astype(np.float16).view(np.uint32)
    d, e = np.zeros((2, 128, sums), np.float32)
    gpu.load(HEADER + mx.kernel("k", "odd", ["px", "py", "pd", "pe"], body)).launch("k", x, y, d, e, block=128)
    columns = np.tile(np.hstack([mx.places_of_c(16)[1] + first for first in range(0, n, 8)]), (4, 1))
    for result, memory, factor in (d, x, 3), (e, y, 1):
        assert_array_equal(result, factor * mx.decode(tile.read(memory, "f16", n, 16), "f16").sum(1)[columns])


@pytest.mark.parametrize("writes", [False, True])
def test_a_copy_after_the_products_sees_what_the_barrier_orders(gpu, writes):
    """Its load may start before the products, but not if the block has written global memory."""
    body = f""".shared .align 1024 .b8 sb[2048]; .reg .b64 %db, %from; .reg .b32 %d<4>, %at, %a;
        mov.u32 %at, sb; mad.lo.u32 %at, %t, 4, %at; mov.b32 %a, 0x3c003c00; st.shared.b32 [%at], %a;
        mov.u64 %db, sb; shr.u64 %db, %db, 4; or.b64 %db, %db, {Tile(16, leading=128).descriptor};
        fence.proxy.async; bar.sync 0; wgmma.fence.sync.aligned;
        wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {mx.registers("d", 4)}, {{%a, %a, %a, %a}}, %db, 0, 1, 1, 0;
        wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;
        {"mad.wide.u32 %from, %t, 4, %px; st.global.b32 [%from], %d0;" * writes} bar.sync 0;
        xor.b32 %skip, %t, 127; mad.wide.u32 %from, %skip, 4, %px;
        cp.async.ca.shared.global [%at+1024], [%from], 4; cp.async.wait_all; bar.sync 0;
        ld.volatile.shared.b32 %d1, [%at+1024]; {mx.per_thread("st", "d", "pd", 4)}"""
    x, d = np.arange(128, dtype=np.float32), np.zeros((128, 4), np.float32)
    gpu.load(HEADER + mx.kernel("k", "odd", ["px", "pd"], body)).launch("k", x, d, block=128)
    assert_array_equal(d[:, 1], x[::-1])
    assert_array_equal(d[:, [0, 2, 3]], 16)
