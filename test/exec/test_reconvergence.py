"""A warp comes back together after a loop that a volatile load or an atomic ends, unless it has to go on in parts."""

import numpy as np
import pytest
from support import nvidia
from support.warps import ALL, HEADER, SM_60, kernel

THREADS = 96
RANKS = range(THREADS)
LINKS = 128  # Where the list starts in the input. Each of its words names the one before.
NAMES = ["sm_60", "sm_80"]
CELLS = ".shared .align 4 .b32 cells[256];"
ONLY_BEFORE_SM_70 = nvidia.skip("from sm_70 on, NVIDIA's GPUs leave the lanes apart")
ONLY_FROM_SM_70 = nvidia.skip("before sm_70, this hangs on NVIDIA's GPUs")
HEADERS = pytest.mark.parametrize("header", [SM_60, pytest.param(HEADER, marks=ONLY_BEFORE_SM_70)], ids=NAMES)
CLEAR = "mov.u32 %c, cells; mad.lo.u32 %c, %rank, 4, %c; st.shared.u32 [%c], 0; bar.sync 0;"


def walk(load="ld.volatile.global.u32 %i, [%w+512];", label="FIND"):
    """Follows the list from %v, and counts the steps in %d."""
    return f"""mov.u32 %i, %v; mov.u32 %d, -1;
        {label}: mov.u32 %b, %i; add.u32 %d, %d, 1; mad.wide.u32 %w, %b, 4, %in; {load}
        setp.ne.u32 %p, %i, %b; @%p bra {label};"""


def company(header):
    """The lanes that are here together."""
    return "setp.eq.u32 %p, 0, 0; vote.ballot.b32 %d, %p;" if header == SM_60 else "activemask.b32 %d;"


def run(gpu, header, code, depths=None):
    depths = depths or [rank * 7 % 32 for rank in RANKS]
    data = np.zeros(LINKS + max(depths) + 1, np.uint32)
    data[:THREADS], data[LINKS + 1 :] = depths, range(max(depths))
    results = np.zeros(THREADS, np.uint32)
    gpu.load(kernel(f"{code} st.global.u32 [%out], %d;", CELLS, header)).launch("k", data, results, block=THREADS)
    return results.tolist()


def test_shuffles_without_a_mask_follow_a_walk(gpu):
    total = "".join(f"shfl.bfly.b32 %b, %d, {step}, 31; add.u32 %d, %d, %b;" for step in (16, 8, 4, 2, 1))
    assert run(gpu, SM_60, walk() + total) == [sum(range(32))] * THREADS


SHAPES = {
    "volatile": walk(),
    "atomic": walk("atom.global.add.u32 %i, [%w+512], 0;"),
    "some lanes skip it": f"and.b32 %b, %lane, 3; setp.eq.u32 %q, %b, 0; @%q bra JOIN; {walk()} JOIN:",
    "one in each arm": f"""setp.lt.u32 %q, %lane, 9; @%q bra OTHER; {walk()} bra JOIN;
        OTHER: {walk("ld.volatile.global.u32 %i, [%w+512]; shr.u32 %i, %i, 1;", "HALVE")} JOIN:""",
    "in an uneven loop": f"""and.b32 %m, %lane, 7;
        ROUND: {walk()} sub.u32 %m, %m, 1; setp.gt.s32 %q, %m, 0; @%q bra ROUND;""",
    "in another that polls": f"""mov.u32 %m, %lane;
        ROUND: {walk()} mad.wide.u32 %w, %m, 4, %in; ld.volatile.global.u32 %m, [%w+512];
        setp.ne.u32 %q, %m, 0; @%q bra ROUND;""",
    "taking tickets": f"""{CLEAR} TAKE: atom.shared.add.u32 %b, [%c], 1; setp.lt.u32 %p, %b, %v; @%p bra TAKE;""",
    # A lane's lock is free again before its loop ends, as it must be with one program counter.
    "a lock": f"""{CLEAR} LOCK: atom.shared.cas.b32 %b, [cells], 0, 1; setp.ne.u32 %p, %b, 0; @%p bra SKIP;
        membar.cta; ld.volatile.shared.u32 %b, [cells+4]; add.u32 %b, %b, 1; st.volatile.shared.u32 [cells+4], %b;
        membar.cta; atom.shared.exch.b32 %b, [cells], 0; SKIP: @%p bra LOCK;""",
    "flags from the next warp": f"""{CLEAR} setp.lt.u32 %q, %rank, 64; @%q bra WAIT; mov.u32 %i, 0;
        RAISE: setp.eq.u32 %p, %i, %lane; @%p st.volatile.shared.u32 [cells], %i; membar.cta;
        add.u32 %i, %i, 1; setp.lt.u32 %p, %i, 32; @%p bra RAISE; bra JOIN;
        WAIT: ld.volatile.shared.u32 %b, [cells]; setp.lt.u32 %p, %b, %lane; @%p bra WAIT; JOIN:""",
}


