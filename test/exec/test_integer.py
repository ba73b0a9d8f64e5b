"""Integer arithmetic, carry chains, logic, shifts and bit fields, against models of the manual's pseudocode."""

import operator
import random
from dataclasses import replace
from itertools import product

import pytest
from support import paths
from support.forms import Form, check, clamp, composed, fields, integer_operand, join, operand, signed, wrap
from support.idioms import quotient, remainder

INTEGERS = ("u16", "u32", "u64", "s16", "s32", "s64")
WORDS = ("u32", "u64", "s32", "s64")
BITS = ("b16", "b32", "b64")
# A shift amount, or the position or length of a field.
AMOUNT = integer_operand(
    32,
    edges=(0, 1, 8, 15, 16, 17, 31, 32, 33, 63, 64, 65, 255, 256, 260, 1 << 31, -1),
    draw=lambda rng: rng.randrange(70),
)
# bfe and bfi ignore the high bits of a register, and ptxas refuses them in an immediate.
BYTE = replace(AMOUNT, literal=lambda value: str(value & 0xFF))


def width(kind):
    return int(kind[1:])


def form(opcode, output, inputs, model, **options):
    inputs = inputs.split() if isinstance(inputs, str) else inputs
    return Form(f"{opcode} " + ", ".join(f"%{i}" for i in range(len(inputs) + 1)), output, inputs, model, **options)


def in_halves(operation, kind):
    is_signed = kind[0] == "s"
    return lambda a, b: join(map(operation, fields(a, 16, is_signed), fields(b, 16, is_signed)), 16)


def register_only(kind):
    """ptxas takes no immediate for a pair of halves."""
    return replace(operand(kind), literal=None)


def multiplier(mode, bits):
    return lambda a, b: a * b >> (bits if mode == "hi" else 0)


def multiplier24(mode, kind):
    low = signed if kind[0] == "s" else wrap
    return lambda a, b: low(a, 24) * low(b, 24) >> (16 if mode == "hi" else 0)


def plus(multiply, finish=lambda total: total):
    return lambda a, b, c: finish(multiply(a, b) + c)


def saturated(value):
    return clamp(value, 32, True)


def arithmetic():
    for t in INTEGERS:
        for name, model in (("add", operator.add), ("sub", operator.sub), ("min", min), ("max", max)):
            yield form(f"{name}.{t}", t, [t, t], model)
        yield form(f"sad.{t}", t, [t, t, t], lambda a, b, c: c + abs(a - b))
        if t[0] == "s":
            yield form(f"abs.{t}", t, t, abs)
            yield form(f"neg.{t}", t, t, operator.neg)
    yield form("add.sat.s32", "s32", "s32 s32", lambda a, b: saturated(a + b))
    yield form("sub.sat.s32", "s32", "s32 s32", lambda a, b: saturated(a - b))
    for t, (name, model) in product(("u16x2", "s16x2"), (("add", operator.add), ("min", min), ("max", max))):
        yield form(f"{name}.{t}", t, [register_only(t)] * 2, in_halves(model, t))
    for name, model in (("min", lambda a, b: max(min(a, b), 0)), ("max", lambda a, b: max(a, b, 0))):
        yield form(f"{name}.relu.s32", "s32", "s32 s32", model)
        yield form(f"{name}.relu.s16x2", "s16x2", [register_only("s16x2")] * 2, in_halves(model, "s16x2"))


def multiplication():
    for t, mode in product(INTEGERS, ("lo", "hi", "wide")):
        result = f"{t[0]}{2 * width(t)}" if mode == "wide" else t
        if width(result) <= 64:
            yield form(f"mul.{mode}.{t}", result, [t, t], multiplier(mode, width(t)))
            yield form(f"mad.{mode}.{t}", result, [t, t, result], plus(multiplier(mode, width(t))))
    for t, mode in product(("u32", "s32"), ("lo", "hi")):
        yield form(f"mul24.{mode}.{t}", t, [t, t], multiplier24(mode, t))
        yield form(f"mad24.{mode}.{t}", t, [t, t, t], plus(multiplier24(mode, t)))
    yield form("mad.hi.sat.s32", "s32", "s32 s32 s32", plus(multiplier("hi", 32), saturated))
    yield form("mad24.hi.sat.s32", "s32", "s32 s32 s32", plus(multiplier24("hi", "s32"), saturated))


