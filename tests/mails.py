"""Made-up mail, and the spam filter's commands and daemon as tests run them."""

import contextlib
import json
import os
import random
import shutil
import socket
import subprocess
import sys
from email.message import EmailMessage
from pathlib import Path

import pytest
from deployment import until
from typer.testing import CliRunner

from nbstream_spam.cli import app
from nbstream_spam.message import GTUBE, Message

LAUNCHER = Path(__file__).parents[1] / "consumers" / "spam_filter.py"
WORDS = {
    "ham": "lunch noon meeting agenda notes draft review minutes project thanks garden recipe",
    "spam": "claim cash prize winner pills cheap casino bonus loan offer urgent million",
}


def need(*programs):
    """Skip for want of a program, except in CI, which must install them all."""
    if missing := [name for name in programs if not shutil.which(name)]:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {missing}")


def run(*arguments, **options):
    done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False, **options)
    assert done.exit_code == 0, done.output
    return [json.loads(line) for line in done.stdout.splitlines()]


def mail(subject, body, sender="ann@example.org", cte="7bit"):
    message = EmailMessage()
    message["From"], message["Subject"] = sender, subject
    message["Date"] = "Tue, 3 Sep 2002 10:00:00"
    message.set_content(body, cte=cte)
    return message


def typical(label, number):
    words = random.Random(number).choices(WORDS[label].split(), k=12)
    sender = f"{label}{number}@{label}.example"
    return mail(f"{words[0]} {number}", " ".join(words), sender).as_bytes()


def newsletter(number):
    body = f"Knitting weekly: yarn patterns, garden notes and a recipe. Issue {number}."
    return mail(f"Knitting weekly {number}", body, "Knits <news@knits.example>").as_bytes()


def gtube():
    return mail("test", GTUBE.decode()).as_bytes()


def read(raw):
    return Message.read(raw, "mx.example")


def train(spam_filter):
    for label, count in ("ham", 450), ("spam", 100):
        spam_filter.report([read(typical(label, number)) for number in range(count)], label)


class Served:
    """`nbstream-spam serve` in its own process, from the moment that it answers."""

    def __init__(self, state, path, *options, **how):
        self.path = path
        command = [sys.executable, LAUNCHER, "serve", state, "--socket", path, *options]
        self.process = subprocess.Popen(list(map(str, command)), **how)
        until(self._is_up, 600)

    def _is_up(self):
        assert self.process.poll() is None
        with contextlib.suppress(OSError):
            return b"PONG" in self.ask(b"PING SPAMC/1.5\r\n\r\n")

    def connect(self):
        client = socket.socket(socket.AF_UNIX)
        client.settimeout(60)
        try:
            client.connect(str(self.path))
        except OSError:
            client.close()
            raise
        return client

    def ask(self, request):
        with self.connect() as client, client.makefile("rb") as reply:
            client.sendall(request)
            client.shutdown(socket.SHUT_WR)
            return reply.read()

    def spamc(self, raw, *options):
        command = ["spamc", "-F", os.devnull, "-U", self.path, "--connect-retries", "1", *options]
        return subprocess.run(command, input=raw, capture_output=True, timeout=120)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.process.terminate()
        self.process.wait(120)
