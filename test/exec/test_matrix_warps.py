"""A product in one warp, while the other warp of a wave64 is missing, elsewhere or incomplete."""

import subprocess

import numpy as np
import pytest
from support import matrices as mx
from support import nvidia, paths
from support.kernels import KERNEL, run

# Each thread makes two registers of A and one of B from its number.
FACTORS = (0x01030507, 0x07010305, 0x03070501)
OPERANDS = "".join(f"mul.lo.u32 %r{8 + i}, %t, {factor};" for i, factor in enumerate(FACTORS)) + "mov.u32 %r0, 0;"
PRODUCT = "mma.sync.aligned.m16n8k16.row.col.s32.u8.u8.s32 {%r0, %r5, %r6, %r7}, {%r8, %r9}, {%r10}, {0, 0, 0, 0};"


def first_result(thread):
    def line(first, factor):
        return (np.arange(first, first + 4) * factor).astype(np.uint32).view(np.uint8).astype(int)

    return int(line(thread & ~3, FACTORS[0]) @ line((thread & ~31) + thread % 4 * 8, FACTORS[2]))


@pytest.mark.parametrize("threads", [33, 48, 64, 112])
@pytest.mark.parametrize("skip", ["@!%p0 exit;", "@%p0"])
def test_only_whole_warps_multiply(gpu, threads, skip):
    limit = (threads - 1) // 32 * 32
    body = f"{OPERANDS} setp.lt.u32 %p0, %t, {limit}; {skip} {PRODUCT}"
    assert run(gpu, body, 1, threads=threads) == [[first_result(t) * (t < limit)] for t in range(threads)]


