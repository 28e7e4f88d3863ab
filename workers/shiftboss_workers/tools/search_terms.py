"""The words by which a passage is found, and the words of a query."""

import unicodedata

import regex

MOST_TERMS = 64
WORD = regex.compile(r"[\p{L}\p{N}\p{M}]+")
# These scripts put no space between words, so they are found by pairs of characters.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\u30fc\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}]"
UNSPACED_RUN = regex.compile(rf"{_UNSPACED}+(?:\n{_UNSPACED}+)*")
HYPHENATED = regex.compile(r"(?<!\p{L})(\p{L}++)-\n(\p{Ll}+)")
# In a small folder these are rare enough to outrank the words that matter.
FILLERS = frozenset(
    WORD.findall(
        "a an and are as at be by can did do does for from has have how i in is it many much my "
        "of on or our s that the there this to was we were what when where which who why with you"
    )
)


def searchable(text: str) -> str:
    text = HYPHENATED.sub(r"\1 \2 \1\2", _folded(text))
    return UNSPACED_RUN.sub(lambda run: f" {_pairs(run[0])} {' '.join(run[0])} ", text)


def match_any(query: str) -> str:
    """An FTS5 expression in which each word is quoted, so that none is an operator."""
    words = WORD.findall(UNSPACED_RUN.sub(lambda run: f" {_pairs(run[0])} ", _folded(query)))
    telling = [word for word in words if word not in FILLERS] or words
    return " OR ".join(f'"{word}"' for word in list(dict.fromkeys(telling))[:MOST_TERMS])


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().replace("\xad", "")


def _pairs(run: str) -> str:
    run = run.replace("\n", "")
    return " ".join(run[at : at + 2] for at in range(max(len(run) - 1, 1)))
