"""cuSOLVER's dense routines, against NumPy or by multiplying the factors."""

import contextlib
from ctypes import byref, c_double, c_float, c_int, c_int64, c_size_t

import numpy as np
import pytest
from support import nvidia, paths
from support.maths import (
    CODES,
    DTYPES,
    LOWER,
    UPPER,
    Buffer,
    C,
    Matrix,
    N,
    T,
    adjoint,
    capture,
    close,
    new_stream,
    operate,
    random,
    real_type,
)

NOT_INITIALIZED, INVALID_VALUE = 1, 3


class Caller:
    """Supplies workspaces and `info`."""

    def __init__(self, gpu, solver, letter):
        self.gpu, self.solver, self.letter = gpu, solver, letter
        self.code, self.real_code, self.params = CODES[letter], CODES[letter] % 2, solver.create("CreateParams")
        self.info = Buffer(gpu, np.full(3, -9, "i4"))

    def name(self, name):
        complex_name = name.replace("sye", "hee").replace("syg", "heg").replace("sytrd", "hetrd").replace("or", "un")
        return self.letter + (complex_name if self.letter in "CZ" else name)

    def workspace(self, name, *arguments, after=()):
        size = c_int()
        self.solver[f"{self.name(name)}_bufferSize"](*arguments, byref(size), *after)
        return Buffer(self.gpu, np.zeros(size.value, "c16")), size

    def plain(self, name, *arguments, after=(), query=None):
        work = self.workspace(name, *query or arguments, after=after)
        self.solver[self.name(name)](*arguments, work, self.info, *after)
        return self.info.read()[0]

    def wide(self, name, *arguments, after=(), query=None):
        sizes = c_size_t(), c_size_t()
        self.solver[f"X{name}_bufferSize"](*query or arguments, *map(byref, sizes), *after)
        device, host = (np.zeros(size.value, "u1") for size in sizes)
        self.solver[f"X{name}"](*arguments, Buffer(self.gpu, device), sizes[0], host, sizes[1], self.info, *after)
        return self.info.read()[0]

    def reals(self, *shape):
        return Buffer(self.gpu, np.zeros(shape, real_type(self.letter)))

    def zeros(self, *shape):
        return Matrix(self.gpu, random(self.letter, *shape) * 0)


@pytest.fixture
def call(gpu, solver, letter):
    return Caller(gpu, solver, letter)


def positive(letter, *shape):
    x = random(letter, *shape, shape[-1])
    return x @ adjoint(x) + 3 * np.eye(shape[-1], dtype=x.dtype)


def unpivot(factors, pivots):
    rank = min(factors.shape)
    product = (np.tril(factors, -1)[:, :rank] + np.eye(len(factors), rank)) @ np.triu(factors)[:rank]
    for row in reversed(range(rank)):
        product[[row, pivots[row] - 1]] = product[[pivots[row] - 1, row]]
    return product


def test_cholesky(gpu, solver, call, letter):
    x, y = positive(letter, 5), random(letter, 5, 2)
    a, b = Matrix(gpu, np.tril(x)), Matrix(gpu, y)
    assert call.plain("potrf", LOWER, 5, a) == 0
    close(a.read(), np.linalg.cholesky(x))
    solver[f"{letter}potrs"](LOWER, 5, 2, a, b, call.info)
    close(b.read(), np.linalg.solve(x, y))
    assert call.plain("potri", LOWER, 5, a) == 0
    close(np.tril(a.read()), np.tril(np.linalg.inv(x)))

    a, b = Matrix(gpu, np.triu(x)), Matrix(gpu, y)
    assert call.wide("potrf", call.params, UPPER, 5, call.code, a, call.code) == 0
    solver.Xpotrs(call.params, UPPER, 5, 2, call.code, a, call.code, b, call.info)
    close(b.read(), np.linalg.solve(x, y))
    assert call.wide("trtri", UPPER, 0, 5, call.code, a) == 0
    close(np.triu(a.read()), np.linalg.inv(adjoint(np.linalg.cholesky(x))))


