"""Observables against v or a scan's parameter, one curve per size, and their collapse."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Polygon

from gmm_mpi.fss import jackknife
from gmm_mpi.fss.figures import canvas
from gmm_mpi.fss.figures.canvas import MOST_PANELS, styled
from gmm_mpi.fss.parameters import COUPLING
from gmm_mpi.fss.results import Findings, ModelResult
from gmm_mpi.fss.scaling.crossings import places
from gmm_mpi.fss.scaling.order import JUMP, STIFFNESS
from gmm_mpi.fss.statistics import quantities
from gmm_mpi.measurements import twist_axis
from gmm_mpi.spec import Point
from gmm_mpi.store.features import EXTRA, Columns

Rescale = Callable[[int, np.ndarray], tuple[np.ndarray, float]]  # (L, v) -> x, factor of y
Window = tuple[float, float] | None


class Observable(NamedTuple):
    label: str
    function: Callable[[Point, Columns], np.ndarray]  # of the moments
    needs: str = "m"  # a moment that not every point has


def _ratio(name: str) -> Callable[[Point, Columns], np.ndarray]:
    return lambda point, x: quantities.quoted_ratios(point, x)[name]


def _response(part: int) -> Callable[[Point, Columns], np.ndarray]:
    return lambda point, x: quantities.responses(point, x)[part]


OBSERVABLES = {
    "binder": Observable("$U_z$", _ratio("binder")),
    "binder_phi": Observable("$U_φ$", lambda point, x: quantities.binder(point, x["m2"], x["m4"])),
    "xi_over_L": Observable("$ξ_z/L$", _ratio("xi_over_L"), "mz_k2"),
    "xi": Observable("connected $ξ$", quantities.connected_length, "m_k2"),
    "chi": Observable("$χ$", quantities.susceptibility),
    "m": Observable("$M$", lambda _, x: x["m"]),
    "abs_m": Observable("$|M|$", lambda _, x: x["abs_m"]),
    "connected": Observable("connected $χ$", _response(0)),
    "disconnected": Observable("disconnected $χ$", _response(1)),
    "energy": Observable("$⟨S⟩/N$", quantities.energy, "virial"),
    "specific_heat": Observable("$C$", quantities.specific_heat, "virial"),
    "stiffness": Observable("stiffness", lambda _, x: x[STIFFNESS], STIFFNESS),
}
PAPERS_FITS = {"binder_phi": "slope", "chi": "peak", "abs_m": "magnetization"}


class Series(NamedTuple):
    v: np.ndarray
    values: np.ndarray
    errors: np.ndarray


def _series(v: np.ndarray, resamples: np.ndarray) -> Series:
    with np.errstate(invalid="ignore"):
        return Series(v, resamples[0], jackknife.error(resamples))


def _observable(name: str, key: str = "") -> Observable:
    """Ours, or else a user's, which the moments hold under `key` or that name."""
    own = Observable(name.removeprefix(EXTRA), lambda _, x: x[key or name], key or name)
    return OBSERVABLES.get(name, own)


def simulated(result: Findings, name: str) -> dict[tuple[int, ...], Series]:
    """The estimates at the simulated points, by shape."""
    (_, function, needs), found = _observable(name), defaultdict(list)
    for p in result.points:
        if needs in p.moments:
            found[p.point.shape].append((result.axis.of(p.point), function(p.point, p.moments)))
    return {
        shape: _series(np.array([x for x, _ in rows]), np.transpose([y for _, y in rows]))
        for shape, rows in found.items()
    }


