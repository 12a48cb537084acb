"""Which points enter the fits."""

from collections import defaultdict
from itertools import groupby

from gmm_mpi.boxes import aspect_ratio, shape_text
from gmm_mpi.fss.results import Findings
from gmm_mpi.fss.statistics.averages import PointAverages
from gmm_mpi.study.settings import Settings

FEWEST_BLOCKS = 10  # for a point's error to be good enough as a fit's weight


def flaw(p: PointAverages) -> str:
    if p.diagnostics.reason:
        return p.diagnostics.reason
    if p.point.model.is_random and p.realizations < FEWEST_BLOCKS:
        return f"{p.realizations} realizations are too few: raise `realizations` to 100 or more"
    if p.blocks < FEWEST_BLOCKS:
        return f"{p.blocks} blocks are too few: raise `steps`, or lower `block` in a new directory"
    return ""


def is_short(p: PointAverages) -> bool:
    """Whether it has a flaw that more steps or realizations would mend."""
    return p.diagnostics.is_short if p.diagnostics.reason else bool(flaw(p))


def last_flaw(result: Findings) -> str:
    """Empty if every point is sound."""
    for p in filter(flaw, reversed(result.points)):
        where = f"{shape_text(p.point.shape)}, {result.axis.text} = {result.axis.of(p.point):g}"
        return f"at {where}, {flaw(p)}"
    return ""


def by_size(result: Findings, settings: Settings) -> list[list[PointAverages]]:
    """The sound points of each size. Scaling compares lattices of one aspect ratio; the one with
    the most sizes is taken. What is left out is noted."""
    sound = [p for p in result.points if not flaw(p)]
    if flawed := len(result.points) - len(sound):
        count = f"{flawed} of {len(result.points)} points are left out"
        result.notes.append(f"{count}; {last_flaw(result)}.")
    families = defaultdict(list)
    for shape, group in groupby(sound, lambda p: p.point.shape):
        if min(shape) >= settings.min_L:
            families[aspect_ratio(shape)].append(list(group))
    chosen = max(families.values(), key=len, default=[])
    others = [size for family in families.values() if family is not chosen for size in family]
    if others:
        shapes = ", ".join(shape_text(size[0].point.shape) for size in others)
        result.notes.append(f"Shapes {shapes} have other aspect ratios, and are left out.")
    result.shape = chosen[-1][0].point.shape if chosen else ()
    return chosen


def why_too_few(result: Findings, sizes: list[list[PointAverages]], settings: Settings) -> str:
    """Empty if there are two sizes or more, and the study is not mostly quenches."""
    if 2 * sum(bool(flaw(p) and p.quench) for p in result.points) >= len(result.points):
        return "this is a quench: see its averages against time. For equilibrium, set `thermalize`"
    if len(sizes) >= 2:
        return ""
    if reason := last_flaw(result):
        return f"fewer than two sizes have sound data: {reason}"
    if sizes:
        length = min(result.shape)
        return f"one size cannot show scaling: add L = {2 * length} and {4 * length}"
    return f"no size reaches min_L = {settings.min_L}: lower it"
