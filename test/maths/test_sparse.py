"""cuSPARSE, against NumPy's dense algebra."""

import itertools
from ctypes import byref, c_int, c_int64, c_size_t, c_void_p

import numpy as np
import pytest
from support import paths
from support.maths import (
    CODES,
    DTYPES,
    LOWER,
    RANDOM,
    UPPER,
    Buffer,
    C,
    Matrix,
    N,
    T,
    capture,
    close,
    new_stream,
    operate,
    random,
)

INVALID_VALUE, ZERO_PIVOT = 3, 9
COLUMNS, ROWS = 1, 2
TYPE_CODES = {np.dtype(DTYPES[letter]): code for letter, code in CODES.items()}


def thin(letter, *shape):
    return random(letter, *shape) * (RANDOM.random(shape) < 0.5)


def parts(x, layout, index="i4", base=0):
    x = x.T if layout == "Csc" else x
    rows, columns = np.nonzero(x)
    outer = rows if layout == "Coo" else np.searchsorted(rows, range(len(x) + 1))
    return (outer + base).astype(index), (columns + base).astype(index), x[rows, columns]


class Sparse:
    def __init__(self, gpu, library, x, layout="Csr", index="i4", base=0):
        self.arrays = tuple(Buffer(gpu, part) for part in parts(x, layout, index, base))
        index_types = ({"i4": 2, "i8": 3}[index],) * (1 if layout == "Coo" else 2)
        fields = x.shape, int(np.count_nonzero(x)), self.arrays, index_types, base, TYPE_CODES[x.dtype]
        self._as_parameter_ = library.create(f"Create{layout}", *fields)

    def check(self, x, layout="Csr"):
        for array, expected in zip(self.arrays, parts(x, layout), strict=True):
            close(array.read() * 1.0, expected)

    def make_room(self, gpu, library, layout="Csr"):
        sizes = [c_int64() for _ in range(3)]
        library("SpMatGetSize", self, *map(byref, sizes))
        kept = self.arrays[: layout != "Coo"]
        self.arrays = kept + tuple(
            Buffer(gpu, np.zeros(sizes[2].value, a.image.dtype)) for a in self.arrays[len(kept) :]
        )
        library(f"{layout}SetPointers", self, self.arrays)


class Dense:
    def __init__(self, gpu, library, x, order=COLUMNS):
        self.turn = (lambda y: y.swapaxes(-1, -2)) if order == ROWS else (lambda y: y)
        self.data, code = Buffer(gpu, x) if x.ndim == 1 else Matrix(gpu, self.turn(x)), TYPE_CODES[x.dtype]
        if x.ndim == 1:
            self._as_parameter_ = library.create("CreateDnVec", len(x), self.data, code)
            return
        fields = x.shape[-2:], self.data.leading, self.data.address, code, order
        self._as_parameter_ = library.create("CreateDnMat", *fields)
        if x.ndim == 3:
            library("DnMatSetStridedBatch", self, len(x), self.data.stride)

    def read(self):
        return self.turn(self.data.read())


def buffer(gpu, function, *arguments, size=c_size_t):
    asked = size()
    function(*arguments, byref(asked))
    return Buffer(gpu, np.zeros(asked.value, "u1"))


def run(gpu, sparse, name, *arguments):
    sparse[name](*arguments, buffer(gpu, sparse[f"{name}_bufferSize"], *arguments))


def operations(letter):
    return (N, T, C) if letter in "CZ" else (N, T)


@pytest.mark.parametrize(("layout", "index", "base"), [("Csr", "i4", 0), ("Csc", "i8", 1), ("Coo", "i4", 1)])
def test_spmv(gpu, sparse, letter, layout, index, base):
    for operation in operations(letter):
        a, (alpha, beta) = thin(letter, 5, 7), random(letter, 2)
        y, x = (random(letter, size) for size in operate(operation, a).shape)
        matrix, result = Sparse(gpu, sparse, a, layout, index, base), Dense(gpu, sparse, y)
        run(gpu, sparse, "SpMV", operation, alpha, matrix, Dense(gpu, sparse, x), beta, result, CODES[letter], 0)
        close(result.read(), alpha * operate(operation, a) @ x + beta * y)


