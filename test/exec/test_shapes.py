"""The shapes whose compile time the benchmark follows, large enough to get the remedies for them."""

import ctypes
from functools import reduce

import numpy as np
import pytest
from bench import shapes
from support import levels

THREADS = 64
WORD = 0xFFFFFFFF
STACK_LIMIT = 0


def results(gpu, text, data=None):
    data = np.zeros(THREADS, np.uint32) if data is None else data.copy()
    gpu.load(shapes.HEADER + text).launch("k", data, np.uint32(0), block=THREADS)
    return data[:THREADS].tolist()


def mix(i, x):
    return ((x ^ x >> 3 + i % 13) * (2 * i + 3) + i) & WORD


def fold(x, y):
    return (x * 33 + int(y)) & WORD


def random_words(count):
    return np.random.default_rng(count).integers(1 << 20, 1 << 32, count, np.uint32)


def test_call_graph(gpu):
    def f(i, x):
        x = mix(i, x)
        return mix(i + x % 3, f(i - 1 - x % 3, x)) if x % 3 < i else x

    assert results(gpu, shapes.call_graph(40)) == [f(39, t) for t in range(THREADS)]


@pytest.mark.parametrize("count", [5, 40, 150])
def test_indirect_calls(gpu, count):
    def chain(x):
        for _ in range(count):
            x = mix(x % (2 * count), x)
        return x

    assert results(gpu, shapes.indirect_calls(count)) == [chain(t) for t in range(THREADS)]


@pytest.mark.parametrize("count", [4, 25])
def test_virtual_methods(gpu, count):
    def method(x):
        i = x % count
        x = mix(i, x)
        return ((x if x & 0x1C != 4 else method(method(x))) + i) & WORD

    assert results(gpu, shapes.virtual_methods(count)) == [method(t) for t in range(THREADS)]


def test_targets_that_exit_among_many(gpu):
    def body(i):
        return "setp.gt.u32 %p, %r0, 31; @%p exit;" * (i % 3 == 0) + shapes.mix(i)

    functions = shapes.each(lambda i: shapes.FUNCTION.format(index=i, body=body(i)), 12)
    text = shapes.table(12) + functions + shapes.kernel(shapes.PROTOTYPE + shapes.call_from_table(12))
    assert results(gpu, text) == [0 if t > 31 and t % 3 == 0 else mix(t % 12, t) for t in range(THREADS)]


def test_a_cycle_of_calls_has_the_registers_of_its_neediest_function(gpu):
    """Only f1 needs many. One kernel enters the cycle at each of the others."""
    values = 60
    hungry = f".reg .b32 %v<{values}>; mov.u64 %rd2, words;" + "".join(
        [f"ld.volatile.global.u32 %v{i}, [%rd2+{4 * i}];" for i in range(values)]
        + [f"mad.lo.u32 %r0, %r0, 33, %v{i};" for i in reversed(range(values))]
    )

    def function(i):
        deeper = f"setp.eq.u32 %p, %r0, 0; @%p bra END; sub.u32 %r0, %r0, 1; {shapes.call(f'f{(i + 1) % 3}')}"
        return shapes.FUNCTION.format(index=i, body=f"{deeper} END: {hungry * (i == 1)} {shapes.mix(i)}")

    def f(i, x):
        x = f((i + 1) % 3, x - 1) if x else x
        for word in reversed(range(values * (i == 1))):
            x = fold(x, word)
        return mix(i, x)

    top = shapes.table(3) + f".global .u32 words[] = {{{', '.join(map(str, range(values)))}}};"
    for first, second in [(0, 2), (2, 0)]:
        kernels = [
            shapes.kernel("and.b32 %r0, %r0, 7;" + shapes.call(f"f{i}"), name)
            for i, name in [(first, "other"), (second, "k")]
        ]
        text = top + shapes.each(function, 3) + "".join(kernels)
        assert results(gpu, text) == [f(second, t % 8) for t in range(THREADS)]


def exits_at_many_depths(count):
    """Thread t finds the value that stops it at step 3t, unless a lower thread's does so earlier."""
    data = random_words(32 * count + 2 * THREADS)
    for t in range(THREADS):
        if 3 * t < count:
            data[t + 32 * 3 * t + 32] = 3 * t
    return data


