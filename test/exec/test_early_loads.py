"""Loads that start early must read no more than before, and still see the thread's own stores."""

import random

import numpy as np
import pytest
from support import paths

THREADS, WORDS, VALUES, MASK = 64, 16, 4, 2**32 - 1
SEEDS, BATCH = paths.seeds(usual=40, sweep=2000), 20
HEADER = ".version 8.0\n.target sm_80\n.address_size 64\n"
KERNEL = """.entry {name}(.param .u64 a, .param .u64 b, .param .u64 out) {{
    .reg .pred %p; .reg .b32 %t, %x, %v<4>, %i<3>, %n<3>; .reg .b64 %a, %b, %out, %at;
    ld.param.u64 %a, [a]; ld.param.u64 %b, [b]; ld.param.u64 %out, [out]; mov.u32 %t, %tid.x; {body} }}"""


def launch(gpu, module, name, memory, distance):
    """Runs a kernel whose `a` is `memory`, and whose `b` is `distance` bytes on from there."""
    out, a = np.zeros((THREADS, VALUES), np.uint32), gpu.upload(memory)
    module.launch(name, np.uint64(a.value), np.uint64(a.value + distance), out, block=THREADS)
    gpu.download(a, memory)
    gpu.call("cuMemFree_v2", a)
    return out.tolist()


@pytest.mark.parametrize("kind", ["u8", "u16", "u32", "u64"])
@pytest.mark.parametrize("lag", [0, 1, 2, 3, 4])
def test_a_loop_reads_what_its_earlier_rounds_wrote(gpu, kind, lag):
    """Thread t makes t % 9 + 1 rounds, and the last read is of the buffer's last element."""
    size = int(kind[1:]) // 8
    body = f"""rem.u32 %n0, %t, 9; mad.lo.u32 %n0, %n0, {THREADS}, %t; mov.u32 %i0, %t;
    AGAIN:
        mad.wide.s32 %at, %i0, {size}, %a; ld.global.nc.{kind} %out, [%at]; add.u64 %out, %out, 3;
        mad.wide.s32 %at, %i0, {size}, %b; st.global.{kind} [%at], %out;
        add.u32 %i0, %i0, {THREADS}; setp.le.s32 %p, %i0, %n0; @%p bra AGAIN;"""
    memory = (np.arange((9 + lag) * THREADS - 1) % 200).astype(f"u{size}")
    expected = memory.copy()
    for t in range(THREADS):
        for i in range(t, (t % 9 + 1) * THREADS, THREADS):
            expected[i + lag * THREADS] = expected[i] + 3
    launch(gpu, gpu.load(HEADER + KERNEL.format(name="k", body=body)), "k", memory, lag * THREADS * size)
    assert memory.tolist() == expected.tolist()


def test_a_load_that_is_not_reached_reads_nothing(gpu):
    """Only thread 0 has a valid address in `b`, and only it gets there."""
    body = """mad.wide.u32 %at, %t, 4, %a; ld.global.u32 %v0, [%at]; add.u32 %v0, %v0, 1;
        mad.wide.u32 %out, %t, 16, %out; st.global.u32 [%out], %v0;
        setp.gt.u32 %p, %t, 9; @%p bra END; st.global.u32 [%out+4], %t;
        setp.ne.u32 %p, %t, 0; @%p bra END;
        mad.wide.u32 %at, %t, 0x10000000, %b; ld.global.u32 %v1, [%at]; st.global.u32 [%out+8], %v1;
    END:"""
    memory = np.arange(THREADS, dtype=np.uint32)
    got = launch(gpu, gpu.load(HEADER + KERNEL.format(name="k", body=body)), "k", memory, 20)
    assert got == [[t + 1, t if t < 10 else 0, 0 if t else 5, 0] for t in range(THREADS)]


