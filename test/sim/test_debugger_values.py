"""The debugger's expressions, conditions and watchpoints, on PTX with the source's variables."""

import pytest
from support import paths, producers
from support.native import KERNELS, line_of
from support.tools import PRODUCERS, code_object, debug, ptx_with_lines

SOURCE = "variables.cu"
START, LOOP, LAST, CALLEE = (line_of(comment, SOURCE) for comment in ("start", "loop", "last", "callee"))


def launch(ptx, folder, arch):
    code = code_object(ptx, folder, arch, "--probes=debug")
    return [paths.PTX2AMD, "launch", code, "named", "--block=64", "zeros:256", "s32:4"]


@pytest.fixture(scope="module", params=PRODUCERS)
def command(request, arch, tmp_path_factory):
    headers = [KERNELS / "cuda.h"]
    if request.param == "nvcc":
        ptx = producers.ptx_from_nvcc(KERNELS / SOURCE, "-G", "-w", headers=headers)
    else:
        ptx = producers.ptx_from_clang(KERNELS / SOURCE, "-g", "-O0", headers=headers)
    return launch(ptx, tmp_path_factory.mktemp("variables"), arch)


def test_a_condition_picks_the_thread_and_the_round(command):
    _, stop, values, _, end = debug(
        command, f"break {LOOP} if round == 3 && threadIdx.x == 41;continue;print round rank sum rounds;delete;continue"
    )
    assert "thread (41,0,0)" in stop
    assert values == f"round = 3\nrank = 41\nsum = {41 * (0 + 1 + 2) + 3}\nrounds = 4\n"
    assert "Breakpoint" not in end


def test_a_condition_that_never_holds_never_stops(command):
    assert "Breakpoint" not in debug(command, f"break {LOOP} if round == 4;continue")[-1]


def test_arrays_structures_pointers_and_arithmetic(command):
    expressions = {
        "table": "{{10, 11, 12}, {13, 14, 15}}",
        "table[1][rank - 4]": "14",
        "pair": "{low = -7, high = 2.5}",
        "pair.high * 2 + -pair.low": "12",
        "*out + out[3]": "0",
        "(rank + 2) % 4 == 3 || 1 / 0": "1",
        "rank & 4 | 1 << 4 ^ ~0 >> 8 & 3": "23",
        "rank > 4 ? 010 : 0x10ul": "8",
        "threadIdx.x - 6": str(2**32 - 1),
        "-7 / 2 * 10 + -7 % 2": "-31",
        "byte + byte": "400",
        "third * rank": f"{1 / 3 * 5:.17g}",
        "third + pair.high": f"{1 / 3 + 2.5:.17g}",
        "pair.high / 25 == .1 && out != nullptr": "1",
        "*(table[0] + 4) + (&table[1][2] - *table)": "19",
        "out + 3 == &out[3]": "1",
        "tagged": "{low = -7, high = 2.5, level = -3, flags = 300, mode = 5}",
        "tagged.mode == Fast": "1",
        "threadIdx": "{x = 5, y = 0, z = 0}",
    }
    prints = ";".join(f"print {text}" for text in expressions)
    answers = debug(command, f"thread 5;break {LAST};continue;{prints}")[3 : 3 + len(expressions)]
    assert answers == [f"{text} = {value}\n" for text, value in expressions.items()]


def test_a_function_has_its_own_scope(command):
    *_, listed, outer = debug(command, f"break {CALLEE} if product == 6;continue;locals;print sum")[:4]
    assert {"by = 1", "product = 6", "value = 6"} <= set(listed.splitlines())
    assert "no register or variable 'sum'" in outer


def test_a_method_names_the_members_of_its_object(command):
    answers = debug(command, f"break {line_of('method', SOURCE)} if level == -3;continue;print high")
    assert answers[2] == "high = 2.5\n"


def test_a_watchpoint_on_memory_stops_in_the_thread_that_writes(command):
    stop = debug(command, f"break {START};continue;delete;watch out[50];continue")[4]
    assert stop.startswith(f"Watchpoint 2: out[50] was 0 and is {50 * 6 + 4 - 7},")
    assert "thread (50,0,0)" in stop


def test_a_watchpoint_on_an_array_names_the_element(command):
    answers = debug(command, f"break {START};continue;delete;watch limits::history;continue;p/x -history[30];continue")
    assert answers[4].startswith("Watchpoint 2: limits::history[30] was 0 and is 24,")
    assert answers[5] == "-history[30] = 0xffffffe8\n"
    assert "Watchpoint 2:" not in answers[6]


def test_a_breakpoint_on_a_function_stops_once_in_each_call(command):
    stops = debug(command, "thread 3;break scaled" + ";continue" * 5)[2:7]
    assert ["Breakpoint 1" in stop for stop in stops] == [True] * 4 + [False]


def test_a_function_that_stays_a_call_has_its_parameters_at_a_breakpoint(command):
    answers = debug(command, "thread 0;break factorial if n < 3;continue;print n;continue;print n;continue")
    assert [answers[3], answers[5]] == ["n = 2\n", "n = 1\n"]
    assert "Breakpoint" not in answers[6]


def test_a_line_stops_once_although_the_compiler_puts_code_with_no_line_in_it(command):
    stops = debug(command, f"thread 0;break {line_of('choice', SOURCE)};continue;continue")[2:4]
    assert ["Breakpoint 1" in stop for stop in stops] == [True, False]


@pytest.mark.parametrize("place", ["13 when j", "13if j==5", "a.cu:13 thread 3"])
def test_words_after_a_line_are_refused(command, place):
    assert debug(command, f"break {place}")[0] == "error: only 'if EXPRESSION' can follow the line\n"


def test_a_watchpoint_follows_a_variable_of_one_thread(command):
    stops = debug(command, f"thread 3;break {LOOP};continue;delete;watch sum;continue;continue")[5:7]
    assert [stop.partition(",")[0] for stop in stops] == [
        "Watchpoint 2: sum was 0 and is 1",
        "Watchpoint 2: sum was 1 and is 5",
    ]


def test_a_condition_is_never_ignored(arch, tmp_path):
    command = launch(ptx_with_lines(SOURCE, "clang"), tmp_path, arch)
    malformed, _, stop = debug(command, f"break {LAST} if rank ==;break {LAST} if rank == 5;continue")[:3]
    assert malformed == "error: the expression ends too soon\n"
    assert "no register or variable 'rank'; the source's variables need nvcc -G" in stop


def test_damaged_descriptions_of_variables_are_left_out(arch, tmp_path):
    """The unit's first attribute is a block of 2 GiB, and its second a number of any length."""
    text = ptx_with_lines(SOURCE, "clang").read_text().partition(".section")[0]
    text += ".section .debug_abbrev {\n.b8 1, 17, 0, 2, 4, 58, 15, 0, 0, 0\n}\n"
    text += ".section .debug_info {\n.b32 13\n.b8 2, 0\n.b32 0\n.b8 8, 1\n.b32 0x7fffffff\n.b8 0\n}\n"
    (damaged := tmp_path / "damaged.ptx").write_text(text)
    _, _, answer = debug(launch(damaged, tmp_path, arch), f"break {LAST};continue;print rank")[:3]
    assert "no register or variable 'rank'" in answer
