"""How near the cuBLAS drop-in's f16 GEMM comes to the peak of the matrix units, in modelled cycles."""

import json
import multiprocessing
import os
import tempfile
from pathlib import Path

import numpy as np
from support.blas import COMPUTE, Library, Matrices, N, T, code, random, scalar, transposed
from support.cuda import Gpu

from .tables import Row

SIZE = 2048
TRANSPOSES = {"NN": (N, N), "TN": (T, N), "NT": (N, T)}
SIMDS = 32  # Of the simulated device.


def peak(arch):
    """Multiply-adds in a cycle, from the cycles that AMD's calculator gives for 16x16x16."""
    return SIMDS * 16**3 // (32 if arch.startswith(("gfx11", "gfx90")) else 16)


def measure(arch, operations, profile, size=SIZE):
    os.environ.update(PTX2AMD_DEVICE=f"sim:{arch}", PTX2AMD_PROFILE=str(profile), PTX2AMD_SIM_TIMING="1")
    gpu = Gpu()
    blas = Library(gpu, "cublas", "Create_v2")
    x, y = random((2, 1, size, size), "f16")
    stored = [Matrices(gpu, v, "f16", 0) for v in (transposed(x, operations[0]), transposed(y, operations[1]), x)]
    a, b, c = ((each, code("f16"), size) for each in stored)
    blas.GemmEx(*operations, size, size, size, scalar(1, "f32"), *a, *b, scalar(0, "f32"), *c, COMPUTE["f32"], -1)
    np.testing.assert_allclose(stored[2].read()[0, ::61], x[0, ::61] @ y[0], rtol=1e-3, atol=1e-2)
    return json.loads(profile.read_text())["cycles"] * peak(arch) / size**3


def sections(args):
    rows = []
    for name, operations in TRANSPOSES.items():
        ratios = {}
        for arch in args.archs:
            with tempfile.TemporaryDirectory() as folder, multiprocessing.get_context("spawn").Pool(1) as pool:
                ratio = pool.apply(measure, (arch, operations, Path(folder) / "profile.jsonl"))
            ratios[arch] = ratio, f"{1 / ratio:.0%} of the peak"
        rows.append(Row(name, ratios, 1 / 0.6))
    yield f"Modelled cycles of the cuBLAS drop-in's f16 GEMM at {SIZE}³, over those at the matrix units' peak", rows
