"""What hardware would get wrong silently, or hang on, stops the simulator with a message that says where."""

import numpy as np
import pytest
from numpy import int64, uint32
from support.native import line_of
from support.runtime import Failure

FILL = "_ZN5image4fillILi0EEEvPjl"


@pytest.fixture(scope="module")
def module(sim):
    return sim.compile("faults.cpp", "-gline-tables-only")


@pytest.fixture
def fault(sim, module):
    def run(name, *args, module=module, **launch):
        with pytest.raises(Failure) as raised:
            sim.call(module, name, *args, **launch)
        return str(raised.value)

    return run


def words(count):
    return np.zeros(count, uint32)


def test_a_fault_names_kernel_thread_line_and_allocation(fault):
    message = fault(FILL, words(199), int64(0), grid=2, block=100)
    assert message.startswith("FAULT_ADDRESS")
    assert "a 4-byte store at 0x" in message
    assert "is 0 bytes past the end of the 796-byte allocation" in message
    assert "in kernel void image::fill<0>(unsigned int*, long), block (1,0,0), thread (99,0,0)" in message
    assert f"faults.cpp:{line_of('overrun')}\n  inlined at " in message
    assert f"faults.cpp:{line_of('caller')}\n" in message
    assert "global_store" in message


def test_an_underrun(fault):
    assert "is 12 bytes before the 40-byte allocation" in fault(FILL, words(10), int64(-3))


def test_an_access_that_straddles_the_end(fault):
    assert "overruns, starting 4 bytes into the 7-byte" in fault(FILL, np.zeros(7, np.uint8), int64(1))


def test_a_null_pointer(fault):
    assert "at 0x0 is in no allocation" in fault(FILL, 0, int64(0))


def test_freed_memory(sim, fault):
    pointer = sim.alloc(1 << 22)
    sim.free(0, pointer)
    assert "4096 bytes into the 4194304-byte allocation" in fault(FILL, pointer, int64(1024))


def test_lds_is_byte_exact(fault):
    message = fault("sharedOverrun", words(1), block=101)
    assert "offset 400 is outside the block's 400 bytes of shared memory" in message
    assert "thread (100,0,0)" in message


def test_scratch_is_bounded(fault):
    assert "bytes of local memory (scratch)" in fault("localOverrun", words(1), uint32(64))


def test_constants_are_read_only(fault):
    assert "is to read-only memory" in fault("writeConstant")


def test_atomics_must_be_aligned(sim, fault):
    assert fault("addAtomically", sim.alloc(16) + 4).startswith("FAULT_MISALIGNED")


def test_a_trap(fault):
    assert fault("trap").startswith("FAULT_TRAP")


@pytest.mark.parametrize("name", ["lockWithinWave", "spinBeforeBarrier", "spinAroundBarrier"])
def test_a_spin_that_cannot_end(fault, name):
    assert fault(name, words(1), grid=3, block=128).startswith("FAULT_DEADLOCK")


def test_a_deadlock_under_default_settings(make_simulator):
    sim = make_simulator(PTX2AMD_SIM_SEED="")
    with pytest.raises(Failure, match="FAULT_DEADLOCK"):
        sim.call(sim.compile("faults.cpp", "-gline-tables-only"), "spinAroundBarrier", words(1), grid=3, block=128)


def test_a_long_loop_is_no_deadlock(make_simulator):
    sim, out, expected = make_simulator(PTX2AMD_SIM_PATIENCE="0"), words(1), 1
    sim.call(sim.compile("faults.cpp", "-gline-tables-only"), "longLoop", out, uint32(300_000))
    for i in range(300_000):
        expected = (expected * expected + i) % 2**32
    assert out[0] == expected


def test_registers_and_lds_start_as_garbage(sim, module):
    out = words(128)
    sim.call(module, "leftovers", out, block=64)
    assert len(set(out[:64])) > 60
    assert len(set(out[64:])) > 60


def test_code_for_another_target_is_refused(sim):
    with pytest.raises(Failure, match="gfx1010"):
        sim.compile("faults.cpp", arch="gfx1010")


