"""The values of a parameter: a list, or a table {start, stop, count} that includes both ends."""

from gmm_mpi.errors import BadInput
from gmm_mpi.study.conversion import Keys

Given = list[float] | Keys


def count(given: Given) -> int:
    return len(given) if isinstance(given, list) else given["count"]


def least(given: Given) -> float:
    return min(given if isinstance(given, list) else (given["start"], given["stop"]))


def values(given: Given) -> list[float]:
    """Rounded, so that a range's 0.84 is the same point as a typed 0.84."""
    if isinstance(given, list):
        return given
    start, stop, places = given["start"], given["stop"], range(given["count"])
    gaps = max(len(places) - 1, 1)
    if not given.get("log"):
        return [round(start + i * ((stop - start) / gaps), 12) + 0.0 for i in places]
    if start * stop <= 0:
        raise BadInput("with log = true, start and stop must have one sign and not be zero")
    return [float(f"{start * (stop / start) ** (i / gaps):.10g}") for i in places]