def division():
    for t, (name, model) in product(INTEGERS, (("div", quotient), ("rem", remainder))):
        yield form(f"{name}.{t}", t, [t, t], model)
        for divisor in (7, 16, -1, -3) if t[0] == "s" else (7, 16):
            yield Form(f"{name}.{t} %0, %1, {divisor}", t, t, lambda a, m=model, b=divisor: m(a, b), immediates=0)
        # Whatever division by zero gives, it is a value, and the code around it still runs.
        yield Form(f"{name}.{t} %0, %1, 0; and.b{width(t)} %0, %0, 0; add.{t} %0, %0, %1", t, t, lambda a: a)


def dot_product(a_type, b_type, a_bits, first):
    def model(a, b, c):
        pairs = zip(fields(a, a_bits, a_type == "s32"), fields(b, 8, b_type == "s32")[first:], strict=False)
        return c + sum(x * y for x, y in pairs)

    return model


def packer(narrow):
    bits, is_signed = width(narrow), narrow[0] == "s"
    return lambda a, b, c=0: c << 2 * bits | join([clamp(b, bits, is_signed), clamp(a, bits, is_signed)], bits)


def packed():
    for a, b in product(("u32", "s32"), repeat=2):
        yield form(f"dp4a.{a}.{b}", "u32", "u8x4 u8x4 u32", dot_product(a, b, 8, 0))
        yield form(f"dp2a.lo.{a}.{b}", "u32", "u16x2 u8x4 u32", dot_product(a, b, 16, 0))
        yield form(f"dp2a.hi.{a}.{b}", "u32", "u16x2 u8x4 u32", dot_product(a, b, 16, 2))
    for narrow in ("u16", "s16"):
        yield form(f"cvt.pack.sat.{narrow}.s32", "u32", "s32 s32", packer(narrow))
    for narrow in ("u2", "s2", "u4", "s4", "u8", "s8"):
        yield form(f"cvt.pack.sat.{narrow}.s32.b32", "u32", "s32 s32 b32", packer(narrow))


def carry_form(name, mode, sets_carry, t):
    """The instruction runs between one that sets the flag from an input, and one that reads it."""
    bits, subtracts, takes_carry = width(t), name.startswith("sub"), name.endswith("c")

    def model(flag, a, b, c=None):
        x, y = (a, b) if c is None else (multiplier(mode, bits)(a, b), c)
        total = wrap(x, bits) + (-1 if subtracts else 1) * (wrap(y, bits) + (flag if takes_carry else 0))
        return total, total >> bits & 1 if sets_carry else flag

    opcode = ".".join(filter(None, (name, mode, "cc" if sets_carry else "", t)))
    before, after = ("sub.cc.u32 %1, 0, %1", "subc.u32 %1, 2, 0; and.b32 %1, %1, 1")
    if not subtracts:
        before, after = "add.cc.u32 %1, %1, 0xffffffff", "addc.u32 %1, 0, 0"
    text = f"selp.u32 %1, 1, 0, %2; {before}; {opcode} %0, %3, %4{', %5' if mode else ''}; {after}"
    return Form(text, [t, "u32"], ["pred"] + [t] * (3 if mode else 2), model)


