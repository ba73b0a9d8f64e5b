"""Runs each kernel as ptx2amd translates it and as clang compiles it for HIP, and compares the two."""

import json
import multiprocessing
import os
import statistics
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from support import paths
from support.cuda import Gpu

from . import chart, sources
from .tables import Row, cycle_rows, worst_of
from .workloads import WORKLOADS

TIMED_LAUNCHES = 20


@dataclass
class Measure:
    instructions: int  # 0 on a GPU, as are the accesses.
    accesses: int
    nanoseconds: int
    loop_cycles: float
    occupancy: int
    scratch: int
    line: dict  # Of the profile.


class Result(NamedTuple):
    ours: Measure
    native: Measure
    specialised: Measure  # Ours, for the launch's block.


def static_reports(image):
    command = [paths.PTX2AMD, "inspect", "--report=json", "-"]
    rows = json.loads(subprocess.run(command, input=image, check=True, stdout=subprocess.PIPE).stdout)["kernels"]
    return {name: [row for row in rows if row["name"] == name] for name in {row["name"] for row in rows}}


def loop_cycles(loops, line_profile):
    """llvm-mca's cycles for each inner loop, times the iterations run. It is 0 unless they do most of the work."""
    if not line_profile.exists():
        return 0
    issued = {row["address"]: row["issued"] for row in json.loads(line_profile.read_text())["instructions"]}
    line_profile.unlink()
    cycles = covered = 0
    for loop in filter(lambda loop: loop["estimatedCycles"], loops):
        count = sum(times for address, times in issued.items() if loop["address"] <= address <= loop["lastAddress"])
        cycles += loop["estimatedCycles"] * count / loop["instructions"]
        covered += count
    return cycles if 2 * covered > sum(issued.values()) else 0


def block_of(name):
    def run(*_, grid, block):
        raise StopIteration(block)

    try:
        WORKLOADS[name](run, np.random.default_rng(1))
    except StopIteration as launch:
        return ",".join(map(str, np.atleast_1d(launch.value)))


def images(source, producer, arch, names):
    """The code that a Result measures, in its order, each with the kernels to take from it."""
    yield sources.translated(source, producer, arch), names
    yield sources.native(source, producer, arch), names
    for name in names:
        yield sources.translated(source, producer, arch, f"--kernel={name}", f"--block={block_of(name)}"), [name]


def measure_kernel(module, name, variants, profile, launches):
    def run(*args, grid, block):
        typed = [np.int32(a) if isinstance(a, int) else np.float32(a) if type(a) is float else a for a in args]
        module.launch(name, *typed, grid=grid, block=block)

    for _ in range(launches):
        WORKLOADS[name](run, np.random.default_rng(1))
    lines = [json.loads(line) for line in profile.read_text().splitlines()[-launches:]]
    counts, report = lines[0], next(row for row in variants if row["entry"] == lines[0]["entry"])
    return Measure(
        instructions=counts.get("instructions", 0),
        accesses=sum(counts.get(f"{space}_accesses", 0) for space in ("global", "lds", "scratch")),
        nanoseconds=min(line["nanoseconds"] for line in lines),
        loop_cycles=loop_cycles(report["innerLoops"], profile.with_suffix(".lines")),
        occupancy=report["occupancy"],
        scratch=report["scratchBytes"],
        line=counts,
    )


def measure_here(device, arch, producer, names):
    with tempfile.TemporaryDirectory() as folder:
        profile = Path(folder) / "profile.jsonl"
        os.environ.update(PTX2AMD_DEVICE=device, PTX2AMD_PROFILE=str(profile), PTX2AMD_SIM_TIMING="1")
        os.environ.update(PTX2AMD_LINE_PROFILE=str(profile.with_suffix(".lines")))
        gpu, results = Gpu(), {name: [] for name in names}
        for source in sources.SOURCES:
            wanted = [name for name in names if f" {name}(" in source.read_text()]
            for image, kernels in images(source, producer, arch, wanted) if wanted else ():
                module, reports = gpu.load(image), static_reports(image)
                for name in kernels:
                    launches = 1 if device.startswith("sim:") else TIMED_LAUNCHES
                    try:
                        results[name].append(measure_kernel(module, name, reports[name], profile, launches))
                    except Exception as error:
                        raise RuntimeError(
                            f"{name} ({Result._fields[len(results[name])]}) on {arch}: {error}"
                        ) from None
        return {name: Result(*sides) for name, sides in results.items()}