def test_spmv_in_a_graph_with_factors_on_the_device(gpu, sparse):
    a, x, stream = thin("D", 4, 4), random("D", 4), new_stream(gpu)
    alpha, beta, result = Buffer(gpu, [1.0]), Buffer(gpu, [0.0]), Dense(gpu, sparse, x * np.nan)
    arguments = N, alpha, Sparse(gpu, sparse, a), Dense(gpu, sparse, x), beta, result, CODES["D"], 0
    sparse.SetPointerMode(1)
    sparse.SetStream(stream)
    work = buffer(gpu, sparse.SpMV_bufferSize, arguments)
    with capture(gpu, stream) as replay:
        sparse.SpMV(arguments, work)
    alpha.write(3)
    replay()
    close(result.read(), 3 * a @ x)


@pytest.mark.parametrize("order", [COLUMNS, ROWS])
@pytest.mark.parametrize(("operation", "batch"), [(N, ()), (T, ()), (N, (2,))])
def test_spmm(gpu, sparse, letter, order, operation, batch):
    a, b, c = thin(letter, 5, 6), random(letter, *batch, 6, 3), random(letter, *batch, 5, 3)
    (alpha, beta), result = random(letter, 2), Dense(gpu, sparse, c, order)
    operands = Sparse(gpu, sparse, operate(operation, a)), Dense(gpu, sparse, operate(operation, b), order)
    if batch and (paths.ON_NVIDIA or order == ROWS):  # We also share one matrix without being told.
        sparse("CsrSetStridedBatch", operands[0], batch, 0, 0)
    run(gpu, sparse, "SpMM", operation, operation, alpha, operands, beta, result, CODES[letter], 0)
    close(result.read(), alpha * a @ b + beta * c)


def test_sddmm(gpu, sparse, letter):
    a, b, c, (alpha, beta) = random(letter, 5, 3), random(letter, 3, 6), thin(letter, 5, 6), random(letter, 2)
    operands, result = (Dense(gpu, sparse, a, ROWS), Dense(gpu, sparse, b.T)), Sparse(gpu, sparse, c)
    run(gpu, sparse, "SDDMM", N, T, alpha, operands, beta, result, CODES[letter], 0)
    result.check(alpha * (a @ b) * (c != 0) + beta * c)


def test_spgemm(gpu, sparse, letter):
    a, b, alpha = thin(letter, 5, 4), thin(letter, 4, 6), random(letter, 1)
    result, progress = Sparse(gpu, sparse, a @ b * 0), sparse.create("SpGEMM_createDescr")
    operands = Sparse(gpu, sparse, a), Sparse(gpu, sparse, b)
    arguments = N, N, alpha, operands, alpha * 0, result, CODES[letter], 0, progress
    for stage in sparse.SpGEMM_workEstimation, sparse.SpGEMM_compute:
        size = c_size_t()
        stage(arguments, byref(size), None)
        stage(arguments, byref(size), Buffer(gpu, np.zeros(size.value, "u1")))
    sparse("SpGEMM_getNumProducts", progress, byref(products := c_int64()))
    assert products.value == (a != 0).sum(0) @ (b != 0).sum(1)
    result.make_room(gpu, sparse)
    sparse.SpGEMM_copy(arguments)
    result.check(alpha * a @ b)


