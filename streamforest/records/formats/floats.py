"""The float that is nearest to a decimal number, by the methods of Clinger and of Eisel and Lemire."""

import numpy as np

from streamforest.jit import as_int, inline
from streamforest.records.formats.bits import count_leading_zeros, multiply_high

MAX_DIGITS = 19  # That always fit in 64 bits.

_EXACT_POWERS = np.array([float(10**power) for power in range(23)])  # All that a float holds exactly.
_LARGEST_EXACT = np.uint64(2**53)
_LARGEST_POWER = 280  # Within it, no result is subnormal or infinite.
_STORED_BITS = 52  # Of a float's significand, whose leading 1 is implied.
_EXPONENT_BIAS = 1_023


def _approximate(power: int) -> tuple[int, int]:
    """10**power, rounded down, as 64 bits times a power of two."""
    scale = 4 * _LARGEST_POWER + 64  # So that the smallest keeps 64 bits too.
    scaled = (10 ** max(power, 0) << scale) // 10 ** max(-power, 0)
    dropped = scaled.bit_length() - 64
    return scaled >> dropped, dropped - scale


_APPROXIMATIONS = [_approximate(power) for power in range(-_LARGEST_POWER, _LARGEST_POWER + 1)]
_SIGNIFICANDS = np.array([significand for significand, _ in _APPROXIMATIONS], np.uint64)
_EXPONENTS = np.array([exponent for _, exponent in _APPROXIMATIONS], np.int64)


@inline
def make_float(digits: np.uint64, power: int) -> float:
    """`digits * 10**power`, rounded correctly. NaN leaves the few hard cases to a slower reader."""
    if digits <= _LARGEST_EXACT and -len(_EXACT_POWERS) < power <= 0:
        return float(as_int(digits) / _EXACT_POWERS[np.uint64(-power)])  # Both are exact, so it is rounded once.
    if digits == 0:
        return 0.0
    if abs(power) > _LARGEST_POWER:
        return np.nan

    shift = count_leading_zeros(digits)
    product = multiply_high(digits << np.uint64(shift), _SIGNIFICANDS[power + _LARGEST_POWER])
    n_dropped = 63 - count_leading_zeros(product) - _STORED_BITS
    dropped = as_int(product) & ((1 << n_dropped) - 1)
    half = 1 << (n_dropped - 1)
    if half - 1 <= dropped <= half:  # The product is too low by less than 2, so it may lie on either side of a tie.
        return np.nan
    significand = as_int(product >> np.uint64(n_dropped)) + (dropped > half)
    exponent = _EXPONENTS[power + _LARGEST_POWER] + 64 - shift + n_dropped + _STORED_BITS + _EXPONENT_BIAS
    # The significand's leading 1 adds itself to the exponent.
    return float(np.int64(((exponent - 1) << _STORED_BITS) + significand).view(np.float64))
