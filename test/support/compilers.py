"""Asks NVIDIA's compiler libraries for cubins, as their clients do."""

from ctypes import byref, c_char_p, c_size_t, c_void_p, create_string_buffer

CUBIN, PTX, LTO_IR = 1, 2, 3


def call(function, *arguments):
    status = function(*arguments)
    assert status == 0, f"{function.__name__} returned {status}"


def words(options):
    return len(options), (c_char_p * len(options))(*map(str.encode, options))


def fetch(size_of, contents_of, handle):
    size = c_size_t()
    call(size_of, handle, byref(size))
    result = create_string_buffer(size.value)
    call(contents_of, handle, result)
    return result.raw


def nvrtc(library, source, *options, result="CUBIN"):
    program = c_void_p()
    call(library.nvrtcCreateProgram, byref(program), source.encode(), b"k.cu", 0, None, None)
    call(library.nvrtcCompileProgram, program, *words(["-arch=sm_80", *options]))
    return fetch(library[f"nvrtcGet{result}Size"], library[f"nvrtcGet{result}"], program)


def link(library, inputs, *options):
    """Each input is a type and its bytes."""

    def function(name):
        return library[f"__nvJitLink{name}_13_0"]

    handle = c_void_p()
    call(function("Create"), byref(handle), *words(["-arch=sm_80", *options]))
    for kind, data in inputs:
        call(function("AddData"), handle, kind, data, c_size_t(len(data)), b"input")
    call(function("Complete"), handle)
    cubin = fetch(function("GetLinkedCubinSize"), function("GetLinkedCubin"), handle)
    call(function("Destroy"), byref(handle))
    return cubin


def ptx_compiler(library, ptx, *options):
    handle = c_void_p()
    call(library.nvPTXCompilerCreate, byref(handle), c_size_t(len(ptx)), ptx)
    call(library.nvPTXCompilerCompile, handle, *words(["--gpu-name=sm_80", *options]))
    return fetch(library.nvPTXCompilerGetCompiledProgramSize, library.nvPTXCompilerGetCompiledProgram, handle)
