#!/usr/bin/env bash
# Builds the Debian package. Usage: deploy/package.sh [BUILD_FOLDER], where the package is left.
set -euo pipefail
# shellcheck source=deploy/setup.sh
source "$(dirname "$0")/setup.sh"
[[ ${1:-} != -* ]] || die "usage: $0 [BUILD_FOLDER]"
build=${1:-$root/build/package}

install_packages build package
configure "$build" -DCMAKE_INSTALL_PREFIX=/usr -DCMAKE_SKIP_INSTALL_RPATH=ON
compile "$build"
cd "$build"
rm -f scatterd_*.deb
cpack
