"""What `train` or `tune` was asked to do, and what is settled before it fits."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from sparkcm.core.errors import OptionError
from sparkcm.core.notices import Notice
from sparkcm.core.problem.goal import Goal
from sparkcm.core.reports.evaluation import Evaluation, Rival
from sparkcm.core.reports.set_evaluation import SetEvaluation
from sparkcm.core.rules.policy import Policy
from sparkcm.core.runtime.progress import Clock
from sparkcm.files.formats import ReadOptions
from sparkcm.learners.feature_kinds import FeatureKinds
from sparkcm.learners.scorer import Scorer
from sparkcm.options.spec import Spec
from sparkcm.pipeline.steps.model import Model
from sparkcm.rows import Table
from sparkcm.table.profile import Profile
from sparkcm.table.schema import InputSchema

ReadTable = Callable[[str | None], Table]
"""Opens some rows. It gets the training file's decimal mark, for numbers that prove neither."""


@dataclass(frozen=True)
class Job:
    """The options of a job on raw columns, with what its report says of where it came from."""

    spec: Spec
    has_test_table: bool = False
    command: str | None = None
    source: str | None = None  # of the rows
    test_source: str | None = None
    against: Model | None = None  # an earlier model to compare with

    def __post_init__(self) -> None:
        object.__setattr__(self, "spec", spec := self.spec.checked())
        if self.has_test_table and (spec.test_fraction is not None or spec.test_after):
            raise OptionError("Give one of test, test_fraction and test_after, not several.")
        if bool(spec.time_col) != bool(spec.test_after):
            raise OptionError("--time COL and --test-after T go together. Give both, or neither.")
        is_tested = self.has_test_table or spec.test_after or self.test_share
        is_tested = is_tested or spec.adopted is not None
        if spec.baseline and spec.learns and not is_tested:
            raise OptionError(
                "--baseline is compared on test rows, and there are none. Raise --test-fraction."
            )
        if spec.require_constraints and not (spec.constraints and is_tested):
            raise OptionError(
                "--require-constraints checks constraints on test rows. Add --constraint, and one "
                "of --test, --test-fraction and --test-after."
            )

    @property
    def test_share(self) -> float:
        """The share of the rows that is drawn for the test."""
        if self.has_test_table or self.spec.test_after:
            return 0
        usual = 0.2 if self.spec.learns else 0
        return usual if self.spec.test_fraction is None else self.spec.test_fraction

    @property
    def spark_only(self) -> str | None:
        """The part of it that the local engine lacks, if any."""
        needs_spark = any(each.needs_spark for each in self.spec.learners)
        return f"The learner {self.spec.learner}" if needs_spark else None


@dataclass(frozen=True)
class Fitting:
    """The rows to fit on, with a schema that is settled."""

    table: Table
    schema: InputSchema
    spec: Spec
    clock: Clock
    profiles: Mapping[str, Profile] = field(default_factory=dict)  # of raw feature columns
    possible_rows: float | None = None  # how many different rows those allow

    @property
    def is_raw(self) -> bool:
        """Whether the columns are a file's. A stage's are not, and its model is never monitored."""
        return self.schema.decimal is not None

    @property
    def feature_kinds(self) -> FeatureKinds:
        assert self.schema.encoder is not None
        return FeatureKinds.of(self.schema.encoder, self.profiles)

    def model(self, policy: Policy, scorer: Scorer | None, label_type: str) -> Model:
        """Return the fitted model, without its report as yet."""
        return Model(
            replace(self.schema, id=None, amounts=()), self.spec, policy, scorer, label_type
        )


@dataclass(frozen=True)
class Testing:
    """Labelled rows to judge a model on."""

    table: Table  # with `BASELINE`, if there is a `rival`
    model: Model
    schema: InputSchema  # for this table
    goal: Goal
    rival: Rival | None
    is_rival_drawn: bool  # its decisions are those that a mixture drew


@dataclass(frozen=True)
class Tested:
    """What judging a model found."""

    evaluation: Evaluation | SetEvaluation
    notices: tuple[Notice, ...]
    passes: int
    skipped: int


REFITTED = Notice(
    "refitted_after_constraints",
    "The constraints were met by out-of-fold scores, and the model was then refitted, so its own "
    "scores may miss them. Set holdout in place of folds.",
)


def read_options(spec: Spec, usual_decimal: str | None, within: str | None = None) -> ReadOptions:
    """Return what the options say of a file. The `usual_decimal` mark is the training file's."""
    said = spec.input_format, spec.delimiter, spec.decimal, spec.encoding, not spec.no_header
    return ReadOptions(*said, usual_decimal, within)