@pytest.mark.parametrize("in_graph", [False, True])
def test_batched_cholesky(gpu, solver, call, letter, in_graph):
    x, y, stream = positive(letter, 3, 4), random(letter, 3, 4, 1), new_stream(gpu)
    x[1, 2, 2] = -1
    a, b, solved = Matrix(gpu, x), Matrix(gpu, y), Buffer(gpu, np.ones(1, "i4"))
    a_pointers, b_pointers = a.pointers(), b.pointers()
    solver.SetStream(stream)
    with capture(gpu, stream) if in_graph else contextlib.nullcontext(lambda: None) as replay:
        solver[f"{letter}potrfBatched"](LOWER, 4, a_pointers, call.info, 3)
        solver[f"{letter}potrsBatched"](LOWER, 4, 1, a_pointers, b_pointers, solved, 3)
    replay()
    assert call.info.read().tolist() == [0, 3, 0]
    close(b.read()[::2], np.linalg.solve(x[::2], y[::2]))


@pytest.mark.parametrize("shape", [(5, 5), (6, 3), (3, 6)], ids=str)
def test_lu(gpu, solver, call, letter, shape):
    x = random(letter, *shape)
    a, pivots = Matrix(gpu, x), Buffer(gpu, np.zeros(min(shape), "i4"))
    solver[f"{letter}getrf"](shape, a, call.workspace("getrf", shape, a)[0], pivots, call.info)
    close(unpivot(a.read(), pivots.read()), x)
    a, pivots = Matrix(gpu, x), Buffer(gpu, np.zeros(min(shape), "i8"))
    start = call.params, shape, call.code, a
    assert call.wide("getrf", start, pivots, call.code, query=(start, call.code)) == 0
    close(unpivot(a.read(), pivots.read()), x)


@pytest.mark.parametrize("operation", [N, T, C])
@pytest.mark.parametrize("pivoting", [True, False])
def test_solving_by_lu(gpu, solver, call, letter, operation, pivoting):
    x, y = random(letter, 4, 4) + 6 * np.eye(4, dtype="f4")[:: -1 if pivoting else 1], random(letter, 4, 3)
    a, b, pivots = Matrix(gpu, x), Matrix(gpu, y), Buffer(gpu, np.zeros(4, "i4")) if pivoting else None
    solver[f"{letter}getrf"](4, 4, a, call.workspace("getrf", 4, 4, a)[0], pivots, call.info)
    solver[f"{letter}getrs"](operation, 4, 3, a, pivots, b, call.info)
    close(b.read(), np.linalg.solve(operate(operation, x), y))
    b, pivots = Matrix(gpu, y), pivots and Buffer(gpu, pivots.read().astype("i8"))
    solver.Xgetrs(call.params, operation, 4, 3, call.code, a, pivots, call.code, b, call.info)
    close(b.read(), np.linalg.solve(operate(operation, x), y))


def test_a_singular_matrix_sets_info(gpu, solver, call, letter):
    a = Matrix(gpu, np.diag([1, 0, 1]).astype(DTYPES[letter]))
    solver[f"{letter}getrf"](3, 3, a, call.workspace("getrf", 3, 3, a)[0], Buffer(gpu, np.zeros(3, "i4")), call.info)
    assert call.info.read()[0] == 2


def test_symmetric_indefinite(gpu, call, letter):
    x, y = random(letter, 4, 4) / 8 + np.eye(4, dtype="f4")[::-1], random(letter, 4, 2)
    x = x + x.T
    a, b, pivots = Matrix(gpu, x), Matrix(gpu, y), Buffer(gpu, np.zeros(4, "i4"))
    assert call.plain("sytrf", LOWER, 4, a, pivots, query=(4, a)) == 0
    call.wide("sytrs", LOWER, 4, 2, call.code, a, Buffer(gpu, pivots.read().astype("i8")), call.code, b)
    close(b.read(), np.linalg.solve(x, y))
    if not paths.ON_NVIDIA:  # Its sytri leaves the factors as they are.
        assert call.plain("sytri", LOWER, 4, a, pivots) == 0
        close(np.tril(a.read()), np.tril(np.linalg.inv(x)))


