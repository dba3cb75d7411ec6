#!/usr/bin/env bash
# Fuzzes the parsers under AddressSanitizer and UBSan.
#
# Usage: tests/fuzz/run.sh [SECONDS [TARGET...]]
#
# Each target runs for SECONDS (default 600), as many at once as there are processors, or $JOBS.
# A run of under a minute starts from the seeds alone, with a fixed random seed. A longer one also
# keeps what it learns, in build/fuzz/corpus. An input that fails is saved in build/fuzz/findings;
# once it is fixed, add it to tests/fuzz/seeds, which every test run replays.
set -euo pipefail
# shellcheck source=deploy/setup.sh
source "$(dirname "$0")/../../deploy/setup.sh"

here=$root/tests/fuzz
build=$root/build/fuzz
seconds=${1:-600}
[[ $seconds =~ ^[1-9][0-9]*$ ]] || die "usage: tests/fuzz/run.sh [SECONDS [TARGET...]]"
targets=("${@:2}")
((${#targets[@]})) || mapfile -t targets < <(ls "$here/seeds")

fuzz() {
    local name=$1 corpus=$build/corpus/$1 log=$build/$1.log seed=0
    if ((seconds < 60)); then
        corpus=$scratch/$name
        seed=1
    fi
    mkdir -p "$corpus"
    if "$build/tests/bin/fuzz_$name" -max_total_time="$seconds" -seed=$seed -max_len=2048 \
        -timeout=60 -dict="$here/words.dict" -artifact_prefix="$build/findings/$name-" \
        "$corpus" "$here/seeds/$name" >"$log" 2>&1; then
        say "$name: $(tail -n 1 "$log")"
    else
        tail -n 50 "$log" >&2
        touch "$scratch/failed"
    fi
}

install_packages build test ci
CC=clang CXX=clang++ configure "$build" -DSCATTERD_TESTS=ON -DSCATTERD_FUZZ=ON \
    -DSCATTERD_SANITIZE=address,undefined,fuzzer-no-link -DCMAKE_BUILD_TYPE=RelWithDebInfo
compile "$build" --target "${targets[@]/#/fuzz_}" >/dev/null
make_scratch
mkdir -p "$build/findings"

for target in "${targets[@]}"; do
    (($(jobs -rp | wc -l) < ${JOBS:-$(nproc)})) || wait -n
    fuzz "$target" &
done
wait
[[ ! -e $scratch/failed ]] || die "a target failed; its input is in $build/findings"
