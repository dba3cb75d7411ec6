#!/usr/bin/env bash
# Cross-builds core for aarch64, runs its tests under qemu-user, and checks that the compiler has
# vectorised the portable kernels. For Debian, whose archive has the arm64 cmocka.
set -euo pipefail
# shellcheck source=deploy/setup.sh
source "$(dirname "$0")/../deploy/setup.sh"

triplet=aarch64-linux-gnu
build=$root/build/aarch64
sysroot=$build/sysroot

# Through package lists of its own, so that the system gains no second architecture.
fetch_cmocka() {
    local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64
        -o Dir::State::Lists="$scratch" -o Dir::Cache="$scratch" -o Dir::State::Status=/dev/null)
    say "Fetching cmocka for arm64"
    chmod 777 "$scratch" # apt downloads as a user of its own
    "${apt[@]}" update || true
    (cd "$scratch" && "${apt[@]}" download libcmocka0 libcmocka-dev)
    mkdir -p "$sysroot"
    for package in "$scratch"/*.deb; do
        dpkg --extract "$package" "$sysroot"
    done
}

# require_vector WHAT PATTERN: counts the instructions that match.
require_vector() {
    local count
    count=$(grep --count --extended-regexp "[[:space:]]$2" "$scratch/listing") ||
        die "no vector instruction for $1"
    printf '%6d  %s\n' "$count" "$1"
}

install_packages build aarch64
make_scratch
[[ -d $sysroot ]] || fetch_cmocka

PKG_CONFIG_SYSROOT_DIR=$sysroot PKG_CONFIG_LIBDIR=$sysroot/usr/lib/$triplet/pkgconfig \
    configure "$build" -DSCATTERD_CORE_ONLY=ON -DSCATTERD_TESTS=ON -DSCATTERD_WERROR=ON \
    -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 -DCMAKE_C_COMPILER=$triplet-gcc \
    -DCMAKE_CROSSCOMPILING_EMULATOR="qemu-aarch64;-L;/usr/$triplet"
compile "$build"

say "NEON instructions in libscatter"
$triplet-objdump --disassemble "$build/lib/libscatter.a" >"$scratch/listing"
require_vector "float32 add" 'fadd[[:space:]]+v[0-9]+\.4s'
require_vector "float32 mul" 'fmul[[:space:]]+v[0-9]+\.4s'
require_vector "float32 max and min" 'fcm(gt|ge)[[:space:]]+v[0-9]+\.4s'
require_vector "float64 add" 'fadd[[:space:]]+v[0-9]+\.2d'
require_vector "8-bit add" 'add[[:space:]]+v[0-9]+\.16b'
require_vector "int16 add" 'add[[:space:]]+v[0-9]+\.8h'
require_vector "int32 max" 'smax[[:space:]]+v[0-9]+\.4s'
# These would round once where x86 rounds twice.
! grep --extended-regexp '[[:space:]](fn?m(add|sub)|fml[as]|fcmla)[[:space:]]' "$scratch/listing" ||
    die "the library has fused multiply-adds"

say "Running core's tests under qemu"
cd "$build"
ctest --output-on-failure --no-tests=error --parallel "$(nproc)"
