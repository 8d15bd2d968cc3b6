import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from streams import error, taught

from nbstream import NaiveBayes, StreamingNB


def tokens(text):
    model = taught(StreamingNB(text=["t"]), [({"t": text}, "a")])
    return {name.removeprefix("t:") for name in model.selected}


@pytest.fixture(params=[StreamingNB, NaiveBayes])
def teach(request):
    return lambda pairs: taught(request.param(text=["t"]), [({"t": t}, y) for t, y in pairs])


def test_unknown_words_change_nothing(teach):
    model = teach([("prize claim now", "spam")] * 99 + [("see you soon", "ham")])
    alone = model.predict_proba_one({"t": "prize"})
    assert alone["spam"] > 0.9
    assert model.predict_proba_one({"t": "prize zebra quartz violin"}) == alone


def test_a_large_vocabulary_in_one_class_does_not_drown_the_other(teach):
    def word(number):
        return "".join(chr(97 + int(digit)) for digit in f"{number:04}")

    hams = [(" ".join(word(10 * i + j) for j in range(10)), "ham") for i in range(200)]
    assert (
        teach([*hams, *[("prize claim", "spam")] * 5]).predict_one({"t": "prize claim"}) == "spam"
    )


@pytest.mark.parametrize("empty", ["", None, " \n.,"])
def test_empty_text_is_no_evidence(teach, empty):
    model = teach([("prize", "spam"), ("lunch", "ham"), (empty, "ham")])
    assert model.predict_proba_one({"t": empty}) == model.predict_proba_one({})


@pytest.mark.parametrize(
    ("short", "long"),
    [
        ("免费领取奖品", "今天免费领取奖品吧"),
        ("無料で当たる", "今すぐ無料で当たるよ"),
        ("무료상품", "오늘무료상품을"),
        ("รับรางวัลฟรี", "วันนี้รับรางวัลฟรีเลย"),
    ],
)
def test_scripts_without_gaps_share_tokens(short, long):
    assert len(tokens(short) & tokens(long)) >= 3


def test_vowel_signs_stay_in_their_words():
    assert tokens("मुफ़्त इनाम जीतें") == {"मुफ़्त", "इनाम", "जीतें"}


@pytest.mark.parametrize(
    "disguised", ["PRIZE", "pr\u200bize", "pri\u00adze", "ｐｒｉｚｅ", "𝐩𝐫𝐢𝐳𝐞", "prіze"]
)
def test_disguises_are_seen_through(disguised):
    assert tokens(disguised) == {"prize"}


def test_real_cyrillic_is_left_alone():
    assert tokens("Привет сор") == {"привет", "сор"}


def test_an_accent_is_the_same_however_it_was_typed():
    assert tokens("caf\u00e9") == tokens("CAFE\u0301") == {"caf\u00e9"}


def test_emoji_and_currency_signs_count():
    assert tokens("💰💰 $5 !") == {"💰", "$", "5", "#", "!"}


@given(st.text() | st.binary())
def test_any_text_gives_the_same_tokens_when_repeated(text):
    gap = " " if isinstance(text, str) else b" "
    assert tokens(text + gap + text) == tokens(text)


def test_free_text_is_noticed_in_a_column_that_nobody_marked():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=600)
    filler = rng.choice([a + b for a in "bcdfg" for b in ("at", "en", "ix", "ol")], (600, 5))
    X = pd.DataFrame(
        {"t": [f"{' '.join(w)} {['lunch', 'prize'][c]}" for w, c in zip(filler, y, strict=True)]}
    )
    model = StreamingNB()
    assert error(model.predict_learn_many(X, y)[100:], y[100:]) < 0.02
    assert set(model.selected[:2]) == {"t:lunch", "t:prize"}


def test_a_few_long_category_names_stay_categories():
    names = ["United States of America", "Isle of Man", "Trinidad and Tobago"]
    model = taught(StreamingNB(), [({"c": name}, len(name)) for name in names], 100)
    assert model.selected == ["c"]
