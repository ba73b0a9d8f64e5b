"""The tests whose threads communicate, once more with the simulator's caches as stale as they may be."""

from pathlib import Path

from support import nvidia
from support.rerun import rerun

FILES = ["async", "atomics", "barriers", "clusters", "services", "shared_in_global", "waits", "warp_libraries"]


@nvidia.skip("tests the simulator")
def test_threads_that_communicate():
    rerun(*(Path(__file__).with_name(f"test_{name}.py") for name in FILES), PTX2AMD_SIM_MEMORY="weak")
