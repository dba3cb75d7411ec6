#!/usr/bin/env bash
# Builds the two Python wheels, each from its source archive.
# Usage: deploy/wheels.sh [FOLDER], by default build/wheels.
set -euo pipefail
# shellcheck source=deploy/setup.sh
source "$(dirname "$0")/setup.sh"
[[ $# -le 1 && ${1:-} != -* ]] || die "usage: $0 [FOLDER]"
wheels=${1:-$root/build/wheels}
tools=$root/build/wheel-venv

# quietly COMMAND...: shows its output only if it fails.
quietly() {
    PATH=$tools/bin:$PATH "$@" >"$scratch/log" 2>&1 || die "$1 failed: $(cat "$scratch/log")"
}

# package_of LIBRARY: the Debian package of a bundled library, whose name has gained a hash.
package_of() {
    local name
    name=$(sed -E 's/-[0-9a-f]{8}\././' <<<"${1##*/}")
    dpkg-query --search "*/lib/$(gcc -print-multiarch)/$name" | awk -F ': ' 'NR == 1 { print $1 }'
}

# add_licences FOLDER: gives an unpacked wheel the licence of each library that it bundles.
add_licences() {
    local library package licences
    licences=$(echo "$1"/*.dist-info)/licenses
    for library in "$1"/*.libs/*; do
        package=$(package_of "$library") ||
            die "cannot tell the licence of ${library##*/}, which is from no Debian package"
        install -D --mode 644 "/usr/share/doc/${package%:*}/copyright" "$licences/${package%:*}/copyright"
        dpkg-query --show --showformat "${library##*/} \${Package} \${Version}\n" "$package" >>"$licences/BUNDLED"
    done
    # Those files only refer to the GPL and other common licences.
    cp --recursive --dereference /usr/share/common-licenses "$licences/"
}

install_packages build wheels
make_venv "$tools" "$root/deploy/wheel-tools.txt"
make_scratch

say "Building scatterd"
# From a copy, since setuptools would leave files beside the sources, and pack stale ones.
mkdir "$scratch/pure"
cp -R "$root"/clients/python/{pyproject.toml,src} "$scratch/pure"
quietly pyproject-build --outdir "$scratch/pure/dist" "$scratch/pure"

say "Building scatterd-native"
quietly pyproject-build --outdir "$scratch/native" "$root/clients/python-native"
# This copies in the libraries that not every Linux has, and tags the wheel with the glibc it needs.
quietly auditwheel repair --wheel-dir "$scratch/repaired" "$scratch"/native/*.whl
quietly wheel unpack --dest "$scratch/unpacked" "$scratch"/repaired/*.whl
add_licences "$scratch"/unpacked/*
mkdir -p "$wheels"
quietly wheel pack --dest-dir "$wheels" "$scratch"/unpacked/*
cp "$scratch"/pure/dist/*.whl "$wheels"

say "The wheels are in $wheels"
