"""The cache of PTX compiled at run time, and `ptx2amd cache`."""

import os
import pty
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import paths
from support.programs import CUBIN, PTX, clang_without_toolkit, compilations, execute, make_fatbin, plain_ptx, ptx2amd


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PTX2AMD_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def run(*command, **variables):
    """Checks the program's answer, and returns what became of each compilation."""
    done = execute(*command, PTX2AMD_TRACE=1, **variables)
    assert done.stdout.endswith("sum 14850\n")
    return compilations(done.stderr)


def entries(cache):
    return sorted(cache.glob("*.entry*"))


def test_the_key_covers_the_target_and_the_options(program):
    assert run(program) + run(program) == ["compiled", "cached"]
    assert run(program, PTX2AMD_DEVICE="sim:gfx90a") == ["compiled"]
    assert run(program, PTX2AMD_SPLIT=1) == ["compiled", "compiled"]
    assert run(program) == ["cached"]


def test_the_key_covers_the_compiler(installation):
    install_compiler, command = installation
    done = execute(*command, check=False)
    assert "cudaErrorJitCompilerNotFound" in done.stdout and "bin/ptx2amd" in done.stderr
    for release in ("1", "22"):
        install_compiler(f'exec "{paths.PTX2AMD}" "$@" # {release}')
        assert run(*command) + run(*command) == ["compiled", "cached"]


# The options are those by which libcudart names the kernel and the block that it is about to launch.
LOAD_FOR_A_KERNEL = """
from ctypes import *
cuda, context, library, kernel = CDLL("libcuda.so.1"), c_void_p(), c_void_p(), c_void_p()
ptx = b'''.version 8.0 .target sm_80 .global .u32 x = 6;
.entry k() { .reg .b32 %r; ld.u32 %r, [x]; mul.lo.u32 %r, %r, 7; st.u32 [x], %r; }'''
assert not (cuda.cuInit(0) or cuda.cuCtxCreate_v2(byref(context), 0, 0))
options, values = (c_int * 2)(0x70747801, 0x70747802), (c_char_p * 2)(b"k", bytes((c_int * 3)(1, 1, 1)))
assert not cuda.cuLibraryLoadData(byref(library), ptx, None, None, 0, options, values, 2)
assert not cuda.cuLibraryGetKernel(byref(kernel), library, b"k")
assert not cuda.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, None, None, None)
assert not cuda.cuLibraryGetGlobal(byref(x := c_void_p()), None, library, b"x")
assert not cuda.cuMemcpyDtoH_v2(byref(value := c_int()), x, c_size_t(4)) and value.value == 42
"""


def test_one_process_makes_the_base_and_the_first_kernel(installation, cache, tmp_path):
    install_compiler, command = installation
    log = tmp_path / "log"
    install_compiler(f"""case "$*" in *--base-fd=*) $FIRST;; esac
echo >> "{log}"; exec "{paths.PTX2AMD}" "$@" """)

    def run_cold(first):
        log.write_text("")
        shutil.rmtree(cache, ignore_errors=True)
        execute(*command[:-1], sys.executable, "-c", LOAD_FOR_A_KERNEL, FIRST=first, PTX2AMD_SPLIT=1)
        return len(log.read_text()), [entry.read_bytes() for entry in entries(cache)]

    processes, objects = run_cold("true")
    assert processes == 1 and len(objects) == 2
    assert run_cold("exit 1") == (2, objects)


def test_a_base_with_a_mistake_stops_the_compiler_before_the_kernel(tmp_path):
    (source := tmp_path / "kernel.ptx").write_text(many_kernels(1))
    (tmp_path / "base.ptx").write_text(many_kernels(1) + "mistake")
    options = [f"--base-input={tmp_path / 'base.ptx'}", "--base-fd=1", "--accepted-fd=1"]
    done = execute(paths.PTX2AMD, source, "--arch=gfx1200", "-o", tmp_path / "out", *options, check=False)
    assert (done.returncode, done.stdout) == (1, "") and "base.ptx" in done.stderr


def test_a_long_compilation_is_named_and_a_short_one_is_not(program, installation):
    assert execute(program, PTX2AMD_PROGRESS="").stderr == ""
    install_compiler, command = installation
    slowly = "import os, sys, time\nwhile time.process_time() < 2.1: pass\nos.execv(sys.argv[1], sys.argv[1:])"
    install_compiler(f'exec "{sys.executable}" -c "{slowly}" "{paths.PTX2AMD}" "$@"')
    assert "ptx2amd: compiling [1] fatbin.compute_80.ptx\n" in execute(*command, PTX2AMD_PROGRESS="").stderr
    assert execute(*command, PTX2AMD_PROGRESS="").stderr == ""


def many_kernels(count):
    return ".version 8.0\n.target sm_80\n" + "".join(f".entry k{i}() {{ ret; }}\n" for i in range(count))


