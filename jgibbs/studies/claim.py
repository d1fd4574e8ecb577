"""A formula set beside a simulation."""

from typing import Literal, NamedTuple


class Claim(NamedTuple):
    """That the `simulation`, with standard error `se`, stands in `relation` to the `formula`."""

    name: str
    formula: float
    simulation: float
    se: float
    relation: Literal["=", "≤", "≥"] = "="
