"""Elementary functions of vectors: polynomials in float32, and the C library in float64.

The coefficients are minimax fits. The bounds include rounding, and the tests check them.
"""

import math
from typing import Any

import numpy as np
from numba.extending import overload

from gmm_mpi.rules.jit import INLINED, Function, inline
from gmm_mpi.rules.lanes import convert, fma, from_libm, splat, view, where
from gmm_mpi.rules.vector import Lanes

EXP2_RELATIVE_ERROR = 1e-7
LOG_RELATIVE_ERROR = 1.5e-7
SINCOS_ABSOLUTE_ERROR = 2e-7

_EXP2 = (1.535336182e-4, 1.339887445e-3, 9.618437358e-3, 5.550332471e-2,
         0.2402264791, 0.6931472029, 1.0)  # fmt: skip
_LOG = (0.08734836343, -0.1430751897, 0.1491797472, -0.1657050859,
        0.1996207207, -0.2500175524, 0.3333395022, -0.4999999161)  # fmt: skip
_SIN = (39.53670602, -76.54978229, 81.60100407, -41.34165503, 6.28318516)
_COS = (-25.00679655, 60.14820493, -85.45383071, 64.9393536, -19.73920862, 1.0)
_ROUNDER = 1.5 * 2**23  # adding it leaves the nearest integer in the low bits
_BITS_OF_ROOT_HALF = 0x3F3504F3
_LN2 = math.log(2)
_libm_sin, _libm_cos = from_libm("sin"), from_libm("cos")


@inline
def _polynomial(coefficients: tuple[float, ...], x: Lanes) -> Lanes:
    value = splat(coefficients[0], x)
    for coefficient in coefficients[1:]:
        value = fma(value, x, coefficient)
    return value


@inline
def _exp2(x: Lanes) -> Lanes:
    rounded = x + _ROUNDER
    power = _polynomial(_EXP2, x - (rounded - _ROUNDER))
    return view(view(power, np.int32) + (view(rounded, np.int32) << 23), np.float32)


@inline
def _log(x: Lanes) -> Lanes:
    bits = view(x, np.int32)
    exponent = (bits - _BITS_OF_ROOT_HALF) >> 23
    rest = view(bits - (exponent << 23), np.float32) - 1
    return fma(convert(exponent, x), _LN2, fma(rest * rest, _polynomial(_LOG, rest), rest))


@inline
def _sincos(turn: Lanes) -> tuple[Lanes, Lanes]:
    # Within a quarter turn of 0 or of ½, where both change sign.
    x = convert(view(turn << 1, np.int32), np.float32) * 2.0**-33
    sin, cos = x * _polynomial(_SIN, x * x), _polynomial(_COS, x * x)
    opposite = view(turn + 2**30, np.int32) < 0
    return where(opposite, -sin, sin), where(opposite, -cos, cos)


@inline
def _sincos_exactly(turn: Lanes) -> tuple[Lanes, Lanes]:
    angle = convert(view(turn, np.int32), np.float64) * (math.pi * 2.0**-31)
    return _libm_sin(angle), _libm_cos(angle)


def _by_precision(single: Function, double: Function) -> Function:
    """A function (x, like) that is `single(x)` where `like` is float32, and else `double(x)`."""

    def function(x: Lanes, like: Lanes) -> Any:
        raise TypeError("only compiled code can call this")

    @overload(function, strict=False, jit_options=INLINED)
    def _choose(x: Any, like: Any) -> Function:
        chosen = single if like.dtype.bitwidth == 32 else double
        return lambda x, like: chosen(x)

    return function


# 2^x, for |x| ≤ 125.
exp2 = _by_precision(_exp2, from_libm("exp2"))
# ln x, for normal x > 0.
log = _by_precision(_log, from_libm("log"))
# The sine and cosine of a uint32 that counts turns in units of 2⁻³².
sincos = _by_precision(_sincos, _sincos_exactly)
