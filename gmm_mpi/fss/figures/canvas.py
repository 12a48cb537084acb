"""The look that all figures share. Nothing here touches Matplotlib's global state for good."""

import math
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from gmm_mpi.boxes import shape_text
from gmm_mpi.fss import jackknife
from gmm_mpi.fss.notation import step_text, symbol, with_error
from gmm_mpi.fss.parameters import COUPLING, parameters_of
from gmm_mpi.fss.results import Estimate, Findings
from gmm_mpi.spec import Point

MOST_PANELS = MOST_CURVES = 12
MARKERS = "osD^v<>ph"
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9",
           "#777777", "#332288", "#999933", "#882255", "#44AA99", "#000000")  # fmt: skip
# STIX comes with Matplotlib, matches the journals' Times, and is the quickest to embed.
STYLE: Any = {
    "font.family": "STIXGeneral",
    "mathtext.fontset": "stix",
    "font.size": 10,
    "pdf.fonttype": 42,
    "axes.titlesize": 10,
    "axes.titley": 1.0,
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-4, 5),
    "lines.linewidth": 0.9,
}
STYLE |= {f"{axis}tick.direction": "in" for axis in "xy"} | {"xtick.top": True, "ytick.right": True}
STYLE |= {f"{axis}tick.labelsize": 9 for axis in "xy"}
# A panel's width and height, and its left, right, bottom and top margins, in inches.
PLOT, PICTURE = (3.5, 2.7, 0.68, 0.2, 0.46, 0.26), (2.3, 2.6, 0.08, 0.08, 0.05, 0.41)


def styled[T](function: T) -> T:
    return mpl.rc_context(STYLE)(function)  # type: ignore[type-var]


def panels(
    count: int = 1, columns: int = 2, box: tuple[float, ...] = PLOT
) -> tuple[Figure, list[Axes]]:
    """One panel fills a journal's column, and two its page. The margins do without the layout
    engine, which is slow, and is there for figures that users change."""
    width, height, left, right, bottom, top = box
    columns = min(columns, count)
    rows = math.ceil(count / columns)
    figure = Figure(figsize=(width * columns, height * rows))
    figure.subplots_adjust(
        left=left / width / columns,
        right=1 - right / width / columns,
        bottom=bottom / height / rows,
        top=1 - top / height / rows,
        wspace=(left + right) / (width - left - right),
        hspace=(bottom + top) / (height - bottom - top),
    )
    figure.set_layout_engine("constrained")
    grid = figure.add_gridspec(rows, columns)
    axes = [figure.add_subplot(grid[i]) for i in range(count)]
    for ax in axes:
        ax.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 2.5, 5, 10], min_n_ticks=3))
        ax.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], min_n_ticks=3))
        ax.xaxis.set_label_coords(0.5, -0.115)
    return figure, axes


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def points(ax: Axes, x: Any, y: Any, error: Any, index: int, **options: Any) -> None:
    """Marks with error bars, as two lines: `errorbar` would take several times as long."""
    look: Any = {"marker": MARKERS[index % len(MARKERS)], "color": colour(index), "ls": "none"}
    look["ms"] = 3.5 if len(x) < 30 else 1.5
    known = True if error is None else np.isfinite(error)
    ax.plot(x, np.where(known, y, np.nan), **(look | options))
    if error is not None:
        ends = np.transpose([y - error, y + error, np.full(len(x), np.nan)]).ravel()
        ax.plot(np.repeat(x, 3), ends, color=colour(index), alpha=options.get("alpha"))


def resamples(ax: Axes, x: Any, values: np.ndarray, index: int, **options: Any) -> None:
    with np.errstate(invalid="ignore"):
        points(ax, x, values[0], jackknife.error(values), index, **options)


def band(span: Callable[..., Any], estimate: Estimate) -> None:
    """`span` is the `axhspan` or `axvspan` of some axes."""
    ends = estimate.value - estimate.error, estimate.value + estimate.error
    span(*ends, color="k", alpha=0.12, lw=0)


def guide(ax: Axes, x: Any, y: Any, label: str) -> None:
    ax.plot(x, y, color="k", lw=0.7, ls="--", label=label)


