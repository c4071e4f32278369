"""Users' text on a terminal."""

import re

from rich.text import Text


def literal_text(text: str, style: str = "") -> Text:
    """Return text in which no markup or escape sequence is taken as such."""
    return Text(re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", "�", text), style)
