"""Convolution and its gradients, through the graph API and the legacy one."""

import ctypes
import os
import subprocess
import sys
from ctypes import byref, c_int, c_size_t, c_void_p
from dataclasses import dataclass

import numpy as np
import pytest
from support import dnn as api
from support import nvidia, paths
from support.dnn import BAD_PARAM, CODES, DESCRIPTOR, INT64, NOT_SUPPORTED, Node, arithmetic, factor, ints, refused

PASSES = ["Forward", "BackwardData", "BackwardFilter"]


@dataclass
class Case:
    x: tuple
    w: tuple
    padding: tuple = (0, 0)
    stride: tuple = (1, 1)
    dilation: tuple = (1, 1)
    flips: bool = False
    padding_after: tuple = None

    def __post_init__(self):
        self.padding_after = self.padding_after or self.padding
        self.groups = self.x[1] // self.w[1]
        axes = zip(self.x[2:], self.w[2:], self.padding, self.padding_after, self.stride, self.dilation, strict=True)
        self.y = (self.x[0], self.w[0], *((n + p + q - (t - 1) * d - 1) // s + 1 for n, t, p, q, s, d in axes))

    def reference(self, x, w, dy):
        """y, dx and dw, tap by tap."""
        padded = np.pad(x, [(0, 0), (0, 0), *zip(self.padding, self.padding_after, strict=True)])
        y, dx, dw = np.zeros(self.y), np.zeros(padded.shape), np.zeros(self.w)

        def grouped(values):
            return values.reshape(len(values), self.groups, values.shape[1] // self.groups, -1)

        for tap in np.ndindex(self.w[2:]):
            steps = zip(tap, self.dilation, self.stride, self.y[2:], strict=True)
            window = (..., *(slice(t * d, t * d + (n - 1) * s + 1, s) for t, d, s, n in steps))
            element = (..., *(-1 - t if self.flips else t for t in tap))
            weights, inputs = w[element].reshape(self.groups, -1, self.w[1]), grouped(padded[window])
            y += (weights @ inputs).reshape(self.y)
            dx[window] += (weights.swapaxes(1, 2) @ grouped(dy)).reshape(dx[window].shape)
            dw[element] = (grouped(dy) @ inputs.swapaxes(2, 3)).sum(0).reshape(self.w[:2])
        return y, dx[(..., *(slice(p, p + n) for p, n in zip(self.padding, self.x[2:], strict=True)))], dw

    def descriptor(self, dnn, type_name):
        geometry = map(ints, (self.padding, self.stride, self.dilation))
        result = dnn.make(
            "Convolution", "Nd", len(self.stride), *geometry, int(not self.flips), CODES[arithmetic(type_name)]
        )
        dnn.call("SetConvolutionGroupCount", result, self.groups)
        dnn.call("SetConvolutionMathType", result, api.FMA_MATH if type_name == "f32" else api.DEFAULT_MATH)
        return result


CASES = {
    "plain": Case((2, 8, 9, 8), (5, 8, 3, 3), (1, 1)),
    "strided": Case((2, 3, 9, 8), (4, 3, 3, 4), (2, 1), (2, 3)),
    "dilated": Case((1, 2, 11, 12), (3, 2, 3, 3), (1, 3), (2, 4), (3, 2)),
    "grouped": Case((2, 12, 5, 4), (6, 4, 2, 3), (0, 1), (1, 2)),
    "depthwise": Case((2, 4, 5, 5), (4, 1, 3, 3), (1, 1)),
    "pointwise": Case((2, 6, 3, 4), (8, 3, 1, 1)),
    "pointwise images": Case((3, 5, 6, 6), (4, 5, 1, 1)),
    "skipping": Case((2, 4, 6, 5), (3, 4, 1, 1), stride=(2, 2)),
    "one pixel": Case((1, 5, 3, 3), (4, 5, 3, 3)),
    "flipped": Case((1, 3, 7, 6), (2, 3, 3, 2), (1, 0), (2, 1), (1, 2), flips=True),
    "volume": Case((2, 4, 4, 5, 3), (4, 2, 2, 3, 2), (1, 0, 1), (2, 1, 1), (1, 2, 1)),
}


class Performance(ctypes.Structure):
    _fields_ = [("algorithm", c_int), ("status", c_int), ("time", c_int), ("bytes", c_size_t), ("rest", c_int * 5)]


def through_legacy(dnn, case, name, x, w, y, alpha, beta):
    filtered = w.filter, w
    first, second, result = {"Forward": (x, filtered, y), "BackwardData": (filtered, y, x)}.get(name, (x, y, filtered))
    first, second, result, convolution = [*first], [*second], [*result], case.descriptor(dnn, x.type_name)
    descriptors = first[0], second[0], convolution, result[0]
    getattr(dnn, f"GetConvolution{name}Algorithm_v7")(
        *descriptors, 1, byref(count := c_int()), byref(best := Performance())
    )
    assert (count.value, best.status) == (1, 0)
    workspace = dnn.space_for(f"GetConvolution{name}WorkspaceSize", *descriptors, best.algorithm)
    alpha, beta = factor(alpha, x.type_name), factor(beta, x.type_name)
    getattr(dnn, f"Convolution{name}")(alpha, *first, *second, convolution, best.algorithm, *workspace, beta, *result)


def tensor_node(dnn, tensor, number, more=()):
    attributes = {901: (api.DATA_TYPE, CODES[tensor.type_name]), 902: (INT64, *tensor.shape), 906: (INT64, number)}
    return Node(dnn, 17, attributes | {903: (INT64, *tensor.strides), 900: (INT64, 16)} | dict(more))


def operation_node(dnn, case, name, nodes, type_name, alpha=1, beta=0):
    """`nodes` are those of x, w and y."""
    lists = {102: case.dilation, 103: case.stride, 104: case.padding_after, 105: case.padding, 106: [len(case.stride)]}
    modes = {100: (api.DATA_TYPE, CODES[arithmetic(type_name)]), 101: (api.CONVOLUTION_MODE, int(not case.flips))}
    convolution = Node(dnn, 1, modes | {number: (INT64, *values) for number, values in lists.items()})
    kind, first = {"Forward": (10, 700), "BackwardData": (12, 706), "BackwardFilter": (11, 712)}[name]
    real = api.DOUBLE if type_name == "f64" else api.FLOAT
    values = [
        (real, alpha),
        (real, beta),
        *((DESCRIPTOR, node) for node in (convolution, nodes[1], nodes[0], nodes[2])),
    ]
    return Node(dnn, kind, dict(enumerate(values, first)))


def configurations(dnn, *operations):
    graph = Node(dnn, 15, {800: (api.HANDLE, dnn.handle), 801: (DESCRIPTOR, *operations)})
    heuristics = Node(dnn, 4, {200: (api.HEURISTICS_MODE, 0), 201: (DESCRIPTOR, graph)})
    return heuristics, heuristics.children(202, 3)


def execute(dnn, operations, tensors):
    """`tensors` are by their numbers."""
    _, choices = configurations(dnn, *operations)
    if paths.ON_NVIDIA and not choices:
        pytest.skip("NVIDIA's library has no engine")
    plan = Node(dnn, 5, {400: (api.HANDLE, dnn.handle), 401: (DESCRIPTOR, choices[0])})
    workspace, _ = dnn.space(plan.integer(402))
    addresses = {1000: (INT64, *tensors), 1001: (api.POINTER, *tensors.values()), 1003: (api.POINTER, workspace)}
    dnn.BackendExecute(plan, Node(dnn, 16, addresses))


def through_graph(dnn, case, name, x, w, y, alpha, beta):
    nodes = [tensor_node(dnn, tensor, number) for number, tensor in enumerate((x, w, y))]
    execute(dnn, [operation_node(dnn, case, name, nodes, x.type_name, alpha, beta)], {2: y, 0: x, 1: w})


def check(dnn, case, through, type_name, layouts, alpha=1, beta=0):
    shapes = case.x, case.w, case.y
    given = [dnn.tensor(shape, type_name, layout) for shape, layout in zip(shapes, layouts, strict=True)]
    for name, place, expected in zip(PASSES, (2, 0, 1), case.reference(*(t.values for t in given)), strict=True):
        result = (dnn.tensor if beta else dnn.unset)(shapes[place], type_name, layouts[place])
        through(dnn, case, name, *given[:place], result, *given[place + 1 :], alpha, beta)
        # NVIDIA's first choice of engine may use TF32.
        roundings = 2**14 if paths.ON_NVIDIA and through is through_graph and type_name == "f32" else 2 if beta else 1
        result.check(alpha * expected + (beta * result.values if beta else 0), roundings)


@pytest.mark.parametrize("layout", ["first", "last"])
@pytest.mark.parametrize("case", CASES)
def test_shapes(dnn, case, layout):
    check(dnn, CASES[case], through_graph, "f32", [layout] * 3)


@pytest.mark.parametrize("layout", ["first", "last"])
@pytest.mark.parametrize("type_name", ["f16", "bf16", "f64"])
def test_types(dnn, type_name, layout):
    if paths.ON_NVIDIA and (type_name, layout) == ("f64", "last"):
        pytest.skip("NVIDIA's library lacks it")
    for case in "plain", "grouped":
        check(dnn, CASES[case], through_graph, type_name, [layout] * 3)


# Their channels fill whole slices of a product, so the windows are read in place.
IN_PLACE = {
    "plain": Case((2, 32, 7, 6), (64, 32, 3, 3), (1, 1)),
    "grouped": Case((2, 64, 7, 8), (64, 32, 3, 2), (2, 1), (2, 1), (1, 3), flips=True),
    "volume": Case((1, 64, 3, 4, 5), (5, 64, 2, 3, 2), (1, 0, 1), (1, 1, 2), (1, 1, 1), padding_after=(0, 2, 1)),
    "large tiles": Case((3, 32, 26, 25), (120, 32, 2, 1), (1, 0)),
}


@pytest.mark.parametrize(
    ("type_name", "layouts"),
    [("f16", "last last last"), ("bf16", "first first first"), ("f32", "first last last"), ("f32", "gaps gaps first")],
)
@pytest.mark.parametrize("case", IN_PLACE)
def test_windows_that_are_read_in_place(dnn, case, type_name, layouts):
    if paths.ON_NVIDIA and len(set(layouts.split())) > 1:
        pytest.skip("NVIDIA's library lacks some of these")
    check(dnn, IN_PLACE[case], through_graph, type_name, layouts.split(), *[2, 1] * (case == "grouped"))


@pytest.mark.parametrize("case", ["strided", "skipping", "flipped", "grouped", "volume"])
def test_the_legacy_api_blends_with_the_result(dnn, case):
    check(dnn, CASES[case], through_legacy, "f32", ["first"] * 3, 0.5, -2)


@nvidia.skip("NVIDIA's library lacks some of these")
@pytest.mark.parametrize(
    ("case", "layouts"),
    [
        (CASES["grouped"], ("gaps", "gaps", "gaps")),
        (CASES["pointwise"], ("gaps", "last", "first")),
        (CASES["plain"], ("first", "last", "gaps")),
        (CASES["plain"], ("last", "first", "last")),
        (Case((2, 3, 9), (4, 3, 4), (0,), (2,), (1,), padding_after=(3,)), ("first", "first", "last")),
    ],
)
def test_mixed_layouts_and_uneven_padding(dnn, case, layouts):
    check(dnn, case, through_graph, "f16", layouts, 2, 1)


@pytest.mark.sweep
def test_an_input_that_is_unfolded_in_parts(dnn):
    check(dnn, Case((1, 32, 40, 40), (1, 32, 13, 13), (6, 6)), through_legacy, "f64", ["last"] * 3, 1, 1)


@pytest.mark.parametrize("type_name", ["f32", "f16"])
def test_bias_and_activation(dnn, type_name):
    case = CASES["plain"]
    x, w, z, bias = (dnn.tensor(shape, type_name) for shape in (case.x, case.w, case.y, (1, case.y[1], 1, 1)))
    y, relu, convolution = (
        dnn.unset(case.y, type_name),
        dnn.make("Activation", "", 1, 0, 0.0),
        case.descriptor(dnn, type_name),
    )
    workspace = dnn.space_for(
        "GetConvolutionForwardWorkspaceSize", x.descriptor, w.filter, convolution, y.descriptor, 1
    )
    two, half = factor(2, type_name), factor(0.5, type_name)
    dnn.ConvolutionBiasActivationForward(two, *x, w.filter, w, convolution, 1, *workspace, half, *z, *bias, relu, *y)
    y.check(np.maximum(2 * case.reference(x.values, w.values, z.values)[0] + z.values / 2 + bias.values, 0))
    dnn.ConvolutionBackwardBias(two, *z, half, *bias)
    bias.check(2 * z.values.sum((0, 2, 3), keepdims=True) + bias.values / 2)


def test_a_call_without_workspace_follows_the_stream_into_a_graph(dnn, gpu):
    case, stream, graph, executable = CASES["strided"], c_void_p(), c_void_p(), c_void_p()
    x, w, y = (dnn.tensor(shape, "f32") for shape in (case.x, case.w, case.y))
    one = factor(1, "f32")
    gpu.call("cuStreamCreate", byref(stream), 1)
    dnn.SetStream(stream)
    gpu.call("cuStreamBeginCapture_v2", stream, 2)
    dnn.ConvolutionForward(one, *x, w.filter, w, case.descriptor(dnn, "f32"), 0, None, c_size_t(0), one, *y)
    gpu.call("cuStreamEndCapture", stream, byref(graph))
    y.check(y.values, 0)
    gpu.call("cuGraphInstantiateWithFlags", byref(executable), graph, c_size_t(0))
    for _ in range(2):
        gpu.call("cuGraphLaunch", executable, stream)
    y.check(y.values + 2 * case.reference(x.values, w.values, y.values)[0])


def test_bad_arguments(dnn):
    case = CASES["grouped"]
    x, w, y = (dnn.tensor(shape, "f32") for shape in (case.x, case.w, case.y))
    one, convolution = factor(1, "f32"), case.descriptor(dnn, "f32")
    sizes, results = api.outputs(4)
    dnn.call("GetConvolution2dForwardOutputDim", convolution, x.descriptor, w.filter, *results)
    assert tuple(size.value for size in sizes) == case.y
    good = [one, *x, w.filter, w, convolution, 0, None, c_size_t(0), one, *y]
    for place, bad in (0, None), (1, None), (2, None), (5, CASES["plain"].descriptor(dnn, "f32")), (10, x.descriptor):
        with refused(BAD_PARAM):
            dnn.ConvolutionForward(*good[:place], bad, *good[place + 1 :])
    for geometry in (-1, 0, 1, 1, 1, 1), (0, 0, 0, 1, 1, 1), (0, 0, 1, 1, 1, 0):
        with refused(BAD_PARAM):
            dnn.make("Convolution", "2d", *geometry, 1, 0)
    with refused(BAD_PARAM):
        operation_node(dnn, case, "Forward", [tensor_node(dnn, t, i) for i, t in enumerate((x, w, x))], "f32")
    with refused(BAD_PARAM):
        Node(dnn, 17, {906: (INT64, 1)})
    with refused(BAD_PARAM):
        Node(dnn, 15).set(801, DESCRIPTOR, Node(dnn, 10))


@nvidia.skip("NVIDIA's library has an engine")
def test_any_other_graph_has_no_engine(dnn):
    case = CASES["plain"]
    x, w, y = (dnn.tensor(shape, "f32") for shape in (case.x, case.w, case.y))
    between = tensor_node(dnn, y, 3, {907: (api.BOOLEAN, 1)})
    convolution = operation_node(dnn, case, "Forward", [tensor_node(dnn, x, 0), tensor_node(dnn, w, 1), between], "f32")
    relu = Node(dnn, 0, {0: (api.POINTWISE_MODE, 100), 1: (api.DATA_TYPE, 0)})
    pointwise = Node(
        dnn, 13, {750: (DESCRIPTOR, relu), 751: (DESCRIPTOR, between), 753: (DESCRIPTOR, tensor_node(dnn, y, 2))}
    )
    for operations in [convolution, pointwise], [pointwise], [convolution]:
        heuristics, choices = configurations(dnn, *operations)
        (graph,) = heuristics.children(201, 15)
        assert choices == [] and graph.integer(802) == 0
        with refused(NOT_SUPPORTED):
            Node(dnn, 2, {1300: (DESCRIPTOR, graph), 1301: (INT64, 0)})


@nvidia.skip("The trace is ours")
def test_the_trace_says_what_served_a_call_and_sonames_share_handles():
    script = """
import ctypes
from support import paths
from support.cuda import Gpu
from support.dnn import Dnn, factor
dnn = Dnn(Gpu())
x = dnn.tensor((1, 1, 2, 2), "f32")
descriptor, dnn.library = x.descriptor, ctypes.CDLL(paths.DROP_INS / "libcudnn_ops.so.9")
dnn.ScaleTensor(descriptor, x, factor(3, "f32"))
x.check(3 * x.values)
"""
    variables = os.environ | {"PTX2AMD_TRACE": "1", "PYTHONPATH": str(paths.ROOT / "test")}
    done = subprocess.run([sys.executable, "-c", script], env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    (line,) = (line for line in done.stderr.splitlines() if "cudnnScaleTensor(" in line)
    assert 'servedBy="built-in kernels") = CUDNN_STATUS_SUCCESS' in line