def descend(data, t, count):
    x = t
    for i in range(count):
        x = fold(x, data[t + 32 * i + 32])
        if data[t + 32 * i + 32] == i:
            break
    return x, i


def test_divergent_exits(gpu):
    data = exits_at_many_depths(150)
    # The first warp's results would be the second's input.
    text = shapes.divergent_exits(150).replace("DONE: ", "DONE: bar.sync 0;")
    assert results(gpu, text, data) == [descend(data, t, 150)[0] for t in range(THREADS)]


def test_exits_from_a_loop(gpu):
    data = exits_at_many_depths(150)
    steps = shapes.each(lambda i: f"{shapes.fold(i)}setp.eq.u32 %p, %r1, {i}; @%p bra {('AGAIN', 'DONE')[i % 2]};", 150)
    again = "AGAIN: add.u32 %left, %left, 1; setp.lt.u32 %p, %left, 3; @%p bra TOP; DONE: add.u32 %r0, %r0, %left;"
    text = shapes.kernel(f'mov.u32 %left, %n; TOP: .pragma "nounroll"; {steps}{again} bar.sync 0;')

    def expected(t):
        x = t
        for left in range(3):
            for i in range(150):
                x = fold(x, data[t + 32 * i + 32])
                if data[t + 32 * i + 32] == i and i % 2:
                    return (x + left) & WORD
                if data[t + 32 * i + 32] == i:
                    break
        return (x + 3) & WORD

    assert results(gpu, text, data) == [expected(t) for t in range(THREADS)]


@pytest.mark.parametrize("count", [150, 320])
def test_nested_ifs(gpu, count):
    data = exits_at_many_depths(count)

    def expected(t):
        x, depth = descend(data, t, count)
        for i in range(count - 1 - depth, count):
            x = mix(i, x)
        return x

    text = shapes.nested_ifs(count).replace("st.global", "bar.sync 0; st.global")
    assert results(gpu, text, data) == [expected(t) for t in range(THREADS)]


def test_predicated_loads(gpu):
    data = random_words(32 * 200 + 2 * THREADS)

    def expected(t):
        x, y = t, 0
        for i in range(200):
            y = data[t + 32 * i + 32] if x > i * 9999991 % 2**32 else y
            x = fold(x, y)
        return x

    text = shapes.predicated_loads(200).replace("st.global", "bar.sync 0; st.global")
    assert results(gpu, text, data) == [expected(t) for t in range(THREADS)]


def test_live_registers(gpu):
    data = random_words(32 * 300 + THREADS)

    def expected(t):
        x = t
        for i in reversed(range(300)):
            x = fold(x, data[t + 32 * i])
        return x

    text = shapes.live_registers(300).replace("st.global", "bar.sync 0; st.global")
    assert results(gpu, text, data) == [expected(t) for t in range(THREADS)]


