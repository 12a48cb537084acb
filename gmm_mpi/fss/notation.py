"""How numbers, estimates and models are written for people."""

import math
import re

from gmm_mpi.model.action import AXIS_NAMES, Model, Term
from gmm_mpi.model.wells import Potential
from gmm_mpi.spec import Point, Update, digest

# Plain text and LaTeX.
SYMBOLS = {
    "v_c": ("v_c", r"v_c"),
    "gamma_over_nu": ("γ/ν", r"\gamma/\nu"),
    "gamma_bar_over_nu": ("γ/ν, disconnected", r"\bar\gamma/\nu"),
    "beta_over_nu": ("β/ν", r"\beta/\nu"),
    "one_over_nu": ("1/ν", r"1/\nu"),
    "one_over_nu_from_peak": ("1/ν from the peak", r"1/\nu_\mathrm{peak}"),
    "nu": ("ν", r"\nu"),
    "nu_from_peak": ("ν from the peak", r"\nu_\mathrm{peak}"),
    "eta": ("η", r"\eta"),
    "hyperscaling": ("2β/ν + γ/ν", r"2\beta/\nu + \gamma/\nu"),
    "binder_star": ("U*", r"U^*"),
    "xi_over_L_star": ("ξ/L*", r"(\xi/L)^*"),
    "binder": ("U of z", r"U_z"),
    "xi_over_L": ("ξ/L of z", r"\xi_z/L"),
    "specific_heat_log": ("dC/d ln L", r"dC/d\ln L"),
    "g_r_star": ("g_R*", r"g_R^*"),
    "delta": ("δ", r"\delta"),
    "delta_effective": ("δ, if v is critical", r"\delta_\mathrm{eff}"),
    "omega": ("ω", r"\omega"),
    "sigma2_star": ("σ²*", r"\sigma^{2*}"),
    "binder_fixed": ("U at fixed ξ/L", r"\bar U"),
    "slow_amplitude": ("slow amplitude", "a"),
    "one_over_delta": ("1/δ", r"1/\delta"),
    "sigma2_c": ("σ²_c", r"\sigma^2_c"),
    "strength_c": ("critical strength", r"s_c"),
}


def symbol(name: str, latex: bool = False) -> str:
    if name.startswith("z_"):
        return (f"z of {name[2:]}", rf"z_\mathrm{{{name[2:]}}}")[latex]
    layer = name.removesuffix("_exponent").replace("_", "\\ " if latex else " ")
    return SYMBOLS.get(name, (f"x of {layer}", rf"x_\mathrm{{{layer}}}"))[latex]


def update_text(update: Update) -> str:
    turns = {"angle": update.angle, "length": update.length}
    given = [f"{name}={x:g}" for name, x in turns.items() if x not in (0, math.pi / 2)]
    return f"{update.kind}({', '.join(given)})" if given else update.kind


def step_text(point: Point) -> str:
    return "+".join(map(update_text, point.update))


def with_error(value: float | None, error: float | None) -> str:
    """0.1259(20): two digits of the error, in units of the value's last."""
    if value is None or error is None or not math.isfinite(value + error):
        return "–"
    if error <= 0:
        return f"{value:g}"
    decimals = max(0, 1 - math.floor(math.log10(float(f"{error:.1e}"))))
    digits = f"{error:.1f}" if decimals == 1 else f"{error * 10**decimals:.0f}"
    return f"{value:.{decimals}f}({digits})"


def potential_text(potential: Potential) -> str:
    """Empty for two wells."""
    number, wells = f"{potential.parameter:g}", len(potential.wells)
    return {
        "two-wells": "",
        "three-wells": f"three wells, weight {number}",
        "potts": f"{wells} Potts states",
        "clock": f"{wells} clock states",
        "sphere": f"O({number}) sphere",
        "mixture": f"{wells} well{'s' * (wells > 1)} ({digest(potential.keys())[:8]})",
    }[potential.kind]


def describe(model: Model, varied: str = "") -> str:
    """Such as "2D, σ² = 0.2, open × periodic, h: gaussian 0.1", without the value of the
    parameter that is `varied`."""
    parts = [f"{model.dim}D", *filter(None, [potential_text(model.potential)])]
    parts += [] if varied == "sigma2" else [f"σ² = {model.sigma2:g}"]
    if not model.is_periodic:
        parts.append(" × ".join(model.boundary))
    for letter, field in (("h", "linear"), ("r", "quadratic")):
        terms = enumerate(getattr(model, field))
        if texts := [_term(term, varied == f"{field}.{i}.strength") for i, term in terms]:
            parts.append(f"{letter}: " + " + ".join(texts))
    return ", ".join(parts)


def _term(term: Term, is_varied: bool) -> str:
    named = ((axis, at) for axis, at in zip(AXIS_NAMES, term.at, strict=False) if at is not None)
    places = [f"{axis} = " + re.sub("^1/|/", "L/", str(at)) for axis, at in named]
    where = f" at {' and '.join(places)}" if places else ""
    along = f" on component {term.component}" if term.component else ""
    file = f" ({term.sha256[:8]})" if term.sha256 else ""
    return f"{term.kind}{'' if is_varied else f' {term.strength:g}'}{where}{file}{along}"


def exponents_text(omegas: tuple[float, ...]) -> str:
    return "ω = " + ", ".join(f"{omega:g}" for omega in omegas) if omegas else "no corrections"
