"""Generated programs agree with a model that runs them thread by thread."""

import numpy as np
import pytest
from support import levels, nvidia, paths
from support.cuda import CudaError
from support.warp_programs import FLAGS, PARAMETER, Program, generate
from support.warp_proofs import Grouped, Guarded, Phased
from support.warp_variants import LINKS, Clustered, Converging, Walking

PER_MODULE = 20
LAUNCH_FAILED = 719
KINDS = [Program, Walking, Converging, Program, Walking]  # Modules take these in turn.


def launch(module, name, program, model, key):
    results = np.zeros(len(model.threads), np.uint32)
    state = np.array([0] * (2 + FLAGS) + [key, *LINKS], np.uint32)
    sizes = (
        {"block": program.width, "grid": program.blocks} if isinstance(program, Clustered) else {"block": program.shape}
    )
    module.launch(name, results, state, np.uint32(PARAMETER), **sizes)
    return results.tolist(), state[: 2 + FLAGS].tolist()


@pytest.mark.parametrize("first", paths.seeds(usual=200, sweep=5000)[::PER_MODULE])
def test_programs(fresh_gpu, first):
    check(fresh_gpu, first, KINDS[first // PER_MODULE % len(KINDS)])


@pytest.mark.parametrize("kind", [Grouped, Guarded, Phased])
@pytest.mark.parametrize("first", paths.seeds(usual=20, sweep=1000)[::PER_MODULE])
def test_programs_near_each_proof(fresh_gpu, first, kind):
    check(fresh_gpu, first, kind)


@nvidia.skip("the programs use the shared memory of blocks that have exited")
@pytest.mark.parametrize("first", paths.seeds(usual=20, sweep=1000)[::PER_MODULE])
def test_cluster_programs(fresh_gpu, first):
    check(fresh_gpu, first, Clustered)


def check(gpu, first, kind, count=PER_MODULE, chosen_levels=None):
    programs = {f"seed{seed}": generate(seed, kind) for seed in range(first, first + count)}
    ptx = kind.header + "".join(program.ptx(name) for name, (program, _) in programs.items())
    for level in chosen_levels or levels.for_batch(first // PER_MODULE):
        module = levels.load(gpu, ptx, level, literally=True)
        for name, (program, model) in programs.items():
            results, state = launch(module, name, program, model, min({*range(len(model.keys) + 1)} - model.keys))
            assert results == [thread.x for thread in model.threads], f"{name} {level}"
            assert state == [0, model.total, *model.flags[:FLAGS]], f"{name} {level}"


def test_a_scalar_write_of_vcc_is_waited_for_where_paths_meet(fresh_gpu):
    """On gfx12, this program has a vector write on the other path."""
    program, model = generate(93, KINDS[4 % len(KINDS)])
    module = levels.load(fresh_gpu, program.header + program.ptx("k"), "--llvm-option=-ptx2amd-shrink-limits=16")
    results, _ = launch(module, "k", program, model, min({*range(len(model.keys) + 1)} - model.keys))
    assert results == [thread.x for thread in model.threads]


def test_no_write_of_exec_stays_a_terminator_in_a_long_function(fresh_gpu, monkeypatch):
    monkeypatch.setenv("PTX2AMD_VERIFY", "all")
    check(fresh_gpu, 50004, Program, count=1, chosen_levels=[levels.AS_IF_LONG])


@pytest.mark.parametrize("number", paths.seeds(usual=8, sweep=400))
def test_a_trap_ends_the_launch_whoever_waits(fresh_gpu, number):
    candidates = (generate(f"{number}.{attempt}", Walking) for attempt in range(1000))
    program, model = next(pair for pair in candidates if pair[1].keys)
    module = fresh_gpu.load(program.header + program.ptx("k"))
    with pytest.raises(CudaError) as raised:
        launch(module, "k", program, model, max(model.keys))
    assert raised.value.status == LAUNCH_FAILED
