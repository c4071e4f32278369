"""A stream's folder. A batch counts once its state is there, which comes after its whole model."""

import json
import re
from dataclasses import dataclass, replace

from pyspark.sql import SparkSession

from sparkcm.core.errors import FileError, OptionError, listing
from sparkcm.core.runtime.versioning import reading
from sparkcm.engines.spark.hadoop import location_of
from sparkcm.files.locations import Location
from sparkcm.files.locking import exclusive
from sparkcm.files.model_folder import INPUT, PAGE, REPORT, RULE, point_at
from sparkcm.files.staging import replace_file, workspace_for
from sparkcm.files.table_logs import require_followable
from sparkcm.online.state import State
from sparkcm.pipeline.saving import write_model
from sparkcm.pipeline.steps.model import Model

_STATE = "state.npz"
_KEPT = 3  # a reader may still be opening an older one
_START_AGAIN = "Restore the folder, or start a new stream in another one."


@dataclass(frozen=True)
class StreamFolder:
    spark: SparkSession
    root: Location

    @staticmethod
    def of(spark: SparkSession, path: str, source: str | None = None) -> "StreamFolder":
        root = location_of(spark, path).resolved()
        if source:
            require_followable(followed := location_of(spark, source).resolved())
            if followed.holds(root):
                raise FileError(f"'{root}' is inside the stream's source. Choose another --out.")
        is_empty = not root.exists() or (root.is_folder() and not root.children())
        if not (is_empty or (root / "checkpoint").exists() or _generations(root)):
            raise FileError(
                f"'{root}' already exists, and no stream wrote it. Choose another --out."
            )
        return StreamFolder(spark, root)

    @property
    def checkpoint(self) -> Location:
        return self.root / "checkpoint"

    def resume(self, settings: dict[str, object]) -> State:
        """Return the last state, if it goes with these settings and with Spark's checkpoint."""
        if self.query() in {query.id for query in self.spark.streams.active}:
            raise OptionError(f"A query is still running on '{self.root}'. Stop it first.")
        state = State(settings)
        if generations := _generations(self.root):
            file = generations[-1] / _STATE
            state = State.from_bytes(file.read(), f"The stream's state '{file}'")
        if state.learned is None:
            state = replace(state, settings=settings | {"source": state.settings["source"]})
        if changed := [key for key in settings if settings[key] != state.settings.get(key)]:
            was = listing(f"{key} was {state.settings.get(key)!r}" for key in changed)
            raise OptionError(
                f"The stream in '{self.root}' began with other settings: {was}. Keep them, or "
                "start a new stream in another folder."
            )
        commits = self.checkpoint / "commits"
        done = (
            [int(c.name) for c in commits.children() if c.name.isdecimal()]
            if commits.exists()
            else []
        )
        if max(done, default=-1) > state.batch:
            raise FileError(
                f"'{self.root}' has lost the state of batch {max(done)}. {_START_AGAIN}"
            )
        if state.query is not None and (
            state.query != self.query() or max(done, default=-1) < state.batch - 1
        ):
            raise FileError(
                f"'{self.checkpoint}' is missing or does not go with the state, so rows would be "
                f"counted twice. {_START_AGAIN}"
            )
        self.checkpoint.make_folder()
        return state

    def query(self) -> str | None:
        file = self.checkpoint / "metadata"
        with reading(f"'{file}'"):
            return json.loads(file.read())["id"] if file.exists() else None

    def commit(self, state: State, model: Model | None) -> None:
        with workspace_for(target := self.root / f"batch-{state.batch:09}") as workspace:
            (staged := workspace / "new").make_folder()
            if model is not None:
                write_model(model, staged)
            (workspace / _STATE).write([state.to_bytes()])
            with exclusive(target):
                if (target / _STATE).exists():
                    raise FileError(
                        f"Another query has written '{target}'. Stop it, and start again."
                    )
                target.delete()  # an object store renames file by file, so a crash leaves some
                staged.rename(target)
                (workspace / _STATE).rename(target / _STATE)
        self.publish()

    def publish(self) -> None:
        """Point the folder at its newest model. After a crash, a restart does this again."""
        generations = _generations(self.root)
        if generations and (generations[-1] / INPUT).exists():
            for name in (RULE, REPORT, PAGE):
                replace_file(self.root / name, generations[-1] / name)
            point_at(self.root, generations[-1])
        for old in [
            *generations[:-_KEPT],
            *(c for c in self.root.children() if ".partial-" in c.name),
        ]:
            old.delete()


def _generations(root: Location) -> list[Location]:
    children = root.children() if root.is_folder() else []
    batches = [child for child in children if re.fullmatch(r"batch-\d+", child.name)]
    return batches[:-1] if batches and not (batches[-1] / _STATE).exists() else batches
