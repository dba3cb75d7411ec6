#!/usr/bin/env bash
# Uses the wheels in a Debian that has Python and little else, and then installs the last commit
# from a git URL. Needs root.
set -euo pipefail
# shellcheck source=deploy/setup.sh
source "$(dirname "$0")/../../deploy/setup.sh"

program='
import os, subprocess, numpy as np, scatterd
assert scatterd.local.scatter(np.zeros(2), 0, [1, 1], [1, 2], reduce="add").tolist() == [0, 3]
with scatterd.serve() as client:
    assert client.put("x", [7]).numpy() == 7
    scatterctl = os.environ["PYTHONPATH"] + "/scatterd_native/bin/scatterctl"
    subprocess.run([scatterctl, "--url", client.url, "ls"], check=True)
'

install_packages build test container
make_scratch
python3 -m venv "$scratch/venv"

# install_into FOLDER PACKAGE...
install_into() {
    "$scratch/venv/bin/pip" install --quiet --disable-pip-version-check --target "$@"
}

"$root/deploy/wheels.sh" "$scratch/wheels"
say "Making a Debian with only Python, and the C++ library that NumPy needs"
mmdebstrap --quiet --variant=essential --include=python3,libstdc++6 bookworm "$scratch/debian"
install_into "$scratch/debian/packages" --python-version 3.11 --only-binary :all: "$scratch"/wheels/*
# A program finds the libraries beside it through /proc.
PYTHONPATH=/packages unshare --mount-proc --root "$scratch/debian" /usr/bin/python3 -c "$program"

say "Installing from a git URL"
install_into "$scratch/from-git" "git+file://$root#subdirectory=clients/"{python,python-native}
PYTHONPATH=$scratch/from-git "$scratch/venv/bin/python" -c "$program"
say "Both work"
