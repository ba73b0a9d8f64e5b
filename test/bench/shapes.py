"""Generated PTX of the shapes that can make a compiler slow. Each function takes a size and returns a module's text."""

HEADER = ".version 8.0\n.target sm_80\n.address_size 64\n"

KERNEL = """.visible .entry {name}(.param .u64 p, .param .u32 n) {{
.reg .pred %p; .reg .b32 %n, %left, %r<3>; .reg .f32 %f<2>; .reg .b64 %rd<3>;
ld.param.u64 %rd0, [p]; ld.param.u32 %n, [n]; cvta.to.global.u64 %rd0, %rd0; mov.u32 %r0, %tid.x; mov.f32 %f0, 0.0;
mad.wide.u32 %rd1, %r0, 4, %rd0;
{body}st.global.u32 [%rd1], %r0; ret;
}}
"""

FUNCTION = """.func (.param .b32 r) f{index}(.param .b32 a) {{
.reg .pred %p; .reg .b32 %r<3>; .reg .b64 %rd2; ld.param.b32 %r0, [a];
{body}st.param.b32 [r], %r0; ret;
}}
"""

PROTOTYPE = "P: .callprototype (.param .b32 _) _ (.param .b32 _);\n"


def each(piece, count, first=0):
    return "".join(map(piece, range(first, first + count)))


def kernel(body, name="k"):
    return KERNEL.format(name=name, body=body)


def step(i):
    """Six instructions, as in an unrolled loop."""
    return (
        f"ld.global.f32 %f1, [%rd1+{i * 512}]; fma.rn.f32 %f0, %f0, %f1, {i}.5; mov.b32 %r1, %f0;\n"
        f"shr.u32 %r2, %r0, 3; xor.b32 %r2, %r2, %r1; mad.lo.u32 %r0, %r2, {2 * i + 3}, %r0;\n"
    )


def mix(i):
    return f"shr.u32 %r1, %r0, {3 + i % 13}; xor.b32 %r0, %r0, %r1; mad.lo.u32 %r0, %r0, {2 * i + 3}, {i};\n"


def fold(i):
    return f"ld.global.u32 %r1, [%rd1+{i * 128 + 128}]; mad.lo.u32 %r0, %r0, 33, %r1;\n"


def call(target, prototype=""):
    start = "{ .param .b32 x; .param .b32 y; st.param.b32 [x], %r0;"
    return f"{start} call (y), {target}, (x){prototype}; ld.param.b32 %r0, [y]; }}\n"


def call_from_table(count):
    pick = f"rem.u32 %r1, %r0, {count}; mov.u64 %rd2, table; mad.wide.u32 %rd2, %r1, 8, %rd2;"
    return f"{pick} ld.global.u64 %rd2, [%rd2];\n" + call("%rd2", ", P")


def table(count):
    declared = each(lambda i: f".func (.param .b32 r) f{i}(.param .b32 a);\n", count)
    return declared + f".global .u64 table[{count}] = {{{', '.join(f'f{i}' for i in range(count))}}};\n"


def kernels(count):
    return each(lambda first: kernel(each(step, 40, first), f"k{first}"), count)


