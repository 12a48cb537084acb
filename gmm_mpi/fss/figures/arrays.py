"""Figures of what is measured against a distance: profiles and correlators."""

import re
from collections import defaultdict
from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gmm_mpi.fss import jackknife
from gmm_mpi.fss.figures import canvas
from gmm_mpi.fss.figures.canvas import styled
from gmm_mpi.fss.figures.curves import MOST_PANELS
from gmm_mpi.fss.notation import with_error
from gmm_mpi.fss.results import Findings
from gmm_mpi.fss.statistics import correlations
from gmm_mpi.fss.statistics.averages import PointAverages
from gmm_mpi.model.action import AXIS_NAMES
from gmm_mpi.spec import Point

MOST_CURVES = 12
Curves = list[tuple[Point, np.ndarray]]
Panel = Callable[[Axes, re.Match, Curves, list[str]], None]


def _chosen(result: Findings, points: list[PointAverages]) -> list[PointAverages]:
    """All if they are few, and else each size at the transition, or the largest along its range."""
    if len(points) <= MOST_CURVES:
        return points
    nearest = result.showcase(points)
    if len(nearest) > 1 and not result.critical.reason:
        return nearest
    largest = [p for p in points if p.point.shape == points[-1].point.shape]
    return canvas.spread_out(largest if len(largest) > 1 else points, MOST_CURVES)


def _figure(result: Findings, pattern: str, panel: Panel) -> Figure | None:
    """A panel for each array whose name fits the pattern."""
    having = [p for p in result.points if correlations.measured(p.means)]
    found: dict[str, Curves] = defaultdict(list)
    for p in (chosen := _chosen(result, having)):
        arrays = correlations.measured(p.means) | correlations.derived(p.point, p.means)
        for name, x in arrays.items():
            if x.ndim == 2 and re.fullmatch(pattern, name) and np.isfinite(x[0]).any():
                found[name].append((p.point, x))
    if not found:
        return None
    figure, axes = canvas.panels(min(len(found), MOST_PANELS))
    for ax, (name, curves) in zip(axes, found.items(), strict=False):
        labels, common = canvas.point_labels(result, [point for point, _ in curves])
        panel(ax, re.fullmatch(pattern, name), curves, labels)  # type: ignore[arg-type]
        count = f"{len(chosen)} of {len(having)} points" * (len(chosen) < len(having))
        ax.set_title("; ".join(filter(None, [ax.get_title(), common, count])), fontsize=9)
    canvas.legend(axes[0])
    return figure


def _lines(ax: Axes, places: list[np.ndarray], curves: Curves, labels: list[str]) -> None:
    for i, (x, (_, y), label) in enumerate(zip(places, curves, labels, strict=True)):
        canvas.resamples(ax, x, y, i, label=label, ms=2, ls="-")


def _decaying(ax: Axes, places: list[np.ndarray], curves: Curves, labels: list[str]) -> None:
    """On a logarithmic axis, as far as they stand out from the noise."""
    clear = [(p, np.where(y[0] > 2 * jackknife.error(y), y, np.nan)) for p, y in curves]
    has_signal = any(np.isfinite(y[0]).sum() > 1 for _, y in clear)
    _lines(ax, places, clear if has_signal else curves, labels)
    if has_signal:
        canvas.log_axis(ax)


def _power_guide(ax: Axes, result: Findings, name: str, factor: int, curves: Curves) -> None:
    """Through the largest size at r = L/4, where the exponent is taken."""
    if name in result.estimates and not result.estimates[name].reason:
        line = next(line for line in reversed(ax.lines) if line.get_marker() != "None")
        r, y = np.asarray(line.get_data())
        at = np.argmin(abs(r - min(curves[-1][0].shape) / 4) + 1e9 * np.isnan(y))
        power = factor * result.estimates[name].value
        canvas.guide(ax, r, y[at] * (r / r[at]) ** -power, f"$r^{{-{'2' * (factor == 2)}x}}$")
        ax.set_title(f"$x$ = {with_error(power / factor, result.estimates[name].error)}")


