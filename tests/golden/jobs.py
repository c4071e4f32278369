"""Some forty jobs on seeded rows, which between them use every kind of rule, search and task."""

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

ROWS = 1_200
TAGS = ["billing", "legal", "sales", "spam"]


def table():
    random = np.random.default_rng(7)
    x = random.normal(size=(ROWS, 4))
    region = random.choice(["north", "south", "west"], ROWS)
    p = expit(1.5 * x[:, 0] - x[:, 1] ** 2 / 2 + 0.6 * (region == "north") - 0.7)
    teams = softmax(1.5 * x[:, :3] + [0.8, 0, -0.8], axis=1)
    tags = expit(2 * x - [0.5, 1, 2, 2.5])
    rows = pd.DataFrame(x.round(3), columns=list("abcd"))
    rows = rows.assign(region=region, p=p.round(4), margin=(3 * p - 1).round(4))
    rows["label"] = (random.random(ROWS) < p).astype(int)
    rows["team"] = np.array(list("xyz"))[(random.random((ROWS, 1)) > teams.cumsum(1)).sum(1)]
    rows["grade"] = np.digitize(p + random.normal(0, 0.15, ROWS), [0.2, 0.5])
    rows[["p_x", "p_y", "p_z"]] = teams.round(4)
    rows[TAGS] = (random.random(tags.shape) < tags).astype(int)
    rows[[f"p_{tag}" for tag in TAGS]] = tags.round(4)
    rows["amount"] = random.lognormal(3, 1, ROWS).round(2)
    rows["w"] = random.integers(1, 4, ROWS)
    rows["customer"] = random.integers(400, size=ROWS)
    rows["today"] = (x[:, 0] > 0.5).astype(int)
    return rows


TWO = "tune --scores p --test-fraction 0.3 "
MANY = "tune --label team --scores p_x,p_y,p_z --test-fraction 0.3 "
LABELS = f"--labels {','.join(TAGS)} "
SETS = f"tune {LABELS}--scores {','.join(f'p_{tag}' for tag in TAGS)} --test-fraction 0.3 "
LEARN = "train --features a,b,c,d,region "
COSTS = "--metric cost --cost 1 0 5 --cost 0 1 1 "
AMOUNTS = "--metric cost --cost 1 0 amount --cost 0 1 8 "
PARITY = "--group region --constraint demographic_parity<=0.05 --group-rule "

JOBS = {
    "f1": TWO + "--metric f1",
    "any_score": "tune --scores margin --metric mcc",
    "weights": TWO + "--metric gmean --weight w",
    "ids": TWO + "--metric f1 --id customer",
    "priors": TWO + "--metric f1 --priors 1=0.05",
    "baseline": TWO + "--metric f1 --baseline today",
    "smoothed": TWO + "--metric f1 --solver smoothed",
    "gradient": TWO + "--metric f1 --solver gradient",
    "floor": TWO + "--metric recall --constraint precision>=0.7",
    "confidence": TWO + "--metric recall --constraint precision>=0.6 --confidence 0.9",
    "slack": MANY + "--metric macro_f1 --constraint accuracy>=0.1",
    "mixture": TWO + "--metric f1 --constraint predicted_rate<=0.1 --randomized --id customer",
    "parity_shared": TWO + "--metric accuracy " + PARITY + "shared",
    "parity_per_group": TWO + "--metric accuracy " + PARITY + "per_group",
    "costs": TWO + COSTS,
    "band": TWO + COSTS + "--review-cost 0.3",
    "band_capped": TWO + "--metric f1 --constraint review_rate<=0.1 --review-accuracy 0.9",
    "amounts": TWO + AMOUNTS,
    "amounts_reviewed": TWO + AMOUNTS + "--review-cost 1 --constraint review_rate<=0.05",
    "amounts_bounded": TWO + AMOUNTS + "--constraint predicted_rate<=0.2",
    "cuts": "tune --label grade --scores p --metric quadratic_kappa",
    "gmean": MANY + "--metric gmean",
    "macro_f1": MANY + "--metric macro_f1",
    "bisection": MANY + "--metric micro_f1(default=x)",
    "frank_wolfe": MANY + "--metric min_recall --solver frank_wolfe --id customer",
    "many_smoothed": MANY + "--metric hmean --solver smoothed",
    "loss_matrix": MANY + "--metric cost --cost x z 4 --cost y x 1 --cost z y 7 --cost z x 2",
    "many_floor": MANY + "--metric accuracy --constraint recall(class=z)>=0.8",
    "many_confident": MANY + "--metric accuracy --constraint recall(class=z)>=0.6 --confidence 0.8",
    "many_reviewed": MANY + "--metric accuracy --constraint review_rate<=0.2",
    "cutoffs": MANY + "--metric review_rate --constraint precision(class=*,automatic=true)>=0.85",
    "sets_micro": SETS + "--metric micro_f1",
    "sets_macro": SETS + "--metric macro_f1 --weight w",
    "sets_floor": SETS + "--metric macro_recall --constraint precision(class=*)>=0.6",
    "sets_coupled": SETS + "--metric macro_f1 --constraint precision>=0.8",
    "sets_top": SETS + "--metric macro_f1 --top 2",
    "sets_by_row": SETS + "--metric sample_f1",
    "linear": LEARN + "--metric f1 --learner linear",
    "additive": LEARN + "--label team --metric gmean --learner additive --holdout 0.3",
    "online": LEARN + "--metric f1 --learner online",
    "weighted_refit": LEARN + "--metric f1 --learner linear --solver weighted_refit",
    "sets_linear": LEARN + LABELS + "--metric macro_f1 --learner linear",
}