@HEADERS
@pytest.mark.parametrize("shape", SHAPES)
def test_the_warp_is_whole_after_the_loop(gpu, header, shape):
    assert run(gpu, header, SHAPES[shape] + company(header)) == [ALL] * THREADS


@nvidia.skip("there, the two loops become one, and the lanes stay apart")
@HEADERS
@pytest.mark.parametrize("between", ["", "bra.uni TAKE;"])
def test_the_loop_is_the_first_thing_in_another(gpu, header, between):
    code = f"""{CLEAR} mov.u32 %m, -1; mov.u32 %i, 0; ROUND: {between}
        TAKE: atom.shared.inc.u32 %b, [%c], %v; setp.lt.u32 %p, %b, %v; @%p bra TAKE;
        {company(header)} and.b32 %m, %m, %d; add.u32 %i, %i, 32; mov.u32 %b, %ntid.x; setp.lt.u32 %q, %i, %b;
        @%q bra ROUND; mov.u32 %d, %m;"""
    assert run(gpu, header, code) == [ALL] * THREADS


@HEADERS
def test_one_lane_walks_far_before_a_write_to_the_list(gpu, header):
    depth = 70_000 if header == SM_60 else 4000
    code = f"{walk()} {company(header)} st.volatile.global.u32 [%in+512], 0;"
    assert run(gpu, header, code, [depth] + [0] * (THREADS - 1)) == [ALL] * THREADS


@HEADERS
def test_a_histogram_with_tagged_writes(gpu, header):
    code = f"""{CLEAR} and.b32 %b, %rank, 0x67; mov.u32 %c, cells; mad.lo.u32 %c, %b, 4, %c; shl.b32 %m, %lane, 27;
        AGAIN: ld.volatile.shared.u32 %i, [%c]; and.b32 %i, %i, 0x7ffffff; add.u32 %i, %i, 1; or.b32 %i, %i, %m;
        st.volatile.shared.u32 [%c], %i; ld.volatile.shared.u32 %b, [%c]; setp.ne.u32 %p, %b, %i; @%p bra AGAIN;
        ld.volatile.shared.u32 %d, [%c]; and.b32 %d, %d, 0x7ffffff;"""
    assert run(gpu, header, code) == [4] * THREADS


@HEADERS
def test_a_volatile_reduction_follows_a_walk(gpu, header):
    step = "ld.volatile.shared.u32 %b, [%c+{}]; add.u32 %d, %d, %b; st.volatile.shared.u32 [%c], %d;".format
    code = f"{walk()} mov.u32 %c, cells; mad.lo.u32 %c, %rank, 4, %c; st.volatile.shared.u32 [%c], %d;"
    code += f"setp.ge.u32 %p, %lane, 16; @%p bra DONE; {''.join(map(step, (64, 32, 16, 8, 4)))} DONE:"
    assert run(gpu, header, code)[::32] == [sum(range(32))] * 3


RELEASES = {
    "the same variable": "st.volatile.shared.u32 [cells], %b;",
    "an unknown address": "mov.u32 %c, cells; mov.u32 %m, %tid.y; xor.b32 %c, %c, %m; st.shared.u32 [%c], %b;",
}


@pytest.mark.parametrize("header", [pytest.param(SM_60, marks=ONLY_FROM_SM_70), HEADER], ids=NAMES)
@pytest.mark.parametrize("release", RELEASES)
def test_held_lanes_go_on_when_the_others_wait_for_them(gpu, header, release):
    code = f"""{CLEAR} setp.ge.u32 %p, %rank, 32; @%p exit;
        WAIT: ld.volatile.shared.u32 %d, [cells]; setp.ne.u32 %p, %d, %lane; @%p bra WAIT;
        add.u32 %b, %d, 1; membar.cta; {RELEASES[release]}"""
    assert run(gpu, header, code)[:32] == list(range(32))


def test_a_wait_that_keeps_looking_elsewhere(gpu):
    """Lanes search four cells in turn for their number, which the lane before them writes once it has found its own."""
    code = f"""{CLEAR} setp.ge.u32 %p, %rank, 32; @%p exit; mov.u32 %i, 0;
        WAIT: add.u32 %i, %i, 4; and.b32 %i, %i, 12; mov.u32 %c, cells; add.u32 %c, %c, %i;
        ld.volatile.shared.u32 %d, [%c]; setp.ne.u32 %p, %d, %lane; @%p bra WAIT;
        add.u32 %b, %d, 1; st.volatile.shared.u32 [cells+8], %b;"""
    assert run(gpu, HEADER, code)[:32] == list(range(32))
