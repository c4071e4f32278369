"""Users' text made short and legible for a message, a table or an axis. Every cut is marked."""

import re
from collections.abc import Sequence
from itertools import takewhile
from unicodedata import normalize


def clipped(text: str, most: int = 60) -> str:
    """Shorten a text in its middle, since names often differ at just one end."""
    if len(text) <= most:
        return text
    tail = most // 3
    return f"{text[: most - tail - 1]}…{text[-tail:]}"


def legible(texts: Sequence[str]) -> list[str]:
    """Escape what cannot be seen: a tab, or an accent stored unlike another text's."""
    shown = []
    for text in texts:
        if text != (composed := normalize("NFC", text)) and composed in texts:
            shown.append(text.encode("ascii", "backslashreplace").decode())
        else:
            shown.append(text if text.isprintable() else repr(text)[1:-1])
    return shown


def short_names(names: Sequence[str], most: int) -> list[str]:
    """Shorten names so that they still differ: first by what all share, then in the middle."""
    if max(map(len, names)) <= most:
        return list(names)
    start = _shared_words(names)
    end = _shared_words([name[start:][::-1] for name in names])
    own = [
        ("…" if start else "") + name[start : len(name) - end] + ("…" if end else "")
        for name in names
    ]
    short = [clipped(name, most) for name in own]
    if len(set(short)) == len(short):
        return short
    return [clipped(f"{place}: {name}", most) for place, name in enumerate(own, 1)]


def _shared_words(names: Sequence[str]) -> int:
    """Return the length of the whole words that all begin with, short of any name's last
    character.
    """
    columns = zip(*(name[:-1] for name in names), strict=False)
    shared = "".join(chars[0] for chars in takewhile(lambda chars: len(set(chars)) == 1, columns))
    return len(re.sub(r"[^\W_]+$", "", shared))
