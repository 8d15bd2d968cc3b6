"""Accuracy on times, short strings, codes and word counts, and `NBClassifier` beside LightGBM.

python benchmarks/values.py --data FOLDER [PART ...]
"""

import argparse
import importlib
import re
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from river.feature_extraction import BagOfWords
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import SGDClassifier
from sklearn.model_selection import train_test_split
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from workloads import categorical_table

import nbstream
from nbstream import NaiveBayes, StreamingNB

LOCALES = "cs_CZ da_DK de_DE en_US es_ES et_EE fi_FI fr_FR hu_HU it_IT nl_NL pl_PL ro_RO tr_TR"


def show(title: str, errors: dict[str, float]) -> None:
    print(f"\n{title}", *(f"  {name:<44}{error:>7.2%}" for name, error in errors.items()), sep="\n")


def prequential(model, X, y) -> float:
    answers = model.answer_many(X, y)
    return float((np.array(answers.classes)[answers.choices] != np.asarray(y)).mean())


def held_out(model, X, X_test, y, y_test) -> float:
    is_ours = hasattr(model, "learn_many")
    (model.learn_many if is_ours else model.fit)(X, y)
    found = (model.predict_many if is_ours else model.predict)(X_test)
    return float((np.asarray(found) != np.asarray(y_test)).mean())


def times(data: Path) -> None:
    seconds = np.random.default_rng(0).integers(86400 * 365, size=20_000)
    ts = pd.Series(pd.Timestamp("2026-01-01") + pd.to_timedelta(seconds, "s"), name="ts")
    y = (ts.dt.hour < 6) | (ts.dt.hour >= 22) | (ts.dt.day_of_week > 4)
    orders = {"in random order": ts.index, "in time order": ts.argsort()}
    show(
        "Night or weekend, 20,000 times, each predicted and then learnt",
        {name: prequential(StreamingNB(), ts[at].to_frame(), y[at]) for name, at in orders.items()},
    )


def _strings(title: str, strings: list[str], labels: list[str]) -> None:
    X, X_test, *ys = train_test_split(pd.DataFrame({"s": strings}), labels, random_state=0)
    models = {
        "whole values": StreamingNB(categorical=["s"]),
        "no option": StreamingNB(),
        "chars=": StreamingNB(chars=["s"]),
    }
    errors = {name: held_out(model, X, X_test, *ys) for name, model in models.items()}
    ngrams = TfidfVectorizer(analyzer="char_wb", ngram_range=(1, 4))
    linear = make_pipeline(ngrams, SGDClassifier(random_state=0))
    errors["scikit-learn: n-grams and a linear SVM"] = held_out(linear, X["s"], X_test["s"], *ys)
    show(f"{title}, {len(strings):,} rows, a quarter held out", errors)


def strings(data: Path) -> None:
    languages = {}
    for locale in LOCALES.split():
        people = importlib.import_module(f"faker.providers.person.{locale}").Provider
        names = getattr(people, "unisex_last_names", people.last_names)
        languages |= dict.fromkeys(sorted(set(names)), locale)
    _strings("Surname to language (Faker's lists)", list(languages), list(languages.values()))
    mail = pd.read_csv(data / "spamassassin.csv.gz").fillna("")
    urls = {
        url: label
        for text, label in mail[["text", "label"]].values
        for url in re.findall(r"https?://[^\s\"'<>]+", text)[:3]
    }
    _strings("A mail's URL to spam or not (SpamAssassin)", list(urls), list(urls.values()))


def ids(data: Path) -> None:
    X, rng = categorical_table(200_000).to_pandas(), np.random.default_rng(0)
    y, with_ids = X.pop("label"), X.assign(id=[rng.bytes(16).hex() for _ in range(len(X))])
    StreamingNB().learn_many(with_ids[:1000], y[:1000])
    print("\n20 categories, 200,000 rows")
    for name, table, options in (
        ("alone", X, {}),
        ("with random ids", with_ids, {}),
        ("with random ids, marked categorical", with_ids, {"categorical": ["id"]}),
    ):
        began = time.process_time()
        error = prequential(StreamingNB(**options), table, y)
        print(f"  {name:<44}{error:>7.2%}{(time.process_time() - began) * 5:>7.2f} µs of CPU a row")


def codes(data: Path) -> None:
    rng = np.random.default_rng(0)
    places = rng.integers(200, size=10_000)
    zips = [f"{code:05}" for code in rng.choice(100_000, 200, replace=False)[places]]
    y = (places % 2) ^ (rng.random(len(places)) < 0.05)
    with tempfile.TemporaryDirectory() as folder:
        pd.DataFrame({"zip": zips}).to_csv(path := Path(folder, "zips.csv"), index=False)
        sources = {
            "from Python": [{"zip": code} for code in zips],
            "from a CSV file": [row for _, row in nbstream.read_records(path)],
        }
    errors = {name: prequential(StreamingNB(), X, y) for name, X in sources.items()}
    show("200 zip codes, with 5% of labels flipped", errors)


def counts(data: Path) -> None:
    sms = pd.read_csv(data / "sms_spam.csv.gz")
    texts, texts_test, *ys = train_test_split(sms["text"], sms["label"], random_state=0)
    words = CountVectorizer().fit(texts)
    matrices, errors = (words.transform(texts), words.transform(texts_test)), {}
    for kind in StreamingNB, NaiveBayes, MultinomialNB:
        errors[f"CountVectorizer, {kind.__name__}"] = held_out(kind(), *matrices, *ys)
    for kind in StreamingNB, NaiveBayes:
        pipeline = BagOfWords() | kind()
        for text, label in zip(texts, ys[0], strict=True):
            pipeline.learn_one(text, label)
        errors[f"BagOfWords | {kind.__name__}"] = (
            pipeline.predict_many(texts_test) != ys[1]
        ).mean()
    show("SMS spam, a quarter held out", errors)


def tables(data: Path) -> None:
    from lightgbm import LGBMClassifier

    print(f"\n{'A quarter held out, mean of 5 splits':<38}{'error':>8}{'CPU s':>8}{'wall s':>8}")
    for name in "adult", "bank_full", "spambase":
        X = pd.read_csv(data / f"{name}.csv.gz")
        y = X.pop("label")
        coded = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
        coded.columns = range(X.shape[1])  # LightGBM refuses some of the names.
        nbstream.NBClassifier().fit(X[:3000], y[:3000]).predict(X[:10])
        for model, table in (
            (nbstream.NBClassifier(), X),
            (LGBMClassifier(verbose=-1, n_jobs=1), coded),
        ):
            splits = [train_test_split(table, y, random_state=seed) for seed in range(5)]
            began = np.array([time.process_time(), time.perf_counter()])
            error = np.mean([held_out(model, *split) for split in splits])
            cpu, wall = ([time.process_time(), time.perf_counter()] - began) / len(splits)
            print(f"  {f'{name}, {type(model).__name__}':<36}{error:>8.2%}{cpu:>8.2f}{wall:>8.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--data", type=Path, required=True)
    options = parser.parse_args()
    parts = {part.__name__: part for part in (times, strings, ids, codes, counts, tables)}
    for name in options.parts or parts:
        parts[name](options.data)
