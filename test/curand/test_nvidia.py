"""The generators, on the device and on the host, against the host generators of NVIDIA's library."""

import ctypes
from ctypes import byref, c_void_p

import numpy as np
import pytest
from support import paths, rng
from support.rng import DEFAULT, LEGACY, MRG32K3A, MT19937, MTGP32, PHILOX, SEEDED, SOBOL32, SOBOL64, XORWOW, Generator

SEED = 0xFEDC_BA98_7654_3210
REALS = [("Uniform",), ("UniformDouble",)]
REALS += [(f"{kind}Normal{width}", 0.5, 1.5) for kind in ("", "Log") for width in ("", "Double")]
POISSON = [("Poisson", mean) for mean in (0.3, 47.5, 1999, 2000, 2000, 400000)]
# Some generators change their method at these.
POISSON_STEPS = [("Poisson", mean) for mean in (9.9, 10, 31.9, 32, 8000, 8001)]


class Pair:
    def __init__(self, kind, gpu, **settings):
        self.kind = kind
        theirs = Generator(kind, library=rng.nvidias(), **settings)  # First, since without the toolkit it skips.
        self.both = Generator(kind, gpu, **settings), theirs

    def set(self, **settings):
        for generator in self.both:
            generator.set(**settings)

    def compare(self, count, form="", *parameters):
        got, expected = (generator.generate(count, form, *parameters) for generator in self.both)
        if "Normal" in form:  # The manual allows for differences in transcendental functions.
            tolerance = 1e-13 if "Double" in form and self.kind != MTGP32 else 1e-5  # That one widens floats.
            np.testing.assert_allclose(got, expected, tolerance, tolerance, err_msg=form)
        elif form == "Poisson" and parameters[0] >= 2000:  # These are rounded from normal numbers.
            assert abs(got.astype(int) - expected).max() <= 1 and (got != expected).sum() <= 1 + count / 1000
        else:
            np.testing.assert_array_equal(got, expected, f"{form} {parameters}")


@pytest.fixture(params=["device", "host"])
def place(request, gpu):
    return gpu if request.param == "device" else None


@pytest.mark.parametrize(
    ("kind", "ordering", "results_a_round"),
    [
        (XORWOW, DEFAULT, 4096),
        (XORWOW, SEEDED, 4096),
        (MRG32K3A, LEGACY, 4096),
        (MRG32K3A, DEFAULT, 81920),
        (PHILOX, DEFAULT, 4 * 65536),
    ],
)
def test_a_series_of_calls(place, kind, ordering, results_a_round):
    """Each call starts where the last left off, and the series passes several times through the subsequences."""
    pair = Pair(kind, place, seed=SEED, ordering=ordering, offset=(1 << 63) + 12345)
    count = 4202 if results_a_round == 4096 else 302
    for form in REALS + POISSON:
        pair.compare(count + (kind == PHILOX or "Normal" not in form[0]), *form)
        pair.compare(3)
    pair.compare(results_a_round + 5)
    pair.compare(6, "NormalDouble", 0, 1)


@pytest.mark.parametrize("kind", [XORWOW, MRG32K3A, PHILOX])
def test_what_each_setting_restarts(place, kind):
    pair = Pair(kind, place, ordering=LEGACY)
    for settings in {}, {"seed": 0}, {"seed": 1}, {"ordering": LEGACY}, {"offset": 4095}, {"seed": 2, "offset": 0}:
        pair.set(**settings)
        pair.compare(10, "Normal", 0, 1)
        pair.compare(4099)
    for generator in pair.both:
        generator.GenerateSeeds()
    pair.compare(4099)


@pytest.mark.parametrize("kind", [XORWOW, MRG32K3A, PHILOX])
def test_a_long_run_on_the_host(kind):
    pair = Pair(kind, None, seed=3, ordering=LEGACY)
    for form in [("",), *REALS[:4], *POISSON[1:4]]:
        pair.compare(300_002, *form)


@pytest.mark.parametrize(("ordering", "subsequences"), [(DEFAULT, 192), (LEGACY, 64)])
def test_mtgp32(place, ordering, subsequences):
    pair = Pair(MTGP32, place, seed=SEED, ordering=ordering)
    for form in REALS + POISSON + POISSON_STEPS:
        pair.compare(301, *form)
    pair.compare(2 * 256 * subsequences + 5)
    if place and paths.ON_NVIDIA:  # Its device generator ignores new settings until a whole round is used up.
        return
    for settings in {"seed": SEED}, {"seed": 1}, {"ordering": DEFAULT}:
        pair.set(**settings)
        pair.compare(700)
    for generator in pair.both:
        generator.GenerateSeeds()
    pair.compare(700)


def test_mt19937(gpu):
    """NVIDIA's takes seconds to seed, so one of its generators serves both of ours."""
    pair = Pair(MT19937, gpu, seed=SEED)
    host = Generator(MT19937, seed=SEED)
    for form in REALS + POISSON:
        pair.compare(61, *form)
        host.generate(61, *form)
    pair.compare(3000, "Poisson", 400000)
    host.generate(3000, "Poisson", 400000)
    count = 8192 * 624 + 70_000  # Through every subsequence, and into their second batches.
    np.testing.assert_array_equal(host.generate(count), pair.both[1].generate(count))


@pytest.mark.parametrize(("kind", "bits"), [(SOBOL32, ""), (SOBOL64, "LongLong")])
def test_sobol(place, kind, bits):
    pair = Pair(kind, place, dimensions=3)
    for form in REALS + POISSON + POISSON_STEPS:
        pair.set(offset=0)
        pair.compare(3 * 333, *form)
    pair.compare(3 * 2500, bits)
    pair.set(dimensions=40, offset=(1 << 32) - 100)
    pair.compare(40 * 200, bits)


@pytest.mark.parametrize(("bits", "kind"), [(32, 101), (64, 103)])
def test_direction_vectors(bits, kind):
    def vectors(library):
        rng.call(f"GetDirectionVectors{bits}", byref(table := c_void_p()), kind, library=library)
        return ctypes.string_at(table, 3667 * bits * bits // 8)

    assert vectors(rng.under_test()) == vectors(rng.nvidias())
