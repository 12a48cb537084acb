"""Figures of a joint fit."""

import numpy as np
from matplotlib.figure import Figure

from gmm_mpi.fss.figures import canvas
from gmm_mpi.fss.figures.canvas import styled
from gmm_mpi.fss.results import Joint


@styled
def fixed_binder(joint: Joint) -> Figure | None:
    """U at a fixed ξ/L tends to one value (the band) for every σ². An improved model reaches it
    with no slope. Lines are the best fit, over its sizes."""
    if not joint.laws:
        return None
    (law,), limit = joint.laws.values(), joint.estimates["binder_fixed"]
    measured, x = law.measured, law.measured.lengths**-joint.slow.exponent
    # The fit is of a linearised form, whose residuals are the real ones.
    fitted = measured.values[0, :, 0] - law.best.residuals[:, 0]
    figure, (ax,) = canvas.panels()
    for i, member in enumerate(joint.members):
        own = measured.groups == i
        canvas.resamples(
            ax, x[own], measured.values[:, own, 0], i, label=f"{member.model.sigma2:g}"
        )
        kept = own & (measured.lengths >= law.best.min_length)
        ax.plot(x[kept], fitted[kept], color=canvas.colour(i))
    canvas.band(ax.axhspan, limit)
    ax.set(xlabel=f"$L^{{-{joint.slow.exponent:.2f}}}$", xlim=(0, None))
    ax.set_ylabel(f"$U_z$ at $ξ_z/L$ = {joint.fixed_ratio:.4f}")
    canvas.legend(ax, "$σ^2$")
    return figure


@styled
def slow_amplitude(joint: Joint) -> Figure | None:
    """The slow correction of U at one size, to first order, with total errors.
    It vanishes at σ²* (the band)."""
    if not joint.laws or not joint.slow.amplitudes:
        return None
    figure, (ax,) = canvas.panels()
    values, errors = np.transpose([(a.value, a.error) for a in joint.slow.amplitudes])
    canvas.points(ax, [x.model.sigma2 for x in joint.members], values, errors, 0, ls=":")
    ax.axhline(0, color="k", lw=0.6)
    if not (zero := joint.estimates["sigma2_star"]).reason:
        canvas.band(ax.axvspan, zero)
        ax.set_title(canvas.quoted(joint, "sigma2_star"))
    ax.set(xlabel="$σ^2$", ylabel=f"slow amplitude at $L$ = {joint.slow.length:.0f}")
    return figure