def test_spgemm_with_one_pattern(gpu, sparse, letter):
    a, b, (alpha, beta) = thin(letter, 5, 4), thin(letter, 4, 6), random(letter, 2)
    result, progress = Sparse(gpu, sparse, a @ b * 0), sparse.create("SpGEMM_createDescr")
    operands = Sparse(gpu, sparse, a), Sparse(gpu, sparse, b)
    for stage, buffers in ("workEstimation", 1), ("nnz", 3), ("copy", 1):
        if stage == "copy":
            result.make_room(gpu, sparse)
        sizes, call = [c_size_t() for _ in range(buffers)], sparse[f"SpGEMMreuse_{stage}"]
        for give in lambda _: None, lambda size: Buffer(gpu, np.zeros(size.value, "u1")):
            call(N, N, operands, result, 0, progress, *((byref(size), give(size)) for size in sizes))
    for factor in beta * 0, beta:
        sparse.SpGEMMreuse_compute(N, N, alpha, operands, factor.astype(a.dtype), result, CODES[letter], 0, progress)
    result.check((1 + beta) * alpha * a @ b)


def test_sparse_vectors(gpu, sparse, letter):
    x, y, (alpha, beta), total = random(letter, 2), random(letter, 5), random(letter, 2), random(letter, 1)
    arrays, other = (Buffer(gpu, np.array([2, 5], "i4")), Buffer(gpu, x)), Dense(gpu, sparse, y)
    vector, operation = sparse.create("CreateSpVec", 5, 2, arrays, 2, 1, CODES[letter]), C if letter in "CZ" else N
    run(gpu, sparse, "SpVV", operation, vector, other, total, CODES[letter])
    close(total, [np.vdot(x, y[[1, 4]])])
    sparse.Axpby(alpha, vector, beta, other)
    close(other.read(), beta * y + alpha * np.array([0, x[0], 0, 0, x[1]]))


@pytest.mark.parametrize("orders", list(itertools.product([COLUMNS, ROWS], repeat=2)), ids=str)
@pytest.mark.parametrize("operation", [N, T, C])
@pytest.mark.parametrize("storage", [("Csr", "i4", 0), ("Csc", "i4", 0), ("Coo", "i8", 1)], ids=str)
def test_every_layout(gpu, sparse, orders, operation, storage):
    a, b, one, code = np.tril(thin("Z", 4, 4)) + 4 * np.eye(4), random("Z", 4, 3), np.complex128(1), CODES["Z"]
    matrix, given = Sparse(gpu, sparse, a, *storage), Dense(gpu, sparse, operate(operation, b), orders[0])
    result = Dense(gpu, sparse, b, orders[1])
    run(gpu, sparse, "SpMM", N, operation, one, matrix, given, one, result, code, 0)
    close(result.read(), a @ b + b)
    run(gpu, sparse, "SpMM", operation, operation, one, matrix, given, one - one, result, code, 0)
    close(result.read(), operate(operation, a) @ b)
    # NVIDIA refuses CSC and a conjugate in SpSM, and all but CSR in SDDMM, where it gets a conjugate wrong.
    if not paths.ON_NVIDIA or (storage[0] != "Csc" and operation != C):
        arguments = N, operation, one, matrix, given, result, code, 0, sparse.create("SpSM_createDescr")
        sparse.SpSM_analysis(arguments, buffer(gpu, sparse.SpSM_bufferSize, arguments))
        sparse.SpSM_solve(arguments)
        close(result.read(), np.linalg.solve(a, b))
    expected = a
    if not paths.ON_NVIDIA or (storage[0] == "Csr" and operation != C):
        run(gpu, sparse, "SDDMM", operation, N, one, given, Dense(gpu, sparse, b.T, orders[1]), one, matrix, code, 0)
        expected = b @ b.T * (a != 0) + a
        close(matrix.arrays[2].read(), parts(expected, *storage)[2])
    run(gpu, sparse, "SparseToDense", matrix, full := Dense(gpu, sparse, a, orders[1]), 0)
    close(full.read(), expected)


