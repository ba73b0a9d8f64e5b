"""What the compiler's note asks of the runtime."""

import numpy as np
import pytest
from support.runtime import Failure, view


def test_kernel_description(rt, compile_ptx):
    module = rt.load(compile_ptx())
    info = rt.kernel_info(module, "large")
    assert (info.param_bytes, info.ptx_version, info.sm, info.has_code) == (32008, 81, 80, 1)
    rt.run(module, "exact", block=(8, 4))
    with pytest.raises(Failure, match=r"requires the block \(8, 4, 1\)"):
        rt.run(module, "exact", block=32)


def test_the_note_of_a_later_release_is_refused(rt, compile_ptx):
    later = compile_ptx().replace(b"\xa7version\x02", b"\xa7version\x03")
    with pytest.raises(Failure, match="launch note has version 3, and this runtime reads 1 to 2"):
        rt.load(later)


def test_large_parameters_of_queued_launches_stay_apart(rt, compile_ptx):
    module, out, stream = rt.load(compile_ptx()), rt.alloc(4 * 5), rt.new_stream()
    for i in range(5):
        rt.run(module, "large", np.arange(8000, dtype=np.uint32) + i, out + 4 * i, stream=stream)
    rt.stream_destroy(stream)
    rt.device_synchronize(0)
    assert rt.download(out, 5).tolist() == [7999 + 2 * i for i in range(5)]


def test_managed_variable(rt, compile_ptx):
    module = rt.load(compile_ptx())
    value = view(rt.variable(module, "managed_sum").address, 1)
    assert value == [40]
    value[0] = 100
    rt.run(module, "bump")
    rt.device_synchronize(0)
    assert value == [105]


def test_objects_share_the_variables_of_another(rt, compile_ptx):
    variables = rt.load(compile_ptx("--variables=only"))
    with pytest.raises(Failure, match="NO_CODE"):
        rt.run(variables, "bump")
    code = compile_ptx("--variables=import", "--kernel", "bump")
    with pytest.raises(Failure, match="imports the variable"):
        rt.load(code)
    for _ in range(2):
        rt.run(rt.load(code, resolve=lambda name: rt.variable(variables, name).address), "bump")
    assert rt.download(rt.variable(variables, "total").address, 1) == [7]
    assert view(rt.variable(variables, "managed_sum").address, 1) == [40 + 5 + 6]


def test_grid_wider_than_hip_allows_is_split(open_runtime, compile_ptx):
    rt = open_runtime(hip=True, HIP_DOUBLE_GRID_WIDTH="8")
    out = rt.alloc(4 * 21)
    rt.run(rt.load(compile_ptx()), "blocks", out, grid=21, block=2)
    assert rt.download(out, 21).tolist() == [21000 + block for block in range(21)]
