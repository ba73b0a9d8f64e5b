"""Graphs of a convolution, sums and an activation, as XLA builds them."""

import numpy as np
import pytest
from support import dnn as api
from support.dnn import DESCRIPTOR, DOUBLE, Node
from test_convolution import CASES, execute, operation_node, tensor_node

# The mode and attributes of each, and what it means.
ACTIVATIONS = {
    "identity": (21, {}, lambda x: x),
    "relu": (100, {}, lambda x: np.maximum(x, 0)),
    "relu6": (100, {4: (DOUBLE, 6)}, lambda x: np.clip(x, 0, 6)),
    "leaky": (100, {5: (DOUBLE, 0.25)}, lambda x: np.where(x > 0, x, x / 4)),
    "elu": (103, {}, lambda x: np.where(x > 0, x, np.expm1(x))),
}


def pointwise(dnn, mode, x, y, b=None, settings=(), factors=()):
    function = Node(dnn, 0, {0: (api.POINTWISE_MODE, mode), 1: (api.DATA_TYPE, 0)} | dict(settings))
    nodes = {name: (DESCRIPTOR, node) for name, node in enumerate([function, x, b, y], 750) if node}
    return Node(dnn, 13, nodes | {name: (api.FLOAT, value) for name, value in enumerate(factors, 754)})


@pytest.mark.parametrize(
    ("activation", "type_name", "residual"),
    [*((name, "f32", 0.5) for name in ACTIVATIONS), ("relu", "f16", 0.5), ("relu", "f32", 0)],
)
def test_sums_and_an_activation(dnn, activation, type_name, residual):
    case, (mode, settings, meaning) = CASES["strided"], ACTIVATIONS[activation]
    x, w, bias = (dnn.tensor(shape, type_name) for shape in (case.x, case.w, (1, case.y[1], 1, 1)))
    y, z = dnn.unset(case.y, type_name), (dnn.tensor if residual else dnn.unset)(case.y, type_name)
    tensors = dict(enumerate([x, w, z, bias, y]))
    nodes = [tensor_node(dnn, tensor, number) for number, tensor in tensors.items()]
    between = [tensor_node(dnn, y, number, {907: (api.BOOLEAN, 1)}) for number in (5, 6, 7)]
    operations = [
        pointwise(dnn, mode, between[2], nodes[4], settings=settings),
        operation_node(dnn, case, "Forward", [*nodes[:2], between[0]], type_name),
        pointwise(dnn, 0, between[0], between[1], nodes[2], factors=(2, residual)),
        pointwise(dnn, 0, nodes[3], between[2], between[1]),
    ]
    execute(dnn, operations, tensors)
    product = case.reference(x.values, w.values, np.zeros(case.y))[0]
    y.check(meaning(2 * product + (residual and residual * z.values) + bias.values))
