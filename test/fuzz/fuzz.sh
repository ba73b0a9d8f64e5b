#!/usr/bin/env bash
# Fuzzes the readers under ASan and UBSan.
# Usage: fuzz.sh BUILD_DIR [SECONDS [Ptx|Outline|Fatbin|Object|Array|Cache|Commands]...]
# 0 seconds only builds and runs the seeds. The seeds are made with the ptx2amd in BUILD_DIR. Logs, findings and the
# inputs that reached new code are left in BUILD_DIR/fuzz, and the next run starts from those.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
build=$(realpath "$1")
seconds=${2:-900}
readers=("${@:3}")
((${#readers[@]})) || readers=(Ptx Outline Fatbin Object Array Cache Commands)
declare -A longest=([Ptx]=4096 [Outline]=4096 [Fatbin]=4096 [Object]=16384 [Array]=512 [Cache]=512 [Commands]=4096)

cmake -S "$here/../.." -B "$build/fuzz" -G Ninja --log-level=WARNING -DPTX2AMD_FUZZ=ON -DCMAKE_C_COMPILER=clang-22 \
  -DCMAKE_CXX_COMPILER=clang++-22 -DCMAKE_EXE_LINKER_FLAGS=-fuse-ld=lld >/dev/null
cmake --build "$build/fuzz" --parallel "$(nproc)" --target "${readers[@]/#/fuzz-}"

cd "$build/fuzz"
mkdir -p findings
[[ ! -w /dev/shm ]] || export TMPDIR=/dev/shm
limit=-max_total_time=$seconds
((seconds)) || limit=-runs=0
TIMEFORMAT='%0R s of wall time, %0U s in user code and %0S s in the kernel'
for reader in "${readers[@]}"; do
  PTX2AMD_BUILD_DIR=$build PYTHONPATH=$here/.. /usr/bin/python3 -B "$here/seeds.py" "$reader" "seeds/$reader" "$reader.dict"
  echo "$reader:"
  time "bin/fuzz-$reader" "seeds/$reader" "-dict=$reader.dict" "$limit" "-max_len=${longest[$reader]}" -timeout=10 \
    -rss_limit_mb=2048 "-artifact_prefix=findings/$reader-" 2>"$reader.log" || {
    tail -n 60 "$reader.log"
    exit 1
  }
  grep DONE "$reader.log"
done
