"""Word counts from River and scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from river.feature_extraction import BagOfWords
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from streams import mixed, taught

from nbstream import NaiveBayes, StreamingNB, from_bytes

X, Y = mixed(300)
TEXTS = X["note"].fillna("")


@pytest.fixture(params=[StreamingNB, NaiveBayes])
def kind(request):
    return request.param


def test_a_count_matrix_gives_what_multinomial_nb_gives():
    counts, model = CountVectorizer().fit_transform(TEXTS), NaiveBayes()
    model.learn_many(counts, Y)
    expected = MultinomialNB().fit(counts, Y).predict_proba(counts)
    for asked in counts, counts.toarray():
        np.testing.assert_allclose(model.predict_proba_many(asked), expected, atol=1e-9)


@pytest.mark.parametrize("ngrams", [(1, 1), (1, 2)])
def test_bag_of_words_is_the_same_singly_resumed_and_in_batches(kind, ngrams):
    words, singly, whole = BagOfWords(ngram_range=ngrams), kind(), kind()
    for at, (text, y) in enumerate(zip(TEXTS, Y, strict=True)):
        singly = from_bytes(singly.to_bytes()) if at < 5 else singly
        (words | singly).learn_one(text, y)
    (words | whole).learn_many(TEXTS, Y)
    expected = (words | whole).predict_proba_many(TEXTS)
    np.testing.assert_allclose((words | singly).predict_proba_many(TEXTS), expected, atol=1e-6)
    assert ((words | singly).predict_many(TEXTS) == Y).mean() > 0.6
    assert (singly.records, singly.columns) == (300, ["counts"])


def test_a_table_of_whole_numbers_is_not_word_counts(kind):
    rows = np.random.default_rng(0).integers(1, 3, size=(50, 6))
    model = taught(kind(), [(dict(enumerate(row.tolist())), 0) for row in rows])
    assert model.numeric_columns == list(range(6))


def test_the_option_settles_it(kind):
    counts = CountVectorizer().fit_transform(TEXTS)
    dense, never = kind(counts=True), kind(counts=False)
    dense.learn_many(counts.toarray(), Y)
    never.learn_many(counts, Y)
    assert (dense.columns, len(never.numeric_columns)) == (["counts"], counts.shape[1])


def test_sms(kind, data):
    table = pd.read_csv(data / "sms_spam.csv.gz")
    pipeline = BagOfWords() | kind()
    for text, label in table[["text", "label"]][:4000].values:
        pipeline.learn_one(text, label)
    assert (pipeline.predict_many(table["text"][4000:]) == table["label"][4000:]).mean() > 0.97
