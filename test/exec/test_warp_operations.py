"""shfl, vote, match, redux and elect in every form, against the manual's definitions."""

import operator
from functools import reduce
from itertools import product

import numpy as np
import pytest
from support.warps import ALL, bits_of, run_snippets, shuffle_source

THREADS = 96
VALUES = np.random.default_rng(4).integers(0, 1 << 32, THREADS, np.uint32).tolist()
MODES = ["up", "down", "bfly", "idx"]
# The code that leaves each lane's mask in %m, and that mask.
GROUPINGS = {
    "whole": ("mov.b32 %m, -1;", lambda lane: ALL),
    "quarters": ("and.b32 %m, %lane, 24; shl.b32 %m, 0xff, %m;", lambda lane: 0xFF << (lane & 24)),
    "thirds": ("rem.u32 %m, %lane, 3; shl.b32 %m, 0x49249249, %m;", lambda lane: 0x49249249 << lane % 3 & ALL),
}


def signed(value):
    return value - (value >> 31 << 32)


def check(gpu, expectations, values=VALUES, **options):
    """`expectations` maps code that sets %d to a function of the thread's rank."""
    results = run_snippets(gpu, list(expectations), values, **options)
    for (code, expected), actual in zip(expectations.items(), results, strict=True):
        assert actual == [expected(rank) for rank in range(len(values))], code


def shuffled(mode, b, c):
    return lambda rank: VALUES[rank & ~31 | shuffle_source(mode, rank % 32, b, c)[0]]


def bounds(mode, width):
    return (32 - width) << 8 | (0 if mode == "up" else 31)


@pytest.mark.parametrize("mode", MODES)
def test_constant_shuffles(gpu, mode):
    operands = [(b, bounds(mode, width)) for width in (2, 4, 8, 16, 32) for b in range(32)]
    operands += product((1, 5, 16, 33, ALL), (0, 7, 20, 0x0515, 0x1003, 0x1F1F, 0xFFFFE01F))
    check(gpu, {f"shfl.sync.{mode}.b32 %d, %v, {b}, {c}, -1;": shuffled(mode, b, c) for b, c in operands})


def test_shuffles_with_operands_in_registers(gpu):
    expectations = {}
    for mode in MODES:
        code = f"shr.u32 %b, %v, 16; shfl.sync.{mode}.b32 %d|%p, %v, %b, %v, -1;"

        def source(rank, mode=mode):
            return shuffle_source(mode, rank % 32, VALUES[rank] >> 16, VALUES[rank])

        expectations[code] = lambda rank, source=source: VALUES[rank & ~31 | source(rank)[0]]
        expectations[code + "selp.u32 %d, 1, 0, %p;"] = lambda rank, source=source: source(rank)[1]
    check(gpu, expectations)


def test_forms_without_sync(gpu):
    def odd_votes(rank):
        return bits_of({lane: VALUES[rank & ~31 | lane] >> 31 for lane in range(1, 32, 2)}) if rank & 1 else 0

    odd = "and.b32 %b, %lane, 1; setp.eq.u32 %q, %b, 1; mov.u32 %d, 0; setp.lt.s32 %p, %v, 0;"
    expectations = {
        f"shfl.{mode}.b32 %d, %v, 3, {bounds(mode, 8)};": shuffled(mode, 3, bounds(mode, 8)) for mode in MODES
    }
    expectations[odd + "@%q vote.ballot.b32 %d, %p;"] = odd_votes
    for mode in ("all", "any", "uni"):
        expectations[odd + f"@%q vote.{mode}.pred %q, %q; selp.u32 %d, 1, 0, %q;"] = lambda rank: rank & 1
    check(gpu, expectations, header=".version 6.0\n.target sm_50\n.address_size 64\n")


