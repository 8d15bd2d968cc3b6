"""The spam filter on the SpamAssassin corpus: its accuracy, and its speed beside its peers.

The speed parts need Debian's spamc, spamd and bogofilter.
"""

import argparse
import contextlib
import gzip
import json
import mailbox
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score
from timing import per, python, race

from nbstream_spam.features import THIS_HOST
from nbstream_spam.replay import replay
from nbstream_spam.verdicts import BUDGET

Mails = list[tuple[bytes, str]]

LAUNCHER = Path(__file__).parents[1] / "consumers" / "spam_filter.py"
SPAMC = ["spamc", "-F", os.devnull, "-s", "10000000", "-x", "--connect-retries", "1", "-U"]


def read(corpus: Path, seed: int | None = None) -> Mails:
    with gzip.open(corpus) as lines:
        mails = [
            (row["raw"].encode(errors="replace"), row["label"]) for row in map(json.loads, lines)
        ]
    if seed is not None:
        random.Random(seed).shuffle(mails)
    return mails


def as_mboxes(mails: Mails, folder: Path) -> Path:
    """A new folder with the files `ham` and `spam`."""
    folder = Path(tempfile.mkdtemp(dir=folder))
    for kind in "ham", "spam":
        with contextlib.closing(mailbox.mbox(folder / kind)) as box:
            for raw in (raw for raw, label in mails if label == kind):
                box.add(raw)
    return folder


def trained(mails: Mails, folder: Path, order: tuple[str, str] = ("ham", "spam")) -> Path:
    boxes = as_mboxes(mails, folder)
    for label in order:
        python(LAUNCHER, "learn", boxes, label, boxes / label)
    return boxes


def tested(state: Path, boxes: Path) -> str:
    called = {}
    for label in "ham", "spam":
        lines = python(LAUNCHER, "classify", state, boxes / label).splitlines()
        called[label] = np.mean([json.loads(line)["verdict"] == "spam" for line in lines])
    return f"{called['ham']:.2%} of good mail lost, {called['spam']:.1%} of spam caught"


@contextlib.contextmanager
def serving(command: list[object], socket: Path) -> Iterator[list[object]]:
    """Yields the command that asks it."""
    with subprocess.Popen(list(map(str, command)), stderr=subprocess.DEVNULL) as daemon:
        try:
            while subprocess.run([*SPAMC, socket, "-K"], capture_output=True).returncode:
                assert daemon.poll() is None
                time.sleep(0.1)
            yield [*SPAMC, socket]
        finally:
            daemon.terminate()


def ours(state: Path) -> contextlib.AbstractContextManager[list[object]]:
    return serving([sys.executable, LAUNCHER, "serve", state, "--socket", state / "s"], state / "s")


def in_order(corpus: Path, folder: Path) -> None:
    is_spam = np.array([label == "spam" for _, label in read(corpus)])
    scores, called = map(np.array, replay(corpus, BUDGET, THIS_HOST)[:2])
    late = (~is_spam).cumsum() >= 200
    print(
        f"Replayed in order: 1 − AUC {1 - roc_auc_score(is_spam, scores):.3%},"
        f" error {((scores > 0.5) != is_spam).mean():.2%}. After the 200th good mail:"
        f" {called[late & ~is_spam].mean():.2%} of good mail lost,"
        f" {called[late & is_spam].mean():.1%} of spam caught"
    )


def by_class(corpus: Path, folder: Path) -> None:
    for seed in range(3):
        mails = read(corpus, seed)
        rest = as_mboxes(mails[4000:], folder)
        for order in ("ham", "spam"), ("spam", "ham"):
            result = tested(trained(mails[:4000], folder, order), rest)
            print(f"Shuffle {seed}, {' then '.join(order)}: {result}", flush=True)


def mistakes(corpus: Path, folder: Path) -> None:
    """It learns 1,000 mails, is told only its mistakes on 3,000, and is tested on the rest."""
    for seed in range(3):
        mails, told = read(corpus, seed), Counter[str]()
        state, rest = trained(mails[:1000], folder), as_mboxes(mails[4000:], folder)
        print(f"Shuffle {seed}, before any correction: {tested(state, rest)}")
        with ours(state) as spamc:
            for raw, label in mails[1000:4000]:
                is_spam = subprocess.run([*spamc, "-c"], input=raw, capture_output=True).returncode
                if is_spam != (label == "spam"):
                    subprocess.run([*spamc, "-L", label], input=raw, capture_output=True)
                    told[label] += 1
        print(f"  after {dict(told)}: {tested(state, rest)}", flush=True)


def spamd(corpus: Path, folder: Path) -> None:
    """SpamAssassin runs its stock rules, with no network tests and no Bayes database."""
    mails, site, socket = read(corpus, 0), folder / "site", folder / "spamd"
    shutil.copytree("/etc/spamassassin", site, ignore=shutil.ignore_patterns("sa-update-keys"))
    (site / "local.cf").write_text("dns_available no\nuse_bayes 0\n")
    folder.chmod(0o755)  # spamd will not work as root.
    peer = ["spamd", "--local", "--nouser-config", "--syslog=stderr", f"--siteconfigpath={site}"]
    peer += [f"--socketpath={socket}", *["--username=nobody"] * (os.geteuid() == 0)]
    sample = [raw for raw, _ in mails[4000:4200]]

    def ask(spamc: list[object]) -> None:
        for raw in sample:
            done = subprocess.run(spamc, input=raw, capture_output=True, check=True)
            assert b"X-Spam-Status" in done.stdout

    with ours(trained(mails[:4000], folder)) as spamc, serving(peer, socket) as peers_spamc:
        rivals = {
            "nbstream-spam serve": per(len(sample), lambda: ask(spamc)),
            "SpamAssassin's spamd": per(len(sample), lambda: ask(peers_spamc)),
        }
        race("Through spamc, a message", rivals, 1)


def bogofilter(corpus: Path, folder: Path) -> None:
    """bogofilter has no test-then-train in bulk, so it learns every message and then judges it."""
    mails = read(corpus)
    boxes = as_mboxes(mails, folder)

    def peer() -> None:
        words = tempfile.mkdtemp(dir=folder)
        for flag, label in ("-s", "spam"), ("-n", "ham"), ("-T", "spam"), ("-T", "ham"):
            command = ["bogofilter", "-C", "-d", words, "-M", flag, "-I", boxes / label]
            assert subprocess.run(command, capture_output=True).returncode < 3

    rivals = {
        "nbstream-spam replay": per(len(mails), lambda: replay(corpus, BUDGET, THIS_HOST)),
        "bogofilter": per(len(mails), peer),
    }
    race("Raw mail, a message", rivals)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (in_order, by_class, mistakes, spamd, bogofilter)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"Any of {', '.join(parts)}.")
    parser.add_argument("--data", type=Path, required=True)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.parts or parts:
            parts[name](options.data / "spamassassin_raw.jsonl.gz", Path(scratch))