@pytest.mark.parametrize("layout", ["Csr", "Csc", "Coo"])
@pytest.mark.parametrize("operation", [N, T])
@pytest.mark.parametrize("on_device", [0, 1])
def test_a_beta_of_zero_hides_what_was_there(gpu, sparse, layout, operation, on_device):
    a, b = thin("D", 4, 4) + np.eye(4), random("D", 4, 3)
    one, zero = (Buffer(gpu, x) if on_device else x for x in np.float64([1, 0]))
    sparse.SetPointerMode(on_device)
    matrix = Sparse(gpu, sparse, a, layout)
    for name, x in ("SpMV", b[:, 0]), ("SpMM", b):
        result, operations = Dense(gpu, sparse, x * np.nan), (operation, N)[: x.ndim]
        run(gpu, sparse, name, operations, one, matrix, Dense(gpu, sparse, x), zero, result, CODES["D"], 0)
        close(result.read(), operate(operation, a) @ x)
    if paths.ON_NVIDIA and layout != "Csr":  # Its SDDMM refuses the others.
        return
    matrix.arrays[2].write(np.nan)
    operands = Dense(gpu, sparse, b), Dense(gpu, sparse, b)
    run(gpu, sparse, "SDDMM", N, T, one, operands, zero, matrix, CODES["D"], 0)
    close(matrix.arrays[2].read(), parts(b @ b.T * (a != 0), layout)[2])


def test_a_real_matrix_times_a_complex_vector(gpu, sparse):
    a, x, one = thin("S", 4, 4) + np.eye(4, dtype="f4"), random("C", 4), np.complex64(1)
    result = Dense(gpu, sparse, x)
    run(gpu, sparse, "SpMV", N, one, Sparse(gpu, sparse, a), Dense(gpu, sparse, x), one, result, CODES["C"], 0)
    close(result.read(), a @ x + x)


@pytest.mark.parametrize(("name", "columns"), [("SpSV", ()), ("SpSM", (3,))])
@pytest.mark.parametrize(("fill", "unit"), [(LOWER, 0), (UPPER, 0), (UPPER, 1)])
@pytest.mark.parametrize("layout", ["Csr", "Coo"])
def test_triangular_solves(gpu, sparse, letter, name, columns, fill, unit, layout):
    for operation in operations(letter):
        a, b = thin(letter, 5, 5) / 2 + 4 * np.eye(5, dtype="f4"), random(letter, 5, *columns)
        matrix, result, alpha = Sparse(gpu, sparse, a, layout), Dense(gpu, sparse, b * 0), random(letter, 1)
        for attribute, value in enumerate([fill, unit]):
            sparse("SpMatSetAttribute", matrix, attribute, byref(c_int(value)), 4)
        operands = (operation, N)[: b.ndim], alpha, matrix, Dense(gpu, sparse, b), result
        arguments = operands, CODES[letter], 0, sparse.create(f"{name}_createDescr")
        sparse[f"{name}_analysis"](arguments, buffer(gpu, sparse[f"{name}_bufferSize"], arguments))
        sparse[f"{name}_solve"](arguments)
        system = np.triu(a) if fill == UPPER else np.tril(a)
        if unit:
            np.fill_diagonal(system, 1)
        close(result.read(), np.linalg.solve(operate(operation, system), alpha * b))


def test_new_values_for_an_analysed_system(gpu, sparse):
    (a, other), b, diagonal = np.tril(random("Z", 2, 3, 3) + 4), random("Z", 3), random("Z", 3) + 4
    matrix, result, progress = Sparse(gpu, sparse, a), Dense(gpu, sparse, b), sparse.create("SpSV_createDescr")
    arguments = C, np.complex128(1), matrix, Dense(gpu, sparse, b), result, CODES["Z"], 0, progress
    sparse.SpSV_analysis(arguments, buffer(gpu, sparse.SpSV_bufferSize, arguments))
    updates = [
        (Sparse(gpu, sparse, other).arrays[2], 0, other),
        (Buffer(gpu, diagonal), 1, np.tril(other, -1) + np.diag(diagonal)),
        (matrix.arrays[2], 0, a),
    ]
    for values, part, system in updates:
        sparse.SpSV_updateMatrix(progress, values, part)
        sparse.SpSV_solve(arguments)
        close(result.read(), np.linalg.solve(operate(C, system), b))


