"""cp.async.bulk.tensor, its reductions, and maps that are made on the host and on the device."""

import ctypes
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import matrices as mx
from support import nvidia, paths
from support.cuda import CudaError
from support.tensor_maps import ELEMENTS, Map

SHARED_BYTES = 4096
PROLOGUE = f""".version 8.4
.target sm_90a
.address_size 64
.const .align 64 .b8 constant_map[128];
.visible .entry k(.param .align 64 .b8 map[128], .param .u64 pglobal, .param .u64 pshared, .param .u64 pdata) {{
    .shared .align 1024 .b8 tile[{SHARED_BYTES}]; .shared .align 128 .b8 draft[128]; .shared .align 8 .b64 gate;
    .reg .pred %p, %first; .reg .b32 %t, %own, %r<4>; .reg .b64 %map, %global, %image, %data, %policy;
    mov.u64 %map, map; cvta.param.u64 %map, %map;
    ld.param.u64 %global, [pglobal]; ld.param.u64 %image, [pshared]; ld.param.u64 %data, [pdata];
    mov.u32 %t, %tid.x; setp.eq.u32 %first, %t, 37; createpolicy.fractional.L2::evict_last.b64 %policy;
    mad.wide.u32 %image, %t, 16, %image; mov.u32 %own, tile; mad.lo.u32 %own, %t, 16, %own;
    ld.global.v4.b32 {{%r0, %r1, %r2, %r3}}, [%image]; st.shared.v4.b32 [%own], {{%r0, %r1, %r2, %r3}};
    @%first mbarrier.init.shared.b64 [gate], 1;
    fence.proxy.async; bar.sync 0;
"""
EPILOGUE = "ld.shared.v4.b32 {%r0, %r1, %r2, %r3}, [%own]; st.global.v4.b32 [%image], {%r0, %r1, %r2, %r3}; ret; }"
LOAD = "cp.async.bulk.tensor.{}d.shared::cluster.global.mbarrier::complete_tx::bytes"
FINISH_STORES = "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"


def braces(values):
    return "{" + ", ".join(map(str, values)) + "}"


def random_bytes(count, seed):
    return np.random.default_rng(seed).integers(0, 256, count, np.uint8)


