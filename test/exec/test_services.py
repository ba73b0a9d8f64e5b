"""printf, assert, trap, malloc and free."""

import ctypes
import re
import struct
from functools import partial

import numpy as np
import pytest
from support import calls, nvidia, paths
from support.cuda import CudaError

ILLEGAL_ADDRESS, ASSERT, LAUNCH_FAILED = 700, 710, 719
PRINTF_FIFO_SIZE, MALLOC_HEAP_SIZE = 1, 2

PRELUDE = """
.version 8.0
.target sm_80
.address_size 64
.extern .func (.param .b32 count) vprintf(.param .b64 format, .param .b64 values);
.extern .func (.param .b64 block) malloc(.param .b64 bytes);
.extern .func free(.param .b64 block);
.extern .func __assertfail(.param .b64 message, .param .b64 file, .param .b32 line,
                           .param .b64 function, .param .b64 size);
"""
REGISTERS = """
  .reg .pred %p;
  .reg .b32 %thread, %r<4>;
  .reg .b64 %d<6>;
  mov.u32 %r0, %ctaid.x;
  mov.u32 %r1, %ntid.x;
  mov.u32 %thread, %tid.x;
  mad.lo.u32 %thread, %r0, %r1, %thread;
"""


call = partial(calls.call, opcode="call.uni")


def kernel(name, parameters, body):
    """The parameters are loaded into %d0, %d1 and so on."""
    declarations = ", ".join(f".param .u64 {parameter}" for parameter in parameters.split())
    loads = "".join(f"ld.param.u64 %d{i}, [{parameter}];\n" for i, parameter in enumerate(parameters.split()))
    return f".entry {name}({declarations}) {{{REGISTERS}{loads}{body}\nret;\n}}\n"


def text(string):
    return np.frombuffer(string.encode() + b"\0", np.uint8).copy()


def set_limit(gpu, limit, value):
    gpu.call("cuCtxSetLimit", limit, ctypes.c_size_t(value))


PRINTERS = PRELUDE + "".join(
    [
        kernel("print", "format values result", call("vprintf", "%d0", "%d1", result="%r0") + "st.u32 [%d2], %r0;"),
        kernel(
            "count",
            "format",
            ".local .align 8 .b8 values[8]; st.local.u32 [values], %thread; cvta.local.u64 %d1, values;"
            + call("vprintf", "%d0", "%d1", result="%r0"),
        ),
    ]
)


@pytest.fixture
def printf(gpu, capfd):
    """Prints on the device. The layout is struct's: "s" stands for a string, which is passed by its address."""
    module = gpu.load(PRINTERS)

    def run(format, layout="", *values):
        values = [gpu.upload(text(value)).value if isinstance(value, str) else value for value in values]
        packed = np.frombuffer(struct.pack(layout.replace("s", "Q"), *values), np.uint8).copy()
        count = np.zeros(1, np.int32)
        module.launch("print", text(format) if format else np.uint64(0), packed if values else np.uint64(0), count)
        return capfd.readouterr().out, count[0]

    return run


FORMATS = [
    ("plain, 100%%\n", "", (), "plain, 100%\n"),
    ("%d %i %u %o %x %X %c", "iiiiiii", (-1, 2, -3, 8, 255, 255, 65), "-1 2 4294967293 10 ff FF A"),
    (
        "%d %ld %d %lld %llx %zu",
        "iqiqqQ",
        (1, -(2**40), 2, 2**62, -1, 2**33),
        f"1 {-(2**40)} 2 {2**62} {'f' * 16} {2**33}",
    ),
    ("%hd %hu %hhd", "iii", (0x1FFFF, 0x1FFFF, 0x180), "-1 65535 -128"),
    (
        "[%5d|%-5d|%05d|%+d|% d|%#x|%#o|%.3d]",
        "8i",
        (42, 42, 42, 42, 42, 255, 8, 7),
        "[   42|42   |00042|+42| 42|0xff|010|007]",
    ),
    ("%d %f %.2lf %e %E", "idddd", (1, 1.5, 2.125, 12345.678, 1e-9), "1 1.500000 2.12 1.234568e+04 1.000000E-09"),
    ("%g %G %a %A %f %f", "6d", (1e-5, 1e20, 1.5, 0.25, np.inf, np.nan), "1e-05 1E+20 0x1.8p+0 0X1P-2 inf nan"),
    ("[%*d|%*d|%*.*f|%.*f]", "iiiiiidid", (4, 7, -4, 7, 7, 2, 3.14159, -1, 0.5), "[   7|7   |   3.14|0.500000]"),
    (
        "%s, %6s|%-6s|%.2s|%.*s|%s",
        "ssssiss",
        ("one", "two", "six", "three", 1, "four", 0),
        "one,    two|six   |th|f|(null)",
    ),
    ("%c%s%c", "isi", (60, "%d %s", 62), "<%d %s>"),
    ("%p", "Q", (0x12345678ABC,), "0x12345678abc"),
    ("%n %y %", "", (), "%n %y %"),
    ("%d" * 34, "34i", (7,) * 34, "7" * 32 + "%d%d"),
    ("%s", "s", ("long" * 500,), "long" * 500),
]


