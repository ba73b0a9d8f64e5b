"""cp.async in loops, where the compiler puts off each copy's store: every wait must still find its data."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.targets import with_header

THREADS, SLOTS = 96, 4
# Turn i copies row i into slot i % 4. A thread adds up what its neighbour copied, and at the end its own slots.
KERNEL = """
.shared .align 16 .b32 ring[{words}];
.shared .align 8 .b64 gate;
.func finish() {{ cp.async.wait_all; ret; }}
.visible .entry k(.param .u64 pin, .param .u64 pout, .param .u32 pturns) .maxntid {threads} {{
    .reg .pred %p, %odd, %again; .reg .b32 %t, %i, %n, %own, %other, %to, %x, %sum, %r; .reg .b64 %from, %out;
    ld.param.u64 %from, [pin]; ld.param.u64 %out, [pout]; ld.param.u32 %n, [pturns];
    mov.u32 %t, %tid.x; mad.wide.u32 %from, %t, 4, %from; mad.wide.u32 %out, %t, 4, %out;
    mov.u32 %r, ring; mad.lo.u32 %own, %t, 16, %r;
    add.u32 %x, %t, 37; rem.u32 %x, %x, {threads}; mad.lo.u32 %other, %x, 16, %r;
    st.shared.v4.b32 [%own], {{0, 0, 0, 0}};
    setp.eq.u32 %p, %t, 0; @%p mbarrier.init.shared.b64 [gate], {threads};
    bar.sync 0;
    mov.u32 %i, 0; mov.u32 %sum, 0;
turn:
    and.b32 %r, %i, 3; mad.lo.u32 %to, %r, 4, %own;
    and.b32 %r, %i, 1; setp.eq.u32 %odd, %r, 1;
    {body}
    add.u64 %from, %from, {row}; add.u32 %i, %i, 1; setp.lt.u32 %again, %i, %n;
    @%again bra turn;
done:
    cp.async.wait_all;
    {last}
    st.global.u32 [%out], %sum;
    ret;
}}
"""
COPY = "cp.async.ca.shared.global [%to], [%from], 4;"
COMMIT = "cp.async.commit_group;"
BARRIER = "bar.sync 0;"


def wait(groups):
    return f"cp.async.wait_group {groups};"


def read(age, guard=""):
    """Adds the neighbour's copy of this many turns ago."""
    address = f"sub.u32 %r, %i, {age}; and.b32 %r, %r, 3; mad.lo.u32 %r, %r, 4, %other;"
    return f"{BARRIER} {address} mov.u32 %x, 0; {guard} ld.shared.u32 %x, [%r]; mad.lo.u32 %sum, %sum, 3, %x; {BARRIER}"


def always(turn, thread, value):
    return value


