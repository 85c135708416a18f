"""Pages of KV in numbered slots of one file, each with a checksum."""

import errno
import fcntl
import logging
import mmap
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress

from xxhash import xxh3_64

from kvsim.store.folder import Folder
from kvsim.store.pool import Pool, runs, slot_bytes

SLAB_NAME = "pages.kvslab"
_THREADS = 8
_REQUEST_BYTES = 4 << 20  # at most 1,024 slots, as many as one system call takes


def _checksum(buffer: memoryview) -> int:
    # `update` lets go of the GIL.
    state = xxh3_64()
    state.update(buffer)
    return state.intdigest()


class Slab:
    """Slots are reused, and direct I/O moves them without a copy in the page cache.

    A slot can be read only while `checksums` has it. After one failed write, none is tried.
    """

    def __init__(self, folder: Folder, page_bytes: int) -> None:
        self.slot_bytes = slot_bytes(page_bytes)
        self.checksums: dict[int, int] = {}
        self.failure: str | None = None
        self._folder = folder
        self._threads = ThreadPoolExecutor(_THREADS, "kvsim-disk")
        self._helpers: list[Future[None]] = []
        self.direct = hasattr(os, "O_DIRECT")
        try:
            self.file = folder.open(SLAB_NAME, getattr(os, "O_DIRECT", 0))
        except OSError as error:
            if error.errno != errno.EINVAL:
                raise
            self.direct = False
            self.file = folder.open(SLAB_NAME)
        if no_cache := getattr(fcntl, "F_NOCACHE", 0):  # what macOS has instead
            with suppress(OSError):
                fcntl.fcntl(self.file, no_cache, 1)
                self.direct = True

    def __len__(self) -> int:
        """The slots that the file spans."""
        return os.fstat(self.file).st_size // self.slot_bytes

    def write(self, pool: Pool, sources: Sequence[int], slots: Sequence[int]) -> list[bool]:
        """Copy pages from a pool, and say of each whether it was written."""
        written = [False] * len(slots)

        def write_run(run: slice) -> None:
            buffers = pool.readable(sources[run])
            checksums = list(map(_checksum, buffers))
            offset = slots[run.start] * self.slot_bytes
            if os.pwritev(self.file, buffers, offset) < len(buffers) * self.slot_bytes:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            self.checksums.update(zip(slots[run], checksums, strict=True))
            written[run] = [True] * len(buffers)

        if not self.failure:
            try:
                self._reserve(slots)
                self._in_threads(write_run, slots)
            except OSError as error:
                self.fail(error)
        return written

    def read(self, slots: Sequence[int], pool: Pool, targets: Sequence[int]) -> list[bool]:
        """Copy pages to a pool, and say of each whether it is what was written."""
        intact = [False] * len(slots)

        def read_run(run: slice) -> None:
            with pool.writable(targets[run]) as buffers, suppress(OSError):
                size_bytes = os.preadv(self.file, buffers, slots[run.start] * self.slot_bytes)
                for index, buffer in enumerate(buffers[: size_bytes // self.slot_bytes], run.start):
                    intact[index] = _checksum(buffer) == self.checksums.get(slots[index])

        self._in_threads(read_run, slots)
        return intact

    def fail(self, error: OSError) -> None:
        if not self.failure:
            self.failure = (
                f"kvsim cannot write to {self._folder.path} ({error.strerror}), and has stopped "
                "spilling there. What is cached is still served. Free some space and restart."
            )
            logging.getLogger("kvsim").warning(self.failure)

    def resize(self, slots: int) -> None:
        os.ftruncate(self.file, slots * self.slot_bytes)

    def release(self, slots: Sequence[int]) -> None:
        """Give the slots' disk space back, where the system can make holes in files."""
        with suppress(AttributeError, OSError, ValueError), mmap.mmap(self.file, 0) as mapping:
            for run in runs(slots):
                size_bytes = (run.stop - run.start) * self.slot_bytes
                mapping.madvise(mmap.MADV_REMOVE, slots[run.start] * self.slot_bytes, size_bytes)

    def settle(self) -> list[Future[None]]:
        """Wait for the threads. After Ctrl-C, none may go on writing to slots that are reused."""
        wait(helpers := self._helpers)
        self._helpers = []
        return helpers

    def close(self) -> None:
        self._threads.shutdown()
        os.close(self.file)

    def _reserve(self, slots: Sequence[int]) -> None:
        """Take their disk space first. Writes that extend a file would also take turns."""
        try:
            for run in runs(slots):
                size_bytes = (run.stop - run.start) * self.slot_bytes
                os.posix_fallocate(self.file, slots[run.start] * self.slot_bytes, size_bytes)
        except (AttributeError, OSError) as error:  # macOS and some file systems cannot
            if getattr(error, "errno", errno.EINVAL) not in (errno.EINVAL, errno.EOPNOTSUPP):
                raise
            self.resize(max(len(self), max(slots) + 1))

    def _in_threads(self, work: Callable[[slice], None], slots: Sequence[int]) -> None:
        requests = list(runs(slots, longest=max(1, _REQUEST_BYTES // self.slot_bytes)))
        queue, stop = iter(requests), threading.Event()

        def drain() -> None:
            for run in queue:
                if stop.is_set():
                    return
                work(run)

        try:
            with suppress(RuntimeError):  # no new threads while Python exits
                for _ in range(min(_THREADS, len(requests)) - 1):
                    self._helpers.append(self._threads.submit(drain))
            drain()
        except BaseException:
            stop.set()
            raise
        finally:
            helpers = self.settle()
        for helper in helpers:
            helper.result()
