"""What the user said about a file, and its format as its name and content tell it."""

import re
from dataclasses import dataclass

from sparkcm.core.errors import DataError, FileError, OptionError, listing, suggestion
from sparkcm.files.locations import Location
from sparkcm.files.sheets import is_workbook
from sparkcm.files.text import decode

FORMATS = ("csv", "tsv", "parquet", "orc", "json", "jsonl", "libsvm")

_LIBSVM_NAME = re.compile(r"\.(libsvm|svm)(\.\w+)?$", re.IGNORECASE)
_LIBSVM_LINE = re.compile(r"\s*[-+\d][-+\d.,eE]*\s+(qid:\d+\s+)?\d+:[-+\d.eE]+(\s|$)")
_ARFF = re.compile(r"(\s|%.*\n)*@relation\s", re.IGNORECASE)
_UNREADABLE = {
    b"PK\x03\x04": "a zip archive or a spreadsheet. Unzip it, or save the sheet as .xlsx or CSV",
    b"\xd0\xcf\x11\xe0": "a spreadsheet (.xls). Save the sheet as .xlsx or CSV",
    b"\x1f\x8b": "compressed with gzip. End its name in .gz, or decompress it",
    b"BZh91AY": "compressed with bzip2. End its name in .bz2, or decompress it",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard. Decompress it, or use gzip",
    b"\xfd7zXZ": "compressed with xz. End its name in .xz, or decompress it",
    b"ARROW1": "an Arrow file. Save it as Parquet",
    b"Obj\x01": "an Avro file. Save it as Parquet",
}


@dataclass(frozen=True)
class ReadOptions:
    """What the user said about a file. Whatever is None is worked out from its content."""

    format: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header: bool = True
    usual_decimal: str | None = None  # the training file's, for one whose numbers prove neither
    within: str | None = None  # the folder that a stream found the file in

    def __post_init__(self) -> None:
        if self.format not in (None, *FORMATS):
            raise OptionError(
                f"There is no input format '{self.format}'.{suggestion(self.format or '', FORMATS)}"
                f" The formats are: {listing(FORMATS)}."
            )
        if self.decimal not in (None, ".", ","):
            raise OptionError(f"--decimal must be '.' or ',', not '{self.decimal}'.")
        if self.delimiter in ("tab", "\\t") or (self.format == "tsv" and not self.delimiter):
            object.__setattr__(self, "delimiter", "\t")
        if self.delimiter is not None and not re.fullmatch(r'[^"\\\r\n\0]', self.delimiter):
            raise OptionError(
                f"--delimiter must be one character or 'tab', not {self.delimiter!r}."
            )


def common_format(files: list[Location], options: ReadOptions) -> str:
    by_suffix = {file.name.rpartition(".")[2] if "." in file.name else "": file for file in files}
    found = {_format(file, options): file for file in by_suffix.values()}
    if len(found) > 1:
        kinds = listing(f"{format} ('{file.name}')" for format, file in found.items())
        raise DataError(f"The files are of several formats: {kinds}. Pass a glob for one of them.")
    return next(iter(found))


def _format(file: Location, options: ReadOptions) -> str:
    if _LIBSVM_NAME.search(file.name):
        return "libsvm"
    if is_workbook(file.name):
        return "csv"
    head = file.head(8192)
    for magic, what in _UNREADABLE.items():
        if head.startswith(magic):
            raise FileError(f"'{file}' is {what}.")
    if re.match(rb"PAR1[\x00-\x1f]", head):
        return "parquet"
    if head.startswith(b"ORC") and (file.name.lower().endswith(".orc") or b"\0" in head):
        return "orc"
    text, _ = decode(head, False, options.encoding, str(file))
    if _ARFF.match(text) or (text.startswith("%") and ".arff" in file.name.lower()):
        raise FileError(
            f"'{file}' is an ARFF file. Convert it to CSV, for example with "
            "pandas.DataFrame(scipy.io.arff.loadarff(PATH)[0]); or to LIBSVM if it is sparse."
        )
    if re.match(r'\s*(\[\s*)?\{\s*["}]', text):
        return "json"
    lines = [line for line in text.splitlines() if line.strip() and not line.startswith("#")]
    first_filled = next((line for line in lines if not re.fullmatch(r"[-+\d.\s]+", line)), "")
    return "libsvm" if _LIBSVM_LINE.match(first_filled) else "csv"
