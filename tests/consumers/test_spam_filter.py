import base64
import gzip
import json
import mailbox
from email.message import EmailMessage

import numpy as np
import pytest
import spam_filter
from deployment import Deployment, until
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score
from typer.testing import CliRunner

from nbstream_spam.cli import app
from nbstream_spam.features import features


def run(*arguments, **options):
    done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False, **options)
    return [json.loads(line) for line in done.stdout.splitlines()]


def mail(subject, body, sender="ann@example.org"):
    message = EmailMessage()
    message["From"], message["Subject"], message["Date"] = (
        sender,
        subject,
        "Tue, 3 Sep 2002 10:00:00",
    )
    message.set_content(body, cte="base64")
    return message


def test_mime_html_and_encoded_headers_are_read_and_dates_are_not():
    message = mail("Grüße", "plain words, Sep 3, 2002", "Ann <ann@mail.shop.example>")
    page = '<p>pr<b>i</b>ze &amp; <a href="https://a.win-big.example/x">café</a></p>'
    message.add_alternative(page, "html", charset="latin-1", cte="quoted-printable")
    message.add_attachment(b"MZ", "application", "octet-stream", filename="run.exe")
    x = features(message.as_bytes())
    assert x["subject"] == "Grüße"
    assert x["body"].split() == ["plain", "words,", "prize", "&", "café"]
    assert x["links"] == "winbigꞏexample"
    assert "shopꞏexample" in x["sender"]
    assert "exe" in x["attachments"].split()
    assert "2002" not in str(x)


def test_a_short_message_is_all_body():
    assert features(b"Note: call now")["body"] == "Note: call now"


NESTED = b"".join(
    b"Content-Type: multipart/mixed; boundary=b%d\n\n--b%d\n" % (i, i) for i in range(3000)
)
HUGE = b"Content-Type: multipart/mixed; boundary=b\n\n--b\nContent-Type: image/png\n\n%s--b\n\n"


@pytest.mark.parametrize(
    "start",
    [
        b"Content-Type: text/plain; charset=no-such\n\n",
        b"Content-Type: text/plain; charset=zlib\n\n\xff ",
        b"Content-Type: multipart/mixed; boundary=never\n\n",
        b"Subject: =?bad?B?!!!?= =?utf-8?Q?=ZZ?= \xff\n\n",
        b"Content-Type: text/html\n\n" + b"<a" * 50_000 + b"> ",
        NESTED + b"\n",
        HUGE % base64.encodebytes(bytes(20_000_000)),
    ],
    ids=range(7),
)
def test_broken_deep_or_huge_mail_still_gives_its_words(start):
    assert "prize" in features(b"From: a@example.org\n" + start + b"prize\n")["body"]


@given(st.binary(max_size=200), st.integers(0, 400))
def test_no_damage_stops_it(junk, at):
    whole = mail("Grüße", "words").as_bytes()
    assert all(isinstance(text, str) for text in features(whole[:at] + junk + whole[at:]).values())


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
    run("learn", model, "ham", "--was", "spam", input="invoice")
    assert run("classify", model, input="invoice")[0]["spam"] < 0.5


def test_the_public_corpus(data, tmp_path):
    corpus = data / "spamassassin_raw.jsonl.gz"
    (counts,) = run("replay", corpus, "--scores", tmp_path / "scores")
    with gzip.open(corpus) as lines:
        is_spam = np.array([json.loads(line)["label"] == "spam" for line in lines])
    scores = np.loadtxt(tmp_path / "scores")
    assert 1 - roc_auc_score(is_spam, scores) <= 0.0013
    assert ((scores > 0.5) != is_spam).mean() <= 0.01
    allowed = 0.005 * counts["messages"]["ham"]
    assert counts["called_spam"]["ham"] <= allowed + 2 * allowed**0.5
    # Until 200 hams have come, no threshold can keep to the budget, and nothing is called spam.
    assert counts["called_spam"]["spam"] > 0.6 * is_spam[(~is_spam).cumsum() >= 200].sum()


@pytest.mark.broker
def test_on_kafka_with_late_and_reversed_reports(broker):
    with Deployment(broker.address, "kafka-python", partitions=1) as deployment:
        own = deployment.settings
        deployment.python(spam_filter.__file__, "kafka", "run", "--budget", 0.1)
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
