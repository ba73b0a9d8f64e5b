"""Before PTX 3.0, .local and .reg variables may stand at module scope. Each thread has one copy for all functions."""

import numpy as np
from support import nvidia

THREADS = range(70)
NEEDS_ABI = nvidia.skip("with such variables, ptxas takes no recursion and no indirect call")

MODULE = """.version 2.3
.target sm_20
.address_size 64
{top}
.entry k(.param .u64 out) {{
  .reg .u32 %t, %v; .reg .u64 %out, %offset; .reg .pred %p;
  mov.u32 %t, %tid.x;
  {body}
  ld.param.u64 %out, [out]; mul.wide.u32 %offset, %t, 4; add.u64 %out, %out, %offset;
  st.global.u32 [%out], %v;
}}
"""


def run(gpu, top, body):
    out = np.zeros(len(THREADS), np.uint32)
    gpu.load(MODULE.format(top=top, body=body)).launch("k", out, block=len(THREADS))
    return out.tolist()


def test_a_local_array_passes_through_a_function_that_does_not_name_it(gpu):
    top = """.local .align 4 .u32 tally[4];
        .func bump(.reg .u32 at) {
          .reg .u32 x; .reg .u64 p, o;
          mov.u64 p, tally; mul.wide.u32 o, at, 4; add.u64 p, p, o;
          ld.local.u32 x, [p]; add.u32 x, x, 1000; st.local.u32 [p], x;
        }
        .func twice(.reg .u32 at) { call bump, (at); call bump, (at); }"""
    body = """st.local.u32 [tally], 0; st.local.u32 [tally+4], %t; and.b32 %v, %t, 1;
        call twice, (%v); ld.local.u32 %v, [tally+4];"""
    assert run(gpu, top, body) == [t + 2000 * (t % 2) for t in THREADS]


def test_registers_of_every_kind(gpu):
    top = """.reg .u32 %ra<17>; .reg .v2 .u32 pair; .reg .pred odd;
        .func (.reg .u32 old) mix() {
          mov.u32 old, %ra3; add.u32 %ra3, %ra3, pair.y; @odd ret;
          add.u32 %ra3, %ra3, 100; mov.u32 %ra16, 0;
        }
        .func hides() { .reg .u32 %ra3; mov.u32 %ra3, 9; }"""
    body = """mov.u32 %ra3, %t; mov.u32 pair.x, 1; mov.u32 pair.y, 7; mov.u32 %ra16, 5;
        and.b32 %v, %t, 1; setp.ne.u32 odd, %v, 0; setp.lt.u32 %p, %t, 50;
        @%p call (%ra16), mix, (); call hides;
        mad.lo.u32 %v, %ra16, 1000, %ra3;"""
    assert run(gpu, top, body) == [1001 * t + (7 if t % 2 else 107) if t < 50 else 5000 + t for t in THREADS]


@NEEDS_ABI
def test_recursion_shares_a_register(gpu):
    top = """.reg .u32 total;
        .func sum(.reg .u32 n) {
          .reg .pred done; .reg .u32 less;
          setp.eq.u32 done, n, 0; @done ret;
          sub.u32 less, n, 1; call sum, (less); mad.lo.u32 total, total, 10, n;
        }"""
    body = "mov.u32 total, 9; and.b32 %v, %t, 3; call sum, (%v); mov.u32 %v, total;"
    assert run(gpu, top, body) == [(9, 91, 912, 9123)[t % 4] for t in THREADS]


@NEEDS_ABI
def test_an_indirect_call_with_many_targets(gpu):
    top = ".reg .u32 total;" + "".join(f".func add{i}() {{ add.u32 total, total, {100 * i}; }}" for i in range(10))
    top += ".global .u64 table[10] = {" + ", ".join(f"add{i}" for i in range(10)) + "};"
    body = """mov.u32 total, %t; rem.u32 %v, %t, 10; mul.wide.u32 %offset, %v, 8;
        mov.u64 %out, table; add.u64 %out, %out, %offset; ld.global.u64 %out, [%out];
        call %out, table; mov.u32 %v, total;"""
    assert run(gpu, top, body) == [t + 100 * (t % 10) for t in THREADS]
