"""The routines of cuBLAS that have no built-in kernel, against NumPy."""

from ctypes import byref, c_int, c_int64

import numpy as np
import pytest
from support.maths import (
    CODES,
    DTYPES,
    LOWER,
    UPPER,
    Buffer,
    C,
    Library,
    Matrix,
    N,
    T,
    Vector,
    adjoint,
    capture,
    close,
    new_stream,
    operate,
    random,
    real_type,
)

INVALID_VALUE, LEFT, RIGHT = 7, 0, 1
complex_only = pytest.mark.parametrize("letter", "CZ")
both_fills = pytest.mark.parametrize("fill", [LOWER, UPPER])


def triangle(fill, x):
    return np.triu(x) if fill == UPPER else np.tril(x)


def band(x, below, above):
    """The matrix without the rest, and its band storage."""
    kept, stored = np.triu(np.tril(x, above), -below), np.zeros((below + above + 1, x.shape[1]), x.dtype)
    for row, column in np.argwhere(kept):
        stored[above + row - column, column] = x[row, column]
    return kept, stored


def pack(fill, x):
    return x.T[triangle(fill, np.ones(x.shape, bool)).T]


def mirrors(letter):
    """The names of full, band and packed storage, each with what gives the other triangle."""
    return (
        [("sy", None, None, np.transpose), ("he", "hb", "hp", adjoint)]
        if letter in "CZ"
        else [("sy", "sb", "sp", np.transpose)]
    )


@complex_only
def test_level_1(gpu, blas, letter):
    (x, y), alpha, part = random(letter, 2, 5), random(letter, 1), "s" if letter == "C" else "d"
    real = real_type(letter)
    u, v, total = Vector(gpu, x, 2), Vector(gpu, y, -3), alpha * 0
    for name, expected in ("dotc", x.conj() @ y), ("dotu", x @ y):
        blas[f"{letter}{name}_v2"](5, u, v, total)
        close(total[0], expected)
    sizes, total = abs(x.real) + abs(x.imag), np.zeros(1, real)
    for name, expected in ("asum", sizes.sum()), ("nrm2", np.linalg.norm(x)):
        blas[f"{part.upper()}{letter.lower()}{name}_v2"](5, u, total)
        close(total[0], expected)
    for name, index, expected in ("amax_v2", c_int(), sizes.argmax()), ("amin_v2_64", c_int64(), sizes.argmin()):
        blas[f"I{letter.lower()}{name}"](5, u, byref(index))
        assert index.value == expected + 1
    blas[f"{letter}axpy_v2"](5, alpha, u, v)
    blas[f"{letter}scal_v2"](5, alpha, u)
    blas[f"{letter}{part}scal_v2"](5, real(2), u)
    blas[f"{letter}swap_v2"](5, u, v)
    x, y = y + alpha * x, 2 * alpha * x
    for name, sine in ("rot", alpha), (f"{part}rot", real(0.8)):
        blas[f"{letter}{name}_v2"](5, u, v, real(0.6), sine)
        x, y = 0.6 * x + sine * y, 0.6 * y - np.conj(sine) * x
    close([u.read(), v.read()], [x, y])
    blas[f"{letter}copy_v2"](5, u, v)
    close(v.read(), x)


def test_a_rotation_clears_an_element(blas, letter):
    x, y = random(letter, 2, 1)
    a, b, c, s = x.copy(), y.copy(), np.zeros(1, real_type(letter)), x * 0
    blas[f"{letter}rotg_v2"](a, b, c, s)
    close([c * x + s * y, c * y - s.conj() * x], [a, a * 0])