USE_KERNELS = """
import sys
from ctypes import *
cuda, context, module, function = CDLL("libcuda.so.1"), c_void_p(), c_void_p(), c_void_p()
assert not (cuda.cuInit(0) or cuda.cuCtxCreate_v2(byref(context), 0, 0))
assert not cuda.cuModuleLoadData(byref(module), sys.argv[1].encode())
for name in sys.argv[2:]:
    assert not cuda.cuModuleGetFunction(byref(function), module, name.encode())
"""


@pytest.mark.parametrize(
    ("jobs", "used", "ahead"), [(1, [0, 1], []), (8, [0, 20], []), (8, [0, 1], [2, 3, 4, 5]), (2, [0, 1, 2], [3])]
)
def test_idle_cores_compile_the_kernels_that_seem_to_come_next(installation, tmp_path, jobs, used, ahead):
    install_compiler, command = installation
    # No kernel may be started twice, and the last one that is used waits for those that should run beside it.
    install_compiler(f"""cd "{tmp_path}"
for word; do case $word in --kernel=k*) mkdir "started.${{word#*=k}}" || exit 1;; esac; done
case "$*" in *"=k{used[-1]} "*) for next in {" ".join(map(str, ahead))}; do
  until [ -d started.$next ]; do sleep 0.02; done; done;; esac
exec "{paths.PTX2AMD}" "$@" """)
    names = [f"k{number}" for number in used]
    execute(
        *command[:-1], sys.executable, "-c", USE_KERNELS, many_kernels(40), *names, PTX2AMD_SPLIT=1, PTX2AMD_JOBS=jobs
    )
    started = sorted(int(path.suffix[1:]) for path in tmp_path.glob("started.*"))
    assert started[: len(used + ahead)] == used + ahead and len(started) <= (3 if ahead else 1) * len(used)


def test_a_damaged_entry_is_rebuilt(program, cache):
    run(program)
    [entry] = entries(cache)
    good = entry.read_bytes()
    for damaged in (b"", good[:-1], good[:999] + bytes([good[999] ^ 1]) + good[1000:]):
        entry.write_bytes(damaged)
        assert run(program) == ["compiled"]
        assert entry.read_bytes() == good


def test_an_unwritable_cache_only_costs_time(program, cache):
    cache.write_text("a file, where the folder should be")
    assert run(program) + run(program) == ["compiled", "compiled"]
    done = ptx2amd("cache", "warm", program, check=False)
    assert done.returncode == 1 and "cannot store" in done.stderr


# Writes half of a cache entry, and then either finds the disk full or is killed.
FAILING_DISK = r"""
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>
ssize_t pwrite(int file, const void *bytes, size_t size, off_t at) {
  int isEntry = size > 13 && !memcmp(bytes, "ptx2amd cache", 13);
  ssize_t written = syscall(SYS_pwrite64, file, bytes, isEntry ? size / 2 : size, at);
  if (isEntry && getenv("KILL"))
    raise(SIGKILL);
  return isEntry ? (errno = ENOSPC, -1) : written;
}"""


def test_a_write_that_stops_halfway_leaves_no_entry(program, cache, tmp_path):
    build = [paths.CLANG, "-x", "c", "-", "-shared", "-fPIC", "-o", tmp_path / "disk.so"]
    subprocess.run(build, input=FAILING_DISK, text=True, check=True)
    failing = ["env", f"LD_PRELOAD={tmp_path / 'disk.so'}"]
    assert run(*failing, program) == ["compiled"] and entries(cache) == []
    assert execute(*failing, "KILL=1", program, check=False).returncode == -signal.SIGKILL
    assert run(program) + run(program) == ["compiled", "cached"]
    ptx2amd("cache", "clear")
    assert entries(cache) == []


def test_the_cache_is_private(program, cache):
    run(program)
    assert {path.stat().st_mode & 0o077 for path in (cache, *cache.iterdir())} == {0}
    entries(cache)[0].chmod(0o666)
    assert run(program) + run(program) == ["compiled", "cached"]


@pytest.mark.parametrize("ending", ["kill -SEGV $$", "echo half an object; echo 'ptx2amd: crashed' >&2; exit 70"])
def test_a_compiler_that_fails_costs_one_error_code(cache, installation, ending):
    install_compiler, command = installation
    install_compiler(ending)
    done = execute(*command, check=False)
    assert done.returncode == 1 and "cudaErrorInvalidPtx" in done.stdout
    assert len(done.stderr.splitlines()) == 1 and entries(cache) == []


def test_processes_may_race(program, cache):
    with ThreadPoolExecutor(16) as pool:
        assert ["compiled"] in list(pool.map(lambda _: run(program), range(16)))
    assert len(entries(cache)) == 1 and run(program) == ["cached"]


