"""What a study hands back."""

from typing import NamedTuple

import pandas as pd
from matplotlib.figure import Figure


class Report(NamedTuple):
    """The numbers for `result.csv`, and the picture for `result.png`."""

    table: pd.DataFrame
    figure: Figure
