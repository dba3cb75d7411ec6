#!/usr/bin/env bash
# Builds the daemon and makes one long run against it. --help lists the runs and their options.
set -euo pipefail
# shellcheck source=deploy/setup.sh
source "$(dirname "$0")/../../deploy/setup.sh"

sanitize=
if [[ ${1:-} == --sanitize ]]; then
    sanitize=${2:?needs a list}
    shift 2
fi
flavour=${sanitize:-plain}
build=$root/build/soak-${flavour//,/-}

install_packages build test
configure "$build" -DSCATTERD_TESTS=ON -DSCATTERD_SANITIZE="$sanitize"
compile "$build" --target scatterd serve_bags
make_venv "$root/build/soak-venv" "$root/tests/soak/requirements.txt"
export SCATTERD_BIN=$build/bin/scatterd PYTHONPATH=$root/tests:$root/clients/python/src
exec "$root/build/soak-venv/bin/python" -u -m soak "$@"
