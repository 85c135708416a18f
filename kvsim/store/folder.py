"""Where spill files go: a private folder, locked against other processes, on some disk."""

import fcntl
import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

import platformdirs
import psutil
from msgspec import Struct

from kvsim.errors import InputError

type Place = str | os.PathLike[str] | None


_NETWORKED = (
    r"(fuse\.)?(nfs4?|cifs|smb3|smbfs|afs|afpfs|webdav|davfs|ceph(-fuse)?|lustre|gpfs|beegfs|panfs"
    r"|wekafs|glusterfs|sshfs|s3fs|gcsfuse|rclone|juicefs|mountpoint-s3|blobfuse2?)"
)


class Disk(Struct, frozen=True):
    path: str
    device: str
    file_system: str
    in_memory: bool


def locate(path: Place) -> Path:
    """The given folder, or kvsim's in the user's cache folder."""
    return Path(path or platformdirs.user_cache_path("kvsim")).expanduser().absolute()


def describe(path: Path) -> Disk:
    real = path.resolve()
    mounts = [m for m in psutil.disk_partitions(all=True) if real.is_relative_to(m.mountpoint)]
    # Of several mounts on one point, the last hides the others.
    mount = max(reversed(mounts), key=lambda mount: len(mount.mountpoint), default=None)
    device, kind = (mount.device or mount.fstype, mount.fstype) if mount else ("unknown",) * 2
    in_memory = kind in ("tmpfs", "ramfs", "devtmpfs") or device.startswith(
        ("/dev/ram", "/dev/zram")
    )
    return Disk(str(path), device, kind, in_memory)


def check_local(path: Path) -> None:
    """Over a network, locks and direct I/O cannot be relied on, and KV would leave the machine."""
    if re.fullmatch(_NETWORKED, kind := describe(path).file_system):
        raise InputError(f"{path} is on a network file system ({kind}); choose a local disk")


def free_bytes(path: Path) -> int:
    return shutil.disk_usage(next(p for p in (path, *path.parents) if os.path.exists(p))).free


class Folder:
    """The lock is on the folder itself, and ends with the process however that ends."""

    def __init__(self, path: Path, wait: bool = False) -> None:
        self.path = path
        try:
            path.mkdir(0o700, parents=True, exist_ok=True)
            self._descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}; choose another path") from None
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except BlockingIOError:
            self.close()
            raise InputError(
                f"{path}: another store has these files open; close it, or choose another path"
            ) from None
        except OSError as error:
            self.close()
            raise InputError(
                f"{path} cannot be locked ({error.strerror}); choose a path on a local disk"
            ) from None

    def open(self, name: str, flags: int = 0) -> int:
        """Open or create a file that its owner alone can read."""
        flags |= os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW
        descriptor = os.open(name, flags, 0o600, dir_fd=self._descriptor)
        os.fchmod(descriptor, 0o600)
        return descriptor

    def exists(self) -> bool:
        return os.fstat(self._descriptor).st_nlink > 0

    def remove(self, *names: str) -> None:
        """Remove these files, and the folder if that leaves it empty."""
        with suppress(OSError):
            for name in names:
                (self.path / name).unlink(missing_ok=True)
            self.path.rmdir()

    def close(self) -> None:
        os.close(self._descriptor)