def carries():
    for t in WORDS:
        for name, mode in (("add", ""), ("sub", ""), ("mad", "lo"), ("mad", "hi")):
            yield carry_form(name, mode, True, t)
            yield carry_form(name + "c", mode, True, t)
            yield carry_form(name + "c", mode, False, t)
    # The overflow of an earlier addition is no part of a carry, though LLVM would fold it in.
    for name, sign in (("add", 1), ("sub", -1)):
        text = f"{name}.u32 %0, %2, %3; {name}.cc.u32 %1, %2, %4; {name}c.cc.u32 %0, %0, 0; {name}c.u32 %1, 0, 0"

        def chain(a, b, c, sign=sign):
            total = wrap(a + sign * b, 32) + (a + sign * c >> 32)
            return total, total >> 32

        yield Form(text, "u32 u32", "u32 u32 u32", chain)
    text = ".reg .b64 %c; cvt.u64.u32 %c, %4; mad.lo.u64 %0, %2, %3, %c; setp.lt.u64 %1, %0, %c"
    yield Form(text, "u64 pred", "u64 u64 u32", lambda a, b, c: (a * b + c, wrap(a * b + c, 64) < c))
    # nvcc's 128-bit division needs the flag to be set by a subtraction that does not borrow.
    yield Form("sub.cc.u32 %0, %1, %2; addc.u32 %0, 0, 0", "u32", "u32 u32", operator.ge)
    yield Form("add.cc.u32 %0, %1, %2; subc.u32 %0, 0, 0", "u32", "u32 u32", lambda a, b: (a + b >> 32) - 1)
    # A guarded instruction that does not run leaves the flag alone.
    text = "add.cc.u32 %0, %2, %3; @%1 add.cc.u32 %0, %3, %3; addc.u32 %0, 0, 0"
    yield Form(text, "u32", "pred u32 u32", lambda guard, a, b: (b if guard else a) + b >> 32)


def funnel(direction, mode):
    def model(a, b, c):
        amount = min(c, 32) if mode == "clamp" else c & 31
        return (b << 32 | a) << amount >> 32 if direction == "l" else (b << 32 | a) >> amount

    return model


def logic():
    for t in ("pred", *BITS):
        for name, model in (("and", operator.and_), ("or", operator.or_), ("xor", operator.xor)):
            yield form(f"{name}.{t}", t, [t, t], model)
        yield form(f"not.{t}", t, t, operator.invert)
    yield Form("and.pred %0, !%1, %2", "pred", "pred pred", lambda a, b: ~a & b)
    for t in BITS:
        yield form(f"cnot.{t}", t, t, operator.not_)
        yield form(f"shl.{t}", t, [t, AMOUNT], lambda a, b: a << min(b, 64), immediates=4)
    for t in BITS + INTEGERS:
        yield form(f"shr.{t}", t, [t, AMOUNT], lambda a, b: a >> min(b, 64), immediates=4)
    for direction, mode in product("lr", ("clamp", "wrap")):
        yield form(f"shf.{direction}.{mode}.b32", "b32", ["b32", "b32", AMOUNT], funnel(direction, mode), immediates=4)


def lookup(table):
    rows = [row for row in range(8) if table >> row & 1]
    return lambda a, b, c: sum((a if r & 4 else ~a) & (b if r & 2 else ~b) & (c if r & 1 else ~c) for r in rows)


def lop3():
    for table in range(256):
        yield Form(f"lop3.b32 %0, %1, %2, %3, {table}", "b32", "b32 b32 b32", lookup(table), immediates=0)
    inputs = "b32 b32 b32 pred"
    yield Form(
        "lop3.or.b32 %0|%1, %2, %3, %4, 0x80, %5",
        "b32 pred",
        inputs,
        lambda a, b, c, q: (a & b & c, bool(a & b & c or q)),
    )
    yield Form("lop3.and.b32 _|%0, %1, %2, %3, 0x80, %4", "pred", inputs, lambda a, b, c, q: bool(a & b & c and q))


def bit_finder(bits, shift_amount):
    def model(a):
        position = (~a if a < 0 else a).bit_length() - 1
        return bits - 1 - position if shift_amount and position >= 0 else position

    return model


def nth_set_bit(mask, base, offset):
    if base > 31 or (paths.ON_NVIDIA and offset == -(1 << 31)):  # There, the offset's negation overflows.
        return None
    if offset == 0:
        return base if mask >> base & 1 else -1
    found = [i for i in (range(base, 32) if offset > 0 else range(base, -1, -1)) if mask >> i & 1]
    return found[abs(offset) - 1] if abs(offset) <= len(found) else -1


