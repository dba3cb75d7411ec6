#!/usr/bin/env bash
# Builds the Debian package, installs it on this machine, builds outside programs against it, and
# removes it again.
set -euo pipefail
# shellcheck source=deploy/setup.sh
source "$(dirname "$0")/../../deploy/setup.sh"

! dpkg --status scatterd >/dev/null 2>&1 || die "scatterd is installed here, and this would remove it"
"$root/deploy/package.sh"
trap 'as_root dpkg --purge scatterd' EXIT
as_root dpkg --install "$root"/build/package/scatterd_*.deb
"$root/tests/install/check.sh" /usr