def test_branch_targets(gpu):
    program = [*np.random.default_rng(1).permutation(300).tolist(), 300]

    def expected(x):
        v = [1, 2, 3, 4]
        for i in program[:-1]:
            v[i % 4] = (v[(i + 1) % 4] * (2 * i + 3) + x) & WORD
            x ^= v[i // 4 % 4]
        return x

    data = np.array([0] * 1024 + program, np.uint32)
    assert results(gpu, shapes.branch_targets(300), data) == [expected(t) for t in range(THREADS)]


@pytest.mark.parametrize("selector", ["add.u32 %n, %n, 7 * 111;", "mul.lo.u32 %n, %r0, 21;"])
def test_switch_cases(gpu, selector):
    data = random_words(32 * 160 + 2 * THREADS)

    def expected(t):
        i = 111 if "add" in selector else 3 * t
        return mix(i, fold(t, data[t + 32 * i + 32])) + 4 * (i % 3) & WORD if i < 160 else t

    # The pointer's step goes into the result.
    end = "bar.sync 0; sub.u64 %rd2, %rd1, %rd3; cvt.u32.u64 %r1, %rd2; add.u32 %r0, %r0, %r1; st.global.u32 [%rd3]"
    text = shapes.switch_cases(160).replace("setp", f".reg .b64 %rd3; mov.u64 %rd3, %rd1; {selector} setp", 1)
    assert results(gpu, text.replace("st.global.u32 [%rd1]", end), data) == [expected(t) for t in range(THREADS)]


@pytest.mark.parametrize("selector", ["add.u32 %n, %n, 7 * 111;", "add.u32 %n, %n, 5;", "mul.lo.u32 %n, %r0, 35;"])
def test_a_sparse_switch_with_a_default(gpu, selector):
    """Some cases are empty, some fall into the default, and the default falls into one."""
    count = 300

    def case(i):
        return f"L{i}: {shapes.mix(i) * (i % 4 != 1)} bra {'OTHER' if i % 50 == 10 else 'DONE'};"

    def expected(t):
        i, rest = divmod(35 * t if "mul" in selector else 5 if "5" in selector else 7 * 111, 7)
        known = i < count and not rest
        x = mix(i, t) if known and i % 4 != 1 else t
        return x if known and i % 50 != 10 else mix(20, mix(count, x))

    tests = shapes.each(lambda i: f"setp.eq.u32 %p, %n, {7 * i}; @%p bra L{i};", count)
    text = shapes.kernel(f"{selector} {tests} OTHER: {shapes.mix(count)} bra L20; {shapes.each(case, count)} DONE:")
    assert results(gpu, text) == [expected(t) for t in range(THREADS)]


def test_a_row_of_switches_with_a_repeated_value(gpu):
    """The first comparison with a value takes it."""
    values = [3 * i for i in range(200)] + [3 * i + i % 2 for i in range(200)]
    tests = shapes.each(lambda i: f"setp.eq.u32 %p, %n, {values[i]}; @%p bra L{i % 150};", len(values))
    cases = shapes.each(lambda i: f"L{i}: {shapes.mix(i)} bra DONE;", 150)
    expected = [mix(values.index(10 * t) % 150, t) if 10 * t in values else t for t in range(THREADS)]
    assert results(gpu, shapes.kernel(f"mul.lo.u32 %n, %r0, 10; {tests} bra DONE; {cases} DONE:")) == expected


@pytest.mark.parametrize(("count", "calls"), [(300, 2), (400, 10)])
def test_function_parameters(gpu, count, calls):
    """The first is inlined, and the second is not."""

    def expected(x):
        for _ in range(calls):
            x = reduce(fold, (x ^ i for i in range(count)), x)
        return x

    assert results(gpu, shapes.function_parameters(count, calls)) == [expected(t) for t in range(THREADS)]


def test_many_parameters_of_a_recursive_function(fresh_gpu):
    """They differ in size, and are read both before and after it has passed on others."""
    fresh_gpu.call("cuCtxSetLimit", STACK_LIMIT, ctypes.c_size_t(16 << 10))
    sizes = [(16, 32, 64)[i % 3] for i in range(90)]
    formals = "".join(f", .param .b{bits} a{i}" for i, bits in enumerate(sizes))

    def read(i):
        return f"ld.param.u{sizes[i]} %rd2, [a{i}]; cvt.u32.u64 %r1, %rd2;"

    def call(source):
        actuals = shapes.each(
            lambda i: f".param .b{sizes[i]} x{i}; {source(i)} st.param.b{sizes[i]} [x{i}], %rd2;", len(sizes)
        )
        names = shapes.each(lambda i: f", x{i}", len(sizes))
        return shapes.call("f0").replace("call (y), f0, (x", f"{actuals} call (y), f0, (x{names}")

    deeper = call(lambda i: read((i + 1) % len(sizes)))
    folds = shapes.each(lambda i: f"{read(i)} mad.lo.u32 %r0, %r0, 33, %r1;", len(sizes))
    body = f"setp.eq.u32 %p, %r0, 0; @%p bra END; sub.u32 %r0, %r0, 1; {deeper} END: {folds}"
    function = shapes.FUNCTION.format(index=0, body=body).replace(".b32 a)", f".b32 a{formals})")
    start = call(lambda i: f"mul.wide.u32 %rd2, %r2, {99991 * i + 7};")

    def f(depth, values):
        values = [value % 2**bits for value, bits in zip(values, sizes, strict=True)]
        return reduce(fold, values, f(depth - 1, values[1:] + values[:1]) if depth else 0)

    text = function + shapes.kernel(f"mov.u32 %r2, %r0; and.b32 %r0, %r0, 3; {start}")
    assert results(fresh_gpu, text) == [f(t % 4, [t * (99991 * i + 7) for i in range(90)]) for t in range(THREADS)]


def test_waiting_loads_stay_above_a_store(gpu):
    count = 300
    data = random_words(THREADS * count)
    loads = shapes.each(lambda i: f"ld.global.u32 %v{i}, [%rd1+{i * 4 * THREADS}];", count)

    def use(i):
        store = f"mad.wide.u32 %rd2, %n, 4, %rd1; st.global.u32 [%rd2+{(count - 1) * 4 * THREADS}], %r0;"
        return f"mad.lo.u32 %r0, %r0, 33, %v{i};" + store * (i == 200)

    text = shapes.kernel(f".reg .b32 %v<{count}>; {loads}{shapes.each(use, count)}")
    assert results(gpu, text, data) == [reduce(fold, data[t::THREADS], t) for t in range(THREADS)]


def test_float_atomics(gpu):
    """Each adds what the one before it found. Subnormals count as zero."""
    data = np.random.default_rng(1).random((261, THREADS), np.float32)
    data[data < 0.1] = 1e-40
    flushed = np.where(data < 0.1, np.float32(0), data)
    expected = flushed.copy()
    expected[2:] += flushed[1:-1]
    gpu.load(shapes.HEADER + shapes.float_atomics(260)).launch("k", data, np.uint32(0), block=THREADS)
    assert np.array_equal(data[1:], expected[1:])


@pytest.mark.parametrize("count", [220, 300, 600])
def test_live_across_branches(gpu, count):
    data = random_words((2 * count + 1) * THREADS).reshape(-1, THREADS)
    expected = data.copy()
    expected[0] = [reduce(fold, data[1::2, t], t) for t in range(THREADS)]
    expected[2::2] = np.where(data[1::2] >> 31, data[2::2], np.arange(THREADS))
    gpu.load(shapes.HEADER + shapes.live_across_branches(count)).launch("k", data, np.uint32(0), block=THREADS)
    assert np.array_equal(data, expected)


def test_nested_loops(gpu):
    data = random_words(32 * 20 + 2 * THREADS)
    text = shapes.nested_loops(20).replace("st.global", "bar.sync 0; st.global")
    expected = [reduce(fold, data[t + 32 :: 32][:20], t) for t in range(THREADS)]
    assert results(gpu, text, data) == expected


def test_shared_variables(gpu):
    assert results(gpu, shapes.shared_variables(100)) == [reduce(fold, range(100), t) for t in range(THREADS)]


def test_a_long_dispatcher_with_many_values(gpu):
    """It keeps them in memory."""
    count, sites = 100, 270
    start = shapes.each(lambda i: f"shfl.sync.bfly.b32 %v{i}, %r0, {i % 32}, 31, -1; add.u32 %r0, %r0, 1;", count)
    steps = shapes.each(
        lambda i: f"shfl.sync.bfly.b32 %r1, %r0, 1, 31, -1; mad.lo.u32 %r0, %r1, 33, %v{i % count};", sites - count
    )
    text = shapes.HEADER + shapes.kernel(f".reg .b32 %v<{count}>; {start}{steps}")
    values, data = [t + count for t in range(THREADS)], np.zeros(THREADS, np.uint32)
    for i in range(sites - count):
        values = [fold(values[t ^ 1], (t ^ i % count % 32) + i % count) for t in range(THREADS)]
    levels.load(gpu, text, "--llvm-option=-ptx2amd-always-dispatch").launch("k", data, np.uint32(0), block=THREADS)
    assert data.tolist() == values


def test_counted_barriers(gpu):
    values = list(range(THREADS))
    for i in range(40):
        values = [fold(x, values[t ^ (1 + i % 63)]) for t, x in enumerate(values)]
    assert results(gpu, shapes.counted_barriers(40), np.zeros(2048, np.uint32)) == values
