"""Batch normalisation, activation, softmax, pooling and sampling."""

from ctypes import c_size_t

import numpy as np
import pytest
from support import nvidia
from support.dnn import BAD_PARAM, CODES, NOT_SUPPORTED, Tensor, arithmetic, factor, gradient, ints, refused

PER_ACTIVATION, SPATIAL = 0, 1
EPSILON = 1e-3
FORMS = [("f32", "first"), ("f64", "gaps"), ("f16", "last")]


def factors(type_name, *values):
    return [factor(value, type_name) for value in values]


def normalized(x, axes):
    centred = x - x.mean(axes, keepdims=True)
    return centred / np.sqrt((centred**2).mean(axes, keepdims=True) + EPSILON)


@pytest.mark.parametrize(
    ("shape", "mode", "type_name", "layout"),
    [
        ((3, 5, 4, 3), SPATIAL, "f32", "first"),
        ((3, 37, 2, 1), SPATIAL, "f16", "last"),
        ((2, 3, 2, 3, 4), SPATIAL, "f64", "first"),
        ((6, 3, 2, 2), PER_ACTIVATION, "f32", "first"),
    ],
)
def test_batch_norm(dnn, shape, mode, type_name, layout):
    axes = (0, *range(2, len(shape))) if mode == SPATIAL else (0,)
    x, dy, y, dx = (dnn.tensor(shape, type_name, layout) for _ in range(4))
    mean, variance = x.values.mean(axes, keepdims=True), x.values.var(axes, keepdims=True)
    scale, bias, running_mean, saved_mean, inverse, d_scale, d_bias = (
        dnn.tensor(mean.shape, arithmetic(type_name)) for _ in range(7)
    )
    running_variance = Tensor(dnn, 1 + bias.values**2, arithmetic(type_name))
    dnn.call("DeriveBNTensorDescriptor", parameters := dnn.create("Tensor"), x.descriptor, mode)
    one, zero, two, half = factors(type_name, 1, 0, 2, 0.5)

    running = running_mean, running_variance, EPSILON
    dnn.BatchNormalizationForwardInference(mode, two, half, *x, *y, parameters, scale, bias, *running)
    inferred = (x.values - running_mean.values) / np.sqrt(running_variance.values + EPSILON)
    y.check(2 * (inferred * scale.values + bias.values) + y.values / 2)

    saved = saved_mean, inverse
    dnn.BatchNormalizationForwardTraining(mode, one, zero, *x, *y, parameters, scale, bias, 0.25, *running, *saved)
    y.check(normalized(x.values, axes) * scale.values + bias.values)
    running_mean.check(0.75 * running_mean.values + mean / 4)
    running_variance.check(0.75 * running_variance.values + x.values.var(axes, ddof=1, keepdims=True) / 4)
    saved_mean.check(mean)
    inverse.check((variance + EPSILON) ** -0.5)

    expected = gradient(lambda x: normalized(x, axes) * scale.values, x.values, dy.values)
    for statistics in saved, (None, None):
        before, results = (d_scale.read(), d_bias.read()), (d_scale, d_bias, EPSILON)
        dnn.BatchNormalizationBackward(
            mode, one, zero, two, half, *x, *dy, *dx, parameters, scale, *results, *statistics
        )
        dx.check(expected)
        d_scale.check(2 * (dy.values * normalized(x.values, axes)).sum(axes, keepdims=True) + before[0] / 2)
        d_bias.check(2 * dy.values.sum(axes, keepdims=True) + before[1] / 2)


@nvidia.skip("NVIDIA's library fuses only some shapes, and sums in f32")
@pytest.mark.parametrize("layout", ["first", "last"])
def test_long_channels_with_a_large_mean_and_a_fused_sum_and_relu(dnn, layout):
    shape, axes, fusion = (2, 2, 70, 61), (0, 2, 3), (SPATIAL, 2)
    x = Tensor(dnn, 1e4 + dnn.random.standard_normal(shape), "f32", layout)
    y, z, dy, dz, dx = (dnn.tensor(shape, "f32", layout) for _ in range(5))
    scale, bias, d_scale, d_bias = (dnn.tensor((1, 2, 1, 1), "f32") for _ in range(4))
    blend, rest = (
        factors("f32", 1, 0),
        (EPSILON, None, None, dnn.make("Activation", "", 1, 0, 0.0), *[None, c_size_t(0)] * 2),
    )
    dnn.BatchNormalizationForwardTrainingEx(*fusion, *blend, *x, *z, *y, *scale, bias, 1.0, None, None, *rest)
    y.check(np.maximum(normalized(x.values, axes) * scale.values + bias.values + z.values, 0))
    dnn.BatchNormalizationBackwardEx(*fusion, *blend * 2, *x, *y, *dy, *dz, *dx, *scale, bias, d_scale, d_bias, *rest)
    dz.check(inner := dy.values * (y.read() > 0))
    d_scale.check((inner * normalized(x.values, axes)).sum(axes, keepdims=True))


