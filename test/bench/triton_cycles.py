"""The modelled cycles of Triton's example kernels, translated from PTX, over those of Triton's own AMD code."""

import json
import multiprocessing
import os
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from support import producers, triton_examples
from support.cuda import Gpu

from .tables import Row, cycle_rows

# Each grid has 32 blocks or more, enough to fill the simulator's eight compute units.
DEPTH, ROWS, WIDTH = 512, 256, 1000
# Both take the arguments of matmul_f16.
HOPPER = {"matmul_f16": ("Modelled cycles", 1.5), "matmul_descriptors": ("The same, with tensor copies", None)}


def launches(rng):
    """For each kernel: its arguments, the place of its result among them, and its grid."""

    def normal(kind, *shape):
        return rng.standard_normal(shape, np.float32).astype(kind)

    def product(m, n, tile, kind, result, *scale):
        # As fp8, these bytes are between 0.5 and 2.
        a, b = (rng.integers(*((0x30, 0x40) if scale else (-2, 3)), size * DEPTH).astype(kind) for size in (m, n))
        return (a, b, np.zeros((m, n), result), *scale, m, n, DEPTH), 2, (m // tile, n // tile)

    rows = normal(np.float32, ROWS, WIDTH)
    gates = normal(np.float16, 2048, 64), normal(np.float16, 64, 128) / 8, normal(np.float32, 128)
    return {
        "matmul_f16": product(1024, 512, 128, np.float16, np.float16),
        "matmul_int8": product(512, 512, 64, np.int8, np.int32),
        "matmul_fp8": product(512, 512, 64, np.uint8, np.float32, 1 / DEPTH),
        "attention": ((*normal(np.float16, 4, 8, 256, 64), 0.125, 256), 3, (4, 8)),
        "softmax": ((rows, np.zeros_like(rows), WIDTH), 1, ROWS),
        "layer_norm": ((rows, *normal(np.float32, 2, WIDTH), np.zeros_like(rows), WIDTH), 3, ROWS),
        "lstm_cell": ((*gates, *normal(np.float32, 2, 2048, 32)), 4, 64),
    }


def measure(arch, translated, native):
    """Maps each name to our line of the profile and the native one. The two results must agree."""
    with tempfile.TemporaryDirectory() as folder:
        profile = Path(folder) / "profile.jsonl"
        os.environ.update(PTX2AMD_DEVICE=f"sim:{arch}", PTX2AMD_PROFILE=str(profile), PTX2AMD_SIM_TIMING="1")
        gpu, lines = Gpu(), {}
        for name in translated:
            results = []
            for kernels in (translated, native):
                args, result, grid = launches(np.random.default_rng(1))["matmul_f16" if name in HOPPER else name]
                triton_examples.launch(gpu, kernels[name], *args, grid=grid)
                results.append(args[result])
            np.testing.assert_allclose(*results, rtol=1e-3, atol=3e-3, err_msg=f"{name} on {arch}")
            lines[name] = [json.loads(line) for line in profile.read_text().splitlines()[-2:]]
        return lines


def sections(args):
    python = producers.python_with("triton")
    if not python:
        print("Triton is not installed, so its kernels are left out.", file=sys.stderr)
        return
    names = list(launches(np.random.default_rng(1)))
    hopper, over_ada = triton_examples.build(python, "sm_90", *HOPPER), {name: {} for name in HOPPER}
    translated, by_arch = triton_examples.build(python, "sm_89", *names), {}
    for arch in args.archs:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:  # A process has one device.
            by_arch[arch] = pool.submit(measure, arch, translated, triton_examples.build(python, arch, *names)).result()
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            older = dict.fromkeys(HOPPER, translated["matmul_f16"])
            for name, (ours, ada) in pool.submit(measure, arch, hopper, older).result().items():
                over_ada[name][arch] = ours["cycles"] / ada["cycles"]
    title = f"Over the AMD code of Triton {producers.version_in(python, 'triton')}, {len(translated)} kernels"
    yield title, list(cycle_rows(by_arch, mean_limit=1.1, worst_limit=1.3, aim=1))
    rows = [Row(label, over_ada[name], limit) for name, (label, limit) in HOPPER.items()]
    yield "Triton's f16 GEMM from sm_90 PTX, over that from sm_89 PTX", rows
