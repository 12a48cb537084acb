"""Keeps two jobs off one directory, without file locks, which do not hold across nodes.

Each job keeps a file of its own in leases/ and rewrites it every two seconds. A lease is void once
its process is seen to be gone or, from another machine, once it has not changed for a minute.
It is void too in a copy of the directory.
"""

import os
import random
import secrets
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec

from gmm_mpi.errors import BadInput
from gmm_mpi.store.durable import UNPUBLISHED

LEASES = "leases"
HEARTBEAT = 2.0
EXPIRY = 60.0
GRACE = 1.5  # a job that has just been killed takes a moment to die

Shard = tuple[int, int]
WHOLE: Shard = (0, 1)


class Holder(msgspec.Struct):
    host: str
    pid: int
    machine: str  # equal for two processes only if each can see the other in /proc
    birth: str | None
    shard: Shard
    fraction_done: float = 0.0
    seconds_left: float | None = None
    # The directory that it holds. Across nodes one of the two may differ, and in a copy both do.
    path: str | None = None
    inode: int | None = None

    def is_local(self) -> bool:
        return bool(self.machine) and self.machine == this_machine()

    def is_gone(self) -> bool:
        return self.is_local() and birth_of(self.pid) != self.birth

    def is_copied_to(self, directory: Path) -> bool:
        path, inode = identity_of(directory)
        return self.path not in (None, path) and self.inode != inode

    def excludes(self, shard: Shard) -> bool:
        return self.shard[1] != shard[1] or self.shard[0] == shard[0]


def identity_of(directory: Path) -> tuple[str, int]:
    return ascii(directory.resolve()), directory.stat().st_ino


def this_machine() -> str:
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{socket.gethostname()} {boot} {os.readlink('/proc/self/ns/pid')}"
    except OSError:
        return ""


def birth_of(pid: int) -> str | None:
    """When a living process started, which tells it from a later one with the same number."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return None
    return None if fields[0] in "ZX" else fields[19]


def read_leases(directory: Path) -> dict[Path, tuple[Holder, float]]:
    """Each lease's holder, and its last heartbeat by the file system's clock."""
    leases = {}
    for path in (directory / LEASES).glob("*.json"):
        with suppress(OSError, ValueError, msgspec.DecodeError), path.open("rb") as file:
            holder = msgspec.json.decode(file.read(), type=Holder)
            leases[path] = holder, os.fstat(file.fileno()).st_mtime
    return leases


def live_holders(directory: Path) -> list[Holder]:
    return [
        holder
        for holder, beat in read_leases(directory).values()
        if not (holder.is_gone() or holder.is_copied_to(directory))
        and (holder.is_local() or time.time() - beat < EXPIRY)
    ]


class Lease:
    """For one rank of a job."""

    def __init__(self, directory: Path, shard: Shard = WHOLE) -> None:
        self.directory = directory
        self.path = directory / LEASES / f"{secrets.token_hex(8)}.json"
        pid = os.getpid()
        self.holder = Holder(socket.gethostname(), pid, this_machine(), birth_of(pid), shard)
        self._refused_at: float | None = None
        self._first_beats: dict[Path, float] = {}
        self._has_told = False
        self._released = threading.Event()
        self._heart = threading.Thread(target=self._keep_beating, daemon=True)

    def _write(self) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.holder.path, self.holder.inode = identity_of(self.directory)
        draft = self.path.with_suffix(UNPUBLISHED)
        draft.write_bytes(msgspec.json.encode(self.holder))
        draft.replace(self.path)

    def _keep_beating(self) -> None:
        while not self._released.wait(HEARTBEAT) and self.path.exists():
            with suppress(OSError):  # the next commit reports a full disk
                self._write()

    def _rivals(self) -> dict[Path, tuple[Holder, float]]:
        """Announces this job, and then looks, so that of two jobs at least one sees the other."""
        self._write()
        now = self.path.stat().st_mtime
        rivals = {}
        for path, (holder, beat) in read_leases(self.directory).items():
            is_rival = path != self.path and holder.excludes(self.holder.shard)
            # A silent job may only be suspended, so it loses its lease to a rival alone.
            is_silent = not holder.is_local() and now - beat > EXPIRY
            if holder.is_gone() or holder.is_copied_to(self.directory) or (is_rival and is_silent):
                path.unlink(missing_ok=True)
                path.with_suffix(UNPUBLISHED).unlink(missing_ok=True)
            elif is_rival:
                rivals[path] = holder, beat
        if rivals:
            self.path.unlink()
        return rivals

    def acquire(self, say: Callable[[str], None]) -> bool:
        """One try, to be repeated while a dead job's lease runs out. A living job is BadInput."""
        if not (rivals := self._rivals()):
            self._heart.start()
            return True
        self._refused_at = self._refused_at or time.monotonic()
        waited = time.monotonic() - self._refused_at
        for path, (holder, beat) in rivals.items():
            lives = holder.is_local() or beat != self._first_beats.setdefault(path, beat)
            job = f"process {holder.pid} on {holder.host}"
            if lives and waited > GRACE:
                raise BadInput(f"{self.directory} is in use by another job ({job})")
            if not lives and not self._has_told and waited > 2 * HEARTBEAT:
                say(f"Waiting up to {EXPIRY:.0f} s for the lease of {job} to expire.")
                self._has_told = True
        time.sleep(random.uniform(0.05, 0.2))  # parts two jobs that started together
        return False

    def require_held(self) -> None:
        if not self.path.exists():
            raise OSError(f"this job has lost its lease on {self.directory} to another")

    def release(self) -> None:
        self._released.set()
        if self._heart.is_alive():
            self._heart.join()
        with suppress(OSError):
            self.path.with_suffix(UNPUBLISHED).unlink(missing_ok=True)
            self.path.unlink(missing_ok=True)
            if self.holder.shard == WHOLE:  # a shard's sibling may be about to write there
                self.path.parent.rmdir()
