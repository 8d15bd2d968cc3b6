"""The shared model, the reports that teach it, and each user's own taste on top.

A user's taste is their corrections, looked up by sender in the database, so it takes no memory.
"""

from __future__ import annotations  # So that `--help` does not load the model's code.

import functools
from collections.abc import Sequence
from pathlib import Path

import msgspec

import nbstream
from nbstream_spam import verdicts
from nbstream_spam.message import Message
from nbstream_spam.store import Store
from nbstream_spam.verdicts import BUDGET, Judgement

ADMINISTRATOR = ""  # The user whose reports speak for everyone.
QUORUM = 3  # So many users must agree before a sender whose mail looked good is spam for all.
MOST_REPORTS = 2_000_000
_SAMPLE = 4000  # The most good messages that the model's threshold comes from.
_MOST_MISTAKES_BY_CHANCE = 0.05  # Of good mail that is reported whatever its verdict was.
_CONTENT = "subject", "body"


def judge(model: nbstream.StreamingNB, message: Message, threshold: float) -> Judgement:
    """What the shared model makes of a message."""
    spam = verdicts.p_spam_for_anyone(model, message.features)
    judged = verdicts.judge(model, message.features, spam, threshold)
    return judged._replace(verdict="spam", rule="GTUBE") if message.is_gtube else judged