@pytest.fixture(scope="module")
def assembled(sim):
    wait = {"global": "s_waitcnt vmcnt({})", "lds": "s_waitcnt lgkmcnt({})", "scalar": "s_waitcnt lgkmcnt({})"}
    if sim.generation >= 12:
        wait = {"global": "s_wait_loadcnt {}", "lds": "s_wait_dscnt {}", "scalar": "s_wait_kmcnt {}"}
    loads = {
        "global": "global_load_dword v1, v0, s[0:1]; global_load_dword v2, v0, s[0:1]",
        "lds": "ds_read_b32 v1, v0; ds_read_b32 v2, v0",
        "scalar": "s_load_dword s4, s[0:1], 0; s_load_dword s5, s[0:1], 0",
    }
    bodies = {
        f"{space}_{count}_{use}": f"{loads[space]}; {wait[space].format(count)}; v_mov_b32 v3, {register}"
        for space in loads
        for count in (0, 1)
        for use, register in enumerate(["s4", "s5"] if space == "scalar" else ["v1", "v2"])
    }
    for space, other, most in [
        ("lds", "ds_read_b32 v2, v0", 15 if sim.generation == 9 else 63),
        ("global", "global_load_dword v2, v0, s[0:1]", 63),
    ]:
        first = other.replace("v2", "v1")
        for name, later in ("full", most), ("nearly_full", most - 1):
            others = "; ".join(other.replace("v2", f"v{4 + i}") for i in range(later))
            bodies[f"{space}_{name}"] = f"{first}; {others}; v_mov_b32 v3, v1"
    for space, address in {"global": "s_mov_b64 s[4:5], s[0:1]", "lds": "s_mov_b64 s[4:5], src_shared_base"}.items():
        load = f"{address}; v_mov_b32 v4, s4; v_mov_b32 v5, s5; flat_load_dword v1, v[4:5]"
        for counter in "global", "lds":
            bodies[f"flat_{space}_{counter}"] = f"{load}; {wait[counter].format(0)}; v_mov_b32 v3, v1"
    # Code that has run before is checked as a whole.
    again = "s_mov_b32 s4, 3; 1: v_mov_b32 v4, 0; v_mov_b32 v3, v1; s_sub_u32 s4, s4, 1; s_cmp_eq_u32 s4, 1"
    bodies["third_time"] = f"{again}; s_cbranch_scc0 1b; {loads['global']}; s_branch 1b"
    for count in 0, 1:
        twice = loads["lds"].replace("v2", "v1")
        bodies[f"twice_{count}"] = f"{twice}; {wait['lds'].format(count)}; v_mov_b32 v3, v1"
    return sim.assemble(
        registers=72,
        **bodies,
        overwrite=f"{loads['global']}; v_mov_b32 v1, 0",
        swizzled="ds_swizzle_b32 v1, v0 offset:swizzle(SWAP,1); v_mov_b32 v3, v1",
        permuted="ds_bpermute_b32 v1, v0, v0; v_mov_b32 v3, v1",
        no_instruction=".long 0xffffffff",
        unknown_opcode="v_cubeid_f32 v0, v0, v0, v0",
        unknown_modifier="v_mad_u64_u32 v[0:1], " + ("vcc" if sim.lanes == 64 else "s4") + ", v0, v0, 0 clamp",
        beyond="v_mov_b32 v72, 0",
        wild_jump="s_setpc_b64 s[0:1]",
        widened="s_load_dwordx4 s[4:7], s[0:1], 0",
        too_wide="s_load_dwordx8 s[8:15], s[0:1], 0",
        **({"lone_wait": "s_barrier_wait -1"} if sim.generation >= 12 else {}),
    )


@pytest.mark.parametrize("name", "global_0_1 global_1_0 lds_0_1 lds_1_0 scalar_0_1 flat_global_global twice_0".split())
def test_a_wait_covers_the_older_loads(sim, assembled, name):
    sim.call(assembled, name, words(1))


@pytest.mark.parametrize("space", ["lds", "global"])
def test_a_full_counter_waits_for_the_oldest_load(sim, fault, assembled, space):
    sim.call(assembled, f"{space}_full", words(1))
    assert "v1 is used before the wait" in fault(f"{space}_nearly_full", words(1), module=assembled)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("global_1_1", "v2 is used before the wait"),
        ("lds_1_1", "v2 is used before the wait"),
        ("scalar_1_0", "s4 is used before the wait"),  # Scalar loads return in any order.
        ("flat_global_lds", "v1 is used before the wait"),
        ("flat_lds_global", "v1 is used before the wait"),
        ("third_time", "v1 is used before the wait"),
        ("twice_1", "v1 is used before the wait"),
        ("overwrite", "v1 is used before the wait"),
        ("swizzled", "v1 is used before the wait"),
        ("permuted", "v1 is used before the wait"),
        ("no_instruction", "the word 0xffffffff is no gfx"),
        ("unknown_opcode", "does not support the instruction 'v_cubeid_f32'"),
        ("unknown_modifier", "does not support the clamp on"),
        ("beyond", "v72 is beyond the 72 registers"),
        ("wild_jump", "which is outside the code"),
        ("too_wide", "a 32-byte load"),
    ],
)
def test_bad_code(fault, assembled, name, cause):
    assert cause in fault(name, words(3), module=assembled)


def test_a_scalar_load_may_overrun_to_its_alignment(sim, assembled):
    sim.call(assembled, "widened", words(3))


def test_a_wait_for_a_barrier_that_nobody_signals(sim, fault, assembled):
    if sim.generation < 12:
        pytest.skip("only gfx12 has split barriers")
    assert fault("lone_wait", words(1), module=assembled, block=64).startswith("FAULT_DEADLOCK")


@pytest.mark.parametrize("name", ["PTX2AMD_SIM_THREADS", "PTX2AMD_SIM_SEED", "PTX2AMD_SIM_APPROX"])
def test_a_bad_setting_is_named(make_simulator, name):
    with pytest.raises(Failure, match=f"{name} is 'many'"):
        make_simulator(**{name: "many"})
