"""Figures. Each function takes one kind of `Findings`, and returns a Matplotlib figure, or None
when the data do not allow it. Its docstring is its caption in the report."""

from gmm_mpi.fss.figures.arrays import (
    correlators,
    effective_mass,
    modes,
    profiles,
    radial_profiles,
    structure_factor,
)
from gmm_mpi.fss.figures.canvas import save
from gmm_mpi.fss.figures.curves import (
    binder,
    collapse,
    correlation_length,
    energy,
    magnetization,
    observables,
    response,
    stiffness,
    susceptibility,
)
from gmm_mpi.fss.figures.histories import autocorrelation, quench, snapshots
from gmm_mpi.fss.figures.laws import (
    crossings,
    drift,
    isotherm,
    layer_scaling,
    magnetization_scaling,
    peak_height,
    peak_shift,
    residuals,
    slope_scaling,
    susceptibility_scaling,
)
from gmm_mpi.fss.figures.surveys import (
    distribution,
    estimates,
    phase_diagram,
    renormalized_coupling,
    specific_heat_scaling,
)
from gmm_mpi.fss.figures.together import fixed_binder, slow_amplitude
from gmm_mpi.fss.figures.wells import potential

_CURVES = (binder, correlation_length, crossings, susceptibility, magnetization, response, energy)
_AGAINST_L = (susceptibility_scaling, magnetization_scaling, slope_scaling, layer_scaling)
_PEAKS = (peak_height, peak_shift, specific_heat_scaling)
_UNIVERSAL = (collapse, distribution, renormalized_coupling, autocorrelation)
_ARRAYS = (profiles, radial_profiles, correlators, effective_mass, structure_factor, modes)
_OF_EITHER = (stiffness, potential, observables, *_ARRAYS, quench, snapshots, residuals, drift)
OF_A_MODEL = (*_CURVES, *_AGAINST_L, *_PEAKS, *_UNIVERSAL, *_OF_EITHER)
OF_A_SCAN = (isotherm, estimates, *_CURVES, *_OF_EITHER)
OF_A_JOINT_FIT = (fixed_binder, slow_amplitude, drift)

__all__ = ["OF_A_JOINT_FIT", "OF_A_MODEL", "OF_A_SCAN", "phase_diagram", "save"]
