"""Figures of what is measured against a distance: profiles and correlators."""

import re
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gmm_mpi.fss import jackknife
from gmm_mpi.fss.figures import canvas
from gmm_mpi.fss.figures.canvas import MOST_CURVES, MOST_PANELS, styled
from gmm_mpi.fss.notation import with_error
from gmm_mpi.fss.results import Estimate, Findings
from gmm_mpi.fss.statistics import correlations
from gmm_mpi.fss.statistics.averages import PointAverages
from gmm_mpi.measurements import layers
from gmm_mpi.model.action import AXIS_NAMES
from gmm_mpi.sampling.walls import column_widths
from gmm_mpi.spec import Point
from gmm_mpi.store.features import main, periodic_axes
from gmm_mpi.store.parts import Arrays


class Array(NamedTuple):
    """One curve of a panel."""

    point: Point
    values: np.ndarray  # resamples
    label: str
    colour: int
    is_main: bool  # of the largest size, and nearest to the transition


Panel = Callable[[Axes, re.Match, list[Array]], None]


def _chosen(result: Findings, points: list[PointAverages]) -> list[PointAverages]:
    """All if they are few, and else each size at the transition, or the largest along its range."""
    if len(points) <= MOST_CURVES:
        return points
    nearest = result.showcase(points)
    if len(nearest) > 1 and not result.critical.reason:
        return nearest
    largest = [p for p in points if p.point.shape == points[-1].point.shape]
    return canvas.spread_out(largest if len(largest) > 1 else points, MOST_CURVES)


def _arrays(p: PointAverages) -> Arrays:
    """A connected correlator stands for the plain one, and the component along h for all."""
    arrays = correlations.measured(p.means) | correlations.derived(p.point, p.means)
    arrays |= {
        n: main(p.point, x, 1)
        for n, x in arrays.items()
        if n in column_widths(p.point) and x.ndim == 3
    }
    return {
        name: x
        for name, x in arrays.items()
        if x.ndim == 2 and np.isfinite(x[0]).any() and f"{name}_connected" not in arrays
    }


def _figure(result: Findings, pattern: str, panel: Panel) -> Figure | None:
    """A panel for each array whose name fits the pattern."""
    having = [p for p in result.points if correlations.measured(p.means)]
    if not (chosen := _chosen(result, having)):
        return None
    labels, common = canvas.point_labels(result, [p.point for p in chosen])
    main, found = result.showcase(chosen)[-1], defaultdict(list)
    for i, (p, label) in enumerate(zip(chosen, labels, strict=True)):
        for name, x in _arrays(p).items():
            found[name].append(Array(p.point, x, label, i, p is main))
    if not (names := [match for name in found if (match := re.fullmatch(pattern, name))]):
        return None
    figure, axes = canvas.panels(min(len(names), MOST_PANELS))
    for ax, parts in zip(axes, names, strict=False):
        panel(ax, parts, found[parts[0]])
        canvas.add_title(ax, common, canvas.share_text(len(chosen), len(having), "points"))
    canvas.add_title(axes[0], canvas.share_text(len(axes), len(names), "arrays"))
    canvas.legend(max(axes, key=lambda ax: len(ax.lines)))
    return figure


def _lines(ax: Axes, curves: list[Array], places: Callable[[Array], np.ndarray]) -> None:
    for x in curves:
        canvas.resamples(ax, places(x), x.values, x.colour, label=x.label, ms=2, ls="-")


def _decaying(ax: Axes, curves: list[Array], places: Callable[[Array], np.ndarray]) -> bool:
    """On a logarithmic axis, as far as they stand out from the noise. Returns False, and draws
    them whole, if none does or if one turns negative."""
    clear = [x.values[0] > 2 * jackknife.error(x.values) for x in curves]
    turns = any((x.values[0] < -4 * jackknife.error(x.values)).any() for x in curves)
    if has_signal := not turns and any(mask.sum() > 1 for mask in clear):
        pairs = zip(curves, clear, strict=True)
        curves = [x._replace(values=np.where(mask, x.values, np.nan)) for x, mask in pairs]
    _lines(ax, curves, places)
    if has_signal:
        canvas.log_axis(ax)
    return has_signal


def _power_guide(ax: Axes, x: Estimate | None, factor: int, curve: Array, r: np.ndarray) -> None:
    """Through the curve at r = L/4, where the exponent is taken."""
    at = np.argmin(abs(r - min(curve.point.shape) / 4))
    if x and not x.reason and curve.is_main and curve.values[0, at] > 0:
        label = "$r^{-x}$" if factor == 1 else f"$r^{{-{factor}x}}$"
        canvas.guide(ax, r, curve.values[0, at] * (r / r[at]) ** (-factor * x.value), label)
        canvas.add_title(ax, f"$x$ = {with_error(x.value, x.error)}")


def _from(first: float) -> Callable[[Array], np.ndarray]:
    return lambda x: first + np.arange(x.values.shape[1])


