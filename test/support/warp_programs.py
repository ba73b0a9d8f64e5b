"""Random programs that mix divergence, loops, exits, warp operations, barriers and waits, with a model of each.

A statement both writes its PTX and runs as one thread. A thread is a generator that yields what it waits for, and
`Block` lets threads go on as the manual says. Programs that the model finds to deadlock are thrown away.
"""

import random
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import reduce
from operator import xor

from . import paths
from .warps import ALL, HEADER, bits_of, shuffle_source

CELLS = 128
FLAGS = 4
PARAMETER = 0x5A3C96E1


class Undefined(Exception):
    pass


class Jumped(Exception):
    """Carries a label to the construct that has it."""


@contextmanager
def landing_at(label):
    try:
        yield
    except Jumped as jump:
        if jump.args[0] != label:
            raise


@dataclass
class Thread:
    rank: int
    tid_x: int
    x: int
    tid_y: int
    masks: list = field(default_factory=lambda: [ALL])
    rounds: list = field(default_factory=lambda: [0])

    @property
    def lane(self):
        return self.rank % 32

    def mix(self, value):
        self.x = (self.x * 0x01000193 + value + (self.x >> 15)) & ALL


class Writer:
    def __init__(self):
        self.lines = []
        self.count = 0
        self.masks = [hex(ALL)]
        self.counters = []

    def __call__(self, *lines):
        self.lines += lines

    def name(self, prefix):
        self.count += 1
        return f"{prefix}{self.count}"

    def mix(self, value):
        self("shr.u32 %h, %x, 15;", f"mad.lo.u32 %x, %x, 0x01000193, {value};", "add.u32 %x, %x, %h;")


@dataclass
class Number:
    """Two bits of some value, plus the round of the innermost loop."""

    source: str
    shift: int

    def write(self, out, register):
        out(f"bfe.u32 {register}, %{self.source}, {self.shift}, 2;")
        if out.counters:
            out(f"add.u32 {register}, {register}, {out.counters[-1]};", f"and.b32 {register}, {register}, 3;")

    def value(self, thread):
        whole = PARAMETER if self.source == "parameter" else getattr(thread, self.source)
        return ((whole >> self.shift) + thread.rounds[-1]) & 3


@dataclass
class Mix:
    constant: int

    def write(self, out):
        out.mix(self.constant)

    def run(self, thread, block):
        thread.mix(self.constant)
        yield from ()


@dataclass
class If:
    """With `splits_mask`, a ballot gives each arm the mask of its own lanes."""

    number: Number
    bound: int
    splits_mask: bool
    arms: list
    end: str

    def write(self, out):
        other, test, mask = out.name("ELSE"), out.name("%q"), out.name("%v")
        self.number.write(out, "%a")
        out(f"setp.lt.u32 {test}, %a, {self.bound};")
        if self.splits_mask:
            out(f"vote.sync.ballot.b32 {mask}, {test}, {out.masks[-1]};")
            out(f"@!{test} xor.b32 {mask}, {mask}, {out.masks[-1]};")
        out.masks.append(mask if self.splits_mask else out.masks[-1])
        out(f"@!{test} bra {other};")
        write_all(self.arms[0], out)
        out(f"bra {self.end};", f"{other}:")
        write_all(self.arms[1], out)
        out(f"{self.end}:")
        out.masks.pop()

    def run(self, thread, block):
        taken, mask = self.number.value(thread) < self.bound, thread.masks[-1]
        if self.splits_mask:
            votes = bits_of((yield "vote", mask, taken))
            mask = votes if taken else votes ^ mask
        thread.masks.append(mask)
        try:
            with landing_at(self.end):
                yield from run_all(self.arms[not taken], thread, block)
        finally:
            thread.masks.pop()


@dataclass
class Loop:
    """Threads for which `skips` is 0 enter at the second half, which makes the loop irreducible."""

    trips: Number
    skips: Number | None
    halves: list
    again: str
    end: str

    def write(self, out):
        counter, limit = out.name("%v"), out.name("%v")
        top, middle = out.name("TOP"), out.name("MIDDLE")
        self.trips.write(out, limit)
        out(f"mov.u32 {counter}, 0;")
        if self.skips:
            self.skips.write(out, "%a")
            out("setp.eq.u32 %p, %a, 0;", f"@%p bra {middle};")
        out.counters.append(counter)
        for label, half in zip((top, middle), self.halves, strict=True):
            out(f"{label}:")
            write_all(half, out)
        out(f"{self.again}:", f"add.u32 {counter}, {counter}, 1;", f"setp.lt.u32 %p, {counter}, {limit};")
        out(f"@%p bra {top};", f"{self.end}:")
        out.counters.pop()

    def run(self, thread, block):
        trips, skips = max(self.trips.value(thread), 1), self.skips and self.skips.value(thread) == 0
        first, second = self.halves
        with landing_at(self.end):
            for count in range(trips):
                thread.rounds.append(count)
                try:
                    with landing_at(self.again):
                        yield from run_all(second if skips and not count else first + second, thread, block)
                finally:
                    thread.rounds.pop()


