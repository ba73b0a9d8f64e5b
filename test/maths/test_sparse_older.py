"""cuSPARSE's calls that spell a matrix out, and cuSOLVER's sparse ones."""

from ctypes import Structure, byref, c_double, c_float, c_int, c_size_t

import numpy as np
import pytest
from support import nvidia, paths
from support.maths import DTYPES, Buffer, Library, Matrix, adjoint, close, random
from test_sparse import ZERO_PIVOT, buffer, parts, thin


def csr(gpu, x):
    """Values, offsets and indices. Without a GPU they stay on the host."""
    offsets, indices, values = parts(x, "Csr")
    return tuple(Buffer(gpu, array) if gpu else array for array in (values, offsets, indices))


def blank(gpu, arrays):
    return tuple(Buffer(gpu, np.full_like(array.image, 9)) for array in arrays)


def same(arrays, expected):
    for array, wanted in zip(arrays, expected, strict=True):
        close(array.read() * 1.0, wanted.image)


def real(letter, value):
    return (c_float if letter in "SC" else c_double)(value)


def by_value(letter, value):
    class Complex(Structure):
        _fields_ = [(part, type(real(letter, 0))) for part in "xy"]

    return Complex(value, 0) if letter in "CZ" else real(letter, value)


def dominant(letter, size):
    x = thin(letter, size, size)
    return x + adjoint(x) + 4 * size * np.eye(size, dtype="f4")


@pytest.fixture
def plain(sparse):
    return sparse.create("CreateMatDescr")


@pytest.fixture
def solver(gpu):
    return Library("libcusolver.so.12", "cusolverSp", "Create")


def test_counting_and_compressing(gpu, sparse, plain, letter):
    x, total = thin(letter, 4, 6), c_int()
    if paths.ON_NVIDIA and letter in "SD":  # Its csr2csr_compress counts negative entries, but does not copy them.
        x = abs(x)
    for direction, axis in (0, 1), (1, 0):
        counts = Buffer(gpu, np.ones(x.shape[direction], "i4"))
        sparse[f"{letter}nnz"](direction, 4, 6, plain, Matrix(gpu, x), counts, byref(total))
        assert (counts.read().tolist(), total.value) == ((x != 0).sum(axis).tolist(), np.count_nonzero(x))
    (values, offsets, indices), large = csr(gpu, x), csr(gpu, x * (abs(x) > 0.5))
    result, counts, tolerance = blank(gpu, large), Buffer(gpu, np.ones(4, "i4")), by_value(letter, 0.5)
    sparse[f"{letter}nnz_compress"](4, plain, values, offsets, counts, byref(total), tolerance)
    assert (counts.read().tolist(), total.value) == ((abs(x) > 0.5).sum(1).tolist(), len(large[0].image))
    source = plain, values, indices, offsets, len(values.image)
    sparse[f"{letter}csr2csr_compress"](4, 6, source, counts, result[0], result[2], result[1], tolerance)
    same(result, large)


def test_sorting_values_and_back(gpu, sparse, plain):
    values, offsets, indices = [1, 2, 3, 4, 5], [0, 3, 5], [2, 0, 1, 3, 1]
    arrays = Buffer(gpu, np.float32(values)), Buffer(gpu, np.int32(offsets)), Buffer(gpu, np.int32(indices))
    progress = sparse.create("CreateCsru2csrInfo")
    work = buffer(gpu, sparse.Scsru2csr_bufferSizeExt, 2, 4, 5, arrays, progress)
    sparse.Scsru2csr(2, 4, 5, plain, arrays, progress, work)
    assert [array.read().tolist() for array in arrays] == [[2, 3, 1, 5, 4], offsets, [0, 1, 2, 1, 3]]
    sparse.Scsr2csru(2, 4, 5, plain, arrays, progress, work)
    assert [array.read().tolist() for array in arrays] == [values, offsets, indices]


