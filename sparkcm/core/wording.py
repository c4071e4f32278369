"""Users' text made short and legible for a message, a table or an axis. Every cut is marked."""

import re
from collections.abc import Sequence
from itertools import takewhile
from unicodedata import normalize


def clipped(text: str, most: int = 60) -> str:
    """Both ends are kept, since names often differ in just one."""
    if len(text) <= most:
        return text
    tail = most // 3
    return f"{text[: most - tail - 1]}…{text[-tail:]}"


def legible(texts: Sequence[str]) -> list[str]:
    """With escapes for what cannot be seen: a tab, or an accent stored unlike another text's."""
    shown = []
    for text in texts:
        if text != (composed := normalize("NFC", text)) and composed in texts:
            shown.append(text.encode("ascii", "backslashreplace").decode())
        else:
            shown.append(text if text.isprintable() else repr(text)[1:-1])
    return shown


def short_names(names: Sequence[str], most: int) -> list[str]:
    """Names that still tell the classes apart: what all share goes first, then their middles."""
    if max(map(len, names)) <= most:
        return list(names)
    start = _shared_words(names)
    end = _shared_words([name[start:][::-1] for name in names])
    own = ["…" * bool(start) + name[start : len(name) - end] + "…" * bool(end) for name in names]
    short = [clipped(name, most) for name in own]
    if len(set(short)) == len(short):
        return short
    return [clipped(f"{place}: {name}", most) for place, name in enumerate(own, 1)]


def _shared_words(names: Sequence[str]) -> int:
    """The length of the whole words that all begin with, short of any name's last character."""
    columns = zip(*(name[:-1] for name in names), strict=False)
    shared = "".join(chars[0] for chars in takewhile(lambda chars: len(set(chars)) == 1, columns))
    return len(re.sub(r"[^\W_]+$", "", shared))
