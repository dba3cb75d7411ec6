#!/bin/bash
# check_exports.sh LIBRARY HEADER...: the library exports what the headers declare, and nothing else.
set -euo pipefail
library=$1
shift

exported=$(nm -D --defined-only "$library" | awk '{ print $3 }' | sort)
declared=$(grep -hv '^#' "$@" | tr '\n' ' ' | grep -oP '_API [^(;]*?\K\w+(?=\()' | sort)

diff -u --label declared --label exported <(echo "$declared") <(echo "$exported")