class Filter:
    """Judges and learns mail with the state at `path`, a model file or a folder."""

    def __init__(self, path: Path, budget: float = BUDGET) -> None:
        self.store, self.budget = Store(path), budget
        self._threshold = functools.lru_cache(1)(self._find_threshold)

    def judge(self, message: Message, user: str = ADMINISTRATOR) -> Judgement:
        """The verdict for this user."""
        model, position = self.store.current()
        judged = judge(model, message, self._threshold(model, position))
        if judged.rule:
            return judged
        if taste := self._taste(message, user):
            return judged._replace(verdict=taste, rule=f"USER_REPORTED_{taste.upper()}")
        if judged.verdict == "spam" and self._is_one_users_word(message.sender):
            return judged._replace(verdict="unsure", rule="SENDER_DISPUTED")
        return judged

    def report(
        self,
        messages: Sequence[Message],
        label: str | None,
        user: str = ADMINISTRATOR,
        learnt_as: str | None = None,
    ) -> int:
        """Record reports on disk, and return how many were news. A `label` of None forgets.

        `learnt_as` is how the model learnt those messages of which the database has no record.
        """
        given = self._verdicts_given(messages, label, user)
        with self.store.transaction():
            changed = sum(
                self._report(message, label, user, was, learnt_as)
                for message, was in zip(messages, given, strict=True)
            )
            self.store.db.execute(
                "DELETE FROM reports WHERE id <= (SELECT max(id) FROM reports) - ?", (MOST_REPORTS,)
            )
        self.store.current()
        return changed

    def _find_threshold(self, model: nbstream.StreamingNB, position: int) -> float:
        """The budget is a share of all good mail, but people report mostly what was called spam.

        Such rescues are no sample of good mail, and would raise the threshold without end, so it
        lets that many more through. Those that come among many other reports do count.
        """
        db, rescues = self.store.db, 0.0
        good = db.execute(_LATEST_GOOD_MAIL, (_SAMPLE,)).fetchall()
        for (was,) in reversed(good):
            rescues = rescues + 1 if was == "spam" else max(rescues - _MOST_MISTAKES_BY_CHANCE, 0)
        (lessons,) = db.execute(_LESSONS, (_SAMPLE,)).fetchone()
        unrecorded = max(min(model.records, _SAMPLE) - lessons, 0)  # It may all be good mail.
        rate = self.budget and self.budget + rescues / max(len(good) + unrecorded, 1)
        return verdicts.threshold(model, min(rate, 1.0), position)

    def _verdicts_given(
        self, messages: Sequence[Message], label: str | None, user: str
    ) -> Sequence[str | None]:
        """What the filter calls each message now. Where that is of no use, the label itself."""
        if label and user != ADMINISTRATOR:
            judged = (self.judge(message, user) for message in messages)
            # A model that cannot yet call anything spam vouches for nothing.
            return [
                each.verdict if each.threshold < 1 or each.rule else "unsure" for each in judged
            ]
        model, position = self.store.current()
        if label != "ham" or len(model.classes) < 2 or not messages:
            return [label] * len(messages)
        answers = model.answer_many([message.features for message in messages])
        scores = answers.proba[:, answers.classes.index("spam")]
        return ["spam" if each else "ham" for each in scores > self._threshold(model, position)]

    def _report(
        self, message: Message, label: str | None, user: str, was: str | None, learnt_as: str | None
    ) -> bool:
        db, key = self.store.db, (message.digest, user)
        own = db.execute("SELECT label FROM reports WHERE digest = ? AND user = ?", key).fetchone()
        is_news = (own and own[0]) != label
        lesson = db.execute(
            "SELECT id, user, label, taught FROM reports WHERE digest = ? AND taught NOT NULL",
            (message.digest,),
        ).fetchone()
        if lesson and lesson[2] != label and user in (lesson[1], ADMINISTRATOR):
            lesson, is_news = self._withdraw(message, user, *lesson), True
        elif learnt_as and not lesson and not own:
            self.store.append(message.features, learnt_as, is_undone=True)
        if is_news:
            db.execute("DELETE FROM reports WHERE digest = ? AND user = ?", key)
        if label is None:
            return is_news
        db.execute(
            "INSERT OR IGNORE INTO reports VALUES (NULL, ?, ?, ?, ?, ?, NULL)",
            (*key, message.sender, label, was),
        )
        if lesson or self._is_a_matter_of_taste(message, label, user):
            return is_news
        self.store.append(message.features, label)
        # Another copy may differ in its headers, so those are kept for unlearning. The text is not.
        kept = {name: text for name, text in message.features.items() if name not in _CONTENT}
        db.execute(
            "UPDATE reports SET taught = ? WHERE digest = ? AND user = ?",
            (msgspec.json.encode(kept), *key),
        )
        return True

    def _withdraw(
        self, message: Message, user: str, row: int, teacher: str, label: str, taught: bytes
    ) -> bool:
        """Take back the report that taught the model. True if another user's stands in for it."""
        db = self.store.db
        db.execute("UPDATE reports SET taught = NULL WHERE id = ?", (row,))
        heir = db.execute(
            "SELECT id FROM reports WHERE digest = ? AND label = ? AND user != ?",
            (message.digest, label, teacher),
        ).fetchone()
        if heir and user != ADMINISTRATOR:
            db.execute("UPDATE reports SET taught = ? WHERE id = ?", (taught, *heir))
            return True
        self.store.append(message.features | msgspec.json.decode(taught), label, is_undone=True)
        return False

    def _taste(self, message: Message, user: str) -> str | None:
        """The user's report of this message, or else their last two corrections of its sender."""
        if user == ADMINISTRATOR:
            return None
        db = self.store.db
        said = db.execute(
            "SELECT label FROM reports WHERE digest = ? AND user = ?", (message.digest, user)
        ).fetchall()
        said = said or db.execute(_CORRECTIONS, (message.sender, user)).fetchall()
        return said[0][0] if len(set(said)) == 1 else None

    def _reporters(self, sender: bytes, label: str) -> set[str]:
        """Up to `QUORUM` of them, the administrator first."""
        found = self.store.db.execute(
            "SELECT DISTINCT user FROM reports WHERE sender = ? AND label = ? ORDER BY 1 LIMIT ?",
            (sender, label, QUORUM),
        )
        return {user for (user,) in found}

    def _is_one_users_word(self, sender: bytes) -> bool:
        """Whether the model called this sender good until too few users taught it otherwise."""
        against = self._reporters(sender, "spam")
        if not against or ADMINISTRATOR in against:
            return False
        if len(against) >= QUORUM and not self._reporters(sender, "ham"):
            return False
        return bool(self.store.db.execute(_OVERTURNED, (sender,)).fetchone())

    def _is_a_matter_of_taste(self, message: Message, label: str, user: str) -> bool:
        """Whether others want, or may want, the opposite for this sender."""
        if user == ADMINISTRATOR:
            return False
        opposed = self._reporters(message.sender, "ham" if label == "spam" else "spam") - {user}
        return bool(opposed) or (label == "spam" and self._is_one_users_word(message.sender))


_LESSONS = "SELECT count(*) FROM (SELECT 1 FROM reports WHERE taught NOT NULL LIMIT ?)"
_LATEST_GOOD_MAIL = """
SELECT was FROM reports INDEXED BY good_mail
WHERE label = 'ham' AND taught NOT NULL ORDER BY id DESC LIMIT ?
"""
_CORRECTIONS = """
SELECT label FROM reports INDEXED BY corrections
WHERE sender = ? AND user = ? AND was != label ORDER BY id DESC LIMIT 2
"""
_OVERTURNED = """
SELECT 1 FROM reports INDEXED BY corrections
WHERE sender = ? AND was != label AND was = 'ham' AND taught NOT NULL
"""
