"""Figures of what else was measured, and of several models at once."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from gmm_mpi.fss import jackknife
from gmm_mpi.fss.figures import canvas
from gmm_mpi.fss.notation import describe
from gmm_mpi.fss.results import ModelResult
from gmm_mpi.fss.statistics.averages import PointAverages
from gmm_mpi.store.features import EXTRA

MOST_PANELS = 12


def _nearest_critical(result: ModelResult) -> list[PointAverages]:
    """For each shape, the sound point nearest to v_c, or else to the median coupling."""
    sound = [p for p in result.points if p.means]
    v_c = result.estimates["v_c"]
    target = np.median([p.point.v for p in sound]) if sound and v_c.reason else v_c.value
    nearest = {p.point.shape: p for p in sorted(sound, key=lambda p: -abs(p.point.v - target))}
    return sorted(nearest.values(), key=lambda p: p.point.sites)


def autocorrelation(result: ModelResult) -> Figure | None:
    """The integrated autocorrelation time of M², at the coupling nearest to v_c."""
    points = _nearest_critical(result)
    if len(points) < 2:
        return None
    figure, (ax,) = canvas.panels()
    lengths = [min(p.point.shape) for p in points]
    every = np.array([p.point.measure_every for p in points])
    tau, error = every * np.transpose(
        [(p.diagnostics.tau, p.diagnostics.tau_error) for p in points]
    )
    canvas.points(ax, lengths, tau, error, 0)
    canvas.length_axis(ax, lengths)
    canvas.log_y(ax)
    ax.set_ylabel(r"$τ_\mathrm{int}$ in steps")
    return figure


def profiles(result: ModelResult) -> Figure | None:
    """Profiles, correlators and other measured arrays, at the coupling nearest to v_c."""
    found = defaultdict(list)
    for i, p in enumerate(_nearest_critical(result)):
        for column, x in p.means.items():
            if column.startswith(f"mean_{EXTRA}") and x.ndim == 2:
                found[column.removeprefix(f"mean_{EXTRA}")].append((i, p.point, x))
    if result.model.is_symmetric:  # then the profile of φ vanishes by symmetry
        found = defaultdict(list, {n: x for n, x in found.items() if "profile_phi_" not in n})
    if not found:
        return None
    figure, axes = canvas.panels(min(len(found), MOST_PANELS))
    for ax, (name, curves) in zip(axes, found.items(), strict=False):
        ours = name.startswith("profile_") or "correlator" in name
        for i, point, x in curves:
            centre = 0.5 * name.startswith("profile_")
            place = (np.arange(x.shape[1]) + centre) / (min(point.shape) if ours else 1)
            label = f"$L$ = {min(point.shape)}, $v$ = {point.v:g}"
            canvas.points(
                ax, place, x[0], jackknife.error(x), i, label=label, ms=2, linestyle="-", capsize=0
            )
        ax.set_xlabel(("$r/L$" if "correlator" in name else "$x/L$") if ours else "index")
        ax.set_ylabel(name, parse_math=False)
    canvas.legend(axes[0])
    return figure


def phase_diagram(results: Sequence[ModelResult]) -> Figure | None:
    """The critical line v_c(σ²). The model is ordered above it. The potential is bimodal above
    the dotted line, which is not the transition."""
    lines = defaultdict(list)
    for result in results:
        v_c, model = result.estimates["v_c"], result.model
        if not v_c.reason:
            lines[describe(model, sigma2=False)].append((model.sigma2, v_c.value, v_c.error))
    if max(map(len, lines.values()), default=0) < 2:
        return None
    figure, (ax,) = canvas.panels()
    for i, (label, rows) in enumerate(lines.items()):
        sigma2, values, errors = np.transpose(sorted(rows))
        canvas.points(ax, sigma2, values, errors, i, label=label, linestyle="-")
    grid = np.linspace(0, ax.get_xlim()[1], 200)
    ax.plot(grid, np.sqrt(grid), color="k", lw=0.7, ls=":", label="$v^2 = σ^2$")
    ax.text(0.05, 0.9, "ordered", transform=ax.transAxes)
    ax.set(xlabel="$σ^2$", ylabel="$v_c$", ylim=(0, None))
    ax.legend(fontsize=7, frameon=False, loc="lower right")
    return figure