def test_the_layout_of_symmetric_factors(gpu, solver):
    """Two blocks of two, after an exchange. The factors are NVIDIA's."""
    inverse, factors, lower = np.zeros((4, 4)), np.zeros((4, 4)), np.tril_indices(4)
    inverse[lower] = np.array([-4286, 6312, 31680, 28807, 442606, -48653, 543770, -10336, -21848, 82710]) / 1e6
    factors[lower] = np.array([-275186, 1833486, 16759, -9528, 19666, -160451, -66133, 51523, 2241711, 246417]) / 1e6
    a, pivots = Matrix(gpu, np.linalg.inv(inverse + np.tril(inverse, -1).T)), Buffer(gpu, np.zeros(4, "i4"))
    assert Caller(gpu, solver, "D").plain("sytrf", LOWER, 4, a, pivots, query=(4, a)) == 0
    np.testing.assert_allclose(np.tril(a.read()), factors, atol=1e-5)


def test_products_of_triangles_and_exchanges(gpu, solver, call, letter):
    x = np.triu(random(letter, 4, 4))
    np.fill_diagonal(x, 2)
    a, pivots = Matrix(gpu, x), Buffer(gpu, np.array([1, 4, 4], "i4"))
    call.plain("lauum", UPPER, 4, a)
    close(a.read(), np.triu(x @ adjoint(x)))
    for increment, order in (1, [0, 3, 1, 2]), (-1, [0, 2, 3, 1]):
        solver[f"{letter}laswp"](4, a := Matrix(gpu, x), 2, 3, pivots, increment)
        close(a.read(), x[order])


@pytest.mark.parametrize(("name", "shape"), [("gesv", (4,)), ("gels", (6, 4))])
def test_whole_systems(gpu, solver, call, letter, name, shape):
    x, y, size, steps = random(letter, shape[0], 4), random(letter, shape[0], 2), c_size_t(), c_int()
    x[:4] += 4 * np.eye(4)
    a, result, pivots = Matrix(gpu, x), call.zeros(4, 2), (Buffer(gpu, np.zeros(4, "i4")),) * (name == "gesv")
    arguments = shape, 2, a, pivots, Matrix(gpu, y), result
    solver[f"{letter * 2}{name}_bufferSize"](arguments, None, byref(size))
    solver[letter * 2 + name](arguments, Buffer(gpu, np.zeros(size.value, "u1")), size, byref(steps), call.info)
    close(result.read(), np.linalg.lstsq(x, y, rcond=None)[0])
    if not (paths.ON_NVIDIA and name == "gels"):  # There A is left holding reflectors.
        close(a.read(), x)


@pytest.mark.parametrize("fill", [LOWER, UPPER])
def test_tridiagonal_form(gpu, call, letter, fill):
    x, y = positive(letter, 5), random(letter, 5, 2)
    a = Matrix(gpu, x, padding=0 if paths.ON_NVIDIA else 2)  # NVIDIA's orgtr clears the padding.
    c, d, e, tau = Matrix(gpu, y), call.reals(5), call.reals(4), Buffer(gpu, x[0, :4])
    call.plain("sytrd", fill, 5, a, d, e, tau)
    call.plain("ormtr", 0, fill, N, 5, 2, a, tau, c)
    call.plain("orgtr", fill, 5, a, tau)
    close(adjoint(a.read()) @ x @ a.read(), np.diag(d.read()) + np.diag(e.read(), 1) + np.diag(e.read(), -1))
    close(c.read(), a.read() @ y)


def test_bidiagonal_form(gpu, call, letter):
    x = random(letter, 6, 4)
    a, d, e, left, right = Matrix(gpu, x), call.reals(4), call.reals(3), Buffer(gpu, x[0]), Buffer(gpu, x[0])
    call.plain("gebrd", 6, 4, a, d, e, left, right, query=(6, 4))
    p = Matrix(gpu, a.read()[:4])
    call.plain("orgbr", 1, 4, 4, 6, p, right)
    call.plain("orgbr", 0, 6, 4, 4, a, left)
    close(a.read() @ (np.diag(d.read()) + np.diag(e.read(), 1)) @ p.read(), x)