@pytest.mark.parametrize("letter", "SD")
def test_a_modified_rotation_on_the_device(gpu, blas, letter):
    d1, d2, x1, y1, x, y = (Buffer(gpu, np.array([value], real_type(letter))) for value in (2, 3, 4, 5, 4, 5))
    parameters = Buffer(gpu, random(letter, 5))
    blas.SetPointerMode_v2(1)
    blas[f"{letter}rotmg_v2"](d1, d2, x1, y1, parameters)
    blas[f"{letter}rotm_v2"](1, x, 1, y, 1, parameters)
    close([x.read(), y.read(), d1.read() * x.read() ** 2], [x1.read(), [0], [2 * 4**2 + 3 * 5**2]])


@pytest.mark.parametrize("operation", [N, T, C])
def test_general_matrices_and_vectors(gpu, blas, letter, operation):
    (a, stored), (alpha, beta) = band(random(letter, 4, 6), 1, 2), random(letter, 2)
    y, x = (random(letter, size) for size in operate(operation, a).shape)
    for name, operand in [("gbmv", (1, 2, alpha, Matrix(gpu, stored)))] + [("gemv", (alpha, Matrix(gpu, a)))] * (
        letter in "CZ"
    ):
        result = Vector(gpu, y, -2)
        blas[f"{letter}{name}_v2"](operation, 4, 6, operand, Vector(gpu, x), beta, result)
        close(result.read(), alpha * operate(operation, a) @ x + beta * y)


@complex_only
def test_outer_products_and_extensions(gpu, blas, letter):
    a, b, x, y, (alpha, beta) = (random(letter, *shape) for shape in ((4, 3), (3, 4), (4,), (3,), (2,)))
    for name, right in ("geru", y), ("gerc", y.conj()):
        result = Matrix(gpu, a)
        blas[f"{letter}{name}_v2"](4, 3, alpha, Vector(gpu, x), Vector(gpu, y, -1), result)
        close(result.read(), a + alpha * np.outer(x, right))
    blas[f"{letter}geam"](N, C, 4, 3, alpha, Matrix(gpu, a), beta, Matrix(gpu, b), result)
    close(result.read(), alpha * a + beta * adjoint(b))
    blas[f"{letter}geam"](T, N, 4, 3, alpha, Matrix(gpu, b), np.zeros_like(beta), None, 4, result)
    close(result.read(), alpha * b.T)
    for side, scales, expected in (LEFT, x, x[:, None] * a), (RIGHT, y, a * y):
        blas[f"{letter}dgmm"](side, 4, 3, Matrix(gpu, a), Vector(gpu, scales), result)
        close(result.read(), expected)


@both_fills
def test_mirrored_matrices_and_vectors(gpu, blas, letter, fill):
    (x, y), (alpha, beta), seed = random(letter, 2, 5), random(letter, 2), random(letter, 5, 5)
    for full, banded, packed, mirror in mirrors(letter):
        a = band(seed + mirror(seed), 2, 2)[0]
        stored = band(a, *((0, 2) if fill == UPPER else (2, 0)))[1]
        forms = [(full, (alpha, Matrix(gpu, triangle(fill, a)))), (banded, (2, alpha, Matrix(gpu, stored)))]
        for name, operand in [*forms, (packed, (alpha, Buffer(gpu, pack(fill, a))))][: 3 if banded else 1]:
            result = Vector(gpu, y)
            blas[f"{letter}{name}mv_v2"](fill, 5, operand, Vector(gpu, x, -1), beta, result)
            close(result.read(), alpha * a @ x + beta * y)

        factor, pair = alpha.real if mirror is adjoint else alpha, alpha * x[:, None] @ mirror(y[:, None])
        updates = {
            "r": ((factor, Vector(gpu, x)), a + factor * x[:, None] @ mirror(x[:, None])),
            "r2": ((alpha, Vector(gpu, x), Vector(gpu, y, -2)), a + pair + mirror(pair)),
        }
        for ending, (operands, expected) in updates.items():
            result, small = Matrix(gpu, triangle(fill, a)), Buffer(gpu, pack(fill, a))
            blas[f"{letter}{full}{ending}_v2"](fill, 5, operands, result)
            close(result.read(), triangle(fill, expected))
            if packed:
                blas[f"{letter}{packed}{ending}_v2"](fill, 5, operands, small)
                close(small.read(), pack(fill, expected))