@pytest.mark.parametrize("direction", [0, 1])
def test_changes_of_block(gpu, sparse, plain, letter, direction):
    x, total = np.zeros((6, 6), DTYPES[letter]), c_int()
    x[[0, 1, 4, 4], [0, 4, 2, 3]] = random(letter, 4)

    def in_blocks(rows, columns):
        blocks = x.reshape(6 // rows, rows, 6 // columns, columns).swapaxes(1, 2)
        kept = blocks.any((2, 3))
        return Buffer(gpu, blocks[kept].swapaxes(1, 2) if direction else blocks[kept]), *csr(gpu, kept)[1:]

    rows, squares, oblongs = csr(gpu, x[:5, :5]), in_blocks(2, 2), in_blocks(3, 2)
    result = blank(gpu, squares)
    sparse.Xcsr2bsrNnz(direction, 5, 5, plain, rows[1:], 2, plain, result[1], byref(total))
    sparse[f"{letter}csr2bsr"](direction, 5, 5, plain, rows, 2, plain, result)
    assert total.value == 3
    same(result, squares)

    result, start = blank(gpu, oblongs), (direction, 5, 5, plain)
    work = buffer(gpu, sparse[f"{letter}csr2gebsr_bufferSize"], start, rows, 3, 2, size=c_int)
    sparse.Xcsr2gebsrNnz(start, rows[1:], plain, result[1], 3, 2, byref(total), work)
    sparse[f"{letter}csr2gebsr"](start, rows, plain, result, 3, 2, work)
    same(result, oblongs)

    filled = np.kron(x.reshape(3, 2, 3, 2).any((1, 3)), np.ones((2, 2), bool))
    expected = Buffer(gpu, x[filled]), *csr(gpu, filled)[1:]
    sparse[f"{letter}bsr2csr"](direction, 3, 3, plain, squares, 2, plain, result := blank(gpu, expected))
    same(result, expected)


def factor(gpu, sparse, plain, letter, name, x, boost=()):
    """The factors in one matrix, and the status and position of a zero pivot."""
    arrays, progress, position = csr(gpu, x), sparse.create(f"CreateCsr{name}Info"), c_int()
    arguments = len(x), int(np.count_nonzero(x)), plain, arrays, progress
    if boost:
        sparse[f"{letter}csrilu02_numericBoost"](progress, 1, boost)
    work = buffer(gpu, sparse[f"{letter}csr{name}_bufferSize"], arguments, size=c_int)
    for step in "_analysis", "":
        sparse[f"{letter}csr{name}{step}"](arguments, 0, work)
    factors = x * 0
    factors[x != 0] = arrays[0].read()
    return factors, (sparse.status(f"Xcsr{name}_zeroPivot", sparse.handle, progress, byref(position)), position.value)


@pytest.mark.parametrize("name", ["ilu02", "ic02"])
def test_incomplete_factors_are_exact_within_the_pattern(gpu, sparse, plain, letter, name):
    x = dominant(letter, 7)
    factors, pivot = factor(gpu, sparse, plain, letter, name, x)
    lower = np.tril(factors)
    product = lower @ adjoint(lower) if name == "ic02" else (np.tril(factors, -1) + np.eye(7)) @ np.triu(factors)
    close(x, product * (x != 0))
    assert pivot == (0, -1)
    assert factor(gpu, sparse, plain, letter, name, np.ones((2, 2), x.dtype))[1] == (ZERO_PIVOT, 1)


def test_a_small_pivot_is_boosted(gpu, sparse, plain):
    factors, pivot = factor(gpu, sparse, plain, "D", "ilu02", np.ones((2, 2)), (np.float64(0.1), np.float64(5)))
    assert (factors.tolist(), pivot) == ([[1, 1], [1, 5]], (0, -1))


@pytest.mark.parametrize("name", ["gtsv2", "gtsv2_nopivot", "gtsv2StridedBatch", "gtsvInterleavedBatch"])
def test_tridiagonal_systems(gpu, sparse, letter, name):
    bands, y = random(letter, 3, 2, 5), random(letter, 2, 5)
    bands[0, :, 0] = bands[2, :, -1] = 0
    bands[1] += 6
    if "Batch" not in name:
        bands[:, 1] = bands[:, 0]
    turn = np.transpose if "Interleaved" in name else np.asarray
    *arrays, x = (Buffer(gpu, turn(array)) for array in (*bands, y))
    special = {"gtsv2StridedBatch": (5, *arrays, x, 2, 5), "gtsvInterleavedBatch": (1, 5, *arrays, x, 2)}
    arguments = special.get(name, (5, 2, *arrays, x, 5))
    sparse[letter + name](arguments, buffer(gpu, sparse[f"{letter}{name}_bufferSizeExt"], arguments))
    for lower, diagonal, upper, side, solution in zip(*bands, y, turn(x.read()), strict=True):
        close(solution, np.linalg.solve(np.diag(lower[1:], -1) + np.diag(diagonal) + np.diag(upper[:-1], 1), side))


@pytest.mark.parametrize("name", ["qr", "chol", "qrHost", "cholHost", "luHost"])
def test_sparse_systems(gpu, solver, plain, letter, name):
    def solve(x):
        place, singularity = None if "Host" in name else gpu, c_int()
        b, result = (Buffer(place, array) if place else array for array in (y, y * 0))
        matrix = len(x), int(np.count_nonzero(x)), plain, csr(place, x)
        solver[f"{letter}csrlsv{name}"](matrix, b, real(letter, 1e-6), 0, result, byref(singularity))
        return singularity.value, result.read() if place else result

    x, y = dominant(letter, 6), random(letter, 6)
    singularity, result = solve(x)
    assert singularity == -1
    close(result, np.linalg.solve(x, y))
    positions = (3, 4) if paths.ON_NVIDIA and name == "chol" else (3,)  # It can be one later than its own Host form.
    for small in 0, 1e-14:
        assert solve(np.diag([1, 2, 3, small, 1, 1]).astype(x.dtype))[0] in positions
    y = random(letter, 60)
    assert solve(np.diag([1] + [0] * 59).astype(x.dtype))[0] > 0


@pytest.mark.parametrize(("name", "shape"), [("chol", (5,)), ("qr", (5, 5)), ("qr", (7, 5))])
def test_factors_are_kept_for_later_solves(gpu, solver, plain, letter, name, shape):
    x, y = dominant(letter, shape[0])[:, :5], random(letter, shape[0])
    arrays, system, sizes = csr(gpu, x), solver.create(f"CreateCsr{name}Info"), (c_size_t(), c_size_t())
    start, result = (shape, int(np.count_nonzero(x))), Buffer(gpu, y[:5])
    solver[f"Xcsr{name}Analysis"](start, plain, arrays[1:], system)
    solver[f"{letter}csr{name}BufferInfo"](start, plain, arrays, system, *map(byref, sizes))
    work = Buffer(gpu, np.zeros(sizes[1].value, "u1"))
    if name == "qr":
        solver[f"{letter}csrqrSetup"](start, plain, arrays, by_value(letter, 2), system)
        x = x - 2 * np.eye(*shape)
    solver[f"{letter}csr{name}Factor"](start, (None, None) if name == "qr" else (plain, arrays), system, work)
    solver[f"{letter}csr{name}Solve"](shape, Buffer(gpu, y), result, system, work)
    close(result.read(), np.linalg.lstsq(x, y, rcond=None)[0])


def test_the_rank_of_a_tall_matrix(gpu, solver, plain, letter):
    def zero_pivot(x):
        start, system, position = (x.shape, x.size), solver.create("CreateCsrqrInfo"), c_int()
        arrays, sizes = csr(gpu, x), (c_size_t(), c_size_t())
        solver.XcsrqrAnalysis(start, plain, arrays[1:], system)
        solver[f"{letter}csrqrBufferInfo"](start, plain, arrays, system, *map(byref, sizes))
        solver[f"{letter}csrqrSetup"](start, plain, arrays, by_value(letter, 0), system)
        solver[f"{letter}csrqrFactor"](start, None, None, system, Buffer(gpu, np.zeros(sizes[1].value, "u1")))
        solver[f"{letter}csrqrZeroPivot"](system, real(letter, 1e-6), byref(position))
        return position.value

    x = random(letter, 40, 12) / 10_000
    assert zero_pivot(x) == -1
    x[:, 5] = x[:, 2]
    assert zero_pivot(x) in (2, 5)


@nvidia.skip("its order is its own")
def test_reordering_an_arrow(solver, plain):
    x = np.diag(np.arange(2.0, 8))
    x[0, 1:], x[1:, 0] = 8, 9
    (values, offsets, indices), order, answer = csr(None, x), np.zeros(6, "i4"), c_int()
    start, moves = (6, len(values), plain), np.arange(len(values), dtype="i4")
    solver.XcsrissymHost(start, offsets, offsets[1:], indices, byref(answer))
    assert solver.status("XcsrissymHost", solver.handle, 0, 0, plain, offsets, offsets, indices, byref(answer)) == 3
    solver.XcsrsymamdHost(start, offsets, indices, order)
    assert answer.value == 1 and 0 in order[-2:]  # Taken early, the full row would fill all.
    solver.XcsrpermHost(6, start, offsets, indices, order, order, moves, None)
    for got, expected in zip((values[moves], offsets, indices), csr(None, x[order][:, order]), strict=True):
        close(got * 1.0, expected)
