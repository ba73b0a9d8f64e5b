"""Compares ptx2amd's code with a native HIP port's, and its compile time with ptxas's, in one table."""

import argparse
import os
import platform
import re
import sys
from pathlib import Path

from support import paths

from . import (
    accuracy,
    blas,
    build_time,
    compile_time,
    convolution,
    drop_ins,
    generated_code,
    growth,
    matrix_peak,
    on_rocm,
    simulator,
    tables,
    triton_cycles,
    triton_gemm,
)
from .workloads import WORKLOADS

PAGE = paths.ROOT / "docs" / "reference" / "performance.md"
# Each yields titles with their rows.
PARTS = {
    "code": generated_code.sections,
    "triton": triton_cycles.sections,
    "matrix": triton_gemm.sections,
    "blas": blas.sections,
    "peak": matrix_peak.sections,
    "convolution": convolution.sections,
    "compile": compile_time.sections,
    "growth": growth.sections,
    "build": build_time.sections,
    "drop-ins": drop_ins.sections,
    "rocm": on_rocm.sections,
    "simulator": simulator.sections,
    "timing": accuracy.sections,
}


def parse_arguments():
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("--only", choices=PARTS, help="measure only this, and show its details")
    parser.add_argument("--details", action="store_true", help="add a row for each kernel and each file")
    parser.add_argument(
        "--update-docs", action="store_true", help=f"put the table and the chart in docs/reference/{PAGE.name}"
    )
    parser.add_argument("--arch", default="gfx1100,gfx1200,gfx942", help="the simulated targets")
    parser.add_argument("--kernel", action="append", choices=WORKLOADS, metavar="NAME", help="run only this kernel")
    parser.add_argument("--producer", choices=["nvcc", "clang"], default="nvcc" if paths.NVCC else "clang")
    parser.add_argument("--ptx", type=Path, nargs="+", default=[], help="time the compiler on these files instead")
    parser.add_argument("--project", type=Path, default=build_time.PROJECT, help="time the build of this project")
    parser.add_argument("--repeats", type=int, default=5, help="take the best of up to this many compilations")
    parser.add_argument("--chart", type=Path, metavar="FILE.svg", help="also draw the instruction counts")
    args = parser.parse_args()
    if args.update_docs and (args.only or args.kernel or args.ptx):
        parser.error("--update-docs needs the whole benchmark")
    if args.update_docs:
        args.chart = PAGE.with_suffix(".svg")
    args.archs = args.arch.split(",")
    return args


def describe_machine():
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    name = model[1] if model else platform.machine()
    return f"{len(os.sched_getaffinity(0))} cores of {name}, at a load of {os.getloadavg()[0]:.1f} before the run"


def main():
    args, sections = parse_arguments(), {}
    caption = f"PTX from {args.producer}. Times are from {describe_machine()}. Lower is better in every row.\n\n"
    for part in [args.only] if args.only else PARTS:
        print(f"Measuring: {part}", file=sys.stderr)
        sections.update(PARTS[part](args))
    text = caption + tables.table(sections, args.archs, args.details or args.only)
    print(text, end="")
    if args.update_docs:
        between = r"(?<=<!-- table -->\n).*(?=<!-- end of table -->)"
        PAGE.write_text(re.sub(between, lambda _: text + "\n", PAGE.read_text(), flags=re.S))


if __name__ == "__main__":
    main()