def instructions(count):
    return kernel(each(step, count // 6))


def divergent_branches(count):
    def branch(i):
        store = f"st.global.u32 [%rd1+{i * 512 + 256}], %r0;\n"
        return f"setp.lt.u32 %p, %r0, {i * 99991 + 77}; @%p bra L{i};\n{step(i)}{store}L{i}: add.u32 %r0, %r0, %n;\n"

    return kernel(each(branch, count))


def loops(count):
    def loop(i):
        end = f"add.s64 %rd1, %rd1, 4; sub.u32 %left, %left, 1; setp.ne.u32 %p, %left, 0; @%p bra L{i};\n"
        return f'mov.u32 %left, %n; L{i}: .pragma "nounroll";\n{step(i)}{end}'

    return kernel(each(loop, count))


def divergent_exits(count):
    return kernel(each(lambda i: f"{fold(i)}setp.eq.u32 %p, %r1, {i}; @%p bra DONE;\n", count) + "DONE: ")


def nested_ifs(count):
    enter = each(lambda i: f"{fold(i)}setp.eq.u32 %p, %r1, {i}; @%p bra L{i};\n", count)
    return kernel(enter + each(lambda i: f"L{count - 1 - i}: {mix(i)}", count))


def predicated_loads(count):
    def load(i):
        guarded = f"setp.gt.u32 %p, %r0, {i * 9999991 % 2**32}; @%p ld.global.u32 %r1, [%rd1+{i * 128 + 128}];"
        return f"{guarded} mad.lo.u32 %r0, %r0, 33, %r1;\n"

    return kernel("mov.u32 %r1, 0;\n" + each(load, count))


def live_registers(count):
    loads = each(lambda i: f"ld.volatile.global.u32 %v{i}, [%rd1+{i * 128}];\n", count)
    uses = each(lambda i: f"mad.lo.u32 %r0, %r0, 33, %v{count - 1 - i};\n", count)
    return kernel(f".reg .b32 %v<{count}>;\n{loads}{uses}")


def branch_targets(count):
    """An interpreter, whose program is the same for all threads and ends with `count`."""
    targets = f"T: .branchtargets {each(lambda i: f'L{i}, ', count)}DONE;\n"
    fetch = "NEXT: ld.global.u32 %r1, [%rd0+4096]; add.u64 %rd0, %rd0, 4; brx.idx %r1, T;\n"

    def case(i):
        product = f"mad.lo.u32 %v{i % 4}, %v{(i + 1) % 4}, {2 * i + 3}, %r0;"
        return f"L{i}: {product} xor.b32 %r0, %r0, %v{i // 4 % 4}; bra NEXT;\n"

    start = ".reg .b32 %v<4>;\n" + each(lambda i: f"mov.u32 %v{i}, {i + 1};\n", 4)
    return kernel(f"{start}{targets}{fetch}{each(case, count)}DONE: ")


def counted_barriers(count):
    def exchange(i):
        return (
            f"st.global.u32 [%rd1+{i % 2 * 4096}], %r0; bar.sync {1 + i % 4}, 64;\n"
            f"xor.b32 %r1, %r2, {1 + i % 63}; mad.wide.u32 %rd2, %r1, 4, %rd0;\n"
            f"ld.global.u32 %r1, [%rd2+{i % 2 * 4096}]; mad.lo.u32 %r0, %r0, 33, %r1;\n"
        )

    return kernel("mov.u32 %r2, %r0;\n" + each(exchange, count))


def guarded_shuffles(count):
    """Each has a mask of its own."""

    def shuffle(i):
        guard = f"{fold(i)}setp.lt.u32 %p, %r1, {7919 * i + 5}; @%p bra L{i};\n"
        exchange = f"activemask.b32 %r2; shfl.sync.bfly.b32 %r1, %r0, {1 << i % 5}, 31, %r2; add.u32 %r0, %r0, %r1;\n"
        return f"{guard}{exchange}L{i}: bar.warp.sync -1;\n"

    return kernel(each(shuffle, count))


def call_graph(count):
    """Each function calls one of the three before it, so the paths through the graph are exponentially many."""

    def function(i):
        calls = each(
            lambda k: f"setp.ne.u32 %p, %r2, {k}; @%p bra S{k};\n{call(f'f{i - 1 - k}')}{mix(i + k)}S{k}:\n", min(i, 3)
        )
        return FUNCTION.format(index=i, body=f"{mix(i)}rem.u32 %r2, %r0, 3;\n{calls}")

    return each(function, count) + kernel(call(f"f{count - 1}"))


def indirect_calls(count):
    """Twice as many targets as calls."""
    functions = each(lambda i: FUNCTION.format(index=i, body=mix(i)), 2 * count)
    return table(2 * count) + functions + kernel(PROTOTYPE + call_from_table(2 * count) * count)


def virtual_methods(count):
    """Each method may call any other, twice."""

    def method(i):
        children = f"and.b32 %r2, %r0, 0x1c; setp.ne.u32 %p, %r2, 4; @%p bra LEAF;\n{call_from_table(count) * 2}"
        return FUNCTION.format(index=i, body=f"{PROTOTYPE}{mix(i)}{children}LEAF: add.u32 %r0, %r0, {i};\n")

    return table(count) + each(method, count) + kernel(PROTOTYPE + call_from_table(count))


def switch_cases(count):
    """A switch as nvcc writes it, which is the same for all threads. Each case changes a word and a pointer."""
    tests = each(lambda i: f"setp.eq.u32 %p, %n, {7 * i}; @%p bra L{i};\n", count)
    cases = each(lambda i: f"L{i}: {fold(i)}{mix(i)}add.u64 %rd1, %rd1, {4 * (i % 3)}; bra DONE;\n", count)
    return kernel(f"{tests}bra DONE;\n{cases}DONE: ")


def function_parameters(count, calls=2):
    """Each call's arguments all come from the result before."""
    formals = each(lambda i: f", .param .b32 a{i}", count)
    body = each(lambda i: f"ld.param.u32 %r1, [a{i}]; mad.lo.u32 %r0, %r0, 33, %r1;\n", count)
    function = FUNCTION.format(index=0, body=body).replace(".b32 a)", f".b32 a{formals})")
    actuals = each(lambda i: f".param .b32 x{i}; xor.b32 %r1, %r0, {i}; st.param.b32 [x{i}], %r1;\n", count)
    site = call("f0").replace("call (y), f0, (x", f"{actuals}call (y), f0, (x{each(lambda i: f', x{i}', count)}")
    return function + kernel(site * calls)


def stack_parameters(count):
    """So many calls that a long function is not inlined."""
    return function_parameters(count, 10)


def float_atomics(count):
    return kernel(each(lambda i: f"atom.global.add.f32 %f0, [%rd1+{i * 256 + 256}], %f0;\n", count))


def live_across_branches(count):
    def load(i):
        store = f"st.global.u32 [%rd1+{i * 512 + 512}], %r0;"
        return f"ld.global.u32 %v{i}, [%rd1+{i * 512 + 256}]; setp.lt.s32 %p, %v{i}, 0; @%p bra L{i}; {store} L{i}:\n"

    uses = each(lambda i: f"mad.lo.u32 %r0, %r0, 33, %v{i};\n", count)
    return kernel(f".reg .b32 %v<{count}>;\n{each(load, count)}{uses}")


def nested_loops(count):
    enter = each(lambda i: f"add.u32 %c{i}, %n, 1; L{i}: {fold(i)}", count)

    def close(i):
        return f"sub.u32 %c{i}, %c{i}, 1; setp.ne.u32 %p, %c{i}, 0; @%p bra L{i};\n"

    return kernel(f".reg .b32 %c<{count}>;\n{enter}" + each(lambda i: close(count - 1 - i), count))


def shared_variables(count):
    stores = each(lambda i: f"add.u32 %r1, %n, {i}; st.shared.u32 [s{i}], %r1;\n", count)
    loads = each(lambda i: f"ld.shared.u32 %r1, [s{i}]; mad.lo.u32 %r0, %r0, 33, %r1;\n", count)
    return each(lambda i: f".shared .u32 s{i};\n", count) + kernel(f"{stores}bar.sync 0;\n{loads}")
