#!/usr/bin/env bash
# Checks the Kubernetes manifests, the compose file and the systemd unit, without running them.
set -euo pipefail
# shellcheck source=deploy/setup.sh
source "$(dirname "$0")/../../deploy/setup.sh"

venv=$root/build/validate-venv
OLDEST_KUBERNETES=1.25
# On systemd's scale, where 0 is locked down and 100 is a service without any sandbox.
HIGHEST_EXPOSURE=15

validate() {
    "$venv/bin/kubernetes-validate" --strict "$@"
}

install_packages validate
command -v kubectl >/dev/null || install_packages kubectl
make_venv "$venv" "$root/tests/deploy/requirements.txt"
make_scratch

say "Kubernetes $OLDEST_KUBERNETES, and the newest release that the validator knows"
kubectl kustomize "$root/deploy/kubernetes" >"$scratch/all.yaml"
validate --kubernetes-version $OLDEST_KUBERNETES "$scratch/all.yaml"
validate --quiet "$scratch/all.yaml"
sed s/readinessProbe/readynessProbe/ "$scratch/all.yaml" >"$scratch/misspelt.yaml"
! validate "$scratch/misspelt.yaml" >/dev/null 2>&1 || die "the validator takes a misspelt field"
# The followers' pods are one, which kustomize must have written out for each shard.
shards=$(awk '$1 == "replicas:" { print $2 }' "$root/deploy/kubernetes/shards.yaml")
(($(grep -c -- --follow= "$scratch/all.yaml") == shards)) || die "not every shard has followers"

say "Compose"
compose=(docker-compose --file "$root/deploy/compose.yaml" config)
SCATTERD_TOKEN=example "${compose[@]}" >"$scratch/compose.yaml"
(($(grep -c 'read_only: true' "$scratch/compose.yaml") == 2)) || die "a daemon can write to its image"
! SCATTERD_TOKEN='' "${compose[@]}" 2>/dev/null || die "the compose file does without a token"

say "systemd"
# The program need not be installed. A warning, such as for an unknown key, is only printed.
sed 's|scatterd-unit|true|' "$root/deploy/scatterd.service" >"$scratch/scatterd.service"
remarks=$(systemd-analyze verify --man=no "$scratch/scatterd.service" 2>&1) || die "$remarks"
[[ $remarks != *scatterd.service* ]] || die "$remarks"
systemd-analyze security --offline=true --threshold=$HIGHEST_EXPOSURE "$scratch/scatterd.service" | tail -n 1

say "All valid"
