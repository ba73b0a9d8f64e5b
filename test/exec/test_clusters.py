"""Clusters of several blocks: registers, barriers, distributed shared memory, and asynchronous traffic."""

import itertools
import math
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import nvidia
from support.cuda import CudaError, dim3
from support.tensor_maps import Map

INVALID_CLUSTER_SIZE, LAUNCH_FAILED = 912, 719
SYNC = "barrier.cluster.arrive; barrier.cluster.wait;"
SIGNAL = "mbarrier::complete_tx::bytes"
DATA = np.random.default_rng(1).integers(0, 1 << 32, 4096, np.uint32)


def kernel(body, directives="", before="", results=1):
    """%b is the block's number in the grid, %next the following rank, and %out the thread's results."""
    return f""".version 9.0\n.target sm_90\n.address_size 64
    .shared .align 16 .b32 cells[256]; .shared .align 16 .b32 private[256]; .shared .align 8 .b64 gate;
    .extern .shared .align 16 .b32 dynamic[];
    {before}
    .visible .entry k(.param .u64 pout, .param .u64 pin) {directives} {{
    .reg .pred %p, %q, %first; .reg .b32 %t, %b, %rank, %size, %next, %own, %far, %r<8>; .reg .b64 %in, %out, %a, %g;
    .reg .b16 %h; ld.param.u64 %out, [pout]; ld.param.u64 %in, [pin];
    mov.u32 %b, %ctaid.z; mov.u32 %r0, %nctaid.y; mov.u32 %r1, %ctaid.y; mad.lo.u32 %b, %b, %r0, %r1;
    mov.u32 %r0, %nctaid.x; mov.u32 %r1, %ctaid.x; mad.lo.u32 %b, %b, %r0, %r1;
    mov.u32 %t, %tid.x; mov.u32 %r0, %ntid.x; mad.lo.u32 %r0, %b, %r0, %t; mad.wide.u32 %out, %r0, {4 * results}, %out;
    mov.u32 %rank, %cluster_ctarank; mov.u32 %size, %cluster_nctarank; setp.eq.u32 %first, %t, 0;
    add.u32 %next, %rank, 1; rem.u32 %next, %next, %size;
    {body}
    ret; }}"""


def run(gpu, body, cluster, grid=None, block=64, results=1, shared=0, data=DATA, given=True, **source):
    """Gives the results by block and thread. Unless `given`, the size is the kernel's own."""
    grid = grid or 2 * np.atleast_1d(cluster)
    if not given:
        source["directives"] = ".reqnctapercluster {}, {}, {}".format(*dim3(cluster))
    out = np.zeros((math.prod(dim3(grid)), block, results), np.uint32)
    module = gpu.load(kernel(body, results=results, **source))
    module.launch("k", out, data, grid=grid, block=block, shared=shared, cluster=cluster if given else None)
    return out


def give(*values):
    return "".join(f"mov.u32 %r7, {value}; st.u32 [%out+{4 * i}], %r7;" for i, value in enumerate(values))


def following(blocks, size):
    """For clusters along x: the block with the next rank."""
    return np.arange(blocks) // size * size + (np.arange(blocks) + 1) % size


def wait(parity=0):
    return f"{{ again: mbarrier.try_wait.parity.acquire.cluster.shared.b64 %q, [gate], {parity}; @!%q bra again; }}"


def start(count):
    return f"@%first mbarrier.init.shared.b64 [gate], {count}; fence.mbarrier_init.release.cluster; {SYNC}"


