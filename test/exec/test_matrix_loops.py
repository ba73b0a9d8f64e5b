"""Tiles of mma and wmma in loops, where products are fused, accumulators keep AMD's layout, and loads are redone."""

import itertools
from dataclasses import dataclass

import numpy as np
import pytest
from support import matrices as mx

STEPS = 2
# Each thread takes a ticket and adds it up, so a thread that ran twice would show in both sums.
COUNT = "atom.global.add.u32 %x, [%pn], 1; red.global.add.u32 [%pn+4], %x;"


@dataclass(frozen=True)
class Tile:
    """Each warp multiplies its own A (m by k, `STEPS` times over) by its own B, both copied to shared memory."""

    m: int
    n: int
    k: int
    kind: str = "f16"
    c: str = "f32"
    mma_k: int = 16
    transposed: str = ""  # The operands that lie across K.
    order: str = "rows"
    control: str = ""  # "uneven" gives odd warps one step fewer; before_step has the others.
    launch: str = "fixed"
    wmma: bool = False
    sparse: str = ""  # The variant of mma. A stores the first and third of each four, or for rows from 8 the last two.

    def __str__(self):
        return "-".join(str(value) for value in vars(self).values() if value)

    @property
    def size(self):
        return mx.bits_of(self.kind) // 8

    def shape(self, r):
        shape = self.m if r == "a" else self.n, STEPS * self.k
        return shape[::-1] if r in self.transposed else shape

    def offset(self, r, line, term):
        row, column = (term, line) if r in self.transposed else (line, term)
        return (row * self.shape(r)[1] + column) * self.size

    def bytes(self, r):
        return int(np.prod(self.shape(r))) * self.size


def ldmatrix_tiles(tile, r, group):
    """Loads %rLINE_TERM for each piece of 8 lines and 16 bytes, `group` pieces at a time."""
    terms = 16 // tile.size
    pieces = list(itertools.product(range(0, tile.shape(r)[r in tile.transposed], 8), range(0, tile.k, terms)))
    pitch = tile.shape(r)[1] * tile.size
    text = "".join(f".reg .b32 %{r}{line}_{term};" for line, term in pieces)
    for batch in (pieces[i : i + group] for i in range(0, len(pieces), group)):
        text += f"and.b32 %x, %t, 7; mad.lo.u32 %x, %x, {pitch}, %s{r}; bfe.u32 %y, %t, 3, 2; mov.u32 %z, 0;"
        text += "".join(
            f"setp.eq.u32 %p, %y, {i}; @%p mov.u32 %z, {tile.offset(r, *at)};" for i, at in enumerate(batch)
        )
        names = ", ".join(f"%{r}{line}_{term}" for line, term in batch)
        trans = ".trans" * (r in tile.transposed)
        text += f"add.u32 %x, %x, %z; ldmatrix.sync.aligned.m8n8.x{len(batch)}{trans}.shared.b16 {{{names}}}, [%x];\n"
    return text


