"""Dynamic parallelism at the level of PTX. test/cuda/programs/children.cu has CUDA C++'s side."""

import ctypes

import numpy as np
import pytest
from support import nvidia
from support.programs import ptx2amd

pytestmark = nvidia.skip("there the PTX must be linked with libcudadevrt")

INVALID_VALUE, INVALID_CONFIGURATION, TAIL = 1, 9, 3
SHAPE = ".param .align 4 .b8 grid[12], .param .align 4 .b8 block[12], .param .b32 shared"
HEADER = f""".version 8.0
.target sm_80
.address_size 64
.extern .func (.param .b64 r) cudaGetParameterBuffer(.param .b64 alignment, .param .b64 size);
.extern .func (.param .b64 r) cudaGetParameterBufferV2(.param .b64 function, {SHAPE});
.extern .func (.param .b32 r) cudaLaunchDevice(.param .b64 function, .param .b64 buffer, {SHAPE}, .param .b64 stream);
.extern .func (.param .b32 r) __cudaCDP2LaunchDeviceV2_ptsz(.param .b64 buffer, .param .b64 stream);
.extern .func (.param .b32 r) cudaGetLastError();
.extern .func (.param .b64 r) cudaCGGetIntrinsicHandle(.param .b32 scope);
.extern .func (.param .b32 r) cudaCGSynchronize(.param .b64 handle, .param .b32 flags);
"""
REGISTERS = ".reg .b32 %r<6>; .reg .b64 %out, %buffer, %kernel, %d; .reg .pred %p;"


def shaped(call, grid, block, shared=0):
    """The call's arguments can name `grid`, `block` and `shared`."""
    stores = [
        f"st.param.b32 [{name} + {4 * i}], {size};"
        for name, sizes in (("grid", grid), ("block", block), ("shared", [shared]))
        for i, size in enumerate(sizes)
    ]
    return f"{{ {SHAPE.replace(',', ';')}; {' '.join(stores)} {call}; }}"


def launch(grid=(1, 1, 1), block=(1, 1, 1), shared=0, buffer="%buffer", stream=0):
    """Of %kernel. The status goes to %r0."""
    return shaped(
        f"call (%r0), cudaLaunchDevice, (%kernel, {buffer}, grid, block, shared, {stream})", grid, block, shared
    )


def buffer_with_out(size=8):
    return f"call (%buffer), cudaGetParameterBuffer, (8, {size}); st.u64 [%buffer], %out;"


def entry(name, body, more="", bounds=""):
    return f".entry {name}(.param .u64 out{more}) {bounds} {{ {REGISTERS} ld.param.u64 %out, [out]; {body} }}\n"


def appending(name, digit, bounds=""):
    return entry(name, f"ld.u32 %r0, [%out]; mad.lo.u32 %r0, %r0, 10, {digit}; st.u32 [%out], %r0;", bounds=bounds)


def test_each_thread_chooses_its_childs_shape_and_parameters(gpu):
    child = """ld.param.u8 %r0, [small]; ld.param.u32 %r1, [wide + 12]; mov.u32 %r2, %dynamic_smem_size;
      mad.lo.u32 %r0, %r0, %r1, %r2; red.add.u32 [%out], %r0;"""
    get_buffer = "call (%buffer), cudaGetParameterBufferV2, (%kernel, grid, block, shared)"
    parent = f"""mov.u32 %r1, %tid.x; mad.wide.u32 %out, %r1, 4, %out; rem.u32 %r2, %r1, 3; add.u32 %r3, %r1, 1;
      shl.b32 %r4, %r1, 4; mov.u64 %kernel, child;
      {shaped(get_buffer, (2, "%r2", 1), ("%r3", 1, 2), "%r4")}
      st.u64 [%buffer], %out; st.u8 [%buffer + 8], %r1; st.u32 [%buffer + 28], 1000;
      call (%r0), __cudaCDP2LaunchDeviceV2_ptsz, (%buffer, 0); red.add.u32 [%out], %r0;"""
    more = ", .param .u8 small, .param .align 16 .b8 wide[16]"
    out = np.zeros(70, np.uint32)
    gpu.load(HEADER + entry("child", child, more) + entry("parent", parent)).launch("parent", out, block=len(out))
    assert out.tolist() == [4 * (t % 3) * (t + 1) * 1016 * t if t % 3 else INVALID_CONFIGURATION for t in range(70)]


def test_launches_that_fail(gpu):
    attempts = [
        ("mov.u64 %kernel, plain;" + launch(buffer=0), 0),
        ("mov.u64 %kernel, exact;" + launch(block=(2, 1, 1), buffer=0), INVALID_VALUE),
        (buffer_with_out() + launch(block=(1, 2, 1)), INVALID_CONFIGURATION),
        (launch(grid=(1, 65536, 1), block=(2, 1, 1)), INVALID_CONFIGURATION),
        ("call (%r0), cudaGetLastError, ();", INVALID_CONFIGURATION),
        ("call (%r0), cudaGetLastError, ();", 0),
        (launch(block=(2, 1, 1)), 0),
        (launch(block=(2, 1, 1)), INVALID_VALUE),  # The buffer has been used.
        (launch(block=(2, 1, 1), buffer="%out"), INVALID_VALUE),
    ]
    body = "".join(f"{text} st.u32 [%out + {4 + 4 * i}], %r0;" for i, (text, _) in enumerate(attempts))
    exact = entry("exact", "red.add.u32 [%out], 1;", bounds=".reqntid 2")
    out = np.zeros(1 + len(attempts), np.uint32)
    gpu.load(HEADER + ".entry plain() {}\n" + exact + entry("parent", body)).launch("parent", out)
    assert out.tolist() == [2, *(status for _, status in attempts)]