def collectives():
    """Maps code to a function of the thread's value, its lane, and its group's values by lane."""
    as_number = "selp.u32 %d, 1, 0, %p;"
    forms = {}
    for bound in (1 << 27, 1 << 31, ALL):
        test = f"setp.lt.u32 %q, %v, {bound};"
        for mode, combine in {"all": all, "any": any, "uni": lambda votes: len(set(votes)) == 1}.items():
            code = f"{test} vote.sync.{mode}.pred %p, %q, %m; {as_number}"
            forms[code] = lambda v, lane, group, f=combine, n=bound: f([x < n for x in group.values()])
        forms[f"{test} vote.sync.ballot.b32 %d, !%q, %m;"] = lambda v, lane, group, n=bound: bits_of(
            {i: x >= n for i, x in group.items()}
        )
    for (kind, register), keep in product([("b32", "%b"), ("b64", "%w")], (0, 3, ALL)):
        key = f"and.b32 %b, %v, {keep}; mov.b64 %w, {{7, %b}};"

        def equal(v, lane, group, keep=keep):
            return bits_of({i: (x ^ v) & keep == 0 for i, x in group.items()})

        def agree(v, lane, group, equal=equal):
            return equal(v, lane, group).bit_count() == len(group)

        forms[f"{key} match.any.sync.{kind} %d, {register}, %m;"] = equal
        forms[f"{key} match.all.sync.{kind} %d, {register}, %m;"] = lambda *a, e=equal, g=agree: e(*a) * g(*a)
        forms[f"{key} match.all.sync.{kind} _|%p, {register}, %m; {as_number}"] = agree
    reductions = {
        "add.u32": lambda a, b: a + b & ALL,
        "add.s32": lambda a, b: a + b & ALL,
        "min.u32": min,
        "max.u32": max,
        "min.s32": lambda a, b: min(a, b, key=signed),
        "max.s32": lambda a, b: max(a, b, key=signed),
        "and.b32": operator.and_,
        "or.b32": operator.or_,
        "xor.b32": operator.xor,
    }
    for name, combine in reductions.items():
        forms[f"redux.sync.{name} %d, %v, %m;"] = lambda v, lane, group, f=combine: reduce(f, group.values())
    return forms


