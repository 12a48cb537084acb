"""Scaling laws against L, and how well their fits hold."""

import numpy as np
from matplotlib.figure import Figure

from gmm_mpi.fss import jackknife
from gmm_mpi.fss.figures import canvas
from gmm_mpi.fss.notation import exponents_text, symbol, with_error
from gmm_mpi.fss.results import ModelResult


def _tex(name: str) -> str:
    return f"${symbol(name, latex=True)}$"


def _quoted(result: ModelResult, name: str) -> str:
    estimate = result.estimates[name]
    return f"{_tex(name)} = {with_error(estimate.value, estimate.error)}"


def _power_law(result: ModelResult, name: str, label: str) -> Figure | None:
    if name not in result.laws:
        return None
    measured, best = result.laws[name].measured, result.laws[name].best
    figure, (ax,) = canvas.panels()
    kept = measured.lengths >= best.min_length
    for i, channel in enumerate(measured.channels):
        y, where = np.exp(measured.values[0, :, i]), channel and f"at fixed {symbol(channel)}"
        errors = y * measured.errors[:, i]
        canvas.points(ax, measured.lengths, y, errors, i, label=where or None, mfc="none", ms=5)
        ax.plot(
            measured.lengths[kept], np.exp(best.fitted[kept, i]), color=canvas.colour(i), lw=0.9
        )
    canvas.length_axis(ax, measured.lengths)
    canvas.log_y(ax)
    ax.set_ylabel(label)
    ax.set_title(_quoted(result, name), fontsize=9)
    canvas.legend(ax)
    return figure


def susceptibility_scaling(result: ModelResult) -> Figure | None:
    """The susceptibility grows as L^(γ/ν). Lines show the best single fit, over its sizes."""
    label = r"$χ_\mathrm{max}$" if result.method == "paper" else "$χ_z$"
    return _power_law(result, "gamma_over_nu", label)


def magnetization_scaling(result: ModelResult) -> Figure | None:
    """The critical magnetisation falls as L^(−β/ν)."""
    label = "$|M|$ at $v_c$" if result.method == "paper" else "$|M_z|$"
    return _power_law(result, "beta_over_nu", label)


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
    canvas.points(ax, lengths, values[0], jackknife.error(values), 0, mfc="none", ms=5)
    guide = values[0, -1] * (lengths / lengths[-1]) ** (sign * result.estimates[name].value)
    ax.plot(lengths, guide, color="k", lw=0.7, ls="--", label=_quoted(result, name))
    canvas.length_axis(ax, lengths)
    canvas.log_y(ax)
    ax.set_ylabel(label)
    canvas.legend(ax)
    return figure


def peak_height(result: ModelResult) -> Figure | None:
    """The maximum of χ, as a cross-check: the line has the slope found at fixed ratios."""
    if result.method == "paper":
        return None
    heights = {length: chi for length, (_, chi) in result.peaks.items()}
    return _against_guide(result, heights, "gamma_over_nu", 1, r"$χ_\mathrm{max}$")


def peak_shift(result: ModelResult) -> Figure | None:
    """The peak of χ approaches v_c as L^(−1/ν)."""
    label, v_c = r"$|v_\mathrm{peak} - v_c|$", result.estimates["v_c"]
    if result.method == "paper" or v_c.resamples is None:
        return _power_law(result, "one_over_nu_from_peak", label)
    shifts = {length: abs(v - v_c.resamples) for length, (v, _) in result.peaks.items()}
    return _against_guide(result, shifts, "one_over_nu", -1, label)


def residuals(result: ModelResult) -> Figure | None:
    """Residuals of each best fit, in units of the error. The band is ±1."""
    if not result.laws:
        return None
    figure, axes = canvas.panels(len(result.laws))
    for ax, (name, law) in zip(axes, result.laws.items(), strict=True):
        measured, best = law.measured, law.best
        kept = measured.lengths >= best.min_length
        pulls = ((measured.values[0] - best.fitted) / measured.errors)[kept]
        for i, channel in enumerate(measured.channels):
            x = measured.lengths[kept] * 1.03**i
            canvas.points(ax, x, pulls[:, i], None, i, label=symbol(channel) if channel else None)
        ax.axhspan(-1, 1, color="k", alpha=0.08, lw=0)
        ax.axhline(0, color="k", lw=0.6)
        limit = max(3.0, 1.15 * abs(pulls).max())
        ax.set(ylim=(-limit, limit), ylabel="residual / error")
        quality = f"χ²/dof = {best.chi2[0]:.1f}/{max(best.dof, 0):.1f}"
        ax.set_title(f"{_tex(name)}:  {exponents_text(best.omegas)},  {quality}", fontsize=8)
        canvas.length_axis(ax, measured.lengths[kept])
    canvas.legend(axes[0])
    return figure


def drift(result: ModelResult) -> Figure | None:
    """Each estimate against the smallest L of its fit, for each ansatz. Hollow marks are fits
    with p < 0.01. The band is the quoted value with its total error."""
    if not result.laws:
        return None
    figure, axes = canvas.panels(len(result.laws))
    for ax, (name, law) in zip(axes, result.laws.items(), strict=True):
        for i, omegas in enumerate(dict.fromkeys(fit.omegas for fit in law.fits)):
            fits = [fit for fit in law.fits if fit.omegas == omegas]
            x, y, error, p = np.transpose(
                [(f.min_length * 1.04**i, f.parameters[0, 0], f.errors[0], f.p_value) for f in fits]
            )
            good = p >= 0.01
            canvas.points(ax, x[good], y[good], error[good], i, label=exponents_text(omegas))
            canvas.points(ax, x[~good], y[~good], error[~good], i, mfc="none", alpha=0.6)
        estimate = result.estimates[name]
        if not estimate.reason:
            band = estimate.value - estimate.error, estimate.value + estimate.error
            ax.axhspan(*band, color="k", alpha=0.12, lw=0)
        ax.set_ylabel(_tex(name))
        canvas.length_axis(ax, (fit.min_length for fit in law.fits), "smallest $L$")
    canvas.legend(axes[0])
    return figure
