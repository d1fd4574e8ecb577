from functools import partial

import numpy as np
import pytest

from jgibbs import theory
from jgibbs.errors import InputError


def test_values_worked_by_hand():
    np.testing.assert_allclose(theory.proposition_1(3, 0.5, 6, 1, (1, 4)), (-2, 4))
    np.testing.assert_allclose(theory.proposition_3(4, 4, 3, 0.25, (1, 3), 1), (-3, 1.5))
    np.testing.assert_allclose(theory.partition_bound(3, 6, 1), (1, np.inf))
    np.testing.assert_allclose(theory.independent_labels_bound(4, 4, 3, (1, 3)), (0, 0.75))


@pytest.mark.parametrize(
    "bound",
    [
        partial(theory.proposition_1, 1, 1, 1, 1),
        partial(theory.proposition_3, 5, 5, 1, 0.5),
        partial(theory.independent_labels_bound, 5, 5, 1),
    ],
)
@pytest.mark.parametrize(
    ("loss_range", "message"),
    [((0, np.inf), "bounded"), ((0, np.nan), "bounded"), ((-1, 1), "negative"), ((1, 0), "least")],
)
def test_refuses_a_loss_outside_its_assumptions(bound, loss_range, message):
    with pytest.raises(InputError, match=message):
        bound(loss_range)