@pytest.mark.parametrize("given", [True, False], ids=["launch", "directive"])
@pytest.mark.parametrize(("cluster", "grid"), [((2, 2, 2), (4, 6, 4)), ((1, 3, 1), (2, 6, 3)), ((1, 1, 1), (3, 1, 2))])
def test_special_registers(gpu, cluster, grid, given):
    vectors = ["ctaid", "nctaid", "clusterid", "nclusterid", "cluster_ctaid", "cluster_nctaid"]
    names = [f"%{name}.{axis}" for name in vectors for axis in "xyz"] + ["%rank", "%size", "%r1"]
    body = "mov.pred %p, %is_explicit_cluster; selp.u32 %r1, 1, 0, %p;" + give(*names)
    found = run(gpu, body, cluster, grid, block=1, results=len(names), given=given)
    for row, (z, y, x) in zip(found[:, 0], itertools.product(*map(range, grid[::-1])), strict=True):
        index, within = np.divmod([x, y, z], cluster)
        rank = (within[2] * cluster[1] + within[1]) * cluster[0] + within[0]
        whole = [x, y, z, *grid, *index, *np.floor_divide(grid, cluster), *within, *cluster]
        assert row.tolist() == [*whole, rank, math.prod(cluster), 1]


def test_one_kernel_takes_clusters_of_any_size_or_none(gpu):
    module = gpu.load(
        kernel("mov.pred %p, %is_explicit_cluster; selp.u32 %r1, 8, 0, %p; add.u32 %r1, %r1, %rank;" + give("%r1"))
    )
    for cluster in (None, 3, 1, None, 2):
        module.launch("k", out := np.zeros(6, np.uint32), DATA, grid=6, cluster=cluster)
        assert_array_equal(out, np.arange(6) % cluster + 8 if cluster else 0)


def test_blocks_are_clusters(gpu):
    module = gpu.load(kernel(give("%next"), ".reqntid 1 .reqnctapercluster 3 .blocksareclusters"))
    module.launch("k", out := np.zeros(6, np.uint32), DATA, grid=2)
    assert out.tolist() == [1, 2, 0] * 2


@pytest.mark.parametrize(
    ("directives", "cluster", "grid"),
    [
        ("", 4, 6),
        ("", (2, 2), (2, 3)),
        ("", (3, 3), (3, 3)),
        ("", (2, 0, 1), 2),
        (".explicitcluster", None, 2),
        (".maxclusterrank 2", 4, 4),
        (".reqnctapercluster 2", 4, 4),
        (".reqnctapercluster 2", None, 3),
    ],
)
def test_a_size_against_the_rules_is_refused(gpu, directives, cluster, grid):
    out = np.zeros(16, np.uint32)
    with pytest.raises(CudaError) as failure:
        gpu.load(kernel(give(1), directives)).launch("k", out, DATA, grid=grid, cluster=cluster)
    assert failure.value.status == INVALID_CLUSTER_SIZE


FILL = "mov.u32 %own, {0}; mad.lo.u32 %own, %t, 4, %own; mad.lo.u32 %r0, %b, 1000, %t; st.shared.u32 [%own], %r0;"
READS = {
    "shared": "mapa.shared::cluster.u32 %far, %own, %next; ld.shared::cluster.u32 %r1, [%far];",
    "wide": "cvt.u64.u32 %a, %own; mapa.shared::cluster.u64 %a, %a, %next; ld.shared::cluster.u32 %r1, [%a];",
    "generic": "cvt.u64.u32 %a, %own; cvta.shared.u64 %a, %a; mapa.u64 %a, %a, %next; ld.u32 %r1, [%a];",
    "converted": """mapa.shared::cluster.u32 %far, %own, %next; cvt.u64.u32 %a, %far; cvta.shared::cluster.u64 %a, %a;
        cvta.to.shared::cluster.u64 %a, %a; ld.volatile.shared::cluster.u32 %r1, [%a];""",
    "mapped twice": "mapa.shared::cluster.u32 %far, %own, 0; mapa.shared::cluster.u32 %far, %far, %next;"
    "ld.relaxed.cluster.shared::cluster.u32 %r1, [%far];",
    "recursion": "call (%r1), locate, (%own, %next, 0);",
}
FETCH = """.func (.reg .b32 value) locate(.reg .b32 address, .reg .b32 steps, .reg .b32 rank) {
    .reg .pred %p; .reg .b32 %r, %s; setp.eq.u32 %p, steps, 0; @%p bra found;
    sub.u32 %r, steps, 1; add.u32 %s, rank, 1; call (value), locate, (address, %r, %s); not.b32 value, value;
    call (%r), locate, (address, 0, 0); not.b32 value, value; ret;
    found: mapa.shared::cluster.u32 %r, address, rank; ld.shared::cluster.u32 value, [%r]; ret; }"""


