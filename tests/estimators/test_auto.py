import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import sem

import jgibbs as jg
from jgibbs.estimators import SelfTrainingClassifier

HARD = {"labeler": "hard", "rounds": 3}


def skewed(seed):
    """A tight class beside a wide one, so that the labels of one class mislead a linear model."""
    rng = np.random.default_rng(seed)
    truth = np.arange(2424) % 2
    x = rng.normal(size=(2424, 2)) * np.where(truth, 3, 0.3)[:, None] + 3 * truth[:, None] * [1, 0]
    return x[:424], np.where(np.arange(424) < 24, truth[:424], -1), x[424:], truth[424:]


def write(x, y):
    names = np.array(["no", "yes", ""])
    pd.DataFrame(x).add_prefix("x").assign(label=names[y]).to_csv("rows.csv", index=False)


def test_the_chosen_threshold_repeats_the_fit(blobs):
    x, y, _ = blobs
    auto = SelfTrainingClassifier(confidence="auto", **HARD).fit(x, y)
    frame = auto.choice_.to_frame()
    assert frame["threshold"][frame["expected_error"].idxmin()] == auto.threshold_
    assert frame["keep_rate"].min() == 0 and frame["keep_rate"].max() == 1
    np.testing.assert_allclose(auto.confidence_, expit(auto.threshold_))
    fixed = SelfTrainingClassifier(threshold=auto.threshold_, **HARD).fit(x, y)
    np.testing.assert_array_equal(fixed.predict_proba(x), auto.predict_proba(x))
    np.testing.assert_array_equal(fixed.pseudo_labels_, auto.pseudo_labels_)
    assert frame["keep_rate"][0] == np.mean(fixed.labeled_iter_[24:] > 0)
    assert fixed.choice_ is None and auto.confidence == "auto"


def test_it_beats_every_fixed_confidence_where_one_class_misleads():
    errors = []
    for seed in range(32):
        x, y, test_x, test_y = skewed(seed)
        fixed = [{"threshold": np.full((1, 2), t)} for t in (0, 1, 2, 4, np.inf)]
        models = [SelfTrainingClassifier(**HARD, **s) for s in [{"confidence": "auto"}, *fixed]]
        errors.append([1 - model.fit(x, y).score(test_x, test_y) for model in models])
    auto, *fixed = np.transpose(errors)
    gain = min(fixed, key=np.mean) - auto
    assert gain.mean() > 4 * sem(gain) and sem(gain) < 0.005


def test_it_says_when_the_ensemble_would_do_better(blobs):
    x, y, truth = blobs
    z = np.random.default_rng(0).normal(size=x.shape)
    apart, rings = z + 4 * truth[:, None], z * np.where(truth, 4, 0.3)[:, None]
    choices = [
        SelfTrainingClassifier(confidence="auto", **HARD).fit(rows, y).choice_
        for rows in (apart, rings)
    ]
    assert [choice.ensemble_is_better for choice in choices] == [False, True]
    assert ["GibbsEnsembleClassifier" in str(choice) for choice in choices] == [False, True]
    assert all("measures no gain" in str(choice) for choice in choices)


def test_the_candidates_follow_the_teachers_scale(blobs):
    x, y, _ = blobs
    timid = SelfTrainingClassifier(confidence="auto", nu=1000.0, **HARD).fit(x, y)
    levels = np.unique(np.hstack(timid.choice_.to_frame()["confidence"]))
    assert levels[0] == 0.5 and levels[-2] < 0.51 and levels[-1] == 1 and len(levels) > 4


def test_the_candidates_keep_a_like_part_of_each_class():
    rng = np.random.default_rng(0)
    truth = np.r_[np.arange(16) % 4, np.repeat(np.arange(4), [200, 200, 100, 100])]
    x = np.diag([12, 8, 6, 5])[truth] + rng.normal(size=(616, 4)) / 2
    y = np.where(np.arange(616) < 16, truth, -1)
    rule = {"labeler": "hard", "rounds": 1, "standardize": False}
    choice = SelfTrainingClassifier(confidence="auto", **rule).fit(x, y).choice_
    partial = [c for c in choice.candidates if 0 < c.keep_rate < 0.9]
    assert len(partial) == 4 and " to " in str(choice)
    for candidate in partial:
        kept = SelfTrainingClassifier(threshold=candidate.threshold, **rule).fit(x, y).labeled_iter_
        rates = [np.mean(kept[16:][truth[16:] == k] > 0) for k in range(4)]
        np.testing.assert_allclose(rates, candidate.keep_rate, atol=0.08)


@pytest.mark.filterwarnings("ignore::jgibbs.estimators.NoUnlabeledRowsWarning")
def test_with_no_unlabeled_rows_nothing_is_chosen(blobs):
    x, y, _ = blobs
    model = SelfTrainingClassifier(confidence="auto", **HARD).fit(x, y).fit(x[:24], y[:24])
    assert model.choice_ is None and model.confidence_ is None


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"confidence": "best"}, 'a probability or "auto"'),
        ({"confidence": "auto", "threshold": 1}, "only one of"),
    ],
)
def test_bad_settings_are_named(blobs, settings, message):
    with pytest.raises(jg.InputError, match=message):
        SelfTrainingClassifier(**settings).fit(*blobs[:2])


@pytest.mark.slow
@pytest.mark.parametrize("classes", [2, 3])
def test_one_label_a_class_and_as_many_rounds_as_classes(classes):
    truth = np.arange(60) % classes
    x = 20 * np.eye(3)[truth] + np.random.default_rng(0).normal(size=(60, 3))
    y = np.where(np.arange(60) < classes, truth, -1)
    model = SelfTrainingClassifier(confidence="auto", rounds=classes).fit(x, y)
    assert model.score(x, truth) == 1
    json.dumps(model.choice_.to_dict(), allow_nan=False)


def test_tune_classifies_a_partly_labeled_file(run):
    x, y, _, _ = skewed(0)
    write(x, y)
    command = "tune rows.csv --labeler hard --rounds 3 --param confidence --per class --out tuned"
    printed = run(command)
    model = SelfTrainingClassifier(confidence="auto", **HARD).fit(x, y)
    assert str(model.choice_.named(["no", "yes"])) in printed and "held-out" in printed
    stored = json.loads(Path("tuned/tuned.json").read_text())
    np.testing.assert_allclose(stored["confidence"], model.confidence_)
    run("predict tuned rows.csv --out again")
    for folder in ("tuned", "again"):
        found = pd.read_csv(f"{folder}/predictions.csv")["probability_yes"]
        np.testing.assert_allclose(found, model.predict_proba(x)[:, 1], atol=1e-4)
    assert "already holds tuned.json" in run(command, 2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--per class,round", "--per does not apply"),
        ("--objective risk", "--objective does not apply"),
        ("--model mlp", "--model mlp does not apply"),
        ("--flip 0.1", "--flip does not apply"),
        ("--confidence 0.9", "--confidence does not apply"),
        ("--nu 0.1,1", "--nu with several values does not apply"),
        ("--eta 0", "weigh nothing"),
        ("--n 20", "the unlabeled rows are left out"),
        ("--param nu", "the unlabeled rows are left out"),
    ],
)
def test_tune_keeps_a_simulations_options_for_a_simulation(blobs, run, options, message):
    write(*blobs[:2])
    assert message in run(f"tune rows.csv {options} --out tuned", 2)
    assert not list(Path().glob("tuned/*.json"))


def test_tune_simulates_on_a_labeled_file_with_a_few_gaps(blobs, run):
    write(blobs[0][:30], blobs[1][:30])
    assert "Lower n or lam" in run("tune rows.csv", 2)