def test_qr(gpu, call, letter):
    x = random(letter, 6, 4)
    a, wide, c, tau = Matrix(gpu, x), Matrix(gpu, x), Matrix(gpu, x), Buffer(gpu, x[0])
    call.wide("geqrf", call.params, 6, 4, call.code, wide, call.code, tau, call.code)
    call.plain("geqrf", 6, 4, a, tau, query=(6, 4, a))
    close(wide.read(), a.read())
    r = np.triu(a.read())
    call.plain("ormqr", 0, C if letter in "CZ" else T, 6, 4, 4, a, tau, c)
    close(c.read(), r)
    call.plain("orgqr", 6, 4, 4, a, tau)
    close(a.read() @ r[:4], x)
    close(adjoint(a.read()) @ a.read(), np.eye(4))


@pytest.mark.parametrize("form", ["syevd", "syevj", "syevjBatched", "Xsyevd", "XsyevBatched"])
def test_symmetric_eigenvalues(gpu, solver, call, letter, form):
    count = 3 if "Batched" in form else 1
    x = positive(letter, count, 5)
    a, w, after = Matrix(gpu, np.triu(x)), call.reals(count, 5), (count,) * ("Batched" in form)
    if form[0] == "X":
        call.wide(form[1:], call.params, 1, UPPER, 5, call.code, a, call.real_code, w, call.code, after=after)
    else:
        call.plain(form, 1, UPPER, 5, a, w, after=(solver.create("CreateSyevjInfo"), *after))
    assert not call.info.read()[:count].any()
    close(w.read(), np.linalg.eigvalsh(x))
    close(x @ a.read(), a.read() * w.read()[:, None])


@pytest.mark.parametrize("kind", [1002, 1003])
def test_some_eigenvalues(gpu, call, letter, kind):
    x = positive(letter, 5)
    values = np.linalg.eigvalsh(x)
    ends = [(c_float if letter in "SC" else c_double)(values[i : i + 2].mean()) for i in (0, 2)]
    a, w, found = Matrix(gpu, x), call.reals(5), c_int()
    call.plain("syevdx", 1, kind, LOWER, 5, a, *ends, 2, 3, byref(found), w)
    assert found.value == 2
    close(w.read()[:2], values[1:3])
    close(x @ a.read()[:, :2], a.read()[:, :2] * values[1:3])
    a, found = Matrix(gpu, x), c_int64()
    wanted = *map(byref, ends), 2, 3, byref(found)
    call.wide("syevdx", call.params, 0, kind, LOWER, 5, call.code, a, wanted, call.real_code, w, call.code)
    close(w.read()[: found.value], values[1:3])


def test_some_generalised_eigenvalues(gpu, call, letter):
    (x, y), zero = positive(letter, 2, 4), (c_float if letter in "SC" else c_double)(0)
    a, w, found = Matrix(gpu, x), call.reals(4), c_int()
    call.plain("sygvdx", 1, 1, 1002, LOWER, 4, a, Matrix(gpu, y), zero, zero, 2, 3, byref(found), w)
    values = np.sort(np.linalg.eigvals(np.linalg.solve(y, x)).real)[1:3]
    close(w.read()[: found.value], values)
    close(x @ a.read()[:, :2], y @ a.read()[:, :2] * values)


def test_generalised_eigenvalues(gpu, call, letter):
    x, y = positive(letter, 2, 4)
    a, w = Matrix(gpu, x), call.reals(4)
    assert call.plain("sygvd", 1, 1, LOWER, 4, a, Matrix(gpu, y), w) == 0
    close(x @ a.read(), y @ a.read() * w.read())
    close(adjoint(a.read()) @ y @ a.read(), np.eye(4))


