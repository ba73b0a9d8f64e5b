"""What whole programs see of shared memory that does not fit in LDS."""

import os

import pytest
from support import nvidia, paths
from support.programs import execute, needs_nvcc, nvcc

pytestmark = needs_nvcc
NOTE = "keep the rest in global memory"


def lds_kib():
    return 160 if os.environ["PTX2AMD_DEVICE"] == "sim:gfx950" else 64


@pytest.mark.parametrize("checked", ["0", "1"])
def test_asking_without_looking_gives_one_note(checked):
    done = execute(nvcc("large_shared.cu"), "withoutLooking", PTX2AMD_CHECK=checked)
    assert (done.stdout, done.stderr.count(NOTE)) == ("passed\n", 0 if paths.ON_NVIDIA else 1)


@nvidia.skip("is about LDS")
def test_a_program_that_adapts_stays_in_lds():
    done = execute(nvcc("large_shared.cu"), "asMuchAsOffered")
    assert (done.stdout, done.stderr) == (f"{lds_kib()} KiB\npassed\n", "")


@nvidia.skip("is about LDS")
def test_a_program_with_no_smaller_form_is_offered_more():
    done = execute(nvcc("large_shared.cu", "-DKERNEL=fmha_cutlassF_f32"), "asMuchAsOffered")
    assert done.stdout == f"{max(lds_kib(), 99)} KiB\npassed\n"
