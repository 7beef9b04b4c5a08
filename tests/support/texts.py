"""Seeded text of the kinds that break scripts."""

import random

_PIECES = [
    *" '\"\\`$;|&<>(){}[]*?!#~%=:,@^-./",
    *("$(touch pwned)", "`touch pwned`", "; touch pwned", "${HOME}", "$HOME", "$$", "$'\\n'"),
    *("\\\\", "\\n", "''", '""', "  ", "{a,b}", "{{ 7*7 }}", "{% x %}", "{#", "%j", "!!", " #"),
    *("--", "-x", "a", "word", "7", "ü", "日本", "🙂", "\u00a0", "\u200b", "e\u0301"),
]
_NEVER_TAKEN = ["\n", "\r", "\t", "\0", "\x02HOME\x03", "\x1b", "\x85", "\u2028"]


def texts(seed, count):
    """One in ten has a character that no script could carry."""
    chance = random.Random(seed)
    for number in range(1, count + 1):
        pieces = chance.choices(_PIECES, k=chance.randint(1, 6))
        pieces += chance.choices(_NEVER_TAKEN, k=number % 10 == 0)
        yield "".join(chance.sample(pieces, len(pieces)))
