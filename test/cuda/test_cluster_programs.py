"""Whole programs with clusters, and what the compiler and the checker do with them."""

import os
import re

import pytest
from support import paths
from support.programs import PTX_ONLY, cases_in, execute, needs_nvcc, nvcc, ptx2amd

HOPPER = "-gencode", "arch=compute_90,code=compute_90"
# Each block puts its number into a peer's cell, and reads its own.
EXCHANGE = """.version 8.0\n.target sm_90\n.address_size 64
.entry k(.param .u64 out) {{
    .shared .b32 cell, unshared[1000]; .shared .b64 gate; .reg .pred %p; .reg .b32 %r<4>; .reg .b64 %a;
    mov.u32 %r0, %ctaid.x; mov.u32 %r1, %cluster_ctarank; xor.b32 %r1, %r1, 1;
    st.volatile.shared.u32 [unshared+400], %r0; mbarrier.init.shared.b64 [gate], 1;
    barrier.cluster.arrive; barrier.cluster.wait;
    mapa.shared::cluster.u32 %r2, cell, %r1; st.shared::cluster.u32 [%r2], %r0;
    {}
    ld.shared.u32 %r3, [cell]; ld.param.u64 %a, [out]; mad.wide.u32 %a, %r0, 4, %a; st.u32 [%a], %r3;
}}"""
ORDERS = {
    "barrier": "barrier.cluster.arrive; barrier.cluster.wait;",
    "mbarrier": """mapa.shared::cluster.u32 %r2, gate, %r1;
        mbarrier.arrive.release.cluster.shared::cluster.b64 _, [%r2];
        again: mbarrier.try_wait.parity.acquire.cluster.shared.b64 %p, [gate], 0; @!%p bra again;""",
}


@pytest.fixture
def exchange(tmp_path):
    def write(order=ORDERS["barrier"]):
        (tmp_path / "k.ptx").write_text(EXCHANGE.format(order))
        return tmp_path / "k.ptx"

    return write


def launch(path, **options):
    return ptx2amd("launch", path, "k", "out:u32:4", "--grid", "4", "--cluster", "2", **options)


@needs_nvcc
@pytest.mark.parametrize(("source", "case"), cases_in("clusters.cu"))
def test_nvcc(source, case):
    done = execute(nvcc(source, code=HOPPER), case)
    assert done.stdout == "passed\n"
    assert re.findall(r"block: (\S+), thread: (\S+)", done.stderr) == [("[3,1,0]", "[0,0,0]")] * (case == "assertion")


@needs_nvcc
def test_code_for_an_older_gpu_is_not_run_with_clusters():
    program = nvcc("older_clusters.cu", code=[*PTX_ONLY, *HOPPER])
    if not paths.ON_NVIDIA:  # There the device has clusters, and so gets the newer code.
        assert "PTX2AMD_COMPUTE_CAPABILITY=9.0" in execute(program, "isRefused").stderr
    assert execute(program, "runs", PTX2AMD_COMPUTE_CAPABILITY="9.0").stdout == "passed\n"


@pytest.mark.parametrize("flags", [[], ["--clusters"]])
def test_code_for_clusters_is_compiled_at_the_launch_or_ahead(exchange, tmp_path, flags):
    arch = os.environ["PTX2AMD_DEVICE"].removeprefix("sim:")
    ptx2amd(exchange(), "--arch", arch, *flags, "-o", tmp_path / "k.co")
    assert launch(tmp_path / "k.co", PTX2AMD_CACHE_DIR=tmp_path / "cache").stdout.split() == list("1032")
    assert (tmp_path / "cache").exists() == (not flags)


def test_only_what_peers_reach_leaves_lds(exchange):
    code = ptx2amd(exchange(ORDERS["mbarrier"]), "--arch", "gfx1200", "--clusters", "--emit=asm", "-o", "-").stdout
    assert 4000 < int(re.search(r"group_segment_fixed_size (\d+)", code)[1]) < 5000
    assert len(re.findall(r"\bflat_store_b32", code)) == 1


@pytest.mark.parametrize("order", ORDERS)
def test_the_checker_knows_what_orders_a_cluster(exchange, order):
    done = launch(exchange(ORDERS[order]), PTX2AMD_CHECK=1)
    assert (done.stdout.split(), done.stderr) == (list("1032"), "")


def test_the_checker_finds_a_race_between_peers(exchange):
    done = launch(exchange("bar.sync 0;"), PTX2AMD_CHECK=1, PTX2AMD_CHECK_IGNORE="uninitialised", check=False)
    assert done.returncode and "race" in done.stderr


def test_messages_name_a_block_by_its_index(tmp_path):
    """Clusters of 1 by 2 blocks are dispatched in another order than the grid's. The third column of blocks strays."""
    path = tmp_path / "k.ptx"

    def blocks_named(stray, **variables):
        path.write_text(EXCHANGE.format(f"{ORDERS['barrier']} setp.ne.u32 %p, %r0, 2; @%p ret; {stray}"))
        done = ptx2amd("launch", path, "k", "out:u32:4", "--grid", "4,2", "--cluster", "1,2", check=False, **variables)
        return sorted(re.findall(r"block \((\S+)\)", done.stderr))

    fault = "mov.u32 %r1, %ctaid.y; setp.eq.u32 %p, %r1, 0; @%p ret; mov.u64 %a, 8; st.global.u32 [%a], %r0;"
    assert blocks_named(fault) == ["2,1,0"]
    race = "mov.u32 %r1, %ctaid.y; st.shared.u32 [cell], %r1;"
    assert blocks_named(race, PTX2AMD_CHECK=1) == ["2,0,0", "2,1,0"]
