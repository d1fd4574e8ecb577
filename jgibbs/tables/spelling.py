"""When two pieces of text mean the same, and how messages quote them."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from decimal import Decimal

NO_VALUE = frozenset({"", "n/a", "#n/a", "<na>", "nan", "null", "?"})
# Among numbers these mean "missing"; among words they may be North America or "no symptoms".
NO_NUMBER = NO_VALUE | {"na", "none"}


def number_pattern(decimal: str) -> str:
    mark = f"[{decimal}]"
    return rf"^[+-]?(?:[0-9]+(?:{mark}[0-9]*)?|{mark}[0-9]+)(?:[eE][+-]?[0-9]{{1,4}})?$"


def fold(text: str) -> str:
    """Remove differences of case, spacing and Unicode form, and `write_csv`'s apostrophe."""
    text = re.sub(r"^'(?=\s*[-=+@])", "", text)
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def name_key(name: str) -> str:
    return fold(name).replace(" ", "")


def value_key(text: str, decimal: str = ".,") -> Decimal | str:
    """A key that "Yes" and " yes" share, as do "1" and "1.0"."""
    folded = fold(text).replace("\N{MINUS SIGN}", "-")
    if re.match(number_pattern(decimal), folded):
        return Decimal(folded.replace(",", "."))
    return folded


def group_spellings(counts: Mapping[str, int]) -> list[list[str]]:
    """Each value's spellings, the commonest first. Numbers come in order, then words."""
    groups: defaultdict[Decimal | str, Counter[str]] = defaultdict(Counter)
    for text, count in sorted(counts.items()):
        groups[value_key(text)][text] = count
    ordered = sorted(groups, key=lambda key: (isinstance(key, str), key))
    return [[text for text, _ in groups[key].most_common()] for key in ordered]


def quote(text: str) -> str:
    return repr(text if len(text) <= 40 else text[:40] + "...")


def listing(items: Iterable[str], limit: int = 8) -> str:
    items = list(items)
    rest = f" and {len(items) - limit:,} more" if len(items) > limit else ""
    return ", ".join(items[:limit]) + rest


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
