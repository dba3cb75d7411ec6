#!/bin/bash
# check_exports.sh LIBRARY MAP HEADER...: the library exports what the map lists and the headers
# declare, and nothing else.
set -euo pipefail
library=$1 map=$2
shift 2

exported=$(nm -D --defined-only "$library" | awk '$2 != "A" { sub(/@.*/, "", $3); print $3 }' | sort)
listed=$(sed -n 's/^ *\([A-Za-z_]*\);$/\1/p' "$map" | sort)
declared=$(grep -hv '^#' "$@" | tr '\n' ' ' | grep -oP '_API [^(;]*?\K\w+(?=\()' | sort)

diff -u --label declared --label listed <(echo "$declared") <(echo "$listed")
diff -u --label listed --label exported <(echo "$listed") <(echo "$exported")