def test_large_parameters_pass_down_the_generations(gpu):
    body = f"""ld.param.u32 %r1, [rest + 4000]; ld.u32 %r0, [%out]; mad.lo.u32 %r0, %r0, 10, %r1; st.u32 [%out], %r0;
      sub.u32 %r1, %r1, 1; setp.eq.u32 %p, %r1, 0; @%p ret;
      {buffer_with_out(4012)} st.u32 [%buffer + 4008], %r1; mov.u64 %kernel, large; {launch()}"""
    out = np.zeros(1, np.uint32)
    module = gpu.load(HEADER + entry("large", body, ", .param .align 4 .b8 rest[4004]"))
    module.launch("large", out, bytes(4000) + np.uint32(4).tobytes())
    assert out[0] == 4321


# `publish` takes the children's addresses, and `parent` only finds them in memory, and launches through a pointer.
BY_POINTER = (
    HEADER
    + ".global .u64 kernels[2];\n"
    + appending("unused", 9)
    + appending("one", 1)
    + appending("two", 2)
    + entry("publish", "mov.u64 %d, two; st.u64 [kernels], %d; mov.u64 %d, one; st.u64 [kernels + 8], %d;")
    + f""".func start(.reg .b64 %out, .reg .b64 %kernel, .reg .b64 %stream) {{
      .reg .b32 %r0; .reg .b64 %buffer; {buffer_with_out()} {launch(stream="%stream")} }}"""
    + entry(
        "parent",
        f"ld.u64 %kernel, [kernels]; call start, (%out, %kernel, {TAIL}); ld.u64 %kernel, [kernels + 8]; CALL",
    )
)
INDIRECTLY = (
    "mov.u64 %d, start; type: .callprototype _(.reg .b64 _, .reg .b64 _, .reg .b64 _); call %d, ARGUMENTS, type;"
)


@pytest.mark.parametrize("split", ["0", "1"])
@pytest.mark.parametrize("call", ["call start, ARGUMENTS;", INDIRECTLY], ids=["direct", "indirect"])
def test_a_kernels_address_is_a_value(gpu, monkeypatch, split, call):
    monkeypatch.setenv("PTX2AMD_SPLIT", split)
    module = gpu.load(BY_POINTER.replace("CALL", call).replace("ARGUMENTS", "(%out, %kernel, 0)"))
    out = np.zeros(1, np.uint32)
    module.launch("publish", out)
    module.launch("parent", out)
    assert out[0] == 12


def test_a_kernel_that_launches_nothing_is_not_changed(tmp_path):
    def code_of_one(name, ptx):
        (tmp_path / name).write_text(ptx)
        return ptx2amd(tmp_path / name, "--arch=gfx942", "--kernel=one", "--emit=asm", "-o", "-").stdout

    beside = code_of_one("beside.ptx", BY_POINTER.replace("CALL", ""))
    assert beside == code_of_one("alone.ptx", HEADER + ".global .u64 kernels[2];\n" + appending("one", 1))


def test_the_launch_runtime_alone_refuses_a_parent(tmp_path):
    (tmp_path / "k.ptx").write_text(BY_POINTER.replace("CALL", ""))
    done = ptx2amd("launch", tmp_path / "k.ptx", "parent", "zeros:4", check=False)
    assert done.returncode and "'parent' calls CUDA's device runtime" in done.stderr


def test_the_runtimes_grid_barrier(gpu):
    """Numba's grid.sync(). In each round, a thread takes the value of the same thread of the next block, plus one."""
    blocks, threads, rounds = 3, 96, 4
    meet = "call (%r5), cudaCGSynchronize, (%d, 0);"
    body = f"""call (%d), cudaCGGetIntrinsicHandle, (1); mov.u32 %r0, %ctaid.y; mov.u32 %r1, %tid.x;
      mad.lo.u32 %r0, %r0, {threads}, %r1; add.u32 %r1, %r0, {threads}; rem.u32 %r1, %r1, {blocks * threads};
      mad.wide.u32 %buffer, %r1, 4, %out; mad.wide.u32 %out, %r0, 4, %out; mov.u32 %r2, {rounds};
      again: ld.u32 %r3, [%buffer]; {meet} add.u32 %r3, %r3, 1; st.u32 [%out], %r3; {meet}
      sub.u32 %r2, %r2, 1; setp.ne.u32 %p, %r2, 0; @%p bra again;"""
    values = np.arange(blocks * threads, dtype=np.uint32) * 10
    pointer, kernel = gpu.upload(values), ctypes.c_void_p()
    gpu.call("cuModuleGetFunction", ctypes.byref(kernel), gpu.load(HEADER + entry("k", body)).handle, b"k")
    arguments = (ctypes.c_void_p * 1)(ctypes.addressof(pointer))
    gpu.call("cuLaunchCooperativeKernel", kernel, 1, blocks, 1, threads, 1, 1, 0, None, arguments)
    gpu.download(pointer, got := np.zeros_like(values))
    np.testing.assert_array_equal(got, np.roll(values, -rounds * threads) + rounds)
