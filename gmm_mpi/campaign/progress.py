"""Progress on standard error: a bar on a terminal, and a few plain lines in a log."""

import sys
import time
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

LOG_STEP = 0.1  # of the work
LEAST_LOG_SECONDS, MOST_LOG_SECONDS = 10, 3600


def clock(seconds: float) -> str:
    return str(timedelta(seconds=round(min(seconds, 1e13))))


def aligned(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.rjust, row, widths, strict=True)) for row in rows)


class Progress:
    """Not collective. It is silent on all ranks but one."""

    def __init__(self, silent: bool, quiet: bool) -> None:
        self.silent, self.quiet = silent, quiet or silent
        self._bar: Any = None
        self._logged = (time.monotonic(), 0.0)

    def warn(self, message: str) -> None:
        if not self.silent:
            self.close()
            print(message, file=sys.stderr, flush=True)

    def say(self, message: str) -> None:
        if not self.quiet:
            self.warn(message)

    def show(self, label: str, fraction: float, seconds_left: float) -> None:
        if self.quiet:
            return
        left = f"about {clock(seconds_left)} left"
        now, (then, logged) = time.monotonic(), self._logged
        if sys.stderr.isatty():
            if self._bar is None:
                from tqdm import tqdm

                look = "{desc} {percentage:3.0f}%|{bar}| {elapsed}{postfix}"
                self._bar = tqdm(total=1.0, bar_format=look, leave=False, dynamic_ncols=True)
            self._bar.n, self._bar.desc = fraction, label
            self._bar.set_postfix_str(left)
        elif now - then > (
            LEAST_LOG_SECONDS if abs(fraction - logged) > LOG_STEP else MOST_LOG_SECONDS
        ):
            self._logged = now, fraction
            self.say(f"{label}: {fraction:.0%} done, {left}")

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None
