"""All that a stream has learned, and its saved form: arrays and JSON in one archive."""

import json
from dataclasses import dataclass, field, fields, replace
from io import BytesIO
from typing import Any
from zipfile import BadZipFile

import numpy as np

from sparkcm.core.arrays import Floats, Ints
from sparkcm.core.labels import Classes, Label
from sparkcm.core.notices import Notice
from sparkcm.core.rules import saved_form
from sparkcm.core.rules.policy import Policy
from sparkcm.core.runtime.versioning import check_version, reading
from sparkcm.core.scores.blocks import Block
from sparkcm.learners.adagrad import Coefficients
from sparkcm.table.schema import InputSchema

VERSION = 2

_PLAIN = ("columns", "stand_in", "are_probabilities", "waiting", "dense_width")


@dataclass(frozen=True, eq=False)
class Learned:
    """The stream's state after its first row."""

    schema: InputSchema
    columns: list[str]  # those of the first rows
    policy: Policy
    stand_in: Label | None  # a second class, until a real one comes
    outcomes: Floats  # rows of: true, decided, most probable; and their rows, weight and Σw²
    masses: Floats  # each class's weight, faded
    sample: Block  # of scores as they were before their rows were learned from
    coefficients: Coefficients | None  # None if the scores are someone else's
    are_probabilities: bool = True
    waiting: list[str] = field(default_factory=list)  # columns that have been empty so far
    dense_width: int | None = None  # of a column of dense vectors
    solver: str | None = None  # that found the policy

    @staticmethod
    def blank(
        schema: InputSchema,
        columns: list[str],
        classes: Classes,
        stand_in: Label | None,
        width: int,
    ) -> "Learned":
        count = len(classes)
        policy = Policy.most_probable(classes)
        sample = Block(np.zeros((0, width)), np.zeros(0, np.int32), np.zeros(0))
        return Learned(
            schema, columns, policy, stand_in, np.zeros((0, 6)), np.zeros(count), sample, None
        )

    @property
    def classes(self) -> Classes:
        return self.policy.classes

    def reclassed(self, classes: Classes, sources: Ints) -> "Learned":
        """Rearrange for other classes, each from this old one or −1.

        The rule must be tuned again.
        """
        moves, is_old = np.zeros(len(self.classes), np.int32), sources >= 0
        moves[sources[is_old]] = np.flatnonzero(is_old)
        outcomes, sample = self.outcomes.copy(), self.sample
        outcomes[:, :3] = moves[outcomes[:, :3].astype(int)]
        scores = sample.scores[:, sources] * is_old if self.coefficients else sample.scores
        return replace(
            self,
            policy=Policy.most_probable(classes),
            outcomes=outcomes,
            masses=self.masses[sources] * is_old,
            sample=Block(scores, moves[sample.labels], sample.weights),
            coefficients=self.coefficients and self.coefficients.reclassed(sources),
        )


@dataclass(frozen=True, eq=False)
class State:
    settings: dict[str, Any]  # that a restart must not change
    query: str | None = None  # the id in Spark's checkpoint
    batch: int = -1  # the last that was taken in
    skipped: int = 0
    notices: list[Notice] = field(default_factory=list)
    learned: Learned | None = None

    def to_bytes(self) -> bytes:
        facts = {name: getattr(self, name) for name in ("settings", "query", "batch", "skipped")}
        facts |= {
            "version": VERSION,
            "notices": [[each.code, each.message] for each in self.notices],
        }
        arrays: dict[str, Any] = {}
        if (learned := self.learned) is not None:
            facts |= {name: getattr(learned, name) for name in _PLAIN}
            facts |= {
                "intake": learned.schema.to_dict(),
                "rule": saved_form.encode(learned.policy),
                "solver": learned.solver,
            }
            arrays = {
                name: getattr(learned.sample, name) for name in ("scores", "labels", "weights")
            }
            arrays |= {"outcomes": learned.outcomes, "masses": learned.masses}
            arrays |= vars(learned.coefficients) if learned.coefficients else {}
        archive = BytesIO()
        np.savez(archive, facts=np.frombuffer(json.dumps(facts).encode(), np.uint8), **arrays)
        return archive.getvalue()

    @staticmethod
    def from_bytes(content: bytes, what: str) -> "State":
        with reading(what):
            try:
                arrays = dict(np.load(BytesIO(content), allow_pickle=False))
            except (BadZipFile, EOFError, OSError, ValueError, NotImplementedError) as error:
                raise ValueError("its archive is cut short or has changed") from error
            facts = json.loads(arrays["facts"].tobytes())
            check_version(facts["version"], VERSION, what)
            notices = [Notice(*each) for each in facts["notices"]]
            learned = _learned(facts, arrays, what) if "rule" in facts else None
            return State(
                facts["settings"],
                facts["query"],
                facts["batch"],
                facts["skipped"],
                notices,
                learned,
            )


def _learned(facts: dict[str, Any], arrays: dict[str, Any], what: str) -> Learned:
    coefficients = None
    if "slots" in arrays:
        slots, *rest = (arrays[each.name] for each in fields(Coefficients))
        coefficients = Coefficients(int(slots), *rest)
    return Learned(
        schema=InputSchema.from_dict(facts["intake"]),
        policy=saved_form.decode(facts["rule"], what),
        outcomes=arrays["outcomes"],
        masses=arrays["masses"],
        sample=Block(arrays["scores"], arrays["labels"], arrays["weights"]),
        coefficients=coefficients,
        solver=facts.get("solver"),
        **{name: facts[name] for name in _PLAIN},
    )
