"""A program's own module, compiled a kernel at a time from excerpts of its PTX."""

import ctypes
import struct

import numpy as np
import pytest
from support.cuda import CudaError
from support.programs import PTX, make_fatbin

HEADER = ".version 8.0\n.target sm_80\n.address_size 64\n"
INVALID_PTX = 218


@pytest.fixture
def load(gpu, monkeypatch, tmp_path):
    """Loads PTX files as a compiled program's start-up code hands them over."""
    monkeypatch.setenv("PTX2AMD_SPLIT", "1")
    monkeypatch.setenv("PTX2AMD_JOBS", "1")
    monkeypatch.setenv("PTX2AMD_CACHE_DIR", str(tmp_path))

    def load_files(*texts):
        fatbin = ctypes.create_string_buffer(make_fatbin(*[(PTX, 80, (HEADER + text).encode()) for text in texts]))
        return gpu.load(struct.pack("<IIQQ", 0x466243B1, 1, ctypes.addressof(fatbin), 0))

    return load_files


def kernel(name, body, linkage=".visible"):
    """It stores %r, and has %a, %x and %y to work with."""
    return f"""{linkage} .entry {name}(.param .u64 out) {{
  .reg .b64 %p, %a; .reg .b32 %r; .param .u32 %x; .param .u32 %y;
  {body}
  ld.param.u64 %p, [out]; st.u32 [%p], %r;
}}
"""


def function(name, value, linkage=""):
    return f"{linkage} .func (.param .u32 y) {name}(.param .u32 x) {{ st.param.u32 [y], {value}; ret; }}\n"


def call(callee, candidates=""):
    return f"st.param.u32 [%x], 0; call (%y), {callee}, (%x){candidates}; ld.param.u32 %r, [%y];"


INDIRECT = "shape: .callprototype (.param .u32 _) _ (.param .u32 _);" + call("%a", ", shape")


def results(module, *names):
    values = []
    for name in names:
        module.launch(name, out := np.zeros(1, np.int32))
        values.append(out[0])
    return values


def test_a_kernel_is_checked_only_when_it_is_used(load, capfd):
    long = kernel("long", "mov.u32 %r, 1;" + "\nadd.u32 %r, %r, 1; // }" * 99)
    table = ".global .u8 table[3] = {1,\n2,\n3};\n"
    text = long + table + ".func idle() { /* { */\n} .entry broken() { frobnicate.u32 %r; }\n"
    module = load(text)
    assert results(module, "long") == [100] and capfd.readouterr().err == ""
    with pytest.raises(CudaError) as caught:
        results(module, "broken")
    before = (HEADER + text).split("frobnicate")[0].split("\n")
    assert caught.value.status == INVALID_PTX
    assert capfd.readouterr().err.startswith(f"fatbin.compute_80.ptx:{len(before)}:{len(before[-1]) + 1}: error:")


def test_function_pointers_mean_the_same_in_every_kernel(load):
    text = "".join(function(f"f{i}", 10 + i) for i in range(5))
    text += ".func (.param .u32 y) other(.param .u32 x);\n.alias other, f4;\n"
    text += ".global .u64 chosen;\n.global .u64 table[] = {f2};\n"
    for name in ("f3", "other", "f0", "f1"):
        text += kernel(f"take_{name}", f"mov.u64 %a, {name}; st.global.u64 [chosen], %a; mov.u32 %r, 0;")
    text += kernel("apply", "ld.global.u64 %a, [chosen];" + INDIRECT)
    text += kernel("from_table", "ld.global.u64 %a, [table];" + call("%a", ", table"))
    text += kernel("by_alias", call("other"))
    module = load(text)
    for name, value in [("f1", 11), ("other", 14), ("f3", 13), ("f0", 10)]:
        assert results(module, f"take_{name}", "apply") == [0, value]
    assert results(module, "from_table", "by_alias") == [12, 14]


def test_variables_keep_their_names_sizes_and_values(load):
    def counter(start):
        return f".global .u32 count = {start}; atom.global.add.u32 %r, [count], 1;"

    text = ".const .u32 sized[] = {5, 6, 7}, plain[2] = {8, 9};\n" + kernel("a", counter(10)) + kernel("b", counter(20))
    text += kernel("last", "ld.const.u32 %r, [plain+4];")
    text += kernel("inside", ".reg .pred %q; cvta.const.u64 %a, sized+8; isspacep.const %q, %a; selp.u32 %r, 1, 0, %q;")
    assert results(load(text), "b", "a", "b", "a", "last", "inside") == [20, 10, 21, 11, 9, 1]


def test_a_short_address_of_a_constant_passes_between_kernels(load):
    text = ".const .u32 values[2] = {3, 4};\n.global .u32 place;\n"
    text += kernel("give", "mov.u32 %r, values; st.global.u32 [place], %r; mov.u32 %r, 0;")
    text += kernel("take", "ld.global.u32 %r, [place]; cvt.u64.u32 %a, %r; ld.const.u32 %r, [%a+4];")
    assert results(load(text), "give", "take") == [0, 4]


def test_linked_files_keep_their_private_names_apart(load):
    def private(value):
        return f".global .u32 v = {value};\n" + kernel("k", "ld.global.u32 %r, [v];", linkage="")

    declared = ".extern .func (.param .u32 y) f(.param .u32 x)\n.extern .global .u64 chosen;\n"
    first = (
        private(1) + declared + kernel("apply", "ld.global.u64 %a, [chosen];" + INDIRECT) + kernel("call_f", call("f"))
    )
    second = private(2) + function("f", 7, ".visible") + function("g", 8) + ".visible .global .u64 chosen;\n"
    second += kernel("take", "mov.u64 %a, g; st.global.u64 [chosen], %a; mov.u32 %r, 0;")
    assert results(load(first, second), "k$1", "k", "call_f", "take", "apply") == [2, 1, 7, 0, 8]


def test_text_that_never_ends_is_left_to_the_compiler(load, capfd):
    with pytest.raises(CudaError):
        load(kernel("k", "mov.u32 %r, 1;") + ".entry cut() {\n")
    assert "is it cut short?" in capfd.readouterr().err


def test_a_body_that_only_the_compiler_can_explain_is_left_to_it(load, capfd):
    with pytest.raises(CudaError):
        results(load(kernel("good", "mov.u32 %r, 1;") + kernel("bad", "mov.u32 %r, %r.source_begin;")), "bad")
    assert "is it cut short?" in capfd.readouterr().err
