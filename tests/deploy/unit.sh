#!/usr/bin/env bash
# Boots a Debian without procps under systemd-nspawn, and runs the package's systemd unit there with
# token files that only root may read. Usage: tests/deploy/unit.sh [PACKAGE]. Needs root.
set -euo pipefail

# The part that runs in that Debian

as() {
    curl -s -o /dev/null -w '%{http_code}' -H "Authorization: Bearer $1" http://127.0.0.1:8470/v1/tensors
}

# expect STATUS TOKEN
expect() {
    for _ in {1..100}; do
        [[ $(as "$2") != "$1" ]] || { echo "ok $1 for $2" && return; }
        sleep 0.1
    done
    echo "FAILED: $2 gets $(as "$2"), not $1"
    return 1
}

# Replaces the files, as an editor or a tool for secrets does.
write_tokens() {
    echo "root-$1" | install -D -m 0600 /dev/stdin /etc/scatterd/token
    echo "ann ann-$1 read" | install -m 0600 /dev/stdin /etc/scatterd/access
}

test_unit() {
    local pid
    trap 'journalctl --no-pager --unit scatterd --output cat' EXIT
    [[ -z $(type -P kill) ]]
    write_tokens old
    chmod 0700 /etc/scatterd
    printf 'SCATTERD_%s_FILE=/etc/scatterd/%s\n' TOKEN token ACCESS access >/etc/default/scatterd
    systemctl start scatterd
    expect 200 root-old
    expect 200 ann-old
    pid=$(systemctl show --value --property MainPID scatterd)
    [[ $(stat --format=%u "/proc/$pid") != 0 ]]
    setpriv --reuid 65534 --regid 65534 --clear-groups test ! -r /run/scatterd-secrets/SCATTERD_TOKEN_FILE

    write_tokens new
    systemctl reload scatterd
    expect 200 root-new
    expect 200 ann-new
    expect 401 root-old
    expect 401 ann-old

    rm /etc/scatterd/access
    if systemctl reload scatterd; then
        return 1
    fi
    expect 200 ann-new
    [[ $(systemctl show --value --property MainPID scatterd) == "$pid" ]]

    systemctl stop scatterd
    [[ ! -e /run/scatterd-secrets ]]
    touch /test/passed
}

if [[ ${1:-} == --inside ]]; then
    exec >/test/log 2>&1
    test_unit
    exit
fi

# The part that boots it

# shellcheck source=deploy/setup.sh
source "$(dirname "$0")/../../deploy/setup.sh"
((EUID == 0)) || die "run this as root"
install_packages unit
if (($# == 0)); then
    "$root/deploy/package.sh"
    set -- "$root"/build/package/scatterd_*.deb
fi
make_scratch
chmod 0755 "$scratch"
say "Making a Debian with systemd and the package"
mmdebstrap --quiet --variant=apt --include=systemd,curl --include="$(realpath "$1")" \
    --hook-dir=/usr/share/mmdebstrap/hooks/file-mirror-automount bookworm "$scratch/debian"
install -D "$0" "$scratch/debian/test/unit.sh"

say "Booting it"
timeout 120 systemd-nspawn --quiet --directory "$scratch/debian" --register=no --keep-unit \
    --private-network --console=passive --boot -- 'systemd.run="/test/unit.sh --inside"' \
    systemd.run_success_action=exit systemd.run_failure_action=exit >"$scratch/console" 2>&1 || true
# It leaves the cgroups that it has made below ours, now empty.
own=$(sed -n 's/^0:://p' /proc/self/cgroup)
rmdir /sys/fs/cgroup{,/systemd,/unified}"$own"/{payload/init.scope,payload,supervisor} 2>/dev/null || true
cat "$scratch/debian/test/log" || cat "$scratch/console"
[[ -e $scratch/debian/test/passed ]] || die "the unit failed"
say "The unit passed"
