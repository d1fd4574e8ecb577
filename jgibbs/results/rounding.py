"""Write an estimate with the digits that its standard error supports."""

import functools
import json
import math

import numpy as np
import xarray as xr

NO_NUMBER = "–"

# Each of these is a difference of terms as large as the other, and inherits their rounding.
_DIFFERENCE_OF = {"gen_from_partition": "risk", "shift_gap": "risk", "log_partition_gap": "skl"}


def with_error(mean: float, se: float, noise: float = 1e-15) -> str:
    """`0.4181 ± 0.0012`, or `(4.181 ± 0.012)e-9`: the standard error keeps two digits.

    An estimate that cannot be told from 0, with an error below `noise`, is rounding and reads 0.
    """
    if math.isnan(mean):
        return NO_NUMBER
    if math.isinf(mean):
        return "∞" if mean > 0 else "-∞"
    if not math.isfinite(se):
        return f"{mean:.3g} ± {'∞' if se > 0 else '?'}"
    if se <= noise and abs(mean) <= 4 * se:
        return "0"
    if se <= 1e-8 * abs(mean):
        return f"{mean:.6g}"
    power = _power(max(abs(mean), se))
    if -5 < power < 6:
        return _plain(mean, se)
    return f"({_plain(mean / 10.0**power, se / 10.0**power)})e{power}"


def rounding_noise(result: xr.Dataset, name: str) -> xr.DataArray:
    """In each cell, the error that arithmetic alone leaves in a statistic, in its own units."""
    dtype = _dtype_in(result.attrs.get("settings", "{}"))
    terms = result.get(_DIFFERENCE_OF.get(name, name), result[name])
    return 4 * float(np.finfo(dtype).eps) * abs(terms).fillna(0)


@functools.lru_cache(1)
def _dtype_in(settings: str) -> str:
    """Cached, as settings that hold a covariance are slow to parse."""
    return json.loads(settings).get("dtype", "float64")


def _plain(mean: float, se: float) -> str:
    digits = 1 - _power(se)
    mean, se = (round(float(value), digits) for value in (mean, se))
    return f"{mean:z.{max(digits, 0)}f} ± {se:.{max(digits, 0)}f}"


def _power(value: float) -> int:
    """The exponent of a number once it is rounded to two digits."""
    return int(f"{value:.1e}".partition("e")[2])
