"""The steps of JAX's quickstart, and what reaches the maths libraries, against its CPU device."""

import jax
import jax.numpy as jnp
import numpy as np
from checking import check, main
from numpy.testing import assert_allclose


def on_both(function, tolerance=1e-5):
    with jax.default_device(jax.devices("cpu")[0]):
        expected = jax.tree.leaves(function())
    for result, wanted in zip(jax.tree.leaves(function()), expected, strict=True):
        assert result.device.platform == "gpu"
        assert_allclose(result, wanted, rtol=tolerance, atol=tolerance)


def selu(x):
    return 1.05 * jnp.where(x > 0, x, 1.67 * jnp.exp(x) - 1.67)


def normal(*shape):
    return jax.random.normal(jax.random.key(7), shape)


@check
def arrays():
    on_both(lambda: selu(jnp.arange(5.0) - 2))


@check
def jit_and_grad():
    on_both(lambda: jax.jit(selu)(normal(1000)))
    on_both(lambda: jax.jit(jax.grad(lambda x: jnp.sum(1 / (1 + jnp.exp(-x)))))(jnp.arange(3.0)))


@check
def vmap():
    # On a GPU, JAX multiplies matrices in TensorFloat-32.
    on_both(lambda: jax.jit(jax.vmap(lambda row: normal(150, 100) @ row))(normal(10, 100)), tolerance=5e-2)


def compiled_on_both(function, *shapes):
    inputs = [np.random.default_rng(1).standard_normal(shape, np.float32) for shape in shapes]
    with jax.default_matmul_precision("float32"):
        on_both(lambda: jax.jit(function)(*inputs), tolerance=1e-4)


@check
def convolution():
    def loss(x, w):
        return jnp.tanh(jax.lax.conv(x, w, (2, 1), "SAME") / 4).sum()

    def layer(x, w, bias):
        layout = "NHWC", "HWIO", "NHWC"
        return jax.nn.relu(jax.lax.conv_general_dilated(x, w, (1, 1), "VALID", dimension_numbers=layout) + bias)

    compiled_on_both(jax.value_and_grad(loss, (0, 1)), (2, 3, 6, 5), (4, 3, 3, 3))
    compiled_on_both(layer, (1, 5, 5, 2), (3, 3, 2, 4), 4)


@check
def fft():
    compiled_on_both(lambda x: (jnp.fft.fft(x), jnp.fft.ifftn(x), jnp.fft.rfft2(x), jnp.fft.irfft(x + 1j)), (2, 4, 6))


@check
def linalg():
    def results(x):
        a, positive, (q, r) = x + 3 * jnp.eye(4), x @ x.mT + jnp.eye(4), jnp.linalg.qr(x)
        systems = jnp.linalg.solve(a, x), jnp.linalg.det(a), jnp.linalg.cholesky(positive)
        return *systems, q @ r, jnp.linalg.svd(x)[1], jnp.linalg.eigh(positive)[0]

    def tridiagonal(x):
        solution = jax.lax.linalg.tridiagonal_solve(x[0].at[0].set(0), x[1] + 4, x[2].at[-1].set(0), x)
        return solution, jax.lax.linalg.tridiagonal(x + x.T)[1]

    for shape in (4, 4), (2, 4, 4):
        compiled_on_both(results, shape)
    compiled_on_both(tridiagonal, (4, 4))


main()