def between(result: Findings, name: str, length: int, window: Window = None) -> Iterator[Series]:
    """The reweighted or fitted curve of one size, piece by piece."""

    def grids(intervals: list[tuple[float, float]]) -> Iterator[np.ndarray]:
        for low, high in intervals:
            low, high = np.clip((low, high), *window) if window else (low, high)
            if low < high:
                yield np.linspace(low, high, max(7, 60 // len(intervals)))

    key = PAPERS_FITS.get(name, name)
    for curve in result.curves.get("crossing" if window and key == "slope" else key, []):
        if curve.length == length:
            yield from (_series(grid, curve.at(grid)) for grid in grids(curve.intervals))
    _, function, needs = _observable(name, name.removeprefix(EXTRA))
    for size in (x if name in OBSERVABLES else x.own for x in result.sizes if x.length == length):
        for grid in grids(size.intervals) if needs in size.names else ():
            yield _series(grid, function(size.point, size.curves(grid)))


def _draw(
    ax: Axes,
    result: Findings,
    name: str,
    window: Window = None,
    rescale: Rescale = lambda _, v: (v, 1.0),
) -> None:
    fitted = {size.point.shape for size in result.sizes}
    # Lines guide the eye where nothing is known between the points.
    look = {"ls": "none" if (result.axis == COUPLING and name != "stiffness") or window else ":"}
    shapes = list(dict.fromkeys(p.point.shape for p in result.points))
    for shape, data in simulated(result, name).items():
        i, length, label = shapes.index(shape), min(shape), canvas.size_text(shape)
        shown = (window[0] <= data.v) & (data.v <= window[1]) if window else np.isfinite(data.v)
        x, factor = rescale(length, data.v[shown])
        y, error = factor * data.values[shown], factor * data.errors[shown]
        canvas.points(ax, x, y, error, i, label=label, **look)
        for v, y, error in (
            between(result, name, length, window) if shape in fitted or not fitted else ()
        ):
            x, factor = rescale(length, v)
            ax.plot(x, factor * y, color=canvas.colour(i))
            edge = factor * np.concatenate([y - error, (y + error)[::-1]])
            outline = np.transpose([np.concatenate([x, x[::-1]]), edge])[np.isfinite(edge)]
            ax.add_artist(Polygon(outline, color=canvas.colour(i), alpha=0.25, lw=0))
            ax.update_datalim(outline)
    ax.set_xlabel(result.axis.label)
    ax.set_ylabel(_observable(name).label, parse_math=name in OBSERVABLES)


def _mark_critical_point(ax: Axes, result: Findings) -> None:
    if not (v_c := result.critical).reason:
        ax.axvline(v_c.value, color="k", lw=0.6, ls="--")
        canvas.band(ax.axvspan, v_c)


def _close_up(result: Findings) -> Window:
    """A window that holds v_c and the crossings of the largest sizes."""
    if (v_c := result.critical).reason:
        return None
    if polynomials := result.curves.get("crossing"):
        return polynomials[-1].intervals[0]
    shown = [v_c.value, *places(result.crossings)[-4:]]
    reaches = [min(p.reach() for p in x.points) for x in result.sizes if x.covers(v_c.value)]
    margin = max(3 * v_c.error, 0.15 * min(reaches, default=0))
    return (
        None
        if margin > max(reaches, default=np.inf)
        else (min(shown) - margin, max(shown) + margin)
    )


def _against(result: Findings, *names: str, close_up: bool = False) -> Figure | None:
    if not (shown := [name for name in names if simulated(result, name)]):
        return None
    window = _close_up(result) if close_up else None
    figure, axes = canvas.panels(len(shown) + bool(window))
    places = np.array([result.axis.of(p.point) for p in result.points])
    for ax, name in zip(axes, shown, strict=False):
        _draw(ax, result, name)
        _mark_critical_point(ax, result)
        low, high = ax.dataLim.intervaly
        if name in ("chi", "connected", "xi", "xi_over_L") and 0 < 10 * low < high:
            canvas.log_axis(ax)
        canvas.parameter_axis(ax, places)
    canvas.legend(axes[0], "$L$")
    canvas.add_title(axes[0], canvas.fixed_text(result))
    if window:
        _draw(axes[1], result, shown[0], window)
        _mark_critical_point(axes[1], result)
        axes[1].set(xlim=window, title=canvas.quoted(result, result.axis.critical_name))
    return figure


def _binder_name(result: Findings) -> str:
    return "binder_phi" if result.method == "paper" else "binder"


def _has_uniform_field(result: Findings) -> bool:
    return result.axis.is_uniform_field or bool(result.model.mean_h)


@styled
def binder(result: Findings) -> Figure | None:
    """The Binder cumulant, of Σz or of Σφ as labelled. Marks are simulated points, and bands the
    curves between them with their errors. At a transition (dashed) they cross, but for
    corrections to scaling: see the crossings against 1/L."""
    if _has_uniform_field(result):
        return None
    return _against(result, _binder_name(result), close_up=True)


@styled
def correlation_length(result: Findings) -> Figure | None:
    """The second-moment correlation length. ξ_z/L is that of the signs z, over L, with no mean
    subtracted: with a field h it is a ratio for scaling, and the connected ξ is the length."""
    if _has_uniform_field(result):
        return _against(result, "xi")
    return None if result.method == "paper" else _against(result, "xi_over_L", close_up=True)


@styled
def susceptibility(result: Findings) -> Figure | None:
    """The susceptibility χ = N(⟨M²⟩ − ⟨|M|⟩²). At a transition its peak sharpens with L."""
    return None if _has_uniform_field(result) else _against(result, "chi")


@styled
def response(result: Findings) -> Figure | None:
    """With a field h: the response N[⟨M²⟩ − ⟨M⟩²] and, unless h is uniform, the disconnected
    N[⟨M⟩²] and the connected ξ."""
    if result.model.is_symmetric:
        return None
    others = () if _has_uniform_field(result) else ("disconnected", "xi")
    return _against(result, "connected", *others)


@styled
def magnetization(result: Findings) -> Figure | None:
    """The mean magnetisation: signed in a uniform field, and otherwise absolute."""
    return _against(result, "m" if _has_uniform_field(result) else "abs_m")


@styled
def energy(result: Findings) -> Figure | None:
    """The energy ⟨S⟩/N and the specific heat C = Var(S)/N, of the joint action."""
    return _against(result, "energy", "specific_heat")


@styled
def stiffness(result: Findings) -> Figure | None:
    """The helicity modulus. On the infinite lattice it jumps from 0 to 2/π (dashed) at the
    Kosterlitz-Thouless transition. Finite ones pass 2/π at a lower v, which rises slowly with L."""
    is_measured = any(twist_axis(p.point) is not None for p in result.points)
    if figure := _against(result, "stiffness") if is_measured else None:
        figure.axes[0].axhline(JUMP, color="k", lw=0.7, ls="--")
    return figure


@styled
def observables(result: Findings) -> Figure | None:
    """Your own observables. Their bands are reweighted with φ held, which reaches less far."""
    names = {
        EXTRA + name: None
        for p in result.points
        if p.means
        for name in p.source[0].observables
        if np.ndim(p.moments.get(EXTRA + name, 0)) == 1
    }
    if figure := _against(result, *list(names)[:MOST_PANELS]):
        canvas.add_title(figure.axes[0], canvas.share_text(MOST_PANELS, len(names), "observables"))
    return figure


@styled
def collapse(result: ModelResult) -> Figure | None:
    """Data collapse with the measured v_c and exponents. What still separates the sizes is
    the corrections to scaling."""
    names = ("v_c", "one_over_nu", "gamma_over_nu", "beta_over_nu")
    if any(result.estimates[name].reason for name in names):
        return None
    v_c, y, gamma, beta = (result.estimates[name].value for name in names)
    powers = {_binder_name(result): (0.0, "")}
    powers |= {"xi_over_L": (0.0, "")} if result.sizes else {}
    powers |= {"chi": (-gamma, " $L^{-γ/ν}$"), "abs_m": (beta, " $L^{β/ν}$")}
    shown = [name for name in powers if simulated(result, name)]
    figure, axes = canvas.panels(len(shown))

    def rescale(power: float) -> Rescale:
        return lambda length, v: ((v - v_c) * length**y, length**power)

    for ax, name in zip(axes, shown, strict=True):
        _draw(ax, result, name, rescale=rescale(powers[name][0]))
        ax.set(xlabel="$(v - v_c)$ $L^{1/ν}$", ylabel=OBSERVABLES[name].label + powers[name][1])
    canvas.legend(axes[0], "$L$")
    return figure