def is_open(bits, *place):
    """The manual restricts a position and a length to a byte. NVIDIA's 64-bit forms do not ignore the rest."""
    return paths.ON_NVIDIA and bits == 64 and max(place) > 0xFF


def extractor(t):
    top = width(t) - 1

    def model(a, start, length):
        if is_open(width(t), start, length):
            return None
        start, length = start & 0xFF, length & 0xFF
        sign = a >> min(start + length - 1, top) & 1 if t[0] == "s" and length else 0
        return sum((a >> start + i & 1 if i < length and start + i <= top else sign) << i for i in range(top + 1))

    return model


def inserter(bits):
    def model(a, b, start, length):
        mask = (1 << (length & 0xFF)) - 1 << (start & 0xFF)
        return None if is_open(bits, start, length) else b & ~mask | a << (start & 0xFF) & mask

    return model


def extender(mode, t):
    def model(a, b):
        if mode == "clamp" and b >= 32:
            return a
        return (signed if t == "s32" else wrap)(a, b & 31) if b & 31 else 0

    return model


def masker(mode):
    def model(a, b):
        low, high = ~0 << (a & 31), ~0 << (a & 31) + (b & 31)
        if mode == "clamp" and a >= 32:
            return 0
        return low if mode == "clamp" and b >= 32 else low & ~high

    return model


def bit_fields():
    for t in ("b32", "b64"):
        bits = width(t)
        yield form(f"popc.{t}", "u32", t, int.bit_count)
        yield form(f"clz.{t}", "u32", t, lambda a, bits=bits: bits - a.bit_length())
        yield form(f"brev.{t}", t, t, lambda a, bits=bits: int(f"{a:0{bits}b}"[::-1], 2))
        yield form(f"bfi.{t}", t, [t, t, BYTE, BYTE], inserter(bits), immediates=8)
    for t in WORDS:
        yield form(f"bfind.{t}", "u32", t, bit_finder(width(t), False))
        yield form(f"bfind.shiftamt.{t}", "u32", t, bit_finder(width(t), True))
        yield form(f"bfe.{t}", t, [t, BYTE, BYTE], extractor(t), immediates=8)
    base = integer_operand(32, edges=(0, 1, 15, 30, 31), draw=lambda rng: rng.randrange(32))
    offset = integer_operand(32, True, (0, 1, -1, 2, -2, 32, -32, 33, 1 << 31), lambda rng: rng.randint(-12, 12))
    yield form("fns.b32", "b32", ["b32", base, offset], nth_set_bit, immediates=4)
    for mode in ("clamp", "wrap"):
        yield form(f"bmsk.{mode}.b32", "b32", [AMOUNT, AMOUNT], masker(mode), immediates=4)
        for t in ("u32", "s32"):
            yield form(f"szext.{mode}.{t}", t, [t, AMOUNT], extender(mode, t), immediates=4)


# The source of the result's byte `i`, for the selector `s`.
PERMUTE_MODES = {
    "f4e": lambda s, i: s + i,
    "b4e": lambda s, i: (s - i) % 8,
    "rc8": lambda s, i: s,
    "ecl": max,
    "ecr": min,
    "rc16": lambda s, i: 2 * (s & 1) + (i & 1),
}


def permute(a, b, c):
    source = fields(a, 8, True) + fields(b, 8, True)
    return join([source[nibble & 7] >> (7 if nibble & 8 else 0) for nibble in fields(c, 4)[:4]], 8)


def permutes():
    yield form("prmt.b32", "b32", "u8x4 u8x4 u8x4", permute, immediates=16)
    for name, source in PERMUTE_MODES.items():

        def model(a, b, c, source=source):
            return permute(a, b, join([source(c & 3, i) for i in range(4)], 4))

        yield form(f"prmt.b32.{name}", "b32", "u8x4 u8x4 b32", model, immediates=2)
    for control, b in product(
        (0x7770, 0x4443, 0x6541, 0x8880, 0xBBB3, 0xCCC4, 0x9910, 0xBDF9, 0x777B), (0, 0x8070F001)
    ):
        yield Form(f"prmt.b32 %0, %1, {b}, {control}", "b32", "u8x4", lambda a, b=b, c=control: permute(a, b, c))


