import pytest

from jgibbs.errors import InputError
from jgibbs.tables import read_table


@pytest.fixture
def read(save):
    def read_labels(cells, **options):
        return read_table(save("x,label\n" + "".join(f"0,{cell}\n" for cell in cells)), **options)

    return read_labels


@pytest.mark.parametrize(
    ("cells", "labels", "remark"),
    [
        (["-1", "+1", ""], ["-1", "+1", None], "1 unlabeled row."),
        (["yes", " Yes", "yes", "no"], ["yes", "yes", "yes", "no"], "merged 'yes' = 'Yes'"),
        (["1", "1.0", "0"], ["1", "1", "0"], "merged '1' = '1.0'"),
        (["-1", "−1", "1"], ["-1", "-1", "1"], "merged"),
        (["None", "mild", " "], ["None", "mild", None], "'None' 1"),
        (["0", "1", "NA"], ["0", "1", None], "1 written 'NA'"),
        (["a", "b", "n/a"], ["a", "b", None], "1 written 'n/a'"),
        (["", ""], [None, None], "no classes"),
    ],
)
def test_labels(read, cells, labels, remark):
    table = read(cells)
    assert table.labels.tolist() == labels
    assert remark in table.summary


def test_numeric_classes_are_in_numeric_order(read):
    table = read(["10", "+1", "", "-1", "2"])
    assert table.classes == ("-1", "+1", "2", "10")
    assert table.class_index.tolist() == [3, 1, -1, 0, 2]


def test_na_among_words_is_asked_about(read):
    with pytest.raises(InputError, match="row 3, column 'label': 'NA'.*--unlabeled"):
        read(["EU", "NA", ""])
    assert read(["EU", "NA", ""], unlabeled="").labels.tolist() == ["EU", "NA", None]
    assert read(["EU", "NA", ""], unlabeled="na").labels.tolist() == ["EU", None, None]


def test_a_numeric_marker(read):
    assert read(["0", "-1.0", "1"], unlabeled="-1").labels.tolist() == ["0", None, "1"]


def test_a_spreadsheet_error_is_no_class(read):
    with pytest.raises(InputError, match="row 3, column 'label': '#REF!'"):
        read(["a", "#REF!"])


@pytest.mark.parametrize("text", ["Unlabelled", "unknown", "."])
def test_a_word_for_unlabeled_is_asked_about(read, text):
    with pytest.raises(InputError, match="may be a class or a missing label"):
        read(["a", "b", text])


def test_a_marker_that_marks_nothing_is_refused(read):
    with pytest.raises(InputError, match="--unlabeled names 'to do', but the labels"):
        read(["a", "b", "todo"], unlabeled="to do")
