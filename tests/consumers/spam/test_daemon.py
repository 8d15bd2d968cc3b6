import asyncio
import email
import email.policy
import os
import socket
import sqlite3
import subprocess
import sys
import tempfile
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mails import LAUNCHER, Served, gtube, need, newsletter, run, train, typical

import nbstream
from nbstream_spam.daemon import Daemon
from nbstream_spam.filter import Filter
from nbstream_spam.protocol import Request
from nbstream_spam.stamping import stamped, unstamped
from nbstream_spam.verdicts import Judgement

HAM, SPAM = typical("ham", 1000), typical("spam", 1000)
ZIPPED = b"PROCESS SPAMC/1.5\r\nCompress: zlib\r\n\r\n"  # Debian's spamc has no -z.
LEARNT, KNOWN = b"Message successfully un/learned\n", b"Message was already un/learned\n"


@pytest.fixture
def folder():
    need("spamc")
    with tempfile.TemporaryDirectory() as name:  # A socket's path must be short.
        yield Path(name)


def test_the_stock_spamc(folder):
    train(Filter(folder))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = str(listener.getsockname()[1])
    options = "--port", port, "--max-size", 50_000, "--timeout", 5
    with Served(folder, folder / "s", *options) as daemon, daemon.connect() as stalled:
        stalled.sendall(b"PROCESS SPAMC/1.5\r\nContent-length: 100\r\n\r\nFrom:")
        _every_mode(daemon)
        _bad_requests(daemon)
        on_port = ["spamc", "-F", os.devnull, "-d", "127.0.0.1", "-p", port, "-c"]
        assert subprocess.run(on_port, input=SPAM).returncode == 1

        assert daemon.spamc(newsletter(1), "-L", "spam", "-u", "../Ann").stdout == LEARNT
        assert daemon.spamc(newsletter(1), "-L", "spam", "-u", "../ann").stdout == KNOWN
        assert daemon.spamc(newsletter(2), "-c", "-u", "../ann").returncode == 1
        assert daemon.spamc(newsletter(2), "-c", "-u", "bob").returncode == 0
        assert daemon.spamc(newsletter(1), "-L", "forget", "-u", "../ann").stdout == LEARNT
        assert daemon.spamc(newsletter(1), "-L", "forget", "-u", "../ann").stdout == KNOWN
        assert daemon.spamc(newsletter(2), "-c", "-u", "../ann").returncode == 0

        assert stalled.recv(100) == b""
        assert daemon.path.stat().st_mode & 0o777 == 0o660
    assert daemon.process.returncode == 0
    assert sorted(os.listdir(folder)) == ["model.nbs", "model.nbs.reports"]


def _every_mode(daemon):
    assert daemon.spamc(b"", "-K").returncode == 0
    for raw, is_spam in (HAM, False), (SPAM, True):
        checked = daemon.spamc(raw, "-c")
        score, required = map(float, checked.stdout.split(b"/"))
        assert checked.returncode == (score >= required) == is_spam
        whole = daemon.spamc(b"x-spam-flag: forged\n more\n" + raw, "-E")
        assert (whole.returncode, unstamped(whole.stdout)) == (is_spam, raw)
        assert b"forged" not in whole.stdout
        assert (b"X-Spam-Flag: YES\n" in whole.stdout) == is_spam
        assert daemon.spamc(raw, "--headers").stdout == whole.stdout
        assert daemon.ask(ZIPPED + zlib.compress(raw)).endswith(whole.stdout)
        crlf = raw.replace(b"\n", b"\r\n")
        assert daemon.spamc(crlf, "--headers").stdout == whole.stdout.replace(b"\n", b"\r\n")
        assert b"Deciding tokens: " in daemon.spamc(raw, "-R").stdout
        assert bool(daemon.spamc(raw, "-r").stdout) == is_spam
    assert daemon.spamc(HAM, "-y").stdout == b"NBSTREAM_HAM"
    assert daemon.spamc(gtube(), "-y").stdout == b"NBSTREAM_SPAM,GTUBE"
    assert daemon.spamc(gtube(), "-c").stdout == b"1000.0/5.0\n"