@pytest.mark.parametrize("layout", ["Csr", "Csc", "Coo"])
def test_to_and_from_dense(gpu, sparse, letter, layout):
    x = thin(letter, 4, 6)
    matrix, back = Sparse(gpu, sparse, x * 0, layout), Dense(gpu, sparse, x + 1)
    arguments = Dense(gpu, sparse, x, ROWS), matrix, 0
    work = buffer(gpu, sparse.DenseToSparse_bufferSize, arguments)
    sparse.DenseToSparse_analysis(arguments, work)
    matrix.make_room(gpu, sparse, layout)
    sparse.DenseToSparse_convert(arguments, work)
    matrix.check(x, layout)
    run(gpu, sparse, "SparseToDense", matrix, back, 0)
    close(back.read(), x)


def test_changes_of_format(gpu, sparse):
    x = thin("C", 5, 7)
    x[[0, 4]] = 0
    count, csr, csc = int(np.count_nonzero(x)), Sparse(gpu, sparse, x), Sparse(gpu, sparse, x, "Csc")
    for array in csc.arrays:
        array.write(0)
    arrays = [(matrix.arrays[2], *matrix.arrays[:2]) for matrix in (csr, csc)]
    run(gpu, sparse, "Csr2cscEx2", 5, 7, count, *arrays, CODES["C"], 1, 0, 1)
    csc.check(x, "Csc")
    rows, offsets = Buffer(gpu, np.zeros(count, "i4")), Buffer(gpu, np.zeros(6, "i4"))
    sparse.Xcsr2coo(csr.arrays[0], count, 5, rows, 0)
    sparse.Xcoo2csr(rows, count, 5, offsets, 0)
    assert (rows.read().tolist(), offsets.read().tolist()) == (x.nonzero()[0].tolist(), parts(x, "Csr")[0].tolist())


def test_sorting_and_gathering(gpu, sparse):
    rows, columns, order = (Buffer(gpu, np.array(x, "i4")) for x in ([2, 0, 2, 1], [3, 1, 0, 2], [9] * 4))
    sparse.CreateIdentityPermutation(4, order)
    work = buffer(gpu, sparse.Xcoosort_bufferSizeExt, 3, 4, 4, rows, columns)
    sparse.XcoosortByRow(3, 4, 4, rows, columns, order, work)
    assert [x.read().tolist() for x in (rows, columns, order)] == [[0, 1, 2, 2], [1, 2, 0, 3], [1, 3, 2, 0]]
    x, values = random("S", 4), Buffer(gpu, np.zeros(4, "f4"))
    vector, back = sparse.create("CreateSpVec", 4, 4, order, values, 2, 0, CODES["S"]), Dense(gpu, sparse, x * 0)
    sparse.Gather(Dense(gpu, sparse, x), vector)
    close(values.read(), x[[1, 3, 2, 0]])
    sparse.Scatter(vector, back)
    close(back.read(), x)

    offsets = Buffer(gpu, np.array([0, 3, 4], "i4"))
    work = buffer(gpu, sparse.Xcsrsort_bufferSizeExt, 2, 4, 4, offsets, columns)
    sparse.CreateIdentityPermutation(4, order)
    sparse.Xcsrsort(2, 4, 4, sparse.create("CreateMatDescr"), offsets, columns, order, work)
    assert (columns.read().tolist(), order.read().tolist()) == ([0, 1, 2, 3], [2, 0, 1, 3])


def test_sums(gpu, sparse, letter):
    (x, y), (alpha, beta), plain = thin(letter, 2, 4, 5), random(letter, 2), sparse.create("CreateMatDescr")
    a, b, c = (Sparse(gpu, sparse, z) for z in (x, y, x + y))
    for array in c.arrays:
        array.write(0)
    first, second = ((plain, len(z.arrays[2].image), z.arrays[2], z.arrays[:2]) for z in (a, b))
    arguments, count = (4, 5, alpha, first, beta, second, plain, c.arrays[2], c.arrays[:2]), c_int()
    work = buffer(gpu, sparse[f"{letter}csrgeam2_bufferSizeExt"], arguments)
    sparse.Xcsrgeam2Nnz(4, 5, first[:2], first[3], second[:2], second[3], plain, c.arrays[0], byref(count), work)
    assert count.value == np.count_nonzero(x + y)
    sparse[f"{letter}csrgeam2"](arguments, work)
    c.check(alpha * x + beta * y)


