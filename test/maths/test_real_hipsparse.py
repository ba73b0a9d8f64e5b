"""cuSPARSE's tests on AMD's real hipSPARSE and rocSPARSE, under on-rocm. Debian's libhipsparse0 has ROCm 5.3's."""

import os
from pathlib import Path

import pytest
from support.rerun import rerun
from support.rocm import Rocm
from support.rocm_double import providers

HERE = Path(__file__).parent
LIBRARY = Path(os.environ.get("PTX2AMD_HIPSPARSE", "/usr/lib/x86_64-linux-gnu/libhipsparse.so.0"))
SERVED = (
    "SpMV SpMM SDDMM SpSV_solve SpGEMM_compute SpGEMM_copy Axpby Gather Scatter SparseToDense Csr2cscEx2 "
    "DenseToSparse_analysis DenseToSparse_convert Xcoo2csr Xcsr2coo XcoosortByRow Xcsrsort CreateIdentityPermutation "
    "Xcsrgeam2Nnz Zcsrgeam2 Sgtsv2 Dgtsv2StridedBatch"
)


@pytest.mark.skipif(not LIBRARY.is_file(), reason="needs libhipsparse0")
def test_the_real_library_serves(tmp_path):
    rocm, trace = Rocm("gfx90a"), tmp_path / "trace"
    # It asks for HIP 5, which cannot load our code objects. HIP 6 still has the calls that it makes.
    (tmp_path / "libamdhip64.so.5").symlink_to(rocm.folder / "lib" / "libamdhip64.so.6")
    variables = {"PTX2AMD_HIPSPARSE": LIBRARY, "LD_LIBRARY_PATH": f"{tmp_path}:{LIBRARY.parent}"}
    tests = HERE / "test_sparse.py", HERE / "test_sparse_older.py", "-k", "not outside"  # Only the host checks those.
    rerun(*tests, launcher=rocm.launcher(), PTX2AMD_DEVICE="hip", PTX2AMD_TRACE=trace, **variables)
    assert {(f"cusparse{name}", "hipSPARSE") for name in SERVED.split()} - providers(trace) == set()
