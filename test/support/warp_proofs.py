"""Warp programs that the analysis can just prove right in lock step, in whole or in part, and ones that it cannot."""

from dataclasses import dataclass

from .warp_programs import (
    FLAGS,
    Await,
    Exchange,
    If,
    Locked,
    Loop,
    Mix,
    Number,
    Program,
    Signal,
    Undefined,
    WarpOp,
    run_all,
    write_all,
)
from .warps import ALL, bits_of, shuffle_source

SHAPES = [(32, 1), (64, 1), (128, 1), (40, 1), (32, 3), (24, 4), (48, 2), (1, 96), (2, 40), (8, 12), (16, 7), (64, 2)]
SHIFTS = {"x": range(8, 30), "parameter": range(30), "rank": [2, 3, 4, 5, 6], "lane": [2, 3, 4]}
SHIFTS |= {"tid_x": [2, 3, 4, 5, 6], "tid_y": [0, 1, 2, 3, 4, 5]}


@dataclass
class GroupOp(WarpOp):
    """Its mask is `width` lanes, a number from 1 to 32 that is chosen from `widths`.

    Groups start at multiples of the width for "rem" and "div". With "and" they do so only for a power of two.
    """

    width: Number = None
    widths: tuple = ()
    start: str = "rem"

    def write_mask(self, out):
        mask = out.name("%v")
        self.width.write(out, "%h")
        out(f"prmt.b32 %h, {int.from_bytes(bytes(self.widths), 'little')}, 0, %h;", "and.b32 %h, %h, 255;")
        if len(set(self.widths)) == 1:
            out(f"mov.u32 %h, {self.widths[0]};")
        starts = {
            "rem": "rem.u32 %a, %lane, %h; sub.u32 %a, %lane, %a;",
            "div": "div.u32 %a, %lane, %h; mul.lo.u32 %a, %a, %h;",
            "and": "neg.s32 %a, %h; and.b32 %a, %a, %lane;",
        }
        out(starts[self.start], f"shl.b32 {mask}, 1, %h; sub.u32 {mask}, {mask}, 1; shl.b32 {mask}, {mask}, %a;")
        return mask

    def mask(self, thread):
        width = self.widths[self.width.value(thread)]
        mask = ((1 << width) - 1) << (thread.lane & -width if self.start == "and" else thread.lane // width * width)
        if not mask >> thread.lane & 1:
            raise Undefined
        return mask & ALL


@dataclass
class Agreed:
    """Branches on a vote or a shuffle in a tile of `tile` lanes, which all of it agrees on or nearly does."""

    kind: str
    tile: int
    segment: int
    source: Number
    arms: list

    def write(self, out):
        mask, other, end = WarpOp("vote", self.tile, 0).write_mask(out), out.name("ELSE"), out.name("JOIN")
        if self.kind == "vote":
            out("setp.lt.s32 %p, %x, 0;", f"vote.sync.ballot.b32 %a, %p, {mask};", "popc.b32 %a, %a;")
        else:
            self.source.write(out, "%h")
            out(f"shfl.sync.{self.kind}.b32 %a, %x, %h, {self.bounds()}, {mask};", "shr.u32 %a, %a, 20;")
        out("and.b32 %a, %a, 1;", "setp.eq.u32 %p, %a, 0;", f"@%p bra {other};")
        write_all(self.arms[1], out)
        out(f"bra {end};", f"{other}:")
        write_all(self.arms[0], out)
        out(f"{end}:")

    def bounds(self):
        return (32 - self.segment) << 8 | 31

    def run(self, thread, block):
        mask = WarpOp("vote", self.tile, 0).mask(thread)
        if self.kind == "vote":
            result = bits_of((yield "vote", mask, thread.x >> 31)).bit_count()
        else:
            values = yield self.kind, mask, thread.x
            lane, _ = shuffle_source(self.kind, thread.lane, self.source.value(thread), self.bounds())
            if lane not in values:
                raise Undefined
            result = values[lane] >> 20
        yield from run_all(self.arms[result & 1], thread, block)


@dataclass
class Guard:
    """`if ((source & bits) test bound)`. The source "elect" is 0 in one lane of each warp."""

    source: str
    bits: int
    test: str
    bound: int
    body: list

    def write(self, out):
        end = out.name("JOIN")
        if self.source == "elect":  # As the instruction is lifted, but for any .target.
            out("setp.eq.u32 %p, 0, 0; vote.sync.ballot.b32 %a, %p, -1; brev.b32 %a, %a; clz.b32 %a, %a;")
            out("setp.eq.u32 %p, %a, %lane;")
        else:
            out(f"and.b32 %a, %{self.source}, {self.bits};", f"setp.{self.test}.u32 %p, %a, {self.bound};")
        out(f"@!%p bra {end};")
        write_all(self.body, out)
        out(f"{end}:")

    def run(self, thread, block):
        if self.source == "elect":
            enters = thread.lane == min((yield "vote", ALL, 1))
        else:
            value = getattr(thread, self.source) & self.bits
            enters = value == self.bound if self.test == "eq" else value < self.bound
        yield from run_all(self.body * enters, thread, block)


@dataclass
class Strided:
    """`for (i = tid.x; i < 32 * n + excess; i += step)`."""

    step: int
    n: Number
    excess: int
    body: list

    def write(self, out):
        counter, limit, top, end = out.name("%v"), out.name("%v"), out.name("TOP"), out.name("JOIN")
        self.n.write(out, limit)
        out(f"mad.lo.u32 {limit}, {limit}, 32, {self.excess};", f"mov.u32 {counter}, %tid_x;")
        out(f"{top}:", f"setp.ge.u32 %p, {counter}, {limit};", f"@%p bra {end};")
        write_all(self.body, out)
        out(f"add.u32 {counter}, {counter}, {self.step};", f"bra {top};", f"{end}:")

    def run(self, thread, block):
        for _ in range(thread.tid_x, 32 * self.n.value(thread) + self.excess, self.step):
            yield from run_all(self.body, thread, block)


@dataclass
class SharedFlag:
    """Raises a flag in shared memory, or waits for it."""

    flag: int
    waits: bool

    def write(self, out):
        top, flag = out.name("WAIT"), f"[flags+{4 * self.flag}]"
        if self.waits:
            out(f"{top}:", f"ld.acquire.cta.shared.u32 %a, {flag};", "setp.eq.u32 %p, %a, 0;", f"@%p bra {top};")
        else:
            out(f"st.release.cta.shared.u32 {flag}, 1;")

    def run(self, thread, block):
        if self.waits:
            yield "flag", FLAGS + self.flag, None
        block.flags[FLAGS + self.flag] = 1


@dataclass
class Ticket:
    """Each thread reads one address under a lock, and finds another number. After a barrier, it branches on that.

    Both arms do the same, each at its own copy of the operation, so the order of the threads does not show.
    """

    operation: WarpOp

    def write(self, out):
        top, ticket, other, end = out.name("LOCK"), out.name("%v"), out.name("ELSE"), out.name("JOIN")
        out(f"{top}:", "atom.acquire.cta.global.cas.b32 %a, [%state], 0, 1;", "setp.ne.u32 %p, %a, 0;")
        out(f"@%p bra {top};", f"ld.global.u32 {ticket}, [%state+4];", f"add.u32 %a, {ticket}, 1;")
        out("st.global.u32 [%state+4], %a;", "st.release.cta.global.u32 [%state], 0;", "barrier.sync 0;")
        out(f"and.b32 %a, {ticket}, 1;", "setp.eq.u32 %p, %a, 0;", f"@%p bra {other};", "membar.cta;")
        self.operation.write(out)
        out("nanosleep.u32 0;", f"bra {end};", f"{other}:")
        self.operation.write(out)
        out(f"{end}:")

    def run(self, thread, block):
        block.total = (block.total + 1) & ALL
        yield "barrier", 0, None
        yield from self.operation.run(thread, block)


class Shaped(Program):
    """Half of these kernels state their block's shape."""

    header = Program.header + f".shared .u32 flags[{FLAGS}];\n"

    def adjust(self, choose):
        self.shape = choose.choice(SHAPES)
        if choose.random() < 0.5:
            self.directives = ".reqntid {}, {}".format(*self.shape)
        self.sources = ["parameter", *choose.sample(list(SHIFTS), choose.choice([0, 1, 1, 2]))]
        self.counts, self.budget = False, choose.choice([4, 6, 8, 12])

    def number(self):
        source = self.random.choice(self.sources)
        return Number(source, self.random.choice(SHIFTS[source]))

    def operation(self):
        return Program.statement(self, "warp", 0, [])


class Grouped(Shaped):
    """Masks and branches for tiles, and for groups of any size."""

    def adjust(self, choose):
        super().adjust(choose)
        self.kinds = choose.sample(["vote", "redux", "idx", "bfly"], choose.choice([1, 1, 2]))
        self.tiles = choose.choice([[8], [8], [16], [32], [8, 16], [8, 32]])
        self.menu = [
            "mix",
            "if",
            "loop",
            "warp",
            "warp",
            *2 * [choose.choice(["group", "agreed", "agreed", "strided"])],
        ]

    def statement(self, kind, depth, labels):
        choose = self.random
        if kind == "group":
            widths = choose.choice(
                [(4, 8, 16, 32), (1, 2, 4, 8), (3, 5, 6, 12), (1, 1, 2, 32), (3, 3, 3, 3), (4, 4, 4, 4)]
            )
            start = choose.choice(["rem", "rem", "div", "div", "and"])
            return GroupOp(choose.choice(["vote", "redux"]), 32, 0, width=self.number(), widths=widths, start=start)
        if kind == "agreed" and depth < 3:
            tile = choose.choice(self.tiles)
            arms = [self.statements(depth + 1, labels) for _ in range(2)]
            segment = choose.choice([tile, tile, tile, tile // 2])
            return Agreed(choose.choice(["vote", "vote", "idx", "idx", "bfly"]), tile, segment, self.number(), arms)
        if kind == "strided" and depth < 2:
            body = [self.operation(), *self.statements(depth + 2, labels)]
            return Strided(choose.choice([32, 64, 16, 48]), self.number(), choose.choice([32, 32, 16, 33]), body)
        return super().statement(kind, depth, labels)


class Guarded(Shaped):
    """Waits by one thread or one warp, or by a few more, and flags that are passed on through shared memory."""

    def adjust(self, choose):
        super().adjust(choose)
        self.budget = choose.choice([1, 1, 2, 3, 6])
        self.menu = ["guard", "guard", "guard", "exchange", choose.choice(["warp", "loop", "relay", "relay"])]

    def guard(self, body):
        choose = self.random
        source = choose.choice(["tid_x", "tid_x", "tid_x", "tid_y", "lane", "rank", "elect"])
        bits, test, bound = choose.choice(
            [
                (ALL, "eq", 0),
                (ALL, "eq", 0),
                (ALL, "eq", 1),
                (31, "eq", 0),
                (15, "eq", 0),
                (30, "eq", 0),
                (ALL, "lt", 2),
            ]
            + [(ALL, "lt", 32), (ALL, "lt", 33), (ALL, "lt", 64), (ALL - 31, "eq", 32), (64, "eq", 0)]
        )
        return Guard(source, bits, test, bound, body)

    def statement(self, kind, depth, labels):
        choose, flag = self.random, self.random.randrange(FLAGS)
        if kind == "guard":
            waits = If(self.number(), 2, False, choose.sample([[Signal(flag)], [Await(flag)]], 2), self.label())
            first = choose.choice([Locked(), Locked(), waits, self.operation()])
            barrier = [Exchange(1, False)] * (choose.random() < 0.8)
            return Sequence([self.guard([first, Mix(choose.randrange(99))]), *barrier])
        if kind == "relay":
            steps = [[SharedFlag(flag, waits=False)], [SharedFlag(flag, waits=True), Signal(flag)], [Await(flag)]]
            ranks = [*choose.sample(range(8), 2), choose.choice([9, 33, 70])]
            ranks[1:] = choose.sample(ranks[1:], 2)
            guards = [Guard("rank", ALL, "eq", rank, step) for rank, step in zip(ranks, steps, strict=True)]
            return Sequence([*choose.sample(guards, 3), Exchange(1, False)])
        return super().statement(kind, depth, labels)

    def clear_cells(self):
        return "".join(f"st.shared.u32 [flags+{4 * flag}], 0;" for flag in range(FLAGS)) + super().clear_cells()


@dataclass
class Sequence:
    statements: list

    def write(self, out):
        write_all(self.statements, out)

    def run(self, thread, block):
        yield from run_all(self.statements, thread, block)


class Phased(Shaped):
    """Barriers that all threads reach together, with code between them that needs the dispatcher."""

    def adjust(self, choose):
        super().adjust(choose)
        self.sources, self.budget = (
            ["parameter", choose.choice(["x", "x", "rank", "tid_x"])],
            choose.choice([8, 16, 24]),
        )
        self.menu = ["mix", "if", "if", "loop", "jump", "warp", "warp", choose.choice(["lock", "flag", "warp"])]
        self.menu += ["exchange"] + ["pair"] * (choose.random() < 0.2)

    def statement(self, kind, depth, labels):
        choose, uniform = self.random, Number("parameter", self.random.randrange(30))
        if depth or choose.random() < 0.3:
            return super().statement("mix" if kind == "exchange" and choose.random() < 0.8 else kind, depth, labels)
        if choose.random() < 0.15:
            return Ticket(self.operation())
        phase = [*self.statements(1, labels), super().statement(kind, 1, labels), Exchange(45, choose.random() < 0.2)]
        form, end = choose.random(), self.label()
        if form < 0.3:
            return Loop(uniform, None, [phase, self.statements(2, [*labels, end])], self.label(), end)
        return If(uniform, 3, False, [phase, []], end) if form < 0.5 else Sequence(phase)
