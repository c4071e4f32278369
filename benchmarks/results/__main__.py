"""Run the papers' experiments, and write their tables and plots into benchmarks/README.md."""

import re
import warnings
from argparse import ArgumentParser

from benchmarks.harness import DOCS
from benchmarks.results import consistency, many_classes, online, savings, sparse_sets, two_classes

SECTIONS = {
    "many_classes": many_classes.tables,
    "sparse": sparse_sets.tables,
    "credit_default": two_classes.credit_default,
    "savings": savings.tables,
    "news20_binary": two_classes.news20_binary,
    "online": online.tables,
    "consistency": consistency.tables,
}


def write(name: str, text: str) -> None:
    """Between the page's two markers of this name."""
    page = DOCS.parent / "benchmarks" / "README.md"
    slot = re.compile(f"(?<=<!-- {name} -->\n).*?(?=<!-- end -->)", re.DOTALL)
    page.write_text(slot.sub(lambda _: f"\n{text}\n\n", page.read_text(), count=1))


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument(
        "sections", nargs="*", metavar="SECTION", help=f"default: all of {list(SECTIONS)}"
    )
    chosen = parser.parse_args().sections or list(SECTIONS)
    if unknown := set(chosen) - set(SECTIONS):
        parser.error(f"unknown sections: {sorted(unknown)}")
    warnings.simplefilter("ignore")
    for section in chosen:
        for name, text in SECTIONS[section]():
            print(text, end="\n\n", flush=True)
            write(name, text)


if __name__ == "__main__":
    main()
