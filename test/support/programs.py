"""Builds the CUDA programs in test/cuda/programs, and runs programs under `ptx2amd exec`."""

import os
import re
import struct
import subprocess

import pytest

from . import paths
from .producers import EXAMPLES, compile_once, ptx_from_clang

PROGRAMS = paths.ROOT / "test" / "cuda" / "programs"
PTX_ONLY = ("-gencode", "arch=compute_80,code=compute_80")
MACHINE_CODE = "-arch=native" if paths.ON_NVIDIA else "-arch=sm_80"
WITH_DRIVER = (f"-L{paths.DROP_INS}", "-lcuda", "-Xlinker=--allow-shlib-undefined")
SKIPPED = 77  # The exit status of check.h's skipOnNvidia.

needs_nvcc = pytest.mark.skipif(not paths.NVCC, reason="needs the CUDA toolkit")


def skip_on_nvidia():
    if paths.ON_NVIDIA:
        pytest.skip("needs ptx2amd itself")


def nvcc(name, *flags, code=PTX_ONLY, cudart="shared", suffix=".exe"):
    command = [paths.NVCC, "-std=c++17", "-cudart", cudart, *code, *flags]
    return compile_once(command, PROGRAMS / name, suffix, PROGRAMS.glob("*.h"))


def cases_in(*sources):
    return [
        (name, case) for name in sources for case in re.findall(r"^TEST\((\w+)\)", (PROGRAMS / name).read_text(), re.M)
    ]


def plain_ptx():
    """The device half of plain.cu, which needs no toolkit."""
    return ptx_from_clang(PROGRAMS / "plain.cu")


def clang_without_toolkit(folder, *link_flags, fatbin=None):
    """Builds plain.cu around a fatbin, against our libraries."""
    skip_on_nvidia()
    (folder / "plain.fatbin").write_bytes(fatbin or make_fatbin((PTX, 80, plain_ptx().read_bytes())))
    host = "-x cuda --cuda-host-only -nocudainc -nocudalib --cuda-path=/nonexistent -fPIC".split()
    embed = ["-Xclang", "-fcuda-include-gpubinary", "-Xclang", folder / "plain.fatbin"]
    source = ["-include", EXAMPLES / "no_toolkit.h", PROGRAMS / "plain.cu"]
    subprocess.run([paths.CLANG, *host, *embed, *source, "-c", "-o", folder / "plain.o"], check=True)
    libraries = [f"-L{paths.DROP_INS}", *link_flags, "-lstdc++"]
    subprocess.run([paths.CLANG, folder / "plain.o", *libraries, "-o", folder / "plain"], check=True)
    return folder / "plain"


PTX, CUBIN, AMD_CODE = 1, 2, 0x100


def make_fatbin(*entries):
    """Each entry is (kind, sm, bytes), and is stored uncompressed."""
    body = b""
    for kind, sm, contents in entries:
        payload = contents + bytes(8 - len(contents) % 8)
        body += struct.pack("<HHIQ12xI32x", kind, 1, 64, len(payload), sm) + payload
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(body)) + body


def run(*command, check=True, **variables):
    """Keyword arguments set environment variables."""
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    seconds = 60 if paths.ON_NVIDIA else 900
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=seconds)
    if paths.ON_NVIDIA and done.returncode == SKIPPED:
        pytest.skip(done.stderr)
    assert not check or done.returncode == 0, f"exit status {done.returncode}\n{done.stdout}{done.stderr}"
    return done


def ptx2amd(*arguments, **options):
    skip_on_nvidia()
    return run(paths.PTX2AMD, *arguments, **options)


def execute(*command, **options):
    return run(*command, **options) if paths.ON_NVIDIA else ptx2amd("exec", "--", *command, **options)


def compilations(trace):
    """The outcome of each compilation in a text trace: "compiled", "cached" or "failed"."""
    return re.findall(r"\] compile\(.*\) = (\w+)", trace)
