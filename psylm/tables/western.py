"""Whether text that was read as Windows-1252 is in a Western language. No file declares its code page."""

import functools
import re

LANGUAGES = ("en", "de", "fr", "es", "it", "pt", "nl", "da", "nb", "sv", "fi", "is", "ca")
_LETTERS = r"A-Za-z\x80-\x9f\xa1-\u2012\u2018\u201a-\u2025\u2027-\uffff"  # all but spaces, dashes, ’ and …
_ACCENTED = re.compile(rf"(?<![A-Za-z])[A-Za-z]*+(?![A-Za-z])[{_LETTERS}]+")
_UTF_8 = re.compile(r"[ÂÃ][^\0-\x7f]|â€")  # as two files in one would leave it
_MARKS = "“”‘«»‹›•·€§°±×÷²´©®™µ"
_SAME_IN_LATIN_PAGES = set("äöüéóß")  # Central European, Turkish and Baltic


def doubtful_word(text: str) -> re.Match[str] | None:
    """The first word that may be another code page's, as Polish "się" turns into "siê", or None.

    Each accented letter must occur in a common word of a Western language, and so must most words that have one.
    """
    if unicode := _UTF_8.search(text):
        return unicode
    firsts: dict[str, re.Match[str]] = {}
    for match in _ACCENTED.finditer(text):
        firsts.setdefault(match[0], match)
    words: dict[str, tuple[set[str], re.Match[str]]] = {}
    for spelling, match in firsts.items():
        word = spelling.lstrip(f"{_MARKS}„‚¿¡").rstrip(_MARKS).lower()
        accents = {letter for letter in word if not letter.isascii()}
        is_symbol = len(word) == 1 and (word in "ºª" or not word.isalpha())
        if accents and not is_symbol and not (accents <= _SAME_IN_LATIN_PAGES and re.search("[a-z]", word)):
            words.setdefault(word, (accents - _SAME_IN_LATIN_PAGES, match))
    unknown = [word for word in words if word.casefold() not in _common_words()]
    vouched = set("".join(words.keys() - unknown))
    doubtful = unknown if 2 * len(unknown) > len(words) else [word for word in unknown if words[word][0] - vouched]
    return words[doubtful[0]][1] if doubtful else None


@functools.cache
def _common_words() -> set[str]:
    import wordfreq

    return {word for language in LANGUAGES for word in wordfreq.iter_wordlist(language, "small") if not word.isascii()}
