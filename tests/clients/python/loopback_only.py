"""Runs Python with these arguments in a network namespace that has only loopback.

Some of Ray's servers listen on every interface, whatever they are told.
"""

import ctypes
import fcntl
import os
import socket
import struct
import sys
from pathlib import Path

CLONE_NEWUSER, CLONE_NEWNET = 0x10000000, 0x40000000
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
SKIPPED = 77

user, group = os.getuid(), os.getgid()
try:
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWUSER | CLONE_NEWNET) != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
    Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
    with socket.socket() as control:
        fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
except OSError as error:
    print(f"Skipped, since this system allows no network namespace: {error}")
    sys.exit(SKIPPED)
os.execve(sys.executable, [sys.executable, *sys.argv[1:]], os.environ | {"LOOPBACK_ONLY": "1"})
