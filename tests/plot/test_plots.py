import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure

import jgibbs as jg
from tests.experiments import MEAN


@pytest.fixture(scope="module")
def result():
    return jg.sweep(MEAN.set(alpha=10.0), {"lam": [4, 0, 1], "threshold": [0.0, 1.0]}, trials=64)


@pytest.fixture
def ax():
    style = dict(matplotlib.rcParams)
    yield Figure().subplots()
    assert dict(matplotlib.rcParams) == style


def drawn(ax, values):
    curves = [line.get_ydata() for line in ax.lines if len(line.get_ydata()) == len(values)]
    return any(np.allclose(curve, values) for curve in curves)


def test_curves_show_the_simulation_the_theory_and_the_baselines(result, ax):
    assert jg.plot.curves(result, ax=ax) is ax
    cut = result.sortby("lam").sel(threshold=1.0)
    for name in ("gen_error", "gen_error_theory", "gen_error_all_labels"):
        assert drawn(ax, cut[name].values)
    assert "supervised, n labels" in ax.get_legend_handles_labels()[1]


def test_a_heat_map_has_a_row_for_each_threshold(result, ax):
    assert jg.plot.heatmap(result, "risk", ax=ax) is ax
    np.testing.assert_array_equal(ax.images[0].get_array(), result["risk"].T)


def test_the_split_needs_one_axis(result, ax):
    with pytest.raises(jg.InputError, match="select one value"):
        jg.plot.information_split(result, ax=ax)
    assert jg.plot.information_split(result.sel(threshold=0), ax=ax) is ax
    assert drawn(ax, result.sortby("lam").sel(threshold=0)["gen_from_skl"].values)


def test_a_difference_and_a_single_cell_can_be_drawn(result, ax):
    gap = jg.difference(result, {"threshold": 1.0}, {"threshold": 0.0})
    assert drawn(jg.plot.curves(gap, "risk", ax=ax), gap["risk"].sortby("lam").values)
    assert len(jg.plot.overview(result.sel(lam=1, threshold=0)).axes) == 3


def test_an_unknown_statistic_is_named(result, ax):
    with pytest.raises(jg.InputError, match="has no accuracy"):
        jg.plot.curves(result, "accuracy", ax=ax)