def places(tile):
    width = 16 if tile.wmma else 8
    rows, columns, terms = range(0, tile.m, 16), range(0, tile.n, width), range(0, tile.k, tile.mma_k)
    if tile.order == "chains":
        return list(itertools.product(rows, columns, terms))
    if tile.order == "snake":
        return [(i, j, k) for k in terms for j in columns for i in rows[:: -1 if j // width % 2 else 1]]
    return [(i, j, k) for k in terms for i in rows for j in columns]


def accumulator(tile, i, j):
    return [f"%c{i}_{j}_{e}" for e in range((8 if tile.wmma else 4) * mx.bits_of(tile.c) // 32)]


def mma_step(tile):
    text = ldmatrix_tiles(tile, "a", 4) + ldmatrix_tiles(tile, "b", 4 if tile.order == "rows" else 2)
    for i, j, k in places(tile):
        terms = range(k, k + tile.mma_k, 16 // tile.size)
        a = [f"%a{i + half}_{term}" for term in terms for half in (0, 8)]
        b = [f"%b{j}_{term}" for term in terms]
        c = mx.braces(accumulator(tile, i, j))
        types = f"{tile.c}.{tile.kind}.{tile.kind}.{tile.c}"
        a, metadata = (a[: len(a) // 2], ", %metadata, 0") if tile.sparse else (a, "")
        opcode = f"mma{tile.sparse}.sync.aligned.m16n8k{tile.mma_k}.row.col.{types}"
        text += f"{opcode} {c}, {mx.braces(a)}, {mx.braces(b)}, {c}{metadata};\n"
    return text


def wmma_step(tile):
    shape, count = f"m16n16k{tile.mma_k}", {"f16": 8, "u8": 2}.get(tile.kind, 4)
    layouts = {"a": "col" if "a" in tile.transposed else "row", "b": "row" if "b" in tile.transposed else "col"}
    text, loaded = "", set()
    for i, j, k in places(tile):
        operands = []
        for r, line in (("a", i), ("b", j)):
            operands.append(mx.registers(name := f"{r}{line}_{k}_", count))
            if name not in loaded:
                loaded.add(name)
                text += (
                    f".reg .b32 %{name}<{count}>; wmma.load.{r}.sync.aligned.{layouts[r]}.{shape}.shared.{tile.kind}"
                )
                text += f" {operands[-1]}, [%s{r}+{tile.offset(r, line, k)}], {tile.shape(r)[1]};\n"
        c = mx.braces(accumulator(tile, i, j))
        types = f"{tile.c}.{tile.c}" if tile.kind == "f16" else f"{tile.c}.{tile.kind}.{tile.kind}.{tile.c}"
        text += (
            f"wmma.mma.sync.aligned.{layouts['a']}.{layouts['b']}.{shape}.{types} {c}, {', '.join(operands)}, {c};\n"
        )
    return text


def before_step(tile, registers):
    if tile.control == "scaled":  # By the row, as attention does.
        factors = "bfe.u32 %x, %t, 2, 2; cvt.rn.f32.u32 %y, %x; add.f32 %z, %y, 0f3f800000;"
        return factors + "".join(f"mul.f32 {c}, {c}, {'%z' if i & 2 else '%y'};" for i, c in enumerate(registers))
    if tile.control == "masked":  # Lanes part ways, so this merge cannot happen in another layout.
        clear = "".join(f"mov.b32 {c}, 0;" for c in registers)
        return f"and.b32 %x, %t, 4; setp.eq.u32 %p, %x, 0; @%p bra kept; red.global.add.u32 [%pn], 0; {clear} kept:"
    if tile.control == "spinning":  # One lane waits for another of its warp.
        return """and.b32 %x, %t, 31; mov.u32 %y, flags; mad.lo.u32 %y, %w, 4, %y; setp.ne.u32 %p, %x, 0; @%p bra give;
            take: ld.volatile.shared.u32 %z, [%y]; setp.ne.u32 %p, %z, %steps; @%p bra take; bra met;
            give: st.volatile.shared.u32 [%y], %steps; met: bar.warp.sync -1;"""
    if tile.control == "skipping":  # Odd warps leave out the last step.
        return "and.b32 %x, %w, 1; setp.eq.u32 %p, %x, %steps; @%p bra skipped;" + COUNT
    return COUNT if tile.control == "counted" else ""


def kernel(tile):
    tiles = sorted({(i, j) for i, j, _ in places(tile)})
    registers = [name for at in tiles for name in accumulator(tile, *at)]
    warps = mx.LAUNCHES[tile.launch][0] // 32
    body = f".reg .b32 %x, %y, %z, %steps, %sa, %sb, {', '.join(registers)}; .reg .b64 %at; .shared .u32 flags[4];"
    for r in "ab":
        body += f""".shared .align 32 .b8 tile_{r}[{warps * tile.bytes(r)}];
            mov.u32 %s{r}, tile_{r}; mad.lo.u32 %s{r}, %w, {tile.bytes(r)}, %s{r};
            and.b32 %x, %t, 31; mad.lo.u32 %y, %x, 16, %s{r};
            mad.wide.u32 %at, %w, {tile.bytes(r)}, %p{r}; mad.wide.u32 %at, %x, 16, %at;"""
        body += "".join(f"cp.async.cg.shared.global [%y+{i}], [%at+{i}], 16;" for i in range(0, tile.bytes(r), 512))
    body += "mov.u32 %y, flags; mad.lo.u32 %y, %w, 4, %y; st.shared.u32 [%y], 0; cp.async.wait_all; bar.warp.sync -1;"
    body += "".join(f"mov.b32 {c}, 0;" for c in registers) + "ld.global.nc.u32 %steps, [%psteps];"
    body += ".reg .b32 %metadata; and.b32 %x, %t, 1; setp.eq.u32 %p, %x, 0;"
    body += "mov.u32 %metadata, 0xeeee8888;" if tile.size > 1 else "selp.u32 %metadata, 0x88888888, 0xeeeeeeee, %p;"
    body += "and.b32 %x, %w, 1; sub.u32 %steps, %steps, %x;" * (tile.control == "uneven")
    body += "setp.eq.u32 %p, %steps, 0; @%p bra done; again:" + before_step(tile, registers)
    body += wmma_step(tile) if tile.wmma else mma_step(tile)
    body += "skipped:" + "".join(f"add.u32 %s{r}, %s{r}, {tile.offset(r, 0, tile.k)};" for r in "ab")
    body += "sub.u32 %steps, %steps, 1; setp.ne.u32 %p, %steps, 0; @%p bra again; done:"

    size = mx.bits_of(tile.c) // 8
    body += f"mad.wide.u32 %pc, %w, {tile.m * tile.n * size}, %pc;"
    body += f"bfe.u32 %x, %t, 2, 3; and.b32 %y, %t, 3; mad.lo.u32 %x, %x, {tile.n // 2}, %y;"
    body += f"mad.wide.u32 %at, %x, {2 * size}, %pc;"
    for i, j in tiles:
        names, start = accumulator(tile, i, j), (i * tile.n + j) * size
        if tile.wmma:
            store = f"wmma.store.d.sync.aligned.row.m16n16k{tile.mma_k}.global.{tile.c}"
            body += f"{store} [%pc+{start}], {mx.braces(names)}, {tile.n};\n"
        for e, name in enumerate([] if tile.wmma else names):
            half, column = divmod(e, len(names) // 2)
            body += f"st.global.b32 [%at+{start + half * 8 * tile.n * size + 4 * column}], {name};\n"
    return mx.HEADER + mx.kernel("k", tile.launch, ["pa", "pb", "pc", "psteps", "pn"], body)


TILES = [
    Tile(32, 64, 16, transposed="b"),
    Tile(64, 32, 16, transposed="a", order="snake", launch="odd"),
    Tile(32, 32, 32, "bf16", order="chains"),
    Tile(48, 24, 16, transposed="ab", order="snake"),
    Tile(32, 32, 16, c="f16", mma_k=8, launch="odd"),
    Tile(32, 32, 16, "tf32", mma_k=4, order="chains"),
    Tile(32, 32, 64, "u8", "s32", 32),
    Tile(16, 16, 64, "s8", "s32", 16, order="chains"),
    Tile(32, 32, 32, "e4m3", mma_k=32),
    Tile(16, 32, 32, transposed="b", control="uneven"),
    Tile(16, 16, 32, order="chains", launch="apart"),
    *(Tile(16, 32, 16, control=control) for control in ("scaled", "masked", "spinning")),
    *(Tile(16, 16, 16, control="counted", launch=launch) for launch in ("odd", "apart")),
    Tile(32, 32, 16, control="skipping", launch="odd"),
    Tile(16, 16, 16, c="f16", control="skipping", launch="apart", wmma=True),
    Tile(16, 32, 32, launch="borrowed"),
    Tile(32, 64, 16, transposed="b", wmma=True, launch="odd"),
    Tile(64, 32, 16, "u8", "s32", transposed="ab", wmma=True),
    Tile(32, 32, 16, "bf16", transposed="a", order="snake", wmma=True, control="uneven"),
    Tile(32, 32, 8, "tf32", mma_k=8, transposed="b", wmma=True),
    Tile(32, 32, 32, c="f16", order="chains", wmma=True),
    Tile(32, 32, 32, mma_k=32, transposed="b", sparse=".sp::ordered_metadata"),
    Tile(32, 16, 32, "bf16", order="chains", launch="odd", sparse=".sp"),
    Tile(32, 32, 64, "s8", "s32", 64, sparse=".sp::ordered_metadata"),
    Tile(32, 32, 64, "e4m3", mma_k=64, launch="apart", sparse=".sp"),
]


def densely(tile, a):
    """Each instruction takes the first half of its piece of A as what is stored."""
    stored = a.reshape(len(a), -1, 2, 8, a.shape[2] // tile.mma_k, 2, tile.mma_k // 4, 2)[..., 0, :, :]
    dense = np.zeros((*stored.shape[:-1], 4))
    dense[:, :, 0, ..., ::2], dense[:, :, 1, ..., 2:] = stored[:, :, 0], stored[:, :, 1]
    return dense.reshape(a.shape)


@pytest.mark.parametrize("tile", TILES, ids=str)
def test_tile(gpu, tile):
    threads, _, _, active = mx.LAUNCHES[tile.launch]
    warps = threads // 32
    rng = np.random.default_rng(1)
    codes = {r: mx.random_codes(rng, tile.kind, (warps, *tile.shape(r))) for r in "ab"}
    a, b = (mx.decode(codes[r], tile.kind).transpose((0, 2, 1) if r in tile.transposed else (0, 1, 2)) for r in "ab")
    a = densely(tile, a) if tile.sparse else a
    module = gpu.load(kernel(tile))
    rows = np.arange(tile.m)[:, None]
    for steps in (STEPS, 1):
        expected = np.zeros((warps, tile.m, tile.n))
        threads_run = 0
        for w in active:
            for step in range(steps - (tile.control in ("uneven", "skipping")) * (w % 2)):
                threads_run += 32
                expected[w] *= {"scaled": rows % 4 + rows // 8 % 2, "masked": 1 - rows % 2}.get(tile.control, 1)
                terms = slice(step * tile.k, (step + 1) * tile.k)
                expected[w] += a[w, :, terms] @ b[w, :, terms].T
        c, count = mx.pack(np.zeros(expected.shape), tile.c), np.zeros(2, np.uint32)
        operands = (mx.pack(codes[r], tile.kind) for r in "ab")
        module.launch("k", *operands, c, np.uint32([steps]), count, block=threads)
        np.testing.assert_array_equal(mx.decode(mx.unpack(c, tile.c), tile.c), expected)
        assert count.tolist() == ([threads_run, sum(range(threads_run))] if COUNT in kernel(tile) else [0, 0])


@pytest.mark.parametrize(
    "tile", [Tile(64, 32, 16), Tile(16, 16, 32, order="chains", launch="odd"), Tile(32, 32, 16, wmma=True)], ids=str
)
def test_sums_from_zero_keep_subnormals_beside_large_values(gpu, tile):
    """gfx90a scales these sums. Each line has one magnitude, which grows in the second step, so all sums are exact."""
    threads, rng = mx.LAUNCHES[tile.launch][0], np.random.default_rng(2)
    module = gpu.load(kernel(tile))

    def operand(r, largest, where):
        lines = (threads // 32, tile.shape(r)[0], 1)
        scales = rng.choice([2**-24, 1], lines)
        scales[where] = largest
        return rng.integers(-3, 4, (*lines[:2], STEPS * tile.k)) * scales * np.repeat([1, 8], tile.k)

    for in_a, in_b, special in (1, 1, 0), (4, 1, 0), (1, 4, 0), (2048, 2048, 0), (4, 1, np.inf), (1, 1, np.nan):
        a, b = operand("a", in_a, (0, -1)), operand("b", in_b, (-1, 2))
        b[0, 3, 5] = special
        c = np.zeros((len(a), tile.m, tile.n), np.float32)
        counts = np.uint32([STEPS]), np.zeros(2, np.uint32)
        module.launch("k", a.astype(np.float16), b.astype(np.float16), c, *counts, block=threads)
        with np.errstate(invalid="ignore"):
            np.testing.assert_array_equal(c, (a[:, :, None] * b[:, None]).sum(3))


@pytest.mark.parametrize("start", [0, 2**31 - 2**21])
@pytest.mark.parametrize("rising", [3, 2047, 2048, 2049, 2060])
def test_sums_saturate_late_in_a_loop(gpu, start, rising):
    """From zero, two products of 2^19 in each round reach the limit in round 2,048. Five more rounds come back down."""
    c = mx.registers("c", 4)
    product = f"mma.sync.aligned.m16n8k32.row.col.satfinite.s32.s8.s8.s32 {c}, {{%a, %a, %a, %a}}, {{%b, %b}}, {c};"
    body = f""".reg .b32 %a, %b, %c<4>, %left; ld.global.u32 %left, [%pn]; mov.b32 %a, 0x80808080;
        {"".join(f"mov.b32 %c{i}, {start};" for i in range(4))}
        again: setp.gt.s32 %p, %left, 0; selp.b32 %b, 0x80808080, 0x01010101, %p; {product * 2}
        sub.s32 %left, %left, 1; setp.ne.s32 %p, %left, -5; @%p bra again; {mx.per_thread("st", "c", "pc", 4)}"""
    sums = np.zeros((64, 4), np.int32)
    gpu.load(mx.HEADER + mx.kernel("k", "fixed", ["pc", "pn"], body)).launch("k", sums, np.int32([rising]), block=64)
    np.testing.assert_array_equal(sums, min(start + rising * 2**20, 2**31 - 1) - 5 * 2 * 32 * 128)
