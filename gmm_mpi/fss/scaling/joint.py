"""Clean models that differ in σ² alone, fitted together at a fixed ξ/L.

They share the exponents and the critical ratios. Each has its own v_c, its own constants and its
own fast corrections. The slow correction is in `slow_correction`.
"""

from collections import defaultdict

import numpy as np

from gmm_mpi.boxes import aspect_ratio
from gmm_mpi.fss.parameters import VARIANCE
from gmm_mpi.fss.results import MEASURED, Estimate, Joint, ModelResult, derive
from gmm_mpi.fss.scaling import fits, slow_correction, universality
from gmm_mpi.fss.scaling.fits import FitData, Law
from gmm_mpi.study.settings import Settings

# U, which defines the slow amplitude; ξ/L; and the logarithms of χ, |M| and the two ratios' slopes.
CHANNELS = ("binder", "xi_over_L", "chi", "abs_m", "xi_over_L_slope", "binder_slope")
U, XI, CHI, ABS_M, XI_SLOPE, U_SLOPE = range(len(CHANNELS))
UNITS = np.array([0.2, 1, 1, 0.5, 1, 1])  # for the prior on corrections
SHARED = (*MEASURED, "binder_fixed", "xi_over_L_star")  # then come each model's own
OWN = 5  # v_c, and the constants of the logarithms
FEWEST_SIZES = 4  # so that every model lets the smallest be dropped


def joint_fits(results: list[ModelResult], settings: Settings) -> list[Joint]:
    """One for each dimension and aspect ratio with two models, or else one that says why not."""
    clean = [x for x in results if not x.model.terms and x.model.is_periodic]
    classes = defaultdict(list)
    for x in filter(lambda x: x.sizes and _is_critical(x), clean):
        classes[aspect_ratio(x.shape), x.model.potential].append(x)
    found = []
    for members in filter(lambda members: len(members) > 1, classes.values()):
        found.append(Joint(members[-1].model, "joint", [], VARIANCE, members[-1].shape))
        _estimate(found[-1], members, settings)
    if not found:
        found.append(Joint(results[0].model, "joint", [], VARIANCE))
        flaws = [x.critical.reason for x in clean if not x.sizes]
        flaws += [x.estimates["nu"].reason for x in clean if not _is_critical(x)]
        advice = f"One has none: {flaws[0]}" if flaws else "Run several values of sigma2"
        found[0].withhold(
            "it takes two clean periodic models with sound data, of one potential, dimension and "
            f"aspect ratio. {advice}"
        )
    elif missed := [x.title for x in results if not any(x in own.members for own in found)]:
        found[-1].notes.append(
            f"Only clean periodic models with {FEWEST_SIZES} sound sizes near v_c are fitted "
            f"together. These are left out: {'; '.join(missed)}."
        )
    return found


def _is_critical(result: ModelResult) -> bool:
    """Two wells are. Others must have shown exponents by themselves."""
    return result.model.potential.has_signs or not result.estimates["nu"].reason


def _estimate(joint: Joint, members: list[ModelResult], settings: Settings) -> None:
    stars = [x.estimates["xi_over_L_star"] for x in members if not x.critical.reason]
    if not stars:
        return joint.withhold(f"no model has found its v_c: {members[-1].critical.reason}")
    # Any fixed value would do, but far from the critical one it brings corrections of its own.
    if stars := [x for x in stars if not x.reason]:
        fixed = float(np.average([x.value for x in stars], weights=[x.error**-2 for x in stars]))
    else:
        fixed = universality.known_ratios(joint.model, joint.shape)["xi_over_L"]
    for _ in range(2):
        tables = {x: table for x in members if len(table := _table(x, fixed)) >= FEWEST_SIZES}
        if len(tables) < 2:
            break
        joint.fixed_ratio, joint.members = fixed, list(tables)
        measured, origins = _fit_data(list(tables.values()), fixed)
        law, joint.slow = slow_correction.fitted(measured, joint.model, settings.omega)
        fixed = float(law.parameter(SHARED.index("xi_over_L_star"))[0][0])
    if not joint.members:
        return joint.withhold(
            f"fewer than two models have {FEWEST_SIZES} sizes that reach ξ/L = {fixed:.3f}: "
            "add sizes, or couplings near each v_c, or lower any min_L"
        )
    if law.failure:
        return joint.withhold(law.failure)
    _report(joint, law, origins)
    if settings.known_class:
        joint.notes.append("known_class does not apply to a joint fit, which measures the ratios.")
    return None


