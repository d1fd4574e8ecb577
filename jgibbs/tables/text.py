"""Columns of text, as categories or as words. No value that only a few rows hold is stored."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jgibbs.scaling import least_rows
from jgibbs.tables.encoder import learn_embedding
from jgibbs.tables.sheet import MIN_ROWS_TO_SPOT_ID, Column, EncodedColumn
from jgibbs.tables.spelling import (
    NO_VALUE,
    closest_spellings,
    code_key,
    counted,
    fold,
    group_spellings,
    listing,
    quote,
)

MAX_CATEGORIES = 100
# Beyond 20,000 rows fewer words are kept, so that their dense matrix stays small.
MOST_WORDS, MOST_WORD_CELLS = 1000, 2 * 10**7
# In the syntax of Arrow's RE2, as Python's \w leaves out the vowel signs of Indic scripts.
WORD = "|".join(
    [
        # Thai and its neighbours put no spaces between words, so they are cut after each sign.
        r"[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]+?\pM+",
        r"[\pL\pN_][\pL\pM\pN_\x{200c}\x{200d}]*",
        r"\pS",  # an emoji, or a symbol such as +
    ]
)
_CHINESE_OR_JAPANESE = r"[\x{3040}-\x{9fff}]"


@dataclass(frozen=True)
class CategoryFeature:
    """A 0/1 feature for each category, and with `has_rare` one that all other values share."""

    name: str
    categories: tuple[str, ...]
    has_rare: bool

    @property
    def feature_names(self) -> list[str]:
        rare = [f"{self.name} (rare)"] if self.has_rare else []
        return [f"{self.name}={category}" for category in self.categories] + rare

    def encode(self, column: Column) -> EncodedColumn:
        from scipy import sparse

        column.refuse_spreadsheet_errors()
        counts, codes = column.distinct()
        positions = np.array(closest_spellings(counts, self.categories))
        notes = [
            f"{quote(text)} in {quote(self.name)} is read as {quote(self.categories[position])}"
            for text, position in zip(counts, positions, strict=True)
            if position >= 0 and code_key(text) != code_key(self.categories[position])
        ][:3]
        is_missing = np.array([fold(text) in NO_VALUE for text in counts])
        is_other = (positions < 0) & ~is_missing
        if is_other.any():
            others = listing((quote(t) for t, o in zip(counts, is_other, strict=True) if o), 3)
            found, fate = ("rare or unseen", "one") if self.has_rare else ("unseen", "missing")
            notes.append(
                f"{found} categories of {quote(self.name)} in "
                f"{counted(is_other[codes].sum(), 'row')}, treated as {fate}: {others}"
            )
        positions[is_other] = len(self.categories)
        one_hot = sparse.csr_array(positions[:, None] == np.arange(len(self.feature_names)))
        return EncodedColumn(self, one_hot[codes], int(is_missing[codes].sum()), "; ".join(notes))


@dataclass(frozen=True)
class WordsFeature:
    """Free text, as the TF-IDF of its commonest words, which `pattern` finds."""

    name: str
    words: tuple[str, ...]
    idf: tuple[float, ...]
    pattern: str

    @property
    def feature_names(self) -> list[str]:
        return [f"{self.name}:{word}" for word in self.words]

    def encode(self, column: Column) -> EncodedColumn:
        column.refuse_spreadsheet_errors()
        texts, vectoriser = _folded(column), _vectoriser(vocabulary=self.words)
        vectoriser.idf_ = np.array(self.idf)
        values, missing = vectoriser.transform(_spaced(texts, self.pattern)), texts.count("")
        unknown = int(np.sum(np.diff(values.indptr) == 0)) - missing
        note = f"no known word in {counted(unknown, 'row')} of {quote(self.name)}"
        return EncodedColumn(self, values, missing, note if unknown else "")


@dataclass(frozen=True)
class UnusedFeature:
    """A column that taught nothing, for the `reason` given. It is 0, whatever it holds later."""

    name: str
    reason: str

    @property
    def feature_names(self) -> list[str]:
        return [self.name]

    def encode(self, is_filled: np.ndarray) -> EncodedColumn:
        note = f"{quote(self.name)} is not used ({self.reason} in training)"
        zeros = np.zeros((len(is_filled), 1))
        return EncodedColumn(self, zeros, int(np.sum(~is_filled)), note if is_filled.any() else "")


def learn_text(column: Column, encoder: str | Path | None) -> EncodedColumn:
    """Phrases that seldom repeat, or that are too many to be categories, are free text."""
    counts = _text_counts(column)
    texts, cells = sorted(set(map(fold, counts))), sum(counts.values())
    spaced = _spaced(texts, WORD)
    length = sum(sum(map(_is_word, text.split())) for text in spaced) / len(texts)
    seldom_repeat = cells >= MIN_ROWS_TO_SPOT_ID and len(texts) >= 0.9 * cells
    # Even a common surname narrows a row down to a few people.
    if seldom_repeat and 1.5 <= length < 2.5 and np.mean(list(map(str.istitle, counts))) > 0.5:
        return UnusedFeature(column.name, "names").encode(column.filled())
    if len(texts) > MAX_CATEGORIES or len(texts) == cells >= MIN_ROWS_TO_SPOT_ID:
        is_free = length >= 1.5
    else:
        is_free = length >= 3 and len(texts) > max(10, cells / 2)
    if not is_free:
        return learn_categories(column)
    return _learn_words(column) if encoder is None else learn_embedding(column, encoder)


def learn_categories(column: Column) -> EncodedColumn:
    counts = _text_counts(column)
    groups = group_spellings(counts)
    _check_category_count(column, len(groups), sum(counts.values()))
    least = least_rows(len(column.cells))
    common = [group for group in groups if sum(counts[text] for text in group) >= least]
    if not common:
        return _only_rare(column, "values")
    feature = CategoryFeature(column.name, tuple(g[0] for g in common), len(common) < len(groups))
    notes = []
    if merged := [" = ".join(map(quote, group)) for group in common if len(group) > 1]:
        notes.append(f"merged in {quote(column.name)}: {listing(merged, 2)}")
    if feature.has_rare:
        rare = counted(len(groups) - len(common), "value")
        notes.append(f"pooled as rare in {quote(column.name)}: {rare} of under {least} rows")
    return replace(feature.encode(column), note="; ".join(notes))


def _learn_words(column: Column) -> EncodedColumn:
    texts = _spaced(_folded(column), WORD)
    least, most = max(2, least_rows(len(texts))), min(MOST_WORDS, 1 + MOST_WORD_CELLS // len(texts))
    try:  # A word that most rows have would be scaled as a measurement, and drown the others.
        fitted = _vectoriser(min_df=least, max_df=0.5, max_features=most).fit(texts)
    except ValueError:
        return _only_rare(column, "words")
    words, idf = tuple(fitted.get_feature_names_out()), tuple(fitted.idf_.tolist())
    return WordsFeature(column.name, words, idf, WORD).encode(column)


def _only_rare(column: Column, what: str) -> EncodedColumn:
    return UnusedFeature(column.name, f"only rare {what}").encode(column.filled())


def _text_counts(column: Column) -> dict[str, int]:
    return {text: n for text, n in column.distinct()[0].items() if fold(text) not in NO_VALUE}


def _check_category_count(column: Column, category_count: int, cell_count: int) -> None:
    if category_count > MAX_CATEGORIES:
        reason = f"and the limit for categories is {MAX_CATEGORIES}"
    elif category_count == cell_count >= MIN_ROWS_TO_SPOT_ID:
        reason = "none of them repeated"
    else:
        return
    raise column.error_at(
        int(column.filled().argmax()),
        f"is one of {category_count:,} different texts, {reason}. "
        f"If these are IDs or names, pass --ignore {quote(column.name)}. "
        "If dates, save them as 2024-12-31.",
    )


def _folded(column: Column) -> list[str]:
    return ["" if text in NO_VALUE else text for text in map(fold, column.cells.to_pylist())]


def _spaced(texts: list[str], pattern: str) -> list[str]:
    """Each text's words, with only spaces between them."""
    # Chinese and Japanese put no spaces between words, so each of their characters counts as one.
    apart = pc.replace_substring_regex(
        pa.array(texts, pa.large_string()), _CHINESE_OR_JAPANESE, r" \0 "
    )
    words = rf"({_CHINESE_OR_JAPANESE}|{pattern})|."
    return pc.replace_substring_regex(apart, words, r"\1 ").to_pylist()


def _is_word(word: str) -> bool:
    """As against a part of an ID. `isalpha` alone would refuse a word with a vowel sign."""
    return not word[0].isascii() or word.isalpha()


def _vectoriser(**settings: Any) -> Any:
    from sklearn.feature_extraction.text import TfidfVectorizer

    return TfidfVectorizer(token_pattern=r"\S+", sublinear_tf=True, **settings)