def run(gpu, tensor, body, data, shared, mapped=None):
    """Changes `data` and `shared` as the kernel does. The map is in a parameter, in constant and in global memory."""
    address = gpu.upload(data)
    encoded = mapped(address) if mapped else tensor.encode(gpu, address)
    module, constant = gpu.load(PROLOGUE + body + EPILOGUE), ctypes.c_uint64()
    gpu.call("cuModuleGetGlobal_v2", ctypes.byref(constant), None, module.handle, b"constant_map")
    gpu.call("cuMemcpyHtoD_v2", constant, encoded, ctypes.c_size_t(128))
    copy = np.frombuffer(encoded, np.uint8).copy()
    module.launch("k", encoded, copy, shared, np.uint64(address.value), block=SHARED_BYTES // 16)
    gpu.download(address, data)
    gpu.call("cuMemFree_v2", address)


def wait_for(count, parity=0):
    return f"""@%first mbarrier.arrive.expect_tx.shared.b64 _, [gate], {count};
        again: mbarrier.try_wait.parity.shared.b64 %p, [gate], {parity}; @!%p bra again;"""


def loaded(tensor, data, places):
    values = np.where(places >= 0, data[places], np.resize([0xF7, 0x7F], len(places)) * tensor.nan).astype(np.uint8)
    if tensor.element.startswith("tf32"):
        words = values.view(np.uint32)
        rounded = words + 0xFFF + (words >> 13 & 1) & 0xFFFFE000
        rounded[np.isnan(words.view(np.float32))] = 0x7FFFE000
        words[:] = np.where(places[::4] >= 0, rounded, words)
    return values


def check_load(gpu, tensor, start, offsets=(), tile=0, before="", modifiers="", operands="", mapped=None):
    data, shared = random_bytes(tensor.strides[-1], 1), random_bytes(SHARED_BYTES, 2)
    to, places = tensor.places(start, offsets, tile)
    expected = shared.copy()
    expected[to] = loaded(tensor, data, places)
    mode, columns = (".im2col", ", " + braces(offsets)) if tensor.corners else (".tile", "")
    place = f"[%map, {braces(start)}]"
    body = f"""{before} @%first cp.async.bulk.prefetch.tensor.{tensor.rank}d.L2.global{mode} {place}{columns};
        @%first {LOAD.format(tensor.rank)}{mode}{modifiers} [tile+{tile}], {place}, [gate]{columns}{operands};"""
    run(gpu, tensor, body + wait_for(len(to)), data, shared, mapped)
    assert_array_equal(shared, expected)


def check_store(gpu, tensor, start, operation="", combine=lambda _, new: new, contents=random_bytes, before=""):
    data, shared = contents(tensor.strides[-1], 1), contents(SHARED_BYTES, 2)
    source, places = tensor.places(start)
    source, places = source[places >= 0], places[places >= 0]
    expected = data.copy()
    expected[places] = combine(data[places], shared[source])
    opcode = f"cp{'.reduce' * bool(operation)}.async.bulk.tensor.{tensor.rank}d.global.shared::cta{operation}"
    opcode += ".im2col_no_offs" * bool(tensor.corners) + ".bulk_group"
    run(gpu, tensor, f"{before} @%first {opcode} [%map, {braces(start)}], [tile]; {FINISH_STORES}", data, shared)
    assert_array_equal(data, expected)


PLAIN = Map("u16", (72, 11), (32, 9))
# Each box passes an end of its tensor.
TILES = {
    "1d": (Map("u8", (208,), (240,)), [16]),
    "2d": (PLAIN, [48, 4]),
    "3d": (Map("f32", (12, 5, 6), (12, 3, 7)), [4, 3, 1]),
    "4d": (Map("u64", (6, 3, 4, 3), (4, 3, 2, 5)), [4, 1, 3, 0]),
    "5d": (Map("bf16", (16, 3, 2, 3, 4), (8, 2, 3, 2, 3)), [8, 2, 0, 1, 2]),
    "steps": (Map("u32", (8, 20, 9), (8, 17, 8), (1, 3, 2)), [0, 5, 2]),
    "swizzle32": (Map("f16", (40, 30), (16, 21), swizzle=32), [32, 12]),
    "swizzle64": (Map("u8", (128, 9, 3), (64, 7, 3), swizzle=64), [80, 3, 1]),
    "swizzle128": (Map("f64", (30, 30), (16, 32), swizzle=128), [16, 0]),
    "narrow": (Map("u16", (64, 10), (24, 11), swizzle=128), [48, 0]),
    "ragged": (Map("u16", (21, 4), (32, 5)), [0, 1]),
}
IMAGE = Map("f16", (16, 5, 4, 2), (8, 40), corners=((-1, 0), (-2, -1)))
COLUMNS = {
    "3d": (Map("u32", (8, 9, 3), (8, 30), corners=((-2,), (1,))), [4, 3, 0], [2]),
    "4d": (IMAGE, [8, 1, 1, 0], [1, 2]),
    "5d": (Map("u8", (32, 3, 4, 3, 2), (32, 64), swizzle=32, corners=((-1, -1, 0), (-1, 0, -1))), [0] * 5, [0, 1, 1]),
    "steps": (replace(IMAGE, box=(16, 9), steps=(1, 2, 2, 1), nan=True), [0, 1, 0, 0], [2, 1]),
}


@pytest.mark.parametrize("name", TILES)
def test_load(gpu, name):
    check_load(gpu, *TILES[name])


@pytest.mark.parametrize("name", TILES)
def test_store(gpu, name):
    if name == "ragged" and paths.ON_NVIDIA:
        pytest.skip("there, a store goes on past a row's end to a multiple of 16 bytes, unlike the manual")
    check_store(gpu, *TILES[name])


# These lie inside their tensors. A wave takes whole rows of the first four, in 8, 2, 3 or 7.5 turns.
INSIDE = {
    "swizzled": (Map("f16", (200, 40), (64, 32), swizzle=128), [72, 5]),
    "narrow": (Map("u8", (64, 40, 3), (32, 32, 1), swizzle=64), [16, 8, 2]),
    "three turns": (Map("u64", (8, 100), (4, 48)), [4, 4]),
    "half a turn": (Map("u32", (20, 120), (16, 60)), [4, 7]),
    "steps": (Map("u32", (20, 120), (16, 112), (1, 2)), [4, 7]),
    "uneven": (Map("u32", (12, 64), (12, 64)), [0, 0]),
    "deep": (Map("u32", (16, 16, 5), (16, 16, 4)), [0, 0, 1]),
}
# A loop between the barrier and a copy leaves the copy to the issuer's wave.
DELAY = "delay: ld.volatile.shared.u32 %r0, [draft]; setp.eq.u32 %p, %t, 999; @%p bra delay;"


@pytest.mark.parametrize("before", ["", DELAY], ids=["block", "wave"])
@pytest.mark.parametrize("name", INSIDE)
def test_a_box_inside_its_tensor(gpu, name, before):
    check_load(gpu, *INSIDE[name], before=before)
    check_store(gpu, *INSIDE[name], before=before)


@pytest.mark.parametrize("case", [TILES["ragged"], TILES["swizzle64"], COLUMNS["4d"]], ids=["ragged", "3d", "im2col"])
def test_one_wave_takes_a_box_at_the_edge(gpu, case):
    check_load(gpu, *case, before=DELAY)


@pytest.mark.parametrize("issuers", [1, 2, 3, 9])
def test_the_block_serves_several_requests_in_a_loop(gpu, issuers):
    """Every 23rd thread fetches four rows, in each round but the second. The last round's rows stay."""
    tensor = Map("u32", (16, 60), (16, 4))
    data, shared = random_bytes(tensor.strides[-1], 1), np.zeros(SHARED_BYTES, np.uint8)
    body = f"""mov.u32 %r3, 0; round: bar.sync 0; div.u32 %r0, %t, 23; rem.u32 %r1, %t, 23; setp.eq.u32 %p, %r1, 0;
        setp.lt.and.u32 %p, %r0, {issuers}, %p; setp.ne.and.u32 %p, %r3, 1, %p;
        mov.u32 %r1, tile; mad.lo.u32 %r1, %r0, 256, %r1; mad.lo.u32 %r0, %r0, 4, %r3;
        @%p {LOAD.format(2)} [%r1], [%map, {{0, %r0}}], [gate];
        setp.ne.u32 %p, %r3, 1; selp.u32 %r0, {256 * issuers}, 0, %p; and.b32 %r1, %r3, 1; {wait_for("%r0", "%r1")}
        add.u32 %r3, %r3, 1; mov.u32 %r0, %nctaid.x; add.u32 %r0, %r0, 3; setp.lt.u32 %p, %r3, %r0; @%p bra round;"""
    run(gpu, tensor, body, data, shared)
    assert_array_equal(shared.reshape(-1, 64)[: 4 * issuers], data.reshape(60, -1)[3 : 3 + 4 * issuers, :64])


def test_loads_on_both_sides_of_a_barrier(gpu):
    """Three threads fetch two rows each: twice in a loop, and twice after it."""
    tensor = Map("u32", (16, 60), (16, 2))
    data, shared = random_bytes(tensor.strides[-1], 1), np.zeros(SHARED_BYTES, np.uint8)

    def fetch(first, slot):
        return f"""bar.sync 0; sub.u32 %r0, %t, {first}; setp.lt.u32 %p, %r0, 3; add.u32 %r0, %r0, {slot};
            mov.u32 %r1, tile; mad.lo.u32 %r1, %r0, 128, %r1; shl.b32 %r0, %r0, 1;
            @%p {LOAD.format(2)} [%r1], [%map, {{0, %r0}}], [gate];"""

    body = f"""mov.u32 %r3, 0; round: {fetch(200, "%r3")} bar.sync 0; add.u32 %r3, %r3, 3;
        mov.u32 %r0, %nctaid.x; mul.lo.u32 %r0, %r0, 6; setp.lt.u32 %p, %r3, %r0; @%p bra round;
        {fetch(31, 6)} {fetch(100, 9)} {wait_for(12 * 128)}"""
    run(gpu, tensor, body, data, shared)
    assert_array_equal(shared.reshape(-1, 64)[:24], data.reshape(60, -1)[:24, :64])


def test_threads_that_have_exited_take_no_share(gpu):
    tensor, start = INSIDE["swizzled"]
    data, shared = random_bytes(tensor.strides[-1], 1), random_bytes(SHARED_BYTES, 2)
    body = f"""setp.ge.u32 %p, %t, 128; @%p exit; bar.sync 0;
        @%first cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%map, {braces(start)}], [tile];
        {FINISH_STORES}"""
    run(gpu, tensor, body, data, shared)
    source, places = tensor.places(start)
    assert_array_equal(data[places], random_bytes(SHARED_BYTES, 2)[source])


def test_the_issuer_reuses_a_tile_that_it_has_stored(gpu):
    tensor, start = INSIDE["swizzled"]
    data, shared = random_bytes(tensor.strides[-1], 1), random_bytes(SHARED_BYTES, 2)
    body = f"""@!%first bra done; cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%map, {braces(start)}], [tile];
        {FINISH_STORES} st.shared.u32 [tile+64], 0; done: bar.sync 0;"""
    run(gpu, tensor, body, data, shared)
    source, places = tensor.places(start)
    assert_array_equal(data[places], random_bytes(SHARED_BYTES, 2)[source])


@pytest.mark.parametrize("name", COLUMNS)
def test_im2col_load(gpu, name):
    check_load(gpu, *COLUMNS[name])


@pytest.mark.parametrize(("operation", "combine"), [("", lambda _, new: new), (".xor", np.bitwise_xor)])
def test_im2col_store(gpu, operation, combine):
    check_store(gpu, replace(IMAGE, element="u32", corners=((0, 0), (-1, -1))), [8, 1, 1, 0], operation, combine)


@pytest.mark.parametrize("case", [TILES["2d"], COLUMNS["4d"]], ids=["tile", "im2col"])
def test_multicast_to_the_own_block(gpu, case):
    check_load(gpu, *case, modifiers=".multicast::cluster", operands=", 1")


@pytest.mark.parametrize("element", ["f16", "bf16", "f32.ftz", "f64", "tf32"])
def test_nan_fills_what_is_outside(gpu, element):
    check_load(gpu, Map(element, (37, 20), (48, 8), nan=True), [-8, -1])


def test_the_swizzle_follows_the_address(gpu):
    check_load(gpu, Map("u16", (64, 16), (64, 16), swizzle=128), [0, 0], tile=384)


@pytest.mark.parametrize(
    "options",
    [
        {"before": "mov.u64 %map, constant_map; cvta.const.u64 %map, %map;"},
        {"before": "mov.u64 %map, %global;", "modifiers": ".L2::cache_hint", "operands": ", %policy"},
    ],
    ids=["constant", "global"],
)
def test_map_in_another_space(gpu, options):
    check_load(gpu, PLAIN, [8, 1], **options)


def test_replace_address(gpu):
    def mapped(address):
        room = ctypes.create_string_buffer(256)
        at = ctypes.c_void_p(ctypes.addressof(room) + 63 & ~63)
        ctypes.memmove(at, PLAIN.encode(gpu, ctypes.c_uint64(address.value + 64)), 128)
        gpu.call("cuTensorMapReplaceAddress", at, address)
        return ctypes.string_at(at, 128)

    check_load(gpu, PLAIN, [8, 1], mapped=mapped)


def test_a_map_made_on_the_device(gpu):
    """From zeros, as Triton makes it."""
    tensor = Map("bf16", (40, 9, 3), (32, 8, 2), (1, 2, 1), swizzle=64, nan=True)
    fields = [("global_address", "%data"), ("rank", 2), ("elemtype", 10), ("swizzle_mode", 2), ("fill_mode", 1)]
    fields.append(("interleave_layout", 0))
    lists = {"box_dim": tensor.box, "global_dim": tensor.sizes, "element_stride": tensor.steps}
    for name, values in (lists | {"global_stride": tensor.strides[1:-1]}).items():
        fields += [(name, f"{axis}, {value}") for axis, value in enumerate(values)]
    before = """setp.ge.u32 %p, %t, 32; @%p bra made; setp.eq.u32 %p, %t, 0;
        mov.u32 %r0, draft; mad.lo.u32 %r0, %t, 4, %r0; st.shared.b32 [%r0], 0; bar.warp.sync -1;"""
    for name, operands in fields:
        bits = 64 if name in ("global_address", "global_stride") else 32
        before += f"@%p tensormap.replace.tile.{name}.shared::cta.b1024.b{bits} [draft], {operands};"
    before += """bar.warp.sync -1;
        tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned [%global], [draft], 128;
        made: bar.sync 0; mov.u64 %map, %global; fence.proxy.tensormap::generic.acquire.gpu [%map], 128;"""
    check_load(gpu, tensor, [16, 3, 2], before=before, mapped=lambda _: bytes(128))


@pytest.mark.parametrize("issuers", ["setp.lt.u32 %p, %t, 3", "setp.lt.u32 %p, %t, 64"], ids=["three", "all"])
def test_each_lane_has_requests_of_its_own(gpu, issuers):
    """Thread t fetches rows t, t + n and so on, where n threads take part. The others keep their registers."""
    tensor, count = Map("u32", (32, 32), (32, 1)), int(issuers.split()[-1])
    data, shared = random_bytes(tensor.strides[-1], 1), np.zeros(SHARED_BYTES, np.uint8)
    body = f"""mov.u32 %r3, %t; {issuers}; setp.lt.and.u32 %p, %t, 31, %p; @!%p bra done;
        next: mov.u32 %r1, tile; mad.lo.u32 %r1, %r3, 128, %r1; {LOAD.format(2)} [%r1], [%map, {{0, %r3}}], [gate];
        add.u32 %r3, %r3, {count}; setp.lt.u32 %p, %r3, 31; @%p bra next;
        done: {wait_for(31 * 128)}
        setp.lt.u32 %p, %t, 32; mov.u32 %r1, tile; mad.lo.u32 %r1, %t, 4, %r1; @%p st.shared.u32 [%r1+3968], %r3;
        bar.sync 0;"""
    run(gpu, tensor, body, data, shared)
    assert_array_equal(shared.reshape(32, 128)[:31], data.reshape(32, -1)[:31, :128])
    ends = [t + -(-(31 - t) // count) * count if t < min(count, 31) else t for t in range(32)]
    assert_array_equal(shared[3968:].view(np.uint32), ends)


INTEGER_OPERATIONS = {
    "add": np.add,
    "min": np.minimum,
    "max": np.maximum,
    "inc": lambda old, new: np.where(old >= new, 0, old + 1),
    "dec": lambda old, new: np.where((old == 0) | (old > new), new, old - 1),
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}
REDUCTIONS = "add.u32 add.s32 add.u64 min.u32 min.s32 max.u64 max.s64 inc.u32 dec.u32 and.u32 or.u64 xor.u32"
REDUCTIONS += " add.f32 add.f16 add.bf16 min.f16 max.bf16"


@pytest.mark.parametrize("reduction", REDUCTIONS.split())
def test_reduction(gpu, reduction):
    operation, element = reduction.split(".")
    size = ELEMENTS[element]
    raw = np.dtype(f"{'i' if element[0] == 's' else 'u'}{size}")

    def contents(count, seed):
        if mx.is_integer(element):
            return random_bytes(count, seed)
        return mx.random_codes(np.random.default_rng(seed), element, count // size).astype(raw).view(np.uint8)

    def combine(old, new):
        old, new, function = old.view(raw), new.view(raw), INTEGER_OPERATIONS[operation]
        if mx.is_integer(element):
            return function(old, new).view(np.uint8)
        return mx.encode(function(mx.decode(old, element), mx.decode(new, element)), element).astype(raw).view(np.uint8)

    check_store(gpu, Map(element, (24, 6), (32 // size, 8), swizzle=32), [16, 1], "." + operation, combine, contents)


@pytest.mark.parametrize(
    "tensor",
    [
        replace(PLAIN, box=(12, 4)),
        replace(PLAIN, box=(8, 257)),
        replace(PLAIN, box=(8, 0)),
        replace(PLAIN, swizzle=32),
        replace(PLAIN, steps=(1, 9)),
        replace(PLAIN, nan=True),
        replace(PLAIN, sizes=(8, 0)),
        replace(IMAGE, corners=((-129, 0), (0, 0))),
        replace(IMAGE, box=(8, 1025)),
    ],
)
def test_a_map_against_the_rules_is_refused(gpu, tensor):
    with pytest.raises(CudaError) as failure:
        tensor.encode(gpu, gpu.upload(np.zeros(16, np.uint8)))
    assert failure.value.status == 1


@nvidia.skip("ptx2amd does not take interleaved layouts")
def test_interleave_is_refused(gpu):
    with pytest.raises(CudaError) as failure:
        Map("u16", (8, 8, 8), (8, 2, 2), interleave=16).encode(gpu, gpu.upload(np.zeros(16, np.uint8)))
    assert failure.value.status == 801
