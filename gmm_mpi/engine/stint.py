"""What an engine is asked to do next. Code that must not load Numba needs it too."""

from typing import NamedTuple


class Stint(NamedTuple):
    """Some steps, and those among them after which to measure."""

    steps: int
    moments: range = range(0)
    extras: bool = False  # also what is not a standard column
