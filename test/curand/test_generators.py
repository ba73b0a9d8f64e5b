"""The generators against their published algorithms, and the rules of the API."""

import math
from ctypes import byref, c_size_t, c_void_p
from statistics import NormalDist

import numpy as np
import pytest
from support import nvidia, rng
from support.rng import LEGACY, MRG32K3A, MT19937, PHILOX, SOBOL32, SOBOL64, XORWOW, Generator, RandError


def power(matrix, exponent, modulus):
    result = np.identity(len(matrix), matrix.dtype)
    for bit in bin(exponent)[2:]:
        result = result @ result % modulus
        result = result @ matrix % modulus if bit == "1" else result
    return result


def test_philox_gives_the_known_answer_of_its_paper(gpu):
    assert Generator(PHILOX, gpu).generate(4).tolist() == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]


def test_mrg32k3a_has_lecuyers_substreams(gpu):
    """Seed 0 is his own state."""
    m1, m2, steps = 4294967087, 4294944443, 10**9
    halves = ([-810728, 1403580, 0], m1), ([-1370589, 0, 527612], m2)
    got = Generator(MRG32K3A, gpu, ordering=LEGACY, offset=4096 * steps).generate(4098, "UniformDouble")
    for i in 0, 1, 4095, 4097:
        position = (i % 4096 << 76) + steps + i // 4096 + 1
        a, b = (
            12345 * sum(power(np.array([[0, 1, 0], [0, 0, 1], row], object), position, m)[2]) % m for row, m in halves
        )
        assert round(got[i] * m1) == (a - b) % m1


def test_xorwow_has_marsaglias_recurrence_and_subsequences_that_are_2_to_the_67_apart(gpu):
    def shifted(v):
        t = v[0] ^ v[0] >> 2
        return [*v[1:], (v[4] ^ v[4] << 4 ^ t ^ t << 1) % 2**32]

    def bits(words):
        return np.unpackbits(np.array(words, "u4").view("u1"), bitorder="little").astype("f4")

    step = np.array([bits(shifted([(1 << i >> 32 * w) % 2**32 for w in range(5)])) for i in range(160)]).T
    # This seed's mixing adds nothing to the paper's state.
    got = Generator(XORWOW, gpu, seed=0xF7DCEFDD_AAD26B49, offset=4096 * 1000).generate(4098)
    for i in 0, 1, 4095, 4097:
        steps = 1001 + i // 4096
        state = (
            power(step, (i % 4096 << 67) + steps, 2) @ bits([123456789, 362436069, 521288629, 88675123, 5783321]) % 2
        )
        newest = np.packbits(state.astype("u1"), bitorder="little").view("u4")[4]
        assert got[i] == (int(newest) + 6615241 + 362437 * steps) % 2**32


def test_mt19937s_first_subsequence_is_the_standard_one(gpu):
    expected = np.random.RandomState(5489).randint(0, 2**32, 624, "u4")
    got = Generator(MT19937, gpu, seed=5489).generate(8)
    assert got[0] == 3499211612 and set(got) < set(expected)


@pytest.mark.sweep
def test_mt19937_on_the_device_goes_on_as_on_the_host(gpu):
    there, here = Generator(MT19937, gpu), Generator(MT19937)
    for count in 5, 8192 * 624 + 70_000:
        np.testing.assert_array_equal(there.generate(count), here.generate(count))


def test_sobol_gives_the_first_points_of_joe_and_kuo(gpu):
    eighths = [[0, 4, 6, 2, 3, 7, 5, 1], [0, 4, 2, 6, 3, 7, 1, 5], [0, 4, 2, 6, 5, 1, 7, 3]]
    assert (Generator(SOBOL64, gpu, dimensions=3).generate(24, "LongLong") >> 61).reshape(3, 8).tolist() == eighths
    uniform, normal = (Generator(SOBOL32, gpu).generate(500, *form) for form in ([""], ["NormalDouble", 1, 2]))
    np.testing.assert_allclose(normal, [NormalDist(1, 2).inv_cdf((x + 0.5) / 2**32) for x in uniform], 0, 1e-13)