def _table(member: ModelResult, fixed: float) -> dict[int, np.ndarray]:
    """For each size that reaches the fixed ξ/L: the channels there, with v in place of ξ/L."""
    table = {}
    for size in member.sizes:
        xi, binder = size.ratio("xi_over_L"), size.ratio("binder")
        roots = (size.solve(xi, fixed, (low + high) / 2) for low, high in size.intervals)
        if (root := next((x for x in roots if x is not None), None)) is None:
            continue
        v, offset = root[0], root - root[0]
        x = size.moments(v, offset)
        powers = (
            size.point.sites * x["mz2"],
            x["abs_mz"],
            *(size.slope(f, v, offset) for f in (xi, binder)),
        )
        if np.min(powers) > 0:
            table[size.length] = size.quietest(v, np.transpose([binder(x), root, *np.log(powers)]))
    return table


def _fit_data(tables: list[dict[int, np.ndarray]], fixed: float) -> tuple[FitData, list[float]]:
    """With the v that each model's v_c counts from. Its tangent carries ξ/L there."""
    origins = [float(table[max(table)][0, XI]) for table in tables]
    rows = sorted((length, group) for group, table in enumerate(tables) for length in table)
    values = np.stack([tables[group][length] for length, group in rows], axis=1)
    design = np.zeros((len(rows), len(CHANNELS), len(SHARED) + OWN * len(tables)))
    gamma, beta, y, binder, star = range(len(SHARED))
    for i, (length, group) in enumerate(rows):
        slope, own = np.exp(values[0, i, XI_SLOPE]), len(SHARED) + OWN * group
        values[:, i, XI] = fixed + (origins[group] - values[:, i, XI]) * slope
        design[i, U, binder] = design[i, XI, star] = 1
        design[i, CHI, gamma] = design[i, XI_SLOPE, y] = design[i, U_SLOPE, y] = np.log(length)
        design[i, ABS_M, beta] = -np.log(length)
        design[i, XI:, own : own + OWN] = np.diag([-slope, 1, 1, 1, 1])
    lengths, groups = np.transpose(rows)
    data = lengths, CHANNELS, values, design, fits.covariance_of(values)
    return FitData(*data, units=UNITS, groups=groups), origins


def _report(joint: Joint, law: Law, origins: list[float]) -> None:
    shared = {name: Estimate(*law.parameter(i)) for i, name in enumerate(SHARED)}
    joint.laws[SHARED[0]] = law
    joint.estimates["v_c"] = Estimate(reason="each model has its own")
    joint.estimates |= {name: shared[name] for name in MEASURED}
    joint.add_relations()
    # Along the curve of U against ξ/L, from the fixed value to the critical one.
    largest = law.measured.values[0, -1]
    rise = float(np.exp(largest[U_SLOPE] - largest[XI_SLOPE]))
    joint.estimates["binder_star"] = derive(
        lambda u, xi: u + rise * (xi - joint.fixed_ratio),
        *(shared[name] for name in ("binder_fixed", "xi_over_L_star")),
    )
    joint.estimates |= {name: shared[name] for name in ("xi_over_L_star", "binder_fixed")}
    for group, (member, origin) in enumerate(zip(joint.members, origins, strict=True)):
        shift, systematic = law.parameter(len(SHARED) + OWN * group)
        joint.couplings.append(member.with_rounding(origin + shift, systematic))
    joint.estimates["omega"] = joint.slow.omega
    variances = np.array([member.model.sigma2 for member in joint.members])
    joint.estimates["sigma2_star"] = slow_correction.zero(variances, joint.slow.amplitudes)
    joint.notes.append(f"All is taken at ξ/L = {joint.fixed_ratio:.4f}.")
    if joint.slow.amplitudes:
        slow = f"The slow correction has ω = {joint.slow.exponent:.2f}"
        joint.notes.append(f"{slow}; the ω of a single fit are those of its fast ones.")
    if joint.model.dim == 4:
        joint.notes.append(
            f"ω = {universality.leading_omega(joint.model)} only stands in for logarithms."
        )
