import pytest
from hypothesis import given
from hypothesis import strategies as st

from sparkcm.core.errors import OptionError, listing
from sparkcm.core.labels import Classes
from sparkcm.core.wording import short_names
from sparkcm.table.labels import lookalikes


def test_short_names_stay_whole():
    assert short_names(["very good", "very bad"], 16) == ["very good", "very bad"]


def test_long_names_keep_the_words_in_which_they_differ():
    names = [f"Customer support / {topic} / second line" for topic in ("refunds", "returns")]
    assert short_names(names, 16) == ["…refunds…", "…returns…"]


@given(
    st.text("a /", max_size=30),
    st.lists(st.text("ab _", max_size=40), min_size=2, max_size=30, unique=True),
    st.text("b /", max_size=30),
)
def test_shortened_names_fit_and_are_distinct(start, middles, end):
    names = [start + middle + end for middle in middles]
    short = short_names(names, 16)
    assert max(map(len, short)) <= 16
    assert len(set(short)) == len(names)


def test_a_message_marks_what_it_leaves_out():
    said = listing(["queue " * 20 + "151", "b", "c"], most=2)
    assert "…" in said
    assert said.endswith("queue 151, b and more")


def test_labels_that_look_alike_can_be_told_apart_in_a_message():
    composed, decomposed = "café", "cafe\u0301"
    with pytest.raises(OptionError, match=r"3 \(cafe\\u0301, café, tea\\tpot\)"):
        Classes((decomposed, composed, "tea\tpot")).with_positive(composed)
    (notice,) = lookalikes("drink", [composed, decomposed], "similar")
    assert r"'café' and 'cafe\u0301'" in notice.message
    assert listing([decomposed, "茶"]) == f"{decomposed}, 茶"
