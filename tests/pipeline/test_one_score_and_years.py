import numpy as np
import pytest

import sparkcm
from tests.loans import OPTIONS, loans


@pytest.mark.parametrize("kind", [float, np.float32, np.array])
def test_one_score_gives_one_label(kind):
    rule = sparkcm.Rule.from_threshold(0.25, ["no", "yes"])
    assert [rule.predict(kind(0.3)), rule.predict(kind(0.2))] == ["yes", "no"]
    assert np.ndim(rule.predict(kind(0.3))) == 0
    assert rule.predict([0.9, 0.1]).tolist() == ["yes", "no"]
    assert rule.predict([[0.9, 0.1]]).tolist() == ["no"]
    with pytest.raises(sparkcm.SparkcmError, match="missing, NaN"):
        rule.predict(kind(np.nan))


def test_one_score_takes_one_group():
    scores, labels = [0.1, 0.3, 0.6, 0.8] * 20, [0, 1, 0, 1] * 20
    rule = sparkcm.tune(scores, labels, "f1", groups=list("aabb") * 20, group_rule="per_group")
    assert [rule.predict(0.4, groups=group) for group in "ab"] == [1, 0]


def test_a_time_may_be_a_year(cli, as_csv, tmp_path):
    rows = loans(1_000).assign(year=2015 + np.arange(1_000) % 5)
    flags = "--scores", "debt", "--metric", "f1", "--positive", "bad", "--time", "year", "--json"
    report = cli("tune", as_csv(rows), *flags, "--test-after", 2017, "--out", tmp_path / "m").report
    assert (report["tuning"]["rows"], report["test"]["rows"]) == (600, 400)


@pytest.mark.parametrize(
    ("times", "after"),
    [
        ([-2, -1, 0, 1, 2], 1),
        ([2015.0, 2016.0, 2017.0, 2018.0, 2019.0], 2018.0),
        ([20250101, 20250201, 20250301, 20250401, 20250501], "20250401"),
        ([f"2025-0{month}-01" for month in range(1, 6)], "2025-04-01"),
    ],
)
def test_the_latest_rows_are_tested_and_the_next_latest_tuned_on(times, after):
    rows = loans(1_000).assign(t=times * 200)
    report = sparkcm.train(rows, "f1", time="t", test_after=after, holdout=0.25, **OPTIONS).report
    for part, time in (("test", times[4]), ("tuning", times[3])):
        sizes = [each["rows"] for each in report.to_dict()[part]["per_class"]]
        assert sizes == rows.label[rows.t == time].value_counts().sort_index().tolist()


@pytest.mark.parametrize(
    ("times", "after", "words"),
    [
        ([2015, 2016], "2015-06-30", "holds numbers, and --test-after is a date"),
        (["2015-01-01", "2016-01-01"], 2015, "does not hold numbers"),
        ([2015, 2016, 2016, None], 2015, "in 25 rows of column 't'"),
        ([2015, 2016], 2016, "is after 2016"),
    ],
)
def test_numbers_and_dates_are_never_mixed(times, after, words):
    rows = loans(100).assign(t=times * (100 // len(times)))
    with pytest.raises(sparkcm.SparkcmError, match=words):
        sparkcm.train(rows, "f1", time="t", test_after=after, **OPTIONS)
