"""`--out FILE.html`, of the commands that judge a saved model."""

from dataclasses import dataclass

from sparkcm.core.errors import FileError, OptionError
from sparkcm.files.locations import Location
from sparkcm.files.model_folder import PAGE, RULE
from sparkcm.files.staging import replace_file
from sparkcm.render.html import is_our_page
from sparkcm.rows import Engine


@dataclass(frozen=True)
class Page:
    place: Location

    @staticmethod
    def of(engine: Engine, out: str) -> "Page":
        """Check where the page may go.

        An earlier page of ours may be replaced, unless it is a model's own. Nothing else may.
        """
        if not out.lower().endswith((".html", ".htm")):
            raise OptionError(f"--out is for a page, so end it in .html: '{out}' does not.")
        place = engine.location(out).resolved()
        if place.name == PAGE and place.sibling(RULE).exists():
            raise FileError(f"'{out}' is the report of a model's training. Choose another --out.")
        if place.exists() and (place.is_folder() or not is_our_page(place.head(1_024))):
            raise FileError(
                f"'{out}' already exists, and sparkcm did not write it. "
                "Choose another --out, or remove it yourself."
            )
        return Page(place)

    def write(self, html: str) -> None:
        replace_file(self.place, html.encode())
