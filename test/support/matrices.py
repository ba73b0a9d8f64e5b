"""A host model of mma, from the PTX manual: the element types, and which thread holds which element."""

from dataclasses import dataclass

import numpy as np

LANE = np.arange(32)[:, None]
GROUP, MEMBER = LANE >> 2, LANE % 4

# Exponent and mantissa bits, and the position in the container.
SMALL_FLOATS = {"e4m3": (4, 3, 0), "e5m2": (5, 2, 0), "e3m2": (3, 2, 0), "e2m3": (2, 3, 0), "e2m1": (2, 1, 2)}
BITS = {"f64": 64, "f32": 32, "tf32": 32, "s32": 32, "f16": 16, "bf16": 16, "s4": 4, "u4": 4, "b1": 1}


def bits_of(kind):
    return BITS.get(kind, 8)


def is_integer(kind):
    return kind[0] in "su" or kind == "b1"


def decode(codes, kind):
    """The values of raw elements, as float64."""
    codes = np.asarray(codes, np.uint64)
    bits = bits_of(kind)
    if is_integer(kind):
        return codes.astype(np.float64) - (kind[0] == "s") * 2.0**bits * (codes >> np.uint64(bits - 1))
    if kind == "f64":
        return codes.view(np.float64)
    if kind == "f16":
        return codes.astype(np.uint16).view(np.float16).astype(np.float64)
    if kind not in SMALL_FLOATS:
        word = codes.astype(np.uint32) << np.uint32(32 - bits)
        return (word & np.uint32(0xFFFFE000) if kind == "tf32" else word).view(np.float32).astype(np.float64)
    e, m, shift = SMALL_FLOATS[kind]
    codes = codes.astype(np.int64) >> shift
    exponent, mantissa = codes >> m & (1 << e) - 1, codes & (1 << m) - 1
    value = (mantissa / 2**m + (exponent > 0)) * 2.0 ** (np.maximum(exponent, 1) - (2 ** (e - 1) - 1))
    if kind == "e4m3":
        value = np.where((exponent == 15) & (mantissa == 7), np.nan, value)
    if kind == "e5m2":
        value = np.where(exponent == 31, np.where(mantissa == 0, np.inf, np.nan), value)
    return np.where(codes >> e + m & 1, -value, value)


def encode(values, kind):
    """The raw elements of values that the type holds exactly."""
    values = np.asarray(values, np.float64)
    if is_integer(kind):
        return (values.astype(np.int64) & (1 << bits_of(kind)) - 1).astype(np.uint64)
    if kind in SMALL_FLOATS:
        return np.argmax(decode(np.arange(256), kind) == values[..., None], -1).astype(np.uint64)
    if kind == "bf16":
        return encode(values, "f32") >> np.uint64(16)
    size = bits_of(kind) // 8
    return values.astype(f"f{size}").view(f"u{size}").astype(np.uint64)


def random_codes(rng, kind, shape):
    """Any integer; of the floats, those so small that every sum is exact, even in f16."""
    if is_integer(kind):
        return rng.integers(0, 1 << bits_of(kind), shape, np.uint64)
    codes = encode(rng.integers(-4, 5, shape), kind)
    return codes | rng.integers(0, 1 << 13, shape, np.uint64) if kind == "tf32" else codes


def pack(codes, kind):
    """The last axis, as it lies in registers or memory: 32-bit words."""
    bits = np.asarray(codes, np.uint64)[..., None] >> np.arange(bits_of(kind), dtype=np.uint64) & np.uint64(1)
    flat = bits.astype(np.uint8).reshape(*bits.shape[:-2], -1)
    return np.ascontiguousarray(np.packbits(flat, axis=-1, bitorder="little")).view(np.uint32)


def unpack(words, kind):
    bits = np.unpackbits(np.ascontiguousarray(words).view(np.uint8), axis=-1, bitorder="little")
    fields = bits.reshape(*bits.shape[:-1], -1, bits_of(kind)).astype(np.uint64)
    return (fields << np.arange(bits_of(kind), dtype=np.uint64)).sum(-1, dtype=np.uint64)


