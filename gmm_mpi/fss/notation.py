"""How numbers, estimates and models are written for people."""

import math

from gmm_mpi.model.action import AXIS_NAMES, Model, Term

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
    "binder": ("U", r"U"),
    "xi_over_L": ("ξ/L", r"\xi/L"),
}


def symbol(name: str, latex: bool = False) -> str:
    layer = name.removesuffix("_exponent")
    return SYMBOLS.get(name, (f"x of {layer}", rf"x_\mathrm{{{layer}}}"))[latex]


def with_error(value: float | None, error: float | None) -> str:
    """0.1259(20): two digits of the error, in units of the value's last."""
    if value is None or error is None or not math.isfinite(value + error):
        return "–"
    if error <= 0:
        return f"{value:g}"
    decimals = max(0, 1 - math.floor(math.log10(float(f"{error:.1e}"))))
    digits = f"{error:.1f}" if decimals == 1 else f"{error * 10**decimals:.0f}"
    return f"{value:.{decimals}f}({digits})"


def describe(model: Model, sigma2: bool = True) -> str:
    """Such as "2D, σ² = 0.2, open × periodic, h: gaussian 0.1"."""
    parts = [f"{model.dim}D", *([f"σ² = {model.sigma2:g}"] if sigma2 else [])]
    if set(model.boundary) != {"periodic"}:
        parts.append(" × ".join(model.boundary))
    for letter, terms in (("h", model.linear), ("r", model.quadratic)):
        if terms:
            parts.append(f"{letter}: " + " + ".join(map(_term, terms)))
    return ", ".join(parts)


def _term(term: Term) -> str:
    places = [
        f"{axis} = {at}" for axis, at in zip(AXIS_NAMES, term.at, strict=False) if at is not None
    ]
    where = f" at {' and '.join(places)}" if places else ""
    return f"{term.kind} {term.strength:g}{where}" + (
        f" ({term.sha256[:8]})" if term.sha256 else ""
    )


def exponents_text(omegas: tuple[float, ...]) -> str:
    return "ω = " + ", ".join(f"{omega:g}" for omega in omegas) if omegas else "no corrections"
