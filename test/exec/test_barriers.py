"""Barriers of every kind, and threads that wait for each other through memory."""

import numpy as np
import pytest
from support import nvidia, paths
from support.cuda import CudaError
from support.warps import HEADER, run_snippets

SM_90 = ".version 8.0\n.target sm_90\n.address_size 64\n"
CELLS = ".shared .align 4 .b32 cells[1024];\n"


def put(value="%v"):
    return f"mov.u32 %c, cells; mad.lo.u32 %c, %rank, 4, %c; st.shared.u32 [%c], {value};"


def get(flip):
    return f"xor.b32 %b, %rank, {flip}; mov.u32 %c, cells; mad.lo.u32 %c, %b, 4, %c; ld.shared.u32 %d, [%c];"


def inputs(threads):
    return np.random.default_rng(threads).integers(1, 1 << 16, threads).tolist()


def run(gpu, code, threads, declarations="", **options):
    return run_snippets(gpu, [code], inputs(threads), declarations=CELLS + declarations, **options)[0]


def flipped(threads, flip):
    values = inputs(threads)
    return [values[rank ^ flip] for rank in range(threads)]


@pytest.mark.parametrize("count", ["", ", 128"])
def test_every_id(gpu, count):
    """Each round passes the values on, first with the ID as a constant and then in a register."""
    rounds = "".join(
        f"{put('%d')} bar.sync {i}{count}; {get(i * 8 + 1)} barrier.cta.sync {i}{count};" for i in range(16)
    )
    loop = f"""mov.u32 %i, 0; AGAIN: {put("%d")} bar.sync %i{count}; {get("%i")} bar.sync %i{count};
        add.u32 %i, %i, 1; setp.lt.u32 %p, %i, 15; @%p bra AGAIN;"""
    assert run(gpu, "mov.u32 %d, %v;" + rounds + loop, 128) == flipped(128, 15)


@pytest.mark.parametrize("threads", [1, 50, 1024])
def test_reductions_count_only_live_threads(gpu, threads):
    setup = "rem.u32 %b, %rank, 7; setp.eq.u32 %p, %b, 3; @%p exit; and.b32 %b, %v, 3; setp.eq.u32 %q, %b, 0;"
    number = "selp.u32 %d, 1, 0, %p;"
    snippets = ["bar.red.popc.u32 %d, 0, %q;", "barrier.red.popc.aligned.u32 %d, 5, !%q;"]
    snippets += [f"bar.red.and.pred %p, 1, %q; {number}", f"barrier.red.or.pred %p, 1, %q; {number}"]
    snippets += [
        f"setp.ne.u32 %q, %v, 0; bar.red.and.pred %p, 2, %q; {number}",
        f"bar.red.or.pred %p, 2, !%q; {number}",
    ]
    votes = [value & 3 == 0 for rank, value in enumerate(inputs(threads)) if rank % 7 != 3]
    answers = [sum(votes), len(votes) - sum(votes), all(votes), any(votes), 1, 0]
    expected = [[answer * (rank % 7 != 3) for rank in range(threads)] for answer in answers]
    assert run_snippets(gpu, snippets, inputs(threads), setup) == expected


