"""The checker's findings about host code and streams."""

import re
import sys

import pytest
from support.programs import PROGRAMS, WITH_DRIVER, cases_in, needs_nvcc, nvcc, ptx2amd

pytestmark = needs_nvcc
ALLOCATION = "-byte allocation at 0x[0-9a-f]+"


def check(case, *options, **variables):
    program = nvcc("mistakes.cu", "-g", "-lineinfo", *WITH_DRIVER)
    return ptx2amd("exec", *options or ["--check"], "--", program, case, check=False, **variables)


def line_of(comment):
    lines = (PROGRAMS / "mistakes.cu").read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if line.endswith(f"// {comment}"))


def at(comment):
    return rf"at \S*mistakes.cu:{line_of(comment)}"


def copy_of(size, missing, offset):
    cause = f"a copy of {size} bytes to the host reads {missing} that are uninitialised"
    return rf"{cause}, {offset} bytes into the \d+{ALLOCATION}"


UNASKED = "failed with cudaErrorInvalidValue, and the program never asked"
KERNELS_RACE = rf"a kernel's \w+ races with a kernel's \w+ in another stream, 0 bytes into the 256{ALLOCATION}"
# The start of the report, and the line of the summary.
MISTAKES = {
    "neverWritten": (
        rf"{copy_of(256, 256, 0)}\n  called {at('never written')}, in neverWritten",
        f"1 time:  uninitialised copy {at('never written')}",
    ),
    "lastUnwritten": (copy_of(256, 4, 252), "uninitialised copy"),
    "unwrittenAndMoved": (copy_of(256, 64, 32), "uninitialised copy"),
    "memberUnwritten": (copy_of(512, 4, 4), "uninitialised copy"),
    "rowsHalfWritten": (copy_of(512, 64, 64), "uninitialised copy"),
    "ignoredLaunch": (
        "cudaLaunchKernel failed with cudaErrorInvalid",
        rf"ignored cudaErrorInvalid\w+ from cudaLaunchKernel {at('ignored launch')}",
    ),
    "ignoredCopy": (f"cudaMemcpy {UNASKED}", f"3 times: ignored .* from cudaMemcpy {at('ignored copy')}"),
    "ignoredByDriversCaller": ("cuMemsetD8_v2 failed with", "ignored CUDA_ERROR_INVALID_VALUE from cuMemsetD8_v2"),
    "freedTwice": ("cudaFree is given 0x.*, which has been freed already", f"double free {at('freed twice')}"),
    "kernelsRace": (KERNELS_RACE, f"race between streams {at('increment')}, in increment"),
    "eventTooEarly": (KERNELS_RACE, "race between streams"),
    "destroyedInsteadOfAwaited": (KERNELS_RACE, "race between streams"),
    "copyRaces": ("a .* races with a .* in another stream", f"race between streams.* {at('racing copy')}"),
    "poolOverrun": (f"a 4-byte store .* 0 bytes past the end of the 252{ALLOCATION}", "bad address"),
    "poolUsedAfterFree": (f"a 4-byte store .* into the 256{ALLOCATION}, which was freed", "64 times: bad address"),
    "poolUnwritten": (copy_of(256, 256, 0), "uninitialised copy"),
    "poolFreedTwice": ("cudaFreeAsync is given 0x.*, which has been freed already", "double free"),
    "poolFreedTooEarly": ("a (free races with a memset's store|memset's store races with a free)", "race between"),
    "longName": (
        "a 4-byte load reads uninitialised memory",
        r"in void generic<AVeryLongNameForAListOfTypes<\.\.\.>, 7>\(float\*\)\n",
    ),
}
CORRECT = [case for _, case in cases_in("mistakes.cu") if case not in MISTAKES]


@pytest.mark.parametrize("case", MISTAKES)
def test_a_mistake_is_found(case):
    done = check(case)
    report, _, summary = done.stderr.partition("ptx2amd: check: 1 finding\n")
    assert (done.returncode, done.stdout) == (1, "passed\n")
    assert re.search(f"ptx2amd: check: {MISTAKES[case][0]}", report), done.stderr
    assert re.search(MISTAKES[case][1], summary), done.stderr


@pytest.mark.parametrize("case", CORRECT)
def test_a_correct_program_is_clean(case):
    done = check(case)
    assert done.returncode == 0 and "ptx2amd: check" not in done.stderr, done.stderr


@pytest.mark.parametrize("case", ["ignoredCopy", "kernelsRace"])
def test_the_variable_alone_fails_the_process(case):
    assert check(case, "--device=sim", PTX2AMD_CHECK="1").returncode == 1


def test_leaks_are_reported_on_request():
    done = check("correctUnlessLeaksCount", "--leak-check")
    assert done.returncode == 1
    assert re.search(f"1 finding\n.* leak of 48 bytes {at('leak')}", done.stderr), done.stderr


@pytest.mark.parametrize(
    ("case", "line", "status"),
    [
        ("ignoredCopy", "api-errors:cudaMemcpy", 0),
        ("ignoredCopy", "api-errors:cudaMemset", 1),
        ("ignoredCopy", "leaks:cudaMemcpy", 1),
        ("kernelsRace", "stream-races: mistakes.cu:*increment", 0),
        ("kernelsRace", f"*:mistakes.cu:{line_of('increment')}", 0),
        ("kernelsRace", f"*:mistakes.cu:{line_of('increment') // 10}", 1),
        ("longName", "*:generic<*Holey, Point>", 0),
    ],
)
def test_suppressions(tmp_path, case, line, status):
    (tmp_path / "known").write_text(f"# Known findings\n\n{line}\n")
    done = check(case, "--suppressions", tmp_path / "known")
    assert (done.returncode, "ptx2amd: check" in done.stderr) == (status, bool(status)), done.stderr


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_suppressions_as_an_editor_on_windows_saves_them(tmp_path, encoding):
    (tmp_path / "known").write_bytes("stream-races:increment # It is harmless.\r\n \r\nleaks:x".encode(encoding))
    done = check("kernelsRace", "--suppressions", tmp_path / "known")
    assert done.returncode == 0, done.stderr


def test_bad_suppressions_are_refused(tmp_path):
    assert "cannot read" in check("kernelsRace", "--suppressions", tmp_path / "known").stderr
    (tmp_path / "known").write_text("races:a\nrace:b\n")
    done = check("kernelsRace", "--suppressions", tmp_path / "known")
    assert done.returncode == 1 and "known:2: a suppression is KIND:PATTERN" in done.stderr


def test_bad_suppressions_fail_a_program_that_makes_do_without_a_device(tmp_path):
    (tmp_path / "known").write_text("races")
    program = [sys.executable, "-c", "import ctypes; print(ctypes.CDLL('libcuda.so.1').cuInit(0))"]
    done = ptx2amd("exec", "--suppressions", tmp_path / "known", "--", *program, check=False)
    assert done.returncode == 1 and int(done.stdout) and "known:1: a suppression is" in done.stderr


def test_a_kind_can_be_ignored():
    assert check("kernelsRace", PTX2AMD_CHECK_IGNORE="stream-races").returncode == 0
