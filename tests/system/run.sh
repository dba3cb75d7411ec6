#!/usr/bin/env bash
# Runs case files against a daemon of their own. Usage: tests/system/run.sh BIN_FOLDER FILE...
set -euo pipefail
# shellcheck source=deploy/setup.sh
source "$(dirname "$0")/../../deploy/setup.sh"

bin=$1
shift
unset "${!SCATTERD_@}"
start_daemon "$bin/scatterd" --workers 3
"$bin/scatterctl" --url "$url" test --strict "$@"
stop_daemon