@pytest.mark.parametrize("variable", ["cells", "dynamic"])
@pytest.mark.parametrize("way", READS)
def test_a_peer_is_read(gpu, way, variable):
    """The variable that no peer reaches keeps its own values."""
    body = FILL.format("private") + "mov.u32 %r2, %own;" + FILL.format(variable) + SYNC + READS[way] + SYNC
    body += "xor.b32 %r2, %r2, 4; ld.shared.u32 %r2, [%r2];" + give("%r1", "%r2")
    found = run(gpu, body, 3, block=96, results=2, shared=384, before=FETCH)
    assert_array_equal(found[..., 0], following(6, 3)[:, None] * 1000 + np.arange(96))
    assert_array_equal(found[..., 1], np.arange(6)[:, None] * 1000 + (np.arange(96) ^ 1))


@pytest.mark.parametrize("kib", [1, 200])
@pytest.mark.parametrize("given", [True, False], ids=["launch", "directive"])
@nvidia.skip("it does not opt in to so much shared memory")
def test_dynamic_memory_beside_an_exposed_array(gpu, kib, given):
    body = (
        FILL.format("dynamic")
        + "mov.u32 %r3, %dynamic_smem_size; add.u32 %r2, %own, %r3; st.shared.u32 [%r2-256], %rank;"
    )
    body += "mov.u32 %r4, %own;" + FILL.format("cells") + SYNC + READS["shared"] + SYNC
    body += "ld.shared.u32 %r2, [%r2-256]; ld.shared.u32 %r4, [%r4];" + give("%r1", "%r2", "%r3", "%r4")
    found = run(gpu, body, 2, results=4, shared=kib << 10, given=given)
    blocks, threads = np.arange(4)[:, None], np.arange(64)
    expected = (blocks ^ 1) * 1000 + threads, blocks % 2, kib << 10, blocks * 1000 + threads
    assert_array_equal(found, np.stack(np.broadcast_arrays(*expected), -1))


def test_addresses_know_their_block(gpu):
    body = """mov.u32 %own, cells; mapa.shared::cluster.u32 %far, cells+8, %next;
        getctarank.shared::cluster.u32 %r0, %far; getctarank.shared::cluster.u32 %r1, private;
        cvta.shared.u64 %g, cells; mapa.u64 %a, %g, %next; getctarank.u64 %r2, %a;
        isspacep.shared %p, %a; selp.u32 %r3, 1, 0, %p; isspacep.shared::cluster %p, %a; @%p add.u32 %r3, %r3, 2;
        isspacep.global %p, %a; @%p add.u32 %r3, %r3, 4; isspacep.shared::cta %p, %g; @%p add.u32 %r3, %r3, 8;
        mapa.u64 %a, %a, %rank; setp.eq.u64 %p, %a, %g; @%p add.u32 %r3, %r3, 16;
        isspacep.shared %p, %a; @%p add.u32 %r3, %r3, 32;"""
    found = run(gpu, body + give("%r0", "%r1", "%r2", "%r3"), 4, block=1, results=4)
    assert found[:, 0].tolist() == [[(b + 1) % 4, b % 4, (b + 1) % 4, 2 + 8 + 16 + 32] for b in range(8)]


