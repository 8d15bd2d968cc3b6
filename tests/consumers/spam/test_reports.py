import os
import subprocess
import sys
import tracemalloc

import pytest
from mails import LAUNCHER, mail, newsletter, read, run, train, typical

import nbstream
from nbstream_spam.filter import QUORUM, Filter


@pytest.fixture
def trained(tmp_path):
    spam_filter = Filter(tmp_path)
    train(spam_filter)
    return spam_filter


def changes(spam_filter):
    """What the model has been taught since it was saved."""
    rows = spam_filter.store.db.execute("SELECT label, is_undone, features FROM journal")
    return [(f"un{label}" if is_undone else label, x) for label, is_undone, x in rows]


def as_stored(raw):
    added = b"Return-Path: <a@b.example>\nReceived: from x.example by y.example\nX-UID: 7\n"
    return (b"X-Spam-Flag: YES\nStatus: RO\n" + added + raw + b"\n").replace(b"\n", b"\r\n")


@pytest.mark.parametrize("user", ["", "ann"])
def test_a_report_counts_once_and_a_contrary_one_reverses_it_exactly(tmp_path, user):
    spam_filter, raw = Filter(tmp_path), newsletter(1)
    assert spam_filter.report([read(raw), read(as_stored(raw))], "spam", user) == 1
    assert spam_filter.report([read(as_stored(raw))], "ham", user) == 1
    assert spam_filter.report([read(raw)], "ham", user) == 0
    assert spam_filter.report([read(raw), read(raw)], None, user) == 1
    labels, features = zip(*changes(spam_filter), strict=True)
    assert labels == ("spam", "unspam", "ham", "unham")
    tokens = [x.replace(b"\\r", b"").replace(b"\\n", b"") for x in features]
    assert tokens[0] == tokens[1] != tokens[2] == tokens[3]


def test_one_message_from_several_users_is_learnt_until_the_last_takes_it_back(tmp_path):
    spam_filter, reported = Filter(tmp_path), [read(newsletter(1))]
    for label, user in ("spam", "ann"), ("spam", "bob"), ("ham", "cat"), (None, "ann"):
        assert spam_filter.report(reported, label, user) == 1
    assert [label for label, _ in changes(spam_filter)] == ["spam"]
    spam_filter.report(reported, None, "bob")
    assert [label for label, _ in changes(spam_filter)] == ["spam", "unspam"]


@pytest.mark.parametrize("is_known", [False, True])
def test_a_newsletter_stops_only_for_the_user_who_reports_it(trained, is_known):
    trained.report([read(newsletter(0))] * is_known, "ham")
    latest = read(newsletter(100))
    for number in range(1, 30):
        trained.report([read(newsletter(number))], "spam", "ann")
        assert trained.judge(latest, "ann").verdict == "spam"
        assert trained.judge(latest, "bob").verdict != "spam"
    assert trained.judge(read(typical("ham", 1000)), "ann").verdict == "ham"
    assert trained.store.current()[0].records == 551


def test_a_user_gets_the_mail_that_is_spam_to_the_others(trained):
    offers = [read(mail(n, "claim cash bonus", "spam1@spam.example").as_bytes()) for n in "ab"]
    trained.report(offers[:1], "ham", "ann")
    assert [trained.judge(offers[1], user).verdict for user in ("ann", "bob")] == ["ham", "spam"]


def test_what_users_agree_on_teaches_the_shared_model(trained):
    for number in range(QUORUM + 5):
        trained.report([read(newsletter(number))], "spam", f"user{number}")
    assert trained.judge(read(newsletter(100)), "bob").verdict == "spam"


def test_rescued_mail_does_not_raise_the_threshold(trained):
    for number in range(5):
        rescued = read(typical("spam", 1000 + number))
        assert trained.judge(rescued).verdict == "spam"
        trained.report([rescued], "ham")
    judged = trained.judge(read(typical("spam", 2000)))
    assert (judged.verdict, judged.threshold) == ("spam", 0.5)
    assert trained.store.current()[0].threshold("spam", trained.budget) > 0.5


def test_a_sender_of_both_kinds_is_judged_by_its_words(trained):
    def form(body):
        return read(mail("contact form", body, "form@site.example").as_bytes())

    trained.report([form("notes on a loan")], "spam", "ann")
    trained.report([form("lunch agenda")], "ham", "ann")
    assert trained.judge(form("meeting minutes"), "ann").rule == ""


def test_a_forgery_does_not_take_the_real_senders_mail_with_it(trained):
    failed = b"Authentication-Results: mx.example; dmarc=fail\n"
    trained.report([read(failed + newsletter(1))], "spam", "ann")
    assert trained.judge(read(newsletter(2)), "ann").rule == ""


def test_ten_thousand_users_take_no_memory(trained):
    trained.store.db.execute("PRAGMA synchronous = OFF")
    issue, latest = read(newsletter(1)), read(newsletter(2))
    tracemalloc.start()
    with trained.store.transaction():
        for user in range(10_000):
            trained._report(issue, "spam", f"user{user}", "ham", None)
    grown, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert grown < 200_000
    assert trained.judge(latest, "user9999").rule == "USER_REPORTED_SPAM"


def test_two_writers_keep_one_model_whichever_saves(tmp_path):
    writers = Filter(tmp_path), Filter(tmp_path)
    for number in range(12):
        label = ("ham", "spam")[number % 2]
        writers[number % 2].report([read(typical(label, number))], label)
        if number % 3 == 0:
            writers[number % 2].store.save()
    models = [each.store.current()[0] for each in (*writers, Filter(tmp_path))]
    assert [model.records for model in models] == [12] * 3
    asked = [read(newsletter(1)).features]
    assert len({model.answer_many(asked).proba.tobytes() for model in models}) == 1


@pytest.mark.parametrize("is_replaced", [False, True])
def test_a_save_that_is_cut_short_loses_and_repeats_nothing(trained, monkeypatch, is_replaced):
    def replace(*paths, real=os.replace):
        if is_replaced:
            real(*paths)
        raise KeyboardInterrupt

    monkeypatch.setattr(os, "replace", replace)
    with pytest.raises(KeyboardInterrupt):
        trained.store.save()
    assert Filter(trained.store.path).store.current()[0].records == 550


def test_after_the_model_is_deleted_the_same_mail_is_learnt_again(tmp_path):
    for _ in range(2):
        assert run("learn", tmp_path / "m", "ham", input=newsletter(1))[0]["learnt"] == 1
        assert nbstream.load(tmp_path / "m").records == 1
        (tmp_path / "m").unlink()


def test_the_database_is_private_and_keeps_no_text(tmp_path):
    run("learn", tmp_path, "ham", input=newsletter(1))
    database = tmp_path / "model.nbs.reports"
    assert database.stat().st_mode & 0o077 == 0
    assert (tmp_path / "model.nbs").stat().st_mode & 0o077 == 0
    assert b"yarn" not in database.read_bytes()


@pytest.mark.slow
def test_simultaneous_learn_commands_all_count(tmp_path):
    learners = []
    for number in range(4):
        (tmp_path / str(number)).write_bytes(typical("spam", number))
        command = [sys.executable, LAUNCHER, "learn", "m", "spam", str(number)]
        learners.append(subprocess.Popen(command, cwd=tmp_path))
    assert [learner.wait() for learner in learners] == [0] * 4
    assert nbstream.load(tmp_path / "m").records == 4
