# shellcheck shell=bash
# The set-up that the project's scripts share. To be sourced.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
scratch=
daemon=

say() {
    printf '==> %s\n' "$*"
}

die() {
    printf '%s: %s\n' "${0##*/}" "$*" >&2
    exit 1
}

# packages_of GROUP...: one name a line, from packages.txt.
packages_of() {
    awk -v groups=" $* " 'index(groups, " " $1 " ") { for (i = 2; i <= NF; i++) print $i }' \
        "$root/deploy/packages.txt" | sort -u
}

# Without a terminal, sudo fails rather than wait for a password.
as_root() {
    if ((EUID == 0)); then
        "$@"
    elif [[ -t 0 ]]; then
        sudo "$@"
    else
        sudo --non-interactive "$@"
    fi
}

# install_packages GROUP...: installs those that are missing, or without apt lists them all.
install_packages() {
    local package missing=()
    if ! command -v apt-get >/dev/null; then
        say "This is not Debian or Ubuntu. Going on, in the hope that you have the equivalents of:"
        packages_of "$@" | xargs
        return
    fi
    for package in $(packages_of "$@"); do
        dpkg-query --show --showformat '${db:Status-Status}\n' "$package" 2>/dev/null |
            grep -qx installed || missing+=("$package")
    done
    ((${#missing[@]})) || return 0

    say "Installing the missing packages: ${missing[*]}"
    as_root true || die "that needs root. Have this run, then try again: apt-get install ${missing[*]}"
    # One unreachable source among several need not stop the installation.
    as_root apt-get -qq update || true
    as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 \
        install --no-install-recommends "${missing[@]}" </dev/null >/dev/null
}

# make_venv FOLDER REQUIREMENTS: does nothing if the environment is up to date.
make_venv() {
    cmp -s "$2" "$1/${2##*/}" && return
    say "Installing ${2#"$root"/} into $1"
    python3 -m venv "$1"
    "$1/bin/pip" install --quiet --disable-pip-version-check --requirement "$2"
    cp "$2" "$1/${2##*/}"
}

# configure FOLDER [cmake option...]
configure() {
    say "Building in $1"
    cmake -S "$root" -B "$@" --log-level=WARNING >/dev/null
}

# compile FOLDER [cmake --build option...]
compile() {
    cmake --build "$@" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}"
}

# make_scratch: sets $scratch to a folder that lasts, as start_daemon's daemon does, until exit.
make_scratch() {
    [[ -z $scratch ]] || return 0
    scratch=$(mktemp -d)
    trap 'stop_daemon || true; rm -rf "$scratch"' EXIT
}

# start_daemon COMMAND...: runs a daemon on a free loopback port, and sets $url.
start_daemon() {
    local line
    make_scratch
    mkfifo "$scratch/ready"
    (
        unset "${!SCATTERD_@}" # the settings of somebody's own daemon
        exec "$@" --listen 127.0.0.1:0 </dev/null >"$scratch/ready" 2>"$scratch/log"
    ) &
    daemon=$!
    read -r -t 60 line <"$scratch/ready" || die "the daemon did not start: $(cat "$scratch/log")"
    rm "$scratch/ready"
    # shellcheck disable=SC2034 # for the caller
    url=${line#listening on }
}

# stop_daemon: returns the daemon's exit status.
stop_daemon() {
    local pid=$daemon
    daemon=
    [[ -z $pid ]] || { kill "$pid" && wait "$pid"; }
}
