"""An f32 division by a constant, or by a value that others share, is still correctly rounded."""

import numpy as np
import pytest

ROUNDS, THREADS = 96, 256
EDGES = [0, 1, 2, 3, 0x7FFFFF, 0x800000, 0x3F7FFFFF, 0x3F800000, 0x3F800001, 0x7F7FFFFF, 0x7F800000, 0x7FC00000]
EDGES += [code | 1 << 31 for code in EDGES]
KERNEL = """.version 8.0
.target sm_80
.address_size 64
.entry k(.param .u64 data, .param .u64 divisors, .param .u32 rounds) {{
  .reg .pred %p; .reg .b32 %t, %n; .reg .f32 %x, %y; .reg .b64 %at;
  mov.u32 %t, %tid.x; ld.param.u32 %n, [rounds];
  ld.param.u64 %at, [divisors]; mad.wide.u32 %at, %t, 4, %at; ld.global.f32 %y, [%at];
  ld.param.u64 %at, [data]; mad.wide.u32 %at, %t, 4, %at;
AGAIN:
  ld.global.f32 %x, [%at]; div.rn.f32 %x, %x, {divisor}; st.global.f32 [%at], %x;
  add.u64 %at, %at, {stride}; sub.u32 %n, %n, 1; setp.ne.u32 %p, %n, 0; @%p bra AGAIN;
}}"""


def floats(codes):
    return np.asarray(codes, np.uint32).view(np.float32)


@np.errstate(all="ignore")
def check(gpu, divisors, operand):
    rng, shape = np.random.default_rng(1), (ROUNDS // 4, THREADS)
    wide = divisors.astype(np.float64)
    edges = np.broadcast_to(floats(EDGES)[:, None], shape)
    ties = (2 * rng.integers(0, 2**14, shape) + 1) * 2.0**-150 * wide  # Only a subnormal quotient can be one.
    near_ties = (2 * rng.integers(2**23, 2**24, shape) + 1) * 2.0**-24 * wide
    data = np.vstack([edges, floats(rng.integers(0, 2**32, shape)), ties, near_ties]).astype(np.float32)
    quotients = data / divisors
    expected = np.where(np.isnan(quotients), 0x7FFFFFFF, quotients.view(np.uint32))
    module = gpu.load(KERNEL.format(divisor=operand, stride=4 * THREADS))
    module.launch("k", data, divisors, np.uint32(ROUNDS), block=THREADS)
    np.testing.assert_array_equal(data.view(np.uint32), expected)


def test_a_divisor_that_is_the_same_in_every_round(gpu):
    any_bits = np.random.default_rng(2).integers(0, 2**32, THREADS // 2 - len(EDGES))
    even = 2 * np.arange(1, THREADS // 2 + 1, dtype=np.float32)
    check(gpu, np.concatenate([floats(EDGES), floats(any_bits), even]), "%y")


@pytest.mark.parametrize("code", [0, 1, 0x40C00000, 0xC2C40000, 0x3DCCCCCD, 0x3FFFFFFF, 0x7F7FFFFF, 0xFF800000])
def test_a_constant_divisor(gpu, code):
    check(gpu, floats([code] * THREADS), f"0f{code:08X}")
