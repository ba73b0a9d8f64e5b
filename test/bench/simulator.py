"""The simulator's speed on a tiled SGEMM, against the plain scalar loop, on one thread each."""

import ctypes
import tempfile
import time
from pathlib import Path

import numpy as np
from support.native import Simulator, host_library
from support.runtime import address

from .tables import Row

SIZE, TILE, RUNS = 256, 16, 7


def least_cpu_seconds(run, *args, **options):
    def once():
        start = time.process_time()
        run(*args, **options)
        return time.process_time() - start

    return min(once() for _ in range(RUNS))


def sgemm_seconds(arch, a, b, expected, **environment):
    with tempfile.TemporaryDirectory() as folder:
        sim, c = Simulator(Path(folder), arch, PTX2AMD_SIM_THREADS="1", **environment), np.zeros_like(a)
        shape = {"grid": (SIZE // TILE,) * 2, "block": (TILE, TILE)}
        seconds = least_cpu_seconds(sim.call, sim.compile("sgemm.cpp"), "sgemm", a, b, c, np.uint32(SIZE), **shape)
    np.testing.assert_array_equal(c, expected)
    return seconds


def sections(args):
    a, b = np.random.default_rng(0).integers(-9, 10, (2, SIZE, SIZE)).astype(np.float32)
    expected, ratios, timed = np.zeros_like(a), {}, {}
    scalar_loop = host_library("sgemm.cpp", "-O2").sgemm
    host = least_cpu_seconds(scalar_loop, *map(address, (a, b, expected)), ctypes.c_uint64(SIZE))
    for arch in args.archs:
        seconds = sgemm_seconds(arch, a, b, expected)
        ratios[arch] = seconds / host, f"{seconds * 1e3:.0f} ms"
        timed[arch] = sgemm_seconds(arch, a, b, expected, PTX2AMD_SIM_TIMING="1") / seconds
    rows = [
        Row(f"CPU time of a {SIZE}³ SGEMM over the scalar C++ loop", ratios, 2, style="{:.1f}"),
        Row("The same with the timing model, over without", timed, 5, style="{:.1f}"),
    ]
    yield "Simulator", rows