ACTIVATIONS = {
    0: lambda x: 1 / (1 + np.exp(-x)),
    1: lambda x: x * (x.real > 0),
    2: np.tanh,
    3: lambda x: np.where(x.real > 0.75, 0.75, x * (x.real > 0)),
    4: lambda x: np.where(x.real > 0, x, 0.75 * np.expm1(x)),
    6: lambda x: x / (1 + np.exp(-1.5 * x)),
}


@pytest.mark.parametrize(("type_name", "layout"), FORMS)
def test_activation(dnn, type_name, layout):
    for mode, function in ACTIVATIONS.items():
        x, dy, y, dx = (dnn.tensor((2, 3, 2, 5), type_name, layout) for _ in range(4))
        activation, (one, zero, two) = dnn.make("Activation", "", mode, 0, 0.75), factors(type_name, 1, 0, 2)
        dnn.call("SetActivationDescriptorSwishBeta", activation, 1.5)
        dnn.ActivationForward(activation, one, *x, zero, *y)
        y.check(function(x.values))
        dnn.ActivationBackward(activation, two, *y, *dy, *x, one, *dx)
        dx.check(2 * gradient(function, x.values, dy.values) + dx.values, 4)


@nvidia.skip("NVIDIA's functions are less accurate")
@pytest.mark.parametrize(("type_name", "tolerance"), [("f32", 1e-6), ("f64", 2e-15)])
def test_activations_are_accurate_over_their_whole_range(dnn, type_name, tolerance):
    magnitudes = np.array([0, np.inf, np.nan, 1e30, 80, *np.geomspace(1e-20, 40, 123)])
    x = Tensor(dnn, [[[magnitudes, -magnitudes]]], type_name)
    y = dnn.unset(x.shape, type_name)
    for mode in 0, 2, 4:
        dnn.ActivationForward(
            dnn.make("Activation", "", mode, 1, 0.75), factor(1, type_name), *x, factor(0, type_name), *y
        )
        with np.errstate(over="ignore"):
            np.testing.assert_allclose(y.read(), ACTIVATIONS[mode](x.values), tolerance)


@pytest.mark.parametrize(("type_name", "layout"), FORMS)
@pytest.mark.parametrize("shape", [(2, 5, 3, 2), (1, 300, 1, 1)])
def test_softmax(dnn, shape, type_name, layout):
    one, zero = factors(type_name, 1, 0)
    for algorithm, mode in (1, 0), (1, 1), (2, 1):

        def softmax(x, axes=(1,) if mode else (1, 2, 3), is_logarithmic=algorithm == 2):
            y = np.exp(x - 100) / np.exp(x - 100).sum(axes, keepdims=True)
            return np.log(y) if is_logarithmic else y

        x = Tensor(dnn, 100 + dnn.random.standard_normal(shape), type_name, layout)
        dy, y, dx = (dnn.tensor(shape, type_name, layout) for _ in range(3))
        dnn.SoftmaxForward(algorithm, mode, one, *x, zero, *y)
        y.check(softmax(x.values))
        dnn.SoftmaxBackward(algorithm, mode, one, *y, *dy, one, *dx)
        dx.check(gradient(softmax, x.values, dy.values) + dx.values, 4)


@pytest.mark.parametrize("mode", range(4))
@pytest.mark.parametrize(
    ("shape", "window", "padding", "stride", "type_name", "layout"),
    [
        ((2, 2, 6, 7), (3, 2), (1, 0), (2, 3), "f32", "first"),
        ((1, 3, 4, 4), (3, 3), (1, 1), (1, 1), "f16", "last"),
        ((1, 2, 3, 4, 3), (2, 3, 2), (1, 1, 0), (2, 1, 1), "f64", "first"),
    ],
)
def test_pooling(dnn, mode, shape, window, padding, stride, type_name, layout):
    def pooled(x):
        padded = np.pad(x, [(0, 0), (0, 0), *((p, p) for p in padding)], constant_values=np.nan)
        windows = np.lib.stride_tricks.sliding_window_view(padded, window, range(2, len(shape)))
        windows = windows[:, :, *(slice(None, None, s) for s in stride)]
        windows = windows.reshape(*windows.shape[: len(shape)], -1)
        if mode in (0, 3):
            return np.take_along_axis(windows, np.nanargmax(windows.real, -1, keepdims=True), -1)[..., 0]
        return np.nansum(windows, -1) / (np.prod(window) if mode == 1 else (~np.isnan(windows)).sum(-1))

    x = Tensor(dnn, dnn.random.integers(-4, 2, shape), type_name, layout)  # Many are equal.
    pooling, sizes = dnn.make("Pooling", "Nd", mode, 0, len(window), *map(ints, (window, padding, stride))), ints(shape)
    dnn.call("GetPoolingNdForwardOutputDim", pooling, x.descriptor, len(shape), sizes)
    y, dy, dx = (dnn.tensor(each, type_name, layout) for each in (sizes, sizes, shape))
    one, zero = factors(type_name, 1, 0)
    dnn.PoolingForward(pooling, one, *x, zero, *y)
    y.check(pooled(x.values))
    dnn.PoolingBackward(pooling, one, *y, *dy, *x, one, *dx)
    dx.check(gradient(pooled, x.values, dy.values) + dx.values)