@pytest.mark.parametrize("direction", [0, 1])
def test_blocks(gpu, sparse, letter, direction):
    a, b, (alpha, beta) = (
        np.tril(random(letter, 4, 4)) + 4 * np.eye(4, dtype="f4"),
        random(letter, 4, 3),
        random(letter, 2),
    )
    blocks = np.array([a[:2, :2], a[2:, :2], a[2:, 2:]])
    values = Buffer(gpu, operate(direction, blocks))
    indices = (Buffer(gpu, np.array(x, "i4")) for x in ([0, 1, 3], [0, 0, 1]))
    matrix = sparse.create("CreateMatDescr"), values, *indices, 2
    c, x, y = Matrix(gpu, b), Buffer(gpu, b[:, 0]), Buffer(gpu, b[:, 1])
    sparse[f"{letter}bsrmm"](direction, N, N, 2, 3, 2, 3, alpha, matrix, Matrix(gpu, b), beta, c)
    close(c.read(), alpha * a @ b + beta * b)
    sparse[f"{letter}bsrmv"](direction, N, 2, 2, 3, alpha, matrix, x, beta, y)
    close(y.read(), alpha * a @ b[:, 0] + beta * b[:, 1])

    start, progress, position = (direction, N, N, 2, 3, 3), sparse.create("CreateBsrsm2Info"), c_int()
    work = buffer(gpu, sparse[f"{letter}bsrsm2_bufferSize"], start, matrix, progress, size=c_int)
    sparse[f"{letter}bsrsm2_analysis"](start, matrix, progress, 0, work)
    sparse[f"{letter}bsrsm2_solve"](start, alpha, matrix, progress, Matrix(gpu, b), c, 0, work)
    close(c.read(), np.linalg.solve(a, alpha * b))

    blocks[2, 1, 1] = 0
    values.write(operate(direction, blocks))
    start, progress = (direction, N, 2, 3), sparse.create("CreateBsrsv2Info")
    work = buffer(gpu, sparse[f"{letter}bsrsv2_bufferSize"], start, matrix, progress, size=c_int)
    sparse[f"{letter}bsrsv2_analysis"](start, matrix, progress, 0, work)
    sparse[f"{letter}bsrsv2_solve"](start, alpha, matrix, progress, x, y, 0, work)
    assert (sparse.status("Xbsrsv2_zeroPivot", sparse.handle, progress, byref(position)), position.value) == (
        ZERO_PIVOT,
        1,
    )


def test_bad_arguments(gpu, sparse):
    one, a, x = np.float32(1), Sparse(gpu, sparse, np.eye(3, dtype="f4")), Dense(gpu, sparse, random("S", 4))
    assert (
        sparse.status("SpMV_bufferSize", sparse.handle, N, one, a, x, one, x, 0, 0, byref(c_size_t())) == INVALID_VALUE
    )
    assert sparse.status("CreateDnMat", byref(c_void_p()), 4, 1, 3, x.data, 0, COLUMNS) == INVALID_VALUE
    assert sparse.status("SetPointerMode", sparse.handle, 2) == INVALID_VALUE


@pytest.mark.skipif(paths.ON_NVIDIA, reason="there it is undefined")
@pytest.mark.parametrize(("array", "values"), [(0, [0, 2, 1, 3]), (0, [0, 1, 2, 9]), (1, [0, 3, 2]), (1, [-1, 1, 2])])
def test_indices_outside_the_matrix(gpu, sparse, array, values):
    one, a, x = np.float32(1), Sparse(gpu, sparse, np.eye(3, dtype="f4")), Dense(gpu, sparse, random("S", 3))
    a.arrays[array].write(values)
    assert sparse.status("SpMV", sparse.handle, N, one, a, x, one, x, 0, 0, None) == INVALID_VALUE
