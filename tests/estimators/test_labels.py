import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import GridSearchCV, cross_val_score

from jgibbs import InputError
from jgibbs.estimators import LabeledKFold, SelfTrainingClassifier

X = [[-2], [-1], [1], [2], [0.5]]


@pytest.mark.parametrize(
    ("y", "classes"),
    [
        ([-1, -1, 1, 1, None], [-1, 1]),
        (np.array([-1, -1, 1, 1, np.nan]), [-1.0, 1.0]),
        (pd.Series([-1, -1, 1, 1, None], dtype="Int64"), [-1, 1]),
        (["no", "no", "yes", "yes", None], ["no", "yes"]),
        (["no", "no", "yes", "yes", ""], ["no", "yes"]),
        (["no", "no", "yes", "yes", -1], ["no", "yes"]),
        (np.array(["no", "no", "yes", "yes", np.nan]), ["no", "yes"]),
        (pd.Series(pd.Categorical(["no", "no", "yes", "yes", None], ["yes", "no"])), ["no", "yes"]),
        (pd.Series([False, False, True, True, None], dtype="boolean"), [False, True]),
        ([0, 0, 7, 7, -1], [0, 7]),
    ],
)
def test_every_spelling_gives_the_same_fit_and_gets_its_labels_back(y, classes):
    model = SelfTrainingClassifier().fit(X, y)
    apart = SelfTrainingClassifier().fit(X[:4], [-1, -1, 1, 1], X_unlabeled=X[4:])
    assert (model.n_labeled_, model.n_unlabeled_) == (4, 1)
    assert repr(model.predict([[-3], [3]]).tolist()) == repr(classes)
    np.testing.assert_array_equal(model.predict_proba(X), apart.predict_proba(X))


@pytest.mark.parametrize(
    ("counts", "unlabeled", "classes", "hidden"),
    [
        ({-1: 20, 0: 3, 1: 3}, "auto", [0, 1], 20),
        ({-1: 2, 1: 3, 2: 3}, "auto", [1, 2], 2),
        ({-1: 20, 1: 3}, "auto", [-1, 1], 0),
        ({-1: 3, 0: 20, 1: 3}, 0, [-1, 1], 20),
        ({-1: 3, 0: 20, 1: 3}, -1, [0, 1], 3),
        ({-1: 20, 0: 3, 1: 3}, None, [-1, 0, 1], 0),
        ({-1: 9, 0: 3, 1: 3, None: 1}, "auto", [-1, 0, 1], 1),
        ({"a": 3, "b": 3, "?": 4, None: 1}, "?", ["a", "b"], 5),
    ],
)
def test_which_label_marks_unlabeled_rows(counts, unlabeled, classes, hidden):
    y = [label for label, count in counts.items() for _ in range(count)]
    model = SelfTrainingClassifier(unlabeled=unlabeled, eta=0).fit(np.c_[: len(y)], y)
    assert (model.classes_.tolist(), model.n_unlabeled_) == (classes, hidden)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([-1, 0, 0, 0, 1], "Pass unlabeled=0 or unlabeled=-1"),
        ([-1, 0, 1, 1, 1], "Pass unlabeled=0 or unlabeled=-1"),
        ([0, 0, -1, -1, -1], "one class, 0; 3 rows were read as unlabeled"),
        ([None] * 5, "hold none"),
        ([0.5, 1.2, 3.1, 0.2, None], "continuous"),
    ],
)
def test_labels_that_cannot_be_read_are_refused(y, message):
    with pytest.raises(InputError, match=message):
        SelfTrainingClassifier().fit(X, y)


@pytest.mark.parametrize(("last", "pool"), [(None, None), (0, X)])
def test_a_stray_blank_does_not_turn_the_marker_into_a_class(last, pool):
    y = [0, 1, *[-1] * 20, last]
    with pytest.raises(InputError, match="20 of 23 labels are -1.*unlabeled=-1"):
        SelfTrainingClassifier().fit(np.c_[:23], y, X_unlabeled=pool)


def test_labels_that_differ_only_in_spelling_are_not_silently_two_classes():
    with pytest.warns(UserWarning, match="'Yes ', 'yes' differ only in spelling"):
        SelfTrainingClassifier(eta=0).fit(X, ["no", "no", "yes", "Yes ", None])


@pytest.mark.parametrize("marker", [-1, None, np.nan])
def test_scores_count_labeled_rows_only(marker):
    truth = np.arange(100) % 2
    x = 10.0 * truth[:, None] - 5 + np.random.default_rng(0).normal(size=(100, 1))
    y = np.array([*truth[:10], *[marker] * 90])
    model = SelfTrainingClassifier()
    assert model.fit(x, y).score(x, y) == 1
    assert cross_val_score(model, x, y, cv=LabeledKFold(5)).tolist() == [1] * 5
    search = GridSearchCV(model, {"eta": [0.5, 2]}, cv=LabeledKFold(2)).fit(x, y)
    assert search.best_score_ == 1
    y[0] = 1
    assert model.score(x, y) == 0.9
    assert model.score(x, y, sample_weight=[9] + [1] * 99) == 0.5


@given(st.lists(st.sampled_from([None, 0, 1, 2, 3]), max_size=40), st.integers(2, 4))
def test_folds_test_each_labeled_row_once_and_keep_every_class(extra, n_splits):
    y = pd.Series([0, 0, 1, 1, *extra], dtype=float)
    tested = []
    for train, test in LabeledKFold(n_splits).split(y, y):
        assert sorted([*train, *test]) == list(y.index)
        assert y[train].nunique() == y.nunique()
        share = y[test].value_counts() - y.value_counts() / n_splits
        assert share.abs().max() < 1
        tested += list(test)
    assert sorted(tested) == list(y.index[y.notna() & y.duplicated(keep=False)])


def test_more_folds_than_labels_are_refused():
    with pytest.raises(InputError, match="5 folds need .* there are 4"):
        next(LabeledKFold(5).split(X, [0, 0, 1, 1, None]))