def test_normal_numbers_are_box_and_mullers(gpu):
    u, v = Generator(PHILOX, gpu, seed=9).generate(1000, "UniformDouble").reshape(-1, 2).T
    expected = np.sqrt(-2 * np.log(u)) * [np.sin(2 * np.pi * v), np.cos(2 * np.pi * v)]
    got = Generator(PHILOX, gpu, seed=9).generate(1000, "LogNormalDouble", 1, 2)
    np.testing.assert_allclose(got, np.exp(1 + 2 * expected.T.ravel()), 1e-13)


@pytest.mark.parametrize("mean", [0.01, 4, 900, 30000])
def test_poisson_numbers_have_their_distribution(gpu, mean):
    got = Generator(PHILOX, gpu).generate(20000, "Poisson", mean)
    shares = [math.exp(k * math.log(mean) - mean - math.lgamma(k + 1)) for k in range(got.max() + 1)]
    assert abs(np.cumsum(np.bincount(got) / len(got) - shares)).max() < 0.014  # Kolmogorov's bound, at 0.1%.


def test_each_launch_of_a_captured_call_gives_new_numbers(gpu):
    stream, graph, executable, results = c_void_p(), c_void_p(), c_void_p(), np.zeros(4096, "u4")
    generator, pointer = Generator(XORWOW, gpu), gpu.upload(results)
    gpu.call("cuStreamCreate", byref(stream), 1)
    generator.SetStream(stream)
    generator.GenerateSeeds()
    gpu.call("cuStreamBeginCapture_v2", stream, 0)
    generator.Generate(pointer, c_size_t(len(results)))
    gpu.call("cuStreamEndCapture", stream, byref(graph))
    gpu.call("cuGraphInstantiateWithFlags", byref(executable), graph, c_size_t(0))
    for expected in Generator(XORWOW).generate(2 * len(results)).reshape(2, -1):
        gpu.call("cuGraphLaunch", executable, stream)
        gpu.call("cuStreamSynchronize", stream)
        gpu.download(pointer, results)
        np.testing.assert_array_equal(results, expected)
    generator.DestroyGenerator()


def status_of(action):
    with pytest.raises(RandError) as raised:
        action()
    return raised.value.status


def test_bad_arguments(gpu):
    pseudo, quasi = Generator(MRG32K3A, gpu), Generator(SOBOL64, gpu, dimensions=3)
    for status, actions in {
        rng.TYPE_ERROR: [
            lambda: Generator(150, gpu),
            lambda: quasi.set(seed=1),
            lambda: Generator(MT19937, gpu, offset=0),
            lambda: pseudo.set(dimensions=1),
            lambda: quasi.generate(3),
            lambda: pseudo.generate(2, "LongLong"),
        ],
        rng.OUT_OF_RANGE: [
            lambda: pseudo.set(ordering=rng.SEEDED),
            lambda: Generator(MT19937, ordering=100),
            lambda: quasi.set(ordering=rng.DEFAULT),
            lambda: quasi.set(dimensions=0),
            lambda: quasi.set(dimensions=20001),
            lambda: pseudo.generate(2, "Poisson", 0),
            lambda: pseudo.generate(2, "Poisson", 400001),
        ],
        rng.LENGTH_NOT_MULTIPLE: [lambda: pseudo.generate(3, "Normal", 0, 1), lambda: quasi.generate(4, "Uniform")],
        rng.NOT_INITIALIZED: [lambda: rng.call("GenerateSeeds", None), lambda: rng.call("DestroyDistribution", None)],
    }.items():
        assert list(map(status_of, actions)) == [status] * len(actions)


@nvidia.skip("NVIDIA's library has these")
def test_what_is_missing_is_refused_by_name(capfd):
    for action, name in [
        (lambda: Generator(202), "SCRAMBLED_SOBOL32"),
        (lambda: Generator(204), "SCRAMBLED_SOBOL64"),
        (lambda: Generator(SOBOL32, dimensions=3668), "more than 3667 dimensions"),
    ]:
        assert status_of(action) == rng.ARCH_MISMATCH and name in capfd.readouterr().err
