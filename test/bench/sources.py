"""Builds the benchmark kernels both ways."""

import os
import shlex
import subprocess
from pathlib import Path

from support import paths, producers

FOLDER = Path(__file__).resolve().parent
SOURCES = sorted((FOLDER / "kernels").glob("*.cu"))
HEADERS = (FOLDER / "prelude.h",)
HIP_FLAGS = "-x hip -std=c++17 --offload-device-only --no-gpu-bundle-output -nogpuinc -nogpulib -O3".split()


def wave_size(arch):
    return 64 if arch.startswith("gfx9") else 32


def ptx(source, producer, *flags):
    if producer == "nvcc":
        return producers.ptx_from_nvcc(source, *flags, headers=HEADERS)
    return producers.ptx_from_clang(source, "-DWITHOUT_LIBDEVICE", *flags, headers=HEADERS)


def translated(source, producer, arch, *flags):
    flags = [*flags, *shlex.split(os.environ.get("PTX2AMD_BENCH_FLAGS", ""))]
    command = [paths.PTX2AMD, ptx(source, producer), "--arch", arch, "-o", "-", *flags]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout


def native(source, producer, arch):
    command = [paths.CLANG, *HIP_FLAGS, f"--offload-arch={arch}", *["-DWITHOUT_LIBDEVICE"] * (producer == "clang")]
    return producers.compile_once(command, source, ".co", HEADERS).read_bytes()
