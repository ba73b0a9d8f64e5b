"""The CTC loss, against a sum over every path."""

import itertools

import numpy as np
import pytest
from support import nvidia, paths
from support.dnn import BAD_PARAM, Tensor, gradient, ints, refused

STEPS, CLASSES = 5, 3
# The last has no alignment, because a blank must part equal labels.
LABELS, INPUT_LENGTHS = [(1, 2), (2, 2, 1), (), (1,), (1, 1)], [5, 5, 3, 1, 2]
if paths.ON_NVIDIA:  # Its library gives an empty label a loss of 0, and can leave NaNs past an input's end.
    LABELS[2], INPUT_LENGTHS[2] = (2,), STEPS


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def paths_of(label, steps):
    paths = itertools.product(range(CLASSES), repeat=steps)
    return np.array([path for path in paths if tuple(c for c, _ in itertools.groupby(path) if c) == label])


@pytest.mark.parametrize(("labels_on", "takes_softmax"), [("host", 1), ("device", 1), ("host", 0), ("host", None)])
def test_loss_and_gradient(dnn, labels_on, takes_softmax):
    alignments = list(map(paths_of, LABELS, INPUT_LENGTHS))

    def losses(x):
        pairs = zip(softmax(x).swapaxes(0, 1), alignments, strict=True)
        return np.array([-np.log(p[range(a.shape[1]), a].prod(1).sum()) if len(a) else 0 for p, a in pairs])

    x = dnn.tensor((STEPS, len(LABELS), CLASSES), "f32").values
    values, costs = Tensor(dnn, x if takes_softmax else softmax(x), "f32"), dnn.unset([len(LABELS)], "f32")
    gradients, lists = (
        dnn.unset(x.shape, "f32"),
        list(map(ints, (sum(LABELS, ()), list(map(len, LABELS)), INPUT_LENGTHS))),
    )
    ctc = dnn.make("CTCLoss", "", 0)
    if takes_softmax is not None:
        dnn.call("SetCTCLossDescriptor_v9", ctc, 0, takes_softmax, 0, 3)
    descriptors = values.descriptor, gradients.descriptor
    if labels_on == "host":
        workspace = dnn.space_for("GetCTCLossWorkspaceSize", *descriptors, *lists, 0, ctc)
        dnn.CTCLoss(*values, *lists, costs, *gradients, 0, ctc, *workspace)
    else:
        workspace = dnn.space_for("GetCTCLossWorkspaceSize_v8", 0, ctc, *descriptors)
        dnn.CTCLoss_v8(0, ctc, *values, *map(dnn.gpu.upload, lists), costs, *gradients, *reversed(workspace))
    costs.check(losses(x))
    if takes_softmax:
        gradients.check(gradient(losses, x, 1))
    else:
        occupancy = np.zeros(x.shape)
        for sequence, each in enumerate(alignments):
            p = softmax(x)[:, sequence]
            for path in each:
                steps = range(len(path))
                occupancy[steps, sequence, path] += p[steps, path].prod() * np.exp(losses(x)[sequence])
        by_probability = np.where(occupancy > 0, -occupancy / softmax(x), softmax(x))
        gradients.check(by_probability * occupancy.any(2, keepdims=True))


@nvidia.skip("NVIDIA's library does not check it here")
def test_an_input_that_is_longer_than_the_tensor(dnn):
    descriptor, ctc = dnn.tensor((STEPS, 1, CLASSES), "f32").descriptor, dnn.make("CTCLoss", "", 0)
    with refused(BAD_PARAM):
        dnn.space_for("GetCTCLossWorkspaceSize", descriptor, descriptor, *map(ints, ([1], [1], [STEPS + 1])), 0, ctc)
