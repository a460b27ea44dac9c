"""Matching the words that people type: labels, sides of a split and magnifications."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

from fedsilo.data.errors import DataError
from fedsilo.data.sample import Split

# What people and programs write in a cell that has no value, folded.
PLACEHOLDERS = frozenset({"na", "n/a", "#n/a", "nan", "null", "none", "unknown", "-", "?"})

_SPLITS = {
    **dict.fromkeys(("train", "training"), Split.TRAIN),
    **dict.fromkeys(("val", "valid", "validate", "validation", "dev"), Split.VALIDATION),
    **dict.fromkeys(("test", "testing"), Split.TEST),
}
# A hyphen at either end is part of the meaning, as in HER2- and -1.
_SEPARATORS = re.compile(r"[\s_]+|(?<=\w)-(?=\w)")
_TYPOGRAPHY = str.maketrans("\u2018\u2019\u2010\u2013\u2014\u2212\u00d7", "''----x")
# Not three decimals, which may be a group of thousands.
_NUMBER = re.compile(r"-?\d{1,9}[.,](?:\d\d?|\d{4,18})|-?\d(?:[.,]\d{1,18})?e[+-]0\d")
_MAGNIFICATION = re.compile(r"(?:x ?)?([1-9]\d{0,5})(?:[.,]00?)?(?: ?x)?")


@lru_cache(maxsize=4096)
def fold(word: str) -> str:
    """The form in which 'Ductal Carcinoma' equals 'ductal_carcinoma', and '1.0' equals '1'."""
    word = unicodedata.normalize("NFKC", word).casefold().translate(_TYPOGRAPHY).strip()
    if _NUMBER.fullmatch(word) and (number := float(word.replace(",", "."))).is_integer():
        return str(int(number))
    return _SEPARATORS.sub(" ", word).strip()


def split_named(word: str) -> Split | None:
    return _SPLITS.get(fold(word).removesuffix("set").strip())


def magnification_named(word: str) -> int | None:
    match = _MAGNIFICATION.fullmatch(fold(word))
    return int(match[1]) if match else None


def usual_spellings(words: Iterable[str]) -> dict[str, str]:
    """For each word, the commonest of the spellings that fold alike."""
    counts = Counter(words)
    usual: dict[str, str] = {}
    for word in sorted(counts, key=lambda word: (-counts[word], word.swapcase())):
        usual.setdefault(fold(word), word)
    return {word: usual[fold(word)] for word in counts}


class Vocabulary:
    """Turns a hospital's label words into the job's classes."""

    def __init__(self, classes: Sequence[str] | None, mapping: Mapping[str, str]) -> None:
        self._classes = None if classes is None else {fold(name): name for name in classes}
        if classes is not None and len(self._classes or ()) < len(classes):
            raise DataError(
                f"The classes {', '.join(classes)} must differ by more than case and spacing."
            )
        self._mapping: dict[str, str] = {}
        for word, name in mapping.items():
            if self._mapping.setdefault(fold(word), name.strip()) != name.strip():
                raise DataError(f"The label {word!r} is mapped to two classes.")

    def translate(self, word: str) -> str | None:
        """The class for a word: empty for unlabelled, None if the job has no such class."""
        name = self._mapping.get(fold(word), word)
        if not name or self._classes is None:
            return name
        return self._classes.get(fold(name))

    def asks_for(self, word: str) -> bool:
        """Whether the job or the mapping has a use for this very word."""
        named = self._classes is not None or fold(word) in self._mapping
        return named and self.translate(word) is not None
