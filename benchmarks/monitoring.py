"""F1 estimated without labels in runs of 5,000 rows, beside NannyML's CBPE on the same decisions.

python -m venv nannyml-env && nannyml-env/bin/pip install nannyml==0.13.1 statsmodels
python -m benchmarks.monitoring nannyml-env/bin/python
"""

import json
import os
import subprocess
import sys
import warnings
from collections.abc import Iterator
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import f1_score

import sparkcm
from benchmarks.harness import PUBLIC, machine, measure, print_table
from sparkcm.cli.main import main as command

RUN = 5_000
HEADER = ["work", "runs", "mean error", "CBPE's", "seconds", "CBPE's", "times as fast"]
HEADER += ["with tuning or fitting"]


@dataclass(frozen=True)
class Case:
    name: str
    reference: pd.DataFrame
    later: pd.DataFrame
    threshold: float | None = None  # in place of the tuned one


def cases() -> Iterator[Case]:
    census = [
        pd.read_parquet(
            PUBLIC / "monitoring" / f"employment_{x}.parquet", columns=["score", "label"]
        )
        for x in ("reference", "later")
    ]
    yield Case("Census, F1 at ½", census[0], census[1], 0.5)
    yield Case("Census, F1 at the tuned threshold", census[0], census[1])

    # A forest's scores, in runs by rising elevation, so that the mix of classes drifts.
    rows = pd.read_csv(PUBLIC / "tabular" / "covtype.csv.gz").sample(270_000, random_state=0)
    features, labels = rows.drop(columns="label"), rows["label"].map("c{}".format).to_numpy()
    forest = RandomForestClassifier(30, min_samples_leaf=3, random_state=0)
    forest.fit(features[:20_000], labels[:20_000])
    scored = pd.DataFrame(forest.predict_proba(features), columns=forest.classes_).add_prefix("p_")
    scored["label"], later = labels, slice(70_000, None)
    heights = features.iloc[later, 0].rank(pct=True).to_numpy()
    order = np.argsort(heights + np.random.default_rng(0).normal(size=len(heights)))
    yield Case("covtype, macro-F1", scored[20_000:70_000], scored[later].iloc[order])


def compare(case: Case, python: str, folder: Path) -> list[str]:
    scores = [name for name in case.reference if name != "label"]
    metric, average = ("f1", "binary") if len(scores) == 1 else ("macro_f1", "macro")
    later = case.later[: len(case.later) // RUN * RUN].reset_index(drop=True)
    runs, files = later.index // RUN, [folder / "reference.parquet", folder / "later.parquet"]

    case.reference.to_parquet(files[0], index=False)
    flags = ["--scores", ",".join(scores), "--metric", metric, "--out", str(folder / "model")]
    with redirect_stdout(StringIO()), redirect_stderr(StringIO()):
        tuning = measure(lambda: command(["tune", str(files[0]), *flags, "--overwrite"]))
    if case.threshold is not None:
        rule = sparkcm.Rule.from_threshold(case.threshold)
        (folder / "model" / "rule.json").write_text(rule.to_json())
    model, blind = sparkcm.load(folder / "model"), later[scores].assign(run=runs)
    ours = measure(lambda: model.monitor(blind, by="run").to_dict())

    for rows, file in zip((case.reference, later[scores]), files, strict=True):
        rows.assign(prediction=model.predict(rows)).to_parquet(file, index=False)
    script = Path(__file__).with_name("by_nannyml.py")
    output = subprocess.check_output(
        [python, "-I", str(script), *map(str, files), "f1", str(RUN)],
        env=os.environ | {"NML_DISABLE_USAGE_LOGGING": "1"},
    )
    theirs = json.loads(output.splitlines()[-1])

    by_run = later.assign(prediction=model.predict(later)).groupby(runs)
    true = np.array([f1_score(x["label"], x["prediction"], average=average) for _, x in by_run])
    estimates = [each["estimate"] for each in ours.result["periods"]], theirs["values"]
    whole = (theirs["fit"] + theirs["estimate"]) / (tuning.seconds + ours.seconds)
    return [
        case.name,
        str(len(true)),
        *(f"{np.abs(true - each).mean():.5f}" for each in estimates),
        *(f"{x:.2f}" for x in (ours.seconds, theirs["estimate"])),
        *(f"{x:.1f}" for x in (theirs["estimate"] / ours.seconds, whole)),
    ]


def main(python: str) -> None:
    warnings.simplefilter("ignore", sparkcm.SparkcmWarning)
    print(machine())
    with TemporaryDirectory() as folder:
        print_table(HEADER, (compare(case, python, Path(folder)) for case in cases()))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
