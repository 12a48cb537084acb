"""The look that all figures share. Nothing here touches Matplotlib's global state for good."""

import math
import os
from collections.abc import Iterable
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

MARKERS = "osD^v<>ph"
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9",
           "#777777", "#332288", "#999933", "#882255", "#44AA99", "#000000")  # fmt: skip


def panels(count: int = 1, columns: int = 2) -> tuple[Figure, list[Axes]]:
    """One panel fills a journal's column, and two its page."""
    columns = min(columns, count)
    rows = math.ceil(count / columns)
    with mpl.rc_context({"font.size": 9}):
        figure = Figure(figsize=(3.5 * columns, 2.7 * rows), layout="constrained")
        axes = [figure.add_subplot(rows, columns, 1 + i) for i in range(count)]
    for ax in axes:
        ax.tick_params(which="both", direction="in", top=True, right=True, labelsize=8)
        ax.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10], min_n_ticks=3))
        ax.ticklabel_format(useOffset=False)
    return figure, axes


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def points(ax: Axes, x: Any, y: Any, error: Any, index: int, **options: Any) -> None:
    look: Any = {"marker": MARKERS[index % len(MARKERS)], "color": colour(index), "ms": 3.5}
    ax.errorbar(x, y, error, **(look | {"linestyle": "none", "lw": 0.9, "capsize": 1.5} | options))


def legend(ax: Axes, title: str | None = None) -> None:
    if count := len(ax.get_legend_handles_labels()[1]):
        look: Any = {"frameon": False, "handletextpad": 0.3, "columnspacing": 0.6}
        ax.legend(fontsize=7, title=title, title_fontsize=7, ncols=1 + count // 7, **look)


def length_axis(ax: Axes, lengths: Iterable[int], label: str = "$L$") -> None:
    ticks = sorted(set(map(int, lengths)))
    ticks = ticks[:: 1 + len(ticks) // 9]
    ax.set_xscale("log")
    ax.set_xticks(ticks, list(map(str, ticks)))
    ax.xaxis.set_minor_locator(NullLocator())
    ax.set_xlabel(label)


def log_y(ax: Axes) -> None:
    """With plain numbers, enough of them even where the range is well under a decade."""
    ax.set_yscale("log")
    decades = np.ptp(np.log10(ax.get_ylim()))
    if decades < 3:
        ax.yaxis.set_major_locator(MaxNLocator(5) if decades < 0.8 else LogLocator(subs=(1, 2, 5)))
    ax.yaxis.set_major_formatter(FuncFormatter(lambda y, _: f"{y:g}"))
    ax.yaxis.set_minor_locator(NullLocator())


def save(figure: Figure, stem: str | os.PathLike) -> None:
    """Write STEM.png and STEM.pdf."""
    figure.savefig(f"{stem}.png", dpi=200)
    figure.set_layout_engine("none")  # the layout is done, and is most of the cost
    with mpl.rc_context({"pdf.fonttype": 42}):
        figure.savefig(f"{stem}.pdf", metadata={"CreationDate": None})
