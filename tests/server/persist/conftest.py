import os
import subprocess
from pathlib import Path

import pytest
from driver import MIB, Daemon

# The mount is private to a process that waits for its input to end, so nothing can be left behind.
MOUNTS = {
    "tmpfs": "mount -t tmpfs -o size=$1 none disk",
    "ext4": "truncate -s $1 image && mkfs.ext4 -q -b 4096 -m 0 image && mount -o loop image disk",
    # It keeps about 32 MiB for itself.
    "btrfs": "truncate -s $(($1 + (32 << 20))) image && mkfs.btrfs -q -m single image >&2"
    " && mount -o loop image disk",
}


@pytest.fixture
def daemon(tmp_path):
    made = Daemon(tmp_path / "data")
    yield made
    made.close()


@pytest.fixture
def mount(daemon, tmp_path):
    """Moves the daemon's folder to a small file system of its own, whose root it gives."""
    holders = []

    def mount(kind, mib):
        unshare = ["unshare", "--mount", *(["--map-root-user"] if os.geteuid() else [])]
        script = f"mkdir disk && {MOUNTS[kind]} && echo mounted && exec cat"
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        holder = subprocess.Popen(
            [*unshare, "sh", "-c", script, "sh", str(mib * MIB)], cwd=tmp_path, text=True, **pipes
        )
        if holder.stdout.readline() != "mounted\n":
            pytest.skip(f"{kind} cannot be mounted here: {holder.communicate()[1].strip()}")
        holders.append(holder)
        disk = Path(f"/proc/{holder.pid}/cwd/disk")
        daemon.folder = disk / "data"
        return disk

    yield mount
    daemon.close()
    for holder in holders:
        holder.communicate()


@pytest.fixture
def odd_disk(daemon, tmp_path):
    """The folder whose files steer odd_disk.c in the daemon."""
    sanitizer = daemon.environment.get("ASAN_OPTIONS", "")
    daemon.environment |= {
        "LD_PRELOAD": os.environ["ODD_DISK_LIBRARY"],
        "ODD_DISK": str(tmp_path),
        "ASAN_OPTIONS": f"{sanitizer}:verify_asan_link_order=0",
    }
    return tmp_path