def conversions():
    """These only join forms of different widths in a random program."""
    for wide, narrow in (("u64", "u32"), ("s64", "s32"), ("u32", "u16"), ("s32", "s16")):
        yield form(f"cvt.{wide}.{narrow}", wide, narrow, lambda a: a)
        yield form(f"cvt.{narrow}.{wide}", narrow, wide, lambda a: a)
        yield form(f"setp.lt.{wide}", "pred", [wide, wide], operator.lt)
        yield form(f"selp.{wide}", wide, [wide, wide, "pred"], lambda a, b, p: a if p else b)


FAMILIES = [arithmetic, multiplication, division, packed, carries, logic, bit_fields, permutes]


@pytest.mark.parametrize("uniform", [False, pytest.param(True, marks=pytest.mark.sweep)])
@pytest.mark.parametrize("family", FAMILIES)
def test_forms(gpu, family, uniform):
    check(gpu, list(family()), uniform=uniform)


def narrow_division(name, kind, bits, extension):
    """The operands are cut to `bits`, which the back end sees. A large dividend over a small divisor shows errors."""
    size, own = width(kind), signed if kind[0] == "s" else wrap
    dividend = integer_operand(size, draw=lambda rng: ~rng.getrandbits(bits - 3) ^ rng.getrandbits(1) << bits - 1)
    divisor = integer_operand(size, draw=lambda rng: rng.choice((rng.randint(3, 13), rng.getrandbits(bits))))
    cuts = "".join(f"bfe.{extension}{size} x{i}, %{i}, 0, {bits}; " for i in (1, 2))

    def model(*values):
        cut = (own((signed if extension == "s" else wrap)(value, bits), size) for value in values)
        return (quotient if name == "div" else remainder)(*cut)

    return Form(f".reg .b{size} x<3>; {cuts}{name}.{kind} %0, x1, x2", kind, [dividend, divisor], model, immediates=0)


def bypassed_division(name, kind):
    """As nvcc writes it. A kernel with several calls one function for the wide side."""
    text = (
        ".reg .b64 both; .reg .b32 x, y; .reg .pred wide; or.b64 both, %1, %2; and.b64 both, both, -4294967296;"
        "setp.ne.u64 wide, both, 0; @wide bra WIDE; cvt.u32.u64 x, %1; cvt.u32.u64 y, %2;"
        f"{name}.u32 x, x, y; cvt.u64.u32 %0, x; bra DONE; WIDE: {name}.{kind} %0, %1, %2; DONE: mov.b64 %0, %0"
    )
    either = replace(operand(kind), draw=lambda rng: rng.getrandbits(rng.choice((9, 32, 40, 64))))
    return Form(text, kind, [either, either], quotient if name == "div" else remainder, immediates=0)


@pytest.mark.parametrize("uniform", [False, True])
def test_divisions_with_a_narrow_path(gpu, uniform):
    check(gpu, [bypassed_division(*case) for case in product(("div", "rem"), ("u64", "s64"))], uniform=uniform)


def test_division_of_narrow_operands(gpu):
    check(gpu, [narrow_division(*case) for case in product(("div", "rem"), WORDS, (22, 23, 24, 25), "us")])


def test_lop3(gpu):
    check(gpu, list(lop3()), cases=64)


@pytest.mark.parametrize("uniform", [False, True])
def test_random_programs(gpu, uniform):
    """The back end folds neighbouring instructions together, which a form on its own never shows."""
    forms = [form for family in FAMILIES + [conversions] * 4 for form in family() if "fns" not in form.text]
    rng = random.Random(uniform)
    programs = [composed(rng, forms, "pred b16 b32 b32 b64 b64", 10) for _ in range(1000 if paths.SWEEP else 100)]
    check(gpu, programs, cases=64, uniform=uniform)