@pytest.mark.parametrize("type_name", ["f32", "f64", "f16"])
def test_sampling(dnn, type_name):
    def sampled(x, grid):
        def weights(axis, size):
            distance = (grid[..., axis, None] + 1) / 2 * (size - 1) - np.arange(size)
            return (1 - distance * np.sign(distance.real)) * (abs(distance.real) < 1)

        return np.einsum("nchw,nijh,nijw->ncij", x, weights(1, x.shape[2]), weights(0, x.shape[3]))

    x, dx, y, dy, grid, d_grid = (
        dnn.tensor(s, type_name) for s in [(2, 3, 4, 6)] * 2 + [(2, 3, 3, 4)] * 2 + [(2, 3, 4, 2)] * 2
    )
    sampler, (one, zero) = (
        dnn.make("SpatialTransformer", "Nd", 0, CODES[type_name], 4, ints(y.shape)),
        factors(type_name, 1, 0),
    )
    dnn.SpatialTfSamplerForward(sampler, one, *x, grid, zero, *y)
    y.check(sampled(x.values, grid.values))
    dnn.SpatialTfSamplerBackward(sampler, one, *x, zero, *dx, one, *dy, grid, zero, d_grid)
    dx.check(gradient(lambda x: sampled(x, grid.values), x.values, dy.values))
    d_grid.check(gradient(lambda grid: sampled(x.values, grid), grid.values, dy.values))


@pytest.mark.parametrize("type_name", ["f32", "f64", "f16"])
@pytest.mark.parametrize(("rows", "columns"), [(19, 23), (1, 4), (3, 1)])
def test_an_affine_grid(dnn, type_name, rows, columns):
    points = np.array([(x, y, 1) for y in np.linspace(-1, 1, rows) for x in np.linspace(-1, 1, columns)])
    theta, d_grid = dnn.tensor((3, 2, 3), type_name), dnn.tensor((3, len(points), 2), type_name)
    d_theta, grid = dnn.unset(theta.shape, type_name), dnn.unset(d_grid.shape, type_name)
    transformer = dnn.make("SpatialTransformer", "Nd", 0, CODES[type_name], 4, ints([3, 5, rows, columns]))
    dnn.SpatialTfGridGeneratorForward(transformer, theta, grid)
    grid.check(points @ theta.values.swapaxes(1, 2))
    dnn.SpatialTfGridGeneratorBackward(transformer, d_grid, d_theta)
    d_theta.check(d_grid.values.swapaxes(1, 2) @ points)
    with refused(BAD_PARAM):
        dnn.SpatialTfGridGeneratorForward(transformer, None, grid)
    with refused(NOT_SUPPORTED):
        dnn.SpatialTfGridGeneratorForward(dnn.create("SpatialTransformer"), theta, grid)


def test_whole_tensors(dnn):
    shape, (one, zero, three) = (2, 3, 4, 5), factors("f32", 1, 0, 3)
    x, bias, y = dnn.tensor(shape, "f32"), dnn.tensor((1, 3, 1, 1), "f32"), dnn.unset(shape, "f32", "last")
    dnn.TransformTensor(three, *x, zero, *y)
    dnn.AddTensor(three, *bias, one, *y)
    dnn.ScaleTensor(*y, three)
    y.check(9 * (x.values + bias.values))
    dnn.SetTensor(*y, three)
    y.check(np.full(shape, 3))


def test_bad_arguments(dnn):
    x, other, scale = (dnn.tensor(shape, "f32") for shape in ((2, 3, 4, 4), (2, 2, 4, 4), (1, 3, 1, 1)))
    one, pooling = factor(1, "f32"), dnn.make("Pooling", "2d", 0, 0, 1, 1, 0, 0, 1, 1)
    for call in (
        lambda: dnn.make("Tensor", "4d", 0, 0, 1, -1, 1, 1),
        lambda: dnn.make("Pooling", "2d", 0, 0, 2, 2, 0, 0, 0, 1),
        lambda: dnn.ActivationForward(dnn.make("Activation", "", 1, 0, 0.0), one, *x, one, *other),
        lambda: dnn.SoftmaxForward(1, 1, one, *x, one, *other),
        lambda: dnn.PoolingForward(pooling, one, *x, one, *other),
        lambda: dnn.BatchNormalizationForwardInference(SPATIAL, one, one, *x, *x, *scale, *[scale] * 3, -1.0),
        lambda: dnn.BatchNormalizationForwardInference(SPATIAL, one, one, *other, *other, *scale, *[scale] * 3, 1.0),
        lambda: dnn.call("SetStream", None, None),
    ):
        with refused(BAD_PARAM):
            call()
