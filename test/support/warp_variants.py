"""Warp programs with loops that volatile loads end and with traps, for sm_60's convergence, and for clusters."""

import re
from dataclasses import dataclass

from .warp_programs import FLAGS, If, Locked, Loop, Mix, Program, WarpOp, run_all
from .warps import SM_60, bits_of

# After the lock, the total and the flags come the value at which threads trap, and a list to walk.
KEY = 2 + FLAGS
LINKS = [0, 0, 1, 2, 3, 2, 5, 6, 7, 8, 0, 10, 11, 12, 13, 14]


@dataclass
class Walk:
    """Follows the list to its start, by loads that could be waiting for another thread."""

    shift: int
    load: str

    def write(self, out):
        top = out.name("WALK")
        out(f"bfe.u32 %a, %x, {self.shift}, 4;", f"{top}:")
        out.mix("%a")
        load = self.load.format(f"%a, [link+{4 * KEY + 4}]")
        out(
            f"{{ .reg .b64 link; mad.wide.u32 link, %a, 4, %state; {load}; }}",
            "setp.ne.u32 %p, %a, 0;",
            f"@%p bra {top};",
        )

    def run(self, thread, block):
        yield from ()
        place = thread.x >> self.shift & 15
        thread.mix(place)
        while place := LINKS[place]:
            thread.mix(place)


class Trap:
    def write(self, out):
        out(f"ld.global.u32 %a, [%state+{4 * KEY}];", "setp.eq.u32 %p, %a, %x;", "@%p trap;")

    def run(self, thread, block):
        block.keys.add(thread.x)
        yield from ()


class Walking(Program):
    def statement(self, kind, depth, labels):
        roll = self.random.random()
        if roll < 0.15:
            return self.walk()
        return Trap() if roll < 0.2 else super().statement(kind, depth, labels)

    def walk(self):
        load = self.random.choice(["ld.volatile.global.u32 {}", "atom.global.or.b32 {}, 0"])
        return Walk(self.random.randrange(28), load)


def among(thread, joins, body, block):
    """Runs `body` with the mask of the lanes that agree on `joins`. Only the model votes."""
    votes = bits_of((yield "vote", thread.masks[-1], joins))
    thread.masks.append(votes if joins else thread.masks[-1] & ~votes)
    yield from run_all(body, thread, block)
    thread.masks.pop()


class ConvergingIf(If):
    def run(self, thread, block):
        taken = self.number.value(thread) < self.bound
        yield from among(thread, taken, self.arms[not taken], block)


class ConvergingLoop(Loop):
    def run(self, thread, block):
        trips = max(self.trips.value(thread), 1)
        for count in range(3):
            thread.rounds.append(count)
            yield from among(thread, count < trips, sum(self.halves, []) * (count < trips), block)
            thread.rounds.pop()


class ActiveOp(WarpOp):
    """It has no member mask, and acts on the lanes that are there."""

    def write(self, out):
        if self.kind == "vote":
            out("setp.lt.s32 %p, %x, 0;", "vote.ballot.b32 %a, %p;")
        else:
            out(f"shfl.{self.kind}.b32 %a, %x, {self.offset}, {self.bounds()};")
        if self.defined:
            out.mix("%a")


class LockedInLoop(Locked):
    """With one program counter, the holder must unlock before it leaves the loop."""

    def write(self, out):
        top, skip = out.name("LOCK"), out.name("SKIP")
        out(f"{top}:", "atom.global.cas.b32 %a, [%state], 0, 1;", "setp.ne.u32 %p, %a, 0;", f"@%p bra {skip};")
        out("membar.cta;", "ld.volatile.global.u32 %a, [%state+4];", "add.u32 %a, %a, %x;")
        out("st.volatile.global.u32 [%state+4], %a;", "membar.cta;", "atom.global.exch.b32 %a, [%state], 0;")
        out(f"{skip}:", f"@%p bra {top};")


class Converging(Walking):
    """Branches and loops nest, so the lanes that are together at each point follow from the text."""

    header = SM_60

    def statement(self, kind, depth, labels):
        choose, again, end = self.random, self.label(), self.label()
        kind = choose.choice(["if", "if", "loop", "walk", "walk", "warp", "warp", "warp", "lock", "other"])
        if kind == "if" and depth < 3:
            return ConvergingIf(self.number(), choose.randint(1, 3), False, self.pair(depth), end)
        if kind == "loop" and depth < 3:
            return ConvergingLoop(self.number(), None, self.pair(depth), again, end)
        if kind == "walk":
            return self.walk()
        if kind == "warp":
            return ActiveOp(
                choose.choice(["vote", "vote", "up", "down", "bfly", "idx"]), 0, choose.choice([1, 2, 4, 16])
            )
        return LockedInLoop() if kind == "lock" else choose.choice([Mix(choose.randrange(99)), Trap()])

    def pair(self, depth):
        return [self.statements(depth + 1, []) for _ in range(2)]


class Clustered(Walking):
    """The threads are those of a cluster, and the cells are dealt out among its blocks."""

    header = ".version 8.0\n.target sm_90\n.address_size 64\n"

    def adjust(self, choose):
        self.blocks, self.width = choose.choice([(2, 32), (3, 32), (4, 32), (2, 64)])
        self.shape, self.directives = (self.blocks * self.width, 1), f".reqnctapercluster {self.blocks}"
        # Only a block's barriers count.
        self.counts, self.menu = False, ["exchange" if kind == "pair" else kind for kind in self.menu]

    def ptx(self, name):
        def in_owner(access):
            return f"""{{ .reg .b32 %far, %owner; add.u32 %far, {access["base"]}, {access["offset"] or 0};
                bfe.u32 %owner, %far, 2, 7; rem.u32 %owner, %owner, {self.blocks};
                mapa.shared::cluster.u32 %far, %far, %owner; {access[1]}::cluster{access[2]}[%far]{access[5]} }}"""

        text = re.sub(r"(\w+\.shared)([^;[]*)\[(?P<base>%\w+)\+?(?P<offset>\d*)\]([^;]*;)", in_owner, super().ptx(name))
        text = re.sub(r"\bbar(rier)?\.sync 0;", "barrier.cluster.arrive; barrier.cluster.wait;", text)
        rank = f"mov.u32 %a, %cluster_ctarank; mad.lo.u32 %tid_x, %a, {self.width}, %tid_x;"
        return text.replace(".cta.", ".cluster.").replace("%tid.x;", "%tid.x; " + rank, 1)
