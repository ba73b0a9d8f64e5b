"""How the compiler's time and memory grow with generated input of several shapes."""

import tempfile
from pathlib import Path

from . import shapes
from .tables import Row
from .timing import cost_of, our_command

# Each has its generator and the smaller of its two sizes.
SHAPES = {
    "{} and {} kernels": (shapes.kernels, 16),
    "One kernel of {} and {} instructions": (shapes.instructions, 3840),
    "One kernel of {} and {} divergent branches": (shapes.divergent_branches, 100),
    "One kernel of {} and {} loops": (shapes.loops, 20),
    "{} and {} divergent exits": (shapes.divergent_exits, 100),
    "{} and {} nested ifs": (shapes.nested_ifs, 50),
    "{} and {} predicated loads": (shapes.predicated_loads, 50),
    "{} and {} live registers": (shapes.live_registers, 150),
    "A uniform `brx.idx` of {} and {}": (shapes.branch_targets, 200),
    "{} and {} counted barriers": (shapes.counted_barriers, 50),
    "{} and {} guarded shuffles": (shapes.guarded_shuffles, 200),
    "{} and {} functions that each call three others": (shapes.call_graph, 8),
    "{} and {} indirect calls, with twice as many targets": (shapes.indirect_calls, 100),
    "{} and {} virtual methods that call each other": (shapes.virtual_methods, 25),
    "A switch of {} and {} cases": (shapes.switch_cases, 100),
    "A function of {} and {} parameters": (shapes.function_parameters, 50),
    "Ten calls with {} and {} arguments": (shapes.stack_parameters, 50),
    "{} and {} float atomics": (shapes.float_atomics, 60),
    "{} and {} values live across as many branches": (shapes.live_across_branches, 40),
    "{} and {} nested loops": (shapes.nested_loops, 8),
    "{} and {} shared variables": (shapes.shared_variables, 100),
}


def costs_of(shape, size, arch, repeats):
    with tempfile.TemporaryDirectory() as folder:
        ptx = Path(folder) / "generated.ptx"
        for scale in (1, 10):
            ptx.write_text(shapes.HEADER + shape(size * scale))
            yield cost_of(our_command(ptx, arch), repeats)


def sections(args):
    rows, memory = [], dict.fromkeys(args.archs, 0)
    for title, (shape, size) in SHAPES.items():
        label = title.format(f"{size:,}", f"{10 * size:,}")
        times = {}
        for arch in args.archs:
            small, large = costs_of(shape, size, arch, args.repeats)
            times[arch] = large.cpu / small.cpu
            memory[arch] = max(memory[arch], large.megabytes / small.megabytes)
        rows.append(Row(f"{label}: CPU time", times, 13, 10, "{:.1f}"))
    yield "Growth for ten times the input", [*rows, Row("Peak memory, worst of these", memory, 13, 10, "{:.1f}")]