def test_printf_formats(printf):
    for format, layout, values, expected in FORMATS:
        if paths.ON_NVIDIA and (re.search(r"%(z|hh)|\.\*", format) or len(values) > 32):
            continue  # Its printf lacks these.
        assert printf(format, layout, *values) == (expected, min(len(values), 32))
    assert printf(None) == ("", -1)


def test_printf_keeps_each_call_whole(gpu, capfd):
    gpu.load(PRINTERS).launch("count", text("thread %d\n"), grid=3, block=70)
    assert sorted(capfd.readouterr().out.splitlines()) == sorted(f"thread {i}" for i in range(210))


@nvidia.skip("its records do not hold their formats, and it overflows in silence")
def test_printf_overflows_with_a_warning_and_recovers(fresh_gpu, capfd):
    set_limit(fresh_gpu, PRINTF_FIFO_SIZE, 512 << 10)
    module, padding = fresh_gpu.load(PRINTERS), "." * 500
    module.launch("count", text(f"%d{padding}\n"), grid=64, block=256)
    output = capfd.readouterr()
    lines = output.out.splitlines()
    assert 2000 < len(lines) < 64 * 256 and all(line.endswith(padding) for line in lines)
    assert "cudaLimitPrintfFifoSize" in output.err
    for _ in range(3):  # The ring wraps round.
        module.launch("count", text(f"%d{padding}\n"), grid=16, block=256)
        assert sorted(capfd.readouterr().out.split()) == sorted(f"{i}{padding}" for i in range(16 * 256))


def expect_sticky(gpu, status, module, name, *arguments, **shape):
    with pytest.raises(CudaError) as first:
        module.launch(name, *arguments, **shape)
    with pytest.raises(CudaError) as second:
        gpu.call("cuCtxSynchronize")
    assert first.value.status == second.value.status == status


@pytest.mark.parametrize("instruction", ["trap", "brkpt"])
def test_trap_is_a_sticky_error(fresh_gpu, instruction):
    body = f"cvt.u32.u64 %r0, %d0; setp.eq.u32 %p, %thread, %r0; @%p {instruction}; bar.sync 0; red.add.u32 [%d1], 1;"
    module = fresh_gpu.load(PRELUDE + kernel("k", "victim count", body))
    count = np.zeros(1, np.uint32)
    module.launch("k", np.uint64(1000), count, grid=2, block=128)
    assert count[0] == 256
    expect_sticky(fresh_gpu, LAUNCH_FAILED, module, "k", np.uint64(200), count, grid=2, block=128)


def test_trap_releases_a_thread_that_waits_for_it(fresh_gpu):
    body = """setp.eq.u32 %p, %thread, 64; @%p trap; @%p st.volatile.u32 [%d0], 1;
        wait: ld.volatile.u32 %r0, [%d0]; setp.eq.u32 %p, %r0, 0; @%p bra wait;"""
    module = fresh_gpu.load(PRELUDE + kernel("k", "flag", body))
    expect_sticky(fresh_gpu, LAUNCH_FAILED, module, "k", np.zeros(1, np.uint32), block=128)


@pytest.mark.parametrize("wait", ["bar.sync 0;", "bar.sync 1, 128;", "barrier.sync 0;", "bar.red.or.pred %p, 0, %p;"])
@pytest.mark.parametrize("victim", [0, 70])
def test_trap_in_a_loop_ends_the_block(fresh_gpu, wait, victim):
    body = f"""mov.u32 %r0, 0;
        again: setp.ne.u32 %p, %thread, {victim}; @%p bra meet; ld.u32 %r1, [%d0]; setp.eq.u32 %p, %r0, %r1; @%p trap;
        meet: {wait} add.u32 %r0, %r0, 1; setp.lt.u32 %p, %r0, 5; @%p bra again; st.u32 [%d1], 1;"""
    module = fresh_gpu.load(PRELUDE + kernel("k", "turn null", body))
    # A thread that went on would reach the store, and on the HIP double that ends the process.
    expect_sticky(fresh_gpu, LAUNCH_FAILED, module, "k", np.full(1, 3, np.uint32), np.uint64(0), block=128)


