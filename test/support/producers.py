"""Turns the project's own CUDA sources into PTX. Results are kept in the build folder, by content."""

import fcntl
import hashlib
import os
import subprocess
import sys
from pathlib import Path

from . import paths

EXAMPLES = paths.ROOT / "examples"
CLANG_FLAGS = "-x cuda --cuda-device-only -nocudainc -nocudalib --offload-arch=sm_80 --cuda-feature=+ptx70".split()
# Interpreters that may have the Python compilers, separated as in PATH.
PYTHONS = os.environ.get("PTX2AMD_TEST_PYTHONS", sys.executable).split(os.pathsep)


def version_in(python, package):
    probe = f"import importlib.metadata as m; print(m.version('{package}'))"
    return subprocess.run([python, "-c", probe], capture_output=True, text=True).stdout.strip()


def python_with(package):
    return next((python for python in PYTHONS if version_in(python, package)), None)


def compile_once(command, source, suffix, headers=()):
    """Runs `command SOURCE -o OUTPUT`, unless the output of the same command and files is there already."""
    contents = [Path(path).read_text() for path in (source, *headers)]
    key = hashlib.sha256(repr((command, contents)).encode()).hexdigest()[:16]
    output = paths.BUILD / "test" / "produced" / f"{source.stem}-{key}{suffix}"
    output.parent.mkdir(parents=True, exist_ok=True)
    with output.with_suffix(".lock").open("w") as lock:  # Another test must not replace a program that is running.
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not output.exists():
            partial = output.with_suffix(f".partial{suffix}")
            subprocess.run([*command, source, "-o", partial], check=True)
            partial.rename(output)
    return output


def ptx_from_nvcc(source, *flags, headers=()):
    return compile_once([paths.NVCC, "-ptx", "-arch=compute_80", *flags], source, ".ptx", headers)


def ptx_from_clang(source, *flags, headers=()):
    prelude = EXAMPLES / "no_toolkit.h"
    command = [paths.CLANG, *CLANG_FLAGS, "-Wno-unknown-cuda-version", "-include", prelude, "-O3", "-S", *flags]
    return compile_once(command, source, ".ptx", (prelude, *headers))