def _bad_requests(daemon):
    large = gtube() + b"word\n" * 80_000
    passed = daemon.spamc(large, "-E")
    assert (passed.returncode, passed.stdout) == (0, large)
    assert daemon.ask(ZIPPED + zlib.compress(large)).startswith(b"SPAMD/1.5 65 ")
    assert daemon.spamc(large, "-c").stdout == b"0.0/5.0\n"
    for request in (
        b"GET / HTTP/1.0\r\n\r\n",
        b"CHECK SPAMC/1.5\r\nContent-length: many\r\n\r\n",
        b"CHECK SPAMC/1.5\r\nContent-length: -1\r\n\r\nshort",
        b"CHECK SPAMC/1.5\r\nContent-length: 100\r\n\r\nshort",
        ZIPPED + b"plain",
        b"TELL SPAMC/1.5\r\nSet: local\r\nMessage-class: eggs\r\n\r\nword",
    ):
        assert daemon.ask(request).startswith(b"SPAMD/1.5 76 ")
    assert daemon.ask(b"SKIP SPAMC/1.5\r\n\r\n") == b""
    as_exim_reads_it = b"SPAMD/1.1 0 EX_OK\r\nSpam: True ; 1000.0 / 5.0\r\n\r\n"
    assert daemon.ask(b"REPORT SPAMC/1.2\r\n\r\n" + gtube()).startswith(as_exim_reads_it)


def test_simultaneous_reports_all_count_and_survive_a_kill(folder):
    reports = [typical("spam", number) for number in range(40)]
    with Served(folder, folder / "s") as daemon, ThreadPoolExecutor(8) as pool:
        replies = pool.map(lambda raw: daemon.spamc(raw, "-L", "spam").stdout, reports * 2)
        run("learn", folder, "ham", input=HAM)
        assert sorted(replies) == [LEARNT] * 40 + [KNOWN] * 40
        assert daemon.spamc(HAM, "-L", "ham").stdout == KNOWN
        assert daemon.spamc(SPAM, "-L", "spam").stdout == LEARNT
        before = daemon.spamc(newsletter(1), "-R").stdout
        daemon.process.kill()
    assert daemon.spamc(SPAM).stdout == SPAM
    with Served(folder, folder / "s") as daemon:
        assert daemon.spamc(newsletter(1), "-R").stdout == before
        assert daemon.spamc(SPAM, "-L", "spam").stdout == KNOWN
    assert nbstream.load(folder / "model.nbs").records == 42


@pytest.mark.slow
def test_a_second_daemon_leaves_the_first_its_socket(folder):
    with Served(folder, folder / "s") as daemon:
        command = [sys.executable, LAUNCHER, "serve", folder, "--socket", folder / "s"]
        assert b"already in use" in subprocess.run(command, capture_output=True).stderr
        assert daemon.spamc(b"", "-K").returncode == 0


def test_a_failure_lets_mail_through_and_acknowledges_no_report(tmp_path):
    daemon = Daemon(Filter(tmp_path), "mx.example", 10_000, 60)
    with sqlite3.connect(tmp_path / "model.nbs.reports") as db:
        db.execute("DROP TABLE journal")
    reply = asyncio.run(daemon._reply(Request("PROCESS", {}, b"X-Spam-Flag: YES\n" + SPAM)))
    assert b"Spam: False ; 0.0 / 5.0" in reply
    assert b"NOT_CHECKED" in reply
    assert unstamped(reply.partition(b"\r\n\r\n")[2]) == SPAM
    with pytest.raises(Exception, match="not recorded"):
        asyncio.run(daemon._reply(Request("TELL", {"set": "local", "message-class": "spam"}, SPAM)))


LINES = [b"From a", b"To: b", b" fold", b"", b"\xff\0", b"Return-Path: <>", b"X-Spammy: 1"]
JUDGED = Judgement("spam", 0.99, 0.9, ["body:приз", "subject:" + "é" * 32, "body:$"])


@given(st.lists(st.sampled_from(LINES)), st.sampled_from([b"\n", b"\r\n"]))
def test_stamping_changes_no_other_byte(lines, end):
    raw = b"".join(line + end for line in lines)
    assert unstamped(stamped(raw, JUDGED)) == raw
    assert stamped(stamped(raw, JUDGED), JUDGED) == stamped(raw, JUDGED)


def test_the_headers_are_well_formed_and_the_body_keeps_its_own():
    raw = b"From a@b Tue Sep  3 10:00:00 2002\nTo: c\nX-Spam-Level : *\n\nX-Spam-Flag: NO\n"
    result = stamped(raw, JUDGED)
    message = email.message_from_bytes(result, policy=email.policy.default)
    assert result.isascii()
    assert result.startswith(b"From a@b")
    assert message.get_all("X-Spam-Level") == ["******"]
    assert [token.strip() for token in message["X-Spam-Tokens"].split(",")] == JUDGED.tokens
    assert message.get_payload() == "X-Spam-Flag: NO\n"
