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

# Reads a disassembly, and names each kernel for rows that does or does not compute on vectors.
classify_kernels() {
    awk '
        /^[0-9a-f]+ </ {
            name = substr($2, 2, length($2) - 3)
            is_kernel = name ~ /^((add|mul|max|min|any|all)_.*_row|(widen|narrow)_b?float16)$/
            if (is_kernel) kind[name] = "scalar"
        }
        is_kernel && $3 !~ /^(ld|st|mov|dup|ins)/ && $4 ~ /^v[0-9]+\./ { kind[name] = "vector" }
        END { for (name in kind) print kind[name], name }' | sort
}

install_packages build aarch64
make_scratch
[[ -d $sysroot ]] || fetch_cmocka

PKG_CONFIG_SYSROOT_DIR=$sysroot PKG_CONFIG_LIBDIR=$sysroot/usr/lib/$triplet/pkgconfig \
    configure "$build" -DSCATTERD_CORE_ONLY=ON -DSCATTERD_TESTS=ON -DSCATTERD_WERROR=ON \
    -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 -DCMAKE_C_COMPILER=$triplet-gcc \
    -DCMAKE_CROSSCOMPILING_EMULATOR="qemu-aarch64;-L;/usr/$triplet"
compile "$build"

say "Looking for NEON instructions"
$triplet-objdump --disassemble "$build/lib/libscatter.a" >"$scratch/listing"
classify_kernels <"$scratch/listing" >"$scratch/kernels"
vectorised=$(grep --count ^vector "$scratch/kernels") || die "no kernel is vectorised"
# NEON cannot multiply 64-bit integers.
! grep ^scalar "$scratch/kernels" | grep -v mul_u64_row || die "these kernels are not vectorised"
echo "$vectorised of $(wc -l <"$scratch/kernels") kernels are vectorised"
# These would round once where x86 rounds twice.
! grep --extended-regexp '[[:space:]](fn?m(add|sub)|fml[as]|fcmla)[[:space:]]' "$scratch/listing" ||
    die "the library has fused multiply-adds"

say "Running core's tests under qemu"
cd "$build"
ctest --output-on-failure --no-tests=error --parallel "$(nproc)"
