import csv

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jgibbs.tables import read_table, write_csv


def written(frame, path):
    write_csv(frame, path)
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


def test_formulas_stay_text_and_numbers_stay_numbers(tmp_path):
    formulas, numbers = ["=1+1", " @x", "-1+2", "+A1"], ["-1", "+1", "-1,5", "-2e-3"]
    frame = pd.DataFrame({"=a": formulas, "b": numbers, "p": [-0.5, 0.1, 1.0, None]})
    assert written(frame, tmp_path / "t.csv") == [
        ["'=a", "b", "p"],
        ["'=1+1", "-1", "-0.5"],
        ["' @x", "+1", "0.1"],
        ["'-1+2", "-1,5", "1.0"],
        ["'+A1", "-2e-3", ""],
    ]


@given(st.lists(st.text('ab07é ,;"\r\n\t', max_size=5), min_size=1, max_size=5))
def test_other_text_survives_writing_and_reading(tmp_path_factory, cells):
    path = tmp_path_factory.mktemp("written") / "t.csv"
    write_csv(pd.DataFrame({"note": cells, "x": 1, "label": "a"}), path)
    assert read_table(path, ignore="note").rows["note"].tolist() == cells


def test_a_failed_write_leaves_the_old_file(save):
    class Unprintable:
        def __str__(self):
            raise RuntimeError

    path = save("old")
    with pytest.raises(RuntimeError):
        write_csv(pd.DataFrame({"x": [1, Unprintable()]}), path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


def test_an_unwritable_path_is_named(tmp_path):
    with pytest.raises(OSError, match="t.csv cannot be written"):
        write_csv(pd.DataFrame({"x": [1]}), tmp_path / "absent" / "t.csv")


def test_a_defused_name_is_found_again(tmp_path):
    write_csv(pd.DataFrame({"x": [1, 2], "-log p": ["+", "-"]}), tmp_path / "t.csv")
    assert len(read_table(tmp_path / "t.csv", label="-log p").classes) == 2