@dataclass
class Jump:
    """Goes to one of four labels, by `brx.idx` if more than one is a label. None goes on."""

    number: Number
    labels: list

    def write(self, out):
        onward, table = out.name("ON"), out.name("TABLE")
        self.number.write(out, "%a")
        if any(self.labels[1:]):
            targets = ", ".join(label or onward for label in self.labels)
            out(f"{table}: .branchtargets {targets};", f"brx.idx %a, {table};", f"{onward}:")
        else:
            out("setp.eq.u32 %p, %a, 0;", f"@%p bra {self.labels[0]};")

    def run(self, thread, block):
        yield from ()
        if label := self.labels[self.number.value(thread)]:
            raise Jumped(label)


@dataclass
class Quit:
    """An exit with stores of its own. The fence keeps the optimiser from merging them with those of another."""

    def write(self, out):
        out("st.shared.u32 [%cell], %x;", "membar.cta;", "st.global.u32 [%results], %x;", "exit;")

    def run(self, thread, block):
        yield from ()
        raise Jumped("EXIT")


@dataclass
class WarpOp:
    """`tile` lanes share a mask; with 0, the mask is that of the arm. An undefined result is not used."""

    kind: str
    tile: int
    offset: int
    defined: bool = True

    def write(self, out):
        mask = self.write_mask(out)
        if self.kind == "vote":
            out("setp.lt.s32 %p, %x, 0;", f"vote.sync.ballot.b32 %a, %p, {mask};")
        elif self.kind == "match":
            out("shr.u32 %a, %x, 30;", f"match.any.sync.b32 %a, %a, {mask};")
        elif self.kind == "redux":
            out(f"redux.sync.xor.b32 %a, %x, {mask};")
        else:
            out(f"shfl.sync.{self.kind}.b32 %a, %x, {self.offset}, {self.bounds()}, {mask};")
        if self.defined:
            out.mix("%a")

    def write_mask(self, out):
        return out.masks[-1] if not self.tile else hex(ALL) if self.tile == 32 else f"%tile{self.tile}"

    def mask(self, thread):
        return ((1 << self.tile) - 1) << (thread.lane & -self.tile) if self.tile else thread.masks[-1]

    def bounds(self):
        return (32 - (self.tile or 32)) << 8 | (0 if self.kind == "up" else 31)

    def run(self, thread, block):
        mask = self.mask(thread)
        own = {"vote": thread.x >> 31, "match": thread.x >> 30}.get(self.kind, thread.x)
        values = yield self.kind, mask, own
        if self.kind == "vote":
            result = bits_of(values)
        elif self.kind == "match":
            result = bits_of({lane: value == own for lane, value in values.items()})
        elif self.kind == "redux":
            result = reduce(xor, values.values())
        else:
            result = values.get(shuffle_source(self.kind, thread.lane, self.offset, self.bounds())[0])
        if result is None and self.defined:
            self.defined = False
            block.changed = True
        if self.defined:
            thread.mix(result)


@dataclass
class Exchange:
    """Reads another thread's cell between two barriers. A thread that exits writes its cell first."""

    flip: int
    counts: bool

    def write(self, out):
        out("st.shared.u32 [%cell], %x;", "barrier.sync 0;", f"xor.b32 %a, %cell, {4 * self.flip};")
        out("ld.shared.u32 %a, [%a];")
        out.mix("%a")
        if self.counts:
            out("setp.lt.s32 %p, %x, 0;", "barrier.red.popc.u32 %a, 0, %p;")
            out.mix("%a")
        else:
            out("barrier.sync 0;")

    def run(self, thread, block):
        block.cells[thread.rank] = thread.x
        yield "barrier", 0, None
        thread.mix(block.cells[thread.rank ^ self.flip])
        votes = yield "barrier", 0, thread.x >> 31 if self.counts else None
        if self.counts:
            thread.mix(sum(votes))