@pytest.mark.parametrize("split", [False, True])
def test_general_eigenvalues(gpu, call, letter, split):
    x, split = random(letter, 5, 5), split and letter in "SD"
    w, vectors = Buffer(gpu, np.zeros(5, np.result_type(x, 1j))), call.zeros(5, 5)
    results = call.code if split else call.code | 4, w, call.code, None, 1, call.code, vectors
    assert call.wide("geev", call.params, 0, 1, 5, call.code, Matrix(gpu, x), results, call.code) == 0
    values, v = w.read(), vectors.read().astype("c16")
    if split:
        values = values.view(x.dtype)[:5] + 1j * values.view(x.dtype)[5:]
    for i in np.flatnonzero(values.imag > 0) if letter in "SD" else ():
        v[:, i], v[:, i + 1] = v[:, i] + 1j * v[:, i + 1], v[:, i] - 1j * v[:, i + 1]
    close(values.sum(), x.trace())
    close((x @ v).astype(values.dtype), v * values)
    close(np.linalg.norm(v, axis=0).astype(real_type(letter)), np.ones(5))


def check_svd(x, s, u, vt):
    rank = s.shape[-1]
    close(s, np.linalg.svd(x, compute_uv=False))
    close((u[..., :rank] * s[..., None, :]) @ vt[..., :rank, :], x)
    close(adjoint(u) @ u - np.eye(u.shape[-1], dtype="f4"), 0)
    close(vt @ adjoint(vt) - np.eye(vt.shape[-2], dtype="f4"), 0)


@pytest.mark.parametrize(("job", "columns"), [("A", 6), ("S", 4)])
def test_svd(gpu, solver, call, letter, job, columns):
    x, jobs = random(letter, 6, 4), (ord(job), ord(job))
    s, u, vt = call.reals(4), call.zeros(6, columns), call.zeros(4, 4)
    solver[f"{letter}gesvd"](jobs, 6, 4, Matrix(gpu, x), s, u, vt, call.workspace("gesvd", 6, 4), None, call.info)
    check_svd(x, s.read(), u.read(), vt.read())
    s, u, vt, code = call.reals(4), call.zeros(6, columns), call.zeros(4, 4), call.code
    call.wide("gesvd", call.params, jobs, 6, 4, code, Matrix(gpu, x), call.real_code, s, code, u, code, vt, code)
    check_svd(x, s.read(), u.read(), vt.read())


@pytest.mark.parametrize("shape", [(6, 4), (3, 5)], ids=str)
@pytest.mark.parametrize("form", ["full", "economy", "batched"])
def test_jacobi_svd(gpu, solver, call, letter, shape, form):
    batch = (2,) * (form == "batched")
    x, s = random(letter, *batch, *shape), call.reals(*batch, min(shape))
    u, v = (call.zeros(*batch, size, min(shape) if form == "economy" else size) for size in shape)
    name, economy = ("gesvdjBatched", ()) if batch else ("gesvdj", int(form == "economy"))
    after = solver.create("CreateGesvdjInfo"), *batch
    assert call.plain(name, 1, economy, shape, Matrix(gpu, x), s, u, v, after=after) == 0
    check_svd(x, s.read(), u.read(), adjoint(v.read()))


def test_the_leading_singular_values(gpu, solver, call, letter):
    x = random(letter, 2, 6, 4)
    a, s, u, v = Matrix(gpu, x), call.reals(2, 4), call.zeros(2, 6, 4), call.zeros(2, 4, 4)
    arguments = 1, 2, 6, 4, a, a.stride, s, 4, u, u.stride, v, v.stride
    work = call.workspace("gesvdaStridedBatched", arguments, after=[2])
    solver[f"{letter}gesvdaStridedBatched"](arguments, work, call.info, None, 2)
    close(s.read()[:, :2], np.linalg.svd(x, compute_uv=False)[:, :2])
    close(x @ v.read()[..., :2], u.read()[..., :2] * s.read()[:, None, :2])


def test_the_sampled_svd(gpu, call, letter):
    x, s, u, v, code = random(letter, 6, 4), call.reals(2), call.zeros(6, 2), call.zeros(4, 2), call.code
    sizes = ord("S"), ord("S"), 6, 4, 2, 2, 2
    call.wide("gesvdr", call.params, sizes, code, Matrix(gpu, x), call.real_code, s, code, u, code, v, code)
    close(s.read(), np.linalg.svd(x, compute_uv=False)[:2])
    close(x @ v.read(), u.read() * s.read())


