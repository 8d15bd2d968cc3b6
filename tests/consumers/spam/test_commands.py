import gzip
import json
import mailbox
import random
from pathlib import Path

import numpy as np
import pytest
from deployment import Deployment, until
from mails import LAUNCHER, mail, read, run, typical
from sklearn.metrics import roc_auc_score

from nbstream_spam.filter import Filter

RELEASED = Path(__file__).parents[2] / "fixtures" / "spam-filter-format-1.nbs.gz"


def test_mbox_maildir_standard_input_and_a_reversed_report(tmp_path):
    model, ham, spam = (
        tmp_path / "m",
        mailbox.mbox(tmp_path / "ham"),
        mailbox.Maildir(tmp_path / "spam"),
    )
    for i in range(30):
        ham.add(mail(f"lunch {i}", "see you at noon"))
        spam.add(mail(f"prize {i}", "claim your cash", "bot@win.example"))
    ham.flush()
    run("learn", model, "ham", tmp_path / "ham")
    run("learn", model, "spam", tmp_path / "spam")
    assert {each["verdict"] for each in run("classify", model, tmp_path / "ham")} == {"ham"}
    # Thirty hams cannot show that only one in two hundred would be lost.
    assert {each["verdict"] for each in run("classify", model, tmp_path / "spam")} == {"unsure"}
    (judged,) = run(
        "classify",
        model,
        "--budget",
        0.1,
        input=mail("prize", "cash", "bot@win.example").as_bytes(),
    )
    assert judged["verdict"] == "spam"
    assert "subject:prize" in judged["tokens"]

    run("learn", model, "spam", input="invoice")
    assert run("classify", model, input="invoice")[0]["spam"] > 0.5
    run("learn", model, "ham", input="invoice")
    assert run("classify", model, input="invoice")[0]["spam"] < 0.5


def test_a_model_that_the_first_release_saved(tmp_path):
    """It learnt `typical` hams and spams 0 to 299 in turn, and then "invoice" as spam."""
    (model := tmp_path / "mail.nbs").write_bytes(gzip.decompress(RELEASED.read_bytes()))
    assert run("classify", model, input="invoice")[0]["spam"] > 0.5
    run("learn", model, "ham", "--was", "spam", input="invoice")
    assert run("classify", model, input="invoice")[0]["spam"] < 0.5
    for label in "ham", "spam":
        assert run("classify", model, input=typical(label, 1000))[0]["verdict"] == label


def test_the_public_corpus(data, tmp_path):
    corpus = data / "spamassassin_raw.jsonl.gz"
    (counts,) = run("replay", corpus, "--scores", tmp_path / "scores")
    with gzip.open(corpus) as lines:
        is_spam = np.array([json.loads(line)["label"] == "spam" for line in lines])
    scores = np.loadtxt(tmp_path / "scores")
    assert 1 - roc_auc_score(is_spam, scores) <= 0.001
    assert ((scores > 0.5) != is_spam).mean() <= 0.01
    allowed = 0.005 * counts["messages"]["ham"]
    assert counts["called_spam"]["ham"] <= allowed + 2 * allowed**0.5
    # Until 200 hams have come, no threshold can keep to the budget, and nothing is called spam.
    assert counts["called_spam"]["spam"] > 0.85 * is_spam[(~is_spam).cumsum() >= 200].sum()


@pytest.fixture
def shuffled(data):
    with gzip.open(data / "spamassassin_raw.jsonl.gz") as lines:
        rows = list(map(json.loads, lines))
    random.Random(0).shuffle(rows)
    return [(read(row["raw"].encode(errors="replace")), row["label"]) for row in rows]


def taught(folder, mails, order=("ham", "spam")):
    spam_filter = Filter(folder)
    for kind in order:
        spam_filter.report([message for message, label in mails if label == kind], kind)
    return spam_filter


def lost_and_caught(spam_filter, mails):
    called = np.array([spam_filter.judge(message).verdict == "spam" for message, _ in mails])
    is_spam = np.array([label == "spam" for _, label in mails])
    return called[~is_spam].mean(), called[is_spam].mean()


@pytest.mark.slow
@pytest.mark.parametrize("order", [("ham", "spam"), ("spam", "ham")])
def test_one_class_and_then_the_other(shuffled, tmp_path, order):
    lost, caught = lost_and_caught(taught(tmp_path, shuffled[:4000], order), shuffled[4000:])
    assert lost <= 0.0075
    assert caught >= 0.88


@pytest.mark.slow
def test_training_only_on_mistakes_improves_it(shuffled, tmp_path):
    spam_filter = taught(tmp_path, shuffled[:1000])
    _, before = lost_and_caught(spam_filter, shuffled[4000:])
    for message, label in shuffled[1000:4000]:
        if (spam_filter.judge(message).verdict == "spam") != (label == "spam"):
            spam_filter.report([message], label)
    lost, caught = lost_and_caught(spam_filter, shuffled[4000:])
    assert lost <= 0.005
    assert caught > before


@pytest.mark.broker
def test_on_kafka_with_late_and_reversed_reports(broker):
    with Deployment(broker.address, "kafka-python", partitions=1) as deployment:
        own = deployment.settings
        deployment.python(LAUNCHER, "kafka", "run", "--budget", 0.1)
        texts = ["claim your cash prize", "lunch at noon"] * 30
        deployment.put(
            own.events,
            [{"id": i, "raw": mail("hi", text).as_string()} for i, text in enumerate(texts)],
        )
        until(lambda: len(deployment.predicted_ids()) == 60)
        deployment.put(own.labels, [{"id": i, "label": "spam"} for i in range(20)])
        deployment.model_after(80)
        deployment.put(own.labels, [{"id": i, "label": ["spam", "ham"][i % 2]} for i in range(60)])
        deployment.model_after(140)
        deployment.put(
            own.events, [{"id": text, "raw": mail("hi", text).as_string()} for text in texts[:2]]
        )
        until(lambda: len(deployment.predicted_ids()) == 62)
        spam, ham = deployment.read(own.predictions)[-2:]
        assert (spam["verdict"], ham["verdict"]) == ("spam", "ham")
        assert "body:prize" in spam["tokens"]
