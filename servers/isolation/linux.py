"""The system calls that Python 3.11 does not wrap."""

import ctypes
import os
import struct
from pathlib import Path

NEW_MOUNTS, NEW_IPC, NEW_USERS, NEW_PIDS, NEW_NETWORK = 0x20000, 0x8000000, 0x10000000, 0x20000000, 0x40000000
PR_SET_DUMPABLE, PR_CAPBSET_DROP, PR_SET_CHILD_SUBREAPER, PR_SET_NO_NEW_PRIVS = 4, 24, 36, 38
MS_BIND, MS_REC, MS_PRIVATE = 0x1000, 0x4000, 0x40000
_MNT_DETACH = 2
_SYS_MOUNT_SETATTR, _AT_FDCWD, _AT_RECURSIVE, _MOUNT_ATTR_RDONLY = 442, -100, 0x8000, 1

_libc = ctypes.CDLL(None, use_errno=True)


def call(function: str, *arguments: int | str | bytes | Path, about: object = "") -> None:
    passed = (ctypes.c_long(each) if isinstance(each, int) else os.fsencode(each) for each in arguments)
    if getattr(_libc, function)(*passed) == -1:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), f"{function} {about}".strip())


def prctl(option: int, value: int) -> None:
    call("prctl", option, value, 0, 0, 0)


def mount(kind: str, target: Path, options: str = "") -> None:
    call("mount", kind, target, kind, 0, options, about=f"{kind} on {target}")


def bind(source: Path, target: Path, *, writable: bool = False) -> None:
    call("mount", source, target, 0, MS_BIND | MS_REC, 0, about=source)
    if not writable:
        change = struct.pack("4Q", _MOUNT_ATTR_RDONLY, 0, 0, 0)
        call("syscall", _SYS_MOUNT_SETATTR, _AT_FDCWD, target, _AT_RECURSIVE, change, len(change), about=source)


def change_root(root: Path) -> None:
    """Unlike `chroot`, this leaves no way back to the old root."""
    os.chdir(root)
    call("pivot_root", ".", ".")
    call("umount2", ".", _MNT_DETACH)


def mount_types() -> dict[Path, str]:
    """The type of the file system at each mount point."""
    rows = (line.split() for line in Path("/proc/self/mounts").read_bytes().splitlines())
    return {Path(os.fsdecode(_unescaped(row[1]))): row[2].decode() for row in rows}


def _unescaped(field: bytes) -> bytes:
    first, *rest = field.split(b"\\")
    return first + b"".join(bytes([int(each[:3], 8)]) + each[3:] for each in rest)