class Program:
    """Branches, loops, loads and stores on each thread's own words, as PTX and as Python."""

    def __init__(self, seed):
        self.rng, self.labels = random.Random(seed), 0
        self.ptx, self.python = [], []
        self.block(depth=0, counters=0, length=self.rng.randint(3, 8))

    def emit(self, depth, ptx, python):
        self.ptx.append(ptx)
        self.python.append("    " * depth + python)

    def term(self, counters):
        """Most do not depend on memory, so that loads can move."""
        return self.rng.choice(["t"] * 2 + [f"i{counters - 1}"] * 4 * (counters > 0) + [self.value()])

    def value(self):
        return f"v{self.rng.randrange(VALUES)}"

    def address(self, counters):
        buffer, term, offset = self.rng.choice("ab"), self.term(counters), self.rng.randrange(4)
        ptx = f"add.u32 %x, %{term}, {offset}; and.b32 %x, %x, 7; mad.wide.u32 %at, %x, 4, %{buffer};"
        return ptx, f"memory[{buffer} + ({term} + {offset}) % 8]"

    def block(self, depth, counters, length):
        for _ in range(length):
            kinds = [self.load] * 5 + [self.store] * 3 + [self.branch] * 2 * (depth < 3) + [self.loop] * 2 * (depth < 2)
            self.rng.choice(kinds)(depth, counters)

    def load(self, depth, counters):
        (ptx, python), value, cache = self.address(counters), self.value(), self.rng.choice(["", ".nc"])
        cache = "" if paths.ON_NVIDIA else cache  # There, it may miss the kernel's own stores.
        ptx += f"ld.global{cache}.u32 %x, [%at]; mad.lo.u32 %{value}, %{value}, 3, %x;"
        self.emit(depth, ptx, f"{value} = {value} * 3 + {python} & MASK")

    def store(self, depth, counters):
        (ptx, python), value = self.address(counters), self.value()
        if self.rng.random() < 0.85:
            self.emit(depth, f"{ptx} st.global.u32 [%at], %{value};", f"{python} = {value}")
        else:
            self.emit(depth, f"{ptx} st.global.u8 [%at], %{value};", f"{python} = {python} & ~255 | {value} & 255")

    def label(self):
        self.labels += 1
        return f"L{self.labels}"

    def branch(self, depth, counters):
        other, end, term, bits = self.label(), self.label(), self.term(counters), self.rng.randint(1, 7)
        self.emit(
            depth, f"and.b32 %x, %{term}, {bits}; setp.eq.u32 %p, %x, 0; @%p bra {other};", f"if {term} & {bits}:"
        )
        self.block(depth + 1, counters, self.rng.randint(1, 2))
        self.emit(depth, f"bra {end}; {other}:", "else:")
        self.block(depth + 1, counters, self.rng.randint(0, 1))
        self.emit(depth + 1, f"{end}:", "pass")

    def loop(self, depth, counters):
        start, i, n, step = self.label(), f"i{counters}", f"n{counters}", self.rng.randint(1, 3)
        ptx = f"mov.u32 %x, %ntid.x; sub.u32 %{n}, %x, %t; shr.u32 %{n}, %{n}, 2; mov.u32 %{i}, 0; {start}:"
        self.emit(depth, ptx, f"for {i} in range(0, (THREADS - t >> 2) + 1, {step}):")
        self.block(depth + 1, counters + 1, self.rng.randint(1, 3))
        self.emit(depth + 1, f"add.u32 %{i}, %{i}, {step}; setp.le.u32 %p, %{i}, %{n}; @%p bra {start};", "pass")

    def kernel(self, name):
        start = f"mad.wide.u32 %a, %t, {4 * WORDS}, %a; mad.wide.u32 %b, %t, {4 * WORDS}, %b;"
        start += "".join(f"add.u32 %v{i}, %t, {i};" for i in range(VALUES))
        end = "mad.wide.u32 %out, %t, 16, %out; st.global.v4.u32 [%out], {%v0, %v1, %v2, %v3};"
        return KERNEL.format(name=name, body="\n".join([start, *self.ptx, end]))

    def model(self, memory, distance):
        code, results = compile("\n".join(self.python), "model", "exec"), []
        for t in range(THREADS):
            names = {"memory": memory, "t": t, "a": t * WORDS, "b": t * WORDS + distance}
            names |= {f"v{i}": t + i for i in range(VALUES)}
            exec(code, globals(), names)
            results.append([names[f"v{i}"] for i in range(VALUES)])
        return results


@pytest.mark.parametrize("first", SEEDS[::BATCH])
def test_random_programs_on_buffers_that_overlap(gpu, first):
    programs = {f"seed{seed}": Program(seed) for seed in SEEDS if first <= seed < first + BATCH}
    module = gpu.load(HEADER + "".join(program.kernel(name) for name, program in programs.items()))
    for name, program in programs.items():
        for distance in (0, 1, 8):
            memory = np.random.default_rng(distance).integers(0, MASK, THREADS * WORDS, np.uint32)
            expected = memory.tolist()
            results = program.model(expected, distance)
            assert launch(gpu, module, name, memory, 4 * distance) == results, name
            assert memory.tolist() == expected, name
