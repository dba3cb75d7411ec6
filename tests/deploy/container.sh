#!/usr/bin/env bash
# Builds deploy/Dockerfile, and runs the image under podman with a read-only root. It needs root, but
# no registry: mmdebstrap makes the base. A second run compiles only what has changed.
set -euo pipefail
# shellcheck source=deploy/setup.sh
source "$(dirname "$0")/../../deploy/setup.sh"

work=$root/build/container
url=http://127.0.0.1:8470
token=only-for-this-test
ROUNDS=300 # of the C client, before the kill
export CONTAINERS_CONF=$work/containers.conf

podman() {
    command podman --root "$work/storage" --runroot "$work/run" --tmpdir "$work/tmp" "$@"
}

# These settings let the engine run inside another container or a small virtual machine.
configure_engine() {
    cat >"$CONTAINERS_CONF" <<END
[containers]
cgroups = "disabled"
default_ulimits = ["nofile=1024:$(ulimit -Hn)", "nproc=1024:1024"]
netns = "host"
[engine]
runtime = "crun"
cgroup_manager = "cgroupfs"
events_logger = "none"
END
}

# build TAG [podman option...]. The OCI format has no health check.
build() {
    podman build --quiet --pull-never --isolation chroot --format docker --tag "$@" \
        --build-arg BASE=localhost/base --volume "$work/objects:/build" \
        --file "$root/deploy/Dockerfile" "$root" >/dev/null
}

build_images() {
    if ! podman image exists base; then
        say "Making a Debian base"
        mmdebstrap --quiet --variant=minbase --format=tar bookworm | podman import --quiet - base
    fi
    say "Building the image"
    mkdir -p "$work/objects"
    build compiler --target build
    build scatterd
    podman image prune --force >/dev/null
}

# contain [podman option...] IMAGE [ARGUMENT...]: as deploy/compose.yaml would. The engine would need
# systemd to schedule the health check, so the tests run that themselves.
contain() {
    podman run --read-only --read-only-tmpfs=false --cap-drop ALL \
        --security-opt no-new-privileges --no-healthcheck "$@"
}

ask() {
    curl -fsS -H "Authorization: Bearer $token" "$url/v1/$1" "${@:2}"
}

# await WHAT COMMAND...
await() {
    local deadline=$((SECONDS + 60))
    until "${@:2}" >/dev/null 2>&1; do
        ((SECONDS < deadline)) || die "$1 did not come about. The daemon said: $(podman logs daemon 2>&1)"
        sleep 0.1
    done
}

await_ready() {
    await "readiness" curl -fs $url/readyz
}

stop() {
    podman stop daemon >/dev/null
    [[ $(podman wait daemon) == 0 ]] || die "the daemon did not stop cleanly: $(podman logs daemon 2>&1)"
    podman rm daemon >/dev/null
}

test_refusal() {
    local refusal
    say "Without a token"
    ! refusal=$(contain --rm --timeout 20 scatterd 2>&1) || die "the daemon ran"
    [[ $refusal == *--allow-anonymous* ]] || die "the daemon said: $refusal"
    ! contain --rm --entrypoint sh scatterd -c "$health_check" 2>/dev/null ||
        die "the health check passes without a daemon"
}

test_sandbox() {
    podman exec daemon sh -c "$health_check" >/dev/null || die "the health check fails"
    [[ $(podman exec daemon id -u) != 0 ]] || die "the image runs as root"
    [[ $(podman exec daemon touch /tmp/file 2>&1) == *Read-only* ]] || die "the root is writable"
    [[ -z $(podman exec daemon find /data -maxdepth 0 -perm /077) ]] || die "others may enter /data"
}

has_rounds() {
    (($(wc -l <"$scratch/rounds") >= ROUNDS))
}

# The kill comes in the middle of the C client's writes, so one more may have landed than it knows.
test_kill() {
    local writer answered cell count add='"reduce": "add", "inplace": true'
    say "Scatter and ScatterNd, from curl and from the C client"
    "$root/tests/smoke/smoke.sh" $url $token
    ask tensors/kept -X PUT -d '{"dtype": "int32", "data": [1, 1]}' >/dev/null
    ask ops/Scatter -d '{"self": "kept", "dim": 0, "index": [0], "src": 3, '"$add}" >/dev/null
    ask ops/ScatterNd -d '{"input": "kept", "indices": [[1]], "updates": [1], '"$add}" >/dev/null
    contain --rm --env SCATTERD_TOKEN=$token --volume "$scratch/writer:/writer" \
        --entrypoint /writer scatterd >"$scratch/rounds" &
    writer=$!
    await "$ROUNDS rounds of writes" has_rounds

    say "Killed, and started again"
    podman kill daemon >/dev/null
    [[ $(podman wait daemon) == 137 ]] || die "the daemon was not killed"
    wait $writer
    podman start daemon >/dev/null
    await_ready
    answered=$(tail -n 1 "$scratch/rounds")
    for cell in 0 1; do
        count=$(ask 'tensors/counts?format=values' | jq ".data[$cell]")
        ((count == answered || count == answered + 1)) || die "$count writes of $answered were kept"
    done
    expect_kept
    say "All $answered rounds were kept"
}

expect_kept() {
    [[ $(ask 'tensors/kept?format=values' | jq -c .data) == '[4,2]' ]] || die "curl's writes were lost"
}

# Under fsGroup, a volume belongs to root and to that group, and has the file system's own folder.
test_kubernetes_volume() {
    say "Anonymous, on a volume as Kubernetes gives it"
    install -d -o 0 -g 8470 -m 2775 "$scratch/volume" "$scratch/volume/lost+found"
    for step in write read; do
        contain --detach --name daemon --env SCATTERD_ALLOW_ANONYMOUS=true \
            --volume "$scratch/volume:/data" scatterd >/dev/null
        await_ready
        [[ $step == read ]] || ask tensors/kept -X PUT -d '{"dtype": "int32", "data": [4, 2]}' >/dev/null
        expect_kept
        stop
    done
}

clean_up() {
    podman rm --all --force --time 0 >/dev/null
    podman volume rm --all --force >/dev/null
    rm -rf "$scratch"
}

test_image() {
    make_scratch
    trap clean_up EXIT
    ip link set lo up
    # crun refuses a machine that has both versions of cgroups. This mount namespace is our own.
    ! mountpoint --quiet /sys/fs/cgroup/unified || umount /sys/fs/cgroup/unified

    podman run --rm --interactive --volume "$work/objects:/build" --volume "$scratch:/out" compiler \
        cc -x c - -o /out/writer -I/source/clients/c/include -I/source/core/include \
        -L/build/lib -lscatterd-client <"$root/tests/deploy/writer.c"
    health_check=$(podman inspect --format '{{index .HealthCheck.Test 1}}' scatterd)
    test_refusal
    contain --detach --name daemon --env SCATTERD_TOKEN=$token --volume data:/data scatterd >/dev/null
    await_ready
    test_sandbox
    test_kill
    stop
    test_kubernetes_volume
    say "The image passed. It holds $(($(podman inspect --format '{{.Size}}' scatterd) >> 20)) MiB"
}

((EUID == 0)) || die "run this as root"
case ${1:-} in
--build)
    build_images
    ;;
--test)
    [[ $(ip -brief link show up) == '' ]] || die "--test is for a new network namespace"
    test_image
    ;;
*)
    install_packages container
    mkdir -p "$work"
    configure_engine
    # The engine's mounts end with these namespaces. The image listens on every address, so it also
    # gets a network of its own.
    unshare --mount "$0" --build
    no_proxy='*' unshare --mount --net "$0" --test
    ;;
esac
