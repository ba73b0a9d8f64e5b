"""cp.async, bulk copies, mbarrier, and the forms of clusters in a cluster of one block."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.targets import with_header

PROLOGUE = """
.shared .align 16 .b8 tile[2048];
.shared .align 8 .b64 gate, other;
.visible .entry k(.param .u64 pin, .param .u64 pout) {
    .reg .pred %p, %q, %first; .reg .b32 %t, %r<8>, %own; .reg .b64 %in, %out, %state, %a, %policy; .reg .b16 %h;
    ld.param.u64 %in, [pin]; cvta.to.global.u64 %in, %in;
    ld.param.u64 %out, [pout]; cvta.to.global.u64 %out, %out;
    mov.u32 %t, %tid.x; setp.eq.u32 %first, %t, 0;
    mov.u32 %own, tile; mad.lo.u32 %own, %t, 16, %own;
    st.shared.v4.b32 [%own], {-1, -1, -1, -1};
    createpolicy.fractional.L2::evict_last.b64 %policy;
"""
WRITE_TILE = """
    ld.shared.v4.b32 {%r0, %r1, %r2, %r3}, [%own];
    mad.wide.u32 %a, %t, 16, %out;
    st.global.v4.b32 [%a], {%r0, %r1, %r2, %r3};
"""
READ_TILE = """
    mad.wide.u32 %a, %t, 16, %in;
    ld.global.v4.b32 {%r0, %r1, %r2, %r3}, [%a];
    st.shared.v4.b32 [%own], {%r0, %r1, %r2, %r3};
    fence.proxy.async; bar.sync 0;
"""
SIGNAL = "mbarrier::complete_tx::bytes"
DATA = np.random.default_rng(1).integers(1, 255, (64, 16), np.uint8)


def run(gpu, body, out, data=DATA, block=64):
    # NVIDIA allows st.async and its like only in a launch with clusters.
    prologue = PROLOGUE.replace("pout) {", "pout) .reqnctapercluster 1 {") if "shared::cluster" in body else PROLOGUE
    gpu.load(with_header(prologue + body + "ret; }")).launch("k", data.copy(), out, block=block)
    return out


def start(count, barrier="gate"):
    return f"@%first mbarrier.init.shared.b64 [{barrier}], {count}; bar.sync 0;"


def wait(parity, barrier="gate"):
    return f"{{ again: mbarrier.try_wait.parity.shared.b64 %q, [{barrier}], {parity}; @!%q bra again; }}"


@pytest.mark.parametrize("size", [4, 8, 16])
@pytest.mark.parametrize(
    ("modifiers", "operands"),
    [
        ("", ""),
        (".L2::128B", ", %r0"),
        ("", ", %p"),
        (".L2::cache_hint", ", %policy"),
        (".L2::cache_hint", ", %r0, %policy"),
        (".L2::cache_hint", ", %p, %policy"),
    ],
)
def test_copy_fills_the_rest_with_zeros(gpu, size, modifiers, operands):
    body = f"""
        rem.u32 %r0, %t, {size + 1}; setp.gt.u32 %p, %r0, 2; mad.wide.u32 %a, %t, 16, %in;
        cp.async.{"cg" if size == 16 else "ca"}.shared.global{modifiers} [%own], [%a], {size}{operands};
        cp.async.commit_group; cp.async.wait_group 0; {WRITE_TILE}"""
    count = np.arange(64)[:, None] % (size + 1)
    copied = count if "%r0" in operands else np.where(count > 2, 0, size) if "%p," in operands + "," else size
    byte = np.arange(16)
    assert_array_equal(run(gpu, body, np.zeros_like(DATA)), np.where(byte < size, DATA * (byte < copied), 255))


def test_copy_reads_nothing_past_its_source(gpu):
    body = f"""
        selp.u32 %r0, 5, 0, %first; selp.u64 %a, %in, 0, %first;
        cp.async.cg.shared.global [%own], [%a], 16, %r0; cp.async.wait_all; {WRITE_TILE}"""
    expected = np.zeros_like(DATA)
    expected[0, :5] = DATA[0, :5]
    assert_array_equal(run(gpu, body, np.zeros_like(DATA), DATA[0, :5]), expected)


@pytest.mark.parametrize("arrival", [".noinc.shared.b64 [gate]", ".shared.b64 [gate]"])
def test_copies_are_published_by_a_barrier(gpu, arrival):
    own_arrival = "" if "noinc" in arrival else "mbarrier.arrive.shared.b64 _, [gate];"
    body = f"""{start(64)}
        sub.u32 %r0, 63, %t; mad.wide.u32 %a, %t, 16, %in; mov.u32 %r1, tile; mad.lo.u32 %r1, %r0, 16, %r1;
        cp.async.cg.shared.global [%r1], [%a], 16;
        cp.async.mbarrier.arrive{arrival}; {own_arrival} {wait(0)} {WRITE_TILE}"""
    assert_array_equal(run(gpu, body, np.zeros_like(DATA)), DATA[::-1])


def test_barrier_counts_arrivals_and_bytes(gpu):
    """One thread takes a barrier through several phases, and notes after each step what it sees."""
    phase_over = "mbarrier.test_wait.parity.shared.b64 %p, [gate], {}; selp.u32 %r0, 1, 0, %p;".format
    state_over = "mbarrier.test_wait.acquire.cta.b64 %p, [%a], %state; selp.u32 %r0, 1, 0, %p;"
    pending = "mbarrier.pending_count.b64 %r0, %state;"
    steps = [
        ("mov.u64 %a, gate; cvta.shared.u64 %a, %a; mbarrier.init.b64 [%a], 5;" + phase_over(0), 0),
        (phase_over(1), 1),
        ("mbarrier.arrive.noComplete.shared.b64 %state, [gate], 2;" + pending, 5),
        ("mbarrier.arrive_drop.noComplete.release.cta.b64 %state, [%a], 1;" + pending, 3),
        ("mbarrier.arrive.expect_tx.shared::cta.b64 %state, [gate], 48;" + state_over, 0),
        ("mbarrier.arrive.relaxed.cluster.shared::cluster.b64 _, [gate];" + state_over, 0),
        ("mbarrier.complete_tx.relaxed.cta.shared.b64 [gate], 32;" + state_over, 0),
        ("mbarrier.complete_tx.b64 [%a], 16;" + state_over, 1),
        (phase_over(0), 1),
        (phase_over(1), 0),
        # One arrival fewer is expected now. Bytes may complete before they are expected.
        ("mbarrier.arrive.noComplete.b64 %state, [%a], 1;" + pending, 4),
        ("mbarrier.complete_tx.b64 [%a], 1048575; mbarrier.arrive.b64 _, [%a], 2;" + phase_over(1), 0),
        ("mbarrier.expect_tx.b64 [%a], 1048575; mbarrier.arrive_drop.b64 %state, [%a];" + state_over, 1),
        *(("mbarrier.arrive.b64 %state, [%a], 3;" + state_over, 1) for _ in range(5)),
        (phase_over(1), 0),
        ("mbarrier.inval.b64 [%a]; mbarrier.init.b64 [%a], 1048575;" + phase_over(0), 0),
        ("mbarrier.arrive.noComplete.b64 %state, [%a], 1048574;" + pending, 1048575),
        ("mbarrier.arrive.b64 %state, [%a]; mbarrier.try_wait.b64 %p, [%a], %state, 100; selp.u32 %r0, 1, 0, %p;", 1),
    ]
    body = "".join(f"{text} st.global.u32 [%out+{4 * i}], %r0;\n" for i, (text, _) in enumerate(steps))
    assert run(gpu, body, np.zeros(len(steps), np.uint32), block=1).tolist() == [seen for _, seen in steps]


@pytest.mark.parametrize("producer", [0, 32, 95])
def test_producer_and_consumers(gpu, producer):
    """One thread refills a buffer with bulk copies, while the rest of its own warp and the others add it up."""
    body = f"""{start(1)} {start(95, "other")}
        mov.u32 %r4, 0; mov.u32 %r5, 0; setp.eq.u32 %p, %t, {producer}; @%p bra produce;
    consume:
        and.b32 %r6, %r4, 1; {wait("%r6")}
        and.b32 %r0, %t, 31; mov.u32 %r1, tile; mad.lo.u32 %r1, %r0, 4, %r1; ld.shared.u32 %r0, [%r1];
        add.u32 %r5, %r5, %r0; mbarrier.arrive.shared.b64 _, [other];
        add.u32 %r4, %r4, 1; setp.lt.u32 %p, %r4, 8; @%p bra consume;
        mad.wide.u32 %a, %t, 4, %out; st.global.u32 [%a], %r5; ret;
    produce:
        mbarrier.arrive.expect_tx.shared.b64 _, [gate], 128; mad.wide.u32 %a, %r4, 128, %in;
        cp.async.bulk.shared::cta.global.{SIGNAL} [tile], [%a], 128, [gate];
        and.b32 %r6, %r4, 1; {wait("%r6", "other")}
        add.u32 %r4, %r4, 1; setp.lt.u32 %p, %r4, 8; @%p bra produce;"""
    expected = np.tile(DATA.view(np.uint32).reshape(8, 32).sum(0, dtype=np.uint32), 3)
    expected[producer] = 0
    assert_array_equal(run(gpu, body, np.zeros(96, np.uint32), block=96), expected)


@pytest.mark.parametrize(
    ("modifiers", "operands", "mask"),
    [("", "", 0xFFFF), (".cp_mask", ", %h", 0x8135), (".L2::cache_hint.cp_mask", ", %policy, %h", 0x00F0)],
)
def test_bulk_copy_to_global(gpu, modifiers, operands, mask):
    body = f"""{READ_TILE} mov.b16 %h, {mask}; @!%first ret;
        cp.async.bulk.prefetch.L2.global [%in], 64;
        cp.async.bulk.global.shared::cta.bulk_group{modifiers} [%out], [tile+16], 992{operands};
        cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;"""
    expected = np.zeros_like(DATA)
    expected[:62] = DATA[1:63] * (mask >> np.arange(16) & 1)
    assert_array_equal(run(gpu, body, np.zeros_like(DATA)), expected)


@pytest.mark.parametrize("issuers", ["after a barrier", "in a loop"])
def test_threads_share_bulk_copies_of_any_size(gpu, issuers):
    """The first `count` threads each load a row, add it to the output, and store it after that."""
    again = "add.u32 %i, %i, 1; setp.lt.u32 %p, %i, %turns; @%p bra turn;" * (issuers == "in a loop")
    module = gpu.load(
        with_header(f""".shared .align 16 .b8 rows[24576]; .shared .align 8 .b64 gate;
    .entry k(.param .u64 pin, .param .u64 pout, .param .u32 pcount, .param .u32 pbytes, .param .u32 pturns) {{
        .reg .pred %p, %q, %idle; .reg .b32 %t, %count, %bytes, %turns, %row, %i; .reg .b64 %in, %out;
        ld.param.u64 %in, [pin]; ld.param.u64 %out, [pout]; ld.param.u32 %count, [pcount];
        ld.param.u32 %bytes, [pbytes]; ld.param.u32 %turns, [pturns];
        mov.u32 %t, %tid.x; setp.ge.u32 %idle, %t, %count; mov.u32 %row, rows; mad.lo.u32 %row, %t, %bytes, %row;
        mad.wide.u32 %in, %t, %bytes, %in; mad.wide.u32 %out, %t, %bytes, %out;
        setp.eq.u32 %p, %t, 0; @%p mbarrier.init.shared.b64 [gate], %count; bar.sync 0;
        @%idle bra loading;
        mbarrier.arrive.expect_tx.shared.b64 _, [gate], %bytes;
        cp.async.bulk.shared::cta.global.{SIGNAL} [%row], [%in], %bytes, [gate];
    loading:
        {wait(0)} bar.sync 0; mov.u32 %i, 0; @%idle bra done;
    turn:
        cp.reduce.async.bulk.global.shared::cta.bulk_group.add.u32 [%out], [%row], %bytes;
        cp.async.bulk.global.shared::cta.bulk_group [%out+24576], [%row], %bytes;
        cp.async.bulk.commit_group; cp.async.bulk.wait_group 0; {again}
    done:
        bar.sync 0; ret; }}""")
    )
    data, turns = np.random.default_rng(3).integers(0, 2**32, 6144, np.uint32), 2 if again else 1
    for count, size, block in [(1, 16, 1), (1, 24560, 200), (3, 4112, 128), (70, 48, 96), (5, 1040, 37), (2, 0, 64)]:
        out = np.ones((2, data.size), np.uint32)
        module.launch("k", data, out, *np.uint32([count, size, turns]), block=block)
        expected, words = np.ones_like(out), count * size // 4
        expected[:, :words] = 1 + turns * data[:words], data[:words]
        assert_array_equal(out, expected)


def test_operations_that_signal_a_barrier(gpu):
    body = f"""{start(1)} {READ_TILE} @!%first bra done;
        griddepcontrol.wait; griddepcontrol.launch_dependents;
        mbarrier.arrive.expect_tx.shared.b64 _, [gate], 100;
        mov.u32 %r0, tile; mapa.shared::cluster.u32 %r1, %r0, 0; getctarank.shared::cluster.u32 %r2, %r1; mov.b16 %h, 1;
        st.async.weak.shared::cluster.{SIGNAL}.v4.b32 [%r1], {{%r2, 1, 2, 3}}, [gate];
        red.async.relaxed.cluster.shared::cluster.{SIGNAL}.xor.b32 [%r1+16], 0xffffffff, [gate];
        cp.async.bulk.shared::cluster.shared::cta.{SIGNAL} [%r1+32], [%r0+512], 32, [gate];
        cp.reduce.async.bulk.shared::cluster.shared::cta.{SIGNAL}.max.u32 [%r1+64], [%r0+544], 16, [gate];
        cp.async.bulk.shared::cluster.global.{SIGNAL}.multicast::cluster [%r1+80], [%in], 32, [gate], %h;
    done:
        {wait(0)} bar.sync 0; {WRITE_TILE}"""
    words = DATA.view(np.uint32)
    expected = words.copy()
    expected[0], expected[1, 0], expected[2:4] = range(4), ~words[1, 0], words[32:34]
    expected[4], expected[5:7] = np.maximum(words[4], words[34]), words[:2]
    assert_array_equal(run(gpu, body, np.zeros_like(words)), expected)


REDUCTIONS = {
    "add": np.add,
    "add.noftz": np.add,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "inc": lambda old, limit: np.where(old >= limit, 0, old + 1),
    "dec": lambda old, limit: np.where((old == 0) | (old > limit), limit, old - 1),
}


@pytest.mark.parametrize(
    "form",
    "add.u32 add.u64 add.f32 add.f64 add.noftz.f16 add.noftz.bf16 min.s32 min.u64 min.f16 max.s64 max.bf16 and.b32 "
    "or.b64 xor.b32 inc.u32 dec.u32".split(),
)
def test_bulk_reduction(gpu, form):
    operation, kind = form.rsplit(".", 1)
    host = {"u": "u", "b": "u", "s": "i", "f": "f"}[kind[0]] + str(int(kind[-2:]) // 8)
    values = np.random.default_rng(2).integers(-6 * (operation not in ("inc", "dec")), 7, (2, 1024 // int(host[1])))
    values = values.astype("f4" if kind == "bf16" else host)

    def stored(array):
        return (array.view(np.uint32) >> 16).astype(np.uint16) if kind == "bf16" else array.copy()

    body = f"""{READ_TILE} @!%first ret;
        cp.reduce.async.bulk.global.shared::cta.bulk_group.{form} [%out], [tile], 1024;
        cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"""
    assert_array_equal(run(gpu, body, stored(values[0]), stored(values[1])), stored(REDUCTIONS[operation](*values)))


@pytest.mark.parametrize("form", ["add.u32", "min.u32", "inc.u32", "or.b32"])
def test_reductions_in_shared_memory(gpu, form):
    body = f"""{start(1)} {READ_TILE} @!%first bra done;
        mbarrier.arrive.expect_tx.shared.b64 _, [gate], 20; mov.u32 %r0, tile;
        red.async.relaxed.cluster.shared::cluster.{SIGNAL}.{form} [%r0], 77, [gate];
        cp.reduce.async.bulk.shared::cluster.shared::cta.{SIGNAL}.{form} [%r0+16], [%r0+32], 16, [gate];
    done:
        {wait(0)} bar.sync 0; {WRITE_TILE}"""
    words, reduce = DATA.view(np.uint32), REDUCTIONS[form.split(".")[0]]
    expected = words.copy()
    expected[0, :1], expected[1] = reduce(words[0, :1], 77), reduce(words[1], words[2])
    assert_array_equal(run(gpu, body, np.zeros_like(words)), expected)


def test_bulk_stores_of_zeros(gpu):
    body = f"""{READ_TILE} mov.u32 %r1, 16;
        @%first st.bulk.weak.shared::cta [%own+128], 24, 0; @%first st.bulk.shared::cta [%own+48], %r1, 0;
        bar.sync 0; {WRITE_TILE}"""
    expected = DATA.copy()
    expected.flat[48:64] = expected.flat[128:152] = 0
    assert_array_equal(run(gpu, body, np.zeros_like(DATA)), expected)


def test_release_forms_and_register_hints(gpu):
    body = """setmaxnreg.dec.sync.aligned.u32 64;
        @%first st.async.release.gpu.global.u32 [%out], 7; red.async.release.gpu.global.add.u32 [%out+4], %t;"""
    assert run(gpu, body, np.zeros(2, np.uint32), block=128).tolist() == [7, sum(range(128))]
