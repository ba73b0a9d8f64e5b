"""What is forwarded agrees with ROCm's published headers, from the include folder of ROCM_PATH.

The tests of a library run against a double made from its headers. That turns down each computation, so the host serves
and the tests pass. Each word that it was given must suit the parameter in that place.
"""

import os
import re
from pathlib import Path

import pytest
from support import paths
from support.rerun import rerun
from support.rocm_double import ON_HIP, build_double, calls_in

HERE = Path(__file__).parent
INCLUDE = Path(os.environ.get("ROCM_PATH", "/opt/rocm")) / "include"
PREPARES = "(?i)create(?!Identity)|destroy|set_?(stream|pointer|mat)|Attribute|Version|buffer|preprocess|[VM]_anal|Plan"
# cudaDataType's numbers for f32, f64 and their complex types. The enum is in HIP's headers.
DATA_TYPES = {"hipDataType": {0, 1, 4, 5}}

# Folders of headers, tests, the status for "not supported", and functions that must be reached, without type letters.
LIBRARIES = {
    "hipfft": ("hipfft", "fft", 16, "MakePlanMany64 ExecC2C ExecR2C ExecC2R ExecZ2Z ExecD2Z ExecZ2D"),
    "hipsolver": (
        "hipsolver",
        "solver",
        7,
        "potrf potrs potri potrfBatched potrsBatched getrf getrs Xgetrf Xgetrs sytrf geqrf orgqr ungqr ormqr unmqr "
        "sytrd hetrd orgtr ungtr ormtr unmtr gebrd orgbr ungbr syevd heevd syevjBatched heevjBatched sygvd hegvd gesvd "
        "gesvdj gesvdjBatched",
    ),
    "hipsparse": (
        "hipsparse",
        "sparse sparse_older",
        10,
        "SpMV SpMM SDDMM SpSV_solve SpSM_solve SpGEMM_workEstimation Axpby Gather Scatter SparseToDense csr2csc "
        "DenseToSparse_analysis Xcoo2csr Xcsr2coo XcoosortByRow Xcsrsort Xcsrgeam2Nnz csrgeam2 gtsv2 gtsv2StridedBatch",
    ),
    "rocblas": (
        "rocblas rocsolver",
        "blas",
        2,
        "axpy dotc gemv gbmv hemv spmv tbsv her2 gemm gemm_batched gemm_strided_batched symm herk syr2k trmm trsm "
        "getrf_batched getrs_batched getri_outofplace_batched gels_batched",
    ),
    "rccl": ("rccl", "forwarding", 0, "AllReduce Reduce Broadcast AllGather ReduceScatter Send Recv CommCount"),
}


def declarations(folders):
    """The parameters of each function, and the values of each enum. Where there are several, the first is AMD's."""
    text = "".join(path.read_text() for folder in folders for path in sorted((INCLUDE / folder).rglob("*.h")))
    text = " ".join(re.sub(r"/\*.*?\*/|//[^\n]*|^#[^\n]*", "", text, flags=re.S | re.M).split())
    functions, enums = {}, dict(DATA_TYPES)
    for name, parameters in re.findall(r"(?:[sS]tatus|Result)(?:_t)? ((?:hip|roc|nccl)\w+) ?\(([^()]*)\) ?;", text):
        functions.setdefault(name, [p for p in parameters.split(",") if "ncclUniqueId " not in p and p.strip()])
    for body, name in re.findall(r"typedef enum \w* ?{([^{}]*)} ?(\w+)", text):
        enums.setdefault(name, {int(value, 0) for value in re.findall(r"= ?(0x\w+|\d+)", body)})
    for known, name in re.findall(r"typedef (\w+) (\w+);", text):
        if known in enums:
            enums.setdefault(name, enums[known])
    return functions, enums


def suits(word, parameter, enums):
    """The tests' sizes are small, and no address is."""
    if re.search(r"[*[]|[hH]andle|Descr_t|Info_t|Params_t|Stream_t|Comm_t", parameter):
        return word == 0 or word > 1 << 20
    values = next((enums[name] for name in parameter.split()[:-1] if name in enums), None)
    return word in values if values else abs(word) < 1 << 20


@pytest.mark.skipif(paths.ON_NVIDIA, reason="it is about our routes")
@pytest.mark.parametrize("library", LIBRARIES)
def test_names_arguments_and_enums(tmp_path, library):
    folders, tests, refusal, expected = LIBRARIES[library]
    if not all((INCLUDE / folder).is_dir() for folder in folders.split()):
        pytest.skip(f"needs the headers of {folders}")
    if (release := INCLUDE.with_name(".info") / "version").exists() and re.match(r"5|6\.[012]\b", release.read_text()):
        pytest.skip("needs the headers of ROCm 6.3 or later")
    functions, enums = declarations(folders.split())
    double = build_double(tmp_path, {name: 0 if re.search(PREPARES, name) else refusal for name in functions})
    variables = {f"PTX2AMD_{folder.upper()}": double for folder in folders.split()}
    selection = [HERE / f"test_{name}.py" for name in tests.split()] + ["-k", "test_rccl"] * (library == "rccl")
    rerun(*selection, ROCM_DOUBLE_LOG=tmp_path / "log", **ON_HIP | variables)

    calls = calls_in(tmp_path / "log")
    pairs = {(name, *pair) for name, words in calls for pair in zip(words, functions[name], strict=False)}
    assert [(name, word, parameter) for name, word, parameter in pairs if not suits(word, parameter, enums)] == []
    reached = {re.sub(r"^(hip(fft|solverDn|sparse)([SDCZ](?=[a-z]{2}))?|roc\w+?_[sdcz]|nccl)", "", n) for n, _ in calls}
    reached |= {name.removeprefix("hipsparse") for name, _ in calls}
    assert set(expected.split()) - reached == set()
