"""Random work on fragments between products, most of which the compiler does in AMD's layout.

The model runs each instruction for each thread. Every value is a small integer, so sums are exact.
"""

import numpy as np
import pytest
from support import matrices as mx
from support import paths

ROUNDS, WORDS = 3, 1024
# The last ends in half a warp, which does all but the products.
BLOCKS = {
    **mx.LAUNCHES,
    "rows": ((32, 4), ".reqntid 32, 4", "", [0, 1, 2, 3]),
    "narrow": ((8, 8), ".reqntid 8, 8", "", [0, 1]),
    "partial": (80, "", "", [0, 1]),
}
OPERATIONS = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "min": np.minimum, "max": np.maximum}


class Program:
    """The body of a loop. Registers %c0 to %c7 are a tile of 16 by 16, and %h0 to %h3 one of f16."""

    def __init__(self, rng, block):
        self.rng, self.text, self.steps = rng, "", []
        size, _, _, self.warps = BLOCKS[block]
        self.thread = np.arange(np.prod(size))
        self.partial = block == "partial"
        self.factors = rng.integers(-2, 3, WORDS).astype(np.float32)
        self.halves = rng.integers(-1, 2, (WORDS, 2)).astype(np.float16)
        self.count = 0

    def add(self, text, step):
        self.text += text + "\n"
        self.steps.append(step)

    def define(self, text, compute, name=None):
        """`text` has {} for the new register."""
        if not name:
            self.count += 1
            name = f"%v{self.count}"
        self.add(text.replace("{}", name), lambda state: state.update({name: compute(state)}))
        return name

    def binary(self, operation, x, y, name=None):
        x, y = (y, x) if operation != "sub" and self.rng.random() < 0.3 else (x, y)
        return self.define(f"{operation}.f32 {{}}, {x}, {y};", lambda s: OPERATIONS[operation](s[x], s[y]), name)

    def constant(self, value):
        bits = np.float32(value).view(np.uint32)
        return self.define(f"mov.b32 {{}}, {bits};", lambda _: np.full(len(self.thread), float(value)))

    def load(self, table, group, member, offset, moving):
        """The word is a sum over the thread's group, its place in the group, its warp and perhaps the round."""
        text = f"mad.lo.u32 %x, %g, {4 * group}, %{table}{'_moving' * moving}; mad.lo.u32 %x, %m, {4 * member}, %x;"
        text += f"mad.lo.u32 %x, %w, 256, %x; ld.shared.b32 {{}}, [%x+{4 * offset}];"
        index = self.thread // 4 % 8 * group + self.thread % 4 * member + self.thread // 32 * 64 + offset
        return self.define(text, lambda s: getattr(self, table)[index + 4 * s["round"] * moving].astype(np.float64))

    def combine(self, others):
        operation = self.rng.choice(list(OPERATIONS))
        for e, other in enumerate(others):
            self.binary(operation, f"%c{e}", other, f"%c{e}")

    def by_row(self):
        moving = self.rng.integers(2)
        rows = [self.load("factors", 3, 0, 24 * half, moving) for half in (0, 1)]
        self.combine(rows[e >> 1 & 1] for e in range(8))

    def by_column(self):
        columns = [self.load("factors", 0, 2, column, moving=False) for column in (0, 1, 8, 9)]
        self.combine(columns[e & 1 | e >> 2 << 1] for e in range(8))

    def by_element(self):
        self.combine([self.load("factors", 17, 2, offset, moving=True) for offset in self.rng.integers(0, 200, 8)])

    def by_constants(self):
        self.combine([self.constant(value) for value in self.rng.integers(-2, 3, 8)])

    def one_alone(self):
        name = f"%c{self.rng.integers(8)}"
        self.binary("add", name, f"%c{self.rng.integers(8)}", name)

    def row_maximum(self):
        maxima = []
        patterns = self.rng.permutation([("bfly", 1), ("bfly", 2), ("bfly", 4), ("idx", 3)])[:2]
        for half in (0, 2):
            most = f"%c{half}"
            for e in (1, 4, 5):
                most = self.binary("max", most, f"%c{half + e}")
            for mode, lane in patterns:
                source = self.thread ^ int(lane) if mode == "bfly" else self.thread | int(lane)
                shuffle = f"shfl.sync.{mode}.b32 {{}}, {most}, {lane}, {0x1F if mode == 'bfly' else 0x1C1F}, %members;"
                most = self.binary("max", most, self.define(shuffle, lambda s, x=most, source=source: s[x][source]))
            maxima.append(most)
        for e in range(8):
            self.binary("sub", f"%c{e}", maxima[e >> 1 & 1], f"%c{e}")

    def causal_mask(self):
        for e in range(8):
            row, column = 8 * (e >> 1 & 1), e & 1 | e >> 2 << 3
            kept = self.thread // 4 % 8 + row >= self.thread % 4 * 2 + column
            text = f"add.u32 %x, %g, {row}; mad.lo.u32 %y, %m, 2, {column}; setp.ge.u32 %p, %x, %y;"
            text += f"selp.f32 {{}}, %c{e}, 0f3f800000, %p;"
            self.define(text, lambda s, e=e, kept=kept: np.where(kept, s[f"%c{e}"], 1), f"%c{e}")

    def through_own_memory(self):
        """No barrier is needed between a thread's own store and load."""
        old = [self.define(f"ld.shared.b32 {{}}, [%own+{4 * e}];", lambda s, e=e: s[f"own{e}"]) for e in range(8)]
        for e in range(8):
            self.define(f"st.shared.b32 [%elsewhere+{4 * e}], %c{e};", lambda s, e=e: s[f"%c{e}"], f"own{e}")
        self.combine(old)

    def in_some_lanes(self):
        self.count += 1
        label, odd = f"past{self.count}", self.thread // 4 % 2
        text = f"and.b32 %x, %g, 1; setp.eq.u32 %p, %x, 0; @%p bra {label}; red.global.add.u32 [%pn], 0;"
        text += "".join(f"neg.f32 %c{e}, %c{e};" for e in range(8)) + f"{label}:"
        self.add(text, lambda s: s.update({f"%c{e}": s[f"%c{e}"] * (1 - 2 * odd) for e in range(8)}))

    def clamp(self):
        low, high = self.constant(-3), self.constant(3)
        for e in range(8):
            self.binary("min", self.binary("max", f"%c{e}", low), high, f"%c{e}")

    def pair(self, x, y):
        return self.define(f"cvt.rn.f16x2.f32 {{}}, {y}, {x};", lambda s: np.stack([s[x], s[y]], 1))

    def multiply(self, a, kind, results, addends):
        """Two products that share A. Each has half of the results."""
        text, size = "", len(results) // 2
        b = [self.load("halves", 9, 1, offset, moving=True) for offset in (0, 4, 72, 76)]
        for half in (0, 1):
            d, c = (mx.braces(names[size * half :][:size]) for names in (results, addends))
            text += f"mma.sync.aligned.m16n8k16.row.col.{kind}.f16.f16.{kind} {d}, {mx.braces(a)}, "
            text += f"{mx.braces(b[2 * half :][:2])}, {c};"

        def step(state):
            def matrix(names, places, shape):
                values = np.column_stack([state[name] for name in names])
                result = np.zeros((len(self.warps), *shape))
                result[:, places[0], places[1]] = [values[32 * w :][:32] for w in self.warps]
                return result

            left, places = matrix(a, mx.places_of_a(16, 16, "f16"), (16, 16)), mx.places_of_c(16)
            sums = [
                left @ matrix(b[2 * half :][:2], mx.places_of_b(16, "f16"), (16, 8))
                + matrix(addends[size * half :][:size], places, (16, 8))
                for half in (0, 1)
            ]
            elements = np.concatenate([d[:, places[0], places[1]] for d in sums], -1).reshape(
                -1, len(results), 8 // len(results)
            )
            for i, name in enumerate(results):
                state[name] = state[name].copy()
                state[name][np.isin(self.thread // 32, self.warps)] = elements[:, i].squeeze()

        self.count += 1
        guard = f"setp.ge.u32 %p, %w, 2; @%p bra past{self.count};" * self.partial
        self.add(f"{guard} {text} past{self.count}:", step)

    def operand(self):
        if self.rng.random() < 0.5:
            return [self.load("halves", 9, 1, offset, moving=False) for offset in (0, 72, 4, 76)]
        self.clamp()
        return [self.pair(f"%c{e}", f"%c{e + 1}") for e in range(0, 8, 2)]

    def accumulate(self):
        tile = [f"%c{e}" for e in range(8)]
        self.multiply(self.operand(), "f32", tile, tile)

    def scale_and_add(self):
        a, zero = self.operand(), self.constant(0)
        product = [self.constant(0) for _ in range(8)]
        self.multiply(a, "f32", product, [zero] * 8)
        rows = [self.load("factors", 1, 0, 8 * half, moving=True) for half in (0, 1)]
        self.combine([self.binary("mul", name, rows[e >> 1 & 1]) for e, name in enumerate(product)])

    def accumulate_halves(self):
        tile, rows = [f"%h{e}" for e in range(4)], [self.load("halves", 1, 0, 8 * half, moving=True) for half in (0, 1)]
        for e, name in enumerate(tile):
            self.define(f"mul.f16x2 {{}}, {name}, {rows[e & 1]};", lambda s, x=name, y=rows[e & 1]: s[x] * s[y], name)
        self.multiply(self.operand(), "f16", tile, tile)

    def generate(self):
        products = [self.accumulate, self.scale_and_add, self.accumulate_halves]
        regular = [self.by_row, self.by_column, self.by_element, self.row_maximum, self.causal_mask]
        irregular = [self.by_constants, self.one_alone, self.through_own_memory, self.in_some_lanes]
        for _ in range(2):
            self.rng.choice(products)()
            for work in self.rng.choice(regular * 2 + irregular, self.rng.integers(3)):
                work()
            self.clamp()

    def expected(self, start):
        zeros = np.zeros(len(self.thread))
        state = {f"%c{e}": start[:, e].astype(np.float64) for e in range(8)} | {f"own{e}": zeros for e in range(8)}
        state |= {f"%h{e}": np.zeros((len(zeros), 2)) for e in range(4)}
        for state["round"] in range(ROUNDS):
            for step in self.steps:
                step(state)
        return np.column_stack([state[f"%c{e}"] for e in range(8)]), np.column_stack(
            [state[f"%h{e}"] for e in range(4)]
        )


def kernel(program, block):
    _, directives, guard, _ = BLOCKS[block]
    parameters = ["pc", "ph", "pfactors", "phalves", "pn"]
    rows = "mov.u32 %x, %tid.y; mov.u32 %y, %ntid.x; mad.lo.u32 %t, %x, %y, %t;"
    body = f""".reg .pred %p; .reg .b32 %t, %w, %g, %m, %x, %y, %skip, %members, %rounds, %own, %elsewhere;
        .reg .b32 %c<8>, %h<4>, %v<{program.count + 1}>; .reg .b64 %at; .shared .align 16 .b32 own[1024];
        {"".join(f".reg .b64 %{p}; ld.param.u64 %{p}, [{p}];" for p in parameters)}
        mov.u32 %t, %tid.x; {rows * ("," in directives)}
        shr.u32 %w, %t, 5; bfe.u32 %g, %t, 2, 3; and.b32 %m, %t, 3;
        setp.eq.u32 %p, %w, 2; selp.b32 %members, {0xFFFF if program.partial else -1}, -1, %p;"""
    for table in ("factors", "halves"):
        body += f""".shared .align 16 .b32 {table}[{WORDS}]; .reg .b32 %{table}, %{table}_moving;
            mov.u32 %{table}, {table}; mov.u32 %{table}_moving, {table};
            and.b32 %y, %t, 63; mad.wide.u32 %at, %y, 16, %p{table}; mad.lo.u32 %y, %y, 16, %{table};"""
        body += "".join(f"cp.async.cg.shared.global [%y+{i}], [%at+{i}], 16;" for i in range(0, 4 * WORDS, 1024))
    # The first word of %pn is a zero that the compiler cannot know, so that it sees two addresses for one place.
    body += "mov.u32 %own, own; mad.lo.u32 %own, %t, 32, %own; ld.global.u32 %x, [%pn]; add.u32 %elsewhere, %own, %x;"
    body += "st.shared.v4.b32 [%own], {0, 0, 0, 0}; st.shared.v4.b32 [%own+16], {0, 0, 0, 0};"
    body += f"cp.async.wait_all; bar.sync 0; {guard}" + mx.per_thread("ld", "c", "pc", 8)
    body += "".join(f"mov.b32 %h{e}, 0;" for e in range(4)) + "ld.param.u32 %rounds, [rounds]; again:" + program.text
    body += "add.u32 %factors_moving, %factors_moving, 16; add.u32 %halves_moving, %halves_moving, 16;"
    body += "sub.u32 %rounds, %rounds, 1; setp.ne.u32 %p, %rounds, 0; @%p bra again; ld.param.u64 %pc, [pc];"
    body += mx.per_thread("st", "c", "pc", 8) + mx.per_thread("st", "h", "ph", 4)
    signature = "".join(f".param .u64 {p}, " for p in parameters) + ".param .u32 rounds"
    return f"{mx.HEADER} .visible .entry k({signature}) {directives} {{ {body} ret; }}"


@pytest.mark.parametrize("seed", paths.seeds(21, 700))
def test_random_work(gpu, seed):
    block = list(BLOCKS)[seed % len(BLOCKS)]
    program = Program(np.random.default_rng(seed), block)
    program.generate()
    c = program.rng.integers(-3, 4, (len(program.thread), 8)).astype(np.float32)
    halves = np.zeros(c.shape, np.float16)
    expected = program.expected(c)
    arguments = c, halves, program.factors, program.halves, np.zeros(1, np.uint32), np.uint32(ROUNDS)
    gpu.load(kernel(program, block)).launch("k", *arguments, block=BLOCKS[block][0])
    ran = np.isin(program.thread // 32, program.warps) | program.partial
    for actual, wanted in zip((c, halves), expected, strict=True):
        np.testing.assert_array_equal(actual[ran], wanted[ran])