def places_of_a(m, k, kind):
    """The row and the column of each lane's elements."""
    packed = max(32 // bits_of(kind), 1)
    i = np.arange(m * k // 32)
    register = i // packed
    rows = m // 8
    return GROUP + 8 * (register % rows), MEMBER * packed + i % packed + 4 * packed * (register // rows)


def places_of_b(k, kind):
    column, row = places_of_a(8, k, kind)
    return row, column


def places_of_c(m):
    i = np.arange(m // 4)
    return GROUP + 8 * (i >> 1), 2 * MEMBER + (i & 1)


def product(a, b, c, kind, operation="", saturate=False):
    """D's values from those of A, B and C."""
    if np.ma.isMaskedArray(a):  # What a sparse A does not store takes no part, even beside an infinity.
        d = np.where(a.mask[..., None], 0, a.data[..., None] * b[..., None, :, :]).sum(-2) + c
    else:
        d = (a @ (1 - b) + (1 - a) @ b if operation == "xor" else a @ b) + c
    if kind != "s32":
        return d
    return np.clip(d, -(2**31), 2**31 - 1) if saturate else decode(encode(d, kind), kind)


@dataclass(frozen=True)
class Form:
    """An mma or a wmma.mma."""

    m: int
    n: int
    k: int
    a: str
    b: str
    c: str
    d: str = ""
    modifiers: str = ""
    selector: int | None = None

    def __str__(self):
        sparse = "" if self.selector is None else f".sp{self.selector}"
        return f"{self.shape}{self.types}{self.modifiers}{sparse}"

    @property
    def shape(self):
        return f"m{self.m}n{self.n}k{self.k}"

    @property
    def result(self):
        return self.d or self.c

    @property
    def types(self):
        return f".{self.result}.{self.a}.{self.b}.{self.c}"

    @property
    def header(self):
        sparse_fp8_sums = self.selector is not None and self.a in SMALL_FLOATS and self.c == "f16"
        return NEWEST_HEADER if "kind" in self.modifiers or sparse_fp8_sums else HEADER

    def multiply(self, a, b, c):
        operation = "xor" if "xor" in self.modifiers else ""
        return product(a, b, c, self.result, operation, "satfinite" in self.modifiers)

    def random_c(self, rng, shape):
        """Integer accumulators start near the limits, so that some sums pass them."""
        if self.c != "s32":
            return random_codes(rng, self.c, shape)
        return encode(rng.choice([0, 2**31, 2**31], shape) + rng.integers(-300, 300, shape), "s32")


def sparse_operand(rng, form, stored, *, ordered):
    """The dense values for the stored half of A, with the others masked, and each thread's metadata."""
    warps, width = len(stored), {"tf32": 1, "s4": 2, "u4": 2}.get(form.a, 1)
    values = decode(stored, form.a)
    if form.a == "tf32":
        second = rng.integers(0, 2, values.shape)
        dense = np.ma.array(np.stack([values, values], -1), mask=np.stack([second, 1 - second], -1))
        nibbles = np.where(second, 0b1110, 0b0100)
    else:
        chunks = values.reshape(warps, 16, -1, 2, width)
        places = rng.permuted(np.broadcast_to(np.arange(4), (*chunks.shape[:3], 4)), axis=-1)[..., :2]
        places = np.sort(places) if ordered else places
        dense = np.ma.masked_all((*chunks.shape[:3], 4, width))
        np.put_along_axis(dense, places[..., None], chunks, 3)
        nibbles = places[..., 0] | places[..., 1] << 2

    # The manual has these as pictures. A thread has four chunks of both its rows, or else eight chunks of one.
    rows = nibbles.reshape(warps, 2, 8, -1, 4 if bits_of(form.a) >= 16 else 8).transpose(0, 2, 3, 1, 4)
    words = pack(rows.reshape(warps, 8, -1), "u4")
    metadata = rng.integers(0, 2**32, (warps, 8, 4), np.uint32)
    metadata[..., form.selector * words.shape[-1] :][..., : words.shape[-1]] = words
    return dense.reshape(warps, 16, form.k), metadata


def braces(names):
    return "{" + ", ".join(names) + "}"


def registers(name, count):
    return braces(f"%{name}{i}" for i in range(count))


HEADER = ".version 8.7\n.target sm_90\n.address_size 64\n"
NEWEST_HEADER = HEADER.replace("sm_90", "sm_120a")

ONLY_MIDDLE_WARPS = "sub.u32 %skip, %t, 32; setp.ge.u32 %p, %skip, 64; @%p ret;"
# This keeps the lanes of an idle warp from running as twins, so they have to be borrowed.
USE_LOCAL_MEMORY = """{ .local .u32 spot[64]; .reg .b64 %at; cvta.local.u64 %at, spot; mad.wide.u32 %at, %w, 4, %at;
    st.volatile.u32 [%at], %t; ld.volatile.u32 %t, [%at]; }"""

# The ways in which a block's warps reach an instruction: its size, directives, a guard, and the warps that get there.
# A wave64 holds two warps, so these cover full waves, a wave of one warp, and each of its warps alone.
LAUNCHES = {
    "fixed": (64, ".reqntid 64", "", [0, 1]),
    "odd": (96, "", "", [0, 1, 2]),
    "apart": (128, "", ONLY_MIDDLE_WARPS, [1, 2]),
    "borrowed": (128, "", USE_LOCAL_MEMORY + ONLY_MIDDLE_WARPS, [1, 2]),
}


def kernel(name, launch, parameters, body):
    """Each parameter is a global pointer, in a register of its name. %t is the thread and %w its warp."""
    _, directives, guard, _ = LAUNCHES[launch]
    loads = "".join(f".reg .b64 %{p}; ld.param.u64 %{p}, [{p}]; cvta.to.global.u64 %{p}, %{p};\n" for p in parameters)
    return f""".visible .entry {name}({", ".join(f".param .u64 {p}" for p in parameters)}) {directives} {{
        .reg .pred %p; .reg .b32 %t, %w, %skip;
        {loads} mov.u32 %t, %tid.x; shr.u32 %w, %t, 5; {guard}
        {body}
        ret;
    }}
    """


def per_thread(access, name, pointer, count, bits=32):
    """Loads or stores `count` registers at the thread's own place."""
    size = bits // 8
    lines = [f"mad.wide.u32 %{pointer}, %t, {count * size}, %{pointer};"]
    for i in range(count):
        operands = [f"%{name}{i}", f"[%{pointer}+{i * size}]"]
        lines.append(f"{access}.global.b{bits} {', '.join(operands if access == 'ld' else operands[::-1])};")
    return "\n".join(lines) + "\n"
