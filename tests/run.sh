#!/usr/bin/env bash
# Installs what is missing, builds, and runs the tests.
set -euo pipefail
# shellcheck source=deploy/setup.sh
source "$(dirname "$0")/../deploy/setup.sh"

usage() {
    cat <<END
Usage: tests/run.sh [OPTION...] [-- CTEST_OPTION...]

  --all            also run the tests labelled slow, which install PyTorch
  --werror         treat compiler warnings as errors
  --sanitize LIST  build with sanitizers: address,undefined or thread
  --build FOLDER   default: build/check, or build/LIST with sanitizers

Example: tests/run.sh -- -R docs
END
}

# fetch_promtool FOLDER: unpacks that one program, since installing Prometheus would start it.
fetch_promtool() (
    if PATH=$1:$PATH command -v promtool >/dev/null || ! command -v apt-get >/dev/null; then
        return
    fi
    say "Unpacking promtool into $1"
    make_scratch
    cd "$scratch"
    download() { apt-get -qq download promtool 2>/dev/null || apt-get -qq download prometheus; }
    download || { as_root apt-get -qq update && download; }
    dpkg-deb --fsys-tarfile ./*.deb | tar -x -C "$1" --strip-components 3 ./usr/bin/promtool
)

build='' sanitize='' werror=OFF selection=(--label-exclude slow)
while (($#)); do
    case $1 in
    --all) selection=() ;;
    --werror) werror=ON ;;
    --sanitize) sanitize=${2:?needs a list} && shift ;;
    --build) build=${2:?needs a folder} && shift ;;
    --help | -h) usage && exit ;;
    --) shift && break ;;
    *) usage >&2 && exit 2 ;;
    esac
    shift
done
flavour=${sanitize:-check}
build=${build:-$root/build/${flavour//,/-}}
venv=${TEST_VENV:-$root/build/venv}

install_packages build test
make_venv "$venv" "$root/tests/requirements.txt"
if ((${#selection[@]} == 0)); then
    install_packages browser
    make_venv "$venv" "$root/tests/requirements-slow.txt"
fi
fetch_promtool "$(cd "$venv/bin" && pwd)"
configure "$build" -DSCATTERD_TESTS=ON -DSCATTERD_WERROR=$werror -DSCATTERD_SANITIZE="$sanitize" \
    -DSCATTERD_PYTHON="$venv/bin/python"
compile "$build"

say "Running the tests"
unset "${!SCATTERD_@}"
export no_proxy=127.0.0.1,localhost${no_proxy:+,$no_proxy}
cd "$build"
ctest --output-on-failure --no-tests=error --parallel "$(nproc)" "${selection[@]}" "$@"