def test_processes_may_race_while_entries_are_evicted(program, cache):
    run(program)
    limit = int(2.5 * entries(cache)[0].stat().st_size)

    def work(number):
        if number % 4 == 3:
            return ptx2amd("cache", "clear", check=False)
        return run(program, PTX2AMD_CACHE_SIZE=limit, PTX2AMD_FLAGS=f"-j{1 + number % 8}")

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(work, range(16)))
    assert all(entry.suffix == ".entry" for entry in entries(cache))
    assert sum(entry.stat().st_size for entry in entries(cache)) <= limit


def test_the_least_recently_used_entries_are_evicted(cache, tmp_path):
    def warm(number, **variables):
        (source := tmp_path / "copy.ptx").write_text(f"// {number}\n{plain_ptx().read_text()}")
        return ptx2amd("cache", "warm", source, **variables).stdout.startswith("1 compiled")

    assert warm(1) and warm(2)
    for entry in entries(cache):
        os.utime(entry, (0, 0))
    (bystander := cache / "notes.txt").write_text("not ours")
    limit = int(2.5 * entries(cache)[0].stat().st_size)
    assert not warm(1) and warm(3, PTX2AMD_CACHE_SIZE=limit)
    assert len(entries(cache)) == 2 and not warm(1) and not warm(3)
    assert "entries: 2\n" in ptx2amd("cache").stdout
    assert "entries: 0\n" in ptx2amd("cache", "clear").stdout and bystander.exists()


@pytest.mark.parametrize(("split", "objects"), [(0, 1), (1, 2)])
def test_after_warming_the_first_run_compiles_nothing(program, split, objects):
    done = ptx2amd("cache", "warm", "--arch", "gfx1200,gfx942", program, PTX2AMD_SPLIT=split)
    assert "[2/2]" in done.stderr and done.stdout.startswith(f"{2 * objects} compiled")
    for arch in ("gfx1200", "gfx942"):
        assert run(program, PTX2AMD_SPLIT=split, PTX2AMD_DEVICE=f"sim:{arch}") == ["cached"] * objects


def test_warming_follows_shared_libraries(tmp_path):
    library = clang_without_toolkit(tmp_path, "-shared", "-lcudart")
    needed = ["-Wl,--allow-shlib-undefined", f"-L{tmp_path}", f"-l:{library.name}", f"-Wl,-rpath,{tmp_path}"]
    subprocess.run([paths.CLANG, *needed, "-o", tmp_path / "app"], check=True)
    ptx2amd("cache", "warm", tmp_path / "app")
    assert run(tmp_path / "app") == ["cached"]


def test_warming_takes_a_folder(tmp_path):
    (deep := tmp_path / "environment" / "lib" / "deep").mkdir(parents=True)
    fatbin = make_fatbin((PTX, 90, plain_ptx().read_bytes()), (PTX, 100, b"never used"))
    program = clang_without_toolkit(deep, "-lcudart", fatbin=fatbin)
    (deep / "plain.fatbin").unlink()
    (deep / "notes.txt").write_text("not PTX")
    (deep / "damaged.so").write_bytes(program.read_bytes()[:999])
    (deep / "same").symlink_to(program)
    (deep / "loop").symlink_to(tmp_path)
    done = ptx2amd("cache", "warm", tmp_path / "environment")
    assert done.stdout == "1 compiled, 0 already cached, 0 failed\n" and "damaged.so" in done.stderr
    assert run(program) == ["cached"]


def test_warming_shows_a_bar_and_resumes_after_a_stop(tmp_path):
    (source := tmp_path / "many.ptx").write_text(many_kernels(30))
    terminal, its_end = pty.openpty()
    command, environment = [paths.PTX2AMD, "cache", "warm", "-j1", source], os.environ | {"PTX2AMD_SPLIT": "1"}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=its_end, text=True) as first:
        os.close(its_end)
        screen = b""
        while b"/30 " not in screen:
            screen += os.read(terminal, 999)
        first.send_signal(signal.SIGINT)
        done = int(first.stdout.read().split()[0])
    os.close(terminal)
    assert first.returncode == 130 and b"....] 1/30" in screen and 1 < done < 31
    assert ptx2amd(*command[1:], PTX2AMD_SPLIT=1).stdout == f"{31 - done} compiled, {done} already cached, 0 failed\n"


def test_warming_stops_when_it_would_evict_its_own_results(tmp_path):
    (source := tmp_path / "many.ptx").write_text(many_kernels(30))
    done = ptx2amd("cache", "warm", "-j1", source, PTX2AMD_SPLIT=1, PTX2AMD_CACHE_SIZE="20K", check=False)
    assert done.returncode == 1 and "PTX2AMD_CACHE_SIZE" in done.stderr and int(done.stdout.split()[0]) < 10


def test_warming_says_why_there_is_nothing_to_do(tmp_path):
    real = clang_without_toolkit(tmp_path, "-lcudart", fatbin=make_fatbin((CUBIN, 80, b"code")))
    for file, cause in [(real, "code=compute_80"), (shutil.which("true"), "holds no PTX"), ("absent", "cannot read")]:
        done = ptx2amd("cache", "warm", file, check=False)
        assert done.returncode == 1 and cause in done.stderr