@both_fills
@pytest.mark.parametrize("operation", [N, T, C])
def test_triangles(gpu, blas, letter, fill, operation):
    a, stored = band(random(letter, 4, 4) + 5 * np.eye(4, dtype="f4"), *((0, 2) if fill == UPPER else (2, 0)))
    x, b, alpha, system = random(letter, 4), random(letter, 4, 4), random(letter, 1), operate(operation, a)
    start, packed, unpacked = (fill, operation, 0), Buffer(gpu, pack(fill, b)), Matrix(gpu, a * 0)
    blas[f"{letter}trttp"](fill, 4, Matrix(gpu, a), packed)
    blas[f"{letter}tpttr"](fill, 4, packed, unpacked)
    for name, operand in ("tr", unpacked), ("tb", (2, Matrix(gpu, stored))), ("tp", packed):
        result = Vector(gpu, x, -2)
        blas[f"{letter}{name}mv_v2"](start, 4, operand, result)
        close(result.read(), system @ x)
        if name != "tr" or letter in "CZ":
            blas[f"{letter}{name}sv_v2"](start, 4, operand, result)
            close(result.read(), x)
    for side, product in (LEFT, system @ b), (RIGHT, b @ system):
        result = Matrix(gpu, b * 0)
        blas[f"{letter}trmm_v2"](side, start, 4, 4, alpha, unpacked, Matrix(gpu, b), result)
        close(result.read(), alpha * product)
        if letter in "CZ":
            blas[f"{letter}trsm_v2"](side, start, 4, 4, 1 / alpha, unpacked, result)
            close(result.read(), b)


@complex_only
@pytest.mark.parametrize("form", ["_v2", "3m", "Batched", "StridedBatched", "BatchedEx", "StridedBatchedEx"])
def test_products(gpu, blas, letter, form):
    count, (alpha, beta) = 2 if "Batched" in form else 1, random(letter, 2)
    x, y, z = random(letter, count, 5, 3), random(letter, count, 4, 5), random(letter, count, 3, 4)
    matrices, code = [Matrix(gpu, values) for values in (x, y, z)], (CODES[letter],) * ("Ex" in form)
    a, b, c = (
        (m.pointers()[0] if form.startswith("B") else m.address, code, m.leading, (m.stride,) * ("Strided" in form))
        for m in matrices
    )
    name = f"Gemm{form}" if code else f"{letter}gemm{form}"
    blas[name](C, T, 3, 4, 5, alpha, a, b, beta, c, count, 68 if letter == "C" else 70, -1)
    close(matrices[2].read(), alpha * adjoint(x) @ operate(T, y) + beta * z)


@complex_only
def test_batches_of_vectors_and_triangles(gpu, blas, letter):
    a, x, one = (
        np.tril(random(letter, 2, 3, 3)) + 4 * np.eye(3, dtype="f4"),
        random(letter, 2, 3, 1),
        np.ones(1, DTYPES[letter]),
    )
    matrices, source, result = Matrix(gpu, a), Matrix(gpu, x), Matrix(gpu, x)
    vectors = [(m.address, 1, m.stride) for m in (source, result)]
    blas[f"{letter}gemvStridedBatched"](N, 3, 3, one, matrices, matrices.stride, vectors[0], one * 0, vectors[1], 2)
    blas[f"{letter}gemvBatched"](
        N, 3, 3, one, matrices.pointers(), source.pointers()[0], 1, one, result.pointers()[0], 1, 2
    )
    close(result.read(), 2 * a @ x)
    blas[f"{letter}trsmBatched"](LEFT, LOWER, N, 0, 3, 1, one, matrices.pointers(), result.pointers(), 2)
    close(result.read(), 2 * x)


