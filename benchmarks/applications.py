"""The parts of speed.py that time text, mail and ranking."""

import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import vowpalwabbit
from river import feature_extraction, naive_bayes
from timing import per, race

from nbstream import StreamingNB
from nbstream_feed.cli import EXPLORE
from nbstream_feed.messages import Impression, Request
from nbstream_feed.model import learn, new_model
from nbstream_feed.ranking import rank

sys.path.append(str(Path(__file__).parents[1] / "consumers"))

RIVER_MAILS, CANDIDATES = 300, 500
CORPORA = "spamassassin", "enron1", "enron4"


def mail(data: Path, folder: Path) -> None:
    corpora = [pd.read_csv(data / f"{name}.csv.gz").fillna("") for name in CORPORA]
    _race_text(corpora[0], folder)
    _race_text(pd.concat(corpora, ignore_index=True), folder)
    # No longer corpus is at hand. On later passes no word is new, for VW as for us.
    _race_text(pd.concat(corpora * 4, ignore_index=True), folder)


def _race_text(table: pd.DataFrame, folder: Path) -> None:
    X, y = pd.DataFrame({"text": table["subject"] + " " + table["text"]}), table["label"] == "spam"
    sizes = X["text"].str.len()
    lines = (
        f"{1 if spam else -1} | {' '.join(re.findall(r'[a-z0-9]+', text.lower()))}\n"
        for text, spam in zip(X["text"], y, strict=True)
    )
    (folder / "mail.vw").write_text("".join(lines))

    sample = slice(None, None, len(y) // RIVER_MAILS)

    def river() -> None:
        model = feature_extraction.BagOfWords() | naive_bayes.MultinomialNB()
        for text, spam in zip(X["text"][sample], y[sample], strict=True):
            model.predict_proba_one(text)
            model.learn_one(text, spam)

    arguments = ["-d", str(folder / "mail.vw"), "--loss_function", "logistic", "--quiet"]
    rivals = {
        "StreamingNB": per(
            sizes.sum() / 1000, lambda: StreamingNB(text=["text"]).answer_many(X, y)
        ),
        "Vowpal Wabbit, already split": per(
            sizes.sum() / 1000, lambda: vowpalwabbit.Workspace(arg_list=arguments).finish()
        ),
        "River BagOfWords | MultinomialNB": per(sizes[sample].sum() / 1000, river),
    }
    race(f"The text of {len(y):,} mails, a kilobyte", rivals, 5)


def ranking(folder: Path) -> None:
    rng, model = np.random.default_rng(0), new_model()
    genres = [
        "|".join(rng.choice([f"genre{c}" for c in "abcdefghijklmnop"], 3, replace=False))
        for _ in range(5000)
    ]
    peer = vowpalwabbit.Workspace("--loss_function logistic -q ug --quiet")
    seen = rng.integers((500, 5000), size=(30_000, 2)).tolist()
    likes = rng.integers(2, size=len(seen)).tolist()

    def line(user: int, item: int) -> str:
        return f"|u u{user} |i i{item} |g {genres[item].replace('|', ' ')}"

    shown = [
        Impression(0, {"user_id": f"u{u}"}, {"item_id": f"i{i}", "genres": genres[i]})
        for u, i in seen
    ]
    learn(model, shown, likes)
    for (user, item), like in zip(seen, likes, strict=True):
        peer.learn(f"{2 * like - 1} {line(user, item)}")
    items = [{"item_id": f"i{item}", "genres": genres[item]} for item in range(CANDIDATES)]
    request, lines = (
        Request(1, {"user_id": "u7"}, items),
        [line(7, item) for item in range(CANDIDATES)],
    )
    rank(model, request, EXPLORE)
    rivals = {
        "nbstream-feed": per(50, lambda: [rank(model, request, EXPLORE) for _ in range(50)]),
        "Vowpal Wabbit, lines already made": per(
            50, lambda: [np.argsort([*map(peer.predict, lines)]) for _ in range(50)]
        ),
    }
    race("Ranking 500 candidates", rivals)
