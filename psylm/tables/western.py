"""Whether text that was read as Windows-1252 is in a Western language. No file declares its code page."""

import functools
import re

LANGUAGES = ("en", "de", "fr", "es", "it", "pt", "nl", "da", "nb", "sv", "fi", "is", "ca")
PLENTY = 10  # common accented words, beside which a rare letter is no sign of another code page
_LETTERS = r"A-Za-z\x80-\x9f\xa1-\u2012\u2018\u201a-\u2025\u2027-\uffff"  # all but spaces, dashes, ’ and …
_ACCENTED = re.compile(rf"(?<![A-Za-z])[A-Za-z]*+(?![A-Za-z])[{_LETTERS}]+")
_MARKED = re.compile(r"(?<![A-Za-z])[A-Za-z]++(?:’[A-Za-z]*|[–—\xa0][A-Za-z]+)")
_UTF_8 = re.compile(r"[ÂÃ][^\0-\x7f]|â€")  # as two files in one would leave it
_MARKS = "“”‘«»‹›•·€§°±×÷²´©®™µ"
_SAME_IN_LATIN_PAGES = set("äöüéóß")  # Central European, Turkish and Baltic


def doubtful_word(text: str) -> re.Match[str] | None:
    """The first word that may be another code page's, as Polish "się" turns into "siê", or None.

    Most accented words must be common in a Western language, and unless plenty are, each letter must occur in one.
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
    known = words.keys() - unknown
    if len(unknown) <= len(known):
        vouched, plain = set("".join(known)), len(known) >= max(PLENTY, 2 * len(unknown))
        unknown = [word for word in unknown if words[word][0] - vouched and not plain]
    if unknown:
        return words[unknown[0]][1]
    return None if known else next(filter(_is_word_elsewhere, _MARKED.finditer(text)), None)


def _is_word_elsewhere(match: re.Match[str]) -> bool:
    """The Mac's and DOS's pages have letters where Windows has punctuation, so that "año" turns into "a–o"."""
    spelling = match[0].encode("cp1252")
    return any(spelling.decode(page).casefold() in _common_words() for page in ("mac_roman", "cp850"))


@functools.cache
def _common_words() -> set[str]:
    import wordfreq

    return {word for language in LANGUAGES for word in wordfreq.iter_wordlist(language, "small") if not word.isascii()}
