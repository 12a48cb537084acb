"""Figures. Each function takes a `ModelResult` and returns a Matplotlib figure, or None when the
data do not allow it. Its docstring is its caption in the report."""

from gmm_mpi.fss.figures.canvas import save
from gmm_mpi.fss.figures.curves import (
    binder,
    collapse,
    correlation_length,
    magnetization,
    response,
    susceptibility,
)
from gmm_mpi.fss.figures.laws import (
    drift,
    magnetization_scaling,
    peak_height,
    peak_shift,
    residuals,
    slope_scaling,
    susceptibility_scaling,
)
from gmm_mpi.fss.figures.surveys import autocorrelation, phase_diagram, profiles

_AGAINST_V = (binder, correlation_length, susceptibility, magnetization, response)
_AGAINST_L = (susceptibility_scaling, magnetization_scaling, slope_scaling, peak_height, peak_shift)
OF_A_MODEL = (*_AGAINST_V, *_AGAINST_L, autocorrelation, collapse, residuals, drift, profiles)

__all__ = ["OF_A_MODEL", "phase_diagram", "save"]
