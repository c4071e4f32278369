"""The seam between tuning and the rows, which may be in memory or on Spark."""

from typing import Protocol

from sparkcm.core.arrays import Floats
from sparkcm.core.labels import Classes, Label
from sparkcm.core.scores.blocks import Block
from sparkcm.core.scores.class_counts import ClassCounts
from sparkcm.core.scores.curve import Curve
from sparkcm.core.scores.ids import IdRange
from sparkcm.core.scores.oracle import Oracle
from sparkcm.core.scores.sampling import Sample


class Scores(Protocol):
    """Valid scores with their labels, wherever they are."""

    @property
    def classes(self) -> Classes: ...

    @property
    def class_counts(self) -> ClassCounts: ...

    @property
    def groups(self) -> tuple[Label, ...]:
        """Empty if the rows have none."""

    @property
    def has_ids(self) -> bool: ...

    @property
    def one_score(self) -> bool:
        """Whether there is one number a row, and not one for each class."""

    @property
    def are_probabilities(self) -> bool: ...

    def curve(self, by_group: bool = False) -> Curve:
        """Return the curve of two classes."""

    def baseline(self) -> Floats:
        """Return, for two classes, the matrix of the most probable class."""

    def sample(self, by_group: bool = False) -> Sample | None:
        """Return a sample on the driver; None where the solver is to ask `oracle` alone."""

    def with_own_ids(self) -> "Scores":
        """Give each row an id, which depends on the rows and not on their order."""

    @property
    def driver_rows(self) -> int | None:
        """The most that `part` may give; None where the rows are in this process."""

    def part(self, chosen: IdRange) -> Block:
        """Return the rows with these ids, on the driver."""

    def oracle(self) -> Oracle: ...
