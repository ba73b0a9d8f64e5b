"""Triangular systems, and products with a diagonal matrix."""

import itertools

import numpy as np
import pytest
from support import nvidia
from support.blas import INVALID_VALUE, ROUNDING, BlasError, Matrices, N, T, random, scalar, transposed

LEFT, RIGHT, LOWER, UPPER = 0, 1, 0, 1
LETTER = {"f32": "S", "f64": "D"}


def triangle(batches, size, uplo, unit, type_name):
    """The matrix that is meant, and the one that is stored, which is NaN wherever it must not be read."""
    values = random((batches, size, size), type_name) / 64
    inside = np.tri(size, k=-1, dtype=bool) if uplo == LOWER else np.tri(size, k=-1, dtype=bool).T
    diagonal = np.eye(size, dtype=bool)
    meant = np.where(inside, values, np.where(diagonal, 1 if unit else 2.5, 0))
    return meant, np.where(inside | diagonal & (not unit), meant, np.nan)


@pytest.mark.parametrize("type_name", LETTER)
@pytest.mark.parametrize(("size", "batches"), [(5, 1), (70, 1), (9, 3)])
def test_trsm(blas, gpu, type_name, size, batches):
    for side, uplo, trans, unit in itertools.product((LEFT, RIGHT), (LOWER, UPPER), (N, T), (0, 1)):
        meant, kept = triangle(batches, size, uplo, unit, type_name)
        m, n = (size, 3) if side == LEFT else (3, size)
        a, b = Matrices(gpu, kept, type_name), Matrices(gpu, random((batches, m, n), type_name), type_name)
        options = side, uplo, trans, unit, m, n, scalar(1.5, type_name)
        if batches == 1:
            getattr(blas, f"{LETTER[type_name]}trsm_v2")(*options, a, a.leading, b, b.leading)
        else:
            solve = getattr(blas, f"{LETTER[type_name]}trsmBatched")
            solve(*options, a.pointers(), a.leading, b.pointers(), b.leading, batches)
        inverse = np.linalg.inv(transposed(meant, trans))
        b.check(1.5 * (inverse @ b.values if side == LEFT else b.values @ inverse), 20 * size * ROUNDING[type_name])


@nvidia.skip("it gives NaNs")
def test_trsm_with_an_alpha_of_zero_reads_nothing(blas, gpu):
    a, b = (Matrices(gpu, np.full((70, n), np.nan), "f32") for n in (70, 2))
    blas.Strsm_v2(LEFT, LOWER, N, 0, 70, 2, scalar(0, "f32"), a, a.leading, b, b.leading)
    b.check(np.zeros((1, 70, 2)))


def test_trsm_with_a_short_leading_dimension(blas, gpu):
    a, b = (Matrices(gpu, np.ones((70, n)), "f32") for n in (70, 2))
    with pytest.raises(BlasError) as error:
        blas.Strsm_v2(LEFT, LOWER, N, 0, 70, 2, scalar(0, "f32"), a, 69, b, b.leading)
    assert error.value.status == INVALID_VALUE


@pytest.mark.parametrize("increment", [1, -1])
def test_trsv(blas, gpu, increment):
    meant, kept = triangle(1, 67, UPPER, 0, "f64")
    a, x = Matrices(gpu, kept, "f64"), Matrices(gpu, random((67, 1), "f64"), "f64")
    blas.Dtrsv_v2(UPPER, T, 0, 67, a, a.leading, x, increment)
    x.check(np.linalg.solve(transposed(meant), x.values[:, ::increment])[:, ::increment], 1e-13)


@pytest.mark.parametrize("side", [LEFT, RIGHT])
def test_dgmm(blas, gpu, side):
    a, c = (Matrices(gpu, random((37, 5), "f32"), "f32") for _ in range(2))
    x = Matrices(gpu, random((37 if side == LEFT else 5, 1), "f32"), "f32")
    blas.Sdgmm(side, 37, 5, a, a.leading, x, 1, c, c.leading)
    c.check(a.values * (x.values if side == LEFT else transposed(x.values)))