def test_an_address_means_the_same_in_every_block(gpu):
    """Each block hands the next the address of its own variable."""
    body = (
        FILL.format("private")
        + f"""{SYNC} cvt.u64.u32 %g, %own; cvta.shared.u64 %g, %g;
        mov.u32 %own, cells; mad.lo.u32 %own, %t, 8, %own; mapa.shared::cluster.u32 %far, %own, %next;
        st.shared::cluster.u64 [%far], %g; {SYNC} ld.shared.u64 %a, [%own]; ld.u32 %r1, [%a]; {SYNC}"""
    )
    found = run(gpu, body + give("%r1"), 3)
    assert_array_equal(found[following(6, 3), :, 0], np.arange(6)[:, None] * 1000 + np.arange(64))


SUM = partial(np.sum, dtype=np.uint32)
SMALL = "and.b32 %r0, %r0, 255;"  # As floats these are subnormal, and add as integers do.
RETRY = """ld.volatile.u32 %r1, [%g]; again: mov.u32 %r2, %r1; add.u32 %r3, %r1, %r0;
    atom.cluster.cas.b32 %r1, [%g], %r2, %r3; setp.ne.u32 %p, %r1, %r2; @%p bra again;"""
ATOMICS = {
    "add": ("atom.shared::cluster.add.u32 %r1, [%far], %r0;", SUM),
    "max": ("red.relaxed.cluster.shared::cluster.max.u32 [%far], %r0;", np.max),
    "generic": ("red.xor.b32 [%g], %r0;", np.bitwise_xor.reduce),
    "float": (SMALL + "red.shared::cluster.add.f32 [%far], %r0;", lambda values: SUM(values & 255)),
    "generic float": (SMALL + "red.add.f32 [%g], %r0;", lambda values: SUM(values & 255)),
    "cas": (RETRY, SUM),
}


