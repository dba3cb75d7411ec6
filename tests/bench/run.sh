#!/usr/bin/env bash
# Builds the daemon, installs the peers into a virtual environment, and runs the benchmark.
# --help lists the options. BENCH_VENV names an environment to use as it is.
set -euo pipefail
# shellcheck source=deploy/setup.sh
source "$(dirname "$0")/../../deploy/setup.sh"

build=$root/build/bench
previous=
for argument in "$@"; do
    [[ $previous != --build ]] || build=$argument
    [[ $argument != --build=* ]] || build=${argument#*=}
    previous=$argument
done
venv=${BENCH_VENV:-$root/build/bench-venv}

# Standard output is for the report alone.
{
    install_packages build test bench
    [[ -n ${BENCH_VENV:-} ]] || make_venv "$venv" "$root/tests/bench/requirements.txt"
    configure "$build" -DSCATTERD_TESTS=ON -DSCATTERD_PYTHON="$venv/bin/python"
    compile "$build" --target scatterd scatterctl python_binding time_bags time_ids stream
} >&2

PYTHONPATH=$root/tests:$root/clients/python/src:$build/python \
    exec "$venv/bin/python" -m bench --build "$build" "$@"