def measure(device, arch, producer, names):
    """Maps each name to its Result. A process has one device, so each gets its own."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(measure_here, (device, arch, producer, names))


def ratios(results, field):
    """Ours over native, for the kernels where both have a value."""
    pairs = {name: [getattr(side, field) for side in sides[:2]] for name, sides in results.items()}
    return {name: ours / native for name, (ours, native) in pairs.items() if ours and native}


def mean(results, field):
    values = ratios(results, field).values()
    return statistics.geometric_mean(values) if values else "-"


def lower_occupancy(results):
    return sum(ours.occupancy < native.occupancy for ours, native, _ in results.values()) / len(results)


def new_scratch(results):
    return sum(ours.scratch > 0 and not native.scratch for ours, native, _ in results.values())


def count_rows(by_arch):
    def each(summarize, *fields):
        return {arch: summarize(results, *fields) for arch, results in by_arch.items()}

    def describe(results, name):
        means = (mean({name: results[name]}, field) for field in ("instructions", "accesses", "loop_cycles"))
        return " / ".join(value if value == "-" else f"{value:.2f}" for value in means)

    def lines(results):
        return {name: [side.line for side in sides[:2]] for name, sides in results.items()}

    def specialised(results):
        return statistics.geometric_mean(
            r.specialised.line["cycles"] / r.native.line["cycles"] for r in results.values()
        )

    yield from cycle_rows(each(lines), mean_limit=0.9, worst_limit=1.15, aim=0.75)
    yield Row("Modelled cycles when specialised for the block, geometric mean", each(specialised), 0.9, 0.75)
    yield Row("Executed wave instructions, geometric mean", each(mean, "instructions"), 1, 0.9)
    yield Row("The same, worst kernel", each(lambda results: worst_of(ratios(results, "instructions"))), 1.25, 1)
    yield Row("Executed global, LDS and scratch accesses, geometric mean", each(mean, "accesses"), 1)
    yield Row("llvm-mca cycles of the inner loops, geometric mean", each(mean, "loop_cycles"), 1)
    yield Row("Kernels with lower occupancy", each(lower_occupancy), 0.1, 0, "{:.0%}")
    yield Row("Kernels with scratch where native has none", each(new_scratch), 0, style="{}")
    for name in next(iter(by_arch.values())):
        yield Row(f"{name}: instructions / accesses / loop cycles", each(describe, name), detail=True)


def time_rows(arch, results):
    yield Row("Geometric mean", {arch: mean(results, "nanoseconds")})
    for name, ratio in ratios(results, "nanoseconds").items():
        yield Row(name, {arch: (ratio, f"{results[name][0].nanoseconds / 1000:.1f} µs")})


def real_gpus():
    environment = {key: value for key, value in os.environ.items() if key != "PTX2AMD_DEVICE"}
    listing = subprocess.run([paths.PTX2AMD, "devices", "--json"], env=environment, capture_output=True, check=True)
    return [device for device in json.loads(listing.stdout)["devices"] if not device["simulated"]]


def sections(args):
    names = args.kernel or list(WORKLOADS)
    by_arch = {arch: measure(f"sim:{arch}", arch, args.producer, names) for arch in args.archs}
    if args.chart:
        counts = {arch: ratios(results, "instructions") for arch, results in by_arch.items()}
        args.chart.write_text(chart.draw("Executed instructions, ptx2amd over native HIP (lower is better)", counts))
    yield f"Generated code over native HIP, {len(names)} kernels", list(count_rows(by_arch))
    for gpu in real_gpus():
        results = measure(gpu["device"], gpu["target"], args.producer, names)
        yield f"Kernel time over native HIP on {gpu['name']} ({gpu['device']})", list(time_rows(gpu["target"], results))