@pytest.mark.parametrize("name", ATOMICS)
def test_all_threads_update_one_word(gpu, name):
    update, combine = ATOMICS[name]
    body = f"""@%first st.shared.u32 [cells], 0; {SYNC}
        mad.lo.u32 %r0, %b, 40, %t; mad.wide.u32 %a, %r0, 4, %in; ld.u32 %r0, [%a];
        mapa.shared::cluster.u32 %far, cells, 1; cvta.shared.u64 %g, cells; mapa.u64 %g, %g, 1;
        {update} {SYNC} ld.shared.u32 %r1, [cells];"""
    found = run(gpu, body + give("%r1"), 4, block=40)
    assert found[:, 0, 0].tolist() == [combine(DATA[160 * (b // 4) :][:160]) * (b % 4 == 1) for b in range(8)]


@pytest.mark.parametrize(
    "barrier",
    [
        "barrier.cluster.arrive.aligned; add.u32 %r3, %r3, 1; barrier.cluster.wait.aligned;",
        "fence.acq_rel.cluster; barrier.cluster.arrive.relaxed; barrier.cluster.wait.acquire;",
        "{ and.b32 %r3, %t, 1; setp.eq.u32 %p, %r3, 0; @%p bra even; barrier.cluster.arrive; bra both;"
        "even: nanosleep.u32 1; barrier.cluster.arrive.release; both: barrier.cluster.wait; }",
    ],
    ids=["aligned", "relaxed", "divergent"],
)
def test_values_go_round_the_cluster(gpu, barrier):
    body = (
        FILL.format("cells")
        + f"""mapa.shared::cluster.u32 %far, %own, %next; mov.u32 %r2, 0; mov.u32 %r3, 0;
        round: {barrier} ld.shared::cluster.u32 %r1, [%far]; {barrier} st.shared.u32 [%own], %r1;
        add.u32 %r2, %r2, 1; setp.lt.u32 %p, %r2, 5; @%p bra round;"""
    )
    found = run(gpu, body + give("%r1"), 8, grid=8, block=96)
    assert_array_equal(found[..., 0], (np.arange(8)[:, None] + 5) % 8 * 1000 + np.arange(96))


@pytest.mark.parametrize("arrives", ["", "barrier.cluster.arrive;"], ids=["at once", "after arriving"])
def test_the_barrier_does_not_wait_for_those_who_exit(gpu, arrives):
    """Rank 1 leaves, and so do the others' upper warps."""
    body = f"""setp.eq.u32 %p, %rank, 1; setp.ge.or.u32 %p, %t, 32, %p; @!%p bra stay; {arrives} exit;
        stay: {FILL.format("cells")} {SYNC} {SYNC} sub.u32 %next, 2, %rank; {READS["shared"]} {SYNC} {give("%r1")}"""
    expected = np.zeros((6, 128), np.uint32)
    expected[[0, 2, 3, 5], :32] = np.array([[2], [0], [5], [3]]) * 1000 + np.arange(32)
    assert_array_equal(run(gpu, body, 3, block=128)[..., 0], expected)


@pytest.mark.parametrize(("shared", "grid"), [(0, (150, 4, 2)), (220 << 10, (31, 4, 3))], ids=["many", "in pieces"])
@nvidia.skip("it does not opt in to so much shared memory")
def test_clusters_make_progress_in_a_grid_that_is_not_resident(gpu, shared, grid):
    """A cluster's blocks are a row apart, which is more than the device holds."""
    body = FILL.format("dynamic" if shared else "cells") + SYNC + READS["shared"] + SYNC + give("%r1")
    found = run(gpu, body, (1, 2, 1), grid, block=1, shared=shared)
    assert_array_equal(found.reshape(grid[::-1]), np.arange(len(found)).reshape(grid[::-1])[:, [1, 0, 3, 2]] * 1000)


def test_peers_wait_for_each_other_through_global_memory(gpu):
    """The kernel names no cluster."""
    ptx = """.version 8.0\n.target sm_90\n.address_size 64
    .entry k(.param .u64 flags) { .reg .pred %p; .reg .b32 %x, %y; .reg .b64 %a;
        ld.param.u64 %a, [flags]; mov.u32 %x, %ctaid.x; mad.wide.u32 %a, %x, 4, %a; red.global.add.u32 [%a], 1;
        again: ld.volatile.global.u32 %y, [%a]; setp.ne.u32 %p, %y, 2; @%p bra again; }"""
    gpu.load(ptx).launch("k", flags := np.zeros(300, np.uint32), grid=(300, 2), cluster=(1, 2))
    assert_array_equal(flags, 2)


def test_cluster_scope_orders_global_memory(gpu):
    body = f"""setp.eq.u32 %p, %rank, 0; shr.u32 %r0, %b, 1; mad.wide.u32 %a, %r0, 512, %in; @!%p bra read;
        st.global.u32 [%a+256], %b; fence.acq_rel.cluster; st.relaxed.cluster.global.u32 [%a], 1; exit;
        read: ld.global.u32 %r1, [%a+260];
        again: ld.acquire.cluster.global.u32 %r0, [%a]; setp.eq.u32 %p, %r0, 0; @%p bra again;
        ld.global.u32 %r2, [%a+256]; add.u32 %r1, %r1, %r2; {give("%r1")}"""
    found = run(gpu, body, 2, grid=8, block=1, data=np.zeros(512, np.uint32))
    assert found[1::2, 0, 0].tolist() == [0, 2, 4, 6]


@pytest.mark.parametrize("address", ["shared::cluster.b64 _, [%far]", "b64 _, [%g]"], ids=["shared", "generic"])
def test_threads_arrive_at_a_peer(gpu, address):
    """In each of two phases, global data goes to the next block."""
    body = (
        start(64)
        + """mapa.shared::cluster.u32 %far, gate, %next; cvta.shared.u64 %g, gate; mapa.u64 %g, %g, %next;
        sub.u32 %r0, %b, %rank; add.u32 %r0, %r0, %next; mad.lo.u32 %r0, %r0, 64, %t; mad.lo.u32 %r3, %b, 64, %t;"""
    )
    for phase in range(2):
        body += f"""mad.wide.u32 %a, %r0, 8, %in; add.u32 %r1, %b, {100 * phase}; st.u32 [%a+{4 * phase}], %r1;
            mbarrier.arrive.release.cluster.{address}; {wait(phase)}
            mad.wide.u32 %a, %r3, 8, %in; ld.u32 %r1, [%a+{4 * phase}]; st.u32 [%out+{4 * phase}], %r1; {SYNC}"""
    found = run(gpu, body, 3, results=2, data=DATA.copy())
    assert_array_equal(found[following(6, 3)], np.broadcast_to(np.arange(6)[:, None, None] + [0, 100], found.shape))


def test_a_peer_expects_and_completes_bytes(gpu):
    body = f"""{start(2)} mapa.shared::cluster.u32 %far, gate, %next;
        mbarrier.arrive.expect_tx.release.cluster.shared::cluster.b64 _, [%far], 48;
        mbarrier.expect_tx.relaxed.cluster.shared::cluster.b64 [%far], 16; {SYNC}
        mbarrier.arrive.shared.b64 %a, [gate]; mbarrier.test_wait.shared.b64 %p, [gate], %a; selp.u32 %r0, 1, 0, %p;
        {SYNC} mbarrier.complete_tx.relaxed.cluster.shared::cluster.b64 [%far], 64; {SYNC}
        mbarrier.test_wait.shared.b64 %p, [gate], %a; selp.u32 %r1, 1, 0, %p; {give("%r0", "%r1")}"""
    assert run(gpu, body, 2, block=1, results=2)[:, 0].tolist() == [[0, 1]] * 4


def receive(count):
    """Each thread gives four of the cells, once so many bytes have come."""
    return f"""@%first mbarrier.arrive.expect_tx.shared.b64 _, [gate], {count}; {wait()}
        ld.shared.v4.b32 {{%r0, %r1, %r2, %r3}}, [%own]; {give("%r0", "%r1", "%r2", "%r3")} {SYNC}"""


# Both arrays start as the block's own 256 words of the data. %far and %r6 are the next block's cells and gate.
PREPARE = f"""mad.lo.u32 %r0, %b, 64, %t; mad.wide.u32 %a, %r0, 16, %in; ld.v4.b32 {{%r0, %r1, %r2, %r3}}, [%a];
    mov.u32 %own, private; mad.lo.u32 %own, %t, 16, %own; st.shared.v4.b32 [%own], {{%r0, %r1, %r2, %r3}};
    mov.u32 %own, cells; mad.lo.u32 %own, %t, 16, %own; st.shared.v4.b32 [%own], {{%r0, %r1, %r2, %r3}};
    fence.proxy.async; {start(1)}
    mapa.shared::cluster.u32 %far, %own, %next; mapa.shared::cluster.u32 %r6, gate, %next;"""
TO_PEER = f"async.bulk.shared::cluster.shared::cta.{SIGNAL}"
SENDS = {
    "st.async": (
        f"st.async.weak.shared::cluster.{SIGNAL}.v4.b32 [%far], {{%r0, %r1, %r2, %r3}}, [%r6];",
        lambda _, new: new,
    ),
    "red.async": (
        "".join(
            f"red.async.relaxed.cluster.shared::cluster.{SIGNAL}.add.u32 [%far+{4 * i}], %r{i}, [%r6];"
            for i in range(4)
        ),
        np.add,
    ),
    "bulk": (f"@%first cp.{TO_PEER} [%far], [private], 1024, [%r6];", lambda _, new: new),
    "bulk reduction": (f"@%first cp.reduce.{TO_PEER}.min.u32 [%far], [private], 1024, [%r6];", np.minimum),
    "bulk from global": (
        f"@%first cp.async.bulk.shared::cluster.global.{SIGNAL} [%far], [%a], 1024, [%r6];",
        lambda _, new: new,
    ),
}


@pytest.mark.parametrize("name", SENDS)
def test_data_is_sent_to_a_peer(gpu, name):
    send, combine = SENDS[name]
    found, own = run(gpu, PREPARE + send + receive(1024), 3, results=4).reshape(6, 256), DATA[:1536].reshape(6, 256)
    assert_array_equal(found[following(6, 3)], combine(own[following(6, 3)], own))


@pytest.mark.parametrize("mask", [0b1111, 0b1010, 0b0001])
def test_bulk_multicast(gpu, mask):
    """Each block sends a quarter."""
    body = f"""mov.b16 %h, {mask}; mov.u32 %r0, cells; mad.lo.u32 %r0, %rank, 256, %r0;
        @%first cp.async.bulk.shared::cluster.global.{SIGNAL}.multicast::cluster [%r0], [%a], 256, [gate], %h;
        shr.u32 %r5, {mask}, %rank; and.b32 %r5, %r5, 1; shl.b32 %r5, %r5, 10;"""
    found = run(gpu, PREPARE + body + receive("%r5"), 4, results=4).reshape(2, 4, 256)
    expected = DATA[:2048].reshape(2, 4, 256).copy()
    expected[:, [rank for rank in range(4) if mask >> rank & 1]] = expected[..., :64].reshape(2, 1, 256).copy()
    assert_array_equal(found, expected)


@pytest.mark.parametrize("multicast", [True, False], ids=["multicast", "to a peer"])
@pytest.mark.parametrize(
    "tensor",
    [Map("u32", (40, 30), (16, 8), swizzle=64), Map("u32", (12, 18), (12, 8), swizzle=64)],
    ids=["whole", "narrow"],
)
def test_tensor_copies_reach_peers(gpu, tensor, multicast):
    """Block b fetches rows from 5b on, into its own half of the tile."""
    address = gpu.upload(DATA)
    send = f"cp.async.bulk.tensor.2d.shared::cluster.global.{SIGNAL}"
    send += (
        ".multicast::cluster [%r0], [%in, {0, %r1}], [gate], %h;" if multicast else " [%far], [%in, {0, %r1}], [%r6];"
    )
    body = f"""mov.u32 %own, tile; mad.lo.u32 %own, %t, 16, %own; st.shared.v4.b32 [%own], {{7, 7, 7, 7}};
        fence.proxy.async; {start(1)} mov.b16 %h, 3; mov.u32 %r0, tile; mad.lo.u32 %r0, %rank, 512, %r0;
        mul.lo.u32 %r1, %b, 5; {"" if multicast else "mapa.shared::cluster.u32 %far, %r0, %next;"}
        mapa.shared::cluster.u32 %r6, gate, %next; @%first {send} {receive(32 * tensor.box[0] * (1 + multicast))}"""
    encoded = np.frombuffer(tensor.encode(gpu, address), np.uint8).copy()
    found = run(gpu, body, 2, results=4, data=encoded, before=".shared .align 1024 .b8 tile[1024];")
    expected = np.full((4, 256), 7, np.uint32).view(np.uint8)
    for block in range(4):
        to, places = tensor.places([0, 5 * block], tile=512 * (block % 2))
        for receiver in {block ^ 1, block ^ (not multicast)}:
            expected[receiver, to] = np.where(places >= 0, DATA.view(np.uint8)[places], 0)
    assert_array_equal(found.reshape(4, 256), expected.view(np.uint32))


def test_a_trap_ends_the_blocks_that_wait(fresh_gpu):
    with pytest.raises(CudaError) as failure:
        run(fresh_gpu, f"{start(1)} setp.eq.u32 %p, %b, 1; @%p trap; {SYNC}", 2)
    assert failure.value.status == LAUNCH_FAILED