@pytest.mark.parametrize("grouping", GROUPINGS)
@pytest.mark.parametrize("threads", [96, 45])
def test_collectives(gpu, grouping, threads):
    """With 45 threads, the masks name lanes that do not exist."""
    set_mask, mask_of = GROUPINGS[grouping]

    def in_group(form):
        def expected(rank):
            ranks = [r for r in range(threads) if r // 32 == rank // 32 and mask_of(rank % 32) >> r % 32 & 1]
            return form(VALUES[rank], rank % 32, {r % 32: VALUES[r] for r in ranks})

        return expected

    check(gpu, {code: in_group(form) for code, form in collectives().items()}, VALUES[:threads], setup=set_mask)


@pytest.mark.parametrize("grouping", GROUPINGS)
def test_elect(gpu, grouping):
    set_mask, mask_of = GROUPINGS[grouping]
    snippets = ["elect.sync %d|%p, %m;", "elect.sync _|%p, %m; selp.u32 %d, 1, 0, %p;"]
    header = ".version 8.0\n.target sm_90\n.address_size 64\n"
    leaders, elected = run_snippets(gpu, snippets, VALUES, setup=set_mask, header=header)
    for rank, leader in enumerate(leaders):
        assert mask_of(rank % 32) >> leader & 1
        assert leaders[rank & ~31 | leader] == leader
        assert elected[rank] == (leader == rank % 32)
    assert sum(elected) == THREADS // 32 * len({mask_of(lane) for lane in range(32)})


def test_float_reductions(gpu):
    nan, canonical = 0xFFC00001, 0x7FFFFFFF
    groups = [
        np.float32([1.5, -7, 3, 0.25, -0.5, 2, 6, -1]).view(np.uint32).tolist(),
        [0, 0x80000000] * 4,
        [nan, 0xBF800000, 0x7F800000, 1, 0x80000001, 0x7FC00000, 0xFF800000, 0],
        [nan] * 8,
    ]
    values = sum(groups, [])

    def expected(choose, absolute, propagates):
        def result(rank):
            numbers = [x & 0x7FFFFFFF if absolute else x for x in groups[rank // 8] if x & 0x7FFFFFFF <= 0x7F800000]
            if len(numbers) < (8 if propagates else 1):
                return canonical
            return choose(numbers, key=lambda x: -1 - (x & 0x7FFFFFFF) if x >> 31 else x)

        return result

    expectations = {
        f"redux.sync.{choose.__name__}{absolute}{propagates}.f32 %d, %v, %m;": expected(choose, absolute, propagates)
        for choose, absolute, propagates in product((min, max), ("", ".abs"), ("", ".NaN"))
    }
    header = ".version 8.8\n.target sm_100a\n.address_size 64\n"
    check(gpu, expectations, values, setup=GROUPINGS["quarters"][0], header=header)


@pytest.mark.parametrize("members", [ALL, 0x0FF0FFFF])
def test_votes_on_each_bit_find_equal_digits(gpu, members):
    def vote(bit):
        return f"""and.b32 %b, %v, {1 << bit}; setp.ne.u32 %p, %b, 0; vote.sync.ballot.b32 %b, %p, {members};
            @!%p not.b32 %b, %b; and.b32 %d, %d, %b;"""

    values = [rank * 0x9E3779B1 & ALL for rank in range(64)]
    setup = f"shr.u32 %b, {members}, %lane; and.b32 %b, %b, 1; setp.eq.u32 %p, %b, 0; @%p exit;"
    [found] = run_snippets(gpu, [f"mov.u32 %d, {members};" + "".join(map(vote, [0, 13, 31]))], values, setup)
    for rank in (rank for rank in range(64) if members >> rank % 32 & 1):
        same = {lane: not (values[rank & 32 | lane] ^ values[rank]) & 0x80002001 for lane in range(32)}
        assert found[rank] == bits_of(same) & members


def test_masks_that_overlap(gpu):
    """Lane 1 of each four pairs first with lane 2, while lane 0 waits for it at the same instruction."""
    code = """
        and.b32 %b, %lane, 3; shl.b32 %b, %b, 2; and.b32 %c, %lane, 28;
        bfe.u32 %m, 0x8663, %b, 4; shl.b32 %m, %m, %c; redux.sync.xor.b32 %d, %v, %m;
        bfe.u32 %m, 0x8431, %b, 4; shl.b32 %m, %m, %c; redux.sync.xor.b32 %d, %d, %m;"""

    def expected(rank):
        a, b, c, d = VALUES[rank & ~3 :][:4]
        return [a ^ b ^ c, a ^ b ^ c, b ^ c, d][rank & 3]

    check(gpu, {code: expected})


def test_a_member_that_exits_with_another_mask_does_not_count(gpu):
    """Odd lanes reduce alone. Even ones name their neighbour too, and so wait for its exit."""
    code = "and.b32 %b, %lane, 1; xor.b32 %b, %b, 1; mad.lo.u32 %m, %b, 2, 1; shl.b32 %m, %m, %lane;"
    values = list(range(100, 164))
    assert run_snippets(gpu, [code + "redux.sync.add.u32 %d, %v, %m;"], values) == [values]


def test_activemask_follows_branches_and_loops(gpu):
    def lanes(keep):
        return lambda rank: bits_of({lane: keep(rank % 32, lane) for lane in range(32)})

    arms = """rem.u32 %b, %lane, 3; setp.eq.u32 %p, %b, 0; @%p bra OTHER;
        activemask.b32 %d; bra JOIN; OTHER: activemask.b32 %d; JOIN:"""
    loop = """shr.u32 %i, %lane, 3;
        AGAIN: activemask.b32 %d; setp.ne.u32 %p, %i, 0; sub.u32 %i, %i, 1; @%p bra AGAIN;"""
    expectations = {
        arms: lanes(lambda own, other: (own % 3 == 0) == (other % 3 == 0)),
        loop: lanes(lambda own, other: other // 8 >= own // 8),
        "bar.warp.sync -1; activemask.b32 %d;": lambda rank: ALL,
    }
    check(gpu, expectations)
