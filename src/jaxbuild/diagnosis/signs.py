"""Signs: the phrases by which a cause shows in a log.

Both a sign and the log are flattened first: no case, white space, quotes or bytes outside ASCII.
So a message is found however it was wrapped, boxed or quoted. In a sign, `{a|b}` is a choice, `#`
a digit, `*` a short gap and `**` a long one.
"""

import itertools
import re
import string
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from ahocorasick_rs import BytesAhoCorasick, Implementation

_LOWER = bytes.maketrans(string.ascii_uppercase.encode(), string.ascii_lowercase.encode())
_IGNORED = bytes([*range(33), *range(127, 256)]) + b"'\"`\\|*#"
_GAPS = {"*": 100, "**": 500}


def flatten(text: bytes) -> bytes:
    return text.translate(_LOWER, _IGNORED)


@dataclass(frozen=True)
class Phrase:
    """A sign with its choices made."""

    text: str

    @cached_property
    def words(self) -> list[bytes]:
        return [flatten(part.encode()) for part in re.split("[*#]", self.text)]

    @cached_property
    def pattern(self) -> re.Pattern[bytes]:
        def literal(part: str) -> bytes:
            return rb"\d".join(re.escape(flatten(word.encode())) for word in part.split("#"))

        first, *rest = re.split(r"(\*+)", self.text)
        # Atomic groups: with no going back into a gap, time stays linear in the log's size.
        later = [
            b"(?>.{0,%d}?%s)" % (_GAPS[gap], literal(part))
            for gap, part in zip(rest[::2], rest[1::2], strict=True)
        ]
        return re.compile(literal(first) + b"".join(later))

    def matches(self, flat: bytes, start: int = 0) -> Iterator[re.Match[bytes]]:
        if all(word in flat for word in self.words):
            yield from self.pattern.finditer(flat, start)


def phrases(signs: Iterable[str]) -> list[Phrase]:
    return [
        Phrase("".join(choice))
        for sign in signs
        for choice in itertools.product(*(part.split("|") for part in re.split("[{}]", sign)))
    ]


class Index:
    """Tells in one pass which of many phrases a text may hold, by the longest word of each."""

    def __init__(self, indexed: Sequence[Phrase]) -> None:
        by_word: dict[bytes, list[int]] = {}
        for number, phrase in enumerate(indexed):
            by_word.setdefault(max(phrase.words, key=len), []).append(number)
        self._numbers = list(by_word.values())
        self._words = BytesAhoCorasick(list(by_word), implementation=Implementation.DFA)

    def candidates(self, flat: bytes) -> list[int]:
        words = {found[0] for found in self._words.find_matches_as_indexes(flat, overlapping=True)}
        return sorted(number for word in words for number in self._numbers[word])
