#!/usr/bin/env bash
# Builds everything against the oldest libcurl and jansson that are supported, which are Ubuntu
# 22.04's, and tests what uses them. Then tests the C client on newer versions of libcurl.
# Needs a Debian, whose mirror has that jansson, and micromamba, which fetches each libcurl.
# Without micromamba it says so, and exits with 77.
set -euo pipefail
# shellcheck source=deploy/setup.sh
source "$(dirname "$0")/../deploy/setup.sh"

CURL_VERSIONS=(7.81.0 8.14.1 8.23.0) # Ubuntu 22.04's, Debian 13's, and a current one
JANSSON_SUITE=bullseye               # Debian 11 has the same 2.13.1
work=$root/build/libraries

fetch_curl() {
    [[ ! -e $work/curl-$1/lib/libcurl.so ]] || return 0
    if ! command -v micromamba >/dev/null; then
        say "Skipped: libcurl $1 comes from conda-forge by micromamba, which is not installed" \
            "and which Debian does not package"
        exit 77
    fi
    micromamba create --quiet --yes --prefix "$work/curl-$1" --channel conda-forge "libcurl=$1"
}

# With package lists of its own, so that this machine's stay as they are.
fetch_jansson() (
    [[ ! -d $work/jansson ]] || return 0
    make_scratch
    cd "$scratch"
    mkdir -p lists/partial
    # shellcheck disable=SC2016 # a field of apt's
    mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep -m 1 '/debian/$')
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $JANSSON_SUITE main" >sources.list
    apt=(apt-get -qq -o "Dir::Etc::SourceList=$PWD/sources.list" -o Dir::Etc::SourceParts=-
        -o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD" -o "APT::Sandbox::User=$(id -un)")
    "${apt[@]}" update
    "${apt[@]}" download "libjansson4/$JANSSON_SUITE" "libjansson-dev/$JANSSON_SUITE"
    for package in ./*.deb; do
        dpkg-deb --extract "$package" jansson
    done
    sed -i "s|^prefix=.*|prefix=$work/jansson/usr|" jansson/usr/lib/*/pkgconfig/jansson.pc
    mv jansson "$work/"
)

# run_tests CURL_VERSION PATTERN. That libcurl brings its own libssl, and an openssl to match.
run_tests() (
    say "With libcurl $1"
    cd "$work/build"
    export LD_LIBRARY_PATH=$work/curl-$1/lib PATH=$work/curl-$1/bin:$PATH
    ldd lib/libscatterd-client.so 2>/dev/null | grep "$LD_LIBRARY_PATH/libcurl"
    ctest --output-on-failure --no-tests=error --parallel "$(nproc)" -R "$2"
)

install_packages build test
mkdir -p "$work"
for version in "${CURL_VERSIONS[@]}"; do
    fetch_curl "$version"
done
fetch_jansson

unset "${!SCATTERD_@}"
oldest=${CURL_VERSIONS[0]}
PKG_CONFIG_PATH=$(echo "$work"/jansson/usr/lib/*/pkgconfig):$work/curl-$oldest/lib/pkgconfig \
    configure "$work/build" -DSCATTERD_TESTS=ON -DSCATTERD_WERROR=ON -DCMAKE_BUILD_TYPE=Debug \
    -DCMAKE_C_FLAGS_DEBUG=-O0 -DHELP2MAN=OFF
compile "$work/build" >/dev/null

ldd "$work/build/bin/scatterd" | grep "$work/jansson/"
run_tests "$oldest" '^(proto_|system|snapshots_)'
for version in "${CURL_VERSIONS[@]}"; do
    run_tests "$version" '^c_'
done