def test_a_nan_spreads(gpu, call, letter):
    x, w = positive(letter, 4), call.reals(4)
    x[2, 1] = np.nan
    assert call.plain("syevd", 1, LOWER, 4, Matrix(gpu, x), w) or np.isnan(w.read()).any()


@nvidia.skip("it promises nothing")
@pytest.mark.parametrize("which", [0, 1])
def test_a_nan_spreads_in_a_generalised_problem(gpu, call, letter, which):
    pair, w = np.array([np.eye(40)] * 2, DTYPES[letter]), call.reals(40)
    pair[which, 2, 1] = np.nan
    assert call.plain("sygvd", 1, 1, LOWER, 40, Matrix(gpu, pair[0]), Matrix(gpu, pair[1]), w) == 1
    assert np.isnan(w.read()).all()


# Good arguments after the handle, where "A" is any array and "I" is info; then a bad value for some positions.
ARGUMENTS = {
    "Spotrf": ((LOWER, 4, "A", 4, "A", 1, "I"), {1: 7, 2: -1, 4: 3}),
    "Spotrs": ((LOWER, 4, 1, "A", 4, "A", 4, "I"), {1: 7, 2: -1, 3: -1, 5: 3, 7: 3}),
    "SpotrfBatched": ((LOWER, 4, "A", 4, "I", 0), {2: -1, 4: 3, 6: -1}),
    "Sgetrf": ((4, 3, "A", 4, "A", "A", "I"), {1: -1, 2: -1, 4: 3}),
    "Sgetrs": ((N, 4, 1, "A", 4, "A", "A", 4, "I"), {1: 7, 2: -1, 3: -1, 5: 3, 8: 3}),
    "Xgetrf": ((None, 4, 4, 0, "A", 4, "A", 0, "A", 16, None, 0, "I"), {2: -1, 3: -1, 6: 3}),
    "Sorgqr": ((4, 3, 2, "A", 4, "A", "A", 1, "I"), {1: -1, 2: 5, 3: 4, 5: 3}),
    "Sormqr": ((0, N, 4, 3, 2, "A", 4, "A", "A", 4, "A", 1, "I"), {1: 7, 2: 7, 3: -1, 4: -1, 5: 5, 7: 3, 10: 3}),
    "Ssyevd": ((1, LOWER, 4, "A", 4, "A", "A", 1, "I"), {1: 7, 2: 7, 3: -1, 5: 3}),
    "Ssygvd": ((1, 1, LOWER, 4, "A", 4, "A", 4, "A", "A", 1, "I"), {1: 4, 2: 7, 3: 7, 4: -1, 6: 3, 8: 3}),
    "Sgesvd": (
        (ord("S"), ord("S"), 4, 3, "A", 4, "A", "A", 4, "A", 3, "A", 1, None, "I"),
        {1: ord("?"), 2: ord("?"), 3: -1, 4: -1, 6: 3, 9: 3, 11: 2},
    ),
}


@pytest.mark.parametrize("name", ARGUMENTS)
def test_info_has_the_position_of_a_bad_argument(gpu, solver, name):
    if paths.ON_NVIDIA and name.endswith("getrf"):
        pytest.skip("it ends in an illegal address")
    a, info = Buffer(gpu, np.eye(4, dtype="f4")), Buffer(gpu, np.zeros(1, "i4"))
    good, bad = ARGUMENTS[name]
    for position, value in bad.items():
        arguments = [{"A": a, "I": info}.get(x, x) for x in (*good[: position - 1], value, *good[position:])]
        assert solver.status(name, solver.handle, *arguments) == INVALID_VALUE
        if not (paths.ON_NVIDIA and name in ("SpotrfBatched", "Sgetrs")):  # There these can leave info alone.
            assert info.read()[0] == -position


@nvidia.skip("it crashes")
def test_a_bad_handle(solver):
    assert solver.status("SetStream", None, None) == NOT_INITIALIZED
