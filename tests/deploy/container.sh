#!/usr/bin/env bash
# Builds deploy/Dockerfile and tests the image, without a container engine or a registry: mmdebstrap
# makes the base, and buildah builds and runs in a chroot. Needs root.
set -euo pipefail
# shellcheck source=deploy/setup.sh
source "$(dirname "$0")/../../deploy/setup.sh"

work=$root/build/container
url=http://127.0.0.1:8470
token=only-for-this-test
export BUILDAH_ISOLATION=chroot BUILDAH_FORMAT=docker # the OCI format has no health check

buildah() {
    command buildah --storage-driver vfs --root "$work/storage" --runroot "$work/run" "$@"
}

build_image() {
    local base
    mkdir -p "$work"
    if [[ ! -f $work/base.tar ]]; then
        say "Making a Debian base"
        mmdebstrap --quiet --variant=minbase --format=tar bookworm "$work/base.part"
        mv "$work/base.part" "$work/base.tar"
    fi
    base=$(buildah from scratch)
    buildah add --quiet "$base" "$work/base.tar" /
    buildah commit --quiet --rm "$base" base >/dev/null
    say "Building the image"
    buildah build --quiet --pull-never --build-arg BASE=localhost/base --tag scatterd \
        --file "$root/deploy/Dockerfile" "$root"
}

setting() {
    buildah inspect --type image scatterd | jq --exit-status --raw-output ".Docker.config.$1"
}

# inside [buildah option...] SHELL_COMMAND: as the image's user, in its environment.
inside() {
    buildah run --volume "$scratch/data:/data" "${@:1:$#-1}" "$container" -- sh -c "${!#}" </dev/null
}

healthy() {
    inside "$(setting 'Healthcheck.Test[1]')" >/dev/null 2>&1
}

# start [buildah option...]. A chroot shares our process ids, so the daemon can tell us its own.
start() {
    local line
    rm -f "$scratch/ready"
    mkfifo "$scratch/ready"
    inside "$@" "echo \$\$; exec $(setting 'Entrypoint[0]')" >"$scratch/ready" &
    runner=$!
    { read -r -t 60 daemon && read -r -t 60 line; } <"$scratch/ready" || die "the daemon did not start"
    echo "$line"
}

stop() {
    kill "$daemon"
    daemon=
    wait "$runner" || die "the daemon did not stop cleanly"
}

test_image() {
    local rootfs refusal
    make_scratch
    ip link set lo up
    container=$(buildah from --pull-never scatterd)
    rootfs=$(buildah mount "$container")
    install -d -o 8470 -g 8470 "$scratch/data"
    [[ $(inside 'id -u') != 0 ]] || die "the image runs as root"
    setting 'Volumes["/data"]' >/dev/null || die "the image declares no volume"
    # buildah cannot run on a read-only root, so leave the user nothing on it to write to.
    find "$rootfs" -type d -perm -o+w -exec chmod o-w {} +
    inside '! touch /tmp/file 2>/dev/null' || die "the user can still write outside /data"

    say "Without a token"
    ! refusal=$(inside "timeout 20 $(setting 'Entrypoint[0]')" 2>&1) || die "the daemon ran"
    [[ $refusal == *--allow-anonymous* ]] || die "the daemon said: $refusal"
    ! healthy || die "the health check passes without a daemon"

    say "With a token"
    start --env SCATTERD_TOKEN=$token
    healthy || die "the health check fails"
    "$root/tests/smoke/smoke.sh" $url $token
    curl -fsS -X PUT -H "Authorization: Bearer $token" $url/v1/tensors/kept \
        -d '{"dtype": "int32", "data": [4, 2]}' >/dev/null
    stop

    say "Anonymous, on the same volume"
    start --env SCATTERD_ALLOW_ANONYMOUS=true
    [[ $(curl -fsS "$url/v1/tensors/kept?format=values" | jq -c .data) == '[4,2]' ]] ||
        die "the tensor did not outlive the restart"
    stop
    say "The image passed. It holds $(du -sm "$rootfs" | cut -f1) MiB, of which the base is $(du -m "$work/base.tar" | cut -f1)"
}

((EUID == 0)) || die "run this as root"
if [[ ${1:-} == --isolated ]]; then
    [[ $(ip -brief link show up) == '' ]] || die "--isolated is for a new network namespace"
    test_image
else
    install_packages build container
    rm -rf "$work/storage" "$work/run"
    build_image
    # The image listens on every address, so it gets a network of its own.
    no_proxy='*' unshare --net --mount "$0" --isolated
    rm -rf "$work/storage" "$work/run"
fi
