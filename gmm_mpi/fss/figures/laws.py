"""Scaling laws against L, and how well their fits hold."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gmm_mpi.fss.figures import canvas
from gmm_mpi.fss.figures.canvas import quoted, styled, tex
from gmm_mpi.fss.notation import exponents_text
from gmm_mpi.fss.results import MEASURED, Findings, ModelResult, Scan
from gmm_mpi.fss.scaling.fits import Law


def _power_law(result: ModelResult, name: str, label: str) -> Figure | None:
    if name not in result.laws:
        return None
    figure, (ax,) = canvas.panels()
    _draw_power_law(ax, result, name, label)
    return figure


def _draw_power_law(ax: Axes, result: ModelResult, name: str, label: str) -> None:
    measured, best = result.laws[name].measured, result.laws[name].best
    kept = measured.lengths >= best.min_length
    for i, channel in enumerate(measured.channels):
        y, where = np.exp(measured.values[0, :, i]), channel and f"at fixed {tex(channel)}"
        errors = y * measured.errors[:, i]
        canvas.points(ax, measured.lengths, y, errors, i, label=where or None, mfc="none", ms=5)
        ax.plot(measured.lengths[kept], np.exp(best.fitted[kept, i]), color=canvas.colour(i))
    canvas.length_axis(ax, measured.lengths)
    canvas.log_axis(ax)
    ax.set(ylabel=label, title=quoted(result, name))
    canvas.legend(ax)


@styled
def crossings(result: Findings) -> Figure | None:
    """Where the curves of two sizes cross, against 1/L of the larger. Corrections to scaling keep
    them off the transition (the band). Lines are the crossings that the best fit predicts, for
    these pairs and for ever larger ones."""
    found = [c for c in result.crossings if c.v is not None]
    if not found or (v_c := result.critical).reason:
        return None
    figure, (ax,) = canvas.panels()
    law = result.laws.get(result.axis.critical_name)
    for i, ratio in enumerate(dict.fromkeys(c.ratio for c in found)):
        pairs, places = zip(*((c.lengths, c.v) for c in found if c.ratio == ratio), strict=True)
        label = tex(ratio) if law else "$U_φ$"
        canvas.resamples(ax, 1 / np.array(pairs)[:, 1], np.transpose(places), i, label=label)
        if law:
            ax.plot(*_predicted_crossings(law, ratio, np.array(pairs)), color=canvas.colour(i))
    canvas.band(ax.axhspan, v_c)
    ax.set(xlabel="$1/L$", ylabel=f"crossing in {result.axis.label}", xlim=(0, None))
    ax.set_title(quoted(result, result.axis.critical_name))
    canvas.legend(ax)
    return figure


def _predicted_crossings(law: Law, ratio: str, pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    measured, best, channel = law.measured, law.best, law.measured.channels.index(ratio)
    pairs = np.vstack([pairs, np.outer(np.geomspace(1.1, 100, 20), pairs[-1])])
    pairs = pairs[pairs[:, 0] >= best.min_length]
    slopes = -measured.design[:, channel, 0]
    line = np.polyfit(np.log(measured.lengths), np.log(abs(slopes)), 1)
    gaps = np.diff(np.sign(slopes[-1]) * np.exp(np.polyval(line, np.log(pairs))))
    shifts = np.diff(best.corrections(pairs)[..., channel]) / gaps
    return 1 / pairs[:, 1], best.parameters[0, 0] - shifts[:, 0]


@styled
def isotherm(scan: Scan) -> Figure | None:
    """At v_c, M grows as h^(1/δ) while ξ is far below L. The line is the best fit, with its
    corrections, and the right panel shows the same without the leading power. δ_eff assumes
    that v is critical."""
    name = "delta" if "one_over_delta" in scan.laws else "delta_effective"
    if not (law := scan.laws.get("one_over_delta", scan.laws.get(name))):
        return None
    measured, best = law.measured, law.best
    h, kept = np.exp(measured.design[:, 0, 0]), measured.lengths >= best.min_length
    figure, axes = canvas.panels(2)
    for ax, power in zip(axes, (0, 1 / scan.estimates[name].value), strict=True):
        canvas.resamples(ax, h, np.exp(measured.values[..., 0]) / h**power, 0, mfc="none", ms=5)
        ax.plot(h[kept], (np.exp(best.fitted[:, 0]) / h**power)[kept], color=canvas.colour(0))
        canvas.log_axis(ax, "x")
        ax.set(xlabel="$|h|$", ylabel="$|M|$" + " $|h|^{-1/δ}$" * bool(power))
    canvas.log_axis(axes[0])
    axes[0].set_title(quoted(scan, name))
    canvas.add_title(axes[1], canvas.fixed_text(scan))
    return figure


@styled
def layer_scaling(result: ModelResult) -> Figure | None:
    """The correlation of a defect or surface with the bulk falls as L^(−x), and so does the
    profile at r ≈ L/4 from a defect of h. With h, means are subtracted from the correlation."""
    if not (names := [name for name in result.laws if name.endswith("_exponent")]):
        return None
    figure, axes = canvas.panels(len(names))
    for ax, name in zip(axes, names, strict=True):
        label = "$⟨z⟩$ at $r ≈ L/4$" if "profile" in name else "$⟨mM⟩/⟨M^2⟩^{1/2}$"
        _draw_power_law(ax, result, name, label)
    return figure


def _in_channels(result: Findings) -> dict[str, Law]:
    """The others have their fit in their own figure."""
    return {
        name: law
        for name, law in result.laws.items()
        if name in (*MEASURED, "one_over_nu_from_peak") or any(law.measured.channels)
    }


@styled
def susceptibility_scaling(result: ModelResult) -> Figure | None:
    """The susceptibility grows as L^(γ/ν). Lines show the best single fit, over its sizes."""
    label = r"$χ_\mathrm{max}$" if result.method == "paper" else "$χ_z$"
    return _power_law(result, "gamma_over_nu", label)


@styled
def magnetization_scaling(result: ModelResult) -> Figure | None:
    """The critical magnetisation falls as L^(−β/ν)."""
    label = "$|M|$ at $v_c$" if result.method == "paper" else "$|M_z|$"
    return _power_law(result, "beta_over_nu", label)


@styled
def slope_scaling(result: ModelResult) -> Figure | None:
    """The slope in v of a dimensionless ratio grows as L^(1/ν)."""
    label = "$dU/dv$ at $v_c$" if result.method == "paper" else "slope of the ratio"
    return _power_law(result, "one_over_nu", label)


def _against_guide(
    result: ModelResult, data: dict[int, np.ndarray], name: str, sign: int, label: str
) -> Figure | None:
    if len(data) < 2 or result.estimates[name].reason:
        return None
    lengths, values = np.array(list(data)), np.transpose(list(data.values()))
    figure, (ax,) = canvas.panels()
    canvas.resamples(ax, lengths, values, 0, mfc="none", ms=5)
    guide = values[0, -1] * (lengths / lengths[-1]) ** (sign * result.estimates[name].value)
    canvas.guide(ax, lengths, guide, quoted(result, name))
    canvas.length_axis(ax, lengths)
    canvas.log_axis(ax)
    ax.set_ylabel(label)
    canvas.legend(ax)
    return figure


@styled
def peak_height(result: ModelResult) -> Figure | None:
    """The maximum of χ, as a cross-check: the line has the slope found at fixed ratios."""
    if result.method == "paper":
        return None
    heights = {length: chi for length, (_, chi) in result.peaks.items()}
    return _against_guide(result, heights, "gamma_over_nu", 1, r"$χ_\mathrm{max}$")


@styled
def peak_shift(result: ModelResult) -> Figure | None:
    """The peak of χ approaches v_c as L^(−1/ν)."""
    label, v_c = r"$|v_\mathrm{peak} - v_c|$", result.estimates["v_c"]
    if result.method == "paper" or v_c.resamples is None:
        return _power_law(result, "one_over_nu_from_peak", label)
    shifts = {length: abs(v - v_c.resamples) for length, (v, _) in result.peaks.items()}
    return _against_guide(result, shifts, "one_over_nu", -1, label)


@styled
def residuals(result: Findings) -> Figure | None:
    """Residuals of each best fit, in units of the error. The band is ±1."""
    if not (laws := _in_channels(result)):
        return None
    figure, axes = canvas.panels(len(laws))
    for ax, (name, law) in zip(axes, laws.items(), strict=True):
        measured, best = law.measured, law.best
        kept = measured.lengths >= best.min_length
        pulls = (best.residuals / measured.errors)[kept]
        for i, channel in enumerate(measured.channels):
            x = measured.lengths[kept] * 1.03**i
            canvas.points(ax, x, pulls[:, i], None, i, label=tex(channel) if channel else None)
        ax.axhspan(-1, 1, color="k", alpha=0.08, lw=0)
        ax.axhline(0, color="k", lw=0.6)
        limit = max(3.0, 1.15 * abs(pulls).max())
        ax.set(ylim=(-limit, limit), ylabel="residual / error")
        quality = f"χ²/dof = {best.chi2[0]:.1f}/{max(best.dof, 0):.1f}"
        ax.set_title(f"{tex(name)}:  {exponents_text(best.omegas)},  {quality}", fontsize=9)
        canvas.length_axis(ax, measured.lengths[kept])
    canvas.legend(axes[0])
    return figure


@styled
def drift(result: Findings) -> Figure | None:
    """Each estimate against the smallest L of its fit, for each ansatz. Hollow marks are fits
    with p < 0.01. The band is the quoted value with its total error."""
    if not (laws := _in_channels(result)):
        return None
    figure, axes = canvas.panels(len(laws))
    for ax, (name, law) in zip(axes, laws.items(), strict=True):
        for i, omegas in enumerate(dict.fromkeys(fit.omegas for fit in law.fits)):
            fits = [fit for fit in law.fits if fit.omegas == omegas]
            x, y, error, p = np.transpose(
                [(f.min_length * 1.04**i, f.parameters[0, 0], f.errors[0], f.p_value) for f in fits]
            )
            good = p >= 0.01
            canvas.points(ax, x[good], y[good], error[good], i, label=exponents_text(omegas))
            if not good.all():
                canvas.points(ax, x[~good], y[~good], error[~good], i, mfc="none", alpha=0.6)
        estimate = result.estimates[name]
        if not estimate.reason:
            canvas.band(ax.axhspan, estimate)
        ax.set_ylabel(tex(name))
        canvas.length_axis(ax, (fit.min_length for fit in law.fits), "smallest $L$")
    canvas.legend(axes[0])
    return figure
