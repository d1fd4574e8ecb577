import json
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jgibbs import InputError
from jgibbs.estimators.labels import read_labels
from jgibbs.tables import FeatureEncoding, read_features, read_like, read_table

X = np.random.default_rng(0).normal(size=(6, 4))
Y = np.array([0, 1, 0, 1, 2, 2])


@pytest.fixture(scope="module")
def npz(tmp_path_factory):
    path = tmp_path_factory.mktemp("arrays") / "rows.npz"

    def write(**arrays):
        np.savez(path, **arrays)
        return path

    return write


@pytest.mark.parametrize(
    "x",
    [X, X.astype(np.float16), X.astype(">f4"), np.asfortranarray(X), X > 0, X.reshape(6, 2, 2)]
    + [np.full((6, 2), [999, -999], np.int16)],
)
def test_the_features_are_the_array_as_it_is(npz, x):
    table = read_table(npz(X=x, y=Y[:, None], names=np.array([None])))
    np.testing.assert_array_equal(table.features, x.reshape(6, -1))
    assert table.features.dtype == float and table.classes == ("0", "1", "2")
    assert "without its 'names'" in table.summary
    assert table.rows.iloc[4].tolist() == ["x[4]", "2"] and table.row_numbers[4] == 4
    saved = FeatureEncoding.from_dict(json.loads(json.dumps(table.feature_encoding.to_dict())))
    np.testing.assert_array_equal(read_features(npz(x=x[:1]), saved).features, table.features[:1])


@pytest.mark.parametrize(
    ("y", "unlabeled", "expected"),
    [
        ([0, 1, -1, -1, -1, -1], None, ["0", "1", None, None]),
        ([-1, 1, np.nan, np.nan, 1, 1], None, ["-1", "1", None, None]),
        ([-1, 0, 1, np.nan, 1, 1], "", ["-1", "0", "1", None]),
        ([-1, 1, 0, 0, 0, 0], "0", ["-1", "1", None, None]),
        ([-1, 1, -1, 1, 1, 1], None, ["-1", "1", "-1", "1"]),
        (["né", "b", "", "nan", "b", "b"], None, ["né", "b", None, None]),
        ([b"a", b"b", b"", b"-1", b"b", b"b"], "-1", ["a", "b", None, None]),
        (np.uint8([3, 8, 255, 255, 3, 3]), "255", ["3", "8", None, None]),
        ([True, False] * 3, None, ["true", "false"] * 2),
    ],
)
def test_ways_to_mark_a_row_as_unlabeled(npz, y, unlabeled, expected):
    assert read_table(npz(x=X, y=y), unlabeled=unlabeled).labels[:4].tolist() == expected


@given(st.lists(st.sampled_from([-1, -1, 0, 1, 2, np.nan]), min_size=6, max_size=6))
def test_a_file_and_a_classifier_find_the_same_rows_unlabeled(npz, y):
    def outcome(read):
        try:
            return read().tolist()
        except InputError:
            return "ambiguous"

    in_python = outcome(lambda: read_labels(np.array(y), "auto").index)
    assert outcome(lambda: read_table(npz(x=X, y=y)).class_index) == in_python


def test_a_second_file_and_a_real_target(npz):
    first = read_table(npz(x=X, y=Y))
    assert not read_like(npz(x=X, y=np.full(6, -1)), first).is_labeled.any()
    assert read_like(npz(x=X, y=[2, -1, 2, 2, 2, 2]), first).class_index[:2].tolist() == [2, -1]
    target = read_table(npz(x=X, y=Y - 1), regression=True)
    np.testing.assert_array_equal(target.labels.astype(float), Y - 1)


def test_one_text_or_one_number_in_each_row_is_an_ordinary_column(npz):
    assert read_table(npz(x=list("aabbcc"), y=Y)).feature_encoding.feature_names[0] == "x=a"
    np.testing.assert_array_equal(read_table(npz(x=X[:, 0], y=Y)).features, X[:, :1])


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"arr_0": X, "y": Y}, "holds 'y', 'arr_0', but no array called x"),
        ({"x": X, "labels": Y}, "gives 'x', but not 'y'"),
        ({"x": X[:0], "y": Y[:0]}, "holds no rows"),
        ({"x": X, "y": Y[:4]}, r"shape \(4,\), but must hold one label for each of the 6 rows"),
        ({"x": X, "y": np.eye(3)[Y]}, "one-hot"),
        ({"x": X * 1j, "y": Y}, "x must hold real numbers"),
        ({"x": X, "y": Y.astype("M8[D]")}, "y must hold real numbers or text"),
        ({"x": np.where(Y[:, None] > 1, np.nan, X), "y": Y}, "8 cells, such as nan in row 4"),
        ({"x": X, "y": Y - 1}, "either -1 or 0 may mark the unlabeled rows. Pass --unlabeled 0"),
        ({"x": X, "y": (Y - 1).astype(np.uint8)}, "row 0, column 'y': '255' may be a class or"),
        ({"x": X, "y": np.array(["a", "b", None] * 2, str)}, "row 2.*Pass --unlabeled None"),
    ],
)
def test_a_bad_or_ambiguous_file_is_refused_with_the_cause(npz, arrays, message):
    with pytest.raises(InputError, match=message):
        read_table(npz(**arrays))


def test_no_pickle_is_opened(npz, tmp_path):
    class LeavesATrace:
        def __reduce__(self):
            return open, (str(tmp_path / "trace"), "w")

    with pytest.raises(InputError, match="Python objects"):
        read_table(npz(x=X, y=np.array([LeavesATrace()] * 6)))
    assert not (tmp_path / "trace").exists()


def test_a_damaged_file(npz):
    path = npz(x=X, y=Y)
    whole = path.read_bytes()
    for damaged in b"", b"x,y\n1,2\n", whole[:-30], whole[:250] + b"\0\1" + whole[252:]:
        path.write_bytes(damaged)
        with pytest.raises(InputError, match="not a readable .npz"):
            read_table(path)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("x.npy", "no array")
    with pytest.raises(InputError, match="holds no rows"):
        read_table(path)


@pytest.mark.parametrize(("first", "later"), [(4, 3), (3, 4), (4, 1), (1, 4)])
def test_later_rows_of_another_width_are_refused(npz, first, later):
    encoding = read_table(npz(x=X[:, :first], y=Y)).feature_encoding
    with pytest.raises(InputError, match="in each row, but .* in training"):
        read_features(npz(x=X[:, :later]), encoding)
