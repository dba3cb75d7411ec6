#!/usr/bin/env bash
# Builds the two Python wheels. Usage: deploy/wheels.sh [FOLDER], by default build/wheels.
set -euo pipefail
# shellcheck source=deploy/setup.sh
source "$(dirname "$0")/setup.sh"
[[ $# -le 1 && ${1:-} != -* ]] || die "usage: $0 [FOLDER]"
wheels=${1:-$root/build/wheels}
tools=$root/build/wheel-venv

# wheel SOURCE FOLDER
wheel() {
    "$tools/bin/pip" wheel --quiet --disable-pip-version-check --no-deps --wheel-dir "$2" "$1"
}

install_packages build wheels
make_venv "$tools" "$root/deploy/wheel-tools.txt"
make_scratch

say "Building scatterd"
# From a copy, since setuptools would leave files beside the sources, and pack stale ones.
mkdir "$scratch/pure"
cp -R "$root"/clients/python/{pyproject.toml,src} "$scratch/pure"
wheel "$scratch/pure" "$wheels"

say "Building scatterd-native"
wheel "$root/clients/python-native" "$scratch"
# This copies in the libraries that not every Linux has, and tags the wheel with the glibc it needs.
PATH=$tools/bin:$PATH auditwheel repair --wheel-dir "$wheels" "$scratch"/*.whl 2>"$scratch/log" ||
    die "auditwheel failed: $(cat "$scratch/log")"

say "The wheels are in $wheels"
