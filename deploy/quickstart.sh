#!/usr/bin/env bash
# Installs what is missing, builds, and runs one scatter over HTTP, in two phases.
# Usage: deploy/quickstart.sh [BUILD_FOLDER]
set -euo pipefail
# shellcheck source=deploy/setup.sh
source "$(dirname "$0")/setup.sh"
[[ ${1:-} != -* ]] || die "usage: $0 [BUILD_FOLDER]"
build=${1:-$root/build}

# Shows a curl command, runs it, and shows the answer, which it leaves in $reply.
call() {
    local word shown=curl
    for word in "$@"; do
        [[ $word == *[\"?]* ]] && shown+=" '$word'" || shown+=" $word"
    done
    printf '\n$ %s\n' "$shown"
    reply=$(curl --silent --show-error --noproxy '*' --max-time 30 "$@")
    printf '%s\n' "$reply"
    [[ $reply != *'"error"'* ]] || die "the daemon refused the call"
}

# What numpy.save writes for the int64 array [[0, 0, 2], [1, 0, 2]].
index_npy() {
    printf '\x93NUMPY\1\0\x76\0%-117s\n' "{'descr': '<i8', 'fortran_order': False, 'shape': (2, 3), }"
    printf '%b\0\0\0\0\0\0\0' '\x00' '\x00' '\x02' '\x01' '\x00' '\x02'
}

install_packages build
configure "$build"
compile "$build"
build=$(cd "$build" && pwd)

say "Starting the daemon on a free port"
start_daemon "$build/bin/scatterd"
cd "$scratch"
index_npy >index.npy

say "Storing two tensors"
call -X PUT "$url/v1/tensors/x" -d '{"dtype":"float32","data":[[0,1,2,3],[4,5,6,7],[8,9,10,11]]}'
call -T index.npy "$url/v1/tensors/i"

echo
say "Phase one: check the call and plan it"
call "$url/v1/ops/Scatter/workspace-size" -d '{"self":"x","dim":1,"index":"i","reduce":"add",
    "src":{"dtype":"float32","data":[[-1,-2,-3],[-4,-5,-6]]}}'
[[ $reply =~ \"executor\":\ *\"([^\"]+) ]] || die "the answer names no executor"
executor=${BASH_REMATCH[1]}

echo
say "Phase two: compute"
call -X POST "$url/v1/executors/$executor/execute?format=values"

cat <<END

==> Done, and the daemon is stopped again. To go on:

    $build/bin/scatterd
        serves on http://127.0.0.1:8470; if that is taken, add --listen 127.0.0.1:PORT
    $build/bin/scatterctl --help
        is the command-line client
    sudo cmake --install $build
        installs both, with the C libraries, under /usr/local
    $root/docs/http-api.md
        describes every route
END