# The loop's body, the age of the copy that a turn reads (None if it reads nothing), and what a thread copies.
LOOPS = {
    "at once": (COPY + COMMIT + BARRIER + wait(0) + read(0), lambda i: 0, always),
    "one behind": (COPY + COMMIT + wait(1) + read(1), lambda i: 1, always),
    "two behind": (COPY + COMMIT + wait(2) + read(2), lambda i: 2, always),
    "wait first": (wait(0) + read(1) + COPY + COMMIT + BARRIER, lambda i: 1, always),
    "commit late": (COMMIT + BARRIER + wait(0) + read(1) + COPY + wait(0) + BARRIER, lambda i: 1, always),
    "empty groups": (COPY + COMMIT + BARRIER + COMMIT + COMMIT + wait(2) + read(0), lambda i: 0, always),
    "wait for all": (COPY + BARRIER + "cp.async.wait_all;" + read(0), lambda i: 0, always),
    "in a function": (COPY + BARRIER + "call finish;" + read(0), lambda i: 0, always),
    "bulk groups": (COPY + COMMIT + "cp.async.bulk.commit_group;" + wait(1) + read(1), lambda i: 1, always),
    "sometimes waits": (
        f"{COPY} {COMMIT} {BARRIER} @%odd {wait(0)} {read(0, '@%odd')}",
        lambda i: 0 if i % 2 else None,
        always,
    ),
    "sometimes commits": (
        f"{COPY} {COMMIT} {BARRIER} @%odd {COMMIT} {wait(1)} {read(0, '@%odd')}",
        lambda i: 0 if i % 2 else None,
        always,
    ),
    "commits in a loop": (
        f"{COPY} {BARRIER} add.u32 %r, %n, 2; more: {COMMIT} sub.u32 %r, %r, 1; setp.ne.u32 %p, %r, 0; @%p bra more;"
        f"{wait(2)} {read(0)}",
        lambda i: 0,
        always,
    ),
    "mbarrier": (
        f"{COPY} {BARRIER} cp.async.mbarrier.arrive.noinc.shared.b64 [gate]; and.b32 %r, %i, 1;"
        f"poll: mbarrier.test_wait.parity.shared.b64 %p, [gate], %r; @!%p bra poll; {read(0)}",
        lambda i: 0,
        always,
    ),
    "some lanes": (
        f"add.u32 %r, %t, %i; rem.u32 %r, %r, 3; setp.ne.u32 %p, %r, 0; @%p {COPY} {COMMIT} {wait(1)} {read(1)}",
        lambda i: 1,
        lambda turn, thread, value: value if (turn + thread) % 3 else None,
    ),
    "some bytes": (
        f"rem.u32 %r, %t, 5; cp.async.ca.shared.global [%to], [%from], 4, %r; {COMMIT} {wait(1)} {read(1)}",
        lambda i: 1,
        lambda turn, thread, value: value % 256 ** (thread % 5),
    ),
    "leaves midway": (
        f"{COPY} {COMMIT} {BARRIER} setp.eq.u32 %p, %i, 5; @%p bra done; {wait(1)} {read(1)}",
        lambda i: None if i == 5 else 1,
        always,
    ),
}


def expected_sums(data, age_at, copied):
    ring, sums = np.zeros((SLOTS, THREADS), np.uint32), np.zeros(THREADS, np.uint32)
    for turn, row in enumerate(data):
        for thread, value in enumerate(row.tolist()):
            if (value := copied(turn, thread, value)) is not None:
                ring[turn % SLOTS, thread] = value
        if (age := age_at(turn)) is not None:
            sums = 3 * sums + np.roll(ring[(turn - age) % SLOTS], -37)
        elif age_at(turn + 2) is not None:  # It left the loop.
            break
        else:
            sums = 3 * sums
    for slot in ring:
        sums = 3 * sums + slot
    return sums


@pytest.mark.parametrize("name", LOOPS)
def test_a_wait_finds_its_data(gpu, name):
    body, age_at, copied = LOOPS[name]
    last = "".join(f"ld.shared.u32 %x, [%own+{4 * slot}]; mad.lo.u32 %sum, %sum, 3, %x;" for slot in range(SLOTS))
    text = KERNEL.format(words=THREADS * SLOTS, threads=THREADS, row=4 * THREADS, body=body, last=last)
    module = gpu.load(with_header(text))
    for turns in (1, 2, 7):
        data = np.random.default_rng(turns).integers(1, 2**32, (turns, THREADS), np.uint32)
        module.launch("k", data, out := np.zeros(THREADS, np.uint32), np.uint32(turns), block=THREADS)
        assert_array_equal(out, expected_sums(data, age_at, copied))


@pytest.mark.parametrize("turns", [1, 6])
def test_a_slot_keeps_its_value_until_its_own_copy(gpu, turns):
    """Each thread reads the slot between a copy to another place and the one that replaces it."""
    body = f"""{{ .shared .align 16 .b32 spare[{THREADS * SLOTS}];
        mov.u32 %r, spare; mov.u32 %x, ring; sub.u32 %r, %r, %x; add.u32 %r, %r, %to; }}
        {wait(2)} cp.async.ca.shared.global [%r], [%from], 4;
        ld.shared.u32 %x, [%to]; add.u32 %sum, %sum, %x; {COPY} {COMMIT} {BARRIER}"""
    module = gpu.load(
        with_header(KERNEL.format(words=THREADS * SLOTS, threads=THREADS, row=4 * THREADS, body=body, last=""))
    )
    data = np.random.default_rng(turns).integers(1, 2**32, (turns, THREADS), np.uint32)
    module.launch("k", data, out := np.zeros(THREADS, np.uint32), np.uint32(turns), block=THREADS)
    assert_array_equal(out, data[:-SLOTS].sum(0, np.uint32))
