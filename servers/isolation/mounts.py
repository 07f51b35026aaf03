"""The files that an isolated command sees.

Every real folder is shown through an overlay, even where it is read-only. A read-only bind mount would still let the
command connect to the Unix sockets in it, and an overlay does not.
"""

import os
import shutil
import stat
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path

from windtunnel.servers.isolation import linux

ROOT = Path("/")
KERNEL_FOLDERS = PROC, SYS, DEV = Path("/proc"), Path("/sys"), Path("/dev")
DEVICES = ("null", "zero", "full", "random", "urandom", "tty")
DEVICE_LINKS = {"fd": "/proc/self/fd", "ptmx": "pts/ptmx"} | {
    name: f"/proc/self/fd/{number}" for number, name in enumerate(("stdin", "stdout", "stderr"))
}
MAX_COPIED_BYTES = 16 * 2**20
"""A larger file that lies beside a mount point is read-only, since it would have to be copied at each start."""


def under(folder: Path, path: Path) -> Path:
    """Where an absolute path is in a tree whose root is `folder`."""
    return Path(f"{folder}{path}")


class Tree:
    """A new root. `store` is the view's folder, whose `upper` gets each change under the file's real path."""

    def __init__(self, store: Path, throwaway: Sequence[Path]) -> None:
        linux.call("mount", 0, ROOT, 0, linux.MS_REC | linux.MS_PRIVATE, 0)
        self._throwaway = throwaway
        self._mounts = linux.mount_types()
        self._above_mounts = {parent for path in self._mounts for parent in path.parents}
        self._upper, self._staging = store / "upper", store / "staging"
        self._work = store / "work" / os.urandom(8).hex()
        self._numbers = count()
        linux.mount("tmpfs", self._staging)
        self._root, self._empty = self._new_folder(self._staging), self._new_folder(self._staging)

        self._show(ROOT, writable=ROOT in throwaway)
        self._show_kernel()
        for folder in throwaway:
            self._make_upper(folder)
            is_shown = any(each in throwaway for each in folder.parents) and DEV not in folder.parents
            if folder != ROOT and not is_shown:
                self._show(folder, writable=True)

    def hide(self, folder: Path) -> None:
        if (target := under(self._root, folder)).is_dir():
            linux.mount("tmpfs", target)

    def share(self, path: Path) -> None:
        """Show the real folder or socket."""
        target = under(self._root, path)
        if path.is_dir():
            target.mkdir(parents=True, exist_ok=True)
        linux.bind(path, target, writable=True)

    def share_sockets(self) -> None:
        """Those that are bound in this network, and those that are mounted from outside a container."""
        rows = (line.split(maxsplit=7) for line in Path("/proc/net/unix").read_bytes().splitlines())
        for path in {Path(os.fsdecode(row[7])) for row in rows if row[7:]} | self._mounts.keys():
            with suppress(OSError):  # It is not this user's to reach.
                if path.is_absolute() and self._mounts.get(path) != "autofs" and path.is_socket():
                    self.share(path.resolve())

    def replace(self, file: Path, text: str) -> None:
        (source := self._new_folder(self._staging) / file.name).write_text(text)
        linux.bind(source, under(self._root, file.resolve()))

    def enter(self) -> None:
        linux.change_root(self._root)

    def _show(self, folder: Path, *, writable: bool) -> None:
        under(self._root, folder).mkdir(parents=True, exist_ok=True)
        if folder not in self._above_mounts:
            self._overlay(folder, folder, writable=writable)
            return
        # The kernel refuses an overlay of a folder with a mount beneath it, so each entry is shown by itself.
        outline = self._new_folder(self._staging)
        remaining = [entry for entry in self._entries(folder) if _add_to_outline(entry, outline, copy=writable)]
        self._overlay(outline, folder, writable=writable)
        for entry in remaining:
            try:
                if not entry.is_dir():
                    linux.bind(entry, under(self._root, entry))
                elif entry not in KERNEL_FOLDERS:
                    self._show(entry, writable=writable)
            except OSError:  # What this user can't read, or no overlay supports (such as FAT), stays empty.
                if any(each.is_relative_to(entry) for each in self._throwaway):
                    raise

    def _entries(self, folder: Path) -> Iterable[Path]:
        """With those that we know of, since a folder such as /home may be open to enter and closed to list."""
        known = (each for path in (*self._mounts, *self._throwaway) for each in (path, *path.parents))
        entries = {each for each in known if each.parent == folder != each}
        with suppress(PermissionError):
            entries.update(folder.iterdir())
        return (each for each in entries if self._mounts.get(each) != "autofs")

    def _overlay(self, lower: Path, folder: Path, *, writable: bool) -> None:
        opened: list[int] = []

        def named(path: Path) -> str:  # A comma or a colon in a path would be read as a separator.
            opened.append(os.open(path, os.O_PATH))
            return f"/proc/self/fd/{opened[-1]}"

        try:
            if not writable:
                linux.mount("overlay", under(self._root, folder), f"lowerdir={named(lower)}:{named(self._empty)}")
                return
            upper, work = self._make_upper(folder), self._new_folder(self._work)
            layers = f"lowerdir={named(lower)},upperdir={named(upper)},workdir={named(work)}"
            # Without `volatile`, the end of each command would wait for the whole disk to be synced.
            linux.mount("overlay", under(self._root, folder), f"{layers},userxattr,index=off,volatile")
            for each in ("work", "work/incompat", "work/incompat/volatile"):
                (work / each).chmod(0o700)  # The kernel makes them with no permissions, which would stop their removal.
        finally:
            for descriptor in opened:
                os.close(descriptor)

    def _make_upper(self, folder: Path) -> Path:
        """The kernel would copy a folder's parents at the first write, but can't if another user owns one."""
        for each in (*reversed(folder.parents), folder):
            with suppress(FileExistsError):
                (upper := under(self._upper, each)).mkdir()
                upper.chmod(stat.S_IMODE(each.stat().st_mode) | stat.S_IRWXU)
        return upper

    def _show_kernel(self) -> None:
        proc, dev = under(self._root, PROC), under(self._root, DEV)
        linux.mount("proc", proc)
        for settings in filter(Path.exists, (proc / "sys", proc / "sysrq-trigger", proc / "irq", proc / "bus")):
            linux.bind(settings, settings)  # Root could write to them with no capability.
        linux.bind(SYS, under(self._root, SYS))
        linux.mount("tmpfs", dev, "mode=755")
        for name in DEVICES:
            (dev / name).touch()
            linux.bind(DEV / name, dev / name)
        for name, target in DEVICE_LINKS.items():
            (dev / name).symlink_to(target)
        for name, kind, options in (("shm", "tmpfs", ""), ("pts", "devpts", "ptmxmode=666")):
            (dev / name).mkdir()
            linux.mount(kind, dev / name, options)

    def _new_folder(self, parent: Path) -> Path:
        (folder := parent / str(next(self._numbers))).mkdir(parents=True)
        return folder


def _add_to_outline(entry: Path, outline: Path, *, copy: bool) -> bool:
    """Returns whether it is only a mount point so far. A socket becomes an empty file."""
    target = outline / entry.name
    with suppress(OSError):  # It has gone, or is not this user's to read.
        found = entry.lstat()
        if stat.S_ISLNK(found.st_mode):
            target.symlink_to(entry.readlink())
        elif stat.S_ISDIR(found.st_mode):
            target.mkdir()
            return True
        elif stat.S_ISREG(found.st_mode) and copy and found.st_size <= MAX_COPIED_BYTES:
            shutil.copy2(entry, target)
        elif stat.S_ISREG(found.st_mode) or stat.S_ISSOCK(found.st_mode):
            target.touch()
            return stat.S_ISREG(found.st_mode)
    return False