@styled
def profiles(result: Findings) -> Figure | None:
    """The mean of φ and φ² over each wall across an axis, and your own arrays. Without h the
    profile of φ vanishes by symmetry, and is left out."""

    def panel(ax: Axes, name: re.Match, curves: list[Array]) -> None:
        if name["axis"]:
            _lines(ax, curves, lambda x: _from(0.5)(x) / x.values.shape[1])
            ylabel = "$⟨φ^2⟩$" if name["square"] else "$⟨φ⟩$"
            ax.set(xlabel=f"${AXIS_NAMES[int(name['axis'])]}/L$", ylabel=ylabel)
        else:
            _lines(ax, curves, _from(0))
            ax.set_xlabel("index")
            ax.set_ylabel(name[0], parse_math=False)

    square = "(?P<square>2)" if result.model.is_symmetric else "(?P<square>2)?"
    own = {name for p in result.points for chain in p.source[:1] for name in chain.observables}
    return _figure(result, "|".join([rf"profile_phi{square}_(?P<axis>\d)", *own]), panel)


@styled
def radial_profiles(result: Findings) -> Figure | None:
    """The mean of φ and φ² at a distance r from each defect. The profile flattens towards L/2,
    where the defect's images begin to count; the exponent is from its fall with L at r ≈ L/4."""

    def panel(ax: Axes, name: re.Match, curves: list[Array]) -> None:
        def radii(x: Array) -> np.ndarray:
            return correlations.abscissae(x.point)[f"{name[1]}_radius"][1:]

        signs = {np.sign(x.values[0, 0]) for x in curves}
        sign = -1 if signs == {-1} else 1
        curves = [x._replace(values=sign * x.values[:, 1:]) for x in curves]
        if name[2] or len(signs) > 1:
            _lines(ax, curves, radii)
        elif _decaying(ax, curves, radii):
            for x in curves:
                _power_guide(
                    ax, result.estimates.get(f"{name[1]}_profile_exponent"), 1, x, radii(x)
                )
        canvas.log_axis(ax, "x")
        ylabel = "$⟨φ^2⟩$" if name[2] else "$⟨φ⟩$" if sign > 0 else "$-⟨φ⟩$"
        ax.set(xlabel=f"$r$, from {name[1]}", ylabel=ylabel)

    square = "(2)" if result.model.is_symmetric else "(2)?"
    return _figure(result, rf"(defect\d+)_radial_phi{square}", panel)


@styled
def correlators(result: Findings) -> Figure | None:
    """The correlation of the mean φ on two walls a distance r apart: across the lattice, or along
    a defect or surface. A connected one has the product of their means subtracted."""

    def panel(ax: Axes, name: re.Match, curves: list[Array]) -> None:
        layer, is_connected = name["layer"], name["connected"] or result.model.is_symmetric
        if not layer:
            _decaying(ax, curves, _from(0))
        elif _decaying(
            ax, curves := [x._replace(values=x.values[:, 1:]) for x in curves], _from(1)
        ):
            canvas.log_axis(ax, "x")
            place = next(x.place for x in layers(curves[0].point) if x.name == layer)
            for x in curves if is_connected and place.count(None) == 1 else ():  # on a line
                _power_guide(ax, result.estimates.get(f"{layer}_exponent"), 2, x, _from(1)(x))
        ax.set_xlabel("$r$, along " + (layer or f"${AXIS_NAMES[int(name[2])]}$"))
        ylabel = "$C(r)$" if is_connected else "$C(r)$, not connected"
        ax.set_ylabel("connected $C(r)$" if name["connected"] else ylabel)

    either = r"(?P<layer>(?:defect|surface)\d+)_correlator|correlator_(\d)"
    return _figure(result, rf"(?:{either})(?P<connected>_connected)?", panel)


@styled
def effective_mass(result: Findings) -> Figure | None:
    """From the correlator of walls, by cosh m = (C(r − 1) + C(r + 1))/2C(r). In the symmetric
    phase its plateau is the mass gap. In order, with no h, it falls to the tunnelling rate."""

    def panel(ax: Axes, name: re.Match, curves: list[Array]) -> None:
        _lines(ax, curves, _from(1))
        ax.set(xlabel=f"$r$, along ${AXIS_NAMES[int(name[1])]}$", ylabel=r"$m_\mathrm{eff}$")

    return _figure(result, r"effective_mass_(\d)", panel)


@styled
def structure_factor(result: Findings) -> Figure | None:
    """S(k) = ⟨|Σφ exp(ikx)|²⟩/N along each axis, connected if there is an h."""

    def panel(ax: Axes, name: re.Match, curves: list[Array]) -> None:
        axis = int(name[1])
        _decaying(ax, curves, lambda x: correlations.momenta(x.point, axis))
        ax.set(xlabel=f"$k_{AXIS_NAMES[axis]}$", ylabel="$S(k)$")

    return _figure(result, r"structure_factor_(\d)", panel)


@styled
def modes(result: Findings) -> Figure | None:
    """1/S(k) against k̂² = 4 sin²(k/2), for one component across M and for |φ|². A massless mode
    runs into the origin, and a massive one meets the axis above it."""

    def panel(ax: Axes, name: re.Match, curves: list[Array]) -> None:
        def squares(x: Array) -> np.ndarray:
            return 4 * np.sin(correlations.momenta(x.point, int(name[2])) / 2) ** 2

        _lines(ax, [x._replace(values=1 / x.values) for x in curves], squares)
        ax.set(xlabel=f"$\\hat k_{AXIS_NAMES[int(name[2])]}^2$", ylabel=f"{name[1]} $1/S(k)$")
        ax.set(xlim=(0, None), ylim=(0, None))

    axes = periodic_axes(result.points[0].point) if result.points else []
    return _figure(result, rf"(transverse|radial)_structure_factor_({[*axes, 0][0]})", panel)