@styled
def profiles(result: Findings) -> Figure | None:
    """The mean of φ and φ² over each wall across an axis, and your own arrays. Without h the
    profile of φ vanishes by symmetry, and is left out."""

    def panel(ax: Axes, name: re.Match, curves: Curves, labels: list[str]) -> None:
        if name["axis"]:
            _lines(
                ax, [(np.arange(y.shape[1]) + 0.5) / y.shape[1] for _, y in curves], curves, labels
            )
            ylabel = "$⟨φ^2⟩$" if name["square"] else "$⟨φ⟩$"
            ax.set(xlabel=f"${AXIS_NAMES[int(name['axis'])]}/L$", ylabel=ylabel)
        else:
            _lines(ax, [np.arange(y.shape[1]) for _, y in curves], curves, labels)
            ax.set_xlabel("index")
            ax.set_ylabel(name[0], parse_math=False)

    square = "(?P<square>2)" + "?" * (not result.model.is_symmetric)
    ours = r"(profile_phi2?|correlator|structure_factor|effective_mass)_\d|(defect|surface)\d+_"
    return _figure(result, rf"profile_phi{square}_(?P<axis>\d)|(?!{ours}|m_distribution$).*", panel)


@styled
def radial_profiles(result: Findings) -> Figure | None:
    """The mean of φ and φ² at a distance r from each defect. The profile flattens towards L/2,
    where the defect's images begin to count; the exponent is from its fall with L at r ≈ L/4."""

    def panel(ax: Axes, name: re.Match, curves: Curves, labels: list[str]) -> None:
        radii = [correlations.abscissae(point)[f"{name[1]}_radius"][1:] for point, _ in curves]
        is_negative = not name[2] and all(y[0, 0] < 0 for _, y in curves)
        curves = [(point, (-1) ** is_negative * y[:, 1:]) for point, y in curves]
        if name[2] or min(y[0, 0] for _, y in curves) < 0:
            _lines(ax, radii, curves, labels)
        else:
            _decaying(ax, radii, curves, labels)
            _power_guide(ax, result, f"{name[1]}_profile_exponent", 1, curves)
        canvas.log_axis(ax, "x")
        ylabel = "$⟨φ^2⟩$" if name[2] else f"${'-' * is_negative}⟨φ⟩$"
        ax.set(xlabel=f"$r$, from {name[1]}", ylabel=ylabel)

    square = "(2)" + "?" * (not result.model.is_symmetric)
    return _figure(result, rf"(defect\d+)_radial_phi{square}", panel)


@styled
def correlators(result: Findings) -> Figure | None:
    """The correlation of the mean φ on two walls a distance r apart: across the lattice, or along
    a defect or surface. With h, the product of their means is subtracted."""

    def panel(ax: Axes, name: re.Match, curves: Curves, labels: list[str]) -> None:
        layer, first = name["layer"], int(bool(name["layer"]))
        places = [np.arange(first, y.shape[1]) for _, y in curves]
        _decaying(ax, places, [(point, y[:, first:]) for point, y in curves], labels)
        if layer and ax.get_yscale() == "log":
            canvas.log_axis(ax, "x")
            if is_line:
                _power_guide(ax, result, f"{layer}_exponent", 2, curves)
        ax.set_xlabel(f"$r$, along {layer or f'${AXIS_NAMES[int(name[2])]}$'}")
        ax.set_ylabel("connected " * bool(suffix) + "$C(r)$")

    model = result.model
    suffix = "" if model.is_symmetric else "_connected"
    is_line = model.dim == 2 or ("open" not in model.boundary and _are_lines(result))
    pattern = rf"(?:(?P<layer>(?:defect|surface)\d+)_correlator|correlator_(\d)){suffix}"
    return _figure(result, pattern, panel)


def _are_lines(result: Findings) -> bool:
    """Then their walls are single sites."""
    return all(term.at.count(None) <= 1 for term in result.model.defects)


@styled
def effective_mass(result: Findings) -> Figure | None:
    """From the correlator of walls, by cosh m = (C(r − 1) + C(r + 1))/2C(r). In the symmetric
    phase its plateau is the mass gap. In order, with no h, it falls to the tunnelling rate."""

    def panel(ax: Axes, name: re.Match, curves: Curves, labels: list[str]) -> None:
        _lines(ax, [1 + np.arange(y.shape[1]) for _, y in curves], curves, labels)
        ax.set(xlabel=f"$r$, along ${AXIS_NAMES[int(name[1])]}$", ylabel=r"$m_\mathrm{eff}$")

    return _figure(result, r"effective_mass_(\d)", panel)


@styled
def structure_factor(result: Findings) -> Figure | None:
    """S(k) = ⟨|Σφ exp(ikx)|²⟩/N along each axis, connected if there is an h."""

    def panel(ax: Axes, name: re.Match, curves: Curves, labels: list[str]) -> None:
        axis = int(name[1])
        _decaying(ax, [correlations.momenta(point, axis) for point, _ in curves], curves, labels)
        ax.set(xlabel=f"$k_{AXIS_NAMES[axis]}$", ylabel="$S(k)$")

    return _figure(result, r"structure_factor_(\d)", panel)