@both_fills
@pytest.mark.parametrize("transposed", [False, True])
def test_mirrored_products(gpu, blas, letter, fill, transposed):
    (x, y), (alpha, beta), seed = random(letter, 2, 4, 3), random(letter, 2), random(letter, 4, 4)
    for name, _, _, mirror in mirrors(letter):
        z, turn = seed + mirror(seed), mirror if transposed else np.asarray
        a, b, result = (Matrix(gpu, turn(values)) for values in (x, y, y))
        blas[f"{letter}{name}mm_v2"](
            int(transposed), fill, turn(x).shape, alpha, Matrix(gpu, triangle(fill, z)), a, beta, result
        )
        close(result.read(), alpha * (mirror(x) @ z if transposed else z @ x) + beta * turn(y))

        first, second = (alpha.real, beta.real) if mirror is adjoint else (alpha, beta)
        pair = alpha * x @ mirror(y)
        updates = {
            "rk_v2": ((first, a), first * x @ mirror(x)),
            "r2k_v2": ((alpha, a, b), pair + mirror(pair)),
            "rkx": ((np.ones_like(alpha), a, Matrix(gpu, turn(2 * x))), 2 * x @ mirror(x)),
        }
        for ending, (operands, product) in updates.items():
            result, operation = Matrix(gpu, triangle(fill, z)), (C if mirror is adjoint else T) * transposed
            blas[f"{letter}{name}{ending}"](fill, operation, 4, 3, operands, second, result)
            close(result.read(), triangle(fill, product + second * z))


@pytest.mark.parametrize("pivoting", [True, False])
def test_batched_lu(gpu, blas, letter, pivoting):
    x, y = random(letter, 3, 4, 4) + 6 * np.eye(4, dtype="f4")[:: -1 if pivoting else 1], random(letter, 3, 4, 2)
    x[1] = 0
    a, b, inverse, info = Matrix(gpu, x), Matrix(gpu, y), Matrix(gpu, x), c_int(9)
    pivots, infos = Buffer(gpu, np.zeros((3, 4), "i4")) if pivoting else None, Buffer(gpu, np.full(3, 9, "i4"))
    blas[f"{letter}matinvBatched"](4, a.pointers(), inverse.pointers(), infos, 3)
    close(inverse.read()[::2], np.linalg.inv(x[::2]))
    blas[f"{letter}getrfBatched"](4, a.pointers(), pivots, infos, 3)
    assert infos.read().tolist() == [0, 1, 0]
    blas[f"{letter}getrsBatched"](C, 4, 2, a.pointers(), pivots, b.pointers(), byref(info), 3)
    assert info.value == 0
    close(b.read()[::2], np.linalg.solve(adjoint(x[::2]), y[::2]))
    inverse = Matrix(gpu, x)
    blas[f"{letter}getriBatched"](4, a.pointers(), pivots, inverse.pointers(), infos, 3)
    close(inverse.read()[::2], np.linalg.inv(x[::2]))


def test_batched_qr(gpu, blas, letter):
    x, y, info = random(letter, 2, 6, 3), random(letter, 2, 6, 2), c_int(9)
    a, tau, c = Matrix(gpu, x), Matrix(gpu, x[:, :3, :1]), Matrix(gpu, y)
    blas[f"{letter}geqrfBatched"](6, 3, a.pointers(), tau.pointers()[0], byref(info), 2)
    for factors, scales, original in zip(a.read(), tau.read(), x, strict=True):
        product, reflectors = np.triu(factors), np.tril(factors, -1) + np.eye(6, 3, dtype="f4")
        for i in 2, 1, 0:
            product = product - scales[i] * reflectors[:, [i]] @ adjoint(reflectors[:, [i]]) @ product
        close(product, original)
    blas[f"{letter}gelsBatched"](
        N, 6, 3, 2, Matrix(gpu, x).pointers(), c.pointers(), byref(info), Buffer(gpu, np.ones(2, "i4")), 2
    )
    close(c.read()[:, :3], np.linalg.pinv(x) @ y)


