"""NannyML's CBPE on the files that `benchmarks.monitoring` wrote, in its own environment."""

import json
import sys
from statistics import median
from time import perf_counter

import pandas as pd
from nannyml import CBPE


def main(reference_file: str, later_file: str, metric: str, run_rows: str) -> None:
    reference, later = pd.read_parquet(reference_file), pd.read_parquet(later_file)
    columns = {name[2:]: name for name in reference if name.startswith("p_")}
    fits, estimates = [], []
    for _ in range(3):
        start = perf_counter()
        fitted = CBPE(
            metrics=[metric],
            y_pred="prediction",
            y_pred_proba=columns or "score",
            y_true="label",
            problem_type="classification_multiclass" if columns else "classification_binary",
            chunk_size=int(run_rows),
        ).fit(reference)
        middle = perf_counter()
        result = fitted.estimate(later)
        fits.append(middle - start)
        estimates.append(perf_counter() - middle)
    values = result.filter(period="analysis").to_df()[metric, "value"].tolist()
    print(json.dumps({"fit": median(fits), "estimate": median(estimates), "values": values}))


if __name__ == "__main__":
    main(*sys.argv[1:])