@dataclass
class PairCount:
    """A counted barrier for this warp and the one whose number differs in `bit`."""

    bit: int

    def write(self, out):
        out("shr.u32 %a, %rank, 5;", f"or.b32 %a, %a, {self.bit};", "setp.lt.s32 %p, %x, 0;")
        out("barrier.red.popc.u32 %a, %a, 64, %p;")
        out.mix("%a")

    def run(self, thread, block):
        thread.mix(sum((yield "barrier", thread.rank // 32 | self.bit, thread.x >> 31)))


class Locked:
    def write(self, out):
        top = out.name("LOCK")
        out(f"{top}:", "atom.acquire.cta.global.cas.b32 %a, [%state], 0, 1;", "setp.ne.u32 %p, %a, 0;")
        out(f"@%p bra {top};", "ld.global.u32 %a, [%state+4];", "add.u32 %a, %a, %x;")
        out("st.global.u32 [%state+4], %a;", "st.release.cta.global.u32 [%state], 0;")

    def run(self, thread, block):
        block.total = (block.total + thread.x) & ALL
        yield from ()


@dataclass
class Signal:
    flag: int

    def write(self, out):
        out(f"st.release.cta.global.u32 [%state+{8 + 4 * self.flag}], 1;")

    def run(self, thread, block):
        block.flags[self.flag] = 1
        yield from ()


@dataclass
class Await:
    flag: int

    def write(self, out):
        top = out.name("WAIT")
        out(f"{top}:", f"ld.acquire.cta.global.u32 %a, [%state+{8 + 4 * self.flag}];", "setp.eq.u32 %p, %a, 0;")
        out(f"@%p bra {top};")

    def run(self, thread, block):
        yield "flag", self.flag, None


def write_all(statements, out):
    for statement in statements:
        statement.write(out)


def run_all(statements, thread, block):
    for statement in statements:
        yield from statement.run(thread, block)


class Block:
    def __init__(self, program):
        self.cells, self.flags, self.total, self.changed = (
            [0] * CELLS,
            [0] * 2 * FLAGS,
            0,
            False,
        )  # Shared flags come last.
        self.keys = set()  # The values with which threads have come to a trap.
        width, height = program.shape
        self.threads = [
            Thread(rank, rank % width, rank * 0x9E3779B1 & ALL, rank // width) for rank in range(width * height)
        ]
        self.running = {thread.rank: self.life(program, thread) for thread in self.threads}
        self.waiting = {}
        self.resume(dict.fromkeys(self.running))
        while self.running:
            self.resume(self.ready())

    def life(self, program, thread):
        with landing_at("EXIT"):
            yield from run_all(program.body, thread, self)
        self.cells[thread.rank] = thread.x

    def resume(self, answers):
        for rank, answer in answers.items():
            try:
                self.waiting[rank] = self.running[rank].send(answer)
            except StopIteration:
                del self.running[rank]
                self.waiting.pop(rank, None)

    def ready(self):
        groups = defaultdict(dict)
        for rank, (kind, key, value) in self.waiting.items():
            groups[kind, key, None if kind in ("barrier", "flag") else rank // 32][rank] = value
        answers = {}
        for (kind, key, warp), group in groups.items():
            if kind == "flag":
                answers |= dict.fromkeys(group if self.flags[key] else ())
            elif kind == "barrier":
                answers |= self.release(key, group)
            elif all(rank in group for rank in self.running if rank // 32 == warp and key >> rank % 32 & 1):
                answers |= dict.fromkeys(group, {rank % 32: value for rank, value in group.items()})
        if not answers:
            raise Undefined
        return answers

    def release(self, barrier, group):
        absent = {rank // 32 for rank in self.running if rank not in group}
        arrived = {rank // 32 for rank in group} - absent
        if absent and (barrier == 0 or len(arrived) < 2):
            return {}
        if paths.ON_NVIDIA and barrier != 0 and len(arrived) < 2:
            raise Undefined  # There, a count that is never reached hangs, even once all other threads have exited.
        if len({value is None for value in group.values()}) > 1:
            raise Undefined
        return dict.fromkeys(group, list(group.values()))


class Program:
    header = HEADER
    directives = ""
    labels = 0

    def __init__(self, seed, attempt):
        self.random = choose = random.Random(f"{seed}/{attempt}")
        self.shape = choose.choice([(32, 1), (64, 1), (96, 1), (128, 1), (40, 1), (100, 1), (32, 3), (24, 4), (48, 2)])
        # Few kinds in one program, or lanes on different paths would nearly always deadlock.
        self.kinds = choose.sample(["vote", "match", "redux", "up", "down", "bfly", "idx"], choose.choice([1, 1, 2, 3]))
        self.tiles = choose.choice([[0], [0, 32], [32], [8], [16, 32], [0, 8]])
        self.counts, self.pair_bit = choose.random() < 0.3, choose.choice([1, 2])
        self.sources = choose.choice(
            [["x", "rank", "parameter"], ["x", "parameter", "parameter"], ["tid_x", "parameter"], ["x", "tid_x"]]
        )
        common = ["mix", "mix", "if", "if", "if", "loop", "jump"]
        themes = [["warp"], ["warp"], ["exchange"], ["warp", "exchange"], ["warp", "lock"], ["flag", "exchange"]]
        self.menu = common + 2 * choose.choice([*themes, ["flag", "warp"], ["pair"], ["pair", "warp", "exchange"]])
        self.budget = choose.choice([6, 10, 16, 24])
        self.adjust(choose)
        self.body = self.statements(0, ["EXIT"])

    def adjust(self, choose):
        """A kind of program may change the choices above."""

    def number(self):
        source = self.random.choice(self.sources)
        shifts = {"x": range(8, 30), "parameter": range(30), "rank": [0, 3, 4, 5], "tid_x": [2, 5, 5, 5, 5]}[source]
        return Number(source, self.random.choice(shifts))

    def statements(self, depth, labels):
        """`labels` are the places that a jump may go to."""
        found = []
        for _ in range(self.random.randint(0, 3) if depth else 8):
            if self.budget > 0:
                self.budget -= 1
                found.append(self.statement(self.random.choice(self.menu), depth, labels))
        return found

    def label(self):
        self.labels += 1
        return f"END{self.labels}"

    def statement(self, kind, depth, labels):
        choose, again, end = self.random, self.label(), self.label()
        if kind == "if" and depth < 3:
            arms = [self.statements(depth + 1, [*labels, end]) for _ in range(2)]
            return If(self.number(), choose.randint(1, 3), "warp" in self.menu and choose.random() < 0.3, arms, end)
        if kind == "loop" and depth < 3:
            skips = self.number() if choose.random() < 0.1 else None
            halves = [self.statements(depth + 1, [*labels, again, end]) for _ in range(2)]
            return Loop(self.number(), skips, halves, again, end)
        if kind == "jump" and choose.random() < 0.3:
            return If(self.number(), 2, False, choose.sample([[Mix(choose.randrange(99)), Quit()], []], 2), end)
        if kind == "jump":
            second = choose.choice(labels) if choose.random() < 0.2 else None
            return Jump(self.number(), [choose.choice(labels), None, second, None])
        if kind == "warp":
            return WarpOp(choose.choice(self.kinds), choose.choice(self.tiles), choose.choice([1, 2, 3, 4, 8, 16]))
        if kind == "exchange":
            return Exchange(choose.choice([1, 17, 32, 45, 64]), self.counts)
        if kind == "flag":
            flag = choose.randrange(FLAGS)
            arms = [
                [*self.statements(depth + 2, labels), wait] for wait in choose.sample([Signal(flag), Await(flag)], 2)
            ]
            return If(self.number(), choose.randint(1, 3), False, arms, end)
        return {"lock": Locked(), "pair": PairCount(self.pair_bit)}.get(kind, Mix(choose.randrange(99)))

    def ptx(self, name):
        out = Writer()
        write_all(self.body, out)
        body = "\n".join(out.lines)
        return f"""
.entry {name}(.param .u64 results, .param .u64 state, .param .u32 parameter) {self.directives} {{
.shared .align {4 * CELLS} .b32 cells[{CELLS}];
.reg .pred %p, %q<{out.count + 1}>;
.reg .b32 %a, %h, %x, %rank, %tid_x, %tid_y, %lane, %parameter, %cell, %tile8, %tile16, %v<{out.count + 1}>;
.reg .b64 %results, %state;
ld.param.u64 %results, [results]; ld.param.u64 %state, [state]; ld.param.u32 %parameter, [parameter];
mov.u32 %tid_x, %tid.x; mov.u32 %tid_y, %tid.y; mov.u32 %h, %ntid.x; mad.lo.u32 %rank, %tid_y, %h, %tid_x;
mul.lo.u32 %x, %rank, 0x9E3779B1; mad.wide.u32 %results, %rank, 4, %results;
mov.u32 %lane, %laneid;
and.b32 %h, %lane, 24; shl.b32 %tile8, 0xff, %h; and.b32 %h, %lane, 16; shl.b32 %tile16, 0xffff, %h;
mov.u32 %a, cells; mad.lo.u32 %cell, %rank, 4, %a;
{self.clear_cells()}
{body}
EXIT:
st.shared.u32 [%cell], %x;
st.global.u32 [%results], %x;
ret;
}}"""

    def clear_cells(self):
        """The cells of threads that the block lacks read as 0."""
        if "exchange" not in self.menu:
            return ""
        stores = "".join(f"st.shared.u32 [%a+{offset}], 0;" for offset in range(0, 4 * CELLS, 128))
        return f"mov.u32 %h, %laneid; mad.lo.u32 %a, %h, 4, %a; {stores} bar.sync 0;"


def generate(seed, kind=Program):
    """A well-defined program, and the model's block after running it."""
    for attempt in range(1000):
        program = kind(seed, attempt)
        try:
            while (block := Block(program)).changed:
                pass
        except Undefined:
            continue
        return program, block
    raise AssertionError(f"no program for seed {seed}")