def test_groups_of_products(gpu, blas):
    groups = [[random("S", count, size, size) for _ in range(3)] for count, size in ((2, 3), (1, 4))]
    matrices = [[Matrix(gpu, x) for x in group] for group in groups]
    sizes, alpha, beta = np.array([3, 4], "i4"), random("S", 2), random("S", 2)
    a, b, c = (
        (Buffer(gpu, np.concatenate([x.pointers()[0].image for x in role])), sizes + 2)
        for role in zip(*matrices, strict=True)
    )
    operations, counts = np.array([N, T], "i4"), np.array([2, 1], "i4")
    blas.SgemmGroupedBatched(operations, operations * 0, sizes, sizes, sizes, alpha, a, b, beta, c, 2, counts)
    for i, (x, y, z) in enumerate(groups):
        close(matrices[i][2].read(), alpha[i] * operate(i, x) @ y + beta[i] * z)


@pytest.mark.parametrize(("name", "result"), [("HSH", "f2"), ("HSS", "f4")])
def test_batches_of_narrow_vectors(gpu, blas, name, result):
    a, x = (np.round(random("S", 2, 4, columns) * 4).astype("f2") for columns in (4, 1))
    matrices, source, y = Matrix(gpu, a), Matrix(gpu, x), Matrix(gpu, x.astype(result))
    vectors = [(m.address, 1, m.stride) for m in (source, y)]
    blas[f"{name}gemvStridedBatched"](
        N, 4, 4, np.float32(2), matrices, matrices.stride, vectors[0], np.float32(1), vectors[1], 2
    )
    np.testing.assert_array_equal(y.read(), 2 * a @ x + x)


def test_a_graph_keeps_host_factors_and_reads_the_rest_anew(gpu, blas):
    x, stream, alpha = random("Z", 4), new_stream(gpu), np.array([2j])
    data, total = Buffer(gpu, x * 0), Buffer(gpu, x[:1])
    blas.SetStream_v2(stream)
    blas.Zdotc_v2(4, data, 1, data, 1, x[:1].copy())
    with capture(gpu, stream) as replay:
        blas.Zscal_v2(4, alpha, data, 1)
        blas.SetPointerMode_v2(1)
        blas.Zdotu_v2(4, data, 1, data, 1, total)
    alpha[0] = 0
    data.write(x)
    replay()
    close(total.read(), [-4 * x @ x])


def test_bad_arguments(gpu, blas):
    one, a, info = np.float32(1), Buffer(gpu, np.ones(16, "f4")), c_int()
    for fill, n, lda, increment in (5, 4, 4, 1), (LOWER, -1, 4, 1), (LOWER, 4, 3, 1), (LOWER, 4, 4, 0):
        assert blas.status("Ssyr_v2", blas.handle, fill, n, one, a, increment, a, lda) == INVALID_VALUE
    assert blas.status("SgetrsBatched", blas.handle, N, 4, 1, a, 3, a, a, 4, byref(info), 1) == INVALID_VALUE
    assert info.value == -5


def test_the_xt_product_takes_matrices_from_anywhere(gpu, letter):
    xt, (alpha, beta) = Library("libcublas.so.13", "cublasXt", "Create"), random(letter, 2)
    a, b, c = random(letter, 4, 5), random(letter, 4, 3), random(letter, 5, 3)
    result = np.array([[*column, 7] for column in c.T], c.dtype)
    xt.DeviceSelect(1, np.zeros(1, "i4"))
    xt[f"{letter}gemm"](T, N, 5, 3, 4, alpha, a.T.copy(), 4, Matrix(gpu, b), beta, result, 6)
    xt.Destroy()
    close(result.T, np.vstack([alpha * a.T @ b + beta * c, [7] * 3]))