@pytest.mark.parametrize("flip", [32, 64])
def test_groups_of_warps_with_their_own_barriers(gpu, flip):
    """The pairs do different numbers of rounds. With 64, the two warps of a wave64 are in different pairs."""
    code = f"""or.b32 %m, %rank, {flip}; shr.u32 %m, %m, 5; mov.u32 %i, 0; mov.u32 %d, %v;
        AGAIN: {put("%d")} bar.sync %m, 64; {get(flip)} add.u32 %d, %d, 1; bar.sync %m, 64;
        add.u32 %i, %i, 1; setp.lt.u32 %p, %i, %m; @%p bra AGAIN;"""
    values, rounds = inputs(256), [(rank | flip) // 32 for rank in range(256)]
    assert run(gpu, code, 256) == [values[rank ^ flip * (n % 2)] + n for rank, n in enumerate(rounds)]


@pytest.mark.parametrize("opcode", ["bar", "barrier"])
def test_reductions_and_arrival_with_a_count(gpu, opcode):
    """Warps 0 and 1 vote. Warp 2 only arrives at the last barrier."""
    setup = f"{put()} setp.ge.u32 %p, %rank, 64; @%p {opcode}.arrive 2, 96; @%p exit; setp.lt.u32 %q, %rank, 40;"
    snippets = [f"{opcode}.red.popc.u32 %d, 1, 64, %q;"]
    snippets += [f"{opcode}.red.{op}.pred %p, 1, 64, %q; selp.u32 %d, 1, 2, %p;" for op in ("and", "or")]
    snippets += [f"{opcode}.sync 2, 96; ld.shared.u32 %d, [cells+280];"]
    expected = [[answer] * 64 + [0] * 32 for answer in (40, 2, 1, inputs(96)[70])]
    assert run_snippets(gpu, snippets, inputs(96), setup, CELLS) == expected


@nvidia.skip("there, warps that have exited do not count towards a barrier's number")
def many_barriers(threads):
    """Enough to be called, not copied. Each round passes the values on, and adds a count of the odd ones."""
    return "mov.u32 %d, %v;" + 9 * (
        f"""{put("%d")} bar.sync 1, {threads}; {get(5)} and.b32 %b, %d, 1; setp.ne.u32 %p, %b, 0;
        bar.red.popc.u32 %b, 2, {threads}, %p; add.u32 %d, %d, %b;"""
    )


@pytest.mark.parametrize("threads", [96, 128])
def test_many_counted_barriers(gpu, threads):
    values = inputs(threads)
    for _ in range(9):
        odd = sum(value & 1 for value in values)
        values = [values[rank ^ 5] + odd for rank in range(threads)]
    assert run(gpu, many_barriers(threads), threads) == values


@pytest.mark.parametrize("threads", [96, 128])
def test_a_trap_ends_the_wait_at_many_counted_barriers(fresh_gpu, threads):
    with pytest.raises(CudaError) as raised:
        run(fresh_gpu, "setp.eq.u32 %p, %rank, 70; @%p trap;" + many_barriers(threads), threads)
    assert raised.value.status == 719


@nvidia.skip("there, a count that is never reached can hang")
def test_exit_releases_a_counted_barrier(gpu):
    code = f"{put()} setp.ge.u32 %p, %rank, 32; @%p exit; bar.sync 3, 96; {get(64)}"
    assert run(gpu, code, 96) == inputs(96)[64:] + [0] * 64


def test_partial_warp_counts_as_a_whole_one(gpu):
    code = f"{put()} setp.ge.u32 %p, %rank, 32; @%p bar.arrive 1, 64; @%p exit;"
    code += "bar.sync 1, 64; ld.shared.u32 %d, [cells+156];"
    assert run(gpu, code, 40) == [inputs(40)[39]] * 32 + [0] * 8


LOCK = """LOCK: atom.acquire.cta.global.exch.b32 %b, [%in], 0; setp.eq.u32 %p, %b, 0; @%p bra LOCK;
    st.release.cta.global.u32 [%in], %b;"""


@pytest.mark.parametrize(
    ("barrier", "leaves"),
    [("bar.sync 0;", 1), ("bar.sync 0;", 32), ("bar.sync 0;" + LOCK, 1), ("bar.warp.sync -1;", 1)],
    ids=["lanes", "warps", "dispatched", "warp barrier"],
)
@pytest.mark.parametrize("test", ["setp.ne.u32 %p, %b, 0;", "setp.eq.u32 %p, %b, 0;"])
def test_stores_before_an_exit_are_seen(gpu, barrier, leaves, test):
    """The two tests put the arms in both orders."""
    code = f"""and.b32 %b, %rank, {leaves}; {test} @%p bra LEAVE; {barrier} {get(leaves)} bra DONE;
        LEAVE: {put()} exit; DONE:"""
    stays = [bool(rank & leaves) == ("eq" in test) for rank in range(128)]
    assert run(gpu, code, 128) == [v * stay for v, stay in zip(flipped(128, leaves), stays, strict=True)]


@pytest.mark.parametrize("threads", [64, 1024])
def test_barrier_in_a_callee_from_two_branches(gpu, threads):
    callee = f""".func (.reg .b32 %d) exchange(.reg .b32 %v, .reg .b32 %rank) {{ .reg .b32 %b, %c;
        {put()} barrier.sync 0; {get(33)} ret; }}"""
    code = """and.b32 %b, %rank, 1; setp.eq.u32 %p, %b, 0; @%p bra EVEN;
        call (%d), exchange, (%v, %rank); add.u32 %d, %d, 5; bra DONE;
        EVEN: add.u32 %v, %v, 7; call (%d), exchange, (%v, %rank); DONE:"""
    assert run(gpu, code, threads, callee) == [v + 12 * (rank & 1) for rank, v in enumerate(flipped(threads, 33))]


RECURSIVE_SUM = f"""
.func (.reg .b32 %sum) fold(.reg .b32 %v, .reg .b32 %rank, .reg .b32 %step) {{
    .reg .pred %p; .reg .b32 %b, %c, %d, %half; .local .align 4 .b32 kept[2]; .reg .b64 %address;
    mov.u32 %sum, %v; setp.eq.u32 %p, %step, 0; @%p ret;
    {put()} barrier.sync 0; {get("%step")} barrier.sync 0;
    and.b32 %b, %rank, 1; cvta.local.u64 %address, kept; mad.wide.u32 %address, %b, 4, %address;
    st.volatile.u32 [%address], %step;
    add.u32 %d, %d, %v; shr.u32 %half, %step, 1; setp.eq.u32 %p, %b, 0;
    @%p call (%sum), fold, (%d, %rank, %half);
    @!%p call (%sum), fold, (%d, %rank, %half);
    ld.volatile.u32 %b, [%address]; add.u32 %sum, %sum, %b; shfl.sync.bfly.b32 %sum, %sum, 1, 31, -1; ret;
}}"""


def test_barriers_and_shuffles_in_recursion(gpu):
    assert run(gpu, "call (%d), fold, (%v, %rank, 64);", 128, RECURSIVE_SUM) == [sum(inputs(128)) + 127] * 128


@nvidia.skip("there, the stack overflows into an illegal address")
def test_endless_recursion_traps(fresh_gpu):
    endless = """.func deeper(.reg .b32 %n) { .reg .pred %p; .reg .b32 %more; setp.eq.u32 %p, %n, 0; @%p ret;
        bar.sync 0; add.u32 %more, %n, 1; call deeper, (%more); st.shared.u32 [cells], %n; ret; }"""
    with pytest.raises(CudaError) as raised:
        run(fresh_gpu, "call deeper, (%v); ld.shared.u32 %d, [cells];", 1, endless)
    assert raised.value.status == 719  # CUDA_ERROR_LAUNCH_FAILED, and not a stray access.


@pytest.mark.parametrize("between", ["", "add.u32 %v, %v, 1; st.global.u32 [%out], %v;"])
def test_cluster_barrier(gpu, between):
    code = f"{put()} barrier.cluster.arrive; {between} barrier.cluster.wait; {get(65)}"
    assert run(gpu, code, 128, header=SM_90) == flipped(128, 65)


def test_cluster_arrival_does_not_wait(gpu):
    """Warp 1 arrives only after it has heard from warp 0, which has arrived already."""
    code = f"""{put("0")} bar.sync 0; setp.lt.u32 %q, %rank, 32; @%q bra FIRST;
        WAIT: ld.acquire.cta.shared.u32 %b, [cells]; setp.eq.u32 %p, %b, 0; @%p bra WAIT;
        {put()} barrier.cluster.arrive; bra BOTH;
        FIRST: barrier.cluster.arrive; st.release.cta.shared.u32 [cells], 1;
        BOTH: barrier.cluster.wait; ld.shared.u32 %d, [cells+200];"""
    assert run(gpu, code, 64, header=SM_90) == [inputs(64)[50]] * 64


def test_warp_barrier_from_two_branches(gpu):
    arm = "{} bar.warp.sync -1; {}".format
    code = f"""and.b32 %b, %rank, 4; setp.eq.u32 %p, %b, 0; @%p bra LOW;
        {arm(put(), get(5))} bra DONE; LOW: add.u32 %v, %v, 1; {arm(put(), get(6))} DONE:"""
    values = inputs(96)
    assert run(gpu, code, 96) == [values[rank ^ 5] + 1 if rank & 4 else values[rank ^ 6] for rank in range(96)]


TURN = "sub.u32 %i, 99, %rank;"
ADD = "ld.shared.u32 %d, [cells+4]; add.u32 %d, %d, %v; st.shared.u32 [cells+4], %d; add.u32 %b, %i, 1;"
HAND_OFFS = {
    "acquire": f"""WAIT: ld.acquire.cta.shared.u32 %b, [cells]; setp.ne.u32 %p, %b, %i; @%p bra WAIT;
        {ADD} st.release.cta.shared.u32 [cells], %b;""",
    "volatile": f"""WAIT: ld.volatile.shared.u32 %b, [cells]; setp.ne.u32 %p, %b, %i; @%p bra WAIT;
        membar.cta; {ADD} membar.cta; st.volatile.shared.u32 [cells], %b;""",
    "work inside the loop": f"""WAIT: atom.acquire.cta.shared.add.u32 %b, [cells], 0;
        setp.ne.u32 %p, %b, %i; @%p bra SKIP;
        {ADD} atom.release.cta.shared.exch.b32 %b, [cells], %b; SKIP: @%p bra WAIT;""",
    "through local memory": f"""{{ .local .align 4 .b32 seen; cvta.local.u64 %w, seen;
        WAIT: ld.acquire.cta.shared.u32 %b, [cells];
        st.volatile.u32 [%w], %b; ld.volatile.u32 %b, [%w]; setp.ne.u32 %p, %b, %i; @%p bra WAIT; }}
        {ADD} st.release.cta.shared.u32 [cells], %b;""",
    "through shared memory": f"""mul.lo.u32 %m, %rank, 4;
        WAIT: mov.u32 %c, cells; add.u32 %c, %c, %m;
        ld.acquire.cta.shared.u32 %b, [cells]; st.shared.u32 [%c+8], %b; membar.cta; ld.shared.u32 %b, [%c+8];
        add.u32 %m, %m, 400; setp.ge.u32 %q, %m, 3000; @%q sub.u32 %m, %m, 2400; setp.ne.u32 %p, %b, %i; @%p bra WAIT;
        {ADD} st.release.cta.shared.u32 [cells], %b;""",
    "plain load and fence": f"""WAIT: membar.cta; ld.shared.u32 %b, [cells]; setp.ne.u32 %p, %b, %i; @%p bra WAIT;
        membar.cta; {ADD} membar.cta; st.shared.u32 [cells], %b;""",
    "by recursion": f"call await, (%i); {ADD} st.release.cta.shared.u32 [cells], %b;",
}
AWAIT = """.func await(.reg .b32 %turn) { .reg .pred %p; .reg .b32 %b;
    ld.acquire.cta.shared.u32 %b, [cells]; setp.ge.u32 %p, %b, %turn; @%p ret;
    shr.u32 %b, %turn, 1; call await, (%b);
    WAIT: ld.acquire.cta.shared.u32 %b, [cells]; setp.lt.u32 %p, %b, %turn; @%p bra WAIT; ret; }"""


@pytest.mark.parametrize("style", HAND_OFFS)
def test_threads_take_turns_from_last_to_first(gpu, style):
    if paths.ON_NVIDIA and style in ("plain load and fence", "through shared memory"):
        pytest.skip("there, a lane that waits on a plain load never yields to the rest of its warp")
    values = inputs(100)
    code = f"{put('0')} bar.sync 0; {TURN} {HAND_OFFS[style]}"
    assert run(gpu, code, 100, AWAIT) == [sum(values[rank:]) for rank in range(100)]


def test_running_blocks_hand_off(gpu):
    """Each thread takes a ticket, and waits for the ticket before it, wherever that is."""
    ptx = f"""{HEADER} .entry k(.param .u64 state) {{ .reg .pred %p; .reg .b32 %t, %b; .reg .b64 %s;
        ld.param.u64 %s, [state]; atom.global.add.u32 %t, [%s], 1;
        WAIT: ld.acquire.gpu.global.u32 %b, [%s+4]; setp.ne.u32 %p, %b, %t; @%p bra WAIT;
        ld.global.u32 %b, [%s+8]; mad.lo.u32 %b, %b, 3, %t; st.global.u32 [%s+8], %b;
        add.u32 %t, %t, 1; st.release.gpu.global.u32 [%s+4], %t; ret; }}"""
    state = np.zeros(3, np.uint32)
    gpu.load(ptx).launch("k", state, grid=4, block=40)
    assert state.tolist() == [160, 160, sum(t * 3 ** (159 - t) for t in range(160)) % 2**32]
