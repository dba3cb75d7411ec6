#!/usr/bin/env bash
# Builds the example project against an installation, and runs all its tests.
# Usage: tests/server/plugins/out_of_tree.sh PREFIX DRIVE_LESS
set -euo pipefail
# shellcheck source=deploy/setup.sh
source "$(dirname "$0")/../../../deploy/setup.sh"

prefix=${1:?needs the prefix}
drive_less=${2:?needs the program that calls Less}

make_scratch
project=$scratch/less
cp -R "$prefix/share/doc/scatterd/docs/examples/less" "$project"
cmake -S "$project" -B "$project/build" -DCMAKE_PREFIX_PATH="$prefix" \
    -DCMAKE_C_FLAGS='-Wall -Wextra -Werror'
cmake --build "$project/build"
(cd "$project/build" && ctest --output-on-failure --no-tests=error)

start_daemon "$prefix/bin/scatterd" --plugin-dir "$project/build/plugins"
unset "${!SCATTERD_@}"
export SCATTERD_URL=$url
"$drive_less"
"$prefix/bin/scatterctl" test --strict "$project/test/less.json"
stop_daemon
