"""Columns of free text, from n-grams to reasons."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import TfidfVectorizer

import sparkcm
from sparkcm.table.ngrams import Words, ngram_counts, plain_texts
from sparkcm.table.terms import Terms

TOPICS = {"billing": "refund invoice", "access": "password login", "parcel": "courier tracking"}
UNSPACED = {"billing": "退款 发票", "access": "密码 登录", "parcel": "快递 包裹"}
THAI = {"billing": "คืนเงิน ใบแจ้งหนี้", "access": "รหัสผ่าน เข้าสู่ระบบ", "parcel": "พัสดุ จัดส่ง"}
FILLERS = {
    "billing": "please my the about today help need with thanks again now our",
    "退": "请问 我的 今天 需要 帮助 谢谢 已经 还是 这个 怎么 可以 一下",
    "ค": "กรุณา ของฉัน วันนี้ ต้องการ ช่วย ขอบคุณ แล้ว ยัง อย่างไร ได้ไหม ครับ ค่ะ",
}


def messages(rows, seed=0, topics=TOPICS):
    random, space = np.random.default_rng(seed), " " if topics is TOPICS else ""
    fillers = FILLERS.get(topics["billing"][0], FILLERS["billing"]).split()
    labels = random.choice(list(topics), rows)
    words = ([*random.choice(fillers, 5), random.choice(topics[x].split())] for x in labels)
    return pd.DataFrame(
        {"text": [space.join(random.permutation(x)) for x in words], "label": labels}
    )


@pytest.fixture(scope="module")
def router():
    return sparkcm.train(messages(400), "macro_f1")


def test_the_weights_are_scikit_learns():
    texts = [*messages(50)["text"], "zebra"]
    counts = ngram_counts(pa.array(texts))
    terms = Terms(*np.unique(counts.indices, return_counts=True), len(texts))
    ours = terms.weigh(pa.array(texts)).to_matrix(len(terms))
    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    characters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
    theirs = np.hstack([x.fit_transform(texts).toarray() for x in (words, characters)]) / 2**0.5
    assert ours @ ours.T == pytest.approx(theirs @ theirs.T)


@given(st.lists(st.one_of(st.none(), st.text(max_size=30)), max_size=6))
def test_a_text_has_the_same_ngrams_whatever_its_neighbours(texts):
    column = pa.array(texts, pa.string())
    together = ngram_counts(column)
    assert len(together) == len(texts)
    for at in range(len(texts)):
        own = slice(*together.offsets[at : at + 2])
        alone = ngram_counts(column[at : at + 1])
        assert together.indices[own].tolist() == alone.indices.tolist()
        assert together.values[own].tolist() == alone.values.tolist()


def test_words_are_split_alike_in_any_case_and_width():
    words = Words.of(plain_texts(pa.array(["Ｒefund, my CARD?", None, "退款 €5"])))
    assert words.spelt() == ["refund", "my", "card", "?", "退", "款", "€", "5"]
    assert words.rows.tolist() == [0, 0, 0, 0, 2, 2, 2, 2]


@pytest.mark.parametrize("topics", [TOPICS, UNSPACED, THAI], ids=["english", "chinese", "thai"])
def test_text_is_found_and_learned_with_or_without_spaces(topics):
    later = messages(200, 1, topics)
    model = sparkcm.train(messages(400, 0, topics), "macro_f1")
    assert (model.predict(later) == later["label"]).mean() > 0.97


def test_both_engines_have_the_same_features_and_decisions(local_cli, spark_cli, as_csv, tmp_path):
    path = as_csv(messages(300))
    for name, cli in (("here", local_cli), ("there", spark_cli)):
        assert cli("train", path, "--metric", "macro_f1", "--out", tmp_path / name).status == 0
        flags = "--reasons", 1, "--out", tmp_path / f"{name}.csv"
        assert cli("predict", tmp_path / "here", path, *flags).status == 0
    for name in ("{}/input.json", "{}.csv"):
        here, there = ((tmp_path / name.format(x)).read_bytes() for x in ("here", "there"))
        assert here == there


def test_reasons_name_words(router):
    decided = router.decide({"text": "Please help with my REFUND today"}, reasons=1)
    assert decided.to_dict("records") == [{"prediction": "billing", "reason_1": "text: refund"}]


def test_text_works_beside_numbers_of_any_scale_and_beside_categories():
    def tickets(rows, seed):
        random, frame = np.random.default_rng(seed), messages(rows, seed)
        frame["amount"], frame["plan"] = (
            random.lognormal(9, 1, rows),
            random.choice(["a", "b"], rows),
        )
        is_urgent = (frame["label"] == "access") | (frame["amount"] > 20_000)
        return frame.assign(label=is_urgent)

    model, later = sparkcm.train(tickets(1_500, 0), "f1"), tickets(500, 1)
    assert (model.predict(later) == later["label"]).mean() > 0.96
    rows = [{"text": "my password now", "amount": 5e3}, {"text": "my invoice now", "amount": 9e4}]
    reasons = model.decide([row | {"plan": "a"} for row in rows], reasons=1)["reason_1"]
    assert reasons.tolist() == ["text: password", "amount"]


def test_several_labels_are_learned_from_text_with_words_for_reasons():
    one, other = messages(500), messages(500, 1)
    labels = [sorted({x, y}) for x, y in zip(one["label"], other["label"], strict=True)]
    model = sparkcm.train(
        one.assign(text=one["text"] + " " + other["text"], label=labels), "micro_f1"
    )
    (decided,) = model.decide({"text": "my login and my refund"}, reasons=1).to_dict("records")
    assert list(decided["reason_1"]) == ["access: text: login", "billing: text: refund"]


@pytest.mark.parametrize(("copies", "stock_rows"), [(1, 3_000), (6, 0)])
def test_messages_that_repeat_are_still_text_and_are_not_saved(tmp_path, copies, stock_rows):
    rows, later = messages(300), messages(200, 1)
    rows = pd.concat([rows] * copies + [rows[:6].sample(stock_rows, replace=True, random_state=0)])
    model = sparkcm.train(rows, "accuracy")
    assert (model.predict(later) == later["label"]).mean() > 0.95
    model.save(tmp_path / "m")
    assert not any(b"courier" in x.read_bytes() for x in (tmp_path / "m").rglob("*.json"))


def test_no_word_is_saved(tmp_path):
    rows = messages(300)
    rows.loc[:3, "text"] += " zebulon quill"
    sparkcm.train(rows, "macro_f1").save(tmp_path / "m")
    saved = b"".join(x.read_bytes() for x in (tmp_path / "m").rglob("*") if x.is_file())
    assert [word for word in (b"zebulon", b"quill", b"courier") if word in saved] == []


def test_empty_and_very_long_texts_get_a_decision(router):
    texts = ["", None, " ?! ", "courier " * 500_000, "x" * 1_000_000]
    decided = router.decide(pd.DataFrame({"text": texts}), reasons=1)
    assert set(decided["prediction"]) <= set(TOPICS)
    assert decided["prediction"][3] == "parcel"


def test_text_that_is_not_utf8_gets_a_clear_error(router):
    broken = pa.array([b"my \xff refund"]).view(pa.string())
    with pytest.raises(sparkcm.SparkcmError, match=r"'text'.*UTF-8"):
        router.predict(pa.table({"text": broken}))
    rows = pa.table({"text": pa.concat_arrays([broken] * 20), "label": [0, 1] * 10})
    with pytest.raises(sparkcm.SparkcmError, match=r"'text'.*UTF-8"):
        sparkcm.train(rows, "f1")


def test_ids_and_names_are_not_taken_for_text_unless_named():
    rows = messages(300).assign(ref=[f"a1-{n}-x9-{n * 7}" for n in range(300)])
    rows["who"] = [f"Name{n} Family{n}" for n in range(300)]
    assert sparkcm.train(rows, "macro_f1").report.to_dict()["features"] == ["text"]
    named = sparkcm.train(rows, "macro_f1", text=["WHO"])
    assert named.report.to_dict()["features"] == ["text", "who"]


@pytest.mark.slow
def test_banking77(data, engine_name):
    files = (data / "text" / f"banking77_{part}.csv.gz" for part in ("train", "test"))
    model = sparkcm.train(next(files), "macro_f1", test=next(files), engine=engine_name)
    assert model.report.metrics()["test_value"] > 0.905
