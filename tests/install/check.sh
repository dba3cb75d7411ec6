#!/usr/bin/env bash
# Uses an installation as an outside program would. Usage: tests/install/check.sh PREFIX
set -euo pipefail
# shellcheck source=deploy/setup.sh
source "$(dirname "$0")/../../deploy/setup.sh"

prefix=${1:?needs the prefix}
consumer=$root/tests/install/consumer
declare -A sources=(
    [scatter]=$consumer/in_process.c
    [scatterd-client]=$root/clients/c/example/two_phases.c
    [scatterd-acl]=$consumer/aclnn.c
)

check_program() {
    local output
    output=$(SCATTERD_URL=$url "$1")
    [[ $output == '[-3,1,-1,3,-1,1,0,7,8,9,10,11]' ]] || die "${1##*/} printed $output"
    echo "ok ${1##*/}"
}

# build NAME PACKAGE FLAGS
build() {
    local flags
    read -ra flags <<<"$3"
    cc -std=c11 -Wall -Wextra -Werror "${sources[$2]}" -o "$scratch/$1" "${flags[@]}"
    check_program "$scratch/$1"
}

check_manual() {
    local flag flags page
    flags=$("$prefix/bin/$1" --help | grep -oE -- '--[a-z][a-z-]+' | sort -u)
    page=$(zcat --force "$prefix/share/man/man1/$1".1* | sed 's/\\-/-/g')
    for flag in $flags; do
        [[ $page == *"$flag"* ]] || die "$1's manual page lacks $flag"
    done
    echo "ok $1(1), with $(wc -w <<<"$flags") flags"
}

unset LD_LIBRARY_PATH "${!SCATTERD_@}"
if [[ $prefix != /usr ]]; then
    PKG_CONFIG_PATH=$(find "$prefix" -name pkgconfig)
    export PKG_CONFIG_PATH CMAKE_PREFIX_PATH=$prefix
fi
start_daemon "$prefix/bin/scatterd"

say "Through pkg-config"
for package in "${!sources[@]}"; do
    build "$package" "$package" "$(pkg-config --cflags --libs "$package")"
done
for package in scatter scatterd-client; do
    flags=$(pkg-config --static --cflags --libs $package)
    build $package-static $package "${flags/-l$package/-l:lib$package.a}"
done
[[ ! -e $prefix/include/acl && ! -e $prefix/include/aclnnop ]] || die "our headers could shadow CANN's"

say "A program that was built for version 0.2 finds no library to misread it"
for package in "${!sources[@]}"; do
    readelf --dynamic "$scratch/$package" | grep -F "[lib$package.so.1]" >/dev/null ||
        die "lib$package has another soname than lib$package.so.1"
done
[[ -z $(find "$prefix" -name 'libscatter*.so.0') ]] || die "a library is installed under its old soname"

say "Through find_package"
cmake -S "$consumer" -B "$scratch/consumer" >/dev/null
cmake --build "$scratch/consumer" >/dev/null
for program in "$scratch"/consumer/with_*; do
    check_program "$program"
done

say "The programs"
SCATTERD_URL=$url "$prefix/bin/scatterctl" ops | grep ScatterNd >/dev/null
check_manual scatterd
check_manual scatterctl
stop_daemon
