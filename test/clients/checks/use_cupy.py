"""What "Basics of CuPy" and "User-Defined Kernels" teach, against NumPy."""

import cupy as cp
import cupyx.scipy.sparse.linalg
import numpy as np
import scipy.sparse.linalg
from checking import check, main
from numpy.testing import assert_allclose, assert_array_equal

X = np.arange(60, dtype=np.float32).reshape(6, 10) / 7


@check
def arrays():
    x = cp.asarray(X)
    assert x.device.id == 0
    assert_allclose(cp.linalg.norm(cp.array([1, 2, 3])).get(), 14**0.5)
    assert_allclose(cp.asnumpy(cp.logaddexp(0, x)), np.logaddexp(0, X), rtol=1e-6)
    assert_allclose(x.sum(axis=1).get(), X.sum(axis=1), rtol=1e-6)
    assert_array_equal(cp.sort(-x.ravel()).get(), np.sort(-X.ravel()))
    with cp.cuda.Stream() as stream:
        product = x @ x.T
        stream.synchronize()
    assert_allclose(product.get(), X @ X.T, rtol=1e-6)


@check
def kernels():
    x = cp.asarray(X)
    distance = cp.ElementwiseKernel("T a, T b", "T c", "c = (a - b) * (a - b)", "distance")
    assert_allclose(distance(x, x[0]).get(), (X - X[0]) ** 2, rtol=1e-6)
    length = cp.ReductionKernel("T a", "T b", "a * a", "a + b", "b = sqrt(a)", "0", "length")
    assert_allclose(length(x, axis=1).get(), np.linalg.norm(X, axis=1), rtol=1e-6)
    source = 'extern "C" __global__ void twice(float *p) { p[blockIdx.x * blockDim.x + threadIdx.x] *= 2; }'
    for backend in "nvrtc", "nvcc":
        cp.RawKernel(source, "twice", backend=backend)((6,), (10,), (x,))
    assert_array_equal(x.get(), X * 4)


def against_numpy(function, *inputs):
    for got, expected in zip(function(cp, *map(cp.asarray, inputs)), function(np, *inputs), strict=True):
        assert_allclose(got.get(), expected, atol=1e-9)


def operands():
    real, imaginary = np.random.default_rng(1).standard_normal((2, 2, 4, 4))
    return real[0], real + 1j * imaginary


@check
def fft():
    def transforms(xp, x):
        return xp.fft.fft(x, 7), xp.fft.ifftn(x), xp.fft.rfft2(x.real), xp.fft.irfft(x), xp.fft.fft(x, axis=0)

    for x in operands():
        against_numpy(transforms, x)


@check
def linalg():
    def results(xp, x):
        positive, (q, r) = x @ x.conj().swapaxes(-1, -2), xp.linalg.qr(x)
        systems = xp.linalg.solve(x, positive), xp.linalg.inv(x), xp.linalg.det(x), xp.linalg.cholesky(positive)
        return *systems, q @ r, xp.linalg.svd(x)[1], xp.linalg.eigh(positive)[0], xp.linalg.pinv(x)

    for x in operands():
        against_numpy(results, x)
    against_numpy(lambda xp, x: xp.linalg.lstsq(x[:, :3], x[:, 3], rcond=None)[:1], operands()[0])


def against_scipy(function):
    """The function is given the sparse module, a matrix that has zeros, and a dense one."""

    def results(xp, x):
        sparse, thin = (scipy if xp is np else cupyx.scipy).sparse, x * (abs(x) > 0.6) + 4 * xp.eye(4)
        return [y.toarray() if sparse.issparse(y) else y for y in function(sparse, sparse.csr_matrix(thin), x)]

    against_numpy(results, operands()[0])


@check
def sparse():
    def arithmetic(sparse, a, x):
        return a @ x, a @ x[0], x @ a, a @ a.T, a + a.T, a.multiply(a), a.tocsc(), a.tocoo().tocsr(), a[1:3], a.T @ x

    def tidying(sparse, a, x):
        a.data[1] = 0
        a.eliminate_zeros()
        return a, a.indices, a.indptr

    against_scipy(arithmetic)
    against_scipy(tidying)


@check
def sparse_solvers():
    def solutions(sparse, a, x):
        lower = sparse.linalg.spsolve_triangular(sparse.tril(a, format="csr"), x)
        return lower, sparse.linalg.spsolve(a, x[0]), sparse.linalg.cg(a @ a.T, x[0])[0]

    against_scipy(solutions)


@check
def random():
    """The first two numbers are those of NVIDIA's host generator for this seed."""
    state = cp.random.RandomState(5)
    uniform, normal = state.rand(4000).get(), state.randn(4001, dtype=cp.float32).get()
    assert_allclose(uniform[:2], [0.26972638, 0.68983004])
    assert_allclose([uniform.mean(), normal.mean(), normal.std()], [0.5, 0, 1], atol=0.05)
    state.seed(5)
    assert_array_equal(state.rand(4000).get(), uniform)


main()
