"""Recurrent networks, against the equations in cuDNN's manual."""

from ctypes import byref, c_float, c_int, c_size_t, c_uint64, c_void_p
from dataclasses import dataclass

import numpy as np
import pytest
from support import nvidia
from support.blas import stored
from support.dnn import BAD_PARAM, CODES, DEFAULT_MATH, FMA_MATH, Tensor, arithmetic, gradient, ints, refused

RELU, TANH, LSTM, GRU = range(4)
NO_BIAS, INPUT_BIAS, BOTH_BIASES, RECURRENT_BIAS = range(4)
BY_STEP, PACKED, BY_SEQUENCE = range(3)
INFERENCE, TRAINING = range(2)
ADD, PADDING = 0, 7


def logistic(x):
    return 1 / (1 + np.exp(-x))


@dataclass
class Network:
    cell: int
    type_name: str = "f32"
    layers: int = 1
    directions: int = 1
    lengths: tuple = (3, 3)
    layout: int = BY_STEP
    biases: int = BOTH_BIASES
    inputs: int = 2
    hidden: int = 3
    outputs: int = 3

    def describe(self, dnn, dropout=0):
        self.dnn, self.steps, self.gates = dnn, max(self.lengths), {LSTM: 4, GRU: 3}.get(self.cell, 1)
        self.descriptor, self.bytes, drop = dnn.create("RNN"), c_size_t(), dnn.create("Dropout")
        states = dnn.space_for("DropoutGetStatesSize") if dropout else (None, c_size_t(0))
        dnn.call("SetDropoutDescriptor", drop, dnn.handle, c_float(dropout), *states, c_uint64(5))
        modes = 0, self.cell, self.biases, self.directions - 1, 0
        types = (
            CODES[self.type_name],
            CODES[arithmetic(self.type_name)],
            FMA_MATH if self.type_name == "f32" else DEFAULT_MATH,
        )
        sizes = self.inputs, self.hidden, self.outputs, self.layers
        dnn.call("SetRNNDescriptor_v8", self.descriptor, *modes, *types, *sizes, drop, int(self.layout != PACKED))
        dnn.GetRNNWeightSpaceSize(self.descriptor, byref(self.bytes))
        self.element = stored([0], self.type_name).itemsize
        self.weights = Tensor(dnn, dnn.random.uniform(-1, 1, self.bytes.value // self.element), self.type_name)
        self.places = [
            [self.find(layer, part) for part in range(2 * self.gates + (self.cell == LSTM))]
            for layer in range(self.layers * self.directions)
        ]
        self.present = np.arange(self.steps)[:, None] < self.lengths
        self.device_lengths = dnn.gpu.upload(ints(self.lengths))
        self.x_descriptor, self.y_descriptor = map(self.sequences, (self.inputs, self.directions * self.outputs))
        return self

    def find(self, layer, part):
        """The indices of a matrix and of its bias among the weights, or None."""
        found = [(self.dnn.create("Tensor"), c_void_p()) for _ in range(2)]
        results = [each for descriptor, address in found for each in (descriptor, byref(address))]
        self.dnn.GetRNNWeightParams(self.descriptor, layer, self.bytes, self.weights, part, *results)

        def indices(descriptor, address):
            self.dnn.call(
                "GetTensorNdDescriptor",
                descriptor,
                3,
                byref(c_int()),
                byref(c_int()),
                sizes := ints([0] * 3),
                ints([0] * 3),
            )
            first = (address.value - self.weights._as_parameter_.value) // self.element
            return first + np.arange(sizes.prod()).reshape(sizes[1:])

        return [indices(*each) if each[1] else None for each in found]

    def sequences(self, width):
        shape = self.steps, len(self.lengths), width, ints(self.lengths)
        return self.dnn.make(
            "RNNData", "", CODES[self.type_name], self.layout, *shape, stored([PADDING], self.type_name)
        )

    def arranged(self, values, padding):
        """From step, sequence and element to the caller's layout."""
        values = np.where(self.present[..., None], values, padding)
        return {BY_STEP: values, PACKED: values[self.present], BY_SEQUENCE: values.swapaxes(0, 1)}[self.layout]

    def spaces(self, mode):
        sizes = c_size_t(), c_size_t()
        self.dnn.GetRNNTempSpaceSizes(self.descriptor, mode, self.x_descriptor, *map(byref, sizes))
        return [each for size in sizes for each in reversed(self.dnn.space(size.value))]

    def forward(self, mode, spaces, x, y, hidden=(None,) * 3, cell=(None,) * 3):
        data = self.x_descriptor, x, self.y_descriptor, y
        self.dnn.RNNForward(
            self.descriptor, mode, self.device_lengths, *data, *hidden, *cell, self.bytes, self.weights, *spaces
        )

    def step(self, parts, x, h, c):
        sums = [
            (h if i >= self.gates else x) @ matrix.T + (0 if bias is None else bias[:, 0])
            for i, (matrix, bias) in enumerate(parts[: 2 * self.gates])
        ]
        total = [sums[i] + sums[i + self.gates] for i in range(self.gates)]
        if self.cell == LSTM:
            c = logistic(total[1]) * c + logistic(total[0]) * np.tanh(total[2])
            h, projection = logistic(total[3]) * np.tanh(c), parts[8][0]
            return h if projection is None else h @ projection.T, c
        if self.cell == GRU:
            update = logistic(total[1])
            return (1 - update) * np.tanh(sums[2] + logistic(total[0]) * sums[5]) + update * h, c
        return np.tanh(total[0]) if self.cell == TANH else total[0] * (total[0].real > 0), c

    def reference(self, x, hx, cx, weights):
        hy, cy = [], []
        for layer in range(self.layers):
            halves = [[None] * self.steps for _ in range(self.directions)]
            for direction, half in enumerate(halves):
                number = layer * self.directions + direction
                parts = [[None if at is None else weights[at] for at in part] for part in self.places[number]]
                state = hx[number], cx[number]
                for t in range(self.steps)[:: -1 if direction else 1]:
                    pairs = zip(self.step(parts, x[t], *state), state, strict=True)
                    state = [np.where(self.present[t, :, None], new, old) for new, old in pairs]
                    half[t] = state[0] * self.present[t, :, None]
                hy.append(state[0])
                cy.append(state[1])
            x = np.concatenate(halves, 2)
        return x, np.array(hy), np.array(cy)


@pytest.mark.parametrize(
    "network",
    [
        Network(RELU, layers=3, biases=INPUT_BIAS),
        Network(TANH, "f64", directions=2, lengths=(2, 4, 1), layout=BY_SEQUENCE, biases=NO_BIAS),
        Network(LSTM, layers=2, directions=2, lengths=(3, 2, 2), layout=PACKED),
        Network(LSTM, "f64", layers=2, directions=2, lengths=(1, 3), outputs=2),
        Network(LSTM, "f16", lengths=(3,)),
        Network(GRU, layers=2, directions=2, lengths=(2, 3)),
        Network(GRU, "f16", biases=RECURRENT_BIAS, layout=BY_SEQUENCE),
    ],
    ids=lambda network: f"{network.cell}-{network.type_name}",
)
def test_training_and_inference(dnn, network):
    n, type_name = network.describe(dnn), network.type_name
    batch, count = len(n.lengths), n.layers * n.directions
    xs, dys = (dnn.tensor((n.steps, batch, w), type_name).values for w in (n.inputs, n.directions * n.outputs))
    x, dy = (Tensor(dnn, n.arranged(values, 99), type_name) for values in (xs, dys))
    (hx, dhy, dhx), (cx, dcy, dcx) = (
        [dnn.tensor((count, batch, w), type_name) for _ in range(3)] for w in (n.outputs, n.hidden)
    )
    arguments = [xs, hx.values, cx.values, n.weights.values]
    expected = n.reference(*arguments)
    for mode in INFERENCE, TRAINING:
        y, hy, cy = (dnn.unset(like.shape, type_name) for like in (dy, hx, cx))
        n.forward(mode, spaces := n.spaces(mode), x, y, (*hx, hy), (*cx, cy))
        y.check(n.arranged(expected[0], PADDING), 4)
        hy.check(expected[1], 4)
        if n.cell == LSTM:
            cy.check(expected[2], 4)

    def gradient_of(place):
        def flat(value):
            return np.concatenate(n.reference(*arguments[:place], value, *arguments[place + 1 :]), None)

        return gradient(flat, arguments[place], np.concatenate([dys, dhy.values, dcy.values], None))

    dx, dw = Tensor(dnn, np.zeros(x.shape), type_name), dnn.tensor(n.weights.shape, type_name)
    first = n.descriptor, n.device_lengths, n.y_descriptor, y, dy, n.x_descriptor, dx
    dnn.RNNBackwardData_v8(*first, *hx, dhy, dhx, *cx, dcy, dcx, n.bytes, n.weights, *spaces)
    dnn.RNNBackwardWeights_v8(
        n.descriptor, ADD, n.device_lengths, n.x_descriptor, x, *hx, n.y_descriptor, y, n.bytes, dw, *spaces
    )
    dx.check(n.arranged(gradient_of(0), PADDING), 8)
    dhx.check(gradient_of(1), 8)
    if n.cell == LSTM:
        dcx.check(gradient_of(2), 8)
    dw.check(dw.values + gradient_of(3), 8)


@pytest.mark.parametrize("outputs", [3, 2])
def test_the_weights_are_in_nvidias_order(dnn, outputs):
    """Programs store the weights as one array, so the order is part of the interface."""
    n = Network(LSTM, layers=2, directions=2, outputs=outputs).describe(dnn)
    parts = [part[kind] for kind in (0, 1) for layer in n.places for part in layer if part[kind] is not None]
    np.testing.assert_array_equal(np.concatenate(parts, None), np.arange(n.weights.shape[0]))


def test_dropout_between_layers(dnn):
    """Each layer passes its input on, so the output shows the mask."""
    n = Network(RELU, layers=2, lengths=(2,) * 100, biases=NO_BIAS, inputs=3).describe(dnn, 0.25)
    weights = np.zeros(n.weights.shape)
    for layer in n.places:
        weights[layer[0][0]] = np.eye(3)
    n.weights, x = Tensor(dnn, weights, "f32"), Tensor(dnn, np.full((2, 100, 3), 3), "f32")
    y, dx, masks = dnn.unset(x.shape, "f32"), dnn.unset(x.shape, "f32"), []
    absent = dnn.tensor((2, 100, 3), "f32").descriptor, None, None
    n.forward(INFERENCE, n.spaces(INFERENCE), x, y, absent, absent)
    y.check(x.values)
    for _ in range(2):
        n.forward(TRAINING, spaces := n.spaces(TRAINING), x, y, absent, absent)
        masks.append(y.read() > 0)
        y.check(4 * masks[-1])
        assert 0.68 < masks[-1].mean() < 0.82
    assert (masks[0] != masks[1]).mean() > 0.25
    first = n.descriptor, n.device_lengths, n.y_descriptor, y, x, n.x_descriptor, dx
    dnn.RNNBackwardData_v8(*first, *absent, None, *absent, None, n.bytes, n.weights, *spaces)
    dx.check(4 * masks[1])


def test_bad_arguments(dnn):
    n = Network(GRU).describe(dnn)
    x, y, wrong = (dnn.tensor(shape, "f32") for shape in ((3, 2, 2), (3, 2, 3), (1, 2, 4)))
    with refused(BAD_PARAM):
        n.forward(INFERENCE, n.spaces(INFERENCE), x, y, (*wrong, wrong))
    with refused(BAD_PARAM):
        n.find(1, 0)
    with refused(BAD_PARAM):
        Network(GRU, layers=0).describe(dnn)
    with refused(BAD_PARAM):
        Network(GRU, lengths=(1, 2), layout=PACKED).describe(dnn)


@nvidia.skip("NVIDIA's library has other sizes")
def test_a_reserve_that_is_too_small(dnn):
    n = Network(GRU).describe(dnn)
    with refused(BAD_PARAM):
        n.forward(TRAINING, [c_size_t(0), None, *reversed(dnn.space(512))], *[dnn.tensor((3, 2, 3), "f32")] * 2)