def test_assert_prints_cudas_message(fresh_gpu, capfd):
    body = "setp.lt.u32 %p, %thread, 78; @%p ret; mov.u32 %r0, 12; mov.u64 %d3, 1;"
    body += call("__assertfail", "%d0", "%d1", "%r0", "%d2", "%d3")
    module = fresh_gpu.load(PRELUDE + kernel("k", "message file function", body))
    expect_sticky(fresh_gpu, ASSERT, module, "k", text("i % 2 < 78"), text("a.cu"), text("void k()"), grid=2, block=40)
    assert [line for line in capfd.readouterr().err.splitlines() if line.startswith("a.cu")] == [
        f"a.cu:12: void k(): block: [1,0,0], thread: [{x},0,0] Assertion `i % 2 < 78` failed." for x in (38, 39)
    ]


SLOT = "mad.wide.u32 %d0, %thread, 8, %d0; ld.u64 %d1, [%d0];"
CHURN = f"""
  mov.u32 %r0, 0;
again:
  mad.lo.u32 %r1, %r0, 77, %thread;
  rem.u32 %r1, %r1, 61;
  mad.wide.u32 %d1, %r1, 24, 8;
  {call("malloc", "%d1", result="%d2")}
  setp.eq.u64 %p, %d2, 0;
  @%p trap;
  add.u64 %d3, %d2, %d1;
  st.volatile.u32 [%d2], %thread;
  st.volatile.u32 [%d3+-4], %thread;
  ld.volatile.u32 %r2, [%d2];
  ld.volatile.u32 %r3, [%d3+-4];
  setp.eq.u32 %p, %r2, %thread;
  setp.eq.and.u32 %p, %r3, %thread, %p;
  @%p red.add.u32 [%d0], 1;
  {call("free", "%d2")}
  add.u32 %r0, %r0, 1;
  setp.lt.u32 %p, %r0, 6;
  @%p bra again;
"""
HEAP = PRELUDE + "".join(
    [
        kernel("allocate", "slots", SLOT + call("malloc", "%d1", result="%d2") + "st.u64 [%d0], %d2;"),
        kernel("release", "slots", SLOT + call("free", "%d1")),
        kernel("churn", "intact", CHURN),
    ]
)


def allocate(module, sizes):
    slots = np.array(sizes, np.uint64)
    module.launch("allocate", slots, block=len(slots))
    return slots


def release(module, blocks):
    module.launch("release", np.array(blocks, np.uint64), block=len(blocks))


def assert_disjoint(blocks, sizes):
    spans = sorted((int(block), int(block) + int(size)) for block, size in zip(blocks, sizes, strict=True))
    assert all(start and start % 16 == 0 for start, _ in spans)
    assert all(end <= start for (_, end), (start, _) in zip(spans, spans[1:], strict=False))


def test_malloc_fills_holes_between_live_blocks(fresh_gpu):
    set_limit(fresh_gpu, MALLOC_HEAP_SIZE, 4 << 20)
    module, rng = fresh_gpu.load(HEAP), np.random.default_rng(1)
    sizes = rng.integers(1, 24000, 200)
    blocks = allocate(module, sizes)
    for _ in range(5):
        assert_disjoint(blocks, sizes)
        chosen = rng.permutation(200)[:100]
        release(module, blocks[chosen])
        sizes[chosen] = rng.integers(1, 24000, 100)
        blocks[chosen] = allocate(module, sizes[chosen])


@nvidia.skip("its heap keeps some room for itself")
def test_malloc_gives_null_when_full_and_joins_freed_blocks(fresh_gpu):
    module = fresh_gpu.load(HEAP)
    set_limit(fresh_gpu, MALLOC_HEAP_SIZE, 4 << 20)
    assert allocate(module, [(4 << 20) + 1, 2**64 - 1]).tolist() == [0, 0]
    blocks = allocate(module, [65536] * 96)
    assert_disjoint(blocks[blocks != 0], [65536] * 64)
    release(module, blocks)
    assert allocate(module, [4 << 20])[0] == min(blocks[blocks != 0])


def test_malloc_and_free_race_without_sharing_a_block(fresh_gpu):
    set_limit(fresh_gpu, MALLOC_HEAP_SIZE, 4 << 20)
    intact = np.zeros(1, np.uint32)
    fresh_gpu.load(HEAP).launch("churn", intact, grid=2, block=128)
    assert intact[0] == 256 * 6


@nvidia.skip("CUDA leaves this undefined")
def test_freeing_twice_is_an_error(fresh_gpu):
    module = fresh_gpu.load(HEAP)
    blocks = allocate(module, [100])
    release(module, blocks)
    expect_sticky(fresh_gpu, ILLEGAL_ADDRESS, module, "release", blocks)