def legend(ax: Axes, title: str | None = None) -> None:
    if count := len(ax.get_legend_handles_labels()[1]):
        look: Any = {"frameon": False, "handletextpad": 0.3, "columnspacing": 0.6}
        look |= {"handlelength": 1.3, "labelspacing": 0.3}
        ax.legend(fontsize=8, title=title, title_fontsize=8, ncols=1 + count // 7, **look)


def length_axis(ax: Axes, lengths: Iterable[float], label: str = "$L$") -> None:
    ticks = sorted(set(lengths))
    ticks = ticks[:: 1 + len(ticks) // 9]
    if any(tick % 1 for tick in ticks):
        log_axis(ax, "x")
    else:
        ax.set_xscale("log")
        ax.set_xticks(ticks, [f"{tick:.0f}" for tick in ticks])
        ax.xaxis.set_minor_locator(NullLocator())
    ax.set_xlabel(label)


def parameter_axis(ax: Axes, values: np.ndarray) -> None:
    """Logarithmic if they are spread that way, but for a stretch around zero if they reach it."""
    sizes = np.unique(abs(values[values != 0]))
    if len(sizes) < 2 or sizes[-1] < max(4 * np.median(sizes), 20 * sizes[0]):
        return
    if values.min() > 0:
        log_axis(ax, "x")
    else:
        ax.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(sizes[0])), linscale=0.5)
        ax.set_xlim(1.5 * values.min() - 0.1 * sizes[0], 1.5 * values.max() + 0.1 * sizes[0])


def log_axis(ax: Axes, which: str = "y") -> None:
    """With plain numbers, enough of them even where the range is well under a decade."""
    axis = getattr(ax, f"{which}axis")
    ax.set(**{f"{which}scale": "log"})
    decades = np.ptp(np.log10(getattr(ax, f"get_{which}lim")()))
    if decades < 2.2:
        axis.set_major_locator(MaxNLocator(5) if decades < 0.8 else LogLocator(subs=(1, 2, 5)))
        axis.set_major_formatter(FuncFormatter(lambda y, _: f"{y:g}"))
    axis.set_minor_locator(NullLocator())


def spread_out[T](items: Sequence[T], most: int) -> list[T]:
    """At most so many, from the first to the last."""
    return [items[i] for i in np.unique(np.linspace(0, len(items) - 1, most).round().astype(int))]


def share_text(shown: int, whole: int, what: str) -> str:
    """Empty if nothing is left out."""
    return f"{shown} of {whole} {what}" if shown < whole else ""


def add_title(ax: Axes, *parts: str) -> None:
    ax.set_title("; ".join(filter(None, [ax.get_title(), *parts])), fontsize=9)


def fixed_text(result: Findings) -> str:
    """What a scan holds fixed, which tells its figures from another's."""
    if result.axis == COUPLING:
        return ""
    others = [x for x in (COUPLING, *parameters_of(result.model)) if x != result.axis]
    point = replace(result.points[0].point, model=result.model)
    return ", ".join(f"${x.text}$ = {x.of(point):g}".replace("²", "^2") for x in others[:3])


def size_text(shape: tuple[int, ...]) -> str:
    return str(shape[0]) if len(set(shape)) == 1 else shape_text(shape).replace("x", "×")


def point_labels(result: Findings, shown: Sequence[Point]) -> tuple[list[str], str]:
    """What tells each from the others, and what they have in common."""
    parts = [
        [f"$L$ = {size_text(point.shape)}" for point in shown],
        [f"{result.axis.label} = {result.axis.of(point):g}" for point in shown],
        list(map(step_text, shown)),
    ]
    own = [part for part in parts if len(set(part)) > 1] or parts[:1]
    common = ", ".join(part[0] for part in parts[:2] if part not in own)
    return list(map(", ".join, zip(*own, strict=True))), common


def tex(name: str) -> str:
    return f"${symbol(name, latex=True)}$"


def quoted(result: Findings, name: str) -> str:
    estimate = result.estimates[name]
    return f"{tex(name)} = {with_error(estimate.value, estimate.error)}"


@styled
def save(figure: Figure, stem: str | os.PathLike) -> None:
    """Write STEM.png and STEM.pdf."""
    figure.savefig(f"{stem}.png", dpi=200, pil_kwargs={"compress_level": 3})
    figure.set_layout_engine(None)  # the layout is done
    figure.savefig(f"{stem}.pdf", metadata={"CreationDate": None})
