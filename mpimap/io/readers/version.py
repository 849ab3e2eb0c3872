"""A file as it was when it was opened, so that all passes and ranks read the same rows."""

import hashlib
import os
import socket

_END_BYTES = 1 << 16
_HASHED_BYTES = 1 << 20


class Version:
    def __init__(self, path: str) -> None:
        self.path = path
        stamp = self._stamp()
        self.size, self._date, _ = stamp
        self._stamps = {socket.gethostname(): stamp}
        self._ends = self._digest_of_ends()

    def is_current(self) -> bool:
        stamp, host = self._stamp(), socket.gethostname()
        # Another node may hold a copy of its own, with another date.
        if host not in self._stamps and stamp[0] == self.size and self._keeps_its_ends():
            self._stamps[host] = stamp
        return self._stamps.get(host) == stamp

    def was_appended_to(self) -> bool:
        return self._stamp()[0] > self.size and self._keeps_its_ends()

    def fingerprint(self) -> bytes:
        """The whole of a small file, or the size, date and start of a large one."""
        date = self._date if self.size > _HASHED_BYTES else None
        with open(self.path, "rb") as stream:
            return repr((self.size, date)).encode() + stream.read(min(self.size, _HASHED_BYTES))

    def _stamp(self) -> tuple[int, int, int]:
        # Opening makes a network file system refresh what it knows.
        with open(self.path, "rb") as stream:
            status = os.fstat(stream.fileno())
        return status.st_size, status.st_mtime_ns, status.st_ino

    def _keeps_its_ends(self) -> bool:
        return self._digest_of_ends() == self._ends

    def _digest_of_ends(self) -> bytes:
        length = min(self.size, _END_BYTES)
        with open(self.path, "rb") as stream:
            start = stream.read(length)
            stream.seek(self.size - length)
            return hashlib.sha256(start + stream.read(length)).digest()
