"""When the compiler itself fails, the user gets the kernel's name, a reproducer and status 70."""

import re
from pathlib import Path

import pytest
from support import paths
from support.hardship import HEADER, host_program, kernel, module, run
from support.programs import PTX, make_fatbin

REASONS = {
    "error": "a failure on purpose",
    "signal": "Segmentation fault",
    "stack": "Segmentation fault",
    "memory": "out of memory",
    "exception": "an exception on purpose",
    "heap": "Aborted",
}
# The kernels are long enough to be compiled apart, on several threads.
LONG = "red.add.u32 [a], 1;" * 100
SOURCE = HEADER + "".join(kernel(LONG, name=name) for name in ("unlucky", "second", "third"))


def failing(phase, how, name="unlucky"):
    return f"--llvm-option=-ptx2amd-fail={phase},{name},{how}"


def compile_failing(folder, *options, source=SOURCE, **conditions):
    (folder / "in.ptx").write_text(source)
    (folder / "out.co").write_text("old")
    command = [paths.PTX2AMD, "in.ptx", "--arch", "gfx1200", "-O0", "-j3", "-o", "out.co", *options]
    return run(*command, cwd=folder, **{"TMPDIR": folder} | conditions)


@pytest.mark.parametrize(
    ("phase", "how"),
    [
        (phase, how)
        for phase in ("parse", "lift", "compile", "link")
        for how in REASONS
        if how != "heap" or phase == "compile"
    ],
)
def test_a_failure_is_reported(tmp_path, phase, how):
    done = compile_failing(tmp_path, failing(phase, how))
    assert done.returncode == 70 and (tmp_path / "out.co").read_text() == "old"
    found = re.search(
        rf"internal compiler error in .*'unlucky'.*: {REASONS[how]}; please report it with ([^\s,]+)", done.stderr
    )
    assert found, done.stderr
    reproducer = Path(found[1])
    assert reproducer.parent == tmp_path and reproducer.stat().st_mode & 0o077 == 0
    assert reproducer.read_text() == SOURCE if reproducer.suffix == ".ptx" else "@unlucky" in reproducer.read_text()


def test_the_other_kernels_can_be_kept(tmp_path):
    done = compile_failing(tmp_path, failing("compile", "stack"), "--keep-going")
    assert done.returncode == 0 and "warning: internal compiler error in kernel 'unlucky'" in done.stderr
    assert run(paths.PTX2AMD, "launch", tmp_path / "out.co", "third", "out:u32:1").stdout == "7\n"


def test_a_lock_that_a_failure_keeps_is_not_waited_for(tmp_path):
    done = compile_failing(tmp_path, failing("compile", "lock"), "--arch", "gfx942")
    assert done.returncode == 70 and "'unlucky': a failure with a lock held" in done.stderr


@pytest.mark.parametrize("verify", ["1", "all"])
def test_invalid_machine_code_is_reported_for_each_kernel(tmp_path, verify):
    case = (paths.ROOT / "test/random/reduced/half-fma-with-a-uniform-addend.ptx").read_text()
    source = case + case[case.index(".entry") :].replace(".entry k", ".entry second")
    without = "--llvm-option=-ptx2amd-without=operand-classes"
    done = compile_failing(tmp_path, without, "--arch", "gfx1201", source=source, PTX2AMD_VERIFY=verify)
    assert done.returncode == 70
    assert len(re.findall("error in kernel .*: invalid machine code .*: Illegal virtual register", done.stderr)) == 4


def test_a_reproducer_that_cannot_be_saved_is_not_named(tmp_path):
    done = compile_failing(tmp_path, failing("compile", "signal"), TMPDIR=tmp_path / "absent")
    assert done.returncode == 70 and "'unlucky'" in done.stderr and "please report" not in done.stderr


def test_memory_really_runs_out(tmp_path):
    done = compile_failing(tmp_path, source=module("", ".global .b8 g[250000000] = {1};"), limits={"AS": 600 << 20})
    assert done.returncode == 70 and "out of memory" in done.stderr


def test_a_failure_inside_lld(tmp_path):
    """lld reads its inputs from pipes, and here it may not open them.

    The first object is larger than a pipe holds, so that no pipe is closed, and no descriptor freed, before lld tries.
    """
    source = SOURCE + ".visible .global .b8 large[200000] = {1};"
    for files in range(6, 32):
        done = compile_failing(tmp_path, source=source, limits={"NOFILE": files})
        if "in linking kernel 'unlucky' and 2 more for gfx1200: ld.lld: error:" in done.stderr:
            break
    else:
        pytest.fail("lld never failed")
    assert done.returncode == 70 and "please report it with" in done.stderr


@pytest.mark.parametrize("phase", ["lift", "compile", "link"])
def test_a_host_program_gets_an_error_code(tmp_path, phase):
    (tmp_path / "bad.ptx").write_text(module(name="unlucky"))
    (tmp_path / "good.ptx").write_text(module())
    program = host_program(tmp_path / "bad.ptx", tmp_path / "good.ptx")
    done = run(*program, PTX2AMD_FLAGS=failing(phase, "signal"), TMPDIR=tmp_path)
    assert (done.returncode, done.stdout) == (0, "218\n0\n") and "'unlucky'" in done.stderr


def test_a_kernel_lost_to_a_crash_is_not_cached(tmp_path):
    (tmp_path / "in.fatbin").write_bytes(make_fatbin((PTX, 80, module(name="unlucky").encode())))
    flags = f"--keep-going {failing('compile', 'error')}"
    done = run(*host_program(tmp_path / "in.fatbin"), PTX2AMD_FLAGS=flags, TMPDIR=tmp_path, PTX2AMD_CACHE_DIR=tmp_path)
    assert done.stdout == "0\n" and "internal compiler error" in done.stderr and not list(tmp_path.glob("*.entry"))


def test_a_preloaded_allocator_does_no_harm():
    done = run(paths.PTX2AMD, "-", "--arch", "gfx1200", "-o", "-", input=module(), LD_PRELOAD="libstdc++.so.6")
    assert done.returncode == 0, done.stderr
