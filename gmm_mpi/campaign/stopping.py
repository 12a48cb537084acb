"""Reasons to stop: signals, the wall time, and the end of a Slurm job. Not collective."""

import math
import os
import signal
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from gmm_mpi.errors import BadInput

SIGNALS = (signal.SIGUSR1, signal.SIGTERM, signal.SIGINT)
_received: list[int] = []


@contextmanager
def catching_signals(for_good: bool = False) -> Iterator[None]:
    """Within this, which may be nested, the signals only make `was_signalled` true.

    If `for_good`, they are ignored afterwards: a second TERM must not spoil the exit status.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = {number: signal.signal(number, _receive) for number in SIGNALS}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, signal.SIG_IGN if for_good else handler or signal.SIG_DFL)
        _received.clear()


def _receive(number: int, frame: object) -> None:
    _received.append(number)


def was_signalled() -> bool:
    return bool(_received)


def parse_duration(text: str) -> float:
    """Seconds, from [D-]HH:MM:SS, MM:SS, SS or, as Slurm prints it, UNLIMITED."""
    if text.strip() == "UNLIMITED":
        return math.inf
    days, dash, clock = text.strip().rpartition("-")
    fields = [days if dash else "0", *clock.split(":")]
    if not all(map(str.isdecimal, fields)) or len(fields) > 4 or (dash and len(fields) < 4):
        raise BadInput(f"{text!r} is not a time such as 12:00:00 or 2-00:00:00")
    seconds = sum(float(field) * 60**place for place, field in enumerate(reversed(fields[1:])))
    return 86400 * float(fields[0]) + seconds


def slurm_seconds_left() -> float:
    """Slurm gives the end time from release 23.02 on; an older one has to be asked."""
    if (end := os.environ.get("SLURM_JOB_END_TIME", "")).isdecimal() and int(end):
        return int(end) - time.time()
    if job := os.environ.get("SLURM_JOB_ID"):
        with suppress(OSError, subprocess.SubprocessError, BadInput):
            query = ["squeue", "--noheader", f"--jobs={job}", "--format=%i %A %L"]
            lines = subprocess.run(query, capture_output=True, text=True, timeout=10).stdout
            # The first task of an array shares its number with the array as a whole.
            for fields in map(str.split, lines.splitlines()):
                if fields[1:2] == [job]:
                    return parse_duration(fields[-1])
    return math.inf


class Deadline:
    def __init__(self, seconds: float) -> None:
        self.end = time.monotonic() + seconds
        self.margin = min(max(0.5, 0.02 * seconds), 30.0)  # for starting up and shutting down

    def is_near(self, seconds_to_stop: float = 0.0) -> bool:
        return time.monotonic() + seconds_to_stop + self.margin > self.end