@pytest.mark.parametrize("warp", [0, 1])
def test_an_earlier_ballot_is_used_beside_a_product(gpu, warp):
    body = f"""{OPERANDS} setp.lt.u32 %p1, %t, 40; vote.sync.ballot.b32 %r1, %p1, -1;
        shr.u32 %r2, %t, 5; setp.ne.u32 %p0, %r2, {warp}; @%p0 bra done;
        {PRODUCT} xor.b32 %r1, %r1, %r0; mad.wide.u32 %d0, %t, 4, %in; st.global.u32 [%d0], %r1;
    done:"""
    stored = np.zeros(64, np.uint32)
    run(gpu, body, 1, data=stored)
    assert stored.tolist() == [(first_result(t) ^ (0xFFFFFFFF, 0xFF)[warp]) * (t // 32 == warp) for t in range(64)]


@pytest.mark.parametrize("threads", [32, 64, 96])
def test_a_barrier_counts_each_thread_once(gpu, threads):
    body = f"{OPERANDS} {PRODUCT} setp.ge.u32 %p0, %t, 5; bar.red.popc.u32 %r1, 0, %p0;"
    assert run(gpu, body, 2, threads=threads) == [[first_result(t), threads - 5] for t in range(threads)]


@pytest.mark.parametrize("idle", ["%w", "%t"], ids=["a warp", "odd lanes"])
def test_borrowing_lanes_leaves_the_code_around_the_product_alone(gpu, idle):
    """The key's low half is a zero, as in the product's lane masks. The wait for lane 31 calls for the dispatcher."""
    members = 0xFFFFFFFF if idle == "%w" else 0x55555555
    body = f""".reg .b32 %w; shr.u32 %w, %t, 5; {OPERANDS} mov.u32 %r1, 0; mov.u32 %r2, 0; mov.u32 %r3, 0;
        setp.eq.u32 %p0, %t, 31; @%p0 bra give;
    wait: ld.volatile.global.u32 %r4, [%in]; setp.eq.u32 %p0, %r4, 0; @%p0 bra wait;
        bra ready;
    give: st.volatile.global.u32 [%in], 1;
    ready: bar.warp.sync -1;
    again:
        {PRODUCT} add.u32 %r1, %r1, %r0;
        and.b32 %r4, {idle}, 1; setp.ne.u32 %p0, %r4, 0; @%p0 bra skip;
        add.u32 %r4, %r3, %t; shr.u32 %r4, %r4, 2; mov.b64 %d0, {{0, %r4}};
        match.any.sync.b64 %r4, %d0, {members}; add.u32 %r2, %r2, %r4;
    skip:
        add.u32 %r3, %r3, 1; setp.le.u32 %p0, %r3, %w; @%p0 bra again;"""

    def matches(t, turn):
        lanes = [lane for lane in range(32) if ((t & ~31) + lane + turn) // 4 == (t + turn) // 4]
        return sum(1 << lane for lane in lanes) & members

    def expected(t):
        turns, takes_part = t // 32 + 1, (t // 32 if idle == "%w" else t) % 2 == 0
        matched = sum(matches(t, turn) for turn in range(turns)) * takes_part
        return [first_result(t), first_result(t) * turns, matched % 2**32]

    assert run(gpu, body, 3, threads=128) == [expected(t) for t in range(128)]


@pytest.mark.parametrize("arms", [2, 3])
def test_warps_come_to_barriers_of_their_own(gpu, arms):
    """Attention merges its warps' results so. Values from before each barrier are used after it."""
    c = mx.registers("c", 4)
    body = f""".shared .b32 cells[128]; .reg .b32 %c<4>, %one, %own, %other, %x, %y, %rounds;
        mov.u32 %own, cells; xor.b32 %x, %t, 32; mad.lo.u32 %other, %x, 4, %own; mad.lo.u32 %own, %t, 4, %own;
        mov.b32 %one, 0x01010101; ld.global.u32 %rounds, [%pn]; {"".join(f"mov.b32 %c{i}, %t;" for i in range(4))}
        again: mma.sync.aligned.m16n8k16.row.col.s32.s8.s8.s32 {c}, {{%one, %one}}, {{%one}}, {c};
        rem.u32 %y, %w, {arms};"""
    for arm in range(arms):
        body += f"setp.ne.u32 %p, %y, {arm}; @%p bra not{arm};" * (arm < arms - 1)
        body += f"""mul.lo.u32 %x, %c{arm}, {arm + 2}; st.shared.u32 [%own], %x; bar.sync 0; ld.shared.u32 %y, [%other];
            sub.u32 %c{arm}, %x, %y; bra joined; not{arm}:"""
    body += "joined: bar.sync 0; sub.u32 %rounds, %rounds, 1; setp.ne.u32 %p, %rounds, 0; @%p bra again;"
    module = gpu.load(mx.HEADER + mx.kernel("k", "odd", ["pc", "pn"], body + mx.per_thread("st", "c", "pc", 4)))
    module.launch("k", sums := np.zeros((128, 4), np.int32), np.uint32([3]), block=128)
    thread = np.arange(128)
    expected, arm = np.repeat(thread[:, None], 4, 1), thread // 32 % arms
    for _ in range(3):
        expected += 16
        cells = expected[thread, arm] * (arm + 2)
        expected[thread, arm] = cells - cells[thread ^ 32]
    np.testing.assert_array_equal(sums, expected)


# Each loop, and the steps that a warp takes in it. The third warp has an %n of zero, and so may be part of one.
STEP = f"{PRODUCT} add.u32 %r1, %r1, %r0; add.u32 %r2, %r2, 1; red.global.add.u32 [%in], 1;"
INNER = f"mov.u32 %j, 0; inner: {STEP} add.u32 %j, %j, 1; setp.lt.u32 %p1, %j, %i; @%p1 bra inner; add.u32 %i, %i, 1;"
LOOPS = {
    "tested last": (f"again: {STEP} setp.lt.u32 %p0, %r2, %n; @%p0 bra again;", lambda n: n),
    "tested between products": (
        f"again: {STEP} setp.ge.u32 %p0, %r2, %n; @%p0 bra done; {STEP} bra again;",
        lambda n: n | (n > 0),
    ),
    "with two ways out": (
        f"again: {STEP} setp.eq.u32 %p0, %r2, %n; @%p0 bra done; {STEP} setp.lt.u32 %p0, %r2, %n; @%p0 bra again;",
        lambda n: n,
    ),
    "nested": (f"mov.u32 %i, 1; again: {INNER} setp.le.u32 %p0, %i, %n; @%p0 bra again;", lambda n: n * (n + 1) // 2),
    "nested, both uneven": (
        f"mov.u32 %i, %n; again: {INNER} mul.lo.u32 %j, %n, 2; setp.lt.u32 %p0, %i, %j; @%p0 bra again;",
        lambda n: sum(range(n, 2 * n)),
    ),
}


def uneven(loop):
    return f""".reg .b32 %n, %i, %j; {OPERANDS} mov.u32 %r1, 0; mov.u32 %r2, 0;
        shr.u32 %n, %t, 5; mad.lo.u32 %n, %n, 2, 1; rem.u32 %n, %n, 5; setp.eq.u32 %p0, %n, 0; @%p0 bra done;
        {LOOPS[loop][0]} done:"""


@nvidia.skip("it is about ptx2amd's own code")
@pytest.mark.parametrize("loop", LOOPS)
def test_a_warp_that_has_left_goes_on_as_a_twin(loop):
    ptx = KERNEL.format(target="sm_80", top="", body=uneven(loop), stride=4, stores="st.global.u32 [%out], %r1;")
    command = [paths.PTX2AMD, "-", "--arch", "gfx942", "--remarks", "--emit=llvm", "-o", "-"]
    done = subprocess.run(command, input=ptx, capture_output=True, text=True, check=True)
    assert "mfma" in done.stdout
    assert "MatrixWholeWave" not in done.stderr


@pytest.mark.parametrize("loop", LOOPS)
@pytest.mark.parametrize("threads", [32, 80, 224])
def test_warps_leave_a_loop_apart(gpu, loop, threads):
    body, steps_of = uneven(loop), LOOPS[loop][1]
    steps, count = [steps_of((t // 32 * 2 + 1) % 5) for t in range(threads)], np.zeros(1, np.uint32)
    expected = [[first_result(t) * (n > 0), first_result(t) * n, n] for t, n in enumerate(steps)]
    assert run(gpu, body, 3, threads=threads, data=count) == expected
    assert count[0] == sum(steps)


def test_warps_take_their_work_from_a_queue(gpu):
    """Whichever warp takes a ticket adds the same product to that ticket's cells."""
    operands = OPERANDS.replace("%t", "%lane")
    body = f""".reg .b32 %lane; and.b32 %lane, %t, 31; {operands} setp.eq.u32 %p1, %lane, 0;
    again:
        mov.u32 %r1, 0; @%p1 atom.global.add.u32 %r1, [%in], 1; shfl.sync.idx.b32 %r1, %r1, 0, 31, -1;
        setp.ge.u32 %p0, %r1, 7; @%p0 bra done;
        {PRODUCT} mad.lo.u32 %r1, %r1, 32, %lane; mad.wide.u32 %d0, %r1, 4, %in; red.global.add.u32 [%d0+4], %r0;
        bra again;
    done:"""
    run(gpu, body, 1, threads=128, data=(cells := np.zeros(1 + 7 * 32, np.uint32)))
    assert cells.tolist() == [7 + 4] + [first_result(lane) for lane in range(32)] * 7
