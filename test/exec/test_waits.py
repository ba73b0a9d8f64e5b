"""Waits and orderings that are not a plain loop or barrier: recursion, malloc, exits, flags and read-only loads."""

import ctypes

import numpy as np
import pytest
from support import nvidia
from support.cuda import CudaError
from support.kernels import THREADS, TID, run
from support.warps import ALL, HEADER

STACK_LIMIT, HEAP_LIMIT = 0, 2

TRY = "atom.global.cas.b32 %held, [%lock], 0, 1; setp.eq.u32 %p, %held, 0;"
HEAD = ".func (.reg .b32 %tries) {}(.reg .b64 %lock)".format
RETRY = "call (%tries), {}, (%lock); mad.lo.u32 %tries, %tries, 3, 1; ret;".format
ACQUIRE = f"{HEAD('acquire')} {{ .reg .pred %p; .reg .b32 %held; mov.u32 %tries, 0;"
RECURSIONS = {
    "direct": f"{ACQUIRE} {TRY} @%p ret; {RETRY('acquire')} }}",
    "mutual": f"""{HEAD("pause")}; {ACQUIRE} {TRY} @%p ret; {RETRY("pause")} }}
        {HEAD("pause")} {{ nanosleep.u32 100; {RETRY("acquire")} }}""",
}


@pytest.mark.parametrize("kind", RECURSIONS)
def test_a_lock_is_taken_by_recursion(fresh_gpu, kind):
    fresh_gpu.call("cuCtxSetLimit", STACK_LIMIT, ctypes.c_size_t(16 << 10))
    body = """call (%r1), acquire, (%in); membar.gl; ld.volatile.global.u32 %r0, [%in+4]; add.u32 %r2, %r0, 1;
        st.volatile.global.u32 [%in+4], %r2; membar.gl; atom.global.exch.b32 %r2, [%in], 0;"""
    results = run(fresh_gpu, body, 2, np.zeros(2, np.uint32), RECURSIONS[kind], threads=8)
    assert sorted(turn for turn, _ in results) == list(range(8))


@nvidia.skip("there, it hangs")
def test_lanes_wait_for_room_in_the_heap(fresh_gpu):
    fresh_gpu.call("cuCtxSetLimit", HEAP_LIMIT, ctypes.c_size_t(4 << 20))
    top = ".extern .func (.param .b64 p) malloc(.param .b64 n); .extern .func free(.param .b64 p);"
    body = """.param .b64 size, block; st.param.b64 [size], 1200000;
        AGAIN: call (block), malloc, (size); ld.param.b64 %d0, [block]; setp.eq.u64 %p0, %d0, 0; @%p0 bra AGAIN;
        st.volatile.u32 [%d0], %t; ld.volatile.u32 %r0, [%d0]; st.param.b64 [size], %d0; call free, (size);"""
    assert run(fresh_gpu, body, 1, top=top, threads=8) == [[t] for t in range(8)]


WALK = """.func (.reg .b32 %sum) walk(.reg .b32 %v, .reg .b32 %depth) { .reg .pred %p; .reg .b32 %other, %less;
    mov.u32 %sum, 0; setp.eq.u32 %p, %depth, 0; @%p ret;
    shfl.sync.bfly.b32 %other, %v, 1, 31, -1; sub.u32 %less, %depth, 1; call (%sum), walk, (%other, %less);
    call (%less), count, (%depth); mad.lo.u32 %sum, %sum, 3, %other; add.u32 %sum, %sum, %less; ret; }"""
# This one stays a function, so its frames go above the others.
COUNT = """.func (.reg .b32 %n) count(.reg .b32 %x) { .reg .pred %p; .reg .b32 %half;
    mov.u32 %n, 0; setp.eq.u32 %p, %x, 0; @%p ret;
    shr.u32 %half, %x, 1; call (%n), count, (%half); and.b32 %half, %x, 1; add.u32 %n, %n, %half; ret; }"""


def test_recursion_that_shuffles_has_the_stack_that_was_asked_for(fresh_gpu):
    depth, body = 1000, "call (%r0), walk, (%t, 1000); call (%r1), walk, (%t, 1000);"
    fresh_gpu.call("cuCtxSetLimit", STACK_LIMIT, ctypes.c_size_t(64 << 10))
    sums = [sum(3**i * ((t ^ ~i & 1) + (depth - i).bit_count()) for i in range(depth)) & ALL for t in TID]
    assert run(fresh_gpu, body, 2, top=COUNT + WALK) == [[total] * 2 for total in sums]
    fresh_gpu.call("cuCtxSetLimit", STACK_LIMIT, ctypes.c_size_t(1 << 10))
    with pytest.raises(CudaError):
        run(fresh_gpu, "call (%r0), walk, (%t, 100000);", 1, top=COUNT + WALK)


def scrambled(value, rounds):
    for i in range(rounds):
        value = ((value ^ value >> 15) * 0x2C1B3C6D + i) & ALL
    return value


DETOURS = {
    "plain": "",
    "fence": "membar.gl;",
    "shuffle": "activemask.b32 %r3; shfl.sync.idx.b32 %r1, %r1, %t, 31, %r3;",
    "barrier": "bar.warp.sync 0xaaaaaaaa;",
    "wait": "WAIT: ld.volatile.global.u32 %r3, [%in+256]; setp.eq.u32 %p2, %r3, 0; @%p2 bra WAIT;",
}


@pytest.mark.parametrize(("rounds", "detour"), [(40, detour) for detour in DETOURS] + [(1000, "plain")])
def test_an_exit_path_comes_before_a_warp_barrier(gpu, rounds, detour):
    mix = "shr.u32 %r2, %r1, 15; xor.b32 %r1, %r1, %r2; mad.lo.u32 %r1, %r1, 0x2c1b3c6d, {};".format
    body = f"""mad.wide.u32 %d0, %t, 4, %in; ld.global.u32 %r5, [%in+256]; and.b32 %r6, %t, 1; mov.u32 %r4, 0;
        ROUND: add.u32 %r4, %r4, 1; setp.eq.u32 %p0, %r4, %r5; setp.ne.and.u32 %p1, %r6, 0, %p0; @%p1 bra LEAVE;
        bar.warp.sync -1; @%p0 ld.global.u32 %r0, [%d0+4]; setp.le.u32 %p1, %r4, %r5; @%p1 bra ROUND; bra DONE;
        LEAVE: mov.u32 %r1, %t; {"".join(map(mix, range(rounds)))} {DETOURS[detour]} st.global.u32 [%d0], %r1; exit;
        DONE:"""
    data = np.array([0] * THREADS + [3], np.uint32)
    assert run(gpu, body, 1, data) == [[0 if t & 1 else scrambled(t + 1, rounds)] for t in TID]


RAISES = {
    "word": "st.global.u32 [%s+1024], 1;",
    "pair of halves": "st.global.v2.u16 [%s+1024], {1, 1};",
    "16 bytes": "st.global.v4.u32 [%s+1024], {1, 1, 1, 1};",
    "in a recursive function": "call raise, (%s, %n);",
}
RAISE = """.func raise(.reg .b64 %s, .reg .b32 %n) { .reg .pred %p; .reg .b32 %less; setp.eq.u32 %p, %n, 0; @%p ret;
    shr.u32 %less, %n, 1; call raise, (%s, %less); st.global.u32 [%s+1024], %n; ret; }"""


@pytest.mark.parametrize("kind", RAISES)
def test_every_plain_store_after_a_fence_reaches_other_blocks(gpu, kind):
    ptx = f"""{HEADER} {RAISE} .entry k(.param .u64 state) {{ .reg .pred %p; .reg .b32 %n, %b; .reg .b64 %s, %w;
        ld.param.u64 %s, [state]; mov.u32 %n, %nctaid.x; mov.u32 %b, %ctaid.x; setp.ne.u32 %p, %b, 0; @%p bra READ;
        st.global.u32 [%s], 42; membar.gl; st.global.u32 [%s+512], 1; {RAISES[kind]} ret;
        READ: mad.wide.u32 %w, %b, 512, %s; WAIT: ld.volatile.global.u32 %n, [%w]; setp.eq.u32 %p, %n, 0; @%p bra WAIT;
        membar.gl; ld.global.u32 %n, [%s]; st.global.u32 [%w+256], %n; ret; }}"""
    state = np.zeros((3, 128), np.uint32)
    gpu.load(ptx).launch("k", state, grid=3)
    assert state[1:, 64].tolist() == [42, 42]


# %d1 is %in, but the compiler cannot know that.
ALIAS = "mov.u32 %r9, %tid.y; cvt.u64.u32 %d1, %r9; xor.b64 %d1, %d1, %in; mad.wide.u32 %d2, %t, 4, %d1;"
OTHER = "xor.b32 %r1, %t, 192; mad.wide.u32 %d0, %r1, 4, %in;"
OWN = "mad.wide.u32 %d0, %t, 4, %in;"
LOAD = "ld.global.nc.u32 %r0, [%d0];"
LATER = "setp.ne.u32 %p0, %r9, 0; @%p0 exit;"  # Tempts the compiler to load only after the branch.
READ_ONLY = {
    "before a barrier": (f"{OTHER} {LOAD} bar.sync 0; {LATER} st.global.u32 [%d2], %r0;", lambda t: t ^ 192),
    "before a store": (f"{OWN} {LOAD} st.global.u32 [%d2], 999; {LATER}", lambda t: t),
    "after a store": (
        f"{OWN} ld.global.nc.u32 %r3, [%d0]; add.u32 %r3, %r3, 7; st.global.u32 [%d2], %r3; {LOAD}",
        lambda t: t + 7,
    ),
    "after a barrier": (f"{OTHER} st.global.u32 [%d2], %r1; bar.sync 0; {LOAD}", lambda t: t),
    "one address for all": (
        "bar.sync 0; st.global.u32 [%d2], 5; bar.sync 0; ld.global.nc.u32 %r0, [%in+4];",
        lambda t: 5,
    ),
}


@nvidia.skip("PTX leaves this undefined, and ptxas moves the load")
@pytest.mark.parametrize("place", READ_ONLY)
def test_a_read_only_load_of_a_buffer_that_is_written_keeps_its_place(gpu, place):
    body, answer = READ_ONLY[place]
    assert run(gpu, ALIAS + body, 1, np.arange(256, dtype=np.uint32), threads=256) == [[answer(t)] for t in range(256)]
